# %% [markdown]
# # The problem and the data
#
# *What exactly is being forecast, and how far can the reference curves be trusted?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/data.ipynb my-run.ipynb -p lam 0.8 -p beta 2 -p tol 1e-4
# ```

# %% tags=["parameters"]
epsilon: float = 1.0  # the system whose convergence is shown
lam: float = 0.3
gamma: float = 2.0
beta: float = 0.5
t_max: float = 20.0
tol: float = 1e-6  # its tightest solution; loosen it for a cold, strongly coupled bath
window: int = 41

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.physics.dataset import TOLERANCE
from qdlib.physics.heom import solve_to_tolerance
from qdlib.plot import add_legend_above
from qdlib.report.figures import create_stacked_axes, show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook

initialize_notebook(globals())

# %% [markdown]
# ## The spin-boson model
#
# Two states, such as an electron on a donor or on an acceptor, differ in energy by $2\varepsilon$ and are coupled by $\Delta$. Their surroundings are harmonic oscillators that push on the energy gap. With $\hbar = 1$, the Hamiltonian is
#
# $$\begin{aligned}
# H = {}&\varepsilon\sigma_z + \Delta\sigma_x + \sum_k \omega_k b_k^\dagger b_k\\
# &+ \sigma_z \sum_k c_k (b_k + b_k^\dagger) .
# \end{aligned}$$
#
# Here $\sigma_x$ and $\sigma_z$ are the $2 \times 2$ Pauli matrices. Oscillator $k$ has the frequency $\omega_k$, the coupling $c_k$, and the operators $b_k^\dagger$ and $b_k$ that add and remove a quantum. Together the oscillators are the **bath**. They matter only through their spectral density $J$, the strength of the coupling at each frequency $\omega$, which here has the Debye form
#
# $$\begin{aligned}
# J(\omega) &= \pi\sum_k c_k^2\,\delta(\omega - \omega_k)\\
# &= \frac{2\lambda\gamma\omega}{\omega^2 + \gamma^2},
# \end{aligned}$$
#
# with $\delta$ the Dirac delta. The reorganisation energy $\lambda$ sets how hard the bath pushes, the cut-off $\gamma$ how fast it forgets, and $\beta$ is its inverse temperature. We measure energies in units of $\Delta$, start the system in the state with $\langle\sigma_z\rangle = 1$, and follow the population difference $\langle\sigma_z\rangle(t)$, a number between −1 and 1 at each time $t$. There are two **cases**: symmetric, with $\varepsilon = 0$, and asymmetric, with $\varepsilon = 1$.

# %% tags=["hide-input"]
regimes = {
    "Weak coupling": {"lam": 0.1, "gamma": 10, "beta": 1},
    "Strong coupling": {"lam": 1, "gamma": 5, "beta": 1},
    "Hot, slow bath": {"lam": 1, "gamma": 1, "beta": 0.1},
}
axes = create_stacked_axes(3, height=1.4, sharex=True, sharey=True)
for ax, (title, bath) in zip(axes, regimes.items(), strict=True):
    both_cases = qd.simulate([qd.SpinBoson(epsilon=bias, **bath) for bias in (0, 1)])
    ax.plot(both_cases.times, both_cases.values.T, label=["symmetric, ε = 0", "asymmetric, ε = 1"])
    ax.axvspan(0, 4, color="0.92", zorder=0)
    ax.set(title="{}: λ = {lam}, γ = {gamma}, β = {beta}".format(title, **bath), ylabel="⟨σz⟩")
axes[-1].set_xlabel("time")
add_legend_above(axes[0])
show_figure(
    "The population difference against time in three baths. It oscillates at weak coupling, settles after a swing "
    "or two at strong coupling, and decays slowly in a hot, slow bath. The history, up to time 4, is shaded."
)

