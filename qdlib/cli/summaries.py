"""The summaries and the tables that the commands print."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click
import numpy as np

import qdlib as qd

from ..io.writers import format_with_error
from ..models.prony.measured_noise import estimate_late_noise
from .common import print_status

if TYPE_CHECKING:
    import pandas as pd

MODE_QUANTITIES = ("rate", "frequency", "amplitude", "phase")
PEAK_QUANTITIES = ("position", "width", "weight", "phase")


def print_forecast_summary(model_name: str, forecast: qd.Forecast, truth: qd.Trajectories | None) -> None:
    """Print the span of `forecast`, its informative horizon and its error against `truth`. Fail if it diverged."""
    print_status(f"Forecast with {model_name} from t = {forecast.given_until.min():g} to {forecast.times[-1]:g}")
    if forecast.diverged.any():
        raise click.ClickException("the forecast diverged; try the default forecaster, without --model")
    if forecast.horizons is not None:
        print_status(str(forecast.horizons.min()))
    if truth is not None:
        _print_score(forecast, truth)


def _print_score(forecast: qd.Forecast, truth: qd.Trajectories) -> None:
    noise_std = estimate_late_noise(truth, forecast.given_until[0])
    try:
        score = qd.score(forecast, truth, noise_std=noise_std)
    except ValueError as error:  # the forecast itself is valid, and has been written
        print_status(f"The rest of the file is not scored: {error}")
        return
    print_status(f"MAE against the rest of the file: {score.mae:.2e}")
    if score.coverage is not None:
        noise = f"noise of {noise_std.max():.1e}" if truth.errors is None else "its error bars"
        print_status(f"{score.coverage:.0%} of it lies inside the band, allowing for {noise}")


def _print_rows(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        click.echo("  ".join(map(str.rjust, row, widths)))


def print_modes_table(table: "pd.DataFrame") -> None:
    """Print the `table` from `Modes.table`, with each quantity as value ± error."""
    cells = [map(format_with_error, table[name], table[f"{name}_error"]) for name in MODE_QUANTITIES]
    _print_rows(["signal", "mode", *MODE_QUANTITIES], zip(table["signal"], table["mode"], *cells, strict=True))


def print_peaks(spectrum: qd.Spectrum) -> None:
    """Print the peaks of `spectrum`, and say which of them may be undamped."""
    if not spectrum.peaks:
        click.echo("No peak is significant")
        return
    rows = [[peak.signal, *map(format_with_error, peak[1::2], peak[2::2])] for peak in spectrum.peaks]
    _print_rows(["signal", *PEAK_QUANTITIES], rows)
    if positions := dict.fromkeys(f"{peak.position:.4g}" for peak in spectrum.peaks if not peak.has_resolved_width):
        print_status(
            f"The width at {', '.join(positions)} cannot be told from 0, so the height there is arbitrary; "
            "--broadening gives every line a width"
        )


def print_convergence(report: qd.Convergence) -> None:
    """Print the table of `report` for the signal that is furthest from its tolerance, and the conclusions."""
    index = report.worst_signal
    rows = [
        [
            f"{stage.until:g}",
            "" if np.isnan(error := report.get_backtest_error(stage)) else f"{error:.2%}",
            format_with_error(stage.final_values[index], stage.final_errors[index]),
            format_with_error(stage.slowest_rate, stage.slowest_rate_error),
        ]
        for stage in report.stages
    ]
    earlier_folds = [fold for fold in report.horizon.folds if fold.origin < report.stages[0].until and fold.error >= 0]
    rows[:0] = [[f"{fold.origin:g}", f"{fold.error:.2%}", "", ""] for fold in reversed(earlier_folds)]
    _print_rows(["until", "backtest", f"{report.signal_names[index]} at t = {report.t_max:g}", "slowest rate"], rows)
    click.echo(str(report.horizon))
    click.echo(report.describe())
