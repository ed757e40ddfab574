"""The definition of a problem: its equation, prescribed values, time steps and outputs."""
