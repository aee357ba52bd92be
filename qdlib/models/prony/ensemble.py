"""Two ensembles of candidate models of one history.

`StateSpaceEnsemble` propagates each realisation from the last point, and takes the median. With several trajectories,
it can hold more modes than the history has points. `BayesianModelAverage` regresses the whole history on the poles of
each realisation, and weights the fits by their evidence. It is the more accurate under noise.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .decimation import stack_trajectories, unstack_trajectories
from .histories import Prefix
from .realisation import Realisation, compute_realisations
from .regression import (
    LEVEL_PRIOR,
    RegressionData,
    RegressionFit,
    build_design_matrix,
    choose_transient_rates,
    fit_amplitudes,
    refine_fit,
    update_poles,
)

EVIDENCE_SCALE = 20  # every model is misspecified, so a log evidence above this is tempered
MAX_TEMPERED_POINTS = 100  # the evidence from further points is not tempered
ZERO_LEVEL_PRIOR_ODDS = 0.3  # that a signal decays to exactly zero
MIN_WEIGHT = 1e-3
REFINED_FIT_COUNT = 8  # the best of the initial fits
MAX_GAUSS_NEWTON_STEPS = 12  # for a long history, whose noise biases the slowest poles
CHUNK_LENGTH = 4096  # rows of a design matrix held at once
UNRESOLVED_RATES = np.array([0.05, 0.2, 0.6])  # in e-foldings over the history, which is too short to resolve them

Proposal = tuple[np.ndarray, int]  # poles, and the number of initial blocks that are left to the transient

get_log_evidence = attrgetter("log_evidence")


class PredictiveMoments(NamedTuple):
    """A forecast, and the variance that its own models give it. Both are (trajectories, times, signals)."""

    mean: np.ndarray
    variance: np.ndarray


def _pool_predictions(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median of `means` (models, times, signals) by `weights` (models, signals), and its variance."""
    weights = weights[:, None]
    order = np.argsort(means, axis=0)
    cumulative_weights = np.cumsum(np.take_along_axis(weights, order, axis=0), axis=0)
    median_rank = np.argmax(cumulative_weights >= 0.5, axis=0)
    median_model = np.take_along_axis(order, median_rank[None], axis=0)
    median = np.take_along_axis(means, median_model, axis=0)[0]
    return median, np.sum(weights * (variances + (means - median) ** 2), axis=0)


def _compute_softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)


class StateSpaceEnsemble:
    """The median of `realisations` of `signals` (trajectories, points, signals)."""

    def __init__(self, signals: np.ndarray, realisations: list[Realisation]) -> None:
        self.last_point = signals[:, -1:]
        self.realisations = realisations

    def predict(self, lead_times: np.ndarray, block_size: int) -> PredictiveMoments:
        """Predict the signals `lead_times` blocks after the last."""
        no_change = np.zeros((len(self.last_point), len(lead_times), self.last_point.shape[2]))
        changes = np.array([each.predict_change(lead_times, block_size) for each in self.realisations] or [no_change])
        median = np.median(changes, axis=0)
        return PredictiveMoments(self.last_point + median, np.median((changes - median) ** 2, axis=0))


def _compute_temperature(fits: list[RegressionFit], point_count: int) -> float:
    max_log_evidence = max(0, *map(get_log_evidence, fits))
    return 1 + max_log_evidence * min(1, MAX_TEMPERED_POINTS / point_count) / EVIDENCE_SCALE


def _propose_poles(prefix: Prefix, realisations: list[Realisation]) -> list[Proposal]:
    """Propose a constant, one slow decay, the poles of `realisations`, and those that `prefix` brings."""
    slow_pole = np.array([-1 / prefix.data.duration], complex)
    proposals = [(np.zeros(0, complex), 0), (slow_pole, 0)]
    proposals += [(realisation.poles, realisation.skipped_count) for realisation in realisations]
    if prefix.data.level_std:
        stacked = stack_trajectories(prefix.block_means)[None]
        proposals += [(each.poles, each.skipped_count) for each in compute_realisations(stacked, False, False)]
    if prefix.poles is not None:
        skipped_counts = {0, *(realisation.skipped_count for realisation in realisations)}
        proposals += [(prefix.poles, skipped_count) for skipped_count in sorted(skipped_counts)]
    return proposals


def _fit_candidates(data: RegressionData, proposals: list[Proposal]) -> list[RegressionFit]:
    """Fit `data` by each of `proposals`, and improve the best."""
    point_count = len(data.times)
    initial_fits = [fit_amplitudes(poles, choose_transient_rates(skipped), data) for poles, skipped in proposals]
    fits = [refine_fit(fit, data) for fit in sorted(initial_fits, key=get_log_evidence)[-REFINED_FIT_COUNT:]]

    best = max(fits, key=get_log_evidence)
    if not len(best.poles) or (point_count <= MAX_TEMPERED_POINTS and not data.level_std):
        return fits
    for _ in range(MAX_GAUSS_NEWTON_STEPS):
        fit = refine_fit(fit_amplitudes(update_poles(best, data.duration), best.transient_rates, data), data)
        fits.append(fit)
        if fit.log_evidence < best.log_evidence + _compute_temperature(fits, point_count) or not len(fit.poles):
            break
        best = fit
    return fits


