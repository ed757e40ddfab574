"""UFL forms as lists of integrals, and as formulas that NumPy evaluates at points."""
