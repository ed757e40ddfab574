"""An error whose message names arguments, which each interface spells in its own way."""

from collections.abc import Mapping
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert


@dataclass(frozen=True)
class Argument:
    """A reference to an argument inside an `ArgumentError` message.

    Attributes:
        name: The Python parameter's name.
        usage: How a Python caller writes it, if that is more than the name.
    """

    name: str
    usage: str | None = None


class ArgumentError(ValueError):
    """A ValueError built from a template string, in which `Argument` values name parameters.

    >>> error = ArgumentError(t"Increase {Argument('min_ess')} from {10.0:g}.")
    >>> str(error)
    'Increase min_ess from 10.'
    >>> error.format_message({"min_ess": "--min-ess"})
    'Increase --min-ess from 10.'
    """

    def __init__(self, message: Template | str) -> None:
        items = [message] if isinstance(message, str) else message
        self.parts = [_format_part(item) for item in items]
        super().__init__(self.format_message({}))

    def format_message(self, spellings: Mapping[str, str]) -> str:
        """The message, with each argument whose name is in `spellings` written that way."""
        return "".join(
            part if isinstance(part, str) else spellings.get(part.name, part.usage or part.name)
            for part in self.parts
        )


def _format_part(item: str | Interpolation[object]) -> str | Argument:
    if isinstance(item, str):
        return item
    if isinstance(item.value, Argument):
        return item.value
    return format(convert(item.value, item.conversion), item.format_spec)
