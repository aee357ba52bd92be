# %% [markdown]
# # From one signal to the whole state
#
# *How much more does the start of the dynamics tell when we have the whole density matrix, or several runs, and where can it tell nothing?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/states.ipynb my-run.ipynb -p history 250 -p kelvin 200
# ```

# %% tags=["parameters"]
history: float = 300.0  # fs of the dynamics that the forecasters are given
t_max: float = 3000.0  # fs
kelvin: float = 300.0  # the temperature of the baths
noise: float = 1e-4  # on the histories of the last comparison

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import qutip
from qutip.solver.heom import DrudeLorentzPadeBath, HEOMSolver
from qutip.solver.nonmarkov.transfertensor import ttmsolve

import qdlib as qd
from qdlib.plot import COLOURS, add_legend_above, draw_forecast
from qdlib.report.figures import create_stacked_axes, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook

initialize_notebook(globals())
if not 50 <= history <= t_max / 2:
    raise ValueError(f"history must be from 50 fs to half of t_max, got {history:g} and t_max = {t_max:g}")

# %% [markdown]
# ## A small light-harvesting complex
#
# Our example is like the first three pigments of the Fenna-Matthews-Olson (FMO) complex. Sites 1 and 2 exchange an excitation quickly, and it drains slowly into site 3, which lies lower. Each site has its own bath. The state is a density matrix $\rho$ of $d = 3$ levels, which qdlib stores as $d^2 = 9$ real **signals**: the populations, and the real and imaginary parts of the coherences.
#
# QuTiP solves a shallow hierarchy of equations for nine initial states, which together span every possible one. The first has the excitation on site 1.

# %% tags=["hide-input"]
CM = 2 * np.pi * 2.99792458e-5  # rad/fs in one 1/cm
hamiltonian = qutip.Qobj(CM * np.array([[200, -90, 5], [-90, 320, 30], [5, 30, 0]]))
sites = [qutip.basis(3, site) for site in range(3)]
mixtures = [(sites[i] + phase * sites[j]).unit() for i, j in ((0, 1), (0, 2), (1, 2)) for phase in (1, 1j)]
initial_states = [ket.proj() for ket in sites + mixtures]
baths = [DrudeLorentzPadeBath(site.proj(), 35 * CM, 1 / 100, 0.695 * CM * kelvin, Nk=1) for site in sites]
liouvillian = qutip.liouvillian(hamiltonian) + sum(bath.terminator()[1] for bath in baths)
solver = HEOMSolver(liouvillian, baths, max_depth=4, options={"progress_bar": False, "atol": 1e-11, "rtol": 1e-9})
times = np.arange(0, t_max + 1, 5.0)

# %%
runs = qd.Trajectories.from_states(times, [solver.run(rho, times).states for rho in initial_states])
population = qd.Trajectories(times, runs.signals[0, :, 0])

from_signal = qd.forecast(population.until(history), t_max, bounds=(0, 1))
from_state = qd.forecast(runs[0].until(history), t_max)
from_runs = qd.forecast(runs.until(history), t_max, same_system=True)

# %% tags=["hide-input"]
forecasts = {"one population": from_signal, "the whole state": from_state, "nine runs": from_runs[0]}
axes = create_stacked_axes(3, height=1.6, sharex=True, sharey=True)
for ax, (name, forecast) in zip(axes, forecasts.items(), strict=True):
    draw_forecast(ax, {"forecast": forecast}, population, ylabel="ρ₁₁")
    ax.set(title=f"From {name}", xlabel="")
axes[-1].set_xlabel("time (fs)")
add_legend_above(axes[0])
show_figure(
    "The population of site 1, forecast from itself, from the whole state and from nine runs. "
    "The band narrows from each panel to the next."
)

