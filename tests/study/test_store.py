import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qdlib as qd
from qdlib.study.paper import choose_problems
from qdlib.study.results import read_result, write_result
from qdlib.study.runner import BOOK_RESULTS_DIRECTORY
from qdlib.study.store import PublishedResults, ResultCache
from qdlib.study.study import Study
from qdlib.study.summary import summarize_scores
from qdlib.study.tables import format_comparison_table
from qdlib.study.tasks import Task

FORMAT_2 = Path(__file__).parents[1] / "io" / "fixtures" / "results-2"
SYMMETRIC, ASYMMETRIC = choose_problems()


@pytest.fixture
def stored(small, tmp_path):
    task = Task("last", qd.Problem(small[:3], small[3:5], 4), label="nan")
    cache = ResultCache(tmp_path)
    result = task.execute()
    result.scores["holdout"] = replace(result.scores["holdout"], mae=np.inf, diverged_count=1)
    cache.put(task, result)
    return task, cache, result


def test_infinities_are_plain_json_and_a_failure_replaces_nothing(stored, tmp_path):
    task, cache, result = stored
    json.loads(next(tmp_path.glob("*.json")).read_text(), parse_constant=pytest.fail)
    cache.put(task, task.make_error_result("a later failure"))
    assert cache.get(task).to_record() == result.to_record() | {"format_version": 2}
    assert "diverged (1 of 2)" in format_comparison_table([cache.get(task)]).to_string()


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_corruption_never_gives_a_wrong_result(stored, suffix, tmp_path):
    task, cache, _ = stored
    path = next(tmp_path.glob(f"*.{suffix}"))
    original = cache.get(task).to_record()
    content = path.read_bytes()
    for bit in np.random.default_rng(0).integers(8 * len(content), size=300):
        path.write_bytes((int.from_bytes(content) ^ 1 << int(bit)).to_bytes(len(content)))
        loaded = cache.get(task)
        assert loaded is None or (suffix == "json" and loaded.to_record() == original)
    for corrupt_content in b"null", b"[]", b"{}", b"", content[:-9]:
        path.write_bytes(corrupt_content)
        assert cache.get(task) is None
    with pytest.warns(UserWarning, match="not a readable result"):
        assert qd.load_results(tmp_path).empty
    qd.compare(["last"], task.problem, folder=tmp_path)
    assert cache.get(task) is not None


@pytest.mark.parametrize("path", sorted(FORMAT_2.glob("*.json")), ids=lambda path: path.stem)
def test_a_released_record_is_written_back_unchanged(path, tmp_path):
    result = read_result(path)
    write_result(tmp_path / path.name, result)
    written, released = (json.loads(file.read_text()) for file in (tmp_path / path.name, path))
    if result.arrays:  # their compressed bytes depend on the version of zlib
        written |= {key: released[key] for key in ("arrays", "checksum")}
    assert written == released
    assert path.name.startswith(result.compute_key())
    np.testing.assert_equal(read_result(tmp_path / path.name).arrays, result.arrays)


def test_a_new_result_has_the_released_keys(stored):
    task, cache, _ = stored
    released = read_result(next(FORMAT_2.glob("assess-prony-*.json")))
    assert cache.get(task).to_record().keys() == released.to_record().keys()
    assert cache.get(task)["scores"]["holdout"].keys() == released["scores"]["holdout"].keys()


def test_an_incomplete_format_1_record_is_skipped(tmp_path):
    (tmp_path / "result.json").write_text('{"format_version": 1, "model": "last", "has_arrays": false}')
    with pytest.warns(UserWarning, match="not a readable result"):
        assert qd.load_results(tmp_path).empty


