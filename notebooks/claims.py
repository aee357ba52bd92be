# %% [markdown]
# # What reproduced
#
# *Which of the paper's claims hold up in an independent run?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/claims.ipynb my-run.ipynb -p margin 2
# ```

# %% tags=["parameters"]
from typing import Optional

profile: str = "paper"  # or "quick"
case: Optional[str] = None  # "symmetric", "asymmetric", "both" or "fmo"; by default the profile's
margin: float = 1.25  # errors within this factor count as equal
time_margin: float = 1.5  # and times within this one
folder: str = "qdlib-results"  # where new results go
recompute: bool = False  # ignore all stored results
scheduler: Optional[str] = None  # a Dask address

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.models.networks.architectures import FAMILIES
from qdlib.report.analysis import select_results
from qdlib.report.benchmarks import MEASUREMENTS_DIRECTORY, load_keras_time_ratios
from qdlib.report.claims import compare_claims, format_ratio
from qdlib.report.effects import Verdict, classify_claim
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.study.study import PARAMETER_BUDGET, Study
from qdlib.study.summary import estimate_costs
from qdlib.study.tables import describe_results

initialize_notebook(globals())
OUTCOMES = {Verdict.REPRODUCED: ", holds", Verdict.NOT_REPRODUCED: ", fails", Verdict.INCONCLUSIVE: ""}


def display_claim(claim):
    """Display the ratios of `claim` and its verdict, with a column for each case."""
    columns = {
        case_name: {item.subject: format_ratio(item.ratio) + OUTCOMES[item.classify()] for item in by_claim[claim]}
        for case_name, by_claim in comparisons.items()
    }
    table = pd.DataFrame(columns)
    table.loc["**Verdict**"] = [f"**{classify_claim(by_claim[claim])}**" for by_claim in comparisons.values()]
    display_table(table.reset_index(names=claim))


# %% [markdown]
# We test the claims of the paper's abstract and of its sections on the models and their training. We did not have its results tables, so we compare with none of its numbers. MAE and MSE are the mean absolute and the mean squared error. The text describes the published runs; a rerun with other parameters changes only the tables.
#
# ## How we judge
#
# Each claim says that a ratio $R$, such as one model's error divided by another's, lies above or below a threshold. The threshold allows a **margin**: errors within a factor of 1.25 count as equal, and times within a factor of 1.5.
#
# A measured ratio is uncertain, because another seed trains another network, and because other test systems would give other errors. We take the geometric mean over seeds on each side, and estimate the variance of the ratio's logarithm as
#
# $$\sigma^2 = \frac{s_1^2}{n_1} + \frac{s_2^2}{n_2} + \sigma_\text{systems}^2.$$
#
# Here $s_i$ is the standard deviation of side $i$'s log error over its $n_i$ seeds, as in Welch's test. The last term is the jackknife variance, found by leaving out one held-out system at a time from both sides. It is zero for a ratio from learning curves. The 90% **confidence interval** runs from $R\,e^{-t\sigma}$ to $R\,e^{t\sigma}$, where $t$ is the 95% quantile of Student's distribution at Satterthwaite's degrees of freedom.
#
# A comparison *holds* if its whole interval is on the claimed side of the threshold, and *fails* if it is all on the other. A claim is **reproduced** if all its comparisons hold. It is **not reproduced** if one fails even after Bonferroni's correction, which widens the intervals to allow for their number. Otherwise it is **inconclusive**. A wrong verdict then has a chance of about 5% at most.
#
# We chose this method after seeing the runs at the first three seeds. It is fixed for all further runs, and so is their number: ten seeds for FFNN, CGRU and BRNN at each learning rate, and three for the other networks.

# %%
with Study(profile, case=case, all_seeds=False, **get_study_options(globals())) as study:
    results = study.comparison(qd.PAPER_MODEL_NAMES) + study.rates() + study.repeats()
    published_timings = [] if recompute else study.timing(qd.PAPER_MODEL_NAMES, published=True)
    timings = published_timings or study.timing(qd.PAPER_MODEL_NAMES)

engine_times = {"qdlib": estimate_costs(timings, study.epochs)["training"]}
if profile == "paper" and case != "fmo" and MEASUREMENTS_DIRECTORY.exists():
    engine_times["stock Keras"] = engine_times["qdlib"] * load_keras_time_ratios()
comparisons = {
    problem.name: compare_claims(select_results(results, case=problem.name), engine_times, margin, time_margin)
    for problem in study.problems
}

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% tags=["hide-input"]
display_markdown(f"The runs: {describe_results(results)}. Each table gives ratios, with their intervals in brackets.")