# %% [markdown]
# ## One method for all three
#
# The system and its baths together obey a linear equation with constant coefficients. Call their joint state at step $n$ the vector $\mathbf x_n$, of $r$ numbers. We see only the $s$ signals $\mathbf y_n$:
#
# $$\mathbf x_{n+1} = A\,\mathbf x_n, \qquad \mathbf y_n = \mathbf c + C\,\mathbf x_n.$$
#
# The $r \times r$ matrix $A$ makes one step, the $s \times r$ matrix $C$ reads off the signals, and $\mathbf c$ holds their $s$ final levels. Each eigenvalue of $A$ is a **mode**, a damped oscillation that all signals share. Another initial state changes $\mathbf x_0$, but not $A$, $C$ or $\mathbf c$.
#
# We never see $\mathbf x_n$. But a **window** of successive signals, $(\mathbf y_n, \mathbf y_{n+1}, \dots)$, depends linearly on it, and a long enough window determines it. So we write every window of every run as a row of one matrix. Its first $r$ singular vectors serve as the hidden states, and least squares finds the $A$ that takes each to the next. More signals give that matrix more columns, and more runs give it more rows. Nothing else changes.

# %%
given = runs.until(history).signals  # (runs, steps, signals)
windows = np.lib.stride_tricks.sliding_window_view(given, given.shape[1] // 2, axis=1)
rows = windows.reshape(len(given) * windows.shape[1], -1)
vectors, singular_values, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)

r = np.sum(singular_values > 1e-7 * singular_values[0])
x = vectors[:, :r].reshape(len(given), -1, r)
before, after = x[:, :-1].reshape(-1, r), x[:, 1:].reshape(-1, r)
A = np.linalg.lstsq(before - before.mean(axis=0), after)[0].T
rates = -np.log(np.abs(np.linalg.eigvals(A))) / runs.dt

# %% tags=["hide-input"]
reference_modes = qd.modes(population.until(t_max))
slowest_index = np.flatnonzero(np.abs(reference_modes.amplitudes) > 0.01)[0]
display_markdown(
    f"These lines find {r} modes in {given.shape[1]} steps, and the slowest decays in {1 / rates[rates > 0].min():,.0f} fs. "
    f"For comparison, `qd.modes` on all {t_max:,.0f} fs of the population gives {1 / reference_modes.rates[slowest_index]:,.0f} fs."
)

# %% [markdown]
# `qd.forecast` adds four things.
#
# 1. **Many fits.** Nobody knows $r$, so it tries five values, each with none, a little or a fifth of the history left out as an initial transient.
# 2. **Two verdicts.** One lets each fit run on from the last point, and takes the median. The other refits the size of every mode to the whole history, and weighs the fits by how probable they make the data.
# 3. **Refits.** All this is done again without the last tenth of the history, and without the last quarter. The verdict that predicts those points better, and moves less, gets more weight; a lone signal takes the second verdict. How far the forecast moves, and how far a decay slower than the history could move it, set the width of the band. That formula is [calibrated on simulated systems](../book/forecasting.md).
# 4. **Checks against the history.** A signal that is forecast more surely alone is taken out of the joint fit. If the history is positive and keeps its trace, each forecast matrix is replaced by the nearest one that does too.
#
# ## Beside the transfer tensor method
#
# With $d^2$ runs we know the **dynamical map** $E_n$, the $d^2 \times d^2$ matrix that takes any initial state to the state at step $n$. The transfer tensor method, the standard tool for such data, writes each map in terms of the earlier ones:
#
# $$E_n = \sum_{k=1}^{n} T_k\,E_{n-k}.$$
#
# The tensor $T_k$, of the same shape, is the memory of $k$ steps ago. The history fixes as many tensors as it has steps, and the method sets all later ones to zero. It cuts off the memory, where the hidden state above carries it on.


# %%
def solve_transfer_tensors(runs):
    columns = runs.states.transpose(1, 3, 2, 0).reshape(-1, 9, 9)  # each run's ρ, stacked by columns
    maps = [qutip.Qobj(E, dims=[[[3], [3]]] * 2) for E in columns @ np.linalg.inv(columns[0])]
    return np.array([rho.full() for rho in ttmsolve(maps, initial_states[0], times).states])


# %% tags=["hide-input"]
def compute_errors(length, noise=0.0):
    """The mean error of the population of site 1, by each method, from this length of history."""
    given = runs.until(length).with_noise(noise)
    curves = {
        "one population": qd.forecast(qd.Trajectories(given.times, given.signals[0, :, 0]), t_max, bounds=(0, 1)),
        "the whole state": qd.forecast(given[0], t_max),
        "nine runs": qd.forecast(given, t_max, same_system=True),
    }
    curves = {name: forecast.signals[0, :, 0] for name, forecast in curves.items()}
    curves["transfer tensors"] = solve_transfer_tensors(given)[:, 0, 0].real
    return {name: np.abs(curve - population.values[0])[len(given.times) :].mean() for name, curve in curves.items()}


