"""The aggregation and the decision rules of the chapter "A fair contest".

A summary table has the fields of `ScoreSummary` as its columns. `margin` is the factor within which errors count as
equal.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean, spearmanr

from ..models.catalogue import NETWORK_NAMES
from ..study.problem import HOLDOUT
from ..study.results import Result
from ..study.summary import ScoreSummary, summarize_seeds
from .analysis import select_results
from .statistics import SIGNIFICANCE_LEVEL

MIN_RANKED_NETWORKS = 6  # a rank correlation of fewer is uninformative
STRONG_CORRELATION = 0.9


def summarize_groups(groups: Mapping[Any, Sequence[Result]], condition: str = HOLDOUT) -> pd.DataFrame:
    """Return a summary table with a row for each key of `groups`, whose results differ only in their seed."""
    summaries = [summarize_seeds(results, condition) for results in groups.values()]
    return pd.DataFrame(summaries, pd.Index(list(groups)), ScoreSummary._fields)


def summarize_networks(results: Sequence[Result], case: str, condition: str = HOLDOUT) -> pd.DataFrame:
    """Return a summary table with a row for each network that has results in `case`, in their order."""
    groups = defaultdict(list)
    for result in select_results(results, case=case):
        groups[result.model].append(result)
    return summarize_groups(groups, condition)


class Ablation(NamedTuple):
    """The steps of an ablation study. `gains` is the previous step's MAE divided by each step's, where both exist."""

    results: dict[str, list[Result]]  # by step, at `seeds` only
    seeds: set[int]
    summaries: pd.DataFrame
    gains: pd.Series
    improving_steps: list[str]
    worsening_steps: list[str]
    neutral_steps: list[str]


def analyze_ablation(results_by_step: Mapping[str, Sequence[Result]], case: str, margin: float) -> Ablation | None:
    """Compare consecutive steps at the seeds that they all share. Return None if fewer than two have results."""
    in_case = {step: select_results(results, case=case) for step, results in results_by_step.items()}
    seed_sets = [{result.settings["seed"] for result in results} for results in in_case.values() if results]
    if len(seed_sets) < 2:
        return None
    seeds = set.intersection(*seed_sets)
    comparable = {
        step: [result for result in results if result.settings["seed"] in seeds] for step, results in in_case.items()
    }
    summaries = summarize_groups(comparable)
    gains = (summaries["mae"].shift() / summaries["mae"]).dropna()
    return Ablation(
        comparable,
        seeds,
        summaries,
        gains,
        improving_steps=list(gains.index[gains > margin]),
        worsening_steps=list(gains.index[gains < 1 / margin]),
        neutral_steps=list(gains.index[gains.between(1 / margin, margin)]),
    )


class RecipeComparison(NamedTuple):
    """Summary tables of the same networks under both recipes."""

    paper: pd.DataFrame
    tuned: pd.DataFrame
    gains: pd.Series  # the paper recipe's MAE divided by the tuned one's, for the networks where both are finite


def compare_recipes(paper: Sequence[Result], tuned: Sequence[Result], case: str) -> RecipeComparison | None:
    """Compare the networks that have results under both recipes in `case`. Return None if there are none."""
    paper_summaries = summarize_networks(paper, case)
    tuned_summaries = summarize_networks(tuned, case)
    networks = [name for name in paper_summaries.index if name in tuned_summaries.index]
    if not networks:
        return None
    paper_summaries = paper_summaries.loc[networks]
    tuned_summaries = tuned_summaries.loc[networks]
    is_finite = np.isfinite(paper_summaries["mae"]) & np.isfinite(tuned_summaries["mae"])
    gains = (paper_summaries["mae"] / tuned_summaries["mae"])[is_finite]
    return RecipeComparison(paper_summaries, tuned_summaries, gains)


class Agreement(Enum):
    """How far two rankings agree."""

    STRONG = auto()
    PARTIAL = auto()
    NOT_SIGNIFICANT = auto()


class RankingComparison(NamedTuple):
    ranks: pd.DataFrame  # by network, in the columns "paper" and "tuned"; the best has rank 1
    correlation: float
    p_value: float
    agreement: Agreement


def compare_rankings(comparison: RecipeComparison) -> RankingComparison | None:
    """Test Spearman's rank correlation between the recipes, one-sided. Return None if there are too few networks."""
    errors = pd.DataFrame({"paper": comparison.paper["mae"], "tuned": comparison.tuned["mae"]})
    if len(errors) < MIN_RANKED_NETWORKS:
        return None
    ranks = errors.fillna(np.inf).rank()  # a failure ranks last, with the diverged networks
    correlation, p_value = spearmanr(ranks["paper"], ranks["tuned"], alternative="greater")
    if correlation > STRONG_CORRELATION:
        agreement = Agreement.STRONG
    else:
        agreement = Agreement.PARTIAL if p_value < SIGNIFICANCE_LEVEL else Agreement.NOT_SIGNIFICANT
    return RankingComparison(ranks, correlation, p_value, agreement)


