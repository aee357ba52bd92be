import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import qdlib as qd
from qdlib.cli import main


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    def run_command(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    run_command("simulate --epsilon 1 --lam 0.3 --gamma 2 --beta 0.5 --out exact.csv")
    return run_command


def test_models_lists_names_and_settings(run_command):
    assert set(qd.MODEL_NAMES) <= set(run_command("models").stdout.split())
    assert "learning_rate" in run_command("models cgru").stdout
    assert "same_system" in run_command("models prony").stdout and "no settings" in run_command("models last").stdout


def test_forecast_writes_csv_plot_and_summary(run_command):
    result = run_command("forecast exact.csv --until 4 --t-max 50 --plot long.png")
    assert result.stdout.startswith("t,value,lower,upper\n")
    t, value, lower, upper = np.loadtxt(io.StringIO(result.stdout), delimiter=",", skiprows=1).T
    assert t == pytest.approx(0.1 * np.arange(501)) and (lower <= value).all() and (value <= upper).all()
    assert value[:201] == pytest.approx(qd.load_trajectories("exact.csv").values[0], abs=1e-4)
    assert "time: column 1, t; signal: column 2, sz" in result.stderr and "MAE against the rest" in result.stderr
    assert Path("long.png").read_bytes().startswith(b"\x89PNG")
    assert run_command("forecast exact.csv --until 4 --t-max 50 --out long.csv").stdout == ""
    assert (qd.load_trajectories("long.csv").values[0] == value).all()


@pytest.mark.parametrize("model", ["krr-m2", "direct", "ffnn --epochs 1 --set sizes=8,8"])
def test_fit_files_of_differing_lengths(run_command, train, model):
    for i, values in enumerate(train[90:135:5].values):
        np.savetxt(f"run{i}.dat", np.column_stack([train.times, values])[: 100 + 5 * i])
    line = f"fit run*.dat --model {model} --window 21 --out mine.qd"
    assert "Forecast MAE on 2 held-out trajectories" in run_command(line).stdout
    before = Path("mine.qd").read_bytes()
    assert "--overwrite" in run_command(f"{line} --seed 1", 1).stderr and Path("mine.qd").read_bytes() == before
    run_command(f"{line} --seed 1 --overwrite")
    assert qd.load_model("mine.qd").settings.seed == 1
    assert len(run_command("forecast run0.dat --model mine.qd --until 2 --t-max 9 --extrapolate").stdout.split()) == 92
    np.savetxt("far.txt", np.column_stack([train.times, 50 + train.values[0]]))
    assert "without --model" in run_command("forecast far.txt --model mine.qd --until 2 --t-max 9", 1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast missing.dat --t-max 9", "missing.dat: no such file"),
        ("forecast . --t-max 9", "directory"),
        ("forecast exact.csv --t-max 9 --out new.csv", "nothing to forecast"),
        ("forecast exact.csv --t-max nan", "finite"),
        ("forecast exact.csv --t-max 30 --column 7", "2 (sz)"),
        ("forecast exact.csv --t-max 30 --out exact.csv", "already an input"),
        ("forecast exact.csv --t-max 30 --out new.csv --plot new.xyz", "xyz"),
        ("forecast exact.csv --t-max 30 --plot new.png --out nowhere/new.csv", "no directory"),
        ("forecast exact.csv --t-max 30 --model exact.csv", "not a readable qdlib model"),
        ("forecast exact.csv --t-max 30 --model cgru", "trained first"),
        ("forecast exact.csv --t-max 30 --plot new.pgf", "pgf"),
        ("forecast exact.csv --t-max 30 --dt 1e308", "dt must be"),
        ("forecast exact.csv --t-max 30 --time 5", "--time"),
        ("forecast exact.csv --t-max 30 --model last --bounds 0 1", "default forecaster"),
        ("forecast exa*.csv --t-max 30 --out exact.csv", "already an input"),
        ("forecast ~/exact.csv --t-max 30 --out exact.csv", "already an input"),
        ("forecast exact.csv --t-max 30 --out ~/exact.csv", "already an input"),
        ("fit exa*.csv --aside 0 --out exact.csv --overwrite", "already an input"),
        ("fit exact.csv --out new.qd --set name=3", "no setting 'name'"),
        ("fit exact.csv --out new.qd", "--aside 0"),
        ("fit exact.csv --out new.qd --window 300", "(--window) needs 301"),
        ("forecast exact.csv --t-max 30 --dt 7", "leave out --dt, or give --time none"),
        ("fit exact.csv --out new.qd --set sigmaa=1", "no setting 'sigmaa'"),
        ("simulate --epsilon 1 --lam -1 --gamma 2 --beta 1", "lam"),
        ("study --model gpt", "unknown model"),
    ],
)
def test_errors_are_one_line_and_write_nothing(run_command, line, message):
    result = run_command(line, 1)
    assert message in result.stderr.splitlines()[-1] and result.stderr.count("Error") == 1 and not result.stdout
    assert [path.name for path in Path().iterdir()] == ["exact.csv"]


