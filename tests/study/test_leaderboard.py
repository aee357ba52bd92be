from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qdlib as qd
from qdlib.study import leaderboard
from qdlib.study.labels import assign_unique_labels
from qdlib.study.runner import BOOK_RESULTS_DIRECTORY
from qdlib.study.tasks import Task
from qdlib.study.workers import LocalWorkers

FORMAT_1_MODELS = Path(__file__).parents[1] / "io" / "fixtures" / "models-1"


@pytest.fixture(scope="module")
def book_table():
    return qd.load_results(BOOK_RESULTS_DIRECTORY)


@pytest.fixture(autouse=True)
def run_tasks_in_process(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalWorkers, "run", lambda self, tasks: ((task, task.execute()) for task in tasks))


def test_runs_share_a_label_only_if_they_differ_in_their_seed(book_table):
    assert not book_table.duplicated(["label", "case", "seed"]).any()
    groups = book_table.groupby(["label", "case"])
    assert groups[["model", "experiment", "n_train", "history", "noise", "data"]].nunique().max().max() == 1
    cgru = book_table.query("model == 'cgru' and case == 'asymmetric'")
    recipes = cgru["settings"].map(lambda settings: settings.get("recipe", "paper"))
    assert set(cgru["label"][recipes == "tuned"]) == {"cgru (recipe=tuned)"}
    assert "cgru" in set(cgru["label"][recipes == "paper"])


def test_labels_name_what_differs(small):
    result = Task("krr-l", qd.Problem(small, small[:2], 4)).make_error_result("not run")
    variants = {
        "krr-l (ridge=0.5)": {"settings": result.settings | {"ridge": 0.5}},
        "krr-l (n_train=3)": {"n_train": 3, "data_hash": "other"},
        "krr-l (history=2)": {"history": 2},
        "krr-l (noise=0.1)": {"noise": 0.1},
        "krr-l (run=2)": {},
        "mine": {"label": "mine"},
    }
    for expected, changes in variants.items():
        assert assign_unique_labels([result, replace(result, **changes)]) == ["krr-l", expected]
    other_seed = replace(result, settings=result.settings | {"seed": 1}, source_hash="edited")
    assert assign_unique_labels([result, other_seed, replace(result, case="other", n_train=3)]) == ["krr-l"] * 3
    assert len(set(assign_unique_labels([result, replace(other_seed, data_hash="other")]))) == 2
    assert len(set(assign_unique_labels([result, replace(result, model="direct")]))) == 2


def test_the_shipped_scores_are_those_of_the_stored_results(tmp_path, monkeypatch):
    shipped = leaderboard.read_published_scores()
    leaderboard.write_published_scores(tmp_path / "scores.csv")
    monkeypatch.setattr(leaderboard, "SCORES_FILE", tmp_path / "scores.csv")
    assert shipped.equals(leaderboard.read_published_scores()), "run tools/update_leaderboard.py"


def test_published_rows_need_no_stored_results(book_table, monkeypatch, tmp_path):
    monkeypatch.setattr("qdlib.study.runner.BOOK_RESULTS_DIRECTORY", tmp_path / "absent")
    monkeypatch.setattr(LocalWorkers, "run", lambda *_: pytest.fail("a published model was trained"))
    table = qd.build_leaderboard(case="asymmetric")
    assert list(table.index) == list(range(1, len(table) + 1))
    assert table["mae"].is_monotonic_increasing and table["label"].is_unique
    assert set(qd.PAPER_MODEL_NAMES) < set(table["label"])
    row = table.set_index("label").loc["cgru (recipe=tuned)"]
    errors = book_table.query("label == 'cgru (recipe=tuned)' and case == 'asymmetric'")["mae"]
    expected = [errors.mean(), errors.min(), errors.max(), 3, 450]
    assert list(row[["mae", "best_seed_mae", "worst_seed_mae", "n_seeds", "n_train"]]) == pytest.approx(expected)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("condition", "noise"), [("holdout", 0), ("noise 1e-3", 1e-3)])
def test_fitted_and_unfitted_models_are_ranked(small, condition, noise):
    fitted = qd.build_model("krr-l", ridge=1e-3).fit(small, progress=False)
    unfitted = qd.build_model("krr-l", ridge=1e-3)
    models = {"fitted": fitted, "unfitted": unfitted, "last": "last"}
    table = qd.build_leaderboard(models, condition=condition, seeds=[0, 1], progress=False)
    assert table["mae"].is_monotonic_increasing
    rows = table.set_index("label")
    own = rows.query("source == 'yours'")[["n_seeds", "n_train"]]
    assert own.T.to_dict("list") == {"fitted": [1, 15], "unfitted": [2, 450], "last (yours)": [1, 450]}
    assert rows["mae"]["last (yours)"] == pytest.approx(rows["mae"]["last"])
    test = qd.load_dataset("asymmetric")[1]
    forecast = fitted.forecast(test.until(4).with_noise(noise), 20, extrapolate=True)
    assert rows["mae"]["fitted"] == pytest.approx(qd.score(forecast, test).mae)
    with pytest.raises(qd.NotFittedError):
        unfitted.forecast(test.until(4), 20)


def test_a_model_without_a_forecast_comes_last_with_its_reason(small):
    two_signals = qd.Trajectories(small.times, np.stack([small.values, small.values**2], axis=2))
    models = {"signals": qd.build_model("krr-l").fit(two_signals), "window": qd.build_model("krr-l", window=50)}
    with pytest.warns(UserWarning, match="gave no forecast") as record:
        rows = qd.build_leaderboard(models).tail(2).set_index("label")
    assert len(record) == 2 and set(rows["status"]) == {"incompatible"}
    assert "2 real signals" in rows["error"]["signals"] and "50 points" in rows["error"]["window"]


def test_a_format_1_model_has_an_unknown_training_size():
    model = qd.load_model(FORMAT_1_MODELS / "krr-m2.qd")
    (row,) = qd.build_leaderboard([model]).query("source == 'yours'").itertuples()
    assert row.n_train is pd.NA and row.mae > 0


def test_a_case_without_published_scores_warns(monkeypatch):
    scores = leaderboard.read_published_scores().query("case != 'fmo'")
    monkeypatch.setattr(leaderboard, "read_published_scores", lambda: scores)
    with pytest.warns(UserWarning, match="no published scores for case='fmo'"):
        (mae,) = qd.build_leaderboard(["last"], "fmo", progress=False)["mae"]
    values = qd.load_dataset("fmo")[1].values
    assert mae == pytest.approx(np.abs(values[:, 41:] - values[:, 40:41]).mean())


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"case": "both"}, ValueError, "case must be one of symmetric, asymmetric, fmo"),
        ({"case": "fmo", "condition": "off grid"}, ValueError, "condition must be one of holdout"),
        ({"models": {"mine": len}}, TypeError, "not a qdlib model"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        qd.build_leaderboard(**arguments)
