"""Fits the constants of the prediction interval and the horizon, and writes qdlib/models/prony/calibrated.py.

Run `python -m benchmarks.calibration`. It uses only the systems of seed 0, and none of the kinds that are left out.
The constants in use decide which signals are fitted alone, so a second run gives slightly different ones.
"""

from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize

import qdlib as qd
from qdlib.models.prony import backtest, calibrated
from qdlib.models.prony.estimate import ROUNDOFF
from qdlib.models.prony.intervals import IntervalFeatures, compute_half_width, evaluate_power_law
from qdlib.models.prony.model import fit_system
from qdlib.models.prony.steady_state import SteadyState

from . import mode_systems, zoo
from .cases import CONDITIONS, Case, degrade_signals, make_case, make_solver_error_case
from .harness import map_in_process_pool
from .holdback import MAX_SUPPORTED_ERROR

SEED = 0
SYSTEM_COUNT = 10  # of each kind
COMPLETE_SYSTEM_COUNT = 4  # of each kind, with several initial states
SOLVER_SYSTEM_COUNT = 120  # qubits that are integrated at the default tolerances
EARLY_RUN_FRACTIONS = (0.15, 0.5)
POPULATIONS_FRACTION = 0.4  # of the states, which are given without their coherences
COVERAGE = 0.9
MIN_GROUP_COVERAGE = 0.88  # of each group of kinds
LEAD_TIME_COUNT = 48  # of each case
SAMPLE_COUNT = 48  # values of each case
SHARPNESS_WEIGHT = 0.5  # of the interval score beside the quantile loss, which alone would ignore excess width
SLOW_DECAY_LEAD_TIME = 3  # in lengths of the history; an unresolved decay shows beyond it
SLOW_DECAY_COVERAGE = 0.92  # of the errors that the slow-decay model can reach; higher, since such a miss is large
FACTOR_ITERATIONS = 6  # the calibrated factors are weakly coupled
LOG_FACTOR_RANGE = (-7, 12)
STEADY_STATE_SYSTEM_COUNT = 5  # of each kind
STEADY_STATE_CONDITIONS = ("white noise", "rounded", "white noise", "correlated noise", "clean")
STEADY_STATE_FACTORS = (0.2, 0.3, 0.4, 0.5, 0.7)
FOLD_ERROR_CHOICES = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1)
MAX_FAILURE_RATE = 0.015  # of the supported stretches of each group of kinds; the aim on other systems is 5%

# The initial values of the optimisation. The last two models act too rarely, so only their factors are fitted.
ERROR_MODEL = {
    "factor": 10,
    "predictive_std": 0.4,
    "near_refit_shift": 0.3,
    "far_refit_shift": 0.1,
    "ensemble_disagreement": 0.1,
    "holdout_error": 0.1,
    "slow_decay_shift": 0,
    "signal_range": 0,
    "excursion": 0,
    "range_growth": 0,
    "lead_time": 0,
    "trajectory_factor": 0,
}
SATURATION_MODEL = {
    "factor": 1,
    "signal_range": 0.5,
    "displacement": 0.3,
    "excursion": 0,
    "range_growth": 0.3,
    "lead_time": 0.1,
}
SLOW_DECAY_MODEL = {
    "factor": 0,
    "slow_decay_shift": 1,
    "far_refit_shift": 0.5,
    "predictive_std": 0.5,
    "excursion": 1,
    "lead_time": 0.5,
}
SOLVER_ERROR_MODEL = {"factor": 1, "holdout_error": 0.5}  # a solver's error varies less than its visible part
# Any other exponent lies between 0 and 1, so that a worse feature never narrows the interval, on any system.
PARAMETER_BOUNDS = {"factor": (0.01, None), "trajectory_factor": (-3, 0)}


class Job(NamedTuple):
    """The arguments of `make_case`, but for the seed."""

    kind: str
    index: int
    condition: str
    history_fraction: float
    all_signals: bool = True
    trajectory_count: int | None = 1
    run_fraction: float = 1
    populations_only: bool = False


