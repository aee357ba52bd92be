"""A measured history as complete rows, each with its time and its relative noise.

Signals that are fitted together share their rows. So a row with a missing value is dropped if that costs little, and
otherwise the signals are fitted in groups.
"""

from typing import NamedTuple

import numpy as np

from ...data.trajectories import Trajectories
from .decimation import stack_trajectories, unstack_trajectories

GRID_TOLERANCE = 1e-3  # in steps; times this close to a grid lie on it
MIN_SHARED_FRACTION = 0.8  # of a signal's values, which must remain if it is fitted with others
MIN_RELATIVE_ERROR = 0.01  # of a signal's median error; no point may outweigh all others


class Observations(NamedTuple):
    """The `values` (points, trajectories × signals) of the signals `columns` of one system.

    The time of each row is `start` + `step` × `times`. The error bars are about proportional to `profile`.
    """

    times: np.ndarray  # (points,), from 0; whole numbers if the rows lie on a grid
    values: np.ndarray
    profile: np.ndarray | None = None  # (points,), at least 1; None without error bars
    columns: np.ndarray = np.zeros(0, int)
    start: float = 0.0
    step: float = 1.0

    @property
    def signals(self) -> np.ndarray:
        """`values` with shape (trajectories, points, signals)."""
        return unstack_trajectories(self.values, self.values.shape[1] // len(self.columns))

    @property
    def is_uniform(self) -> bool:
        return np.array_equal(self.times, np.arange(len(self.times)))

    def select_signals(self, indices: np.ndarray) -> "Observations":
        """Return the signals `columns[indices]` of every trajectory."""
        stacked_indices = np.arange(self.values.shape[1]).reshape(-1, len(self.columns))[:, indices].ravel()
        return self._replace(values=self.values[:, stacked_indices], columns=self.columns[indices])

    def to_steps_ahead(self, times: np.ndarray) -> np.ndarray:
        """Convert `times` in the user's unit to steps after the last row."""
        steps_ahead = (times - self.start) / self.step - self.times[-1]
        whole_steps = np.rint(steps_ahead)
        return whole_steps if np.abs(steps_ahead - whole_steps).max() < GRID_TOLERANCE else steps_ahead

    def select_rows(self, rows: slice) -> "Observations":
        profile = None if self.profile is None else self.profile[rows]
        return self._replace(times=self.times[rows], values=self.values[rows], profile=profile)


def _group_signals(is_present: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each group of signals that share most rows of `is_present` (points, signals)."""
    counts = is_present.sum(axis=0)
    if is_present.all(axis=1).sum() >= MIN_SHARED_FRACTION * counts.max():
        return [np.arange(len(counts))]
    groups: list[list[int]] = []
    for signal in range(len(counts)):
        for group in groups:
            members = [*group, signal]
            if is_present[:, members].all(axis=1).sum() >= MIN_SHARED_FRACTION * counts[members].max():
                group.append(signal)
                break
        else:
            groups.append([signal])
    return list(map(np.array, groups))


def _compute_error_profile(errors: np.ndarray) -> np.ndarray | None:
    """Return the relative noise (points,) that the signals of `errors` (points, signals) have in common."""
    positive = np.ma.masked_where(~(errors > 0), errors)
    if positive.mask.all():
        return None
    relative = positive / np.ma.median(positive, axis=0)
    # An error of 0, as of a count of 0, counts as the smallest, and a missing one as the largest.
    relative = np.ma.where(errors > 0, relative, np.ma.where(errors == 0, relative.min(axis=0), relative.max(axis=0)))
    profile = np.maximum(np.sqrt(np.square(relative).mean(axis=1).filled()), MIN_RELATIVE_ERROR)
    return profile / profile.min()


def _to_steps(times: np.ndarray) -> tuple[np.ndarray, float]:
    """Return `times` in median steps from the first, and that step. Times on a grid become whole numbers."""
    steps = np.diff(times)
    median_step = float(np.quantile(steps, 0.5, method="lower"))
    indices = np.append(0, np.cumsum(np.rint(steps / median_step)))
    grid_step = float((times[-1] - times[0]) / indices[-1])
    offsets = times - times[0]
    tolerance = min(GRID_TOLERANCE * grid_step, steps.min() / 4)
    if np.abs(offsets - grid_step * indices).max() <= tolerance:
        return indices, grid_step
    return offsets / median_step, median_step


def split_observations(history: Trajectories) -> list[Observations]:
    """Return the groups of signals of `history`, whose equally long trajectories are one system."""
    history = history[:]  # ends with the trajectories
    errors = None if history.errors is None else np.atleast_3d(history.errors)
    is_present = ~np.isnan(history.signals).any(axis=0)
    if errors is not None:
        is_present &= ~np.isinf(errors).any(axis=0)

    groups = []
    for columns in _group_signals(is_present):
        rows = np.flatnonzero(is_present[:, columns].all(axis=1))
        if len(rows) < 2:
            raise ValueError(f"{history.signal_names[columns[0]]} has {len(rows)} usable values in every trajectory")
        if history.is_uniform:  # the given times may be rounded
            times, step = _to_steps(rows.astype(float))
            start, step = history.times[0] + rows[0] * history.dt, step * history.dt
        else:
            times, step = _to_steps(history.times[rows])
            start = history.times[rows[0]]
        values = stack_trajectories(history.signals[:, rows][..., columns])
        profile = None if errors is None else _compute_error_profile(stack_trajectories(errors[:, rows][..., columns]))
        groups.append(Observations(times, values, profile, columns, float(start), step))
    return groups
