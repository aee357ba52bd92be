# %% [markdown]
# # Particle swarm optimisation (PSO)
#
# *How do you choose four whole numbers when each try means training a network?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/swarm.ipynb my-run.ipynb -p profile quick -p seed 1 -p steps 10
# ```

# %% tags=["parameters"]
from typing import Optional

profile: str = "paper"  # or "quick", which trains each candidate briefly on fewer trajectories
particles: int = 3
steps: int = 50
epochs: Optional[int] = None  # for each candidate; by default the profile's
window_fraction: Optional[float] = None  # the share of the windows that each trains on; by default the profile's
seed: int = 0
repeats: int = 3  # further seeds, at which the best network meets the paper's
case: str = "symmetric"  # or "asymmetric"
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

import qdlib as qd
from qdlib.models.networks.architectures import FAMILIES
from qdlib.plot import MARKERS, add_legend_above
from qdlib.report.figures import create_stacked_axes, show_figure
from qdlib.report.notebook import (
    display_markdown,
    display_result_origin,
    display_table,
    get_study_options,
    initialize_notebook,
)
from qdlib.report.statistics import MIN_SEEDS, Vote, compare_errors
from qdlib.search.swarm import particle_swarm
from qdlib.study.study import Study

initialize_notebook(globals())
if repeats < 1:
    raise ValueError(f"repeats must be at least 1, got {repeats}")
options = get_study_options(globals())
if case == "both" or len(epsilon or []) > 1:
    raise ValueError("this chapter searches on one case: give one case, or one epsilon")

# %% [markdown]
# ## The method
#
# The numbers of filters and their sizes are **hyperparameters**: they are fixed before training, and the error has no gradient with respect to them. A swarm needs none. Each particle has a position $\boldsymbol\xi$, which is one candidate, and a velocity $\dot{\boldsymbol\xi}$. It is drawn towards the best place $\boldsymbol\xi_\text{own}$ that it has seen, and the best place $\boldsymbol\xi_\text{all}$ that any has seen. All four have an entry for each hyperparameter, and $\odot$ multiplies them entry by entry:
#
# $$\begin{aligned}
# \dot{\boldsymbol\xi} &\leftarrow a_\text{in}\,\dot{\boldsymbol\xi}\\
# &\quad + a_\text{pull}\,\mathbf u_1\odot(\boldsymbol\xi_\text{own} - \boldsymbol\xi)\\
# &\quad + a_\text{pull}\,\mathbf u_2\odot(\boldsymbol\xi_\text{all} - \boldsymbol\xi),\\
# \boldsymbol\xi &\leftarrow \boldsymbol\xi + \dot{\boldsymbol\xi} .
# \end{aligned}$$
#
# Think of a damped particle on two springs of random strength: the inertia $a_\text{in}$ carries it past known places, and the springs, of stiffness $a_\text{pull}$, draw it back. The entries of $\mathbf u_1$ and $\mathbf u_2$ are uniform in $[0, 1]$ and drawn anew each time. We did not have the paper's coefficients, so we use $a_\text{in} = 0.729$ and $a_\text{pull} = 1.49445$, as other code of its authors does. Here ten particles find the bottom of a bowl, and so does qdlib's swarm, which also keeps them inside their ranges.


# %%
def evaluate_bowl(position):
    return np.sum((position - 0.3) ** 2, axis=-1)


inertia, stiffness = 0.729, 1.49445
rng = np.random.default_rng(0)
position = rng.random((10, 2))
velocity = np.zeros_like(position)
personal_best = position
for _ in range(60):
    global_best = personal_best[evaluate_bowl(personal_best).argmin()]
    u1, u2 = rng.random((2, *position.shape))
    velocity = inertia * velocity + stiffness * (u1 * (personal_best - position) + u2 * (global_best - position))
    position = position + velocity
    improved = evaluate_bowl(position) < evaluate_bowl(personal_best)
    personal_best = np.where(improved[:, None], position, personal_best)

unit_square = {"a": qd.Range(0, 1), "b": qd.Range(0, 1)}
result = particle_swarm(lambda points: evaluate_bowl(pd.DataFrame(points).values), unit_square, particles=10, steps=60)
assert np.allclose([global_best, list(result.best.values())], 0.3, atol=1e-2)

# %% [markdown]
# ## The search for a CNN
#
# A position is rounded to give the two filter counts and the two kernel sizes of a [convolutional network](convolution.ipynb). Its **fitness** is its validation mean squared error (MSE) after training. A network whose kernels leave nothing of the window counts as infinitely bad, and no network is trained twice. The ranges are our own, chosen to contain the paper's optimum. To tune another model, use [`qd.tune`](own_model.ipynb).

