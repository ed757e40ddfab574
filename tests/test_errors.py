import pickle

from pde_dci._errors import Argument, ArgumentError


def test_an_error_keeps_its_arguments_when_sent_to_another_rank():
    column = "weights="  # A user's text that resembles an argument stays as it is.
    error = ArgumentError(t"No column {column!r}. Pass {Argument('weights', 'weights=None')}.")
    received = pickle.loads(pickle.dumps(error))
    assert str(received) == "No column 'weights='. Pass weights=None."
    assert received.format_message({"weights": "--weights none"}) == (
        "No column 'weights='. Pass --weights none."
    )
