"""Efficient implementations of the timed jobs from other libraries. None imports pde_dci."""