# %% [markdown]
# With weak coupling the population swings between the two states for many periods. Stronger coupling damps the swings, and a hot, slow bath leaves a plain decay, like the rate law of a reaction.
#
# The grey band is the **history**, $t \le 4$. A forecaster sees that much of one curve, is told nothing of the parameters, and must supply the rest. The symmetric system always ends at zero. The asymmetric one ends at a level that depends on the bath, and it may still be far from that level when the history ends.
#
# ## Exact dynamics
#
# The bath acts through its correlation function $C(t)$, a complex number that says how much of its push at one moment is left a time $t$ later:
#
# $$\begin{aligned}
# C(t) = \frac1\pi\int_0^\infty J(\omega)\Big[&\coth\frac{\beta\omega}{2}\cos\omega t\\
# &- i\sin\omega t\Big]d\omega .
# \end{aligned}$$
#
# It can be written as a sum of decaying **modes**, $C(t) = \sum_j d_j e^{-\nu_j t}$, where mode $j$ has the complex amplitude $d_j$ and the rate $\nu_j$. The system then obeys the **hierarchical equations of motion** (HEOM). The hierarchy is made of **auxiliary density operators** (ADOs). Each is a $2 \times 2$ matrix $\rho_{\mathbf n}$, labelled by a list $\mathbf n$ of one whole number $n_j \ge 0$ for each mode. The first, $\rho_{\mathbf 0}$, is the system's density matrix, and the others carry the bath's memory:
#
# $$\begin{aligned}
# \dot\rho_{\mathbf n} = &-i[H_S, \rho_{\mathbf n}] - \sum_j n_j\nu_j\rho_{\mathbf n}\\
# &- i\sum_j[\sigma_z, \rho_{\mathbf n + \mathbf e_j}]\\
# &- i\sum_j n_j d_j\sigma_z\rho_{\mathbf n - \mathbf e_j}\\
# &+ i\sum_j n_j d_j^*\rho_{\mathbf n - \mathbf e_j}\sigma_z .
# \end{aligned}$$
#
# The dot is the time derivative, $H_S = \varepsilon\sigma_z + \Delta\sigma_x$ is the system's own Hamiltonian, $[A, B] = AB - BA$, the star is the complex conjugate, and adding $\mathbf e_j$ raises $n_j$ by one. These lines solve the equations:

# %%
system = qd.SpinBoson(epsilon=epsilon, lam=lam, gamma=gamma, beta=beta)
exact = qd.simulate(system, t_max, dt=0.1, tol=tol)
print(f"⟨σz⟩ ends at {exact.values[0, -1]:.4f}, with an estimated error of {exact.error[0]:.0e}")

# %% [markdown]
# Both the sum of modes and the hierarchy are infinite. The solver compresses the sum to a few modes, keeps the ADOs whose estimated effect passes a threshold, and tightens both until its error estimate is within the tolerance `tol`. The estimate adds up the change between successive solutions, the effect of the modes and ADOs left out, the error of the time propagation, and rounding. Here three looser solutions are checked against the one above.

# %% tags=["hide-input"]
tolerances = [1000 * tol, 100 * tol, 10 * tol]
solutions = [solve_to_tolerance(system, exact.dt, len(exact.times), tolerance)[-1] for tolerance in tolerances]
actual_errors = [np.abs(solution.spin[2] - exact.values[0]).max() for solution in solutions]

fig, ax = plt.subplots()
ax.loglog(tolerances, tolerances, label="tolerance")
ax.loglog(tolerances, [solution.error for solution in solutions], marker="s", label="estimate")
ax.loglog(tolerances, actual_errors, marker="^", label=f"difference from tol = {tol:g}")
ax.set(xlabel="tolerance asked for", ylabel="largest error")
add_legend_above(ax)
show_figure(
    "The solver's error estimate, and its difference from a tighter solution, against the tolerance asked for. "
    "Both should lie below the diagonal on which the error equals the tolerance."
)
columns = {
    "tolerance": [f"{tolerance:.0e}" for tolerance in tolerances],
    "bath modes": [solution.n_modes for solution in solutions],
    "ADOs": [solution.n_ados for solution in solutions],
}
display_table(pd.DataFrame(columns))

# %% [markdown]
# ### How far the solver reaches
#
# Any temperature can be asked for, and a very large $\beta$ gives zero temperature. A system that cannot reach the tolerance raises `qd.ConvergenceError`, usually within seconds. That happens when it needs more than 8,000 ADOs, as cold, slow or strongly coupled baths can, or when the run spans so many of the fastest time scales that the propagation or rounding would spoil it. A looser `tol` or a shorter `t_max` helps with both.
#
# The estimate is not a proof, so we test it in three limits whose dynamics are known in closed form. `python -m benchmarks.solver_error` draws 600 systems for each, with parameters spread over many decades and tolerances from 1e-6 to 1e-3. None of them was used to choose the solver's constants.
#
# | Limit | Solved | Rejected | Largest error / `tol` |
# |---|---|---|---|
# | No tunnelling, $\Delta = 0$ | 398 | 202 | 0.48 |
# | A hot bath that stands still | 480 | 120 | 0.02 |
# | Very weak coupling | 600 | 0 | 0.09 |
#
# The tests also compare it with [QuTiP](https://qutip.org)'s solver on systems like the paper's.
#
# ## The data set and its windows
#
# Each of the two cases has a trajectory for every combination of $\lambda \in \{0.1, 0.2, \dots, 1\}$, $\gamma \in \{1, 2, \dots, 10\}$ and $\beta \in \{0.1, 0.25, 0.5, 0.75, 1\}$, sampled every 0.1 up to $t = 20$. A tenth of the systems are **held out**: nothing is trained, tuned or chosen on them.
#
# The paper's models learn one step only. Write $y_1, y_2, \dots$ for the values of $\langle\sigma_z\rangle$ along one trajectory. A **window** of $T$ successive values slides along it, and the value after the window is the **target**. A model is a function from those $T$ numbers to one, its prediction $\hat y$ of the target:
#
# $$\hat y_{t+1} = \operatorname{model}(y_{t-T+1}, \dots, y_t),$$
#
# where $t$ here counts points, and is the position of the window's last one. Every position in every training trajectory gives one example, $N$ in all.

