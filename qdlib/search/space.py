"""Searches over a model's settings. A space maps each setting to a list of values, a Range, or a tuple of Ranges."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..progress import create_progress_bar
from .swarm import NoFeasiblePointError, Point, Range, SwarmResult, particle_swarm

Space = Mapping[str, Any]
Objective = Callable[[list[dict[str, Any]]], Sequence[float]]
MAX_CANDIDATES = 10_000


@dataclass(frozen=True)
class SwarmSearch(SwarmResult):
    """A swarm's result, with the model's `settings` at its best point."""

    settings: dict[str, Any]


def _contains_range(values: Range | Sequence) -> bool:
    return isinstance(values, Range) or isinstance(values[0], Range)


def _validate_space(space: Space) -> None:
    if not space:
        raise ValueError(f"space must name at least one setting, got {space!r}")
    for name, values in space.items():
        is_sequence = hasattr(values, "__len__") and not isinstance(values, str)
        if not isinstance(values, Range) and not (is_sequence and len(values)):
            raise ValueError(f"space[{name!r}] must be a qd.Range or a non-empty list of values, got {values!r}")


def _encode_space(space: Space) -> dict[str, Range]:
    """Return the swarm's coordinates: `name_1`, `name_2`, … for a tuple of Ranges, and an index for a list."""
    ranges = {}
    for name, values in space.items():
        if isinstance(values, Range):
            ranges[name] = values
        elif _contains_range(values):
            ranges.update({f"{name}_{number}": element for number, element in enumerate(values, 1)})
        else:
            ranges[name] = Range(0, len(values) - 1, integer=True)
    return ranges


def _decode_point(space: Space, point: Point) -> dict[str, Any]:
    """Return the settings at `point`, whose coordinates are those of `_encode_space`."""
    settings: dict[str, Any] = {}
    for name, values in space.items():
        if isinstance(values, Range):
            settings[name] = point[name]
        elif _contains_range(values):
            settings[name] = tuple(point[f"{name}_{number}"] for number in range(1, len(values) + 1))
        else:
            settings[name] = values[int(point[name])]
    return settings


def run_settings_swarm(
    space: Space, evaluate: Objective, progress: bool, *, particles: int, steps: int, seed: int
) -> SwarmSearch:
    """Minimise `evaluate`, which maps a list of settings to their errors, over `space` with `particle_swarm`."""
    with create_progress_bar(None, "Swarm", progress, total=particles * steps, delay=5) as progress_bar:

        def evaluate_points(points: list[Point]) -> Sequence[float]:
            errors = evaluate([_decode_point(space, point) for point in points])
            progress_bar.update(len(points))
            return errors

        result = particle_swarm(evaluate_points, _encode_space(space), particles=particles, steps=steps, seed=seed)
    return SwarmSearch(**vars(result), settings=_decode_point(space, result.best))


def search_settings(
    space: Space, evaluate: Objective, progress: bool, *, particles: int, steps: int, seed: int
) -> None:
    """Call `evaluate` on every combination if `space` holds only lists, and otherwise on the points of a swarm."""
    _validate_space(space)
    if any(map(_contains_range, space.values())):
        with suppress(NoFeasiblePointError):  # `evaluate` has seen each failure, so the caller can report the cause
            run_settings_swarm(space, evaluate, progress, particles=particles, steps=steps, seed=seed)
        return
    n_candidates = math.prod(map(len, space.values()))
    if n_candidates > MAX_CANDIDATES:
        raise ValueError(f"space has {n_candidates:,} combinations of settings; the limit is {MAX_CANDIDATES:,}")
    evaluate([dict(zip(space, combination, strict=True)) for combination in itertools.product(*space.values())])
