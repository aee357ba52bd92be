# %% [markdown]
# # The parameter-matched grid search
#
# *Which sizes give each network the CNN's number of parameters, and does the choice among them matter?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/grid_search.ipynb my-run.ipynb -p profile quick -p families gru,cgru -p budget 100000
# ```

# %% tags=["parameters"]
from typing import Optional

profile: str = "paper"  # or "quick", which trains each candidate briefly on fewer trajectories
families: Optional[list[str]] = None  # by default all thirteen
budget: int = 530_258
tolerance: float = 0.05
smallest: int = 5  # units of a recurrent layer; FFNN's are ten times these
largest: int = 100
spacing: int = 5
epochs: Optional[int] = None  # for each candidate; by default the profile's
window_fraction: Optional[float] = None  # the share of the windows that each trains on; by default the profile's
seed: int = 0
folder: str = "qdlib-results"  # where new results go
recompute: bool = False  # ignore all stored results
scheduler: Optional[str] = None  # a Dask address

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from qdlib.models.networks.architectures import FAMILIES
from qdlib.plot import add_legend_above
from qdlib.report.analysis import select_results
from qdlib.report.figures import create_panel_grid, show_figure
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.report.statistics import (
    MIN_SEEDS,
    SIGNIFICANCE_LEVEL,
    compute_pooled_geometric_std,
    compute_variance_p_value,
)
from qdlib.study.study import GRID_FAMILIES, PROFILES, Study

initialize_notebook(globals())
seeds = list(dict.fromkeys([seed, *PROFILES["paper"].seeds]))  # the search takes the first
options = get_study_options(globals()) | {"seeds": seeds, "compute": False}  # the comparison's runs are only read

# %% [markdown]
# ## The rule
#
# A larger network can fit more, so a fair comparison of architectures gives each about the same number of parameters. The optimised CNN sets that budget, and a **grid search**, which simply tries every combination of a few values, sizes the others.
#
# 1. List every pair of layer sizes on the grid. The convolutional-recurrent families keep the CNN's 235 filters, so only their units vary.
# 2. Keep those whose parameter count $P$ is near the budget $P_0$: $|P/P_0 - 1| \le$ the tolerance. If none is, keep the nearest, and mark it.
# 3. Train each on the symmetric case.
# 4. Drop the outliers. The paper gives no rule; ours is a validation mean squared error (MSE) that differs from the family's median by more than a factor of 3.
# 5. Of the rest, pick the one closest to the budget.
#
# The pick is not the most accurate candidate. The aim is a typical member of each family, at equal size. The excess is that of the pick's parameters over the budget. The last column has the sizes of the authors' scripts, except FFNN's, which we could not confirm.

# %%
units = range(smallest, largest + 1, spacing)
with Study(profile, case="symmetric", epochs=epochs, search_fraction=window_fraction, **options) as study:
    searches = study.grid(families or GRID_FAMILIES, budget, tolerance, units)
    trials = {name: study.trials(name, [{"sizes": row.sizes} for row in rows]) for name, rows in searches.items()}
    seed_results = study.runs(list(searches), study.problems, "Seeds", window_fraction=study.search_fraction)

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% tags=["hide-input"]
candidates = pd.concat({name: pd.DataFrame(rows) for name, rows in searches.items()}, names=["family", None])
display_markdown(
    f"Each of the {len(candidates)} candidates trained for {study.epochs} epochs on {study.search_fraction:.0%} of the "
    f"windows of {len(study.problems[0].train)} trajectories, with seed {seed}."
)
if study.search_share < 1:
    display_markdown(
        f"**This is a departure from the paper.** Each candidate had {study.search_share:.0%} of its training."
    )

picks = {name: candidate for name, rows in searches.items() for candidate in rows if candidate.picked}
rows = []
for name, group in candidates.groupby("family", sort=False):
    row = {"family": name, "in budget": group["within_budget"].sum(), "outliers": group["outlier"].sum()}
    if name in picks:
        pick = picks[name]
        row["pick"] = "{}, {}".format(*pick.sizes) + ("" if pick.within_budget else " (nearest)")
        row["excess"] = f"{pick.n_parameters / budget - 1:+.1%}"
    row["authors' sizes"] = "{}, {}".format(*FAMILIES[name].sizes)
    rows.append(row)
display_table(pd.DataFrame(rows))

# %% [markdown]
# ## Sensitivity to size
#
# Within a recurrent family, the budget all but fixes the second layer, so the candidates differ mainly in the first. Each dot is one run, so part of the scatter is luck. When the candidates train as long as the networks of [the comparison](comparison.ipynb), a grey band shows how large a part: it spans the seeds of that chapter's network, which has the authors' sizes. Families with only one or two candidates are left out.