def generate_jobs():
    """Yield every kind in every condition, clean twice as often, with horizons from 2 to 30 times the history.

    One job in four has only the start of a run, in which the dynamics have barely begun.
    """
    rng = np.random.default_rng(SEED)

    def draw_history_fractions():
        horizons = zoo.sample_log_uniform(rng, 2, 8), zoo.sample_log_uniform(rng, 8, 30)
        return *rng.permutation([1 / 4, 1 / 12]), *(1 / (1 + horizon) for horizon in horizons)

    for kind, index, all_signals in product(zoo.CALIBRATION_KINDS, range(SYSTEM_COUNT), (False, True)):
        run_fractions = zoo.sample_log_uniform(rng, *EARLY_RUN_FRACTIONS), 1, 1, 1
        for fraction, run_fraction in zip(draw_history_fractions(), run_fractions, strict=True):
            condition = rng.choice(["clean", *CONDITIONS])
            yield Job(
                kind, index, condition, fraction, all_signals, 1, run_fraction, rng.random() < POPULATIONS_FRACTION
            )
    for kind, index, trajectory_count in product(zoo.SMALL_HEOM_KINDS, range(COMPLETE_SYSTEM_COUNT), (2, None)):
        for fraction in draw_history_fractions():
            condition = rng.choice(["clean", "clean", "rounded", "white noise", "correlated noise"])
            yield Job(kind, index, condition, fraction, trajectory_count=trajectory_count)


class Part(NamedTuple):
    """The signals of one case that one estimate forecasts. Each array is (times, signals), for one trajectory."""

    is_rank_one: bool
    features: IntervalFeatures
    errors: np.ndarray  # in the unit of the features
    relative_unit: np.ndarray  # that unit, relative to the range of the history


class Record(NamedTuple):
    """What the calibration needs of one forecast."""

    kind: str
    parts: list[Part]
    length_ratios: np.ndarray  # each time, in lengths of the history
    max_errors: np.ndarray  # up to each time, relative to the range of the history
    fold_errors: list[float]
    is_early: bool = False  # whether it has only the start of a run


def record_job(job):
    return record_forecast(make_case(seed=SEED, **job._asdict()))._replace(is_early=job.run_fraction < 1)


def record_forecast(case, steady_state=None):
    fit, _ = fit_system(case.history, None, steady_state, verify=False)
    step_count = case.future.shape[1]
    steps_ahead = np.unique(np.linspace(1, step_count, LEAD_TIME_COUNT).astype(int))
    errors = np.abs(fit.predict_values(len(case.history.times) + np.arange(step_count)) - case.future)[0]
    ranges = backtest.compute_signal_ranges(case.history.signals[0], case.history.kind)
    parts = []
    for estimate, columns, signals in fit.assignments:
        features, unit = estimate.compute_features(steps_ahead)
        unit = unit[0][:, columns]
        features = IntervalFeatures(*(feature[0][:, columns] for feature in features))
        part_errors = errors[steps_ahead - 1][:, signals] / unit + ROUNDOFF
        parts.append(Part(estimate.history.is_rank_one, features, part_errors, unit / ranges[signals]))
    length_ratios = 1 + steps_ahead / (len(case.history.times) - 1)
    max_errors = np.maximum.accumulate(np.max(errors / ranges, axis=1))[steps_ahead - 1]
    fold_errors = [np.max(fit.compute_fold_errors(fraction)[0] / ranges) for fraction in backtest.ORIGIN_FRACTIONS]
    return Record(case.kind, parts, length_ratios, max_errors, fold_errors)


def sample_records(records, is_rank_one):
    """Return the features and the errors (parts, samples) at random points, and each part's weight and record."""
    rng = np.random.default_rng(SEED)
    sources = []
    samples = []
    weights = []
    for record in records:
        for part in record.parts:
            if part.is_rank_one == is_rank_one:
                rows = np.reshape([*part.features, part.errors], (len(part.features) + 1, -1))
                sources.append(record)
                samples.append(rows[:, rng.choice(rows.shape[1], SAMPLE_COUNT)])
                weights.append(part.errors.size / sum(each.errors.size for each in record.parts))
    *features, errors = np.swapaxes(samples, 0, 1)
    return IntervalFeatures(*features), errors, np.array(weights), sources


def compute_interval_score(errors, half_widths):
    """Return the interval's width, plus 20 times the distance by which the truth falls outside it."""
    return 2 * half_widths + 2 / (1 - COVERAGE) * np.maximum(errors - half_widths, 0)


