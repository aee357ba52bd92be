import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import digamma

import qdlib as qd
from benchmarks.heom import REFERENCE_DIRECTORY, parse_system_from_filename, solve_with_qutip
from qdlib.data import paper
from qdlib.physics.bath import QUADRATURE_ERROR, CompressedBath, compute_matsubara_quadrature
from qdlib.physics.dataset import TOLERANCE, regenerate_dataset
from qdlib.physics.heom import solve_to_tolerance


def simulate_spin(system, **options):
    """Return the Bloch vector (3, n_times) through the public `qd.simulate`."""
    return np.vstack([qd.simulate(system, observable=name, **options).values for name in ("sx", "sy", "sz")])


@pytest.mark.parametrize("path", sorted(REFERENCE_DIRECTORY.glob("*.csv")), ids=lambda path: path.stem)
def test_matches_stored_qutip(path):
    expected = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:].T
    assert np.abs(simulate_spin(parse_system_from_filename(path)) - expected).max() < 2e-4


def test_matches_qutip_directly():
    system = qd.SpinBoson(epsilon=0.5, delta=0.8, lam=0.1, gamma=2, beta=0.2)
    expected = solve_with_qutip(system, 8, 3, np.linspace(0, 5, 51), rtol=1e-8, atol=1e-10)
    assert np.abs(simulate_spin(system, t_max=5, tol=1e-6) - expected).max() < 1e-5


@pytest.mark.parametrize("epsilon", [0, 0.7, 30])
def test_rabi_oscillation(epsilon):
    simulation = qd.simulate(qd.SpinBoson(epsilon=epsilon, delta=1.3, lam=0, gamma=1, beta=1))
    omega = np.hypot(epsilon, 1.3)
    expected = 1 - 2 * (1.3 / omega * np.sin(omega * simulation.times)) ** 2
    assert np.abs(simulation.values - expected).max() < 1e-9


@pytest.mark.parametrize(("lam", "gamma", "beta"), [(0.05, 1, 0.5), (0.1, 5, 2)])
def test_pure_dephasing(lam, gamma, beta):
    system = qd.SpinBoson(epsilon=0.6, delta=0, lam=lam, gamma=gamma, beta=beta)

    def compute_weight(omega):
        return 8 * lam * gamma / np.pi / (omega * (omega**2 + gamma**2) * np.tanh(beta * omega / 2))

    def integrate_decoherence(t):
        low_frequency_part = quad(lambda omega: compute_weight(omega) * (1 - np.cos(omega * t)), 0, 10, limit=200)[0]
        constant_tail = quad(compute_weight, 10, np.inf)[0]
        oscillating_tail = quad(compute_weight, 10, np.inf, weight="cos", wvar=t)[0]
        return low_frequency_part + constant_tail - oscillating_tail

    times = 0.5 * np.arange(1, 9)
    x, y, z = simulate_spin(system, t_max=4, dt=0.5, initial=(1, 0, 0))[:, 1:]
    expected_coherence = np.exp(1.2j * times - [integrate_decoherence(t) for t in times])
    assert np.abs(x + 1j * y - expected_coherence).max() < 1e-5
    assert np.abs(z).max() < 1e-9
    assert qd.simulate(system).values == pytest.approx(1)


@pytest.mark.parametrize("k", [1, 2])
def test_smooth_where_gamma_is_a_matsubara_frequency(k):
    systems = [qd.SpinBoson(epsilon=1, lam=0.4, gamma=2 * np.pi * k + offset, beta=1) for offset in (-0.01, 0, 0.01)]
    below, resonant, above = qd.simulate(systems, tol=1e-6).values
    assert np.abs(above - below).max() > 1e-5
    assert np.abs(resonant - (above + below) / 2).max() < 2e-6


@pytest.mark.parametrize("seed", range(12))
def test_error_is_within_the_tolerance(seed):
    bounds = {"epsilon": (0.05, 4), "delta": (0.2, 3), "lam": (0.01, 1), "gamma": (0.3, 20), "beta": (0.05, 2)}
    rng = np.random.default_rng(seed)
    system = qd.SpinBoson(**{name: np.exp(rng.uniform(*np.log(interval))) for name, interval in bounds.items()})
    loose, tight = (solve_to_tolerance(system, 0.1, 201, tol)[-1] for tol in (1e-3, 1e-5))
    assert max(loose.error, np.abs(loose.spin - tight.spin).max()) <= 1e-3


