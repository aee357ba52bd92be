import numpy as np
import pytest
import qutip as qt
from click.testing import CliRunner

from benchmarks import baseline_cache, baselines, published, zoo
from qdlib.data.states import to_signals

pytestmark = pytest.mark.filterwarnings("error::benchmarks.baselines.FallbackWarning")

TIMES = np.arange(120)
HISTORY_LENGTH = 40
STEP_COUNT = len(TIMES) - HISTORY_LENGTH
OSCILLATION = (0.3 + np.exp(-0.02 * TIMES) * np.cos(0.5 * TIMES))[None, :, None]
MAP_BASELINES = [baselines.forecast_with_transfer_tensors, baselines.forecast_with_time_local_map]


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(baseline_cache, "CACHE_DIRECTORY", tmp_path / "cache")
    return tmp_path / "cache"


def simulate_qubit(elapsed_times):
    """The signals of a Lindblad qubit from all initial states, after each of `elapsed_times`."""
    liouvillian = qt.liouvillian(qt.sigmax() + 0.4 * qt.sigmaz(), [0.3 * qt.sigmam()])
    maps = [(liouvillian * time).expm() for time in elapsed_times]
    states = [zoo.stack_states(propagate(state) for propagate in maps) for state in zoo.build_initial_states(2, True)]
    return to_signals(np.array(states))


@pytest.mark.parametrize("name", ["dmd", "bop"])
@pytest.mark.parametrize("signal_count", [1, 2])
def test_dmd_is_exact_for_a_sum_of_exponentials(name, signal_count):
    exact = np.concatenate([OSCILLATION, np.exp(-0.05 * TIMES)[None, :, None]], axis=2)[..., :signal_count]
    forecast = baseline_cache.run_baseline(name, exact[:, :HISTORY_LENGTH], STEP_COUNT)
    assert not forecast.used_fallback
    assert forecast.values == pytest.approx(exact[:, HISTORY_LENGTH:], abs=1e-8)


def test_hankel_dmd_keeps_a_weak_mode_of_clean_data():
    exact = OSCILLATION + 1e-6 * np.cos(1.3 * TIMES)[:, None]
    forecast = baselines.forecast_with_hankel_dmd(exact[:, :HISTORY_LENGTH], STEP_COUNT)
    assert forecast == pytest.approx(exact[:, HISTORY_LENGTH:], abs=1e-8)


def test_threshold_bop_dmd_recovers_a_noisy_damped_oscillation():
    exact = OSCILLATION - 0.3
    history = exact[:, :HISTORY_LENGTH] + np.random.default_rng(0).normal(0, 1e-5, (1, HISTORY_LENGTH, 1))
    forecast = baselines.forecast_with_threshold_bop_dmd(history, STEP_COUNT)
    assert forecast == pytest.approx(exact[:, HISTORY_LENGTH:], abs=2e-5)


def test_bop_dmd_is_seeded_and_has_an_interval_on_the_scale_of_the_noise():
    history = OSCILLATION[:, :HISTORY_LENGTH] + np.random.default_rng(0).normal(0, 1e-3, (1, HISTORY_LENGTH, 1))
    values, half_widths = baselines.forecast_with_bop_dmd(history, STEP_COUNT)
    assert values == pytest.approx(OSCILLATION[:, HISTORY_LENGTH:], abs=5e-3)
    assert 1e-5 < half_widths.mean() < 1e-2
    np.random.seed(1)
    assert np.array_equal(baselines.forecast_with_bop_dmd(history, STEP_COUNT)[1], half_widths)


@pytest.mark.parametrize("baseline", MAP_BASELINES)
def test_dynamical_maps_are_exact_without_memory(baseline):
    exact = simulate_qubit(0.2 * np.arange(40))
    assert baseline(exact[:, :10], 30) == pytest.approx(exact[:, 10:], abs=1e-9)


def test_time_local_map_is_exact_once_the_generator_is_constant():
    exact = simulate_qubit(np.cumsum([0, 0.05, 0.1, 0.15] + [0.2] * 36))
    assert baselines.forecast_with_time_local_map(exact[:, :10], 30) == pytest.approx(exact[:, 10:], abs=1e-9)


def test_divergent_transfer_tensors_fall_back_to_the_last_value():
    history = simulate_qubit(0.2 * np.arange(10)) * 1.5 ** np.arange(10)[:, None]
    forecast = baseline_cache.run_baseline("ttm", history, 30)
    assert forecast.used_fallback
    assert np.array_equal(forecast.values, baselines.forecast_with_last_value(history, 30))


@pytest.mark.parametrize("name", ["dmd", "bop"])
def test_dmd_falls_back_on_a_history_of_rank_zero(name):
    forecast = baseline_cache.run_baseline(name, np.zeros((1, 20, 1)), 5)
    assert forecast.used_fallback
    assert np.array_equal(forecast.values, np.zeros((1, 5, 1)))


def test_cache_is_keyed_by_history_and_step_count(cache_directory, monkeypatch):
    history = OSCILLATION[:, :HISTORY_LENGTH]
    expected = baseline_cache.run_baseline("dmd", history, 5)
    baseline_cache.run_baseline("dmd", history, 6)
    baseline_cache.run_baseline("dmd", 2 * history, 5)
    assert len(list(cache_directory.iterdir())) == 3
    monkeypatch.delitem(baseline_cache.BASELINES, "dmd")
    assert np.array_equal(baseline_cache.run_baseline("dmd", history, 5).values, expected.values)


def test_published_scores_only_the_selected_columns(tmp_path):
    path = str(tmp_path / "output.dat")
    np.savetxt(path, np.column_stack([0.1 * TIMES, OSCILLATION.ravel(), TIMES**3])[:80])
    result = CliRunner().invoke(published.main, [path, "--columns", path, "2"])
    assert result.exit_code == 0
    assert "BOP-DMD ÷ qdlib" in result.output
    overall_row = next(line for line in result.output.splitlines() if line.startswith("| all"))
    assert float(overall_row.split("|")[4]) < 1e-6


def test_published_rejects_columns_of_an_unlisted_file():
    result = CliRunner().invoke(published.main, ["a.dat", "--columns", "b.dat", "2"])
    assert result.exit_code == 2
    assert "got 'b.dat'" in result.output
