"""Out-of-distribution (OOD) detection: rejects a history that a trained model would forecast badly.

Each history is interpolated between its nearest training trajectories, which gives two scores. The *mismatch* is the
distance of the history from the interpolant, and the *disagreement* is the distance of the model's forecast from the
interpolant's future. Both must be below their thresholds. All values are in standardized units.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ..data.trajectories import Forecast, Trajectories
from .distances import bind_squared_distances
from .local_interpolation import LocalInterpolant, interpolate_at_any_offset, interpolate_at_offset
from .rollout_validation import ForecastFunction, compute_value_range
from .scaler import Scaler
from .windows import flatten_windows

# The tolerance of a forecast's MAE is the larger of these two.
VALIDATION_ERROR_FACTOR = 10  # times the maximum validation error
MIN_TOLERANCE_FRACTION = 0.01  # of the training set's range

# `python -m benchmarks guard_constants` calibrates these two, and local_interpolation.CURVATURE.
GROWTH_FACTOR = 25  # by which a mismatch may grow in a forecast that is as long as the history
DISAGREEMENT_FRACTION = 0.5  # of the tolerance: the threshold of the disagreement

MIN_GROWTH_FACTOR = 10  # applies to short forecasts, and to noise, which a model can average out
MAX_HORIZON_RATIO = 7  # the largest forecast length ÷ history length on which GROWTH_FACTOR was calibrated
NOISE_MARGIN = 2  # a mismatch up to this multiple of the history's estimated noise is attributed to that noise
MIN_SHIFT_IMPROVEMENT = 10  # a time-shifted interpolant replaces the aligned one if it is this many times closer
MAX_SHIFT_SEARCH_LENGTH = 500  # points of a history that are matched at every time shift
REFERENCE_QUANTILE = 0.8  # of the leave-one-out mismatches; the largest belong to the training set's boundary
MAX_REFERENCE_TRAJECTORIES = 100  # the most isolated training trajectories, which give the leave-one-out errors
MAX_REFERENCE_CANDIDATES = 1000  # trajectories among which those are selected

DISTANCE_REASON = "its distance from the training trajectories is {ratio:.3g} times the threshold"
DISAGREEMENT_REASON = (
    "its forecast deviates from the nearest training trajectories by {ratio:.3g} times the threshold, "
    "so it belongs to another system or is noisier than they are"
)

Rejections = dict[int, str]  # row of the forecast -> reason


class OutsideTrainingData(ValueError):
    """A single history failed the out-of-distribution check of a trained model."""


class RejectionWarning(RuntimeWarning):
    """Some histories of a batch failed the out-of-distribution check; `Forecast.rejected` identifies which."""


class ForecastBatch(NamedTuple):
    """The `rows` of a `Forecast` whose histories are equally long."""

    rows: np.ndarray
    histories: np.ndarray  # (n, t, signals)
    futures: np.ndarray  # (n, steps, signals), as the model predicted them
    start_time: float
    dt: float
    window: int

    def select(self, mask: np.ndarray) -> Self:
        return self._replace(rows=self.rows[mask], histories=self.histories[mask], futures=self.futures[mask])


def split_into_batches(forecast: Forecast, scaler: Scaler, window: int) -> Iterator[ForecastBatch]:
    """Yield a standardized batch for each history length in `forecast`."""
    lengths = np.searchsorted(forecast.times, forecast.given_until, side="right")
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        with np.errstate(over="ignore"):
            signals = scaler.transform(forecast.signals[rows])
        histories, futures = np.split(signals, [length], axis=1)
        yield ForecastBatch(rows, histories, futures, forecast.times[0], forecast.dt, window)


class ReferenceErrors(NamedTuple):
    """The leave-one-out scores of the training set, below which no threshold is set."""

    mismatch: float = 0.0
    disagreement: float = 0.0


class OodScores(NamedTuple):
    """What the two scores of a batch and their thresholds depend on."""

    mismatch: np.ndarray
    deviations: np.ndarray  # (n, steps, signals): the absolute difference of each forecast from its interpolant
    noise_std: np.ndarray
    reference: ReferenceErrors
    horizon_ratio: float  # forecast length ÷ history length

    def normalize(
        self,
        tolerance: float,
        growth_factor: float = GROWTH_FACTOR,
        disagreement_fraction: float = DISAGREEMENT_FRACTION,
    ) -> np.ndarray:
        """Return the mismatch and the disagreement (2, n), each divided by its threshold."""
        growth = growth_factor * self.horizon_ratio
        mismatch = self.mismatch / _compute_mismatch_threshold(self.noise_std, self.reference, tolerance, growth)
        with np.errstate(over="ignore", invalid="ignore"):
            disagreement = self.deviations.mean(axis=(1, 2)) / max(
                self.reference.disagreement, disagreement_fraction * tolerance
            )
        return np.nan_to_num([mismatch, disagreement], nan=np.inf, posinf=np.inf)


class OodDetector(NamedTuple):
    """The training set and the validation error, against which forecasts are checked."""

    trajectories: np.ndarray  # (m, t, signals); NaN after the end of each
    start_time: np.ndarray
    value_range: np.ndarray  # minimum and maximum
    max_validation_error: np.ndarray

    @classmethod
    def fit(cls, train: Trajectories) -> Self:
        """Return the detector of the standardized `train`, with a validation error of 0."""
        return cls(train.signals, np.array(train.times[0]), compute_value_range(train), np.array(0.0))

    @property
    def range_width(self) -> float:
        return np.ptp(self.value_range) or 1

    @property
    def tolerance(self) -> float:
        """The MAE above which a forecast counts as wrong. It never exceeds the width of the range."""
        tolerance = VALIDATION_ERROR_FACTOR * self.max_validation_error
        return float(np.clip(tolerance, MIN_TOLERANCE_FRACTION * self.range_width, self.range_width))

    def compute_overshoot(self, histories: np.ndarray) -> np.ndarray:
        """Return the distance (n,) of `histories` from the range, in its widths. Above 1, scoring could overflow."""
        minimum, maximum = self.value_range
        return np.maximum(histories - maximum, minimum - histories).max(axis=(1, 2)) / self.range_width

    def find_rejections(self, batch: ForecastBatch, predict: ForecastFunction) -> Rejections:
        """Return the rows of `batch` that exceed a threshold. `predict` is the model."""
        overshoot = self.compute_overshoot(batch.histories)
        rejections = _reject_above_threshold(batch.rows, overshoot, DISTANCE_REASON)
        batch = batch.select(overshoot <= 1)
        if batch.rows.size:
            mismatch, disagreement = self.compute_scores(batch, predict).normalize(self.tolerance)
            rejections |= _reject_above_threshold(batch.rows, disagreement, DISAGREEMENT_REASON)
            rejections |= _reject_above_threshold(batch.rows, mismatch, DISTANCE_REASON)
        return rejections

    def compute_scores(self, batch: ForecastBatch, predict: ForecastFunction) -> OodScores:
        """Interpolate each history of `batch`, and score it and its forecast."""
        history_length = batch.histories.shape[1]
        training_length = self.trajectories.shape[1]
        steps = min(batch.futures.shape[1], training_length)
        offset = round((batch.start_time - float(self.start_time)) / batch.dt)
        rows = self._select_covering_rows(offset, history_length, steps)
        reference = self._compute_reference_errors(rows, offset, history_length, steps)
        horizon_ratio = min(steps / history_length, MAX_HORIZON_RATIO)
        growth = GROWTH_FACTOR * horizon_ratio
        tolerance = self.tolerance
        search_length = batch.window
        if history_length <= training_length:
            search_length = max(batch.window, MAX_SHIFT_SEARCH_LENGTH)

        def interpolate(history: np.ndarray) -> LocalInterpolant:
            if not rows.size:
                return interpolate_at_any_offset(self.trajectories, history[-search_length:], steps)
            aligned = interpolate_at_offset(self.trajectories, rows, offset, history, steps)
            if aligned.mismatch > _compute_mismatch_threshold(aligned.noise_std, reference, tolerance, growth):
                # The history's time origin may differ from that of the training set.
                shifted = interpolate_at_any_offset(self.trajectories, history[-search_length:], steps)
                if MIN_SHIFT_IMPROVEMENT * shifted.mismatch < aligned.mismatch:
                    return shifted
            return aligned

        interpolants = [interpolate(history) for history in batch.histories]
        return OodScores(
            mismatch=np.array([interpolant.mismatch for interpolant in interpolants]),
            deviations=_compute_deviations(interpolants, batch, steps, predict),
            noise_std=np.array([interpolant.noise_std for interpolant in interpolants]),
            reference=reference,
            horizon_ratio=horizon_ratio,
        )

    def _select_covering_rows(self, offset: int, history_length: int, steps: int) -> np.ndarray:
        """Return the rows of the trajectories that cover the history and either the forecast or the median length."""
        lengths = np.sum(~np.isnan(self.trajectories[..., 0]), axis=1)
        history_end = offset + history_length
        covering_lengths = lengths[lengths >= history_end]
        if offset < 0 or not covering_lengths.size:
            return np.zeros(0, dtype=int)
        return np.flatnonzero(lengths >= min(history_end + steps, np.median(covering_lengths)))

    def _compute_reference_errors(
        self, rows: np.ndarray, offset: int, history_length: int, steps: int
    ) -> ReferenceErrors:
        """Interpolate each of the most isolated trajectories in `rows` between the others, and summarize the errors."""
        if len(rows) < 2:
            return ReferenceErrors()
        history_end = offset + history_length
        candidates = rows[:: math.ceil(len(rows) / MAX_REFERENCE_CANDIDATES)]
        histories = flatten_windows(self.trajectories[candidates, offset:history_end])
        neighbor_distances = np.sort(bind_squared_distances(histories)(histories), axis=1)[:, 1]

        mismatches = []
        disagreements = []
        for row in candidates[np.argsort(-neighbor_distances)[:MAX_REFERENCE_TRAJECTORIES]]:
            history, future = np.split(self.trajectories[row, offset : history_end + steps], [history_length])
            interpolant = interpolate_at_offset(self.trajectories, rows[rows != row], offset, history, len(future))
            errors = np.ma.masked_invalid(np.abs(interpolant.future - future))
            mismatches.append(interpolant.mismatch)
            disagreements.append(errors.mean() if errors.count() else 0.0)
        return ReferenceErrors(np.quantile(mismatches, REFERENCE_QUANTILE), np.max(disagreements))


class LandmarkDetector(NamedTuple):
    """The detector of format 1 files, which hold only `landmarks`: windows that cover the training set."""

    landmarks: np.ndarray  # (m, window)
    radius: np.ndarray  # the threshold of the distance from the nearest landmark
    value_range: np.ndarray

    def find_rejections(self, batch: ForecastBatch, predict: ForecastFunction) -> Rejections:
        windows = flatten_windows(batch.histories[:, -batch.window :])
        distances = np.sqrt(bind_squared_distances(self.landmarks)(windows).min(axis=1))
        return _reject_above_threshold(batch.rows, distances / (self.radius or np.finfo(float).tiny), DISTANCE_REASON)


def _compute_mismatch_threshold(
    noise_std: np.ndarray | float, reference: ReferenceErrors, tolerance: float, growth: float
) -> np.ndarray:
    """Return the mismatch that grows to `tolerance`, or more if noise or the training set's own errors explain it."""
    growth_threshold = tolerance / max(growth, MIN_GROWTH_FACTOR)
    noise_threshold = np.minimum(NOISE_MARGIN * noise_std, tolerance / MIN_GROWTH_FACTOR)
    return np.maximum(noise_threshold, max(reference.mismatch, growth_threshold))


def _compute_deviations(
    interpolants: list[LocalInterpolant], batch: ForecastBatch, steps: int, predict: ForecastFunction
) -> np.ndarray:
    """Return the absolute differences (n, steps, signals) between the forecasts and their interpolants' futures."""
    expected = np.array([interpolant.future for interpolant in interpolants])
    is_incomplete = np.isnan(expected).any(axis=(1, 2))
    if is_incomplete.any():
        # Past the end of the training set, the model's forecast of the interpolant shows whether it amplifies noise.
        windows = np.array([interpolant.history[-batch.window :] for interpolant in interpolants])
        continued = predict(windows[is_incomplete], steps)
        expected[is_incomplete] = np.where(np.isnan(expected[is_incomplete]), continued, expected[is_incomplete])
    with np.errstate(over="ignore", invalid="ignore"):
        return np.abs(batch.futures[:, :steps] - expected)


def _reject_above_threshold(rows: np.ndarray, ratios: np.ndarray, reason: str) -> Rejections:
    """Reject each of `rows` whose score exceeds its threshold. `ratios` (n,) are the scores over their thresholds."""
    return {int(row): reason.format(ratio=ratio) for row, ratio in zip(rows, ratios, strict=True) if ratio > 1}
