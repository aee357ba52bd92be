"""The fewest modes that explain a history, by stepwise selection on an information criterion.

A forecast can pool many fits, but a table of modes must come from one. It is built on ever longer prefixes of the
history, so a mode that a prefix resolves is kept. After each fit, the residuals are searched at full resolution for
a mode that is still missing.
"""

from operator import attrgetter

import numpy as np

from .noise import estimate_noise_std
from .noise_profile import choose_noise_profile, estimate_noise_profile
from .observations import Observations
from .realisation import compute_realisations
from .samples import UNAVERAGED_POINT_COUNT, NoiseModel, build_samples
from .variable_projection import (
    MAX_AUTOCORRELATION,
    MAX_RATE,
    MAX_SLOW_POLE,
    NOISE_FLOOR,
    VariableProjectionFit,
    compute_triangle,
    estimate_autocorrelation,
    optimize_poles,
)

MAX_PREFIX_RATIO = 8  # between the lengths of successive prefixes
START_COUNT = 2  # of the proposed sets of poles, the best are optimised
TRIAL_ITERATIONS = 5  # of the optimisation that decides whether a change is kept
LIFETIME_E_FOLDINGS = 3  # after a mode has fallen to the noise
MAX_ADDED_MODES = 12  # in each prefix
REAL_CANDIDATE_COUNT = 12
MIN_SEARCH_LENGTH = 8
REAL_CANDIDATES_PER_DECADE = 2  # at least, which matters for logarithmic times
DECAYS_PER_DECADE = (0.8, 1.5)  # of the proposed sets of decays
ADDED_E_FOLDINGS = ([0.1], [0.1, 2])  # over the history, of the decays that are proposed for a known level
SLOW_START_COUNT = 3
SLOW_ITERATIONS = 40  # such a start lies far along a narrow valley
SHORT_STEP_QUANTILE = 0.25  # of nonuniform steps; this one sets the highest frequency that is searched
MAX_GRID_REFINEMENT = 3  # that step counts as at least the mean step over this
MAX_PASS_COUNT = 5  # over one prefix at nonuniform times
MIN_NOISE_REDUCTION = 3  # by a pass, for another to follow
MAX_REWEIGHTING_COUNT = 2
MIN_REWEIGHTED_STD = 1e-6  # smaller residuals are a solver's error, and no measurement's noise
MAX_REWEIGHTED_AUTOCORRELATION = 0.5  # smoother residuals have too few independent values to show their profile
MIN_STRONG_SIGNIFICANCE = 10  # relative to the least that a mode must gain
MAX_PROFILE_CHANGE = 0.1  # the standard deviation of the log ratio of two profiles that give the same fit
NO_POLES = np.zeros(0, complex)

get_criterion = attrgetter("information_criterion")


def _compute_lifetimes(poles: np.ndarray, signal_to_noise: np.ndarray | float) -> np.ndarray:
    e_foldings = LIFETIME_E_FOLDINGS + np.log(np.maximum(signal_to_noise, 1))
    return e_foldings / np.maximum(-poles.real, NOISE_FLOOR)


def _refit(
    fit: VariableProjectionFit, observations: Observations, noise: NoiseModel, new_poles: np.ndarray
) -> VariableProjectionFit:
    """Return `fit` on new samples of `observations`, which resolve its poles and `new_poles`."""
    signal_to_noise = (np.abs(fit.amplitudes) / fit.noise_std).max(axis=1)
    lifetimes = np.append(_compute_lifetimes(fit.poles, signal_to_noise), _compute_lifetimes(new_poles, 1))
    samples = build_samples(observations, noise, np.append(fit.poles, new_poles), lifetimes)
    return VariableProjectionFit(fit.poles, samples)


def _choose_grid_step(times: np.ndarray) -> float:
    """Return the step of a uniform grid that resolves about as high a frequency as `times` do."""
    steps = np.diff(times)
    return max(np.quantile(steps, SHORT_STEP_QUANTILE, method="lower"), steps.mean() / MAX_GRID_REFINEMENT)


def _interpolate_signals(fit: VariableProjectionFit, observations: Observations) -> tuple[np.ndarray, float]:
    """Return the signals on a uniform grid, and its step. Only the residuals of `fit` are interpolated linearly."""
    times = observations.times
    if observations.is_uniform:
        return observations.values, 1.0
    step = _choose_grid_step(times)
    grid = step * np.arange(round(times[-1] / step) + 1)
    residuals = observations.values - fit.predict(times)
    return fit.predict(grid) + np.column_stack([np.interp(grid, times, column) for column in residuals.T]), step


