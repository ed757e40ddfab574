"""Checks of the two assumptions of Butler, Wildey and Zhang (2022), section 6.2.

Assumption 1 is that the push-forward densities are bounded (by B) and equicontinuous (with
Lipschitz constant L). Assumption 2 is that they predict the observed density, so that E[r] = 1.
The theory needs B and L only outside small sets, so their checks are not required to pass.
"""

from collections.abc import Sequence

import numpy as np

from pde_dci.consistent.predictability import MAX_UNREACHED
from pde_dci.convergence.errors import LevelRecord, Prediction, estimate_constants
from pde_dci.densities import KDE
from pde_dci.report import Check, Report, Table

_MEAN_RATIO_TOLERANCE = 0.1
_CONVERGENCE_TOLERANCE = 0.05
_SUBSET_COUNT = 10
_MIN_SAMPLE_COUNT = 5_000
# As the bandwidth h falls, a jump makes L grow as 1/h and a singularity |q|^-a makes B grow as
# h^-a. Smaller exponents than these are within the sampling error for a smooth density.
_GROWTH_EXPONENTS = {"B": 0.4, "L": 0.6}
_GROWTH_CAUSES = {
    "B": "The push-forward density looks unbounded: it has a singularity, which a KDE smooths.",
    "L": "The push-forward density has a jump or a singularity, which a KDE smooths.",
}


def check_constants_by_level(records: Sequence[LevelRecord]) -> Report:
    """Check whether B and L converge as the map is refined."""
    records = [record for record in records if "bound" in record]
    checks, levels = [], [record["level"] for record in records]
    for name, column in (("B", "bound"), ("L", "lipschitz")):
        title, values = f"{name} with the level", [record[column] for record in records]
        if len(values) < 3:
            checks.append(Check(title, False, "Three levels are needed.", required=False))
            continue
        # Compare with two earlier levels, since by symmetry one level may change nothing.
        change = values[-1] / values[-3] - 1
        has_converged = max(abs(change), abs(values[-1] / values[-2] - 1)) <= _CONVERGENCE_TOLERANCE
        is_growing = change > 0 and values[-1] > 0.99 * values[-2]
        status = "converges" if has_converged else "grows" if is_growing else "has not converged"
        detail = (
            f"{name} {status}: {values[-3]:.4g}, {values[-2]:.4g}, {values[-1]:.4g} at levels "
            f"{levels[-3]}, {levels[-2]}, {levels[-1]}."
        )
        checks.append(Check(title, has_converged, detail, required=False))
    return Report("", checks=checks)


def check_constants_by_sample_size(reference: Prediction) -> Report:
    """Check whether B and L converge with the sample size, by comparison with disjoint subsets."""
    sample_count, dimension = reference.outputs.shape
    if sample_count < _MIN_SAMPLE_COUNT:
        detail = f"At least {_MIN_SAMPLE_COUNT:,} samples are needed."
        check = Check("B and L with the sample size", False, detail, required=False)
        return Report("", checks=[check])
    subsets = [
        subset
        for subset in np.array_split(reference.outputs, _SUBSET_COUNT)
        if np.ptp(subset, axis=0).all()
    ]
    subset_constants = np.median(
        [estimate_constants(KDE(subset), subset) for subset in subsets], axis=0
    )
    bandwidth_ratio = _SUBSET_COUNT ** (1 / (dimension + 4))  # By Scott's rule.
    checks = []
    for name, before, after in zip("BL", subset_constants, reference.constants, strict=True):
        is_growing = after / before > bandwidth_ratio ** _GROWTH_EXPONENTS[name]
        status, cause = ("grows", _GROWTH_CAUSES[name]) if is_growing else ("converges", "")
        detail = (
            f"{name} {status}: {before:.4g} with {sample_count // _SUBSET_COUNT:,} samples, "
            f"{after:.4g} with {sample_count:,}. {cause}"
        )
        title = f"{name} with the sample size"
        checks.append(Check(title, not is_growing, detail.strip(), required=False))
    table = Table(
        "sample_sizes",
        "Bound B and Lipschitz constant L of the reference, by sample size",
        ["samples", "bound", "lipschitz"],
        [[sample_count // _SUBSET_COUNT, *subset_constants], [sample_count, *reference.constants]],
        f"The first row is the median over {_SUBSET_COUNT} disjoint subsets.",
    )
    return Report("", [table], checks=checks)


def check_predictability(
    level: object, mean_ratio: float | None, unreached: float, has_update: bool, required: bool
) -> Check:
    """Check whether the finest level predicts the data. `has_update`: `update` accepted it."""
    name = "Predictability"
    if mean_ratio is None:
        return Check(name, False, f"Level {level} has no push-forward density.", required)
    is_near_one = abs(mean_ratio - 1) <= _MEAN_RATIO_TOLERANCE
    detail = (
        f"At level {level}, E[r] = {mean_ratio:.3f} is {'' if is_near_one else 'not '}within "
        f"{_MEAN_RATIO_TOLERANCE} of 1, and {unreached:.1%} of the observed probability lies "
        "outside the support of the outputs."
    )
    if unreached > MAX_UNREACHED:
        detail += " Use more samples or a wider initial distribution, or check the data's units."
    elif not is_near_one and has_update:
        required = False
        detail += (
            " The data are predicted, so E[r] shows the bias of the Scott KDE, which all levels "
            "share. The default estimator of update does not use that KDE."
        )
    elif not is_near_one:
        detail += " Too few samples fall near the data. Use more samples, or fewer outputs."
    return Check(name, is_near_one and unreached <= MAX_UNREACHED, detail, required)
