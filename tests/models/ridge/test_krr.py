"""The kernel models against scikit-learn, and their tuning."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern
from sklearn.kernel_ridge import KernelRidge

import qdlib as qd
from qdlib.models.ridge.kernels import DecayingPeriodicKernel


def compute_decaying_periodic_kernel(inputs, centers, sigma=2.0, period=1.0, sigma_p=1.0):
    r = cdist(inputs, centers)
    return np.exp(-(r**2) / (2 * sigma**2) - 2 * np.sin(np.pi * r / period) ** 2 / sigma_p**2)


MATERN_ORDERS = {"krr-e": 0, "krr-m1": 1, "krr-m2": 2, "krr-m3": 3, "krr-m4": 4}
REFERENCE_KERNELS = {
    "krr-l": DotProduct(0),
    "krr-g": RBF(2),
    "krr-dp": compute_decaying_periodic_kernel,
    **{name: Matern(2 * np.sqrt(2 * order + 1), nu=order + 0.5) for name, order in MATERN_ORDERS.items()},
}
HYPERPARAMETERS = {
    **dict.fromkeys(REFERENCE_KERNELS, {"sigma": 2}),
    "krr-l": {},
    "krr-dp": {"sigma": 2, "period": 1, "sigma_p": 1},
}


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize("name", REFERENCE_KERNELS)
def test_predictions_match_scikit_learn(name, small):
    inputs, targets = small[:3].windows(41)
    test_inputs, _ = small[3:5].windows(41)
    kernel = REFERENCE_KERNELS[name]
    reference = KernelRidge(1e-4, kernel="precomputed").fit(kernel(inputs, inputs), targets)
    expected = reference.predict(kernel(test_inputs, inputs))
    actual = qd.build_model(name, ridge=1e-4, **HYPERPARAMETERS[name]).fit(small[:3]).predict(test_inputs)
    np.testing.assert_allclose(actual, expected, atol=1e-6 * max(1, np.abs(expected).max()))


def test_decaying_periodic_example_is_indefinite(small):
    inputs, _ = small[:3].windows(41)
    kernel = DecayingPeriodicKernel(**HYPERPARAMETERS["krr-dp"])
    assert np.linalg.eigvalsh(kernel(inputs, inputs))[0] < -1e-3


@pytest.mark.parametrize(("name", "settings"), [("krr-m2", {}), ("krr-dp", {"period": 4, "sigma_p": 2})])
def test_nystrom_error_decreases_with_rank_and_is_reported(name, settings, small):
    inputs, _ = small.windows(41)
    exact, low_rank, high_rank = (
        qd.build_model(name, sigma=2, ridge=1e-4, rank=rank, **settings).fit(small) for rank in (None, 150, 800)
    )
    low_rank_error, high_rank_error = (
        np.sqrt(np.mean((model.predict(inputs) - exact.predict(inputs)) ** 2)) for model in (low_rank, high_rank)
    )
    assert high_rank_error < low_rank_error / 5
    assert low_rank_error < low_rank.report["rank_error"]
    assert high_rank_error < high_rank.report["rank_error"]
    assert exact.report["kernel_error"] == 0 < high_rank.report["kernel_error"] < low_rank.report["kernel_error"]


@pytest.mark.parametrize("name", ["krr-l", "krr-g", "krr-e"])
def test_singular_kernel_matrix_is_solved(name, small):
    with_duplicate = small[[0, 0, 1]]
    inputs, targets = with_duplicate.windows(41)
    model = qd.build_model(name, ridge=0, **HYPERPARAMETERS[name]).fit(with_duplicate)
    assert model.predict(inputs) == pytest.approx(targets, abs=1e-4)


@pytest.mark.parametrize("value", [0, 0.5])
def test_constant_data_give_a_constant_forecast(value):
    train = qd.Trajectories(range(30), np.full((3, 30), value))
    model = qd.build_model("krr-g", window=5).fit(train)
    assert model.forecast(train, 40).values == pytest.approx(value, abs=1e-6)


def test_only_missing_settings_are_tuned(small):
    fixed_sigma = qd.build_model("krr-m2", sigma=3.0).fit(small)
    assert fixed_sigma.report["settings"]["sigma"] == 3.0
    fixed_ridge = qd.build_model("krr-m2", ridge=1.0).fit(small)
    assert fixed_ridge.report["settings"]["ridge"] == 1.0
    assert fixed_sigma.report["validation_mae"] < fixed_ridge.report["validation_mae"] / 2

    refitted = qd.build_model("krr-m2", **fixed_sigma.report["settings"]).fit(small)
    inputs, _ = small.windows(41)
    assert refitted.predict(inputs) == pytest.approx(fixed_sigma.predict(inputs), abs=1e-6)