def _fit_exponents(features, errors, weights):
    """Return the error and saturation models that best predict the 90% quantile of `errors` (parts, samples)."""

    def unpack_models(vector):
        error_values, saturation_values = np.split(vector, [len(ERROR_MODEL)])
        return {
            "error_model": dict(zip(ERROR_MODEL, error_values, strict=True)),
            "saturation_model": dict(zip(SATURATION_MODEL, saturation_values, strict=True)),
        }

    def compute_loss(vector):
        half_widths = compute_half_width(features, **unpack_models(vector))
        excess = np.log(errors / half_widths)
        quantile_loss = np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean(axis=1)
        sharpness_loss = np.log(compute_interval_score(errors, half_widths).mean(axis=1))
        return np.average(quantile_loss + SHARPNESS_WEIGHT * sharpness_loss, weights=weights)

    initial = [*ERROR_MODEL.values(), *SATURATION_MODEL.values()]
    bounds = [PARAMETER_BOUNDS.get(name, (0, 1)) for name in (*ERROR_MODEL, *SATURATION_MODEL)]
    return unpack_models(minimize(compute_loss, initial, bounds=bounds, options={"maxiter": 300}).x)


def fit_solver_error_model():
    """Calibrate on whole states, whose modes are resolved so well that the solver's error is all that is left."""
    ratios = []
    for index in range(SOLVER_SYSTEM_COUNT):
        for part in record_forecast(make_solver_error_case(SEED, index)).parts:
            if not part.is_rank_one:
                ratios.extend(np.ravel(part.errors / evaluate_power_law(part.features, SOLVER_ERROR_MODEL)))
    return SOLVER_ERROR_MODEL | {"factor": np.quantile(ratios, COVERAGE)}


def fit_power_laws(records, is_rank_one, solver_error_model):
    """Return the power laws, each with the least factor that gives the coverage asked of it."""
    features, errors, weights, sources = sample_records(records, is_rank_one)
    unscaled = _fit_exponents(features, errors, weights)

    def select_kinds(kinds):
        return np.isin([record.kind for record in sources], kinds)[:, None]

    is_early = np.array([[record.is_early] for record in sources])
    is_far_ahead = (features.lead_time > SLOW_DECAY_LEAD_TIME) & (errors < features.signal_range)
    # For each factor: the samples that it must cover, and how many of them.
    targets = {
        "slow_decay": [(select_kinds(zoo.SLOW_DECAY_KINDS) & is_far_ahead & is_rank_one, SLOW_DECAY_COVERAGE)],
        "selection": [(features.is_selected * is_rank_one > 0, COVERAGE)],
        "scale": [(select_kinds(zoo.CALIBRATION_KINDS), COVERAGE), (is_early, COVERAGE)]
        + [(select_kinds(kinds), MIN_GROUP_COVERAGE) for kinds in zoo.KIND_GROUPS.values()],
    }

    def build_models(scale, slow_decay, selection):
        models = {name: model | {"factor": scale * model["factor"]} for name, model in unscaled.items()}
        models["solver_error_model"] = solver_error_model
        if is_rank_one:
            models["slow_decay_model"] = SLOW_DECAY_MODEL | {"factor": slow_decay}
            models["selection_model"] = {"factor": selection}
        return models

    def compute_coverage_margin(log_factor, name):
        is_covered = errors <= compute_half_width(features, **build_models(**factors | {name: np.exp(log_factor)}))
        sample_weights = np.broadcast_to(weights[:, None], errors.shape)
        margins = [
            np.average(is_covered, weights=sample_weights * is_selected) - coverage
            for is_selected, coverage in targets[name]
            if is_selected.any()
        ]
        return min(margins, default=0)

    factors = {"scale": 1, "slow_decay": 0, "selection": 1}
    for _, name in product(range(FACTOR_ITERATIONS), targets):
        is_needed = compute_coverage_margin(LOG_FACTOR_RANGE[0], name) < 0
        factors[name] = np.exp(brentq(compute_coverage_margin, *LOG_FACTOR_RANGE, args=name)) if is_needed else 0
    return build_models(**factors)


