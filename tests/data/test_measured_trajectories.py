"""Trajectories with unequal times, missing values and errors, and the models that cannot take them."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import qdlib as qd
from qdlib.cli import main

TIMES = 0.1 * np.arange(60)
CLEAN = np.exp(-TIMES / 4) * np.cos(2 * TIMES)
ERRORS = 0.01 * (1 + TIMES)
NOISY = CLEAN + np.random.default_rng(0).normal(0, ERRORS)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.ma.masked_equal([1, -999, 3], -999), [1, np.nan, 3]),
        ([np.ma.masked_equal([1, -999, 3], -999)], [1, np.nan, 3]),
        (pd.Series([1, None, 3], dtype="Float64"), [1, np.nan, 3]),
        ([1, np.nan, 3j], [[1, 0], [np.nan, np.nan], [0, 3]]),
    ],
)
def test_missing_values_become_nan(values, expected):
    assert_array_equal(qd.Trajectories([0, 1, 5], values).values[0], expected)


def test_masked_time_is_rejected():
    with pytest.raises(ValueError, match="times must be finite"):
        qd.Trajectories(np.ma.masked_equal([0, 1, 999], 999), [1, 2, 3])


@pytest.mark.parametrize("mark_missing", [np.ma.masked_less, lambda rho, limit: np.where(rho < limit, np.nan, rho)])
def test_missing_element_of_a_state(mark_missing):
    rho = np.full((3, 2, 2), 0.5)
    rho[1, 1, 0] = -999
    values = qd.Trajectories.from_states([0, 1, 5], mark_missing(rho, 0)).values[0]
    assert_array_equal(values[:2], [[0.5, 0.5, 0.5, 0], [0.5, 0.5, np.nan, np.nan]])


def test_errors_follow_every_selection():
    data = qd.Trajectories(TIMES, [CLEAN, NOISY], errors=[ERRORS, 2 * ERRORS])
    assert_array_equal(data[1].select_times(t_min=1, t_max=2).at_step(0.2).errors, [2 * ERRORS[10:21:2]])


@pytest.mark.parametrize("name", ["y_err", "sigma"])
def test_error_column_of_a_data_frame(name):
    frame = pd.DataFrame({"y": NOISY, name: ERRORS}, index=TIMES)
    for data in qd.Trajectories(frame), qd.Trajectories(frame, errors=frame[name]):
        assert_array_equal([data.values[0], data.errors[0]], [NOISY, ERRORS])


def test_error_column_of_a_data_frame_is_checked():
    frame = pd.DataFrame({"y": CLEAN, "y_err": ERRORS}, index=TIMES)
    with pytest.raises(ValueError, match="'y_err' is named as error bars"):
        qd.Trajectories(frame)
    assert qd.Trajectories(frame, signal_names=("y", "y_err")).n_signals == 2


VALUES = np.outer(np.linspace(0.5, 1, 6), CLEAN)
COMPLETE = qd.Trajectories(TIMES, VALUES)
MEASURED = {
    "needs times in equal steps, but 0.8 follows 0.6": qd.Trajectories(np.delete(TIMES, 7), np.delete(VALUES, 7, 1)),
    "holds NaN at t = 0.7": qd.Trajectories(TIMES, np.where(np.arange(60) == 7, np.nan, VALUES)),
}
ADVICE = "trained models need a complete uniform grid, but the default forecaster does not"


@pytest.mark.parametrize("cause", MEASURED)
@pytest.mark.parametrize(
    "use_data",
    [
        lambda data: qd.build_model("krr-l", window=5).fit(data),
        lambda data: qd.build_model("krr-l", window=5).fit(COMPLETE, progress=False).forecast(data, 9),
        lambda data: qd.compare(["krr-l"], qd.Problem(COMPLETE, data, history=2), folder=None),
        lambda data: qd.tune("krr-l", qd.Problem(data, COMPLETE, history=2), {}, folder=None),
    ],
    ids=["fit", "forecast", "compare", "tune"],
)
def test_trained_models_need_a_complete_uniform_grid(use_data, cause):
    with pytest.raises(ValueError, match=f"{cause}.*{ADVICE}"):
        use_data(MEASURED[cause])


@pytest.mark.parametrize("cause", MEASURED)
def test_fit_command_needs_a_complete_uniform_grid(tmp_path, cause):
    data = MEASURED[cause]
    for index, values in enumerate(data.values):
        np.savetxt(tmp_path / f"{index}.dat", np.column_stack([data.times, values]))
    result = CliRunner().invoke(main, ["fit", str(tmp_path / "*.dat"), "--out", str(tmp_path / "model.qd")])
    assert result.exit_code == 1 and cause in result.stderr and ADVICE in result.stderr
