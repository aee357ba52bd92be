"""Decimation of an oversampled history by block averaging.

The block means of a sum of exponentials are a sum of the same exponentials, with less noise. Throughout this
package, time is counted in blocks, and a mode is exp(pole × time) with a complex pole.
"""

import numpy as np

from .noise import find_residual_frequency

MIN_BLOCK_COUNT = 48  # a fit needs about this many points, however smooth they are
BLOCKS_PER_PERIOD = 4  # of the fastest oscillation
FLAT_SPECTRUM_BLOCK_COUNT = 500  # a spectrum without peaks may be noise, or may be full of modes
SPECTRAL_BAND_COUNT = 4  # the band with the least power gives the noise floor
MIN_PEAK_TO_NOISE = 8
MIN_RELATIVE_PEAK = 1e-6  # relative to the highest peak
MIN_RESIDUAL = 1e-6  # of a signal of order one; less is within an integrator's error, which the interval allows for
MAX_EXPONENT = 100  # growth is clipped here, so that squares stay finite


def choose_block_size(signals: np.ndarray) -> int:
    """Guess how many points of `signals` (trajectories, points, signals) may be averaged into one."""
    point_count = signals.shape[1]
    if point_count < 2 * MIN_BLOCK_COUNT:
        return 1
    taper = np.hanning(point_count)[:, None] ** 2
    tapered = (signals - signals.mean(axis=1, keepdims=True)) * taper
    spectrum = np.linalg.norm(np.fft.rfft(tapered, axis=1), axis=(0, 2))
    noise_floor = min(np.median(band) for band in np.array_split(spectrum, SPECTRAL_BAND_COUNT))
    peaks = np.flatnonzero(spectrum > max(MIN_PEAK_TO_NOISE * noise_floor, MIN_RELATIVE_PEAK * spectrum.max()))
    block_count = max(MIN_BLOCK_COUNT, BLOCKS_PER_PERIOD * peaks[-1]) if len(peaks) else FLAT_SPECTRUM_BLOCK_COUNT
    return max(1, point_count // block_count)


def average_blocks(signals: np.ndarray, block_size: int) -> np.ndarray:
    """Return the block means (trajectories, blocks, signals). The last block ends with the history."""
    trajectory_count, point_count, signal_count = signals.shape
    whole_blocks = signals[:, point_count % block_size :]
    return whole_blocks.reshape(trajectory_count, -1, block_size, signal_count).mean(axis=2)


def compute_log_modes(poles: np.ndarray, times: np.ndarray, block_size: int) -> np.ndarray:
    """Return the logarithm (times, poles) of single points of the modes whose block means are exp(pole × time)."""
    exponents = np.outer(times, poles)
    if block_size > 1:
        cycles = poles / (2j * np.pi)
        exponents += np.log(np.sinc(cycles / block_size) / np.sinc(cycles))
    np.minimum(exponents.real, MAX_EXPONENT, out=exponents.real)
    return exponents


def stack_trajectories(signals: np.ndarray) -> np.ndarray:
    """Return `signals` (trajectories, points, signals) as (points, trajectories × signals)."""
    return signals.swapaxes(0, 1).reshape(signals.shape[1], -1)


def unstack_trajectories(stacked: np.ndarray, trajectory_count: int) -> np.ndarray:
    """Invert `stack_trajectories`."""
    return stacked.reshape(len(stacked), trajectory_count, -1).swapaxes(0, 1)


def verify_block_size(residuals: np.ndarray, block_size: int) -> int:
    """Return `block_size` if a fit to such blocks leaves only noise in its `residuals`, and else a smaller size.

    `residuals` is (points, signals), for signals of order one.
    """
    # A misfit that the block means show too is the model's, and smaller blocks would not remove it.
    block_residuals = average_blocks(residuals[None], block_size)[0]
    min_std = np.sqrt(block_size * np.mean(block_residuals**2, axis=0)) + MIN_RESIDUAL
    frequency = find_residual_frequency(residuals, min_std)
    if frequency * block_size * BLOCKS_PER_PERIOD <= 1:
        return block_size
    return max(1, min(block_size // 2, int(1 / (frequency * BLOCKS_PER_PERIOD))))
