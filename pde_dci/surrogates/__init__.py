"""Fast approximations of a model. Each is a Model, and estimates its own error."""

import lazy_loader

# The names are listed in __init__.pyi. A study loads only the family that it uses.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
