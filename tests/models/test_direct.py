import pytest

import qdlib as qd


@pytest.fixture(scope="module")
def split(train):
    return train.split(0.1, seed=1)


@pytest.fixture(scope="module")
def model(split):
    return qd.build_model("direct").fit(split[0])


def test_model_refits_for_longer_and_noisier_histories(model, split):
    _, validation = split

    def compute_mae(history):
        return qd.score(model.forecast(history, 20, extrapolate=True), validation).mae

    assert compute_mae(validation.until(8)) < compute_mae(validation.until(4)) < 1e-4
    assert compute_mae(validation.until(4).with_noise(1e-3)) < 1e-2


def test_times_outside_the_training_span_are_rejected(model, split):
    _, validation = split
    with pytest.raises(ValueError, match="trained up to t = 20"):
        model.forecast(validation.until(4), 20.1)
    with pytest.raises(ValueError, match="start at t = 0"):
        model.forecast(qd.Trajectories(validation.times[5:60], validation.values[:, 5:60]), 20)
