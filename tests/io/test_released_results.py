"""Results that released versions wrote must open whole, and the book's must still be found by their inputs."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qdlib as qd
from qdlib.study.paper import choose_problems
from qdlib.study.runner import BOOK_RESULTS_DIRECTORY
from qdlib.study.store import PublishedResults
from qdlib.study.study import PARTS, Study
from qdlib.study.tasks import Task
from qdlib.study.workers import LocalWorkers

FORMAT_1 = Path(__file__).parent / "fixtures" / "results-1"
FORMAT_2 = Path(__file__).parent / "fixtures" / "results-2"
FILE_ONLY_KEYS = {"has_arrays", "arrays", "checksum"}


@pytest.mark.parametrize("directory", [FORMAT_1, FORMAT_2], ids=lambda path: path.name)
def test_every_stored_entry_and_array_is_loaded(directory):
    paths = sorted(directory.glob("*.json"))
    for path, row in zip(paths, qd.load_results(directory).itertuples(), strict=True):
        record = json.loads(path.read_text().replace('"inf"', "Infinity"))
        for key in record.keys() - FILE_ONLY_KEYS:
            assert row.result[key] == record[key]
        assert row.settings == record["settings"]
        assert row.result.error == record.get("error")
        array_path = path.with_suffix(".npz")
        np.testing.assert_equal(row.result.arrays, dict(np.load(array_path)) if array_path.exists() else {})


def test_format_1_values():
    table = qd.load_results(FORMAT_1).set_index("model")
    assert sorted(table.index) == ["cgru", "direct", "ffnn", "krr-g", "last"]
    for model in "krr-g", "last":
        truth = qd.paper_data(table["case"][model])[1]
        assert qd.score(table["result"][model].forecast, truth).mae == pytest.approx(table["mae"][model])
    assert table["seconds"]["krr-g"] == 15.565773197999988
    assert "direct needs from 3" in table["error"]["direct"]
    assert len(qd.load_results(FORMAT_1, "all")) == 3 + 2 * 5
    assert qd.load_results(FORMAT_1, "noise 1e-3").set_index("model")["mae"]["krr-g"] == np.inf


def test_format_2_values():
    table = qd.load_results(FORMAT_2, "all").set_index(["label", "condition"])
    assert len(table) == 3 + 2 * 2
    assert table["mae"]["linear", "holdout"] == 0.007043917769385418
    assert table["n_parameters"]["linear", "holdout"] == 21
    noisy = table.loc["prony", "noisy"]
    assert list(noisy[["coverage", "width", "n_diverged", "count"]]) == [0.675, 0.7447355466795166, 0, 3]
    assert list(noisy[["data", "code", "n_train", "history"]]) == ["5c88d3d643c3bdb4", "8fcba017136bc5ad", 7, 2]
    forecast = noisy["result"].forecast
    assert forecast.given_until == pytest.approx([2, 2, 2])
    assert (forecast.lower <= forecast.upper).all()


@pytest.mark.parametrize(
    ("model", "settings"), [("direct", {}), ("krr-g", {}), ("cgru", {"recipe": "tuned", "seed": 1})]
)
def test_task_keys_equal_the_released_file_names(model, settings):
    task = Task(model, *choose_problems(["asymmetric"]), settings)
    released_names = PublishedResults(BOOK_RESULTS_DIRECTORY).get(task).settings  # later releases add settings
    description = replace(task.description, settings={name: task.description.settings[name] for name in released_names})
    assert list(BOOK_RESULTS_DIRECTORY.glob(f"{description.compute_key()}*.json"))


def test_the_study_finds_every_published_result(monkeypatch):
    monkeypatch.setattr(LocalWorkers, "run", lambda self, tasks: pytest.fail(f"{tasks[0].key} is not stored"))
    with Study(case="all", folder=None, compute=False, progress=False) as study:
        study.run_parts([part for part in PARTS if part != "timing"])
        timings = study.timing(published=True)
    assert len(study.reused) + len(timings) == len(list(BOOK_RESULTS_DIRECTORY.glob("*.json")))
