"""The memory that this process and its children may still allocate, within the limits of cgroups and SLURM."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class CgroupLayout(NamedTuple):
    """Where one version of cgroups keeps its memory accounting."""

    mount_directory: str  # relative to CGROUP_ROOT
    limit_file: str
    usage_file: str
    page_cache_keys: tuple[str, ...]  # in memory.stat


CGROUP_V1 = CgroupLayout(
    "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
CGROUP_V2 = CgroupLayout("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def _list_memory_cgroups() -> Iterator[tuple[Path, CgroupLayout]]:
    """Yield the directory of this process's cgroup and of each ancestor, since all their limits apply."""
    try:
        lines = CGROUP_MEMBERSHIP_FILE.read_text().splitlines()
    except OSError:  # not Linux
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        layout = CGROUP_V1 if controllers else CGROUP_V2
        path = PurePosixPath(name.lstrip("/"))
        for ancestor in path, *path.parents:
            yield CGROUP_ROOT / layout.mount_directory / ancestor, layout


def _read_cgroup_headroom(directory: Path, layout: CgroupLayout) -> int | None:
    """Return the bytes left below the limit of the cgroup in `directory`, or None if it has no limit."""
    try:
        limit = int((directory / layout.limit_file).read_text())
    except (OSError, ValueError):  # the limit is "max", or a container hides this level of the hierarchy
        return None
    try:
        usage = int((directory / layout.usage_file).read_text())
        statistics = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
    except (OSError, ValueError):
        return limit
    page_cache = sum(int(statistics.get(key, 0)) for key in layout.page_cache_keys)  # the kernel reclaims it
    return limit - usage + page_cache


def _read_environment_integer(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def _read_slurm_headroom() -> int | None:
    """Return the bytes left of the job's allocation on this node, which SLURM may enforce without cgroups."""
    per_node = _read_environment_integer("SLURM_MEM_PER_NODE")
    per_cpu = _read_environment_integer("SLURM_MEM_PER_CPU")
    mebibytes = per_node or per_cpu * _read_environment_integer("SLURM_CPUS_ON_NODE")
    if not mebibytes:  # no job, or --mem=0, which requests the whole node
        return None
    return mebibytes * 2**20 - psutil.Process().memory_info().rss


def get_available_memory() -> int:
    """Return the bytes available under the tightest of the host's memory, the cgroups and the SLURM allocation."""
    headrooms = [_read_cgroup_headroom(directory, layout) for directory, layout in _list_memory_cgroups()]
    headrooms += [_read_slurm_headroom(), psutil.virtual_memory().available]
    return min(headroom for headroom in headrooms if headroom is not None)
