"""Signals at shared times."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..messages import Message
from .data_frames import get_index_times, is_data_frame, unpack_data_frame
from .provenance import Provenance
from .signal_arrays import ROUNDOFF_TOLERANCE as ROUNDOFF_TOLERANCE
from .signal_arrays import (
    Kind,
    describe_signals,
    fill_masked,
    squeeze_signal_axis,
    to_real_array,
    to_real_errors,
    to_real_signals,
)
from .states import to_density_matrices, to_signals, to_states

MAX_STEPS = 2_000_000
MAX_VALUES = 200_000_000
STEP_TOLERANCE = 2e-4  # relative; time steps closer than this are the same step
TIME_TOLERANCE = 0.01  # in time steps; times closer than this are equal
MEASURED_DATA_ADVICE = "trained models need a complete uniform grid, but the default forecaster does not"
SHARED_FIELDS = ("times", "signal_names", "kind")  # every other field has an entry for each trajectory


def count_points(start: float, stop: float, dt: float, n_signals: int = 1) -> int:
    """Count the grid points from `start` up to `stop`. Raise ValueError if they exceed the size limits."""
    if not (np.isfinite(stop) and np.isfinite(dt) and dt > 0):
        raise ValueError(f"t_max must be finite and the time step positive, got {stop} and {dt}")
    steps = max((float(stop) - float(start)) / float(dt), -1)  # Python's floats overflow without a warning
    if steps > MAX_STEPS or steps * n_signals > MAX_VALUES:
        raise ValueError(
            f"t_max = {stop:g} at step {dt:g} makes {steps:.3g} steps for each of {n_signals:,} signals; "
            f"the limits are {MAX_STEPS:,} steps and {MAX_VALUES:,} values"
        )
    return int(np.floor(steps + TIME_TOLERANCE)) + 1


def count_times_until(times: np.ndarray, t: float, dt: float) -> int:
    """Count the `times`, of step `dt`, up to and including `t`, within `TIME_TOLERANCE`."""
    return int(np.sum(times <= t + TIME_TOLERANCE * dt))


def compute_step_ratio(coarse: float, fine: float) -> int | None:
    """Return the ratio of the time steps `coarse` and `fine`, or None if it is not an integer."""
    ratio = round(min(float(coarse) / float(fine), MAX_VALUES))
    return ratio if abs(ratio * fine - coarse) <= STEP_TOLERANCE * coarse else None


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """The values of n trajectories at shared times. Indexing selects trajectories.

    Trained models need equal time steps and no missing values. `forecast` and `modes` do not.

    Parameters
    ----------
    times : array_like of shape (t,), or DataFrame
        At least 2 increasing times. A DataFrame whose index holds the times needs no `values`.
    values : array_like of shape (t,), (n, t) or (n, t, signals), or DataFrame of shape (t, signals)
        A flat array is one trajectory of one signal, and a DataFrame is one with a column for each signal. Complex
        signals are stored as their real parts followed by their imaginary parts. For density matrices, see
        `from_states`. NaN or a mask marks a missing value.
    errors : array_like, optional
        The standard deviation of each value, in a shape that broadcasts to that of `values`. A real error of a
        complex value holds for both of its parts. By default they are a DataFrame's columns with names such as
        `P1_err`, which are signals only if `signal_names` is given.
    names : tuple of str, optional
        A name for each trajectory. `load_trajectories` gives the paths.
    parameters : tuple of dict, optional
        The physical parameters of each trajectory.
    lengths : array_like of shape (n,), optional
        The number of points of each trajectory, if some end early. Their later values are NaN.
    signal_names : tuple of str, optional
        A name for each signal.

    Attributes
    ----------
    kind : {"real", "complex", "state"}
        What the real signals represent.
    provenance : tuple
        For each trajectory from `load_trajectories`, a record of the columns that were read as `time` and as
        `signals`. It prints as one line.

    Raises
    ------
    ValueError
        If the times do not increase, an error is negative, or the shapes do not agree.

    Examples
    --------
    >>> data = Trajectories([0, 0.5, 1], [1, 0.4, 0.1])
    >>> data.until(0.5).values
    array([[1. , 0.4]])
    """

    times: np.ndarray
    values: np.ndarray = None  # type: ignore[assignment]
    _: KW_ONLY
    errors: np.ndarray | None = None
    names: tuple[str, ...] = ()
    parameters: tuple[dict[str, float], ...] = ()
    lengths: np.ndarray = None  # type: ignore[assignment]
    signal_names: tuple[str, ...] = ()
    kind: Kind = "real"
    provenance: tuple[Provenance, ...] = ()

    def __post_init__(self) -> None:
        times, values, errors, signal_names = self._unpack_arguments()
        times = to_real_array(times, "times")
        given_shape = np.shape(values)
        values = np.atleast_2d(fill_masked(values))
        if times.ndim != 1 or len(times) < 2:
            raise ValueError(f"times must be a flat array of at least 2 points, got shape {times.shape}")
        if values.ndim > 3 or values.shape[1] != len(times) or not values.size:
            raise ValueError(
                f"values must have shape (n_trajectories, {len(times)}) like times, or "
                f"(n_trajectories, {len(times)}, n_signals) for several signals, got {np.shape(self.values)}"
            )
        _check_times(times)
        signals, signal_names, kind = to_real_signals(np.atleast_3d(values), signal_names, self.kind)
        lengths = np.full(len(values), len(times)) if self.lengths is None else np.minimum(self.lengths, len(times))
        normalized = {
            "times": times,
            "values": squeeze_signal_axis(signals),
            "errors": None if errors is None else to_real_errors(errors, given_shape, signals.shape),
            "lengths": lengths,
            "signal_names": signal_names,
            "kind": kind,
        }
        for name, value in normalized.items():
            object.__setattr__(self, name, value)  # the class is frozen

    def _unpack_arguments(self) -> tuple[Any, Any, Any, tuple[str, ...]]:
        """Return the times, the values, the errors and the signal names, any of which a DataFrame may hold."""
        times: Any = self.times
        values: Any = self.values
        if values is None:
            if not is_data_frame(times):
                raise TypeError(f"values is required unless times is a DataFrame, got {type(times).__name__}")
            values = times
            times = get_index_times(values)
        if is_data_frame(values) and len(values) == np.size(times):
            return times, *unpack_data_frame(values, times, self.errors, self.signal_names)
        return times, values, self.errors, self.signal_names

    @classmethod
    def from_states(
        cls,
        times: Any,
        states: Any,
        *,
        names: tuple[str, ...] = (),
        parameters: tuple[dict[str, float], ...] = (),
        lengths: Any = None,
        signal_names: tuple[str, ...] = (),
    ) -> Self:
        """Make trajectories from density matrices or kets.

        Parameters
        ----------
        times : array_like of shape (t,)
            The increasing times.
        states : array_like of shape (t, d, d), (t, d), (n, t, d, d) or (n, t, d)
            Density matrices or kets, as arrays or as QuTiP's `result.states`.
        names, parameters, lengths, signal_names : optional
            As for `Trajectories`.

        Returns
        -------
        Trajectories
            The d² signals are the populations, then the real parts of ρᵢⱼ for i < j by rows, then their imaginary
            parts.

        Raises
        ------
        ValueError
            If there is not one state for each time, or a matrix is not Hermitian.

        Examples
        --------
        >>> Trajectories.from_states([0, 1], [[1, 0], [0.6, 0.8j]]).values[0, 1].round(2)
        array([ 0.36,  0.64,  0.  , -0.48])
        """
        signals = to_signals(to_density_matrices(states, np.size(times)))
        return cls(
            times, signals, names=names, parameters=parameters, lengths=lengths, signal_names=signal_names, kind="state"
        )

    @property
    def signals(self) -> np.ndarray:
        """`values` with shape (n, t, signals), even for one signal."""
        return np.atleast_3d(self.values)

    @property
    def n_signals(self) -> int:
        return len(self.signal_names)

    @property
    def states(self) -> np.ndarray:
        """The density matrices (n, t, d, d), if the signals are those of a state."""
        if self.kind != "state":
            raise AttributeError(f"{self.kind} signals have no states: make them with Trajectories.from_states")
        return to_states(self.signals)

    @property
    def complex_values(self) -> np.ndarray:
        """Complex signals as they were given, with shape (n, t) for one, and (n, t, signals) for several."""
        if self.kind != "complex":
            return self.values.astype(complex)
        real, imaginary = np.split(self.signals, 2, axis=2)
        return squeeze_signal_axis(real + 1j * imaginary)

    @property
    def dt(self) -> float:
        """The time step, or the median one if the steps are not equal."""
        if not self.is_uniform:
            return float(np.median(np.diff(self.times)))
        return float((self.times[-1] - self.times[0]) / (len(self.times) - 1))

    @cached_property
    def is_uniform(self) -> bool:
        """Whether the time steps are equal, up to rounding."""
        return not _find_irregular_steps(self.times).any()

    @property
    def valid_mask(self) -> np.ndarray:
        """A mask (n, t) of the points that lie within their trajectory's length."""
        return np.arange(len(self.times)) < self.lengths[:, None]

    def check_signals(self, kind: Kind, signal_names: tuple[str, ...], role: str, other: str) -> None:
        """Raise unless the signals match `kind` and `signal_names`. The message calls the two `role` and `other`."""
        if (self.kind, self.n_signals) != (kind, len(signal_names)):
            actual = describe_signals(self.kind, self.signal_names)
            raise ValueError(f"{role} has {actual}, but {other} has {describe_signals(kind, signal_names)}")
        if self.signal_names != signal_names and set(self.signal_names) == set(signal_names):
            raise ValueError(
                f"{role} has its signals in the order {', '.join(self.signal_names)}, "
                f"but {other} has {', '.join(signal_names)}"
            )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        steps = f"steps of {self.dt:g}" if self.is_uniform else "unequal steps"
        grid = f"t = {self.times[0]:g} to {self.times[-1]:g} in {steps}"
        content = f" of {describe_signals(self.kind, self.signal_names)}" if self.n_signals > 1 else ""
        content += "" if self.errors is None else " with errors"
        return f"<{type(self).__name__}: {len(self)} × {len(self.times)} points{content}, {grid}>"

    def __getitem__(self, index: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[index])
        changes: dict[str, Any] = {}
        for field in fields(self):
            if field.name in SHARED_FIELDS:
                continue
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                changes[field.name] = value[rows]
            elif value:
                changes[field.name] = tuple(value[row] for row in rows)
        max_length = max(2, self.lengths[rows].max())
        return replace(self, **changes)._slice_times(slice(max_length))

    def _slice_times(self, time_slice: slice, **changes: Any) -> Self:
        """Apply `time_slice` to the times and to every field of shape (n, t, ...), and make the other `changes`."""
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray) and value.ndim >= 2:
                changes[field.name] = value[:, time_slice]
        return replace(self, times=self.times[time_slice], **changes)

    def until(self, t: float) -> Self:
        """Return the part up to and including time `t`.

        Parameters
        ----------
        t : float
            The last time to keep. At least 2 points must remain.

        Returns
        -------
        Trajectories
        """
        if count_times_until(self.times, t, np.diff(self.times).min()) < 2:
            raise ValueError(f"until({t:g}) leaves fewer than 2 points: the second time is {self.times[1]:g}")
        return self.select_times(t_max=t)

    def select_times(self, t_min: float = -np.inf, t_max: float = np.inf) -> Self:
        """Return the part from `t_min` to `t_max`, both included, as to skip a pulse or a baseline.

        Parameters
        ----------
        t_min, t_max : float, optional
            The first and the last time to keep. At least 2 points must remain.

        Returns
        -------
        Trajectories
        """
        min_step = np.diff(self.times).min()
        start = len(self.times) - count_times_until(-self.times, -t_min, min_step)
        stop = count_times_until(self.times, t_max, min_step)
        if stop - start < 2:
            raise ValueError(
                f"fewer than 2 points lie between t = {t_min:g} and {t_max:g}: "
                f"the times run from {self.times[0]:g} to {self.times[-1]:g}"
            )
        return self._slice_times(slice(start, stop), lengths=np.maximum(self.lengths - start, 0))

    def at_step(self, dt: float) -> Self:
        """Return every k-th point from the first.

        Parameters
        ----------
        dt : float
            The new time step, which must be an integer k times the present one.

        Returns
        -------
        Trajectories
        """
        self.check_uniform(f"a time step of {dt:g}")
        ratio = compute_step_ratio(dt, self.dt)
        if ratio is None:
            raise ValueError(f"the time step is {self.dt:g}, but {dt:g} or a whole fraction of it is needed")
        if ratio >= len(self.times):
            raise ValueError(f"the data end at t = {self.times[-1]:g}, which is too short for one step of {dt:g}")
        lengths = (self.lengths + ratio - 1) // ratio
        return self._slice_times(slice(None, None, ratio), lengths=lengths)

    def get_label(self, row: int) -> str:
        """Return the name of trajectory `row` for a message."""
        return self.names[row] if self.names else f"trajectory {row}"

    def check_uniform(self, purpose: str | Message) -> None:
        """Raise unless the time steps are equal, as `purpose` needs."""
        if not self.is_uniform:
            index = _find_irregular_steps(self.times).argmax()
            actual = f"{self.times[index + 1]:g} follows {self.times[index]:g}, where the median step is {self.dt:g}"
            raise ValueError(Message(purpose, f" needs times in equal steps, but {actual}; {MEASURED_DATA_ADVICE}"))

    def check_points(self, n_points: int, purpose: str | Message) -> None:
        """Raise unless every trajectory is complete, uniform, and has the `n_points` that `purpose` needs."""
        self.check_uniform(purpose)
        reason = Message(", but ", purpose, f" needs every value; {MEASURED_DATA_ADVICE}")
        self._reject_values(np.isnan(self.signals), "NaN", reason)
        self.check_measured_points(n_points, purpose)

    def check_measured_points(self, n_points: int, purpose: str | Message) -> None:
        """Raise unless every signal has the `n_points` that `purpose` needs, missing values aside."""
        self._reject_values(np.isinf(self.signals), "an infinite value")
        shortest = int(self.lengths.argmin())
        if self.lengths[shortest] < n_points:
            actual = f"{self.get_label(shortest)} is too short: it has {self.lengths[shortest]} points"
            step = f" at step {self.dt:g}" if self.is_uniform else ""
            raise ValueError(Message(f"{actual}{step}, and ", purpose, f" needs {n_points}"))
        counts = np.sum(~np.isnan(self.signals) & self.valid_mask[..., None], axis=1)
        for row, signal in np.argwhere(counts < n_points)[:1]:
            actual = f"{self.get_label(row)} has {counts[row, signal]} values{self._locate_signal(signal)}"
            raise ValueError(Message(f"{actual} that are not missing, and ", purpose, f" needs {n_points}"))

    def _locate_signal(self, signal: int) -> str:
        return f" in {self.signal_names[signal]}" if self.n_signals > 1 else ""

    def _reject_values(self, mask: np.ndarray, description: str, reason: str | Message = "") -> None:
        for row, column, signal in np.argwhere(mask & self.valid_mask[..., None])[:1]:
            location = f"{self._locate_signal(signal)} at t = {self.times[column]:g}"
            raise ValueError(Message(f"{self.get_label(row)} holds {description}{location}", reason))

    def windows(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return every sliding window, and the point that follows it.

        Parameters
        ----------
        length : int
            The number of points in a window.

        Returns
        -------
        windows : ndarray of shape (n_windows, length) or (n_windows, length, signals)
        targets : ndarray of shape (n_windows,) or (n_windows, signals)

        Raises
        ------
        ValueError
            If a trajectory is too short or not finite, or the windows exceed the size limit.
        """
        self.check_points(length + 1, f"training on windows of {length} points")
        size = int(np.sum(self.lengths - length)) * length * self.n_signals
        if size > MAX_VALUES:
            raise ValueError(f"windows of {length} points would hold {size:,} values; the limit is {MAX_VALUES:,}")
        has_target = self.valid_mask[:, length:]
        windows = np.moveaxis(sliding_window_view(self.values[:, :-1], length, axis=1), -1, 2)
        return windows[has_target], self.values[:, length:][has_target]

    def split(self, fraction: float, seed: int = 0) -> tuple[Self, Self]:
        """Split the trajectories at random into two sets, each of at least one.

        Parameters
        ----------
        fraction : float
            The fraction of the trajectories to hold out.
        seed : int, default 0
            The random seed.

        Returns
        -------
        train, held_out : Trajectories
        """
        if len(self) < 2:
            raise ValueError(f"holding trajectories out needs at least 2 of them, got {len(self)}")
        order = np.random.default_rng(seed).permutation(len(self))
        held_out_count = min(max(1, round(fraction * len(self))), len(self) - 1)
        return self[np.sort(order[held_out_count:])], self[np.sort(order[:held_out_count])]

    def with_noise(self, scale: float, seed: int = 0) -> Self:
        """Return a copy with independent Gaussian noise on each point.

        Parameters
        ----------
        scale : float
            The standard deviation of the noise.
        seed : int, default 0
            The random seed.

        Returns
        -------
        Trajectories
        """
        noise = np.random.default_rng(seed).normal(0, scale, self.values.shape)
        return replace(self, values=self.values + noise)


def _check_times(times: np.ndarray) -> None:
    if not np.isfinite(times).all():
        raise ValueError(f"times must be finite, got {times[~np.isfinite(times)][0]}")
    for index in np.flatnonzero(np.diff(times) <= 0)[:1]:
        raise ValueError(f"times must increase, but {times[index + 1]:g} follows {times[index]:g}")


def _find_irregular_steps(times: np.ndarray) -> np.ndarray:
    """Return the mask of the steps between `times` that differ from the median step."""
    steps = np.diff(times)
    median_step = np.median(steps)
    tolerance = min(1e-3 * median_step + 2.5e-7 * np.abs(times).max(), median_step / 4)  # allows float32 times
    return np.abs(steps - median_step) > tolerance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecast(Trajectories):
    """Histories and their continuations, with every attribute and method of `Trajectories`.

    The history keeps its own times and missing values. The forecast of a state has its density matrices in `states`.

    Attributes
    ----------
    given_until : ndarray of shape (n,)
        The last time of each history.
    diverged : ndarray of shape (n,)
        True for each forecast that diverged. Its values are left unchanged.
    rejected : ndarray of shape (n,)
        True for each history that a trained model rejected as unlike its training data. Its forecast is NaN.
    lower, upper : ndarray or None
        The bounds of the 90% prediction interval, with the shape of `values`, if the forecaster gives one.
    informative_until : ndarray of shape (n,) or None
        The time up to which each history supports its forecast, for the default forecaster.
    horizons : ndarray of shape (n,) or None
        The evidence for each of those times: its `limit` says what ends it, and its `folds` are the backtest.
    """

    given_until: np.ndarray
    diverged: np.ndarray
    rejected: np.ndarray = None  # type: ignore[assignment]
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    informative_until: np.ndarray | None = None
    horizons: np.ndarray | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rejected is None:
            object.__setattr__(self, "rejected", np.zeros(len(self), dtype=bool))
