# %% [markdown]
# # Kernel ridge regression
#
# *Can one linear solve do the job of a trained network?*
#
# Rerun this chapter with
#
# ```sh
# papermill notebooks/kernels.ipynb my-run.ipynb -p model krr-m2 -p case asymmetric
# ```

# %% tags=["parameters"]
model: str = "krr-g"  # whose landscape is drawn
case: str = "symmetric"  # or "asymmetric"
n_train: int = 50  # trajectories behind the landscape
rank: int = 500  # of the fits behind the landscape
folder: str = "qdlib-results"  # where new results go
recompute: bool = False  # fit the eight kernels at full size again, and ignore the stored fits

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm

import qdlib as qd
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.models.ridge.kernels import KERNELS, StationaryKernel
from qdlib.plot import add_legend_above
from qdlib.report.analysis import select_best_models
from qdlib.report.figures import create_stacked_axes, show_figure
from qdlib.report.notebook import display_markdown, display_result_origin, display_table, initialize_notebook
from qdlib.study.study import Study
from qdlib.study.summary import summarize_scores
from qdlib.study.tables import format_scores

initialize_notebook(globals())
nonlinear_names = [name for name, kernel_type in KERNELS.items() if issubclass(kernel_type, StationaryKernel)]
if model not in nonlinear_names:
    raise ValueError(f"model must be a nonlinear kernel, such as krr-g; got {model!r}")
warnings.simplefilter("ignore", qd.DivergenceWarning)  # the error maps show where forecasts diverge
train_pool, validation = qd.paper_data(case)[0].split(0.05)
train = train_pool[np.random.default_rng(0).permutation(len(train_pool))[:n_train]]

# %% [markdown]
# ## Eight kernels
#
# A window $\mathbf x$ is a row of $T = 41$ successive values, and the task is a prediction $\hat y$ of the next one. A **kernel** $\kappa(\mathbf x, \mathbf x')$ is a number that says how alike two windows are. Kernel ridge regression (KRR) predicts with a weighted sum of the likenesses to all $N$ training windows $\mathbf x_i$:
#
# $$\hat y = \sum_{i=1}^N \alpha_i\,\kappa(\mathbf x, \mathbf x_i).$$
#
# It is an expansion in basis functions, like one in Gaussian orbitals, with a function centred on every training window and a weight $\alpha_i$ for each. Let $d = \lVert\mathbf x - \mathbf x'\rVert$ be the distance between two windows, and $\sigma$ the **length scale** over which they count as alike. The kernels are then
#
# | Name | $\kappa(\mathbf x, \mathbf x')$ |
# |---|---|
# | `krr-l`, linear | $\mathbf x\cdot\mathbf x'$ |
# | `krr-g`, Gaussian | $e^{-d^2/2\sigma^2}$ |
# | `krr-e`, exponential | $e^{-d/\sigma}$ |
# | `krr-m1` to `krr-m4`, Matérn | $e^{-d/\sigma}\,Q_n(2d/\sigma)$ |
# | `krr-dp`, decaying periodic | $e^{-d^2/2\sigma^2}\,e^{-2\sin^2(\pi d/p)/\sigma_p^2}$ |
#
# The last one repeats in $d$ with the **period** $p$, and the pure number $\sigma_p$ sets the width of its peaks. The Matérn kernel of order $n$ has the polynomial
#
# $$Q_n(v) = \sum_{j=0}^n\frac{(n+j)!}{(2n)!}\binom nj\,v^{n-j}.$$
#
# The exponential kernel is Matérn's with $n = 0$, and has a kink. Each higher $n$ is smoother, and the Gaussian is smooth to all orders. The orders 1 to 4 are our reading of the paper, which counts 22 models in all.

# %% tags=["hide-input"]
distances = np.linspace(0, 7, 501)[:, None]
top, bottom = create_stacked_axes(2, height=1.9, sharex=True)
for name in nonlinear_names:
    ax = bottom if name in ("krr-g", "krr-dp") else top
    kernel = KERNELS[name]()
    ax.plot(distances, kernel(distances, np.zeros((1, 1))), label=name)
top.set(ylabel="κ", title="Nonlinear kernels at σ = p = σₚ = 1")
bottom.set(xlabel="distance d", ylabel="κ")
top.legend(loc="upper right")
bottom.legend(loc="upper right")
show_figure(
    "Seven kernels fall from 1 as the distance grows. The exponential starts with a kink, and each higher Matérn order "
    "is flatter and wider. The decaying periodic kernel has narrow peaks under the Gaussian."
)

