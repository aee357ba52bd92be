"""The constraints on a forecast: the user's bounds, and the physical constraints that its history satisfies.

A physical constraint is enforced only if the history satisfies it to its own precision.
"""

from dataclasses import dataclass

import numpy as np

from ...data.states import (
    TRACE_TOLERANCE,
    compute_trace,
    count_levels,
    project_onto_simplex,
    project_onto_states,
    to_states,
)
from ...data.trajectories import Kind
from ...messages import Argument, Message
from .noise import estimate_noise_std
from .steady_state import SteadyState

MAX_DEVIATIONS = 4  # a violation within this many standard deviations of the noise is noise
MAX_NOISE_STD = 0.02  # relative; a short history cannot tell more noise from its own dynamics
SOLVER_TOLERANCE = 1e-5  # relative; an integrator's smooth error may violate an inequality by this much
MIN_CANCELLATION = 10  # at least two populations vary this many times more than their sum
BOUNDS_TOLERANCE = 0.1  # relative; a history further outside the user's bounds contradicts them
STEADY_STATE_TOLERANCE = 0.01  # relative; allows for a steady state that is typed with two digits
MIN_COMPLETE_ROWS = 4
CHUNK_SIZE = 2**20  # values projected at once


@dataclass(frozen=True)
class PhysicalConstraints:
    """The constraints of one trajectory. Each signal lies between its entries of `lower` and `upper`."""

    lower: np.ndarray
    upper: np.ndarray
    population_count: int = 0  # how many of the first signals are populations
    population_sum: float | None = None  # if it is constant
    is_positive: bool = False  # whether the signals are a positive semidefinite matrix

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.upper - self.lower).all())

    def project(self, values: np.ndarray) -> np.ndarray:
        """Return the feasible points nearest to `values` (steps, signals)."""
        values = values.copy()
        populations = values[:, : self.population_count]
        if self.is_positive:
            for chunk in np.array_split(values, 1 + values.size // CHUNK_SIZE):
                if self.population_sum is None:
                    chunk[:] = project_onto_states(chunk, np.clip(compute_trace(chunk), 0, self.upper[0]))
                else:
                    chunk[:] = project_onto_states(chunk, self.population_sum)
        elif self.population_sum is not None and self.lower[0] >= 0:
            populations[:] = project_onto_simplex(populations, self.population_sum)
        elif self.population_sum is not None:
            populations += (self.population_sum - populations.sum(axis=1, keepdims=True)) / self.population_count
        return np.clip(values, self.lower, self.upper)


def _find_conserved_value(series: np.ndarray) -> float | None:
    """Return the value of `series` if it is constant but for white noise and round-off, and else None."""
    deviations = series - series.mean()
    noise_std = np.sqrt(np.mean(np.diff(series) ** 2) / 2) + TRACE_TOLERANCE * abs(series.mean())
    ramp = np.linspace(-1, 1, len(series))
    trend = abs(deviations @ ramp) / np.linalg.norm(ramp)  # has the standard deviation of the noise
    is_conserved = deviations.std() <= 2 * noise_std and trend <= MAX_DEVIATIONS * noise_std
    return float(np.median(series)) if is_conserved else None


def _estimate_tolerances(history: np.ndarray, scale: float) -> np.ndarray:
    """Return by how much (signals,) each signal of magnitude `scale` may violate an inequality."""
    noise_std = np.minimum(estimate_noise_std(history), MAX_NOISE_STD * scale)
    return (MAX_DEVIATIONS + 1) * noise_std + SOLVER_TOLERANCE * scale


def _find_populations(history: np.ndarray) -> tuple[int, float | None]:
    """Return how many of the first signals are non-negative with a conserved sum, and that sum; or (0, None)."""
    tolerances = _estimate_tolerances(history, np.abs(history).max())
    is_negative = history.min(axis=0) < -tolerances
    sums = history.cumsum(axis=1)
    stds = history.std(axis=0)
    found: tuple[int, float | None] = (0, None)
    max_sum_std = np.inf
    for count in range(2, np.argmax(np.append(is_negative, True)) + 1):
        total = _find_conserved_value(sums[:, count - 1])
        sum_std = sums[:, count - 1].std()
        # Without cancellation, the sum is one constant signal beside others that are small.
        if total and MIN_CANCELLATION * sum_std < np.sort(stds[:count])[-2] and sum_std <= max_sum_std:
            found = count, total
            # A population that is still within the noise may follow, and must not be left out of the sum.
            max_sum_std = 2 * sum_std + np.finfo(float).eps * total
    return found


def _infer_state_constraints(history: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> PhysicalConstraints:
    level_count = count_levels(history.shape[1])
    traces = compute_trace(history)
    constant_trace = _find_conserved_value(traces)
    tolerance = np.median(_estimate_tolerances(history, np.abs(traces).max()))
    if traces.max() <= 0 or history[:, :level_count].min() < -tolerance:
        return PhysicalConstraints(lower, upper, level_count, constant_trace)
    lower[:level_count] = np.maximum(lower[:level_count], 0)
    if constant_trace or traces[-1] <= traces[0]:
        max_trace = constant_trace or traces.max()
        upper[:level_count] = np.minimum(upper[:level_count], max_trace)
        if np.abs(history[:, level_count:]).max() <= max_trace / 2 + tolerance:
            lower[level_count:] = np.maximum(lower[level_count:], -max_trace / 2)
            upper[level_count:] = np.minimum(upper[level_count:], max_trace / 2)
    # Projecting the output of a theory that loses positivity would falsify it.
    is_positive = bool(np.linalg.eigvalsh(to_states(history)).min() >= -np.sqrt(level_count) * tolerance)
    return PhysicalConstraints(lower, upper, level_count, constant_trace, is_positive)


def infer_constraints(history: np.ndarray, kind: Kind, bounds: tuple[float, float] | None) -> PhysicalConstraints:
    """Return the `bounds`, with the constraints that `history` (points, signals) satisfies."""
    lower, upper = (np.full(history.shape[1], bound, dtype=float) for bound in bounds or (-np.inf, np.inf))
    history = history[~np.isnan(history).any(axis=1)]
    if len(history) < MIN_COMPLETE_ROWS:
        return PhysicalConstraints(lower, upper)
    if kind == "state":
        return _infer_state_constraints(history, lower, upper)
    if kind == "complex" or history.shape[1] == 1:
        return PhysicalConstraints(lower, upper)
    count, total = _find_populations(history)
    if total:
        lower[:count] = np.maximum(lower[:count], 0)
        upper[:count] = np.minimum(upper[:count], total)
    return PhysicalConstraints(lower, upper, count, total)


def check_feasible(steady_state: SteadyState, constraints: PhysicalConstraints, magnitude: float) -> None:
    """Raise if `steady_state` clearly violates the `constraints` of a history of that `magnitude`."""
    nearest = constraints.project(steady_state.level[None])[0]
    tolerances = MAX_DEVIATIONS * steady_state.error + STEADY_STATE_TOLERANCE * magnitude
    for index in np.flatnonzero(np.abs(nearest - steady_state.level) > tolerances)[:1]:
        cause = " contradicts the bounds, the sum or the positivity that the history keeps"
        actual = (
            f"its value {index + 1} is {steady_state.level[index]:g}, and the nearest allowed is {nearest[index]:g}"
        )
        raise ValueError(Message(Argument("steady_state"), f"{cause}: {actual}"))


def check_bounds(history: np.ndarray, bounds: tuple[float, float], label: str) -> None:
    """Raise if the `history` (points, signals) itself lies clearly outside the `bounds`."""
    lower, upper = bounds
    history = history[~np.isnan(history)]
    tolerance = BOUNDS_TOLERANCE * min(upper - lower, np.abs(history).max())
    if history.min() < lower - tolerance or history.max() > upper + tolerance:
        raise ValueError(
            f"bounds are ({lower:g}, {upper:g}), but {label} runs from {history.min():g} to {history.max():g}"
        )
