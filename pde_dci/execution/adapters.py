"""Models from solvers that take one sample at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pde_dci._types import Array
from pde_dci._validation import validate_rows
from pde_dci.core import Model


def pointwise(function: Callable[[Array], ArrayLike]) -> Model:
    """Make a Model from a function of one sample.

    Args:
        function: Maps (d,) parameters to a number or to (k,) outputs.

    Returns:
        A model that calls `function` once per row. It raises ValueError if k varies.

    >>> pointwise(lambda sample: sample[0] * sample[1])(np.array([[2.0, 3.0], [4.0, 5.0]]))
    array([[ 6.],
           [20.]])
    """

    def evaluate_rows(parameters: Array) -> Array:
        results: list[Array] = []
        for sample in validate_rows(parameters, "parameters"):
            result = np.array(function(sample), ndmin=1)  # A copy: solvers reuse their arrays.
            if result.ndim > 1 or (results and result.shape != results[0].shape):
                raise ValueError(
                    f"For a sample of shape {sample.shape} the function returned shape "
                    f"{result.shape}, where {results[0].shape if results else '(k,)'} was expected."
                )
            results.append(result)
        return validate_rows(results, "The function's result", finite=False)

    return evaluate_rows


def umbridge_model(
    url: str, name: str | None = None, config: Mapping[str, Any] | None = None
) -> Model:
    """Make a Model that calls a UM-Bridge server. It needs the `umbridge` package.

    The parameters are the server's input vectors, concatenated; likewise the outputs.

    Args:
        url: The server's address, such as "http://localhost:4242".
        name: The model's name, if the server has several.
        config: Options passed to the server with every call.

    Returns:
        A model that sends one request per row.

    Raises:
        ValueError: No server answers at `url`, or it has no model called `name`.
    """
    import umbridge

    url, options = url.rstrip("/"), dict(config or {})
    try:
        model_names = umbridge.supported_models(url)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"No UM-Bridge server answers at {url}. Start it, or check the address. ({error})"
        ) from None
    if name is None and len(model_names) == 1:
        name = model_names[0]
    if name not in model_names:
        raise ValueError(f"The server at {url} offers {model_names}. Give one of these as name.")
    client = umbridge.HTTPModel(url, name)
    input_sizes = client.get_input_sizes(options)

    def request_outputs(sample: Array) -> Array:
        if len(sample) != sum(input_sizes):
            raise ValueError(
                f"The server takes samples of shape ({sum(input_sizes)},), not {sample.shape}."
            )
        vectors = [vector.tolist() for vector in np.split(sample, np.cumsum(input_sizes)[:-1])]
        return np.concatenate(client(vectors, options))

    return pointwise(request_outputs)
