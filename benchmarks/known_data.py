"""What a known steady state gains, and what irregular sampling costs, on systems whose exact modes are known."""

import zlib
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import gmean

import qdlib as qd

from . import mode_systems
from .harness import map_in_process_pool
from .prony import summarize_groups

SEED = 1  # the forecaster was developed on seed 0
SYSTEM_COUNT = 6  # of each kind
NOISE_STD = 1e-3
HISTORY_LENGTHS = (21, 41, 81)
LENGTH_RATIO = 5  # of the trajectory to the history, as in the paper
STEADY_STATE_ERROR = 0.01
WRONG_OFFSET = 0.1  # of a wrong steady state
SETTLED_TOLERANCE = 1e-3  # a history has settled if its last third is this close to the steady state
SAMPLED_LENGTH = 81
SAMPLINGS = ("uniform", "20% missing", "one long gap", "random times", "logarithmic times", "error bars")


def _evaluate_solution(solution: mode_systems.Solution, times: np.ndarray) -> np.ndarray:
    return solution.level + (np.exp(np.outer(times, solution.poles)) @ solution.amplitudes).real


def _score_forecast(history: qd.Trajectories, future: np.ndarray, **options) -> dict:
    """Score the forecast of `future` (steps, signals), which follows the history in steps of 1."""
    forecast = qd.forecast(history, history.times[-1] + len(future), dt=1, **options)
    values, lower, upper = (
        np.atleast_3d(a)[0, -len(future) :] for a in (forecast.values, forecast.lower, forecast.upper)
    )
    coverage = np.mean((lower <= future) & (future <= upper))
    return {"mae": np.abs(values - future).mean(), "coverage": coverage, "width": np.mean(upper - lower)}


def _is_rejected(history: qd.Trajectories, steady_state: np.ndarray) -> bool:
    try:
        qd.forecast(history, history.times[-1] + 1, steady_state=steady_state)
    except ValueError as error:
        if "contradicts" not in str(error):
            raise
        return True
    return False


