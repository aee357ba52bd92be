"""Extrapolation of a short timing to the duration of a full training."""

from __future__ import annotations


def extrapolate_training_seconds(
    measured_seconds: float, seconds_per_unit: float, measured_units: float, total_units: float
) -> float:
    """The duration of `total_units` (epochs or steps), given that `measured_units` took `measured_seconds`.

    One-time costs, such as compilation, are part of `measured_seconds` and so are counted once.
    """
    return measured_seconds + seconds_per_unit * (total_units - measured_units)
