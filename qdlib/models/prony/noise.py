"""Each signal's own noise, and a test of whether residuals are more than noise. Neither needs a fitted model."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MAX_NOISE_LAGS = 24
MAX_NOISE_WINDOWS = 256  # evenly spread over the history
PREFIX_RATIO = 4  # between the lengths of the prefixes that are tested
MIN_PREFIX_LENGTH = 8
PEAK_MARGIN = 10  # white noise has a periodogram peak of log(length) + this many times its power once in e¹⁰
MIN_PROFILE_POINTS = 40
MIN_MEASUREMENT_NOISE = 1e-4  # less is a solver's error or rounding
MAX_WHITE_AUTOCORRELATION = 0.3
MIN_NOISE_CONTRAST = 2  # weighting gains little below this
MEDIAN_DEVIATIONS = 6  # the log ratio of two medians of n absolute normal values exceeds this over √n once in 3,000


def estimate_noise_std(signals: np.ndarray) -> np.ndarray:
    """Estimate the white noise (signals,) in `signals` (points, signals).

    It is the floor of the singular values of each signal's Hankel matrix. Unlike a finite difference, that does not
    mistake a fast oscillation for noise.
    """
    lag_count = min(MAX_NOISE_LAGS, max(2, len(signals) // 3))
    windows = sliding_window_view(signals - signals.mean(axis=0), lag_count, axis=0)
    rows = np.unique(np.linspace(0, len(windows) - 1, MAX_NOISE_WINDOWS).astype(int))
    singular_values = np.linalg.svd(windows[rows].swapaxes(0, 1), compute_uv=False)
    lower_edge = np.sqrt(len(rows)) - np.sqrt(lag_count - 1)  # for unit noise, by the Marchenko-Pastur law
    roundoff = np.finfo(float).eps * np.abs(signals).max(axis=0)
    return np.maximum(singular_values[:, -1] / lower_edge, roundoff)


def find_residual_frequency(residuals: np.ndarray, min_std: np.ndarray | float) -> float:
    """Return the highest frequency, in cycles per point, at which `residuals` (points, signals) are not white noise.

    A damped mode may live only at the start, so ever shorter prefixes are tested too, without a taper. The noise
    counts as at least `min_std` (signals,). The result is 0 if all residuals are noise.
    """
    highest_frequency = 0.0
    length = len(residuals)
    noise_power = None
    while length >= MIN_PREFIX_LENGTH:
        periodogram = np.abs(np.fft.rfft(residuals[:length], axis=0)) ** 2 / length
        # The median of an exponential distribution is log 2 times its mean.
        own_power = np.maximum(np.median(periodogram, axis=0) / np.log(2), np.square(min_std))
        # A short prefix has too few frequencies to give its own noise, and a fast decay fills all of them.
        noise_power = own_power if noise_power is None else noise_power
        peaks = np.flatnonzero(
            (periodogram > (np.log(length * residuals.shape[1]) + PEAK_MARGIN) * noise_power).any(axis=1)
        )
        if len(peaks):
            highest_frequency = max(highest_frequency, max(peaks[-1], 0.5) / length)
        noise_power = np.maximum(own_power, noise_power)
        length //= PREFIX_RATIO
    return highest_frequency


def has_unequal_noise(fitted: np.ndarray, residuals: np.ndarray) -> bool:
    """Test whether `residuals` (points, signals) are white noise whose size depends on the `fitted` values.

    The signals are of order one. The noise of a count grows with it, and that of a probability peaks at one half.
    """
    power = np.vdot(residuals, residuals)
    is_white = np.vdot(residuals[1:], residuals[:-1]) < MAX_WHITE_AUTOCORRELATION * power
    if len(residuals) < MIN_PROFILE_POINTS or power < residuals.size * MIN_MEASUREMENT_NOISE**2 or not is_white:
        return False
    order = np.argsort(fitted[:, np.ptp(fitted, axis=0).argmax()])
    quarters = np.array_split(np.linalg.norm(residuals[order], axis=1), 4)
    medians = [np.median(quarter) for quarter in quarters]
    chance_contrast = np.exp(MEDIAN_DEVIATIONS / np.sqrt(len(quarters[0])))
    return bool(max(medians) > max(MIN_NOISE_CONTRAST, chance_contrast) * min(medians))
