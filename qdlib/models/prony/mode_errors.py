"""The errors of a fit's modes and level.

The standard errors of least squares assume that the fit has all the modes. A real history hides more: decays too slow
or too weak to be resolved, which the fitted modes absorb. So the fit is linearised, and solved again without its start,
without its end, and with hidden decays added. A calibrated power law turns what those refits show, and the signs
that the fit is incomplete, into a further error. That is small for a few strong modes in white noise.
"""

from typing import NamedTuple

import numpy as np

from .intervals import PowerLaw, evaluate_power_law
from .mode_calibration import LEVEL_ERROR_MODEL, MODE_ERROR_MODEL
from .samples import MAX_LEVEL_WEIGHT
from .variable_projection import NOISE_FLOOR, VariableProjectionFit, compute_triangle

TRIMMED_FRACTION = 0.15  # of the points, which a refit omits at its start or at its end
TRIM_RATIO = 3  # between the lengths that are omitted at the start
SLOW_E_FOLDINGS = np.array([0.2, 0.6])  # over the history; each such hidden decay may be as large as the range
HIDDEN_LEVEL_E_FOLDINGS = 0.3  # of the decay that may reconcile a history with a known level
NORMAL_QUANTILE = 1.645  # the half-width of a 90% interval, in standard deviations
FAST_E_FOLDINGS = np.geomspace(1.5, 40, 8)
FAST_DECAY_PRIOR = 0.1  # the standard deviation of their amplitudes, as a fraction of the range
MAX_HIDDEN_TO_NOISE = 1e8  # a fit that is exact to round-off hides no large decay
MAX_RELATIVE_ERROR = 0.3  # of a resolved pole, relative to its line width
MAX_OVERLAP_ERROR = 0.1  # of an oscillation whose line overlaps another, relative to their distance
MAX_LASTING_ERROR = 2  # is added for an oscillation that outlasts the history, whose rate may well be 0
MIN_SLOW_REMAINDER = 0.05  # a decay with more left at the end outlasts the history
MIN_LARGE_SIZE = 0.1  # of the range
MIN_MODE_SIZE = 1e-6  # a smaller mode is more often a solver's error than not
MAX_MODE_SIZE = 5  # a larger mode is mostly cancelled by others, and together they imitate a pulse or a polynomial
AMPLITUDE_PRIOR = 10  # relative to the fitted amplitude plus the range; it only keeps a refit regular
LATE_POINT_COUNT = 200  # at which the end of a fit is evaluated
# The features are limited to the ranges that the calibration covers.
SPARE_VALUE_RANGE = (5, 100)
MAX_COUNTED_SIGNALS = 3
MAX_COUNTED_ORDER = 10
MAX_SIGNIFICANCE = 1e4
MIN_DRIFT = 0.01
OVERLAP_RANGE = (0.1, 3)
MIN_DAMPING = 0.05
NO_RATES = np.zeros(0)


class Quantities(NamedTuple):
    """A number for each fitted quantity. A complex number holds two of them."""

    poles: np.ndarray  # (modes,): the rate and the frequency
    amplitudes: np.ndarray  # (modes, signals): along the amplitude's phase and across it
    level: np.ndarray  # (signals,)


