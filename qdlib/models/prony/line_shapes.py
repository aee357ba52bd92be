"""The one-sided Fourier transform of a sum of modes, and the position and the width of a line in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

MIN_E_FOLDINGS = 1e-6  # over the history; an undamped mode is a delta function, and is given this much damping
GRID_OFFSETS = np.sinh(np.linspace(-3, 3, 19))  # from a mode's frequency, in units of its rate
ZOOM_FRACTIONS = np.linspace(0, 1, 9)
ZOOM_COUNT = 11
RELATIVE_PRECISION = 1e-6  # of a position or a width after those zooms, relative to the width
CHUNK_SIZE = 2**13  # terms evaluated at once


@dataclass(frozen=True)
class ModeSums:
    """Several fits of one complex signal, each Σ amplitude × exp(pole × time). Both arrays are (fits, modes).

    A mode that grows does so only for the `duration` of the history. It then decays at the same rate.
    """

    poles: np.ndarray
    amplitudes: np.ndarray
    duration: float

    @property
    def frequencies(self) -> np.ndarray:
        """The signed frequency of each mode, which is ω for exp(−iωt)."""
        return -self.poles.imag

    @property
    def rates(self) -> np.ndarray:
        """The decay rate of each mode after the history."""
        return np.maximum(np.abs(self.poles.real), self.min_rate)

    @property
    def min_rate(self) -> float:
        return MIN_E_FOLDINGS / self.duration

    def select_fits(self, rows: slice) -> Self:
        return replace(self, poles=self.poles[rows], amplitudes=self.amplitudes[rows])

    def select_band(self, low: float, high: float) -> Self:
        """Return the modes whose frequencies lie strictly between `low` and `high`."""
        is_inside = (low < self.frequencies) & (self.frequencies < high)
        columns = is_inside.any(axis=0) | (not is_inside.any())
        return replace(self, poles=self.poles[:, columns], amplitudes=(is_inside * self.amplitudes)[:, columns])

    def build_grid(self) -> np.ndarray:
        """Return ascending frequencies (fits, points) that resolve every mode of each fit."""
        grid = self.frequencies[..., None] + self.rates[..., None] * GRID_OFFSETS
        return np.sort(grid.reshape(len(grid), -1), axis=1)

    def transform(self, frequencies: np.ndarray) -> np.ndarray:
        """Return ∫₀^∞ y(t) exp(iωt) dt (fits, points) at `frequencies` (points,) or (fits, points)."""
        chunk_length = max(len(ZOOM_FRACTIONS), CHUNK_SIZE // self.poles.size)
        starts = range(0, frequencies.shape[-1], chunk_length)
        return np.hstack([self._transform_chunk(frequencies[..., start : start + chunk_length]) for start in starts])

    def _transform_chunk(self, frequencies: np.ndarray) -> np.ndarray:
        detunings = frequencies[..., None] - self.frequencies[:, None]
        responses = 1 / (self.rates[:, None] - 1j * detunings)
        transform = np.einsum("fpm,fm->fp", responses, self.amplitudes)
        is_growing = self.poles.real > self.min_rate
        if (columns := is_growing.any(axis=0)).any():
            # Growth up to the end and decay after it is a two-sided exponential, less its part before time 0.
            amplitudes = (is_growing * self.amplitudes)[:, columns]
            end_values = amplitudes * np.exp(self.poles[:, columns] * self.duration)
            lorentzians = 2 * responses.real[..., columns]
            transform += np.exp(1j * frequencies * self.duration) * np.einsum("fpm,fm->fp", lorentzians, end_values)
            transform -= np.einsum("fpm,fm->fp", lorentzians, amplitudes)
        return transform


def _zoom(
    evaluate: Callable[[np.ndarray], np.ndarray], grid: np.ndarray, choose: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return the frequency (fits, 1) whose index `choose` picks from the values on ever finer grids."""
    for _ in range(ZOOM_COUNT):
        neighbors = np.clip(choose(evaluate(grid))[:, None] + [-1, 1], 0, grid.shape[1] - 1)
        low, high = np.take_along_axis(grid, neighbors, axis=1).T[..., None]
        grid = low + (high - low) * ZOOM_FRACTIONS
    return (low + high) / 2


def measure_line(line: ModeSums, low: float = -np.inf, high: float = np.inf) -> np.ndarray:
    """Return the position, the full width at half maximum, the weight and the phase (4, fits) of all modes as one line.

    The line is measured between the frequencies `low` and `high`, with its phase removed. Its position is midway
    between its two half maxima, and its weight is its area divided by π.
    """
    totals = line.amplitudes.sum(axis=1)
    # A fit whose weight has the opposite sign keeps the phase of the first, since its line need not be inverted.
    phases = np.angle(totals[0]) + np.angle(np.square(totals * totals[0].conj())) / 2
    line = replace(line, amplitudes=line.amplitudes * np.exp(-1j * phases)[:, None])

    def evaluate(frequencies: np.ndarray) -> np.ndarray:
        return line.transform(frequencies).real

    def integrate_to(frequency: float) -> np.ndarray:
        if np.isinf(frequency):
            return np.sign(frequency) * line.amplitudes.real.sum(axis=1) / 2
        detunings = frequency - line.frequencies
        return -(line.amplitudes * np.log(line.rates - 1j * detunings)).imag.sum(axis=1) / np.pi

    grid = np.clip(line.select_band(low, high).build_grid(), low, high)
    half_maximum = evaluate(_zoom(evaluate, grid, lambda values: values.argmax(axis=1))) / 2
    left, right = (
        _zoom(evaluate, directed_grid, lambda values: np.argmax(values >= half_maximum, axis=1))[:, 0]
        for directed_grid in (grid, grid[:, ::-1])
    )
    return np.array([(left + right) / 2, np.abs(right - left), integrate_to(high) - integrate_to(low), phases])
