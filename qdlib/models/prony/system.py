"""The forecast of all signals of one system: which are fitted together, and which alone.

Signals of one system share their modes, so a joint fit usually predicts each of them best. That is a guess, which a
noisy or unrelated signal makes wrong. So signals are also fitted alone, and each takes the fit that is more certain.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...data.trajectories import Trajectories
from .estimate import FAR_HELD_OUT_FRACTION, Estimate
from .histories import build_history
from .noise import estimate_noise_std
from .observations import Observations, split_observations
from .signals import find_nonconstant_signals
from .steady_state import SteadyState

NOISE_GAP = 1e3  # signals are fitted apart where their relative noise, in ascending order, jumps by this factor
MIN_RELATIVE_NOISE = 1e-9  # cleaner signals count as equally clean
# The elements of a state are known to be related, and one alone may be certain only because it hides a slow decay.
MIN_GAIN_WITH_COMMON_UNIT = 3  # the factor by which its interval must be narrower alone
MIN_RELATIVE_WIDTH = 1e-10  # a joint interval this narrow is round-off, and cannot be improved
MAX_EXCESS_ERROR = 0.7  # of a hold-out error; if less is left without the white noise, that error is mostly noise
MAX_JOINT_WINS = 2  # in a row; the signals that the joint fit reproduces better than these are not fitted alone


class Assignment(NamedTuple):
    """The `signals` of the history are forecast by the `columns` of `estimate`."""

    estimate: Estimate
    columns: np.ndarray
    signals: np.ndarray


def _group_by_noise(relative_noise: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each group of signals with comparable `relative_noise`."""
    order = np.argsort(relative_noise)
    ascending = np.maximum(relative_noise[order], MIN_RELATIVE_NOISE)
    gaps = np.flatnonzero(ascending[1:] > NOISE_GAP * ascending[:-1])
    return [np.sort(group) for group in np.split(order, gaps + 1)]


def _assign_group(
    observations: Observations, noise_std: np.ndarray, common_unit: bool, fit_signals: Callable[..., Estimate]
) -> Iterator[Assignment]:
    """Fit the signals of `observations` together, and take out those whose prediction interval is narrower alone."""
    signals = observations.columns
    units = np.ones(len(signals)) if common_unit else np.ptp(observations.signals, axis=(0, 1))
    joint = fit_signals(observations, units)
    is_joint = np.ones(len(signals), dtype=bool)
    if len(signals) > 1 and not (common_unit and joint.history.is_rank_one):
        joint_widths = joint.compute_mean_half_widths()
        is_final = joint_widths < MIN_RELATIVE_WIDTH * joint.history.scale
        if not joint.history.is_averaged:  # a further fit of measured data is costly, and cannot beat the noise
            excess_errors = joint.compute_fold_errors(1 - FAR_HELD_OUT_FRACTION).mean(axis=(0, 1))
            is_final |= excess_errors < MAX_EXCESS_ERROR * joint.get_holdout_errors()
        min_gain = MIN_GAIN_WITH_COMMON_UNIT if common_unit else 1
        joint_win_count = 0
        for column in np.argsort(-joint.get_holdout_errors() / noise_std):
            if is_final[column]:
                continue
            alone = fit_signals(observations.select_signals(np.array([column])), np.ones(1))
            is_joint[column] = joint_widths[column] <= min_gain * alone.compute_mean_half_widths()[0]
            joint_win_count = joint_win_count + 1 if is_joint[column] else 0
            if not is_joint[column]:
                alone.is_selected = True
                yield Assignment(alone, np.zeros(1, int), signals[[column]])
            if joint_win_count == MAX_JOINT_WINS:
                break
    if is_joint.any():
        yield Assignment(joint, np.flatnonzero(is_joint), signals[is_joint])


class SystemFit:
    """The fits of the `history` of one system.

    With a `common_unit`, as for the elements of a state, the signals are compared as they are. Otherwise each is
    measured against its own range.
    """

    def __init__(
        self, history: Trajectories, common_unit: bool, allow_growth: bool, steady_state: SteadyState | None
    ) -> None:
        def fit_signals(observations: Observations, units: np.ndarray) -> Estimate:
            known = steady_state and steady_state.select(observations.columns)
            return Estimate(build_history(observations, units, known), allow_growth)

        self.history = history
        self.last_values = np.empty_like(history.signals[:, :1])
        self.assignments: list[Assignment] = []
        for observations in split_observations(history):
            self.last_values[..., observations.columns] = observations.signals[:, -1:]
            nonconstant = np.flatnonzero(find_nonconstant_signals(observations.signals))
            if not len(nonconstant):
                continue
            signals = observations.signals[..., nonconstant]
            noise_std = np.max([estimate_noise_std(trajectory) for trajectory in signals], axis=0)
            relative_noise = noise_std / np.ptp(signals, axis=(0, 1))
            for group in [np.arange(len(nonconstant))] if common_unit else _group_by_noise(relative_noise):
                selected = observations.select_signals(nonconstant[group])
                self.assignments += _assign_group(selected, noise_std[group], common_unit, fit_signals)

    def _gather(self, predict: Callable[[Estimate], np.ndarray], constant_values: np.ndarray) -> np.ndarray:
        """Return `predict` of each signal's own estimate, and `constant_values` for the signals that have none."""
        gathered = np.array(constant_values)
        for estimate, columns, signals in self.assignments:
            gathered[..., signals] = predict(estimate)[..., columns]
        return gathered

    def predict_values(self, times: np.ndarray) -> np.ndarray:
        """Return the points (trajectories, times, signals) at the later `times`."""
        last_values = np.repeat(self.last_values, len(times), axis=1)
        return self._gather(
            lambda estimate: estimate.predict_values(estimate.history.to_steps_ahead(times)), last_values
        )

    def predict_half_widths(self, times: np.ndarray) -> np.ndarray:
        """Return the half-widths (trajectories, times, signals) of the 90% prediction interval."""
        deviations = np.nanmax(np.abs(self.history.signals - self.last_values), axis=1, keepdims=True)
        roundoff = np.repeat(deviations, len(times), axis=1)
        if self.assignments:
            return self._gather(
                lambda estimate: estimate.predict_half_widths(estimate.history.to_steps_ahead(times)), roundoff
            )
        # A constant history holds no information: the interval opens to its magnitude, or to 1 if that is zero.
        first_time, last_time = self.history.times[[0, -1]]
        magnitude = np.abs(self.last_values).max() or 1
        return np.ones_like(roundoff) * magnitude * ((times - last_time) / (times - first_time))[:, None]

    def compute_fold_errors(self, fraction: float) -> np.ndarray:
        """Return the error (trajectories, signals) of a forecast of the history from its first `fraction`."""
        no_errors = np.zeros_like(self.last_values)
        return self._gather(lambda estimate: estimate.compute_fold_errors(fraction), no_errors)[:, 0]