def _solve_linearized(
    fit: VariableProjectionFit, rows: slice, hidden_rates: np.ndarray = NO_RATES, hidden_prior: float = 1.0
) -> tuple[Quantities, Quantities]:
    """Return the shifts and standard errors of a Gauss-Newton step on `rows`, with decays of `hidden_rates` added."""
    order = fit.order
    signal_count = len(fit.noise_std)
    size = 1 + order + len(hidden_rates)
    hidden = fit.samples.whiten(fit.samples.evaluate_modes(-hidden_rates))
    columns = np.hstack([fit.columns[:, : 1 + order], hidden, fit.compute_derivative_columns(), fit.residuals])[rows]
    triangle = compute_triangle(columns)[: size + order]

    # For each signal, eliminate its coefficients. What remains constrains the poles, which all signals share.
    blocks = np.zeros((signal_count, 2 * size + order, size + order + 1))
    blocks[:, : len(triangle), :size] = triangle[:, :size]
    blocks[:, : len(triangle), size:-1] = fit.to_jacobians(triangle[:, size : size + order])
    blocks[:, : len(triangle), -1] = triangle[:, size + order :].T
    blocks /= fit.noise_std[:, None, None]
    priors = np.full((size, signal_count), hidden_prior)
    priors[: 1 + order] = AMPLITUDE_PRIOR * (1 + np.abs(fit.coefficients))
    level_std = fit.samples.noise.level_std + fit.noise_std / MAX_LEVEL_WEIGHT
    priors[0] = np.minimum(priors[0], level_std)
    blocks[:, -size:, :size] = np.eye(size) / priors.T[:, None]
    blocks[:, -size, -1] = -fit.coefficients[0] / level_std
    blocks = compute_triangle(blocks)
    pole_priors = np.eye(order, order + 1) / fit.pole_scales[:, None] / AMPLITUDE_PRIOR
    pole_triangle = compute_triangle(np.vstack([*blocks[:, size:-1, size:], pole_priors]))[:order]

    # Each factor's columns are independent errors of one standard deviation.
    pole_factor = np.linalg.inv(pole_triangle[:, :-1])
    pole_shifts = pole_factor @ pole_triangle[:, -1]
    direct_factor = np.linalg.inv(blocks[:, :size, :size])[:, : 1 + order]
    absorbed = direct_factor @ blocks[:, :size, size:]
    shifts = (absorbed[..., -1] - absorbed[..., :-1] @ pole_shifts).T
    factor = np.concatenate([direct_factor, absorbed[..., :-1] @ pole_factor], axis=2).swapaxes(0, 1)

    def compute_stds(factor: np.ndarray) -> np.ndarray:
        return np.linalg.norm(factor.real, axis=-1) + 1j * np.linalg.norm(factor.imag, axis=-1)

    inverse_phases = np.exp(-1j * np.angle(fit.amplitudes))
    return (
        Quantities(fit.unpack(pole_shifts), fit.unpack(shifts[1:]) * inverse_phases, shifts[0]),
        Quantities(
            compute_stds(fit.unpack(pole_factor)),
            compute_stds(fit.unpack(factor[1:]) * inverse_phases[..., None]),
            np.linalg.norm(factor[0], axis=-1),
        ),
    )


