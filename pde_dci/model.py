"""The adapter through which the package calls any model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._types import Array
from pde_dci._validation import validate_rows
from pde_dci.core import Model, ModelError
from pde_dci.distributions import JointDistribution
from pde_dci.parallel.communicators import SERIAL_COMM, Communicator

type WeightFunction = Callable[[Array], Array]
type OutputsAndGradientFunction = Callable[[Array, WeightFunction], tuple[Array, Array]]


class ModelOutputError(ModelError):
    """A model returned an array of the wrong shape or type, which no other sample would fix."""


def _get_unit_batch_size() -> int:
    return 1


@dataclass(frozen=True, eq=False)
class ModelAdapter:
    """A model with every optional attribute of `Model` resolved. It is a Model itself.

    A wrapper around a model is `dataclasses.replace(adapter, function=..., ...)`, which keeps the
    attributes that it does not change.

    Attributes:
        function: The model.
        parameter_names: Empty if the model names none.
        output_names: Empty if the model names none.
        comm: The ranks that solve each sample together.
        get_batch_size: Gives the model's `batch`, which may change as it solves.
        jacobian_function: The model's `jacobian`, or None.
        gradient_function: The model's `gradient`, or None.
        outputs_and_gradient_function: The model's `outputs_and_gradient`, or None.
    """

    function: Model
    parameter_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    comm: Communicator = SERIAL_COMM
    get_batch_size: Callable[[], int] = _get_unit_batch_size
    jacobian_function: Callable[[Array], ArrayLike] | None = None
    gradient_function: Callable[[Array, Array], ArrayLike] | None = None
    outputs_and_gradient_function: OutputsAndGradientFunction | None = None

    def __call__(self, parameters: Array) -> Array:
        """The (n, k) outputs at (n, d) parameters."""
        # A model may write into its argument.
        return validate_outputs(self.function(parameters.copy()), parameters)

    @property
    def differentiable(self) -> bool:
        """Whether the methods below can be called."""
        return self.jacobian_function is not None or self.gradient_function is not None

    def compute_jacobian(self, parameters: Array, output_count: int) -> Array:
        """The (n, k, d) derivatives; from k gradients per row if the model has no `jacobian`."""
        n, d = parameters.shape
        if self.jacobian_function is not None:
            jacobian = self.jacobian_function(parameters)
            return _validate_derivative(jacobian, (n, output_count, d), "jacobian")
        weights = np.tile(np.eye(output_count), (n, 1))
        gradients = self.compute_gradient(parameters.repeat(output_count, axis=0), weights)
        return gradients.reshape(n, output_count, d)

    def compute_gradient(self, parameters: Array, weights: Array) -> Array:
        """The (n, d) derivatives of `weights · outputs`, for (n, k) weights."""
        if self.gradient_function is not None:
            gradient = self.gradient_function(parameters, weights)
            return _validate_derivative(gradient, parameters.shape, "gradient")
        if self.jacobian_function is None:
            raise ValueError("The model has no derivatives. Give it a jacobian or gradient method.")
        return np.vecmat(weights, self.compute_jacobian(parameters, weights.shape[1]))

    def compute_outputs_and_gradient(
        self, parameters: Array, compute_weights: WeightFunction
    ) -> tuple[Array, Array]:
        """The outputs, and the gradient for the weights `compute_weights(outputs)`."""
        if self.outputs_and_gradient_function is not None:
            return self.outputs_and_gradient_function(parameters, compute_weights)
        outputs = self(parameters)
        return outputs, self.compute_gradient(parameters, compute_weights(outputs))


def convert_model(model: Model, name: str = "model") -> ModelAdapter:
    """Resolve the optional attributes of a user's model. An adapter is returned unchanged."""
    if isinstance(model, ModelAdapter):
        return model
    if not callable(model):
        raise ValueError(f"{name} must be callable, not {type(model).__name__}.")
    is_differentiable = getattr(model, "differentiable", True)
    method_names = ("jacobian", "gradient", "outputs_and_gradient")
    methods = [getattr(model, key, None) for key in method_names]
    names = [getattr(model, key, None) for key in ("parameter_names", "output_names")]
    parameter_names, output_names = (
        () if value is None else (value,) if isinstance(value, str) else tuple(value)
        for value in names
    )
    return ModelAdapter(
        model,
        parameter_names,
        output_names,
        getattr(model, "comm", None) or SERIAL_COMM,
        partial(getattr, model, "batch", 1),
        *(method if is_differentiable and callable(method) else None for method in methods),
    )


def resolve_parameter_names(
    initial: JointDistribution, model: ModelAdapter | None = None
) -> tuple[str, ...]:
    """The parameter names of the distribution or else of the model; empty if neither has any."""
    initial_names, model_names = initial.explicit_names, model.parameter_names if model else ()
    if initial_names != model_names and set(initial_names) == set(model_names):
        raise ValueError(
            f"The initial distribution lists the parameters as {initial_names}, but the model "
            f"takes them as {model_names}. List them in the model's order."
        )
    return initial_names or model_names


def validate_outputs(result: ArrayLike, parameters: Array) -> Array:
    """Return a copy of a model's result at (n, d) parameters as an (n, k) array of floats."""
    n, shape = len(parameters), np.shape(result)
    is_squeezed = n == 1 and len(shape) < 2
    if result is None or 0 in shape or not (is_squeezed or (0 < len(shape) < 3 and shape[0] == n)):
        raise ModelOutputError(
            f"For parameters of shape {parameters.shape} the model returned "
            f"{'None' if result is None else f'shape {shape}'}, where ({n}, k) or ({n},) was "
            "expected. Return one row per sample, or wrap a function of one sample in "
            "pde_dci.pointwise."
        )
    try:
        # The copy guards against a model that reuses its output array.
        return validate_rows(result, "The model's result", finite=False).reshape(n, -1).copy()
    except ValueError as error:
        raise ModelOutputError(str(error)) from None


def _validate_derivative(values: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
    if np.shape(values) != shape and np.squeeze(values).shape != tuple(n for n in shape if n > 1):
        raise ModelOutputError(
            f"The model's {name} must have shape {shape}, not {np.shape(values)}."
        )
    return np.reshape(values, shape)
