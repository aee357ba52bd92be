# %% [markdown]
# # Networks and dense layers
#
# *What is a neural network, and how does it learn to predict the next point?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/architectures.ipynb my-run.ipynb -p units 64
# ```

# %% tags=["parameters"]
units: int = 16  # of each hidden layer
epochs: int = 10
seed: int = 0

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.models.networks.architectures import Convolution, Dense, Recurrent
from qdlib.models.networks.backend import keras, tf
from qdlib.plot import add_legend_above
from qdlib.report.figures import create_panel_grid, draw_graph, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook

initialize_notebook(globals())
keras.utils.set_random_seed(seed)
x = qd.paper_data("asymmetric")[0].values[20, :41].astype("float32")  # one window

# %% [markdown]
# ## A dense layer
#
# The task is to map a **window** $\mathbf x$, a row of $T = 41$ successive values of $\langle\sigma_z\rangle$, to a prediction $\hat y$ of the next value $y$.
#
# A network is a function with many adjustable numbers, its **parameters**, built by chaining simple **layers**. The simplest layer maps a row $\mathbf x$ of $m$ numbers to a row $\mathbf a$ of $k$ numbers:
#
# $$\mathbf a = \operatorname{ReLU}(\mathbf x W + \mathbf b).$$
#
# Its parameters are the **weights** $W$, an $m \times k$ matrix, and the **biases** $\mathbf b$, a row of $k$. Each of the $k$ outputs is a **unit**. The rectified linear unit, ReLU, sets every negative element to zero. Without it, a chain of layers would collapse into one linear map.
#
# The feed-forward network, FFNN, is two such **hidden** layers, of $k_1$ and $k_2$ units, and an output layer with one unit and no ReLU:
#
# $$\begin{aligned}
# \mathbf a_1 &= \operatorname{ReLU}(\mathbf x W_1 + \mathbf b_1),\\
# \mathbf a_2 &= \operatorname{ReLU}(\mathbf a_1 W_2 + \mathbf b_2),\\
# \hat y &= \mathbf a_2 W_3 + b_3 .
# \end{aligned}$$
#
# Here $W_1$ is $T \times k_1$, $W_2$ is $k_1 \times k_2$, and $W_3$ is $k_2 \times 1$.

# %% tags=["hide-input"]
labels = ["window", "dense\nReLU|1", "dense\nReLU|2", "dense\nlinear", "next\npoint"]
draw_graph({label: (i, 0) for i, label in enumerate(labels)}, [labels], height=0.4)
show_figure("A window passes through two dense layers with ReLU, then a linear one, which gives the next point.")

# %% [markdown]
# Three lines of NumPy reproduce the Keras model. We randomise the biases, which start at zero, so that the check covers them too.

# %%
network = qd.build_model("ffnn", sizes=(units, units), seed=seed).to_keras()
network.set_weights([w + np.random.normal(0, 0.1, w.shape) for w in network.get_weights()])
w1, b1, w2, b2, w3, b3 = network.get_weights()

a1 = np.maximum(0, x @ w1 + b1)
a2 = np.maximum(0, a1 @ w2 + b2)
prediction = a2 @ w3 + b3

assert np.allclose(prediction, network(x[None, :, None]), atol=1e-5)

# %% [markdown]
# ## Why that is enough
#
# With one input, a ReLU unit is a hinge: flat up to some point, and a straight line beyond it. A weighted sum of hinges is a broken line, and with enough of them it follows any continuous curve. Below, the hinges are spread evenly, and only the output weights are fitted.

# %% tags=["hide-input"]
t = np.linspace(0, 4, 41)
axes = create_panel_grid(["3 units", "6 units", "12 units"], "input", "output", columns=3)
for unit_count, ax in zip((3, 6, 12), axes.values(), strict=True):
    knots = np.arange(unit_count) * 4 / unit_count
    features = np.column_stack([np.ones_like(t), np.maximum(0, t[:, None] - knots)])
    ax.plot(t, x, "-", color="0.7", linewidth=4, label="a curve")
    ax.plot(t, features @ np.linalg.lstsq(features, x)[0], "-", label="sum of hinges")
add_legend_above(ax)
show_figure("A damped oscillation, fitted by sums of 3, 6 and 12 hinges. Three follow it roughly, and twelve closely.")

