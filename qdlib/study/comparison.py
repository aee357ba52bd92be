"""Models, or the settings of one model, side by side in a table."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..io.paths import expand_path
from ..search.space import Space, search_settings
from .labels import assign_unique_labels
from .problem import HOLDOUT, Problem, split_train_test
from .results import Result, read_result
from .runner import DEFAULT_RESULTS_DIRECTORY, Runner
from .tasks import Model, Task, configure_model

if TYPE_CHECKING:
    import pandas as pd

ALL_CONDITIONS = "all"
COLUMNS = [
    *("label", "model", "settings", "seed", "case", "condition", "mae", "median", "n_diverged", "count", "coverage"),
    *("width", "seconds", "fit_seconds", "n_parameters", "experiment", "n_train", "history", "noise", "data", "code"),
    *("finished", "status", "error", "traceback", "result"),
]


def _select_conditions(result: Result, condition: str | None) -> Sequence[str | None]:
    """Return the condition of each row of `result`. None stands for a row without scores."""
    names: Sequence[str | None] = list(result.scores) or [None]
    if condition == ALL_CONDITIONS or not result.succeeded:
        return names
    if condition is None:
        return names[:1]
    return [condition] if condition in names else []


def build_result_table(results: Iterable[Result], condition: str | None = ALL_CONDITIONS) -> "pd.DataFrame":
    """Return a row for each result under `condition`: a name, "all", or None for the main one."""
    import pandas as pd

    results = list(results)
    rows = []
    for result, label in zip(results, assign_unique_labels(results), strict=True):
        row = result.to_record() | {
            "label": label,
            "seed": result.settings.get("seed"),
            "status": result.status.value,
            "result": result,
        }
        for name in _select_conditions(result, condition):
            scores = {} if name is None else result.scores[name].to_record()
            rows.append(row | scores | {"condition": name})
    return pd.DataFrame(rows, columns=COLUMNS)


def list_labelled_models(models: Model | Sequence[Model] | Mapping[str, Model]) -> list[tuple[str, Any]]:
    """Return the pairs (label, model). The label is empty, which stands for the model's name, unless it is a key."""
    if isinstance(models, Mapping):
        return [(str(label), model) for label, model in models.items()]
    return [("", model) for model in ([models] if isinstance(models, Model) else models)]


def build_tasks(labelled_models: Iterable[tuple[str, Model]], problem: Problem, seeds: Sequence[int]) -> list[Task]:
    """Return a task for each model, or one for each of `seeds` if there are any and the model takes a seed."""
    tasks = []
    for label, model in labelled_models:
        task = Task(model, problem, label=label)
        model_seeds = dict.fromkeys(seeds) if "seed" in task.description.settings else ()
        tasks += [Task(model, problem, {"seed": seed}, label) for seed in model_seeds] or [task]
    return tasks


