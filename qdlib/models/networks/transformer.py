"""The transformer that two of the paper's authors proposed later. It is not one of the paper's 22 models.

The layers and the default sizes are those of the symmetric case in the authors' scripts
(github.com/kananenka-group/Transformer-spin-boson). Those scripts encode each point's time. Here its index in the
window is encoded, so that the network has the same input as all the others.

References
----------
L. E. Herrera Rodríguez and A. A. Kananenka, J. Chem. Phys. 161, 171101 (2024), arXiv:2409.11320.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from .keras_network import KerasNetwork
from .settings import NetworkSettings

if TYPE_CHECKING:
    import keras

ENCODING_BASE = 1000  # the ratio of the highest frequency of the positional encoding to its lowest
NORMALIZATION_EPSILON = 1e-6
TUNED_LEARNING_RATE = 1e-3  # at the tuned recipe's own rate, the validation error stalls

Units = Annotated[int, Field(ge=1, le=4096)]


class TransformerSettings(NetworkSettings):
    layer_count: int = Field(2, ge=1, le=16, description="Number of encoder layers.")
    head_count: int = Field(2, ge=1, le=16, description="Attention heads in each encoder layer.")
    head_units: int = Field(32, ge=1, le=128, description="Size of a head's values; times head_count, the width.")
    feedforward_units: Units = Field(1920, description="Hidden units of each encoder layer's feed-forward part.")
    sizes: tuple[Units, Units] = Field((128, 448), description="Units of the two dense layers before the output.")
    dropout: float = Field(0.1, ge=0, lt=1, description="Fraction of the attention weights dropped in training.")

    @classmethod
    def get_recipe_defaults(cls, recipe: str) -> dict[str, Any]:
        changes = {"learning_rate": TUNED_LEARNING_RATE} if recipe == "tuned" else {}
        return super().get_recipe_defaults(recipe) | changes


def compute_positional_encoding(window: int, width: int) -> np.ndarray:
    """Return sines and cosines (window, width) of each point's index, at geometrically spaced frequencies."""
    channels = np.arange(width)
    angles = np.outer(np.arange(window), ENCODING_BASE ** (-2 * (channels // 2) / width))
    return np.where(channels % 2, np.cos(angles), np.sin(angles)).astype(np.float32)


def build_transformer(
    window: int,
    n_signals: int,
    layer_count: int,
    head_count: int,
    head_units: int,
    feedforward_units: int,
    sizes: tuple[int, int],
    dropout: float,
) -> "keras.Model":
    """Return an encoder with causal self-attention over the points of a window, followed by dense layers."""
    from .backend import keras

    layers = keras.layers
    width = head_count * head_units
    points = keras.Input((window, n_signals))
    x = layers.Dense(width)(points) + compute_positional_encoding(window, width)
    for _ in range(layer_count):
        attention = layers.MultiHeadAttention(head_count, key_dim=width, value_dim=head_units, dropout=dropout)
        x = layers.LayerNormalization(epsilon=NORMALIZATION_EPSILON)(x + attention(x, x, use_causal_mask=True))
        hidden = layers.Dense(feedforward_units, "tanh")(x)
        x = layers.LayerNormalization(epsilon=NORMALIZATION_EPSILON)(x + layers.Dense(width)(hidden))
    x = layers.Flatten()(x)
    for units in sizes:
        x = layers.Dense(units, "relu")(x)
    return keras.Model(points, layers.Dense(n_signals)(x))


class Transformer(KerasNetwork):
    """The authors' later transformer: self-attention over the points of the window.

    It is trained as the paper's networks are, and costs far more for each epoch. See arXiv:2409.11320.
    """

    settings_type = TransformerSettings  # type: ignore[assignment]

    def __init__(self, name: str, /, **settings: Any) -> None:
        super().__init__(name, build_transformer, **settings)
