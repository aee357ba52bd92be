# %% [markdown]
# # Learning curves
#
# *Do the networks learn steadily, do they overfit, and is the learning rate right?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/learning_curves.ipynb my-run.ipynb -p profile quick -p models ffnn,cgru -p noise 1e-3
# ```

# %% tags=["parameters"]
from typing import Optional

profile: str = "paper"  # or "quick"
models: Optional[list[str]] = None  # by default all fourteen
case: str = "symmetric"  # or "asymmetric"
epochs: Optional[int] = None  # by default the profile's
seed: int = 0
rates: list[float] = [1e-5, 1e-4, 1e-3]
history: Optional[float] = None  # models see each trajectory up to this time; by default 4, or a fifth of a file
n_train: Optional[int] = None  # at most this many training trajectories; by default the profile's
noise: float = 0.0  # the size of Gaussian noise on the training data and the histories
observable: Optional[str] = None  # sx, sy or sz; with files, their column
files: Optional[list[str]] = None  # your own trajectories, as paths or patterns
time: Optional[str] = None  # the files' time column, if that is unclear
dt: Optional[float] = None  # the files' time step, if they have no times
epsilon: Optional[list[float]] = None  # biases to simulate; each is a case of its own
lam: Optional[list[float]] = None  # couplings to simulate; by default the paper's
gamma: Optional[list[float]] = None  # cut-offs to simulate; by default the paper's
beta: Optional[list[float]] = None  # inverse temperatures to simulate; by default the paper's
folder: str = "qdlib-results"  # where new results go
recompute: bool = False  # ignore all stored results
scheduler: Optional[str] = None  # a Dask address

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.plot import add_legend_above
from qdlib.report.analysis import compute_final_validation_mae, is_overfitting
from qdlib.report.figures import create_panel_grid, show_figure
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.study.study import RATE_MODELS, Study
from qdlib.study.summary import summarize_scores, summarize_seeds
from qdlib.study.tables import describe_results, format_comparison_table, format_score

initialize_notebook(globals())
options = get_study_options(globals())
if not set(models or []) <= set(NETWORK_NAMES):
    raise ValueError(f"models must be networks: {', '.join(NETWORK_NAMES)}; got {models}")
if case == "both" or len(epsilon or []) > 1:
    raise ValueError("this chapter shows one case: give one case, or one epsilon")

# %% [markdown]
# ## Training and validation error
#
# A random fifth of the windows is kept for **validation**. After each epoch, or pass through the other windows, we record the one-step error on those $n$ windows,
#
# $$\text{MAE} = \frac1n\sum_{i=1}^n|\hat y_i - y_i|,$$
#
# where $y_i$ is the point after window $i$ and $\hat y_i$ its prediction. Beside it stands the mean of the same error over that epoch's training batches. A network **overfits** when its training error goes on falling while its validation error rises. This is our version of the paper's Figure 3.

# %%
with Study(profile, case=case, epochs=epochs, **options) as study:
    results = study.comparison(models or NETWORK_NAMES)
    rate_results = study.rates(models or RATE_MODELS, rates)
curves = {result.model: pd.DataFrame(result.report["curves"]) for result in results if result.succeeded}

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% tags=["hide-input"]
display_markdown(f"The runs: {describe_results(results)}.")
unsuccessful = [result for result in results if not result.succeeded]
if unsuccessful:
    display_table(format_comparison_table(unsuccessful).drop(columns="parameters").reset_index())
if curves:
    for name, ax in create_panel_grid(list(curves), "epoch", "one-step MAE", columns=3).items():
        ax.semilogy(curves[name].index + 1, curves[name][["mae", "val_mae"]], label=["training", "validation"])
    add_legend_above(ax)
    show_figure("The training and the validation error of each network against the epoch, on a logarithmic axis.")

# %% [markdown]
# The validation curve is the rougher, because it is taken at one set of weights, wherever the last batch left them, while the training curve averages over a whole epoch. And it is a lenient test: each validation window shares all but one of its points with its neighbours in the training set.
#
# ## The learning rate
#
# The rate $\eta$ is roughly how far each weight moves in a step, and it trades speed for precision. With small steps the error falls smoothly, but may not arrive in time. With large ones it falls at once and then jitters, since each batch pushes the weights in a slightly different direction. The paper uses $10^{-4}$; here it stands between its neighbours.

