"""The point-to-point scatter of a signal, against which error bars and repeated rows are checked."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal variable
DIFFERENCE_ORDER = 6  # removes a smooth signal, and most of an oscillation with 6 points in each period
MAX_ERROR_RATIO = 4  # between error bars and the scatter; the estimate is rough, and a fast signal adds to it
MAX_WINDOW_COUNT = 2000  # evenly spread over the signal


def estimate_scatter(
    times: np.ndarray, values: np.ndarray, errors: np.ndarray | None = None, order: int = DIFFERENCE_ORDER
) -> float:
    """Estimate the standard deviation of the white noise in `values` (t,), in units of `errors` (t,) if given.

    It is the robust scale of the divided differences of this `order`, each normalized to unit variance. The result is
    NaN if too few values are finite.
    """
    errors = np.ones(len(times)) if errors is None else errors
    is_present = np.isfinite(values) & (errors > 0)
    order = min(order, int(is_present.sum()) // 2)
    if order < 2:
        return np.nan
    stride = len(times) // MAX_WINDOW_COUNT + 1
    times, values, errors = (
        sliding_window_view(each[is_present], order + 1)[::stride] for each in (times, values, errors)
    )
    separations = (times[:, :, None] - times[:, None]) / np.ptp(times, axis=1)[:, None, None]
    with np.errstate(all="ignore"):  # extreme values give an infinite scatter
        weights = 1 / (separations + np.eye(order + 1)).prod(axis=2)
        differences = np.abs((weights * values).sum(axis=1)) / np.linalg.norm(weights * errors, axis=1)
    degrees_of_freedom = 2 if np.iscomplexobj(values) and values.imag.any() else 1
    return float(np.median(differences) / NORMAL_MEDIAN / np.sqrt(degrees_of_freedom))


def compute_error_ratio(times: np.ndarray, values: np.ndarray, errors: np.ndarray) -> float:
    """Return the ratio of `errors` to the scatter of `values`, or NaN if too few of them are given."""
    scatter = estimate_scatter(times, values, errors.real)
    return 1 / scatter if scatter else np.inf
