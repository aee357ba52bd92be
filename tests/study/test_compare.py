import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

import qdlib as qd
from qdlib.cli import main
from qdlib.study.paper import choose_problems
from qdlib.study.study import Study


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def problem(small):
    return qd.Problem(small[:12].until(10), small[12:].until(10), history=2)


def compute_reference_mae(model, problem, noise=0):
    """Fit and score `model` directly, under the problem's main condition."""
    truth = next(iter(problem.conditions.values())).truth
    history = truth.until(problem.history).with_noise(noise)
    return qd.score(model.fit(problem.train).forecast(history, truth.times[-1], extrapolate=True), truth).mae


def test_compare_matches_fit_and_score(problem):
    truth = problem.conditions["holdout"].truth
    two_conditions = qd.Problem(problem.train, {"clean": truth, "noisy": (truth, 1e-3)}, history=2)
    models = {"named": "krr-l", "regularized": qd.build_model("krr-l", window=9, ridge=1.0), "cnn": "cnn"}
    table = qd.compare(models | {"long": qd.build_model("krr-l")}, two_conditions, folder="runs")
    mae = table.set_index(["label", "condition"])["mae"]
    assert mae["named", "clean"] == pytest.approx(
        compute_reference_mae(qd.build_model("krr-l", window=21), two_conditions), rel=1e-3
    )
    assert mae["regularized", "noisy"] == pytest.approx(
        compute_reference_mae(models["regularized"], two_conditions, 1e-3)
    )
    statuses = table.set_index("label")["status"].to_dict()
    assert statuses == {"named": "succeeded", "regularized": "succeeded", "cnn": "incompatible", "long": "incompatible"}
    errors = table.dropna(subset="error").set_index("label")["error"]
    assert "leaves no output" in errors["cnn"]
    assert errors["long"] == "it reads 41 points, but the history has 21"

    loaded = qd.load_results("runs").set_index("label")
    assert loaded["mae"].to_dict() == mae.xs("clean", level=1).to_dict()
    assert loaded["settings"]["regularized"]["ridge"] == 1
    reused = qd.compare({"renamed": models["regularized"]}, two_conditions, folder="runs")
    assert set(zip(reused["label"], reused["seconds"], strict=True)) == {("renamed", loaded["seconds"]["regularized"])}
    changed = qd.Problem(problem.train[1:], two_conditions.conditions, history=2)
    assert qd.compare([models["regularized"]], changed, folder="runs")["mae"][0] != mae["regularized", "clean"]


def test_a_regressor_equals_the_built_in_kernel(problem):
    built_in = qd.build_model("krr-g", window=21, sigma=1, ridge=1e-4)
    adapted = qd.from_regressor(KernelRidge(kernel="rbf", gamma=0.5), window=21, alpha=1e-4)
    assert compute_reference_mae(adapted, problem) == pytest.approx(compute_reference_mae(built_in, problem), rel=1e-4)
    with pytest.raises(ValueError, match="cannot be saved"):
        adapted.save("mine.qd")


def test_results_of_a_user_model_are_never_reused(problem, tmp_path):
    class Constant:
        def fit(self, windows, targets):
            self.value = float((tmp_path / "value").read_text())

        def predict(self, windows):
            return np.full(len(windows), self.value)

    errors = []
    for value in "0", "0.5":
        (tmp_path / "value").write_text(value)
        errors += list(qd.compare([qd.from_regressor(Constant(), window=5)], problem)["mae"])
    truth = problem.conditions["holdout"].truth.values[:, 21:]
    assert errors == pytest.approx([np.abs(truth).mean(), np.abs(truth - 0.5).mean()])


@pytest.mark.parametrize("signals", [1, 2])
def test_a_keras_network_learns_a_linear_recurrence(signals):
    from qdlib.models.networks.backend import keras

    def build_network(window, outputs):
        return keras.Sequential([keras.Input((window, signals)), keras.layers.Flatten(), keras.layers.Dense(outputs)])

    t = np.arange(60.0)
    data = qd.Trajectories(t, np.cos(t[:, None] + np.random.default_rng(0).uniform(0, 6, (20, 1, signals))))
    model = qd.from_keras(build_network, window=3, epochs=12, batch_size=16, learning_rate=0.02, outputs=signals)
    assert compute_reference_mae(model, qd.Problem(data[:16], data[16:].until(20), history=2)) < 0.01
    assert model.n_parameters == signals * (3 * signals + 1)
    with pytest.raises(ValueError, match="must give the next point"):
        model.with_settings(outputs=5).fit(data)


