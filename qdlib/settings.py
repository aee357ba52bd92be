"""Settings validated by pydantic, with one-line error messages."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


def format_validation_error(error: ValidationError) -> str:
    """Format each of pydantic's errors as "name: expected value, got actual value", all on one line."""
    messages = []
    for details in error.errors():
        name = ".".join(map(str, details["loc"]))
        expected = details["msg"].removeprefix("Value error, ")
        messages.append(f"{name}: {expected}, got {details['input']!r}")
    return "; ".join(messages)


class Settings(BaseModel):
    """A frozen set of named values that rejects unknown names."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def check(cls, owner: str, values: Mapping[str, Any]) -> Self:
        """Validate `values` and return them as settings. An error names `owner`, the model that takes them."""
        unknown = sorted(set(values) - set(cls.model_fields))
        if unknown:
            known = ", ".join(cls.model_fields) or "none"
            raise ValueError(f"{owner} has no setting {', '.join(map(repr, unknown))}; it takes: {known}")
        try:
            return cls(**values)
        except ValidationError as error:
            raise ValueError(f"{owner}: {format_validation_error(error)}") from None


class OpenSettings(Settings):
    """Settings that keep undeclared names in `model_extra`, to pass them on to the user's code.

    It must be the last base class, since pydantic takes the configuration from that one.
    """

    model_config = ConfigDict(extra="allow")

    @classmethod
    def check(cls, owner: str, values: Mapping[str, Any]) -> Self:
        declared = {name: value for name, value in values.items() if name in cls.model_fields}
        extra = {name: value for name, value in values.items() if name not in cls.model_fields}
        return super().check(owner, declared).model_copy(update=extra)
