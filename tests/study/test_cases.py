"""The study on the FMO data set, and the further seeds."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import qdlib as qd
from qdlib.cli import main
from qdlib.study.paper import choose_problems
from qdlib.study.store import PublishedResults
from qdlib.study.study import Study
from qdlib.study.tasks import Task
from qdlib.study.workers import LocalWorkers


@pytest.fixture
def requested_tasks(monkeypatch):
    """The descriptions of the tasks that reach the workers, which run none of them."""
    descriptions = []

    def record_tasks(self, tasks):
        descriptions.extend(task.description for task in tasks)
        return [(task, task.make_error_result("not run")) for task in tasks]

    monkeypatch.setattr(LocalWorkers, "run", record_tasks)
    return descriptions


def test_the_command_stores_and_reuses_fmo_results(tmp_path):
    command = ["study", "--case", "fmo", "--model", "last", "--model", "direct", "--workers", "1", "--out", tmp_path]
    for task_count in 2, 0:
        assert f"Computed {task_count} tasks" in CliRunner().invoke(main, command, catch_exceptions=False).stderr
    table = qd.load_results(tmp_path).set_index("label")
    assert table[["case", "n_train", "history", "count"]].drop_duplicates().values.tolist() == [["fmo", 50, 0.2, 50]]
    values = qd.load_dataset("fmo")[1].values
    assert table["mae"]["last"] == pytest.approx(np.abs(values[:, 41:] - values[:, 40:41]).mean())
    assert table["mae"]["direct"] < table["mae"]["last"] / 10


def test_histories_and_timings_follow_the_case(requested_tasks):
    with Study("quick", case="fmo", folder=None, progress=False) as study:
        study.histories()
        study.timing(["last"])
    assert {task.case for task in requested_tasks} == {"fmo"}
    assert {task.settings["window"] for task in requested_tasks if task.model == "direct"} == {11, 21, 31, 41}


@pytest.mark.parametrize("arguments", [{"observable": "sx"}, {"epsilon": [1]}, {"lam": [0.1]}])
def test_spin_boson_parameters_are_rejected_for_fmo(arguments):
    with pytest.raises(ValueError, match="not to 'fmo'"):
        choose_problems(["fmo"], **arguments)


@pytest.mark.parametrize(
    ("options", "expected_seeds"), [({}, range(10)), ({"seeds": [4]}, [4]), ({"all_seeds": False}, [])]
)
def test_repeats_compute_the_planned_seeds(requested_tasks, options, expected_seeds):
    with Study(case="fmo", data={"n_train": 2}, folder=None, progress=False, **options) as study:
        study.repeats()
    assert Counter(task.settings["seed"] for task in requested_tasks) == dict.fromkeys(expected_seeds, 9)


def test_the_transformer_runs_once_in_each_case(requested_tasks):
    with Study(case="all", data={"n_train": 2}, folder=None, progress=False) as study:
        study.run_parts(["transformer"])
    runs = [(task.model, task.case, task.settings["seed"]) for task in requested_tasks]
    assert runs == [("transformer", case, 0) for case in ("symmetric", "asymmetric", "fmo")]


def test_published_results_keep_every_error_and_the_first_forecast(tmp_path):
    train, test = qd.load_dataset("fmo")
    problem = qd.Problem(train[::20], test[:2], 0.2)
    first_task, second_task = (Task("direct", problem, {"seed": seed}) for seed in (0, 1))
    result = first_task.execute()
    store = PublishedResults(tmp_path)
    store.put(first_task, result)
    store.put(second_task, replace(result, settings=second_task.description.settings))
    assert store.get(first_task).forecast.values == pytest.approx(result.forecast.values, abs=1e-7)
    np.testing.assert_array_equal(store.get(second_task).arrays["per_trajectory"], result.arrays["per_trajectory"])
    with pytest.raises(ValueError, match="has no forecast"):
        _ = store.get(second_task).forecast
