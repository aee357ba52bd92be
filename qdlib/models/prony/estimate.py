"""The forecast of one system, and the features that predict its error.

The history is fitted three times: whole, and without two lengths of its end. These refits weight the two ensembles,
and show how far the forecast still moves as data arrive.
"""

import numpy as np

from .calibrated import HIGHER_RANK, RANK_ONE, STEADY_STATE_FACTOR
from .ensemble import EnsemblePair
from .histories import History
from .intervals import IntervalFeatures, compute_half_width

NEAR_HELD_OUT_FRACTION = 0.1  # of the history
FAR_HELD_OUT_FRACTION = 0.25  # this refit is also the first fold of the backtest
MIN_FOLD_BLOCKS = 4
STATE_SPACE_PRIOR_ODDS = 2
WEIGHTING_LEAD_TIMES = np.geomspace(0.1, 6, 16)  # in lengths of the history; where the refits are compared
COMPARISON_LEAD_TIMES = np.linspace(0.25, 3, 12)  # likewise; where two estimates are compared
KNOT_RATIO = 1.08  # the interval is computed at lead times that grow by this factor, and interpolated between them
CHUNK_SIZE = 2**14  # forecast values computed at once, which bounds the memory
ROUNDOFF = 1e-13  # of a signal of order one


def _choose_knots(step_count: float) -> np.ndarray:
    """Return whole numbers of steps ahead, of which only the last depends on `step_count`."""
    knot_count = np.ceil(np.log(max(1, step_count)) / np.log(KNOT_RATIO)) + 1
    return np.unique(np.ceil(KNOT_RATIO ** np.arange(knot_count)))


