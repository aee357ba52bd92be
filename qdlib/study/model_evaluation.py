"""The forecast error of one fitted model on held-out trajectories."""

import numpy as np

from ..data.paper import WINDOW
from ..data.trajectories import Trajectories
from ..messages import Argument, Message
from ..models.base import Forecaster
from ..scoring import Score, score


def get_history_length(model: Forecaster, data: Trajectories) -> int:
    """Return the number of points that `model` forecasts from. Raise unless every trajectory of `data` has more."""
    length = getattr(model.settings, "window", min(WINDOW, data.lengths.min() // 2))
    data.check_points(length + 1, Message(f"a window of {length} points (", Argument("window"), ")"))
    return length


def score_holdout(model: Forecaster, test: Trajectories, history_length: int) -> Score:
    """Score the forecasts from the first `history_length` points of `test`, up to its end or the model's horizon."""
    history = test.until(test.times[history_length - 1])
    t_max = min(test.times[-1], model.report.get("horizon", np.inf))
    return score(model.forecast(history, t_max, extrapolate=True), test)
