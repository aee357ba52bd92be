"""The explorer's data: the held-out systems, and the book's stored forecasts of them."""

import numpy as np

import qdlib as qd
from qdlib.data.paper import CASES, STEP, WINDOW
from qdlib.models.catalogue import EXTRA_MODEL_NAMES, KRR_NAMES, NETWORK_NAMES
from qdlib.study.problem import HOLDOUT
from qdlib.study.study import Study

# A model's index in these groups determines its colour.
GROUPS = {
    "beyond": EXTRA_MODEL_NAMES,
    "kernels": KRR_NAMES,
    "networks": NETWORK_NAMES,
    "tuned": tuple(f"{name}-tuned" for name in NETWORK_NAMES),
}


def _round_for_json(values, digits=3):
    """Return `values` as nested lists with `digits` significant digits, and None where they are not finite."""
    if np.ndim(values):
        return [_round_for_json(value, digits) for value in values]
    return float(f"{values:.{digits}g}") if np.isfinite(values) else None


def _encode_result(result, truth):
    """Encode forecasts as their errors, and interval bounds as distances from them, which need far fewer digits."""
    forecast = result.forecast
    values = forecast.values[:, WINDOW:]
    entry = {
        "errors": _round_for_json(values - truth.values[:, WINDOW:]),
        "each": _round_for_json(result.arrays["per_trajectory"], 6),
        "mean": _round_for_json(result.scores[HOLDOUT].mae, 6),
    }
    if forecast.lower is not None:
        entry["below"] = _round_for_json(values - forecast.lower[:, WINDOW:])
        entry["above"] = _round_for_json(forecast.upper[:, WINDOW:] - values)
    return entry


def build_explorer_data():
    """Return the JSON-serialisable data that explorer.js reads."""
    cases = {}
    for case in CASES:
        with Study(case=case, seeds=[0], compute=False, folder=None, progress=False) as study:
            results = {result.model: result for result in study.comparison()}
            results |= {f"{result.model}-tuned": result for result in study.tuned()}
        truth = qd.paper_data(case)[1]
        models = {name: _encode_result(result, truth) for name, result in results.items() if result.succeeded}
        cases[case] = {"systems": truth.parameters, "exact": _round_for_json(truth.values, 5), "models": models}
    return {"window": WINDOW, "step": STEP, "groups": GROUPS, "cases": cases}
