# %% [markdown]
# # Your own model and data
#
# *How does a model of your own fare against the built-in ones, on systems that the paper never saw?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/own_model.ipynb my-run.ipynb -p epsilon 0.5 -p history 2
# ```

# %% tags=["parameters"]
from typing import Optional

epsilon: float = 2.0  # the bias of the simulated systems
n_systems: int = 40
history: float = 3.0  # models see each trajectory up to this time
epochs: int = 20
steps: int = 5  # of the swarm
folder: Optional[str] = None  # where to keep the results; by default nowhere

# %% tags=["hide-input"]
import numpy as np

import qdlib as qd
from qdlib.models.networks.backend import keras  # as `import keras`, without its start-up messages
from qdlib.report.figures import draw_ranking, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook
from qdlib.study.summary import summarize_scores
from qdlib.study.tables import format_scores

initialize_notebook(globals())

# %% [markdown]
# ## The data
#
# We simulate the coherence $\langle\sigma_x\rangle$ of [spin-boson systems](data.ipynb) with a larger bias $\varepsilon$ than the paper's, and with the coupling $\lambda$ and the cut-off $\gamma$ drawn at random. For your own files, use `qd.load_trajectories("runs/*.dat")` instead. A **problem** is what every model is asked: learn from `train`, see each trajectory of `test` up to the time `history`, and forecast the rest.

# %%
baths = np.random.default_rng(0).uniform([0.1, 2], [0.5, 6], (n_systems, 2))
systems = [qd.SpinBoson(epsilon=epsilon, lam=lam, gamma=gamma, beta=0.5) for lam, gamma in baths]
train, test = qd.simulate(systems, t_max=12, observable="sx").split(0.25)
problem = qd.Problem(train, test, history, name=f"⟨σx⟩ at ε = {epsilon:g}")

# %% [markdown]
# ## A network
#
# `qd.from_keras` takes a function that builds a new network. Its input is a window of shape (`window`, signals), here with one signal, and its output is the next point. The network is trained as the built-in ones are, here with [the tuned recipe](contest.ipynb).


# %%
def build_network(window):
    points = keras.Input((window, 1))
    hidden = keras.layers.Dense(64, "tanh")(keras.layers.Flatten()(points))
    return keras.Model(points, keras.layers.Dense(1)(hidden))


network = qd.from_keras(build_network, window=problem.window, recipe="tuned", epochs=epochs, batch_size=32)

# %% [markdown]
# ## A regressor, tuned
#
# `qd.from_regressor` takes anything with scikit-learn's `fit` and `predict`. This is [kernel ridge regression](kernels.ipynb) with a polynomial kernel, which is not among the paper's eight. `qd.tune` lets [the swarm](swarm.ipynb) choose its ridge `alpha` and its scale `gamma`, by the error of whole forecasts on a fifth of the training trajectories. Lists in place of the ranges would give a grid search.

# %%
from sklearn.kernel_ridge import KernelRidge

polynomial = qd.from_regressor(KernelRidge(kernel="poly", degree=3), window=problem.window, window_fraction=0.4)
space = {"alpha": qd.Range(1e-9, 1e-2, log=True), "gamma": qd.Range(1e-3, 1, log=True)}
tuning = qd.tune(polynomial, problem, space, steps=steps, folder=folder, progress=False)

# %% [markdown]
# ## The comparison
#
# `qd.compare` trains and scores the models in parallel, and gives a pandas table with a row for each run. A built-in model can go by its name. The keys of the dictionary become the column `label`. A model that fails does not stop the others, so we look at the column `status` before we draw conclusions.

# %%
own_models = {"my network": network, "untuned": polynomial, "tuned": tuning.model}
built_in_names = ["krr-g", "direct", "prony", "last"]
models = own_models | {name: name for name in built_in_names}
table = qd.compare(models, problem, folder=folder, progress=False)

failures = table[table["status"] != "succeeded"]
if not failures.empty:
    raise RuntimeError("; ".join(f"{run.label!r} did not run: {run.error}" for run in failures.itertuples()))

# %% tags=["hide-input", "nbval-ignore-output"]
scores = summarize_scores(table["result"])
texts = format_scores(scores).droplevel("case")
display_markdown(
    f"The runs: {len(train)} training and {len(test)} held-out trajectories, histories up to t = {history:g}, one seed."
)
display_table(texts.rename("MAE").rename_axis("model").reset_index())
draw_ranking(scores)
show_figure("The errors of the table above, on a logarithmic axis.")

# %% [markdown]
# ## What we found

# %% tags=["hide-input", "nbval-ignore-output"]
mae = scores["mae"].droplevel("case")
best_own = mae[list(own_models)].idxmin()
best_built_in = mae[built_in_names].idxmin()
chosen_settings = " and ".join(f"`{name}` = {value:.1g}" for name, value in tuning.settings.items())
relation = "stays ahead of" if mae[best_built_in] < mae[best_own] else "loses to"
display_markdown(
    f"The swarm tried {len(tuning.table)} settings, and chose {chosen_settings}. "
    f"On the held-out systems, that takes the regressor's mean absolute error from {texts['untuned']} to "
    f"{texts['tuned']}. The network reaches {texts['my network']}. The best built-in model, `{best_built_in}`, reaches "
    f"{texts[best_built_in]}, so it {relation} the best of ours."
)

# %% [markdown]
# Your own models are trained afresh at every call, because qdlib cannot know all that your code depends on. To keep a network, call `network.fit(train).save("mine.qd")`, and open it with `qd.load_model("mine.qd", build=build_network)`. The file holds only weights and settings, since loading one never runs code. For that reason a regressor cannot be saved.
#
# **Exercise.** Why does `qd.tune` not simply pick the settings that do best on `test`?
#
# <details><summary>Solution</summary>
#
# The best of many tries is partly lucky, and its luck belongs to those particular trajectories. Its error on them would then understate its error on new systems, and the comparison with the untuned models would be unfair.
#
# </details>
