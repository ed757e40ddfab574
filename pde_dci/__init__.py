"""Data-consistent inversion for PDE models, with its errors accounted for."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so a command pays only for the libraries it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
