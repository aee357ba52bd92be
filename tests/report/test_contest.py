import numpy as np
import pandas as pd
import pytest

from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.report import contest
from qdlib.report.contest import Agreement, GapClosure, KernelGap

MARGIN = 1.25


@pytest.fixture
def make_networks(make_results):
    """A factory of one result for each of `errors`, each of another network."""

    def create_results(errors):
        return [make_results(name, [mae])[0] for name, mae in zip(NETWORK_NAMES, errors, strict=False)]

    return create_results


def test_ablation_classifies_steps_at_the_shared_seeds(make_results):
    errors = {"base": [8, 99], "better": [2], "level": [2.2], "worse": [4.4], "missing": [], "after a gap": [1]}
    results_by_step = {step: make_results("ffnn", step_errors) for step, step_errors in errors.items()}
    ablation = contest.analyze_ablation(results_by_step, "a", MARGIN)
    assert ablation.seeds == {0}
    assert ablation.gains.to_dict() == pytest.approx({"better": 4, "level": 1 / 1.1, "worse": 0.5})
    assert ablation.improving_steps == ["better"]
    assert ablation.neutral_steps == ["level"]
    assert ablation.worsening_steps == ["worse"]
    assert ablation.summaries["seed_count"]["missing"] == 0
    assert contest.analyze_ablation({"base": results_by_step["base"], "missing": []}, "a", MARGIN) is None


def test_gains_exclude_diverged_failed_and_unpaired_networks(make_networks):
    comparison = contest.compare_recipes(make_networks([8, 32, np.inf, 1, 1]), make_networks([1, 4, 1, np.nan]), "a")
    assert list(comparison.paper.index) == list(NETWORK_NAMES[:4])
    assert comparison.gains.to_dict() == dict.fromkeys(NETWORK_NAMES[:2], 8)
    assert contest.compute_error_range(comparison.paper["mae"]) == 32
    assert contest.compute_kernel_gap(comparison, 2) == pytest.approx((8, 1))
    assert contest.compare_recipes(make_networks([1]), [], "a") is None


@pytest.mark.parametrize(
    ("tuned_errors", "expected"),
    [
        ([1, 2, 3, 4, 5, np.nan], Agreement.STRONG),
        ([2, 1, 4, 3, 6, 5], Agreement.PARTIAL),
        ([6, 5, 4, 3, 2, 1], Agreement.NOT_SIGNIFICANT),
        ([1, 2, 3, 4, 5], None),
    ],
)
def test_ranking_agreement(make_networks, tuned_errors, expected):
    comparison = contest.compare_recipes(make_networks(range(1, 7)), make_networks(tuned_errors), "a")
    rankings = contest.compare_rankings(comparison)
    assert (rankings and rankings.agreement) == expected


def test_failed_and_diverged_networks_count_as_behind():
    errors = pd.Series([0.5, 0.9, 1.2, 2, np.inf, np.nan])
    assert contest.count_against_reference(errors, 1, MARGIN) == (1, 3, 2)


def test_degraded_networks_include_diverged_but_not_failed_ones(make_networks):
    paper = make_networks([2, 2, 2, 2])
    tuned = make_networks([1, 3, np.inf, np.nan])
    assert list(contest.find_degraded_networks(paper, tuned, "a", "holdout")) == [False, True, True]


def test_break_even_training_sizes(make_results):
    results = make_results("prony", [2], n_train=450)
    for size, errors in {100: [1], 10: [4, 6], 30: [1.5]}.items():
        results += make_results("ffnn", errors, n_train=size, recipe="tuned")
        results += make_results("ffnn", [9], n_train=size, recipe="paper")
    errors = contest.summarize_training_sizes(results, "a")["mae"].unstack()
    assert errors.to_dict("list") == {"paper's ffnn": [9, 9, 9], "tuned ffnn": [5, 1.5, 1]}
    assert contest.find_break_even_sizes(errors, 2) == {"tuned ffnn": 30}
    assert contest.summarize_training_sizes(results[:3], "a") is None


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ([(16, 1.2), (2, 0.5)], GapClosure.ALL),
        ([(16, 1.2), (16, 3)], GapClosure.MOST),
        ([(16, 1.2), (16, 5)], GapClosure.NOT_SHOWN),
        ([(1.1, 1.1)], GapClosure.NOT_SHOWN),
    ],
)
def test_gap_closure(gaps, expected):
    assert contest.classify_gap_closure([KernelGap(*gap) for gap in gaps], MARGIN) == expected
