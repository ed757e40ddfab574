"""Solutions and derivatives of a variational problem, per sample or in batches."""
