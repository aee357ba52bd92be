"""Training and prediction of any Keras model, for the networks that compiled.py does not implement."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..rollout import StepFunction
from ..windows import flatten_windows
from .backend import disable_tensor_float_32, keras, tf
from .preconditioner import LinearPreconditioner

LOSS_NAMES = {"squared": "mse", "absolute": "mae"}
PREDICTION_BATCH_SIZE = 256  # limits the memory of the activations


@contextmanager
def seed_initializers(seed: int) -> Iterator[None]:
    """Seed Keras, then restore the global generators of Python and NumPy. TensorFlow's cannot be restored."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    keras.utils.set_random_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


class KerasTrainer:
    """A Keras model and its optimizer, as a `training.Trainer`.

    A compiled model takes its own training step. For any other, step i is one of Adam, and updates the trainable
    weight j with the learning rate `learning_rates[i] * rate_factors[j]`.
    """

    def __init__(
        self,
        keras_model: keras.Model,
        input_shape: tuple[int, int],
        learning_rates: np.ndarray,
        rate_factors: Sequence[float],
        objective: str,
    ) -> None:
        self.keras_model = keras_model
        self._input_shape = input_shape
        self._learning_rates = iter(learning_rates.astype(np.float32))
        if keras_model.compiled:
            keras_model.optimizer.build(keras_model.trainable_weights)
            take_step = self._take_compiled_step
        else:
            keras_model.compile(optimizer=None, loss=LOSS_NAMES[objective])
            self._optimizers = _build_optimizers(keras_model.trainable_weights, rate_factors)
            take_step = self._take_adam_step
        specs = [tf.TensorSpec(shape) for shape in [(None, *input_shape), (None, input_shape[1]), ()]]
        self._take_step = tf.function(take_step, input_signature=specs)

    @property
    def weights(self) -> list[np.ndarray]:
        return self.keras_model.get_weights()

    def build_step_function(self, preconditioner: LinearPreconditioner | None) -> StepFunction:
        return build_step_function(self.keras_model, preconditioner)

    @disable_tensor_float_32()
    def train_epoch(
        self, windows: np.ndarray, targets: np.ndarray, metric_weights: np.ndarray, batch_size: int
    ) -> np.ndarray:
        windows = windows.reshape(-1, *self._input_shape)
        outputs = np.empty(targets.shape)
        for start in range(0, len(targets), batch_size):
            rows = slice(start, start + batch_size)
            outputs[rows] = self._take_step(windows[rows], targets[rows], next(self._learning_rates))
        residuals = outputs - targets
        return np.average([residuals**2, np.abs(residuals)], axis=1, weights=metric_weights)

    def _take_compiled_step(self, windows: tf.Tensor, targets: tf.Tensor, learning_rate: tf.Tensor) -> tf.Tensor:
        outputs = self.keras_model(windows)
        self.keras_model.train_step((windows, targets))
        return outputs

    def _take_adam_step(self, windows: tf.Tensor, targets: tf.Tensor, learning_rate: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            outputs = self.keras_model(windows, training=True)
            loss = self.keras_model.compute_loss(windows, targets, outputs)  # includes any regularizers
        groups = [weights for _, _, weights in self._optimizers]
        gradients = tape.gradient(loss, groups, unconnected_gradients="zero")
        for (optimizer, rate_factor, weights), group_gradients in zip(self._optimizers, gradients, strict=True):
            optimizer.learning_rate = learning_rate * rate_factor
            optimizer.apply(group_gradients, weights)
        return outputs


def _build_optimizers(weights: list, rate_factors: Sequence[float]) -> list[tuple[keras.Optimizer, float, list]]:
    """Return an optimizer, the factor and the weights for each distinct factor, since an optimizer has one rate."""
    optimizers = []
    for rate_factor in sorted(set(rate_factors)):
        group = [weight for weight, factor in zip(weights, rate_factors, strict=True) if factor == rate_factor]
        optimizer = keras.optimizers.Adam()
        optimizer.build(group)
        optimizers.append((optimizer, rate_factor, group))
    return optimizers


@disable_tensor_float_32()
def evaluate_model(keras_model: keras.Model, windows: np.ndarray) -> np.ndarray:
    """Return the outputs (n, signals) for any number of `windows` (n, window, signals)."""
    batches = np.split(windows.astype(np.float32), range(PREDICTION_BATCH_SIZE, len(windows), PREDICTION_BATCH_SIZE))
    return np.concatenate([keras_model.predict_on_batch(batch) for batch in batches], dtype=float)


def build_step_function(keras_model: keras.Model, preconditioner: LinearPreconditioner | None) -> StepFunction:
    """Return `keras_model`, inside any `preconditioner`, as a function of standardized windows."""

    def predict_next(windows: np.ndarray, max_steps: int) -> np.ndarray:
        if preconditioner is None:
            return evaluate_model(keras_model, windows)[:, None]
        inputs = flatten_windows(windows)
        outputs = evaluate_model(keras_model, preconditioner.transform_inputs(inputs).reshape(windows.shape))
        return preconditioner.predict_next(inputs, outputs)[:, None]

    return predict_next
