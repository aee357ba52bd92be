"""Results and their summaries as text, for the command line and the book."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from ..scoring import format_error
from .results import Result, Status
from .summary import ScoreSummary, summarize_scores

STATUS_TEXTS = {Status.FAILED: "failed", Status.INCOMPATIBLE: "does not fit"}


def format_score(summary: ScoreSummary, with_reason: bool = True) -> str:
    """Return the MAE, the number of diverged forecasts, or the status and, if `with_reason`, its error message."""
    if summary.status not in STATUS_TEXTS:
        return format_error(summary.mae, summary.diverged_count, summary.forecast_count)
    status_text = STATUS_TEXTS[summary.status]
    return f"{status_text}: {summary.error}" if with_reason else status_text


def format_scores(summaries: pd.DataFrame, formatter: Callable[[ScoreSummary], str] = format_score) -> pd.Series:
    """Apply `formatter` to each row of `summaries`, a table with the columns of `summarize_scores`."""
    rows = summaries[list(ScoreSummary._fields)].itertuples(index=False)
    return pd.Series([formatter(ScoreSummary(*row)) for row in rows], summaries.index, dtype=str)


def _format_seed_range(summary: ScoreSummary) -> str:
    if summary.seed_count == 1 or summary.status != Status.SUCCEEDED:
        return ""
    return " to ".join("diverged" if np.isinf(mae) else f"{mae:.1e}" for mae in (summary.low, summary.high))


def format_comparison_table(results: Iterable[Result], with_reasons: bool = True) -> pd.DataFrame:
    """Return a row of text for each model: each case's MAE and its range over the seeds, and the parameter count."""
    summaries = summarize_scores(results)
    texts = {"MAE": format_scores(summaries, lambda summary: format_score(summary, with_reasons))}
    if summaries["seed_count"].max() > 1:
        texts["seeds"] = format_scores(summaries, _format_seed_range)
    table = pd.DataFrame(index=summaries.index.unique("label").rename("model"))
    for heading, column in texts.items():
        for case in summaries.index.unique("case"):
            table[f"{heading}, {case}"] = column.xs(case, level="case")
    parameter_counts = summaries["n_parameters"].groupby("label").first().dropna()
    table["parameters"] = parameter_counts.map("{:,.0f}".format)
    return table.fillna("")


def _join_values(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in sorted(set(values)))


def describe_results(results: Sequence[Result]) -> str:
    """Return one line that lists the cases, data sizes, noise levels, epochs and seeds in `results`."""
    noise_levels = {result.noise for result in results}
    epochs = {result.settings["epochs"] for result in results if result.settings.get("epochs") is not None}
    seeds = {result.settings["seed"] for result in results if result.settings.get("seed") is not None}
    parts = [
        " and ".join(dict.fromkeys(result.case for result in results)),
        f"{_join_values(result.n_train for result in results)} training trajectories",
        f"histories up to t = {_join_values(result.history for result in results)}",
    ]
    if any(noise_levels):
        parts.append(f"noise {_join_values(noise_levels)}")
    if epochs:
        parts.append(f"{_join_values(epochs)} epochs")
    if seeds:
        parts.append(f"{'seeds' if len(seeds) > 1 else 'seed'} {_join_values(seeds)}")
    return "; ".join(parts)
