"""A history as the rows of a weighted least-squares problem. Time is in median steps from the first point.

Later points are averaged in ever wider blocks, up to the width that the modes allow which have not yet decayed below
the noise. The mean of a mode over a block follows from the moments of its times, so averaging adds no bias.
"""

from dataclasses import dataclass
from functools import cached_property
from math import factorial
from typing import NamedTuple

import numpy as np

from .observations import Observations

UNAVERAGED_POINT_COUNT = 128
MIN_BLOCKS_PER_OCTAVE = 32
MAX_BLOCK_PHASE = 1.5  # the largest |pole| × width of a block in which the mode is alive
MAX_LEVEL_WEIGHT = 1e4  # of an exactly known level, relative to a point
TAYLOR_TERM_COUNT = 16  # reaches round-off at `MAX_BLOCK_PHASE`


class NoiseModel(NamedTuple):
    """First-order autoregressive, or AR(1), noise whose standard deviation is `std` × `profile`."""

    std: np.ndarray  # (signals,)
    profile: np.ndarray  # (points,), at least 1
    min_std: np.ndarray  # (signals,); no signal is fitted more closely than this
    level_std: np.ndarray | float = np.inf  # (signals,); the error of a known final level of 0
    autocorrelation: float = 0.0


@dataclass(frozen=True)
class Samples:
    """The weighted means `values` (rows, signals) of blocks of points."""

    point_times: np.ndarray  # (points,)
    times: np.ndarray  # (rows,); the middle of each block
    half_widths: np.ndarray  # (rows,)
    moments: np.ndarray  # (rows, terms); the Taylor coefficients of a block's mean of exp(pole × offset in the block)
    values: np.ndarray
    weights: np.ndarray  # (rows,); with `carryovers`, they make the noise white
    carryovers: np.ndarray  # (rows,); the regression coefficient of each row's noise on that of the previous row
    noise: NoiseModel

    @cached_property
    def duration(self) -> float:
        """The time of the last point plus one mean step."""
        return float(self.point_times[-1] * len(self.point_times) / (len(self.point_times) - 1))

    @cached_property
    def min_step(self) -> float:
        return float(np.diff(self.point_times).min())

    @cached_property
    def level_weight(self) -> float:
        """The weight of a known final level, as a row at infinite time. The signals share the least of theirs."""
        std = self.noise.std + self.noise.min_std
        return float(np.min(std / (self.noise.level_std + std / MAX_LEVEL_WEIGHT)))

    @cached_property
    def first_block_row(self) -> int:
        """The index of the first row that has several points, or the number of rows."""
        return int(np.argmax(np.append(self.half_widths, 1) > 0))

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """Filter `rows` (rows, columns) so that the noise in them becomes white."""
        whitened = rows * self.weights[:, None]
        whitened[1:] -= rows[:-1] * (self.weights * self.carryovers)[1:, None]
        return whitened

    def evaluate_modes(self, poles: np.ndarray) -> np.ndarray:
        """Return the block means (rows, poles) of exp(pole × time), each scaled to a peak of 1."""
        modes = np.exp(self.times[:, None] * poles - np.maximum(poles.real, 0) * self.duration)
        if self.first_block_row < len(modes):
            rows = slice(self.first_block_row, None)
            factors = self.moments[rows] @ np.vander(poles, TAYLOR_TERM_COUNT, increasing=True).T
            # The series does not converge in a block that spans a whole period, where the mean is about 0.
            modes[rows] *= np.where(self.half_widths[rows, None] * np.abs(poles) < np.pi, factors, 0)
        return modes


def _choose_block_starts(times: np.ndarray, poles: np.ndarray, lifetimes: np.ndarray) -> np.ndarray:
    """Return the index of the first point of each block."""
    starts = [np.arange(min(len(times), UNAVERAGED_POINT_COUNT))]
    index = UNAVERAGED_POINT_COUNT
    while index < len(times):
        octave_start = times[index]
        max_widths = MAX_BLOCK_PHASE / np.abs(poles[lifetimes > octave_start])
        width = max_widths.min(initial=octave_start / MIN_BLOCKS_PER_OCTAVE)
        stop = int(np.searchsorted(times, 2 * octave_start))
        blocks = (times[index:stop] - octave_start) // (int(width) or width)
        starts.append(index + np.flatnonzero(np.diff(blocks, prepend=-1)))
        index = stop
    return np.concatenate(starts)


def build_samples(observations: Observations, noise: NoiseModel, poles: np.ndarray, lifetimes: np.ndarray) -> Samples:
    """Average `observations` in blocks that resolve each of `poles` until the end of its lifetime."""
    times = observations.times
    starts = _choose_block_starts(times, poles, lifetimes)
    counts = np.diff(starts, append=len(times))
    half_widths = (times[starts + counts - 1] - times[starts]) / 2
    centers = times[starts] + half_widths
    precisions = noise.profile[: len(times)] ** -2.0
    block_precisions = np.add.reduceat(precisions, starts)
    terms = precisions / np.repeat(block_precisions, counts)
    values = np.add.reduceat(observations.values * terms[:, None], starts)
    offsets = times - np.repeat(centers, counts)
    moments = np.ones((len(starts), TAYLOR_TERM_COUNT if len(starts) < len(times) else 1))
    for power in range(1, moments.shape[1]):
        terms *= offsets
        moments[:, power] = np.add.reduceat(terms, starts) / factorial(power)

    # The variance of the sum of unit AR(1) noise over each block, and its correlation between adjacent blocks.
    rho = noise.autocorrelation
    geometric_sums = (1 - rho**counts) / (1 - rho)
    variances = (counts * (1 + rho) - 2 * rho * geometric_sums) / (1 - rho)
    loadings = geometric_sums / np.sqrt(variances)
    correlations = np.append(0, rho * loadings[1:] * loadings[:-1])
    stds = np.sqrt(variances / counts / block_precisions)
    weights = 1 / (stds * np.sqrt(1 - correlations**2))
    carryovers = correlations * stds / np.roll(stds, 1)
    return Samples(times, centers, half_widths, moments, values, weights, carryovers, noise)
