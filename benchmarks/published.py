"""Scores the training-free forecaster on files that contain their own future, such as the output of other codes."""

from collections.abc import Iterator

import click
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.report.benchmarks import format_dmd_comparison, format_horizons

from .cases import MIN_HISTORY_LENGTH, Case
from .holdback import assess_horizon, summarize_horizons
from .prony import DMD_BASELINES, compare_with_baselines, summarize_dmd_comparison, summarize_groups


def score_file(path: str, columns: list[str], dt: float | None = None) -> Iterator[dict]:
    """Score the forecasts of `columns` from 1/4 and from 1/12 of the file, unless that history is too short."""
    trajectories = qd.load_trajectories(path, column=columns, dt=dt)
    signals = trajectories.signals
    for history_divisor in 4, 12:
        history_length = len(trajectories.times) // history_divisor + 1
        if history_length >= MIN_HISTORY_LENGTH:
            history = qd.Trajectories(np.arange(history_length), signals[:, :history_length], kind=trajectories.kind)
            case = Case(path, "clean", history, signals[:, history_length:])
            yield (
                {"history_divisor": history_divisor}
                | compare_with_baselines(case, DMD_BASELINES)
                | assess_horizon(case)
            )


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--untimed", multiple=True, help="A further file, which has no time column.")
@click.option(
    "--columns",
    "column_selections",
    type=(str, str),
    multiple=True,
    metavar="FILE COLUMNS",
    help="Forecast only these comma-separated columns of FILE, by name or by number from 1. By default, all.",
)
def main(files: tuple[str, ...], untimed: tuple[str, ...], column_selections: tuple[tuple[str, str], ...]) -> None:
    """Print the coverage and the errors over FILES, beside those of the baselines."""
    time_steps = dict.fromkeys(files) | dict.fromkeys(untimed, 1)
    columns = dict(column_selections)
    for path in columns:
        if path not in time_steps:
            raise click.BadParameter(f"expected one of FILES or --untimed, got {path!r}", param_hint="--columns")
    rows = [row for path, dt in time_steps.items() for row in score_file(path, columns.get(path, "all").split(","), dt)]
    if not rows:
        raise click.UsageError(f"no file is long enough for a history of {MIN_HISTORY_LENGTH} points")
    groups = summarize_groups(rows, summarize_dmd_comparison, "all", "history_divisor")
    click.echo("\n\n".join(format_dmd_comparison(groups)))
    click.echo("\n" + format_horizons([summarize_horizons("all", pd.DataFrame(rows))]))


if __name__ == "__main__":
    main()
