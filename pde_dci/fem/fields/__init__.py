"""Random fields as coefficients on a mesh, and the statistics of solutions."""