# %%
train, test = qd.paper_data("asymmetric")
windows, targets = train.windows(window)  # shapes (N, T) and (N,)

# %% tags=["hide-input"]
window_ax, grid_ax = create_stacked_axes(2)
values = train.values[20]
start_index = min(15, len(train.times) - window - 1)
target_index = start_index + window
window_ax.plot(train.times, values, "-", color="0.7")
window_ax.plot(train.times[start_index:target_index], values[start_index:target_index], ".", label="a window")
window_ax.plot(train.times[target_index], values[target_index], "s", label="its target")
window_ax.set(xlabel="time", ylabel="⟨σz⟩")
window_ax.legend()
for subset, marker in (train, "."), (test, "s"):
    points = pd.DataFrame(subset.parameters).query("beta == 0.5")
    grid_ax.plot(points["gamma"], points["lam"], marker)
grid_ax.set(xlabel="γ", ylabel="λ", title="The systems at β = 0.5; squares are held out")
show_figure(
    "Above, one trajectory with a window of points and the target that follows it. "
    "Below, the grid of couplings and cut-offs, with the held-out systems scattered among the training ones."
)

# %% [markdown]
# To forecast, the model appends its prediction to the window, drops the oldest point, and repeats. Every small error is thus fed back as input. The score is the mean absolute error (MAE) over all predicted points of all held-out trajectories.
#
# To check the stored curves, we solve some of them again, three times more tightly than they were made.

# %%
sample = train[::47]
recomputed = qd.simulate([qd.SpinBoson(**parameters) for parameters in sample.parameters], tol=TOLERANCE / 3)
max_difference = np.abs(recomputed.values - sample.values).max()

# %% [markdown]
# ## What we found

# %% tags=["hide-input"]
max_error_fraction = np.ceil(100 * max(np.divide(actual_errors, tolerances))) / 100
display_markdown(
    "We forecast one number, the population difference ⟨σz⟩, from t = 4 to 20, given only its own values up to t = 4. "
    f"Each case has {len(train)} training and {len(test)} held-out trajectories, and windows of {window} points give "
    f"{len(targets):,} training examples. Neighbouring windows share all but one point, so they hold far less "
    "information than their number suggests.\n\n"
    f"The reference curves were solved to a tolerance of {TOLERANCE:.0e}, and the {len(sample)} that we solved again "
    f"moved by at most {max_difference:.0e}. For the system above, the true error was at most {max_error_fraction:.0%} of the "
    "tolerance asked for. So a forecast error well above the data's tolerance belongs to the forecaster. "
    "A smaller one is possible, because the solver's error is smooth and not noise: each curve solves slightly "
    "different equations. Such an error says how well a model follows the data, and no longer how close it is to "
    "the true dynamics."
)

# %% [markdown]
# **Exercise.** Without a bath, what is $\langle\sigma_z\rangle(t)$, and how short a window determines the next point?
#
# <details><summary>Solution</summary>
#
# With $\Omega = \sqrt{\varepsilon^2 + \Delta^2}$, $\langle\sigma_z\rangle = 1 - 2(\Delta/\Omega)^2\sin^2\Omega t$. That is a constant plus one sinusoid, so at the time step $h$ it obeys $y_{t+1} = a(y_t - y_{t-1}) + y_{t-2}$ with $a = 1 + 2\cos 2\Omega h$. Three points suffice if $\Omega$ is known, and a fourth gives $a$. Longer windows are for the bath's memory, and for recognising the parameters.
#
# </details>