# %% tags=["hide-input"]
trained_results = [result for result in rate_results if result.succeeded]
if trained_results:
    network_names = list(dict.fromkeys(result.model for result in trained_results))
    axes = create_panel_grid(network_names, "epoch", "validation MAE", columns=3)
    for result in trained_results:
        curve = result.report["curves"]["val_mae"]
        ax = axes[result.model]
        ax.semilogy(range(1, len(curve) + 1), curve, label=f"η = {result.settings['learning_rate']:.0e}")
    add_legend_above(ax)
    show_figure("The validation error against the epoch, for each network at each learning rate.")
rows = [
    {
        "network": result.model,
        "η": result.settings["learning_rate"],
        "validation MAE": compute_final_validation_mae(result) if result.succeeded else np.nan,
        "forecast MAE": format_score(summarize_seeds([result])),
    }
    for result in rate_results
]
final_errors = pd.DataFrame(rows).sort_values(["network", "η"])
display_markdown(
    "The validation MAE is the mean of the last five epochs. The forecast MAE is that of the held-out systems."
)
table = final_errors.copy()
table["η"] = table["η"].map("{:.0e}".format)
table["validation MAE"] = table["validation MAE"].map("{:.1e}".format, na_action="ignore")
display_table(table)

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
if curves and study.epochs > 2:
    gains = pd.Series({name: curve["mae"].iloc[0] / curve["mae"].iloc[-1] for name, curve in curves.items()})
    rising_fractions = {
        metric: np.mean([curve[metric].diff().dropna() > 0 for curve in curves.values()])
        for metric in ("mae", "val_mae")
    }
    display_markdown(
        f"**Do they learn steadily?** {'No' if rising_fractions['mae'] > 0.2 else 'Yes'}. "
        "From the first epoch to the last, the training error falls by a factor of "
        f"{gains.min():.1f} to {gains.max():.1f}. It rises in {rising_fractions['mae']:.0%} of the epochs, and the validation error "
        f"in {rising_fractions['val_mae']:.0%}. The more often that rises, the more the last epoch's weights are a matter of luck."
    )
    overfitting = [f"`{result.model}`" for result in results if result.succeeded and is_overfitting(result, 1.25)]
    answer, network_list = "No", ""
    if overfitting:
        answer = "Mostly yes" if len(overfitting) > len(curves) / 2 else "Mostly not"
        network_list = f" ({', '.join(overfitting)})"
    display_markdown(
        f"**Do they overfit?** {answer}: {len(overfitting)} of the {len(curves)} runs show it{network_list}. "
        "We count a run if, from the middle third of the epochs to the last, its training error falls while its validation "
        "error rises by more than a quarter."
    )
if trained_results:
    best_rates = final_errors.dropna().sort_values("validation MAE").groupby("network")["η"].first()
    rate_list = ", ".join(f"{rate:.0e} for `{name}`" for name, rate in best_rates.items())
    display_markdown(
        f"**Is the rate right?** The paper's is the best for {(best_rates == 1e-4).sum()} of {len(best_rates)} networks. "
        f"The least validation error comes at {rate_list}. "
        "That is one seed; [What reproduced](claims.ipynb) weighs it against the spread over seeds, and "
        "[A fair contest](contest.ipynb) lets the rate fall during training."
    )
if curves:
    one_step_errors = pd.Series({name: curve["val_mae"].iloc[-1] for name, curve in curves.items()})
    error_growth = summarize_scores(results)["mae"].droplevel("case") / one_step_errors
    display_markdown(
        f"In the median, a whole forecast errs by {error_growth.median():.0f} times the last one-step validation error."
    )
else:
    display_markdown("None of these networks could be trained on these data; the tables say why.")

# %% [markdown]
# **Exercise.** How would you split the data so that the validation error says more about new systems?
#
# <details><summary>Solution</summary>
#
# Keep whole trajectories aside, as `train.split(0.2)` does, and score recursive forecasts on them. The kernel models are tuned in that way.
#
# </details>
