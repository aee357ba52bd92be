"""Error messages that refer to arguments, so that each interface can name them in its own syntax."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Argument:
    """A reference to the keyword argument `name`, optionally with the `value` to pass."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is None else f"{self.name}={self.value!r}"


class Message:
    """An exception's message, made of text and `Argument` references.

    >>> str(ValueError(Message("the file exists: replace it with ", Argument("overwrite", True))))
    'the file exists: replace it with overwrite=True'
    """

    def __init__(self, *parts: "str | Argument | Message") -> None:
        self.parts = parts

    def format(self, format_argument: Callable[[Argument], str] = str) -> str:
        """Return the text, with each argument written by `format_argument`."""

        def format_part(part: "str | Argument | Message") -> str:
            if isinstance(part, Message):
                return part.format(format_argument)
            return format_argument(part) if isinstance(part, Argument) else part

        return "".join(map(format_part, self.parts))

    def __str__(self) -> str:
        return self.format()

    def __repr__(self) -> str:
        return repr(self.format())
