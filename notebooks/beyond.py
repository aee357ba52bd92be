# %% [markdown]
# # Beyond the paper
#
# *The exact dynamics is a sum of damped exponentials. How much better can we forecast by using that?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/beyond.ipynb my-run.ipynb -p histories 1.5,2.5 -p case asymmetric
# ```

# %% tags=["parameters"]
from typing import Optional

profile: str = "paper"  # or "quick"
case: str = "both"  # or "symmetric" or "asymmetric"
histories: list[float] = [1.0, 2.0, 3.0, 4.0]
folder: str = "qdlib-results"  # where new results go
recompute: bool = False  # ignore all stored results
scheduler: Optional[str] = None  # a Dask address

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.models.catalogue import EXTRA_MODEL_NAMES
from qdlib.plot import COLOURS, MARKERS, add_legend_above, draw_forecast
from qdlib.report.figures import create_stacked_axes, show_figure
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.study.study import Study
from qdlib.study.summary import summarize_scores, summarize_seeds
from qdlib.study.tables import describe_results, format_score, format_scores

initialize_notebook(globals())
with Study(profile, case=case, all_seeds=False, **get_study_options(globals())) as study:
    results = study.comparison()
    history_results = study.histories(histories)
case_names = [problem.name for problem in study.problems]
paper_models = list(qd.PAPER_MODEL_NAMES)

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% [markdown]
# ## Three more forecasters
#
# **`prony`**, the default, needs no training. [The hierarchy](data.ipynb) is a linear equation with constant coefficients, so the signal $y$ at time $t$ is a final level $c$ plus modes with complex amplitudes $a_j$ and complex rates $s_j$:
#
# $$y(t) = c + \sum_j a_j e^{s_j t}.$$
#
# `prony` finds the modes in the history alone, continues them, and gives a 90% band. [From one signal to the whole state](states.ipynb) derives it.
#
# **`direct`** learns from the same trajectories as the paper's models, but maps a history $\mathbf x$ of $T$ points to all the later points $\hat{\mathbf y}$ at once, so that no error is fed back:
#
# $$\hat{\mathbf y} = \bar{\mathbf y} + \sum_i \boldsymbol\alpha_i\,e^{-\lVert \Pi(\mathbf x - \mathbf x_i)\rVert^2/2}.$$
#
# The sum runs over the training histories $\mathbf x_i$. Their mean future $\bar{\mathbf y}$ and the learnt weights $\boldsymbol\alpha_i$ are as long as $\hat{\mathbf y}$. The matrix $\Pi$ has $T$ columns and at most ten rows, which are the directions in which the histories differ most. The settings are chosen by leaving out one trajectory at a time. Given a noisy history, `direct` first refits on equally noisy copies of its training histories.
#
# **`last`** repeats the last value.

# %%
train, test = qd.paper_data(case_names[-1])
history = test[0].until(4.0)

prony_forecast = qd.forecast(history, t_max=20)
direct_forecast = qd.build_model("direct").fit(train, progress=False).forecast(history, t_max=20)

assert qd.score(prony_forecast, test[0]).mae < 0.01 and qd.score(direct_forecast, test[0]).mae < 0.01

# %% [markdown]
# ## Beside the 22
#
# Each model forecasts the held-out systems from a clean history and from two noisy ones. It then forecasts 50 systems between the points of the paper's grid, and the held-out systems of the case that it was *not* trained on. The tables give the mean absolute error (MAE), or the share of the forecasts that diverged.

# %% tags=["hide-input"]
CONDITION_DESCRIPTIONS = {
    "holdout": "clean histories",
    "noise 1e-5": "histories with noise of 1e-5",
    "noise 1e-3": "histories with noise of 1e-3",
    "off grid": "systems off the grid",
    "other case": "systems of the other case",
}
HEADINGS = {condition: condition for condition in CONDITION_DESCRIPTIONS} | {"holdout": "clean"}


def format_with_percentage(summary):
    if summary.diverged_count:
        return f"{summary.diverged_count / summary.forecast_count:.0%} diverged"
    return format_score(summary)


scores = {condition: summarize_scores(results, condition) for condition in HEADINGS}
mae = pd.concat({condition: scores[condition]["mae"] for condition in HEADINGS}, axis=1)
texts = pd.concat(
    {condition: format_scores(scores[condition], format_with_percentage) for condition in HEADINGS}, axis=1
)

display_markdown(f"The runs: {describe_results(results)}.")
for ax, case_name in zip(create_stacked_axes(len(case_names), height=2.6, sharex=True), case_names, strict=True):
    table = mae.xs(case_name, level="case")
    ax.semilogy(table.loc[paper_models].T.values, ".", color="0.65", label=["the 22"] + [None] * 21)
    for index, name in enumerate(EXTRA_MODEL_NAMES):
        ax.semilogy(table.loc[name].values, MARKERS[index], color=COLOURS[index], label=name)
    ax.set_xticks(range(len(HEADINGS)), [heading.replace(" ", "\n") for heading in HEADINGS.values()])
    ax.set(title=case_name, ylabel="MAE")
