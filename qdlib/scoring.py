"""The error of a forecast against a reference."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .data.trajectories import TIME_TOLERANCE, Forecast, Trajectories

NORMAL_QUANTILE = 1.645  # Gaussian noise lies within this many standard deviations 90% of the time
MATCH_TOLERANCE = 2 * TIME_TOLERANCE  # in time steps; both the forecast's and the truth's times may be rounded
EXACT_TOLERANCE = 1e-6  # in time steps, for unequal times, which may be near those of the forecast by chance
INTERPOLATION_POINTS = 10  # of the local polynomial; one with 2 fewer estimates its error
# The error of the interpolation may be the sum of these:
MAX_INTERPOLATION_TO_MAE = 0.2
MAX_INTERPOLATION_TO_RANGE = 1e-3


@dataclass(frozen=True, eq=False)
class Score:
    """Mean absolute errors over the predicted points, and over the real signals if there are several.

    A forecast that diverged or was rejected has an infinite error, so every mean that includes it is infinite too.

    Attributes
    ----------
    mae : float
        The mean absolute error over all scored points.
    per_trajectory : ndarray of shape (n,)
        The mean absolute error of each trajectory.
    times : ndarray of shape (t,)
        The times at which any trajectory was scored.
    per_time : ndarray of shape (t,)
        The mean absolute error at each of `times`.
    diverged : ndarray of shape (n,)
        True for each forecast that diverged.
    rejected : ndarray of shape (n,)
        True for each history that was rejected, and so has no forecast.
    coverage : float or None
        The fraction of the true values inside the prediction interval, if the forecast has one.
    width : float or None
        The mean width of the prediction interval, if the forecast has one.
    interpolation_error : float
        The mean error of interpolating the forecast to the true times, which is 0 if it has them all.
    """

    mae: float
    per_trajectory: np.ndarray
    times: np.ndarray
    per_time: np.ndarray
    diverged: np.ndarray
    coverage: float | None = None
    width: float | None = None
    interpolation_error: float = 0.0
    rejected: np.ndarray = field(kw_only=True)

    def __repr__(self) -> str:
        if self.rejected.any():
            return f"<Score: rejected ({self.rejected.sum()} of {len(self.rejected)})>"
        return f"<Score: {format_error(self.mae, int(self.diverged.sum()), len(self.diverged))}>"


class Prediction(NamedTuple):
    """A forecast at the true times, as arrays (n, t, signals)."""

    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    interpolation_errors: np.ndarray


def format_error(mae: float, n_diverged: int, count: int) -> str:
    """Format `mae` for display, or the number of diverged forecasts among `count` if there are any."""
    return f"diverged ({n_diverged} of {count})" if n_diverged else f"{mae:.1e}"


def _find_failures(forecast: Forecast) -> np.ndarray:
    """Return the mask (n,) of the forecasts that have no usable values."""
    return forecast.diverged | forecast.rejected


def _match_times(forecast: Forecast, truth: Trajectories) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the forecast's time that is nearest to each true time, and whether the two are equal."""
    nearest = np.rint(np.interp(truth.times, forecast.times, np.arange(len(forecast.times)))).astype(int)
    tolerance = MATCH_TOLERANCE if forecast.is_uniform and truth.is_uniform else EXACT_TOLERANCE
    return nearest, np.abs(forecast.times[nearest] - truth.times) < tolerance * min(truth.dt, forecast.dt)


def _find_scored_values(forecast: Forecast, truth: Trajectories) -> np.ndarray:
    """Return the mask (n, t, signals) of the values of `truth` that `forecast` predicts."""
    nearest, is_equal = _match_times(forecast, truth)
    times = np.where(is_equal, forecast.times[nearest], truth.times)
    first_indices = np.searchsorted(forecast.times, forecast.given_until, side="right")
    first_times = np.append(forecast.times, np.inf)[first_indices]
    is_scored = (first_times[:, None] <= times) & (times <= forecast.times[-1]) & truth.valid_mask
    if forecast.is_uniform and truth.is_uniform:
        is_scored &= is_equal
    return is_scored[..., None] & ~np.isnan(truth.signals)


def has_held_out_points(forecast: Forecast, data: Trajectories) -> bool:
    """Test whether every trajectory of `data` has a value that `forecast` predicts."""
    return bool(_find_scored_values(forecast, data).any(axis=(1, 2)).all())


