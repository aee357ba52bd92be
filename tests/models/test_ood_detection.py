"""Trained models reject histories that they would forecast much worse than their validation set."""

import numpy as np
import pytest

import qdlib as qd
from benchmarks import guard
from benchmarks.guard_families import HELD_OUT_FAMILIES
from qdlib.models.rollout_validation import split_train_validation


def simulate_spin_boson(couplings, epsilon=1, beta=0.5):
    return qd.simulate([qd.SpinBoson(epsilon=epsilon, lam=lam, gamma=2, beta=beta) for lam in couplings])


@pytest.fixture(scope="module")
def training_set():
    return simulate_spin_boson(np.linspace(0.1, 0.6, 15))


@pytest.fixture(scope="module")
def test_set():
    """Systems from the distribution of the training set."""
    return simulate_spin_boson([0.15, 0.3, 0.47])


@pytest.fixture(scope="module", params=["krr-m2", "direct"])
def model(request, training_set):
    settings = {"rank": 500} if request.param == "krr-m2" else {}
    return qd.build_model(request.param, window=31, **settings).fit(training_set)


@pytest.mark.parametrize("until", [3, 6, 19.9])
def test_in_distribution_histories_are_accepted(model, test_set, until):
    rounded = qd.Trajectories(test_set.times, test_set.values.round(6))
    assert qd.score(model.forecast(rounded.until(until), 20), test_set).mae < 5e-3


def test_other_systems_are_rejected_unless_extrapolate_is_set(model, test_set):
    scaled_down = qd.Trajectories(test_set.times, 1e-12 * test_set.values)
    for other in simulate_spin_boson([0.3], epsilon=0), simulate_spin_boson([0.3], beta=2), scaled_down[1]:
        history = qd.Trajectories(other.times, [test_set.values[0], other.values[0]], names=("known", "new")).until(3)
        with pytest.raises(qd.OutsideTrainingData, match="^new lies outside"):
            model.forecast(history[1], 20)
        assert qd.score(model.forecast(history[1], 20, extrapolate=True), other).mae > 0.02


def test_rejected_histories_do_not_stop_a_batch(model, test_set):
    values = [test_set.values[0], -test_set.values[0], test_set.values[1], 1e100 * test_set.values[2]]
    truth = qd.Trajectories(test_set.times, values, names=tuple("abcd"))
    history = qd.Trajectories(truth.times[:41], truth.values[:, :41], names=truth.names, lengths=[31, 41, 41, 31])
    with pytest.warns(qd.RejectionWarning, match="^2 of 4 histories were rejected.* b lies outside"):
        forecast = model.forecast(history, 20)
    assert forecast.rejected.tolist() == [False, True, False, True] and not forecast.diverged.any()
    accepted = model.forecast(history[::2], 20)
    for name in "values", "lower", "upper":
        array = getattr(forecast, name)
        assert array[::2] == pytest.approx(getattr(accepted, name), abs=1e-6)
        assert np.isnan(array[1, 41:]).all() and np.isnan(array[3, 31:]).all()
        assert (array[1, :41] == history.values[1]).all()

    score = qd.score(forecast, truth)
    assert score.mae == np.inf and repr(score) == "<Score: rejected (2 of 4)>" and score.coverage < 0.6
    is_accepted = ~forecast.rejected
    assert qd.score(forecast[is_accepted], truth[is_accepted]).per_trajectory == pytest.approx(
        score.per_trajectory[::2]
    )


def test_extreme_values_are_rejected_without_overflow(model, test_set):
    with pytest.raises(qd.OutsideTrainingData):
        model.forecast(qd.Trajectories(test_set.times, 1e100 * test_set.values[0]).until(3), 20)


