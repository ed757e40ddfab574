"""A posterior in standard coordinates, with density exp(-potential(z)) N(z; 0, I).

The potential is NaN where a solve fails, and infinite outside the prior's support.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pde_dci import parallel
from pde_dci._types import Array, Mask
from pde_dci.bayes.finite_differences import compute_differences, replace_nonfinite
from pde_dci.bayes.posterior import Posterior
from pde_dci.core import Model, ModelError
from pde_dci.distributions.gaussian import ROWWISE_PRODUCT_LIMIT
from pde_dci.distributions.transforms import AffineWhitening
from pde_dci.execution.evaluation import bisect_failed_batch
from pde_dci.model import ModelOutputError, convert_model, validate_outputs


class Target:
    """A posterior's potential and its derivatives, at (n, d) standard coordinates z.

    Attributes:
        has_gradient: Whether the model has derivatives. If not, finite differences are used.
        is_least_squares: Whether the potential is half the sum of the squared residuals.
        solver_comm: The ranks that must make each call together.
        last_error: The last exception that the model raised on this rank.
    """

    def __init__(self, posterior: Posterior) -> None:
        if not isinstance(posterior, Posterior):
            raise ValueError(f"Expected a pde_dci.Posterior, not a {type(posterior).__name__}.")
        self.posterior, self.whitening = posterior, posterior.whitening
        self.dimension, self.data_count = posterior.dimension, len(posterior.data)
        self._model = convert_model(posterior.model)
        self.has_gradient = self._model.differentiable and posterior.misfit is None
        self.is_least_squares = posterior.misfit is None and not self.whitening.has_remainder
        self.solver_comm = self._model.comm
        self.last_error: BaseException | None = None

    @property
    def batch_size(self) -> int:
        """Rows per model call. It is 1 once the model has raised, as bisection repeats solves."""
        return 1 if self.last_error else min(ROWWISE_PRODUCT_LIMIT, 10**6 // self.data_count)

    def compute_outputs(self, z: Array) -> Array:
        """Return the (n, k) outputs, with NaN in rows that failed or that the prior excludes."""
        if not self.whitening.has_remainder:
            return self._solve_model(self.whitening.to_parameters(z))
        outputs = np.full((len(z), self.data_count), np.nan)
        if (is_supported := self.is_supported(z)).any():
            outputs[is_supported] = self._solve_model(self.whitening.to_parameters(z[is_supported]))
        return outputs

    def compute_potential(self, z: Array) -> Array:
        """Return the (n,) potentials: the misfit plus the prior's remainder."""
        if not self.whitening.has_remainder:
            return self._evaluate_misfit(z)
        potentials = self.whitening.compute_remainder(z)
        if (is_supported := potentials < np.inf).any():
            potentials[is_supported] += self._evaluate_misfit(z[is_supported])
        return potentials

    def compute_misfit(self, outputs: Array) -> Array:
        """Return the (n,) negative log-likelihoods of (n, k) outputs."""
        residuals = self.posterior.residuals(outputs)
        return 0.5 * (residuals * residuals).sum(axis=1)

    def compute_negative_log_posterior(self, z: Array) -> Array:
        """Return (n,) values, up to a constant, with infinity for a failed solve."""
        values = self.compute_potential(z) + 0.5 * (z * z).sum(axis=1)
        return np.where(np.isnan(values), np.inf, values)

    def is_supported(self, z: Array) -> Mask:
        return self.whitening.compute_remainder(z) < np.inf

    def compute_potential_and_gradient(self, z: Array) -> tuple[Array, Array]:
        """Return the (n,) potentials and their (n, d) gradients."""
        if not self.has_gradient:
            return self.compute_potential(z), compute_differences(self.compute_potential, z)
        if not self.whitening.has_remainder:
            return self._compute_misfit_and_gradient(z)
        potentials = self.whitening.compute_remainder(z)
        gradients = compute_differences(self.whitening.compute_remainder, z)
        if (is_supported := potentials < np.inf).any():
            misfits, misfit_gradients = self._compute_misfit_and_gradient(z[is_supported])
            potentials[is_supported] += misfits
            gradients[is_supported] += misfit_gradients
        return potentials, gradients

    def compute_jacobians(self, z: Array, outputs: Array | None = None) -> Array:
        """Return the (n, k, d) derivatives of the residuals, with 0 where a solve failed.

        Given the `outputs` at z, finite differences are one-sided, which halves the solves.
        """
        whitening, has_jacobian = self.whitening, self._model.jacobian_function is not None
        if self.has_gradient and (has_jacobian or self.data_count < self.dimension):
            derivatives = np.array([self._differentiate_model(point[None]) for point in z])
        elif type(whitening) is AffineWhitening and not whitening.gaussian.is_diagonal:
            # Differences along the factor's columns avoid one product with it per coordinate.
            rows, columns = whitening.to_parameters(z), whitening.gaussian.factor.T
            derivatives = compute_differences(
                self._solve_model, rows, values=outputs, directions=columns
            )
        else:
            derivatives = compute_differences(self.compute_outputs, z, values=outputs)
        return np.array([self.posterior.noise.whiten(matrix).T for matrix in derivatives])

    def run_once[Result](self, function: Callable[[], Result], comm: parallel.Comm) -> Result:
        """Call `function` on one group of solver ranks, and return its result on every rank."""
        return parallel.map_blocks(lambda _: function(), 1, comm, solver_comm=self.solver_comm)[0]

    def create_error(self, location: str) -> ModelError:
        """Return the error to raise when failed solves prevent any progress."""
        error = self.last_error
        cause = f"{type(error).__name__}: {error}" if error else "It gave NaN or infinite values"
        return ModelError(
            f"The model failed {location}. {cause}. It must map (n, {self.dimension}) parameters "
            f"to (n, {self.data_count}) outputs; wrap a function of one sample in "
            "pde_dci.pointwise."
        )

    def _solve_model(self, rows: Array) -> Array:
        return self._try_rows(self._model.function, rows, self.data_count)

    def _evaluate_misfit(self, z: Array) -> Array:
        rows = self.whitening.to_parameters(z)
        if self.posterior.misfit is None:
            return self.compute_misfit(self._solve_model(rows))
        return self._try_rows(self.posterior.misfit, rows, 1)[:, 0]

    def _differentiate_model(self, z: Array) -> Array:
        """The (d, k) derivatives of the outputs at (1, d) coordinates, by the model's methods."""
        k = self.data_count
        flat_jacobian = self._try_rows(
            lambda row: self._model.compute_jacobian(row, k).reshape(1, -1),
            self.whitening.to_parameters(z),
            k * self.dimension,
        )
        gradients = self.whitening.pull_back_gradients(z, flat_jacobian.reshape(k, -1))
        return replace_nonfinite(gradients.T)

    def _compute_misfit_and_gradient(self, z: Array) -> tuple[Array, Array]:
        columns = self._try_rows(
            self._solve_adjoint, self.whitening.to_parameters(z), 1 + z.shape[1]
        )
        return columns[:, 0], self.whitening.pull_back_gradients(z, columns[:, 1:])

    def _solve_adjoint(self, rows: Array) -> Array:
        """The misfit in column 0, and its gradient in the parameters in the other columns."""

        def compute_weights(outputs: Array) -> Array:
            return self.posterior.noise.whiten(self.posterior.residuals(outputs), transpose=True)

        outputs, gradients = self._model.compute_outputs_and_gradient(rows, compute_weights)
        return np.concatenate([self.compute_misfit(outputs)[:, None], gradients], axis=1)

    def _try_rows(self, function: Model, rows: Array, column_count: int) -> Array:
        """`function(rows)`, with NaN in each row at which it raises or is not finite."""
        try:
            if not np.isfinite(rows).all():
                raise FloatingPointError("The parameters overflowed")
            result = function(rows.copy())  # A model may write into its argument.
        except MemoryError, ModelOutputError:
            raise
        except (Exception, SystemExit) as error:
            self.last_error = error
            retry = partial(self._try_rows, function, column_count=column_count)
            return np.vstack(bisect_failed_batch(retry, rows) or [np.full(column_count, np.nan)])
        # The full validation would take longer than a fast model does.
        is_valid = type(result) is np.ndarray and result.shape == (len(rows), column_count)
        if is_valid and result.dtype.kind == "f":
            values = result.astype(float)
        else:
            values = validate_outputs(result, rows)
        if values.shape[1] != column_count:
            self.posterior.residuals(values)  # Raises, unless `function` is the misfit.
            raise ModelError(f"misfit must give one value per row, not {values.shape[1]}.")
        if not np.isfinite(values).all():
            values[~np.isfinite(values).all(axis=1)] = np.nan
        return values
