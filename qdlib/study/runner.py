"""Gets the results of tasks: from a directory of results if they are stored, and otherwise by running them."""

import os
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Self

from ..io.paths import check_writable_directory, expand_path
from ..progress import create_progress_bar
from .results import Result, Status
from .store import PublishedResults, ResultCache
from .tasks import Task

DEFAULT_RESULTS_DIRECTORY = "qdlib-results"
BOOK_RESULTS_DIRECTORY = Path(__file__).resolve().parents[2] / "book" / "results"  # present in a checkout


def _open_store(directory: str | os.PathLike) -> ResultCache:
    path = expand_path(directory)
    return PublishedResults(path) if path.resolve() == BOOK_RESULTS_DIRECTORY else ResultCache(path)


def _relabel_result(result: Result, task: Task) -> Result:
    """Tasks with the same key share a result, but each has its own label and case name."""
    return replace(result, label=task.description.label, case=task.description.case)


class Runner:
    """Runs tasks in parallel, stores their results, and reuses stored ones. Use it in a ``with`` block.

    Parameters
    ----------
    folder : str, path or None, default "qdlib-results"
        The directory in which results are stored and looked up. None stores nothing.
    recompute : bool, default False
        Whether to run tasks that have a stored result.
    stored : bool, default True
        Whether to reuse the book's published results too, which a checkout has.
    workers : int, optional
        The number of local processes; by default one for each core, as far as memory allows.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers replace the local processes.
    progress : bool, default True
        Whether to show progress bars.

    Attributes
    ----------
    computed, reused : dict of str to Result
        The results that were run, and those that were read from a directory, by the key of their task.
    """

    def __init__(
        self,
        folder: str | os.PathLike | None = DEFAULT_RESULTS_DIRECTORY,
        *,
        recompute: bool = False,
        stored: bool = True,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool = True,
    ) -> None:
        from .workers import ClusterWorkers, LocalWorkers

        self.published = PublishedResults(BOOK_RESULTS_DIRECTORY) if stored else None
        self.store = None if folder is None else _open_store(folder)
        self.recompute = recompute
        self.progress = progress
        self.computed: dict[str, Result] = {}
        self.reused: dict[str, Result] = {}
        self._workers = ClusterWorkers(scheduler) if scheduler else LocalWorkers(workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.close()

    def find_result(self, task: Task) -> Result | None:
        """Return the result of `task`, or None if `run` would have to compute it."""
        if task.incompatibility_reason is not None:
            return task.make_error_result(task.incompatibility_reason, Status.INCOMPATIBLE)
        result = self.computed.get(task.key) or self._read_stored_result(task)
        return None if result is None else _relabel_result(result, task)

    def _read_stored_result(self, task: Task) -> Result | None:
        if self.recompute:
            return None
        # The published timings are not this machine's.
        stores = [self.store] if task.timed else [self.store, self.published]
        for store in stores:
            if store and (result := store.get(task)):
                self.reused[task.key] = result
                return result
        return None

    def run(self, tasks: Sequence[Task], label: str | None = "Running", *, alone: bool = False) -> list[Result]:
        """Get the result of each task, and run those that have none yet.

        Parameters
        ----------
        tasks : sequence of Task
            Tasks with the same inputs run once.
        label : str or None, default "Running"
            The title of the progress bar. None hides the bar.
        alone : bool, default False
            Whether to run the tasks one at a time on all of this machine's cores, as timings need.

        Returns
        -------
        list of Result
            In the order of `tasks`. A task that fails gives a result with an ``error``, and stops no other.
        """
        results = [self.find_result(task) for task in tasks]
        missing = {task.key: task for task, result in zip(tasks, results, strict=True) if result is None}
        if missing:
            self._compute_results(list(missing.values()), label, alone)
        return [
            result or _relabel_result(self.computed[task.key], task)
            for task, result in zip(tasks, results, strict=True)
        ]

    def _compute_results(self, tasks: list[Task], label: str | None, alone: bool) -> None:
        from .workers import LocalWorkers

        if self.store:  # fail before the work, not after
            self.store.directory.mkdir(parents=True, exist_ok=True)
            check_writable_directory(self.store.directory)
        show_progress = self.progress and bool(label)
        with closing(LocalWorkers(alone=True)) if alone else nullcontext(self._workers) as workers:
            completed = create_progress_bar(
                workers.run(tasks), label or "", show_progress, total=len(tasks), unit="task", smoothing=0
            )
            for task, result in completed:
                self.computed[task.key] = result
                if self.store:
                    self.store.put(task, result)
