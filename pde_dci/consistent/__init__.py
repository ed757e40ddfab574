"""Data-consistent updates and their diagnostics.

`update`, `update_sequentially` (`sequential`) and `reweight` (`empirical`) share one `pipeline`:

1. `preparation` detects the runs' `design`, converts the `observations`, and compares them with
   the runs' `support` in common `coordinates`.
2. `estimator` computes the ratio: a pilot from densities or `neighbors`, then `balancing`, scaled
   by `mean_ratio`.
3. `predictability` validates the `result`, which has `summaries`, `reporting` and `plots`.
"""

import lazy_loader

# Modules load on first use, so that each method loads only its own libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
