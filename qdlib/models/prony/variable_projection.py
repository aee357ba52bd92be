"""Nonlinear least squares for the poles, by variable projection.

Given the poles, the amplitudes are a linear fit, so only the poles are optimised (Golub and Pereyra, SIAM J. Numer.
Anal. 10, 413 (1973)). Each pole here stands for a real mode, so its conjugate is not listed. Each signal has a range
of 1, and its own unknown noise. Clean data make the problem too ill-conditioned for the normal equations, so every
solve is a QR decomposition, and a weak ridge penalty keeps its triangle invertible.
"""

from functools import cached_property

import numpy as np

from .samples import NoiseModel, Samples

NOISE_FLOOR = 1e-13  # of the range; the round-off of a fit
AMPLITUDE_PRIOR = 100  # the standard deviation that the ridge penalty stands for
MAX_RATE = 6.0  # per first step; a faster mode is in the first point alone
MAX_GROWTH = 100  # in e-foldings over the history
MIN_POLE = 1e-6  # over the history; a pole of exactly 0 is the level
MAX_SLOW_POLE = 1.0  # over the history
MIN_SLOW_MODE_GAIN = 30  # the factor by which a further slow mode must lower the residuals of one signal
MAX_AUTOCORRELATION = 0.95
MAX_ITERATIONS = 12
MIN_LIKELIHOOD_GAIN = 0.05  # of the log likelihood; a step that gains less ends the optimisation
DAMPINGS = np.append(
    0, np.geomspace(1e-2, 1e30, 65)
)  # of the Levenberg-Marquardt step; the least that suffices is used
CHUNK_LENGTH = 1024