def test_a_replaced_file_keeps_its_mode(run_command):
    Path("private.csv").touch(0o600)
    run_command("forecast exact.csv --t-max 21 --model last --out ~/private.csv")
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600 and Path("private.csv").stat().st_size


def test_output_to_a_stream_is_appended(run_command):
    Path("log").write_text("earlier\n")
    line = "forecast exact.csv --t-max 21 --model last --out /dev/stdout"
    with open("log", "a") as log:
        subprocess.run([sys.executable, "-c", "import qdlib.cli; qdlib.cli.main()", *line.split()], stdout=log)
    assert Path("log").read_text().startswith("earlier\nt,value,lower,upper\n0,1.0,,\n")


def test_corrupt_model_file_is_rejected(run_command):
    run_command("fit exact.csv --aside 0 --model krr-l --set ridge=1e-6 --out ~/mine.qd")
    content = Path("mine.qd").read_bytes()
    for position in range(0, len(content), len(content) // 7):
        Path("damaged.qd").write_bytes(content[:position] + content[position + 9 :])
        result = run_command("forecast exact.csv --t-max 30 --model ~/damaged.qd", 1)
        assert "not a readable qdlib model" in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "line",
    [
        "forecast exact.csv --t-max 30 --out mine.png",
        "forecast exact.csv --t-max 30 --plot mine.png",
        "modes exact.csv --out mine.png",
        "simulate --epsilon 1 --lam 0.3 --gamma 2 --beta 0.5 --out mine.png",
        "data --out mine.png",
    ],
)
def test_model_file_is_never_replaced_by_other_output(run_command, line):
    run_command("fit exact.csv --aside 0 --model last --out mine.png")
    before = Path("mine.png").read_bytes()
    assert "is a model file" in run_command(line, 1).stderr and Path("mine.png").read_bytes() == before


@pytest.mark.parametrize(
    "destination",
    [
        "dangling",
        "exact.csv/out",
        "x" * 300,
        pytest.param("/proc/out", marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")),
    ],
    ids=["dangling link", "file as directory", "name too long", "unwritable directory"],
)
@pytest.mark.parametrize("line", ["fit exact.csv --aside 0", "forecast exact.csv --t-max 30", "modes exact.csv"])
def test_destination_is_checked_before_any_work(run_command, line, destination):
    Path("dangling").symlink_to("nowhere/out")
    assert run_command(f"{line} --out {destination}", 1).stderr.startswith("Error: ")


def test_output_on_a_cp1252_console(run_command):
    def run_with_cp1252(line):
        command = [sys.executable, "-c", "import qdlib.cli; qdlib.cli.main()", *line.split()]
        return subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})

    assert "exp(-rate" in run_with_cp1252("modes --help").decode("cp1252")
    assert b"\\" not in run_with_cp1252("models krr-g")
    Path("greek.csv").write_text("t,σx,σz\n0,0,1\n1,0,1\n", encoding="utf-8")
    assert run_with_cp1252("forecast greek.csv --column all --model last --t-max 3").decode().startswith("t,σx,")


def test_assumed_layout_is_printed(run_command):
    t = np.linspace(0, 4, 41)
    kets = np.exp(-1j * np.outer(t, [0, 1])) / np.sqrt(2)
    np.save("rho.npy", np.column_stack([t, (kets[:, :, None] * kets[:, None].conj()).reshape(-1, 4)]))
    line = "forecast rho.npy --column sy --model last --t-max 5"
    assumed = run_command(line)
    assert "assumed row-major, and --layout column-major transposes" in assumed.stderr
    assert parse_csv(assumed.stdout)["value"][:41].to_numpy() == pytest.approx(-np.sin(t))
    transposed = run_command(f"{line} --layout column-major")
    assert parse_csv(transposed.stdout)["value"][:41].to_numpy() == pytest.approx(np.sin(t))


