"""A history in the form that the ensembles fit: signals of order one, with time counted in blocks.

ESPRIT needs equal time steps, and the regression does not. So both fit the block means of a uniform history. A measured
history is interpolated to blocks only so that ESPRIT can propose poles, and is regressed at its true times.
"""

import math
from collections.abc import Callable
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from .decimation import average_blocks, choose_block_size, stack_trajectories, unstack_trajectories, verify_block_size
from .noise import has_unequal_noise
from .observations import Observations
from .order_selection import select_modes
from .regression import RegressionData
from .steady_state import SteadyState
from .variable_projection import NOISE_FLOOR, VariableProjectionFit

MAX_BLOCK_COUNT = 200_000  # over all trajectories
RANK_TOLERANCE = 3e-3  # signals within this fraction of multiples of one curve have rank one
MAX_GRID_REFINEMENT = 4  # points of the uniform grid for each measured point
MIN_UNAVERAGED_GRID = 2000  # points; a longer grid is averaged to about as many blocks as there are rows
MAX_COMPONENTS = 6  # the principal components whose modes interpolate a measured history
MIN_NOISE_POINTS = 8  # held-out points; fewer do not tell noise from error
MIN_MODAL_POINTS = 6  # fewer are interpolated linearly

Reconstruction = Callable[[np.ndarray, int], np.ndarray]  # of times in blocks, and of the block size


class Prefix(NamedTuple):
    """The start of a history: its `block_means` (trajectories, blocks, signals), and the `data` of its regression."""

    block_means: np.ndarray
    data: RegressionData
    end_time: float  # of the middle of the last block, on the clock of `data`
    is_averaged: bool  # whether `data` holds the block means, or single points
    poles: np.ndarray | None = None  # further poles to try


