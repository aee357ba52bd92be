"""How often the conclusions of `check_convergence` are right, and how often the length that it estimates suffices."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import qdlib as qd

from . import zoo
from .cases import make_case
from .harness import map_in_process_pool

SEED = 7  # nothing was chosen on this seed
CONDITIONS = ("clean", "white noise", "rounded", "white noise")  # one system of each kind for each
HISTORY_FRACTIONS = (1 / 5, 1 / 8, 1 / 8, 1 / 5)
AVAILABLE_FRACTION = 0.9  # of the trajectory, to which a history can be extended
REDUCTIONS = (2, 5, 20)  # of the present error, which give the tolerances


def _assess_system(kind: str, index: int) -> tuple[dict, list[dict]]:
    """The conclusion at the default tolerance, and the outcome of extending the history for each other tolerance."""
    case = make_case(kind, SEED, index, CONDITIONS[index], AVAILABLE_FRACTION, all_signals=False)
    t_max = len(case.history.times) + case.future.shape[1] - 1
    true_value = case.future[0, -1, 0]
    report = qd.check_convergence(case.history.until(HISTORY_FRACTIONS[index] * t_max), t_max)
    last = report.stages[-1]
    conclusion = {
        "name": report.status.value,
        "correct": abs(last.final_values[0] - true_value) <= report.tolerances[0],
    }
    outcomes = []
    for reduction in REDUCTIONS:
        tolerance = last.final_errors[0] / reduction
        outcome = {"held_out": kind in zoo.HELD_OUT_KINDS, "error_met": np.nan, "interval_met": np.nan}
        if until := replace(report, tolerances=np.array([tolerance])).required_until:
            longer = qd.forecast(case.history.until(np.ceil(until)), t_max)
            outcome["error_met"] = float(abs(longer.values[0, -1] - true_value) <= tolerance)
            outcome["interval_met"] = float(longer.upper[0, -1] - longer.lower[0, -1] <= 2 * tolerance)
        outcomes.append(outcome)
    return conclusion, outcomes


def measure_convergence() -> dict:
    """One signal of fresh systems of every kind."""
    results = map_in_process_pool(_assess_system, list(product(zoo.SIMULATORS, range(len(CONDITIONS)))))
    conclusions = pd.DataFrame([conclusion for conclusion, _ in results])
    outcomes = pd.DataFrame([outcome for _, rows in results for outcome in rows])
    return {
        "history_count": len(conclusions),
        "reductions": REDUCTIONS,
        "statuses": [
            {"name": name, "count": len(group), "correct_count": group["correct"].sum()}
            for name, group in conclusions.groupby("name")
        ],
        "estimates": [
            {
                "name": "held-out kinds" if held_out else "development kinds",
                "request_count": len(group),
                "estimate_count": group["error_met"].count(),
                "error_met": group["error_met"].mean(),
                "interval_met": group["interval_met"].mean(),
            }
            for held_out, group in outcomes.groupby("held_out")
        ],
    }
