"""The paper's claims as ratios against thresholds, for the chapter "What reproduced".

Each `compare_` function takes the results of one case, and returns the comparisons that a claim asserts. `margin` and
`time_margin` are the factors within which errors and times count as equal.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from ..data import fmo
from ..models.catalogue import NETWORK_NAMES
from ..study.results import Result
from ..study.study import RATE_MODELS
from .analysis import (
    compute_final_validation_mae,
    compute_late_trend,
    get_learning_curves,
    select_best_models,
    select_results,
)
from .effects import Comparison, Ratio, Sample, estimate_ratio

PAPER_LEARNING_RATE = 1e-4
CONVERGENCE_EPOCHS = 10
MSE_THRESHOLD = 1e-5
UNITY = Sample(1.0, is_fixed=True)

# For each training engine, such as qdlib or stock Keras, the seconds of training by model.
EngineTimes = Mapping[str, pd.Series]


def _select_runs(results: Sequence[Result], model: str, rate: float = PAPER_LEARNING_RATE) -> list[Result]:
    """Return the runs of `model` at the learning rate `rate`, if it has one, with each seed once."""
    runs = [run for run in select_results(results, model=model) if run.settings.get("learning_rate", rate) == rate]
    return list({run.settings.get("seed"): run for run in runs}.values())


def _measure_runs(runs: Sequence[Result], measure: Callable[[Result], float]) -> Sample:
    """Return `measure` of each run. A failed run is infinite, since omitting it would flatter its model."""
    return Sample([measure(run) if run.succeeded else np.inf for run in runs])


def _get_system_errors(results: Sequence[Result], model: str) -> Sample:
    """Return the hold-out MAE (seeds, systems) of `model`. The FMO trajectories of one bath form one system."""
    runs = _select_runs(results, model)
    if not all(run.succeeded for run in runs):
        return Sample(np.inf)
    cluster_size = len(fmo.INITIAL_SITES) if results[0].case == fmo.CASE else 1
    errors = [run.arrays["per_trajectory"].reshape(-1, cluster_size).mean(axis=1) for run in runs]
    return Sample(errors, is_fixed=model not in NETWORK_NAMES)


def _select_contenders(results: Sequence[Result]) -> tuple[str, str]:
    """Return the network and the nonlinear kernel model with the lowest validation errors."""
    runs = [run for model in {run.model for run in results} - {"krr-l"} for run in _select_runs(results, model)]
    best = select_best_models(runs, results[0].case)
    return best["network"], best["kernel"]


def compare_kernel_accuracy(results: Sequence[Result], margin: float) -> list[Comparison]:
    """The best network's MAE exceeds the best nonlinear kernel model's by more than `margin`."""
    network, kernel = _select_contenders(results)
    ratio = estimate_ratio(_get_system_errors(results, network), _get_system_errors(results, kernel))
    return [Comparison(f"{network} ÷ {kernel}", ratio, margin, is_above=True)]


def compare_kernel_cost(results: Sequence[Result], engine_times: EngineTimes, time_margin: float) -> list[Comparison]:
    """In each engine, that network's training time exceeds that kernel model's by more than `time_margin`."""
    network, kernel = _select_contenders(results)
    kernel_seconds = Sample(engine_times["qdlib"][kernel], is_fixed=True)
    return [
        Comparison(
            f"{network} in {engine} ÷ {kernel}",
            estimate_ratio(Sample(seconds[network], is_fixed=True), kernel_seconds),
            time_margin,
            is_above=True,
        )
        for engine, seconds in engine_times.items()
    ]


def compare_cgru_efficiency(
    results: Sequence[Result], engine_times: EngineTimes, margin: float, time_margin: float
) -> list[Comparison]:
    """CGRU's MAE is below `margin` times that of each network that costs at most `time_margin` times as much."""
    cgru_errors = _get_system_errors(results, "cgru")
    return [
        Comparison(f"cgru ÷ {name}", estimate_ratio(cgru_errors, _get_system_errors(results, name)), margin, False)
        for name in NETWORK_NAMES
        if name != "cgru" and any(seconds[name] <= time_margin * seconds["cgru"] for seconds in engine_times.values())
    ]


def compare_overfitting(results: Sequence[Result], margin: float) -> list[Comparison]:
    """Each network's validation MAE rises by less than `margin` from the middle third of the epochs to the last."""
    comparisons = []
    for name in NETWORK_NAMES:
        trends = _measure_runs(_select_runs(results, name), lambda run: compute_late_trend(run)["val_mae"])
        comparisons.append(Comparison(name, estimate_ratio(trends, UNITY), margin, is_above=False))
    return comparisons


