"""A misfit of a few random linear combinations of many data."""

from dataclasses import dataclass, replace

import numpy as np

from pde_dci import parallel
from pde_dci._limits import MAX_MISFIT_PROJECTION_VALUES
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_integer
from pde_dci.bayes.posterior import Posterior
from pde_dci.model import ModelAdapter, WeightFunction, convert_model


def projected_misfit(
    posterior: Posterior, size: int, rng: Seed = None, comm: parallel.Comm = None
) -> Posterior:
    """Project the data on random directions, so that a Jacobian takes `size` adjoint solves.

    Args:
        posterior: The problem with all its data.
        size: The number of directions. The misfit's error decreases as 1 / √size.
        rng: A seed or a Generator.
        comm: The ranks that must draw the same directions; by default all.

    Returns:
        A posterior with `size` data, whose misfit is an unbiased estimate of the original's.

    Raises:
        ValueError: `size` exceeds the number of data, or `posterior` has an emulated misfit.

    Reference: Le, Myers, Bui-Thanh and Nguyen, Inverse Problems (2017).

    >>> from pde_dci import benchmarks
    >>> projected_misfit(benchmarks.stuart_teckentrup(), 5, rng=0).data.shape
    (5,)
    """
    if posterior.misfit is not None:
        raise ValueError("A posterior with an emulated misfit has no data to project.")
    k = len(posterior.data)
    max_size = min(k, MAX_MISFIT_PROJECTION_VALUES // k)
    size = validate_integer(size, f"With {k:,} data, size", maximum=max_size)
    generator = np.random.default_rng(parallel.shared_seed(rng, comm))
    # Orthonormal rows give a lower variance than independent ones, and are exact at full size.
    rows = np.linalg.qr(generator.standard_normal((k, size)))[0].T * np.sqrt(k / size)
    matrix = posterior.noise.whiten(rows, transpose=True)
    original = convert_model(posterior.model)
    projection = _OutputProjection(original, matrix)
    model = replace(
        original,
        function=projection.compute_outputs,
        output_names=(),
        jacobian_function=None,
        gradient_function=projection.compute_gradient if original.differentiable else None,
        outputs_and_gradient_function=projection.compute_outputs_and_gradient,
    )
    data = matrix @ (posterior.data - posterior.noise.mean)
    return posterior.changed(model=model, data=data, noise=1.0)


@dataclass(frozen=True, eq=False)
class _OutputProjection:
    """`matrix` times a model's outputs. Unlike closures, its methods can be pickled."""

    model: ModelAdapter
    matrix: Array

    def compute_outputs(self, rows: Array) -> Array:
        return self.model(rows) @ self.matrix.T

    def compute_gradient(self, rows: Array, weights: Array) -> Array:
        return self.model.compute_gradient(rows, weights @ self.matrix)

    def compute_outputs_and_gradient(
        self, rows: Array, compute_weights: WeightFunction
    ) -> tuple[Array, Array]:
        outputs, gradient = self.model.compute_outputs_and_gradient(
            rows, lambda outputs: compute_weights(outputs @ self.matrix.T) @ self.matrix
        )
        return outputs @ self.matrix.T, gradient
