import numpy as np
import pytest

import qdlib as qd


@pytest.fixture(scope="session")
def train():
    """The paper's 450 training trajectories of the asymmetric case."""
    return qd.paper_data("asymmetric")[0]


@pytest.fixture(scope="session")
def small(train):
    """A subset of 15 training trajectories."""
    return train[::30]


@pytest.fixture
def damped():
    """One damped oscillation of 41 points."""
    times = 0.1 * np.arange(41)
    return qd.Trajectories(times, np.exp(-times / 3) * np.cos(2 * times) + 0.1)
