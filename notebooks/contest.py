# %% [markdown]
# # A fair contest
#
# *Do the networks lose to the kernel models because of what they are, or because of how they are trained?*
#
# Rerun this chapter with the command below. By default it trains nothing, and shows the runs that are stored.
#
# ```sh
# papermill notebooks/contest.ipynb my-run.ipynb -p compute true -p profile quick -p models ffnn,cgru
# ```

# %% tags=["parameters"]
from typing import Optional

profile: str = "paper"  # or "quick"
compute: bool = False  # train what is not stored, for the first seed; hours at the paper's size
models: Optional[list[str]] = None  # the networks; by default all fourteen
case: Optional[str] = None  # "symmetric", "asymmetric" or "both"; by default the profile's
epochs: Optional[int] = None  # by default the profile's
seed: Optional[int] = None  # by default every seed that is stored
margin: float = 1.25  # errors within this factor count as equal
folder: str = "qdlib-results"  # where new results go
recompute: bool = False  # ignore all stored results, and train everything
scheduler: Optional[str] = None  # a Dask address

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from scipy.stats import gmean

import qdlib as qd
from qdlib.models.catalogue import KRR_NAMES, NETWORK_NAMES
from qdlib.models.networks.preconditioner import LinearPreconditioner
from qdlib.models.networks.recipes import ABLATION_STEPS
from qdlib.plot import COLOURS, MARKERS, add_legend_above
from qdlib.report import contest
from qdlib.report.analysis import select_best_models, select_results
from qdlib.report.figures import create_stacked_axes, draw_ranking, show_figure
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.report.statistics import Vote, compare_errors
from qdlib.study.study import Study
from qdlib.study.summary import summarize_seeds
from qdlib.study.tables import describe_results, format_score, format_scores

initialize_notebook(globals())
options = get_study_options(globals()) | {"compute": compute or recompute, "all_seeds": False}
networks = models or list(NETWORK_NAMES)
NOT_STORED = "not stored"


def format_summary(summary):
    if not summary.seed_count:
        return NOT_STORED
    return "training failed" if np.isnan(summary.mae) else format_score(summary)


def format_summaries(summaries):
    return format_scores(summaries, format_summary)


def format_names(names):
    return ", ".join(f"`{name}`" for name in names)


# %% [markdown]
# [The comparison](comparison.ipynb) is uneven. Each kernel model has its settings tuned on the error of whole forecasts, while each network is whatever its last step of training left. Here the networks keep their layers, batch sizes and number of epochs, and only the *recipe* of their training changes. One recipe serves all fourteen.

# %%
model = qd.build_model("cgru", recipe="tuned")

# %% [markdown]
# ## The five ingredients
#
# Write $\mathbf x$ for a window of $T$ points, $y$ for the point after it, and $\operatorname{net}$ for the network. The paper's recipe fits $\operatorname{net}(\mathbf x)$ to $y$. The tuned recipe predicts
#
# $$\hat y = \boldsymbol\theta_0 \cdot \mathbf x + \delta y\, \operatorname{net}\big(Q(\mathbf x - \bar{\mathbf x})\big),$$
#
# where the vectors $\boldsymbol\theta_0$ and $\bar{\mathbf x}$ have $T$ entries, $Q$ is a $T \times T$ matrix and $\delta y$ is a number. All four are computed from the training windows before the first epoch and then stay fixed, so they are not counted as parameters. With several signals, $\mathbf x$ holds the windows of all of them.
#
# 1. **Step sizes.** At a constant learning rate, the weights never stop jittering, and a forecast adds up that jitter over all its steps. So the rate rises briefly to a much higher peak and then falls to zero, as the square of the share of training that is left. Adam moves every weight by about the same amount, so a layer whose units have $m > 128$ inputs takes steps smaller by $128/m$.
# 2. **Linear guess.** The guess $\boldsymbol\theta_0 \cdot \mathbf x$ is the last point plus a ridge regression of the change from it. The network learns only what the guess leaves, divided by its spread $\delta y$.
# 3. **Whitening.** Smooth windows differ mostly in two or three ways, such as their level and slope, which hide the finer differences. $Q$ stretches the differences from the mean window $\bar{\mathbf x}$ so that each direction has the same spread. It stretches none by more than 20, since it would magnify noise too.
# 4. **Absolute error.** The squared error ignores small errors, but a small error that repeats for a hundred steps is a large one. Training minimises $|\hat y - y|$ instead.
# 5. **Rare windows.** Most windows show a signal that has nearly settled. Each epoch draws as many windows as before, but with chances that grow with the length of $Q(\mathbf x - \bar{\mathbf x})$.
#
# These lines compute the fixed parts, and show how little the guess leaves to learn.

