"""The training examples of a one-step model: sliding windows, and the point after each."""

import numpy as np

from ..data.trajectories import Trajectories


def sample_windows(
    train: Trajectories, window: int, rng: np.random.Generator | None = None, fraction: float = 1.0, dtype: type = float
) -> tuple[np.ndarray, np.ndarray]:
    """Return windows (n, window, signals) of `train`, and their targets (n, signals).

    Without `rng`, these are all windows in order. With it, they are a shuffled `fraction` of them, at least one.
    """
    windows, targets = train.windows(window)
    windows = np.atleast_3d(windows).astype(dtype, copy=False)
    targets = targets.reshape(len(windows), -1).astype(dtype, copy=False)
    if rng is None:
        return windows, targets
    sample_size = max(1, round(fraction * len(windows)))
    indices = rng.permutation(len(windows))[:sample_size]
    return windows[indices], targets[indices]


def add_noise(inputs: np.ndarray, noise_std: np.ndarray | float, seed: int) -> np.ndarray:
    """Return `inputs` (n, points, signals) with independent Gaussian noise of `noise_std`, a scalar or (signals,)."""
    return inputs + np.random.default_rng(seed).normal(0, noise_std, inputs.shape)


def flatten_windows(windows: np.ndarray) -> np.ndarray:
    """Reshape `windows` from (n, points, signals) to (n, points × signals). Unlike -1, this allows n = 0."""
    return windows.reshape(len(windows), np.prod(windows.shape[1:]))
