"""Prediction intervals by normalized split conformal prediction, calibrated on whole trajectories.

A *calibration model* is trained without some trajectories, and forecasts them. The interval is a quantile of its
errors at each lead time, scaled by the *difficulty* of the history at hand. That grows with the *deviation* of the
forecast from the interpolant of the training trajectories (local_interpolation.py), which needs no true future. So the
interval follows the errors of the final model even where they differ from those of the calibration model.

All arrays of errors and deviations are absolute values of shape (n, steps, signals), in standardized units.

References
----------
A. N. Angelopoulos and S. Bates, "A gentle introduction to conformal prediction and distribution-free uncertainty
quantification", arXiv:2107.07511.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from .local_interpolation import estimate_excess_noise
from .ood_detection import ForecastBatch, OodDetector
from .rollout_validation import MAX_VALIDATION_STEPS, MAX_VALIDATION_TRAJECTORIES, VALIDATION_FRACTION, ForecastFunction
from .windows import add_noise

COVERAGE = 0.9
MIN_CALIBRATION_COUNT = 9  # the largest of n errors exceeds a new one with probability n / (n + 1)
NOISE_LEVELS_PER_DECADE = 4  # histories of about the same noise share a calibration
ROUNDOFF = 1e-14  # the smallest half-width and reference deviation


class Calibration(NamedTuple):
    """The `parameters` of the calibration model, and the `rows` of the training set that it was not trained on."""

    rows: np.ndarray
    parameters: Any


def select_calibration_rows(trajectory_count: int, seed: int) -> np.ndarray:
    """Return a random fifth of the rows, or up to half of them if a fifth is too few for the quantile."""
    count = min(round(VALIDATION_FRACTION * trajectory_count), MAX_VALIDATION_TRAJECTORIES)
    count = max(count, min(MIN_CALIBRATION_COUNT, trajectory_count // 2))
    return np.sort(np.random.default_rng(seed).permutation(trajectory_count)[:count])


def _round_noise_level(noise_std: np.ndarray) -> np.ndarray:
    """Round `noise_std` to a logarithmic grid. Zero stays zero."""
    with np.errstate(divide="ignore"):
        return 10 ** (np.round(NOISE_LEVELS_PER_DECADE * np.log10(noise_std)) / NOISE_LEVELS_PER_DECADE)


def _replace_nan(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(scores), np.inf, scores)  # only a diverged forecast gives NaN


def _compute_running_max(values: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(_replace_nan(values), axis=-2)


def _compute_conformal_quantile(scores: np.ndarray, axis: int | tuple[int, ...] = 0) -> np.ndarray:
    """Return the quantile that covers the score of a new trajectory. The first axis counts the n trajectories."""
    level = min(1, COVERAGE * (len(scores) + 1) / len(scores))
    return np.quantile(_replace_nan(scores), level, axis=axis, method="inverted_cdf")


class ConformalBand(NamedTuple):
    """The half-width of the interval as a function of a forecast's deviations."""

    reference_deviations: np.ndarray  # (steps, signals)
    unit_half_widths: np.ndarray  # (steps, signals), at a difficulty of 1

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def fit(cls, errors: np.ndarray, deviations: np.ndarray) -> Self:
        """Return the band that covers COVERAGE of the calibration model's `errors`, for each signal."""
        reference = np.maximum(_compute_conformal_quantile(_compute_running_max(deviations)), ROUNDOFF)
        quantiles = _compute_conformal_quantile(errors / _compute_difficulty(deviations, reference))
        band = cls(reference, np.maximum(quantiles, ROUNDOFF))
        # A band that never narrows covers more than these quantiles do, so it is scaled back.
        scores = errors / band.compute_half_widths(deviations, errors.shape[1])
        factors = _compute_conformal_quantile(scores, axis=(0, 1))
        return cls(reference, np.maximum(factors * quantiles, ROUNDOFF))

    @np.errstate(over="ignore", invalid="ignore")
    def compute_half_widths(self, deviations: np.ndarray, steps: int) -> np.ndarray:
        """Return half-widths (n, steps, signals). Past the calibrated steps, they are proportional to the lead time."""
        calibrated_steps = len(self.unit_half_widths)
        difficulty = _compute_difficulty(deviations[:, :calibrated_steps], self.reference_deviations)
        half_widths = _compute_running_max(difficulty * self.unit_half_widths)
        growth = np.arange(calibrated_steps + 1, steps + 1) / calibrated_steps
        return np.concatenate([half_widths, half_widths[:, -1:] * growth[:, None]], axis=1)


