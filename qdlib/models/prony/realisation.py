"""State-space realisations of a history, whose eigenvalues give the poles.

A window of the signals stands in for the hidden state of system and bath. The windows of all trajectories are the
rows of a Hankel matrix, whose leading left singular vectors span that state. Least squares then gives the transition
matrix from each window to the next, and its eigenvalues are exp(pole). This use of shift invariance is ESPRIT (Roy
and Kailath, IEEE Trans. Acoust. Speech Signal Process. 37, 984 (1989)). The model order and the length of the initial
transient are unknown, so several of each are tried.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .decimation import compute_log_modes

SKIPPED_FRACTIONS = (0, 0.06, 0.2)  # of the history, left to the transient; a Markovian system has none
WINDOW_FRACTION_RANGE = (0.15, 0.5)  # of the history
ORDER_FRACTIONS = (0.4, 0.6, 0.8, 0.9, 1.0)  # of the maximum order
MAX_LAG_COUNT = 100  # this and the next keep the cost linear in the length of the history
MAX_HANKEL_COLUMNS = 400
NOISE_QUANTILE = 0.85  # the singular value this far down the list is the noise floor
MIN_SIGNAL_TO_NOISE = 2  # of a significant singular value
EXTRA_ORDER = 2  # beyond the significant singular values, since clean data have no noise floor
ROUNDOFF = 1e-13  # relative; the precision of a singular value
MIN_VISIBLE_GROWTH = 0.05  # in e-foldings over the history
MIN_VOTING_ORDER = 0.7  # fraction of the maximum order; realisations from there up vote on growth
MIN_GROWTH_VOTES = 0.85  # the fraction of them that must find a growing pole
GROWTH_TOLERANCE = 0.05  # two growing poles are equal within this fraction of the growth rate
STRICT_GROWTH_TOLERANCE = 1e-4  # the same, if the history's second half has no larger range than its first


class Realisation(NamedTuple):
    """Modes that continue from the last point, whose next increment is the sum of `weights` × `shapes` × exp(pole)."""

    skipped_count: int  # initial points that were left to the transient
    poles: np.ndarray  # (order,)
    weights: np.ndarray  # (trajectories, order)
    shapes: np.ndarray  # (order, signals)

    def predict_change(self, lead_times: np.ndarray, block_size: int) -> np.ndarray:
        """Return the change (trajectories, times, signals) from the last block to `lead_times` blocks after it."""
        summed_increments = np.expm1(compute_log_modes(self.poles, lead_times, block_size)) / -np.expm1(-self.poles)
        return ((summed_increments * self.weights[:, None]) @ self.shapes).real


def _choose_lags(trajectory_count: int, point_count: int, signal_count: int) -> np.ndarray:
    """Return the indices of a window's points. Nonuniform lags span a long window without aliasing."""
    square_fraction = trajectory_count / (trajectory_count + signal_count)  # makes the Hankel matrix square
    span = max(2, round(point_count * np.clip(square_fraction, *WINDOW_FRACTION_RANGE)))
    lags = np.arange(min(span, MAX_LAG_COUNT, MAX_HANKEL_COLUMNS // signal_count))
    return lags + np.rint((span - len(lags)) * np.linspace(0, 1, len(lags)) ** 2).astype(int)


def _choose_orders(singular_values: np.ndarray, equation_count: int) -> np.ndarray:
    """Return the model orders to try, in ascending order."""
    noise_floor = singular_values[int(NOISE_QUANTILE * len(singular_values))]
    threshold = max(MIN_SIGNAL_TO_NOISE * noise_floor, ROUNDOFF * max(singular_values[0], 1))
    rank = np.sum(singular_values > threshold)
    max_order = min(rank + EXTRA_ORDER, len(singular_values), equation_count - 1) if rank else 0
    orders = np.unique(np.ceil(max_order * np.array(ORDER_FRACTIONS)).astype(int))
    return orders[orders > 0]


def _run_esprit(
    components: np.ndarray, skipped_count: int, basis: np.ndarray, has_level: bool
) -> Iterator[Realisation]:
    """Yield a realisation of each order for the signals `components` @ `basis`, after `skipped_count` points."""
    trajectory_count, point_count, component_count = components.shape
    lags = _choose_lags(trajectory_count, point_count - skipped_count, component_count)
    windows = sliding_window_view(components[:, skipped_count:], lags[-1] + 1, axis=1)[..., lags]
    hankel = windows.swapaxes(2, 3).reshape(-1, len(lags) * component_count)
    left, singular_values, right = np.linalg.svd(hankel - has_level * hankel.mean(axis=0), full_matrices=False)

    states = left.reshape(trajectory_count, -1, len(singular_values))
    observation = (singular_values[:, None] * right[:, -component_count:]) @ basis
    current = states[:, :-1].reshape(-1, len(singular_values))
    shifted = states[:, 1:].reshape(-1, len(singular_values))
    orders = _choose_orders(singular_values, len(current))
    if not len(orders):
        return

    # Subtracting the mean leaves the final level free. One QR decomposition serves every order.
    q, r = np.linalg.qr((current - has_level * current.mean(axis=0))[:, : orders[-1]])
    targets = q.T @ shifted
    last_increment = states[:, -1] - states[:, -2]
    for order in orders:
        transition = np.linalg.lstsq(r[:order, :order], targets[:order, :order])[0]
        eigenvalues, eigenvectors = np.linalg.eig(transition)
        poles = np.log(np.where(eigenvalues == 0, ROUNDOFF, eigenvalues).astype(complex))
        try:
            shapes = np.linalg.solve(eigenvectors, observation[:order])
        except np.linalg.LinAlgError:  # a spike or a step gives a defective transition matrix
            continue
        yield Realisation(skipped_count, poles, last_increment[:, :order] @ eigenvectors, shapes)


def _stabilize_poles(realisations: list[Realisation], signals: np.ndarray, allow_growth: bool) -> list[Realisation]:
    """Reflect each growing pole into a decaying one, unless the growth is visible and the high orders agree on it."""
    point_count = signals.shape[1]
    max_order = max((len(realisation.poles) for realisation in realisations), default=0)
    voters = [each.poles for each in realisations if allow_growth and len(each.poles) >= MIN_VOTING_ORDER * max_order]
    early_range, late_range = (np.ptp(half, axis=1).sum() for half in np.array_split(signals, 2, axis=1))
    tolerance = GROWTH_TOLERANCE if late_range > early_range else STRICT_GROWTH_TOLERANCE

    stabilized = []
    for realisation in realisations:
        rates = np.maximum(np.abs(realisation.poles.real), ROUNDOFF / point_count)
        poles = -rates + 1j * realisation.poles.imag
        for index in np.flatnonzero(realisation.poles.real * point_count > MIN_VISIBLE_GROWTH):
            pole = realisation.poles[index]
            vote_count = sum(np.abs(voter - pole).min() < tolerance * pole.real for voter in voters)
            if vote_count >= max(2, MIN_GROWTH_VOTES * len(voters)):
                poles[index] = pole
        stabilized.append(realisation._replace(poles=poles))
    return stabilized


def compute_realisations(signals: np.ndarray, allow_growth: bool, has_level: bool = True) -> list[Realisation]:
    """Return realisations of `signals` (trajectories, points, signals), which are of order one.

    They tend to a free level if `has_level`, and otherwise to 0.
    """
    # Only principal components that vary are fitted, so a conserved one, such as the trace, stays constant.
    samples = signals.reshape(-1, signals.shape[2])
    _, singular_values, axes = np.linalg.svd(samples - has_level * samples.mean(axis=0), full_matrices=False)
    rank = np.sum(singular_values > ROUNDOFF * singular_values[0])
    basis = axes[: np.clip(rank, 1, MAX_HANKEL_COLUMNS // 2)]
    components = signals @ basis.T

    realisations: list[Realisation] = []
    for skipped_count in sorted({round(fraction * signals.shape[1]) for fraction in SKIPPED_FRACTIONS}):
        realisations += _run_esprit(components, skipped_count, basis, has_level)
    return _stabilize_poles(realisations, signals, allow_growth)
