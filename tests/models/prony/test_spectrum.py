import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import factorial

import qdlib as qd
from benchmarks import line_shapes
from benchmarks.spectra import assess_spectrum, compute_best_fourier_error
from qdlib.models.prony.line_shapes import ModeSums

TIMES = np.linspace(0, 20, 101)


def compute_lorentzian(frequencies, position, rate, weight):
    return weight * rate / (rate**2 + (frequencies - position) ** 2)


def list_peaks(spectrum):
    return np.array([(peak.position, peak.width, peak.weight) for peak in spectrum.peaks])


def assert_peaks_cover(spectrum, expected, max_relative_error):
    """Each true value lies within twice its error, and the errors are small beside the width and the weight."""
    errors = np.array([(peak.position_error, peak.width_error, peak.weight_error) for peak in spectrum.peaks])
    expected = np.array(expected)
    assert errors.shape == expected.shape
    assert (np.abs(list_peaks(spectrum) - expected) <= 2 * errors).all()
    assert (errors < max_relative_error * expected[:, [1, 1, 2]]).all()


def test_complex_lines_have_signed_frequencies_and_their_weights():
    lines = [(-1, 0.05, 0.2), (2, 0.03, 0.6), (2.15, 0.03, 0.4)]
    times = np.linspace(0, 12, 61)
    signal = 0.3j + sum(weight * np.exp(-(rate + 1j * position) * times) for position, rate, weight in lines)
    spectrum = qd.compute_spectrum(qd.Trajectories(times, signal))
    assert list_peaks(spectrum) == pytest.approx(np.array(lines) * [1, 2, 1], abs=1e-6)
    assert spectrum.values == pytest.approx(sum(compute_lorentzian(spectrum.frequencies, *line) for line in lines))
    assert spectrum.frequencies[0] < -1.2 and spectrum.frequencies[-1] > 2.3
    assert spectrum.table()["signal"].tolist() == ["value"] * 3


def test_values_equal_the_integral_of_each_real_signal():
    functions = [lambda t: np.exp(-t / 4) * np.cos(2 * t + 0.7), lambda t: -np.exp(-t / 9)]
    values = np.column_stack([0.5 + function(TIMES) for function in functions] + [np.ones(101)])
    frequencies = [2.2, -1, 0]
    spectrum = qd.compute_spectrum(qd.Trajectories(5 + TIMES, values[None]), frequencies)
    expected = [[quad(each, 0, 400, weight="cos", wvar=omega)[0] for each in functions] for omega in frequencies]
    assert spectrum.values[:, :2] == pytest.approx(np.array(expected), abs=1e-6)
    assert not spectrum.values[:, 2].any()
    oscillation, decay = spectrum.peaks
    assert (oscillation.signal, decay.signal) == ("signal1", "signal2")
    assert oscillation[1::2] == pytest.approx((2, 0.5, 0.5, -0.7), abs=1e-5)
    assert np.abs(decay[1::2]) == pytest.approx((0, 2 / 9, 1, np.pi), abs=1e-5)


@pytest.mark.parametrize(("phase", "noise_std"), [(0, 0), (0, 0.01), (np.pi / 2, 1e-3)])
def test_a_gaussian_decay_is_one_peak(phase, noise_std):
    history = qd.Trajectories(TIMES, np.exp(-((TIMES / 10) ** 2)) * np.cos(2 * TIMES + phase)).with_noise(noise_std)
    assert_peaks_cover(qd.compute_spectrum(history), [(2, 0.4 * np.sqrt(np.log(2)), 0.5)], 0.2)


def test_a_kubo_line_is_one_peak():
    line = line_shapes.Line(lambda t: np.exp(-2 * (np.expm1(-t) + t)), 0.7, 0.2, -3)
    spectrum = qd.compute_spectrum(qd.Trajectories(TIMES, line.evaluate(TIMES)).with_noise(1e-3))
    assert_peaks_cover(spectrum, [(*line.measure_peak(), 0.7)], 0.1)


def test_a_gaussian_progression_has_poisson_weights():
    signal = np.exp(-0.5 * (1 - np.exp(-1j * TIMES)) - 3j * TIMES - (TIMES / 9) ** 2)
    spectrum = qd.compute_spectrum(qd.Trajectories(TIMES, signal).with_noise(1e-3), steady_state=0)
    quanta = np.arange(3)
    assert list_peaks(spectrum)[:3, 0] == pytest.approx(3 + quanta, abs=0.02)
    assert list_peaks(spectrum)[:3, 2] == pytest.approx(np.exp(-0.5) * 0.5**quanta / factorial(quanta), abs=0.01)


def test_a_short_doublet_is_far_more_accurate_than_its_fourier_transform():
    case = line_shapes.make_doublet_case(1, 0, period_fraction=0.5)
    frequencies = case.lines[0].frequency + np.linspace(-1.5, 2.5, 81)
    expected = sum(compute_lorentzian(frequencies, line.frequency, line.rate, line.weight) for line in case.lines)
    spectrum = qd.compute_spectrum(case.history, frequencies)
    assert len(spectrum.peaks) == 2
    assert 30 * np.abs(spectrum.values - expected).mean() < compute_best_fourier_error(case, frequencies, expected)
    assert np.mean((spectrum.lower <= expected) & (expected <= spectrum.upper)) > 0.85


