"""Whether a history is long enough: how its answers move as it grows, and how much longer it must be."""

import math
import warnings
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...data.trajectories import Trajectories
from ...messages import Argument, Message
from ..base import Arrays, DivergenceWarning
from .backtest import ORIGIN_FRACTIONS, Horizon, HorizonLimit, compute_signal_ranges
from .modal_analysis import modes
from .model import forecast, predict_unchecked
from .steady_state import parse_steady_state

if TYPE_CHECKING:
    import pandas as pd

START_FRACTIONS = sorted(ORIGIN_FRACTIONS[:3])  # of the history; the backtest's first folds forecast from these
DEFAULT_RELATIVE_TOLERANCE = 0.01  # of each signal's range in the history
OUTPUT_STEP_COUNT = 500  # the resolution of the horizon
MIN_TREND_POINTS = 3
MAX_TREND_EXPONENT = 4  # of the length; a faster fall of the error is a mode being resolved, and does not go on
TOLERANCE_MARGIN = 2  # the estimate aims this many times below the tolerance, since the widths scatter about the trend
MAX_LENGTH_RATIO = 4  # the trend is not extrapolated further


class ConvergenceStatus(Enum):
    """The conclusion of `check_convergence`."""

    CONVERGED = "converged"
    UNCONFIRMED = "unconfirmed"
    EXTEND = "extend"
    NO_TREND = "no trend"
    TOO_FAR = "too far"


class Stage(NamedTuple):
    """What one start of a history gives. Each error is the half-width of a 90% interval.

    Attributes
    ----------
    until : float
        The last time that was used.
    final_values, final_errors : ndarray (signals,)
        The forecast at `t_max`.
    slowest_rate, slowest_rate_error : float
        The decay rate of the slowest mode that is resolved, or NaN if there is none.
    """

    until: float
    final_values: np.ndarray
    final_errors: np.ndarray
    slowest_rate: float
    slowest_rate_error: float


