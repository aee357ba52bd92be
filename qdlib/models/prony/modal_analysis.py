"""The rates, frequencies, amplitudes and final level of a history, each with its confidence interval."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...data.trajectories import Trajectories
from ...messages import Argument, Message
from .mode_errors import compute_error_features, compute_half_widths, compute_hidden_level, compute_mode_sizes
from .noise import estimate_noise_std
from .noise_profile import estimate_rounding_std
from .observations import Observations, split_observations
from .onset import check_free_evolution
from .order_selection import select_modes
from .signals import check_size, find_nonconstant_signals
from .steady_state import SteadyState, parse_steady_state
from .variable_projection import MAX_GROWTH, NOISE_FLOOR

if TYPE_CHECKING:
    import pandas as pd

MIN_POINTS = 8
MAX_MODAL_SIGNALS = 64  # a state of 8 levels
NOISE_PEAK = 5  # in standard deviations; a larger remainder is not noise
MAX_SEPARATE_SIGNALS = 3  # that are also fitted alone
MIN_UNRELATED_FRACTION = 0.5  # of the joint fit's order, which a signal must not need if it is to be fitted alone
MAX_LEVEL_DISTANCE = 10  # from a known level, in the unit of the fit, whose amplitudes must be moderate
FREE_LEVEL_MARGIN = 2  # a level that a short history misses is often missed by several of its errors
CONTRADICTION_FACTOR = 4  # a steady state this many errors from the level is contradicted
STEADY_STATE_TOLERANCE = 1e-3  # of the range; a smaller difference from the level is taken for rounding
MAX_WIDENING = 2  # of the error of a signal's mode, by fitting the other signals with it


@dataclass(frozen=True, eq=False, repr=False)
class Modes:
    """A history's resolved modes, slowest first: level + Σ amplitude × exp(−rate × s) × cos(frequency × s + phase).

    s is the time since the first point. Each error is the half-width of a 90% interval.

    Attributes
    ----------
    signal_names : tuple of str
        The name of each signal.
    rates, rate_errors : ndarray (modes,)
        The decay rates.
    frequencies, frequency_errors : ndarray (modes,)
        The angular frequencies.
    amplitudes, amplitude_errors : ndarray (modes,), or (modes, signals) for several signals
        A mode that does not oscillate has an amplitude of either sign.
    phases, phase_errors : ndarray, like `amplitudes`
        In radians; 0 for a mode that does not oscillate.
    level, level_error : ndarray (), or (signals,) for several signals
        The final level.
    unresolved_fraction : ndarray, like `level`
        The largest deviation of each signal from the level and these modes, beyond its noise, as a fraction of its
        range. It is due to modes that the history does not resolve, or to dynamics that are no sum of modes.
    """

    signal_names: tuple[str, ...]
    rates: np.ndarray
    rate_errors: np.ndarray
    frequencies: np.ndarray
    frequency_errors: np.ndarray
    amplitudes: np.ndarray
    amplitude_errors: np.ndarray
    phases: np.ndarray
    phase_errors: np.ndarray
    level: np.ndarray
    level_error: np.ndarray
    unresolved_fraction: np.ndarray

    def table(self) -> "pd.DataFrame":
        """Return a row for each signal and mode. The final level comes first, as the amplitude of mode "level"."""
        import pandas as pd

        mode_count = len(self.rates)
        signal_count = len(self.signal_names)

        def build_column(mode_values: np.ndarray, level_value: np.ndarray | float = 0.0) -> np.ndarray:
            rows = np.zeros((1 + mode_count, signal_count))
            rows[0] = level_value
            rows[1:] = mode_values if mode_values.ndim == 2 else mode_values[:, None]
            return rows.T.ravel()

        return pd.DataFrame(
            {
                "signal": np.repeat(self.signal_names, 1 + mode_count),
                "mode": ["level", *map(str, range(1, 1 + mode_count))] * signal_count,
                "rate": build_column(self.rates),
                "rate_error": build_column(self.rate_errors),
                "frequency": build_column(self.frequencies),
                "frequency_error": build_column(self.frequency_errors),
                "amplitude": build_column(self.amplitudes, self.level),
                "amplitude_error": build_column(self.amplitude_errors, self.level_error),
                "phase": build_column(self.phases),
                "phase_error": build_column(self.phase_errors),
            }
        )

    def describe_unresolved(self) -> str:
        """Return a sentence on the largest `unresolved_fraction`."""
        fractions = np.atleast_1d(self.unresolved_fraction)
        if not fractions.any():
            return "Unresolved: nothing above the noise"
        name = self.signal_names[fractions.argmax()]
        percentage = f"{100 * fractions.max():.0f}" if fractions.max() > 0.1 else f"{100 * fractions.max():.2g}"
        return f"Unresolved: up to {percentage}% of the range of {name}"

    def __repr__(self) -> str:
        return f"{self.table().to_string(index=False)}\n{self.describe_unresolved()}"


class JointAnalysis:
    """The resolved modes that the signals of `observations` share, with time in its steps.

    The errors of `poles` and `amplitudes` are complex, as in `Quantities`.
    """

    def __init__(self, observations: Observations, is_state: bool, steady_state: SteadyState | None = None) -> None:
        self.observations = observations
        self.columns = observations.columns
        times, signals = observations.times, observations.values
        offset = signals[len(signals) // 2 :].mean(axis=0)
        ranges = np.ptp(signals, axis=0)
        self.scale = ranges = np.full_like(ranges, ranges.max()) if is_state else ranges
        level_std: np.ndarray | float = np.inf
        if steady_state:
            level, error = steady_state.select(self.columns)
            self.scale = np.maximum(ranges, np.abs(level - offset) / MAX_LEVEL_DISTANCE)
            offset, level_std = level, error / self.scale
        normalized = (signals - offset) / self.scale

        min_std = NOISE_FLOOR + np.finfo(float).eps * np.abs(signals).max(axis=0) / self.scale
        self.fit = select_modes(observations._replace(values=normalized), min_std, level_std)
        self.features = compute_error_features(self.fit)
        self.fitted_errors, is_resolved = compute_half_widths(self.fit, self.features)
        self.poles = self.fit.poles[is_resolved]
        self.pole_errors = self.fitted_errors.poles[is_resolved]
        self.sizes = compute_mode_sizes(self.fit)[is_resolved]
        self.is_oscillating = self.fit.is_oscillating[is_resolved]
        peak_to_start = np.exp(-np.maximum(self.poles.real, 0) * self.fit.samples.duration)[:, None]
        self.amplitudes = self.scale * peak_to_start * self.fit.amplitudes[is_resolved]
        self.amplitude_errors = self.scale * peak_to_start * self.fitted_errors.amplitudes[is_resolved]
        self.level = offset + self.scale * self.fit.coefficients[0]

        # Rounding that no noise dithers does not average out.
        rounding_std = estimate_rounding_std(normalized)
        is_undithered = normalized[-len(signals) // 4 :].std(axis=0) < rounding_std
        self.rounding_errors = (is_undithered & (steady_state is None)) * np.sqrt(3) * rounding_std
        self.level_error = self.scale * np.maximum(self.fitted_errors.level, self.rounding_errors)
        if steady_state:
            self.level = np.where(error > 0, self.level, level)
            self.level_error *= error > 0

        profile = self.fit.samples.noise.profile[:, None]
        noise_std = (
            profile * estimate_noise_std((normalized - self.fit.predict(times)) / profile) + rounding_std + min_std
        )
        excess = np.abs(normalized - self.fit.predict(times, is_resolved)) - NOISE_PEAK * noise_std
        self.unresolved_fraction = excess.max(axis=0, initial=0) * self.scale / ranges

    def rank_unrelated_signals(self) -> np.ndarray:
        """Return the indices of the signals without a significant amplitude in many fitted modes, most first."""
        is_absent = np.abs(self.fit.amplitudes) < self.fitted_errors.amplitudes.real
        absent_counts = is_absent[self.fit.mode_indices].sum(axis=0)
        ranking = np.argsort(-absent_counts, kind="stable")
        return ranking[absent_counts[ranking] >= max(1, MIN_UNRELATED_FRACTION * self.fit.order)]

    def contains_modes_of(self, other: "JointAnalysis") -> bool:
        """Whether each mode of `other` is here too, with an error that is not much larger."""
        errors, other_errors = np.abs(self.pole_errors), np.abs(other.pole_errors)[:, None] + NOISE_FLOOR
        is_same = np.abs(self.poles - other.poles[:, None]) < errors + other_errors
        return bool((is_same & (errors < MAX_WIDENING * other_errors)).any(axis=1).all())


def _split_nonconstant_signals(history: Trajectories) -> list[Observations]:
    return [group.select_signals(find_nonconstant_signals(group.signals)) for group in split_observations(history)]


def _analyze_signals(observations: Observations, is_state: bool, known: SteadyState | None) -> list[JointAnalysis]:
    """Fit the signals together, except for one that shares few modes and is better fitted alone."""
    joint = JointAnalysis(observations, is_state, known)
    if is_state or len(joint.columns) == 1 or len(joint.fit.poles) == 1:
        return [joint]
    analyses = []
    is_joint = np.ones(len(joint.columns), bool)
    for index in joint.rank_unrelated_signals()[:MAX_SEPARATE_SIGNALS]:
        alone = JointAnalysis(observations.select_signals(np.array([index])), is_state, known)
        is_simpler = alone.fit.order <= (1 - MIN_UNRELATED_FRACTION) * joint.fit.order
        if is_simpler and not (len(alone.poles) and joint.contains_modes_of(alone)):
            analyses.append(alone)
            is_joint[index] = False
    if not analyses:
        return [joint]
    if is_joint.any():
        analyses.append(JointAnalysis(observations.select_signals(is_joint), is_state, known))
    return analyses


def _reject_steady_state(name: str, known_level: float, level: float, level_error: float) -> NoReturn:
    actual = f" of {name} is {known_level:.6g}, but the history contradicts it: it settles at {level:.6g}"
    advice = (
        f" ± {level_error:.2g}, with no drift towards {known_level:.6g}. Check the value, or give its uncertainty as "
    )
    raise ValueError(Message(Argument("steady_state"), actual, advice, Argument("steady_state_error")))


def _check_reachable(free: JointAnalysis, steady_state: SteadyState, history: Trajectories) -> SteadyState:
    """Return the known level of the signals of `free`. Raise if not even a hidden slow decay can lead there."""
    level, error = steady_state.select(free.columns)
    distances = np.abs(level - free.level)
    is_distant = distances > CONTRADICTION_FACTOR * np.hypot(FREE_LEVEL_MARGIN * free.level_error, error)
    is_rounded = (distances > free.level_error) & (distances < STEADY_STATE_TOLERANCE * free.scale)
    shifts, stds = free.scale * np.array(compute_hidden_level(free.fit))
    is_unreachable = np.abs(level - free.level - shifts) > CONTRADICTION_FACTOR * np.hypot(stds, error)
    for index in np.flatnonzero(is_distant & is_unreachable & ~is_rounded)[:1]:
        name = history.signal_names[free.columns[index]]
        _reject_steady_state(name, level[index], free.level[index], free.level_error[index])
    return SteadyState(level, np.maximum(error, is_rounded * distances))


def verify_steady_state(history: Trajectories, steady_state: SteadyState) -> SteadyState:
    """Raise if a trajectory contradicts `steady_state`. Return it, with any rounding that they show as its error."""
    errors = np.array(steady_state.error)
    for trajectory in map(history.__getitem__, range(len(history))):
        groups = _split_nonconstant_signals(trajectory)
        _check_constant_signals(np.concatenate([group.columns for group in groups]), steady_state, trajectory)
        for group in (group for group in groups if len(group.times) >= MIN_POINTS):
            for start in range(0, len(group.columns), MAX_MODAL_SIGNALS):
                selected = group.select_signals(np.arange(len(group.columns))[start : start + MAX_MODAL_SIGNALS])
                known = _check_reachable(JointAnalysis(selected, history.kind == "state"), steady_state, trajectory)
                errors[selected.columns] = np.maximum(errors[selected.columns], known.error)
    return steady_state._replace(error=errors)


def _check_constant_signals(fitted_columns: np.ndarray, steady_state: SteadyState, history: Trajectories) -> None:
    """Raise if a signal that never changes differs from its steady state."""
    signals = history[0].signals[0]
    tolerances = CONTRADICTION_FACTOR * steady_state.error + STEADY_STATE_TOLERANCE * np.nanmax(np.abs(signals))
    levels = np.nanmedian(signals, axis=0)
    for column in np.setdiff1d(np.flatnonzero(np.abs(levels - steady_state.level) > tolerances), fitted_columns)[:1]:
        _reject_steady_state(history.signal_names[column], steady_state.level[column], levels[column], 0)


def _merge_analyses(analyses: list[JointAnalysis], history: Trajectories) -> Modes:
    """Return all modes in the units of `history`. A mode has no amplitude in the signals that it was not fitted to."""
    poles = np.concatenate([analysis.poles / analysis.observations.step for analysis in analyses])
    pole_errors = np.concatenate([analysis.pole_errors / analysis.observations.step for analysis in analyses])
    is_oscillating = np.concatenate([analysis.is_oscillating for analysis in analyses])[:, None]
    amplitudes, amplitude_errors = np.zeros((2, len(poles), history.n_signals), complex)
    level = np.nanmedian(history[0].signals[0], axis=0)
    level_error, unresolved_fraction = np.zeros((2, history.n_signals))
    first_row = 0
    for analysis in analyses:
        rows = slice(first_row, first_row + len(analysis.poles))
        # The modes are continued back over any missing values at the start.
        delay = analysis.observations.start - history.times[0]
        factors = np.exp(np.minimum(-poles[rows].real * delay, MAX_GROWTH) - 1j * poles[rows].imag * delay)[:, None]
        amplitudes[rows, analysis.columns] = factors * analysis.amplitudes
        delay_errors = delay * pole_errors[rows, None] * np.abs(analysis.amplitudes)
        amplitude_errors[rows, analysis.columns] = np.abs(factors) * (analysis.amplitude_errors + delay_errors)
        level[analysis.columns] = analysis.level
        level_error[analysis.columns] = analysis.level_error
        unresolved_fraction[analysis.columns] = analysis.unresolved_fraction
        first_row = rows.stop

    order = np.argsort(-poles.real, kind="stable")
    signal_index: Any = 0 if history.n_signals == 1 else slice(None)
    phase_errors = np.arctan2(amplitude_errors.imag, np.maximum(np.abs(amplitudes) - amplitude_errors.real, 0))
    return Modes(
        signal_names=history.signal_names,
        rates=-poles.real[order],
        rate_errors=pole_errors.real[order],
        frequencies=poles.imag[order],
        frequency_errors=pole_errors.imag[order],
        amplitudes=np.where(is_oscillating, np.abs(amplitudes), amplitudes.real)[order, signal_index],
        amplitude_errors=amplitude_errors.real[order, signal_index],
        phases=np.where(is_oscillating, np.angle(amplitudes), 0)[order, signal_index],
        phase_errors=np.where(is_oscillating, phase_errors, 0)[order, signal_index],
        level=level[..., signal_index],
        level_error=level_error[..., signal_index],
        unresolved_fraction=unresolved_fraction[..., signal_index],
    )


def analyze_history(
    history: Trajectories, steady_state: Any, steady_state_error: Any, purpose: str
) -> list[JointAnalysis]:
    """Check the arguments of `purpose`, and fit each group of the signals that change in time."""
    if not isinstance(history, Trajectories):
        raise TypeError(f"history must be qd.Trajectories(times, values), got {type(history).__name__}")
    if len(history) != 1:
        raise ValueError(f"{purpose} takes one trajectory, got {len(history)}; choose one, as in history[0]")
    history.check_measured_points(MIN_POINTS, purpose)
    check_size(history, 1)
    known = parse_steady_state(history, steady_state, steady_state_error)
    check_free_evolution(history)
    groups = _split_nonconstant_signals(history)
    fitted_count = sum(len(group.columns) for group in groups)
    if not 0 < fitted_count <= MAX_MODAL_SIGNALS:
        expected = f"from 1 to {MAX_MODAL_SIGNALS} signals that change in time"
        raise ValueError(f"{purpose} needs {expected}, got {fitted_count}")

    if known:
        known = verify_steady_state(history, known)
    groups = [group for group in groups if len(group.columns)]
    return [analysis for group in groups for analysis in _analyze_signals(group, history.kind == "state", known)]


def modes(history: Trajectories, *, steady_state: Any = None, steady_state_error: Any = None) -> Modes:
    """Find the fewest damped oscillations that explain one trajectory, and return those that it resolves.

    Parameters
    ----------
    history : Trajectories
        One trajectory of at least 8 points. Several signals share their rates and frequencies. The times may be
        nonuniform and values may be missing. Error bars give the weights, unless the residuals contradict them.
    steady_state : float, array or density matrix, optional
        The known final level: one value, one for each signal, or a density matrix. It tightens the slow rates.
    steady_state_error : float or array, optional
        The standard deviation of `steady_state`, which is otherwise taken as exact.

    Returns
    -------
    Modes
        The rates, frequencies, amplitudes, phases and final level, with their errors, and what is left unresolved.

    Raises
    ------
    ValueError
        If `history` has several trajectories, too few points, or no or more than 64 signals that change in time,
        or if it contradicts `steady_state`.

    References
    ----------
    G. H. Golub and V. Pereyra, SIAM J. Numer. Anal. 10, 413 (1973).

    Examples
    --------
    >>> t = np.linspace(0, 10, 101)
    >>> found = modes(Trajectories(t, 0.3 + 0.7 * np.exp(-t / 5) * np.cos(2 * t)))
    >>> print(found.rates.round(6), found.frequencies.round(6), found.amplitudes.round(6), found.level.round(6))
    [0.2] [2.] [0.7] 0.3
    """
    return _merge_analyses(analyze_history(history, steady_state, steady_state_error, "modes"), history)
