"""A series with a random number of terms."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from pde_dci._limits import MAX_FIELD_MODES
from pde_dci._types import Array
from pde_dci._validation import require_positive, validate_integer, validate_names, validate_rows
from pde_dci.core import Model
from pde_dci.distributions import Independent
from pde_dci.model import ModelAdapter, WeightFunction, convert_model


@dataclass(frozen=True, eq=False)
class Truncated:
    """A model of a series' m coefficients, of which only the first K are active.

    It takes one more standard normal parameter, last, which sets K so that
    P(K > k) = k^(-rate × k). The data then determine K, and with it the smoothness. K is real, and
    the terms from K/2 to K are tapered to zero, since samplers mix poorly across a discontinuity.

    The methods raise ValueError unless `parameters` is finite and (n, m + 1). The derivatives
    raise it if `model` has none.

    Attributes:
        model: A model whose parameters are the coefficients, in the series' order.
        modes: m.
        rate: How strongly the prior favours a small K.

    Raises:
        ValueError: `model` is not callable or does not name m parameters, `modes` is not from 1
            to 1,000, or `rate` is not positive.

    Reference: Giordano and Nickl, Inverse Problems (2020).

    >>> truncated = Truncated(lambda rows: rows.sum(axis=1), 4, rate=1)
    >>> truncated.coefficients([1, 1, 1, 1, 1.5]).round(2).tolist()
    [[1.0, 1.0, 0.54, 0.0]]
    """

    model: Model
    modes: int
    rate: float = 0.02
    _adapter: ModelAdapter = field(init=False, repr=False)

    def __post_init__(self) -> None:
        require_positive(self.rate, "rate")
        modes = validate_integer(self.modes, "modes", maximum=MAX_FIELD_MODES)
        adapter = convert_model(self.model)
        vars(self).update(
            modes=modes,
            _adapter=adapter,
            parameter_names=(*validate_names(adapter.parameter_names, modes, "mode"), "truncation"),
            output_names=adapter.output_names,
            comm=adapter.comm,
            differentiable=adapter.differentiable,
        )

    @property
    def batch(self) -> int:
        """The batch size of `model`."""
        return self._adapter.get_batch_size()

    @property
    def distribution(self) -> Independent:
        """The distribution of the m + 1 parameters."""
        return Independent(*[stats.norm()] * (self.modes + 1))

    def terms(self, parameters: ArrayLike) -> Array:
        """Return K, (n,), for each row of `parameters`. Near m, the series needs more modes."""
        term_counts, _ = self._compute_term_counts(self._validate_parameters(parameters))
        return np.minimum(term_counts[:, 0], self.modes)

    def coefficients(self, parameters: ArrayLike) -> Array:
        """Return the (n, m) tapered coefficients of the series at `parameters`."""
        rows = self._validate_parameters(parameters)
        return rows[:, :-1] * self._compute_taper(rows)[0]

    def __call__(self, parameters: ArrayLike) -> Array:
        return self.model(self.coefficients(parameters))

    def gradient(self, parameters: ArrayLike, weights: ArrayLike) -> Array:
        """Return the (n, m + 1) derivatives of `weights · outputs` at `parameters`."""
        rows = self.coefficients(parameters)
        gradients = self._adapter.compute_gradient(rows, np.asarray(weights, float))
        return self._apply_chain_rule(parameters, gradients[:, None])[:, 0]

    def outputs_and_gradient(
        self, parameters: ArrayLike, weigh: WeightFunction
    ) -> tuple[Array, Array]:
        """Return the outputs at `parameters`, and `gradient` for the weights `weigh(outputs)`."""
        rows = self.coefficients(parameters)
        outputs, gradients = self._adapter.compute_outputs_and_gradient(rows, weigh)
        return outputs, self._apply_chain_rule(parameters, gradients[:, None])[:, 0]

    def jacobian(self, parameters: ArrayLike) -> Array:
        """Return the (n, k, m + 1) derivatives of the outputs at `parameters`."""
        jacobian = self._adapter.compute_jacobian(self.coefficients(parameters), self._output_count)
        return self._apply_chain_rule(parameters, jacobian)

    @cached_property
    def _output_count(self) -> int:
        return len(self._adapter.output_names) or self._adapter(np.zeros((1, self.modes))).shape[1]

    def _validate_parameters(self, parameters: ArrayLike) -> Array:
        return validate_rows(parameters, "parameters", self.modes + 1)

    def _compute_term_counts(self, rows: Array) -> tuple[Array, Array]:
        """K, which makes rate × K ln K exponentially distributed, and its derivative."""
        t = rows[:, -1:]
        log_counts = special.lambertw(-special.log_ndtr(-t) / self.rate).real
        hazard = np.sqrt(2 / np.pi) / special.erfcx(t / np.sqrt(2))
        return np.exp(log_counts), hazard / (self.rate * (1 + log_counts))

    def _compute_taper(self, rows: Array) -> tuple[Array, Array]:
        """The (n, m) smoothstep factors, and their derivatives in the last parameter."""
        term_counts, count_derivatives = self._compute_term_counts(rows)
        positions = np.arange(self.modes) / term_counts
        ramp = np.clip(2 - 2 * positions, 0, 1)
        derivatives = 12 * ramp * (1 - ramp) * positions * count_derivatives / term_counts
        return ramp**2 * (3 - 2 * ramp), derivatives

    def _apply_chain_rule(self, parameters: ArrayLike, jacobian: Array) -> Array:
        """Convert (n, k, m) derivatives in the coefficients to derivatives in `parameters`."""
        rows = self._validate_parameters(parameters)
        taper, taper_derivatives = self._compute_taper(rows)
        last_column = jacobian @ (rows[:, :-1] * taper_derivatives)[:, :, None]
        return np.concatenate([jacobian * taper[:, None], last_column], axis=2)
