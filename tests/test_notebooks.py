import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import numpy as np
import papermill
import pytest

import qdlib as qd
from tools.refresh_notebooks import build_readme_block

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
GUIDES = ["guide", "spectrum", "own_data", "forecasting", "training", "api"]
SHORT_TRAINING = {"epochs": 1, "window_fraction": 0.02}
# For each notebook, changed parameters and patterns. Each pattern captures a computed result, never an echoed
# parameter, which those changes must alter. The chapter `beyond` only plots its result, and has a test of its own.
PARAMETER_CASES = {
    "architectures": ({"units": 7}, [r"Ours has (\S+) parameters"]),
    "claims": ({"margin": 5}, [r"\| FFNN converges within 10 epochs +\| \*\*(.*?)\*\*"]),
    "combined": ({"units": 3}, [r"then hand (\d+) numbers"]),
    "comparison": (
        {"profile": "quick", "models": "ffnn,krr-l", "epochs": 1, "seed": 4, "timing": "true"},
        [r"\| ffnn +\| (\S+)", r"\| krr-l +\| (\S+)"],
    ),
    "contest": ({"margin": 5}, [r"(\d+) are within a factor"]),
    "convolution": ({"kernel_size": 5, "stride": 2, "padding": 1}, [r"into (\d+) numbers", r"only (\d+) parameters"]),
    "data": ({"lam": 0.8, "window": 21}, [r"\| 1e-05 +\| \d+ +\| (\d+)", r"give (\S+) training examples"]),
    "grid_search": ({"families": "cgru", "budget": 100_000} | SHORT_TRAINING, [r"\| cgru .*\| 235, (\d+).*% "]),
    "index": ({"case": "symmetric"}, [r"the best network errs by (.*?) times"]),
    "kernels": (
        {"model": "krr-m2", "case": "asymmetric", "n_train": 20, "rank": 200},
        [r"validation trajectories is (\S+),", r"one recurrence for all systems, has (\S+)"],
    ),
    "learning_curves": (
        {"profile": "quick", "models": "ffnn", "epochs": 3, "rates": "1e-4", "noise": 1e-3},
        [r"\| ffnn +\| 1e-04 +\| (\S+)"],
    ),
    "measurement": ({"shots": 50, "noise": 3e-3}, [r"history alone +\| (.*?) +\|", r"\(rad/µs\) +\| (.*?) +\|"]),
    "own_model": (
        {"epsilon": 1.5, "n_systems": 16, "epochs": 1, "steps": 3},
        [r"\| prony +\| (\S+)", r"The swarm tried (\d+) settings"],
    ),
    "parameter_counts": ({"window": 61}, [r"\| ffnn +\| 754, 646 +\| (\S+)"]),
    "recurrent": ({"units": 4, "length": 30}, [r"\| GRU +\| (\S+)"]),
    "states": ({"history": 250, "kelvin": 200}, [r"\| the whole state +\| (\S+)", r"population gives (\S+) fs"]),
    "swarm": (
        {"steps": 2, "particles": 2, "repeats": 1, "history": 2, "n_train": 20} | SHORT_TRAINING,
        [r"met (\d+) different networks", r"a validation MSE of (\S+),"],
    ),
    "your_data": ({"t_max": 9, "out": "long.csv"}, [r"the forecast is (\S+),"]),
}