# %%
x, y = qd.paper_data("asymmetric")[0].windows(41)
preconditioner = LinearPreconditioner.fit(x, y[:, None], whiten=True, linear_guess=True)
display_markdown(
    f"The next point has a spread of {y.std():.2f}, and what the guess leaves has one of {preconditioner.residual_scale:.1e}."
)

# %% [markdown]
# We chose the ingredients and their constants on a tenth of the training trajectories, mostly with a small `ffnn`, and fixed them before any tuned network saw the held-out systems. Noise on the inputs, blends of trajectories, weight decay and a last stage of training through 16 steps of the recursion gave no steady gain, so the recipe has none of them. Each ingredient has its own settings, which override the recipe's: `qd.build_model("cgru", recipe="tuned", whiten=False)` leaves one out.

# %% tags=["hide-input"]
paper_settings = qd.build_model("cgru").settings
rows = [
    (ingredient, f"`{name}`", f"`{getattr(paper_settings, name)!r}`", f"`{value!r}`")
    for ingredient, settings in ABLATION_STEPS.items()
    for name, value in settings.items()
]
display_table(pd.DataFrame(rows, columns=["ingredient", "setting", "paper", "tuned"]))

# %% [markdown]
# ## The runs
#
# Every error below is the mean absolute error (MAE) of forecasts of the held-out systems, as in [the comparison](comparison.ipynb). For a network it is the mean over the seeds that are stored.

# %%
with Study(profile, case=case, epochs=epochs, **options) as study:
    paper_results = study.comparison(networks)
    tuned_results = study.tuned(networks)
    other_results = study.comparison([*KRR_NAMES, "direct", "prony"])
    ablation_results = study.ingredients()
    training_size_results = study.amounts()

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% tags=["hide-input"]
case_names = [problem.name for problem in study.problems]
tuned_cases = [case_name for case_name in case_names if select_results(tuned_results, case=case_name)]
findings = {case_name: [] for case_name in case_names}  # sentences for the last section
if tuned_results:
    display_markdown(f"The tuned runs: {describe_results(tuned_results)}.")
rows = []
for recipe, results in ("tuned", tuned_results), ("paper's", paper_results):
    for case_name in case_names:
        networks_by_seeds = {}
        for name in networks:
            seeds = sorted(result.settings["seed"] for result in select_results(results, model=name, case=case_name))
            networks_by_seeds.setdefault(tuple(seeds), []).append(name)
        for seeds, names in networks_by_seeds.items():
            network_list = "all" if len(names) == len(NETWORK_NAMES) else format_names(names)
            rows.append((recipe, case_name, ", ".join(map(str, seeds)) or "none", network_list))
display_table(pd.DataFrame(rows, columns=["recipe", "case", "seeds stored", "networks"]))

# %% [markdown]
# ## What each ingredient gives
#
# Each row adds one ingredient to those above it, so the last row is the tuned recipe. What an ingredient gives depends on those that came before it. All rows use the same seeds, so the first can differ from the mean in the next section.

# %% tags=["hide-input"]
step_labels = {"paper": "paper's recipe"} | {ingredient: f"+ {ingredient}" for ingredient in ABLATION_STEPS}
results_by_step = dict(zip(step_labels, ablation_results, strict=True))
ablation_summaries = {}
for case_name in case_names:
    ablation = contest.analyze_ablation(results_by_step, case_name, margin)
    if ablation is None:
        display_markdown(f"The ingredients have no stored runs in the {case_name} case.")
        continue
    ablation_summaries[case_name] = ablation.summaries.rename(step_labels)
    used_results = [result for results in ablation.results.values() for result in results]
    model_list = format_names({result.model for result in used_results})
    display_markdown(f"**{case_name.title()}.** {model_list}: {describe_results(used_results)}.")
    gains = ablation.gains
    columns = {
        "MAE": format_summaries(ablation.summaries),
        "gain": gains[np.isfinite(gains)].map("{:.1f}×".format),
        "MAE at noise 1e-3": format_summaries(contest.summarize_groups(ablation.results, "noise 1e-3")),
    }
    display_table(pd.DataFrame(columns, index=list(step_labels)).rename(step_labels).reset_index(names="recipe"))

    steps_by_effect = {
        f"lower the error by more than a factor of {margin:g}": ablation.improving_steps,
        f"raise the error by more than a factor of {margin:g}": ablation.worsening_steps,
        "make no clear difference": ablation.neutral_steps,
    }
    sentences = [f"These {effect}: {', '.join(steps)}." for effect, steps in steps_by_effect.items() if steps]
    if len(ablation.seeds) == 1:
        sentences.append("With one seed, a factor below 2 may be chance.")
    display_markdown(" ".join(sentences))
    if len(gains):
        findings[case_name].append(f"Of the ingredients, adding {gains.idxmax()} gives most ({gains.max():.1f}×).")
