"""Options and status messages that the commands share."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, get_args

import click

import qdlib as qd

from ..data.provenance import Layout
from .errors import format_option

Reader = Callable[[str | Iterable[str]], qd.Trajectories]


class UserPath(click.Path):
    """A path in which ~ is the home directory, even if the shell did not expand it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)


OUTPUT_PATH = UserPath(dir_okay=False, readable=False, path_type=Path)


def option(*names: str, **attributes: Any) -> Any:
    """Declare an option that shows its default, if it has one, in the help and in the book."""
    return click.option(*names, show_default="default" in attributes, **attributes)


out_option = option("--out", type=OUTPUT_PATH, help="Write the CSV here instead of to standard output.")


def add_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for reading files, and pass `command` the argument `read`, a `Reader` that applies them."""

    @option("--column", multiple=True, help="A signal's name, or its number from 1; may be repeated, or be all.")
    @option("--error-column", multiple=True, help="The name or number of each signal's error bars, or none.")
    @option("--time", help="The time column's name or number, or none, or first-row for a row for each signal.")
    @option("--t-min", type=float, help="Use the file from this time on, such as after a pulse.")
    @option("--dt", type=float, help="The time step of files that have no time column.")
    @option(
        "--layout",
        type=click.Choice(get_args(Layout)),
        help="The order of a density matrix's elements, if the file does not record it.",
    )
    @option("--sheet", help="The sheet of a workbook, if several hold numbers.")
    @functools.wraps(command)
    def run_with_reader(t_min: float | None, **options: Any) -> None:
        read_options = {name: options.pop(name) for name in ("column", "error_column", "time", "dt", "layout", "sheet")}

        def read(files: str | Iterable[str]) -> qd.Trajectories:
            data = qd.load_trajectories(files, **read_options)
            _print_provenance(data)
            return data if t_min is None else data.select_times(t_min=t_min)

        command(read=read, **options)

    return run_with_reader


def _print_provenance(data: qd.Trajectories) -> None:
    """Print one line for each group of files that were read in the same way."""
    paths_by_provenance = defaultdict(list)
    for path, provenance in zip(data.names, data.provenance, strict=True):
        paths_by_provenance[provenance].append(path)
    for provenance, paths in paths_by_provenance.items():
        files = paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"
        print_status(f"Read {files} ({provenance.describe().format(format_option)})")


def print_status(message: str) -> None:
    """Print `message` to standard error, since standard output is for results."""
    click.echo(message, err=True)
