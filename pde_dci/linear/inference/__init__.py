"""The Gaussian posterior of v = Lu, from measurements of u."""
