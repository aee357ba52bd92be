"""The origin of a result: the hash of qdlib's sources, the hardware and the package versions."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ..io.result_file import compute_digest

RECORDED_PACKAGES = ("qdlib", "numpy", "scipy", "keras", "tensorflow", "tensorflow-cpu")


def _hash_sources() -> str:
    paths = sorted(Path(__file__).parents[1].glob("**/*.py"))
    return compute_digest(b"".join(path.read_bytes() for path in paths))


# Computed on import, because later edits to the files do not change the code that is running.
SOURCE_HASH = _hash_sources()


@cache
def get_environment() -> dict[str, Any]:
    """Return the hardware and the package versions of this process."""
    import cpuinfo
    import psutil

    versions = {name: package.version for name in RECORDED_PACKAGES for package in metadata.distributions(name=name)}
    return {
        "processor": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
        "packages": versions,
    }
