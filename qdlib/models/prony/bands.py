"""Which modes make one line.

A Lorentzian line is one mode, but any other shape takes several. So the frequency axis is cut into bands at the minima
of the spectrum, and the shallowest insignificant minimum is removed until none is left.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .line_shapes import ModeSums
from .resampling import CONFIDENCE, compute_half_width

MIN_RELATIVE_DEPTH = 0.02  # of a minimum, relative to the height of the lower of the two lines that it separates
GAUSSIAN_PHASE_STEP_RANGE = (0.3, 2.5)  # from the lower to the upper of two modes that imitate a Gaussian decay
MAX_EXACT_PHASE_ERROR = 0.03  # a phase step that is this certain is taken to be real


class Band(NamedTuple):
    """The frequencies between `low` and `high`, in which the spectrum is highest at `center`."""

    low: float
    center: float
    high: float


def _imitates_gaussian(lower: ModeSums, upper: ModeSums) -> bool:
    """Test whether two groups of modes cancel each other's initial decay, as those of one Gaussian line do."""
    steps = np.angle(upper.amplitudes.sum(axis=1) * lower.amplitudes.sum(axis=1).conj())
    min_step, max_step = GAUSSIAN_PHASE_STEP_RANGE
    return bool(min_step < steps[0] < max_step and compute_half_width(steps[1:] - steps[0]) > MAX_EXACT_PHASE_ERROR)


def find_bands(fits: ModeSums, grid: np.ndarray, profiles: np.ndarray) -> list[Band]:
    """Return a band for each significant maximum of the `profiles` (fits, grid) of `fits`, whose first is the best."""
    best = fits.select_fits(slice(1))

    def find_maximum(start: int, stop: int) -> int:
        return start + int(profiles[0, start : stop + 1].argmax())

    @cache
    def compute_height(start: int, stop: int) -> float:
        return np.abs(best.select_band(grid[start], grid[stop]).transform(grid[start:stop])).max()

    @cache
    def compute_insignificant_depth(start: int, middle: int, stop: int) -> float:
        """Return the depth of the minimum at the index `middle`, or infinity if it is significant."""
        left, right = find_maximum(start, middle), find_maximum(middle, stop)
        depth = min(profiles[0, left], profiles[0, right]) - profiles[0, middle]
        # Modes that cancel each other leave ripples, which are far lower than the modes on either side.
        if not 0 < MIN_RELATIVE_DEPTH * min(compute_height(start, middle), compute_height(middle, stop)) < depth:
            return depth
        is_within_fourier_limit = (grid[right] - grid[left]) * fits.duration < 2 * np.pi
        sides = fits.select_band(grid[start], grid[middle]), fits.select_band(grid[middle], grid[stop])
        if is_within_fourier_limit and _imitates_gaussian(*sides):
            return depth
        curves = profiles[:, start : stop + 1]
        rims = np.minimum(np.maximum.accumulate(curves, 1), np.maximum.accumulate(curves[:, ::-1], 1)[:, ::-1])
        has_minimum = (curves < rims)[:, left - start : right - start].any(axis=1)
        return np.inf if has_minimum.mean() >= CONFIDENCE else depth

    is_rising = np.diff(profiles[0]) > 0
    minima = [0, *(1 + np.flatnonzero(~is_rising[:-1] & is_rising[1:])), len(grid) - 1]
    while np.isfinite(depths := list(map(compute_insignificant_depth, minima, minima[1:], minima[2:]))).any():
        del minima[1 + np.argmin(depths)]

    # An edge must separate the lines of every fit, which the minimum of the best fit alone need not do.
    maxima = [find_maximum(start, stop) for start, stop in pairwise(minima)]
    envelope = np.quantile(profiles, CONFIDENCE, axis=0)
    edges = [
        -np.inf,
        *(grid[left + 1 + envelope[left + 1 : right].argmin()] for left, right in pairwise(maxima)),
        np.inf,
    ]
    return list(map(Band, edges, grid[maxima], edges[1:]))
