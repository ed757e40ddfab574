"""Benchmarks that NumPy and SciPy evaluate, without DOLFINx."""
