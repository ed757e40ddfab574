"""Polynomial chaos expansions, by quadrature, sparse grids or regression."""