if ablation_summaries:
    summaries = pd.concat(ablation_summaries).swaplevel()
    draw_ranking(summaries.assign(group="network", text=format_summaries(summaries)))
    show_figure("The error of the network as each ingredient is added to the paper's recipe, on a logarithmic axis.")

# %% [markdown]
# ## The networks under both recipes
#
# The *gain* is the error under the paper's recipe divided by that under the tuned one. The line in each figure is the kernel model with the least validation error. A network that diverged has no point.

# %% tags=["hide-input"]
best_kernels, kernel_errors, comparisons = {}, {}, {}
for case_name in tuned_cases:
    kernel = select_best_models(other_results, case_name).get("kernel")
    if kernel:
        best_kernels[case_name] = kernel
        kernel_errors[case_name] = summarize_seeds(select_results(other_results, model=kernel, case=case_name)).mae
    comparison = contest.compare_recipes(paper_results, tuned_results, case_name)
    if comparison is None:
        continue
    comparisons[case_name] = comparison
    gains = comparison.gains
    order = comparison.tuned["mae"].sort_values().index
    recipes = {"tuned": comparison.tuned.loc[order], "paper's": comparison.paper.loc[order]}
    table = pd.DataFrame({recipe: format_summaries(summaries) for recipe, summaries in recipes.items()})
    table["gain"] = gains.map("{:.0f}×".format)
    display_markdown(f"**{case_name.title()}.**")
    display_table(table.reset_index(names="network"))

    (ax,) = create_stacked_axes(1, height=0.9 + 0.2 * len(order))
    for index, (recipe, summaries) in enumerate(recipes.items()):
        ax.semilogx(summaries["mae"], order, MARKERS[index], color=COLOURS[index], markersize=5, label=recipe)
        ax.hlines(order, summaries["low"], summaries["high"], color=COLOURS[index])
    if kernel:
        ax.axvline(kernel_errors[case_name], color=COLOURS[2], label=kernel)
    left, right = np.log10(ax.get_xlim())
    ax.set_xlim(10 ** np.floor(left), 10 ** np.ceil(right))
    ax.set(xlabel="mean absolute error", title=case_name, ylim=(len(order) - 0.4, -0.6))
    ax.tick_params(which="minor", labelbottom=False)
    add_legend_above(ax)
    show_figure(f"Each network's error under both recipes in the {case_name} case, with a bar over its seeds.")

    if len(gains):
        finding = (
            f"The tuned recipe's gain is {gmean(gains):.0f}× in geometric mean over {len(gains)} of the 14 networks, "
            f"from {gains.min():.1f}× to {gains.max():.0f}×."
        )
        findings[case_name].insert(0, finding)
        display_markdown(finding)
    for recipe, summaries in ("the paper's", comparison.paper), ("the tuned", comparison.tuned):
        non_finite = summaries.index[~np.isfinite(summaries["mae"])]
        if len(non_finite):
            outcome = f"{format_names(non_finite)} diverged or failed with some seed, which leaves no gain to count"
        else:
            outcome = "none of these diverged on clean histories"
        display_markdown(f"Under {recipe} recipe, {outcome}.")
if not comparisons:
    display_markdown("No network is stored under both recipes.")

# %% [markdown]
# ## Does the ranking survive?
#
# If the layers decided the order of the networks, it would be the same under both recipes. Spearman's rank correlation measures that: it is 1 for the same order, and near 0 for unrelated ones. Its $p$ is the chance that unrelated orders would agree at least as well.