def _compare_steady_states(kind: str, index: int, is_state: bool, seed: int = SEED) -> dict:
    """Forecast one system without its steady state, with it, and with an uncertain one."""
    rng = np.random.default_rng([seed, index, is_state, zlib.crc32(kind.encode())])
    solution = mode_systems.solve_system(kind, seed, index)
    columns = slice(None) if is_state else slice(1)
    length = HISTORY_LENGTHS[(index + is_state) % len(HISTORY_LENGTHS)]
    exact, level = solution.signals[:, columns], solution.level[columns]
    noisy = exact + rng.normal(0, NOISE_STD, exact.shape)
    whole = qd.Trajectories(np.arange(len(exact)), noisy[None], kind="state" if is_state else "real")
    history, future = whole.until(length - 1), exact[length : LENGTH_RATIO * (length - 1) + 1]
    row = {"kind": kind, "held_out": kind in mode_systems.HELD_OUT_KINDS, "is_state": is_state, "length": length}
    uncertain = {
        "steady_state": level + rng.normal(0, STEADY_STATE_ERROR, len(level)),
        "steady_state_error": STEADY_STATE_ERROR,
    }
    for name, options in ("free", {}), ("known", {"steady_state": level}), ("uncertain", uncertain):
        try:
            row |= {f"{name}_{key}": score for key, score in _score_forecast(history, future, **options).items()}
        except ValueError as error:
            if "contradicts" not in str(error):
                raise
    if not is_state and np.abs(exact[-len(exact) // 3 :] - level).max() < SETTLED_TOLERANCE:
        row["is_wrong_rejected"] = _is_rejected(whole, level + WRONG_OFFSET)
    return row


def _summarize_steady_states(group: pd.DataFrame) -> dict:
    summary = {"case_count": len(group), "free_coverage": group["free_coverage"].mean()}
    for name in "known", "uncertain":
        summary[f"{name}_gain"] = gmean((group["free_mae"] / group[f"{name}_mae"]).dropna())
        summary[f"{name}_narrowing"] = gmean((group["free_width"] / group[f"{name}_width"]).dropna())
        summary[f"{name}_coverage"] = group[f"{name}_coverage"].mean()
        summary[f"{name}_rejected_count"] = int(group[f"{name}_mae"].isna().sum())
    return summary


def measure_steady_state() -> dict:
    """The gain from a known steady state, on fresh relaxing systems under noise."""
    jobs = list(product(mode_systems.BUILDERS, range(SYSTEM_COUNT), (False, True)))
    rows = map_in_process_pool(_compare_steady_states, jobs)
    rejections = [row["is_wrong_rejected"] for row in rows if "is_wrong_rejected" in row]
    return {
        "kind_count": len(mode_systems.BUILDERS),
        "noise_std": NOISE_STD,
        "length_ratio": LENGTH_RATIO,
        "steady_state_error": STEADY_STATE_ERROR,
        "wrong_offset": WRONG_OFFSET,
        "settled_count": len(rejections),
        "wrong_rejected_count": sum(rejections),
        "groups": summarize_groups(rows, _summarize_steady_states, "all", "held_out", "is_state", "length"),
    }


def _sample_history(
    solution: mode_systems.Solution, sampling: str, columns: slice, rng: np.random.Generator
) -> qd.Trajectories:
    """Measure the signals `columns` between the times 0 and `SAMPLED_LENGTH` − 1."""
    times = np.arange(SAMPLED_LENGTH, dtype=float)
    inner_indices = np.arange(1, SAMPLED_LENGTH - 1)
    errors = None
    if sampling == "20% missing":
        times = np.delete(times, rng.choice(inner_indices, SAMPLED_LENGTH // 5, replace=False))
    elif sampling == "one long gap":
        times = np.delete(times, rng.integers(5, SAMPLED_LENGTH // 2) + np.arange(SAMPLED_LENGTH // 4))
    elif sampling == "random times":
        times[inner_indices] = np.sort(rng.uniform(0, times[-1], len(inner_indices)))
    elif sampling == "logarithmic times":
        times[1:] = np.geomspace(0.1, times[-1], SAMPLED_LENGTH - 1)
    elif sampling == "error bars":
        errors = NOISE_STD * np.exp(rng.normal(0, 1, (1, SAMPLED_LENGTH, 1)))
    exact = _evaluate_solution(solution, times)[None, :, columns]
    values = exact + rng.normal(size=exact.shape) * (NOISE_STD if errors is None else errors)
    return qd.Trajectories(times, values, errors=errors, kind="state" if exact.shape[2] > 1 else "real")


def _compare_samplings(kind: str, index: int, seed: int = SEED) -> list[dict]:
    """Forecast one system from each sampling: one in three systems whole, and the others by their first signal."""
    rng = np.random.default_rng([seed, index, zlib.crc32(kind.encode())])
    solution = mode_systems.solve_system(kind, seed, index)
    columns = slice(1) if index % 3 else slice(None)
    future = solution.signals[SAMPLED_LENGTH:, columns]
    rows = [
        {"sampling": sampling} | _score_forecast(_sample_history(solution, sampling, columns, rng), future)
        for sampling in SAMPLINGS
    ]
    return [
        row | {"mae_ratio": row["mae"] / rows[0]["mae"], "width_ratio": row["width"] / rows[0]["width"]} for row in rows
    ]


def _summarize_samplings(group: pd.DataFrame) -> dict:
    ratios = {name: gmean(group[name]) for name in ("mae_ratio", "width_ratio")}
    return {"case_count": len(group), "coverage": group["coverage"].mean()} | ratios


def measure_samplings() -> dict:
    """The error and the coverage with irregular samples, beside those with uniform ones over the same time."""
    systems = map_in_process_pool(_compare_samplings, list(product(mode_systems.BUILDERS, range(SYSTEM_COUNT))))
    return {
        "kind_count": len(mode_systems.BUILDERS),
        "noise_std": NOISE_STD,
        "point_count": SAMPLED_LENGTH,
        "length_ratio": LENGTH_RATIO,
        "groups": summarize_groups([row for rows in systems for row in rows], _summarize_samplings, "sampling"),
    }
