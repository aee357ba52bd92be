"""Training and prediction as XLA programs, compiled once for each architecture and batch size."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from ...threads import map_in_threads
from ..rollout import StepFunction
from .architectures import Architecture
from .backend import disable_tensor_float_32, tf
from .layers import run_forward_pass
from .preconditioner import LinearPreconditioner

# The defaults of Keras's Adam.
BETA_1 = 0.9
BETA_2 = 0.999
EPSILON = 1e-7

STEPS_PER_CALL = 64  # optimizer or rollout steps that run without returning to Python
MAX_PREDICTION_BATCH_SIZE = 128


def _pad_rows(array: np.ndarray, row_count: int) -> np.ndarray:
    """Return `array` as float32, padded with zeros to `row_count` rows, since each new shape would be recompiled."""
    padded = np.zeros((row_count, *array.shape[1:]), dtype=np.float32)
    padded[: len(array)] = array
    return padded


@lru_cache(maxsize=32)
def _compile_training(architecture: Architecture, rate_factors: tuple[float, ...], objective: str) -> Callable:
    """Return a function that takes `step_count` steps of Adam, and returns the new state and the summed errors."""

    def train(state: list, previous_steps: tf.Tensor, rates: tf.Tensor, batches: list, step_count: tf.Tensor) -> tuple:
        def take_step(step: tf.Tensor, state: list, error_sums: tf.Tensor) -> tuple:
            weights = [w for w, _, _ in state]
            windows, targets, mask, metric_weights = (tensor[step] for tensor in batches)
            with tf.GradientTape() as tape:
                tape.watch(weights)
                residuals = (run_forward_pass(architecture, weights, windows) - targets) * mask
                errors = {"squared": residuals * residuals, "absolute": tf.abs(residuals)}
                loss = tf.reduce_sum(errors[objective]) / tf.reduce_sum(mask)

            # In the notation of Kingma and Ba: weights w, gradient g, and its moments m and v at step t.
            t = tf.cast(previous_steps + step + 1, tf.float32)
            alpha = rates[step] * tf.sqrt(1 - BETA_2**t) / (1 - BETA_1**t)
            new_state = []
            for (w, m, v), g, rate_factor in zip(state, tape.gradient(loss, weights), rate_factors, strict=True):
                m += (g - m) * (1 - BETA_1)
                v += (g * g - v) * (1 - BETA_2)
                w -= m * (alpha * rate_factor) / (tf.sqrt(v) + EPSILON)
                new_state.append([w, m, v])
            error_sums += [tf.reduce_sum(error * metric_weights[:, None], 0) for error in errors.values()]
            return step + 1, new_state, error_sums

        initial = (0, state, tf.zeros((2, architecture.signal_count)))
        _, state, error_sums = tf.while_loop(lambda step, *_: step < step_count, take_step, initial)
        return state, error_sums

    return tf.function(train, jit_compile=True, autograph=False)


class AdamTrainer:
    """A network's weights and their Adam optimizer (D. P. Kingma and J. Ba, ICLR 2015), as a `training.Trainer`.

    Step i updates `weights[j]` with the learning rate `learning_rates[i] * rate_factors[j]`.
    """

    keras_model = None

    def __init__(
        self,
        architecture: Architecture,
        weights: Sequence[np.ndarray],
        learning_rates: np.ndarray,
        rate_factors: Sequence[float],
        objective: str,
    ) -> None:
        self._train = _compile_training(architecture, tuple(rate_factors), objective)
        self._architecture = architecture
        self._learning_rates = learning_rates
        self._completed_steps = 0
        self._state = [[tf.constant(w), tf.zeros_like(w), tf.zeros_like(w)] for w in weights]

    @property
    def weights(self) -> list[tf.Tensor]:
        return [w for w, _, _ in self._state]

    def build_step_function(self, preconditioner: LinearPreconditioner | None) -> StepFunction:
        return build_step_function(self._architecture, self.weights, preconditioner)

    @disable_tensor_float_32()
    def train_epoch(
        self, windows: np.ndarray, targets: np.ndarray, metric_weights: np.ndarray, batch_size: int
    ) -> np.ndarray:
        error_sums = np.zeros((2, targets.shape[1]))
        rows_per_call = STEPS_PER_CALL * batch_size
        for start in range(0, len(targets), rows_per_call):
            rows = slice(start, start + rows_per_call)
            mask = np.ones_like(targets[rows])  # zero where it is padded
            batches = [
                tf.constant(_pad_rows(array, rows_per_call).reshape(STEPS_PER_CALL, batch_size, *array.shape[1:]))
                for array in (windows[rows], targets[rows], mask, metric_weights[rows])
            ]
            step_count = math.ceil(len(mask) / batch_size)
            rates = _pad_rows(self._learning_rates[self._completed_steps :][:step_count], STEPS_PER_CALL)
            self._state, new_error_sums = self._train(
                self._state, tf.constant(self._completed_steps), tf.constant(rates), batches, tf.constant(step_count)
            )
            self._completed_steps += step_count
            error_sums += new_error_sums.numpy()
        return error_sums / metric_weights.sum()


def _predict_next_point(
    architecture: Architecture,
    weights: Sequence[tf.Tensor],
    preconditioner: LinearPreconditioner | None,
    windows: tf.Tensor,
) -> tf.Tensor:
    if preconditioner is None:
        return run_forward_pass(architecture, weights, windows)
    inputs = tf.reshape(windows, (windows.shape[0], -1))
    outputs = run_forward_pass(architecture, weights, preconditioner.transform_inputs(inputs))
    return preconditioner.predict_next(inputs, outputs)


@lru_cache(maxsize=128)
def _compile_rollout(architecture: Architecture, shapes: tuple, weight_count: int, batch_size: int) -> Callable:
    """Return a function that extends windows by `step_count` points, which end the series that it returns.

    Its remaining arguments have the given `shapes`: `weight_count` weight arrays, then any preconditioner's fields.
    """

    def roll_out(step_count: tf.Tensor, windows: tf.Tensor, *tensors: tf.Tensor) -> tf.Tensor:
        weights = tensors[:weight_count]
        preconditioner = LinearPreconditioner(*tensors[weight_count:]) if len(tensors) > weight_count else None

        def take_step(step: tf.Tensor, series: tf.Tensor) -> tuple:
            point = _predict_next_point(architecture, weights, preconditioner, series[:, -architecture.window :])
            return step + 1, tf.concat([series[:, 1:], point[:, None]], 1)

        series = tf.pad(windows, [(0, 0), (STEPS_PER_CALL, 0), (0, 0)])  # XLA needs a fixed length
        return tf.while_loop(lambda step, _: step < step_count, take_step, (0, series))[1]

    specs = [tf.TensorSpec(shape) for shape in [(batch_size, *architecture.input_shape), *shapes]]
    function = tf.function(roll_out, jit_compile=True, autograph=False)
    return function.get_concrete_function(tf.TensorSpec((), tf.int32), *specs)


def _select_batch_size(window_count: int) -> int:
    """Return half of `window_count`, rounded up to a multiple of 8.

    The matrix products are too small for XLA to parallelize, so even a few windows are split between two threads.
    """
    if window_count <= 1:
        return 1
    return min(MAX_PREDICTION_BATCH_SIZE, 8 * math.ceil(window_count / 16))


def build_step_function(
    architecture: Architecture, weights: Sequence, preconditioner: LinearPreconditioner | None = None
) -> StepFunction:
    """Return the network as a function of any number of windows, which predicts up to STEPS_PER_CALL points."""
    tensors = [tf.convert_to_tensor(array) for array in (*weights, *(preconditioner or ()))]
    shapes = tuple(tuple(tensor.shape) for tensor in tensors)

    @disable_tensor_float_32()
    def predict_next(windows: np.ndarray, max_steps: int) -> np.ndarray:
        step_count = min(max_steps, STEPS_PER_CALL)
        batch_size = _select_batch_size(len(windows))
        roll_out = _compile_rollout(architecture, shapes, len(weights), batch_size)

        def predict_batch(start: int) -> np.ndarray:
            batch = tf.constant(_pad_rows(windows[start : start + batch_size], batch_size))
            series = roll_out(tf.constant(step_count, tf.int32), batch, *tensors)
            return series.numpy()[:, -step_count:]

        predictions = map_in_threads(predict_batch, range(0, len(windows), batch_size))
        return np.concatenate(predictions, dtype=float)[: len(windows)]

    return predict_next
