"""Runs sections of the benchmarks, writes their measurements as JSON, and prints them as Markdown."""

import os
from importlib import metadata
from pathlib import Path

import click

from qdlib.report.benchmarks import format_measurements, save_measurements
from qdlib.study.provenance import get_environment

from . import (
    commands,
    convergence,
    guard,
    heom,
    holdback,
    intervals,
    known_data,
    mode_scores,
    mode_traces,
    networks,
    prony,
    ridge,
    spectra,
    training,
)

DEFAULT_SECTIONS = {
    "training": training.measure_training,
    "all_fourteen": training.measure_parallel_training,
    "other_sizes": training.measure_other_sizes,
    "network_forecasts": networks.measure_network_forecasts,
    "ridge": ridge.measure_ridge,
    "heom": heom.measure_heom,
    "commands": commands.measure_commands,
    "forecast_times": prony.measure_forecast_times,
    "mode_traces": mode_traces.measure_traces,
    "accuracy": prony.measure_accuracy,
    "runs": prony.measure_complete_sets,
    "doublets": spectra.measure_doublets,
    "analysis_times": spectra.measure_analysis_times,
}
SECTIONS = DEFAULT_SECTIONS | {
    "scaling": training.measure_extrapolation_error,
    "ranks": ridge.measure_rank_sensitivity,
    "holdback": holdback.measure_backtest,
    "samplings": known_data.measure_samplings,
    "steady_state": known_data.measure_steady_state,
    "modes": mode_scores.measure_modes,
    "mode_times": mode_scores.measure_mode_times,
    "intervals": intervals.measure_intervals,
    "line_shapes": spectra.measure_line_shapes,
    "convergence": convergence.measure_convergence,
    "guard": guard.measure_guard,
    "guard_constants": guard.search_guard_constants,
}


def describe_machine() -> dict:
    """The hardware, and the versions of qdlib's dependencies and of the baselines."""
    environment = get_environment()
    baseline_versions = {name: metadata.version(name) for name in ("scikit-learn", "qutip", "pydmd")}
    return environment | {"packages": environment["packages"] | baseline_versions}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs/benchmarks",
    show_default=True,
    help="The directory for the JSON files.",
)
def main(sections: tuple[str, ...], output_directory: Path) -> None:
    """Run SECTIONS, by default those from training to analysis_times. Leave the machine idle meanwhile."""
    # Stock Keras gets TensorFlow's default oneDNN kernels, which qdlib would otherwise disable.
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="1")
    output_directory.mkdir(parents=True, exist_ok=True)
    save_measurements("machine", describe_machine(), output_directory)
    for section in sections or DEFAULT_SECTIONS:
        measurements = SECTIONS[section]()
        save_measurements(section, measurements, output_directory)
        click.echo(format_measurements(section, measurements))


if __name__ == "__main__":
    main()