# %%
with Study(profile, case=case, epochs=epochs, search_fraction=window_fraction, **options) as study:
    window = study.problems[0].window
    filter_range = qd.Range(16, 256, integer=True)
    kernel_range = qd.Range(2, min(24, window - 1), integer=True)
    space = {"sizes": (filter_range, filter_range), "kernel_sizes": (kernel_range, kernel_range)}
    swarm = study.swarm(particles, steps, space)
    fitness_by_seed = pd.DataFrame(study.rematch(swarm, repeats), index=["this search", "the paper's sizes"]).T

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% tags=["hide-input"]
problem = study.problems[0]
paper_fitness = fitness_by_seed["the paper's sizes"][seed]
display_markdown(
    f"{particles} particles took {steps} steps and met {swarm.n_evaluated} different networks. Each trained for "
    f"{study.epochs} epochs on {study.search_fraction:.0%} of the windows of {len(problem.train)} trajectories "
    f"({problem.name}), with seed {seed}."
)
SETTING_LABELS = {"sizes": "filters", "kernel_sizes": "kernel size"}
markers = [MARKERS[particle % len(MARKERS)] for particle in range(particles)]
for ax, (setting, label) in zip(create_stacked_axes(2, height=2.6), SETTING_LABELS.items(), strict=True):
    coordinates = [f"{setting}_1", f"{setting}_2"]
    for particle in range(particles):
        path = np.array([[points[particle][name] for name in coordinates] for points in swarm.points])
        ax.plot(*path.T, marker=markers[particle], markersize=3, linewidth=0.5, label=f"particle {particle + 1}")
    ax.plot(*(swarm.best[name] for name in coordinates), "k*", markersize=14, label="best")
    ax.set(xlabel=f"{label} of layer 1", ylabel=f"{label} of layer 2")
add_legend_above(ax)
show_figure("The path of each particle through the filter counts and the kernel sizes. A star marks the best network.")

(ax,) = create_stacked_axes(1, height=2.9)
step_numbers = np.arange(1, steps + 1)
for particle, values in enumerate(swarm.values.T):
    ax.semilogy(step_numbers, values, markers[particle], markersize=4, label=f"particle {particle + 1}")
ax.step(step_numbers, np.minimum.accumulate(swarm.values.min(axis=1)), "k-", where="post", label="best so far")
ax.set(xlabel="step", ylabel="validation MSE")
ax.axhline(paper_fitness, color="0.5", linestyle=":", label="the paper's sizes")
add_legend_above(ax)
show_figure("The validation error of each particle at each step, the best so far, and that of the paper's sizes.")

# %% [markdown]
# ## Is the winner really better?
#
# The best of many noisy errors is partly luck. So we train the winner and the paper's network again, at seeds that played no part in the search. One is better than the other only if its worst seed beats the other's best.

# %% tags=["hide-input"]
repeat_fitness = fitness_by_seed.drop(seed)
table = repeat_fitness.map(lambda fitness: "does not fit" if np.isinf(fitness) else f"{fitness:.1e}")
display_table(table.rename_axis("validation MSE at seed"), index=True)
CONCLUSIONS = {
    Vote.FOR: "At further seeds, the winner is the better one, by more than the spread over seeds.",
    Vote.AGAINST: "At further seeds, the paper's network is the better one, by more than the spread over seeds.",
    Vote.UNDECIDED: "At further seeds, the winner and the paper's network differ by no more than the spread over seeds.",
}
if repeats < MIN_SEEDS or not np.isfinite(repeat_fitness.values).all():
    conclusion = "These runs cannot tell whether the winner is better than the paper's network."
else:
    conclusion = CONCLUSIONS[compare_errors(repeat_fitness["this search"], repeat_fitness["the paper's sizes"])]

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
columns = {
    "setting": [f"{label}, layer {layer}" for label in SETTING_LABELS.values() for layer in (1, 2)],
    "this search": list(swarm.best.values()),
    "the paper": [*FAMILIES["cnn"].sizes, *FAMILIES["cnn"].kernel_sizes],
    "range": [f"{axis.low} to {axis.high}" for axes in space.values() for axis in axes],
}
display_table(pd.DataFrame(columns))
best_network = qd.build_model("cnn", window=window, **swarm.settings)
paper_outcome = f"give {paper_fitness:.1e}" if np.isfinite(paper_fitness) else "do not fit this window"
display_markdown(
    f"A swarm chooses by trying: it reached its best network at step {swarm.values.min(axis=1).argmin() + 1}. That has "
    f"{best_network.n_parameters:,} parameters and a validation MSE of {swarm.value:.1e}, and its pooling leaves "
    f"{best_network.architecture.shapes[3][0]} of the window's {window} positions. The median candidate has "
    f"{np.median(swarm.values):.1e}, and the paper's sizes, trained in the same way, {paper_outcome}."
)
if study.search_share < 1:
    display_markdown(
        f"**This is a departure from the paper.** Each candidate had {study.search_share:.0%} of its training, "
        "which favours networks that learn fast, so this optimum says little about the paper's."
    )
display_markdown(f"{conclusion} The paper's sizes stay the defaults.")

# %% [markdown]
# **Exercise.** With $\boldsymbol\xi_\text{own} = \boldsymbol\xi_\text{all}$ fixed, and each random number replaced by its mean, for which $a_\text{in}$ and $a_\text{pull}$ does a particle settle?
#
# <details><summary>Solution</summary>
#
# Its distance $d_j$ from the best place after step $j$ obeys $d_{j+1} = (1 + a_\text{in} - a_\text{pull})\,d_j - a_\text{in}\,d_{j-1}$. Both roots lie inside the unit circle if $|a_\text{in}| < 1$ and $0 < a_\text{pull} < 2(1 + a_\text{in})$. With our values they are complex, of modulus $\sqrt{a_\text{in}}$: the particle spirals in.
#
# </details>
