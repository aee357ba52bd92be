"""The peaks of a spectrum.

A peak can be measured in two ways. The modes in its band include its tails and exclude those of its neighbours, which
is exact for Lorentzian lines. But where other shapes overlap, a broad mode may serve two of them at once. The area of
the spectrum in the band is then the safer measure, with the tails that cross its edges as a further error.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .bands import Band, find_bands
from .line_shapes import RELATIVE_PRECISION, ModeSums, measure_line
from .resampling import compute_half_width

MAX_NEGATIVE_FRACTION = 0.1  # of the maximum; a spectrum that falls further below zero has lines of differing phases
MIN_WEIGHT_TO_ERROR = 2
MIN_DOMINANT_WEIGHT = 0.2  # of the whole; so large a peak is no noise, and need only exceed its error
MIN_RELATIVE_WEIGHT = 1e-3  # of the largest weight; less is more often an artefact of the fit than not
MIN_LINE_WEIGHT = 0.01  # of the whole; a smaller mode does not make a line differ from a Lorentzian
MIN_SHAPE_ERROR = 1e-3  # relative; modes only approximate a line that is no Lorentzian, even without noise
MIN_MODAL_GAIN = 10  # how much more certain the modes of a line must be than its area, to be preferred


class Peak(NamedTuple):
    """One peak of a `Spectrum`. Each error is the half-width of a 90% interval.

    Attributes
    ----------
    signal : str
        The name of the signal.
    position, position_error : float
        The angular frequency midway between the peak's two half maxima.
    width, width_error : float
        The full width at half maximum, which is twice the decay rate of a Lorentzian line.
    weight, weight_error : float
        The peak's part of the signal at the first point. At a phase of 0 it is the peak's area divided by π.
    phase, phase_error : float
        In radians. A peak of phase 0 is positive, one of ±π is negative, and one of ±π/2 is dispersive.
    """

    signal: str
    position: float
    position_error: float
    width: float
    width_error: float
    weight: float
    weight_error: float
    phase: float
    phase_error: float

    @property
    def has_resolved_width(self) -> bool:
        """Whether the width exceeds its error. If not, the line may be undamped, and its height is arbitrary."""
        return self.width > self.width_error


def _build_peak(name: str, measurements: np.ndarray, relative_error: float) -> Peak:
    """Summarise the `measurements` of `measure_line`, which have a systematic `relative_error`."""
    values = measurements[:, 0]
    _, width, weight, _ = values
    systematic_errors = relative_error * np.array([width, width, weight, 1])
    errors = np.hypot(compute_half_width(measurements[:, 1:].T - values), systematic_errors)
    return Peak(name, *np.column_stack([values, errors]).ravel().tolist())


def _is_significant(peak: Peak) -> bool:
    return peak.weight > MIN_WEIGHT_TO_ERROR * peak.weight_error


def _measure_by_area(name: str, fits: ModeSums, band: Band, main_frequency: float) -> Peak:
    """Measure the whole spectrum in `band`. The spectrum is highest at `main_frequency`."""
    measurements = measure_line(fits, band.low, band.high)
    _, _, weight, phase = measurements[:, 0]
    edges = np.array([edge for edge in (band.low, band.high) if np.isfinite(edge)])
    # The area of a Lorentzian tail beyond an edge is its height there times the distance to its line.
    heights = (fits.select_fits(slice(1)).transform(edges)[0] * np.exp(-1j * phase)).real
    distances = np.maximum(np.abs(edges - band.center), np.abs(edges - main_frequency))
    return _build_peak(name, measurements, max(np.abs(heights * distances / weight).max() / np.pi, MIN_SHAPE_ERROR))


def _choose_measure(by_modes: Peak, by_area: Peak) -> Peak:
    is_consistent = abs(by_modes.weight - by_area.weight) < by_area.weight_error
    is_far_better = is_consistent and MIN_MODAL_GAIN * by_modes.weight_error < by_area.weight_error
    return by_area if _is_significant(by_area) and by_area.has_resolved_width and not is_far_better else by_modes


def find_peaks(name: str, fits: ModeSums, is_real: bool) -> list[Peak]:
    """Return the significant peaks of the signal `name`, in ascending position. The first of its `fits` is the best.

    The spectrum of a real signal is even, so its peaks at negative frequencies are omitted.
    """
    best = fits.select_fits(slice(1))
    if not best.amplitudes.any():
        return []
    total = best.amplitudes.sum()
    grid = np.union1d(best.build_grid(), 0)
    grid = np.union1d(grid, np.convolve(np.union1d(best.frequencies, 0), [0.5, 0.5], "valid"))
    transforms = fits.transform(grid)
    absorptions = (transforms * np.exp(-1j * np.angle(total))).real
    is_in_phase = absorptions[0].min() > -MAX_NEGATIVE_FRACTION * absorptions[0].max()
    # The modulus has a maximum at a line of any phase, but its long tails hide weak lines.
    bands = find_bands(fits, grid, np.abs(absorptions if is_in_phase else transforms))
    main_frequency = grid[np.argmax(absorptions[0] * (grid >= 0 if is_real else 1))]
    band_weights = [np.abs(best.select_band(band.low, band.high).amplitudes) for band in bands]
    are_lorentzian = all(np.sum(weights > MIN_LINE_WEIGHT * abs(total)) <= 1 for weights in band_weights)
    # Modes that do not oscillate are a background to a line away from zero, and trade against the level.
    oscillating = replace(fits, amplitudes=fits.amplitudes * (np.abs(fits.frequencies) * fits.duration > 1))

    precision = RELATIVE_PRECISION if are_lorentzian else MIN_SHAPE_ERROR

    peaks = []
    for band, weights in zip(bands, band_weights, strict=True):
        if (is_real and band.high <= 0) or weights.sum() < MIN_RELATIVE_WEIGHT * abs(total):
            continue
        band_fits = fits if abs(band.center) * fits.duration < np.pi else oscillating
        peak = _build_peak(name, measure_line(band_fits.select_band(band.low, band.high)), precision)
        if is_in_phase and len(bands) > 1 and not (are_lorentzian and _is_significant(peak)):
            peak = _choose_measure(peak, _measure_by_area(name, fits, band, main_frequency))
        if is_real and band.low < 0 and abs(peak.position) < peak.width / 2:
            peak = peak._replace(position=0.0, position_error=0.0, phase_error=0.0)
        is_dominant = peak.weight > max(peak.weight_error, MIN_DOMINANT_WEIGHT * abs(total))
        if (is_dominant or _is_significant(peak)) and (peak.position >= 0 or not is_real):
            # The least damping that a mode is given is an error of every width.
            peaks.append(peak._replace(width_error=max(peak.width_error, 2 * float(fits.min_rate))))
    return [peak for peak in peaks if peak.weight > MIN_RELATIVE_WEIGHT * max(each.weight for each in peaks)]