@pytest.mark.parametrize("until", [4, 20])
def test_noise_that_the_model_amplifies_is_rejected(training_set, test_set, until):
    model = qd.build_model("krr-l", ridge=1e-12).fit(training_set)
    assert not model.forecast(test_set.until(until), until + 16).diverged.any()
    with pytest.raises(qd.OutsideTrainingData, match="noisier"):
        model.forecast(test_set[0].until(until).with_noise(3e-4), until + 16)


@pytest.mark.parametrize("start_time", [0, 3, -50])
def test_later_segment_is_accepted_for_any_time_origin(training_set, test_set, start_time):
    model = qd.build_model("krr-g", window=31, rank=300).fit(training_set)
    segment = qd.Trajectories(start_time + test_set.times[:-30], test_set.values[:, 30:])
    assert qd.score(model.forecast(segment.until(start_time + 3), start_time + 17), segment).mae < 5e-3


def test_training_set_of_one_trajectory():
    t = 0.1 * np.arange(900)
    wave = qd.Trajectories(t, np.cos(t) + np.cos(2.3 * t))
    model = qd.build_model("krr-l", window=20, ridge=1e-10).fit(wave.until(50))
    assert qd.score(model.forecast(wave.until(70), t[-1]), wave).mae < 1e-4


def test_training_trajectories_of_unequal_length(training_set, test_set):
    lengths = np.where(np.arange(15) % 4 == 1, 60, 201)
    values = np.where(np.arange(201) < lengths[:, None], training_set.values, np.nan)
    ragged = qd.Trajectories(training_set.times, values, lengths=lengths)
    model = qd.build_model("krr-g", window=31, rank=300).fit(ragged)
    assert qd.score(model.forecast(test_set.until(3), 20), test_set).mae < 1e-2
    with pytest.raises(qd.OutsideTrainingData):
        model.forecast(simulate_spin_boson([0.3], beta=2).until(3), 20)


@pytest.mark.parametrize(("name", "settings"), [("krr-l", {"ridge": 1e-4}), ("krr-e", {"sigma": 8, "ridge": 1e-6})])
def test_validation_error_equals_the_held_out_error(training_set, name, settings):
    subset = training_set[::3]
    training, validation = split_train_validation(subset, seed=0)
    forecast = qd.build_model(name, **settings).fit(training).forecast(validation.until(4), 20, extrapolate=True)
    report = qd.build_model(name, **settings).fit(subset).report
    assert report["validation_worst"] == pytest.approx(qd.score(forecast, validation).per_trajectory.max(), rel=1e-3)


@pytest.mark.parametrize("ridge", [None, 1e-6])
def test_fit_raises_if_validation_diverges(ridge, monkeypatch):
    """The training trajectory ends while it still grows, and the validation trajectory continues at a constant."""
    monkeypatch.setattr("qdlib.models.ridge.tuning.RIDGE_GRID", np.array([1e-8, 1e-9]))
    values = np.tile(3.0 ** np.minimum(np.arange(900), 7), (2, 1))
    values[1, :3] = values[0, 5:8]
    model = qd.build_model("krr-l", window=3, ridge=ridge, seed=0)
    with pytest.raises(qd.FitError, match="validation forecasts of krr-l diverge") as raised:
        model.fit(qd.Trajectories(range(900), values[::-1], lengths=[900, 8]))
    assert raised.value.model.report["validation_mae"] == np.inf
    with pytest.raises(qd.NotFittedError):
        model.predict(values[:, :3])


@pytest.mark.slow
def test_error_rates_on_families_held_out_from_calibration():
    models = {"krr-g": {"rank": 200}, "direct": {}}
    experiments = list(guard.run_experiments(HELD_OUT_FAMILIES, models, windows_by_seed={5: 1}, history_count=50))
    is_wrong = np.hstack([experiment.is_wrong for experiment in experiments])
    is_accepted = np.hstack([experiment.find_accepted(experiment.compute_scores()) for experiment in experiments])
    assert is_wrong[1].mean() > 0.2
    assert guard.compute_error_rates(is_wrong, is_accepted).max() <= 0.05
