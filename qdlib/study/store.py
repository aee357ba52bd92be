"""The two kinds of result directory: a user's cache, and the book's published data."""

import platform
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..io.result_file import compute_digest
from ..models.catalogue import MODEL_NAMES
from .provenance import SOURCE_HASH, get_environment
from .results import Result, read_result, write_result
from .tasks import Task, fill_missing_settings, get_default_settings

ERROR_ARRAYS = ("per_trajectory", "per_time")


class ResultCache:
    """A directory whose results are reused only by the code that computed them. Other results stay in it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def _get_path(self, task: Task) -> Path:
        origin = compute_digest([SOURCE_HASH, platform.node(), get_environment()]) if task.timed else SOURCE_HASH
        return self.directory / f"{task.key}-{origin[:8]}.json"

    def get(self, task: Task) -> Result | None:
        """Return the result of `task`. A failed or corrupt result counts as missing, so it is computed again."""
        try:
            result = read_result(self._get_path(task))
        except ValueError:
            return None
        return result if result.succeeded else None

    def put(self, task: Task, result: Result) -> None:
        """Store `result`, unless it is a failure that would replace a success."""
        if result.succeeded or self.get(task) is None:
            write_result(self._get_path(task), result)


def _select_published_arrays(result: Result) -> dict[str, np.ndarray]:
    """Keep every error, but only the forecasts that the book draws, so that the repository stays small."""
    errors = {name: array for name, array in result.arrays.items() if name in ERROR_ARRAYS}
    if not errors or result.settings.get("seed"):
        return errors
    forecast = result.arrays["forecast"]
    if forecast.ndim == 2:
        return result.arrays
    with np.errstate(over="ignore"):  # of a forecast that diverged
        return errors | {"forecast": forecast.astype(np.float32)}


class PublishedResults(ResultCache):
    """A directory whose results are found by their inputs alone, whichever code or machine computed them."""

    @cached_property
    def _paths_by_key(self) -> dict[str, Path]:
        """The keys are recomputed, since adding or removing a model's setting changes them."""
        paths = {}
        for path in sorted(self.directory.glob("*.json")):
            try:
                result = read_result(path, with_arrays=False)
            except ValueError:
                continue
            if result.model in MODEL_NAMES:
                settings = fill_missing_settings(result)
                current_settings = {name: settings[name] for name in get_default_settings(result.model)}
                paths[replace(result, settings=current_settings).compute_key()] = path
        return paths

    def _get_path(self, task: Task) -> Path:
        return self._paths_by_key.get(task.key, self.directory / f"{task.key}.json")

    def put(self, task: Task, result: Result) -> None:
        super().put(task, replace(result, arrays=_select_published_arrays(result)))
