"""The interface that every model implements."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import qdlib as qd


@pytest.fixture(scope="module")
def model(small):
    return qd.build_model("krr-l", ridge=1e-4).fit(small)


def test_forecast_includes_the_history_and_score_excludes_it(small):
    forecast = qd.build_model("last").fit(small).forecast(small.until(4), 20)
    assert forecast.times == pytest.approx(small.times)
    assert (forecast.values[:, :41] == small.values[:, :41]).all()

    errors = np.abs(small.values[:, 41:] - small.values[:, 40:41])
    score = qd.score(forecast, small)
    assert score.mae == pytest.approx(errors.mean())
    assert score.times == pytest.approx(small.times[41:])
    assert score.per_trajectory == pytest.approx(errors.mean(axis=1))
    assert score.per_time == pytest.approx(errors.mean(axis=0))
    assert qd.score(forecast[2:4].until(10), small[2:4]).mae == pytest.approx(errors[2:4, :60].mean())


def test_history_with_a_finer_time_step_is_subsampled(model, small):
    expected = model.forecast(small[:2].until(4), 20)
    fine = qd.simulate([qd.SpinBoson(**parameters) for parameters in small.parameters[:2]], 20, 0.025, tol=1e-6)
    assert model.forecast(fine.until(4.06), 20).values == pytest.approx(expected.values, abs=1e-5)
    assert qd.score(expected, fine).mae == pytest.approx(qd.score(expected, small[:2]).mae, abs=1e-6)


def test_each_history_is_continued_from_its_own_end(model, small):
    from_short = model.forecast(small[:2].until(4), 20)
    from_long = model.forecast(small[:2].until(9), 20)
    assert from_long.values[:, 91] == pytest.approx(model.predict(small.values[:2, 50:91]))
    from_both = model.forecast(qd.Trajectories(small.times[:91], small.values[:2, :91], lengths=[41, 91]), 20)
    assert from_both.values == pytest.approx(np.array([from_short.values[0], from_long.values[1]]))


def test_invalid_histories_are_rejected(model, small):
    history_with_nan = small.until(4)
    history_with_nan.values[2, 7] = np.nan
    for history, t_max, message in [
        (small.until(3), 20, "too short: it has 31 points.*needs 41"),
        (history_with_nan, 20, "trajectory 2 holds NaN at t = 0.7"),
        (small.at_step(0.2), 30, "time step is 0.2, but 0.1"),
        (qd.Trajectories(0.3 * small.times, small.values), 30, "time step is 0.03"),
        (small.until(4), 4, "nothing to forecast"),
        (small.until(4), 1e12, "limits"),
        (small.until(4), 1e308, "makes inf steps"),
        (small.until(4), -1e308, "nothing to forecast"),
        (qd.Trajectories(small.times, 10 * small.values[0]), 30, "outside the training data.*qd.forecast"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.forecast(history, t_max)


def test_forecast_requires_fit(small):
    with pytest.raises(qd.NotFittedError):
        qd.build_model("cgru").forecast(small.until(4), 20)


def test_divergence_is_reported_and_not_clipped():
    t = np.arange(20.0)
    model = qd.build_model("krr-l", window=3, ridge=0).fit(qd.Trajectories(t, [1.5**t, 0.5**t]))
    with pytest.warns(qd.DivergenceWarning):
        forecast = model.forecast(qd.Trajectories(t[:3], [1.5 ** t[:3], 0 * t[:3]]), 40)
    assert forecast.diverged.tolist() == [True, False]
    assert forecast.values[0, -1] == pytest.approx(1.5**40, rel=1e-3)
    score = qd.score(forecast, qd.Trajectories(range(41), np.zeros((2, 41))))
    assert score.mae == np.inf
    assert "diverged (1 of 2)" in repr(score)


@pytest.mark.parametrize("name", qd.MODEL_NAMES)
def test_every_model_documents_itself_and_rejects_a_setting_called_name(name):
    model = qd.build_model(name=name)
    assert type(model).__doc__.splitlines()[0].endswith(".")
    assert all(field.description for field in type(model.settings).model_fields.values())
    with pytest.raises(ValueError, match="has no setting 'name'"):
        model.with_settings(name=3)


def test_refit_replaces_the_state_and_a_failed_fit_preserves_it(small):
    model = qd.build_model("krr-l").fit(small[:5]).fit(small[5:])
    with pytest.raises(ValueError, match="too short"):
        model.fit(small.until(2))
    assert (model.coefficients == qd.build_model("krr-l").fit(small[5:]).coefficients).all()


def test_extra_settings_reach_the_regressor(small):
    model = qd.from_regressor(Ridge(), alpha=1e-3).with_settings(fit_intercept=False).fit(small, calibrate=False)
    expected = Ridge(1e-3, fit_intercept=False).fit(*small.windows(41)).predict(small.values[:, :41])
    assert model.predict(small.values[:, :41]) == pytest.approx(expected)
