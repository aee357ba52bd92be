"""The shipped data sets by name."""

from . import fmo, paper
from .trajectories import Trajectories

# The time up to which a model sees each test trajectory.
HISTORY_BY_CASE: dict[str, float] = dict.fromkeys(paper.CASES, paper.HISTORY) | {fmo.CASE: fmo.HISTORY}
ALL_CASES = tuple(HISTORY_BY_CASE)


def check_case(case: str) -> None:
    """Raise ValueError unless `case` names a shipped data set."""
    if case not in ALL_CASES:
        raise ValueError(f"case must be one of {', '.join(ALL_CASES)}, got {case!r}")


def load_dataset(case: str) -> tuple[Trajectories, Trajectories]:
    """Load a shipped data set, with its fixed split.

    Parameters
    ----------
    case : {"symmetric", "asymmetric", "fmo"}
        The first two are the spin-boson cases of `paper_data`, whose histories end at t = 4. "fmo" is the seven site
        populations of the Fenna–Matthews–Olson complex, with times in ps; its histories end at t = 0.2.

    Returns
    -------
    train, test : Trajectories
        The training trajectories, 450 or for "fmo" 200, and the 50 held-out ones. Each has 201 points, of which the
        first 41 are the history. For "fmo", `parameters` holds ``lam`` and ``gamma`` in cm⁻¹, ``temperature`` in K,
        and ``initial_site``, counted from 1.

    Raises
    ------
    ValueError
        If `case` is unknown.

    Examples
    --------
    >>> load_dataset("fmo")[1]
    <Trajectories: 50 × 201 points of 7 real signals, t = 0 to 1 in steps of 0.005>
    """
    check_case(case)
    return fmo.load_split() if case == fmo.CASE else paper.paper_data(case)
