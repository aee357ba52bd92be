import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import qdlib as qd
from qdlib.study.paper import choose_problems
from qdlib.study.runner import Runner
from qdlib.study.study import Study
from qdlib.study.tables import format_comparison_table
from qdlib.study.tasks import Task

STUDY_COMMAND = [str(Path(sys.executable).with_name("qdlib")), "study", "--case", "both"]
STUDY_COMMAND += ["--model", "last", "--model", "krr-l", "--model", "direct"]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_stored_values(directory, key="scores"):
    return {path.name: json.loads(path.read_text())[key] for path in directory.glob("*.json")}


def start_study(directory, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*STUDY_COMMAND, "--out", directory], start_new_session=True, **pipes, **options)


def wait_for_success(process):
    error = process.communicate(timeout=300)[1]
    assert process.returncode == 0, error


@pytest.fixture(scope="module")
def reference_scores(tmp_path_factory):
    """The scores of a study that is not interrupted."""
    directory = tmp_path_factory.mktemp("reference")
    wait_for_success(start_study(directory))
    assert len(read_stored_values(directory)) == 6
    return read_stored_values(directory)


@pytest.mark.parametrize("stop", [lambda pid: os.kill(pid, signal.SIGKILL), lambda pid: os.killpg(pid, signal.SIGINT)])
def test_a_stopped_study_resumes(stop, tmp_path, reference_scores):
    process = start_study(tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    wait_until(lambda: read_stored_values(tmp_path))
    children = psutil.Process(process.pid).children()
    stop(process.pid)
    assert process.wait(60) != 0
    wait_until(lambda: all(not child.is_running() or child.status() == "zombie" for child in children), 30)
    durations_before = read_stored_values(tmp_path, "seconds")
    assert 0 < len(durations_before) < 6
    wait_for_success(start_study(tmp_path))
    assert (
        read_stored_values(tmp_path) == reference_scores
        and durations_before.items() <= read_stored_values(tmp_path, "seconds").items()
    )


def test_a_full_disk_leaves_no_corrupt_file(tmp_path, reference_scores):
    process = start_study(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
    error = process.communicate(timeout=300)[1]
    assert process.returncode == 1 and "File too large" in error and "Traceback" not in error
    assert not list(tmp_path.glob(".*"))
    wait_for_success(start_study(tmp_path))
    assert read_stored_values(tmp_path) == reference_scores


@pytest.mark.slow
def test_two_studies_share_a_directory(tmp_path, reference_scores):
    for process in [start_study(tmp_path), start_study(tmp_path)]:
        wait_for_success(process)
    assert read_stored_values(tmp_path) == reference_scores
    assert [np.load(path)["forecast"].shape for path in tmp_path.glob("*.npz")] == [(50, 201)] * 6


def make_regressor(on_fit):
    """A model that repeats the last value, and calls `on_fit` in its worker."""

    class LastValueRegressor:
        def fit(self, windows, targets):
            on_fit()

        def predict(self, windows):
            return windows[:, -1]

    return qd.from_regressor(LastValueRegressor())


@pytest.fixture(scope="module")
def problem(small):
    return qd.Problem(small[:10], small[10:], history=4)


def test_failures_are_recorded_and_stop_no_other_task(problem, tmp_path):
    models = {"slow": make_regressor(lambda: time.sleep(0.5)), "crashes": make_regressor(lambda: os._exit(1))}
    models |= {"raises": make_regressor(lambda: 1 / 0), "fine": "last"}
    table = qd.compare(models, problem, folder=tmp_path, workers=2).set_index("label")
    assert "died" in table["error"]["crashes"] and table["mae"]["slow"] == pytest.approx(table["mae"]["fine"])
    assert "failed: ZeroDivisionError" in format_comparison_table(table["result"]).to_string()
    stored = qd.load_results(tmp_path).set_index("label")
    assert len(stored) == 4 and "in fit\n" in stored["traceback"]["raises"]
    assert list(stored["status"][list(models)]) == ["succeeded", "failed", "failed", "succeeded"]


def test_a_worker_with_other_code_rejects_the_task(problem):
    task = Task("last", problem)
    task.description = replace(task.description, source_hash="0")
    assert "other qdlib code" in task.execute().error


@pytest.mark.slow
def test_a_cluster_worker_that_fills_its_memory_is_restarted(problem, tmp_path):
    from distributed import LocalCluster

    def leak_memory():
        sys.__dict__.setdefault("leaked", []).append(np.ones(40 * 2**20 // 8))
        (tmp_path / str(os.getpid())).touch()
        time.sleep(0.3)

    options = {"threads_per_worker": 1, "memory_limit": "600MiB", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, **options) as cluster:
        watchdog = threading.Timer(120, os.kill, (os.getpid(), signal.SIGINT))  # a paused worker would hang the test
        watchdog.start()
        table = qd.compare(
            [make_regressor(leak_memory)] * 14, problem, scheduler=cluster.scheduler_address, folder=None
        )
        watchdog.cancel()
    assert table["error"].isna().all() and len(list(tmp_path.iterdir())) > 1


@pytest.mark.slow
def test_a_cluster_survives_the_loss_of_a_worker(tmp_path):
    from distributed import Client, LocalCluster

    tasks = [Task("direct", *choose_problems(["symmetric"], n_train)) for n_train in range(20, 26)]
    worker_command = [
        str(Path(sys.executable).with_name("dask")),
        "worker",
        "--nthreads=1",
        "--no-nanny",
        "--no-dashboard",
    ]
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        address = cluster.scheduler_address
        worker_directory = tmp_path / "workers"
        worker_directory.mkdir()
        workers = [
            subprocess.Popen([*worker_command, "--host=127.0.0.1", address], cwd=worker_directory) for _ in range(2)
        ]
        try:
            client.wait_for_workers(2, timeout=120)

            def kill_busy_worker():
                wait_until(lambda: all(client.processing().values()))
                workers[0].kill()

            kill_thread = threading.Thread(target=kill_busy_worker)
            kill_thread.start()
            with Runner(tmp_path / "results", stored=False, scheduler=address) as runner:
                results = runner.run(tasks)
            kill_thread.join()
            assert workers[0].wait(10) == -signal.SIGKILL
        finally:
            for worker in workers:
                worker.kill()
    assert [result.n_train for result in results if result.succeeded] == list(range(20, 26))
    assert len(read_stored_values(tmp_path / "results")) == 6 and not list(worker_directory.glob("**/*.json"))


@pytest.fixture
def cluster(tmp_path_factory):
    """The process and the address of a scheduler on the loopback interface, which has one worker."""
    directory = tmp_path_factory.mktemp("cluster")
    scheduler_file = directory / "scheduler.json"
    dask = str(Path(sys.executable).with_name("dask"))
    options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    options += [f"--scheduler-file={scheduler_file}"]
    scheduler = subprocess.Popen([dask, "scheduler", "--port=0", *options], cwd=directory)
    worker = subprocess.Popen([dask, "worker", "--nthreads=1", "--no-nanny", *options], cwd=directory)
    try:
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        yield scheduler, json.loads(scheduler_file.read_text())["address"]
    finally:
        for process in scheduler, worker:
            process.kill()
            process.wait()


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGTERM], ids=["crash", "shutdown"])
@pytest.mark.slow
def test_a_lost_scheduler_gives_one_line_and_keeps_finished_results(cluster, stop_signal, tmp_path):
    scheduler, address = cluster
    command = [*STUDY_COMMAND[:2], "--model=last", "--model=cgru", "--epochs=1000", f"--out={tmp_path}"]
    process = subprocess.Popen([*command, f"--scheduler={address}"], stderr=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: read_stored_values(tmp_path))
        scheduler.send_signal(stop_signal)
        stderr = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    messages = [line for line in stderr.splitlines() if line and not line.startswith("Models:")]  # the progress bar
    assert process.returncode == 1
    assert messages == [
        f"Error: lost the connection to the Dask scheduler at {address} (unfinished tasks: 1); "
        "a rerun resumes from the stored results"
    ]
    with Study("quick", folder=tmp_path) as study:
        (result,) = study.comparison(["last"])
    assert result.succeeded and not study.computed


def test_a_scheduler_lost_between_runs_raises_a_connection_error(cluster, problem):
    scheduler, address = cluster
    with Runner(None, scheduler=address) as runner:
        (result,) = runner.run([Task("last", problem)])
        scheduler.kill()
        scheduler.wait()
        for _ in range(2):  # before and after the client has noticed
            with pytest.raises(ConnectionError, match="lost the connection to the Dask scheduler"):
                runner.run([Task("direct", problem)])
        assert runner.run([Task("last", problem)])[0].scores == result.scores
