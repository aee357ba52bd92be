"""The training-free forecaster on systems outside its calibration set, beside the baselines."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import gmean

import qdlib as qd

from . import zoo
from .baseline_cache import BASELINES, run_baseline
from .calibration import compute_interval_score
from .cases import CONDITIONS, Case, make_case
from .harness import time_best_of

SEED = 4
SYSTEMS_PER_KIND = 8
COMPLETE_SETS_PER_KIND = 3  # systems that are solved from all initial states
ERROR_FLOOR = 1e-13  # a smaller error is rounding, and would dominate a geometric mean
REFERENCE_ERROR = 1e-7  # the accuracy of the exact trajectories; smaller errors do not rank two methods
DEGRADED_HISTORY_DIVISOR = 8
DMD_BASELINES = ("dmd", "bop")
MAP_BASELINES = ("ttm", "time_local")
PAPER_NOISE_STD = 1e-3
PAPER_HISTORY_END = 4
# The lengths of history and the numbers of steps at which the growth of the forecast's time is measured.
TIMING_SIZES = ((1_000, 1_000), (10_000, 1_000), (100_000, 1_000), (1_000, 100_000), (1_000, 1_000_000))


def _score_interval(lower: np.ndarray, upper: np.ndarray, future: np.ndarray) -> dict:
    scores = compute_interval_score(np.abs((lower + upper) / 2 - future), (upper - lower) / 2)
    return {"coverage": np.mean((lower <= future) & (future <= upper)), "interval_score": scores.mean() + ERROR_FLOOR}


def score_forecast(case: Case) -> dict:
    """The MAE of the default forecast of `case`, and the coverage and interval score of its prediction interval."""
    forecast = case.forecast()
    history_length = len(case.history.times)
    values, lower, upper = (
        np.atleast_3d(array)[:, history_length:] for array in (forecast.values, forecast.lower, forecast.upper)
    )
    return {"mae": np.abs(values - case.future).mean() + ERROR_FLOOR} | _score_interval(lower, upper, case.future)


def compare_with_baselines(case: Case, baseline_names: Iterable[str]) -> dict:
    """The scores of the default forecast of `case`, and those of each baseline under keys prefixed with its name."""
    row = score_forecast(case)
    for name in baseline_names:
        used_fallback, values, half_widths = run_baseline(name, case.history.signals, case.future.shape[1])
        scores = {"mae": np.abs(values - case.future).mean() + ERROR_FLOOR, "fallback": int(used_fallback)}
        if half_widths is not None:
            scores |= _score_interval(values - half_widths, values + half_widths, case.future)
        row |= {f"{name}_{key}": score for key, score in scores.items()}
    return row


def summarize_groups(rows: list[dict], summarize: Callable[[pd.DataFrame], dict], *fields: str) -> list[dict]:
    """Apply `summarize` to `rows` grouped by each of `fields` in turn. The field "all" gives a single group."""
    table = pd.DataFrame(rows).assign(all="all")
    return [
        {"group_by": field, "group": value} | summarize(group)
        for field in fields
        for value, group in table.groupby(field, sort=False)
    ]


def _summarize_baselines(group: pd.DataFrame, baseline_names: Iterable[str]) -> dict:
    """Each baseline's MAE ÷ qdlib's in geometric mean, and its count of fallbacks, over the rows on which it ran."""
    summary = {}
    for name in baseline_names:
        summary[f"{name}_ratio"] = gmean((group[f"{name}_mae"] / group["mae"]).dropna())
        summary[f"{name}_fallback_count"] = int(group[f"{name}_fallback"].sum())
    return summary


def summarize_dmd_comparison(group: pd.DataFrame) -> dict:
    """The mean coverage and the geometric mean errors of rows that compare with `DMD_BASELINES`.

    The entry "subset" covers the rows on which BOP-DMD ran.
    """
    subset = group.dropna(subset="bop_mae")
    return {
        "case_count": len(group),
        "coverage": group["coverage"].mean(),
        "interval_score": gmean(group["interval_score"]),
        "mae": gmean(group["mae"]),
        **_summarize_baselines(group, DMD_BASELINES),
        "subset": {
            "case_count": len(subset),
            "coverage": subset["coverage"].mean(),
            "bop_coverage": subset["bop_coverage"].mean(),
            "bop_interval_score_ratio": gmean(subset["bop_interval_score"] / subset["interval_score"]),
            **_summarize_baselines(subset, DMD_BASELINES),
        },
    }


def _generate_test_cases() -> Iterator[tuple[dict, Case]]:
    """Each system with one signal and with all, from 1/4 and 1/12 of its length, clean and in one other condition.

    The label "in_subset" marks one of each system's eight cases, in rotation, so that each kind has one of each.
    """
    degraded_conditions = CONDITIONS[1:]
    for (kind_index, kind), index in product(enumerate(zoo.SIMULATORS), range(SYSTEMS_PER_KIND)):
        for variant, (all_signals, history_divisor) in enumerate(product((False, True), (4, 12))):
            conditions = "clean", degraded_conditions[(index + variant) % len(degraded_conditions)]
            for condition_index, condition in enumerate(conditions):
                case = make_case(kind, SEED, index, condition, 1 / history_divisor, all_signals=all_signals)
                labels = {
                    "kind": kind,
                    "condition": condition,
                    "history_divisor": history_divisor,
                    "multivariate": case.history.n_signals > 1,
                    "held_out": kind in zoo.HELD_OUT_KINDS,
                    "in_subset": 2 * variant + condition_index == (kind_index + index) % 8,
                }
                yield labels, case


def _generate_paper_cases(paper_case: str) -> Iterator[Case]:
    """The paper's held-out trajectories of `paper_case`, with white noise on their histories."""
    trajectories = qd.paper_data(paper_case)[1]
    histories = trajectories.until(PAPER_HISTORY_END).with_noise(PAPER_NOISE_STD).signals
    history_length = histories.shape[1]
    for history, exact in zip(histories, trajectories.signals, strict=True):
        indexed_history = qd.Trajectories(np.arange(history_length), history[None], kind="real")
        yield Case(paper_case, "white noise", indexed_history, exact[None, history_length:])


