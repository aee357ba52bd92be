# %% [markdown]
# # Convolution and pooling
#
# *How can a layer look for the same pattern at every time?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/convolution.ipynb my-run.ipynb -p kernel_size 5 -p stride 2
# ```

# %% tags=["parameters"]
filters: int = 3
kernel_size: int = 16
stride: int = 1
padding: int = 0  # zeros added at each end
seed: int = 0

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.models.networks.backend import keras
from qdlib.report.figures import create_stacked_axes, draw_graph, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook

initialize_notebook(globals())
keras.utils.set_random_seed(seed)
x = qd.paper_data("asymmetric")[0].values[20, :41].astype("float32")  # one window

# %% [markdown]
# ## A sliding filter
#
# A dense layer has separate weights for every position, so it must learn what a peak looks like anew at each one. A convolutional layer learns it once.
#
# A **filter** is a short list of weights, called its kernel (which has nothing to do with [kernel regression](kernels.ipynb)). It is laid over $\ell$ neighbouring points, multiplied, summed and moved on by $s$ points, the **stride**.
#
# The layer reads a sequence $\mathbf x_1, \dots, \mathbf x_T$, where each $\mathbf x_t$ is a row of $m$ **channels**. For a window of one signal, $m = 1$. With $k$ filters, its output at position $t$ is a row of $k$ numbers,
#
# $$\mathbf a_t = \operatorname{ReLU}\Big(\mathbf b + \sum_{q=1}^{\ell}\mathbf x_{s(t-1)+q}\,W_q\Big).$$
#
# Each of the $\ell$ weight matrices $W_q$ is $m \times k$, the biases $\mathbf b$ are a row of $k$, and ReLU sets negative elements to zero. None of the weights depends on $t$.
#
# Finite differences are filters: $(-1, 1)$ gives a slope, and $(1, -2, 1)$ a curvature. A network finds its own. Strictly the formula is a cross-correlation. A true convolution reverses the kernel, which makes no difference to weights that are learnt.
#
# The filter fits at
#
# $$M = \left\lfloor\frac{T - \ell}{s}\right\rfloor + 1$$
#
# positions. **Padding** first adds zeros at both ends, and so raises $T$. The convolutions in this book have $s = 1$ and no padding, which is what the paper means by "zero padding".

# %% tags=["hide-input"]
nodes = {f"$x_{t}$": (t, 0) for t in range(1, 7)} | {f"$a_{t}$": (t + 1, 1) for t in range(1, 5)}
nodes |= {"max|1": (2.5, 2), "max|2": (4.5, 2)}
paths = [(f"$x_{t + q}$", f"$a_{t}$") for t in range(1, 5) for q in range(3)]
paths += [(f"$a_{t}$", f"max|{(t + 1) // 2}") for t in range(1, 5)]
draw_graph(nodes, paths, height=1.9)
show_figure(
    "Six points feed four filter outputs, three neighbours to each. Pooling keeps the larger of each two outputs."
)

# %% [markdown]
# The diagram shows one filter with $\ell = 3$, and the pooling that follows it. Here is the formula in NumPy, checked against Keras.

# %%
layer = keras.layers.Conv1D(filters, kernel_size, stride, activation="relu", bias_initializer="random_normal")
keras_output = layer(keras.layers.ZeroPadding1D(padding)(x[None, :, None]))
w, b = layer.get_weights()

padded = np.pad(x, padding)[:, None]
start_indices = range(0, len(padded) - kernel_size + 1, stride)
a = np.maximum(0, [np.einsum("qc,qcj->j", padded[i : i + kernel_size], w) + b for i in start_indices])

assert len(a) == (len(x) - kernel_size + 2 * padding) // stride + 1
assert np.allclose(a, keras_output[0], atol=1e-5)

# %% [markdown]
# ## Pooling
#
# **Max-pooling** keeps only the larger of each two neighbouring positions, channel by channel. Its output at position $t$ is
#
# $$\max(\mathbf a_{2t-1},\ \mathbf a_{2t}).$$
#
# It has no parameters. It halves the length, and with it the size of the dense layer that follows. The paper's convolutional network, CNN, is two convolutions, the second reading the first one's filters as its channels, then pooling and a dense layer.
#
# **A departure from the paper.** Its text gives the pooling a stride of 1. We use 2, because only that gives [the number of parameters](parameter_counts.ipynb) that the paper states.

# %%
pairs = a[: len(a) // 2 * 2].reshape(-1, 2, filters)
pooled = pairs.max(axis=1)
assert np.allclose(pooled, keras.layers.MaxPooling1D(2)(keras_output)[0], atol=1e-5)

# %% tags=["hide-input"]
titles = "The window", "After the untrained filters", "After pooling"
axes = create_stacked_axes(3, height=1.3, sharex=True)
for ax, values, title in zip(axes, (x, a, pooled), titles, strict=True):
    ax.plot(range(1, len(values) + 1), values, marker=".")
    ax.set(title=title, ylabel="value")
ax.set_xlabel("position")
show_figure(f"A window of {len(x)} points, the {len(a)} outputs of each filter, and the {len(pooled)} left by pooling.")

# %% [markdown]
# In the paper's CNN, the data pass through these shapes:

# %% tags=["hide-input"]
shapes = pd.DataFrame(qd.build_model("cnn").architecture.shapes, columns=["positions", "channels"])
shapes.insert(0, "after", ["window", "first convolution", "second convolution", "pooling", "dense", "output"])
display_table(shapes)

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
display_markdown(
    "A layer looks for the same pattern at every time by using the same few weights at every position. "
    f"Here {filters} filters of size {kernel_size} turn {len(x)} points into {a.size} numbers with only "
    f"{layer.count_params()} parameters, where a dense layer with as many outputs would need {a.size * (len(x) + 1):,}. "
    "Pooling then keeps whether a pattern was found, and forgets a little of where."
)

# %% [markdown]
# **Exercise.** How many points of the window does one output of the second convolution see, with kernel sizes $\ell_1$ and $\ell_2$? And after pooling?
#
# <details><summary>Solution</summary>
#
# It sees $\ell_2$ neighbouring positions, each of which sees $\ell_1$ points: $\ell_1 + \ell_2 - 1$ in all. Pooling adds one. Only the dense layer sees the whole window.
#
# </details>
