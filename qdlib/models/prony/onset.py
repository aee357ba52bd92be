"""Detects a history that starts with a baseline or a pulse, which no sum of modes describes."""

from typing import NamedTuple

import numpy as np

from ...data.trajectories import Trajectories
from ...messages import Argument, Message
from .noise import estimate_noise_std
from .observations import Observations, split_observations
from .signals import find_nonconstant_signals
from .system import SystemFit

MIN_BASELINE_POINTS = 4
MIN_LATER_POINTS = 12  # after the rise
MIN_DEVIATION = 0.02  # of the range; a signal closer than this to its start is still on its baseline
NOISE_PEAK = 5  # likewise, in standard deviations of the noise
MAX_DEVIATION = 0.4  # of the range; a signal whose noise reaches further shows no onset
RISEN_FRACTION = 0.9  # of the largest deviation
MAX_ABRUPT_RISE = 0.15  # relative to the length of the baseline
MAX_SMOOTH_RISE = 2  # likewise; free dynamics can start so too, as on a distant site, so a backtest decides
TESTED_FRACTION = 0.25  # of the points after a smooth rise
MIN_BACKTEST_ERROR = 0.05  # of the range of those points
MIN_BACKTEST_GAIN = 3


class Onset(NamedTuple):
    """The times at which a baseline ends, the rise after it ends, and the signal is furthest from the baseline."""

    baseline_end: float
    rise_end: float
    peak: float


def _find_onset(observations: Observations) -> Onset | None:
    """Return the onset, if all signals are flat at first and then change within a comparable time."""
    times = observations.start + observations.step * observations.times
    values = observations.values[:, find_nonconstant_signals(observations.values[None])]
    if len(times) < MIN_BASELINE_POINTS + MIN_LATER_POINTS or not values.size:
        return None
    ranges = np.ptp(values, axis=0)
    deviations = np.abs(values - np.median(values[:MIN_BASELINE_POINTS], axis=0)) / ranges
    # A jump raises the noise of the whole history, and a short start gives only a rough one.
    start = values[: max(MIN_BASELINE_POINTS, np.argmax(deviations.mean(axis=1) > 0.5))]
    noise_std = np.minimum(estimate_noise_std(start), estimate_noise_std(values)) / ranges
    thresholds = MIN_DEVIATION + NOISE_PEAK * noise_std
    is_clear = thresholds < MAX_DEVIATION
    if not is_clear.any():
        return None
    onset_index = np.argmax((deviations > thresholds)[:, is_clear].any(axis=1))
    largest = deviations[:, is_clear].max(axis=1)
    rise_index = np.argmax(largest > RISEN_FRACTION * largest.max())
    if onset_index < MIN_BASELINE_POINTS or rise_index > len(times) - MIN_LATER_POINTS:
        return None
    # Under noise, a slow change stays below the threshold too, but it is smooth and noise is not.
    baseline = (values / ranges)[:onset_index, is_clear]
    if (baseline.std(axis=0) > MIN_DEVIATION / 2 + np.diff(baseline, axis=0).std(axis=0)).any():
        return None
    peak_index = rise_index + np.argmax(np.diff(largest[rise_index:], append=0) <= 0)
    return Onset(times[onset_index - 1], times[rise_index], times[peak_index])


def _is_better_without_start(history: Trajectories, t_min: float) -> bool:
    """Test whether the end of `history` is forecast badly with the part before `t_min`, and well without it."""
    later_count = np.count_nonzero(history.times >= t_min)
    if later_count < MIN_LATER_POINTS:
        return False
    rows = slice(-round(TESTED_FRACTION * later_count), None)
    whole = history.until(history.times[rows.start - 1])
    ranges = np.nanmax(history.signals[:, -later_count:], axis=(0, 1)) - np.nanmin(
        history.signals[:, -later_count:], axis=(0, 1)
    )
    errors = []
    for start in whole, whole.select_times(t_min):
        predicted = SystemFit(start, False, False, None).predict_values(history.times[rows])
        errors.append(np.nanmean(np.abs(predicted - history.signals[:, rows])[..., ranges > 0] / ranges[ranges > 0]))
    return errors[0] > max(MIN_BACKTEST_ERROR, MIN_BACKTEST_GAIN * errors[1])


def check_free_evolution(history: Trajectories) -> None:
    """Raise if the one trajectory of `history` plainly starts with a baseline or a pulse."""
    onsets = [_find_onset(observations) for observations in split_observations(history)]
    if not all(onsets):
        return
    baseline_end, rise_end, peak = min(filter(None, onsets))
    rise_ratio = (rise_end - baseline_end) / (baseline_end - history.times[0])
    t_min = peak + 2 * (rise_end - baseline_end)  # a pulse takes as long to end as to start, and has a tail
    if rise_ratio <= MAX_ABRUPT_RISE or (rise_ratio <= MAX_SMOOTH_RISE and _is_better_without_start(history, t_min)):
        cause = (
            f"{history.get_label(0)} starts with a baseline or a pulse: it is flat until t = {baseline_end:g}, "
            f"and peaks at t = {peak:g}. Only the free evolution is a sum of modes, so skip the rest, as with "
        )
        raise ValueError(Message(cause, Argument("t_min", float(f"{t_min:.6g}"))))
