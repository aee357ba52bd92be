# %% [markdown]
# # Parameter counts
#
# *The paper compares networks of about equal size. Where do their parameters sit, and how equal are they?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/parameter_counts.ipynb my-run.ipynb -p window 61
# ```

# %% tags=["parameters"]
window: int = 41  # points that each network reads
tolerance: float = 0.05  # how far from the budget still counts as equal
seed: int = 0

# %% tags=["hide-input"]
from contextlib import suppress

import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.models.networks.architectures import InfeasibleArchitectureError
from qdlib.models.networks.backend import keras
from qdlib.plot import add_legend_above
from qdlib.report.figures import create_stacked_axes, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook

initialize_notebook(globals())

# %% [markdown]
# Three sources speak in this chapter. **The paper's** text gives formulas and the budget. **The scripts** that its authors released give the sizes of the layers. **Ours** are the counts, which we compute from those sizes.
#
# ## The formulas
#
# A dense layer with $m$ inputs and $k_1$ units has a weight for each pair and a bias for each unit. The other layers follow by counting such blocks, with $m$ inputs at each position. None of their counts depends on the length of the sequence, because every position shares the weights.
#
# Below, $k_1$ and $k_2$ are the units or filters of two stacked layers, and $\ell_1$ and $\ell_2$ their kernel sizes. $P_C$, $P_R$ and $P_2$ name counts that later rows use again. We check each formula against Keras at random sizes.
#
# **A departure from the paper.** Its text gives a dense layer $m(k_1 + 1)$ parameters, with the two sizes exchanged. The formula here is the one that Keras confirms.

# %% tags=["hide-input"]
m, k1, k2, size1, size2 = np.random.default_rng(seed).choice(range(2, 15), 5, replace=False).tolist()
layers = keras.layers


def count_parameters(keras_layers):
    return keras.Sequential([keras.Input((40, m)), *keras_layers]).count_params()


def create_bidirectional_rnn(units):
    return layers.Bidirectional(layers.SimpleRNN(units, return_sequences=True))


def create_two_layers(layer_type):
    return [layer_type(k1, return_sequences=True), layer_type(k2)]


p_c = k1 * (m * size1 + 1)
p_r = k1 * (k1 + m + 1)
p_2 = p_r + k2 * (k2 + k1 + 1)
# A description, the formula, its value, and the Keras layers that it counts.
formulas = [
    ("dense", "k_1(m + 1)", k1 * (m + 1), [layers.Dense(k1)]),
    ("convolution", r"P_C = k_1(m\ell_1 + 1)", p_c, [layers.Conv1D(k1, size1)]),
    (
        "two convolutions",
        r"P_C + k_2(k_1\ell_2 + 1)",
        p_c + k2 * (k1 * size2 + 1),
        [layers.Conv1D(k1, size1), layers.Conv1D(k2, size2)],
    ),
    ("pooling", "0", 0, [layers.MaxPooling1D()]),
    ("RNN", "P_R = k_1(k_1 + m + 1)", p_r, [layers.SimpleRNN(k1)]),
    ("LSTM", "4P_R", 4 * p_r, [layers.LSTM(k1)]),
    ("GRU", "3k_1(k_1 + m + 2)", 3 * k1 * (k1 + m + 2), [layers.GRU(k1)]),
    ("two RNN layers", "P_2 = P_R + k_2(k_2 + k_1 + 1)", p_2, create_two_layers(layers.SimpleRNN)),
    ("two LSTM layers", "4P_2", 4 * p_2, create_two_layers(layers.LSTM)),
    ("two GRU layers", "3(P_2 + k_1 + k_2)", 3 * (p_2 + k1 + k2), create_two_layers(layers.GRU)),
    ("bidirectional RNN", "2P_R", 2 * p_r, [create_bidirectional_rnn(k1)]),
    (
        "two of those",
        "2P_R + 2k_2(2k_1 + k_2 + 1)",
        2 * p_r + 2 * k2 * (2 * k1 + k2 + 1),
        [create_bidirectional_rnn(k1), create_bidirectional_rnn(k2)],
    ),
    (
        "convolution, RNN",
        "P_C + k_2(k_2 + k_1 + 1)",
        p_c + k2 * (k2 + k1 + 1),
        [layers.Conv1D(k1, size1), layers.SimpleRNN(k2)],
    ),
    (
        "convolution, two-way RNN",
        "P_C + 2k_2(k_2 + k_1 + 1)",
        p_c + 2 * k2 * (k2 + k1 + 1),
        [layers.Conv1D(k1, size1), create_bidirectional_rnn(k2)],
    ),
]
rows = []
for description, formula, expected_count, keras_layers in formulas:
    assert count_parameters(keras_layers) == expected_count, description
    rows.append({"layers": description, "formula": f"${formula}$", "count": expected_count})