def compute_triangle(matrix: np.ndarray) -> np.ndarray:
    """Return the triangle of the QR decomposition of `matrix`, or of each in a stack."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def estimate_autocorrelation(residuals: np.ndarray, noise: NoiseModel) -> np.ndarray:
    """Return the autocorrelation (signals,) of `residuals` (points, signals) at a lag of one point."""
    power = np.einsum("ij,ij->j", residuals, residuals) + len(residuals) * noise.min_std**2
    return np.clip(np.einsum("ij,ij->j", residuals[1:], residuals[:-1]) / power, 0, MAX_AUTOCORRELATION)


class VariableProjectionFit:
    """The least-squares sum of a level and of Re(amplitude × exp(pole × time)), for fixed `poles`.

    Complex quantities are packed as real rows: all real parts, then the imaginary parts of the oscillating modes.
    """

    def __init__(self, poles: np.ndarray, samples: Samples) -> None:
        real_parts = np.clip(poles.real, -MAX_RATE / samples.point_times[1], MAX_GROWTH / samples.duration)
        min_pole = MIN_POLE / samples.duration
        self.poles = np.where(np.abs(poles) < min_pole, -min_pole, real_parts + 1j * poles.imag)
        self.samples = samples
        # A mode at zero frequency or at the Nyquist frequency has no sine, and no frequency to fit.
        self.is_oscillating = (self.poles.imag != 0) & (np.abs(self.poles.imag * samples.min_step - np.pi) > 1e-9)
        self.mode_indices = np.append(np.arange(len(poles)), np.flatnonzero(self.is_oscillating))  # of each packed row
        self.order = len(self.mode_indices)
        self.modes = samples.evaluate_modes(self.poles)

        # The columns are the level, the modes and the signals. The rows of the penalties follow those of the samples.
        row_count, signal_count = samples.values.shape
        size = 1 + self.order
        self.columns = samples.whiten(np.hstack([np.ones((row_count, 1)), self.to_columns(self.modes), samples.values]))
        self.ridge = (samples.noise.std + samples.noise.min_std).min() / AMPLITUDE_PRIOR
        self.triangle = self._compute_penalized_triangle(self.columns)
        self.degrees_of_freedom = row_count - size - self.order / signal_count  # of each signal
        self.residual_power = np.square(self.triangle[size:, size:]).sum(axis=0) + row_count * samples.noise.min_std**2
        self.log_likelihood = -row_count / 2 * np.log(self.residual_power).sum()

    def _compute_penalized_triangle(self, columns: np.ndarray) -> np.ndarray:
        penalties = self.ridge * np.eye(1 + self.order, columns.shape[1])
        penalties[0, 0] += self.samples.level_weight
        return compute_triangle(np.vstack([columns, penalties]))

    def to_columns(self, modes: np.ndarray) -> np.ndarray:
        """Return the real columns that multiply the packed amplitudes of `modes` (rows, poles)."""
        return np.hstack([modes.real, -modes.imag[:, self.is_oscillating]])

    def unpack(self, rows: np.ndarray) -> np.ndarray:
        """Convert packed `rows` to a complex row for each mode."""
        unpacked = rows[: len(self.poles)].astype(complex)
        unpacked[self.is_oscillating] += 1j * rows[len(self.poles) :]
        return unpacked

    @cached_property
    def coefficients(self) -> np.ndarray:
        """The level, then the packed amplitudes: (1 + order, signals)."""
        size = 1 + self.order
        return np.linalg.solve(self.triangle[:size, :size], self.triangle[:size, size:])

    @cached_property
    def amplitudes(self) -> np.ndarray:
        """The complex amplitudes (modes, signals), scaled to each mode's peak: a growing mode peaks at the end."""
        return self.unpack(self.coefficients[1:])

    @cached_property
    def residuals(self) -> np.ndarray:
        """The whitened residuals (rows, signals)."""
        size = 1 + self.order
        return self.columns[:, size:] - self.columns[:, :size] @ self.coefficients

    @cached_property
    def noise_std(self) -> np.ndarray:
        return np.sqrt(self.residual_power / max(1, self.degrees_of_freedom))

    @property
    def pole_scales(self) -> np.ndarray:
        """The shift of each packed pole that changes its mode entirely."""
        return (np.abs(self.poles.real) + 1 / self.samples.duration)[self.mode_indices]

    @property
    def column_penalty(self) -> float:
        """The log likelihood that a real mode must gain: Akaike's for each amplitude, twice Schwarz's for the pole."""
        row_count, signal_count = self.samples.values.shape
        return signal_count + np.log(row_count * signal_count)

    @property
    def further_slow_modes(self) -> np.ndarray:
        """With a known level, the indices of all slow modes but the fastest. Each could stand in for a free level."""
        ranking = np.argsort(np.abs(self.poles))
        slow_count = np.count_nonzero(np.abs(self.poles) * self.samples.duration < MAX_SLOW_POLE)
        return ranking[: max(0, slow_count - 1) if self.samples.level_weight else 0]

    @cached_property
    def information_criterion(self) -> float:
        """Lower is better. It allows for autocorrelated residuals, which further modes would otherwise absorb."""
        if self.degrees_of_freedom < 2:
            return np.inf
        row_count, signal_count = self.residuals.shape
        innovation_fractions = 1 - estimate_autocorrelation(self.residuals, self.samples.noise) ** 2
        log_likelihood = self.log_likelihood - row_count / 2 * np.log(innovation_fractions).sum()
        # Hurvich and Tsai's correction for few points.
        correction = signal_count * (row_count - self.degrees_of_freedom) ** 2 / self.degrees_of_freedom / 2
        slow_penalty = row_count * np.log(MIN_SLOW_MODE_GAIN) * len(self.further_slow_modes)
        return self.order * self.column_penalty + slow_penalty + correction - log_likelihood

    def compute_significances(self) -> np.ndarray:
        """Return the log likelihood, per packed row, that removing each mode costs if the other poles stay."""
        size = 1 + self.order
        variances = np.square(np.linalg.inv(self.triangle[:size, :size])[1:]).sum(axis=1)
        costs = np.square(self.coefficients[1:] / self.noise_std).sum(axis=1) / variances / 2
        return np.bincount(self.mode_indices, costs) / np.bincount(self.mode_indices)

    def compute_derivative_columns(self) -> np.ndarray:
        """Return the whitened columns (rows, order) of time × mode, which span the derivatives by the poles."""
        return self.samples.whiten(self.to_columns(self.samples.times[:, None] * self.modes))

    def to_jacobians(self, derivative_columns: np.ndarray) -> np.ndarray:
        """Combine `derivative_columns`, in any basis of rows, into derivatives (signals, rows, packed poles)."""
        terms = self.unpack(derivative_columns.T).T.conj() * self.amplitudes.T[:, None]
        return np.concatenate([terms.real, -terms.imag[..., self.is_oscillating]], axis=2)

    def linearize(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the Jacobian by the poles, and the residuals, in units of the noise and compressed to a few rows.

        The part of the Jacobian that the amplitudes absorb is projected out (Kaufman, BIT 15, 49 (1975)).
        """
        size = 1 + self.order
        columns = np.hstack([self.columns[:, :size], self.compute_derivative_columns(), self.columns[:, size:]])
        triangle = self._compute_penalized_triangle(columns)
        rows = triangle[size : size + self.order, size:]
        stds = np.sqrt(self.residual_power / len(columns))
        jacobians = self.to_jacobians(rows[:, : self.order]) / stds[:, None, None]
        return jacobians.reshape(-1, self.order), (rows[:, self.order :] / stds).T.ravel()

    def shift_poles(self, shift: np.ndarray) -> "VariableProjectionFit":
        poles = self.poles + self.unpack(shift)
        step = self.samples.min_step
        poles.imag = np.where(self.is_oscillating, np.abs(np.angle(np.exp(1j * step * poles.imag))) / step, poles.imag)
        return VariableProjectionFit(poles, self.samples)

    def predict(self, times: np.ndarray, is_included: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the level plus the included modes at the increasing `times`: (times, signals)."""
        poles = self.poles[is_included]
        amplitudes = self.amplitudes[is_included]
        log_peaks = np.maximum(poles.real, 0) * self.samples.duration
        chunks = []
        first_offsets = times[:CHUNK_LENGTH] - times[0]
        first_modes = np.exp(np.outer(first_offsets, poles) - log_peaks)
        for start in range(0, len(times), CHUNK_LENGTH):
            offsets = times[start : start + CHUNK_LENGTH] - times[start]
            # On a uniform grid each chunk is the first, with other amplitudes. That saves most of the exponentials.
            is_repeated = np.array_equal(offsets, first_offsets)
            modes = first_modes if is_repeated else np.exp(np.outer(offsets, poles) - log_peaks)
            chunks.append((modes @ (np.exp(times[start] * poles)[:, None] * amplitudes)).real)
        return self.coefficients[0] + np.concatenate(chunks)


def optimize_poles(fit: VariableProjectionFit, max_iterations: int = MAX_ITERATIONS) -> VariableProjectionFit:
    """Return the local optimum near `fit`, by the Levenberg-Marquardt method with a trust region."""
    radius = 0.5
    is_linearized = False
    for _ in range(max_iterations if fit.order else 0):
        if not is_linearized:
            jacobian, residuals = fit.linearize()
            left, singular_values, right = decompose_singular_values(jacobian * fit.pole_scales)
            projections = residuals @ left
            steps = projections * singular_values / (singular_values**2 + DAMPINGS[:, None] + NOISE_FLOOR)
            lengths = np.linalg.norm(steps, axis=1)
        index = min(np.count_nonzero(lengths > radius), len(steps) - 1)
        changes = steps[index] * singular_values
        expected_gain = changes @ (projections - changes / 2)
        if expected_gain < MIN_LIKELIHOOD_GAIN:
            break
        trial = fit.shift_poles(steps[index] @ right * fit.pole_scales)
        gain = trial.log_likelihood - fit.log_likelihood
        is_linearized = not gain > 0
        if gain > 0:
            fit = trial
        radius = min(1, 2 * radius) if gain > expected_gain / 4 else lengths[index] / 4
    return fit


def decompose_singular_values(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the thin singular value decomposition of a tall `matrix`."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # LAPACK's divide and conquer fails on rare matrices, but not on their triangle too
        orthonormal, triangle = np.linalg.qr(matrix)
        right, singular_values, left = np.linalg.svd(triangle.T)
        return orthonormal @ left.T, singular_values, right.T
