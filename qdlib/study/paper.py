"""The paper's problems, and their counterparts on other systems or on a user's files."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from ..data import fmo
from ..data.datasets import HISTORY_BY_CASE, load_dataset
from ..data.paper import CASES, GRID, HISTORY, T_MAX, off_grid_data
from ..data.trajectories import Trajectories
from ..io.readers import load_trajectories
from ..physics.heom import simulate
from ..physics.spin_boson import SpinBoson
from .problem import HOLDOUT, Condition, Problem, split_train_test

NOISE_CONDITIONS = {"noise 1e-5": 1e-5, "noise 1e-3": 1e-3}
CASE_BIASES = {"symmetric": 0, "asymmetric": 1}  # epsilon
_simulate_cached = cache(simulate)


def _subsample_trajectories(data: Trajectories, max_count: int | None) -> Trajectories:
    """Return a fixed random subset of `data`, in the original order."""
    indices = np.random.default_rng(0).permutation(len(data))[:max_count]
    return data[np.sort(indices)]


def _make_dataset_problem(case: str, history: float | None, n_train: int | None, noise: float) -> Problem:
    train, holdout = load_dataset(case)
    conditions = {HOLDOUT: Condition(holdout)}
    conditions |= {name: Condition(holdout, level) for name, level in NOISE_CONDITIONS.items()}
    if case in CASES:
        (other_case,) = set(CASES) - {case}
        conditions |= {"off grid": Condition(off_grid_data(case)), "other case": Condition(load_dataset(other_case)[1])}
    history = HISTORY_BY_CASE[case] if history is None else history
    return Problem(_subsample_trajectories(train, n_train), conditions, history, noise=noise, name=case)


def make_holdout_problem(
    data: Trajectories, history: float | None, n_train: int | None = None, *, noise: float, name: str
) -> Problem:
    """Hold out a fifth of `data`. The default `history` is the paper's fraction of the shortest trajectory."""
    if history is None:
        step_count = round((data.lengths.min() - 1) * HISTORY / T_MAX)
        history = data.times[max(1, step_count)]
    train, test = split_train_test(data)
    return Problem(_subsample_trajectories(train, n_train), test, history, noise=noise, name=name)


def _simulate_grid(epsilon: float, bath_values: Mapping[str, Sequence[float] | None], observable: str) -> Trajectories:
    """Simulate every combination of `bath_values`, with the paper's values for a parameter that has none."""
    axes = [dict.fromkeys(bath_values[name] or GRID[name]) for name in GRID]
    baths = [dict(zip(GRID, values, strict=True)) for values in itertools.product(*axes)]
    return _simulate_cached(tuple(SpinBoson(epsilon=epsilon, **bath) for bath in baths), observable=observable)


def choose_problems(
    cases: Sequence[str] = CASES,
    n_train: int | None = None,
    history: float | None = None,
    noise: float = 0.0,
    observable: str | None = None,
    files: Sequence[str] | None = None,
    time: str | None = None,
    dt: float | None = None,
    epsilon: Sequence[float] | None = None,
    *,
    lam: Sequence[float] | None = None,
    gamma: Sequence[float] | None = None,
    beta: Sequence[float] | None = None,
) -> list[Problem]:
    """Build the paper's problems, or their counterparts on other spin-boson systems or on files.

    Parameters
    ----------
    cases : sequence of str, default ("symmetric", "asymmetric")
        Shipped data sets: the paper's cases, or "fmo".
    n_train : int, optional
        The maximum number of training trajectories.
    history : float, optional
        The end of the history; by default 4, 0.2 for "fmo", or a fifth of the shortest file.
    noise : float, default 0.0
        The standard deviation of Gaussian noise on the training data and the histories.
    observable : str, optional
        "sx", "sy" or "sz", which is the default. With `files`, their column.
    files : sequence of str, optional
        Paths or patterns of trajectories to use in place of the paper's.
    time : str, optional
        The time column of `files`.
    dt : float, optional
        The time step of `files` that have no time column.
    epsilon : sequence of float, optional
        Biases to simulate, in place of `cases`.
    lam, gamma, beta : sequence of float, optional
        Bath parameters to simulate in every combination; by default the paper's.

    Returns
    -------
    list of Problem
        One for each case or each `epsilon`, or a single one for `files`. Of simulated systems and of files, a fifth
        is held out as the test data.

    Raises
    ------
    ValueError
        If `n_train` is below 1, `files` is combined with parameters to simulate, `time` or `dt` has no `files`, or
        "fmo" is combined with `observable` or with parameters to simulate.
    """
    if n_train is not None and n_train < 1:
        raise ValueError(f"n_train must be at least 1, got {n_train}")
    bath_values = {"lam": lam, "gamma": gamma, "beta": beta}
    has_other_systems = any([epsilon, lam, gamma, beta])
    if files:
        if has_other_systems:
            raise ValueError("give either files, or epsilon, lam, gamma and beta to simulate, but not both")
        data = load_trajectories(files, column=observable, time=time, dt=dt)
        return [make_holdout_problem(data, history, n_train, noise=noise, name="files")]
    if time or dt:
        raise ValueError(f"time and dt apply only to files, but no files were given; got time={time!r}, dt={dt!r}")

    if fmo.CASE in cases and (has_other_systems or observable):
        raise ValueError(f"observable, epsilon, lam, gamma and beta apply to the spin-boson cases, not to {fmo.CASE!r}")
    observable = observable or "sz"
    if not has_other_systems and observable == "sz":
        return [_make_dataset_problem(case, history, n_train, noise) for case in cases]
    history = HISTORY if history is None else history
    if not epsilon and (unknown := set(cases) - set(CASES)):
        raise ValueError(f"cases must be among {', '.join(CASES)}; got {', '.join(sorted(unknown))}")
    problems = []
    for bias in dict.fromkeys(epsilon or [CASE_BIASES[case] for case in cases]):
        data = _simulate_grid(bias, bath_values, observable)
        problems.append(make_holdout_problem(data, history, n_train, noise=noise, name=f"{observable} at ε = {bias:g}"))
    return problems
