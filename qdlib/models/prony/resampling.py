"""A parametric bootstrap of a fit of modes, for quantities that depend on many modes at once.

A line that is no Lorentzian takes several modes, each of them far less certain than their sum. So its error cannot be
assembled from theirs. Instead, the fit is repeated on the history plus fresh noise. Each replicate also gets a further
mode, which stands for those that the noise hides. Modes that overlap are the sign of a line that is no finite sum of
modes at all, so a fit with such modes gets several more.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .modal_analysis import JointAnalysis
from .mode_errors import compute_mode_sizes
from .variable_projection import VariableProjectionFit, compute_triangle, optimize_poles

REPLICATE_COUNT = 48
REPLICATE_ITERATIONS = 2  # without the hidden modes, and again with them; more let them fit the noise
CONFIDENCE = 0.9
NORMAL_QUANTILE = 1.645  # the half-width of that interval in standard deviations
HIDDEN_POLE_SPREAD = 0.5  # the standard deviation about a fitted pole, in its line widths
MAX_NEIGHBOR_DISTANCE = 4  # between two poles of one line, in units of the smaller rate
MAX_SLOW_E_FOLDINGS = 3  # over the history
MAX_HIDDEN_COUNT = 4
MIN_ROWS_PER_HIDDEN_MODE = 8


def _draw_noise(fit: VariableProjectionFit, rng: np.random.Generator) -> np.ndarray:
    """Return noise (replicates, rows, signals) like that of `fit`, correlated in time and between signals."""
    factor = compute_triangle(fit.residuals)
    factor = np.vstack([factor / np.sqrt(max(1, fit.degrees_of_freedom)), np.diag(fit.samples.noise.min_std)])
    noise = rng.normal(size=(len(fit.residuals), REPLICATE_COUNT, len(factor))) @ factor
    noise /= fit.samples.weights[:, None, None]
    for row in np.flatnonzero(fit.samples.carryovers):
        noise[row] += fit.samples.carryovers[row] * noise[row - 1]
    # The fit takes a known level to be 0, so an error in that level is an offset of the values.
    level_std = np.nan_to_num(fit.samples.noise.level_std, posinf=0)
    return (noise + level_std * rng.normal(size=noise.shape[1:])).swapaxes(0, 1)


def _find_overlapping_modes(poles: np.ndarray) -> np.ndarray:
    rates = np.abs(poles.real)
    is_neighbor = np.abs(poles[:, None] - poles) <= MAX_NEIGHBOR_DISTANCE * np.minimum.outer(rates, rates)
    return is_neighbor.sum(axis=1) > 1


def _draw_hidden_poles(fit: VariableProjectionFit, rng: np.random.Generator) -> np.ndarray:
    """Return further poles (replicates, hidden modes), each within about a line width of a large mode."""
    sizes = compute_mode_sizes(fit)
    overlapping_count = int(_find_overlapping_modes(fit.poles).sum())
    count = max(1, min(overlapping_count, MAX_HIDDEN_COUNT, int(fit.degrees_of_freedom / MIN_ROWS_PER_HIDDEN_MODE)))
    shape = REPLICATE_COUNT, count
    # Stratified sampling spreads the hidden modes of each replicate over all lines.
    order = np.argsort(fit.poles.imag)
    quantiles = (np.arange(count) + rng.uniform(size=shape)) / count
    parents = fit.poles[order[np.searchsorted(np.cumsum(sizes[order])[:-1], quantiles * sizes.sum())]]
    widths = np.abs(parents.real) + 1 / fit.samples.duration
    frequencies = (parents.imag != 0) * np.abs(parents.imag + HIDDEN_POLE_SPREAD * widths * rng.normal(size=shape))
    return -widths * np.exp(HIDDEN_POLE_SPREAD * rng.normal(size=shape)) + 1j * frequencies


def _fit_replicates(fit: VariableProjectionFit, rng: np.random.Generator) -> Iterator[VariableProjectionFit]:
    for noise, hidden_poles in zip(_draw_noise(fit, rng), _draw_hidden_poles(fit, rng), strict=True):
        samples = replace(fit.samples, values=fit.samples.values + noise)
        poles = optimize_poles(VariableProjectionFit(fit.poles, samples), REPLICATE_ITERATIONS).poles
        yield optimize_poles(VariableProjectionFit(np.append(poles, hidden_poles), samples), REPLICATE_ITERATIONS)


def compute_half_width(deviations: np.ndarray) -> np.ndarray:
    """Return the half-width of the 90% interval from the `deviations` (replicates, ...) from the best fit."""
    return np.quantile(np.abs(deviations), CONFIDENCE, axis=0)


def _draw_missing_errors(deviations: np.ndarray, errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return what widens the complex `deviations` (replicates, ...) to the half-widths `errors`, part by part."""
    real_part, imaginary_part = (
        np.sqrt(np.maximum(part(errors) ** 2 - compute_half_width(part(deviations)) ** 2, 0))
        * rng.normal(size=deviations.shape)
        for part in (np.real, np.imag)
    )
    return (real_part + 1j * imaginary_part) / NORMAL_QUANTILE


def resample_modes(analysis: JointAnalysis) -> tuple[np.ndarray, np.ndarray]:
    """Return the poles (fits, modes) and initial amplitudes (fits, modes, signals) of the best fit and its replicates.

    The random seed is fixed, so that a result is reproducible.
    """
    rng = np.random.default_rng(0)
    fits = [analysis.fit, *_fit_replicates(analysis.fit, rng)]
    # The best fit has fewer modes than its replicates, so it repeats some without an amplitude.
    poles = np.array([np.resize(fit.poles, len(fits[-1].poles)) for fit in fits])
    amplitudes = np.zeros((*poles.shape, len(analysis.columns)), complex)
    for fit, rows in zip(fits, amplitudes, strict=True):
        peak_to_start = np.exp(-np.maximum(fit.poles.real, 0) * fit.samples.duration)[:, None]
        rows[: len(fit.poles)] = analysis.scale * peak_to_start * fit.amplitudes

    # The errors of `modes` also allow for slow decays and for a solver's error, which no noise brings out.
    # They are not added to modes that overlap, whose errors mostly cancel, unless those outlast the history.
    resolved = np.flatnonzero(np.isin(analysis.fit.poles, analysis.poles))
    is_slow = np.abs(analysis.poles) * analysis.fit.samples.duration < MAX_SLOW_E_FOLDINGS
    is_widened = is_slow | ~_find_overlapping_modes(analysis.fit.poles)[resolved]
    poles[1:, resolved] += _draw_missing_errors(
        poles[1:, resolved] - analysis.poles, is_widened * analysis.pole_errors, rng
    )
    phases = np.exp(1j * np.angle(analysis.amplitudes))
    deviations = (amplitudes[1:, resolved] - analysis.amplitudes) / phases
    amplitudes[1:, resolved] += phases * _draw_missing_errors(
        deviations, is_widened[:, None] * analysis.amplitude_errors, rng
    )
    return poles, amplitudes
