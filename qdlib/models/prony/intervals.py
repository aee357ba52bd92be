"""The half-width of the 90% prediction interval, as power laws of features of the fits.

The error model holds while the fits are still informative. The saturation model takes over once they are not: the truth
then lies anywhere in the range that such a signal can reach. A history of rank one, which is a single curve, can also
hide a decay much slower than itself, on which all refits agree. The slow-decay model allows for one, up to the range of
the signal. The solver-error model allows for an integrator's error, most of which is smooth: the fits take it for
dynamics, and only the error on held-out points shows that it is there. Of two fits, the one with the narrower interval
has more often underestimated its error, so the selection model widens a signal that left a joint fit. A known steady
state leaves the refits as far apart as before, but they err less, so it has a factor too.
`python -m benchmarks.calibration` fits the power laws, and writes them to calibrated.py.
"""

from math import prod
from typing import NamedTuple

import numpy as np

NORMAL_QUANTILE = 1.645  # of a two-sided 90% interval
MAX_SOLVER_ERROR = 2e-4  # of a signal of order one; a larger error is taken to show as noise


class IntervalFeatures(NamedTuple):
    """Predictors of a forecast's error at each lead time. Magnitudes are in units of the history's amplitude."""

    predictive_std: np.ndarray  # the fits' own standard deviation, within each and between them
    near_refit_shift: np.ndarray  # how far the forecast moves without the last tenth of the history
    far_refit_shift: np.ndarray  # and without the last quarter
    ensemble_disagreement: np.ndarray  # between the model average and the state-space ensemble
    slow_decay_shift: np.ndarray  # how far a decay slower than the history could move it, and still fit the data
    holdout_error: np.ndarray  # on that last quarter, noise included
    signal_range: np.ndarray  # of this signal; at rank one, of the largest signal
    displacement: np.ndarray  # how far the signal has lately moved, and is forecast to move
    excursion: np.ndarray  # the same, but at least 1: the unit of a forecast that leaves the history's range
    range_growth: np.ndarray  # 1 plus how far the range would extend if it grew as in the last quarter
    lead_time: np.ndarray  # in lengths of the history
    trajectory_factor: np.ndarray  # 2 for several trajectories, whose refits overstate the error; otherwise 1
    is_selected: np.ndarray = np.array(False)  # whether the fit was preferred to another for its narrower interval


PowerLaw = dict[str, float]  # a "factor", and the exponent of each feature


def evaluate_power_law(features: NamedTuple, power_law: PowerLaw) -> np.ndarray:
    powers = (getattr(features, name) ** exponent for name, exponent in power_law.items() if name != "factor")
    return prod(powers, start=np.asarray(power_law["factor"]))


def compute_half_width(
    features: IntervalFeatures,
    error_model: PowerLaw,
    saturation_model: PowerLaw,
    solver_error_model: PowerLaw | None = None,
    slow_decay_model: PowerLaw | None = None,
    selection_model: PowerLaw | None = None,
    steady_state_factor: float | None = None,
) -> np.ndarray:
    """Return the half-width, in the unit of the features."""
    error = evaluate_power_law(features, error_model)
    saturation = evaluate_power_law(features, saturation_model)
    half_width = 1 / (1 / error + 1 / saturation)
    if selection_model:
        half_width = half_width * selection_model["factor"] ** features.is_selected
    if steady_state_factor:  # the error of the steady state itself is in the standard deviation, and is not scaled
        half_width = np.maximum(steady_state_factor * half_width, NORMAL_QUANTILE * features.predictive_std)
    for model, limit in (solver_error_model, MAX_SOLVER_ERROR), (slow_decay_model, features.signal_range):
        if model:
            half_width = np.maximum(half_width, np.minimum(evaluate_power_law(features, model), limit))
    return half_width
