# %% [markdown]
# # From a measurement to a published number
#
# *A paper quotes a rate, a frequency or a line width, each with an error bar. How do you get there from a short and noisy trace?*
#
# This chapter does three such jobs. Each makes its own data, so that we can compare the answer with the truth, and each ± is half the width of a 90% interval. To use your own data, replace the history by `qd.load_trajectories("my-file.csv")`.
#
# The text describes the default run. Rerun the chapter with other noise by
#
# ```sh
# papermill notebooks/measurement.ipynb my-run.ipynb -p seed 1 -p shots 200
# ```

# %% tags=["parameters"]
seed: int = 0  # of the noise
noise: float = 1e-3  # on the population and on the correlation function
shots: int = 1000  # for each point of the Ramsey trace

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import qutip

import qdlib as qd
from qdlib.plot import add_legend_above, draw_convergence, draw_signals, draw_spectrum
from qdlib.report.figures import show_figure
from qdlib.report.notebook import display_table, initialize_notebook

initialize_notebook(globals())

# %% [markdown]
# ## A transfer rate
#
# An excitation hops from a donor to an acceptor while the environment dephases the pair. We follow the donor's population up to t = 30, by which time less than half of the transfer has happened. The true rate is the slowest decay of the master equation.

# %%
hamiltonian = 0.5 * qutip.sigmaz() + 0.1 * qutip.sigmax()
dephasing = [np.sqrt(0.5) * qutip.sigmaz()]
donor = qutip.basis(2, 0).proj()
times = np.linspace(0, 30, 151)
exact = qutip.mesolve(hamiltonian, donor, times, dephasing, e_ops=[donor]).expect[0]
population = qd.Trajectories(times, exact, signal_names=["donor"]).with_noise(noise, seed)

true_rate = np.sort(-qutip.liouvillian(hamiltonian, dephasing).eigenenergies().real)[1]
print(f"true rate: {true_rate:.4f}")

# %% [markdown]
# `qd.modes` fits a final level and as many decays as the data support, and lists the slowest first. A short history fixes the slope of a slow decay, but hardly tells a fast approach to a near level from a slow approach to a distant one. Here we know more: pure dephasing ends with equal populations, so the steady state is 1/2.

# %%
fits = {"the history alone": qd.modes(population), "and its steady state": qd.modes(population, steady_state=0.5)}
rates = {name: f"{fit.rates[0]:.4f} ± {fit.rate_errors[0]:.4f}" for name, fit in fits.items()}
display_table(pd.DataFrame(rates.items(), columns=["From", "Transfer rate"]))

# %% [markdown]
# Both intervals contain the true rate of **0.0200**, but the steady state makes the error bar about ten times smaller. Give it whenever you know it. If it comes from an approximate calculation, give its uncertainty too, as `steady_state_error`.
#
# A referee will ask whether the run was long enough. `qd.check_convergence` repeats the analysis on ever longer starts of the history. We ask for the population at t = 100 to within 0.02.

# %%
report = qd.check_convergence(population, t_max=100, tolerance=0.02, steady_state=0.5)
draw_convergence(plt.figure(), report)
show_figure("The population at t = 100, its error and the slowest rate, against the end of the history that is used.")
print(report.status.value)

# %% [markdown]
# The rate settles as the history grows, and moves by less than 2% over its second half. The report's conclusion is **converged**, and its plot is the evidence to put in a supplement. [The spectrum and convergence](../book/spectrum.md#has-it-converged) explains each conclusion that the report can reach.
#
# ## A Ramsey trace with gaps and error bars
#
# In a Ramsey experiment, a qubit's excited population oscillates at the detuning Δ, and the oscillation decays with the dephasing time T₂*. Each point is the mean of many shots, so its error bar is binomial. Two stretches of our trace were lost to a recalibration, and NaN marks them.

# %%
delays = np.linspace(0, 20, 101)  # µs
probability = 0.5 + 0.45 * np.exp(-delays / 10) * np.cos(2 * delays)  # T₂* = 10 µs, Δ = 2 rad/µs
measured = np.random.default_rng(seed).binomial(shots, probability) / shots
error_bars = np.sqrt(measured * (1 - measured) / shots)
measured[((delays > 4) & (delays < 6.5)) | ((delays > 13) & (delays < 15))] = np.nan
ramsey = qd.Trajectories(delays, measured, errors=error_bars, signal_names=["P₁"])

# %% [markdown]
# Nothing is interpolated: the fit uses the points that exist, each weighted by its error bar. T₂* is the inverse of the rate, so it has the same relative error.

