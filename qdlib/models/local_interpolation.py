"""Interpolation of a history between its nearest training trajectories: a reference forecast that needs no model.

The weights sum to 1 and minimize the regularized reconstruction error, as in locally linear embedding
(S. T. Roweis and L. K. Saul, Science 290, 2323, 2000).
"""

from math import comb
from typing import NamedTuple

import numpy as np

from .windows import flatten_windows

NEIGHBOR_COUNT = 30
CURVATURE = 0.01  # a neighbor at distance d may deviate by CURVATURE × d² from the tangent space
NOISE_WEIGHT_SCALE = 0.3  # the penalty keeps the weights that noise induces below this
RELATIVE_ROUNDOFF = 1e-13  # of a squared distance
EXCESS_NOISE_RATIO = 2  # to the largest estimate in the training set, above which a history counts as noisier
HISTORY_DIFFERENCE_ORDER = 10  # of the finite differences that estimate the noise in a history
RESIDUAL_DIFFERENCE_ORDER = 3  # likewise, in the residual of an interpolant


class LocalInterpolant(NamedTuple):
    """A weighted mean of segments of training trajectories."""

    mismatch: float  # the RMS residual on the history, including the penalty on distant neighbors
    noise_std: float  # the white-noise component of that residual
    history: np.ndarray  # (t, signals)
    future: np.ndarray  # (steps, signals); NaN after the end of any of the trajectories


def estimate_noise_std(histories: np.ndarray) -> np.ndarray:
    """Estimate the noise in `histories` (..., t, signals) from high-order differences of their second halves.

    Those differences vanish for a smooth signal.
    """
    second_halves = histories[..., histories.shape[-2] // 2 :, :]
    return _estimate_std_from_differences(second_halves, HISTORY_DIFFERENCE_ORDER)


def estimate_excess_noise(histories: np.ndarray, training_histories: np.ndarray) -> np.ndarray:
    """Return the noise (n,) of each of `histories`, or 0 unless it is clearly above that of `training_histories`."""
    noise_std = estimate_noise_std(histories)
    return np.where(noise_std > EXCESS_NOISE_RATIO * estimate_noise_std(training_histories).max(), noise_std, 0)


def _estimate_std_from_differences(signals: np.ndarray, order: int) -> np.ndarray:
    """Return the standard deviation of white noise whose differences of `order` are as large as those of `signals`."""
    order = min(order, signals.shape[-2] - 1)
    differences = np.diff(signals, order, axis=-2)
    return np.sqrt(np.mean(differences**2, axis=(-2, -1)) / comb(2 * order, order))


def interpolate_at_offset(
    trajectories: np.ndarray, rows: np.ndarray, offset: int, history: np.ndarray, steps: int
) -> LocalInterpolant:
    """Interpolate `history` between the nearest of `trajectories[rows]` (m, t, signals), aligned at index `offset`."""
    segments = trajectories[rows, offset : offset + len(history)]
    squared_distances = np.sum((segments - history) ** 2, axis=(1, 2))
    neighbors = rows[_find_nearest(squared_distances)]
    return _interpolate_segments(trajectories, neighbors, np.full(len(neighbors), offset), history, steps)


def interpolate_at_any_offset(trajectories: np.ndarray, history: np.ndarray, steps: int) -> LocalInterpolant:
    """Interpolate `history` between the nearest segments of `trajectories`, wherever they start."""
    offset_count = trajectories.shape[1] - len(history) + 1
    squared_distances = np.zeros((len(trajectories), offset_count))
    for lag, point in enumerate(history):
        squared_distances += np.sum((trajectories[:, lag : lag + offset_count] - point) ** 2, axis=2)
    rows, offsets = np.divmod(_find_nearest(squared_distances), offset_count)
    return _interpolate_segments(trajectories, rows, offsets, history, steps)


def _find_nearest(distances: np.ndarray) -> np.ndarray:
    """Return the flat indices of up to NEIGHBOR_COUNT smallest `distances`, ignoring NaN."""
    count = min(NEIGHBOR_COUNT, int(np.sum(~np.isnan(distances))))
    return np.argpartition(distances, count - 1, axis=None)[:count]


def _interpolate_segments(
    trajectories: np.ndarray, rows: np.ndarray, offsets: np.ndarray, history: np.ndarray, steps: int
) -> LocalInterpolant:
    """Interpolate `history` between the segments of `trajectories[rows]` that start at `offsets`."""
    indices = offsets[:, None] + np.arange(len(history) + steps)
    segments = trajectories[rows[:, None], np.minimum(indices, trajectories.shape[1] - 1)]
    segments[indices >= trajectories.shape[1]] = np.nan

    differences = flatten_windows(segments[:, : len(history)] - history)
    gram = differences @ differences.T / history.size
    squared_distances = gram.diagonal()
    penalties = (CURVATURE * squared_distances) ** 2 + RELATIVE_ROUNDOFF * (squared_distances + RELATIVE_ROUNDOFF)
    penalties += (estimate_noise_std(history) / NOISE_WEIGHT_SCALE) ** 2 / history.size

    # With A = gram + diag(penalties), the minimum of wᵀAw subject to Σw = 1 is 1 / Σ(A⁻¹1), at w ∝ A⁻¹1.
    weights = np.linalg.solve(gram + np.diag(penalties), np.ones(len(rows)))
    mean_segment = np.tensordot(weights / weights.sum(), segments, axes=1)
    reconstruction, future = np.split(mean_segment, [len(history)])
    noise_std = _estimate_std_from_differences(history - reconstruction, RESIDUAL_DIFFERENCE_ORDER)
    return LocalInterpolant(float(weights.sum() ** -0.5), float(noise_std), reconstruction, future)
