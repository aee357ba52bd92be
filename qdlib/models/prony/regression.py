"""Bayesian linear regression of a history on the modes of given poles.

It gives each mode's amplitude, and the evidence (marginal likelihood) of the poles; see MacKay, Neural Comput. 4, 415
(1992). The columns of the design matrix are a constant, the modes, their derivatives with respect to the poles, and
fast decays that absorb the initial transient. All signals share the columns, and each has its own coefficients and
noise. The priors are standard deviations, for signals of order one.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .decimation import compute_log_modes

LEVEL_PRIOR = 0.5
AMPLITUDE_PRIOR = 1.5  # until a first fit has estimated each amplitude
TRANSIENT_PRIOR = 0.1
SLOW_DECAY_PRIOR = 1.0  # for a decay that is slower than the history
POLE_PRIOR = 0.2  # of a pole's shift, relative to its decay rate
JOINT_POLE_PRIOR = 2e-4  # the same for several signals, which must not shift a shared pole independently
MIN_POLE_PRIOR_RATE = 0.3  # in e-foldings over the history; a slower pole has the prior of this one
MAX_DRIFT_RATE = 0.02  # in e-foldings over the history; a slower pole is a linear drift
MAX_RATE = 3.0  # per block, or per first step if that is shorter; a faster mode decays before it is sampled
TRANSIENT_COUNT = 6
TRANSIENT_E_FOLDINGS = 1.5  # of the slowest transient over the skipped points
NOISE_GRID = np.geomspace(1e-13, 1, 80)  # the standard deviations over which the evidence is maximised
MIN_AUTOCORRELATION = 0.1  # residuals with more are refitted with first-order autoregressive, or AR(1), noise
AUTOCORRELATION_BIAS = 0.3  # the fit absorbs about this much of the noise's autocorrelation
MAX_AUTOCORRELATION = 0.95


class RegressionData(NamedTuple):
    """The `values` (points, signals) at `times`, which are in blocks from the first."""

    times: np.ndarray
    values: np.ndarray
    weights: np.ndarray | None = None  # (points,); inversely proportional to the noise
    level_std: float | None = None  # if the final level is known to be 0, the error of that knowledge

    @property
    def duration(self) -> float:
        return self.times[-1] + 1

    @property
    def max_rate(self) -> float:
        return MAX_RATE / min(1, self.times[1])

    def weight_rows(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `design` matrix and the values, scaled so that all rows have the same noise."""
        if self.weights is None:
            return design, self.values
        return design * self.weights[:, None], self.values * self.weights[:, None]


class Posterior(NamedTuple):
    """The coefficients of signal j have the mean `mean[:, j]`, and the variances `variances[:, j]` along `axes`."""

    log_evidence: np.ndarray  # (signals,)
    noise_std: np.ndarray  # (signals,)
    mean: np.ndarray  # (columns, signals)
    axes: np.ndarray  # (columns, columns)
    variances: np.ndarray  # (columns, signals)


class RegressionFit(NamedTuple):
    poles: np.ndarray
    transient_rates: np.ndarray
    posterior: Posterior

    @property
    def log_evidence(self) -> float:
        """The mean over the signals, less one for each pole, since the poles came from the same data."""
        return self.posterior.log_evidence.mean() - len(self.poles)


def _evaluate_modes(poles: np.ndarray, times: np.ndarray, block_size: int) -> np.ndarray:
    """Return the modes (times, poles), phased so that the real parts of a conjugate pair are a cosine and a sine."""
    return np.exp(compute_log_modes(poles, times, block_size)) * np.where(poles.imag < 0, 1j, 1)


def build_design_matrix(
    poles: np.ndarray, transient_rates: np.ndarray, times: np.ndarray, block_size: int = 1
) -> np.ndarray:
    """Return the columns (times, columns): the constant, the modes, their derivatives and the transients."""
    modes = _evaluate_modes(poles, times, block_size)
    log_derivatives = times[:, None] - (1 - 1 / block_size**2) * poles / 12  # of `compute_log_modes`
    transients = np.exp(-np.outer(times, transient_rates))
    return np.hstack([np.ones((len(times), 1)), modes.real, (modes * log_derivatives).real, transients])


def whiten_rows(rows: np.ndarray, autocorrelation: float) -> np.ndarray:
    """Filter `rows` (points, columns) so that AR(1) noise with this `autocorrelation` becomes white."""
    return np.vstack([np.sqrt(1 - autocorrelation**2) * rows[:1], rows[1:] - autocorrelation * rows[:-1]])


def _compute_posterior(design: np.ndarray, signals: np.ndarray, prior: np.ndarray) -> Posterior:
    """Solve signals = design @ coefficients + white noise, with the noise level that maximises the evidence."""
    left, singular_values, right = np.linalg.svd(design * prior, full_matrices=len(signals) < len(prior))
    rank = len(singular_values)
    projections = left.T @ signals
    noise_stds = NOISE_GRID[:, None]
    marginal_variances = singular_values**2 + noise_stds**2

    # Twice the negative log evidence, inside the span of the columns and outside it.
    inside = np.log(marginal_variances).sum(axis=1, keepdims=True) + (1 / marginal_variances) @ projections**2
    residual_power = np.sum((signals - left @ projections) ** 2, axis=0)
    outside = residual_power / noise_stds**2 + 2 * (len(signals) - rank) * np.log(noise_stds)
    log_evidence = -(inside + outside) / 2

    # Take the largest noise level within one standard deviation of the optimum.
    is_plausible = log_evidence > log_evidence.max(axis=0) - 0.5
    noise_index = len(NOISE_GRID) - 1 - np.argmax(is_plausible[::-1], axis=0)
    chosen_variances = marginal_variances[noise_index].T

    axes = prior[:, None] * right.T
    variances = np.ones((len(right), signals.shape[1]))
    variances[:rank] = NOISE_GRID[noise_index] ** 2 / chosen_variances
    mean = axes[:, :rank] @ (singular_values[:, None] * projections / chosen_variances)
    return Posterior(log_evidence.max(axis=0), NOISE_GRID[noise_index], mean, axes, variances)


