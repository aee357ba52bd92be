import numpy as np
import pytest
from scipy.optimize import rosen

from qdlib.search.swarm import Range, particle_swarm


def evaluate_sphere(x):
    return x @ x


def evaluate_rastrigin(x):
    return 20 + np.sum(x**2 - 10 * np.cos(2 * np.pi * x))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("objective", "optimum"), [(evaluate_sphere, 0), (rosen, 1), (evaluate_rastrigin, 0)])
def test_swarm_finds_the_minimum(objective, optimum, seed):
    def evaluate(points):
        return [objective(np.array([point["x"], point["y"]])) for point in points]

    result = particle_swarm(evaluate, {"x": Range(-4, 5), "y": Range(-4, 5)}, particles=25, steps=150, seed=seed)
    assert list(result.best.values()) == pytest.approx([optimum] * 2, abs=0.05)


def test_swarm_with_integer_and_log_ranges_and_infeasible_points():
    def compute_objective(n, rate):
        return np.nan if n > 12 else (n - 15) ** 2 + (np.log10(rate) + 4) ** 2

    def evaluate(points):
        return [compute_objective(**point) for point in points]

    space = {"n": Range(1, 40, integer=True), "rate": Range(1e-8, 1, log=True)}
    result = particle_swarm(evaluate, space, particles=8, steps=80)
    assert result.best == {"n": 12, "rate": pytest.approx(1e-4, rel=0.1)}
    assert result.values.shape == (80, 8)
    assert result.value == result.values.min()
    assert particle_swarm(evaluate, space, particles=8, steps=80).points == result.points
    assert particle_swarm(evaluate, space, particles=8, steps=80, seed=1).points != result.points


def test_swarm_evaluates_no_point_twice():
    evaluated = []

    def evaluate(points):
        values = [point["n"] for point in points]
        evaluated.extend(values)
        return values

    result = particle_swarm(evaluate, {"n": Range(0, 9, integer=True)})
    assert len(evaluated) == len(set(evaluated)) == result.n_evaluated


def test_swarm_raises_if_no_point_is_feasible():
    with pytest.raises(ValueError, match="feasible"):
        particle_swarm(lambda points: [np.inf] * len(points), {"x": Range(0, 1)})
