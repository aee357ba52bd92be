"""The three recurrent cells with analytic gradients, and backpropagation through time.

The batch is the last axis, so each gate is a contiguous block and a step stays in the CPU cache.
A cell starts from pre-activations Wᵀ[x; h; 1], each of which has the input x, the hidden state h or both as operands.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from .backend import tf

Tensors = Sequence[tf.Tensor]


def _sigmoid(x: tf.Tensor) -> tf.Tensor:
    return 0.5 * tf.tanh(0.5 * x) + 0.5


class Cell(ABC):
    """One time step of a recurrent layer. A state is a list whose first entry is h, and d_x is ∂loss/∂x."""

    state_count: ClassVar[int] = 1
    gate_count: ClassVar[int] = 0  # tensors that `run_step` saves for `backpropagate_step`
    operands: ClassVar[tuple[tuple[str, ...], ...]] = (("x", "h"),)  # of each pre-activation

    def pack_weights(self, kernel: tf.Tensor, recurrent_kernel: tf.Tensor, bias: tf.Tensor) -> Tensors:
        """Return the matrix W of each pre-activation, from Keras's three weight arrays."""
        return [tf.concat([kernel, recurrent_kernel, bias[None]], 0)]

    @abstractmethod
    def run_step(self, preactivations: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        """Return the new state, and the gates."""

    @abstractmethod
    def backpropagate_step(
        self, previous_state: Tensors, state: Tensors, gates: Tensors, d_state: Tensors
    ) -> tuple[Tensors, Tensors]:
        """Return the gradients of the pre-activations, and of `previous_state` along the paths that bypass them."""


class SimpleCell(Cell):
    """h′ = tanh(Wᵀ[x; h; 1])"""

    def run_step(self, preactivations: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        return [tf.tanh(preactivations[0])], []

    def backpropagate_step(
        self, previous_state: Tensors, state: Tensors, gates: Tensors, d_state: Tensors
    ) -> tuple[Tensors, Tensors]:
        h = state[0]
        return [d_state[0] * (1 - h * h)], [0.0]


class LstmCell(Cell):
    """c′ = f c + i g and h′ = o tanh(c′), with the input, forget and output gates i, f, o and the candidate g.

    Hochreiter and Schmidhuber, Neural Comput. 9, 1735 (1997); Gers et al., Neural Comput. 12, 2451 (2000).
    """

    state_count = 2
    gate_count = 4

    def run_step(self, preactivations: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        i, f, g, o = tf.split(preactivations[0], 4)
        i = _sigmoid(i)
        f = _sigmoid(f)
        g = tf.tanh(g)
        o = _sigmoid(o)
        c = f * state[1] + i * g
        h = o * tf.tanh(c)
        return [h, c], [i, f, g, o]

    def backpropagate_step(
        self, previous_state: Tensors, state: Tensors, gates: Tensors, d_state: Tensors
    ) -> tuple[Tensors, Tensors]:
        i, f, g, o = gates
        d_h, d_c = d_state
        tanh_c = tf.tanh(state[1])
        d_c += d_h * o * (1 - tanh_c * tanh_c)
        d_i = d_c * g * i * (1 - i)
        d_f = d_c * previous_state[1] * f * (1 - f)
        d_g = d_c * i * (1 - g * g)
        d_o = d_h * tanh_c * o * (1 - o)
        return [tf.concat([d_i, d_f, d_g, d_o], 0)], [0.0, d_c * f]


class GruCell(Cell):
    """h′ = z h + (1 − z) g, with the update gate z, the reset gate r and the candidate g = tanh(Wᵀx + r Uᵀh).

    Cho et al., arXiv:1406.1078 (2014), with the reset gate applied after the product, as is Keras's default.
    """

    gate_count = 4
    operands = (("x", "h"), ("x",), ("h",))  # r scales only the candidate's recurrent term, so that term is separate

    def pack_weights(self, kernel: tf.Tensor, recurrent_kernel: tf.Tensor, bias: tf.Tensor) -> Tensors:
        split = 2 * recurrent_kernel.shape[0]  # the columns of z and r precede those of g
        gate_bias = bias[0, :split] + bias[1, :split]
        return [
            *super().pack_weights(kernel[:, :split], recurrent_kernel[:, :split], gate_bias),
            tf.concat([kernel[:, split:], bias[:1, split:]], 0),
            tf.concat([recurrent_kernel[:, split:], bias[1:, split:]], 0),
        ]

    def run_step(self, preactivations: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        gate_terms, input_term, recurrent_term = preactivations
        z, r = map(_sigmoid, tf.split(gate_terms, 2))
        g = tf.tanh(input_term + r * recurrent_term)
        h = g + z * (state[0] - g)
        return [h], [z, r, g, recurrent_term]

    def backpropagate_step(
        self, previous_state: Tensors, state: Tensors, gates: Tensors, d_state: Tensors
    ) -> tuple[Tensors, Tensors]:
        z, r, g, recurrent_term = gates
        d_h = d_state[0]
        d_g = d_h * (1 - z) * (1 - g * g)
        d_z = d_h * (previous_state[0] - g) * z * (1 - z)
        d_r = d_g * recurrent_term * r * (1 - r)
        return [tf.concat([d_z, d_r], 0), d_g, d_g * r], [d_h * z]


CELLS = {"rnn": SimpleCell(), "lstm": LstmCell(), "gru": GruCell()}


def run_recurrent_layer(cell_type: str, x: tf.Tensor, weights: Tensors, reverse: bool) -> tf.Tensor:
    """Return h (positions, units, batch) for one direction over `x` (positions, channels, batch).

    `weights` are Keras's kernel, recurrent kernel and bias.
    """
    cell = CELLS[cell_type]
    length, channels, batch_size = x.shape
    units = weights[1].shape[0]
    operand_sizes = {"x": channels, "h": units}
    packed_weights = cell.pack_weights(*weights)
    zero_state = [tf.zeros((units, batch_size))] * cell.state_count

    def get_position(step: tf.Tensor) -> tf.Tensor:
        return length - 1 - step if reverse else step

    def stack_operands(**tensors: tf.Tensor) -> Tensors:
        """Return the vector [x; h; 1], or its subset, of each pre-activation."""
        return [tf.concat([*(tensors[name] for name in names), tf.ones((1, batch_size))], 0) for names in cell.operands]

    def allocate_sequence(size: int) -> tf.TensorArray:
        return tf.TensorArray(tf.float32, length, element_shape=(size, batch_size))

    @tf.custom_gradient
    def run_sequence(x: tf.Tensor, *matrices: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        transposed = [tf.transpose(matrix) for matrix in matrices]

        def step_forward(step: tf.Tensor, state: Tensors, sequences: list) -> tuple:
            t = get_position(step)
            vectors = stack_operands(x=x[t], h=state[0])
            preactivations = [matrix @ vector for matrix, vector in zip(transposed, vectors, strict=True)]
            state, gates = cell.run_step(preactivations, state)
            sequences = [sequence.write(t, value) for sequence, value in zip(sequences, [*state, *gates], strict=True)]
            return step + 1, state, sequences

        sequences = [allocate_sequence(units) for _ in range(cell.state_count + cell.gate_count)]
        _, _, sequences = tf.while_loop(lambda step, *_: step < length, step_forward, (0, zero_state, sequences))
        saved = [sequence.stack() for sequence in sequences]
        saved_states = saved[: cell.state_count]
        saved_gates = saved[cell.state_count :]

        def backpropagate(d_output: tf.Tensor) -> Tensors:
            kernels = [matrix[:-1] for matrix in matrices]  # without the row of biases

            def step_backward(step: tf.Tensor, d_state: Tensors, d_x: tf.TensorArray, d_matrices: Tensors) -> tuple:
                t = get_position(step)
                previous_t = get_position(tf.maximum(step - 1, 0))
                # The state before the first step is zero.
                previous_state = [sequence[previous_t] * tf.cast(step > 0, tf.float32) for sequence in saved_states]
                state = [sequence[t] for sequence in saved_states]
                gates = [sequence[t] for sequence in saved_gates]
                d_state = [d_state[0] + d_output[t], *d_state[1:]]
                d_preactivations, d_bypass = cell.backpropagate_step(previous_state, state, gates, d_state)

                d_operands = {"x": 0.0, "h": d_bypass[0]}
                for names, kernel, d_preactivation in zip(cell.operands, kernels, d_preactivations, strict=True):
                    gradients = tf.split(kernel @ d_preactivation, [operand_sizes[name] for name in names])
                    for name, gradient in zip(names, gradients, strict=True):
                        d_operands[name] += gradient

                vectors = stack_operands(x=x[t], h=previous_state[0])
                d_matrices = [
                    d_matrix + tf.matmul(d_preactivation, vector, transpose_b=True)
                    for d_matrix, d_preactivation, vector in zip(d_matrices, d_preactivations, vectors, strict=True)
                ]
                return step - 1, [d_operands["h"], *d_bypass[1:]], d_x.write(t, d_operands["x"]), d_matrices

            initial = (length - 1, zero_state, allocate_sequence(channels), [tf.zeros_like(m) for m in transposed])
            _, _, d_x, d_matrices = tf.while_loop(lambda step, *_: step >= 0, step_backward, initial)
            return d_x.stack(), *map(tf.transpose, d_matrices)

        return saved_states[0], backpropagate

    return run_sequence(x, *packed_weights)