@pytest.mark.slow
def test_a_source_edit_invalidates_the_cache_but_not_published_results(tmp_path):
    package = shutil.copytree(Path(qd.__file__).parent, tmp_path / "qdlib")
    shutil.copytree(BOOK_RESULTS_DIRECTORY, tmp_path / "book" / "results")
    code = """
from qdlib.study.study import Study
with Study("paper", compute=False) as book, Study("quick", folder="user") as user:
    print(len(book.comparison()), len(user.comparison(["last"])), len(user.computed))
"""

    def count_results():
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split()

    assert count_results() == ["106", "1", "1"] and count_results() == ["106", "1", "0"]
    sources = {path: path.read_text("utf-8") for path in (package / "models").glob("*.py")}
    declaration = "\n    seed: int = Field("
    (path,) = (path for path, source in sources.items() if declaration in source)
    path.write_text(sources[path].replace(declaration, f"\n    added: int = 3{declaration}"), "utf-8")
    assert count_results() == ["106", "1", "1"]
    assert qd.load_results(tmp_path / "user")["code"].nunique() == 2


def test_a_timing_pass_times_this_machine(tmp_path, monkeypatch):
    with Study(folder=tmp_path) as study:
        (published,) = study.timing(["last"], published=True)
        (local,) = study.timing(["last"])
    assert len(study.computed) == 1 and local.forecast_seconds != published.forecast_seconds
    monkeypatch.setattr("platform.node", lambda: "another machine")
    with Study(folder=tmp_path) as other_study:
        assert other_study.timing(["last"])[0].forecast_seconds != local.forecast_seconds


@pytest.mark.parametrize(("model", "tolerance"), [("krr-l", 0.05), ("direct", 0.3), ("prony", 0.1)])
def test_the_code_still_gives_a_stored_score(model, tolerance):
    task = Task(model, ASYMMETRIC, calibrate=False)
    stored = PublishedResults(BOOK_RESULTS_DIRECTORY).get(task)
    recomputed = task.execute()
    assert recomputed.scores["holdout"].mae == pytest.approx(stored.scores["holdout"].mae, rel=tolerance)


@pytest.mark.slow
def test_the_code_still_gives_a_stored_nonlinear_kernel():
    task = Task("krr-g", ASYMMETRIC, calibrate=False)
    stored = PublishedResults(BOOK_RESULTS_DIRECTORY).get(task)
    recomputed = task.execute()
    assert recomputed.report["settings"] == stored.report["settings"]
    for name, tolerance in ("rank", 0.05), ("validation_mae", 0.15):
        assert recomputed.report[name] == pytest.approx(stored.report[name], rel=tolerance)
    # Rounding decides which centres the last fit picks, and that alone moves this error by 40%.
    assert 0.5 < recomputed.scores["holdout"].mae / stored.scores["holdout"].mae < 2


@pytest.mark.parametrize("model", ["ffnn", "rnn"])
@pytest.mark.slow
def test_the_code_still_gives_a_stored_learning_curve(model):
    stored = PublishedResults(BOOK_RESULTS_DIRECTORY).get(Task(model, SYMMETRIC)).report["curves"]
    recomputed = Task(model, SYMMETRIC.without_test_data(), {"epochs": 1}).execute().report["curves"]
    assert recomputed["loss"] == pytest.approx(stored["loss"][:1], rel=0.05)


def test_published_results_are_valid_and_unique():
    paths = list(BOOK_RESULTS_DIRECTORY.glob("*.json"))
    assert not [path for path in paths if read_result(path).error]
    assert len(PublishedResults(BOOK_RESULTS_DIRECTORY)._paths_by_key) == len(paths)
    assert 0 < sum(path.stat().st_size for path in BOOK_RESULTS_DIRECTORY.iterdir()) < 45e6


def test_variants_are_not_aggregated_as_seeds():
    with Study(case="symmetric", compute=False) as study:
        runs = study.rates(["ffnn"], [1e-4, 1e-3])
    table = summarize_scores(runs).droplevel("case")
    assert list(table.index) == ["ffnn", "ffnn (learning_rate=0.001)"]
    paper_rate_errors = [run.scores["holdout"].mae for run in runs if run.settings["learning_rate"] == 1e-4]
    assert list(table["seed_count"]) == [3, 3] and table["mae"].iloc[0] == pytest.approx(np.mean(paper_rate_errors))
    assert len(summarize_scores([runs[0], replace(runs[0], source_hash="edited")])) == 2
