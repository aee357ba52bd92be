"""The size limits of a history (trajectories, points, signals), and which of its signals are fitted."""

import numpy as np

from ...data.trajectories import Trajectories

MAX_SIGNALS = 1024  # a state of 32 levels
MAX_JOINT_SIGNALS = 10_000  # over all trajectories of one system: 100 trajectories of a state of 10 levels
MAX_JOINT_VALUES = 20_000_000
CONSTANT_TOLERANCE = 1e-14  # a signal whose range is below this fraction of its magnitude is constant


def check_size(history: Trajectories, trajectory_count: int) -> None:
    """Raise if `trajectory_count` trajectories of the `history` are too large to be fitted together."""
    joint_signal_count = trajectory_count * history.n_signals
    for count, limit, quantity in (
        (history.n_signals, MAX_SIGNALS, "signals in a trajectory"),
        (joint_signal_count, MAX_JOINT_SIGNALS, "signals over all trajectories of one system"),
        (joint_signal_count * len(history.times), MAX_JOINT_VALUES, "values of one system"),
    ):
        if count > limit:
            raise ValueError(f"prony takes at most {limit:,} {quantity}, but the history has {count:,}")


def find_nonconstant_signals(history: np.ndarray) -> np.ndarray:
    """Return the mask (signals,) of the signals that change in time, in any trajectory."""
    return np.ptp(history, axis=1).max(axis=0) > CONSTANT_TOLERANCE * np.abs(history).max(axis=(0, 1))
