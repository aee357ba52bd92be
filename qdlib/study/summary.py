"""Results aggregated over their seeds, as numbers. `tables` formats them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..models.catalogue import KRR_NAMES, MODEL_NAMES, NETWORK_NAMES
from .comparison import build_result_table
from .results import Experiment, Result, Status
from .timing import extrapolate_training_seconds

MODEL_GROUPS = (
    dict.fromkeys(MODEL_NAMES, "beyond the paper")
    | dict.fromkeys(NETWORK_NAMES, "network")
    | dict.fromkeys(KRR_NAMES, "kernel")
)
USER_MODEL_GROUP = "your own"


class ScoreSummary(NamedTuple):
    """The scores of runs that differ only in their seed.

    If a run did not succeed, `status` and `error` are the first such run's, and the errors are NaN. If a forecast
    diverged, `mae` and `high` are infinite.
    """

    seed_count: int = 0
    group: str | None = None
    status: Status | None = None  # None if there are no runs
    error: str | None = None
    mae: float = np.nan  # the mean over the seeds
    low: float = np.nan  # the best seed's MAE
    high: float = np.nan  # the worst seed's MAE
    median_mae: float = np.nan  # the median over the trajectories, averaged over the seeds
    diverged_count: int = 0
    forecast_count: int = 0
    n_parameters: int | None = None
    n_train: int | None = None


def summarize_seeds(results: Sequence[Result], condition: str | None = None) -> ScoreSummary:
    """Aggregate `results`, which differ only in their seed, under `condition` or else their main condition."""
    if not results:
        return ScoreSummary()
    group = MODEL_GROUPS.get(results[0].model, USER_MODEL_GROUP)
    for result in results:
        if not result.succeeded:
            return ScoreSummary(len(results), group, result.status, result.error)
    scores = [result.scores[condition or next(iter(result.scores))] for result in results]
    errors = [score.mae for score in scores]
    return ScoreSummary(
        seed_count=len(results),
        group=group,
        status=Status.SUCCEEDED,
        mae=float(np.mean(errors)),
        low=min(errors),
        high=max(errors),
        median_mae=float(np.mean([score.median_mae for score in scores])),
        diverged_count=sum(score.diverged_count for score in scores),
        forecast_count=sum(score.forecast_count for score in scores),
        n_parameters=results[0].n_parameters,
        n_train=results[0].n_train,
    )


def summarize_scores(results: Iterable[Result], condition: str | None = None) -> pd.DataFrame:
    """Return the fields of a `ScoreSummary` for each variant of a model and each case, indexed by (label, case)."""
    scored = [result for result in results if result.experiment is Experiment.SCORING]
    table = build_result_table(scored, condition)
    summaries = {
        key: summarize_seeds(list(rows["result"]), condition)
        for key, rows in table.groupby(["label", "case"], sort=False)
    }
    index = pd.MultiIndex.from_tuples(summaries, names=["label", "case"])
    return pd.DataFrame(list(summaries.values()), index, ScoreSummary._fields)


def estimate_costs(timings: Sequence[Result], epochs: int) -> pd.DataFrame:
    """Return the seconds of "training", tuning included, and of a "forecast", indexed by label.

    A network's timed training is extrapolated to all windows and `epochs`.
    """
    rows = {}
    for result in timings:
        if result.fit_seconds is None:  # the task did not succeed
            continue
        training_seconds = result.fit_seconds
        if epoch_seconds := result.report.get("epoch_seconds"):
            training_seconds = extrapolate_training_seconds(
                measured_seconds=result.fit_seconds,
                seconds_per_unit=np.mean(epoch_seconds[1:]),  # the first epoch includes compilation
                measured_units=len(epoch_seconds),
                total_units=epochs / result.settings["window_fraction"],
            )
        rows[result.label] = {"training": training_seconds, "forecast": result.forecast_seconds}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["training", "forecast"])
