"""Recovering a PDE's coefficient from noisy values of its solution, with no MCMC.

A Gaussian prior on v = Lu, for a linear operator L, makes the posterior of v Gaussian in closed
form, and each of its draws maps to a coefficient f. This is the method of van der Vaart, Koers and
Szabo, "Linear methods for nonlinear inverse problems" (talk, 2024).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
