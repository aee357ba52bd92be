"""Recovering the grid behind times that were rounded in print."""

import numpy as np

from .number_parsing import estimate_print_resolution
from .table import Column

MAX_TIME = 1e100  # and the inverse of the smallest step; squares of times must not overflow
MAX_ROUND_STEP_DIGITS = 3  # a step with no more significant digits was probably typed by the user
MIN_UNIT_STEP_FRACTION = 0.5  # of the steps of a grid with gaps
MIN_ROUNDED_GAP_GRID_POINTS = 10  # fewer lie near some grid by chance
MIN_LOGARITHMIC_POINTS = 6
BISECTION_COUNT = 50

# In time steps:
EXACT_STEP_TOLERANCE = 1e-9
STEP_DEVIATION_TOLERANCE = 1e-3  # beyond the rounding of the printed times
MAX_STEP_DEVIATION = 0.55  # so that a missing row is never attributed to rounding
MAX_GAP_GRID_RESOLUTION = 0.1  # coarser rounding could explain almost any change of step
DRIFT_TOLERANCE = 1e-2  # for times that were accumulated in low precision


def _has_line_within(indices: np.ndarray, times: np.ndarray, margins: np.ndarray) -> bool:
    """Test whether a straight line passes within `margins` of all `times`. The violation is convex in the slope."""
    low, high = 0.0, 2 * (times[-1] - times[0]) / indices[-1]
    for _ in range(BISECTION_COUNT):
        slope = (low + high) / 2
        offsets = times - slope * indices
        above, below = (offsets - margins).argmax(), (offsets + margins).argmin()
        if offsets[above] - margins[above] <= offsets[below] + margins[below]:
            return True
        low, high = (slope, high) if above > below else (low, slope)
    return False


def _fit_step(indices: np.ndarray, times: np.ndarray, resolution: np.ndarray) -> float | None:
    """Return the simplest step of a grid whose points `indices` round to `times`, or None if there is none."""
    steps = np.diff(times) / np.diff(indices)
    median_step = np.median(steps)
    tolerance = min(2 * resolution.max() + STEP_DEVIATION_TOLERANCE * median_step, MAX_STEP_DEVIATION * median_step)
    if (np.abs(steps - median_step) > tolerance).any():
        return None
    elapsed = times - times[0]
    slope = np.polyfit(indices, elapsed, 1)[0]
    if np.abs(steps - slope).max() < EXACT_STEP_TOLERANCE * slope:
        return elapsed[-1] / indices[-1]
    round_steps = [float(f"{slope:.{digits}g}") for digits in range(1, MAX_ROUND_STEP_DIGITS + 1)]
    unit_fraction = 1 / max(1, round(1 / slope))
    for step in [*round_steps, unit_fraction]:
        if (np.abs(step * indices - elapsed) <= (0.5 + STEP_DEVIATION_TOLERANCE) * resolution).all():
            return step
    if _has_line_within(indices, elapsed, resolution / 2 + DRIFT_TOLERANCE * slope):
        return elapsed @ indices / (indices @ indices)
    return None


def infer_grid(column: Column, rows: np.ndarray) -> tuple[float, np.ndarray] | None:
    """Return the step of the uniform grid that rounds to these increasing `rows` of `column`, and each row's index.

    The grid may have gaps. The result is None if there is no such grid.
    """
    times = column.values[rows].real
    resolution = estimate_print_resolution(column, rows)
    steps = np.diff(times)
    indices = np.arange(len(times), dtype=float)
    if step := _fit_step(indices, times, resolution):
        return step, indices
    unit_steps = steps[steps < (1 + MAX_STEP_DEVIATION) * np.sort(steps)[len(steps) // 4]]
    multiples = np.rint(steps / unit_steps.mean())
    if multiples.min() < 1 or np.mean(multiples == 1) < MIN_UNIT_STEP_FRACTION:
        return None
    indices[1:] = np.cumsum(multiples)
    max_resolution = MAX_GAP_GRID_RESOLUTION * unit_steps.mean() if len(times) >= MIN_ROUNDED_GAP_GRID_POINTS else 0
    step = _fit_step(indices, times, np.minimum(resolution, max_resolution))
    return (step, indices) if step else None


def is_logarithmic(column: Column, rows: np.ndarray) -> bool:
    """Test whether these increasing `rows` of `column` have a constant ratio, after an optional first time of 0."""
    rows = rows[int(column.values[rows[0]] == 0) :]
    times = column.values[rows].real
    if len(times) < MIN_LOGARITHMIC_POINTS or times[0] <= 0:
        return False
    logarithms = np.log(times)
    margins = estimate_print_resolution(column, rows) / times + STEP_DEVIATION_TOLERANCE * np.diff(logarithms).mean()
    return _has_line_within(np.arange(len(times)), logarithms, margins)
