"""The numerical precision of the Nyström normal equations."""

import numpy as np
import pytest
from scipy.linalg import eigvalsh, solve_triangular

from qdlib.models.ridge.kernels import KERNELS
from qdlib.models.ridge.solver import NystromSystem


@pytest.mark.parametrize(("name", "sigma"), [("krr-g", 1), ("krr-g", 4), ("krr-g", 1e3), ("krr-m3", 8), ("krr-e", 8)])
def test_normal_equations_match_least_squares_by_svd(name, sigma, small):
    inputs, targets = small.windows(41)
    kernel = KERNELS[name](sigma)
    ridge = 1e-9
    system = NystromSystem(kernel, inputs, targets, rank=400, seed=0)
    system.add_samples(inputs[:700], targets[:700])
    system.add_samples(inputs[700:], targets[700:])

    design = kernel(inputs, system.centers)
    penalty = np.sqrt(ridge) * np.linalg.cholesky(kernel(system.centers, system.centers)).T
    padded_targets = np.concatenate([targets, np.zeros(len(penalty))])
    expected = design @ np.linalg.lstsq(np.vstack([design, penalty]), padded_targets, rcond=0)[0]
    assert np.std(design @ system.solve(ridge) - expected) < 0.02 * np.std(expected - targets)


@pytest.mark.parametrize(("name", "sigma"), [("krr-m1", 8), ("krr-m1", 30), ("krr-m2", 2), ("krr-g", 1)])
@pytest.mark.slow
def test_gram_matrix_is_accurate_in_its_smallest_eigenvalues(name, sigma, train):
    """With many windows, roundoff in those eigenvalues would make the system nearly singular at some ridges."""
    inputs, targets = train[::3].windows(41)
    kernel = KERNELS[name](sigma)
    system = NystromSystem(kernel, inputs, targets, rank=1200, seed=0)
    system.add_samples(inputs, targets)
    features = solve_triangular(system._factor, kernel(system.centers, inputs), lower=True)
    assert eigvalsh(system._gram, features @ features.T) == pytest.approx(1, abs=1e-3)
