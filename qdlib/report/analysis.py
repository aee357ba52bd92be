"""Selections and measures of results that several chapters share."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..study.results import Result
from ..study.summary import MODEL_GROUPS

FINAL_EPOCH_COUNT = 5


def select_results(results: Iterable[Result], *, model: str | None = None, case: str | None = None) -> list[Result]:
    """Return the `results` of `model` in `case`. None matches any."""
    return [result for result in results if model in (None, result.model) and case in (None, result.case)]


def select_best_models(results: Iterable[Result], case: str) -> dict[str, str]:
    """Return the labels of the "network" and the "kernel" model with the lowest mean validation MAE in `case`.

    The test data play no part. A group without results is left out.
    """
    errors: dict[str, dict[str, list[float]]] = {"network": defaultdict(list), "kernel": defaultdict(list)}
    for result in select_results(results, case=case):
        group = MODEL_GROUPS.get(result.model)
        if result.succeeded and group == "network":
            errors[group][result.label].append(result.report["curves"]["val_mae"][-1])
        elif result.succeeded and group == "kernel":
            errors[group][result.label].append(result.report["validation_mae"])
    return {
        group: min(errors_by_label, key=lambda label: np.mean(errors_by_label[label]))
        for group, errors_by_label in errors.items()
        if errors_by_label
    }


def compute_pareto_front(costs: pd.Series, errors: pd.Series) -> list[str]:
    """Return the models than which no other is both cheaper and more accurate, cheapest first."""
    errors_by_cost = errors[costs.sort_values().index]
    is_optimal = (errors_by_cost == errors_by_cost.cummin()) & np.isfinite(errors_by_cost)
    return list(errors_by_cost.index[is_optimal])


def get_learning_curves(result: Result) -> pd.DataFrame:
    """Return a network's "loss", "mae", "val_loss" and "val_mae", with a row for each epoch."""
    return pd.DataFrame(result.report["curves"])


def compute_final_validation_mae(result: Result) -> float:
    """Return a network's mean validation MAE over its last `FINAL_EPOCH_COUNT` epochs."""
    return get_learning_curves(result)["val_mae"].tail(FINAL_EPOCH_COUNT).mean()


def compute_late_trend(result: Result) -> pd.Series:
    """Return each learning curve's median over the last third of the epochs, divided by that over the middle third."""
    curves = get_learning_curves(result)
    third = max(1, len(curves) // 3)
    return curves.iloc[-third:].median() / curves.iloc[-2 * third : -third].median()


def is_overfitting(result: Result, margin: float) -> bool:
    """Whether, late in training, the training MAE falls while the validation MAE rises by a factor above `margin`."""
    trend = compute_late_trend(result)
    return bool(trend["mae"] < 1 and trend["val_mae"] > margin)