def test_measured_data_give_the_same_peak():
    rng = np.random.default_rng(0)
    times = np.append(0, np.sort(rng.uniform(0, 20, 90)))
    errors = 0.005 * (1 + times / 5)
    values = 0.5 + 0.4 * np.exp(-times / 10) * np.cos(2 * times) + errors * rng.normal(size=91)
    values[[0, 1, 40, 41]] = np.nan
    spectrum = qd.compute_spectrum(qd.Trajectories(times, values, errors=errors))
    assert_peaks_cover(spectrum, [(2, 0.2, 0.2)], 0.2)
    assert abs(spectrum.peaks[0].phase) < 0.1  # the time is counted from the first row, though its value is missing


def test_a_steady_state_narrows_the_peak_of_a_slow_decay():
    history = qd.Trajectories(TIMES, 0.2 + np.exp(-TIMES / 15)).with_noise(1e-3)
    (free,), (uncertain,), (exact,) = (
        qd.compute_spectrum(history, **known).peaks
        for known in ({}, {"steady_state": 0.2, "steady_state_error": 0.002}, {"steady_state": 0.2})
    )
    assert abs(exact.width - 2 / 15) < 2 * exact.width_error
    assert exact.weight_error < uncertain.weight_error < free.weight_error


def test_errors_are_no_smaller_than_those_of_modes():
    history = qd.Trajectories(TIMES, (np.exp(-TIMES / 40) + 0.1 * np.exp(-TIMES)).round(6))
    (peak,) = qd.compute_spectrum(history).peaks
    assert peak.width_error > qd.modes(history).rate_errors[0]  # a width is twice a rate


@pytest.mark.parametrize("noise_std", [0, 1e-3])
def test_undamped_lines_have_weights_but_no_width(noise_std):
    history = qd.Trajectories(TIMES, np.cos(2 * TIMES) + 0.3 * np.cos(3 * TIMES)).with_noise(noise_std)
    spectrum = qd.compute_spectrum(history)
    assert list_peaks(spectrum) == pytest.approx(np.array([(2, 0, 0.5), (3, 0, 0.15)]), abs=1e-3)
    assert not any(peak.has_resolved_width for peak in spectrum.peaks)
    broadened = qd.compute_spectrum(history, [2, 3], broadening=0.1)
    expected = sum(compute_lorentzian(np.array([2, 3]), line, 0.1, 0.5) for line in (2, -2))
    expected += sum(compute_lorentzian(np.array([2, 3]), line, 0.1, 0.15) for line in (3, -3))
    assert broadened.values == pytest.approx(expected, rel=0.01)


def test_growth_is_rejected_unless_the_broadening_exceeds_it():
    history = qd.Trajectories(TIMES, np.exp((0.05 - 1j) * TIMES)).with_noise(1e-3)
    with pytest.raises(ValueError, match=r"grows at the rate 0\.05.*broadening="):
        qd.compute_spectrum(history)
    assert list_peaks(qd.compute_spectrum(history, broadening=0.15))[0] == pytest.approx([1, 0.2, 1], abs=2e-3)


def test_an_insignificant_growth_is_reflected_at_the_end_of_the_history():
    times = np.linspace(0, 300, 60_001)
    signal = (1 + 1j) * np.exp(0.1 * (10 - np.abs(times - 10)) - 2j * times)
    expected = np.trapezoid(signal * np.exp(2.3j * times), times)
    mode = ModeSums(np.array([[0.1 - 2j]]), np.array([[1 + 1j]]), duration=10)
    assert mode.transform(np.array([2.3])).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequencies": []}, "at least one"),
        ({"frequencies": [[1, 2]]}, "flat array"),
        ({"frequencies": [1, np.nan]}, "finite"),
        ({"frequencies": [1j]}, "must be real"),
        ({"frequencies": np.zeros(2_000_001)}, "at most 2,000,000"),
        ({"broadening": -1}, "broadening= must be"),
        ({"history": qd.Trajectories(TIMES, np.ones((2, 101)))}, "a spectrum takes one trajectory"),
        ({"history": qd.Trajectories(TIMES, np.ones(101)).with_noise(0.1)}, "constant but for its noise"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        qd.compute_spectrum(**{"history": qd.Trajectories(TIMES, np.exp(-TIMES))} | options)


def test_the_analyses_need_only_numpy():
    program = """
import sys, numpy as np, qdlib as qd
t = np.linspace(0, 5, 24)
history = qd.Trajectories(t, np.exp(-t) * np.cos(4 * t), errors=0.01 + t / 500).with_noise(0.01)
assert len(qd.modes(history).rates) and qd.compute_spectrum(history, steady_state=0).peaks
assert qd.check_convergence(history, 20).describe()
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "qdlib" in modules and not {"matplotlib", "pandas", "scipy"} & set(modules)


@pytest.mark.slow
def test_intervals_cover_other_line_shapes():
    shapes = ("Voigt", "hyperbolic secant", "compressed")
    scores = [assess_spectrum(line_shapes.make_line_case(shape, 1, index)) for shape in shapes for index in range(6)]
    assert np.mean([score["coverage"] for score in scores]) > 0.8
    assert np.nanmean([score["width_coverage"] for score in scores]) > 0.8