class Estimate:
    """The fits of the `history` of one system. Its methods count time in steps of that history after its end."""

    def __init__(self, history: History, allow_growth: bool) -> None:
        self.history = history
        self.is_selected = False  # set once it has won a comparison with a joint fit
        while True:
            # The start of a revival looks like growth. True growth shows in the shortest refit already.
            far_refit = self._fit_start(FAR_HELD_OUT_FRACTION, 2, allow_growth)
            self.full_fit = self._fit_start(0, 0, far_refit.has_growth)
            corrected = self.history.verify_fit(self.full_fit.model_average.reconstruct)
            if corrected is self.history:
                break
            self.history = corrected
        near_refit = self._fit_start(NEAR_HELD_OUT_FRACTION, 1, far_refit.has_growth)
        block_count = self.history.block_means.shape[1]
        self.refits = [(refit, block_count - refit.block_count) for refit in (near_refit, far_refit)]
        self.holdout_errors = np.array([self._compute_holdout_errors(refit) for refit, _ in self.refits])

        # On one curve, the state-space ensemble has the worse failures, and serves only as a feature of the interval.
        # It also knows nothing of a steady state, and sees measured data only after interpolation.
        is_feature_only = self.history.is_rank_one or self.history.level_std or not self.history.is_averaged
        self.state_space_weight = 0.0 if is_feature_only else self._compute_state_space_weight()

    def _fit_start(self, held_out_fraction: float, min_held_out: int, allow_growth: bool) -> EnsemblePair:
        """Fit all but the last `held_out_fraction` of the blocks, and all but the last `min_held_out`."""
        block_means = self.history.block_means
        block_count = block_means.shape[1] - max(min_held_out, round(held_out_fraction * block_means.shape[1]))
        return EnsemblePair(self.history.select_prefix(block_count), self.history.zero_level, allow_growth)

    def _compute_holdout_errors(self, refit: EnsemblePair) -> list[np.ndarray]:
        """Return each ensemble's root mean square error (trajectories, 1, signals) on the held-out blocks."""
        held_out = self.history.select_held_out(refit.block_count)
        predictions = refit.predict(held_out.lead_times, held_out.block_size)
        return [held_out.compute_errors(each.mean) + ROUNDOFF for each in predictions]

    def _predict_all_fits(self, lead_times: np.ndarray) -> np.ndarray:
        """Return the array (full fit or refit, ensemble, mean or variance, trajectories, times, signals)."""
        fits = [(self.full_fit, 0), *self.refits]
        return np.array([fit.predict(lead_times + held_out, self.history.block_size) for fit, held_out in fits])

    def _compute_state_space_weight(self) -> float:
        """An ensemble's weight falls with its hold-out error, and with the square of how far the refits shift it."""
        lead_times = np.ceil(self.history.block_means.shape[1] * WEIGHTING_LEAD_TIMES)
        means = self._predict_all_fits(lead_times)[:, :, 0]
        shifts = np.abs(means[1:] - means[0]).mean(axis=(2, 3, 4)) + ROUNDOFF
        losses = self.holdout_errors.mean(axis=(2, 3, 4)) * shifts**2
        model_average_loss, state_space_loss = np.exp(np.log(losses).mean(axis=0))
        return model_average_loss / (model_average_loss + state_space_loss / STATE_SPACE_PRIOR_ODDS)

    def predict_values(self, steps_ahead: np.ndarray) -> np.ndarray:
        """Return the points (trajectories, times, signals) at `steps_ahead`."""
        chunk_length = max(16, CHUNK_SIZE // self.history.block_means[:, 0].size)
        chunks = []
        for lead_times in np.split(
            self.history.to_lead_times(steps_ahead), range(chunk_length, len(steps_ahead), chunk_length)
        ):
            chunks.append(self.full_fit.predict_mean(lead_times, self.history.block_size, self.state_space_weight))
        return self.history.offset + self.history.scale * np.concatenate(chunks, axis=1)

    def compute_features(self, steps_ahead: np.ndarray) -> tuple[IntervalFeatures, np.ndarray]:
        """Return the features at the ascending `steps_ahead`, and their unit, each (trajectories, times, signals)."""
        block_means = self.history.block_means
        lead_times = self.history.to_lead_times(steps_ahead)
        predictions = self._predict_all_fits(lead_times)
        (model_average, model_average_variance), (state_space, state_space_variance) = predictions[0]
        weight = self.state_space_weight
        forecast, near_forecast, far_forecast = (1 - weight) * predictions[:, 0, 0] + weight * predictions[:, 1, 0]
        slow_decay = self.full_fit.predict_with_slow_decays(lead_times, self.history.block_size)

        # Two curves that differ still cross, so each feature is a root mean square over the lead times so far.
        time_weights = np.tril(np.ones((len(lead_times), 1)) * lead_times * np.diff(lead_times, prepend=0))
        time_weights /= time_weights.sum(axis=1, keepdims=True)

        def accumulate_rms(squares: np.ndarray) -> np.ndarray:
            return np.sqrt(time_weights @ squares) + ROUNDOFF

        recent_std = block_means[:, -max(2, block_means.shape[1] // 3) :].std(axis=1, keepdims=True)
        displacement = accumulate_rms((forecast - block_means[:, -1:]) ** 2) + recent_std
        unit = np.maximum(1, displacement)
        ranges = np.ptp(block_means, axis=(0, 1))
        early_ranges = np.ptp(block_means[:, : self.refits[-1][0].block_count], axis=(0, 1))
        late_growth = (ranges - early_ranges) / FAR_HELD_OUT_FRACTION
        relative_lead_times = lead_times[:, None] / block_means.shape[1]
        std = accumulate_rms(model_average_variance) ** (1 - weight) * accumulate_rms(state_space_variance) ** weight
        features = IntervalFeatures(
            predictive_std=std / unit,
            near_refit_shift=accumulate_rms((near_forecast - forecast) ** 2) / unit,
            far_refit_shift=accumulate_rms((far_forecast - forecast) ** 2) / unit,
            ensemble_disagreement=accumulate_rms((model_average - state_space) ** 2) / unit,
            slow_decay_shift=accumulate_rms((slow_decay.mean - model_average) ** 2 + slow_decay.variance) / unit,
            holdout_error=self.holdout_errors[-1].min(axis=0),
            signal_range=(ranges.max() if self.history.is_rank_one else ranges) + ROUNDOFF,
            displacement=displacement / unit,
            excursion=unit,
            range_growth=1 + late_growth * relative_lead_times / unit,
            lead_time=relative_lead_times,
            trajectory_factor=np.array(min(len(block_means), 2)),
            is_selected=np.array(self.is_selected),
        )
        return IntervalFeatures(*np.broadcast_arrays(*features)), unit * self.history.scale

    def _compute_half_widths(self, steps_ahead: np.ndarray, with_solver_error: bool = True) -> np.ndarray:
        features, unit = self.compute_features(steps_ahead)
        power_laws = RANK_ONE if self.history.is_rank_one else HIGHER_RANK
        if not with_solver_error:
            power_laws = power_laws | {"solver_error_model": {}}
        factor = STEADY_STATE_FACTOR if self.history.level_std else None
        return unit * (compute_half_width(features, **power_laws, steady_state_factor=factor) + ROUNDOFF)

    def predict_half_widths(self, steps_ahead: np.ndarray) -> np.ndarray:
        """Return the half-widths (trajectories, times, signals) of the 90% prediction interval."""
        knots = _choose_knots(steps_ahead[-1])
        return np.apply_along_axis(lambda row: np.interp(steps_ahead, knots, row), 1, self._compute_half_widths(knots))

    def compute_mean_half_widths(self) -> np.ndarray:
        """Return the half-width (signals,) over a fixed horizon, by which two estimates of a signal are compared."""
        steps_ahead = np.unique(np.ceil(self.history.step_count * COMPARISON_LEAD_TIMES))
        # Both estimates see the same solver, so its allowance would only hide their difference.
        return self._compute_half_widths(steps_ahead, with_solver_error=False).mean(axis=(0, 1))

    def get_holdout_errors(self) -> np.ndarray:
        """Return the error (signals,) of the better ensemble on the last quarter, in the history's units."""
        return self.holdout_errors[-1].min(axis=0).mean(axis=(0, 1)) * self.history.scale

    def compute_fold_errors(self, fraction: float) -> np.ndarray:
        """Forecast the history from its first `fraction`; return the root mean square error (trajectories, 1, signals).

        It excludes white noise, and is NaN if that start is too short.
        """
        block_means = self.history.block_means
        if self.history.count_values(round(fraction * block_means.shape[1])) < MIN_FOLD_BLOCKS:
            return np.full_like(block_means[:, :1], np.nan)
        if fraction == 1 - FAR_HELD_OUT_FRACTION:
            fold, _ = self.refits[-1]
        else:
            fold = self._fit_start(1 - fraction, 2, self.full_fit.has_growth)
        held_out = self.history.select_held_out(fold.block_count)
        predicted = fold.predict_mean(held_out.lead_times, held_out.block_size, self.state_space_weight)
        lead_times = held_out.lead_times - (block_means.shape[1] - fold.block_count)
        fitted = self.full_fit.predict_mean(lead_times, held_out.block_size, state_space_weight=0)
        return held_out.compute_excess_errors(predicted, fitted) * self.history.scale
