"""An architecture as a model of stock Keras layers, which provides the initial weights and the export."""

from collections.abc import Callable

import numpy as np

from ..scaler import Scaler
from .architectures import Architecture, Convolution, Dense, Layer, MaxPool, Recurrent
from .backend import keras, use_keras_defaults
from .preconditioner import LinearPreconditioner

RECURRENT_LAYERS = {"rnn": keras.layers.SimpleRNN, "lstm": keras.layers.LSTM, "gru": keras.layers.GRU}


def apply_layers(architecture: Architecture, seed: int, x: keras.KerasTensor) -> keras.KerasTensor:
    """Apply new layers to `x`. They have Keras's default initializers, seeded without changing global state."""
    rng = np.random.default_rng(seed)
    for layer in architecture.layers:
        if isinstance(layer, Dense) and len(x.shape) == 3:
            x = keras.layers.Flatten()(x)
        x = _build_layer(layer, rng)(x)
    return x


@use_keras_defaults()
def build_keras_model(
    apply_network: Callable[[keras.KerasTensor], keras.KerasTensor],
    input_shape: tuple[int, int],
    scaler: Scaler | None = None,
    preconditioner: LinearPreconditioner | None = None,
) -> keras.Model:
    """Return a model that calls `apply_network` on windows of `input_shape`, which is (window, signals).

    With a `scaler`, its input and output are in data units. A `preconditioner` becomes non-trainable layers.
    """
    inputs = keras.Input(input_shape)
    x = inputs
    if scaler and not scaler.is_identity:
        x = _rescale_signals(x, 1 / scaler.scale, -scaler.offset / scaler.scale)
    if preconditioner:
        flat_window = keras.layers.Flatten()(x)
        x = _apply_fixed_dense(flat_window, preconditioner.whitening, -preconditioner.mean @ preconditioner.whitening)
        x = keras.layers.Reshape(input_shape)(x)

    x = apply_network(x)

    if preconditioner:
        skip = _apply_fixed_dense(flat_window, preconditioner.skip_weights, np.zeros(input_shape[1]))
        residual = keras.layers.Rescaling(float(preconditioner.residual_scale))(x)
        x = keras.layers.Add()([skip, residual])
    if scaler and not scaler.is_identity:
        x = _rescale_signals(x, scaler.scale, scaler.offset)
    return keras.Model(inputs, x)


def _build_layer(layer: Layer, rng: np.random.Generator) -> keras.Layer:
    """Return the Keras equivalent of `layer`, whose initializers draw their seeds from `rng`."""

    def draw_seed() -> int:
        return int(rng.integers(2**31))

    def create_glorot_initializer() -> keras.Initializer:
        return keras.initializers.GlorotUniform(draw_seed())

    match layer:
        case Dense(units, relu):
            return keras.layers.Dense(units, "relu" if relu else None, kernel_initializer=create_glorot_initializer())
        case Convolution(filters, kernel_size):
            initializer = create_glorot_initializer()
            return keras.layers.Conv1D(filters, kernel_size, activation="relu", kernel_initializer=initializer)
        case MaxPool():
            return keras.layers.MaxPooling1D(2)
        case Recurrent(cell, units, directions):
            layers = [
                RECURRENT_LAYERS[cell](
                    units,
                    return_sequences=True,
                    go_backwards=direction == 1,
                    kernel_initializer=create_glorot_initializer(),
                    recurrent_initializer=keras.initializers.Orthogonal(seed=draw_seed()),
                )
                for direction in range(directions)
            ]
            return layers[0] if directions == 1 else keras.layers.Bidirectional(layers[0], backward_layer=layers[1])


def _apply_fixed_dense(x: keras.KerasTensor, matrix: np.ndarray, bias: np.ndarray) -> keras.KerasTensor:
    """Return `x` @ `matrix` + `bias`, computed by a non-trainable layer."""
    layer = keras.layers.Dense(matrix.shape[1], kernel_initializer="zeros", trainable=False)
    outputs = layer(x)
    layer.set_weights([matrix, bias])
    return outputs


def _rescale_signals(x: keras.KerasTensor, scale: np.ndarray, offset: np.ndarray) -> keras.KerasTensor:
    """Return `x` (..., signals) × `scale` + `offset`.

    A Rescaling layer with a vector scale reads the global `image_data_format` on each call, and under channels_first
    scales the wrong axis.
    """
    return x * scale.astype(np.float32) + offset.astype(np.float32)
