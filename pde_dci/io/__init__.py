"""Readers for tables, meshes and distribution expressions, and a writer for large tables."""

import lazy_loader

# Modules load on first use, so that reading a mesh does not load the table libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
