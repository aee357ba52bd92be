"""The project's figure style, and the figures that the command and the notebooks share."""

import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .data.trajectories import Forecast, Trajectories
from .io.paths import check_export_path, write_atomically
from .io.writers import get_plot_format
from .models.prony import Convergence, Spectrum

WIDTH = 4.8  # inches, of every figure: a phone then shows the text at 11 pixels, and the legends at 9
MAX_SIGNALS = 8  # panels in one figure of forecasts
MIN_VISIBLE_BAND_FRACTION = 0.03  # of a panel's height; the line hides a narrower prediction interval
MAX_MARKED_POINTS = 400  # a measured trajectory with more points is drawn with smaller markers and no error bars
MIN_LOG_STEP_RATIO = 20  # of the late to the early steps of times that are drawn on a logarithmic axis
MAX_LABELED_PEAKS = 6

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
LINE_STYLES = ("-", "--", "-.", ":", "-", "--", "-.")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS, linestyle=LINE_STYLES),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "grid.color": "#e8e8e8",
    "font.size": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 105,
    "figure.facecolor": "white",  # opaque, so that a figure also reads on a dark page
    "figure.figsize": (WIDTH, 3.2),
    "figure.labelsize": "medium",
    "figure.titlesize": "medium",
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.fontsize": "small",
}


def escape_label(name: object) -> str:
    """Escape `name` for Matplotlib, which would read $…$ as TeX, and leave _name out of a legend."""
    text = str(name).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def add_legend_above(ax: Axes, columns: int = 4) -> None:
    """Add one legend for all the axes of `ax`'s figure, above them, in as many `columns` as fit."""
    figure = ax.figure
    entries: dict[str, Any] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    min_row_count = math.ceil(len(entries) / columns) or 1
    for row_count in range(min_row_count, len(entries) + 1):
        column_count = math.ceil(len(entries) / row_count)
        layout: dict[str, Any] = {"loc": "outside upper center", "ncols": column_count}
        legend = figure.legend(entries.values(), entries.keys(), **layout)
        if column_count == 1 or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()


def _is_measured(data: Trajectories) -> bool:
    """Test whether `data` has error bars, gaps or unequal steps, which a line would hide."""
    return data.errors is not None or not data.is_uniform or bool(np.isnan(data.signals[data.valid_mask]).any())


def draw_points(ax: Axes, data: Trajectories, signal: int = 0, **style: Any) -> None:
    """Draw one `signal` of the first trajectory of `data` as markers, with any error bars."""
    is_dense = len(data.times) > MAX_MARKED_POINTS
    errors = None if data.errors is None or is_dense else np.atleast_3d(data.errors)[0, :, signal]
    style = {"marker": "o", "markersize": 1 if is_dense else 2.5, "elinewidth": 0.6, "linestyle": "none"} | style
    ax.errorbar(data.times, data.signals[0, :, signal], errors, rasterized=is_dense, **style)