def compute_error_range(errors: pd.Series) -> float:
    """Return the largest finite error divided by the smallest."""
    finite = errors[np.isfinite(errors)]
    return finite.max() / finite.min()


class ReferenceCounts(NamedTuple):
    ahead: int
    behind: int
    level: int


def count_against_reference(errors: pd.Series, reference: float, margin: float) -> ReferenceCounts:
    """Count the `errors` below, above and within `margin` of `reference`. A failure, which is NaN, counts as behind."""
    ahead = int((errors * margin < reference).sum())
    behind = len(errors) - int((errors <= reference * margin).sum())
    return ReferenceCounts(ahead, behind, len(errors) - ahead - behind)


def find_degraded_networks(paper: Sequence[Result], tuned: Sequence[Result], case: str, condition: str) -> pd.Series:
    """Return whether the tuned recipe has the higher MAE under `condition`, for each network that both can train."""
    paper_errors = summarize_networks(paper, case, condition)["mae"].dropna()
    tuned_errors = summarize_networks(tuned, case, condition)["mae"].dropna()
    networks = paper_errors.index.intersection(tuned_errors.index)
    return tuned_errors[networks] > paper_errors[networks]


def summarize_training_sizes(results: Sequence[Result], case: str) -> pd.DataFrame | None:
    """Return a summary table of the trained models by (training trajectories, label), or None without two sizes."""
    groups = defaultdict(list)
    for result in select_results(results, case=case):
        if result.model in NETWORK_NAMES:
            recipe = "tuned" if result.settings.get("recipe") == "tuned" else "paper's"
            groups[result.n_train, f"{recipe} {result.model}"].append(result)
        elif result.model != "prony":
            groups[result.n_train, result.model].append(result)
    if len({size for size, _ in groups}) < 2:
        return None
    return summarize_groups(groups).sort_index()


def find_break_even_sizes(errors: pd.DataFrame, reference: float) -> dict[str, int]:
    """Return the smallest training size, an index of `errors`, at which each model's column is below `reference`."""
    sizes = {label: errors.index[column < reference] for label, column in errors.items()}
    return {label: int(below.min()) for label, below in sizes.items() if len(below)}


class KernelGap(NamedTuple):
    """The networks' geometric mean MAE under each recipe, divided by the kernel model's MAE."""

    paper: float
    tuned: float


def compute_kernel_gap(comparison: RecipeComparison, kernel_mae: float) -> KernelGap:
    """Return the gap of the networks whose errors are finite under both recipes."""
    networks = comparison.gains.index
    return KernelGap(
        paper=gmean(comparison.paper["mae"][networks]) / kernel_mae,
        tuned=gmean(comparison.tuned["mae"][networks]) / kernel_mae,
    )


class GapClosure(Enum):
    """How much of the kernel models' lead the tuned recipe removes."""

    ALL = auto()
    MOST = auto()  # more than half, on a logarithmic scale
    NOT_SHOWN = auto()


def classify_gap_closure(gaps: Iterable[KernelGap], margin: float) -> GapClosure:
    """Return the strongest statement that holds for every one of `gaps`."""
    gaps = list(gaps)
    if all(gap.tuned <= margin < gap.paper for gap in gaps):
        return GapClosure.ALL
    if all(gap.tuned * gap.tuned < gap.paper for gap in gaps):
        return GapClosure.MOST
    return GapClosure.NOT_SHOWN
