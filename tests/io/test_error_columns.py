import io

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import qdlib as qd
from qdlib.cli import main
from qdlib.data.scatter import estimate_scatter
from qdlib.io.writers import write_forecast
from tests.io.sample_data import format_columns

TIMES = np.linspace(0, 10, 80)
CLEAN = 0.5 + 0.45 * np.exp(-TIMES / 5) * np.cos(2 * TIMES)
P = np.random.default_rng(0).binomial(400, CLEAN) / 400
Q = np.random.default_rng(1).binomial(100, CLEAN) / 100
P_ERRORS, Q_ERRORS = np.sqrt(P * (1 - P) / 400), np.sqrt(Q * (1 - Q) / 100)


def format_csv(header, *columns):
    return header + "\n" + format_columns("", TIMES, *columns).replace(" ", ",")


@pytest.mark.parametrize("times", [np.linspace(0, 10, 2000), np.geomspace(0.01, 10, 2000)])
def test_scatter_estimates_the_noise(times):
    values = np.cos(3 * times) + np.random.default_rng(0).normal(0, 1e-3, len(times))
    assert estimate_scatter(times, values) == pytest.approx(1e-3, rel=0.1)


@pytest.mark.parametrize(
    "name",
    [
        "P1_err",
        "P1 error",
        "err(P1)",
        "P1_std",
        "stderr",
        "Std. Dev.",
        "sigma",
        "σ",
        "error (a.u.)",
        "±",
        "+/-",
        "d_P1",
        "dP1",
        "ΔP1",
        "sigma_P1",
        "SEM",
    ],
)
@pytest.mark.parametrize("column", [None, "all", "P1", [2, 3]])
def test_named_errors_give_the_weights(load, name, column):
    data = load(format_csv(f"t,P1,{name}", P, P_ERRORS), column=column)
    assert_allclose([data.values[0], data.errors[0]], [P, P_ERRORS])
    assert "weights from the errors in column 3" in str(data.provenance[0])


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("t,a,b,b_err,a_err", [0, 1, 3, 2]),
        ("t,a,err,b,err", [0, 2, 1, 3]),
        ("t,a_mean,a_std,b_mean,b_std", [0, 2, 1, 3]),
    ],
)
def test_each_signal_gets_its_own_errors(load, header, order):
    data = load(format_csv(header, *np.array([P, Q, P_ERRORS, Q_ERRORS])[order]), column="all")
    assert_allclose([*data.values[0].T, *data.errors[0].T], [P, Q, P_ERRORS, Q_ERRORS])


@pytest.mark.parametrize("options", [{}, {"column": "y"}, {"column": "y", "error_column": "y_err"}])
def test_errors_in_named_arrays(load, options):
    np.savez(file := io.BytesIO(), t=TIMES, y=np.array([P, Q]), y_err=np.array([P_ERRORS, Q_ERRORS]))
    assert_allclose(load(file.getvalue(), **({"column": "all"} | options)).errors[0].T, [P_ERRORS, Q_ERRORS])


@pytest.mark.parametrize("header", ["t,sigma_x,sigma_z", "t,P1,sigma_z", "t,P1,σ(z)", "t,GSB,SE", "t,P1,d_P1"])
def test_signals_with_similar_names_stay_signals(load, header):
    data = load(format_csv(header, P, 2 * Q - 1), column="all")
    assert data.n_signals == 2 and data.errors is None


@pytest.mark.parametrize(
    ("signal", "errors", "reason"),
    [(CLEAN, P_ERRORS, "times the signal's scatter"), (P, P - CLEAN, "it has negative values")],
)
def test_errors_that_contradict_the_data_are_neither_weights_nor_signals(load, signal, errors, reason):
    data = load(format_csv("t,P1,error", signal, errors), column="all")
    assert data.signal_names == ("P1",) and data.errors is None
    assert "errors not used: column 3, error" in str(data.provenance[0]) and reason in str(data.provenance[0])


def test_scatter_decides_between_two_error_columns(load):
    data = load(format_csv("t,P1,std,stderr", P, 20 * P_ERRORS, P_ERRORS), column="all")
    assert_allclose([data.values[0], data.errors[0]], [P, P_ERRORS])


def test_errors_of_only_some_signals_are_not_used(load):
    data = load(format_csv("t,a,a_err,b", P, P_ERRORS, Q), column="all")
    assert data.signal_names == ("a", "b") and data.errors is None
    assert "another signal has none" in str(data.provenance[0])