def _interpolate_lagrange(nodes: np.ndarray, values: np.ndarray, times: np.ndarray, point_count: int) -> np.ndarray:
    """Interpolate `values` (nodes, signals) to `times`, by Lagrange's formula on the `point_count` nearest nodes."""
    starts = np.clip(np.searchsorted(nodes, times) - point_count // 2, 0, len(nodes) - point_count)
    indices = starts[:, None] + np.arange(point_count)
    result = np.zeros((len(times), values.shape[1]))
    for position in range(point_count):
        own, others = indices[:, position], nodes[np.delete(indices, position, axis=1)]
        weights = np.prod((times[:, None] - others) / (nodes[own, None] - others), axis=1)
        result += weights[:, None] * values[own]
    return result


def _predict_true_times(forecast: Forecast, truth: Trajectories, is_scored: np.ndarray) -> Prediction:
    """Return `forecast` at the times of `truth`. Only its predicted points are interpolated, never the history."""
    nearest, is_equal = _match_times(forecast, truth)
    bounds = [forecast.values if bound is None else bound for bound in (forecast.lower, forecast.upper)]
    arrays = [np.atleast_3d(array) for array in (forecast.values, *bounds)]
    values, lower, upper = (array[:, nearest] for array in arrays)
    errors = np.zeros_like(values)
    is_interpolated = is_scored.any(axis=2) & ~is_equal & ~_find_failures(forecast)[:, None]
    for row in np.flatnonzero(is_interpolated.any(axis=1)):
        is_predicted = forecast.times > forecast.given_until[row]
        nodes, signals = forecast.times[is_predicted], forecast.signals[row, is_predicted]
        index = row, is_interpolated[row]
        times = truth.times[is_interpolated[row]]
        point_count = min(INTERPOLATION_POINTS, len(nodes))
        values[index] = _interpolate_lagrange(nodes, signals, times, point_count)
        errors[index] = np.abs(values[index] - _interpolate_lagrange(nodes, signals, times, max(1, point_count - 2)))
        for bound, array in (lower, arrays[1]), (upper, arrays[2]):
            bound[index] = values[index] + _interpolate_lagrange(nodes, array[row, is_predicted] - signals, times, 2)
    return Prediction(values, lower, upper, errors)


def _check_interpolation(forecast: Forecast, error: float, mae: float) -> None:
    ranges = np.nanmax(forecast.signals, axis=1) - np.nanmin(forecast.signals, axis=1)
    if error > MAX_INTERPOLATION_TO_MAE * mae + MAX_INTERPOLATION_TO_RANGE * ranges.mean():
        raise ValueError(
            f"the true times lie between those of the forecast, whose step of {np.diff(forecast.times)[-1]:g} is too "
            f"long to interpolate (the error is about {error:.1e}); forecast with a shorter output step"
        )


def _find_covered_values(prediction: Prediction, truth: Trajectories, noise_std: np.ndarray | float) -> np.ndarray:
    """Return the mask of the values of `truth` that lie in the prediction interval, widened by their noise."""
    if truth.errors is not None:
        errors = np.atleast_3d(truth.errors)
        noise_std = np.where(np.isnan(errors), noise_std, errors)
    values, lower, upper, interpolation_errors = prediction
    margin = NORMAL_QUANTILE * np.hypot(noise_std, interpolation_errors)
    lower = np.minimum(lower, values - np.hypot(values - lower, margin))
    upper = np.maximum(upper, values + np.hypot(upper - values, margin))
    return (lower <= truth.signals) & (truth.signals <= upper)


def score(forecast: Forecast, truth: Trajectories, *, noise_std: np.ndarray | float = 0.0) -> Score:
    """Compare the predicted points of `forecast` with `truth`.

    Two uniform grids are compared at the times that both have. Otherwise the forecast is interpolated to the true
    times, from its first predicted point to its last. Missing values are not scored.

    Parameters
    ----------
    forecast : Forecast
        The forecast of n trajectories. Its histories are not scored.
    truth : Trajectories
        The same n trajectories, with the same signals. The time step may differ.
    noise_std : float or ndarray of shape (signals,), default 0
        The standard deviation of the noise in `truth`. The prediction interval is for the signal beneath the noise, so
        for `coverage` it is widened by this, in quadrature. The `errors` of `truth` take its place, if there are any.

    Returns
    -------
    Score

    Raises
    ------
    ValueError
        If the trajectories or the signals differ, a trajectory of `truth` has none of the predicted times, or the
        forecast's step is too long to interpolate.
    """
    if not isinstance(forecast, Forecast):
        raise TypeError(f"score takes the forecast first and the truth second, got {forecast!r} first")
    if len(forecast) != len(truth):
        raise ValueError(f"the forecast has {len(forecast)} trajectories, but the truth has {len(truth)}")
    truth.check_signals(forecast.kind, forecast.signal_names, "the truth", "the forecast")
    truth.check_measured_points(1, "scoring")
    is_scored = _find_scored_values(forecast, truth)
    has_overlap = is_scored.any(axis=(1, 2))
    if not has_overlap.all():
        raise ValueError(f"the truth of {truth.get_label(int(has_overlap.argmin()))} has none of the predicted times")

    prediction = _predict_true_times(forecast, truth, is_scored)
    errors = np.abs(prediction.values - truth.signals)
    errors[_find_failures(forecast)] = np.inf
    mae = float(errors[is_scored].mean())
    if interpolation_error := float(prediction.interpolation_errors[is_scored].mean()):
        _check_interpolation(forecast, interpolation_error, mae)
    coverage = width = None
    if forecast.lower is not None and forecast.upper is not None:
        failed = _find_failures(forecast)[:, None, None]
        with np.errstate(invalid="ignore"):  # the bounds of a failed forecast are not finite
            is_covered = _find_covered_values(prediction, truth, noise_std) & ~failed
            widths = np.where(failed, np.inf, prediction.upper - prediction.lower)
        coverage = float(is_covered[is_scored].mean())
        width = float(widths[is_scored].mean())
    is_scored_time = is_scored.any(axis=(0, 2))
    return Score(
        mae=mae,
        per_trajectory=errors.mean(axis=(1, 2), where=is_scored),
        times=truth.times[is_scored_time],
        per_time=errors[:, is_scored_time].mean(axis=(0, 2), where=is_scored[:, is_scored_time]),
        diverged=forecast.diverged,
        rejected=forecast.rejected,
        coverage=coverage,
        width=width,
        interpolation_error=interpolation_error,
    )
