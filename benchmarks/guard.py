"""The error rates of a trained model's out-of-distribution guard.

A model forecasts histories under three conditions: in distribution, of systems with shifted parameters, and in
distribution with more noise. The guard should reject few of the first, and accept few wrong forecasts of the others.
"""

import warnings
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import qdlib as qd
from qdlib.models import local_interpolation, ood_detection
from qdlib.models.fitting import TrainedForecaster

from .guard_families import DEVELOPMENT_FAMILIES, HELD_OUT_FAMILIES, TIMES, Family

IN_DISTRIBUTION, SHIFTED, NOISY = range(3)  # the indices of the conditions
HISTORY_COUNT = 200  # under each condition, for each training set
LOG10_NOISE_RANGE = (-7, -2)
FAST_MODELS = {"krr-l": {}, "krr-g": {"rank": 500}, "krr-m2": {"rank": 700}, "direct": {}}
NETWORKS = {
    "ffnn": {"sizes": (64, 64), "recipe": "tuned"},
    "cgru": {"sizes": (8, 8), "dense_units": 32, "learning_rate": 3e-3},
}
# Each seed draws a training set of every family, and maps to the length of its histories in windows.
DEVELOPMENT_WINDOWS_BY_SEED = {0: 1, 2: 1, 4: 2}
TEST_WINDOWS_BY_SEED = {1: 1, 3: 2}

CURVATURES = (0.001, 0.003, 0.01, 0.03)
GROWTH_FACTORS = (25, 50, 100)
DISAGREEMENT_FRACTIONS = (0.25, 0.5, 1.0)
DEVELOPMENT_RATE_LIMIT = 0.035  # below the documented 5%, as a margin for other families
REPORTED_CANDIDATE_COUNT = 12


class Experiment(NamedTuple):
    """One trained model's forecasts under the three conditions."""

    family: str
    model: TrainedForecaster
    forecast: qd.Forecast
    is_wrong: np.ndarray  # (conditions, histories)

    def compute_scores(self) -> ood_detection.OodScores:
        """The guard's out-of-distribution scores of the forecasts."""
        fitted = self.model.fitted
        (batch,) = ood_detection.split_into_batches(self.forecast, fitted.scaler, self.model.settings.window)
        return fitted.detector.compute_scores(batch, self.model._predict_standardized)

    def find_accepted(self, scores: ood_detection.OodScores, **constants: float) -> np.ndarray:
        """The mask (conditions, histories) of the forecasts that the guard accepts, with `constants` overridden."""
        normalized_scores = scores.normalize(self.model.fitted.detector.tolerance, **constants)
        return (normalized_scores.max(axis=0) <= 1).reshape(self.is_wrong.shape)


class Outcomes(NamedTuple):
    """Two masks (conditions, histories) of forecasts."""

    is_wrong: np.ndarray
    is_accepted: np.ndarray


def run_experiments(
    families: dict[str, Family], models: dict[str, dict], windows_by_seed: dict[int, int], history_count: int
) -> Iterator[Experiment]:
    """For each seed and family, train each of `models` (names and settings) and forecast without the guard."""
    for seed, (family_index, (family_name, family)) in product(windows_by_seed, enumerate(families.items())):
        rng = np.random.default_rng([seed, family_index])
        train = family.sample_trajectories(family.train_count, rng).with_noise(family.noise, seed)
        signals = np.concatenate(
            [family.sample_trajectories(history_count, rng, shifted).signals for shifted in (False, True, False)]
        )
        truth = qd.Trajectories(TIMES, signals, kind=train.kind)
        extra_noise = np.r_[np.zeros(2 * history_count), 10 ** rng.uniform(*LOG10_NOISE_RANGE, history_count)]
        history_length = windows_by_seed[seed] * family.window
        observed = rng.normal(signals[:, :history_length], np.hypot(extra_noise, family.noise)[:, None, None])
        history = qd.Trajectories(TIMES[:history_length], observed, kind=train.kind)
        signal_range = np.ptp(train.signals, axis=(0, 1)).max()
        for name, settings in models.items():
            model = qd.build_model(name, window=family.window, **settings).fit(train, progress=False, calibrate=False)
            with warnings.catch_warnings(action="ignore", category=qd.DivergenceWarning):
                forecast = model.forecast(history, TIMES[-1], extrapolate=True)
            error_threshold = max(10 * model.report["validation_worst"], 0.01 * signal_range)
            is_wrong = qd.score(forecast, truth).per_trajectory > error_threshold
            yield Experiment(family_name, model, forecast, is_wrong.reshape(3, history_count))


def compute_error_rates(is_wrong: np.ndarray, is_accepted: np.ndarray) -> np.ndarray:
    """The rejected fraction in distribution, and under each other condition the wrong fraction of those accepted."""
    rates = (is_wrong & is_accepted).sum(axis=1) / np.maximum(is_accepted.sum(axis=1), 1)
    rates[IN_DISTRIBUTION] = 1 - is_accepted[IN_DISTRIBUTION].mean()
    return rates


