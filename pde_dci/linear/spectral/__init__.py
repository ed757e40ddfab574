"""Spectral discretisation of functions and operators on a box."""
