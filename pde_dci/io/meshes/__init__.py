"""Mesh files as NumPy arrays. `reading` converts what `gmsh`, `abaqus` or meshio has parsed."""

import lazy_loader

# Modules load on first use, so that importing `cells` does not load meshio.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
