"""Standardization of signals, so that training does not depend on their offset, sign or magnitude."""

from typing import NamedTuple, Self

import numpy as np

from ..data.trajectories import ROUNDOFF_TOLERANCE, Trajectories


class Scaler(NamedTuple):
    """The affine map signal = `offset` + `scale` × standardized signal. Both fields have shape (signals,)."""

    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, train: Trajectories) -> Self:
        """Return the map after which each signal starts above its mean, peaks at 1, and has a range from 1/2 to 2.

        The scale is a power of 4, so the paper's ⟨σz⟩, which relaxes from 1, is unchanged to the last bit.
        A signal that is constant or pure noise is centered on 0.
        """
        points = train.signals[train.valid_mask]
        minimum = points.min(axis=0)
        maximum = points.max(axis=0)
        mean = points.mean(axis=0)
        ranges = maximum - minimum
        magnitudes = np.abs(points).max(axis=0)

        is_constant = ranges <= ROUNDOFF_TOLERANCE * magnitudes
        increments = np.diff(train.signals, axis=1)[train.valid_mask[:, 1:]]
        is_noise = np.abs(increments).mean(axis=0) > np.abs(points - mean).mean(axis=0)
        is_uninformative = is_constant | is_noise

        # Noise must not be amplified to the size of a signal, and the elements of a state share one scale.
        max_range = ranges[~is_constant].max(initial=0) or magnitudes.max() or 1.0
        ranges = np.where(is_uninformative | (train.kind == "state"), max_range, ranges)
        scale = 4.0 ** np.round(np.log2(ranges) / 2)

        keeps_sign = is_uninformative | (train.signals[:, 0].mean(axis=0) >= mean)
        offset = np.select([is_uninformative, keeps_sign], [(minimum + maximum) / 2, maximum - scale], minimum + scale)
        return cls(offset, np.where(keeps_sign, scale, -scale))

    @property
    def max_scale(self) -> float:
        """The largest absolute scale, which converts settings and errors between data units and standardized units."""
        return float(np.abs(self.scale).max())

    @property
    def is_identity(self) -> bool:
        return bool((self.offset == 0).all() and (self.scale == 1).all())

    def transform(self, signals: np.ndarray) -> np.ndarray:
        return (signals - self.offset) / self.scale

    def inverse_transform(self, standardized: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # diverged forecasts can overflow
            return standardized * self.scale + self.offset
