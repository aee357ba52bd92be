# %% [markdown]
# # Forecasting open quantum dynamics
#
# The exact dynamics of a quantum system in a bath is costly to compute, and the cost grows with the time simulated. Given only its start, the **history**, can a machine supply the rest?

# %% tags=["parameters", "remove-cell"]
profile: str = "paper"  # or "quick"
case: str = "both"  # or "symmetric" or "asymmetric"
folder: str = "qdlib-results"  # where new results go
recompute: bool = False  # ignore all stored results

# %% tags=["remove-cell", "nbval-ignore-output"]
import numpy as np
import pandas as pd

from qdlib.plot import add_legend_above, draw_forecast
from qdlib.report.analysis import select_best_models, select_results
from qdlib.report.figures import create_stacked_axes, draw_ranking, show_figure
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.study.study import Study
from qdlib.study.summary import summarize_scores
from qdlib.study.tables import format_score, format_scores

initialize_notebook(globals())
with Study(profile, case=case, all_seeds=False, **get_study_options(globals())) as study:
    results = study.comparison()
with Study(profile, case=case, compute=False, folder=folder) as stored_study:
    tuned_results = stored_study.tuned()
display_result_origin(study)
case_names = [problem.name for problem in study.problems]
problem = study.problems[-1]
clean_scores = summarize_scores(results)
noisy_scores = summarize_scores(results, "noise 1e-3")

# %% tags=["remove-input", "headline"]
truth = problem.conditions["holdout"].truth
prony_result = select_results(results, model="prony", case=problem.name)[0]
system_index = np.ptp(truth.values[:, problem.window :], axis=1).argmax()  # the widest range after the history
(ax,) = create_stacked_axes(1, height=2.7)
draw_forecast(ax, {"forecast": prony_result.forecast[system_index]}, truth[system_index])
ax.axvspan(0, problem.history, color="0.94", zorder=0)
add_legend_above(ax)
show_figure(
    "The population difference of a two-level system against time. Its history is given up to t = 4. The default "
    "forecaster continues it to t = 20, drawn over the exact curve."
)

# %% [markdown]
# This book builds the fourteen neural networks and eight kernel models of a paper on that question, explains them for readers new to machine learning, and compares them with two forecasters of its own. It is an **independent companion**, not the authors' work, and every result in it comes from its own code, `qdlib`.
#
# > L. E. Herrera Rodríguez, A. Ullah, K. J. Rueda Espinosa, P. O. Dral and A. A. Kananenka, "A comparative study of different machine learning methods for dissipative quantum dynamics", *Mach. Learn.: Sci. Technol.* **3**, 045016 (2022), [arXiv:2207.02417](https://arxiv.org/abs/2207.02417).
#
# ## What we found

# %% tags=["remove-input", "readme"]
CASE_TITLES = {"symmetric": "Two states of equal energy", "asymmetric": "Two states of unequal energy"}
EXTRA_METHODS = {"Learned map": "direct", "Default, no training": "prony", "Repeat the last value": "last"}


def format_plainly(summary):
    if summary.diverged_count:
        return f"{summary.diverged_count} of {summary.forecast_count} ran away"
    return format_score(summary)


methods, errors = {}, {}
for case_name in case_names:
    best = select_best_models(results, case_name)
    methods[case_name] = {"Network": best["network"], "Kernel model": best["kernel"]} | EXTRA_METHODS
    errors[case_name] = {method: clean_scores["mae"][name, case_name] for method, name in methods[case_name].items()}
mae = pd.DataFrame(errors)
ratios = mae.loc["Network"] / mae.loc["Kernel model"]
sentences = [
    f"Trained as in the paper, the best network errs by {' and '.join(f'{ratio:.0f}' for ratio in ratios)} times as "
    f"much as the best kernel model, in the {'two cases' if len(case_names) > 1 else 'case'} below."
]
if (mae.loc[["Learned map", "Default, no training"]].max() < mae.loc[["Network", "Kernel model"]].min()).all():
    sentences.append("From a clean history, both lose to a fit that needs no training.")
if tuned_results:
    tuned_mae = summarize_scores(tuned_results)["mae"]
    log_gains = np.log(clean_scores["mae"][tuned_mae.index] / tuned_mae).replace(np.inf, np.nan)
    sentences.append(
        f"[Trained better](contest.ipynb), the {tuned_mae.index.unique('label').size} networks that we retrained err "
        f"about {np.exp(log_gains.mean()):.0f} times less."
    )
display_markdown(" ".join([*sentences, "A little noise on the history changes the order:"]))

clean_texts = format_scores(clean_scores, format_plainly)
noisy_texts = format_scores(noisy_scores, format_plainly)
for case_name in case_names:
    rows = [
        (f"{method} (`{name}`)", clean_texts[name, case_name], noisy_texts[name, case_name])
        for method, name in methods[case_name].items()
    ]
    display_table(pd.DataFrame(rows, columns=[CASE_TITLES[case_name], "Clean", "Noise 1e-3"]))
display_markdown(
    f"Each figure is the mean absolute error of the population difference ⟨σz⟩, which lies between −1 and 1, from "
    f"t = {problem.history:g} to {truth.times[-1]:g}, on {len(truth)} systems that no model was trained or chosen on. Models "
    f"learnt from {len(problem.train)} other, clean trajectories. The network's figure is the mean of "
    f"{clean_scores['seed_count'].max()} runs of {study.epochs} passes through them. The best network and kernel model were picked "
    "on validation data, which are training data kept aside."
)

# %% [markdown]
# ## Which method to use

# %% tags=["remove-input", "readme"]
advice = {
    "One trajectory": "The default, `qd.forecast`. It needs no training, gives a 90% band, and says how far ahead that is informative.",
    "A whole state": "The default again, which fits all the elements together and keeps the state physical. Runs from several initial states help most.",
    "Many long runs of similar systems": "Try the learned map, `direct`. On clean histories it may need hundreds of runs to beat the default; `qdlib compare` tells you for your files.",
    "Noisy data": "`direct` if you have such runs, and else the default with its band. Do not use a kernel model tuned on clean data.",
}
display_table(pd.DataFrame(advice.items(), columns=["If you have", "use"]))

# %% [markdown]
# ## All the models

# %% tags=["remove-input"]
draw_ranking(clean_scores)
show_figure(
    "The error of each of the 25 models on clean histories, on a logarithmic axis. The comparison chapter has the table."
)
display_markdown(
    'In the "symmetric" case the two states have equal energy, and in the "asymmetric" one they do not. A bar spans a '
    'network\'s runs, and a forecast that ran away has "diverged".'
)

# %% [markdown]
# ## Where to go
#
# - To forecast a trajectory of your own, [install](../book/install.md) the package and read [Your own data](../book/own_data.md).
# - To learn the methods, start with [the problem and the data](data.ipynb).
# - For the results, see [the comparison](comparison.ipynb), [what reproduced](claims.ipynb), [the networks trained better](contest.ipynb) and [the forecasters beyond the paper](beyond.ipynb), or try [the explorer](../book/explorer.md).
