# %% [markdown]
# # Recurrent cells
#
# *How can a layer remember, and why does it need gates to remember for long?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/recurrent.ipynb my-run.ipynb -p units 8 -p length 300
# ```

# %% tags=["parameters"]
units: int = 32
length: int = 120  # of the sequence on which gradients are measured
seed: int = 0

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.models.networks.backend import keras, tf
from qdlib.plot import add_legend_above
from qdlib.report.figures import draw_graph, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook

initialize_notebook(globals())
keras.utils.set_random_seed(seed)
x = qd.paper_data("asymmetric")[0].values[20, :41].astype("float32")  # one window

# %% [markdown]
# ## A state that is carried along
#
# A recurrent layer reads a sequence $\mathbf x_1, \dots, \mathbf x_T$ one position $t$ at a time. Each $\mathbf x_t$ is a row of $m$ numbers; for a window of one signal, $m = 1$ and $T = 41$. The layer keeps a **state** $\mathbf h_t$, a row of $k$ numbers (its **units**), much as an integrator steps an equation of motion. The same function $R$, the **cell**, makes every step with the same weights:
#
# $$\mathbf h_t = R(\mathbf x_t, \mathbf h_{t-1}), \qquad \mathbf h_0 = \mathbf 0 .$$
#
# The layer's output is the whole sequence $\mathbf h_1, \dots, \mathbf h_T$, which a second layer can read as its $\mathbf x_t$. The RNN, LSTM and GRU networks each stack two layers, and differ only in $R$. All three cells are made of three kinds of parameter, with a subscript where a cell has several of a kind:
#
# | Symbol | Shape | Role |
# |---|---|---|
# | $W$ | $m \times k$ | weights of the new input |
# | $U$ | $k \times k$ | weights of the previous state |
# | $\mathbf b$ | row of $k$ | biases |
#
# This helper runs a cell written in NumPy, and checks all its states against a Keras layer.


# %%
def assert_matches_keras(step_cell, layer_type):
    layer = layer_type(units, return_sequences=True, bias_initializer="random_normal")
    keras_states = layer(x[None, :, None])[0]
    h = c = np.zeros(units)
    for point, expected in zip(x[:, None], keras_states, strict=True):
        h, c = step_cell(point, h, c, *layer.get_weights())
        assert np.allclose(h, expected, atol=1e-4)


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


# %% [markdown]
# ## The simple recurrent neural network (RNN)
#
# $$\mathbf h_t = \tanh(\mathbf x_t W + \mathbf h_{t-1} U + \mathbf b)$$
#
# This is a dense layer that reads the new point and its own last output. Without the $\tanh$ it would be a driven linear system, whose modes decay or grow with the eigenvalues of $U$. The $\tanh$ keeps the state between −1 and 1.

# %% tags=["hide-input"]
nodes = {"$h_{t-1}$": (0, 1), "$x_t$": (1, 0), "tanh": (1, 1), "$h_t$": (2, 1)}
draw_graph(nodes, [("$h_{t-1}$", "tanh", "$h_t$"), ("$x_t$", "tanh")], height=1)
show_figure("The simple cell: the previous state and the new input enter one tanh, which gives the new state.")


# %%
def step_rnn(x, h, c, w, u, b):
    return np.tanh(x @ w + h @ u + b), c


assert_matches_keras(step_rnn, keras.layers.SimpleRNN)

# %% [markdown]
# ## Long short-term memory (LSTM)
#
# The LSTM adds a second state $\mathbf c_t$, which no matrix ever multiplies. Three **gates** decide what it forgets ($\mathbf f$), takes in ($\mathbf i$) and shows ($\mathbf o$), and $\mathbf g$ is the candidate for what to store. All five are rows of $k$ numbers. The **sigmoid** $S(v) = 1/(1 + e^{-v})$ keeps each element of a gate between 0 and 1. With $\odot$ for the product element by element,
#
# $$\begin{aligned}
# \mathbf i &= S(\mathbf x_t W_i + \mathbf h_{t-1}U_i + \mathbf b_i),\\
# \mathbf f &= S(\mathbf x_t W_f + \mathbf h_{t-1}U_f + \mathbf b_f),\\
# \mathbf g &= \tanh(\mathbf x_t W_g + \mathbf h_{t-1}U_g + \mathbf b_g),\\
# \mathbf o &= S(\mathbf x_t W_o + \mathbf h_{t-1}U_o + \mathbf b_o),\\
# \mathbf c_t &= \mathbf f\odot\mathbf c_{t-1} + \mathbf i\odot\mathbf g,\\
# \mathbf h_t &= \mathbf o\odot\tanh\mathbf c_t .
# \end{aligned}$$
#
# Read the line for $\mathbf c_t$ as a rate equation, with a decay set by $\mathbf f$ and a source $\mathbf i\odot\mathbf g$. The cell chooses both at every step. With $\mathbf f = 1$ and $\mathbf i = 0$ it keeps a value for ever; that is the top line of the diagram.