def _choose_time_scale(ax: Axes, times: np.ndarray) -> None:
    """Make the time axis logarithmic if the steps between `times` grow as logarithmic ones do."""
    steps = np.diff(times)
    count = max(1, len(steps) // 4)
    if times[-1] <= 0 or np.median(steps[-count:]) < MIN_LOG_STEP_RATIO * np.median(steps[:count]):
        return
    if times[0] > 0:
        ax.set_xscale("log")
    else:
        threshold = 10 ** np.ceil(np.log10(np.median(steps[:count]) * 2))
        ax.set_xscale("symlog", linthresh=threshold)
        ax.set_xlim(left=times[0] - threshold / 10)


def draw_forecast(
    ax: Axes, forecasts: dict[str, Forecast], truth: Trajectories | None = None, ylabel: str = "⟨σz⟩", signal: int = 0
) -> None:
    """Draw one `signal` of each forecast's first trajectory, with its history, its prediction interval and `truth`."""
    first = next(iter(forecasts.values()))
    history = first[0].until(first.given_until[0])
    is_measured = _is_measured(history)
    if truth is not None and _is_measured(truth):
        draw_points(ax, truth, signal, color="#aaaaaa", label="reference", zorder=1.5)
    elif truth is not None:
        ax.plot(truth.times, truth.signals[0, :, signal], "-", color="#cccccc", linewidth=5, label="reference")
    if is_measured:
        draw_points(ax, history, signal, color="black", label="history")
    else:
        ax.plot(history.times, history.signals[0, :, signal], "-", color="black", label="history")
    for index, (name, forecast) in enumerate(forecasts.items()):
        colour = COLOURS[index % len(COLOURS)]
        style: dict[str, Any] = {"color": colour, "linestyle": LINE_STYLES[index % len(LINE_STYLES)]}
        if forecast.diverged[0] or forecast.rejected[0]:
            status = "diverged" if forecast.diverged[0] else "rejected"
            ax.plot([], [], label=escape_label(f"{name} ({status})"), **style)
            continue
        # The forecast is of the signal beneath the noise, so it is not joined to a measured point.
        is_future = (np.greater if is_measured else np.greater_equal)(forecast.times, forecast.given_until[0])
        times = forecast.times[is_future]
        ax.plot(times, forecast.signals[0, is_future, signal], label=escape_label(name), **style)
        if forecast.lower is not None and forecast.upper is not None:
            lower = np.atleast_3d(forecast.lower)[0, is_future, signal]
            upper = np.atleast_3d(forecast.upper)[0, is_future, signal]
            _draw_band(ax, times, lower, upper, colour)
    _choose_time_scale(ax, (history if truth is None else truth).times)
    ax.set(xlabel="time", ylabel=escape_label(ylabel))


def _draw_band(ax: Axes, times: np.ndarray, lower: np.ndarray, upper: np.ndarray, colour: str) -> None:
    """Draw a prediction interval as a band, and annotate its width if it is too narrow to see."""
    ax.fill_between(times, lower, upper, facecolor=(colour, 0.2), edgecolor=(colour, 0.6), lw=0.6, label="90% band")
    width = np.max(upper - lower)
    if width < MIN_VISIBLE_BAND_FRACTION * ax.dataLim.height:
        ax.text(
            0.99,
            0.97 - 0.1 * len(ax.texts),  # below the earlier annotations
            f"band within ±{width / 2:.1e}",
            color=colour,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
            ha="right",
            va="top",
            transform=ax.transAxes,
            size="small",
        )


def _compute_half_widths(forecast: Forecast) -> np.ndarray:
    """Return the largest half-width (t,) of the first trajectory's prediction intervals; 0 where there is none."""
    if forecast.lower is None or forecast.upper is None or forecast.diverged[0]:
        return np.zeros(len(forecast.times))
    half_widths = np.atleast_3d(forecast.upper - forecast.lower)[0].max(axis=1) / 2
    return np.where(np.isfinite(half_widths), half_widths, 0)


def _draw_half_widths(ax: Axes, forecasts: Sequence[Forecast]) -> None:
    """Draw the half-width of each prediction interval on a logarithmic axis that spans whole decades."""
    for index, forecast in enumerate(forecasts):
        half_widths = _compute_half_widths(forecast)
        is_positive = half_widths > 0
        if is_positive.any():
            ax.semilogy(forecast.times[is_positive], half_widths[is_positive], "-", color=COLOURS[index % len(COLOURS)])
    low, high = np.log10(ax.get_ylim())
    ax.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
    ax.set_ylabel("band, ±" if forecasts[0].n_signals == 1 else "widest\nband, ±")
    ax.yaxis.minorticks_off()


def draw_signals(
    figure: Figure, forecasts: dict[str, Forecast], truth: Trajectories | None = None, labels: Sequence[str] = ()
) -> None:
    """Fill an empty `figure` with a panel for each of the first signals, named by `labels`.

    If a forecast has a prediction interval, a last panel gives its half-width, so that even a narrow one shows.
    """
    first = next(iter(forecasts.values()))
    labels = labels or first.signal_names
    panel_count = min(first.n_signals, MAX_SIGNALS)
    has_interval = any((_compute_half_widths(forecast) > 0).any() for forecast in forecasts.values())
    heights = [2.2 if first.n_signals == 1 else 1.3] * panel_count
    if has_interval:
        heights.append(1.2)
    figure.set_size_inches(WIDTH, 1 + sum(heights))
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for signal in range(panel_count):
        draw_forecast(axes[signal], forecasts, truth, labels[signal], signal)
        axes[signal].set_xlabel("")
    if has_interval:
        _draw_half_widths(axes[-1], list(forecasts.values()))
    if panel_count < first.n_signals:
        axes[0].set_title(f"The first {panel_count} of {first.n_signals} signals")
    axes[-1].set_xlabel("time")
    add_legend_above(axes[0])


def _label_peaks(ax: Axes, spectrum: Spectrum, name: str, values: np.ndarray) -> None:
    """Write the position of each of the largest peaks of the signal `name` beside it."""
    frequencies = spectrum.frequencies
    peaks = [each for each in spectrum.peaks if each.signal == name]
    peaks = [peak for peak in peaks if frequencies.min() <= peak.position <= frequencies.max()]
    labeled: list[float] = []
    for peak in sorted(peaks, key=lambda peak: -peak.weight)[:MAX_LABELED_PEAKS]:
        height = np.clip(values[np.abs(frequencies - peak.position).argmin()], *ax.get_ylim())
        # A label goes on the side away from that of a close neighbour.
        is_left = any(0 < position - peak.position < np.ptp(frequencies) / 8 for position in labeled)
        side: dict[str, Any] = {"xytext": (-4, 0), "ha": "right"} if is_left else {"xytext": (4, 0), "ha": "left"}
        text = f"{peak.position:z.4g}" + ("" if peak.has_resolved_width else " (no width)")
        ax.annotate(text, (peak.position, height), textcoords="offset points", va="center", size="small", **side)
        labeled.append(peak.position)


def draw_spectrum(figure: Figure, spectrum: Spectrum) -> None:
    """Fill an empty `figure` with a panel for each of the first signals of `spectrum`, with its band and peaks."""
    names = spectrum.signal_names[:MAX_SIGNALS]
    figure.set_size_inches(WIDTH, 1 + (2.2 if len(names) == 1 else 1.3 * len(names)))
    axes = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    order = np.argsort(spectrum.frequencies)
    frequencies = spectrum.frequencies[order]
    arrays = np.reshape([spectrum.values, spectrum.lower, spectrum.upper], (3, len(order), -1))
    for signal, (ax, name) in enumerate(zip(axes, names, strict=True)):
        values, lower, upper = arrays[:, order, signal]
        ax.plot(frequencies, values, label="spectrum", linewidth=1.2)
        # The band of an unresolved drift would otherwise flatten every peak.
        margin = np.ptp(values) / 2
        limits = max(lower.min(), values.min() - margin), min(upper.max(), values.max() + margin)
        if margin:
            ax.set_ylim(limits[0] - margin / 10, limits[1] + margin / 5)
        ax.fill_between(frequencies, lower, upper, facecolor=(COLOURS[0], 0.25), label="90% band")
        ax.set_ylabel(escape_label(f"S(ω) of {name}" if len(names) == 1 else name))
        _label_peaks(ax, spectrum, name, arrays[0, :, signal])
    if len(names) < len(spectrum.signal_names):
        axes[0].set_title(f"The first {len(names)} of {len(spectrum.signal_names)} signals")
    axes[-1].set_xlabel("angular frequency ω")
    add_legend_above(axes[0])


def draw_convergence(figure: Figure, report: Convergence) -> None:
    """Fill an empty `figure` with the final value, its error and the slowest rate against the history's length.

    The signal is the one that is furthest from its tolerance.
    """
    figure.set_size_inches(WIDTH, 5.2)
    value_ax, error_ax, rate_ax = figure.subplots(3, sharex=True)
    signal = report.worst_signal
    untils, values, errors, rates, rate_errors = map(np.array, zip(*report.stages, strict=True))
    style: dict[str, Any] = {"color": COLOURS[0], "marker": "o", "markersize": 4, "linewidth": 1}
    value_ax.errorbar(untils, values[:, signal], errors[:, signal], capsize=3, **style)
    value_ax.set_ylabel(escape_label(f"{report.signal_names[signal]} at\nt = {report.t_max:g}"))
    error_ax.semilogy(untils, errors[:, signal], **style)
    error_ax.axhline(report.tolerances[signal], color=COLOURS[1], linestyle="--", linewidth=1, label="tolerance")
    if report.required_until is not None:
        error_ax.plot(report.required_until, report.tolerances[signal], "D", color=COLOURS[1], label="estimated length")
    error_ax.set_ylabel("its error, ±")
    error_ax.yaxis.minorticks_off()
    low, high = np.log10(error_ax.get_ylim())
    error_ax.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))
    rate_ax.errorbar(untils, rates, rate_errors, capsize=3, **style)
    rate_ax.set(xlabel="end of the history used", ylabel="slowest rate")
    if np.isnan(rates).all():
        rate_ax.text(0.5, 0.5, "no mode is resolved", ha="center", transform=rate_ax.transAxes)
        rate_ax.set_yticks([])
    figure.align_ylabels()
    add_legend_above(value_ax)


def save_plot(path: Path, draw: Callable[..., None], *arguments: Any) -> None:
    """Call `draw` with an empty figure and the `arguments`, and write the image to `path`."""
    check_export_path(path)
    content = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure()
        draw(figure, *arguments)
        figure.savefig(content, format=get_plot_format(path))
    write_atomically(path, content.getvalue())
