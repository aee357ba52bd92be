import numpy as np
import pandas as pd
import pytest

import qdlib as qd
from qdlib.data import paper


@pytest.mark.parametrize("case", paper.CASES)
def test_paper_split(case):
    train, test = qd.paper_data(case)
    held_out_parameters = set(map(tuple, np.loadtxt(paper.HOLDOUT_FILE, delimiter=",", skiprows=1)))
    assert (len(train), len(test), train.windows(41)[0].shape) == (450, 50, (72_000, 41))
    assert all(tuple(p.values()) in held_out_parameters for p in test.parameters)
    assert not any(tuple(p.values()) in held_out_parameters for p in train.parameters)
    with np.load(paper.DATA_FILE) as archive:
        assert archive["error"].max() <= 1e-6


def test_paper_data_returns_a_copy():
    qd.paper_data("symmetric")[0].values[:] = 7
    assert qd.paper_data("symmetric")[0].values.max() < 1.001


def test_windows_stay_within_each_trajectory():
    data = qd.Trajectories(range(5), [[0, 1, 2, 3, 4], [5, 6, 7, np.nan, np.nan]], lengths=[5, 3])
    x, y = data.windows(2)
    assert (x.tolist(), y.tolist()) == ([[0, 1], [1, 2], [2, 3], [5, 6]], [2, 3, 4, 7])
    assert data[1].values.tolist() == [[5, 6, 7]]
    assert data.at_step(2).lengths.tolist() == [3, 2]


def test_qutip_results_are_accepted():
    import qutip

    result = qutip.sesolve(qutip.sigmax(), qutip.basis(2, 0), np.linspace(0, 4, 41), e_ops=[qutip.sigmaz()])
    history = qd.Trajectories(result.times, [np.asarray(row, complex) for row in result.expect])
    assert qd.forecast(history, 10).values[0, -1] == pytest.approx(np.cos(20), abs=1e-3)


@pytest.mark.parametrize(
    ("times", "values", "message"),
    [
        ([0, 1, 1, 2], [1, 1, 1, 1], "1 follows 1"),
        ([0, 1, 2], [1, 1], "shape"),
        ([0, 1j], [1, 1], "imaginary"),
        ([0, np.nan], [1, 1], "finite"),
    ],
)
def test_invalid_arrays_are_rejected(times, values, message):
    with pytest.raises(ValueError, match=message):
        qd.Trajectories(times, values)


FRAME = pd.DataFrame({"t": [0.0, 0.5, 1.0], "a": [1, 2, 3], "b": [4, 5, 6], "c": [7, 8, 9]})


@pytest.mark.parametrize(
    "arguments", [[FRAME.set_index("t")], [FRAME["t"], FRAME], [[0, 0.5, 1], FRAME[["a", "b", "c"]]]]
)
def test_data_frame_of_times_by_signals(arguments):
    data = qd.Trajectories(*arguments)
    assert data.times.tolist() == [0, 0.5, 1] and data.signal_names == ("a", "b", "c")
    assert data.values.tolist() == [[[1, 4, 7], [2, 5, 8], [3, 6, 9]]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME, "use set_index"),
        (FRAME.set_index("t").assign(note="x"), "'note' must be numeric"),
        (FRAME.set_index(pd.to_timedelta([0, 1, 2], unit="s")), "times must be numbers"),
    ],
)
def test_invalid_data_frames_are_rejected(frame, message):
    with pytest.raises(ValueError, match=message):
        qd.Trajectories(frame)