# %% [markdown]
# ## Kernel ridge regression (KRR) is accurate and cheap
#
# In each case, we take the network and the nonlinear kernel model with the least validation error. The claim of accuracy is that the network's MAE on the held-out systems exceeds the kernel model's by more than the margin.

# %% tags=["hide-input"]
display_claim("Nonlinear KRR is accurate")

# %% [markdown]
# The best network has 8.79 times the kernel model's error in the symmetric case, and 17.5 times in the asymmetric one. A kernel model is fitted once, so these intervals leave out [the effect of rounding on its fit](../book/guide.md), which is far smaller than the gap.
#
# The claim of cost is that the network's training takes longer than the kernel model's tuning and fit. qdlib trains networks faster than stock Keras does, so we also scale our times by the ratios in [the benchmarks](../book/benchmarks.md).

# %% tags=["hide-input"]
display_claim("Nonlinear KRR is cheap")

# %% [markdown]
# Each model was timed once, on the symmetric case, so these ratios have no interval. Even in qdlib, the networks take 4.19 and 6.06 times as long, well beyond the margin.
#
# ## CGRU is the most efficient network
#
# If CGRU is the most efficient, no network of a similar or lower cost is more accurate. So we divide its MAE by that of each network whose training takes at most 1.5 times as long, in qdlib or in stock Keras. The claim is that every ratio is below 1.25.

# %% tags=["hide-input"]
display_claim("CGRU is the most efficient network")

# %% [markdown]
# In the symmetric case, CGRU has the lowest error of all, and 10 of its 13 comparisons hold. The other three networks vary too much between seeds to be ruled out. In the asymmetric case, 10 networks have a lower error than CGRU, whose error is up to 1.54 times theirs, but no interval lies wholly beyond the margin. So the runs lean towards the claim in one case and against it in the other, and settle it in neither.
#
# ## No network overfits
#
# The validation error of a network that overfits rises late in training. We divide the median validation MAE of the last third of the epochs by that of the middle third. The claim is that this is below 1.25 for every network.

# %% tags=["hide-input"]
display_claim("No network overfits")

# %% [markdown]
# Nothing here suggests overfitting: the largest of the 28 ratios is 1.08, and 18 comparisons hold. But validation curves are rough, and three seeds cannot exclude a rise for each one of the fourteen.
#
# ## FFNN converges within 10 epochs
#
# We divide the lowest training MAE of the first 10 epochs by the lowest of all. The claim is that this is below 1.25.

# %% tags=["hide-input"]
display_claim("FFNN converges within 10 epochs")

# %% [markdown]
# The later epochs lower the error by a factor of 1.71 in the symmetric case, and of 1.15 in the asymmetric one. Both intervals contain the threshold.
#
# ## A learning rate of 10⁻³ is worse, and 10⁻⁵ no better
#
# For FFNN, CGRU and BRNN, we take the mean validation MAE of the last five epochs, and divide it by that at the paper's rate of 10⁻⁴. The claims are that this is above 1.25 at the higher rate, and above 1/1.25 = 0.8 at the lower one. The other rates are stored for the symmetric case only.

# %% tags=["hide-input"]
display_claim("A rate of 1e-3 is worse")
display_claim("A rate of 1e-5 is no better")

# %% [markdown]
# The higher rate raises the error of all three, but only for CGRU, at 1.84 times, is the rise surely beyond the margin. The lower rate is better for FFNN, whose error falls to 0.470 of its value, and that refutes the second claim. For BRNN it is worse, at 2.04 times. These are one-step errors, and not those of whole forecasts.
#
# ## BRNN's validation error is erratic
#
# A run's roughness is the mean size of the change in log₁₀ of its validation MAE from one epoch to the next. We divide BRNN's by the median of the other networks'. The claim is that this is above 1.25.

# %% tags=["hide-input"]
display_claim("BRNN's validation error is erratic")

# %% [markdown]
# BRNN is about as rough as the others, at 1.08 and 1.09 times their median. The intervals still reach past the margin.
#
# ## The MSE falls below 10⁻⁵
#
# The paper says this of the CNN. We divide its training MSE in the last epoch by 10⁻⁵. The claim is that this is below 1.

# %% tags=["hide-input"]
display_claim("The MSE falls below 1e-5")

# %% [markdown]
# The CNN ends at 0.0967 of that level in the symmetric case, and at 0.306 in the asymmetric one.

# %% [markdown]
# ## Where the sources disagree
#
# The paper's text and the authors' released scripts differ in places. Where code can show the difference, it does so here.

# %% tags=["hide-input"]
from qdlib.models.networks.backend import keras


def count_parameters(input_shape, *stack):
    return keras.Sequential([keras.Input(input_shape), *stack]).count_params()


