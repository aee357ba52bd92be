# %% [markdown]
# # The comparison
#
# *Which of the paper's 22 models forecasts best, and at what cost?*
#
# Rerun this chapter with a history half as long, with another observable and bias, on the FMO complex, or on your own files:
#
# ```sh
# papermill notebooks/comparison.ipynb my-run.ipynb -p profile quick -p history 2
# papermill notebooks/comparison.ipynb my-run.ipynb -p profile quick -p observable sx -p epsilon 2
# papermill notebooks/comparison.ipynb my-run.ipynb -p profile quick -p case fmo
# papermill notebooks/comparison.ipynb my-run.ipynb -p files 'runs/*.dat' -p models cgru,krr-g,direct
# ```

# %% tags=["parameters"]
from typing import Optional

profile: str = "paper"  # or "quick"
models: Optional[list[str]] = None  # by default all; the baseline `last` is always added
case: Optional[str] = None  # "symmetric", "asymmetric", "both", "fmo" or "all"; by default the profile's
epochs: Optional[int] = None  # by default the profile's
seed: Optional[int] = None  # by default seed 0, and the others where they are stored
timing: Optional[bool] = None  # time the models on this machine; by default the book's times, where it has any
history: Optional[float] = None  # models see each trajectory up to this time; by default a fifth of the way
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

from qdlib.models.catalogue import EXTRA_MODEL_NAMES, NETWORK_NAMES
from qdlib.plot import COLOURS, MARKERS, add_legend_above, draw_forecast, escape_label
from qdlib.report.analysis import compute_pareto_front, select_best_models
from qdlib.report.figures import create_stacked_axes, draw_ranking, show_figure
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.study.study import ALL_MODELS, Study
from qdlib.study.summary import estimate_costs, summarize_scores
from qdlib.study.tables import describe_results, format_comparison_table, format_scores

initialize_notebook(globals())
options = get_study_options(globals())

# %% [markdown]
# ## The errors
#
# Each model is trained on one case: the symmetric one, whose two states have equal energy, or the asymmetric one. It is then given the history of each of that case's held-out trajectories, and asked for the later points. Its **mean absolute error** (MAE) is the mean distance between the forecast and the true value, over all those trajectories and points. The paper has 50 trajectories and 160 points. These lines run the comparison, or read it back if it is stored. [Your own model and data](own_model.ipynb) shows how to add to it.

# %%
model_names = list(dict.fromkeys([*(models or ALL_MODELS), "last"]))
with Study(profile, case=case, epochs=epochs, all_seeds=False, **options) as study:
    results = study.comparison(model_names)
    timings = [] if timing is False else study.timing(model_names, published=not timing)
scores = summarize_scores(results)

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% [markdown]
# A network's MAE is the mean over its seeds, with the best and the worst seed beside it. A forecast has **diverged** if it leaves the range of the training data and its history by more than that range's width. The table then gives the count, and no mean. The last rows are not the paper's: `last` repeats the last value, and [a later chapter](beyond.ipynb) explains the others, and how an error can lie below the data's tolerance.

# %% tags=["hide-input"]
problems = {problem.name: problem for problem in study.problems}
display_markdown(f"The runs: {describe_results(results)}.")
table = format_comparison_table(results)
display_table(table.drop(columns="parameters").reset_index())
draw_ranking(scores)
show_figure("The error of each model in the table above, on a logarithmic axis, with a bar over each network's seeds.")

# %% [markdown]
# ## Accuracy against cost
#
# A model is on the **front** if no other is both cheaper and more accurate. A grey line joins the front, and a bar spans a network's seeds. Models that diverged are left out. A kernel model's parameters are its coefficients in the first case.

# %% tags=["hide-input"]
costs = estimate_costs(timings, study.epochs)
table["training (s)"] = costs["training"].map(lambda seconds: f"{seconds:.0f}" if seconds > 10 else f"{seconds:.1f}")
table["forecast (s)"] = costs["forecast"].map("{:.2f}".format)
display_table(table[["parameters", "training (s)", "forecast (s)"] if timings else ["parameters"]].reset_index())
if timings:
    machine = "{cores} cores of {processor}".format(**timings[0].environment)
    display_markdown(
        f"The times are {'this machine' if timing else 'the book'}'s, from one model at a time on {machine} "
        f"({timings[0].case}). A network's training time is scaled from 3 short epochs, and includes compilation. "
        "A kernel model's includes its tuning. The forecast time is for at most 50 trajectories."
    )
else:
    display_markdown("This run has no times. Set `timing` to measure them.")

ARROW_STYLE = {"arrowstyle": "-", "color": "0.6", "linestyle": ":", "linewidth": 0.7, "relpos": (1, 0.5)}
pareto_fronts = {}
for case_name in problems:
    points = costs.join(scores.xs(case_name, level="case")).drop(list(EXTRA_MODEL_NAMES), errors="ignore")
    points = points[np.isfinite(points["mae"].astype(float))]
    if len(points) < 2:
        continue
    front = compute_pareto_front(points["training"], points["mae"])
    pareto_fronts[case_name] = front
    (ax,) = create_stacked_axes(1, height=3)
    ax.step(points["training"][front], points["mae"][front], "-", where="post", color="0.7")
    for index, (group, rows) in enumerate(points.groupby("group", sort=False)):
        ax.loglog(rows["training"], rows["mae"], MARKERS[index], color=COLOURS[index], markersize=4.5, label=group)
        ax.vlines(rows["training"], rows["low"], rows["high"], color=COLOURS[index], linewidth=0.5)
    for index, name in enumerate(reversed(front)):  # the points are too close to label in place
        point = points["training"][name], points["mae"][name]
        label_position = 0.03, 0.05 + 0.09 * index
        ax.annotate(name, point, label_position, textcoords=ax.transAxes, size="small", arrowprops=ARROW_STYLE)
    ax.margins(x=0.1, y=0.1)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if round(10 ** (np.log10(x) % 1)) == 3 else "")  # 3, 30, ...
    ax.set(xlabel="training time (s)", ylabel="MAE", title=escape_label(case_name))
    add_legend_above(ax)
    show_figure(f"Error against training time, {case_name}. The front is {', '.join(front)}.")