def _propose_pole_sets(fit: VariableProjectionFit, observations: Observations) -> list[np.ndarray]:
    """Return ESPRIT's poles for block means of `observations`, and the poles of `fit` that are too fast for those."""
    signals, step = _interpolate_signals(fit, observations)
    block_size = -(-len(signals) // UNAVERAGED_POINT_COUNT)
    block_count = len(signals) // block_size
    block_means = signals[: block_count * block_size].reshape(block_count, block_size, -1).mean(axis=1)
    # ESPRIT assumes equal noise in all signals.
    block_means /= np.maximum(estimate_noise_std(block_means), fit.samples.noise.min_std)
    block_means /= np.abs(block_means).max() + NOISE_FLOOR
    try:
        realisations = compute_realisations(block_means[None], allow_growth=True)
    except np.linalg.LinAlgError:  # the search of the residuals finds the modes too, only more slowly
        return []
    fast_poles = fit.poles[np.abs(fit.poles) * step * block_size > 1] * step
    pole_sets = []
    for realisation in realisations:
        poles = realisation.poles[(realisation.poles.imag >= 0) & (realisation.poles.real > -MAX_RATE)]
        if block_size > 1:
            poles = np.append(poles[np.abs(poles) <= 1] / block_size, fast_poles)
        pole_sets.append(poles / step)
    return pole_sets


def _propose_decay_sets(fit: VariableProjectionFit) -> list[np.ndarray]:
    """Return the oscillations of `fit` with decays on all time scales, which no uniform grid of ESPRIT spans."""
    min_rate, max_rate = 1 / fit.samples.duration, 1 / fit.samples.point_times[:MIN_SEARCH_LENGTH].mean()
    decade_count = np.log10(max_rate / min_rate)
    max_count = min(MAX_ADDED_MODES, len(fit.samples.times) // 5)
    counts = {min(max_count, round(density * decade_count)) for density in DECAYS_PER_DECADE}
    oscillations = fit.poles[fit.poles.imag > np.abs(fit.poles.real)]
    return [np.append(oscillations, -np.geomspace(min_rate, max_rate, count)) for count in sorted(counts)]


def _propose_slow_sets(pole_sets: list[np.ndarray], fit: VariableProjectionFit) -> list[np.ndarray]:
    """Return `pole_sets`, which leave the level free, with a slow decay to the known level in place of their own."""
    duration = fit.samples.duration
    fast_sets = [poles[np.abs(poles) * duration > MAX_SLOW_POLE] for poles in pole_sets]
    return [np.append(poles, -np.array(added) / duration) for poles in fast_sets for added in ADDED_E_FOLDINGS]


def _select_starts(
    pole_sets: list[np.ndarray], fit: VariableProjectionFit, count: int = START_COUNT
) -> list[VariableProjectionFit]:
    """Return the best fits that `pole_sets` give on the samples of `fit`."""
    return sorted((VariableProjectionFit(poles, fit.samples) for poles in pole_sets), key=get_criterion)[:count]


def _prune_modes(fit: VariableProjectionFit) -> VariableProjectionFit:
    """Remove modes, and stop slow oscillations, for as long as that lowers the information criterion."""
    while fit.order:
        significances = fit.compute_significances()
        ranking = np.argsort(significances)
        weak_count = np.count_nonzero(significances < fit.column_penalty)
        removals = [ranking[:count] for count in sorted({weak_count, weak_count // 2} - {0, 1}, reverse=True)]
        removals += [*fit.further_slow_modes, *ranking[:2]]
        pole_sets = [np.delete(fit.poles, indices) for indices in removals]
        phases = np.where(fit.is_oscillating, fit.poles.imag / fit.pole_scales[: len(fit.poles)], np.inf)
        if phases.min() < 1:
            pole_sets.append(np.where(phases == phases.min(), fit.poles.real, fit.poles))
        for poles in pole_sets:
            reduced = optimize_poles(VariableProjectionFit(poles, fit.samples), TRIAL_ITERATIONS)
            if reduced.information_criterion <= fit.information_criterion:
                fit = reduced
                break
        else:
            break
    return optimize_poles(fit)


def _compute_periodogram(observations: Observations) -> tuple[np.ndarray, float]:
    """Return the periodogram of `observations`, summed over the signals, and its step in frequency."""
    times, values = observations.times, observations.values
    step, oversampling, gridded = 1.0, 1, values
    if not observations.is_uniform:
        # Each point moves to the nearest node of a finer grid, which changes its phase by at most π/4.
        oversampling = 2
        step = _choose_grid_step(times) / oversampling
        nodes = np.rint(times / step).astype(int)
        gridded = np.column_stack([np.bincount(nodes, column) for column in values.T])
    padded_length = 2 ** int(np.ceil(np.log2(1.5 * len(gridded))))
    transform = np.fft.rfft(gridded, padded_length, axis=0)[: padded_length // (2 * oversampling) + 1]
    return np.square(np.abs(transform)).sum(axis=1) / len(values), 2 * np.pi / (padded_length * step)


def _find_spectral_peak(times: np.ndarray, residuals: np.ndarray, noise: NoiseModel) -> tuple[complex, float]:
    """Return the pole at the highest periodogram peak of any prefix of `residuals`, and its gain in log likelihood."""
    innovations = residuals.copy()
    innovations[1:] -= noise.autocorrelation * residuals[:-1]
    innovations /= np.sqrt(np.mean(innovations**2, axis=0)) + noise.min_std
    best_pole, best_gain = 0j, 0.0
    length = len(residuals)
    while length >= MIN_SEARCH_LENGTH:
        periodogram, frequency_step = _compute_periodogram(Observations(times[:length], innovations[:length]))
        duration = times[length - 1] * length / (length - 1)
        index = 1 + int(np.argmax(periodogram[1:-1]))
        if periodogram[index] > best_gain:
            best_pole, best_gain = -1 / duration + 1j * index * frequency_step, periodogram[index]
        length = int(np.searchsorted(times, duration / 3))
    return best_pole, best_gain


def _find_real_pole(fit: VariableProjectionFit) -> tuple[complex, float]:
    """Return the decay that best fits the residuals of `fit` if its poles may shift, and its gain in log likelihood."""
    min_rate, max_rate = 0.3 / fit.samples.duration, 2 / fit.samples.point_times[1]
    count = max(REAL_CANDIDATE_COUNT, int(REAL_CANDIDATES_PER_DECADE * np.log10(max_rate / min_rate)))
    poles = -np.geomspace(min_rate, max_rate, count)
    size = 1 + fit.order
    candidates = fit.samples.whiten(fit.samples.evaluate_modes(poles))
    columns = np.hstack(
        [fit.columns[:, :size], fit.compute_derivative_columns(), candidates, fit.residuals / fit.noise_std]
    )
    remainder = compute_triangle(columns)[size + fit.order :, size + fit.order :]
    candidates, residuals = np.split(remainder, [len(poles)], axis=1)
    gains = np.square(candidates.T @ residuals).sum(axis=1) / (np.square(candidates).sum(axis=0) + fit.ridge**2) / 2
    return poles[np.argmax(gains)], gains.max()


def _update_noise(fit: VariableProjectionFit, residuals: np.ndarray, noise: NoiseModel) -> NoiseModel:
    # The fit absorbs part of the noise, and the smooth part above all, so the residuals understate its autocorrelation.
    bias_factor = 1 + 2 * (2 * fit.order + 1) / len(residuals)
    autocorrelation = min(MAX_AUTOCORRELATION, bias_factor * estimate_autocorrelation(residuals, noise).mean())
    return noise._replace(std=fit.noise_std, autocorrelation=autocorrelation)


def _add_missing_modes(fit: VariableProjectionFit, observations: Observations) -> VariableProjectionFit:
    """Add modes to `fit` until none is left in its residuals at full resolution, and estimate the noise from those."""
    times = observations.times
    noise = fit.samples.noise
    for _ in range(MAX_ADDED_MODES):
        residuals = (observations.values - fit.predict(times)) / noise.profile[: len(times), None]
        noise = _update_noise(fit, residuals, noise)
        peak_pole, peak_gain = _find_spectral_peak(times, residuals, noise)
        new_poles = [peak_pole] if peak_gain > fit.column_penalty + np.log(len(times)) / 2 else []
        fit = optimize_poles(_refit(fit, observations, noise, np.array(new_poles)), TRIAL_ITERATIONS)
        real_pole, real_gain = _find_real_pole(fit)
        if real_gain > fit.column_penalty / 2:
            new_poles.append(real_pole)
        trials = [optimize_poles(VariableProjectionFit(np.append(fit.poles, pole), fit.samples)) for pole in new_poles]
        best = min([fit, *trials], key=get_criterion)
        if best is fit:
            break
        fit = best
    return fit


def _improve_fit(fit: VariableProjectionFit, observations: Observations) -> VariableProjectionFit:
    """Return the best fit of `observations` that starts from `fit` or from ESPRIT's poles."""
    # At nonuniform times ESPRIT sees the error of the interpolation, which falls as the fit improves.
    for _ in range(1 if observations.is_uniform else MAX_PASS_COUNT):
        noise = fit.samples.noise
        if not observations.is_uniform:
            noise = noise._replace(autocorrelation=0)  # which a poor earlier fit overstates
        fit = _refit(fit, observations, noise, NO_POLES)
        pole_sets = _propose_pole_sets(fit, observations)
        starts = [fit, *_select_starts(pole_sets, fit)]
        if not observations.is_uniform:
            starts += _select_starts(_propose_decay_sets(fit), fit)
        fits = [optimize_poles(start, TRIAL_ITERATIONS) for start in starts]
        if fit.samples.level_weight:
            starts = _select_starts(_propose_slow_sets(pole_sets, fit), fit, SLOW_START_COUNT)
            fits += [optimize_poles(start, SLOW_ITERATIONS) for start in starts]
        fit = min(fits, key=get_criterion)
        fit = _add_missing_modes(_prune_modes(fit), observations)
        if (MIN_NOISE_REDUCTION * fit.noise_std > noise.std).all():
            break
    return fit


def _fit_prefixes(observations: Observations, noise: NoiseModel) -> VariableProjectionFit:
    """Return the best fit of `observations`, built on ever longer prefixes."""
    point_count = len(observations.times)
    first_length = min(point_count, UNAVERAGED_POINT_COUNT)
    prefix_count = 1 + int(np.ceil(np.log(point_count / first_length) / np.log(MAX_PREFIX_RATIO)))
    lengths = np.geomspace(first_length, point_count, prefix_count).round().astype(int)
    prefixes = [observations.select_rows(slice(length)) for length in lengths]
    fit = VariableProjectionFit(NO_POLES, build_samples(prefixes[0], noise, NO_POLES, np.zeros(0)))
    for prefix in prefixes:
        fit = _improve_fit(fit, prefix)
    return _prune_modes(fit)


def select_modes(
    observations: Observations, min_std: np.ndarray, level_std: np.ndarray | float = np.inf
) -> VariableProjectionFit:
    """Return the best fit of `observations`, whose signals have a range of 1 and noise of at least `min_std`.

    A finite `level_std` (signals,) says that the final level is 0 with that standard deviation. The relative noise at
    each point that the fit has used is `fit.samples.noise.profile`.
    """
    times, values = observations.times, observations.values
    profile = observations.profile
    if profile is None:
        profile = estimate_noise_profile(values) if observations.is_uniform else np.ones(len(times))
    std = estimate_noise_std(values[:UNAVERAGED_POINT_COUNT]) / profile[0]
    fit = _fit_prefixes(observations, NoiseModel(std, profile, min_std, level_std))
    for index in range(MAX_REWEIGHTING_COUNT):
        noise = fit.samples.noise
        noise_std = fit.noise_std.min() * noise.profile.max()
        if noise_std < MIN_REWEIGHTED_STD or noise.autocorrelation > MAX_REWEIGHTED_AUTOCORRELATION:
            break
        # Until there is a profile, weak modes may have absorbed the noise where it is largest.
        is_unweighted = index == 0 and observations.profile is None
        is_strong = fit.compute_significances() > is_unweighted * MIN_STRONG_SIGNIFICANCE * fit.column_penalty
        model = VariableProjectionFit(fit.poles[is_strong | (fit.poles.imag == 0)], fit.samples).predict(times)
        profiles = [profile] if observations.is_uniform else [profile, estimate_noise_profile(values - model)]
        new_profile = choose_noise_profile(model, values - model, profiles)
        if np.log(new_profile / noise.profile).std() < MAX_PROFILE_CHANGE:
            break
        std = np.sqrt(np.mean(np.square((values - model) / new_profile[:, None]), axis=0))
        fit = optimize_poles(_refit(fit, observations, noise._replace(std=std, profile=new_profile), NO_POLES))
        fit = _prune_modes(_improve_fit(_prune_modes(fit), observations))
    return fit
