"""Random correlation functions whose spectra and peaks are known by quadrature."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import j1

import qdlib as qd

from .zoo import sample_log_uniform

Envelope = Callable[[np.ndarray], np.ndarray]
QUADRATURE_TIMES = np.linspace(0, 40, 2001)  # every envelope falls to 1/e at about t = 1
POINT_COUNT = 200


def draw_lorentzian(rng: Generator) -> Envelope:
    return lambda t: np.exp(-t)


def draw_gaussian(rng: Generator) -> Envelope:
    return lambda t: np.exp(-(t**2))


def draw_kubo(rng: Generator) -> Envelope:
    """Gaussian frequency noise, between the Lorentzian and the Gaussian limit."""
    tau = sample_log_uniform(rng, 0.1, 3)
    return lambda t: np.exp(-(np.expm1(-t / tau) + t / tau) / (np.expm1(-1 / tau) + 1 / tau))


def draw_voigt(rng: Generator) -> Envelope:
    fraction = rng.uniform(0.2, 0.8)
    return lambda t: np.exp(-fraction * t - (1 - fraction) * t**2)


def draw_secant(rng: Generator) -> Envelope:
    return lambda t: 1 / np.cosh(1.66 * t)


def draw_compressed(rng: Generator) -> Envelope:
    """A compressed exponential, as in a spin echo."""
    exponent = rng.uniform(1.1, 1.9)
    return lambda t: np.exp(-(t**exponent))


def draw_semicircle(rng: Generator) -> Envelope:
    """The band of a chain, with a finite lifetime."""
    rate = rng.uniform(0.2, 0.6)
    return lambda t: np.exp(-rate * t) * j1(2 * t + 1e-12) / (t + 0.5e-12)


def draw_power_law(rng: Generator) -> Envelope:
    """A skewed line, from an Ohmic bath at zero temperature and a finite lifetime."""
    exponent = rng.uniform(0.2, 1)
    return lambda t: np.exp(-0.6 * t) * (1 + 1j * t) ** -exponent


SHAPES = {
    "Lorentzian": draw_lorentzian,
    "Gaussian": draw_gaussian,
    "Kubo": draw_kubo,
    "Voigt": draw_voigt,
    "hyperbolic secant": draw_secant,
    "compressed": draw_compressed,
    "semicircle": draw_semicircle,
    "skewed": draw_power_law,
}
DEVELOPMENT_SHAPES = ("Lorentzian", "Gaussian", "Kubo")  # nothing is ever chosen on the others


class Line(NamedTuple):
    """The signal weight × envelope(rate × t) × exp(−i × frequency × t)."""

    envelope: Envelope
    weight: float
    rate: float
    frequency: float

    def evaluate(self, times: np.ndarray) -> np.ndarray:
        return self.weight * self.envelope(self.rate * times) * np.exp(-1j * self.frequency * times)

    def compute_spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        """Integrate by the trapezoidal rule at two steps, and extrapolate to a step of zero."""
        detunings = (np.atleast_1d(frequencies) - self.frequency) / self.rate
        terms = np.exp(1j * np.outer(detunings, QUADRATURE_TIMES)) * self.envelope(QUADRATURE_TIMES)
        fine, coarse = (np.trapezoid(terms[:, ::step], QUADRATURE_TIMES[::step]) for step in (1, 2))
        return self.weight / self.rate * ((4 * fine - coarse) / 3).real

    def measure_peak(self) -> tuple[float, float]:
        """The middle of the full width at half maximum, and that width."""
        grid = self.frequency + self.rate * np.linspace(-1, 1, 101)
        values = self.compute_spectrum(grid)
        center = grid[values.argmax()]
        half_maximum = self.compute_spectrum(center + self.rate * np.linspace(-0.01, 0.01, 21)).max() / 2
        low, high = (
            brentq(lambda frequency: self.compute_spectrum(frequency)[0] - half_maximum, center, center + offset)
            for offset in (-6 * self.rate, 6 * self.rate)
        )
        return (low + high) / 2, high - low


class LineCase(NamedTuple):
    """A noisy history, and the lines of its spectrum. Those of a real signal come with their mirror images."""

    history: qd.Trajectories
    lines: list[Line]

    def compute_spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        signs = (1,) if self.history.kind == "complex" else (1, -1)
        return sum(line.compute_spectrum(sign * frequencies) for line in self.lines for sign in signs)


def _sample_lines(lines: list[Line], times: np.ndarray, is_real: bool, noise_std: float, rng: Generator) -> LineCase:
    signal = sum(line.evaluate(times) for line in lines)
    history = qd.Trajectories(times, 2 * signal.real if is_real else signal)
    return LineCase(history.with_noise(noise_std, rng.integers(2**31)), lines)


def make_line_case(shape: str, seed: int, index: int) -> LineCase:
    """One or two separate lines, real or complex, for 1 to 4 decay times, with noise of 1e-4 to 3e-2."""
    rng = np.random.default_rng([seed, index, zlib.crc32(shape.encode())])
    frequencies = np.cumsum(rng.uniform(6, 12, 1 + index % 2))
    weights = rng.uniform(0.3, 1, len(frequencies))
    lines = [
        Line(SHAPES[shape](rng), weight, rng.uniform(0.8, 1.2), frequency)
        for weight, frequency in zip(weights / weights.sum(), frequencies, strict=True)
    ]
    times = np.linspace(0, sample_log_uniform(rng, 1, 4), rng.integers(60, POINT_COUNT))
    return _sample_lines(lines, times, index % 4 > 1, sample_log_uniform(rng, 1e-4, 3e-2), rng)


def make_doublet_case(seed: int, index: int, period_fraction: float) -> LineCase:
    """Two Lorentzian lines, for `period_fraction` of the period of their beat, with noise of 1e-3."""
    rng = np.random.default_rng([seed, index])
    center = rng.uniform(8, 16)
    weight = rng.uniform(0.3, 0.7)
    lines = [
        Line(draw_lorentzian(rng), weight, rng.uniform(0.1, 0.3), center - 0.5),
        Line(draw_lorentzian(rng), 1 - weight, rng.uniform(0.1, 0.3), center + 0.5),
    ]
    return _sample_lines(lines, np.linspace(0, 2 * np.pi * period_fraction, POINT_COUNT), False, 1e-3, rng)
