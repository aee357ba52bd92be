"""The accuracy and the coverage of spectra, and the time of each path for measured data, beside their baselines."""

from itertools import product
from statistics import geometric_mean

import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from scipy.signal import get_window

import qdlib as qd

from .harness import map_in_process_pool, time_best_of
from .line_shapes import DEVELOPMENT_SHAPES, POINT_COUNT, SHAPES, LineCase, make_doublet_case, make_line_case

SEED = 7  # nothing was chosen on this seed
CASES_PER_SHAPE = 16
DOUBLET_COUNT = 12
PERIOD_FRACTIONS = (0.25, 0.4, 0.5)  # of the beat; the Fourier transform splits no doublet from less than a half
LINE_OFFSETS = np.linspace(-3, 3, 13)  # in decay rates from each line, where the interval is scored
WINDOWS = ("boxcar", "hann", "cosine", "hamming", "blackman", ("tukey", 0.25), ("tukey", 0.5), ("kaiser", 2))
WINDOW_E_FOLDINGS = (-1, -0.5, 0, 0.5, 1, 2, 4)  # of a further exponential window; negative ones sharpen the lines
REPEAT_COUNT = 3
QUANTITIES = ("position", "width", "weight")


def transform_history(history: qd.Trajectories, frequencies: np.ndarray, window: np.ndarray | float = 1) -> np.ndarray:
    """The one-sided Fourier transform by the trapezoidal rule, which is a zero-padded FFT. The level is known: 0."""
    terms = window * history.complex_values[0] * np.exp(1j * np.outer(frequencies, history.times))
    return np.trapezoid(terms, history.times).real


def compute_best_fourier_error(case: LineCase, frequencies: np.ndarray, expected: np.ndarray) -> float:
    """The mean absolute error of the Fourier transform, with the window that is best for this very case."""
    count = len(case.history.times)
    tapers = [get_window(window, 2 * count - 1, fftbins=False)[count - 1 :] for window in WINDOWS]
    windows = (taper * np.exp(-np.linspace(0, rate, count)) for taper, rate in product(tapers, WINDOW_E_FOLDINGS))
    return min(np.abs(transform_history(case.history, frequencies, window) - expected).mean() for window in windows)


def assess_spectrum(case: LineCase) -> dict[str, float]:
    """Score the spectrum near its lines, and its peaks if there is one for each line."""
    frequencies = np.concatenate([line.frequency + line.rate * LINE_OFFSETS for line in case.lines])
    expected = case.compute_spectrum(frequencies)
    spectrum = qd.compute_spectrum(case.history, frequencies)
    error = np.abs(spectrum.values - expected).mean()
    scores = {
        "coverage": np.mean((spectrum.lower <= expected) & (expected <= spectrum.upper)),
        "relative_error": error / expected.max(),
        "relative_half_width": np.mean(spectrum.upper - spectrum.values) / expected.max(),
        "fourier_ratio": compute_best_fourier_error(case, frequencies, expected) / error,
        "has_every_peak": len(spectrum.peaks) == len(case.lines),
    }
    is_covered = np.full((1, len(QUANTITIES)), np.nan)
    if scores["has_every_peak"]:
        truth = [(*line.measure_peak(), line.weight) for line in case.lines]
        cells = np.array([peak[1:7] for peak in spectrum.peaks])
        is_covered = np.abs(cells[:, ::2] - truth) <= cells[:, 1::2]
    return scores | {f"{name}_coverage": mean for name, mean in zip(QUANTITIES, is_covered.mean(axis=0), strict=True)}


def _assess_line(shape: str, index: int) -> dict:
    return assess_spectrum(make_line_case(shape, SEED, index)) | {"name": shape}


def _assess_doublet(period_fraction: float, index: int) -> dict:
    return assess_spectrum(make_doublet_case(SEED, index, period_fraction)) | {"name": f"{period_fraction:g}"}


def _summarize_scores(name: str, scores: pd.DataFrame) -> dict:
    means = scores.drop(columns="name").mean().to_dict()
    positive = ("relative_error", "relative_half_width", "fourier_ratio")
    geometric_means = {column: geometric_mean(scores[column]) for column in positive}
    return means | geometric_means | {"name": name, "min_fourier_ratio": scores["fourier_ratio"].min()}