def parse_csv(text):
    return pd.read_csv(io.StringIO(text))


def compute_population(t, start=0.6):
    return 0.4 + start * np.exp(-t / 5) * np.cos(2 * t)


def test_several_signals_and_runs(run_command):
    t, forecast_times = np.linspace(0, 4, 41), np.linspace(0, 10, 101)
    for name, start in ("a.dat", 0.6), ("b.dat", -0.4):
        np.savetxt(
            name,
            np.column_stack([t, compute_population(t, start), 1 - compute_population(t, start)]),
            header="t up @down",
        )
    result = run_command("forecast a.dat --column 3 --column up --t-max 10 --plot both.svg")
    table = parse_csv(result.stdout)
    assert list(table) == ["t", "'@down", "'@down_lower", "'@down_upper", "up", "up_lower", "up_upper"]
    assert table["up"].to_numpy() == pytest.approx(compute_population(forecast_times), abs=1e-6)
    assert "Informative until t = 10, the end" in result.stderr and Path("both.svg").exists()
    assert "--same-system" in run_command("forecast ?.dat --column all --t-max 10", 1).stderr
    table = parse_csv(run_command("forecast a.dat b.dat --column all --t-max 10 --same-system").stdout)
    assert table["up"][table["run"] == 2].to_numpy() == pytest.approx(
        compute_population(forecast_times, -0.4), abs=1e-6
    )


def test_a_complex_signal_and_a_state(run_command):
    t, forecast_times = np.linspace(0, 4, 41), np.linspace(0, 8, 81)
    np.save("correlation.npy", np.exp((2j - 0.3) * t))
    table = parse_csv(run_command("forecast correlation.npy --dt 0.1 --t-max 8").stdout)
    assert table["im_column1"].to_numpy() == pytest.approx(np.exp((2j - 0.3) * forecast_times).imag, abs=1e-6)
    kets = np.exp(-1j * np.outer(t, [0, 1, 3])) / np.sqrt(3)
    np.save("rho.npy", np.column_stack([t, (kets[:, :, None] * kets[:, None].conj()).reshape(-1, 9)]))
    table = parse_csv(run_command("forecast rho.npy --t-max 8").stdout)
    assert table["im_rho13"].to_numpy() == pytest.approx(np.sin(3 * forecast_times) / 3, abs=1e-6)


def test_bounds_limit_the_prediction_interval(run_command):
    t = np.linspace(0, 1, 21)
    np.savetxt("rising.dat", np.column_stack([t, 0.5 + 0.4 * t]), "%.3f")
    table = parse_csv(run_command("forecast rising.dat --t-max 20 --bounds -1 1").stdout)
    assert table["upper"].max() <= 1 and table["lower"].min() >= -1


def test_modes_prints_and_writes_the_table(run_command):
    t = np.linspace(0, 8, 81)
    np.savetxt("dimer.dat", np.column_stack([t, compute_population(t)]), "%.6f")
    output = run_command("modes dimer.dat --out modes.csv").stdout
    assert "±" in output and output.splitlines()[-1].startswith("Unresolved: ")
    table = pd.read_csv("modes.csv", index_col="mode")
    assert table.loc["1", ["rate", "frequency", "amplitude"]].tolist() == pytest.approx([0.2, 2, 0.6], abs=1e-4)
    assert table.loc["level", "amplitude"] == pytest.approx(0.4, abs=1e-4)


def test_fit_several_signals(run_command):
    t = np.linspace(0, 8, 81)
    for i, start in enumerate(np.linspace(0.2, 0.6, 8)):
        np.savetxt(
            f"run{i}.dat",
            np.column_stack([t, compute_population(t, start), compute_population(t + 1, start)]),
            header="t a b",
        )
    assert (
        "Read run0.dat and 7 more"
        in run_command("fit run*.dat --column all --model krr-l --window 11 --out mine.qd").stderr
    )
    table = parse_csv(run_command("forecast run3.dat --column all --model mine.qd --until 1 --t-max 8").stdout)
    assert table["b"].to_numpy() == pytest.approx(np.loadtxt("run3.dat")[:, 2], abs=1e-3)
    assert "2 real signals" in run_command("forecast run3.dat --column a --model mine.qd --until 1 --t-max 8", 1).stderr