def _compute_late_gain(result: Result) -> float:
    errors = get_learning_curves(result)["mae"]
    return errors.head(CONVERGENCE_EPOCHS).min() / errors.min()


def compare_ffnn_convergence(results: Sequence[Result], margin: float) -> list[Comparison]:
    """The epochs after the first `CONVERGENCE_EPOCHS` lower FFNN's training MAE by less than `margin`."""
    gains = _measure_runs(_select_runs(results, "ffnn"), _compute_late_gain)
    return [Comparison("ffnn", estimate_ratio(gains, UNITY), margin, is_above=False)]


def compare_learning_rate(results: Sequence[Result], rate: float, margin: float) -> list[Comparison]:
    """A `rate` above the paper's raises the validation MAE by more than `margin`; one below does not lower it so."""
    threshold = margin if rate > PAPER_LEARNING_RATE else 1 / margin
    comparisons = []
    for name in RATE_MODELS:
        errors, paper_rate_errors = (
            _measure_runs(_select_runs(results, name, value), compute_final_validation_mae)
            for value in (rate, PAPER_LEARNING_RATE)
        )
        comparisons.append(Comparison(name, estimate_ratio(errors, paper_rate_errors), threshold, is_above=True))
    return comparisons


def _compute_roughness(result: Result) -> float:
    """Return the mean absolute change of log10 of the validation MAE from one epoch to the next."""
    return np.log10(get_learning_curves(result)["val_mae"]).diff().abs().mean()


def compare_brnn_roughness(results: Sequence[Result], margin: float) -> list[Comparison]:
    """BRNN's validation curve is rougher by more than `margin` than the median of the other networks at each seed."""
    other_roughness = pd.DataFrame(
        {
            name: {
                run.settings["seed"]: _compute_roughness(run) for run in _select_runs(results, name) if run.succeeded
            }
            for name in NETWORK_NAMES
            if name != "brnn"
        }
    )
    medians = Sample(other_roughness.dropna().median(axis=1))  # at the seeds that all of them have
    ratio = estimate_ratio(_measure_runs(_select_runs(results, "brnn"), _compute_roughness), medians)
    return [Comparison("brnn ÷ median", ratio, margin, is_above=True)]


def compare_cnn_final_mse(results: Sequence[Result]) -> list[Comparison]:
    """The CNN's training MSE in the last epoch is below `MSE_THRESHOLD`."""
    losses = _measure_runs(_select_runs(results, "cnn"), lambda run: run.report["curves"]["loss"][-1])
    return [Comparison("cnn", estimate_ratio(losses, Sample(MSE_THRESHOLD, is_fixed=True)), 1, is_above=False)]


def _format_factor(value: float) -> str:
    return f"{value:#.3g}".rstrip(".")


def format_ratio(ratio: Ratio) -> str:
    """Return the estimate and its confidence interval to three digits, or the reason why there is no interval."""
    if np.isnan(ratio.estimate):
        return "no estimate"
    if not 0 < ratio.estimate < np.inf:
        return "diverged or failed"
    estimate = _format_factor(ratio.estimate)
    if ratio.standard_error in (0, np.inf):
        return f"{estimate} (one run)"
    return f"{estimate} ({' to '.join(map(_format_factor, ratio.compute_interval()))})"


def compare_claims(
    results: Sequence[Result], engine_times: EngineTimes, margin: float, time_margin: float
) -> dict[str, list[Comparison]]:
    """Return the comparisons of each claim, from `results` of the paper's 22 models and learning rates in one case."""
    return {
        "Nonlinear KRR is accurate": compare_kernel_accuracy(results, margin),
        "Nonlinear KRR is cheap": compare_kernel_cost(results, engine_times, time_margin),
        "CGRU is the most efficient network": compare_cgru_efficiency(results, engine_times, margin, time_margin),
        "No network overfits": compare_overfitting(results, margin),
        "FFNN converges within 10 epochs": compare_ffnn_convergence(results, margin),
        "A rate of 1e-3 is worse": compare_learning_rate(results, 1e-3, margin),
        "A rate of 1e-5 is no better": compare_learning_rate(results, 1e-5, margin),
        "BRNN's validation error is erratic": compare_brnn_roughness(results, margin),
        "The MSE falls below 1e-5": compare_cnn_final_mse(results),
    }