# %% [markdown]
# ## The solve
#
# Collect the weights in a column $\boldsymbol\alpha$ and the training targets in a column $\mathbf y$, both of length $N$, and the likenesses in the $N \times N$ matrix $K_{ij} = \kappa(\mathbf x_i, \mathbf x_j)$. The weights minimise the squared error plus a penalty on roughness, whose strength $\lambda_r$ is called the **ridge**:
#
# $$\min_{\boldsymbol\alpha}\ \lVert K\boldsymbol\alpha - \mathbf y\rVert^2 + \lambda_r\,\boldsymbol\alpha^\top K\boldsymbol\alpha .$$
#
# With $I$ the identity, the gradient is $2K\,[(K + \lambda_r I)\,\boldsymbol\alpha - \mathbf y]$. So training is one linear solve, with no epochs and no local minima:
#
# $$(K + \lambda_r I)\,\boldsymbol\alpha = \mathbf y .$$
#
# At a ridge of zero the fit passes through every target, if need be with huge weights that cancel. A larger ridge gives a smoother, less exact fit. (`krr-dp` can have negative eigenvalues. The equation then still defines it, though it is no longer a minimum.)

# %%
x, y = train[:3].windows(41)
gram = np.exp(-np.sum((x[:, None] - x) ** 2, axis=2) / 2)
alpha = np.linalg.solve(gram + 1e-4 * np.eye(len(x)), y)

assert np.allclose(gram @ alpha, qd.build_model("krr-g", sigma=1, ridge=1e-4).fit(train[:3]).predict(x), atol=1e-7)

# %% [markdown]
# ## The linear kernel is ridge regression
#
# For $\kappa = \mathbf x\cdot\mathbf x'$ the sum collapses to $\hat y = \mathbf x\,\mathbf w$, with a column $\mathbf w$ of $T$ weights. If the rows of the $N \times T$ matrix $X$ are the training windows,
#
# $$\mathbf w = X^\top\boldsymbol\alpha = (X^\top X + \lambda_r I)^{-1}X^\top\mathbf y .$$
#
# That is one fixed recurrence for all systems, with a coefficient for each point of the window.

# %%
w = x.T @ np.linalg.solve(x @ x.T + 1e-4 * np.eye(len(x)), y)
assert np.allclose(w, qd.build_model("krr-l", ridge=1e-4).fit(train[:3]).coefficients, atol=1e-6)

# %% tags=["hide-input"]
(ax,) = create_stacked_axes(height=2.4)
for ridge in 1e-1, 1e-4:
    weights = qd.build_model("krr-l", ridge=ridge).fit(train, calibrate=False).coefficients
    ax.plot(range(-41, 0), weights, marker=".", label=f"ridge {ridge:g}")
ax.set(xlabel="steps before the target", ylabel="weight", title=f"Fitted to {len(train)} {case} trajectories")
add_legend_above(ax)
show_figure(
    "The linear kernel's 41 weights at two ridges. The latest points weigh most, and more so at the smaller ridge."
)

# %% [markdown]
# ## Choosing the length scale and the ridge
#
# We fit on some training trajectories and measure two mean absolute errors (MAE) on others: that of one step from exact windows, and that of the whole forecast, in which the model reads its own output.

# %%
sigmas = 2.0 ** np.arange(-1, 5)
ridges = 10.0 ** np.arange(-12, 0, 2)
fixed_settings = {"period": 16, "sigma_p": 1} if model == "krr-dp" else {}
validation_x, validation_y = validation.windows(41)

one_step_mae = np.empty((len(ridges), len(sigmas)))
forecast_mae = np.empty((len(ridges), len(sigmas)))
for i, ridge in enumerate(ridges):
    for j, sigma in enumerate(sigmas):
        fitted = qd.build_model(model, ridge=ridge, sigma=sigma, rank=rank, **fixed_settings)
        fitted.fit(train, calibrate=False)
        forecast = fitted.forecast(validation.until(4), 20, extrapolate=True)
        one_step_mae[i, j] = np.abs(fitted.predict(validation_x) - validation_y).mean()
        forecast_mae[i, j] = np.abs(forecast.values - validation.values)[:, 41:].mean()

# %% tags=["hide-input"]
error_maps = {"One step": one_step_mae, "Whole forecast": forecast_mae}
minima = {title: np.unravel_index(np.nanargmin(errors), errors.shape) for title, errors in error_maps.items()}
for ax, (title, errors) in zip(create_stacked_axes(2), error_maps.items(), strict=True):
    norm = LogNorm(vmax=min(1, np.nanmax(errors)))
    image = ax.imshow(errors, origin="lower", aspect="auto", cmap="cividis", norm=norm)
    row, column = minima[title]
    ax.plot(column, row, "*", color="white", markersize=12)
    ax.set_xticks(range(len(sigmas)), [f"{sigma:g}" for sigma in sigmas])
    ax.set_yticks(range(len(ridges)), [f"{ridge:.0e}" for ridge in ridges])
    ax.set(xlabel="length scale σ", ylabel="ridge", title=title)
    ax.grid(False)
    ax.figure.colorbar(image, label="validation MAE", extend="max")
captions = [f"{title}: lowest at σ = {sigmas[j]:g} and ridge {ridges[i]:.0e}." for title, (i, j) in minima.items()]
show_figure(f"Two maps of the error against length scale and ridge. {' '.join(captions)}")

