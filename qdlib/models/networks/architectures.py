"""The layers of the fourteen networks, with their shapes and parameter counts. Nothing here needs TensorFlow.

The layer sizes are those of the paper (arXiv:2207.02417) and of its authors' scripts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

CellType = Literal["rnn", "lstm", "gru"]
GATE_COUNTS = {"rnn": 1, "lstm": 4, "gru": 3}  # including the candidate state
BIASES_PER_GATE = {"rnn": 1, "lstm": 1, "gru": 2}  # Keras's GRU has separate input and recurrent biases


class Shape(NamedTuple):
    positions: int
    channels: int


@dataclass(frozen=True)
class Dense:
    """A fully connected layer on the flattened input."""

    units: int
    relu: bool = True

    def compute_output_shape(self, shape: Shape) -> Shape:
        return Shape(1, self.units)

    def count_parameters(self, shape: Shape) -> int:
        return self.units * (shape.positions * shape.channels + 1)


@dataclass(frozen=True)
class Convolution:
    """Cross-correlation with stride 1 and no padding, then ReLU."""

    filters: int
    kernel_size: int

    def compute_output_shape(self, shape: Shape) -> Shape:
        return Shape(shape.positions - self.kernel_size + 1, self.filters)

    def count_parameters(self, shape: Shape) -> int:
        return self.filters * (self.kernel_size * shape.channels + 1)


@dataclass(frozen=True)
class MaxPool:
    """Max pooling with size 2 and stride 2."""

    def compute_output_shape(self, shape: Shape) -> Shape:
        return Shape(shape.positions // 2, shape.channels)

    def count_parameters(self, shape: Shape) -> int:
        return 0


@dataclass(frozen=True)
class Recurrent:
    """A recurrent layer that returns its whole sequence. The outputs of two directions are concatenated."""

    cell: CellType
    units: int
    directions: int

    def compute_output_shape(self, shape: Shape) -> Shape:
        return Shape(shape.positions, self.directions * self.units)

    def count_parameters(self, shape: Shape) -> int:
        parameters_per_gate = self.units * (self.units + shape.channels + BIASES_PER_GATE[self.cell])
        return self.directions * GATE_COUNTS[self.cell] * parameters_per_gate


Layer = Dense | Convolution | MaxPool | Recurrent


class Family(NamedTuple):
    """The layer types of a network, with the paper's values of its settings.

    The first two layers have `sizes` units or filters. There is one convolution for each of `kernel_sizes`, and the
    rest of the two are recurrent if there is a `cell`, and dense otherwise.
    """

    sizes: tuple[int, int]
    kernel_sizes: tuple[int, ...] = ()
    cell: CellType | None = None
    directions: int = 1
    dense_units: int = 256
    batch_size: int = 128


FAMILIES = {
    "ffnn": Family(sizes=(754, 646), dense_units=0),
    "cnn": Family(sizes=(235, 125), kernel_sizes=(16, 7), batch_size=64),
    # Recurrent
    "rnn": Family(sizes=(65, 50), cell="rnn"),
    "lstm": Family(sizes=(15, 49), cell="lstm"),
    "gru": Family(sizes=(60, 50), cell="gru"),
    # Bidirectional recurrent
    "brnn": Family(sizes=(37, 24), cell="rnn", directions=2),
    "blstm": Family(sizes=(6, 24), cell="lstm", directions=2),
    "bgru": Family(sizes=(14, 25), cell="gru", directions=2),
    # Convolutional recurrent
    "crnn": Family(sizes=(243, 73), kernel_sizes=(16,), cell="rnn"),
    "clstm": Family(sizes=(28, 71), kernel_sizes=(16,), cell="lstm"),
    "cgru": Family(sizes=(55, 73), kernel_sizes=(16,), cell="gru"),
    # Convolutional bidirectional recurrent
    "cbrnn": Family(sizes=(297, 36), kernel_sizes=(16,), cell="rnn", directions=2),
    "cblstm": Family(sizes=(109, 39), kernel_sizes=(16,), cell="lstm", directions=2),
    "cbgru": Family(sizes=(55, 37), kernel_sizes=(16,), cell="gru", directions=2),
}


class InfeasibleArchitectureError(ValueError):
    """The convolutions and the pooling reduce the window to zero positions."""


@dataclass(frozen=True)
class Architecture:
    """A sequence of layers on an input of shape (window, signal_count)."""

    window: int
    layers: tuple[Layer, ...]
    signal_count: int = 1

    def __post_init__(self) -> None:
        for layer, output_shape in zip(self.layers, self.shapes[1:], strict=True):
            if output_shape.positions < 1:
                raise InfeasibleArchitectureError(
                    f"a window of {self.window} points leaves no output after {layer}: "
                    "use a longer window or smaller kernel_sizes"
                )

    @property
    def input_shape(self) -> tuple[int, int]:
        return self.window, self.signal_count

    @property
    def shapes(self) -> list[Shape]:
        """The shape of the input, then of each layer's output."""
        shapes = [Shape(*self.input_shape)]
        for layer in self.layers:
            shapes.append(layer.compute_output_shape(shapes[-1]))
        return shapes

    @property
    def parameter_counts(self) -> list[int]:
        """The number of trainable parameters of each layer."""
        return [layer.count_parameters(shape) for layer, shape in zip(self.layers, self.shapes[:-1], strict=True)]

    @property
    def n_parameters(self) -> int:
        return sum(self.parameter_counts)


def build_architecture(
    name: str, window: int, sizes: Sequence[int], kernel_sizes: Sequence[int], dense_units: int, signal_count: int = 1
) -> Architecture:
    """Return the architecture of the family `name` at the given sizes."""
    family = FAMILIES[name]
    layers: list[Layer] = []
    for index, size in enumerate(sizes):
        if index < len(kernel_sizes):
            layers.append(Convolution(size, kernel_sizes[index]))
        elif family.cell:
            layers.append(Recurrent(family.cell, size, family.directions))
        else:
            layers.append(Dense(size))
    if isinstance(layers[-1], Convolution):
        layers.append(MaxPool())
    if dense_units:
        layers.append(Dense(dense_units))
    layers.append(Dense(signal_count, relu=False))
    return Architecture(window, tuple(layers), signal_count)
