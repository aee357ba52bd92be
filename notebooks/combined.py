# %% [markdown]
# # Bidirectional and convolutional-recurrent networks
#
# *What is gained by reading a window both ways, or by filtering it first?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/combined.ipynb my-run.ipynb -p filters 12 -p units 3
# ```

# %% tags=["parameters"]
filters: int = 8
units: int = 6
seed: int = 0

# %% tags=["hide-input"]
import numpy as np

import qdlib as qd
from qdlib.models.networks.backend import keras
from qdlib.report.figures import draw_graph, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook
from qdlib.study.study import Study
from qdlib.study.summary import summarize_scores
from qdlib.study.tables import describe_results, format_scores

initialize_notebook(globals())
keras.utils.set_random_seed(seed)
x = qd.paper_data("asymmetric")[0].values[20, :41].astype("float32")  # one window

# %% [markdown]
# ## Reading both ways
#
# The whole window lies in the past, so nothing forbids reading it backwards. A **bidirectional** layer runs two independent [cells](recurrent.ipynb), $R$ and $R'$, over the inputs $\mathbf x_1, \dots, \mathbf x_T$, one from each end. Each starts from a state of zeros, and the layer joins their states at every position $t$:
#
# $$\begin{aligned}
# \mathbf h^\rightarrow_t &= R(\mathbf x_t, \mathbf h^\rightarrow_{t-1}),\\
# \mathbf h^\leftarrow_t &= R'(\mathbf x_t, \mathbf h^\leftarrow_{t+1}),\\
# \mathbf h_t &= [\mathbf h^\rightarrow_t, \mathbf h^\leftarrow_t].
# \end{aligned}$$
#
# Each $\mathbf x_t$ is a row of $m$ numbers, and each cell's state a row of $k$, so $\mathbf h_t$ has $2k$. Every position then knows something of the whole window. BRNN, BLSTM and BGRU stack two such layers, with RNN, LSTM and GRU cells.

# %% tags=["hide-input"]
nodes = {}
edges = []
for t in 1, 2, 3:
    point = f"$x_{t}$"
    forward = f"R|{t}"
    backward = f"R′|{t}"
    output = f"$h_{t}$"
    nodes |= {point: (2 * t, 0), forward: (2 * t - 0.5, 1), backward: (2 * t + 0.5, 2), output: (2 * t, 3)}
    edges += [(point, forward), (point, backward), (forward, output), (backward, output)]
    if t > 1:
        edges += [(f"R|{t - 1}", forward), (backward, f"R′|{t - 1}")]
draw_graph(nodes, edges, height=2.3)
show_figure(
    "Three inputs feed a chain of cells that runs forwards and one that runs backwards. Each output joins the two."
)

# %% [markdown]
# ## Filtering first
#
# In CRNN, CLSTM and CGRU, a [convolution](convolution.ipynb) replaces the first recurrent layer. The cell reads the filters' outputs, and a dense layer reads all of the cell's states laid end to end:
#
# $$\begin{aligned}
# \mathbf a_t &= \operatorname{ReLU}\Big(\mathbf b + \sum_{q=1}^{\ell} x_{t-1+q}\,W_q\Big),\\
# \mathbf h_t &= R(\mathbf a_t, \mathbf h_{t-1}),\\
# \mathbf a' &= \operatorname{ReLU}\big([\mathbf h_1, \dots, \mathbf h_M]\,W' + \mathbf b'\big),\\
# \hat y &= \mathbf a'\,W'' + b''.
# \end{aligned}$$
#
# ReLU sets negative elements to zero. With $k_1$ filters of size $\ell$, and $k_2$ units in the cell, the symbols are these:
#
# | Symbol | Shape | Meaning |
# |---|---|---|
# | $x_t$ | number | point $t$ of the window's $T$ |
# | $W_q$, $\mathbf b$ | rows of $k_1$ | the filters' weights for their $q$th point, and their biases |
# | $\mathbf a_t$ | row of $k_1$ | the filters' outputs, at each of $M = T - \ell + 1$ positions |
# | $\mathbf h_t$ | row of $k_2$ | the cell's state |
# | $W'$ | $Mk_2 \times 256$ | the dense layer's weights |
# | $\mathbf b'$, $\mathbf a'$ | rows of 256 | its biases and its output |
# | $W''$ | $256 \times 1$ | the output layer's weights |
# | $b''$, $\hat y$ | numbers | its bias, and the predicted next point |
#
# The filters sum up the local shape, so at each step the cell can see something like a phase and an amplitude, and not one bare value. CBRNN, CBLSTM and CBGRU make that cell bidirectional, which doubles the length of $\mathbf h_t$.
#
# **A departure from the paper.** Its text gives these six networks the CNN's 235 filters. None of the authors' scripts does, and we follow the scripts.
#
# Here is the whole of CBRNN, in NumPy and checked against Keras.