add_legend_above(ax)
show_figure("The errors of prony, direct and last among those of the paper's 22 models, under each of five conditions.")
display_markdown(f"The figure cannot show the {np.isinf(mae).sum().sum()} entries that diverged; the tables do.")
for case_name in case_names:
    display_markdown(f"**The {case_name} case**")
    display_table(texts.xs(case_name, level="case").rename(columns=HEADINGS).reset_index(names="model"))

# %% [markdown]
# The data were solved to a tolerance of 1e-6, yet some errors lie below that. The solver's own error is a smooth sum of damped modes too, the same in the history as in the future, and a forecast is scored against that computed curve. So such an error says that the computed curve was continued faithfully, not that the physics is known so well.
#
# ## The band
#
# This is the share of the exact future that lies inside `prony`'s 90% band, and the band's mean width, on systems that played no part in its calibration. [The guide](../book/forecasting.md) has its coverage on other kinds of system. Under noise it is wider than these systems need, because it must allow for the slow decays that noise hides in others.

# %% tags=["hide-input"]
prony_results = {result.case: result for result in results if result.model == "prony"}
coverage_texts = {
    case_name: {
        HEADINGS[condition]: f"{score.coverage:.0%} (width {score.interval_width:.0e})"
        for condition, score in prony_results[case_name].scores.items()
        if condition != "other case"
    }
    for case_name in case_names
}
display_table(pd.DataFrame(coverage_texts).reset_index(names="history"))

hard_system = test[np.argsort(prony_results[case_names[-1]].arrays["per_trajectory"])[-5]]
for ax, noise in zip(create_stacked_axes(3, height=1.7, sharex=True), (0, 1e-5, 1e-3), strict=True):
    draw_forecast(ax, {"prony": qd.forecast(hard_system.until(4).with_noise(noise), 20)}, hard_system)
    ax.set_title(f"One hard system, noise {noise:g}")
    ax.label_outer()
add_legend_above(ax)
show_figure("The forecast of one hard system, with its band, from a clean history and from two noisy ones.")

# %% [markdown]
# ## Shorter histories

# %% tags=["hide-input"]
mae_by_history = pd.Series(
    {(result.case, result.model, result.history): summarize_seeds([result]).mae for result in history_results}
)
best_paper_mae = {case_name: mae.xs(case_name, level="case").loc[paper_models].min() for case_name in case_names}
for ax, case_name in zip(create_stacked_axes(len(case_names), sharex=True), case_names, strict=True):
    for index, name in enumerate(EXTRA_MODEL_NAMES):
        ax.semilogy(mae_by_history[case_name][name], marker=MARKERS[index], label=name)
    ax.axhline(best_paper_mae[case_name]["holdout"], color="0.5", linestyle=":", label="best of the 22, from t ≤ 4")
    ax.set(ylabel="MAE", title=case_name)
ax.set_xlabel("end of the history")
add_legend_above(ax)
show_figure(
    "The error of prony, direct and last against the length of the history, beside the best of the paper's models."
)

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
for case_name in case_names:
    table = mae.xs(case_name, level="case")
    reference = best_paper_mae[case_name]
    sentences = [
        f"**{case_name.title()}.** On clean histories, the best of the paper's 22 models errs by {reference['holdout']:.1e}."
    ]
    for name in "prony", "direct":
        sentences.append(f"The error of `{name}` is {table.loc[name, 'holdout']:.1e}.")
        worse_conditions = [
            description
            for condition, description in CONDITION_DESCRIPTIONS.items()
            if table.loc[name, condition] > reference[condition]
        ]
        if worse_conditions:
            sentences.append(f"One of the 22 does better on {' and on '.join(worse_conditions)}.")
        else:
            sentences.append("It beats all 22 under every condition.")
    display_markdown(" ".join(sentences))

# %% [markdown]
# The kernel models were tuned on clean data, where a tiny ridge is best, and that makes several of them fragile under noise. `prony` knows only what the history shows. Where noise hides a slow decay, a model that has seen similar systems knows more. `direct` has that knowledge, but only for the family it was trained on, and only up to its training horizon.

# %% [markdown]
# **Exercise.** A history of length $T$ shows $y = c + a\,e^{-kt}$ with $kT \ll 1$. How does noise $\eta$ limit what can be known of $c$?
#
# <details><summary>Solution</summary>
#
# The value gives $c + a$, the slope $-ak$ and the curvature $ak^2$. So $c$ needs the curvature, which changes $y$ by only $a(kT)^2/2$ over the history. The error in $c$ is of order $\eta/(kT)^2$, and the band must be wide.
#
# </details>
