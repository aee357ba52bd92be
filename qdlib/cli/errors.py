"""The library's exceptions as one-line errors that name command options."""

import warnings
from typing import Any

import click
from pydantic import ValidationError

import qdlib as qd

from ..messages import Argument, Message
from ..settings import format_validation_error
from .console import enable_transliteration


def format_option(argument: Argument) -> str:
    """Return the command option for a keyword argument.

    >>> format_option(Argument("same_system", True)), format_option(Argument("time", "none"))
    ('--same-system', '--time none')
    """
    name = "--" + argument.name.replace("_", "-")
    return name if argument.value is None or argument.value is True else f"{name} {argument.value}"


def format_exception(error: Exception) -> str:
    """Return the message of `error`, with options in place of keyword arguments."""
    if isinstance(error, ValidationError):
        return format_validation_error(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    message = error.args[0] if error.args else None
    text = message.format(format_option) if isinstance(message, Message) else str(error)
    if isinstance(error, qd.OutsideTrainingData):
        return f"{text.removesuffix('.')}. To use the default forecaster, run without --model"
    return text


class ErrorHandlingGroup(click.Group):
    """A group whose commands report invalid input in one line, without a traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        enable_transliteration()  # before the options are parsed, which may print the help
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            # Each command reports divergence itself.
            with warnings.catch_warnings(action="ignore", category=qd.DivergenceWarning):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (OSError, ValueError, ModuleNotFoundError, qd.ConvergenceError) as error:
            raise click.ClickException(format_exception(error)) from None