def _concatenate_outcomes(outcomes: Iterable[Outcomes]) -> Outcomes:
    return Outcomes(*np.concatenate(list(outcomes), axis=-1))


def _pool_seeds(experiments: list[Experiment], accepted_masks: list[np.ndarray]) -> dict[tuple[str, str], Outcomes]:
    """The outcomes of all seeds together, for each pair of a family and a model."""
    groups = {}
    for experiment, is_accepted in zip(experiments, accepted_masks, strict=True):
        pair = experiment.family, experiment.model.name
        groups.setdefault(pair, []).append(Outcomes(experiment.is_wrong, is_accepted))
    return {pair: _concatenate_outcomes(group) for pair, group in groups.items()}


def search_guard_constants() -> dict:
    """Rank a grid of the guard's constants by their false rejection rate on the development families."""
    experiments = list(run_experiments(DEVELOPMENT_FAMILIES, FAST_MODELS, DEVELOPMENT_WINDOWS_BY_SEED, HISTORY_COUNT))
    candidates = []
    for curvature in CURVATURES:
        with patch.object(local_interpolation, "CURVATURE", curvature):
            all_scores = [experiment.compute_scores() for experiment in experiments]
        for growth_factor, disagreement_fraction in product(GROWTH_FACTORS, DISAGREEMENT_FRACTIONS):
            constants = {"growth_factor": growth_factor, "disagreement_fraction": disagreement_fraction}
            accepted_masks = [
                experiment.find_accepted(scores, **constants)
                for experiment, scores in zip(experiments, all_scores, strict=True)
            ]
            pair_outcomes = _pool_seeds(experiments, accepted_masks).values()
            total = _concatenate_outcomes(pair_outcomes)
            candidates.append(
                {
                    "curvature": curvature,
                    **constants,
                    "max_rate": max(compute_error_rates(*outcomes).max() for outcomes in pair_outcomes),
                    "false_rejection_rate": np.mean(~total.is_accepted, where=~total.is_wrong),
                }
            )
    candidates.sort(
        key=lambda row: (row["max_rate"] > DEVELOPMENT_RATE_LIMIT, row["false_rejection_rate"], row["max_rate"])
    )
    return {
        "rate_limit": DEVELOPMENT_RATE_LIMIT,
        "current": {
            "curvature": local_interpolation.CURVATURE,
            "growth_factor": ood_detection.GROWTH_FACTOR,
            "disagreement_fraction": ood_detection.DISAGREEMENT_FRACTION,
        },
        "candidates": candidates[:REPORTED_CANDIDATE_COUNT],
    }


def _summarize_outcomes(name: str, outcomes_by_pair: dict[tuple[str, str], Outcomes]) -> dict:
    """The error rates of the family or model `name`, pooled over its pairs and for its worst pair."""
    pair_outcomes = [outcomes for pair, outcomes in outcomes_by_pair.items() if name in pair]
    total = _concatenate_outcomes(pair_outcomes)
    rates = compute_error_rates(*total)
    max_rates = np.max([compute_error_rates(*outcomes) for outcomes in pair_outcomes], axis=0)

    def summarize_condition(condition: int) -> dict:
        unguarded_rate = total.is_wrong[condition].mean()
        return {"unguarded": unguarded_rate, "guarded": rates[condition], "max_guarded": max_rates[condition]}

    return {
        "name": name,
        "in_distribution": {"rejected": rates[IN_DISTRIBUTION], "max_rejected": max_rates[IN_DISTRIBUTION]},
        "shifted": summarize_condition(SHIFTED),
        "noisy": summarize_condition(NOISY),
    }


def measure_guard() -> dict:
    """The error rates on new systems, by family and by model."""
    families = DEVELOPMENT_FAMILIES | HELD_OUT_FAMILIES
    models = FAST_MODELS | NETWORKS
    experiments = list(run_experiments(families, models, TEST_WINDOWS_BY_SEED, HISTORY_COUNT))
    accepted_masks = [experiment.find_accepted(experiment.compute_scores()) for experiment in experiments]
    outcomes_by_pair = _pool_seeds(experiments, accepted_masks)
    total = _concatenate_outcomes(outcomes_by_pair.values())
    false_rejection_rates = np.mean(~total.is_accepted, axis=1, where=~total.is_wrong)
    return {
        "development_families": [_summarize_outcomes(name, outcomes_by_pair) for name in DEVELOPMENT_FAMILIES],
        "held_out_families": [_summarize_outcomes(name, outcomes_by_pair) for name in HELD_OUT_FAMILIES],
        "models": [_summarize_outcomes(name, outcomes_by_pair) for name in models],
        "false_rejection_rates": {"shifted": false_rejection_rates[SHIFTED], "noisy": false_rejection_rates[NOISY]},
    }
