"""Density estimates from samples."""

import lazy_loader

# Modules load on first use, so that only the KDE loads Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