def _refit_without_start(fit: VariableProjectionFit) -> tuple[Quantities, Quantities]:
    """Return `_solve_linearized` without the start. For a fast mode less is omitted: at most its decay time."""
    times = fit.samples.point_times

    def solve_from(index: int) -> tuple[Quantities, Quantities]:
        return _solve_linearized(fit, slice(np.searchsorted(fit.samples.times, times[index]), None))

    trimmed_count = max(1, round(TRIMMED_FRACTION * len(times)))
    results = solve_from(trimmed_count)
    decay_times = np.maximum(times[1], 1 / np.maximum(-fit.poles.real, 1 / fit.samples.duration))
    while (is_too_fast := decay_times < times[trimmed_count]).any():
        trimmed_count = max(1, trimmed_count // TRIM_RATIO)
        if (decay_times[is_too_fast] >= times[trimmed_count]).any():
            for result, update in zip(results, solve_from(trimmed_count), strict=True):
                result.poles[is_too_fast] = update.poles[is_too_fast]
                result.amplitudes[is_too_fast] = update.amplitudes[is_too_fast]
    return results


def compute_hidden_level(fit: VariableProjectionFit) -> tuple[np.ndarray, np.ndarray]:
    """Return the shift and the standard error (signals,) of the level if the history hides a slow decay of any size."""
    hidden_rates = np.array([HIDDEN_LEVEL_E_FOLDINGS / fit.samples.duration])
    shifts, stds = _solve_linearized(fit, slice(None), hidden_rates, AMPLITUDE_PRIOR)
    return shifts.level, stds.level


class ErrorFeatures(NamedTuple):
    """Predictors of a quantity's error. The first three are in its own unit, and the others have none.

    The last three describe a mode, and are 1 for a level.
    """

    standard_error: np.ndarray
    refit_shift: np.ndarray  # the standard error and the shifts without either end, in quadrature
    hidden_decay_error: np.ndarray  # the shifts and standard errors with slow and with fast hidden decays, likewise
    spare_values: np.ndarray  # beyond the parameters; with few, a wrong model still fits
    order: np.ndarray  # a history that shows many modes hides further ones
    min_significance: np.ndarray  # of any mode; a mode just above the noise suggests others just below it
    whiteness: np.ndarray  # 1 − the autocorrelation of the residuals
    drift: np.ndarray  # how far the signals move in the last third of the history, as a fraction of their range
    overlap: np.ndarray  # the line width over the distance to the nearest other pole
    damping: np.ndarray  # the rate over the magnitude of the pole
    column_count: np.ndarray  # 2 for an oscillation


def compute_mode_sizes(fit: VariableProjectionFit) -> np.ndarray:
    """Return about how far each mode moves the signal that it moves most."""
    return np.abs(fit.amplitudes).max(axis=1) * np.minimum(1, np.abs(fit.poles) * fit.samples.duration)


def _compute_pole_distances(fit: VariableProjectionFit, is_counted: np.ndarray | bool = True) -> np.ndarray:
    """Return the distance from each pole to the nearest other one that `is_counted`."""
    is_other = is_counted & ~np.eye(len(fit.poles), dtype=bool)
    return np.abs(fit.poles[:, None] - fit.poles).min(axis=1, where=is_other, initial=np.inf)


def _compute_shape_features(fit: VariableProjectionFit) -> np.ndarray:
    """Return the overlap, the damping and the column count of each mode: (3, modes)."""
    rates = np.abs(fit.poles.real)
    nearest = np.minimum(_compute_pole_distances(fit), np.abs(fit.poles)) + NOISE_FLOOR  # the level is a pole at 0
    overlaps = np.clip((rates + 1 / fit.samples.duration) / nearest, *OVERLAP_RANGE)
    return np.array([overlaps, np.maximum(rates / np.abs(fit.poles), MIN_DAMPING), 1 + fit.is_oscillating])


def compute_error_features(fit: VariableProjectionFit) -> list[ErrorFeatures]:
    """Return the features of each of the `Quantities`, with the two parts of a complex number on a new first axis."""
    duration = fit.samples.duration
    times = fit.samples.point_times
    end_time = times[-max(1, int(TRIMMED_FRACTION * len(times)))]
    end_index = min(np.searchsorted(fit.samples.times, end_time), len(fit.samples.times) - 1)
    fast_decay_prior = min(FAST_DECAY_PRIOR, MAX_HIDDEN_TO_NOISE * fit.noise_std.max())
    refits = [
        _solve_linearized(fit, slice(None)),
        _refit_without_start(fit),
        _solve_linearized(fit, slice(end_index)),
        _solve_linearized(fit, slice(None), SLOW_E_FOLDINGS / duration),
        _solve_linearized(fit, slice(None), FAST_E_FOLDINGS / duration, fast_decay_prior),
    ]
    # Signals with the same noise, such as two populations that sum to one, are not independent evidence.
    normalized = fit.residuals / np.sqrt(fit.residual_power)
    redundancy = max(1, np.square(normalized.T @ normalized).sum() / normalized.shape[1])

    late_values = fit.predict(np.linspace(2 / 3, 1, LATE_POINT_COUNT) * times[-1])
    fit_features = (
        np.clip(fit.degrees_of_freedom * min(len(fit.noise_std), MAX_COUNTED_SIGNALS), *SPARE_VALUE_RANGE),
        np.clip(fit.order, 1, MAX_COUNTED_ORDER),
        max(1, fit.compute_significances().min(initial=MAX_SIGNIFICANCE)),
        1 - fit.samples.noise.autocorrelation,
        np.clip(np.ptp(late_values, axis=0).max(), MIN_DRIFT, 1),
    )
    shapes = _compute_shape_features(fit)
    features = []
    for index, shape_features in enumerate([shapes, shapes[..., None], np.ones(3)]):
        values = np.array([[shifts[index], stds[index] * np.sqrt(redundancy)] for shifts, stds in refits])
        shifts, stds = np.stack([values.real, values.imag], axis=2).swapaxes(0, 1)
        refit_shift = np.linalg.norm([stds[0], shifts[1], shifts[2]], axis=0)
        errors = stds[0], refit_shift, np.linalg.norm([*shifts[3:], *stds[3:]], axis=0)
        features.append(ErrorFeatures(*np.broadcast_arrays(*errors, *fit_features, *shape_features)))
    return features


def evaluate_error_model(features: ErrorFeatures, model: PowerLaw) -> np.ndarray:
    """Return the half-width of the 90% interval: that of least squares, and `model` for what the fit leaves out."""
    return np.hypot(NORMAL_QUANTILE * features.standard_error, evaluate_power_law(features, model))


def compute_half_widths(
    fit: VariableProjectionFit,
    features: list[ErrorFeatures],
    mode_model: PowerLaw = MODE_ERROR_MODEL,
    level_model: PowerLaw = LEVEL_ERROR_MODEL,
) -> tuple[Quantities, np.ndarray]:
    """Return the half-widths of the 90% intervals, and the mask (modes,) of the resolved modes."""
    rate_errors, frequency_errors = evaluate_error_model(features[0], mode_model)
    radial_errors, tangential_errors = evaluate_error_model(features[1], mode_model)
    max_level_errors = NORMAL_QUANTILE * fit.samples.noise.level_std + np.abs(fit.coefficients[0])
    level_errors = np.minimum(evaluate_error_model(features[2], level_model)[0], max_level_errors)

    # The history fixes the slope of a decay that outlasts it. So its rate is as uncertain as the distance to the level.
    magnitudes = np.abs(fit.amplitudes)
    duration = fit.samples.duration
    remainders = np.exp(-np.hypot(np.minimum(fit.poles.real, 0), fit.poles.imag) * duration)
    distance_errors = (level_errors / (magnitudes + NOISE_FLOOR)).min(axis=1)
    rate_errors = np.maximum(rate_errors, np.abs(fit.poles) * remainders * distance_errors)

    line_widths = np.minimum(np.abs(fit.poles.real) + 1 / duration, np.abs(fit.poles))
    relative_errors = np.maximum(rate_errors, frequency_errors) / line_widths
    sizes = compute_mode_sizes(fit)
    lasting_fractions = (fit.poles.imag * duration > 2 * np.pi) * np.exp(-np.abs(fit.poles.real) * duration)
    max_errors = MAX_RELATIVE_ERROR + MAX_LASTING_ERROR * lasting_fractions
    is_resolved = (relative_errors < max_errors) & (radial_errors < magnitudes).any(axis=1)
    # Two overlapping lines can imitate one of another shape, such as a Gaussian.
    distances = _compute_pole_distances(fit, fit.is_oscillating)
    is_overlapping = fit.is_oscillating & (distances < -2 * fit.poles.real)
    is_resolved &= ~is_overlapping | (np.maximum(rate_errors, frequency_errors) < MAX_OVERLAP_ERROR * distances)
    # A large decay is listed if its interval excludes 0. So is a slow one that the refits agree on, to bound its rate.
    is_large_decay = (fit.poles.imag == 0) & (sizes > MIN_LARGE_SIZE)
    is_resolved |= is_large_decay & (rate_errors < -fit.poles.real)
    is_slow_decay = is_large_decay & (remainders > MIN_SLOW_REMAINDER)
    is_resolved |= is_slow_decay & (features[0].refit_shift[0] < -fit.poles.real)
    is_resolved &= (sizes > MIN_MODE_SIZE) & (sizes < MAX_MODE_SIZE)

    # The level shares the error of what is left of the modes at the end, and all of what is left of unresolved ones.
    level_errors = np.maximum(level_errors, (is_slow_decay * remainders) @ radial_errors)
    level_errors = np.maximum(level_errors, np.abs((~is_resolved * remainders) @ fit.amplitudes.real))
    last_times = np.linspace(1 - TRIMMED_FRACTION, 1, LATE_POINT_COUNT) * fit.samples.point_times[-1]
    unresolved_offsets = fit.predict(last_times, ~is_resolved).mean(axis=0) - fit.coefficients[0]
    level_errors = np.minimum(np.maximum(level_errors, np.abs(unresolved_offsets)), max_level_errors)
    radial_errors = np.maximum(radial_errors, np.outer(is_slow_decay * remainders, level_errors))
    return Quantities(
        rate_errors + 1j * frequency_errors, radial_errors + 1j * tangential_errors, level_errors
    ), is_resolved
