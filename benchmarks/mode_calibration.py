"""Fits the error models of `qd.modes`, and writes them to qdlib/models/prony/mode_calibration.py.

Run it as `python -m benchmarks.mode_calibration`. It takes about five minutes.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from tqdm import tqdm

from qdlib.models.prony import mode_calibration
from qdlib.models.prony.modal_analysis import JointAnalysis
from qdlib.models.prony.mode_errors import ErrorFeatures, PowerLaw, compute_half_widths, evaluate_error_model
from qdlib.models.prony.observations import split_observations
from qdlib.models.prony.signals import find_nonconstant_signals
from qdlib.models.prony.steady_state import SteadyState

from .mode_scores import match_true_modes
from .mode_systems import CALIBRATION_KINDS, ModalCase, generate_cases
from .mode_traces import TRACE_KINDS, generate_traces

SEED = 0
SYSTEM_COUNT = 20  # of each kind
LENGTHS = (21, 21, 21, 41, 81, 401)  # short histories list few modes, so each is drawn in several conditions
TRACE_COUNT = 25  # of each kind in each condition
KNOWN_LEVEL_STRIDE = 7
SYSTEM_COVERAGE = 0.93  # above 90%, since other kinds of system are covered less
TRACE_COVERAGE = 0.88  # below 90%: their standard errors suffice, so they only limit what is added to those
TRACE_WEIGHT = 3
AT_RISK_COVERAGE = 0.98  # of the level of a short history that has not settled, which decides its slowest rate
MIN_UNSETTLED_DRIFT = 0.02
MAX_SHORT_SPARE_VALUES = 20
FIT_FEATURES = ("spare_values", "order", "min_significance", "whiteness")
MODE_FEATURES = (*FIT_FEATURES, "overlap", "damping", "column_count")
LEVEL_FEATURES = (*FIT_FEATURES, "drift")
HIDDEN_EXPONENT_RANGE = (0.1, 1)
EXPONENT_PENALTY = 2e-4
LOSS_SMOOTHING = 0.1  # of the corner of the quantile loss, in log error
ROUND_COUNT = 4  # the widths decide which modes are reported, and those decide the widths

Analyses = list[tuple[ModalCase, JointAnalysis]]
Models = tuple[PowerLaw, PowerLaw]


def analyze_case(case: ModalCase, is_level_known: bool = False) -> JointAnalysis:
    observations = split_observations(case.history)[0]
    observations = observations.select_signals(find_nonconstant_signals(observations.signals))
    steady_state = SteadyState(case.level, np.zeros_like(case.level)) if is_level_known else None
    return JointAnalysis(observations, case.history.kind == "state", steady_state)


def list_cases() -> list[tuple[ModalCase, bool]]:
    """The cases of the calibration, and whether the level of each is known."""
    cases = list(generate_cases(CALIBRATION_KINDS, SEED, SYSTEM_COUNT, LENGTHS))
    cases += [trace.case for trace in generate_traces(SEED, TRACE_COUNT)]
    short_cases = [case for case in cases if len(case.history.times) < max(LENGTHS)]
    return [(case, False) for case in cases] + [(case, True) for case in short_cases[::KNOWN_LEVEL_STRIDE]]


def collect_mode_errors(analyses: Analyses, models: Models) -> np.ndarray:
    """A column for each rate and frequency that `models` report: features, true error, weight, and 1 for a trace."""
    rows = []
    for case, analysis in analyses:
        fit = analysis.fit
        step = analysis.observations.step
        matches = match_true_modes(case, fit.poles / step, fit.amplitudes * analysis.scale)
        deviations = fit.poles - step * case.poles[matches]
        is_resolved = compute_half_widths(fit, analysis.features, *models)[1]
        is_reported = np.array([is_resolved, is_resolved & fit.is_oscillating])
        weights = 1 / np.maximum(1, is_reported.sum(axis=1, keepdims=True))
        errors = np.abs([deviations.real, deviations.imag])
        columns = np.broadcast_arrays(*analysis.features[0], errors, weights, case.kind in TRACE_KINDS)
        rows.append(np.array(columns)[:, is_reported])
    return np.hstack(rows)


def collect_level_errors(analyses: Analyses) -> np.ndarray:
    """The same for the levels, except those that are known or whose error comes from rounding."""
    rows = []
    for case, analysis in analyses:
        errors = np.abs(analysis.level - case.level[analysis.columns]) / analysis.scale
        features = np.array(analysis.features[2])[:, 0]
        columns = np.broadcast_arrays(*features, errors, 1 / len(errors), case.kind in TRACE_KINDS)
        rows.append(np.array(columns)[:, (analysis.rounding_errors == 0) & (analysis.fit.samples.level_weight == 0)])
    return np.hstack(rows)


def fit_model(
    table: np.ndarray, unitless_names: tuple[str, ...], at_risk_coverage: float = SYSTEM_COVERAGE
) -> PowerLaw:
    """Quantile regression of the log errors in `table`, whose columns are those of `collect_mode_errors`."""
    *rows, errors, weights, is_trace = table
    features = ErrorFeatures(*rows)
    is_at_risk = (features.drift > MIN_UNSETTLED_DRIFT) & (features.spare_values < MAX_SHORT_SPARE_VALUES)
    coverages = np.select([is_trace > 0, is_at_risk], [TRACE_COVERAGE, at_risk_coverage], SYSTEM_COVERAGE)
    weights = weights * np.where(is_trace, TRACE_WEIGHT, 1)

    def build_model(parameters: np.ndarray) -> PowerLaw:
        log_factor, hidden_exponent, *exponents = parameters
        model = {"factor": np.exp(log_factor), "refit_shift": 1 - hidden_exponent}
        return model | {"hidden_decay_error": hidden_exponent} | dict(zip(unitless_names, exponents, strict=True))

    def compute_loss(parameters: np.ndarray) -> float:
        excess = np.log(errors / evaluate_error_model(features, build_model(parameters)) + 1e-9)
        losses = LOSS_SMOOTHING * np.logaddexp(0, excess / LOSS_SMOOTHING) - (1 - coverages) * excess
        return np.average(losses, weights=weights) + EXPONENT_PENALTY * np.square(parameters[2:]).sum()

    bounds = [(-10, 10), HIDDEN_EXPONENT_RANGE] + [(-4, 4)] * len(unitless_names)
    return build_model(minimize(compute_loss, np.zeros(len(bounds)), method="L-BFGS-B", bounds=bounds).x)


def calibrate_models(analyses: Analyses) -> Models:
    level_model = fit_model(collect_level_errors(analyses), LEVEL_FEATURES, AT_RISK_COVERAGE)
    mode_model = {"factor": 2.0, "refit_shift": 1.0}
    for _ in range(ROUND_COUNT):
        mode_model = fit_model(collect_mode_errors(analyses, (mode_model, level_model)), MODE_FEATURES)
    return mode_model, level_model


def write_models(models: Models) -> None:
    text = '"""Written by `python -m benchmarks.mode_calibration`. mode_errors.py explains the power laws."""\n\n'
    for name, model in zip(("MODE_ERROR_MODEL", "LEVEL_ERROR_MODEL"), models, strict=True):
        text += f"{name} = {{\n" + "".join(f'    "{key}": {value:.3f},\n' for key, value in model.items()) + "}\n"
    Path(mode_calibration.__file__).write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    analyses = [(case, analyze_case(case, is_level_known)) for case, is_level_known in tqdm(list_cases(), "Fitting")]
    write_models(calibrate_models(analyses))