@dataclass(frozen=True, eq=False, repr=False)
class Convergence:
    """The evidence that a history is long enough for a forecast to `t_max`. It prints as a table and a conclusion.

    Attributes
    ----------
    status : ConvergenceStatus
        `CONVERGED` if the error of every final value is within the tolerance and the forecast is informative up to
        `t_max`, and `UNCONFIRMED` if only the first holds. Otherwise `EXTEND` if there is a `required_until`,
        `NO_TREND` if the errors do not fall steadily, and `TOO_FAR` if they would take over 4 times the history,
        or all the time to `t_max`.
    required_until : float or None
        The time up to which the history is estimated to be needed, if the status is `EXTEND`.
    stages : tuple of Stage
        The final values and the slowest rate from the first third, half and three quarters of the history,
        and from all of it. A start that is too short is omitted.
    horizon : Horizon
        The time up to which the forecast is informative, and the folds of its backtest.
    signal_names : tuple of str
        The name of each real signal.
    tolerances : ndarray (signals,)
        The error that is allowed in each final value.
    t_min, t_max : float
        The first time of the history, and the time of the final values.
    """

    stages: tuple[Stage, ...]
    horizon: Horizon
    signal_names: tuple[str, ...]
    tolerances: np.ndarray
    t_min: float
    t_max: float

    def _compute_relative_errors(self) -> np.ndarray:
        return np.array([np.max(stage.final_errors / self.tolerances) for stage in self.stages])

    def _estimate_until(self) -> float:
        lengths = np.array([stage.until for stage in self.stages]) - self.t_min
        return self.t_min + lengths[-1] * estimate_length_ratio(lengths, self._compute_relative_errors())

    @property
    def status(self) -> ConvergenceStatus:
        if self._compute_relative_errors()[-1] <= 1:
            is_supported = self.horizon.limit is HorizonLimit.END
            return ConvergenceStatus.CONVERGED if is_supported else ConvergenceStatus.UNCONFIRMED
        if np.isnan(until := self._estimate_until()):
            return ConvergenceStatus.NO_TREND
        max_until = min(self.t_max, self.t_min + MAX_LENGTH_RATIO * (self.stages[-1].until - self.t_min))
        return ConvergenceStatus.EXTEND if until < max_until else ConvergenceStatus.TOO_FAR

    @property
    def required_until(self) -> float | None:
        return float(self._estimate_until()) if self.status is ConvergenceStatus.EXTEND else None

    @property
    def worst_signal(self) -> int:
        """The index of the signal whose final error is largest relative to its tolerance."""
        return int(np.argmax(self.stages[-1].final_errors / self.tolerances))

    def get_backtest_error(self, stage: Stage) -> float:
        """Return the error of the fold that starts at `stage`, or NaN if the backtest has none."""
        return next((fold.error for fold in self.horizon.folds if math.isclose(fold.origin, stage.until)), np.nan)

    def table(self) -> "pd.DataFrame":
        """Return a row for each signal and each start of the history."""
        import pandas as pd

        rows = [
            {
                "signal": name,
                "until": stage.until,
                "backtest_error": self.get_backtest_error(stage),
                "final_value": stage.final_values[index],
                "final_value_error": stage.final_errors[index],
                "slowest_rate": stage.slowest_rate,
                "slowest_rate_error": stage.slowest_rate_error,
            }
            for index, name in enumerate(self.signal_names)
            for stage in self.stages
        ]
        return pd.DataFrame(rows)

    def describe(self) -> str:
        """Return the conclusion, for the signal that is furthest from its tolerance."""
        index = self.worst_signal
        error = self.stages[-1].final_errors[index]
        subject = f"the error of {self.signal_names[index]} at t = {self.t_max:g} is {error:.2g}"
        tolerance = f"the tolerance of {self.tolerances[index]:.2g}"
        if self.status is ConvergenceStatus.CONVERGED:
            return f"Converged: {subject}, within {tolerance}, and the backtest supports it"
        if self.status is ConvergenceStatus.UNCONFIRMED:
            support = f"the forecast is informative only until t = {self.horizon.time:g}"
            return f"Not confirmed: {subject}, within {tolerance}, but {support}"
        advice = {
            ConvergenceStatus.EXTEND: f"A history up to about t = {self.required_until or 0:.3g} should meet it",
            ConvergenceStatus.NO_TREND: "The error does not yet fall steadily as the history grows, so no length can "
            "be estimated",
            ConvergenceStatus.TOO_FAR: f"At its present trend, that takes over {MAX_LENGTH_RATIO} times this history, "
            f"or one that reaches t = {self.t_max:g}",
        }
        return f"Not converged: {subject}, above {tolerance}. {advice[self.status]}"

    def __repr__(self) -> str:
        return f"{self.table().to_string(index=False)}\n{self.describe()}"


def estimate_length_ratio(lengths: np.ndarray, relative_errors: np.ndarray) -> float:
    """Return the factor by which the last of `lengths` must grow for the errors to fall to 1; NaN without a trend."""
    if len(lengths) < MIN_TREND_POINTS or not np.isfinite(relative_errors).all():
        return np.nan
    log_lengths = np.log(lengths[-MIN_TREND_POINTS:] / lengths[-1])
    log_errors = np.log(relative_errors[-MIN_TREND_POINTS:])
    slope, intercept = np.polyfit(log_lengths, log_errors, 1)
    if slope >= 0:
        return np.nan
    excess = max(intercept, log_errors[-1]) + np.log(TOLERANCE_MARGIN)
    with np.errstate(over="ignore"):
        return float(np.exp(excess / min(-slope, MAX_TREND_EXPONENT)))


