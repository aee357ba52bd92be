"""The training loop of the networks."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...data.trajectories import Trajectories
from ...progress import create_progress_bar
from ..base import FitError
from ..fitting import TrainingResult
from ..rollout import StepFunction
from ..scaler import Scaler
from ..windows import flatten_windows, sample_windows
from .preconditioner import LinearPreconditioner
from .recipes import compute_rate_schedule, compute_sampling_probabilities
from .settings import NetworkSettings

# For each epoch, the indices of its windows, and their weights in an unbiased mean over all windows.
EpochSamples = Iterator[tuple[np.ndarray, np.ndarray]]


class NetworkParameters(NamedTuple):
    weights: list[np.ndarray]  # in the order of the network's Keras model
    preconditioner: LinearPreconditioner | None
    keras_model: Any = None  # holds `weights`, for a network that Keras evaluates


class Trainer(Protocol):
    """A network with its optimizer."""

    keras_model: Any  # None unless Keras evaluates the network

    @property
    def weights(self) -> list[Any]: ...

    def train_epoch(
        self, windows: np.ndarray, targets: np.ndarray, metric_weights: np.ndarray, batch_size: int
    ) -> np.ndarray:
        """Train on the flattened `windows` and `targets` in order, and return the running MSE and MAE (2, signals).

        `metric_weights` (n,) weight the windows in those two metrics, but not in the loss.
        """

    def build_step_function(self, preconditioner: LinearPreconditioner | None) -> StepFunction:
        """Return the network with its current weights as a function of standardized windows."""


def train_network(
    name: str,
    create_trainer: Callable[[np.ndarray], Trainer],
    settings: NetworkSettings,
    train: Trajectories,
    scaler: Scaler,
    progress: bool,
) -> TrainingResult[NetworkParameters]:
    """Train on the standardized `train`, and report the learning curves.

    `create_trainer` takes the learning rate of each step.
    """
    rng = np.random.default_rng(settings.seed)
    windows, next_points = sample_windows(train, settings.window, rng, settings.window_fraction, np.float32)
    validation_count = max(1, round(settings.validation_fraction * len(windows)))
    if validation_count >= len(windows):
        raise ValueError(
            f"validation_fraction = {settings.validation_fraction:g} leaves no training windows out of {len(windows)}: "
            "lower it, raise window_fraction, or add data"
        )
    validation_windows, training_windows = np.split(windows, [validation_count])
    validation_targets, targets = np.split(next_points, [validation_count])
    inputs = flatten_windows(training_windows)

    if settings.oversample:
        epoch_samples = _generate_importance_samples(inputs, targets, rng)
    else:
        epoch_samples = _generate_permutations(len(inputs), rng)

    signal_scale = np.abs(scaler.scale)
    target_scale = signal_scale  # converts the network's output to data units
    preconditioner = None
    if settings.uses_preconditioner:
        preconditioner = LinearPreconditioner.fit(inputs, targets, settings.whiten, settings.linear_guess)
        targets = preconditioner.transform_targets(inputs, targets)
        inputs = preconditioner.transform_inputs(inputs)
        target_scale = signal_scale * preconditioner.residual_scale

    step_count = settings.epochs * math.ceil(len(inputs) / settings.batch_size)
    schedule = compute_rate_schedule(step_count) if settings.decay else np.ones(step_count)
    trainer = create_trainer(settings.learning_rate * schedule)
    curves: dict[str, list[float]] = {"loss": [], "mae": [], "val_loss": [], "val_mae": []}
    epoch_seconds = []
    progress_bar = create_progress_bar(range(1, settings.epochs + 1), name, progress, unit="epoch")
    for epoch in progress_bar:
        start_time = time.perf_counter()
        indices, metric_weights = next(epoch_samples)
        mse, mae = trainer.train_epoch(inputs[indices], targets[indices], metric_weights, settings.batch_size)
        predict_next = trainer.build_step_function(preconditioner)
        residuals = predict_next(validation_windows, 1)[:, 0] - validation_targets
        if not (np.isfinite(mse).all() and np.isfinite(residuals).all()):
            raise FitError(f"the loss of {name} is not finite in epoch {epoch}: lower its learning_rate")

        residuals *= signal_scale
        curves["loss"].append(float(np.mean(mse * target_scale**2)))
        curves["mae"].append(float(np.mean(mae * target_scale)))
        curves["val_loss"].append(float(np.mean(residuals**2)))
        curves["val_mae"].append(float(np.mean(np.abs(residuals))))
        epoch_seconds.append(time.perf_counter() - start_time)
        status = f"MAE {curves['mae'][-1]:.1e}, validation {curves['val_mae'][-1]:.1e}"
        progress_bar.set_postfix_str(status, refresh=False)

    report = {"curves": curves, "epoch_seconds": epoch_seconds, "n_windows": len(windows)}
    weights = [np.asarray(tensor) for tensor in trainer.weights]
    return TrainingResult(NetworkParameters(weights, preconditioner, trainer.keras_model), report)


def _generate_permutations(window_count: int, rng: np.random.Generator) -> EpochSamples:
    while True:
        yield rng.permutation(window_count), np.ones(window_count)


def _generate_importance_samples(inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> EpochSamples:
    whitener = LinearPreconditioner.fit(inputs, targets, whiten=True, linear_guess=False)
    probabilities = compute_sampling_probabilities(whitener.transform_inputs(inputs))
    window_count = len(inputs)
    while True:
        indices = rng.choice(window_count, window_count, p=probabilities)
        yield indices, 1 / (window_count * probabilities[indices])