display_markdown(
    f"With $m = {m}$, $k_1 = {k1}$, $k_2 = {k2}$, $\\ell_1 = {size1}$ and $\\ell_2 = {size2}$, the formulas and Keras agree on every count:"
)
display_table(pd.DataFrame(rows))

# %% [markdown]
# ## The budget, by hand
#
# The CNN sets the budget for all the others. The paper gives it 235 filters of size 16, then 125 of size 7, and states a total of 530,258. The two convolutions shorten its window of 41 points by 15 and by 6, and pooling halves what is left. That needs a pooling stride of 2, where the paper's text says 1.

# %%
positions = (41 - 15 - 6) // 2
cnn_counts = {
    "235 × (16 + 1)": 235 * (16 + 1),
    "125 × (235 × 7 + 1)": 125 * (235 * 7 + 1),
    f"256 × ({positions} × 125 + 1)": 256 * (positions * 125 + 1),
    "256 + 1": 256 + 1,
}
budget = sum(cnn_counts.values())
assert budget == qd.build_model("cnn").to_keras().count_params() == 530_258

# %% tags=["hide-input"]
layer_names = ["first convolution", "second convolution", "dense", "output", "**total**"]
formatted_counts = [f"{count:,}" for count in (*cnn_counts.values(), budget)]
display_table(pd.DataFrame({"layer": layer_names, "sum": [*cnn_counts, ""], "parameters": formatted_counts}))

# %% [markdown]
# ## The fourteen against the budget
#
# The paper's rule is that every network lies within 5% of the budget. The sizes below, the units or filters of the first two layers, are the scripts'. The exception is FFNN, whose sizes meet the budget but are not confirmed as the authors'. The counts are ours.

# %%
layer_counts = {}
for name in NETWORK_NAMES:
    with suppress(InfeasibleArchitectureError):  # its filters need a longer window
        layer_counts[name] = qd.build_model(name, window=window).architecture.parameter_counts

total_counts = pd.Series({name: sum(counts) for name, counts in layer_counts.items()})
dense_counts = pd.Series({name: counts[-2] for name, counts in layer_counts.items()})
deviations = total_counts / budget - 1

# %% tags=["hide-input"]
table = pd.DataFrame(index=pd.Index(NETWORK_NAMES, name="network"))
table["sizes"] = ["{}, {}".format(*qd.build_model(name).settings.sizes) for name in NETWORK_NAMES]
table["parameters"] = total_counts.map("{:,}".format)
table["from the budget"] = deviations.map("{:+.1%}".format)
display_table(table.fillna({"parameters": f"does not fit a window of {window}"}).reset_index())

(ax,) = create_stacked_axes(height=3.8)
budget_range = budget * (1 - tolerance) / 1e3, budget * (1 + tolerance) / 1e3
ax.axvspan(*budget_range, color="0.85", label=f"budget ± {tolerance:.0%}")
dense_widths = dense_counts / 1e3
other_widths = (total_counts - dense_counts) / 1e3
ax.barh(total_counts.index, dense_widths, 0.6, label="last hidden dense layer")
ax.barh(total_counts.index, other_widths, 0.6, left=dense_widths, hatch="//", edgecolor="white", label="other layers")
ax.set_xlabel("parameters (thousands)")
ax.invert_yaxis()
add_legend_above(ax, columns=2)
show_figure(
    "A bar for each network's parameters, as in the table above, split into the last hidden dense layer and the rest."
)

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
dense_fractions = (dense_counts / total_counts).drop(["cnn", "ffnn"], errors="ignore")
outside_budget = deviations[deviations.abs() > tolerance]
within_budget_count = len(total_counts) - len(outside_budget)
exceptions = ", ".join(f"`{name}` ({value:+.1%})" for name, value in outside_budget.items())
display_markdown(
    f"In the {len(dense_fractions)} networks with recurrent layers, {dense_fractions.min():.1%} to "
    f"{dense_fractions.max():.1%} of the parameters sit in the dense layer that follows them. "
    f"With a window of {window} points, the number of networks within "
    f"{tolerance:.0%} of the paper's budget of {budget:,} is {within_budget_count} of {len(NETWORK_NAMES)}. "
    + (f"Outside that range: {exceptions}. " if exceptions else "")
    + "Equal totals thus say little about the size of the recurrent layers, or about the time that they take."
)

# %% [markdown]
# **Exercise.** Why does one more unit in the last recurrent layer cost so much more than one more in the first?
#
# <details><summary>Solution</summary>
#
# It adds one number at each of the sequence's $M$ positions, and the dense layer gives each 256 weights: $256M$ parameters. A unit in the first layer adds only rows and columns to the cells' small matrices.
#
# </details>
