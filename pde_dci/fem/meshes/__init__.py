"""Meshes with named regions and boundaries: generation, input, point location and output."""