def collect_markdown(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return "\n".join(output.data["text/markdown"] for output in outputs if "text/markdown" in output.get("data", {}))


def extract_results(notebook, patterns):
    """The text that each of `patterns` captures at its first match in the outputs of `notebook`."""
    markdown = collect_markdown(notebook)
    matches = {pattern: re.search(pattern, markdown) for pattern in patterns}
    assert all(matches.values()), matches
    return [match[1] for match in matches.values()]


def read_stored_notebook(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)


def execute_notebook(name, directory, parameters):
    return papermill.execute_notebook(
        ROOT / "notebooks" / f"{name}.ipynb", directory / "out.ipynb", parameters, cwd=directory
    )


@pytest.mark.parametrize("source", sorted((ROOT / "notebooks").glob("*.py")), ids=lambda path: path.stem)
def test_each_notebook_is_its_source_executed(source):
    executed = nbformat.read(source.with_suffix(".ipynb"), 4)
    source_cells, executed_cells = (
        [(cell.cell_type, cell.source, cell.metadata.get("tags")) for cell in notebook.cells]
        for notebook in (jupytext.read(source), executed)
    )
    assert source_cells == executed_cells
    code = [cell for cell in executed.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert "parameters" in code[0].metadata.tags
    assert not [output for cell in code for output in cell.outputs if output.get("name") == "stderr"]


@pytest.mark.parametrize("start_directory", ["", "notebooks"])
def test_jupyter_opens_each_notebook_and_saves_its_source(start_directory, tmp_path):
    directory = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    jupyter = jupytext.TextFileContentsManager(root_dir=str(tmp_path / start_directory))
    for source in directory.glob("*.py"):
        os.utime(source, (0, 0))  # `make notebooks` leaves it older than the executed notebook
        before = source.read_text(encoding="utf-8")
        path = source.with_suffix(".ipynb").relative_to(jupyter.root_dir)
        model = jupyter.get(path.as_posix())
        assert collect_markdown(model["content"])
        model["content"].cells[0].source += " Edited."
        jupyter.save(model, path.as_posix())
        after = source.read_text(encoding="utf-8")
        assert after != before == after.replace(" Edited.", "")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"epoch": 2}, "unknown parameter 'epoch'.*epochs"), ({"epochs": "many"}, "parameter 'epochs'.*integer")],
)
def test_an_invalid_parameter_fails_the_run(parameters, message, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match=message):
        execute_notebook("comparison", tmp_path, parameters)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_papermill_lists_every_parameter(path):
    cell = next(cell for cell in nbformat.read(path, 4).cells if "parameters" in cell.metadata.get("tags", []))
    assert list(papermill.inspect_notebook(str(path))) == re.findall(r"(?m)^(\w+):", cell.source)


def compute_last_value_mae(data, window):
    return np.abs(data.values[:, window:] - data.values[:, window - 1 : window]).mean()


@pytest.mark.slow
def test_the_comparison_computes_with_the_requested_history_noise_and_size(tmp_path):
    parameters = {"profile": "quick", "models": "krr-l,cnn", "history": 2, "noise": 0.1, "n_train": 7}
    assert "does not fit" in collect_markdown(execute_notebook("comparison", tmp_path, parameters))
    table = qd.load_results(tmp_path / "qdlib-results").set_index("model")
    test = qd.paper_data("symmetric")[1]
    history = test.until(2).with_noise(0.1)
    assert table["mae"]["last"] == pytest.approx(np.abs(test.values[:, 21:] - history.values[:, -1:]).mean())
    assert table["result"]["krr-l"].report["n_windows"] == 7 * (201 - 21)


@pytest.mark.parametrize("source", ["simulated", pytest.param("files", marks=pytest.mark.slow)])
def test_the_comparison_computes_on_the_requested_data(source, tmp_path):
    data = qd.simulate(
        [qd.SpinBoson(epsilon=2, lam=lam, gamma=3, beta=0.5) for lam in (0.1, 0.2, 0.3)], observable="sx"
    )
    for number, values in enumerate(data.values):
        np.savetxt(tmp_path / f"my run {number}.dat", np.column_stack([data.times, values]))
    simulated = {"observable": "sx", "epsilon": 2, "lam": "0.1,0.2,0.3", "gamma": 3, "beta": 0.5}
    execute_notebook(
        "comparison", tmp_path, {"models": "last"} | ({"files": "my run *.dat"} if source == "files" else simulated)
    )
    (mae,) = qd.load_results(tmp_path / "qdlib-results")["mae"]
    assert mae == pytest.approx(compute_last_value_mae(data.split(0.2)[1], 41))


def test_parameters_are_converted():
    import matplotlib

    from qdlib.report.notebook import initialize_notebook

    annotations = {
        "epochs": "int",
        "models": "Optional[list[str]]",
        "flag": "bool",
        "rate": "float",
        "column": "Optional[str]",
    }
    namespace = {"epochs": 1e3, "models": "[a b, c]", "flag": "false", "rate": "1e-4", "column": 3}
    namespace["In"] = [f"{name}: {annotation} = None  # a = b" for name, annotation in annotations.items()]
    with matplotlib.rc_context():
        initialize_notebook(namespace)
    assert [repr(namespace[name]) for name in annotations] == ["1000", "['a b', 'c']", "False", "0.0001", "'3'"]


def test_every_notebook_has_a_parameter_case_that_matches_its_outputs():
    assert {path.stem for path in NOTEBOOKS} == {*PARAMETER_CASES, "beyond"}
    for name, (_, patterns) in PARAMETER_CASES.items():
        extract_results(read_stored_notebook(name), patterns)


