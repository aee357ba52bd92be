import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from qdlib.cli import main
from qdlib.io.steady_state_files import read_steady_state

TIMES = np.linspace(0, 12, 61)
STATE = np.array([[0.3, 0.1 - 0.2j], [0.1 + 0.2j, 0.7]])


def compute_population(times):
    return 0.5 + 0.4 * np.exp(-times / 8) * np.cos(2 * times)


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noisy = compute_population(TIMES) + 0.003 * np.random.default_rng(0).normal(size=61)
    table = pd.DataFrame({"t": TIMES, "P1": noisy, "P1_err": 0.003})
    table.drop(index=[7, 8, 9, 30, 50]).to_csv("ramsey.csv", index=False)
    table.drop(index=range(1, 61, 4)).to_csv("gaps.csv", columns=["t", "P1"], index=False)

    def run_command(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run_command


def test_forecast_of_measured_data_takes_a_step_and_a_steady_state(run_command):
    result = run_command("forecast ramsey.csv --until 8 --t-max 100 --output-dt 0.1 --steady-state 0.5")
    table = pd.read_csv(io.StringIO(result.stdout)).query("t > 8")
    assert table["t"].to_numpy() == pytest.approx(np.arange(81, 1001) / 10)
    assert table["value"].iloc[-1] == pytest.approx(0.5, abs=1e-4)
    assert "inside the band, allowing for its error bars" in result.stderr


def test_the_noise_of_held_out_rows_is_estimated_across_gaps(run_command):
    summary = run_command("forecast gaps.csv --until 8 --t-max 12").stderr
    assert float(summary.rpartition("allowing for noise of")[2]) == pytest.approx(0.003, rel=0.5)


def test_a_coarse_output_step_still_gives_the_forecast(run_command):
    result = run_command("forecast ramsey.csv --until 6 --t-max 20 --output-dt 1.7")
    assert "not scored" in result.stderr and result.stdout.splitlines()[-1].startswith("19.4,")


def test_spectrum_prints_peaks_and_writes_tables_and_a_plot(run_command):
    result = run_command("spectrum ramsey.csv --frequencies 1 3 --points 5 --out s.csv --peaks p.csv --plot s.png")
    assert result.stdout.split()[:6] == ["signal", "position", "width", "weight", "phase", "P1"]
    peak = pd.read_csv("p.csv").iloc[0]
    assert peak[["position", "width", "weight"]].tolist() == pytest.approx([2, 0.25, 0.2], abs=0.01)
    table = pd.read_csv("s.csv", index_col="frequency")
    assert table.index.tolist() == [1, 1.5, 2, 2.5, 3] and table["lower"][2] < 1.6 < table["upper"][2] < 1.7
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


def test_spectrum_of_several_signals_reports_undamped_lines(run_command):
    np.savetxt("two.dat", np.column_stack([TIMES, np.cos(TIMES), 2 * np.cos(TIMES)]), header="t a b")
    assert "width at 1 cannot be told from 0" in run_command("spectrum two.dat --column all").stderr
    assert "cannot be told" not in run_command("spectrum two.dat --column all --broadening 0.1 --out s.csv").stderr
    table = pd.read_csv("s.csv")
    assert list(table) == ["frequency", "a", "a_lower", "a_upper", "b", "b_lower", "b_upper"]
    assert table["a"].max() == pytest.approx(5, rel=0.01) and table["b"].max() == pytest.approx(10, rel=0.01)


def test_convergence_prints_a_table_and_a_conclusion(run_command):
    np.savetxt("clean.dat", np.column_stack([TIMES, compute_population(TIMES)]), "%.8f")
    lines = run_command("convergence clean.dat --t-max 24 --out c.csv --plot c.svg").stdout.splitlines()
    assert lines[0].split()[:2] == ["until", "backtest"] and lines[-1].startswith("Converged: ")
    last_row = pd.read_csv("c.csv").iloc[-1]
    assert last_row[["final_value", "slowest_rate"]].tolist() == pytest.approx([compute_population(24), 1 / 8])
    assert "<svg" in Path("c.svg").read_text()


def test_a_density_matrix_is_read_from_a_file(run_command):
    transient = np.exp(-TIMES / 30)[:, None, None] * (np.diag([1, 0]) - STATE)
    np.savez("run.npz", t=TIMES, rho=STATE + transient)
    np.save("thermal.npy", STATE)
    run_command("modes run.npz --column all --steady-state thermal.npy --steady-state-error 1e-3 --out modes.csv")
    assert pd.read_csv("modes.csv").query("mode == 'level'")["amplitude"].tolist() == pytest.approx(
        [0.3, 0.7, 0.1, -0.2]
    )
    np.savetxt("thermal.txt", STATE, header="the thermal state")
    Path("thermal.csv").write_text("0.3, 0.1 - 0.2im\n0.1 + 0.2im, 0.7\n")
    for name in "thermal.txt", "thermal.csv":
        assert read_steady_state(name) == pytest.approx(STATE)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("modes ramsey.csv --steady-state half", 1, "--steady-state must be numbers"),
        ("modes ramsey.csv --steady-state 0.5,0.5", 1, "--steady-state for 1 real signal"),
        ("modes ramsey.csv --steady-state nan", 1, "finite"),
        ("modes ramsey.csv --steady-state gaps.csv", 1, "must hold only a row of numbers"),
        ("modes ramsey.csv --steady-state pickled.npy", 1, "must hold only a row of numbers"),
        ("modes ramsey.csv --steady-state level.txt --out level.txt", 1, "already an input"),
        ("spectrum ramsey.csv --steady-state-error 0.1", 1, "--steady-state-error needs --steady-state"),
        ("spectrum ramsey.csv --out new.csv --peaks new.csv", 1, "already an input"),
        ("spectrum ramsey.csv --broadening -1", 1, "--broadening must be"),
        ("spectrum ramsey.csv --frequencies 3 1", 2, "LOW < HIGH"),
        ("spectrum ramsey.csv --points 9", 2, "needs --frequencies"),
        ("spectrum *.csv", 1, "spectrum takes one"),
        ("convergence ramsey.csv --t-max 5", 1, "--t-max must be"),
        ("convergence ramsey.csv --t-max 50 --tolerance 0", 1, "--tolerance must be"),
        ("forecast ramsey.csv --t-max 50 --output-dt 0", 2, "--output-dt"),
        ("forecast ramsey.csv --t-max 50 --output-dt 1 --model last", 1, "--output-dt is for the default forecaster"),
        ("forecast ramsey.csv --t-max 50 --steady-state 0 --model last", 1, "--steady-state is for the default"),
    ],
)
def test_invalid_options_are_named(run_command, line, status, message):
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    Path("level.txt").write_text("0.5")
    assert message in run_command(line, status).stderr.splitlines()[-1]
    assert not Path("new.csv").exists()