# %% [markdown]
# ## Error against horizon, and single forecasts
#
# From here on we follow one network and one kernel model, each at its first seed. They are the ones with the least *validation* error, which is measured on training data that were kept aside, so the held-out systems play no part in the choice.

# %% tags=["hide-input"]
first_seed_results = {(result.label, result.case): result for result in reversed(results) if result.succeeded}
shown_models = {}
for case_name in problems:
    available = [name for name in model_names if (name, case_name) in first_seed_results]
    shown_models[case_name] = list(select_best_models(results, case_name).values()) or available[:2]

for ax, case_name in zip(create_stacked_axes(len(problems)), problems, strict=True):
    for name in dict.fromkeys([*shown_models[case_name], "last"]):
        errors = first_seed_results[name, case_name].arrays["per_time"]
        ax.semilogy(problems[case_name].conditions["holdout"].truth.times[-len(errors) :], errors, label=name)
    ax.set(xlabel="time", ylabel="MAE", title=escape_label(case_name))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
show_figure("The mean error at each time after the history, for the chosen models and for repeating the last value.")

SYMBOLS = {"epsilon": "ε", "lam": "λ", "gamma": "γ", "beta": "β", "temperature": "T", "initial_site": "site"}
for case_name, problem in problems.items():
    if any("forecast" not in first_seed_results[name, case_name].arrays for name in shown_models[case_name]):
        display_markdown(f"The {case_name} forecasts at this seed are not stored. Set `recompute` to draw them.")
        continue
    truth = problem.conditions["holdout"].truth
    first_model = shown_models[case_name][0]
    order = np.argsort(first_seed_results[first_model, case_name].arrays["per_trajectory"])
    examples = {"Typical": order[len(order) // 2], "Worst": order[-1]}
    for ax, (title, index) in zip(create_stacked_axes(2), examples.items(), strict=True):
        forecasts = {name: first_seed_results[name, case_name].forecast[index] for name in shown_models[case_name]}
        parameters = truth.parameters[index] if truth.parameters else {}
        signal = int(parameters.get("initial_site", 1)) - 1
        signal_label = (
            truth.signal_names[signal] if case_name == "fmo" else observable or ("value" if files else "⟨σz⟩")
        )
        draw_forecast(ax, forecasts, truth[index], signal_label, signal)
        system = ", ".join(f"{symbol} = {parameters[name]:g}" for name, symbol in SYMBOLS.items() if name in parameters)
        ax.set_title(escape_label(f"{title} for {first_model}\n{system or truth.get_label(index)[-40:]}"))
    add_legend_above(ax)
    show_figure(
        f"The held-out trajectories ({case_name}) that {first_model} forecasts typically and worst, beside the truth."
    )

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
GROUP_NOUNS = {"network": "network", "kernel": "kernel model", "beyond the paper": "forecaster from outside the paper"}
for case_name in problems:
    case_scores = scores.xs(case_name, level="case")
    texts = format_scores(case_scores)
    best_of_groups = case_scores.dropna(subset="mae").sort_values("mae").drop_duplicates("group")
    (best_name, best_group), *runners_up = best_of_groups["group"].items()
    sentences = [
        f"**{case_name[0].upper() + case_name[1:]}.**",
        f"A {GROUP_NOUNS[best_group]} forecasts best: `{best_name}`, at {texts[best_name]}.",
        *(f"The best {GROUP_NOUNS[group]} is `{name}`, at {texts[name]}." for name, group in runners_up),
        f"Repeating the last value gives {texts['last']}.",
    ]
    if case_name in pareto_fronts:
        front = pareto_fronts[case_name]
        descriptions = [f"`{name}`, which trains in {table['training (s)'][name]} s" for name in front]
        front_networks = [f"`{name}`" for name in front if name in NETWORK_NAMES]
        sentences += [
            f"Of the paper's models, the most accurate is {descriptions[-1]}. The cheapest is {descriptions[0]}.",
            f"Of the networks, the front holds {', '.join(front_networks) or 'none'}.",
        ]
    repeated = case_scores[(case_scores["seed_count"] > 1) & np.isfinite(case_scores["mae"])].sort_values("mae")
    if len(repeated) > 1:
        overlap_count = (repeated["low"].iloc[1:] <= repeated["high"].iloc[0]).sum()
        sentences.append(
            f"A network's worst seed has, in the median, {(repeated['high'] / repeated['low']).median():.1f} times the "
            f"error of its best. The best network's range overlaps those of {overlap_count} others, so the order among "
            "them is uncertain."
        )
    display_markdown(" ".join(sentences))
if scores["seed_count"].max() == 1 and (scores["group"] == "network").any():
    display_markdown("Each network was trained once. One seed cannot rank networks whose errors are close.")

# %% [markdown]
# **Exercise.** Why is the asymmetric case the harder one?
#
# <details><summary>Solution</summary>
#
# Every symmetric trajectory ends at zero, so a model need only damp what it sees. An asymmetric one ends at a level that the history shows only indirectly, and an error in that level lasts for the whole forecast.
#
# </details>
