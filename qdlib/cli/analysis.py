"""The commands that analyse one history: its modes, its spectrum and its convergence."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

import qdlib as qd

from ..io.readers import find_files
from ..io.writers import write_spectrum, write_table
from ..models.prony.spectrum import DEFAULT_FREQUENCY_COUNT, MAX_SPECTRUM_VALUES
from .common import OUTPUT_PATH, Reader, add_reading_options, option
from .forecasting import add_steady_state_options, bounds_option, check_outputs
from .summaries import print_convergence, print_modes_table, print_peaks

until_option = option("--until", type=float, help="Use the file up to this time.")
table_option = option("--out", type=OUTPUT_PATH, help="Also write the table here as CSV, with every digit.")


def _read_history(
    file: str, until: float | None, read: Reader, tables: Iterable[Path | None], plot: Path | None = None
) -> qd.Trajectories:
    """Check the paths of the `tables` and of the `plot`, and then read the one trajectory in `file`."""
    paths = find_files(file)
    if len(paths) > 1:
        raise ValueError(f"{file} matches {len(paths)} files; {click.get_current_context().info_name} takes one")
    check_outputs(paths, tables, plot)
    data = read(paths)
    return data if until is None else data.until(until)


@click.command()
@click.argument("file")
@until_option
@add_reading_options
@add_steady_state_options
@table_option
def modes(file: str, until: float | None, read: Reader, known: dict[str, Any], out: Path | None) -> None:
    """Give the decay rates, frequencies, amplitudes and final level of the trajectory in FILE.

    Each mode adds amplitude × exp(−rate × s) × cos(frequency × s + phase) to the level, where s is the time since
    the first row. Each ± is half the width of a 90% interval. Only the modes that the file resolves are listed.
    """
    result = qd.modes(_read_history(file, until, read, [out]), **known)
    table = result.table()
    if out:
        write_table(out, table)
    print_modes_table(table)
    click.echo(result.describe_unresolved())


@click.command()
@click.argument("file")
@until_option
@add_reading_options
@add_steady_state_options
@option("--frequencies", type=float, nargs=2, metavar="LOW HIGH", help="The range; by default, that of the peaks.")
@option(
    "--points",
    type=click.IntRange(2, MAX_SPECTRUM_VALUES),
    help=f"The number of frequencies in that range; {DEFAULT_FREQUENCY_COUNT} by default.",
)
@option("--broadening", type=float, default=0.0, help="A further decay rate, which gives undamped lines a width.")
@option("--out", type=OUTPUT_PATH, help="Write the spectrum here as CSV: frequency,value,lower,upper.")
@option("--peaks", type=OUTPUT_PATH, help="Also write the table of peaks here as CSV, with every digit.")
@option("--plot", type=OUTPUT_PATH, help="Draw the spectrum in this .png, .pdf or .svg file.")
def spectrum(
    file: str,
    until: float | None,
    read: Reader,
    known: dict[str, Any],
    frequencies: tuple[float, float] | None,
    points: int | None,
    broadening: float,
    out: Path | None,
    peaks: Path | None,
    plot: Path | None,
) -> None:
    """List the peaks in the spectrum of the trajectory in FILE and its continuation.

    The spectrum is the real part of the integral of (y(s) − level) exp(iωs) over the time s since the first row, so
    exp(−iΩs) has its peak at the angular frequency +Ω. A width is the full width at half maximum, and a weight is the
    area over π. Each ± is half the width of a 90% interval.
    """
    if points and not frequencies:
        raise click.UsageError("--points needs --frequencies")
    if frequencies and not -np.inf < frequencies[0] < frequencies[1] < np.inf:
        raise click.UsageError("--frequencies needs finite LOW < HIGH, got {:g} and {:g}".format(*frequencies))
    history = _read_history(file, until, read, [out, peaks], plot)
    grid = np.linspace(*frequencies, points or DEFAULT_FREQUENCY_COUNT) if frequencies else None
    result = qd.compute_spectrum(history, grid, broadening=broadening, **known)
    if plot:
        from ..plot import draw_spectrum, save_plot  # Matplotlib is slow to import

        save_plot(plot, draw_spectrum, result)
    if out:
        write_spectrum(out, result.frequencies, result.signal_names, result.values, result.lower, result.upper)
    if peaks:
        write_table(peaks, result.table())
    print_peaks(result)


@click.command()
@click.argument("file")
@option("--t-max", type=float, required=True, help="The time of the final value.")
@option("--tolerance", type=float, help="The acceptable error of the final value; 1% of the range by default.")
@until_option
@add_reading_options
@bounds_option
@add_steady_state_options
@table_option
@option("--plot", type=OUTPUT_PATH, help="Draw the table in this .png, .pdf or .svg file.")
def convergence(
    file: str,
    t_max: float,
    tolerance: float | None,
    until: float | None,
    read: Reader,
    bounds: tuple[float, float] | None,
    known: dict[str, Any],
    out: Path | None,
    plot: Path | None,
) -> None:
    """Say whether the trajectory in FILE is long enough for a forecast, and estimate how long it must be.

    Each row uses the file up to one time. It gives the error with which that part predicts the rest, over the range
    of the signal, and then the final value and the slowest rate. Each ± is half the width of a 90% interval.
    """
    history = _read_history(file, until, read, [out], plot)
    result = qd.check_convergence(history, t_max, tolerance=tolerance, bounds=bounds, **known)
    if plot:
        from ..plot import draw_convergence, save_plot  # Matplotlib is slow to import

        save_plot(plot, draw_convergence, result)
    if out:
        write_table(out, result.table())
    print_convergence(result)


COMMANDS = (modes, spectrum, convergence)
