import numpy as np
import pytest
from scipy import stats

from qdlib.report.effects import Comparison, Ratio, Sample, classify_claim, estimate_ratio
from qdlib.study.study import Study

TRIAL_COUNT = 1000


def test_without_systems_the_interval_is_welchs():
    first, second = [1.0, 2.5, 1.7], [3.0, 3.3, 2.9, 5.1, 4.0]
    expected = stats.ttest_ind(np.log(first), np.log(second), equal_var=False).confidence_interval(0.9)
    assert estimate_ratio(Sample(first), Sample(second)).compute_interval() == pytest.approx(np.exp(expected))


def test_against_a_constant_the_interval_is_students():
    values = np.array([1.0, 2.5, 1.7])
    expected = stats.ttest_1samp(np.log(values / 2), 0).confidence_interval(0.9)
    ratio = estimate_ratio(Sample(values), Sample(2, is_fixed=True))
    assert ratio.compute_interval() == pytest.approx(np.exp(expected))


def test_without_seeds_the_standard_error_is_the_paired_bootstraps():
    rng = np.random.default_rng(0)
    first, second = rng.lognormal(0, 0.3, (2, 200)) * rng.lognormal(0, 0.7, 200)
    bootstrap = stats.bootstrap(
        (first, second), lambda a, b, axis: np.log(a.mean(axis) / b.mean(axis)), paired=True, n_resamples=2000, rng=rng
    )
    ratio = estimate_ratio(Sample([first], is_fixed=True), Sample([second], is_fixed=True))
    assert ratio.standard_error == pytest.approx(bootstrap.standard_error, rel=0.1)


def compute_miss_rates(draw_samples, true_ratio):
    """Return the fractions of the intervals that lie above and below `true_ratio`."""
    intervals = np.array([estimate_ratio(*draw_samples()).compute_interval() for _ in range(TRIAL_COUNT)])
    return np.mean(intervals[:, 0] > true_ratio), np.mean(intervals[:, 1] < true_ratio)


@pytest.mark.parametrize(
    ("seed_count", "seed_std", "system_std", "distribution", "max_miss_rate"),
    [
        (3, 0.5, 0.1, stats.norm, 0.07),
        (3, 0.05, 0.7, stats.norm, 0.07),
        (10, 0.3, 0.7, stats.norm, 0.07),
        (3, 0.5, 0.3, stats.gumbel_r, 0.09),  # skewed, as the errors of occasional bad runs are
        (10, 0.5, 0.3, stats.t(3), 0.07),
    ],
)
def test_coverage_with_random_seeds_and_systems(seed_count, seed_std, system_std, distribution, max_miss_rate):
    rng = np.random.default_rng(0)
    seed_effects = iter(distribution.rvs(size=(2 * TRIAL_COUNT, seed_count, 1), random_state=rng) - distribution.mean())

    def draw_samples():
        difficulty = rng.lognormal(0, 0.7, 50)
        return [
            Sample(
                scale
                * np.exp(seed_std / scale * next(seed_effects))  # the sides have unequal variances
                * difficulty
                * rng.lognormal(0, system_std, 50)
                * rng.lognormal(0, 0.3, (seed_count, 50))
            )
            for scale in (2, 1)
        ]

    miss_rates = compute_miss_rates(draw_samples, true_ratio=2)
    assert max(miss_rates) < max_miss_rate
    assert sum(miss_rates) > 0.04


def test_coverage_on_resamples_of_stored_errors():
    """The population is the published errors of one network and one kernel model, which are far from log-normal."""
    with Study(case="asymmetric", compute=False, folder=None) as study:
        network, kernel = (
            np.array([result.arrays["per_trajectory"] for result in study.comparison([name])])
            for name in ("cgru", "krr-g")
        )
    rng = np.random.default_rng(0)

    def draw_samples():
        systems = rng.integers(50, size=50)
        return Sample(network[rng.integers(3, size=3)][:, systems]), Sample(kernel[:, systems], is_fixed=True)

    assert sum(compute_miss_rates(draw_samples, stats.gmean(network.mean(axis=1)) / kernel.mean())) < 0.15


@pytest.mark.parametrize("values", [[], [1.0], [1.0, 1.1, np.inf]], ids=["no seed", "one seed", "diverged"])
def test_an_unknown_variance_gives_no_verdict(values):
    for samples in (Sample(values), Sample([50, 51, 52])), (Sample([50, 51, 52]), Sample(values)):
        ratio = estimate_ratio(*samples)
        assert ratio.compute_interval() == (0, np.inf)
        assert classify_claim([Comparison("", ratio, 1, is_above=True)]) == "inconclusive"


def test_samples_of_other_systems_are_rejected():
    with pytest.raises(ValueError, match="must share their systems"):
        estimate_ratio(Sample(np.ones((3, 5))), Sample(np.ones((3, 4))))


@pytest.mark.parametrize(
    ("z_scores", "expected"),
    [
        ([1.7], "reproduced"),
        ([1.6], "inconclusive"),
        ([-1.7], "not reproduced"),
        ([1.7, 1.7], "reproduced"),
        ([9, 1.6], "inconclusive"),
        ([9, -1.9], "inconclusive"),
        ([9, -2.0], "not reproduced"),
        ([], "inconclusive"),
    ],
)
def test_a_claim_needs_every_comparison_and_a_corrected_counterexample(z_scores, expected):
    for sign in 1, -1:
        comparisons = [Comparison("", Ratio(3 * np.exp(sign * z), 1), 3, is_above=sign > 0) for z in z_scores]
        assert classify_claim(comparisons) == expected
