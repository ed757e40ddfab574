"""Points that represent the distribution under which a surrogate is to be accurate."""

from typing import Protocol, runtime_checkable

from pde_dci._types import Array
from pde_dci.core import Runs
from pde_dci.distributions import DistributionLike, JointDistribution, convert_distribution, qmc
from pde_dci.distributions.empirical import (
    WeightedPoints,
    create_weighted_points,
    subsample_with_tails,
)
from pde_dci.execution.sampling import draw_parameters

_DRAW_COUNT = 100_000

type Target = JointDistribution | WeightedPoints
type TargetLike = DistributionLike | Runs | ReweightedRuns


@runtime_checkable
class ReweightedRuns(Protocol):
    """The part of an `Update` that is used here. Importing that class would slow start-up."""

    @property
    def runs(self) -> Runs: ...

    @property
    def weights(self) -> Array: ...


def convert_target(target: TargetLike) -> Target:
    """Convert a distribution, or the weighted parameters of `Runs` or of an `Update`."""
    match target:
        case WeightedPoints():
            return target
        case Runs():
            return create_weighted_points(target.parameters, target.weights)
        case ReweightedRuns():
            return create_weighted_points(target.runs.parameters, target.weights)
    return convert_distribution(target)


def even_sample(initial: DistributionLike, n: int, seed: int = 0) -> Array:
    """Generate a space-filling design.

    It is a scrambled Sobol sequence for independent parameters, and for SciPy's or chaospy's
    multivariate normal. For any other distribution it is random draws.

    Args:
        initial: The distribution of the parameters.
        n: The number of points.
        seed: Selects the sequence. With one seed, a larger design extends a smaller one.

    Returns:
        The (n, d) points.

    Raises:
        ValueError: `initial` cannot be sampled, or `n` is not an integer within the limits.

    >>> from scipy import stats
    >>> sorted((4 * even_sample(stats.uniform(), 4)[:, 0]).astype(int).tolist())
    [0, 1, 2, 3]
    """
    initial = convert_distribution(initial)
    sample = qmc.sample_sobol if qmc.has_sobol_design(initial) else draw_parameters
    return sample(initial, n, seed)


def convert_to_points(target: Target) -> WeightedPoints:
    """Return the target's points or, for a distribution, many draws from a fixed seed."""
    if isinstance(target, WeightedPoints):
        return target
    return create_weighted_points(draw_parameters(target, _DRAW_COUNT, 0))


def select_test_points(target: Target, size: int = 1024) -> WeightedPoints:
    """Return about `size` points over which errors are averaged. The tails are oversampled."""
    if isinstance(target, JointDistribution) and qmc.has_sobol_design(target):
        return qmc.sample_sobol_with_tails(target, size)
    return subsample_with_tails(convert_to_points(target), size)
