"""The parameters of the spin-boson model."""

import math
from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class SpinBoson:
    """A two-level system H = ε σz + Δ σx, coupled through σz to a thermal bath of harmonic oscillators.

    The bath has the Debye (Drude–Lorentz) spectral density J(ω) = 2λγω / (ω² + γ²), and is initially
    uncorrelated with the system. Units have ħ = 1.

    Parameters
    ----------
    epsilon : float
        The bias ε.
    lam : float
        The reorganisation energy λ ≥ 0.
    gamma : float
        The cut-off frequency γ > 0.
    beta : float
        The inverse temperature β > 0.
    delta : float, default 1.0
        The tunnelling matrix element Δ.

    Raises
    ------
    ValueError
        If a parameter is unknown, not finite, or outside its range.
    """

    epsilon: float
    lam: Annotated[float, Field(ge=0)]
    gamma: Annotated[float, Field(gt=0)]
    beta: Annotated[float, Field(gt=0)]
    delta: float = 1.0

    @property
    def splitting(self) -> float:
        """The gap between the two eigenvalues of H, which is the frequency of the undamped oscillation."""
        return 2 * math.hypot(self.epsilon, self.delta)
