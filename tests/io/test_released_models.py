"""Model files: the formats of earlier releases, round trips, and corrupt input.

Release 0.1.0 wrote the fixtures of format 1, and commit e4513a9 those of format 2. Those of format 3
were written when it was introduced. They must never be regenerated.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import qdlib as qd

FORMAT_2_DIRECTORY = Path(__file__).with_name("fixtures") / "models-2"
FORMAT_1_DIRECTORY = FORMAT_2_DIRECTORY.with_name("models-1")
FORMAT_3_DIRECTORY = FORMAT_2_DIRECTORY.with_name("models-3")
TRAINED_MODELS = ("krr-dp", "krr-l", "direct", "tuned-cgru", "states")


def load_expected_forecast(name):
    with np.load(FORMAT_2_DIRECTORY / "forecasts.npz") as archive:
        times, values = archive[f"{name}/times"], archive[f"{name}/values"]
    if name == "states":
        return qd.Trajectories(times, values, kind="state")
    return qd.Trajectories(times, values, signal_names=("population",))


def read_entries(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").item())
    del header["qdlib_version"], header["format_version"]
    header["settings"].pop("training_noise", None)  # format 3 added it
    header["arrays"].sort()
    return header, arrays


@pytest.mark.parametrize("name", TRAINED_MODELS)
def test_format_2_model_forecasts_as_when_saved(name):
    expected = load_expected_forecast(name)
    model = qd.load_model(FORMAT_2_DIRECTORY / f"{name}.qd")
    forecast = model.forecast(expected.until(2), t_max=4)
    assert forecast.values == pytest.approx(expected.values, abs=1e-4 * np.ptp(expected.values))
    assert forecast.lower is None


def build_fixture_network(window):
    from qdlib.models.networks.backend import keras

    layers = [keras.layers.Flatten(), keras.layers.Dense(4, "tanh"), keras.layers.Dense(1)]
    return keras.Sequential([keras.Input((window, 1)), *layers])


@pytest.mark.parametrize("name", ["direct", "krr-g", "ffnn", "keras"])
def test_format_3_model_keeps_its_interval(name, tmp_path):
    original = FORMAT_3_DIRECTORY / f"{name}.qd"
    model = qd.load_model(original, build=build_fixture_network if name == "keras" else None)
    with np.load(FORMAT_3_DIRECTORY / "forecasts.npz") as archive:
        forecast = model.forecast(qd.Trajectories(archive["times"], archive["history"]), 4, extrapolate=True)
        assert np.array([forecast.values, forecast.lower, forecast.upper]) == pytest.approx(archive[name], abs=1e-4)
    model.save(tmp_path / "copy.qd")
    assert read_entries(tmp_path / "copy.qd")[0] == read_entries(original)[0]


@pytest.mark.parametrize("name", ["krr-dp", "krr-l", "direct", "tuned-cgru"])
def test_format_2_model_keeps_its_out_of_distribution_check(name):
    history = load_expected_forecast(name)[0].until(2)
    shifted = qd.Trajectories(history.times, history.values + 500, signal_names=history.signal_names)
    with pytest.raises(qd.OutsideTrainingData):
        qd.load_model(FORMAT_2_DIRECTORY / f"{name}.qd").forecast(shifted, t_max=4)


def test_format_2_untrained_model_keeps_its_settings():
    assert qd.load_model(FORMAT_2_DIRECTORY / "prony.qd").settings.bounds == (-np.inf, 50)


@pytest.mark.parametrize("name", [*TRAINED_MODELS, "prony", "saved-again-from-format-1"])
def test_saving_reproduces_every_stored_key_and_value(name, tmp_path):
    original = FORMAT_2_DIRECTORY / f"{name}.qd"
    qd.load_model(original).save(tmp_path / "copy.qd")
    copy, expected = read_entries(tmp_path / "copy.qd"), read_entries(original)
    if name == "prony":  # settings that were added since then take their defaults
        expected[0]["settings"] |= dict.fromkeys(["dt", "steady_state", "steady_state_error"])
    np.testing.assert_equal(copy, expected)


@pytest.mark.parametrize("name", ["cblstm", "krr-m2", "direct"])
def test_format_1_model_forecasts_as_when_saved(name, train):
    expected = json.loads((FORMAT_1_DIRECTORY / "forecasts.json").read_text())[name]
    forecast = qd.load_model(FORMAT_1_DIRECTORY / f"{name}.qd").forecast(train[0].until(4), t_max=5)
    assert forecast.values[0, 41:] == pytest.approx(expected, abs=1e-5)


def test_format_1_model_keeps_its_out_of_distribution_check_when_saved_again(small, tmp_path):
    original = qd.load_model(FORMAT_1_DIRECTORY / "krr-m2.qd")
    original.save(tmp_path / "copy.qd")
    reloaded = qd.load_model(tmp_path / "copy.qd")
    history = small[0].until(4)
    assert (reloaded.forecast(history, 9).values == original.forecast(history, 9).values).all()
    with pytest.raises(qd.OutsideTrainingData):
        reloaded.forecast(qd.Trajectories(history.times, 1 + history.values), 9)


@pytest.fixture(scope="module")
def linear_model(small):
    return qd.build_model("krr-l", ridge=1e-4).fit(small)


@pytest.mark.filterwarnings("ignore::qdlib.DivergenceWarning")
@pytest.mark.parametrize("name", ["ffnn", "cgru", "krr-l", "krr-m2", "krr-dp", "direct", "prony", "last"])
def test_save_and_load_round_trip(name, small, tmp_path):
    settings = {"sizes": (4, 5), "epochs": 1} if name in ("ffnn", "cgru") else {}
    model = qd.build_model(name, **settings).fit(small[:4], calibrate=name != "cgru")
    path = tmp_path / "model.qd"
    model.save(path)
    loaded = qd.load_model(path)
    history = small[:2].until(4)
    actual, expected = loaded.forecast(history, 20), model.forecast(history, 20)
    np.testing.assert_equal((actual.values, actual.lower), (expected.values, expected.lower))
    assert loaded.report == model.report
    assert loaded.settings.model_dump() == model.settings.model_dump()
    with pytest.raises(FileExistsError):
        model.save(path)
    model.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]


def test_save_expands_the_home_directory_and_records_versions(linear_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    linear_model.save("~/model.qd")
    assert qd.load_model("~/model.qd").report == linear_model.report
    with np.load(tmp_path / "model.qd") as archive:
        header = json.loads(archive["header"].item())
    assert (header["format_version"], header["qdlib_version"]) == (3, qd.__version__)


def test_truncated_pickled_and_newer_files_are_rejected(linear_model, tmp_path):
    linear_model.save(tmp_path / "valid.qd")
    (tmp_path / "truncated.qd").write_bytes((tmp_path / "valid.qd").read_bytes()[:-200])
    np.savez(tmp_path / "pickled.npz", header=np.array([print], dtype=object))
    np.savez(tmp_path / "newer.npz", header=np.array(b'{"format_version": 4}'))
    messages = {"truncated.qd": "not a readable", "pickled.npz": "allow_pickle", "newer.npz": "version 4"}
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            qd.load_model(tmp_path / name)


def test_bit_flip_gives_a_one_line_error_or_has_no_effect(small, tmp_path):
    model = qd.build_model("krr-l", window=3, ridge=1e-4).fit(small[:2].until(1))
    history = small[0].until(0.5)
    expected = model.forecast(history, 1, extrapolate=True).values
    path = tmp_path / "model.qd"
    model.save(path)
    content = path.read_bytes()
    rng = np.random.default_rng(0)
    rejected_count = 0
    for position in rng.integers(len(content), size=400):
        corrupt = bytearray(content)
        corrupt[position] ^= 1 << int(rng.integers(8))
        path.write_bytes(corrupt)
        try:
            loaded = qd.load_model(path)
        except ValueError as error:
            assert "not a readable qdlib model" in str(error)
            assert "\n" not in str(error)
            rejected_count += 1
        else:
            assert (loaded.forecast(history, 1, extrapolate=True).values == expected).all()
    assert rejected_count > 200


@pytest.mark.parametrize("missing_key", ["coefficients", "domain_runs", "units_scale", "calibration_rows", "header"])
def test_missing_entry_is_named(linear_model, missing_key, tmp_path):
    linear_model.save(tmp_path / "complete.qd")
    with np.load(tmp_path / "complete.qd") as archive:
        np.savez(tmp_path / "incomplete.npz", **{key: archive[key] for key in archive if key != missing_key})
    with pytest.raises(ValueError, match=f"not a readable qdlib model: it lacks '{missing_key}'"):
        qd.load_model(tmp_path / "incomplete.npz")
