"""The two training recipes, and the tuned one's learning rates and sampling. Nothing here needs TensorFlow.

The constants are in standardized units, and were selected on validation trajectories split from the training sets.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

# Each step adds its settings to those of the steps before it, and all together form the tuned recipe.
ABLATION_STEPS: dict[str, dict[str, Any]] = {
    "step sizes": {"learning_rate": 1e-2, "decay": True, "layer_rates": True},
    "linear guess": {"linear_guess": True},
    "whitening": {"whiten": True},
    "absolute error": {"objective": "absolute"},
    "rare windows": {"oversample": True},
}
RECIPES: dict[str, dict[str, Any]] = {
    "paper": {},
    "tuned": {name: value for settings in ABLATION_STEPS.values() for name, value in settings.items()},
}

WARMUP_FRACTION = 0.03  # of all steps
FULL_RATE_FAN_IN = 128  # a layer with a larger fan-in gets a smaller learning rate
MIN_SAMPLING_DISTANCE = 0.3  # from the mean window after whitening, so that every window can be sampled


def compute_rate_schedule(step_count: int) -> np.ndarray:
    """Return the factor of the learning rate at each step: a linear warm-up, and a quadratic decay to zero."""
    steps = np.arange(step_count)
    warmup = np.minimum(1, (steps + 1) / (WARMUP_FRACTION * step_count))
    return warmup * (1 - steps / step_count) ** 2


def compute_layer_rate_factors(weights: Sequence[np.ndarray]) -> list[float]:
    """Return the factor of the learning rate for each array in `weights`.

    Adam changes every weight by about the same amount, so a unit's output changes in proportion to its fan-in.
    """
    return [min(1.0, FULL_RATE_FAN_IN / prod(array.shape[:-1])) for array in weights]


def compute_sampling_probabilities(whitened_inputs: np.ndarray) -> np.ndarray:
    """Return a probability for each row of `whitened_inputs` (n, d), which grows with its distance from their mean.

    Most windows are near the steady state, but a forecast's accuracy depends on the few that are not.
    """
    distances = np.hypot(np.linalg.norm(whitened_inputs, axis=1).astype(float), MIN_SAMPLING_DISTANCE)
    return distances / distances.sum()
