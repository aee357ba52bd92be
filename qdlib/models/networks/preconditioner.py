"""The tuned recipe's fixed linear maps around a network: input whitening, and a linear skip connection.

The constants are in standardized units, and were selected on validation trajectories split from the training sets.
"""

from typing import Any, NamedTuple, Self

import numpy as np

SKIP_NOISE_STD = 1e-2  # the skip connection is regularized as if each input had this much noise
WHITENING_FLOOR = 5e-2  # smaller standard deviations are raised to this, so that whitening does not amplify noise
MIN_RESIDUAL_SCALE = 1e-7  # the roundoff of float32
MAX_INPUT_SIZE = 5000  # the whitening matrix grows with its square


class LinearPreconditioner(NamedTuple):
    """Linear maps around a network f, for flattened windows x of shape (n, window × signals).

    The next point is x @ skip_weights + residual_scale × f((x − mean) @ whitening).
    The fields and the arguments may be NumPy arrays or TensorFlow tensors.
    """

    mean: Any
    whitening: Any
    skip_weights: Any
    residual_scale: Any

    @classmethod
    def fit(cls, inputs: np.ndarray, targets: np.ndarray, whiten: bool, linear_guess: bool) -> Self:
        """Fit the maps to `inputs` (n, window × signals) and `targets` (n, signals). A disabled map has no effect."""
        input_size = inputs.shape[1]
        if input_size > MAX_INPUT_SIZE:
            raise ValueError(
                f"a window holds {input_size:,} values over all signals, and the tuned recipe takes at most "
                f"{MAX_INPUT_SIZE:,}: use a shorter window"
            )
        inputs = inputs.astype(float)
        mean, whitening = _fit_whitening(inputs) if whiten else (np.zeros(input_size), np.eye(input_size))
        if linear_guess:
            skip_weights, residual_scale = _fit_skip_connection(inputs, targets)
        else:
            skip_weights, residual_scale = np.zeros((input_size, targets.shape[1])), 1.0
        return cls(*(np.asarray(array, np.float32) for array in (mean, whitening, skip_weights, residual_scale)))

    def transform_inputs(self, inputs: Any) -> Any:
        """Return the input of f."""
        return (inputs - self.mean) @ self.whitening

    def transform_targets(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the output of f for which `predict_next` gives `targets`."""
        return (targets - inputs @ self.skip_weights) / self.residual_scale

    def predict_next(self, inputs: Any, network_outputs: Any) -> Any:
        """Return the next points (n, signals), given the output of f."""
        return inputs @ self.skip_weights + self.residual_scale * network_outputs


def _fit_whitening(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `inputs` and their ZCA whitening matrix, which preserves the time order of a window."""
    mean = inputs.mean(axis=0)
    centered = inputs - mean
    variances, directions = np.linalg.eigh(centered.T @ centered / len(inputs))
    std = np.sqrt(np.maximum(variances, WHITENING_FLOOR**2))
    return mean, (directions / std) @ directions.T


def _fit_skip_connection(inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights of the last point plus a ridge regression of the increment, and the RMS residual."""
    identity = np.eye(inputs.shape[1])
    last_point_weights = identity[:, -targets.shape[1] :]
    increments = targets - inputs @ last_point_weights
    gram = inputs.T @ inputs / len(inputs) + SKIP_NOISE_STD**2 * identity
    weights = last_point_weights + np.linalg.solve(gram, inputs.T @ increments / len(inputs))
    rms_residual = np.sqrt(np.mean((targets - inputs @ weights) ** 2))
    return weights, max(rms_residual, MIN_RESIDUAL_SCALE)
