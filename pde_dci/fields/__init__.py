"""Gaussian random fields as series that any mesh can evaluate. None of this needs DOLFINx."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
