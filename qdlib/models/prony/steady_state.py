"""A final level that the user knows."""

from typing import Any, NamedTuple

import numpy as np

from ...data.states import count_levels, to_density_matrices, to_signals
from ...data.trajectories import Trajectories, describe_signals, to_real_array
from ...messages import Argument, Message


class SteadyState(NamedTuple):
    """The final `level` of each real signal, and the standard deviation `error` of that knowledge."""

    level: np.ndarray
    error: np.ndarray

    def select(self, signals: np.ndarray) -> "SteadyState":
        return SteadyState(self.level[signals], self.error[signals])


def _to_signal_values(given: Any, history: Trajectories, name: str) -> np.ndarray:
    """Convert the argument `name` to a number for each real signal of `history`."""
    is_level = name == "steady_state"
    is_matrix = hasattr(given, "full") or np.ndim(given) == 2
    values = to_signals(to_density_matrices([given], 1))[0, 0] if is_matrix and is_level else np.ravel(given)
    expected = "one value, or one for each signal"
    if values.dtype.kind not in "iufc" or not np.isfinite(values).all():
        raise ValueError(Message(Argument(name), f" must hold finite numbers, got {given!r}"))
    if is_matrix and is_level and history.kind != "state":
        is_populations = history.kind == "real" and history.n_signals == count_levels(len(values))
        if not is_populations:
            actual = describe_signals(history.kind, history.signal_names)
            raise ValueError(Message(Argument(name), f" is a density matrix, but the history has {actual}"))
        values = values[: history.n_signals]
    elif history.kind == "complex" and len(values) in (1, history.n_signals // 2):
        values = np.broadcast_to(values, history.n_signals // 2)
        values = np.append(values.real, values.imag if is_level or np.iscomplexobj(values) else values)
    elif history.kind == "state":
        expected = f"a density matrix, or a value for each of its {history.n_signals} real signals"
        if is_level and len(values) == 1 and values[0]:  # only 0 can be meant for populations and coherences alike
            values = values[:0]
    if len(values) not in (1, history.n_signals):
        signals = describe_signals(history.kind, history.signal_names)
        raise ValueError(Message(Argument(name), f" for {signals} must be {expected}; got shape {np.shape(given)}"))
    return np.broadcast_to(to_real_array(values, name), history.n_signals)


def parse_steady_state(history: Trajectories, steady_state: Any, steady_state_error: Any) -> SteadyState | None:
    """Return the arguments of the same names as numbers for each real signal of `history`, or None if not given."""
    if steady_state is None:
        if steady_state_error is not None:
            raise ValueError(Message(Argument("steady_state_error"), " needs ", Argument("steady_state")))
        return None
    level = _to_signal_values(steady_state, history, "steady_state")
    error = _to_signal_values(0 if steady_state_error is None else steady_state_error, history, "steady_state_error")
    if error.min() < 0:
        raise ValueError(Message(Argument("steady_state_error"), f" must not be negative, got {error.min():g}"))
    return SteadyState(level, error)
