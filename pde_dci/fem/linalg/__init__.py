"""Linear algebra for many systems with one sparsity pattern. It does not depend on UFL."""
