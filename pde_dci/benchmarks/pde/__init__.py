"""Finite-element benchmarks, which need DOLFINx."""
