"""The horizon up to which a history supports its forecast: by a backtest, and by the width of the interval.

Each fold of the backtest forecasts the end of the history from its start. If the first half predicts the second, the
whole history is trusted to predict as much again, and likewise for the other fractions.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.trajectories import ROUNDOFF_TOLERANCE, Forecast, Kind, Trajectories
from ..base import DivergenceWarning, Forecaster
from .calibrated import MAX_FOLD_ERROR
from .noise import estimate_noise_std

ORIGIN_FRACTIONS = (3 / 4, 1 / 2, 1 / 3, 1 / 4)  # of the history, from which the folds forecast the rest
MAX_RELATIVE_WIDTH = 0.15  # of the prediction interval, relative to the range of the history
MIN_SIGNAL_TO_NOISE = 2
ERROR_GROWTH_EXPONENT = 2  # past the last fold, the error is taken to grow as this power of the time


class BacktestFold(NamedTuple):
    """A forecast of the history after the time `origin`.

    Its `error` is the root mean square relative to the range, for the worst signal; for the default forecaster, it
    excludes white noise. It is NaN if no forecast can be made or tested from there.
    """

    origin: float
    error: float

    @property
    def passed(self) -> bool:
        return self.error <= MAX_FOLD_ERROR


class HorizonLimit(Enum):
    """What ends a horizon. Each value is a clause that follows its time."""

    END = "the end of the forecast"
    BACKTEST = "as far as a backtest on the history itself supports it"
    INTERVAL = f"where the band grows wider than {MAX_RELATIVE_WIDTH:.0%} of the signal's range"
    DIVERGENCE = "since the forecast diverges"


@dataclass(frozen=True, order=True)
class Horizon:
    """The `time` up to which a forecast is supported, the `limit` that ends it, and the `folds` of its backtest."""

    time: float
    limit: HorizonLimit = field(compare=False)
    folds: tuple[BacktestFold, ...] = field(compare=False)

    def __str__(self) -> str:
        return f"Informative until t = {self.time:g}, {self.limit.value}"


def _is_noise(signal: np.ndarray) -> bool:
    return bool(signal.std() <= MIN_SIGNAL_TO_NOISE * estimate_noise_std(signal[:, None])[0])


def compute_signal_ranges(history: np.ndarray, kind: Kind) -> np.ndarray:
    """Return the range (signals,) against which each signal of `history` (points, signals) is measured.

    It is NaN for a constant history, which therefore supports no forecast.
    """
    columns = [column[~np.isnan(column)] for column in history.T]
    ranges = np.array([np.ptp(column) for column in columns])
    if kind == "complex":
        ranges = np.tile(ranges.reshape(2, -1).max(axis=0), 2)
    # The range of a signal that is only noise, such as round-off about zero, says nothing of its scale.
    is_relative_to_largest = [kind == "state" or _is_noise(column) for column in columns]
    return np.where(is_relative_to_largest, ranges.max() or np.nan, ranges)


def compute_supported_ratio(fold_errors: list[float], max_error: float = MAX_FOLD_ERROR) -> float:
    """Return the longest trajectory, in lengths of the history, that the errors of the first folds support."""
    passed_count = count_leading(np.less_equal(fold_errors, max_error))
    if passed_count < len(ORIGIN_FRACTIONS):
        return 1 / ORIGIN_FRACTIONS[passed_count - 1] if passed_count else 1
    margin = max_error / max(*fold_errors, np.finfo(float).eps)
    return margin ** (1 / ERROR_GROWTH_EXPONENT) / ORIGIN_FRACTIONS[-1]


def count_leading(mask: np.ndarray) -> int:
    """Count the true entries of `mask` before its first false one."""
    return int(np.logical_and.accumulate(mask).sum())


def find_horizon(
    times: np.ndarray, relative_widths: np.ndarray, diverged: bool, run_fold: Callable[[float], float]
) -> Horizon:
    """Return the horizon of a forecast at `times`, whose predicted points have an interval of `relative_widths`.

    `run_fold` gives the error of a forecast from a fraction of the history. Both are relative to the history's range.
    Folds are run until one fails, or until they support all that the interval does.
    """
    last_given = len(times) - len(relative_widths) - 1
    if diverged:
        return Horizon(float(times[last_given]), HorizonLimit.DIVERGENCE, ())
    last_narrow = last_given + count_leading(relative_widths <= MAX_RELATIVE_WIDTH)

    def find_index(length_ratio: float) -> int:
        """Return the index of the last time within `length_ratio` lengths of the history."""
        length = (times[last_given] - times[0]) * length_ratio * (1 + ROUNDOFF_TOLERANCE)
        return int(np.searchsorted(times - times[0], length, "right")) - 1

    folds: list[BacktestFold] = []
    for fraction in ORIGIN_FRACTIONS:
        folds.append(BacktestFold(float(times[find_index(fraction)]), float(run_fold(fraction))))
        last_supported = find_index(compute_supported_ratio([fold.error for fold in folds]))
        if last_supported >= last_narrow:
            limit = HorizonLimit.END if last_narrow == len(times) - 1 else HorizonLimit.INTERVAL
            return Horizon(float(times[last_narrow]), limit, tuple(folds))
        if not folds[-1].passed:
            break
    return Horizon(float(times[last_supported]), HorizonLimit.BACKTEST, tuple(folds))


def _run_fold(model: Forecaster, history: Trajectories, fraction: float) -> float:
    origin = history.times[int(fraction * (len(history.times) - 1))]
    try:
        with warnings.catch_warnings(action="ignore", category=DivergenceWarning):
            forecast = model.forecast(history.until(origin), history.times[-1], extrapolate=True)
    except ValueError:  # the model has accepted the whole history, so the cause is the length
        return np.nan
    residuals = (forecast.signals - history.signals)[0, forecast.times > forecast.given_until[0]]
    ranges = compute_signal_ranges(history.signals[0], history.kind)
    with np.errstate(all="ignore"):  # the forecast may diverge
        return np.max(np.sqrt(np.mean(residuals**2, axis=0)) / ranges)


def backtest_forecast(model: Forecaster, forecast: Forecast) -> Horizon:
    """Return the earliest horizon that `forecast` has. For a trained `model`, backtest its first trajectory."""
    if forecast.horizons is not None:
        return forecast.horizons.min()
    history = forecast[0].until(forecast.given_until[0])
    widths = np.zeros(len(forecast.times) - len(history.times))
    return find_horizon(forecast.times, widths, forecast.diverged[0], partial(_run_fold, model, history))