@pytest.mark.slow
@pytest.mark.parametrize("name", PARAMETER_CASES)
def test_changed_parameters_change_a_computed_result(name, tmp_path):
    parameters, patterns = PARAMETER_CASES[name]
    default_results = extract_results(read_stored_notebook(name), patterns)
    changed_results = extract_results(execute_notebook(name, tmp_path, parameters), patterns)
    for default, changed in zip(default_results, changed_results, strict=True):
        assert changed != default


@pytest.mark.slow
def test_beyond_computes_on_the_requested_histories_and_case(tmp_path):
    execute_notebook("beyond", tmp_path, {"histories": "1.5,4", "case": "asymmetric"})
    (mae,) = qd.load_results(tmp_path / "qdlib-results").query("model == 'last'")["mae"]
    assert mae == pytest.approx(compute_last_value_mae(qd.paper_data("asymmetric")[1], 16))


@pytest.mark.slow
def test_networks_that_do_not_fit_the_window_are_rows(tmp_path):
    assert "does not fit" in collect_markdown(execute_notebook("parameter_counts", tmp_path, {"window": 21}))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param("book/guide.md", marks=pytest.mark.slow),
        "README.md",
        *(f"book/{name}.md" for name in GUIDES if name != "guide"),
    ],
)
def test_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    """Python and sh blocks run here; bash blocks install things or take long."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    blocks = re.findall(r"(?s)```(python|sh)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, namespace)
        else:
            for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
                subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True)


def test_the_measurement_chapter_quotes_its_own_results():
    notebook = read_stored_notebook("measurement")
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", []))
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    quotes = set(re.findall(r"\*\*([\w. ]+)\*\*", prose)) - {"Exercise."}
    outputs = printed + collect_markdown(notebook)
    assert len(quotes) > 5
    assert not [quote for quote in quotes if not re.search(rf"(?<![\d.]){re.escape(quote)}(?!\d)", outputs)]


@pytest.mark.slow
def test_the_own_data_notebook_takes_measured_data(tmp_path):
    times = np.delete(np.linspace(-2, 15, 86), [20, 21, 50])
    values = 0.5 + 0.4 * (times >= 0) * np.exp(-times / 8) * np.cos(2 * times)
    noisy = values + 0.002 * np.random.default_rng(0).normal(size=len(times))
    np.savetxt(tmp_path / "run.dat", np.column_stack([times, noisy, np.full(len(times), 0.002)]), header="t P width")
    parameters = {"file": "run.dat", "column": "P", "error_column": "width", "t_min": 0, "t_max": 90, "out": "long.csv"}
    parameters |= {"output_dt": 0.5, "steady_state": 0.5, "steady_state_error": 1e-4, "tolerance": 0.25}
    parameters |= {"frequencies": "1,3", "broadening": 0.125, "spectrum_out": "spectrum.csv"}
    assert "the tolerance of 0.25" in collect_markdown(execute_notebook("your_data", tmp_path, parameters))
    forecast = np.genfromtxt(tmp_path / "long.csv", delimiter=",", names=True)
    assert forecast["t"][[0, -2, -1]] == pytest.approx([0, 89.5, 90]) and forecast["value_error"][0] == 0.002
    assert forecast["value"][-1] == pytest.approx(0.5, abs=3e-4)
    spectrum = np.genfromtxt(tmp_path / "spectrum.csv", delimiter=",", names=True)
    assert spectrum[250].tolist()[:2] == pytest.approx((2, 0.2 / 0.25), rel=0.02)


def test_the_readme_shows_the_front_pages_results():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert build_readme_block(read_stored_notebook("index")) in readme


def test_the_reference_lists_what_qd_gives():
    page = (ROOT / "book" / "api.md").read_text(encoding="utf-8")
    public = page.partition("## What the functions give")[0]
    documented_names = re.findall(r"\.\. auto\w+:: ([\w.]+)", public) + re.findall(r"`qd\.([A-Z_]{5,})`", public)
    assert sorted(documented_names) == sorted(qd.__all__) and all(hasattr(qd, name) for name in documented_names)
    rows = re.findall(r"(?m)^\| (`[^|]*) \|[^|\n]*\| ([^|\n]*) \|$", public)
    settings = {name: set(re.findall(r"`(\w+)`", row[1])) for row in rows for name in re.findall("`(.*?)`", row[0])}
    assert settings == {name: set(dict(qd.build_model(name).settings)) for name in qd.MODEL_NAMES}
