"""The paper's eight kernels. In their formulas, r = ‖x − x′‖ is the distance between two flattened windows.

See Rasmussen and Williams, Gaussian Processes for Machine Learning, chapter 4.
To add a kernel, subclass `StationaryKernel` and register it in `KERNELS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from math import comb, factorial
from typing import Any, ClassVar, Self

import numpy as np

from ...threads import limit_blas_threads, map_in_threads
from ..distances import bind_squared_distances

TILE_SIZE = 2**17  # kernel values computed at once, so that they stay in the CPU cache

ArrayFunction = Callable[[np.ndarray], np.ndarray]


def _define_hyperparameter(description: str, is_length: bool) -> Any:
    """Return a dataclass field that becomes a setting of the model. A length has the units of the data."""
    return field(default=1.0, metadata={"description": description, "is_length": is_length})


@dataclass(frozen=True)
class Kernel(ABC):
    """A kernel k(x, x′). Its dataclass fields are its hyperparameters."""

    def __call__(self, inputs: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """Return the kernel matrix (n, m) of `inputs` (n, d) and `centers` (m, d)."""
        return self.bind_centers(centers)(inputs)

    def bind_centers(self, centers: np.ndarray, coefficients: np.ndarray | None = None) -> ArrayFunction:
        """Return the function from inputs to K(inputs, centers), or to K @ `coefficients` without storing K."""
        compute_tile = self._build_tile_function(centers)
        output_shape = (len(centers),) if coefficients is None else coefficients.shape[1:]
        tile_rows = max(8, TILE_SIZE // len(centers))

        def evaluate(inputs: np.ndarray) -> np.ndarray:
            output = np.empty((len(inputs), *output_shape))

            def fill_tile(start: int) -> None:
                rows = slice(start, start + tile_rows)
                with np.errstate(over="ignore", invalid="ignore"):  # diverged windows can overflow
                    tile = compute_tile(inputs[rows])
                    output[rows] = tile if coefficients is None else tile @ coefficients

            with limit_blas_threads():
                map_in_threads(fill_tile, range(0, len(inputs), tile_rows))
            return output

        return evaluate

    def standardize(self, data_scale: float) -> Self:
        """Return the equivalent kernel for inputs that are divided by `data_scale`."""
        lengths = [item.name for item in fields(self) if item.metadata["is_length"]]
        return replace(self, **{name: getattr(self, name) / data_scale for name in lengths})

    def get_positive_definite_kernel(self) -> "Kernel":
        """Return this kernel if it is positive definite, and otherwise an approximation that is."""
        return self

    @classmethod
    def suggest_hyperparameters(cls, rms_distance: float) -> dict[str, float]:
        """Return the starting point of tuning, for windows that are `rms_distance` apart."""
        return {}

    @staticmethod
    def compute_ridge_unit(data_scale: float) -> float:
        """Return the factor by which the kernel, and so the ridge, is larger in data units than in standardized."""
        return 1

    @staticmethod
    def compute_max_ridge(inputs: np.ndarray) -> float:
        """Return the largest ridge that tuning tries on `inputs` (n, d)."""
        return 1

    @abstractmethod
    def _build_tile_function(self, centers: np.ndarray) -> ArrayFunction:
        """Return the single-threaded function from inputs (n, d) to K(inputs, centers)."""


class LinearKernel(Kernel):
    """k = x · x′"""

    def _build_tile_function(self, centers: np.ndarray) -> ArrayFunction:
        return lambda inputs: inputs @ centers.T

    @staticmethod
    def compute_ridge_unit(data_scale: float) -> float:
        return data_scale**2

    @staticmethod
    def compute_max_ridge(inputs: np.ndarray) -> float:
        return 100 * np.mean(inputs * inputs) or 1


@dataclass(frozen=True)
class StationaryKernel(Kernel):
    """A kernel that depends only on r, with k = 1 at r = 0."""

    sigma: float = _define_hyperparameter("Length scale σ", is_length=True)

    # A less smooth kernel needs more Nyström centers, and does best with a larger length scale.
    default_rank: ClassVar[int] = 2500
    initial_sigma_ratio: ClassVar[float] = 0.5  # to the RMS distance between windows

    @abstractmethod
    def evaluate_squared_distances(self, squared_distances: np.ndarray) -> np.ndarray:
        """Return k at `squared_distances` = (r/σ)². The argument is overwritten, which saves memory traffic."""

    @classmethod
    def suggest_hyperparameters(cls, rms_distance: float) -> dict[str, float]:
        return {"sigma": cls.initial_sigma_ratio * rms_distance}

    def _build_tile_function(self, centers: np.ndarray) -> ArrayFunction:
        origin = centers.mean(axis=0)  # an offset in the data would cause cancellation in the distances
        compute_distances = bind_squared_distances((centers - origin) / self.sigma)
        return lambda inputs: self.evaluate_squared_distances(compute_distances((inputs - origin) / self.sigma))


class GaussianKernel(StationaryKernel):
    """k = exp(−r² / 2σ²)"""

    def evaluate_squared_distances(self, squared_distances: np.ndarray) -> np.ndarray:
        squared_distances *= -0.5
        return np.exp(squared_distances, out=squared_distances)


class ExponentialKernel(StationaryKernel):
    """k = exp(−r / σ), which is the Matérn kernel of order 0."""

    default_rank = 6000
    initial_sigma_ratio = 8.0

    def evaluate_squared_distances(self, squared_distances: np.ndarray) -> np.ndarray:
        s = np.sqrt(squared_distances, out=squared_distances)
        return np.exp(np.negative(s, out=s), out=s)


class MaternKernel(StationaryKernel):
    """k = exp(−s) Σⱼ (n + j)! / (2n)! C(n, j) (2s)ⁿ⁻ʲ, for s = r / σ and j from 0 to the order n = ν − 1/2."""

    order: ClassVar[int]

    def evaluate_squared_distances(self, squared_distances: np.ndarray) -> np.ndarray:
        n = self.order
        s = np.sqrt(squared_distances, out=squared_distances)
        coefficients = [factorial(n + j) / factorial(2 * n) * comb(n, j) * 2 ** (n - j) for j in range(n + 1)]
        polynomial = coefficients[0]
        for coefficient in coefficients[1:]:  # Horner's method
            polynomial *= s
            polynomial += coefficient
        exponential = np.exp(np.negative(s, out=s), out=s)
        return np.multiply(exponential, polynomial, out=exponential)


class Matern1Kernel(MaternKernel):
    """k = (1 + s) exp(−s)"""

    order = 1
    default_rank = 3200
    initial_sigma_ratio = 4.0


class Matern2Kernel(MaternKernel):
    """k = (1 + s + s²/3) exp(−s)"""

    order = 2
    default_rank = 3200
    initial_sigma_ratio = 1.0


class Matern3Kernel(MaternKernel):
    """k = (1 + s + 2s²/5 + s³/15) exp(−s)"""

    order = 3


class Matern4Kernel(MaternKernel):
    """k = (1 + s + 3s²/7 + 2s³/21 + s⁴/105) exp(−s)"""

    order = 4


@dataclass(frozen=True)
class DecayingPeriodicKernel(StationaryKernel):
    """k = exp(−r² / 2σ² − 2 sin²(πr / p) / σₚ²). In more than one dimension it can be indefinite."""

    period: float = _define_hyperparameter("Period p", is_length=True)
    sigma_p: float = _define_hyperparameter("Scale σₚ of the periodic term", is_length=False)

    def evaluate_squared_distances(self, squared_distances: np.ndarray) -> np.ndarray:
        phase = np.pi * self.sigma / self.period * np.sqrt(squared_distances)
        squared_distances += (2 / self.sigma_p * np.sin(phase)) ** 2
        return GaussianKernel().evaluate_squared_distances(squared_distances)

    def get_positive_definite_kernel(self) -> Kernel:
        """Return the Gaussian kernel that matches this one at short distances."""
        return GaussianKernel(1 / np.hypot(1 / self.sigma, 2 * np.pi / (self.period * self.sigma_p)))

    @classmethod
    def suggest_hyperparameters(cls, rms_distance: float) -> dict[str, float]:
        return super().suggest_hyperparameters(rms_distance) | {"period": 8 * rms_distance, "sigma_p": 1.0}


KERNELS: dict[str, type[Kernel]] = {
    "krr-l": LinearKernel,
    "krr-g": GaussianKernel,
    "krr-e": ExponentialKernel,
    "krr-m1": Matern1Kernel,
    "krr-m2": Matern2Kernel,
    "krr-m3": Matern3Kernel,
    "krr-m4": Matern4Kernel,
    "krr-dp": DecayingPeriodicKernel,
}
