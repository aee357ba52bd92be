"""The registry of models by name."""

from typing import Any

from .base import Forecaster
from .baseline import NaiveForecaster
from .direct import DirectMap
from .networks.architectures import FAMILIES
from .networks.network import PaperNetwork
from .networks.transformer import Transformer
from .prony import Prony
from .ridge.kernels import KERNELS
from .ridge.krr import KernelRidge

NETWORK_NAMES = tuple(FAMILIES)
KRR_NAMES = tuple(KERNELS)
PAPER_MODEL_NAMES = NETWORK_NAMES + KRR_NAMES
MODEL_TYPES: dict[str, type[Forecaster]] = {
    **dict.fromkeys(NETWORK_NAMES, PaperNetwork),
    **dict.fromkeys(KRR_NAMES, KernelRidge),
    "transformer": Transformer,
    "prony": Prony,
    "direct": DirectMap,
    "last": NaiveForecaster,
}
MODEL_NAMES = tuple(MODEL_TYPES)
EXTRA_MODEL_NAMES = ("prony", "direct", "last")  # not in the paper, and no networks


def build_model(name: str, **settings: Any) -> Any:
    """Create an unfitted model.

    Parameters
    ----------
    name : str
        One of `MODEL_NAMES`.
    **settings
        The model's settings, which depend on `name`. The command `qdlib models NAME` lists them with their defaults.

    Returns
    -------
    Forecaster
        The model.

    Raises
    ------
    ValueError
        If `name` or a setting is unknown, or the value of a setting is invalid.

    Examples
    --------
    >>> build_model("cnn").n_parameters
    530258
    """
    if name not in MODEL_NAMES:
        raise ValueError(f"unknown model {name!r}; the models are: {', '.join(MODEL_NAMES)}")
    return MODEL_TYPES[name](name, **settings)