def _compare_on_paper_case(paper_case: str) -> dict:
    """The arithmetic means of the scores, as the paper reports them."""
    baseline_names = *DMD_BASELINES, "threshold_bop"
    table = pd.DataFrame(compare_with_baselines(case, baseline_names) for case in _generate_paper_cases(paper_case))
    return {"case": paper_case} | table.mean().to_dict()


def measure_accuracy() -> dict:
    """The error and the coverage on new systems of every kind. BOP-DMD is slow, and runs on a subset of the cases."""
    rows = [
        labels | compare_with_baselines(case, DMD_BASELINES if labels["in_subset"] else ["dmd"])
        for labels, case in _generate_test_cases()
    ]
    fields = "all", "held_out", "history_divisor", "multivariate", "condition"
    kinds = summarize_groups(rows, summarize_dmd_comparison, "kind")
    return {
        "forecast_count": len(rows),
        "systems_per_kind": SYSTEMS_PER_KIND,
        "groups": summarize_groups(rows, summarize_dmd_comparison, *fields),
        "kinds": [row | {"held_out": row["group"] in zoo.HELD_OUT_KINDS} for row in kinds],
        "paper_noise_std": PAPER_NOISE_STD,
        "paper_history_end": PAPER_HISTORY_END,
        "paper": [_compare_on_paper_case(paper_case) for paper_case in ("symmetric", "asymmetric")],
    }