@pytest.mark.parametrize(("header", "signal"), [("", P), ("t,P1,u", P), ("t,x,sigma", CLEAN)])
def test_column_that_may_be_errors_or_a_signal_is_rejected(load, header, signal):
    content = format_csv(header, signal, P_ERRORS)
    with pytest.raises(ValueError, match="error_column=3 if it holds error bars, or error_column='none'"):
        load(content, column="all")
    assert_allclose(load(content, error_column=3).errors[0], P_ERRORS)
    assert load(content, column="all", error_column="none").n_signals == 2


def test_small_population_beside_an_undersampled_signal_is_a_signal(load):
    assert load(format_csv("", np.cos(10 * TIMES), 0.03 + 1e-3 * TIMES), column="all").n_signals == 2


def test_zero_and_missing_errors_are_replaced(load):
    counts = np.random.default_rng(0).poisson(300 * np.exp(-TIMES))
    errors = np.where(np.arange(len(TIMES)) == 5, np.nan, np.sqrt(counts))
    data = load(format_csv("t,counts,error", counts, errors))
    assert_allclose(data.errors[0], np.where(np.isnan(errors), np.nanmax(errors), np.maximum(errors, 1)))
    assert data.provenance[0].replaced_error_count == np.sum(counts == 0) + 1


def test_complex_signal_with_real_errors(load):
    data = load(np.column_stack([TIMES, P + 1j * Q, P_ERRORS]), error_column=3)
    assert_allclose(data.errors[0].T, [P_ERRORS, P_ERRORS])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": ["a", "b"], "error_column": "u"}, "one error_column= for each signal, got 1 for 2"),
        ({"column": "a", "error_column": "a"}, "both as a signal and as error_column="),
        ({"column": "a", "error_column": "b"}, "line 2: the error -0.9.* is negative"),
        ({"column": "a", "error_column": "zero"}, "all the errors in column 5, zero are zero"),
        ({"column": "a", "error_column": "v"}, "no column is called 'v'; choose one with error_column="),
    ],
)
def test_invalid_error_columns_are_rejected(load, options, message):
    with pytest.raises(ValueError, match=message):
        load(format_csv("t,a,b,u,zero", P, -Q, P_ERRORS, 0 * P), **options)


def test_files_read_together_need_errors_in_all_or_none(load, tmp_path):
    load(format_csv("t,y,y_err", P, P_ERRORS), "a.csv")
    load(format_csv("t,y", Q), "b.csv")
    with pytest.raises(ValueError, match="only one has errors"):
        qd.load_trajectories(tmp_path / "*.csv")
    assert len(qd.load_trajectories(tmp_path / "*.csv", column="y", error_column="none")) == 2


@pytest.mark.parametrize("names", [("value",), ("a", "b")])
def test_written_forecast_reads_back_whole(tmp_path, names):
    times = np.append(np.geomspace(0.01, 10, 60), 10 + np.arange(1, 21) / 3)
    shape = 1, len(times), len(names)
    errors = np.where(times[:, None] <= 10, np.full(shape, 0.01), np.nan)
    values = np.exp(-times[:, None]) + np.nan_to_num(errors) * np.random.default_rng(0).normal(size=shape)
    values[0, 7, 0] = np.nan
    fields = {"given_until": np.array([10]), "diverged": np.array([False]), "lower": values - 1, "upper": values + 1}
    write_forecast(tmp_path / "out.csv", qd.Forecast(times, values, errors=errors, signal_names=names, **fields))
    data = qd.load_trajectories(tmp_path / "out.csv", column=names)
    assert_allclose(data.times, times, rtol=1e-13)
    assert_allclose(data.signals, values, rtol=0)
    assert_allclose(np.atleast_3d(data.errors)[:, :60], errors[:, :60], rtol=0)


def test_command_takes_error_column_and_t_min(tmp_path):
    (tmp_path / "run.csv").write_text(format_csv("t,P1,u", P, P_ERRORS))
    options = ["--error-column", "u", "--t-min", "5", "--t-max", "12", "--model", "last"]
    result = CliRunner().invoke(main, ["forecast", str(tmp_path / "run.csv"), *options])
    assert "weights from the errors in column 3, u" in result.stderr
    header, first_row, *_ = (line.split(",") for line in result.stdout.splitlines())
    assert header == ["t", "value", "lower", "upper", "value_error"]
    assert [float(first_row[index]) for index in (0, 1, 4)] == pytest.approx([TIMES[40], P[40], P_ERRORS[40]])
