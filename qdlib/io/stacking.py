"""Combining the trajectories of several files on shared times."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..data.trajectories import MAX_VALUES, TIME_TOLERANCE, Trajectories, compute_step_ratio
from ..messages import Argument, Message
from .restarts import find_last_rows, index_distinct_times
from .table import FileError


class LoadedFile(NamedTuple):
    trajectory: Trajectories
    signal_names: list[str]  # as the file gives them; empty if it gives none to compare with another file's
    has_header: bool


def _describe_file(trajectory: Trajectories) -> str:
    return f"{trajectory.names[0]} ({replace(trajectory.provenance[0], layout=None)})"


def _check_same_grid(first: Trajectories, second: Trajectories) -> None:
    has_same_start = abs(first.times[0] - second.times[0]) <= TIME_TOLERANCE * first.dt
    if compute_step_ratio(second.dt, first.dt) != 1 or not has_same_start:
        grids = [
            f"{_describe_file(each)} starts at t = {each.times[0]:g} with step {each.dt:g}" for each in (first, second)
        ]
        raise FileError(f"{grids[0]}, but {grids[1]}; files read together need one time grid")


def _check_same_content(first: Trajectories, second: Trajectories) -> None:
    if (first.kind, first.n_signals) != (second.kind, second.n_signals):
        raise _make_signal_error(first, second)
    if (first.errors is None) != (second.errors is None):
        cause = f"of {_describe_file(first)} and {_describe_file(second)}, only one has errors that give weights"
        advice = Message("name them in both with ", Argument("error_column"), ", or give ")
        raise FileError(Message(f"{cause}; ", advice, Argument("error_column", "none")))


def _check_signal_names(files: list[LoadedFile]) -> None:
    """Raise unless all `files` that name their signals give the same names in the same order."""
    for first, second in pairwise(file for file in files if file.signal_names):
        if first.signal_names != second.signal_names:
            may_be_titles = not (first.has_header and second.has_header)
            advice = ", or give their numbers if these words are a title" if may_be_titles else ""
            raise _make_signal_error(first.trajectory, second.trajectory, advice)


def _make_signal_error(first: Trajectories, second: Trajectories, advice: str = "") -> FileError:
    cause = f"{_describe_file(first)} and {_describe_file(second)} differ in their signals"
    rule = "files read together need the same ones in the same order, so name them with "
    return FileError(Message(f"{cause}; {rule}", Argument("column"), advice))


def _merge_times(trajectories: list[Trajectories]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the times that any of `trajectories` has, and the indices of each one's own times among them."""
    if all(each.is_uniform for each in trajectories):
        longest = max(trajectories, key=lambda each: len(each.times))
        for each in trajectories:
            _check_same_grid(each, longest)
        return longest.times, [np.arange(len(each.times)) for each in trajectories]
    times = np.concatenate([each.times for each in trajectories])
    indices = index_distinct_times(times)
    return times[find_last_rows(indices)], np.split(indices, np.cumsum([len(each.times) for each in trajectories[:-1]]))


def _to_complex(trajectory: Trajectories) -> Trajectories:
    if trajectory.kind != "real":
        return trajectory
    errors = None if trajectory.errors is None else np.atleast_3d(trajectory.errors)
    return replace(trajectory, values=trajectory.signals + 0j, errors=errors, kind="complex")


def stack_files(files: list[LoadedFile]) -> Trajectories:
    """Stack the trajectories of `files`, with NaN wherever one lacks a time that another has."""
    _check_signal_names(files)
    trajectories = [file.trajectory for file in files]
    if len(trajectories) == 1:
        return trajectories[0]
    if any(each.kind == "complex" for each in trajectories):
        trajectories = list(map(_to_complex, trajectories))
    longest = max(trajectories, key=lambda each: len(each.times))
    times, all_indices = _merge_times(trajectories)
    size = len(times) * longest.n_signals
    if len(files) * size > MAX_VALUES:
        raise FileError(f"{len(files):,} files of up to {size:,} values exceed the limit of {MAX_VALUES:,}")
    values = np.full((len(files), len(times), longest.n_signals), np.nan)
    errors = None if longest.errors is None else values.copy()
    for row, (trajectory, indices) in enumerate(zip(trajectories, all_indices, strict=True)):
        _check_same_content(trajectory, longest)
        values[row, indices] = trajectory.signals[0]
        if errors is not None and trajectory.errors is not None:
            errors[row, indices] = np.atleast_3d(trajectory.errors)[0]
    return replace(
        longest,
        times=times,
        values=values,
        errors=errors,
        names=tuple(each.names[0] for each in trajectories),
        parameters=tuple(each.parameters[0] for each in trajectories),
        provenance=tuple(each.provenance[0] for each in trajectories),
        lengths=np.array([indices[-1] + 1 for indices in all_indices]),
    )