def _select_noise_model(design: np.ndarray, signals: np.ndarray, prior: np.ndarray) -> Posterior:
    """Return the posterior under white noise or under AR(1) noise, whichever has more evidence."""
    white = _compute_posterior(design, signals, prior)
    residuals = (signals - design @ white.mean) / white.noise_std
    autocovariance = np.vdot(residuals[1:], residuals[:-1])
    power = np.vdot(residuals, residuals)
    if autocovariance <= MIN_AUTOCORRELATION * power:
        return white
    autocorrelation = min(MAX_AUTOCORRELATION, autocovariance / power + AUTOCORRELATION_BIAS)
    correlated = _compute_posterior(whiten_rows(design, autocorrelation), whiten_rows(signals, autocorrelation), prior)
    log_jacobian = np.log(1 - autocorrelation**2) / 2
    correlated = correlated._replace(log_evidence=correlated.log_evidence + log_jacobian)
    return max(white, correlated, key=lambda posterior: posterior.log_evidence.sum())


@cache
def choose_transient_rates(skipped_count: int) -> np.ndarray:
    """Return the rates of decays that can absorb any transient in the first `skipped_count` points."""
    if not skipped_count:
        return np.zeros(0)
    return np.geomspace(TRANSIENT_E_FOLDINGS / skipped_count, MAX_RATE, TRANSIENT_COUNT)


def _get_transient_priors(rates: np.ndarray, duration: float, level_prior: float) -> np.ndarray:
    """A decay that is slower than the history may be as large as the remaining distance to the final level."""
    return np.where(rates * duration < 1, max(SLOW_DECAY_PRIOR, level_prior), TRANSIENT_PRIOR)


def fit_amplitudes(poles: np.ndarray, transient_rates: np.ndarray, data: RegressionData) -> RegressionFit:
    """Fit `data` with fixed poles and a broad prior. The fit has no derivative columns."""
    poles = poles[poles.real > -data.max_rate]
    times = data.times
    transients = np.exp(-np.outer(times, transient_rates))
    design = np.hstack([np.ones((len(times), 1)), _evaluate_modes(poles, times, 1).real, transients])
    transient_priors = _get_transient_priors(transient_rates, data.duration, 0)
    prior = np.concatenate(
        [[data.level_std or AMPLITUDE_PRIOR], np.full(len(poles), AMPLITUDE_PRIOR), transient_priors]
    )
    return RegressionFit(poles, transient_rates, _compute_posterior(*data.weight_rows(design), prior))


def refine_fit(initial: RegressionFit, data: RegressionData) -> RegressionFit:
    """Refit with the `initial` amplitudes as priors (empirical Bayes), and let each pole shift in proportion."""
    duration = data.duration
    poles, transient_rates = initial.poles, initial.transient_rates
    power = np.mean(initial.posterior.mean**2, axis=1)
    is_same_mode = (poles[:, None] == poles) | (poles[:, None] == poles.conj())
    amplitude_priors = np.sqrt(is_same_mode @ power[1 : 1 + len(poles)])

    pole_prior = POLE_PRIOR if data.values.shape[1] == 1 else JOINT_POLE_PRIOR
    is_drift = np.abs(poles) < MAX_DRIFT_RATE / duration
    rates = np.abs(poles.real) + MIN_POLE_PRIOR_RATE / duration
    derivative_priors = amplitude_priors * pole_prior * rates + is_drift / duration

    level_prior = data.level_std or max(LEVEL_PRIOR, np.sqrt(power[0]))
    transient_priors = _get_transient_priors(transient_rates, duration, level_prior)
    prior = np.concatenate([[level_prior], amplitude_priors, derivative_priors, transient_priors])
    design = build_design_matrix(poles, transient_rates, data.times)
    return RegressionFit(poles, transient_rates, _select_noise_model(*data.weight_rows(design), prior))


def update_poles(fit: RegressionFit, duration: float) -> np.ndarray:
    """Return the poles after the Gauss-Newton step that the fitted derivatives give. A stable pole stays stable."""
    poles = fit.poles
    conjugate_index = np.argmin(np.abs(poles[:, None] - poles.conj()), axis=1)
    is_paired = (poles[conjugate_index] == poles.conj()) & (poles.imag != 0)

    def to_complex(coefficients: np.ndarray) -> np.ndarray:
        """Combine the coefficients of each conjugate pair into one complex amplitude, up to a common phase."""
        return coefficients - 1j * is_paired[:, None] * coefficients[conjugate_index]

    amplitudes, derivatives = map(to_complex, np.split(fit.posterior.mean[1 : 2 * len(poles) + 1], 2))
    power = np.sum(np.abs(amplitudes) ** 2, axis=1) + NOISE_GRID[0] ** 2
    step = np.sum(derivatives * amplitudes.conj(), axis=1) / power
    step = np.where(is_paired & (poles.imag < 0), step[conjugate_index].conj(), step)
    trust_radius = (np.abs(poles.real) + 1 / duration) / 2
    updated = poles + step / np.maximum(1, np.abs(step) / trust_radius)
    return np.where(poles.real > 0, updated, np.minimum(updated.real, 0) + 1j * updated.imag)