def test_tune_finds_the_best_on_validation_data_alone(problem):
    validation = qd.Problem(*problem.train.split(0.2), history=2)
    ridges = [1e2, 1e-4, 1.0]
    errors = [compute_reference_mae(qd.build_model("krr-l", window=21, ridge=ridge), validation) for ridge in ridges]
    tuning = qd.tune("krr-l", problem, {"ridge": ridges})
    assert list(tuning.table["mae"]) == pytest.approx(errors) and tuning.mae == pytest.approx(min(errors))
    assert tuning.model.settings.window == 21 and tuning.settings == {"ridge": ridges[np.argmin(errors)]}

    space = {"alpha": qd.Range(1e-6, 1e2, log=True), "window": [9, 21, 41]}
    swarm = qd.tune(qd.from_regressor(Ridge()), problem, space, steps=5, folder=None)
    assert swarm.mae == pytest.approx(compute_reference_mae(swarm.model, validation)) and swarm.mae < max(errors) / 2
    with pytest.raises(ValueError, match="no setting 'rigde'"):
        qd.tune("krr-l", problem, {"rigde": qd.Range(0, 1)})


@pytest.mark.slow
def test_the_papers_swarm_skips_infeasible_networks_and_resumes():
    two = qd.Range(2, 2, integer=True)
    space = {"sizes": (two, two), "kernel_sizes": (qd.Range(39, 42, integer=True), two)}  # only 39 is feasible
    results = []
    for expected_count in 1, 0:
        with Study("quick", epochs=1, data={"n_train": 3}) as study:
            results.append(study.swarm(steps=8, space=space))
        assert len(study.computed) == expected_count
    assert results[0].best["kernel_sizes_1"] == 39 and np.isinf(results[0].values).any()
    assert results[0].points == results[1].points


@pytest.mark.slow
def test_a_rematch_uses_seeds_that_did_not_pick_the_winner():
    space = {"sizes": (qd.Range(2, 2, integer=True),) * 2, "kernel_sizes": (qd.Range(3, 3, integer=True),) * 2}
    with Study("quick", epochs=1, data={"n_train": 3}, workers=1) as study:
        errors = study.rematch(study.swarm(steps=1, space=space), repeats=2)
    trained = [(result.settings["sizes"], result.settings["seed"]) for result in study.computed.values()]
    assert trained == [(sizes, seed) for seed in range(3) for sizes in ([2, 2], [235, 125])]
    losses = [result.report["curves"]["val_loss"][-1] for result in study.computed.values()]
    assert errors == {seed: tuple(losses[2 * seed : 2 * seed + 2]) for seed in range(3)}


@pytest.mark.parametrize(
    ("arguments", "epochs", "fraction"),
    [("--profile paper", 30, 1), ("--profile quick", 3, 0.2), ("--full-search", 30, 1), ("--epochs 7", 7, 0.2)],
)
def test_the_profile_sets_how_long_the_searches_train(arguments, epochs, fraction, monkeypatch):
    requested_settings = []

    def record_tasks(self, tasks, label):
        requested_settings.extend(task.description.settings for task in tasks)
        return [task.make_error_result("not run") for task in tasks]

    monkeypatch.setattr(Study, "run", record_tasks)
    CliRunner().invoke(main, f"study --part grid --part swarm {arguments}".split())
    assert {len(settings["kernel_sizes"]) for settings in requested_settings} == {0, 1, 2}
    assert {(settings["epochs"], settings["window_fraction"]) for settings in requested_settings} == {
        (epochs, fraction)
    }


def test_other_systems_are_simulated_as_requested():
    (problem,) = choose_problems(observable="sx", epsilon=[2], lam=[0.1, 0.2], gamma=[3], beta=[0.5], history=3)
    truth = problem.conditions["holdout"].truth
    assert {truth.parameters[0]["lam"], problem.train.parameters[0]["lam"]} == {0.1, 0.2} and problem.window == 31
    system = qd.SpinBoson(epsilon=2, lam=truth.parameters[0]["lam"], gamma=3, beta=0.5)
    assert truth.values == pytest.approx(qd.simulate(system, observable="sx").values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"history": 20}, "history must be a time between 0.1 and 20"), ({"history": 4, "noise": -1}, "noise must be")],
)
def test_invalid_problems_are_rejected(small, arguments, message):
    with pytest.raises(ValueError, match=message):
        qd.Problem(small, small, **arguments)


def test_the_command_compares_files_of_differing_lengths(small):
    for index, values in enumerate(small.values):
        np.savetxt(f"run{index}.dat", np.column_stack([small.times, values])[: 100 + 5 * index])
    command = "compare run*.dat --history 2 --model last --model cnn --model direct"
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    rows = [row.split(maxsplit=1) for row in result.stdout.splitlines()[2:]]
    assert result.exit_code == 0 and [row[0] for row in rows] == ["direct", "last", "cnn"]
    assert rows[2][1].strip() == "does not fit" and "cnn: does not fit: a window of 21 points" in result.stderr
