import numpy as np
import pytest
import qutip as q
from scipy.signal import lfilter

import qdlib as qd
from benchmarks import mode_scores, mode_systems, zoo

EXPECTED = {
    "rates": [0.1, 0.25, 0.5],
    "frequencies": [1.5, 4, 0],
    "amplitudes": [0.5, 0.3, -0.4],
    "phases": [1, -2, 0],
    "level": 0.2,
}
ERROR_FIELDS = dict(
    zip(EXPECTED, ("rate_errors", "frequency_errors", "amplitude_errors", "phase_errors", "level_error"), strict=True)
)


def make_known_history(point_count, noise=0):
    s = np.linspace(0, 12, point_count)[:, None]
    components = (
        EXPECTED["amplitudes"]
        * np.exp(-s * EXPECTED["rates"])
        * np.cos(s * EXPECTED["frequencies"] + EXPECTED["phases"])
    )
    return qd.Trajectories(5 + s[:, 0], EXPECTED["level"] + components.sum(axis=1) + noise)


@pytest.mark.parametrize("point_count", [40, 101, 5003])
def test_known_modes(point_count):
    result = qd.modes(make_known_history(point_count))
    for name, value in EXPECTED.items():
        assert getattr(result, name) == pytest.approx(value, abs=1e-8)
        assert np.max(getattr(result, ERROR_FIELDS[name])) < 1e-6


@pytest.mark.parametrize("autocorrelation", [0, 0.7])
def test_intervals_cover_the_truth_and_are_not_too_wide(autocorrelation):
    ratios = []
    for seed in range(20):
        noise = lfilter([1e-3], [1, -autocorrelation], np.random.default_rng(seed).normal(size=101))
        if len((result := qd.modes(make_known_history(101, noise))).rates) == 3:
            for name, value in EXPECTED.items():
                deviations, errors = np.atleast_1d(
                    np.abs(getattr(result, name) - value), getattr(result, ERROR_FIELDS[name])
                )
                ratios.extend(deviations[errors > 0] / errors[errors > 0])
    assert len(ratios) > 150 and np.mean(np.less(ratios, 1)) > 0.8 and np.median(ratios) > 0.15


def test_a_state_gives_the_eigenvalues_of_its_liouvillian():
    t, h, loss = np.arange(101) / 10, 0.4 * q.sigmaz() + q.sigmax(), [0.5 * q.sigmam()]
    result = qd.modes(
        qd.Trajectories.from_states(t, q.mesolve(h, zoo.SPIN_UP, t, loss, options=zoo.SOLVER_OPTIONS).states)
    )
    eigenvalues = np.linalg.eigvals(q.liouvillian(h, loss).full())
    exact = np.sort(eigenvalues[(eigenvalues.imag > -1e-9) & (np.abs(eigenvalues) > 1e-9)])[::-1]
    is_significant = np.abs(result.amplitudes).max(axis=1) > 1e-4
    assert (1j * result.frequencies - result.rates)[is_significant] == pytest.approx(exact, abs=1e-5)
    assert result.level[:2] == pytest.approx(q.steadystate(h, loss).diag(), abs=1e-5)
    table = result.table().set_index(["signal", "mode"])
    assert table.loc[("rho22", "level"), "amplitude"] == result.level[1]
    assert table.loc[("re_rho12", "1"), "amplitude"] == result.amplitudes[0, 2]


def test_alternating_and_growing_modes():
    n = np.arange(60)
    result = qd.modes(qd.Trajectories(n, (-1.0) ** n * np.exp(-n / 200) + np.exp(n / 30)))
    assert np.c_[result.rates, result.frequencies] == pytest.approx(
        np.array([[-1 / 30, 0], [1 / 200, np.pi]]), abs=1e-9
    )


def test_noise_has_no_modes():
    result = qd.modes(qd.Trajectories(range(200), np.random.default_rng(0).normal(3, 1, 200)))
    assert len(result.rates) == 0 and abs(result.level - 3) < result.level_error < 0.3 and len(result.table()) == 1


@pytest.mark.parametrize(
    ("values", "message"), [(np.eye(2, 9), "one trajectory"), (np.ones(9), "change in time"), ([1, 2, 4], "needs 8")]
)
def test_invalid_histories_are_rejected(values, message):
    with pytest.raises(ValueError, match=message):
        qd.modes(qd.Trajectories(range(np.shape(values)[-1]), values))


def test_the_unresolved_part_is_reported():
    t = np.arange(50)
    noise = 1e-3 * np.random.default_rng(0).normal(size=50)
    resolved = qd.modes(qd.Trajectories(t, np.exp(-t / 10) * np.cos(t) + noise))
    assert resolved.unresolved_fraction == 0 and repr(resolved).endswith("Unresolved: nothing above the noise")
    drifting = qd.modes(qd.Trajectories(t, np.exp(-t / 10) * np.cos(t) + t / 100 + noise))
    assert drifting.frequencies == pytest.approx([1], abs=0.01)
    assert drifting.unresolved_fraction > 0.1 and drifting.level_error > 0.5 and "% of the range" in repr(drifting)


def test_a_pulse_does_not_head_the_table():
    t = np.arange(600) / 5
    ringing = np.exp(-t / 100) * np.cos(2 * t) / (1 + np.exp(15 - t))
    signal = 20 * np.exp(-(((t - 15) / 4) ** 2)) * np.sin(2 * t) + ringing
    result = qd.modes(qd.Trajectories(t, signal + 1e-3 * np.random.default_rng(0).normal(size=600)))
    assert (result.rates[0], result.frequencies[0]) == pytest.approx((0.01, 2), abs=1e-3)
    assert result.unresolved_fraction > 0.1


def test_a_level_within_one_rounding_step_is_covered():
    t = np.arange(400)
    result = qd.modes(qd.Trajectories(t, np.round(0.1234 + np.exp(-t / 10), 3)))
    assert abs(result.level - 0.1234) < result.level_error < 1e-3


def test_transfer_rates_from_heom(tmp_path, monkeypatch):
    monkeypatch.setattr(mode_systems, "CACHE_DIRECTORY", tmp_path)
    scores = [mode_scores.score_case(case) for case in mode_systems.generate_cases(["donor_acceptor"], 2, 4)]
    assert np.nanmean([score["first_rate_coverage"] for score in scores]) > 0.75
    assert np.mean([score["level_coverage"] for score in scores]) > 0.75
    assert np.median([score["rate_width"] for score in scores if score["point_count"] == "401 points"]) < 0.01
