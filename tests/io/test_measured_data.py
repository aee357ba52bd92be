"""Unequal times, missing values, restarts, transposed tables, and files that are read together."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qdlib as qd
from tests.io.sample_data import T, Y, format_columns, format_table

SAMPLE_DIRECTORY = Path(__file__).parent / "samples" / "measured"
EXPERIMENT_DIRECTORY = Path(os.environ.get("QDLIB_PUBLISHED_DATA", "missing")) / "experiments"
LOGARITHMIC_TIMES = np.geomspace(0.1, 500, 40)
RANDOM_TIMES = np.sort(np.random.default_rng(0).uniform(0, 10, 40))


@pytest.mark.parametrize("name", ["ramsey", "ramsey_missing", "ramsey_nan", "ta_log", "log_spaced_t1"])
def test_samples_agree_with_numpy(name):
    expected = np.loadtxt(SAMPLE_DIRECTORY / f"{name}.csv", delimiter=",", skiprows=1).T
    data = qd.load_trajectories(SAMPLE_DIRECTORY / f"{name}.csv", column="all")
    actual = [data.times, *data.values, *([] if data.errors is None else data.errors)]
    assert_allclose(actual, expected, rtol=1e-13)


def test_empty_leading_cells_are_missing_values():
    data = qd.load_trajectories(SAMPLE_DIRECTORY / "empty_leading_fields.csv", column=2)
    assert_array_equal([data.times[:3], data.values[0, :3]], [[-0.5, -0.25, 0], [np.nan, np.nan, 0.9]])
    assert str(data.provenance[0]).endswith("2 missing values")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("marker", ["", "NaN", "NA", "-nan(ind)", "#DIV/0!", "#N/A"])
@pytest.mark.parametrize("has_header", [False, True])
def test_missing_values_of_pandas(load, separator, marker, has_header):
    frame = pd.DataFrame({"t": T, "a": Y, "b": Y**2})
    frame.loc[[0, 4, 29], "a"] = frame.loc[[0, 7, 29], "b"] = np.nan
    content = frame.to_csv(sep=separator, na_rep=marker, header=has_header, index=False)
    assert_allclose(load(content, column="all").values[0], frame[["a", "b"]])


def test_signals_at_alternating_times_stay_apart(load):
    data = load("t\ta\tb\n0\t1\t\n1\t\t2\n2\t3\t\n3\t\t4\n", column="all")
    assert_array_equal(data.values[0].T, [[1, np.nan, 3, np.nan], [np.nan, 2, np.nan, 4]])


def test_first_row_may_be_mostly_missing(load):
    assert load("t a b c\n1 NA NA 5\n2 1 2 3\n3 4 5 7\n", column="c").values.tolist() == [[5, 3, 7]]


def test_rows_without_time_and_values_are_skipped(load):
    assert load(np.vstack([np.column_stack([T, Y]), np.full((5, 2), np.nan)])).times == pytest.approx(T)


def test_pandas_index_with_gaps_is_not_a_signal(load):
    frame = pd.DataFrame({"t": T, "y": Y}).iloc[[0, 2, 5, 6, 9, 14, 16, 20]]
    data = load(frame.to_csv())
    assert_allclose([data.times, data.values[0]], frame.T)


@pytest.mark.parametrize("header", ["t y", "tau y", "delay y", "x(ps) y"])
def test_named_unequal_times(load, header):
    data = load(format_columns(header, RANDOM_TIMES, np.cos(RANDOM_TIMES)))
    assert data.times == pytest.approx(RANDOM_TIMES, rel=1e-14) and "unequal steps" in str(data.provenance[0])


@pytest.mark.parametrize("times", [LOGARITHMIC_TIMES, np.append(0, LOGARITHMIC_TIMES)])
def test_unnamed_logarithmic_times(load, times):
    assert load(format_columns("", times, np.exp(-times / 99), form=".3g")).times == pytest.approx(times, rel=5e-3)


@pytest.mark.parametrize("header", ["", "P2 P1", "T(K) y"])
@pytest.mark.parametrize("signal", [1 - np.exp(-T), 50 * T**2, 1 / (1 + np.exp(3 - 4 * T)), RANDOM_TIMES[:30]])
def test_increasing_signal_does_not_pass_for_time(load, header, signal):
    content = format_columns(header, signal, 1 - signal, form=".4f")
    with pytest.raises(ValueError, match="unequal steps, so it could be time or a signal; give time=1"):
        load(content)
    assert load(content, time=1).times == pytest.approx(signal, abs=1e-4)


@pytest.mark.parametrize(("dt", "form"), [(1 / 30, ".3f"), (0.125, ".2f"), (np.pi / 7, ".5g")])
def test_rounded_times_with_gaps_lie_on_their_grid(load, dt, form):
    times = dt * np.delete(np.arange(200), [3, 50, 51, 52, 120])
    assert load(format_columns("", times, np.cos(times), form=form)).times == pytest.approx(times, rel=2e-5)


@pytest.mark.parametrize("times", [[0, 2, 4, 6, 9, 12, 15], [0, 2, 4, 6, 8, 10, 15], [0.1, 0.2, 0.3, 0.5, 0.7, 1]])
def test_change_of_step_is_not_taken_for_rounding(load, times):
    assert load(format_columns("t y", times, np.cos(times), form="g")).times == pytest.approx(times)


def test_dt_contradicts_unequal_times(load):
    with pytest.raises(ValueError, match="have unequal steps, not the 0.1 given"):
        load(format_columns("t y", RANDOM_TIMES, RANDOM_TIMES**2), dt=0.1)


def test_restart_sample():
    data = qd.load_trajectories(SAMPLE_DIRECTORY / "restart_overlap.csv")
    assert data.is_uniform and len(data.times) == 81
    assert str(data.provenance[0]).endswith("dropped 5 rows repeated from t = 10")


@pytest.mark.parametrize(
    "rows",
    [np.r_[:12, 11:30], np.r_[:12, 5:20, 18:30], np.r_[:12, :30], np.r_[:30, 20:25], np.repeat(np.arange(30), 2)],
    ids=["duplicate", "two overlaps", "from the start", "shorter restart", "every row twice"],
)
def test_exact_repeats_are_dropped(load, rows):
    data = load(format_columns("step t y", rows, T[rows], Y[rows], form="g"))
    assert_allclose([data.times, data.values[0]], [T, Y], atol=1e-12)
    assert data.provenance[0].repeated_row_count == len(rows) - len(T)


def test_restart_that_repeats_the_header(load):
    content = format_columns("t y", T[:20], Y[:20]) + format_columns("t y", T[15:], Y[15:])
    assert load(content).values[0] == pytest.approx(Y)


@pytest.mark.parametrize("seed", range(5))
def test_noisy_restart_keeps_the_later_rows(load, seed):
    rows = np.r_[:20, 14:30]
    values = Y[rows] + np.random.default_rng(seed).normal(0, 0.02, len(rows))
    assert load(format_columns("t y", T[rows], values)).values[0] == pytest.approx(np.delete(values, np.r_[14:20]))


@pytest.mark.parametrize(
    ("rows", "offsets", "message"),
    [
        (np.r_[:30, :30], 0, "line 32: the time returns to its start, 0, .* several runs"),
        (np.tile(np.arange(30), 6), 0, "line 32: .* several runs"),
        (np.repeat(np.arange(30), 3), 0, "average repeated measurements"),
        (np.r_[:20, 14:30], np.arange(36) >= 20, "line 22: the time 0.7 repeats line 16, .* not a restart"),
        (np.r_[:10, 20:30, 10:20], 0, "line 22: the time 0.5 is before 1.45, .* sort the rows"),
    ],
)
def test_ambiguous_repeats_are_rejected(load, rows, offsets, message):
    values = Y[rows] + np.random.default_rng(0).normal(0, 0.01, len(rows)) + 0.5 * offsets
    with pytest.raises(ValueError, match=message):
        load(format_columns("t y", T[rows], values))


def format_row(*cells, separator=" "):
    return separator.join(map(str, cells)) + "\n"


@pytest.mark.parametrize(
    ("corner", "labels", "separator"),
    [
        ([], [[], []], " "),
        ([], [[500.2], [600.4]], " "),
        ([], [[500.2], [600.4]], "\t"),
        ([0], [[500.2], [600.4]], " "),
        ([""], [[500.2], [600.4]], ","),
        ([""], [[500.2], [600.4]], "\t"),
        (["time (ps)"], [["site 1"], ["site 2"]], "\t"),
    ],
)
def test_times_in_the_first_row(load, corner, labels, separator):
    rows = [[*corner, *(T + 1).round(2)], [*labels[0], *Y], [*labels[1], *-Y]]
    content = "Sample 3\n" + "".join(format_row(*row, separator=separator) for row in rows)
    with pytest.raises(ValueError, match="time='first-row'"):
        load(content, column="all")
    data = load(content, time="first-row", column="all")
    assert_allclose([data.times, *data.values[0].T], [T + 1, Y, -Y])
    if labels[0]:
        assert data.signal_names == (str(labels[0][0]), str(labels[1][0]))


def test_invalid_time_in_the_first_row_is_reported(load):
    with pytest.raises(ValueError, match="column 3: row 1 holds 'x'"):
        load("t,0,x,2,3\na,1,2,3,4\nb,4,3,2,1\n", time="first-row")


@pytest.mark.parametrize("corner", ["", ",", "0,"])
def test_wavelengths_in_the_first_row(load, corner):
    content = format_table("{t:.2f},{p},{y},{q}", f"{corner}500.2,550.3,600.4\n")
    with pytest.raises(ValueError, match="time=1 if the first column"):
        load(content, column=3)
    data = load(content, time=1, column=550)
    assert (data.signal_names, data.times, data.values[0]) == (("550.3",), pytest.approx(T), pytest.approx(Y))
    with pytest.raises(ValueError, match="no signal is called '700'"):
        load(content, time=1, column=700)


def test_files_with_different_unequal_times_are_merged(load, tmp_path):
    load("t y y_err\n0 1 .1\n1 2 .2\n3.5 3 .3\n", "a.dat")
    load("t y y_err\n0 4 .4\n0.3 5 .5\n1 6 .6\n", "b.dat")
    data = qd.load_trajectories(tmp_path / "*.dat", error_column="y_err")
    assert (data.times.tolist(), data.lengths.tolist()) == ([0, 0.3, 1, 3.5], [4, 3])
    assert_array_equal(data.values, [[1, np.nan, 2, 3], [4, 5, 6, np.nan]])
    assert_allclose(data.errors, data.values / 10)


@pytest.mark.skipif(not EXPERIMENT_DIRECTORY.is_dir(), reason="QDLIB_PUBLISHED_DATA has no directory experiments")
@pytest.mark.parametrize(
    ("name", "options", "shape", "first_point"),
    [
        ("qudi_nv_rabi.dat", {}, (50, 1), (0, 1.2242244)),
        ("qibocal_ramsey18.npz", {"column": "i"}, (39, 1), (50, 0.00302)),
        ("deer_droplets.npy", {}, (600, 1), (0, 0.61046)),
        ("ta_rudppz_acn.SIA", {"column": "all"}, (183, 446), (-10.0001, 0.002350935)),
        ("streak_fluorescence.ascii", {"time": "first-row", "column": [630, 700]}, (923, 2), (-100.97765, 59.21212)),
    ],
)
def test_files_of_experiments(name, options, shape, first_point):
    data = qd.load_trajectories(EXPERIMENT_DIRECTORY / name, **options)
    assert data.signals[0].shape == shape and (data.errors is not None) == name.startswith("qudi")
    assert (data.times[0], data.signals[0, 0, 0]) == pytest.approx(first_point, abs=1e-5)
