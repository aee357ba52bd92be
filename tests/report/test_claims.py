import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qdlib as qd
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.report import claims
from qdlib.report.analysis import select_results
from qdlib.report.effects import Ratio, classify_claim
from qdlib.study.study import PROFILES, RATE_MODELS, Study
from qdlib.study.summary import estimate_costs

CHAPTER = Path(__file__).parents[2] / "notebooks" / "claims.py"
MARGIN, TIME_MARGIN = 1.25, 1.5
SEED_FACTORS = (0.99, 1.0, 1.01)


@pytest.fixture
def make_runs(make_results):
    """A factory of three runs that differ by 1%, with the hold-out `errors`, and `curve` as each learning curve."""

    def create_runs(model, errors=(1.0,) * 4, curve=(1.0,) * 30, **options):
        runs = []
        for result, factor in zip(make_results(model, **options), SEED_FACTORS, strict=True):
            curves = dict.fromkeys(["loss", "mae", "val_loss", "val_mae"], list(np.power(curve, factor)))
            arrays = {"per_trajectory": factor * np.array(errors)}
            runs.append(replace(result, report=result.report | {"curves": curves}, arrays=arrays))
        return runs if model in NETWORK_NAMES else runs[1:2]

    return create_runs


@pytest.mark.parametrize(
    ("kernel_error", "expected"), [(0.5, "reproduced"), (0.8, "inconclusive"), (1, "not reproduced")]
)
def test_the_kernel_is_nonlinear_and_chosen_on_validation_data(make_runs, kernel_error, expected):
    results = make_runs("cgru") + make_runs("krr-g", [kernel_error] * 4, validation_mae=2)
    results += make_runs("krr-l", [0.01] * 4, validation_mae=1) + make_runs("krr-e", [0.01] * 4, validation_mae=3)
    comparisons = claims.compare_kernel_accuracy(results, MARGIN)
    assert (comparisons[0].subject, classify_claim(comparisons)) == ("cgru ÷ krr-g", expected)


def test_the_trajectories_of_one_fmo_bath_count_as_one_system(make_runs):
    def estimate(case, errors):
        results = make_runs("cgru", errors, case=case) + make_runs("krr-g", np.ones(len(errors)), case=case)
        return claims.compare_kernel_accuracy(results, MARGIN)[0].ratio

    assert estimate("fmo", np.repeat([1, 2, 5], 2)) == pytest.approx(estimate("symmetric", [1, 2, 5]))


def test_the_kernel_must_be_cheaper_in_every_engine(make_runs):
    results = make_runs("cgru") + make_runs("krr-g")
    engine_times = {"qdlib": pd.Series({"cgru": 14, "krr-g": 10}), "Keras": pd.Series({"cgru": 40})}
    assert classify_claim(claims.compare_kernel_cost(results, engine_times, 1.3)) == "reproduced"
    assert classify_claim(claims.compare_kernel_cost(results, engine_times, 1.5)) == "not reproduced"


@pytest.mark.parametrize(("lstm_seconds", "expected"), [(1.4, "not reproduced"), (1.6, "reproduced")])
def test_only_a_network_of_similar_cost_refutes_cgru(make_runs, lstm_seconds, expected):
    results = [run for name in NETWORK_NAMES for run in make_runs(name, [0.5 if name == "lstm" else 1] * 4)]
    seconds = pd.Series(dict.fromkeys(NETWORK_NAMES, 1) | {"lstm": lstm_seconds})
    assert classify_claim(claims.compare_cgru_efficiency(results, {"qdlib": seconds}, MARGIN, TIME_MARGIN)) == expected


@pytest.mark.parametrize(("late_error", "expected"), [(1.1, "reproduced"), (2, "not reproduced")])
def test_one_rising_validation_curve_is_overfitting(make_runs, late_error, expected):
    curves = dict.fromkeys(NETWORK_NAMES, [1] * 30) | {"gru": [1] * 20 + [late_error] * 10}
    results = [run for name, curve in curves.items() for run in make_runs(name, curve=curve)]
    assert classify_claim(claims.compare_overfitting(results, MARGIN)) == expected


@pytest.mark.parametrize(("slow_epochs", "expected"), [(9, "reproduced"), (10, "not reproduced")])
def test_ffnn_convergence(make_runs, slow_epochs, expected):
    results = make_runs("ffnn", curve=[2] * slow_epochs + [1] * 20)
    assert classify_claim(claims.compare_ffnn_convergence(results, MARGIN)) == expected


@pytest.mark.parametrize(
    ("rate", "error", "expected"),
    [
        (1e-3, 1.5, "reproduced"),
        (1e-3, 1.1, "not reproduced"),
        (1e-5, 0.9, "reproduced"),
        (1e-5, 0.7, "not reproduced"),
    ],
)
def test_learning_rates(make_runs, rate, error, expected):
    results = []
    for name in RATE_MODELS:
        results += make_runs(name, learning_rate=1e-4) + make_runs(name, curve=[error] * 30, learning_rate=rate)
    comparisons = claims.compare_learning_rate(results, rate, MARGIN)
    assert classify_claim(comparisons) == expected
    assert claims.compare_learning_rate(2 * results, rate, MARGIN) == comparisons  # a run listed twice counts once


