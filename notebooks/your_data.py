# %% [markdown]
# # Forecast your own trajectory
#
# *You have a short trajectory in a file. What comes next, and how far can you trust it?*
#
# Rerun this chapter on your file. [The guide](../book/own_data.md) lists the files that can be read, and shows the same steps on the command line.
#
# ```sh
# papermill notebooks/your_data.ipynb my-run.ipynb -r file short.dat -p t_max 50 -r out long.csv
# ```

# %% tags=["parameters"]
from typing import Optional

file: Optional[str] = None  # by default, a simulated example
column: Optional[list[str]] = None  # names or numbers, or all, if the file has several signals
error_column: Optional[list[str]] = None  # the error bars of each signal, or none
time: Optional[str] = None  # the time column, if that is in doubt
dt: Optional[float] = None  # if the file has no times
layout: Optional[str] = None  # of a density matrix: row-major or column-major
sheet: Optional[str] = None  # of a workbook
t_min: Optional[float] = None  # use the file from this time on, such as after a pulse
t_max: float = 20.0
output_dt: Optional[float] = None  # the time step of the forecast
steady_state: Optional[str] = None  # the final level: one value, one for each signal, or a file with a density matrix
steady_state_error: Optional[str] = None  # its standard deviation
bounds: Optional[list[float]] = None  # the range that the signals keep to, such as 0,1
same_system: bool = False  # file is a pattern for runs of one system from different initial states
model: Optional[str] = None  # a file from qdlib fit; by default no training is needed
out: Optional[str] = None  # where to write the forecast as CSV
convergence: bool = False  # whether to check that the history is long enough
tolerance: Optional[float] = None  # the acceptable error at t_max; by default 1% of the range
spectrum: bool = False  # whether to compute the spectrum
frequencies: Optional[list[float]] = None  # its lowest and highest angular frequency, such as 0,5
broadening: float = 0.0  # a further decay rate, which gives undamped lines a width
spectrum_out: Optional[str] = None  # where to write the spectrum as CSV

# %% tags=["hide-input"]
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.io.paths import check_export_path, expand_path
from qdlib.io.readers import find_files
from qdlib.io.steady_state_files import read_steady_state
from qdlib.io.writers import count_significant_digits, format_with_error, write_forecast, write_spectrum
from qdlib.models.prony.backtest import backtest_forecast
from qdlib.plot import draw_convergence, draw_signals, draw_spectrum
from qdlib.report.figures import show_figure
from qdlib.report.notebook import display_markdown, display_table, initialize_notebook

initialize_notebook(globals())
if file or model or out or spectrum_out:
    print(f"Relative paths start from {Path.cwd()}")
paths = find_files(file) if file else []
if len(paths) > 1 and not same_system:
    raise ValueError(f"{file} matches {len(paths)} files; give one, or runs of one system with same_system")
if model and (bounds or same_system or output_dt or steady_state):
    raise ValueError(
        "bounds, same_system, output_dt and steady_state are for the default forecaster, so leave out model"
    )
if frequencies and not (len(frequencies) == 2 and frequencies[0] < frequencies[1]):
    raise ValueError(f"frequencies must be the lowest and the highest, such as 0,5, got {frequencies}")
if output_dt is not None and not output_dt > 0:
    raise ValueError(f"output_dt must be positive, got {output_dt}")
for path, other_output in (out, spectrum_out), (spectrum_out, out):
    if path:
        check_export_path(path, [*paths, model, steady_state, other_output])
convergence = convergence or not file or tolerance is not None
spectrum = spectrum or not file or bool(frequencies or broadening or spectrum_out)
known = {
    "steady_state": read_steady_state(steady_state),
    "steady_state_error": read_steady_state(steady_state_error, "steady_state_error"),
}

# %% [markdown]
# ## Read the file
#
# Set `file` in the parameters. A relative path starts from the folder where you ran papermill, but in JupyterLab it starts from the notebook's own folder, `notebooks/`. A path such as `~/runs/short.dat` works in both.
#
# The times may be unequal, and values may be missing. Error bars give the weights, and `t_min` skips a pulse or a baseline at the start.
#
# Without a file, a short simulated run with some noise stands in for an expensive calculation.

# %%
if file:
    history = qd.load_trajectories(
        file, column=column, error_column=error_column, time=time, dt=dt, layout=layout, sheet=sheet
    )
else:
    system = qd.SpinBoson(epsilon=1, lam=0.2, gamma=4, beta=0.5)
    history = qd.simulate(system, t_max=5).with_noise(1e-3)
if t_min is not None:
    history = history.select_times(t_min=t_min)
for path, provenance in zip(history.names, history.provenance, strict=True):
    print(f"{path} ({provenance})")
print(history)

# %% [markdown]
# ## Forecast
#
# The default forecaster needs no training, and gives a band that should hold the true curve nine times in ten. So does a trained model, for systems like those that it was trained on. If you know the final level, give it as `steady_state`: a slow decay is what a short history shows least.

# %%
if model:
    forecaster = qd.load_model(model)
    forecast = forecaster.forecast(history, t_max)
else:
    forecaster = qd.build_model("prony")
    forecast = qd.forecast(history, t_max, bounds=bounds, same_system=same_system, dt=output_dt, **known)
if forecast.rejected.any():
    raise qd.OutsideTrainingData(f"the model rejects {', '.join(history[forecast.rejected].names)}")

# %% tags=["hide-input"]
if out:
    write_forecast(out, forecast)
    print(f"Wrote {expand_path(out).absolute()}")