def choose_max_fold_error(records, power_laws):
    """Return the largest tolerance of the backtest at which few supported stretches are wrong, in every group."""
    outcomes = []
    for record in records:
        widths = [
            2 * compute_half_width(p.features, **power_laws[p.is_rank_one]) * p.relative_unit for p in record.parts
        ]
        is_narrow = np.logical_and.accumulate(np.hstack(widths).max(axis=1) <= backtest.MAX_RELATIVE_WIDTH)
        for max_error in FOLD_ERROR_CHOICES:
            ratio = backtest.compute_supported_ratio(record.fold_errors, max_error)
            supported_errors = record.max_errors[is_narrow & (record.length_ratios <= ratio)]
            if supported_errors.size:
                outcomes.append((max_error, zoo.get_group(record.kind), supported_errors[-1] > MAX_SUPPORTED_ERROR))
    failure_rates = pd.DataFrame(outcomes).groupby([0, 1])[2].mean().groupby(0).max()
    print(f"The worst group's failure rate at each tolerance: {failure_rates.round(3).to_dict()}")
    return max(failure_rates.index[failure_rates <= MAX_FAILURE_RATE], default=FOLD_ERROR_CHOICES[0])


def record_steady_state_forecasts(kind, index):
    """Forecast one system towards its steady state from two lengths of history, by one signal and whole."""
    solution = mode_systems.solve_system(kind, SEED, index)
    rng = np.random.default_rng([SEED, index])
    records = []
    for turn, (length, columns) in enumerate(product((21, 81), (slice(1), slice(None)))):
        condition = STEADY_STATE_CONDITIONS[(index + turn) % len(STEADY_STATE_CONDITIONS)]
        signals = solution.signals[None, :, columns]
        values = degrade_signals(signals[:, :length], condition, rng)
        history = qd.Trajectories(np.arange(length), values, kind="state" if signals.shape[2] > 1 else "real")
        level = solution.level[columns]
        case = Case(kind, condition, history, signals[:, length:])
        records.append(record_forecast(case, SteadyState(level, np.zeros_like(level))))
    return records


def fit_steady_state_factor(power_laws):
    """Return the least factor of the half-width at which every kind with a known steady state is covered."""
    systems = list(product(mode_systems.CALIBRATION_KINDS, range(STEADY_STATE_SYSTEM_COUNT)))
    records = list(chain.from_iterable(map_in_process_pool(record_steady_state_forecasts, systems)))

    def compute_coverage(record, factor):
        half_widths = [
            compute_half_width(part.features, **power_laws[part.is_rank_one], steady_state_factor=factor)
            for part in record.parts
        ]
        return np.mean(np.hstack([part.errors for part in record.parts]) <= np.hstack(half_widths))

    def compute_margin(factor):
        coverages = pd.Series([compute_coverage(record, factor) for record in records])
        return coverages.groupby([record.kind for record in records]).mean().min() - COVERAGE

    return next((factor for factor in STEADY_STATE_FACTORS if compute_margin(factor) >= 0), 1)


def write_constants(records):
    solver_error_model = fit_solver_error_model()
    power_laws = {rank_one: fit_power_laws(records, rank_one, solver_error_model) for rank_one in (True, False)}
    text = (
        '"""Written by `python -m benchmarks.calibration`. intervals.py and backtest.py explain the constants."""\n\n'
    )
    for constant_name, is_rank_one in ("RANK_ONE", True), ("HIGHER_RANK", False):
        text += f"{constant_name} = {{\n"
        for model_name, model in power_laws[is_rank_one].items():
            shown = {name: value for name, value in model.items() if name == "factor" or round(value, 3)}
            lines = "".join(f'        "{name}": {round(value, 4):.4g},\n' for name, value in shown.items())
            text += f'    "{model_name}": {{\n{lines}    }},\n'
        text += "}\n"
    text += f"MAX_FOLD_ERROR = {choose_max_fold_error(records, power_laws)}\n"
    text += f"STEADY_STATE_FACTOR = {fit_steady_state_factor(power_laws)}\n"
    Path(calibrated.__file__).write_text(text, encoding="utf-8")
    print(f"From {len(records)} cases:\n{text}")


if __name__ == "__main__":
    write_constants(map_in_process_pool(record_job, [(job,) for job in generate_jobs()]))
