"""The command that continues a history, and the options that the commands which analyse one share with it."""

import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

import qdlib as qd

from ..io.paths import check_export_path
from ..io.readers import find_files
from ..io.steady_state_files import read_steady_state
from ..io.writers import get_plot_format, write_forecast
from ..messages import Argument
from ..models.base import Forecaster
from ..models.fitting import TrainedForecaster
from ..models.prony import Prony
from ..scoring import has_held_out_points
from .common import OUTPUT_PATH, Reader, UserPath, add_reading_options, option, out_option, print_status
from .errors import format_option
from .summaries import print_forecast_summary

STEADY_STATE_ARGUMENTS = ("steady_state", "steady_state_error")

bounds_option = option(
    "--bounds", type=float, nargs=2, metavar="LOW HIGH", help="The range that the signals keep to, such as 0 1."
)


def add_steady_state_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for a known final level, and pass `command` those that are given as the dictionary `known`."""

    @option(
        "--steady-state",
        metavar="VALUES|FILE",
        help="The known final level: one value, one for each signal as in 0.2,0.8, or a file with a density matrix.",
    )
    @option("--steady-state-error", metavar="VALUES", help="Its standard deviation; by default it is exact.")
    @functools.wraps(command)
    def run_with_steady_state(**options: Any) -> None:
        known = {name: read_steady_state(options.pop(name), name) for name in STEADY_STATE_ARGUMENTS}
        command(known={name: value for name, value in known.items() if value is not None}, **options)

    return run_with_steady_state


def check_outputs(inputs: list[str], tables: Iterable[Path | None], plot: Path | None) -> None:
    """Raise unless the `tables` and the `plot` can be written without replacing an input or one another."""
    parameters = click.get_current_context().params
    inputs = [*inputs, *(parameters[name] for name in STEADY_STATE_ARGUMENTS)]
    outputs = [path for path in (*tables, plot) if path]
    for index, path in enumerate(outputs):
        check_export_path(path, [*inputs, *outputs[:index]])
    if plot:
        get_plot_format(plot)


@click.command()
@click.argument("files", nargs=-1, required=True)
@option("--t-max", type=float, required=True, help="Forecast up to this time.")
@option("--until", type=float, help="Use the file up to this time, and report the error against the rest.")
@option("--model", "model_source", type=UserPath(), default="prony", help="A file from `qdlib fit`, or prony or last.")
@add_reading_options
@option(
    "--output-dt",
    type=click.FloatRange(0, math.inf, min_open=True, max_open=True),
    help="The time step of the forecast; by default, that of the file.",
)
@bounds_option
@add_steady_state_options
@option("--same-system", is_flag=True, help="The files are runs of one system from different initial states.")
@option("--extrapolate", is_flag=True, help="Go on with a history unlike the model's training data.")
@out_option
@option("--plot", type=OUTPUT_PATH, help="Draw the forecast in this .png, .pdf or .svg file.")
def forecast(
    files: tuple[str, ...],
    t_max: float,
    until: float | None,
    model_source: str,
    read: Reader,
    output_dt: float | None,
    bounds: tuple[float, float] | None,
    known: dict[str, Any],
    same_system: bool,
    extrapolate: bool,
    out: Path | None,
    plot: Path | None,
) -> None:
    """Continue the trajectory in FILES: one file, or several with --same-system.

    The output is CSV: t,value,lower,upper for one signal, and t,NAME,NAME_lower,NAME_upper,... for several.
    With several files, a first column numbers the runs.
    """
    paths = find_files(files)
    if len(paths) > 1 and not same_system:
        raise ValueError(f"got {len(paths)} files; forecast takes one, or runs of one system with --same-system")
    check_outputs([*paths, model_source], [out], plot)
    options = {"dt": output_dt, "bounds": bounds, "same_system": same_system}
    settings: dict[str, Any] = {name: value for name, value in options.items() if value} | known
    model = _get_model(model_source)
    if settings and not isinstance(model, Prony):
        name = next(iter(settings))
        given = format_option(Argument("output_dt" if name == "dt" else name))
        raise ValueError(f"{given} is for the default forecaster, not for {model.name}")
    data = read(paths)
    history = data if until is None else data.until(until)
    if isinstance(model, Prony):
        result = qd.forecast(history, t_max, **dict(model.settings) | settings)
    else:
        result = model.forecast(history, t_max, extrapolate=extrapolate)
    truth = data if has_held_out_points(result, data) else None
    if plot:
        from ..plot import draw_signals, save_plot  # Matplotlib is slow to import

        save_plot(plot, draw_signals, {model.name: result}, truth)
    write_forecast(out, result)
    if len(paths) > 1:
        for number, path in enumerate(paths, 1):
            print_status(f"Run {number} is {path}")
    print_forecast_summary(model.name, result, truth)


def _get_model(source: str) -> Forecaster:
    """Build or load the model that --model names."""
    if source not in qd.MODEL_NAMES or Path(source).is_file():
        return qd.load_model(source)
    model = qd.build_model(source)
    if isinstance(model, TrainedForecaster):
        raise ValueError(f"{source} must be trained first: qdlib fit FILES --model {source} --out FILE")
    return model


COMMANDS = (forecast,)
