"""Orthonormal polynomials in one parameter, and the standard coordinate that they are in."""