# %% tags=["hide-input"]
gate_input = "$x_t,\\ h_{t-1}$"
nodes = {"$c_{t-1}$": (0, 3), "×|f": (1, 3), "+": (2.5, 3), "$c_t$": (5, 3), "×|i": (2.5, 2), "tanh": (3.3, 2)}
nodes |= {"×|o": (4, 2), "$h_t$": (5, 2), "f": (1, 1), "i": (2, 1), "g": (3, 1), "o": (4, 1), gate_input: (2.5, 0)}
paths = [["$c_{t-1}$", "×|f", "+", "$c_t$"], ["+", "tanh", "×|o", "$h_t$"]]
paths += [[gate_input, "f", "×|f"], [gate_input, "i", "×|i", "+"]]
paths += [[gate_input, "g", "×|i"], [gate_input, "o", "×|o"]]
draw_graph(nodes, paths, height=2.3)
show_figure(
    "The LSTM cell. Along the top, the old c is multiplied by the gate f, and i times g is added, giving the new c. "
    "Its tanh, times the gate o, is the new h. The gates and g all read the input and the old h."
)


# %%
def step_lstm(x, h, c, w, u, b):
    i, f, g, o = np.split(x @ w + h @ u + b, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


assert_matches_keras(step_lstm, keras.layers.LSTM)

# %% [markdown]
# ## The gated recurrent unit (GRU)
#
# The GRU has one state and two gates. The update gate $\mathbf z$ blends the old state with a candidate $\mathbf g$, and the reset gate $\mathbf r$ sets how much of the old state the candidate sees. All three are rows of $k$ numbers:
#
# $$\begin{aligned}
# \mathbf z &= S(\mathbf x_t W_z + \mathbf b_z + \mathbf h_{t-1}U_z + \mathbf b'_z),\\
# \mathbf r &= S(\mathbf x_t W_r + \mathbf b_r + \mathbf h_{t-1}U_r + \mathbf b'_r),\\
# \mathbf g &= \tanh\big(\mathbf x_t W_g + \mathbf b_g\\
# &\qquad\quad + \mathbf r\odot(\mathbf h_{t-1}U_g + \mathbf b'_g)\big),\\
# \mathbf h_t &= \mathbf z\odot\mathbf h_{t-1} + (1 - \mathbf z)\odot\mathbf g .
# \end{aligned}$$
#
# Each has a second row of biases, $\mathbf b'$.
#
# **A departure from the paper.** Its text applies the reset gate before the product with $U_g$, as $(\mathbf r\odot\mathbf h_{t-1})\,U_g$. We apply it afterwards, as Keras does by default, because that is the form whose parameters the paper's formula counts.

# %% tags=["hide-input"]
nodes = {"$h_{t-1}$": (0, 2), "blend": (3, 2), "$h_t$": (4, 2), "r": (1, 0.6), "g": (2.6, 0.6), "z": (2, 1.4)}
nodes |= {"$x_t$": (1.8, -0.4)}
edges = [(source, gate) for source in ("$h_{t-1}$", "$x_t$") for gate in "rgz"] + [("r", "g"), ("blend", "$h_t$")]
draw_graph(nodes, edges + [(source, "blend") for source in ("$h_{t-1}$", "g", "z")], height=2.3)
show_figure(
    "The GRU cell. The input and the old state feed the gates r and z and the candidate g, on which r also acts. "
    "The gate z blends the old state with g to give the new state."
)


# %%
def step_gru(x, h, c, w, u, b):
    xz, xr, xg = np.split(x @ w + b[0], 3)
    hz, hr, hg = np.split(h @ u + b[1], 3)
    z = sigmoid(xz + hz)
    r = sigmoid(xr + hr)
    g = np.tanh(xg + r * hg)
    return z * h + (1 - z) * g, c


assert_matches_keras(step_gru, keras.layers.GRU)

# %% [markdown]
# ## Vanishing gradients, measured
#
# A layer can learn from an early point only if its last state responds to that point. By the chain rule, the response passes through one $k \times k$ matrix of derivatives, a Jacobian, for each step between them,
#
# $$\frac{\partial\mathbf h_T}{\partial\mathbf x_t} = \frac{\partial\mathbf h_T}{\partial\mathbf h_{T-1}}\cdots\frac{\partial\mathbf h_{t+1}}{\partial\mathbf h_t}\,\frac{\partial\mathbf h_t}{\partial\mathbf x_t},$$
#
# so it tends to shrink or grow exponentially with the distance: the gradient **vanishes** or **explodes**. We measure it on untrained layers with random input, first as Keras initialises them, then with the forget or update gate biased towards keeping the state.
#
# **A departure from the paper.** Its text starts all weights by Xavier's rule and all biases at zero. The authors' scripts keep Keras's defaults, and so do we: $U$ starts orthogonal, and the LSTM's forget bias at 1.


# %%
def measure_gradients(layer, gate_bias_index=None):
    """Return the mean |∂(sum of the last state)/∂x| for each input point, latest first.

    The biases at `gate_bias_index` are first set to 4, which opens their gate.
    """
    inputs = tf.random.normal((32, length, 1), seed=seed)
    layer.build(inputs.shape)
    if gate_bias_index is not None:
        w, u, b = layer.get_weights()
        b[gate_bias_index] = 4
        layer.set_weights([w, u, b])
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        last_state = layer(inputs)
    return np.abs(tape.gradient(last_state, inputs)).mean(axis=(0, 2))[::-1]


gradients = {
    "RNN": measure_gradients(keras.layers.SimpleRNN(units)),
    "LSTM": measure_gradients(keras.layers.LSTM(units)),
    "GRU": measure_gradients(keras.layers.GRU(units)),
    "LSTM, gate open": measure_gradients(keras.layers.LSTM(units), np.s_[units : 2 * units]),
    "GRU, gate open": measure_gradients(keras.layers.GRU(units), np.s_[0, :units]),
}

# %% tags=["hide-input"]
fig, ax = plt.subplots()
for label, magnitudes in gradients.items():
    ax.semilogy(magnitudes / magnitudes[0], label=label)
ax.set(xlabel="steps into the past", ylabel="relative gradient")
add_legend_above(ax, columns=3)
show_figure(
    "The gradient against the distance into the past, on a logarithmic axis, for five cells. The table below gives the last values."
)

factors = {}
for label, magnitudes in gradients.items():
    ratio = max(magnitudes[-1] / magnitudes[0], 1e-45)  # a float32 gradient can underflow to 0
    exponent = round(np.log10(ratio))
    factors[label] = f"1e{exponent}" if exponent else "1"
display_table(pd.DataFrame(factors.items(), columns=["cell", f"factor over {length} steps"]))

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
display_markdown(
    "A layer remembers by carrying a state from each point to the next. How long it remembers depends on what each "
    f"step does to that state. With {units} units and over {length} steps, the response to a point changes by a factor "
    f"of about {factors['LSTM']} in an LSTM and {factors['GRU']} in a GRU as they are initialised, and by "
    f"{factors['LSTM, gate open']} and {factors['GRU, gate open']} once the gate is open. The simple RNN's factor, "
    f"{factors['RNN']}, is whatever its matrix $U$ happens to give."
)

# %% [markdown]
# So gates do not prevent vanishing gradients by themselves. They give training one bias with which to open a path through time, and the simple RNN has no such handle. In this study the matter is mild: the dense layer reads the state at *every* position, so each point has a short path to the output.

# %% [markdown]
# **Exercise.** One element of an LSTM's forget gate stays at $f = S(b)$, where $b$ is its bias. After how many steps has that element of $\mathbf c$ lost all but $1/e$ of what it held?
#
# <details><summary>Solution</summary>
#
# After $-1/\ln f$ steps. Keras starts the forget bias at 1, and the open gate above has 4. Since $-1/\ln S(b) \approx e^b$ for large $b$, memory grows exponentially with the bias.
#
# </details>
