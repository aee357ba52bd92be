"""A ranking of any models beside the published ones, whose scores ship with the package."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.datasets import check_case
from ..io.paths import write_atomically
from ..models.base import DivergenceWarning, NotFittedError
from ..models.fitting import TrainedForecaster
from ..models.ood_detection import OodDetector
from .comparison import build_tasks, list_labelled_models
from .measurement import score_model
from .paper import choose_problems
from .problem import HOLDOUT, Problem
from .results import Result, Status
from .runner import Runner
from .study import Study
from .tasks import Model, Task

if TYPE_CHECKING:
    import pandas as pd

SCORES_FILE = Path(__file__).with_name("published_scores.csv")
FORMAT_HEADER = "# qdlib published scores, format version 1\n"
# Field of ScoreSummary -> column. The columns are named as in the table of `compare`.
SUMMARY_COLUMNS = {
    "mae": "mae",
    "low": "best_seed_mae",
    "high": "worst_seed_mae",
    "median_mae": "median",
    "diverged_count": "n_diverged",
    "forecast_count": "count",
    "seed_count": "n_seeds",
    "n_train": "n_train",
    "n_parameters": "n_parameters",
    "status": "status",
    "error": "error",
}
COLUMNS = ["label", "source", *SUMMARY_COLUMNS.values()]
COLUMN_TYPES = dict.fromkeys(["n_diverged", "count", "n_seeds", "n_train", "n_parameters"], "Int64") | {
    **dict.fromkeys(["mae", "best_seed_mae", "worst_seed_mae", "median"], float),
    **dict.fromkeys(["label", "source", "status", "error"], object),
}


def _summarize_results(results: Sequence[Result], condition: str, source: str) -> "pd.DataFrame":
    """Return the leaderboard's rows for `results` of one case."""
    from .summary import summarize_scores

    table = summarize_scores(results, condition).reset_index().rename(columns=SUMMARY_COLUMNS)
    return table.assign(source=source, status=table["status"].map(str))[COLUMNS].astype(COLUMN_TYPES)


def compute_published_scores() -> "pd.DataFrame":
    """Summarize the book's stored runs on the whole training set, for each case and condition. Needs a checkout."""
    import pandas as pd

    with Study(case="all", compute=False, folder=None, progress=False) as study:
        results = study.comparison() + study.tuned() + study.transformer()
    tables = []
    for problem in study.problems:
        case_results = [result for result in results if result.case == problem.name]
        for condition in problem.conditions if case_results else ():
            table = _summarize_results(case_results, condition, "published")
            tables.append(table.assign(case=problem.name, condition=condition))
    return pd.concat(tables, ignore_index=True)[["case", "condition", *COLUMNS]]


def write_published_scores(path: Path = SCORES_FILE) -> None:
    """Write the table of `compute_published_scores` to the CSV file `path`."""
    text = compute_published_scores().to_csv(index=False, float_format="%.7g", lineterminator="\n")
    write_atomically(path, (FORMAT_HEADER + text).encode())


def read_published_scores() -> "pd.DataFrame":
    """Read the table that ships with the package."""
    import pandas as pd

    with SCORES_FILE.open(encoding="utf-8") as file:
        if (header := file.readline()) != FORMAT_HEADER:
            raise ValueError(f"{SCORES_FILE} starts with {header!r}, expected {FORMAT_HEADER!r}: reinstall qdlib")
        return pd.read_csv(file, dtype=COLUMN_TYPES)


def _is_fitted(model: Model) -> bool:
    try:
        return isinstance(model, TrainedForecaster) and model.fitted is not None
    except NotFittedError:
        return False


def _score_fitted_model(model: TrainedForecaster, label: str, problem: Problem) -> Result:
    """Score `model` as it is. Its training size is 0, for unknown, if it was saved in model format 1."""
    detector = model.fitted.detector
    train_count = len(detector.trajectories) if isinstance(detector, OodDetector) else 0
    description = replace(Task(model, problem, label=label).description, n_train=train_count)
    try:
        with warnings.catch_warnings(action="ignore", category=DivergenceWarning):  # the scores record it
            return score_model(model, problem, description)
    except ValueError as error:
        return Result(**vars(description), status=Status.INCOMPATIBLE, error=str(error))


def build_leaderboard(
    models: Sequence[Model] | Mapping[str, Model] = (),
    case: str = "asymmetric",
    *,
    condition: str = HOLDOUT,
    seeds: Sequence[int] = (),
    folder: str | os.PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> "pd.DataFrame":
    """Rank models beside the published ones, on the held-out trajectories of a shipped data set.

    The published models are not trained again: their scores ship with the package.

    Parameters
    ----------
    models : sequence or dict of str or Forecaster, default ()
        Model objects, or names. The keys of a dictionary label the models. A fitted model is scored as it is, and must
        not have been trained or tuned on the held-out trajectories. Of any other, a copy is trained on the case's
        whole training set.
    case : {"symmetric", "asymmetric", "fmo"}, default "asymmetric"
        The data set, as for ``load_dataset``.
    condition : str, default "holdout"
        "holdout" for clean histories, or "noise 1e-5" or "noise 1e-3" for noisy ones. The spin-boson cases also have
        "off grid" and "other case".
    seeds : sequence of int, default ()
        Each unfitted model that takes a seed is trained at each of these. By default it runs once, with its own.
    folder : str, path or None, default None
        A directory for the results of unfitted models, from which a later call resumes.
    workers, scheduler, progress
        As for ``compare``.

    Returns
    -------
    pandas.DataFrame
        A row for each label, indexed by its rank from 1, with the lowest ``mae`` first. A model that diverged follows
        the others, and one that gave no forecast comes last, with its ``status`` and an ``error``.

    Raises
    ------
    ValueError
        If `case` or `condition` is unknown.
    TypeError
        If a model is neither a qdlib model nor a name.

    Warns
    -----
    UserWarning
        If a model gives no forecast, or `case` has no published scores.
    """
    import pandas as pd

    check_case(case)
    (problem,) = choose_problems([case])
    if condition not in problem.conditions:
        raise ValueError(f"condition must be one of {', '.join(problem.conditions)} for {case!r}, got {condition!r}")
    problem = problem.with_data(problem.train, {condition: problem.conditions[condition]})
    published = read_published_scores().query("case == @case and condition == @condition")[COLUMNS]
    if published.empty:
        warnings.warn(f"this version of qdlib has no published scores for case={case!r}", stacklevel=2)

    labelled_models = list_labelled_models(models)
    results = [_score_fitted_model(model, label, problem) for label, model in labelled_models if _is_fitted(model)]
    tasks = build_tasks([entry for entry in labelled_models if not _is_fitted(entry[1])], problem, seeds)
    with Runner(folder, stored=False, workers=workers, scheduler=scheduler, progress=progress) as runner:
        results += runner.run(tasks, "Models")

    own = _summarize_results(results, condition, "yours")
    own["n_train"] = own["n_train"].replace(0, pd.NA)
    own["label"] = own["label"].mask(own["label"].isin(published["label"]), own["label"] + " (yours)")
    for row in own[own["status"] != Status.SUCCEEDED].itertuples():
        warnings.warn(f"{row.label} gave no forecast: {row.error}", stacklevel=2)
    table = pd.concat([published, own]).sort_values(["mae", "n_diverged", "median"], kind="stable")
    return table.set_index(pd.RangeIndex(1, len(table) + 1, name="rank"))
