"""Sums of unit Gaussians, S(x) = Σ wᵢ exp(-|x - xᵢ|²/2), whose weights sum to 1.

Each fast method implements `interface.FastSum`, and `selection` chooses one by dimension. The
points at which it returns NaN fall back to `direct.DirectSum`, which is accurate everywhere.
Equal weights may be passed as an array of length 1.

The methods are hand-written because SciPy's sum is quadratic and KDEpy's binning is accurate to
at most three digits.
"""
