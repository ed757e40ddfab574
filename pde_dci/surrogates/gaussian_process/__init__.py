"""Gaussian-process emulators.

They are hand-written because they fit faster than scikit-learn's: see docs/performance.md.
"""