class BayesianModelAverage:
    """Regressions of the data of `prefix` on the poles of `realisations`, weighted by tempered evidence.

    Unless the final level is known, each fit enters twice: with a free level, and with the level at `zero_level`
    (signals,), which is where each signal's true zero lies in these units.
    """

    def __init__(self, prefix: Prefix, realisations: list[Realisation], zero_level: np.ndarray) -> None:
        self.prefix = prefix
        self.fits = _fit_candidates(prefix.data, _propose_poles(prefix, realisations))
        temperature = _compute_temperature(self.fits, len(prefix.data.times))
        log_evidence = np.array([[fit.log_evidence] for fit in self.fits])
        posteriors = [fit.posterior for fit in self.fits]
        self.levels = np.array([posterior.mean[0] for posterior in posteriors]) - zero_level
        self.level_variances = np.array([posterior.axes[0] ** 2 @ posterior.variances for posterior in posteriors])

        # The odds of a level of exactly zero are the Savage-Dickey density ratio, whose misfit is tempered too.
        log_odds = np.log(ZERO_LEVEL_PRIOR_ODDS * LEVEL_PRIOR / np.sqrt(self.level_variances))
        log_odds -= self.levels**2 / self.level_variances / 2 / temperature
        if prefix.data.level_std:
            log_odds[:] = -np.inf
        free_logits = np.broadcast_to(log_evidence / temperature, log_odds.shape)
        weights = _compute_softmax(np.vstack([free_logits, free_logits + log_odds]))
        self.free_level_weights, self.zero_level_weights = np.split(weights, 2)

    def predict(self, lead_times: np.ndarray, block_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance (times, signals) of the signals `lead_times` blocks after the last."""
        members = []
        total_weights = self.free_level_weights + self.zero_level_weights
        for index in np.flatnonzero(total_weights.max(axis=1) > MIN_WEIGHT):
            poles, transient_rates, posterior = self.fits[index]
            design = self._build_design_matrix(poles, transient_rates, lead_times, block_size)
            loadings = design @ posterior.axes
            mean = design @ posterior.mean
            variance = loadings**2 @ posterior.variances
            members.append((self.free_level_weights[index], mean, variance))
            if self.zero_level_weights[index].max() > MIN_WEIGHT:
                # Condition the Gaussian prediction on a level of zero.
                gain = (loadings * posterior.axes[0]) @ posterior.variances / self.level_variances[index]
                conditional_mean = mean - gain * self.levels[index]
                conditional_variance = np.maximum(variance - gain**2 * self.level_variances[index], 0)
                members.append((self.zero_level_weights[index], conditional_mean, conditional_variance))
        weights, means, variances = (np.array(part) for part in zip(*members, strict=True))
        return _pool_predictions(weights / weights.sum(axis=0), means, variances)

    def _build_design_matrix(
        self, poles: np.ndarray, transient_rates: np.ndarray, lead_times: np.ndarray, block_size: int
    ) -> np.ndarray:
        averaged_count = block_size if self.prefix.is_averaged else 1
        return build_design_matrix(poles, transient_rates, self.prefix.end_time + lead_times, averaged_count)

    def reconstruct(self, times: np.ndarray, block_size: int) -> np.ndarray:
        """Return the best fit (times, signals) at `times` blocks after the first."""
        poles, transient_rates, posterior = max(self.fits, key=get_log_evidence)
        chunks = np.array_split(times, 1 + len(times) // CHUNK_LENGTH)
        return np.vstack([build_design_matrix(poles, transient_rates, t, block_size) @ posterior.mean for t in chunks])

    def predict_with_slow_decays(self, lead_times: np.ndarray, block_size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance of the best fit, extended by decays that are slower than the history."""
        best = max(self.fits, key=get_log_evidence)
        data = self.prefix.data
        rates = np.concatenate([best.transient_rates, UNRESOLVED_RATES / data.duration])
        poles, rates, posterior = refine_fit(fit_amplitudes(best.poles, rates, data), data)
        design = self._build_design_matrix(poles, rates, lead_times, block_size)
        return design @ posterior.mean, (design @ posterior.axes) ** 2 @ posterior.variances


class EnsemblePair:
    """Both ensembles for the `prefix` of the history of one system."""

    def __init__(self, prefix: Prefix, zero_level: np.ndarray, allow_growth: bool) -> None:
        signals = prefix.block_means
        self.trajectory_count, self.block_count, _ = signals.shape
        realisations = compute_realisations(signals, allow_growth)
        self.has_growth = any((realisation.poles.real > 0).any() for realisation in realisations)
        self.state_space = StateSpaceEnsemble(signals, realisations)

        # To the regression, further trajectories are further signals with the same poles.
        if self.trajectory_count > 1:
            realisations = compute_realisations(stack_trajectories(signals)[None], allow_growth)
        self.model_average = BayesianModelAverage(prefix, realisations, np.tile(zero_level, self.trajectory_count))

    def _unstack_trajectories(self, moments: tuple[np.ndarray, np.ndarray]) -> PredictiveMoments:
        return PredictiveMoments(*(unstack_trajectories(moment, self.trajectory_count) for moment in moments))

    def predict(self, lead_times: np.ndarray, block_size: int) -> tuple[PredictiveMoments, PredictiveMoments]:
        """Return the predictions of the model average and of the state-space ensemble."""
        model_average = self._unstack_trajectories(self.model_average.predict(lead_times, block_size))
        return model_average, self.state_space.predict(lead_times, block_size)

    def predict_mean(self, lead_times: np.ndarray, block_size: int, state_space_weight: float) -> np.ndarray:
        """Return the weighted mean (trajectories, times, signals) of the two predictions."""
        mean = self._unstack_trajectories(self.model_average.predict(lead_times, block_size)).mean
        if not state_space_weight:
            return mean
        state_space_mean = self.state_space.predict(lead_times, block_size).mean
        return (1 - state_space_weight) * mean + state_space_weight * state_space_mean

    def predict_with_slow_decays(self, lead_times: np.ndarray, block_size: int) -> PredictiveMoments:
        return self._unstack_trajectories(self.model_average.predict_with_slow_decays(lead_times, block_size))
