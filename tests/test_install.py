"""Installs the last commit outside the checkout by each documented method, and runs with user-specific settings."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv", path=ROOT / ".uv" / "bin") or "uv"
INTEL_MAC = "x86_64-apple-darwin"
LINUX = "x86_64-manylinux_2_28"
OLDEST_TENSORFLOW = "2.20.0" if sys.version_info < (3, 14) else "2.22.1"
pytestmark = pytest.mark.slow


def run_command(*command, cwd=ROOT, check=True, **environment_variables):
    process = subprocess.run(command, cwd=cwd, env=os.environ | environment_variables, capture_output=True, text=True)
    assert not (check and process.returncode), process.stderr
    return process


@pytest.fixture
def clone(tmp_path):
    run_command("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


@pytest.fixture
def environment(tmp_path):
    yield tmp_path / "environment"
    shutil.rmtree(tmp_path / "environment", ignore_errors=True)


def run_qdlib(environment, command, check=True):
    executable = environment / "bin" / "qdlib"
    return run_command(executable, *command.split(), cwd=environment.parent, check=check, PYTHONPATH="")


def check_quick_study(environment):
    table = run_qdlib(environment, "study --profile quick --model ffnn --model krr-l").stdout
    assert "520,045" in table
    assert "failed" not in table


def check_shipped_data(environment):
    code = "import qdlib as qd; print(qd.load_dataset('fmo')[0], *qd.build_leaderboard(['last'])['label'])"
    output = run_command(environment / "bin" / "python", "-c", code, cwd=environment.parent, PYTHONPATH="").stdout
    assert "200 × 201 points" in output
    assert "cgru (recipe=tuned)" in output
    assert "last (yours)" in output


def test_wheel_keeps_the_installed_tensorflow(clone, environment):
    run_command(UV, "venv", "--python", sys.executable, environment)
    install_command = UV, "pip", "install", "--python", environment
    run_command(*install_command, f"tensorflow=={OLDEST_TENSORFLOW}")
    run_command(UV, "build", "--wheel", cwd=clone)
    run_command(*install_command, next(clone.glob("dist/*.whl")))
    code = "import tensorflow; print(tensorflow.__version__)"
    version = run_command(environment / "bin" / "python", "-c", code).stdout
    assert version.strip() == OLDEST_TENSORFLOW
    check_shipped_data(environment)
    check_quick_study(environment)


def test_git_install_with_and_without_tensorflow(clone, environment):
    run_command(UV, "venv", "--python", sys.executable, environment)
    run_command(UV, "pip", "install", "--python", environment, f"git+{clone.as_uri()}")
    for number in range(1, 6):
        run_qdlib(environment, f"simulate --epsilon 1 --lam 0.{number} --gamma 2 --beta 0.5 --out run{number}.csv")
    assert "cuda" not in run_qdlib(environment, "fit run*.csv --model ffnn --epochs 1 --out ffnn.qd").stderr.lower()

    run_command(UV, "pip", "uninstall", "--python", environment, "tensorflow", "keras")  # as on an Intel Mac
    run_qdlib(environment, "fit run*.csv --model krr-l --out krr.qd")
    assert run_qdlib(environment, "forecast run1.csv --t-max 30").stdout.splitlines()[-1].startswith("30")
    rejected = run_qdlib(environment, "fit run*.csv --model ffnn --out again.qd", check=False)
    assert rejected.returncode
    assert "Intel Macs" in rejected.stderr
    assert "Traceback" not in rejected.stderr


def test_conda_install(clone, environment):
    conda = shutil.which("micromamba") or shutil.which("conda")
    assert conda, "this test needs micromamba or conda on the path"
    run_command(conda, "env", "create", "--yes", "--prefix", environment, "--file", "environment.yml", cwd=clone)
    check_quick_study(environment)


@pytest.mark.parametrize(
    ("platform", "python"),
    [(LINUX, python) for python in ("3.11", "3.12", "3.13", "3.14")]
    + [(INTEL_MAC, "3.11"), (INTEL_MAC, "3.14"), ("aarch64-apple-darwin", "3.14"), ("x86_64-pc-windows-msvc", "3.14")],
)
def test_locked_versions_resolve_to_binary_wheels(platform, python, tmp_path):
    requirements = tmp_path / "locked.txt"
    export_options = "--locked", "--all-extras", "--no-emit-project", "--no-hashes"
    run_command(UV, "export", *export_options, "--output-file", requirements)
    options = f"--no-config --only-binary :all: --no-annotate --python-platform {platform} --python-version {python}"
    pins = run_command(UV, "pip", "compile", requirements, *options.split(), MACOSX_DEPLOYMENT_TARGET="14.0").stdout
    assert "\nscipy==" in pins
    assert "tensorflow-cpu" not in pins
    assert ("\ntensorflow==" in pins) == (platform != INTEL_MAC)
    assert ("\nnvidia-cudnn" in pins) == (platform == LINUX)  # from the gpu extra


NETWORK_SCRIPT = """
import os, numpy as np, qdlib as qd

def build(window):
    import keras
    layers = keras.layers
    return keras.Sequential([keras.Input((window, 1)), layers.Conv1D(2, 3), layers.Flatten(), layers.Dense(1)])

train = qd.paper_data("symmetric")[0][::45]
model = qd.build_model("cnn", epochs=1, sizes=(2, 2), dense_units=2).fit(train, progress=False)
custom_model = qd.from_keras(build, window=41, epochs=1).fit(train, progress=False)
for forecaster in model, custom_model:
    print(*forecaster.forecast(train.until(4), 4.1, extrapolate=True).values[:, -1])
print(*model.to_keras()(train.values[:, :41, None]).numpy().ravel())

import keras
print(keras.config.floatx(), keras.config.image_data_format(), os.environ["KERAS_BACKEND"])
"""


def test_results_are_independent_of_keras_and_openmp_settings(tmp_path):
    *expected, _ = run_command(sys.executable, "-c", NETWORK_SCRIPT, KERAS_HOME=str(tmp_path)).stdout.splitlines()
    settings = {"backend": "torch", "floatx": "float16", "image_data_format": "channels_first"}
    (tmp_path / "keras.json").write_text(json.dumps(settings))
    environment_variables = {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": "jax", "OMP_NUM_THREADS": "2,1"}
    process = run_command(sys.executable, "-c", NETWORK_SCRIPT, **environment_variables)
    *actual, keras_settings = process.stdout.splitlines()
    assert np.loadtxt(actual) == pytest.approx(np.loadtxt(expected), abs=1e-5)
    assert keras_settings == "float16 channels_first jax"


@pytest.mark.parametrize(("value", "expected_thread_count"), [("3,1", 3), (" 3 ", 3), ("0", 1), ("", 1), ("many", 1)])
def test_omp_num_threads_is_parsed(value, expected_thread_count):
    code = "from qdlib.threads import _get_thread_pool; print(_get_thread_pool(0)._max_workers)"
    process = run_command(sys.executable, "-c", code, OMP_NUM_THREADS=value, LOKY_MAX_CPU_COUNT="1")
    assert int(process.stdout) == expected_thread_count