def measure_doublets() -> dict:
    """Doublets whose history is too short for the Fourier transform."""
    scores = pd.DataFrame(map_in_process_pool(_assess_doublet, list(product(PERIOD_FRACTIONS, range(DOUBLET_COUNT)))))
    rows = [_summarize_scores(name, group) for name, group in scores.groupby("name")]
    return {"case_count": DOUBLET_COUNT, "point_count": POINT_COUNT, "lengths": rows}


def measure_line_shapes() -> dict:
    """Fresh lines of every shape."""
    scores = pd.DataFrame(map_in_process_pool(_assess_line, list(product(SHAPES, range(CASES_PER_SHAPE)))))
    held_out = scores[~scores["name"].isin(DEVELOPMENT_SHAPES)]
    groups = [*scores.groupby("name", sort=False), ("all held out", held_out)]
    return {
        "case_count": CASES_PER_SHAPE,
        "development_shapes": DEVELOPMENT_SHAPES,
        "shapes": [_summarize_scores(name, group) for name, group in groups],
    }


def _evaluate_ramsey(t: np.ndarray, level: float, amplitude: float, rate: float, frequency: float) -> np.ndarray:
    return level + amplitude * np.exp(-rate * t) * np.cos(frequency * t)


def measure_analysis_times() -> dict:
    """The time of each path on a Ramsey trace and on a Gaussian line, of 200 points."""
    rng = np.random.default_rng(SEED)
    parameters = 0.5, 0.45, 0.1, 2
    times = np.linspace(0, 20, POINT_COUNT)
    uniform = qd.Trajectories(times, _evaluate_ramsey(times, *parameters)).with_noise(0.01)
    gaussian = qd.Trajectories(times, np.exp(-((times / 10) ** 2) - 2j * times)).with_noise(1e-3)
    measured_times = np.sort(rng.uniform(0, 20, POINT_COUNT))
    errors = rng.uniform(0.005, 0.02, POINT_COUNT)
    values = _evaluate_ramsey(measured_times, *parameters) + errors * rng.normal(size=POINT_COUNT)
    measured = qd.Trajectories(measured_times, values, errors=errors)
    frequencies = np.linspace(0, 4, 501)

    def fit_true_model() -> np.ndarray:
        fitted, _ = curve_fit(_evaluate_ramsey, measured_times, values, parameters, errors)
        return _evaluate_ramsey(np.linspace(20, 60, 400), *fitted)

    def transform_with_fft(history: qd.Trajectories) -> np.ndarray:
        return np.fft.ifft(history.complex_values[0], 4096).real

    paths = {
        "spectrum": (lambda: qd.compute_spectrum(uniform, frequencies), "FFT", lambda: transform_with_fft(uniform)),
        "spectrum, Gaussian line": (lambda: qd.compute_spectrum(gaussian), "FFT", lambda: transform_with_fft(gaussian)),
        "spectrum, measured": (
            lambda: qd.compute_spectrum(measured, frequencies),
            "direct transform",
            lambda: transform_history(measured, frequencies),
        ),
        "forecast, measured": (lambda: qd.forecast(measured, 60), "`curve_fit`", fit_true_model),
        "forecast, measured, steady state": (
            lambda: qd.forecast(measured, 60, steady_state=0.5),
            "`curve_fit`",
            fit_true_model,
        ),
        "convergence": (lambda: qd.check_convergence(uniform, 60), "one forecast", lambda: qd.forecast(uniform, 60)),
        "convergence, measured": (
            lambda: qd.check_convergence(measured, 60),
            "one forecast",
            lambda: qd.forecast(measured, 60),
        ),
    }
    rows = [
        {
            "name": name,
            "seconds": time_best_of(REPEAT_COUNT, run),
            "baseline": baseline_name,
            "baseline_seconds": time_best_of(REPEAT_COUNT, run_baseline),
        }
        for name, (run, baseline_name, run_baseline) in paths.items()
    ]
    return {"point_count": POINT_COUNT, "paths": rows}
