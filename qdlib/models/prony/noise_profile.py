"""How the noise varies from point to point: from the history alone, from error bars, or from a fit's residuals."""

from itertools import pairwise

import numpy as np

from .noise import estimate_noise_std

MIN_REPEATED_FRACTION = 0.1  # of the values of a signal whose rounding matters
SEGMENT_LENGTH_RANGE = (16, 24)  # of the first of the segments whose noise is compared
MAX_SEGMENT_COUNT = 16
MIN_NOISE_CONTRAST = 4  # between segments; white noise gives less by chance
MAX_NOISE_CONTRAST = 300  # a segment without any noise, such as one of zero counts, must not get infinite weight
VARIANCE_OFFSETS = np.geomspace(MAX_NOISE_CONTRAST**-2.0, 1, 16)  # in ranges; from an extreme to zero variance
MAX_TESTED_POINTS = 4000  # evenly spread over the history
MIN_PROFILE_GAIN = 4  # in log likelihood, for a profile to replace a simpler one or the error bars


def estimate_rounding_std(signals: np.ndarray) -> np.ndarray:
    """Return the rounding error (signals,) of `signals` (points, signals), from the smallest gap between two values.

    A signal that has settled within one rounding step looks free of noise, but its level is not exact.
    """
    gaps = np.diff(np.sort(signals, axis=0), axis=0)
    is_rounded = (gaps == 0).mean(axis=0) > MIN_REPEATED_FRACTION
    return is_rounded * gaps.min(axis=0, where=gaps > 0, initial=1) / np.sqrt(12)


def estimate_noise_profile(signals: np.ndarray) -> np.ndarray:
    """Return the relative noise (points,) of `signals` (points, signals), which is constant unless it clearly varies.

    It needs no fit, since spurious modes would absorb the noise where it is largest.
    """
    point_count = len(signals)
    min_length = int(np.clip(point_count // 4, *SEGMENT_LENGTH_RANGE))
    edges = [0]
    while edges[-1] + min_length <= point_count:
        length = max(min_length, min(edges[-1] // 2, point_count // MAX_SEGMENT_COUNT))
        edges.append(min(edges[-1] + length, point_count))
    if len(edges) < 3:
        return np.ones(point_count)
    stds = np.array([estimate_noise_std(signals[start:stop]) for start, stop in pairwise(edges)])
    stds = np.maximum(stds, estimate_rounding_std(signals))
    relative_stds = stds / (stds.max(axis=0) + np.finfo(float).tiny)
    log_stds = np.log(np.maximum(relative_stds, 1 / MAX_NOISE_CONTRAST)).mean(axis=1)
    if log_stds.max() - np.quantile(log_stds, 0.25) < np.log(MIN_NOISE_CONTRAST):
        return np.ones(point_count)
    # Dips are filled and a fall is extrapolated to the start, since too low an estimate does the most harm.
    log_stds[1:-1] = np.maximum(log_stds[1:-1], (log_stds[:-2] + log_stds[2:]) / 2)
    log_stds = np.append(log_stds[0] + np.clip((log_stds[0] - log_stds[1]) / 2, 0, 1), log_stds)
    knots = np.append(0, np.convolve(edges, [0.5, 0.5], "valid"))
    return np.exp(np.interp(np.arange(point_count), knots, log_stds - log_stds.min()))


def _list_variance_functions(values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return pairs of factors (points,), whose products are variances for `values` (points,) from 0 to 1.

    The variance is linear in the value for counts, quadratic for a relative error, and p(1 − p) for a probability p.
    """
    rising = list(VARIANCE_OFFSETS[:, None] + values)
    falling = list(VARIANCE_OFFSETS[:, None] + 1 - values)
    constant = np.ones_like(values)
    linear = [(factor, constant) for factor in rising + falling]
    return [*linear, *((factor, factor) for factor in rising + falling), *zip(rising, falling, strict=True)]


def choose_noise_profile(model: np.ndarray, residuals: np.ndarray, profiles: list[np.ndarray]) -> np.ndarray:
    """Return the relative noise (points,) of the `residuals` of a fitted `model`, which are both (points, signals).

    It is the first of `profiles`, unless the residuals clearly prefer another, a constant, or a function of the model.
    """
    step = -(-len(model) // MAX_TESTED_POINTS)
    squares = np.square(residuals[::step]) + np.finfo(float).tiny

    def compute_log_likelihood(variances: np.ndarray) -> float:
        return -(len(squares) * np.log(1 / variances @ squares) + np.log(variances).sum()).sum() / 2

    # All signals share the profile, so it follows their first principal component.
    centered = model - model.mean(axis=0)
    component = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
    values = (component - component.min()) / (np.ptp(component) or 1)
    likelihoods = [compute_log_likelihood(np.multiply(*pair)) for pair in _list_variance_functions(values[::step])]
    variances = np.maximum(np.multiply(*_list_variance_functions(values)[np.argmax(likelihoods)]), VARIANCE_OFFSETS[0])
    candidates = [*profiles, np.ones(len(model)), np.sqrt(variances / variances.min())]
    scores = np.array([compute_log_likelihood(profile[::step] ** 2) for profile in candidates])
    scores[1:] -= MIN_PROFILE_GAIN
    return candidates[np.argmax(scores)]
