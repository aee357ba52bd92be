"""The commands that compare models."""

from collections.abc import Iterable
from typing import Any

import click

import qdlib as qd

from ..models.catalogue import NETWORK_NAMES
from ..study.paper import make_holdout_problem
from ..study.problem import HOLDOUT
from ..study.results import Result, Status
from ..study.runner import DEFAULT_RESULTS_DIRECTORY
from ..study.study import ALL_MODELS, CASE_SELECTIONS, PARTS, PROFILES, Study
from .common import Reader, add_reading_options, option, print_status

# The modules `summary` and `tables` are imported where they are used, so that other commands start without pandas.

NON_NETWORK_MODELS = tuple(name for name in ALL_MODELS if name not in NETWORK_NAMES)


def add_runner_options(command: Any) -> Any:
    """Add the options that select the models and seeds, where they run, and where their results are stored."""
    for decorator in (
        option("--recompute", is_flag=True, help="Run every task again, even if it has a result."),
        option("--workers", type=click.IntRange(1), help="Local processes.  [default: one a core, within memory]"),
        option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
        option(
            "--out",
            "folder",
            default=DEFAULT_RESULTS_DIRECTORY,
            help="The directory for results; a rerun resumes from it.",
        ),
        option("--seed", "seeds", multiple=True, type=click.IntRange(0), help="Use only this seed; may be repeated."),
        option("--model", "model_names", multiple=True, help="Compare only this model; may be repeated."),
    ):
        command = decorator(command)
    return command


def _print_comparison(results: Iterable[Result]) -> None:
    """Print the comparison table without the error messages, which would widen every row."""
    from ..study.tables import format_comparison_table

    click.echo(format_comparison_table(results, with_reasons=False).to_string())


def _format_failure(result: Result) -> str:
    from ..study.tables import STATUS_TEXTS

    prefix = f"{STATUS_TEXTS[result.status]}: " if result.status is Status.INCOMPATIBLE else ""
    return f"{result.label}: {prefix}{result.error}"


@click.command()
@click.argument("files", nargs=-1, required=True)
@option("--history", type=float, help="Models see each test file up to this time.  [default: a fifth of the way]")
@option("--noise", default=0.0, help="Add Gaussian noise of this size to the training data and the histories.")
@add_reading_options
@add_runner_options
def compare(
    files: tuple, history: float | None, noise: float, read: Reader, model_names: tuple, **compare_options: Any
) -> None:
    """Train models on four fifths of FILES, and print their errors on the rest, best first.

    Without --model, it takes every model but the networks, which need minutes.
    """
    problem = make_holdout_problem(read(files), history, noise=noise, name="files")
    test = problem.conditions[HOLDOUT].truth
    print_status(
        f"Training on {len(problem.train)} trajectories, and forecasting {len(test)} others "
        f"from t = {problem.history:g} to {test.times[-1]:g}"
    )
    models = list(dict.fromkeys(model_names or NON_NETWORK_MODELS))
    table = qd.compare(models, problem, **compare_options)
    _print_comparison(table.sort_values("mae")["result"])
    unsuccessful = table[table["status"] != Status.SUCCEEDED]
    for result in unsuccessful.drop_duplicates("label").sort_values("label")["result"]:
        print_status(_format_failure(result))
    if len(unsuccessful) == len(table):
        raise click.ClickException("no model gave a forecast")


@click.command()
@option("--profile", type=click.Choice(list(PROFILES)), default="quick", help="The size of the study.")
@option("--part", "parts", multiple=True, type=click.Choice(PARTS), help="Run only this; may be repeated.")
@option("--case", type=click.Choice(list(CASE_SELECTIONS)), help="In place of the profile's; all is both and fmo.")
@option("--epochs", type=int, help="In place of the profile's.")
@option("--full-search", is_flag=True, help="Train the searches' candidates as in the paper, in any profile.")
@option("--stored/--no-stored", default=True, help="In a checkout, reuse the book's results, but for its times.")
@add_runner_options
def study(profile: str, parts: tuple, model_names: tuple, full_search: bool, folder: str, **study_options: Any) -> None:
    """Rerun the paper's study. Quick is a small comparison; paper is every part at full size."""
    from ..study.summary import estimate_costs
    from ..study.tables import describe_results

    if not parts:
        parts = PARTS if profile == "paper" and not model_names else ("comparison",)
    models = list(dict.fromkeys(model_names or ALL_MODELS))
    with Study(profile, folder=folder, **study_options) as runner:
        runner.run_parts(parts, models, full_search)
        if "comparison" in parts:
            results = runner.comparison(models)
            print_status(f"The {profile} profile: {describe_results(results)}")
            _print_comparison(results)
        if "timing" in parts:
            costs = estimate_costs(runner.timing(models), runner.epochs)
            click.echo(costs.add_suffix(" (s)").round(2).to_string())
    print_status(f"Computed {len(runner.computed)} tasks into {folder}")
    failures = [_format_failure(result) for result in runner.computed.values() if not result.succeeded]
    if failures:
        raise click.ClickException("\n".join([f"{len(failures)} tasks failed; a rerun tries them again", *failures]))


COMMANDS = (compare, study)
