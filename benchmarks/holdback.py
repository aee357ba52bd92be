"""How often the stretch that a forecast calls informative is wrong, and how much of a good forecast it leaves out."""

from itertools import product

import numpy as np
import pandas as pd

from qdlib.models.prony.backtest import compute_signal_ranges, count_leading

from . import zoo
from .cases import CONDITIONS, Case, make_case
from .harness import map_in_process_pool

MAX_SUPPORTED_ERROR = 0.25  # a stretch is wrong if its largest error exceeds this fraction of the history's range
HISTORY_DIVISORS = (2, 4, 12)  # the history is 1/2, 1/4 or 1/12 of the trajectory
SEED = 8  # nothing was chosen on this seed
SYSTEMS_PER_KIND = 4


def assess_horizon(case: Case) -> dict[str, float]:
    """Count the steps that the forecast of `case` calls informative, and those before it first goes wrong."""
    forecast = case.forecast()
    history = case.history
    errors = np.abs(forecast.signals[0, len(history.times) :] - case.future[0])
    ranges = compute_signal_ranges(history.signals[0], history.kind)
    return {
        "supported_steps": np.sum(forecast.times[len(history.times) :] <= forecast.informative_until[0]),
        "correct_steps": count_leading(np.max(errors / ranges, axis=1) <= MAX_SUPPORTED_ERROR),
    }


def summarize_horizons(name: str, outcomes: pd.DataFrame) -> dict:
    supported = outcomes[outcomes["supported_steps"] > 0]
    correct = outcomes[outcomes["correct_steps"] > 0]
    return {
        "name": name,
        "forecast_count": len(outcomes),
        "supported_count": len(supported),
        "wrong_fraction": np.mean(supported["supported_steps"] > supported["correct_steps"]),
        "used_fraction": np.minimum(correct["supported_steps"] / correct["correct_steps"], 1).mean(),
    }


def _assess_system(kind: str, index: int) -> list[dict]:
    """All histories of one system, with one signal and with all. The conditions take turns."""
    rows = []
    for turn, (divisor, all_signals) in enumerate(product(HISTORY_DIVISORS, (False, True))):
        condition = CONDITIONS[(index + turn) % len(CONDITIONS)]
        case = make_case(kind, SEED, index, condition, 1 / divisor, all_signals=all_signals)
        rows.append(assess_horizon(case) | {"group": zoo.get_group(kind), "history": f"1/{divisor} of the run"})
    return rows


def measure_backtest() -> dict:
    """The horizons of fresh systems of every kind."""
    systems = map_in_process_pool(_assess_system, list(product(zoo.SIMULATORS, range(SYSTEMS_PER_KIND))))
    outcomes = pd.DataFrame([row for rows in systems for row in rows])
    groups = [group for column in ("group", "history") for group in outcomes.groupby(column, sort=False)]
    return {
        "kind_count": len(zoo.SIMULATORS),
        "max_error": MAX_SUPPORTED_ERROR,
        "groups": [summarize_horizons(name, rows) for name, rows in [("all", outcomes), *groups]],
    }