layers = keras.layers
convolutions = [layers.Conv1D(235, 16), layers.Conv1D(125, 7)]
stride_one_count = count_parameters(
    (41, 1), *convolutions, layers.MaxPooling1D(2, 1), layers.Flatten(), layers.Dense(256), layers.Dense(1)
)
recurrent_families = [FAMILIES[name] for name in NETWORK_NAMES if name not in ("ffnn", "cnn")]
filter_counts = [family.sizes[0] for family in recurrent_families if family.kernel_sizes]
unit_counts = [size for family in recurrent_families for size in family.sizes[len(family.kernel_sizes) :]]
budget_excess = {name: qd.build_model(name).n_parameters / PARAMETER_BUDGET - 1 for name in NETWORK_NAMES}
outside_budget = [f"{name} ({excess:+.1%})" for name, excess in budget_excess.items() if abs(excess) > 0.05]
reset_before_count = count_parameters((9, 1), layers.GRU(5, reset_after=False))
reset_after_count = count_parameters((9, 1), layers.GRU(5))
_, recurrent_weights, bias = qd.build_model("lstm").to_keras().get_weights()[:3]
assert np.allclose(recurrent_weights @ recurrent_weights.T, np.eye(len(recurrent_weights)), atol=1e-4)
gru_counts = {window: qd.build_model("gru", window=window).n_parameters for window in (40, 41)}
rows = [
    (
        "A dense layer from $m$ to $k$ has $m(k + 1)$ parameters.",
        f"It has $k(m + 1)$: {count_parameters((3,), layers.Dense(7))} from 3 to 7.",
    ),
    (
        "Pooling has stride 1.",
        f"That gives {stride_one_count:,} parameters. The stated {PARAMETER_BUDGET:,} needs stride 2, which we use.",
    ),
    (
        "Convolutional-recurrent networks have the CNN's 235 filters.",
        f"The scripts have {', '.join(map(str, filter_counts))}.",
    ),
    (
        "Units are multiples of 5.",
        f"{sum(count % 5 > 0 for count in unit_counts)} of the {len(unit_counts)} released sizes are not.",
    ),
    (
        "Sizes lie within ±5% of the budget.",
        f"Not {' or '.join(outside_budget)}.",
    ),
    (
        "The GRU's reset acts before the recurrent product.",
        f"That form has {reset_before_count} parameters at 5 units. The paper's formula gives "
        f"{3 * 5 * (5 + 1 + 2)}, and so does the form that resets afterwards ({reset_after_count}), which we use.",
    ),
    (
        "The swarm's fitness is validation MSE.",
        "The released script uses the forecast error on the test set (read there, not rerun). We follow the text.",
    ),
    (
        "Weights are Xavier's and biases zero.",
        f"The scripts keep Keras's defaults, and so do we: orthogonal recurrent weights, and an LSTM forget bias of {bias.max():g}.",
    ),
    (
        "Recurrent networks need no fixed input length.",
        f"These do: the GRU has {gru_counts[40]:,} parameters for 40 points and {gru_counts[41]:,} for 41.",
    ),
]
display_table(pd.DataFrame(rows, columns=["The text says", "We find"]))

# %% [markdown]
# ## Our own departures
#
# - We simulate the data anew, to a tolerance of 1e-6. The published trajectories are not fully converged at low temperature.
# - The held-out systems are those of Ullah and Dral's 2021 paper. That this paper used the same ones is our inference.
# - We train on each case separately. The released scripts train on the symmetric case only; [that transfer](beyond.ipynb) is scored too.
# - FFNN's sizes meet the budget, but we could not confirm them as the paper's. The Matérn orders 1 to 4 are our reading.
# - KRR is solved at a finite rank, and tuned on the recursive error.
# - The swarm's ranges and the outlier rule are ours.
# - Our networks are compiled, which changes their relative cost.
#
# ## What we found
#
# The paper's main conclusion holds in both cases: a nonlinear kernel model is more accurate than the best network, and cheaper. The CNN's training error is as low as the paper says. One claim fails: in the symmetric case, a learning rate of 10⁻⁵ does lower FFNN's validation error. The other five, among them CGRU's lead, concern differences that three seeds cannot resolve.

# %% tags=["hide-input"]
verdicts = {
    case_name: {claim: f"**{classify_claim(items)}**" for claim, items in by_claim.items()}
    for case_name, by_claim in comparisons.items()
}
display_table(pd.DataFrame(verdicts).reset_index(names="claim"))

# %% [markdown]
# **Exercise.** Fourteen equally good networks each get one noisy score. How likely is a given one to come first? To come first in two independent cases?
#
# <details><summary>Solution</summary>
#
# One in 14, and one in 196. But *some* network wins both with a chance of one in 14, which is why a ranking needs several seeds.
#
# </details>
