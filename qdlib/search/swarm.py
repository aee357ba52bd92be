"""Particle swarm optimisation (PSO)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Point = dict[str, float]
REFLECTION_FACTOR = -0.5  # multiplies a velocity component that would take a particle out of the search space


class NoFeasiblePointError(ValueError):
    """Every point that a search evaluated was infeasible."""


@dataclass(frozen=True)
class Range:
    """A closed interval of values to search.

    Parameters
    ----------
    low, high : float
        The bounds, which are included.
    integer : bool, default False
        Whether only integers are searched.
    log : bool, default False
        Whether the interval is searched on a logarithmic scale.

    Raises
    ------
    ValueError
        If the bounds are not finite and ordered, not positive with ``log``, or not integers with ``integer``.
    """

    low: float
    high: float
    integer: bool = False
    log: bool = False

    def __post_init__(self) -> None:
        if not -np.inf < self.low <= self.high < np.inf:
            raise ValueError(f"low and high must be finite, with low ≤ high, got {self}")
        if self.log and self.low <= 0:
            raise ValueError(f"low and high must be positive if log=True, got {self}")
        if self.integer and (self.low % 1 or self.high % 1):
            raise ValueError(f"low and high must be integers if integer=True, got {self}")

    def interpolate(self, fraction: float) -> float:
        """Map `fraction`, from 0 to 1, to a value in the range."""
        low, high = self.low, self.high
        if self.integer:  # so that rounding gives the bounds as wide a bin as the other integers
            low, high = low - 0.5, high + 0.5
        value = low * (high / low) ** fraction if self.log else low + fraction * (high - low)
        value = np.clip(value, self.low, self.high)
        return round(value) if self.integer else float(value)


@dataclass(frozen=True)
class SwarmResult:
    """The best point and its objective value, and each particle's point and value at every step."""

    best: Point
    value: float
    points: list[list[Point]]  # [step][particle]
    values: np.ndarray  # (steps, particles)
    n_evaluated: int  # the number of distinct points


def _evaluate_with_cache(
    evaluate: Callable[[list[Point]], Sequence[float]], points: list[Point], cache: dict[tuple, float]
) -> np.ndarray:
    """Return the value of each of `points`, with infinity for NaN. Those not yet in `cache` are evaluated together."""
    keys = [tuple(point.values()) for point in points]
    new_points = {key: point for key, point in zip(keys, points, strict=True) if key not in cache}
    if new_points:
        for key, value in zip(new_points, evaluate(list(new_points.values())), strict=True):
            cache[key] = np.inf if np.isnan(value) else value
    return np.array([cache[key] for key in keys], dtype=float)


def particle_swarm(
    evaluate: Callable[[list[Point]], Sequence[float]],
    space: Mapping[str, Range],
    *,
    particles: int = 3,
    steps: int = 50,
    seed: int = 0,
    inertia: float = 0.729,
    attraction: float = 1.49445,
) -> SwarmResult:
    """Minimise a function by particle swarm optimisation.

    A particle at x updates its velocity by v ← w v + c r₁ (personal best − x) + c r₂ (global best − x),
    where r₁ and r₂ are uniform from 0 to 1.

    Parameters
    ----------
    evaluate : callable
        Maps a list of points, each a dictionary with the keys of ``space``, to their objective values. Infinity or
        NaN marks an infeasible point. It receives all the new points of a step at once, so that it can evaluate
        them in parallel, and never receives a point twice.
    space : mapping of str to Range
        The range of each coordinate.
    particles : int, default 3
        The number of particles.
    steps : int, default 50
        The number of iterations.
    seed : int, default 0
        The random seed.
    inertia : float, default 0.729
        The inertia weight w.
    attraction : float, default 1.49445
        The acceleration coefficient c.

    Returns
    -------
    SwarmResult
        ``best`` is the best point and ``value`` its objective value. ``points[step][particle]`` and ``values``, of
        shape (steps, particles), are the history of the search. ``n_evaluated`` counts the distinct points.

    Raises
    ------
    ValueError
        If ``space`` is empty, ``particles`` or ``steps`` is below 1, or no evaluated point is feasible.

    References
    ----------
    J. Kennedy and R. Eberhart, "Particle swarm optimization", Proc. IEEE Int. Conf. Neural Networks 4, 1942 (1995).

    Examples
    --------
    >>> parabola = lambda points: [(p["n"] - 7) ** 2 for p in points]
    >>> particle_swarm(parabola, {"n": Range(0, 20, integer=True)}).best
    {'n': 7}
    """
    if particles < 1 or steps < 1:
        raise ValueError(f"particles and steps must be at least 1, got particles={particles} and steps={steps}")
    if not space:
        raise ValueError(f"space must hold at least one Range, got {space!r}")

    def decode_position(position: np.ndarray) -> Point:
        return {name: space[name].interpolate(fraction) for name, fraction in zip(space, position, strict=True)}

    # Particles move in the unit cube. Stored searches are found by their points, so keep the order of the draws.
    rng = np.random.default_rng(seed)
    shape = (particles, len(space))
    positions = rng.random(shape)
    velocities = (rng.random(shape) - positions) / 2
    personal_best_positions = positions.copy()
    personal_best_values = np.full(particles, np.inf)
    cache: dict[tuple, float] = {}
    point_history = []
    value_history = np.empty((steps, particles))
    for step in range(steps):
        points = [decode_position(position) for position in positions]
        values = _evaluate_with_cache(evaluate, points, cache)
        point_history.append(points)
        value_history[step] = values

        improved = values < personal_best_values
        personal_best_positions[improved] = positions[improved]
        personal_best_values[improved] = values[improved]
        # A particle that has found no feasible point explores: it is attracted to a random position.
        infeasible = personal_best_values == np.inf
        personal_best_positions[infeasible] = rng.random(shape)[infeasible]
        global_best_position = personal_best_positions[personal_best_values.argmin()]

        cognitive_term = rng.random(shape) * (personal_best_positions - positions)
        social_term = rng.random(shape) * (global_best_position - positions)
        velocities = inertia * velocities + attraction * (cognitive_term + social_term)
        out_of_bounds = (positions + velocities < 0) | (positions + velocities > 1)
        velocities[out_of_bounds] *= REFLECTION_FACTOR
        positions = np.clip(positions + velocities, 0, 1)

    best_value = float(value_history.min())
    if best_value == np.inf:
        raise NoFeasiblePointError(f"none of the {len(cache)} evaluated points was feasible")
    best_step, best_particle = np.unravel_index(value_history.argmin(), value_history.shape)
    return SwarmResult(point_history[best_step][best_particle], best_value, point_history, value_history, len(cache))
