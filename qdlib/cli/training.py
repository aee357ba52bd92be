"""The commands that list and train models."""

import inspect
import sys
from pathlib import Path
from typing import Any

import click

import qdlib as qd

from ..data.paper import WINDOW
from ..io.model_file import check_model_path
from ..io.paths import check_output_path
from ..io.readers import find_files
from ..models.catalogue import KRR_NAMES, MODEL_NAMES, NETWORK_NAMES, PAPER_MODEL_NAMES
from ..models.fitting import TrainedForecaster
from ..models.networks.network import Network
from ..scoring import format_error
from ..study.model_evaluation import get_history_length, score_holdout
from .common import OUTPUT_PATH, Reader, add_reading_options, option, print_status


def _print_model_description(name: str) -> None:
    model = qd.build_model(name)
    click.echo(f"{name}: {inspect.cleandoc(model.__doc__)}\n")
    if isinstance(model, TrainedForecaster):
        click.echo(f"Train it with: qdlib fit FILES --model {name} --out FILE [--set NAME=VALUE]")
    else:
        click.echo(f"Use it with: qdlib forecast FILE --t-max TIME --model {name}")
    fields = type(model.settings).model_fields
    click.echo("\nIts settings, with their defaults:" if fields else "\nIt has no settings.")
    for key, field in fields.items():
        click.echo(f"{key:20} {getattr(model.settings, key)!s:12} {field.description}")


@click.command()
@click.argument("name", required=False)
def models(name: str | None) -> None:
    """List the models, or describe the model NAME and its settings."""
    if name:
        _print_model_description(name)
        return
    for name in NETWORK_NAMES:
        click.echo(f"{name:12} network, {qd.build_model(name).n_parameters:,} parameters")
    for name in KRR_NAMES:
        click.echo(f"{name:12} kernel ridge regression")
    click.echo("\nBeyond the paper:")
    for name in MODEL_NAMES:
        if name not in PAPER_MODEL_NAMES:
            click.echo(f"{name:12} {qd.build_model(name).__doc__.splitlines()[0]}")


def _parse_assignments(assignments: tuple[str, ...]) -> dict[str, Any]:
    """Parse each NAME=VALUE of --set. A value with commas is a list, and so are layer sizes."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        is_list = "," in value or name.endswith("sizes")
        settings[name] = value.strip("[]()").split(",") if is_list else value
    return settings


@click.command()
@click.argument("files", nargs=-1, required=True)
@option("--model", "name", default="krr-m2", help="One of `qdlib models`.")
@option("--out", type=OUTPUT_PATH, required=True, help="The model file to write.")
@option("--window", type=int, help=f"Points of history that the model reads.  [default: {WINDOW}]")
@option("--epochs", type=int, help="For a network.  [default: 30]")
@option("--seed", type=int, help="Seeds the model.  [default: 0]")
@option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any other setting, such as sizes=32,16.")
@option(
    "--aside",
    "test_fraction",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    help="Fraction of files to test on.",
)
@add_reading_options
@option("--calibrate/--no-calibrate", default=True, help="Train a second time, for the prediction interval.")
@option("--overwrite", is_flag=True, help="Replace the model file if it exists.")
def fit(
    files: tuple[str, ...],
    name: str,
    out: Path,
    assignments: tuple[str, ...],
    test_fraction: float,
    read: Reader,
    calibrate: bool,
    overwrite: bool,
    **options: int | None,
) -> None:
    """Train a model on FILES, and report its forecast error on those that were held out."""
    settings = {key: value for key, value in options.items() if value is not None} | _parse_assignments(assignments)
    model = qd.build_model(name).with_settings(**settings)
    paths = find_files(files)
    check_output_path(out, paths)
    check_model_path(out, overwrite)
    data = read(paths)
    window = get_history_length(model, data)
    if test_fraction and len(data) < 2:
        raise ValueError("with one file, none can be held out: add files, or give --aside 0")
    train, test = data.split(test_fraction) if test_fraction else (data, None)
    print_status(f"Training {name} on {len(train)} trajectories")
    model.fit(train, progress=sys.stderr.isatty() or isinstance(model, Network), calibrate=calibrate)
    model.save(out, overwrite=overwrite)
    click.echo(f"Saved {out}")
    if model.report.get("calibration_count") == 0:
        print_status("Its forecasts will have no prediction interval, which needs more training trajectories")
    if test is not None:
        score = score_holdout(model, test, window)
        error = format_error(score.mae, score.diverged.sum(), len(test))
        click.echo(f"Forecast MAE on {len(test)} held-out trajectories, from their first {window} points: {error}")
        if score.coverage is not None:
            click.echo(f"{score.coverage:.0%} of their points lie inside the 90% prediction interval")


COMMANDS = (models, fit)
