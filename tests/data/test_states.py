import numpy as np
import pytest

import qdlib as qd
from qdlib.data import states


def make_random_states(rng, *shape, levels=3):
    root = rng.normal(size=(*shape, levels, levels, 2)) @ [1, 1j]
    rho = root @ root.conj().swapaxes(-1, -2)
    return rho / np.trace(rho, axis1=-2, axis2=-1)[..., None, None]


def test_signal_order_of_a_state():
    rho = np.array([[1, 4 + 7j, 5 + 8j], [4 - 7j, 2, 6 + 9j], [5 - 8j, 6 - 9j, 3]])
    data = qd.Trajectories.from_states([0, 1], [rho, rho])
    assert data.values[0, 0].tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 9]
    assert data.signal_names[2:7] == ("rho33", "re_rho12", "re_rho13", "re_rho23", "im_rho12")
    assert len(set(states.list_element_names(12))) == 144


@pytest.mark.parametrize("levels", [2, 3, 7])
def test_selection_preserves_states(levels):
    rho = make_random_states(np.random.default_rng(levels), 4, 7, levels=levels)
    data = qd.Trajectories.from_states(range(7), rho, names=tuple("abcd"))
    part = data[1:3].until(4).at_step(2)
    assert part.states == pytest.approx(rho[1:3, :5:2]) and part.names == ("b", "c")
    assert f"a state of {levels} levels" in repr(part.with_noise(0.1))


def test_qutip_states_and_kets():
    import qutip

    times = np.linspace(0, 1, 5)
    kets = qutip.sesolve(qutip.sigmax() + qutip.sigmaz(), qutip.basis(2, 0), times).states
    matrices = [ket.proj() for ket in kets]
    columns = np.array([ket.full() for ket in kets])
    for states_argument in kets, matrices, [kets, kets], [matrices], columns, columns[..., 0], columns[None, ..., 0]:
        data = qd.Trajectories.from_states(times, states_argument)
        assert data.states[-1] == pytest.approx(np.array([rho.full() for rho in matrices]))
        assert -2 * data.values[0, :, 3] == pytest.approx(qutip.expect(qutip.sigmay(), kets))


@pytest.mark.parametrize(
    ("states_argument", "message"),
    [([], "one for each time"), (np.ones((4, 2, 2)), r"got shape \(4, 2, 2\)"), (np.ones(3), "got shape")]
    + [(np.triu(np.ones((3, 2, 2))), "Hermitian")],
)
def test_invalid_states_are_rejected(states_argument, message):
    with pytest.raises(ValueError, match=message):
        qd.Trajectories.from_states(range(3), states_argument)


def test_qutip_types_are_checked():
    import qutip

    rho = make_random_states(np.random.default_rng(0), 3, levels=2)
    vectors = [qutip.operator_to_vector(qutip.Qobj(each)) for each in rho]
    assert qd.Trajectories.from_states(range(3), vectors).states[0] == pytest.approx(rho)
    for state in qutip.spre(qutip.sigmaz()), qutip.basis(2, 0).dag(), vectors[0].dag():
        with pytest.raises(ValueError, match=f"got {state.type}"):
            qd.Trajectories.from_states(range(3), [state] * 3)


def test_complex_signals_round_trip():
    z = np.exp(1j * np.arange(4.0))
    one = qd.Trajectories(range(4), z, signal_names=("c",))
    assert one.signal_names == ("re_c", "im_c") and one.values.shape == (1, 4, 2)
    assert one.until(2).complex_values.tolist() == [z[:3].tolist()]
    mixed_scales = np.stack([1e7 + 0 * z, z], axis=1)[None]
    assert (qd.Trajectories(range(4), mixed_scales).complex_values == mixed_scales).all()
    assert qd.Trajectories(range(4), [[*z[:3], np.nan]], lengths=[3]).kind == "complex"
    assert qd.Trajectories(range(4), z.real + 1e-14j).kind == "real"
    assert qd.Trajectories(range(4), z.real + 0j, kind="complex").signal_names == ("re_value", "im_value")


def test_projection_gives_the_nearest_valid_state():
    rng = np.random.default_rng(0)
    valid = make_random_states(rng, 500)
    assert states.project_onto_states(states.to_signals(valid)) == pytest.approx(states.to_signals(valid))
    for signals in rng.normal(size=(20, 9)):
        nearest = states.to_states(states.project_onto_states(signals, 1))
        assert np.linalg.eigvalsh(nearest).min() > -1e-12 and np.trace(nearest) == pytest.approx(1)
        # A projection onto a convex set makes an obtuse angle with every other member.
        assert np.einsum("ij,nji->n", states.to_states(signals) - nearest, valid - nearest).real.max() < 1e-12


@pytest.mark.parametrize(
    ("decay_rate", "noise", "is_constant"), [(0, 0, True), (0, 1e-2, True), (1e-6, 0, False), (1e-2, 1e-3, False)]
)
def test_trace_decay_is_distinguished_from_noise(decay_rate, noise, is_constant):
    rho = make_random_states(np.random.default_rng(0), 40) * np.exp(-decay_rate * np.arange(40))[:, None, None]
    assert (
        states.has_constant_trace(qd.Trajectories.from_states(range(40), rho).with_noise(noise).signals) == is_constant
    )