# %% tags=["hide-input"]
AGREEMENT_TEXTS = {
    contest.Agreement.STRONG: "carries over",
    contest.Agreement.PARTIAL: "carries over in part",
    contest.Agreement.NOT_SIGNIFICANT: "is not seen to carry over",
}
for case_name, comparison in comparisons.items():
    rankings = contest.compare_rankings(comparison)
    if rankings is None:
        finding = f"Only {len(comparison.tuned)} of the networks ran under both recipes, which is too few to judge the ranking."
        display_markdown(f"**{case_name.title()}.** {finding}")
        findings[case_name].append(finding)
        continue
    ranks = rankings.ranks
    finding = (
        f"The ranking {AGREEMENT_TEXTS[rankings.agreement]}: the correlation is {rankings.correlation:.2f} over "
        f"{len(ranks)} networks (p = {rankings.p_value:.2g})."
    )
    paper_range = contest.compute_error_range(comparison.paper["mae"])
    tuned_range = contest.compute_error_range(comparison.tuned["mae"])
    details = (
        f"`{ranks['paper'].idxmin()}` leads under the paper's recipe, and `{ranks['tuned'].idxmin()}` under the tuned "
        f"one. The worst finite error is {paper_range:.1f} times the best before, and {tuned_range:.1f} times after."
    )
    if "cgru" in ranks.index:
        details += " `cgru`, which the paper favours, goes from place {:.0f} to place {:.0f}.".format(
            *ranks.loc["cgru"]
        )
    if comparison.tuned["seed_count"].min() == 1:
        details += " A tuned error that rests on one seed cannot place a network among close neighbours."
    display_markdown(f"**{case_name.title()}.** {finding} {details}")
    findings[case_name].append(finding)

# %% [markdown]
# ## Do the kernels still win?
#
# We take the kernel model and the networks with the least validation error, so the held-out systems choose nothing. The kernel models are validated on whole forecasts, and the networks on the next point. The tables also give the errors with Gaussian noise on the history, on systems between the points of the training grid, and on the case that the model was not trained on. All the models were trained on clean data. [`direct`](beyond.ipynb) predicts the whole future at once, without recursion.


# %% tags=["hide-input"]
def format_relation(error, reference):
    """Describe a finite `error` relative to `reference`."""
    relations = {
        Vote.FOR: f"{reference / error:.1f} times lower than",
        Vote.AGAINST: f"{error / reference:.1f} times higher than",
        Vote.UNDECIDED: "level with",
    }
    return relations[compare_errors(error, reference, margin)]


kernel_leads = {}
for case_name in tuned_cases:
    kernel = best_kernels.get(case_name)
    network = select_best_models(tuned_results, case_name).get("network")
    if not (kernel and network):
        display_markdown(f"The {case_name} case lacks the runs for this.")
        continue
    paper_network = select_best_models(paper_results, case_name).get("network", network)
    network_runs = select_results(tuned_results, model=network, case=case_name)
    kernel_runs = select_results(other_results, model=kernel, case=case_name)
    runs_by_label = {
        f"tuned `{network}`": network_runs,
        f"`{kernel}`": kernel_runs,
        f"paper's `{paper_network}`": select_results(paper_results, model=paper_network, case=case_name),
        "`direct`": select_results(other_results, model="direct", case=case_name),
    }
    texts = {
        condition: format_summaries(contest.summarize_groups(runs_by_label, condition))
        for condition in kernel_runs[0].scores
    }
    display_markdown(f"**{case_name.title()}.**")
    display_table(pd.DataFrame(texts).T.rename({"holdout": "clean"}).reset_index(names="test"))

    for condition, opening in ("holdout", "On clean histories"), ("noise 1e-3", "At noise 1e-3"):
        network_mae = summarize_seeds(network_runs, condition).mae
        kernel_mae = summarize_seeds(kernel_runs, condition).mae
        network_text, kernel_text = texts[condition].iloc[:2]
        if np.isfinite([network_mae, kernel_mae]).all():
            findings[case_name].append(
                f"{opening}, the error of the tuned `{network}` is {format_relation(network_mae, kernel_mae)} that of "
                f"`{kernel}` ({network_text} against {kernel_text})."
            )
        else:
            findings[case_name].append(
                f"{opening}, the tuned `{network}` gives {network_text}, and `{kernel}` {kernel_text}."
            )
    vote = compare_errors(kernel_errors[case_name], summarize_seeds(network_runs).mae, margin)
    kernel_leads[case_name] = vote is Vote.FOR
    tuned_errors = contest.summarize_networks(tuned_results, case_name)["mae"]
    counts = contest.count_against_reference(tuned_errors, kernel_errors[case_name], margin)
    display_markdown(
        f"Of {len(tuned_errors)} tuned networks, {counts.ahead} are ahead of `{kernel}` on clean histories, "
        f"{counts.behind} are behind it, and {counts.level} are within a factor of {margin:g}."
    )
    for condition in "noise 1e-3", "other case":
        is_degraded = contest.find_degraded_networks(paper_results, tuned_results, case_name, condition)
        degraded = is_degraded.index[is_degraded]
        display_markdown(
            f"In the test “{condition}”, {len(degraded)} of {len(is_degraded)} networks do worse under the tuned recipe "
            f"than under the paper's{': ' + format_names(degraded) if len(degraded) else ''}."
        )

