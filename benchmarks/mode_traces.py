"""Simulated measurements, fitted by `qd.modes` and by SciPy's `curve_fit`.

`curve_fit` is given the true model, the true parameters as its start, and the true noise at each point.
"""

import time
import zlib
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.optimize import curve_fit
from scipy.stats import norm

import qdlib as qd

from .mode_systems import ModalCase
from .zoo import sample_log_uniform

SEED = 2  # the calibration uses seed 0
TRACE_COUNT = 80  # of each kind in each condition
POINT_COUNT = 100
TRACE_KINDS = ("Ramsey", "T1", "two exponentials")
TRACE_CONDITIONS = ("uniform", "gaps", "logarithmic", "error bars", "counts")
MAX_MATCH_DISTANCE = 0.7  # of a listed pole from the true one, relative to that; a more distant pole is another mode


class Trace(NamedTuple):
    case: ModalCase
    noise_std: np.ndarray  # (points,)


def evaluate_model(times: np.ndarray, poles: np.ndarray, amplitudes: np.ndarray, level: float) -> np.ndarray:
    return level + (np.exp(np.outer(times, poles)) @ amplitudes).real


def draw_modes(kind: str, rng: Generator) -> tuple[np.ndarray, np.ndarray, float]:
    """The poles, amplitudes and level of a signal between 0 and 1, which is measured until time 1."""
    if kind == "Ramsey":
        pole = -rng.uniform(1, 4) + 2j * np.pi * rng.uniform(3, 8)
        return np.array([pole]), np.array([0.45 * np.exp(1j * rng.uniform(-0.5, 0.5))]), 0.5
    rate, level = rng.uniform(2.5, 5), rng.uniform(0.01, 0.1)
    if kind == "T1":
        return np.array([-rate + 0j]), np.array([0.9 + 0j]), level
    fraction = rng.uniform(0.3, 0.7)
    return -rate * np.array([1, rng.uniform(5, 10) + 0j]), 0.9 * np.array([fraction, 1 - fraction + 0j]), level


def draw_times(condition: str, rng: Generator) -> np.ndarray:
    if condition == "logarithmic":
        return np.append(0, np.geomspace(3e-3, 1, POINT_COUNT - 1))
    if condition != "gaps":
        return np.linspace(0, 1, POINT_COUNT)
    # One stretch of the grid is missing, and single points elsewhere.
    grid = np.linspace(0, 1, POINT_COUNT * 3 // 2)
    grid = np.delete(grid, rng.integers(10, POINT_COUNT) + np.arange(POINT_COUNT // 5))
    return np.append(0, np.sort(rng.choice(grid[1:], POINT_COUNT - 1, replace=False)))


def generate_traces(seed: int, trace_count: int) -> Iterator[Trace]:
    """Yield traces whose noise is from 0.2% to 2%. Counts are Poisson numbers, and come without error bars."""
    for kind, condition, index in product(TRACE_KINDS, TRACE_CONDITIONS, range(trace_count)):
        rng = np.random.default_rng([seed, zlib.crc32(f"{kind} {condition}".encode()), index])
        poles, amplitudes, level = draw_modes(kind, rng)
        times = draw_times(condition, rng)
        exact = evaluate_model(times, poles, amplitudes, level)
        scale = sample_log_uniform(rng, 0.002, 0.02)
        if condition == "counts":
            noise_std = scale * np.sqrt(exact)
            values = scale**2 * rng.poisson(exact / scale**2)
        else:
            noise_std = scale * np.exp(rng.uniform(-1, 1, len(times)) * (condition == "error bars"))
            values = rng.normal(exact, noise_std)
        history = qd.Trajectories(times, values, errors=noise_std if condition == "error bars" else None)
        yield Trace(ModalCase(kind, condition, history, poles, amplitudes[:, None], np.array([level])), noise_std)


def fit_true_model(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """The rates that `curve_fit` finds, and the half-widths of their 90% intervals."""
    case = trace.case
    mode_count = len(case.poles)
    packed = np.append(case.poles, case.amplitudes)
    is_oscillating = case.poles.imag.any()

    def evaluate(times: np.ndarray, level: float, *parameters: float) -> np.ndarray:
        values = np.reshape(parameters, (-1, 2 * mode_count))
        return evaluate_model(times, *np.split(values[0] + 1j * is_oscillating * values[-1], 2), level)

    start = np.concatenate([case.level, packed.real, packed.imag if is_oscillating else []])
    values = case.history.signals[0, :, 0]
    fitted, covariance = curve_fit(evaluate, case.history.times, values, start, trace.noise_std, absolute_sigma=True)
    rates = slice(1, 1 + mode_count)
    return -fitted[rates], norm.ppf(0.95) * np.sqrt(np.diag(covariance))[rates]


def score_trace(trace: Trace) -> Iterator[dict]:
    """Yield a row for each true rate. The errors are relative, and NaN if `qd.modes` does not list the rate."""
    case = trace.case
    start = time.process_time()
    result = qd.modes(case.history)
    seconds = time.process_time() - start
    baseline_rates, baseline_widths = fit_true_model(trace)
    baseline_seconds = time.process_time() - start - seconds

    for pole, baseline_rate, baseline_width in zip(case.poles, baseline_rates, baseline_widths, strict=True):
        distances = np.abs(1j * result.frequencies - result.rates - pole)
        index = np.argmin(np.append(distances, MAX_MATCH_DISTANCE * abs(pole)))
        yield {
            "name": f"{case.kind}, {case.condition}",
            "error": np.append(result.rates, np.nan)[index] / pole.real + 1,
            "width": np.append(result.rate_errors, np.nan)[index] / -pole.real,
            "baseline_error": baseline_rate / pole.real + 1,
            "baseline_width": baseline_width / -pole.real,
            "seconds": seconds,
            "baseline_seconds": baseline_seconds,
        }


def summarize_traces(name: str, scores: pd.DataFrame) -> dict:
    """The errors of both methods are compared on the rates that `qd.modes` lists."""
    listed = scores.dropna()
    return {
        "name": name,
        "listed": len(listed) / len(scores),
        "error_ratio": np.linalg.norm(listed["error"]) / np.linalg.norm(listed["baseline_error"]),
        "coverage": (listed["error"].abs() <= listed["width"]).mean(),
        "baseline_coverage": (scores["baseline_error"].abs() <= scores["baseline_width"]).mean(),
        "width_ratio": (listed["width"] / listed["baseline_width"]).median(),
        "seconds": scores["seconds"].median(),
        "baseline_seconds": scores["baseline_seconds"].median(),
    }


def measure_traces(seed: int = SEED, trace_count: int = TRACE_COUNT) -> dict:
    scores = pd.DataFrame([row for trace in generate_traces(seed, trace_count) for row in score_trace(trace)])
    groups = [("all", scores), *scores.groupby("name", sort=False)]
    return {
        "trace_count": trace_count,
        "point_count": POINT_COUNT,
        "traces": [summarize_traces(str(name), group) for name, group in groups],
    }