# %% tags=["hide-input"]
labels = ["window", "filters", "two-way\ncells", "dense", "next\npoint"]
draw_graph({label: (i, 0) for i, label in enumerate(labels)}, [labels], height=0.4)
show_figure("A window passes through filters, two-way cells and a dense layer, which gives the next point.")

# %%
model = qd.build_model("cbrnn", sizes=(filters, units), seed=seed)
network = model.to_keras()
network.set_weights([w + np.random.normal(0, 0.05, w.shape) for w in network.get_weights()])
kernel, bias, *cell_weights, w1, b1, w2, b2 = network.get_weights()


def compute_states(sequence, w, u, b):
    h = np.zeros(units)
    states = []
    for a in sequence:
        h = np.tanh(a @ w + h @ u + b)
        states.append(h)
    return np.array(states)


a = np.maximum(0, np.lib.stride_tricks.sliding_window_view(x, len(kernel)) @ kernel[:, 0] + bias)
forward_states = compute_states(a, *cell_weights[:3])
backward_states = compute_states(a[::-1], *cell_weights[3:])[::-1]
h = np.hstack([forward_states, backward_states])
prediction = np.maximum(0, h.ravel() @ w1 + b1) @ w2 + b2

assert np.allclose(prediction, network(x[None, :, None]), atol=1e-4)

# %% [markdown]
# ## What each idea costs and gains

# %% tags=["hide-input"]
display_markdown(
    f"Above, the convolution shortens the sequence from {len(x)} to {len(a)} steps, so the cell has less to do in series. "
    f"Two directions of {units} units then hand {h.size} numbers to the dense layer. That layer is most of each network, "
    "so at a fixed number of parameters a second direction is paid for with fewer units. The table gives the units of the "
    "last recurrent layer, and the mean absolute error (MAE) of the book's stored forecasts from "
    "[the comparison](comparison.ipynb)."
)
CELLS = "rnn", "lstm", "gru"
names = [prefix + cell for cell in CELLS for prefix in ("", "b", "c", "cb")]
with Study(folder=None, compute=False) as study:
    results = study.comparison(names)
scores = summarize_scores(results)
table = format_scores(scores).unstack(sort=False).loc[names].add_prefix("MAE, ")
table.insert(0, "units", [qd.build_model(name).settings.sizes[1] for name in names])
display_table(table.reset_index(names="network"))
display_markdown(f"Each error is the mean over the seeds, under the paper's recipe ({describe_results(results)}).")

# %% [markdown]
# ## What we found


# %% tags=["hide-input"]
def select_scores(prefixes):
    return scores.loc[[prefix + cell for prefix in prefixes for cell in CELLS]].reset_index()


def describe_effect(baseline_prefixes, variant_prefixes):
    """Compare the errors of the networks named with each of `variant_prefixes` and the matching baseline prefix."""
    baseline = select_scores(baseline_prefixes)
    variant = select_scores(variant_prefixes)
    ratios = variant["mae"] / baseline["mae"]
    gain_count = (variant["high"] < baseline["low"]).sum()
    loss_count = (variant["low"] > baseline["high"]).sum()
    if ratios.median() >= 1:
        conclusion = "gains nothing here"
    elif ratios.max() < 1:
        conclusion = "helps"
    else:
        conclusion = "helps, though not always"
    return (
        f"{conclusion}. Over {len(ratios)} pairs of networks with and without it, it multiplies the error by {ratios.median():.2f} in "
        f"the median. The seeds' ranges show a clear gain in {gain_count} of the pairs, and a clear loss in {loss_count}."
    )


display_markdown(f"Reading the window both ways {describe_effect(('', 'c'), ('b', 'cb'))}")
display_markdown(f"Filtering it first {describe_effect(('', 'b'), ('c', 'cb'))}")

# %% [markdown]
# **Exercise.** Recurrent layers accept sequences of any length. Can these networks forecast from a shorter window than they were trained on?
#
# <details><summary>Solution</summary>
#
# No. Flattening gives the dense layer one weight for each position and unit, which fixes the length. A network that passed on only its last state would accept any length.
#
# </details>