class HeldOut(NamedTuple):
    """The `values` (trajectories, times, signals) at `lead_times` blocks after a prefix."""

    lead_times: np.ndarray
    values: np.ndarray
    block_size: int = 1  # the points in a block, if the values are single points
    precisions: np.ndarray | None = None

    def compute_errors(self, predicted: np.ndarray) -> np.ndarray:
        """Return the root mean square error (trajectories, 1, signals)."""
        return np.sqrt(np.average((predicted - self.values) ** 2, axis=1, weights=self.precisions, keepdims=True))

    def compute_excess_errors(self, predicted: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Return `compute_errors` without the white noise, which the residuals of `fitted` values show."""
        errors = self.compute_errors(predicted)
        count = len(self.lead_times)
        if count < MIN_NOISE_POINTS:
            return errors
        scales = np.ones(count) if self.precisions is None else np.sqrt(self.precisions / self.precisions.mean())
        increments = np.diff((self.values - fitted) * scales[:, None], axis=1)
        noise_power = np.minimum(np.mean(increments**2, axis=1, keepdims=True) / 2, errors**2)
        return np.sqrt(errors**2 - noise_power * (1 - 1 / count))


def choose_grid_step(times: np.ndarray, median_step: float) -> float:
    """Return the step of a uniform grid for the nonuniform `times`: their median step, unless that is far too fine."""
    return max(median_step, float(np.ptp(times)) / (MAX_GRID_REFINEMENT * (len(times) - 1)))


def _fit_components(rows: Observations, level_std: float | None) -> tuple[VariableProjectionFit, np.ndarray]:
    """Return the modes of the leading principal components of `rows`, and their axes (components, signals)."""
    _, singular_values, axes = np.linalg.svd(rows.values, full_matrices=False)
    axes = axes[singular_values > NOISE_FLOOR * singular_values[0]][:MAX_COMPONENTS]
    components = rows._replace(values=rows.values @ axes.T)
    return select_modes(components, np.full(len(axes), NOISE_FLOOR), level_std or np.inf), axes


def _to_stable_pairs(poles: np.ndarray) -> np.ndarray:
    """Return `poles` and their conjugates, none growing: growth is for ESPRIT's vote to decide."""
    poles = -np.maximum(np.abs(poles.real), NOISE_FLOOR) + 1j * poles.imag
    return np.append(poles, poles[poles.imag != 0].conj())


class History:
    """Uniform `observations` of one system, which must not be constant, as `block_means` of order one.

    The signals are `offset` + `scale` × the `normalized` ones, where `scale` (signals,) is proportional to `units`.
    The offset is the `steady_state`, if that is known.
    """

    is_averaged = True

    def __init__(self, observations: Observations, units: np.ndarray, steady_state: SteadyState | None) -> None:
        self.arguments = observations, units, steady_state
        signals = observations.signals
        self.offset = steady_state.level if steady_state else signals[:, signals.shape[1] // 2 :].mean(axis=(0, 1))
        self.scale = units * np.abs((signals - self.offset) / units).max()
        self.zero_level = -self.offset / self.scale
        self.level_std = float(np.max(steady_state.error / self.scale)) + NOISE_FLOOR if steady_state else None
        self.normalized = (signals - self.offset) / self.scale
        self.observations = observations._replace(values=stack_trajectories(self.normalized))
        self.to_steps_ahead = observations.to_steps_ahead
        self.step_count = observations.times[-1] + 1
        self._build_blocks()

    def _build_blocks(self) -> None:
        self._average_grid(self.normalized, choose_block_size(self.normalized))

    def _average_grid(self, grid_values: np.ndarray, block_size: int) -> None:
        self.block_size = block_size
        self.block_means = average_blocks(grid_values, block_size)
        block_count = self.block_means[..., 0].size
        if block_count > MAX_BLOCK_COUNT:
            raise ValueError(
                f"the history needs {block_count:,} points to resolve it; the limit is {MAX_BLOCK_COUNT:,}"
            )
        # One curve may come as several signals, such as two populations that sum to one.
        centered = self.block_means - self.block_means.mean(axis=1, keepdims=True)
        self.is_rank_one = np.linalg.matrix_rank(stack_trajectories(centered), rtol=RANK_TOLERANCE) == 1

    def to_lead_times(self, steps_ahead: np.ndarray) -> np.ndarray:
        """Convert steps after the last point to blocks after the middle of the last block."""
        return (steps_ahead + (self.block_size - 1) / 2) / self.block_size

    def count_values(self, block_count: int) -> int:
        """Count the rows that the regression has in the first `block_count` blocks."""
        return block_count

    def select_prefix(self, block_count: int) -> Prefix:
        block_means = self.block_means[:, :block_count]
        data = RegressionData(np.arange(block_count), stack_trajectories(block_means), None, self.level_std)
        poles = None
        if self.level_std and block_count >= MIN_MODAL_POINTS and np.ptp(data.values, axis=0).any():
            fit, _ = _fit_components(Observations(data.times.astype(float), data.values), self.level_std)
            poles = _to_stable_pairs(fit.poles)
        return Prefix(block_means, data, block_count - 1, self.is_averaged, poles)

    def select_held_out(self, block_count: int) -> HeldOut:
        """Return all that follows the first `block_count` blocks."""
        values = self.block_means[:, block_count:]
        return HeldOut(np.arange(1, values.shape[1] + 1), values)

    def verify_fit(self, reconstruct: Reconstruction) -> "History":
        """Return this history if a fit to it leaves only noise of one size at every point, and else a corrected one."""
        times = (
            self.to_lead_times(self.observations.times - self.observations.times[-1]) + self.block_means.shape[1] - 1
        )
        fitted = reconstruct(times, self.block_size)
        residuals = self.observations.values - fitted
        if self.normalized[..., 0].size <= MAX_BLOCK_COUNT and has_unequal_noise(fitted, residuals):
            return MeasuredHistory(*self.arguments)
        if self.block_size == 1:
            return self
        min_block_size = math.ceil(self.normalized[..., 0].size / MAX_BLOCK_COUNT)
        block_size = max(verify_block_size(residuals, self.block_size), min_block_size)
        if block_size >= self.block_size:
            return self
        corrected = copy(self)
        corrected._average_grid(self.normalized, block_size)
        return corrected


class Interpolation(NamedTuple):
    """The `grid_values` (trajectories, points, signals) that some rows give, and what their fit has found."""

    grid_values: np.ndarray
    poles: np.ndarray  # per step, without conjugates
    profile: np.ndarray  # (rows,); the relative noise


class MeasuredHistory(History):
    """Observations with unequal steps or unequal noise. Each prefix is interpolated without the later points."""

    is_averaged = False

    def _build_blocks(self) -> None:
        times = self.observations.times
        if self.normalized[..., 0].size > MAX_BLOCK_COUNT:
            count = self.normalized[..., 0].size
            raise ValueError(f"a history with gaps or error bars may have {MAX_BLOCK_COUNT:,} points, got {count:,}")
        self.grid = np.linspace(0, times[-1], max(len(times), round(times[-1] / choose_grid_step(times, 1)) + 1))
        self.interpolation = self._interpolate_rows(len(times), self.grid)
        min_block_size = math.ceil(len(self.grid) / max(len(times), MIN_UNAVERAGED_GRID))
        block_size = max(choose_block_size(self.interpolation.grid_values), min_block_size)
        self._average_grid(self.interpolation.grid_values, block_size)
        self.block_width = self.block_size * self.grid[1]

    def _interpolate_rows(self, row_count: int, grid: np.ndarray) -> Interpolation:
        """Evaluate the modes of the first `row_count` rows on `grid`, and interpolate their residuals linearly."""
        rows = self.observations.select_rows(slice(row_count))
        poles = np.zeros(0, complex)
        profile = np.ones(row_count) if rows.profile is None else rows.profile
        residuals, grid_values = rows.values, 0.0
        if row_count >= MIN_MODAL_POINTS and np.ptp(rows.values, axis=0).any():
            fit, axes = _fit_components(rows, self.level_std)
            poles, profile = fit.poles, fit.samples.noise.profile
            residuals = (rows.values - fit.predict(rows.times) @ axes) * np.minimum(1, np.median(profile) / profile)[
                :, None
            ]
            grid_values = fit.predict(grid) @ axes
        grid_values += np.column_stack([np.interp(grid, rows.times, column) for column in residuals.T])
        return Interpolation(unstack_trajectories(grid_values, len(self.normalized)), poles, profile)

    def to_lead_times(self, steps_ahead: np.ndarray) -> np.ndarray:
        return super().to_lead_times(steps_ahead / self.grid[1])

    def _select_grid(self, block_count: int) -> np.ndarray:
        return self.grid[: len(self.grid) % self.block_size + block_count * self.block_size]

    def _get_end_time(self, block_count: int) -> float:
        return float(self._select_grid(block_count)[-self.block_size :].mean()) / self.block_width

    def count_values(self, block_count: int) -> int:
        end_time = self.grid[1] * (len(self._select_grid(block_count)) - 0.5)
        return max(2, int(np.searchsorted(self.observations.times, end_time)))

    def select_prefix(self, block_count: int) -> Prefix:
        row_count = self.count_values(block_count)
        rows = self.observations.select_rows(slice(row_count))
        if block_count == self.block_means.shape[1]:
            grid_values, poles, profile = self.interpolation
        else:
            grid_values, poles, profile = self._interpolate_rows(row_count, self._select_grid(block_count))
        data = RegressionData(rows.times / self.block_width, rows.values, np.median(profile) / profile, self.level_std)
        block_means = average_blocks(grid_values, self.block_size)
        poles = _to_stable_pairs(self.block_width * poles)
        return Prefix(block_means, data, self._get_end_time(block_count), self.is_averaged, poles)

    def select_held_out(self, block_count: int) -> HeldOut:
        rows = slice(self.count_values(block_count), None)
        lead_times = self.observations.times[rows] / self.block_width - self._get_end_time(block_count)
        return HeldOut(lead_times, self.normalized[:, rows], self.block_size, self.interpolation.profile[rows] ** -2.0)

    def verify_fit(self, reconstruct: Reconstruction) -> Self:
        return self  # the regression has seen every point


def build_history(observations: Observations, units: np.ndarray, steady_state: SteadyState | None) -> History:
    has_equal_noise = observations.profile is None or not np.ptp(observations.profile)
    history_type = History if observations.is_uniform and has_equal_noise else MeasuredHistory
    return history_type(observations, units, steady_state)
