"""The noise in held-out rows, which a prediction interval for the signal beneath the noise does not include."""

import numpy as np

from ...data.trajectories import Trajectories
from .modal_analysis import MIN_POINTS
from .noise import estimate_noise_std
from .observations import split_observations
from .order_selection import select_modes
from .variable_projection import NOISE_FLOOR

MIN_LATE_POINTS = 48  # fewer give too rough an estimate by themselves


def estimate_late_noise(data: Trajectories, after: float) -> np.ndarray:
    """Return the noise's standard deviation (signals,) in the first trajectory of `data` after the time `after`."""
    stds = np.zeros(data.n_signals)
    for group in split_observations(data[0]):
        residuals = group.values
        ranges = np.ptp(residuals, axis=0)
        if not group.is_uniform and len(residuals) >= MIN_POINTS and ranges.any():
            # Across unequal steps the signal itself would look like noise, so its modes are removed first.
            scales = np.where(ranges > 0, ranges, 1)
            normalized = (residuals - residuals[-1]) / scales
            fit = select_modes(group._replace(values=normalized), np.full(len(scales), NOISE_FLOOR))
            residuals = scales * (normalized - fit.predict(group.times))
        late_count = int(np.sum(group.start + group.step * group.times > after))
        stds[group.columns] = estimate_noise_std(residuals[-max(late_count, MIN_LATE_POINTS) :])
    return stds
