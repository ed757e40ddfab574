"""Markov chain Monte Carlo: the driver, the samplers, checkpoints and diagnostics."""