# %% [markdown]
# ## Test on what you know
#
# A *backtest* hides the end of the history, forecasts it, and compares. Each of its *folds* hides more than the last, because a forecast that is right a little way ahead says nothing about a long way ahead. If the first half of the history predicts the second, we trust the whole history to predict as much again.
#
# The *horizon* is the time up to which the backtest supports the forecast and the band is still narrow. It is `forecast.informative_until`, which the command prints too. [The guide](../book/forecasting.md#how-far-ahead-it-is-informative) gives the rule, and says how often it is wrong.

# %%
horizon = backtest_forecast(forecaster, forecast)


# %% tags=["hide-input", "nbval-ignore-output"]
def describe_fold(fold):
    if np.isnan(fold.error):
        return f"{fold.origin:g}", "", "too short to test"
    error = f"{fold.error:.2%}" if fold.error < 1 else "over 100%"
    return f"{fold.origin:g}", error, "passes" if fold.passed else "fails"


assert file or horizon.folds[0].passed
display_table(pd.DataFrame(map(describe_fold, horizon.folds), columns=["From t ≤", "Error over range", "Fold"]))

# %% [markdown]
# ## What we found
#
# The dotted line marks the horizon.

# %% tags=["hide-input"]
draw_signals(figure := plt.figure(), {forecaster.name: forecast})
for ax in figure.axes:
    ax.axvline(horizon.time, color="black", linestyle=":", linewidth=1)
show_figure(
    "Each signal's history and forecast against time, with a dotted line at the horizon. "
    "If there is a band, a last panel gives its width."
)


# %% tags=["hide-input", "nbval-ignore-output"]
def format_last_value(signal):
    """The first run's last value, with enough digits to tell the edges of its band apart."""
    value = forecast.signals[0, -1, signal]
    if forecast.lower is None:
        return f"{value:.3g}"
    lower, upper = (np.atleast_3d(edge)[0, -1, signal] for edge in (forecast.lower, forecast.upper))
    digits = 1 + count_significant_digits(value, upper - lower)
    return f"{value:.{digits}g}, with a 90% band from {lower:.{digits}g} to {upper:.{digits}g}"


end = forecast.times[-1]
subject = f"At t = {end:g} the forecast{' of the first run' if len(forecast) > 1 else ''}"
if forecast.diverged[0]:
    display_markdown(f"{subject} has diverged.")
elif forecast.n_signals == 1:
    display_markdown(f"{subject} is {format_last_value(0)}.")
else:
    display_markdown(f"{subject} is:")
    print(*(f"{name}: {format_last_value(signal)}" for signal, name in enumerate(forecast.signal_names)), sep="\n")

display_markdown(f"{horizon}.")
if horizon.time < end:
    fallback = "the model's error on its training systems" if forecast.lower is None else "the band"
    display_markdown(f"After that, the forecast may be right or wrong, and your only guide is {fallback}.")

# %% [markdown]
# ## Is the history long enough?
#
# `qd.check_convergence` repeats the default forecast and the fit of the modes on ever longer starts of the history. If the error at `t_max` is above `tolerance` but falls steadily, it estimates how long the history must be. This section and the next use the first run, and [their guide](../book/spectrum.md) says how far to trust them. They take longer than the forecast, so for your own file they run only on request: set `convergence` or `spectrum` to true, or set one of their other parameters.

# %% tags=["nbval-ignore-output"]
if convergence:
    try:
        report = qd.check_convergence(history[0], t_max, tolerance=tolerance, bounds=bounds, **known)
    except ValueError as error:  # the forecast above stands without it
        display_markdown(f"The convergence was not checked: {error}.")
    else:
        draw_convergence(plt.figure(), report)
        show_figure("The final value, its error and the slowest rate, against the end of the history that is used.")
        display_markdown(f"{report.describe()}.")

# %% [markdown]
# ## The spectrum
#
# This is the real part of the Fourier transform of the history and its continuation, without the final level. A peak's width is its full width at half maximum, and its weight is its area divided by π.

# %%
transform = None
if spectrum:
    grid = np.linspace(*frequencies, 501) if frequencies else None
    try:
        transform = qd.compute_spectrum(history[0], grid, broadening=broadening, **known)
    except ValueError as error:  # a growing signal, for one, has a forecast but no spectrum
        if spectrum_out:
            raise
        display_markdown(f"There is no spectrum: {error}.")

# %% tags=["hide-input", "nbval-ignore-output"]
if transform:
    draw_spectrum(plt.figure(), transform)
    show_figure("Each signal's spectrum against the angular frequency, with its band and the positions of its peaks.")
    rows = [[peak.signal, *map(format_with_error, peak[1::2], peak[2::2])] for peak in transform.peaks]
    display_table(pd.DataFrame(rows, columns=["Signal", "Position", "Width", "Weight", "Phase"]))
    if not all(peak.has_resolved_width for peak in transform.peaks):
        display_markdown("A width within its error may be 0, so that peak's height is arbitrary. Set `broadening`.")
    if spectrum_out:
        arrays = transform.values, transform.lower, transform.upper
        write_spectrum(spectrum_out, transform.frequencies, transform.signal_names, *arrays)
        print(f"Wrote {expand_path(spectrum_out).absolute()}")

# %% [markdown]
# **Exercise.** The band is too wide for your purpose. Should you run your solver for longer, or with a tighter tolerance?
#
# <details><summary>Solution</summary>
#
# Try both on a cheap system like yours. The error in a slow decay grows in proportion to the noise, and falls at least as the square of the history's length, so doubling the length is worth a fourfold cut in noise or more. Print all the digits you have: rounding is noise too.
#
# </details>