# %% tags=["hide-input"]
shown_families = [name for name, rows in searches.items() if len(rows) > 2] or list(searches)
errors_by_seed = {}
for name in shown_families:
    errors = [result.fitness for result in select_results(seed_results, model=name) if result.succeeded]
    if len(errors) >= MIN_SEEDS:
        errors_by_seed[name] = errors
for name, ax in create_panel_grid(shown_families, "units of the first layer", "validation MSE", columns=3).items():
    group = candidates.loc[name]
    for mask, style, label in (
        (~group["outlier"], ".", "candidate"),
        (group["outlier"], "x", "outlier"),
        (group["picked"], "k*", "pick"),
    ):
        ax.semilogy([sizes[0] for sizes in group["sizes"][mask]], group["error"][mask], style, label=label)
    if name in errors_by_seed:
        ax.axhspan(min(errors_by_seed[name]), max(errors_by_seed[name]), color="0.85", zorder=0, label="seeds")
add_legend_above(ax)
show_figure(
    "The validation error of each candidate against the units of its first layer, for each family, with its pick starred."
)

# %% [markdown]
# To compare size with luck, we measure the *scatter* of a set of errors: the typical factor between one of them and their family's geometric mean. Fisher's $F$ test then gives the chance $p$ that luck alone would make the sizes scatter as widely as they do. We fixed this test, and the threshold $p < 0.05$, before it was applied to any candidates. It takes the logarithms of the errors to be normally distributed; with a long tail, it can raise about three times as many false alarms. It also takes the candidates to be independent, which holds only roughly: they share a seed, and so the order of their batches, and an unlucky last batch can spoil many of them at once.

# %% tags=["hide-input"]
family_errors = candidates[np.isfinite(candidates["error"])]["error"].groupby("family")
errors_by_size = {name: errors.values for name, errors in family_errors if name in errors_by_seed and len(errors) > 2}
conclusion = (
    "These runs cannot tell size from luck: that needs three sizes of a family, and three seeds trained as long."
)
if errors_by_size:
    size_groups = list(errors_by_size.values())
    seed_groups = [errors_by_seed[name] for name in errors_by_size]
    p_value = compute_variance_p_value(size_groups, seed_groups)
    display_markdown(
        f"Over {len(size_groups)} families, the {sum(map(len, size_groups))} candidates scatter by a factor of "
        f"{compute_pooled_geometric_std(size_groups):.1f}, and the {sum(map(len, seed_groups))} runs that differ only "
        f"in their seed by {compute_pooled_geometric_std(seed_groups):.1f} (p = {p_value:.2g})."
    )
    if p_value < SIGNIFICANCE_LEVEL:
        conclusion = "The sizes scatter the errors more than the seeds do."
    else:
        conclusion = "Luck alone could give such a scatter, so these runs leave open whether the sizes matter."
if errors_by_size and study.epochs >= 10:
    trial_results = [result for name in errors_by_size for result in trials[name] if result.succeeded]
    final_losses = [result.report["curves"]["val_loss"][-5:] for result in trial_results]
    display_markdown(
        "A candidate's error is that of its last epoch. Its last five epochs alone scatter by a factor of "
        f"{compute_pooled_geometric_std(final_losses):.1f}, with no change of size or seed."
    )

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
match_count = sum(pick.within_budget and pick.sizes == FAMILIES[name].sizes for name, pick in picks.items())
max_error_range = (family_errors.max() / family_errors.min()).max()
outliers = candidates[candidates["outlier"]]
low_outlier_count = (outliers["error"] < family_errors.median().reindex(outliers.index, level="family")).sum()
changed_pick_count = sum(rows[0].outlier for rows in searches.values())  # the first is the closest to the budget
display_markdown(
    f"The table's picks give each family about {budget:,} parameters. They equal the authors' sizes for {match_count} of "
    f"{len(searches)} families, since most of the authors' sizes are not on the stated grid; theirs stay the defaults. "
    f"The rule dropped {len(outliers)} of {len(candidates)} candidates as outliers, {low_outlier_count} of them for being more "
    f"accurate than is usual in their family, and this changed the pick of {changed_pick_count} of the families."
)
display_markdown(
    f"Within one family, the validation MSE varies by a factor of up to {max_error_range:,.1f}. {conclusion}"
)

# %% [markdown]
# **Exercise.** Why does the grid leave the convolutional-recurrent families so few candidates?
#
# <details><summary>Solution</summary>
#
# They have one free size, and each step of 5 units adds $5 \times 26 \times 256$ dense weights for each direction. With two directions, that is more than the whole width of the ±5% band, which a family can thus step over.
#
# </details>
