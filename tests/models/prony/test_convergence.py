from dataclasses import replace

import numpy as np
import pytest

import qdlib as qd
from qdlib.models.prony.convergence import ConvergenceStatus, estimate_length_ratio


def make_history(until, noise_std=1e-3):
    times = np.arange(0, until + 0.1, 0.25)
    return qd.Trajectories(times, 0.3 + 0.7 * np.exp(-times / 10)).with_noise(noise_std)


def test_the_report_holds_the_results_of_forecast_and_modes():
    history = make_history(24, noise_std=1e-6)
    report = qd.check_convergence(history, t_max=50)
    assert report.status is ConvergenceStatus.CONVERGED and report.required_until is None
    assert report.describe().startswith("Converged") and report.tolerances == pytest.approx(
        0.01 * np.ptp(history.values)
    )
    table = report.table().set_index("until")
    assert table.index.tolist() == [8, 12, 18, 24]
    half = qd.forecast(history.until(12), 50)
    assert table["final_value"][12] == pytest.approx(half.values[0, -1])
    assert table["final_value_error"][12] == pytest.approx(half.upper[0, -1] - half.values[0, -1], rel=0.05)
    assert table["slowest_rate"][12] == qd.modes(history.until(12)).rates[0]
    folds = qd.forecast(history, 50).horizons[0].folds
    assert table["backtest_error"].dropna().to_dict() == dict(folds[:3])


def test_the_estimated_length_meets_the_tolerance():
    report = qd.check_convergence(make_history(40), t_max=200, tolerance=0.001)
    assert report.status is ConvergenceStatus.EXTEND and 40 < report.required_until < 160
    assert f"t = {report.required_until:.3g}" in report.describe()
    longer = qd.forecast(make_history(report.required_until), 200)
    assert abs(longer.values[0, -1] - 0.3) < 0.001
    assert replace(report, tolerances=np.array([1e-9])).status is ConvergenceStatus.TOO_FAR


def test_a_narrow_interval_without_a_backtest_is_not_confirmed():
    report = qd.check_convergence(make_history(10, noise_std=0.05), t_max=200, tolerance=100)
    assert report.status is ConvergenceStatus.UNCONFIRMED and "informative only until" in report.describe()


def test_a_power_law_is_extrapolated_with_a_margin():
    lengths = np.array([1, 2, 3, 4])
    assert estimate_length_ratio(lengths, 8 * (4 / lengths) ** 2) == pytest.approx(4)
    assert estimate_length_ratio(lengths, 8 * (4 / lengths) ** 9) == pytest.approx(2)
    assert np.isnan(estimate_length_ratio(lengths, 8.0 * lengths))
    assert np.isnan(estimate_length_ratio(lengths[2:], np.array([9.0, 2.0])))


def test_starts_that_are_too_short_are_omitted():
    times = np.geomspace(1, 20, 7)
    values = np.column_stack([np.exp(-times / 9), 1 - np.exp(-times / 9)])
    report = qd.check_convergence(qd.Trajectories(times, values[None]).until(5), t_max=50)
    assert report.status is ConvergenceStatus.NO_TREND and "no length can be estimated" in repr(report)
    assert len(report.stages) == 1 and report.table()["slowest_rate"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"t_max": 5}, "t_max= must be finite and after"),
        ({"t_max": np.inf}, "t_max= must be finite"),
        ({"tolerance": 0}, "tolerance= must be positive"),
        ({"steady_state_error": 0.1}, "needs steady_state"),
        ({"history": qd.Trajectories(np.arange(20), np.ones(20))}, "constant"),
        ({"history": qd.Trajectories(np.arange(20), np.ones((2, 20)))}, "one trajectory"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        qd.check_convergence(**{"history": make_history(10), "t_max": 50} | options)