def compare(
    models: Sequence[Model] | Mapping[str, Model],
    problem: Problem,
    *,
    seeds: Sequence[int] = (),
    folder: str | os.PathLike | None = DEFAULT_RESULTS_DIRECTORY,
    recompute: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> "pd.DataFrame":
    """Train and score models on a problem, in parallel.

    Parameters
    ----------
    models : sequence or dict of str or Forecaster
        Model objects, or names. A model given by name reads the whole history as its window. The keys of a
        dictionary label the models.
    problem : Problem
        The training and test data.
    seeds : sequence of int, default ()
        Each model that takes a seed is repeated for each of these. By default it runs once, with its own.
    folder : str, path or None, default "qdlib-results"
        The directory of the results, from which a later call resumes. None stores nothing.
    recompute : bool, default False
        Whether to run models that have a result in `folder`.
    workers : int, optional
        The number of local processes; by default one for each core, as far as memory allows.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers replace the local processes.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    pandas.DataFrame
        A row for each run and condition. A model that fails, or does not fit the problem, has one row, with its
        ``status`` and an ``error``; a failure has a ``traceback`` too.

    Raises
    ------
    TypeError
        If `problem` is not a Problem, or a model is neither a qdlib model nor a name.
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be qd.Problem(train, test, history), got {type(problem).__name__}")
    tasks = build_tasks(list_labelled_models(models), problem, seeds)
    with Runner(
        folder, recompute=recompute, stored=False, workers=workers, scheduler=scheduler, progress=progress
    ) as runner:
        return build_result_table(runner.run(tasks, "Models"))


def load_results(folder: str | os.PathLike, condition: str | None = None) -> "pd.DataFrame":
    """Read every result in a directory, whichever release wrote it.

    A corrupt file is skipped, with a warning.

    Parameters
    ----------
    folder : str or path
        The directory of the results.
    condition : str, optional
        The name of a condition, or "all". By default each run has one row, for its main condition.

    Returns
    -------
    pandas.DataFrame
        The table that ``compare`` gives. The column ``result`` holds each run whole. Within a case, runs share a
        ``label`` only if they differ in nothing but their seed: a variant is labelled as in "cgru (recipe=tuned)".

    Raises
    ------
    FileNotFoundError
        If `folder` is not a directory.
    ValueError
        If no result has the condition.
    """
    directory = expand_path(folder)
    if not directory.is_dir():
        raise FileNotFoundError(f"{folder}: no such directory")
    results = []
    for path in sorted(directory.glob("*.json")):
        try:
            results.append(read_result(path))
        except ValueError as error:
            warnings.warn(str(error), stacklevel=2)
    conditions = sorted({name for result in results for name in result.scores})
    if condition not in (None, ALL_CONDITIONS, *conditions):
        raise ValueError(f"no result in {folder} has the condition {condition!r}; they have: {', '.join(conditions)}")
    return build_result_table(results, condition)


class Tuning(NamedTuple):
    """The outcome of ``tune``.

    Attributes
    ----------
    settings : dict
        The best settings.
    mae : float
        Their mean absolute error on the validation trajectories.
    model : Forecaster
        An unfitted model with those settings.
    table : pandas.DataFrame
        A row for each candidate, as ``compare`` gives.
    """

    settings: dict[str, Any]
    mae: float
    model: Any
    table: "pd.DataFrame"


def _get_validation_mae(result: Result) -> float:
    return result.scores[HOLDOUT].mae if result.succeeded else math.inf


def tune(
    model: Model,
    problem: Problem,
    space: Space,
    *,
    particles: int = 4,
    steps: int = 10,
    seed: int = 0,
    folder: str | os.PathLike | None = DEFAULT_RESULTS_DIRECTORY,
    recompute: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Tuning:
    """Find the settings of a model that best forecast a validation set: a fifth of the training trajectories.

    If `space` holds only lists, a grid search tries every combination. Otherwise particle swarm optimisation chooses
    the candidates.

    Parameters
    ----------
    model : str or Forecaster
        The model, or its name.
    problem : Problem
        Gives the training data, the history and the noise. Its test data are not used.
    space : dict
        For each setting, a list of values, a Range, or a tuple of ranges for a setting such as ``sizes``.
    particles : int, default 4
        The size of the swarm.
    steps : int, default 10
        The number of steps of the swarm.
    seed : int, default 0
        The random seed of the split and of the swarm.
    folder, recompute, workers, scheduler, progress
        As for ``compare``.

    Returns
    -------
    Tuning
        The best settings, their error, a model that has them, and the table of all candidates.

    Raises
    ------
    ValueError
        If `space` is invalid, or every candidate fails or diverges.
    """
    validation_problem = problem.with_data(*split_train_test(problem.train, seed))
    trials: list[tuple[dict, Result]] = []

    def evaluate_candidates(candidates: list[dict]) -> list[float]:
        tasks = [Task(model, validation_problem, settings, calibrate=False) for settings in candidates]
        results = runner.run(tasks, "Grid" if len(tasks) > particles else None)
        trials.extend(zip(candidates, results, strict=True))
        return [_get_validation_mae(result) for result in results]

    with Runner(
        folder, recompute=recompute, stored=False, workers=workers, scheduler=scheduler, progress=progress
    ) as runner:
        search_settings(space, evaluate_candidates, progress, particles=particles, steps=steps, seed=seed)
    best_settings, best_result = min(trials, key=lambda trial: _get_validation_mae(trial[1]))
    mae = _get_validation_mae(best_result)
    if mae == math.inf:
        raise ValueError(f"every setting failed or diverged; with {best_settings}: {best_result.error or 'diverged'}")
    table = build_result_table(result for _, result in trials)
    return Tuning(best_settings, mae, configure_model(model, problem, best_settings), table)
