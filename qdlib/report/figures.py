"""The figures that several chapters draw."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..plot import COLOURS, MARKERS, WIDTH, add_legend_above, escape_label
from ..study.tables import format_scores

MAX_LABEL_WIDTH = 28  # characters in a line of a ranking's labels
MAX_TWO_COLUMN_LABEL_WIDTH = 14  # characters in labels that leave room for two panels side by side
# A ranking's axis extends below this quantile of the log errors, by a fraction of their range above it.
AXIS_QUANTILE = 0.15
AXIS_EXTENSION_FRACTION = 0.75
MIN_AXIS_EXTENSION_DECADES = 2


def show_figure(alt: str) -> None:
    """Display the current figure in a notebook, with the alternative text `alt`, and close it."""
    from IPython.display import display

    figure = plt.gcf()
    display(figure, metadata={"image/png": {"alt": alt}})
    plt.close(figure)


def create_stacked_axes(rows: int = 1, height: float = 2.2, sharex: bool = False, sharey: bool = False) -> list[Axes]:
    """Create a figure of `rows` panels one above the other, each `height` inches high."""
    _, axes = plt.subplots(rows, sharex=sharex, sharey=sharey, squeeze=False, figsize=(WIDTH, 0.5 + rows * height))
    return list(axes.flat)


def create_panel_grid(titles: Sequence[str], xlabel: str, ylabel: str, columns: int = 2) -> dict[str, Axes]:
    """Create a figure with a small panel for each of `titles`, all on one vertical scale."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure, axes = plt.subplots(rows, columns, sharey=True, squeeze=False, figsize=(WIDTH, 1.1 + 1.4 * rows))
    figure.supxlabel(xlabel)
    figure.supylabel(ylabel)
    for unused_ax in axes.flat[len(titles) :]:
        unused_ax.remove()
    for ax, title in zip(axes.flat, titles, strict=False):
        ax.set_title(escape_label(title))
    return dict(zip(titles, axes.flat, strict=False))


def draw_graph(nodes: dict[str, tuple[float, float]], paths: Iterable[Sequence[str]], height: float) -> None:
    """Create a figure of labelled `nodes` at (x, y), with arrows along each of `paths`.

    Text after "|" in a node's name is not drawn, so that several nodes can have the same label.
    """
    (ax,) = create_stacked_axes(height=height)
    box_style = {"boxstyle": "round,pad=0.3", "facecolor": "#e3f0f8", "edgecolor": COLOURS[0]}
    text_style: dict[str, Any] = {"ha": "center", "va": "center", "size": "large", "bbox": box_style}
    texts = {name: ax.text(*position, name.split("|")[0], **text_style) for name, position in nodes.items()}
    for path in paths:
        for start, end in pairwise(path):
            patches = {"patchA": texts[start].get_bbox_patch(), "patchB": texts[end].get_bbox_patch()}
            ax.annotate("", nodes[end], nodes[start], arrowprops={"arrowstyle": "-|>", "color": COLOURS[-1], **patches})
    positions = np.array(list(nodes.values()))
    left, bottom = positions.min(axis=0)
    right, top = positions.max(axis=0)
    ax.set(xlim=(left - 0.5, right + 0.5), ylim=(bottom - 0.5, top + 0.5))
    ax.set_axis_off()


def _compute_min_drawn_error(errors: np.ndarray) -> float:
    """Return the error below which a point would compress all the others on a logarithmic axis."""
    log_errors = np.log10(errors[np.isfinite(errors) & (errors > 0)])
    if not log_errors.size:
        return np.inf
    quantile = np.quantile(log_errors, AXIS_QUANTILE, method="higher")
    extension = max(AXIS_EXTENSION_FRACTION * (log_errors.max() - quantile), MIN_AXIS_EXTENSION_DECADES)
    return float(10 ** (quantile - extension))


def draw_ranking(summaries: pd.DataFrame, xlabel: str = "mean absolute error") -> None:
    """Create a figure of each model's error and its range over the seeds, with a panel for each case.

    `summaries` is a table from `summarize_scores`. A row that failed or diverged is drawn as text, which an optional
    column "text" overrides. An error far below the rest is written at the edge of the axis.
    """
    if "text" not in summaries:
        summaries = summaries.assign(text=format_scores(summaries))
    labels = list(summaries.index.unique(0))
    cases = list(summaries.index.unique(1))
    groups = list(summaries["group"].unique())
    wrapped_labels = [textwrap.fill(str(label), MAX_LABEL_WIDTH) for label in labels]
    line_count = max(label.count("\n") + 1 for label in wrapped_labels)
    columns = 2 if len(cases) % 2 == 0 and max(map(len, wrapped_labels)) <= MAX_TWO_COLUMN_LABEL_WIDTH else 1
    rows = len(cases) // columns
    size = (WIDTH, 0.9 + rows * (0.5 + 0.2 * line_count * len(labels)))
    figure, axes = plt.subplots(rows, columns, sharex=True, sharey=True, squeeze=False, figsize=size)
    min_drawn_error = _compute_min_drawn_error(summaries["mae"].to_numpy(float))
    for ax, case in zip(axes.flat, cases, strict=True):
        for label, summary in summaries.xs(case, level=1).iterrows():
            _draw_summary(ax, labels.index(label), summary, groups.index(summary["group"]), min_drawn_error)
        ax.set(xscale="log", title=escape_label(textwrap.fill(str(case), MAX_LABEL_WIDTH)))
        ax.tick_params(which="minor", labelbottom=False, bottom=False)
    left, right = np.log10(ax.get_xlim())
    ax.set_xlim(10 ** min(left, np.floor(right) - 1), 10**right)  # at least two labelled decades
    ax.set_yticks(range(len(labels)), map(escape_label, wrapped_labels))
    ax.set_ylim(len(labels) - 0.4, -0.6)
    figure.supxlabel(xlabel)
    if len(groups) > 1:
        add_legend_above(ax)


def _draw_summary(ax: Axes, row_index: int, summary: pd.Series, group_index: int, min_drawn_error: float) -> None:
    colour = COLOURS[group_index % len(COLOURS)]
    marker = MARKERS[group_index % len(MARKERS)]
    text_style: dict[str, Any] = {"va": "center", "size": "small", "transform": ax.get_yaxis_transform()}
    if not np.isfinite(summary["mae"]):
        reason = textwrap.shorten(str(summary["text"]), MAX_LABEL_WIDTH - 4, placeholder="…")
        ax.text(0.99, row_index, escape_label(reason), ha="right", **text_style)
    elif summary["mae"] < min_drawn_error:
        ax.text(0.01, row_index, f"◀ {summary['mae']:.1e}", color=colour, **text_style)
    else:
        ax.hlines(row_index, max(summary["low"], min_drawn_error), summary["high"], color=colour)
        ax.plot(summary["mae"], row_index, marker, color=colour, markersize=5, label=escape_label(summary["group"]))