def _build_stage(history: Trajectories, prediction: Arrays, known: dict[str, Any]) -> Stage:
    """Summarise the `prediction` (times, signals) from `history`, which ends at t_max."""
    values = prediction["values"][-1]
    errors = np.maximum(prediction["upper"][-1] - values, values - prediction["lower"][-1])
    try:
        found = modes(history, **known)
        rate, rate_error = found.rates[0], found.rate_errors[0]
    except (ValueError, IndexError):  # `modes` takes fewer histories than a forecast does, and may resolve nothing
        rate = rate_error = np.nan
    return Stage(float(history.times[-1]), values, errors, float(rate), float(rate_error))


def _parse_tolerances(history: Trajectories, tolerance: float | None) -> np.ndarray:
    if tolerance is None:
        ranges = compute_signal_ranges(history.signals[0], history.kind)
        if np.isnan(ranges).all():
            raise ValueError("the history is constant, so it shows nothing about its convergence")
        return DEFAULT_RELATIVE_TOLERANCE * ranges
    if not 0 < tolerance < np.inf:
        raise ValueError(Message(Argument("tolerance"), f" must be positive and finite, got {tolerance}"))
    return np.full(history.n_signals, float(tolerance))


def check_convergence(
    history: Trajectories,
    t_max: float,
    *,
    tolerance: float | None = None,
    bounds: tuple[float, float] | None = None,
    steady_state: Any = None,
    steady_state_error: Any = None,
) -> Convergence:
    """Repeat a forecast and its modes on ever longer starts of one history, and say whether it is long enough.

    If it is not, and the error of the final value falls steadily, a power law of the length estimates how much is
    needed.

    Parameters
    ----------
    history : Trajectories
        One trajectory, which may have unequal time steps, missing values and error bars.
    t_max : float
        The time of the final value.
    tolerance : float, optional
        The largest acceptable error of each signal at `t_max`, as the half-width of its 90% interval. By default it
        is 1% of the signal's range in the history.
    bounds, steady_state, steady_state_error : optional
        As for `forecast`.

    Returns
    -------
    Convergence
        The `status`, the estimate `required_until`, and the evidence in `table()`.

    Raises
    ------
    ValueError
        As `forecast` does, and if `history` is constant or has several trajectories.

    Examples
    --------
    >>> t = np.linspace(0, 20, 101)
    >>> report = check_convergence(Trajectories(t, 0.3 + 0.7 * np.exp(-t / 5)), t_max=60)
    >>> print(report.status.value, report.stages[-1].final_values.round(4), round(report.stages[-1].slowest_rate, 4))
    converged [0.3] 0.2
    """
    if not isinstance(history, Trajectories):
        raise TypeError(f"history must be qd.Trajectories(times, values), got {type(history).__name__}")
    if len(history) != 1:
        raise ValueError(f"convergence takes one trajectory, got {len(history)}; choose one, as in history[0]")
    history = history[0]
    history.check_measured_points(2, "convergence")
    start, end = history.times[[0, -1]]
    if not end < t_max < np.inf:
        expected = f" must be finite and after the history's end at t = {end:g}"
        raise ValueError(Message(Argument("t_max"), f"{expected}, got {t_max:g}"))
    tolerances = _parse_tolerances(history, tolerance)
    known = {"steady_state": steady_state, "steady_state_error": steady_state_error}
    with warnings.catch_warnings(action="ignore", category=DivergenceWarning):
        result = forecast(history, t_max, bounds=bounds, dt=(t_max - end) / OUTPUT_STEP_COUNT, **known)
    level = parse_steady_state(history, steady_state, steady_state_error)
    stages = []
    for fraction in START_FRACTIONS:
        try:
            prefix = history.until(start + fraction * (end - start))
            prediction = predict_unchecked(prefix, np.array([t_max]), bounds, level)
        except ValueError:  # the whole history was accepted, so the cause is the length
            continue
        stages.append(_build_stage(prefix, prediction, known))
    prediction = {name: np.atleast_3d(getattr(result, name))[0] for name in ("values", "lower", "upper")}
    stages.append(_build_stage(history, prediction, known))

    assert result.horizons is not None
    return Convergence(tuple(stages), result.horizons[0], history.signal_names, tolerances, float(start), t_max)