# %% [markdown]
# ## How much data is needed?
#
# Each model is trained on a random part of the training trajectories. A network keeps its number of epochs, so with less data it also takes fewer steps. The level line is [`prony`](beyond.ipynb), which needs no training.


# %% tags=["hide-input"]
def format_with_seed_count(summary):
    return format_summary(summary) + (f" ({summary.seed_count} seeds)" if summary.seed_count > 1 else "")


for case_name in case_names:
    summaries = contest.summarize_training_sizes(training_size_results, case_name)
    if summaries is None:
        display_markdown(f"The {case_name} case has no stored runs on fewer trajectories.")
        continue
    table = format_scores(summaries, format_with_seed_count).unstack(fill_value=NOT_STORED)
    display_markdown(f"**{case_name.title()}.** An entry is one run, unless it gives a number of seeds.")
    display_table(table.reset_index(names="trajectories"))

    errors = summaries["mae"].unstack()
    prony_mae = summarize_seeds(select_results(other_results, model="prony", case=case_name)).mae
    (ax,) = create_stacked_axes(1, height=2.9)
    for marker, (label, curve) in zip(MARKERS, errors.items(), strict=False):
        ax.loglog(curve.index, curve, marker=marker, markersize=5, label=label)
    ax.axhline(prony_mae, color="black", linewidth=1, label="prony")
    ax.set(xlabel="training trajectories", ylabel="mean absolute error", title=case_name)
    ax.set_xticks(errors.index, errors.index.map(str))
    ax.tick_params(which="minor", labelbottom=False)
    add_legend_above(ax, columns=3)
    show_figure(
        f"The error of each model in the table above against the number of training trajectories ({case_name})."
    )

    if np.isfinite(prony_mae):
        sizes = contest.find_break_even_sizes(errors, prony_mae)
        better_models = " and ".join(f"`{label}` (first with {size} trajectories)" for label, size in sizes.items())
        outcome = f"only {better_models} does better" if sizes else "no model does better with any amount of data"
        finding = f"`prony` reaches {prony_mae:.1e} without training, and in this table {outcome}."
        findings[case_name].append(finding)
        display_markdown(finding)

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
for case_name, sentences in findings.items():
    paragraph = " ".join(sentences) or "No tuned network is stored: set `compute` to train some."
    display_markdown(f"**{case_name.title()}.** {paragraph}")

CONCLUSIONS = {
    contest.GapClosure.ALL: "So the networks lose because of how they are trained, not because of what they are.",
    contest.GapClosure.MOST: "So, counted in factors, most of the kernels' lead comes from how the networks are trained.",
    contest.GapClosure.NOT_SHOWN: "So these runs do not show that training explains most of the gap between networks and kernels.",
}
gaps = {}
for case_name, comparison in comparisons.items():
    if case_name in kernel_errors and len(comparison.gains):
        gaps[case_name] = contest.compute_kernel_gap(comparison, kernel_errors[case_name])
if gaps:
    changes = ", and ".join(
        f"from {gap.paper:.1f} to {gap.tuned:.1f} times the kernel model's in the {case_name} case"
        for case_name, gap in gaps.items()
    )
    conclusion = CONCLUSIONS[contest.classify_gap_closure(gaps.values(), margin)]
    display_markdown(f"With the tuned recipe, the networks' geometric mean error goes {changes}. {conclusion}")
if kernel_leads:
    outcomes = ", and ".join(
        f"{'holds' if leads else 'does not hold'} in the {case_name} case" for case_name, leads in kernel_leads.items()
    )
    paragraph = f"Against the tuned network chosen on validation, the kernels' lead on clean histories {outcomes}."
    if len({result.settings["seed"] for result in tuned_results}) == 1:
        paragraph += " That rests on one seed, and another could reverse a close result."
    display_markdown(paragraph)

# %% [markdown]
# **Exercise.** A network's error in the next point is $10^{-5}$, always with the same sign. How wrong can its forecast of a settled signal be after 160 steps?
#
# <details><summary>Solution</summary>
#
# In the asymmetric case a signal can settle at any level, so a model must keep whatever level it is given, and nothing pulls a wrong one back. The errors then add up, to about $160 \times 10^{-5} = 1.6 \times 10^{-3}$. That is why the small, steady errors that remain at the end of training matter so much.
#
# </details>
