import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from dask.utils import parse_bytes

from qdlib.study import memory
from qdlib.study.workers import TASK_MEMORY_BYTES, compute_max_worker_count

GIB = 2**30
V1_UNLIMITED = 9223372036854771712


@pytest.fixture(autouse=True)
def large_host(tmp_path, monkeypatch):
    """A host with 32 cores and 60 GiB available, outside SLURM, whose cgroup files are in `tmp_path`."""
    monkeypatch.setattr("loky.cpu_count", lambda: 32)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=60 * GIB))
    monkeypatch.setattr("psutil.Process.memory_info", lambda self: SimpleNamespace(rss=GIB // 2))
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    for name in "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE":
        monkeypatch.delenv(name, raising=False)


def write_cgroup(root, version, path, limit_gib, usage_gib=0, page_cache_gib=0):
    if version == 1:
        (root / "membership").write_text("5:cpu,cpuacct:/other\n4:memory:/slurm/job:1/step\n0::/\n")
        directory = root / "memory" / path
        files = {
            "memory.limit_in_bytes": V1_UNLIMITED if limit_gib is None else limit_gib * GIB,
            "memory.usage_in_bytes": usage_gib * GIB,
            "memory.stat": f"inactive_file 0\ntotal_inactive_file {page_cache_gib * GIB}",
        }
    else:
        (root / "membership").write_text("0::/slurm/job:1/step\n")
        directory = root / path
        files = {
            "memory.max": "max" if limit_gib is None else limit_gib * GIB,
            "memory.current": usage_gib * GIB,
            "memory.stat": f"anon 1\ninactive_file {page_cache_gib * GIB}",
        }
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / name).write_text(f"{content}\n")


def test_without_cgroups_the_host_memory_applies():
    assert compute_max_worker_count() == 20


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("cgroups", "expected"),
    [
        pytest.param({"slurm/job:1/step": [None]}, 20, id="unlimited"),
        pytest.param({"slurm/job:1/step": [12]}, 4, id="own limit"),
        pytest.param({"slurm": [30], "slurm/job:1": [9], "slurm/job:1/step": [None]}, 3, id="ancestor's limit"),
        pytest.param({"slurm/job:1": [12, 6], "slurm/job:1/step": [9]}, 2, id="ancestor's usage"),
        pytest.param({"slurm/job:1/step": [12, 11, 8]}, 3, id="page cache"),
        pytest.param({"": [6]}, 2, id="container that mounts its cgroup as the root"),
        pytest.param({"slurm/job:2": [3]}, 20, id="another job"),
        pytest.param({"slurm/job:1/step": [1, 2]}, 1, id="exhausted"),
    ],
)
def test_cgroups_limit_the_worker_count(tmp_path, version, cgroups, expected):
    for path, sizes in cgroups.items():
        write_cgroup(tmp_path, version, path, *sizes)
    assert compute_max_worker_count() == expected


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"SLURM_MEM_PER_NODE": "10240"}, 3),
        ({"SLURM_MEM_PER_CPU": "2048", "SLURM_CPUS_ON_NODE": "8"}, 5),
        ({"SLURM_MEM_PER_NODE": "0"}, 20),
        ({"SLURM_MEM_PER_NODE": "invalid"}, 20),
    ],
)
def test_slurm_limits_the_worker_count(monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert compute_max_worker_count() == expected


def test_the_guides_slurm_script_restarts_a_worker_before_slurm_kills_it():
    guide = (Path(__file__).parents[2] / "book" / "guide.md").read_text("utf-8")
    allocation = int(re.search(r"--mem-per-cpu=(\d+)G", guide)[1]) * GIB
    worker_limit = parse_bytes(re.search(r"dask worker .*--memory-limit (\S+)", guide)[1])
    assert TASK_MEMORY_BYTES <= worker_limit < allocation
