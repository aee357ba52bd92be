"""The settings of the kernel models, which are derived from each kernel's hyperparameters."""

from dataclasses import fields
from functools import cache
from typing import Any

from pydantic import Field, create_model

from ..fitting import TrainedSettings
from .kernels import Kernel, StationaryKernel

MAX_RANK = 10_000


class RidgeSettings(TrainedSettings):
    ridge: float | None = Field(None, ge=0, description="λ in (K + λI) α = y. Tuned if left out.")


@cache
def build_settings_type(kernel_type: type[Kernel]) -> type[RidgeSettings]:
    """Return a settings class with the hyperparameters of `kernel_type`, and no setting that it would ignore."""
    definitions: dict[str, Any] = {}
    for hyperparameter in fields(kernel_type):
        description = f"{hyperparameter.metadata['description']}. Tuned if left out."
        definitions[hyperparameter.name] = (float | None, Field(None, gt=0, description=description))
    if issubclass(kernel_type, StationaryKernel):
        description = "Maximum number of centers. If left out, it depends on the kernel and the number of windows."
        definitions["rank"] = (int | None, Field(None, ge=1, le=MAX_RANK, description=description))
    return create_model("KernelSettings", __base__=RidgeSettings, **definitions)