# %% [markdown]
# The stars mark the minima. A model can be superb for one step and still amplify its own errors, so `fit` tunes on the whole forecast. It keeps a fifth of the training trajectories aside, doubles or halves each length scale while that helps, scans the ridge in decades, and then fits on all the trajectories. That way of tuning is our own choice.
#
# ## How 72,000 windows fit in memory
#
# $K$ has $N^2$ entries and its solve takes $N^3/3$ operations. **Here we depart from the paper's exact solve.** The windows of smooth trajectories are highly redundant, and a few thousand **centres** among them span almost the same functions. Using only those is the **Nyström method**. Let there be $C$ centres, and factorise their $C \times C$ kernel matrix as $GG^\top$. A window's **features** $\boldsymbol\phi$ are $G^{-1}$ times the column of its $C$ likenesses to the centres. The problem then becomes ridge regression for a column $\mathbf w$ of $C$ weights, with $\hat y = \boldsymbol\phi^\top\mathbf w$:
#
# $$\Big(\sum_{i=1}^N\boldsymbol\phi_i\boldsymbol\phi_i^\top + \lambda_r I\Big)\mathbf w = \sum_{i=1}^N\boldsymbol\phi_i\,y_i .$$
#
# The sums run over *every* window, a block at a time, so memory depends only on $C$, the **rank**. Centres are added in rounds, where the fit so far errs most, and [the benchmarks](../book/benchmarks.md) show what a higher rank would change. Each fit reports two measures of its distance from the exact solve: the *kernel error* is the mean error of the kernel's diagonal, and the *rank error* is how far the second half of the centres still moved the fitted values.

# %% tags=["hide-input"]
with Study(case=case, folder=folder, recompute=recompute) as study:
    kernel_results = study.comparison(list(KERNELS))
with Study(case=case, folder=None, compute=False) as published_study:
    results = kernel_results + published_study.comparison(NETWORK_NAMES)
scores = summarize_scores(results).xs(case, level="case")
formatted_scores = format_scores(scores)

reports = pd.DataFrame({result.model: result.report for result in kernel_results if result.succeeded})
reports = reports.T.rename_axis("model")
window_count = reports["n_windows"].max()
max_rank = reports["rank"].max()
display_markdown(
    f"These are the fits on all {window_count:,} {case} windows, where $K$ would take "
    f"{8 * window_count**2 / 1e9:.0f} GB and the largest reduced matrix takes {8 * max_rank**2 / 1e9:.2f} GB."
)
approximation_errors = reports[["kernel_error", "rank_error"]].map("{:.1g}".format)
approximation_errors.columns = ["kernel error", "rank error"]
display_table(reports[["rank"]].join(approximation_errors).reset_index())

display_markdown("Tuning chose these settings, and the fits then had these errors on the held-out systems.")
SYMBOLS = {"sigma": "σ", "period": "p", "sigma_p": "σₚ", "ridge": "ridge"}
tuned_settings = [
    ", ".join(f"{SYMBOLS[name]} = {value:.2g}" for name, value in settings.items()) for settings in reports["settings"]
]
tuning_table = pd.DataFrame({"MAE": formatted_scores[reports.index], "tuned settings": tuned_settings})
display_table(tuning_table.reset_index(names="model"))

# %% tags=["remove-cell", "nbval-ignore-output"]
display_result_origin(study)

# %% [markdown]
# ## What we found

# %% tags=["hide-input", "nbval-ignore-output"]
best_models = select_best_models(results, case)
best_kernel = best_models["kernel"]
best_network = best_models["network"]
mae = scores["mae"]
verdict = "One linear solve can" if mae[best_kernel] <= mae[best_network] else "Here, one linear solve cannot quite"
display_markdown(
    f"{verdict} do the job of a trained network. The kernel model that validates best, `{best_kernel}`, has an MAE of "
    f"{mae[best_kernel]:.1e} on the {case} hold-out. The network that validates best under the paper's recipe, "
    f"`{best_network}`, has {mae[best_network]:.1e}. The linear kernel, with its one recurrence for all systems, has "
    f"{formatted_scores['krr-l']}. [A later chapter](contest.ipynb) repeats the contest with networks that are trained "
    "better."
)
best_index = minima["Whole forecast"]
amplification = forecast_mae[best_index] / one_step_mae[best_index]
display_markdown(
    "What takes the place of training is the choice of length scale and ridge, and that must be judged on whole "
    f"forecasts. For `{model}` at rank {rank} on {len(train)} trajectories, the best forecast MAE on {len(validation)} "
    f"validation trajectories is {forecast_mae[best_index]:.1e}, some {amplification:.0f} times its one-step "
    f"error. The settings that are best for one step give {forecast_mae[minima['One step']]:.1e}."
)

# %% [markdown]
# **Exercise.** Can a forecast with the Gaussian kernel grow without bound? With the linear one?
#
# <details><summary>Solution</summary>
#
# A Gaussian model is bounded by $\sum_i|\alpha_i|$, and predicts zero far from its data, though with a small ridge that bound is enormous. The linear recurrence grows exponentially if its characteristic polynomial has a root outside the unit circle.
#
# </details>
