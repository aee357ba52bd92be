import numpy as np
import pytest
import qutip as q

import qdlib as qd
from benchmarks import zoo
from benchmarks.baselines import forecast_with_transfer_tensors

TIMES = np.arange(201) / 10


def solve_qubit(start=zoo.SPIN_UP):
    return q.mesolve(0.4 * q.sigmaz() + q.sigmax(), start, TIMES, [0.4 * q.sigmam()], options=zoo.SOLVER_OPTIONS).states


@pytest.fixture(scope="module")
def trimer():
    simulation = zoo.simulate_trimer(np.random.default_rng(7), zoo.SOLVER_OPTIONS, all_initial_states=True)
    return qd.Trajectories.from_states(simulation.times, simulation.exact)


def test_a_qubit_follows_qutip():
    truth = qd.Trajectories.from_states(TIMES, solve_qubit())
    assert qd.forecast(truth.until(4), 20).states == pytest.approx(truth.states, abs=1e-4)


@pytest.mark.parametrize("noise", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("until", [30, 60, 150])
def test_forecast_states_are_positive_and_keep_their_trace(trimer, until, noise):
    history = trimer[:3].until(until).with_noise(noise)
    future = qd.forecast(history, 1500)
    history_length = len(history.times)
    states, populations = future.states[:, history_length:], np.s_[:, history_length:, :3]
    assert np.linalg.eigvalsh(states).min() > -1e-12
    assert np.trace(states, axis1=2, axis2=3) == pytest.approx(1, abs=1e-12 + 3 * noise)
    assert future.lower[populations].min() >= 0 and future.upper[populations].max() <= 1 + 1e-12 + 3 * noise
    assert (future.lower <= future.values).all() and (future.values <= future.upper).all()


def test_a_trace_that_decays_is_followed():
    truth = qd.Trajectories.from_states(TIMES, zoo.stack_states(solve_qubit()) * np.exp(-TIMES / 10)[:, None, None])
    assert qd.forecast(truth.until(5), 20).states == pytest.approx(truth.states, abs=1e-4)


def test_an_operator_is_not_made_positive():
    truth = qd.Trajectories.from_states(
        TIMES, zoo.stack_states(solve_qubit()) - zoo.stack_states(solve_qubit(q.basis(2, 1).proj()))
    )
    assert qd.forecast(truth.until(5), 20).states == pytest.approx(truth.states, abs=1e-4)


@pytest.mark.parametrize("decimals", [3, 15])
@pytest.mark.parametrize("until", [30, 60, 150])
def test_populations_keep_their_sum_by_default(trimer, until, decimals):
    populations = trimer.signals[:3, :, :3].round(decimals)
    with_coherence = np.concatenate([populations, trimer.signals[:3, :, 3:4]], axis=2)
    for signals in populations, with_coherence:
        history = qd.Trajectories(trimer.times, signals).until(until)
        result, future = qd.forecast(history, 1500), np.s_[:, len(history.times) :, :3]
        assert result.values[future].sum(axis=2) == pytest.approx(1, abs=1e-12 + 10.0**-decimals)
        assert result.lower[future].min() >= 0 and result.upper[future].max() <= 1


def test_signals_of_any_size_beside_a_constant_and_noise():
    wave = np.exp((2j - 0.1) * TIMES)
    noise = 1e-17 * np.random.default_rng(0).normal(size=len(TIMES))
    truth = qd.Trajectories(TIMES, np.c_[1e6 * wave.real, 1e-9 * np.exp(-TIMES / 3), 7 + 0 * TIMES, noise][None])
    errors = np.abs(qd.forecast(truth.until(4), 20).values - truth.values).max(axis=(0, 1))
    assert (errors <= [1e2, 1e-13, 0, 1e-15]).all()


def test_interval_covers_a_small_coherence_in_a_rank_one_history():
    t, is_covered = np.arange(301) / 10, []
    for random in map(np.random.default_rng, range(6)):
        p = 0.2 + 0.8 * (1 + random.uniform(0.2, 1) * t) ** -random.uniform(0.5, 1.5)
        z = 1e-3 * np.exp((1j * random.uniform(1, 3) - 0.1) * t) * (1 + t) ** -0.3
        truth = qd.Trajectories.from_states(t, np.moveaxis([[p, z], [z.conj(), 1 - p]], 2, 0))
        result = qd.forecast(truth.until(5).with_noise(1e-6), 30)
        is_covered.append(((result.lower <= truth.signals) & (truth.signals <= result.upper))[0, 51:, 2:])
    assert np.mean(is_covered) > 0.8


def test_a_complex_signal():
    truth = qd.Trajectories(TIMES, np.exp((2j - 0.1) * TIMES) + 0.3 * np.exp((-5j - 0.2) * TIMES))
    assert qd.forecast(truth.until(4), 20).complex_values == pytest.approx(truth.complex_values, abs=1e-8)


def test_trajectories_are_independent_without_same_system(trimer):
    history = trimer[:2].until(150)
    assert np.array_equal(qd.forecast(history, 600).values[:1], qd.forecast(history[0], 600).values)


def test_more_trajectories_lower_the_error(trimer):
    results = [qd.forecast(trimer[:count].until(190), 1500, same_system=True) for count in (1, 3, 9)]
    one, three, nine = (qd.score(result[0], trimer[0]).mae for result in results)
    assert nine < three < one / 2


@pytest.mark.parametrize(("noise", "gain"), [(0, 10), (1e-4, 2)])
def test_a_complete_set_beats_transfer_tensors(trimer, noise, gain):
    history = trimer.until(375).with_noise(noise)
    history_length = len(history.times)
    baseline_errors = (
        forecast_with_transfer_tensors(history.signals, len(trimer.times) - history_length)
        - trimer.signals[:, history_length:]
    )
    score = qd.score(qd.forecast(history, 1500, same_system=True), trimer)
    assert gain * score.mae < np.abs(baseline_errors).mean() < 0.05


def test_the_transfer_tensor_baseline_is_exact_without_memory():
    truth = qd.Trajectories.from_states(
        TIMES, [solve_qubit(start) for start in zoo.build_initial_states(2, all_initial_states=True)]
    ).signals
    assert forecast_with_transfer_tensors(truth[:, :5], 196) == pytest.approx(truth[:, 5:], abs=1e-5)


def test_invalid_histories_are_rejected():
    with pytest.raises(ValueError, match="at most 1,024 signals"):
        qd.forecast(qd.Trajectories(range(5), np.ones((1, 5, 1025))), 9)
    ragged = qd.Trajectories(range(9), [np.arange(9), [*range(6), *[np.nan] * 3]], lengths=[9, 6])
    with pytest.raises(ValueError, match="equally long.*t = 5"):
        qd.forecast(ragged, 20, same_system=True)