@pytest.mark.parametrize(("peak", "expected"), [(4, "reproduced"), (2, "not reproduced")])
def test_brnn_roughness(make_runs, peak, expected):
    results = [run for name in NETWORK_NAMES for run in make_runs(name, curve=[1, peak if name == "brnn" else 2] * 15)]
    assert classify_claim(claims.compare_brnn_roughness(results, MARGIN)) == expected


def test_a_failed_run_is_not_omitted(make_runs, make_results):
    runs = make_runs("cnn", curve=[1e-6])
    assert classify_claim(claims.compare_cnn_final_mse(runs)) == "reproduced"
    assert classify_claim(claims.compare_cnn_final_mse(make_runs("cnn", curve=[1e-4]))) == "not reproduced"
    failure = make_results("cnn", [1, 1, 1, np.nan])[-1]
    assert classify_claim(claims.compare_cnn_final_mse([*runs, failure])) == "inconclusive"


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [
        (Ratio(2, np.log(2) / 1.644854), "2.00 (1.00 to 4.00)"),
        (Ratio(123.4, np.inf), "123 (one run)"),
        (Ratio(0, np.inf), "diverged or failed"),
        (Ratio(np.nan, np.inf), "no estimate"),
    ],
)
def test_format_ratio(ratio, expected):
    assert claims.format_ratio(ratio) == expected


@pytest.fixture(scope="module")
def published():
    """The comparisons of each claim in the published runs, as the pair (symmetric, asymmetric)."""
    with Study(compute=False, folder=None) as study:
        results = study.comparison(qd.PAPER_MODEL_NAMES) + study.repeats()
        engine_times = {"qdlib": estimate_costs(study.timing(published=True), study.epochs)["training"]}
    symmetric, asymmetric = (
        claims.compare_claims(select_results(results, case=problem.name), engine_times, MARGIN, TIME_MARGIN)
        for problem in study.problems
    )
    return {claim: (symmetric[claim], asymmetric[claim]) for claim in symmetric}


def test_the_chapters_numbers_are_those_of_the_published_runs(published):
    accuracy, cost, cgru, overfitting, convergence, high_rate, low_rate, roughness, mse = published.values()

    def format_estimates(comparisons):
        return [claims.format_ratio(comparison.ratio).split()[0] for comparison in comparisons]

    def format_cases(template, pair):
        return template.format(*format_estimates(pair[0] + pair[1]))

    def count_holding(comparisons):
        return sum(comparison.classify() == "reproduced" for comparison in comparisons)

    cgru_ratios = [comparison.ratio.estimate for comparison in cgru[1]]
    trends = overfitting[0] + overfitting[1]
    expected_phrases = [
        format_cases("has {} times the kernel model's error in the symmetric case, and {} times", accuracy),
        format_cases("the networks take {} and {} times as long", cost),
        f"and {count_holding(cgru[0])} of its {len(cgru[0])} comparisons hold",
        f"{sum(ratio > 1 for ratio in cgru_ratios)} networks have a lower error than CGRU",
        f"whose error is up to {max(cgru_ratios):.2f} times theirs",
        f"the largest of the {len(trends)} ratios is {max(trend.ratio.estimate for trend in trends):.2f}",
        f"and {count_holding(trends)} comparisons hold",
        format_cases("by a factor of {} in the symmetric case, and of {} in", convergence),
        "only for CGRU, at {1} times".format(*format_estimates(high_rate[0])),
        "better for FFNN, whose error falls to {} of".format(*format_estimates(low_rate[0])),
        "For BRNN it is worse, at {2} times".format(*format_estimates(low_rate[0])),
        format_cases("at {} and {} times their median", roughness),
        format_cases("ends at {} of that level in the symmetric case, and at {} in", mse),
    ]
    text = CHAPTER.read_text("utf-8")
    assert [phrase for phrase in expected_phrases if phrase not in text] == []
    assert re.findall(r"(?m)^\w*margin: float = (\S+)", text) == [str(MARGIN), str(TIME_MARGIN)]


def test_the_chapters_conclusions_are_those_of_the_published_runs(published):
    verdicts = {claim: tuple(map(classify_claim, pair)) for claim, pair in published.items()}
    assert verdicts == dict.fromkeys(published, ("inconclusive", "inconclusive")) | {
        "Nonlinear KRR is accurate": ("reproduced", "reproduced"),
        "Nonlinear KRR is cheap": ("reproduced", "reproduced"),
        "A rate of 1e-5 is no better": ("not reproduced", "inconclusive"),
        "The MSE falls below 1e-5": ("reproduced", "reproduced"),
    }
    symmetric, asymmetric = published["CGRU is the most efficient network"]
    assert all(comparison.ratio.estimate < 1 for comparison in symmetric)
    assert all(comparison.classify() != "not reproduced" for comparison in asymmetric)
    high_rate = published["A rate of 1e-3 is worse"][0]
    assert all(comparison.ratio.estimate > 1 for comparison in high_rate)
    assert [comparison.subject for comparison in high_rate if comparison.classify() == "reproduced"] == ["cgru"]
    assert (len(PROFILES["paper"].seeds), PROFILES["paper"].repeat_count) == (3, 10)