# %% [markdown]
# The same holds for any number of inputs, and is called the **universal approximation theorem**. It says that good weights exist. It does not say how many units they need, or that training will find them.
#
# ## Learning
#
# Collect all the parameters in one vector $\boldsymbol\theta$. Training looks for the values that make the **loss** $L$, the mean squared error on known examples, small:
#
# $$L(\boldsymbol\theta) = \frac1B\sum_{i=1}^{B}\left(\hat y_i - y_i\right)^2 .$$
#
# Each step takes a random **batch** of $B$ windows, numbered by $i$, gets the gradient $\nabla L$, which has the shape of $\boldsymbol\theta$, and moves downhill. One pass through all the windows is an **epoch**.
#
# The gradient comes from the chain rule, applied from the output backwards (**back-propagation**). Let $\boldsymbol\delta$, a row of $k$, be the derivative of $L$ with respect to a layer's $\mathbf x W + \mathbf b$. Then for one window
#
# $$\begin{aligned}
# \partial L/\partial W &= \mathbf x^\top\boldsymbol\delta,\\
# \partial L/\partial\mathbf b &= \boldsymbol\delta,\\
# \partial L/\partial\mathbf x &= \boldsymbol\delta\,W^\top .
# \end{aligned}$$
#
# The last of these, set to zero where the ReLU before it was off, is the $\boldsymbol\delta$ of the layer before. So all the derivatives together cost only about two more passes through the network.
#
# The Adam optimiser keeps running means of the gradient, $\boldsymbol\mu$, and of its square, $\boldsymbol\nu$. Both have the shape of $\boldsymbol\theta$ and start at zero. Its step number $\tau$ is, element by element,
#
# $$\begin{aligned}
# \boldsymbol\mu &\leftarrow 0.9\,\boldsymbol\mu + 0.1\,\nabla L,\\
# \boldsymbol\nu &\leftarrow 0.999\,\boldsymbol\nu + 0.001\,(\nabla L)^2,\\
# \boldsymbol\theta &\leftarrow \boldsymbol\theta - \eta\,\frac{\sqrt{1 - 0.999^{\,\tau}}}{1 - 0.9^{\,\tau}}\,\frac{\boldsymbol\mu}{\sqrt{\boldsymbol\nu} + 10^{-7}} .
# \end{aligned}$$
#
# The **learning rate** $\eta$ is thus roughly how far each parameter moves in a step. Here is the first step towards a target of 0.5, by Keras and then by hand for the last layer:

# %%
with tf.GradientTape() as tape:
    loss = (network(x[None, :, None]) - 0.5) ** 2
keras.optimizers.Adam(1e-4).apply(tape.gradient(loss, network.weights), network.weights)

gradient = 2 * (prediction - 0.5) * a2[:, None]
mu = 0.1 * gradient
nu = 0.001 * gradient**2
updated_w3 = w3 - 1e-4 * np.sqrt(0.001) / 0.1 * mu / (np.sqrt(nu) + 1e-7)

assert np.allclose(updated_w3, network.get_weights()[4], rtol=0, atol=1e-6)

# %% [markdown]
# Training starts from random weights, since units that start alike would stay alike. **Xavier initialisation** draws them uniformly from $\pm\sqrt{6/(m + k)}$, which keeps signals and gradients at about the same size from layer to layer. A **seed** fixes these draws and the order of the batches. Another seed gives another network, with another error.
#
# Training is that step, repeated. Here our small network learns from the windows of 40 trajectories, and is tested on those of 10 others.

# %%
train, test = qd.paper_data("asymmetric")[0][::9].split(0.2, seed)
windows, targets = train.windows(41)
test_windows, test_targets = test.windows(41)

network.compile(keras.optimizers.Adam(1e-3), loss="mse")
initial_loss = network.evaluate(test_windows[..., None], test_targets, verbose=0)
network.fit(windows[..., None], targets, batch_size=128, epochs=epochs, verbose=0)
final_loss = network.evaluate(test_windows[..., None], test_targets, verbose=0)

# %% tags=["hide-input"]
ffnn_settings = qd.build_model("ffnn").settings
cnn_settings = qd.build_model("cnn").settings
display_markdown(
    f"The networks of the comparison follow the paper's recipe. Each trains for {ffnn_settings.epochs} epochs at "
    f"$\\eta = {ffnn_settings.learning_rate:g}$, in batches of {ffnn_settings.batch_size} "
    f"({cnn_settings.batch_size} for the CNN), with {ffnn_settings.validation_fraction:.0%} of the windows kept "
    "aside to [watch its progress](learning_curves.ipynb)."
)

# %% [markdown]
# ## The fourteen networks
#
# The other thirteen put two layers that know about time in front of one dense layer. The next chapters explain them. The sizes are those of the authors' released scripts, except FFNN's, which we could not confirm as theirs.


# %% tags=["hide-input"]
def describe_layer(layer):
    if isinstance(layer, Recurrent):
        prefix = "two-way " if layer.directions == 2 else ""
        return f"{prefix}{layer.cell.upper()} {layer.units}"
    if isinstance(layer, Convolution):
        return f"Convolution {layer.filters}"
    if isinstance(layer, Dense):
        return f"Dense {layer.units}"
    return "MaxPool 2"


descriptions = [" → ".join(map(describe_layer, qd.build_model(name).architecture.layers)) for name in NETWORK_NAMES]
display_table(pd.DataFrame({"network": NETWORK_NAMES, "layers, with their units or filters": descriptions}))

# %% [markdown]
# ## What we found

# %% tags=["hide-input", "nbval-ignore-output"]
display_markdown(
    "A neural network is a chain of matrix products with a simple nonlinear function between them. It learns by "
    "moving each parameter, a little at a time, in the direction that lowers its error on known windows. "
    f"Ours has {network.count_params():,} parameters, and {epochs} epochs took its root-mean-square error for the next "
    f"point of unseen trajectories from {initial_loss**0.5:.2g} to {final_loss**0.5:.2g}. A dense network has no notion of time, "
    "though: shuffle the points of every window in the same way, and it would learn just as well."
)

# %% [markdown]
# **Exercise.** How does the error of the sum of hinges fall as their number doubles? What does that suggest about ReLU networks on smooth data?
#
# <details><summary>Solution</summary>
#
# A straight piece misses a smooth curve by an amount that grows as the square of its length, so the error falls fourfold. Every ReLU network is piecewise linear, so its error falls only as a power of the number of pieces. A smooth kernel can converge far faster.
#
# </details>
