"""The settings of a network and its training."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from ..fitting import TrainedSettings
from .recipes import RECIPES

Size = Annotated[int, Field(ge=1)]


class NetworkSettings(TrainedSettings):
    epochs: Size = Field(30, description="Number of training epochs.")
    batch_size: int = Field(128, ge=1, le=65536, description="Windows in each step of Adam.")
    learning_rate: float = Field(1e-4, gt=0, description="Adam's learning rate; with decay, its peak.")
    validation_fraction: float = Field(0.2, gt=0, lt=1, description="Fraction of the windows held out for validation.")
    window_fraction: float = Field(1.0, gt=0, le=1, description="Fraction of all windows that is used.")
    recipe: Literal["paper", "tuned"] = Field(
        "paper", description="Sets the defaults of learning_rate and of the six settings below."
    )
    decay: bool = Field(False, description="Warm the learning rate up, then decay it to zero.")
    layer_rates: bool = Field(False, description="Reduce the learning rate in layers with a large fan-in.")
    linear_guess: bool = Field(False, description="Learn only the residual of a linear model of the next point.")
    whiten: bool = Field(False, description="Whiten the windows before the first layer.")
    objective: Literal["squared", "absolute"] = Field("squared", description="The error whose mean is minimized.")
    oversample: bool = Field(False, description="Sample rare windows more often than common ones.")

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls.get_recipe_defaults(str(values.get("recipe"))) | values

    @classmethod
    def get_recipe_defaults(cls, recipe: str) -> dict[str, Any]:
        return RECIPES.get(recipe, {})

    @property
    def uses_preconditioner(self) -> bool:
        return self.whiten or self.linear_guess


class PaperNetworkSettings(NetworkSettings):
    sizes: tuple[Size, Size] = Field(description="Units or filters of the first two layers.")
    kernel_sizes: tuple[Size, ...] = Field(description="Kernel size of each convolution.")
    dense_units: int = Field(ge=0, description="Units of the dense layer before the output; 0 omits it.")