@pytest.mark.parametrize("unit", [1e-200, 200, 1e200])
def test_result_is_independent_of_units(unit):
    expected = qd.simulate(qd.SpinBoson(epsilon=1, lam=0.3, gamma=2, beta=0.5))
    system = qd.SpinBoson(epsilon=unit, delta=unit, lam=0.3 * unit, gamma=2 * unit, beta=0.5 / unit)
    scaled = qd.simulate(system, 20 / unit, 0.1 / unit)
    assert np.abs(expected.values - scaled.values).max() < 1e-6


def test_convergence_error_names_the_system():
    with pytest.raises(qd.ConvergenceError, match=r"lam=20.0, gamma=0.1, beta=100.0"):
        qd.simulate(qd.SpinBoson(epsilon=1, lam=20, gamma=0.1, beta=100))


@pytest.mark.parametrize(
    "options",
    [{"dt": 0}, {"dt": 1e308}, {"dt": 1e-320}, {"t_max": -1e308}, {"t_max": 1e12}, {"observable": "z"}, {"tol": 0}],
)
def test_invalid_arguments_are_rejected(options):
    with pytest.raises(ValueError, match="t_max|observable|tol"):
        qd.simulate(qd.SpinBoson(epsilon=0, lam=0.1, gamma=1, beta=1), **options)


@pytest.mark.parametrize("override", [{"lam": -1}, {"gamma": 0}, {"beta": np.nan}, {"temperature": 1}])
def test_invalid_parameters_are_rejected(override):
    with pytest.raises(ValueError, match=next(iter(override))):
        qd.SpinBoson(**{"epsilon": 0, "lam": 0.1, "gamma": 1, "beta": 1} | override)


@pytest.mark.parametrize("max_offset", [1.5, 30, 100, 1e4, 1e9, 1e40])
def test_matsubara_quadrature_matches_the_infinite_sum(max_offset):
    nodes, weights = compute_matsubara_quadrature(max_offset)
    for a, b in (0, max_offset), (1, 1j * max_offset), (max_offset, 0.01j), (max_offset, 1j * max_offset):
        expected = (digamma(1 + a) - digamma(1 + b)) / (a - b)
        assert abs(np.sum(weights / ((nodes + a) * (nodes + b))) / expected - 1) < QUADRATURE_ERROR


def test_bath_expansion_reproduces_the_noise_spectrum():
    expansion = CompressedBath(qd.SpinBoson(epsilon=1, lam=0.5, gamma=6, beta=1)).build_expansion(8)
    rate_matrix = np.diag(expansion.rates) + np.outer(np.eye(9)[0], expansion.couplings)
    for omega in -3, 0.5, 4:
        spectrum = (expansion.u @ np.linalg.solve(rate_matrix - 1j * omega * np.eye(9), expansion.v)).real
        spectral_density = 6 * omega / (omega**2 + 36)
        assert spectrum == pytest.approx(spectral_density / (1 - np.exp(-omega)), abs=1e-5)


@pytest.mark.parametrize("case", paper.CASES)
def test_shipped_samples_are_reproducible(case):
    for subset in *qd.paper_data(case), qd.off_grid_data(case):
        sample = subset[:: len(subset) // 3]
        recomputed = qd.simulate([qd.SpinBoson(**parameters) for parameters in sample.parameters], tol=TOLERANCE)
        assert np.abs(recomputed.values - sample.values).max() < 1e-6


@pytest.mark.slow
def test_whole_dataset_is_reproducible(tmp_path):
    output_path = tmp_path / "regenerated.npz"
    regenerate_dataset(output_path)
    with np.load(output_path) as regenerated, np.load(paper.DATA_FILE) as shipped:
        assert np.abs(regenerated["values"] - shipped["values"]).max() < 1e-6
        assert (regenerated["part"] == shipped["part"]).all()
