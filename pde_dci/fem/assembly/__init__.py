"""The entries of a vector or matrix, with the parameter-independent parts precomputed."""
