import os
import time

import pytest

import qdlib as qd
from qdlib import processes


@pytest.fixture
def always_parallel(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(processes, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(processes, "PROGRESS_DELAY_SECONDS", 0)


def test_short_work_stays_in_this_process_and_is_silent(capsys):
    assert processes.map_in_processes(lambda _: os.getpid(), range(5), "Working") == [os.getpid()] * 5
    assert not capsys.readouterr().err


def test_long_work_runs_in_other_processes_in_order(always_parallel, capsys):
    def identify_process(item):
        time.sleep(0.01)
        return item, os.getpid()

    items, pids = zip(*processes.map_in_processes(identify_process, range(9), "Working"), strict=True)
    assert items == tuple(range(9)) and os.getpid() not in pids[1:]
    assert "Working: 100%" in capsys.readouterr().err


def test_a_parallel_forecast_equals_the_single_ones(always_parallel, small):
    history = small[:4].until(4).with_noise(1e-3)
    batch = qd.forecast(history, 20)
    for row in range(4):
        single = qd.forecast(history[row], 20)
        assert batch.upper[row] == pytest.approx(single.upper[0], abs=1e-8)
        assert batch[row].horizons[0] == single.horizons[0]
