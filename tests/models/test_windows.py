import numpy as np
import pytest

import qdlib as qd
from qdlib.models.windows import sample_windows

RAMP = qd.Trajectories(range(13), np.arange(13))


def test_without_rng_all_windows_are_returned_in_order():
    windows, targets = sample_windows(RAMP, 3)
    assert windows.shape == (10, 3, 1)
    assert targets.tolist() == [[value] for value in range(3, 13)]


@pytest.mark.parametrize(("fraction", "expected_count"), [(1, 10), (0.5, 5), (1e-3, 1)])
def test_sample_is_a_prefix_of_one_permutation(fraction, expected_count):
    windows, targets = sample_windows(RAMP, 3, np.random.default_rng(0), fraction)
    assert windows[:, 0, 0].tolist() == np.random.default_rng(0).permutation(10)[:expected_count].tolist()
    assert (targets == windows[:, -1] + 1).all()