# %%
fit = qd.modes(ramsey)
dephasing_time = 1 / fit.rates[0]
results = {
    "Δ (rad/µs)": f"{fit.frequencies[0]:.2f} ± {fit.frequency_errors[0]:.2f}",
    "T₂* (µs)": f"{dephasing_time:.0f} ± {dephasing_time * fit.rate_errors[0] / fit.rates[0]:.0f}",
}
display_table(pd.DataFrame(results.items(), columns=["Quantity", "Fitted"]))
print(f"{len(fit.rates)} mode. {fit.describe_unresolved()}")

# %%
draw_signals(plt.figure(), {"forecast": qd.forecast(ramsey, t_max=35, dt=0.05)})
show_figure("The Ramsey trace as points with error bars and two gaps, and its forecast with a band.")

# %% [markdown]
# The detuning is **2.00** rad/µs and T₂* is **10** µs, as we put in. We never said that the trace is one damped cosine. The fit found **1 mode** and left nothing above the noise, which is a test of that model. A Gaussian envelope would have needed several modes, none of them a physical rate, and we would then have quoted the width of the peak in its spectrum.
#
# ## An absorption spectrum
#
# The absorption spectrum of a molecule is the Fourier transform of its dipole correlation function C(t):
#
# $$
# S(\omega) = \operatorname{Re} \int_0^\infty C(t)\, e^{i\omega t}\, dt .
# $$
#
# A term $w\, e^{-i\Omega t - \Gamma t}$ in C gives a line at the frequency Ω, of full width 2Γ and of area πw. Our molecule has two lines that lie 0.15 apart, so they beat with a period of 42. The calculation stops at t = 20.

# %%
lines = [(2.0, 0.03, 0.6), (2.15, 0.03, 0.4)]  # Ω, Γ and w
times = np.linspace(0, 20, 201)
correlation = sum(weight * np.exp(-1j * position * times - rate * times) for position, rate, weight in lines)
dipole = qd.Trajectories(times, correlation, signal_names=["C"]).with_noise(noise, seed)

frequencies = np.linspace(1.5, 2.65, 461)
spectrum = qd.compute_spectrum(dipole, frequencies, steady_state=0)
fourier = np.trapezoid(dipole.complex_values[0] * np.exp(1j * np.outer(frequencies, times)), times).real
true_spectrum = sum(weight * rate / (rate**2 + (frequencies - position) ** 2) for position, rate, weight in lines)

# %% tags=["hide-input"]
draw_spectrum(figure := plt.figure(), spectrum)
(ax,) = figure.axes
ax.plot(frequencies, true_spectrum, "-", color="#cccccc", linewidth=4, zorder=0, label="true")
ax.plot(frequencies, fourier, label="Fourier transform")
ax.set_ylim(bottom=1.5 * fourier.min())
figure.legends[0].remove()
add_legend_above(ax)
show_figure(
    "The computed spectrum shows both lines and lies on the true one. The Fourier transform has one broad peak."
)

# %%
peaks = [
    [
        f"{peak.position:.3f} ± {peak.position_error:.3f}",
        f"{peak.width:.3f} ± {peak.width_error:.3f}",
        f"{peak.weight:.2f} ± {peak.weight_error:.2f}",
    ]
    for peak in spectrum.peaks
]
display_table(pd.DataFrame(peaks, columns=["Position", "Full width", "Weight"]))

# %% [markdown]
# The Fourier transform of the history cannot split the lines, and the abrupt end makes it ring. `qd.compute_spectrum` integrates the continuation too. It finds the lines at **2.000** and **2.150**, with weights of **0.60** and **0.40**.
#
# **Exercise.** The error bars of the two lines are far larger than the noise of 0.001 would suggest. Why?
#
# <details><summary>Solution</summary>
#
# The history covers half a beat and less than one lifetime, so a change in one line can be offset by a change in the other. The interval also allows for a third, weak line that the noise would hide. A longer history narrows both much faster than less noise does.
#
# </details>

# %% tags=["remove-cell"]
if (seed, noise, shots) == (0, 1e-3, 1000):  # the statements in the text
    free, known = fits.values()
    assert all(abs(each.rates[0] - true_rate) < each.rate_errors[0] for each in (free, known))
    assert 7 * known.rate_errors[0] < free.rate_errors[0] and exact[-1] > 0.75
    assert not fit.unresolved_fraction
    assert all(abs(stage.slowest_rate / known.rates[0] - 1) < 0.02 for stage in report.stages[-3:])