def _compute_difficulty(deviations: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return 1 + _compute_running_max(deviations) / reference


class IntervalEstimator:
    """The intervals of a trained model. It calibrates a band on first use for each length and noise of a history.

    `predict` is the model, and `predict_held_out` is the calibration model, which was trained without the `rows` of
    the trajectories in `detector`. `seed` determines the noise on its histories.
    """

    def __init__(
        self,
        detector: OodDetector,
        rows: np.ndarray,
        predict: ForecastFunction,
        predict_held_out: ForecastFunction,
        seed: int,
    ) -> None:
        self._detector = detector
        self._calibration_detector = detector._replace(trajectories=np.delete(detector.trajectories, rows, axis=0))
        self._held_out = detector.trajectories[rows]
        self._predict = predict
        self._predict_held_out = predict_held_out
        self._seed = seed
        self._bands: dict[tuple[int, int, float], ConformalBand] = {}

    def compute_half_widths(self, batch: ForecastBatch, diverged: np.ndarray) -> np.ndarray:
        """Return half-widths (n, steps, signals), infinite for a `diverged` forecast or a history far out of range."""
        half_widths = np.full(batch.futures.shape, np.inf)
        batch = batch.select(~diverged & (self._detector.compute_overshoot(batch.histories) <= 1))
        if not batch.rows.size:
            return half_widths

        steps = batch.futures.shape[1]
        lengths = np.sum(~np.isnan(self._held_out[..., 0]), axis=1)
        median_length = int(np.median(lengths))
        # The calibration uses histories as long as these, or shorter ones if it then reaches more of the lead times.
        history_length = max(batch.window, min(batch.histories.shape[1], median_length - steps))
        end = min(history_length + min(steps, MAX_VALIDATION_STEPS), median_length)
        histories, expected = np.split(self._held_out[lengths >= end, :end], [history_length], axis=1)

        scores = self._detector.compute_scores(batch, self._predict)
        # The interpolant's residual gives the more precise estimate of the noise, unless it holds a large mismatch.
        excess_noise = estimate_excess_noise(batch.histories, histories)
        noise_levels = _round_noise_level(np.minimum(scores.noise_std, 2 * excess_noise))
        for noise_std in np.unique(noise_levels):
            key = (history_length, end, noise_std)
            if key not in self._bands:
                self._bands[key] = self._calibrate_band(add_noise(histories, noise_std, self._seed), expected, batch)
            is_selected = noise_levels == noise_std
            deviations = scores.deviations[is_selected]
            half_widths[batch.rows[is_selected]] = self._bands[key].compute_half_widths(deviations, steps)
        return half_widths

    def _calibrate_band(self, histories: np.ndarray, expected: np.ndarray, template: ForecastBatch) -> ConformalBand:
        """Fit a band to the calibration model's forecasts of `histories`, whose true futures are `expected`."""
        futures = self._predict_held_out(histories, expected.shape[1])
        start_time = float(self._detector.start_time)
        batch = ForecastBatch(np.arange(len(futures)), histories, futures, start_time, template.dt, template.window)
        deviations = self._calibration_detector.compute_scores(batch, self._predict_held_out).deviations
        return ConformalBand.fit(np.abs(futures - expected), deviations)
