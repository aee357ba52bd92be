"""The forward pass of an architecture, optimized for XLA. It takes the weights of the equivalent Keras model."""

from collections.abc import Sequence

import numpy as np

from .architectures import Architecture, Convolution, Dense, MaxPool, Recurrent
from .backend import tf
from .recurrent import run_recurrent_layer


def run_forward_pass(architecture: Architecture, weights: Sequence[tf.Tensor], windows: tf.Tensor) -> tf.Tensor:
    """Return the output (batch, signals) for `windows` (batch, window, signals), which may be flattened."""
    weight_iterator = iter(weights)

    def take_weights(count: int) -> list[tf.Tensor]:
        return [next(weight_iterator) for _ in range(count)]

    # Until the first dense layer, the layout is (positions, channels, batch).
    x = tf.transpose(tf.reshape(windows, (windows.shape[0], -1)))
    x = tf.reshape(x, (*architecture.input_shape, -1))
    for layer in architecture.layers:
        match layer:
            case Dense(relu=relu):
                if len(x.shape) == 3:
                    x = tf.transpose(tf.reshape(x, (-1, x.shape[2])))
                kernel, bias = take_weights(2)
                x = x @ kernel + bias
                if relu:
                    x = tf.nn.relu(x)
            case Convolution():
                kernel, bias = take_weights(2)
                x = tf.nn.relu(_cross_correlate(x, kernel) + bias[:, None])
            case MaxPool():
                pairs = tf.reshape(x[: x.shape[0] // 2 * 2], (-1, 2, *x.shape[1:]))
                x = tf.maximum(*tf.unstack(pairs, axis=1))
            case Recurrent(cell=cell, directions=directions):
                outputs = [
                    run_recurrent_layer(cell, x, take_weights(3), reverse=direction == 1)
                    for direction in range(directions)
                ]
                x = tf.concat(outputs, 1)
    return x


def _cross_correlate(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Correlate `x` (length, channels, batch) with `kernel` (kernel_size, channels, filters).

    It uses the direct sum or the convolution theorem, whichever takes fewer multiplications.
    """
    length = x.shape[0]
    kernel_size, channels, filters = kernel.shape
    positions = length - kernel_size + 1
    direct_cost = kernel_size * positions * channels * filters
    fourier_cost = 1.5 * length * (length * channels + channels * filters + filters * positions)
    if direct_cost <= fourier_cost:
        patches = tf.concat([x[shift : shift + positions] for shift in range(kernel_size)], 1)
        return tf.transpose(tf.reshape(kernel, (-1, filters)))[None] @ patches
    input_transform, kernel_transform, inverse_transform = _build_fourier_transforms(length, kernel_size)
    kernel_spectrum = tf.tensordot(kernel_transform, kernel, 1)
    input_spectrum = tf.tensordot(input_transform, x, 1)
    return tf.tensordot(inverse_transform, tf.matmul(kernel_spectrum, input_spectrum, transpose_a=True), 1)


def _build_fourier_transforms(length: int, kernel_size: int) -> list[np.ndarray]:
    """Return real matrices A, G and C such that the cross-correlation of x and w is C (Ax ⊙ Gw).

    With three real products for each complex one, the convolution theorem needs 1.5 × length products between
    channels, where the direct sum needs kernel_size × (length − kernel_size + 1).
    """
    frequencies = np.arange(length // 2 + 1)
    phases = 2 * np.pi * np.outer(frequencies, np.arange(length)) / length
    is_complex = (frequencies > 0) & (2 * frequencies < length)  # the zero and Nyquist frequencies are real
    real_rows = np.cos(phases)[~is_complex]
    cos = np.cos(phases)[is_complex]
    sin = np.sin(phases)[is_complex]
    input_transform = np.vstack([real_rows, cos + sin, cos, sin])
    kernel_transform = np.vstack([real_rows, cos, sin + cos, sin - cos])[:, :kernel_size]
    inverse_transform = np.vstack([real_rows, 2 * (cos + sin), -2 * sin, 2 * cos]).T[: length - kernel_size + 1]
    return [matrix.astype(np.float32) for matrix in (input_transform, kernel_transform, inverse_transform / length)]