factors = (1 / 3, 2 / 3, 1, 1.5)
clean = pd.DataFrame([compute_errors(factor * history) for factor in factors], index=factors)
ax = plt.subplots()[1]
for (name, curve), colour, marker in zip(clean.items(), COLOURS, "os^D", strict=False):
    ax.semilogy(history * curve.index, curve, color=colour, marker=marker, label=name)
ax.set(xlabel="length of the history (fs)", ylabel="mean error of ρ₁₁")
add_legend_above(ax, columns=2)
show_figure("The error of four methods against the length of the history. Nine runs fitted together give the least.")

# %% tags=["hide-input"]
table = pd.DataFrame({"clean": clean.loc[1], f"noise {noise:g}": compute_errors(history, noise)})
display_markdown(f"The mean error of the population of site 1, from {history:g} fs to {t_max:,.0f} fs:")
display_table(table.map("{:.1e}".format).rename_axis("From"), index=True)

# %% [markdown]
# ## Where no history of this length can tell
#
# Take one population that beats and settles, and a second that also drains at a rate 30 times slower than the history is long. Over the history, that drain is nearly a straight line, and a slightly different choice of the faster modes imitates it. We choose those modes by least squares, and print both curves to three decimals.

# %%
s = times / history
beat = 0.3 * np.exp(-2 * s) * np.cos(12 * s)
draining = beat + 0.1 * np.exp(-3 * s) + 0.6 * np.exp(-s / 30)

fast = np.exp(-np.outer(s, [0, 0.7, 1.5, 3]))
settling = beat + fast @ np.linalg.lstsq(fast[s <= 1], (draining - beat)[s <= 1])[0]
curve_pair = qd.Trajectories(times, np.round([draining, settling], 3))
ambiguous_forecast = qd.forecast(curve_pair[0].until(history), t_max, bounds=(0, 1))

# %% tags=["hide-input"]
ax = plt.subplots()[1]
draw_forecast(ax, {"forecast": ambiguous_forecast}, ylabel="population")
for name, curve, colour in zip(("draining", "settling"), curve_pair.values, COLOURS[1:], strict=False):
    ax.plot(times[s >= 1], curve[s >= 1], "--", color=colour, label=name)
ax.set_xlabel("time (fs)")
add_legend_above(ax, columns=3)
show_figure("Two populations with the same history and different futures, and the band of their common forecast.")

# %% tags=["hide-input"]
difference = np.abs(draining - settling)
coverages = [qd.score(ambiguous_forecast, curve).coverage for curve in curve_pair]
display_markdown(
    f"The two histories differ by at most {difference[s <= 1].max():.0e}, which the rounding hides, and the futures by {difference[-1]:.2f}. "
    f"No method can tell them apart. The band holds {coverages[0]:.0%} of the draining curve and {coverages[1]:.0%} of the settling one, "
    f"and the forecast calls itself informative until {ambiguous_forecast.informative_until[0]:,.0f} fs. "
    "A band that holds 90% of the truth over many systems can still miss on such a one. "
    "A pulse that comes later, or a revival, leaves no trace in the history at all, and no band allows for it."
)

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
error = table["clean"]
noisy = table.iloc[:, 1]
display_markdown(
    f"From {history:g} fs of this complex, one population forecasts itself with a mean error of {error['one population']:.0e}. "
    f"The whole state gives {error['the whole state']:.0e}, and nine runs together give {error['nine runs']:.0e}. "
    f"On the same nine runs, the error of the transfer tensor method is {error['transfer tensors'] / error['nine runs']:,.1f} times "
    f"ours, and {noisy['transfer tensors'] / noisy['nine runs']:,.1f} times with noise of {noise:g}. "
    "So give the forecaster everything that your solver prints, with all its digits. "
    "What one short curve cannot show is a decay much slower than itself: there, only a longer history or more signals help."
)