def _compare_on_complete_set(kind: str, index: int, condition: str, history_divisor: int) -> dict:
    def select_trajectories(trajectory_count: int | None) -> Case:
        return make_case(kind, SEED, index, condition, 1 / history_divisor, trajectory_count=trajectory_count)

    def compute_first_trajectory_mae(trajectory_count: int) -> float:
        case = select_trajectories(trajectory_count)
        return np.abs(case.forecast().signals[0, len(case.history.times) :] - case.future[0]).mean()

    return {
        "kind": kind,
        "condition": condition,
        "history_divisor": history_divisor,
        **compare_with_baselines(select_trajectories(None), MAP_BASELINES),
        "second_trajectory_gain": compute_first_trajectory_mae(1) / compute_first_trajectory_mae(2),
    }


def _summarize_map_comparison(group: pd.DataFrame) -> dict:
    best_baseline_mae = group[[f"{name}_mae" for name in MAP_BASELINES]].min(axis=1)
    return {
        "mae": gmean(group["mae"]),
        **_summarize_baselines(group, MAP_BASELINES),
        "worse_count": np.sum(group["mae"] > np.maximum(best_baseline_mae, REFERENCE_ERROR)),
        "case_count": len(group),
        "coverage": group["coverage"].mean(),
        "second_trajectory_gain": gmean(group["second_trajectory_gain"]),
    }


def measure_complete_sets() -> dict:
    """The error on the trajectories of all initial states of a system, beside methods that use dynamical maps."""
    small_systems = list(product(zoo.SMALL_HEOM_KINDS, range(COMPLETE_SETS_PER_KIND)))
    clean = [
        _compare_on_complete_set(kind, index, "clean", history_divisor)
        for kind, index in [*small_systems, ("aggregate", 0)]
        for history_divisor in (16, 8, 4)
    ]
    degraded = [
        _compare_on_complete_set(kind, index, condition, DEGRADED_HISTORY_DIVISOR)
        for kind, index in small_systems
        for condition in ("rounded", "white noise", "correlated noise")
    ]
    return {
        "systems_per_kind": COMPLETE_SETS_PER_KIND,
        "reference_error": REFERENCE_ERROR,
        "clean": summarize_groups(clean, _summarize_map_comparison, "all", "history_divisor", "kind"),
        "degraded_history_divisor": DEGRADED_HISTORY_DIVISOR,
        "degraded": summarize_groups(degraded, _summarize_map_comparison, "condition"),
    }


def _time_beside_baselines(label: str, case: Case, baseline_names: Iterable[str], repeat_count: int) -> list[dict]:
    qdlib_seconds = time_best_of(repeat_count, case.forecast)
    return [
        {
            "label": label,
            "baseline": name,
            "baseline_seconds": time_best_of(repeat_count, BASELINES[name], case.history.signals, case.future.shape[1]),
            "qdlib_seconds": qdlib_seconds,
        }
        for name in baseline_names
    ]


def _time_noisy_oscillation(history_length: int, step_count: int) -> dict:
    times = np.arange(history_length)
    history = qd.Trajectories(times, np.exp(-times / history_length) * np.cos(times)).with_noise(0.01)
    seconds = time_best_of(1, qd.forecast, history, history_length + step_count - 1)
    return {"history_length": history_length, "step_count": step_count, "seconds": seconds}


def measure_forecast_times() -> dict:
    """The time of one forecast, and its growth with the length of the history and of the forecast."""
    signal = make_case("spin_boson", SEED, 0, "clean", 1 / 5)
    state = make_case("aggregate", SEED, 0, "clean", 99 / 400)
    complete_set = make_case("aggregate", SEED, 0, "clean", 99 / 400, trajectory_count=None)
    return {
        "comparisons": [
            *_time_beside_baselines("one signal of 41 points", signal, DMD_BASELINES, repeat_count=5),
            *_time_beside_baselines("a 7-level state of 100 points", state, DMD_BASELINES, repeat_count=3),
            *_time_beside_baselines("its 49 runs together", complete_set, MAP_BASELINES, repeat_count=1),
        ],
        "sizes": [_time_noisy_oscillation(*size) for size in TIMING_SIZES],
    }
