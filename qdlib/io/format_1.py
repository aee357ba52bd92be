"""Migrations of model files and study results from format 1, which release 0.1.0 wrote, to format 2."""

from typing import Any

import numpy as np


def migrate_model(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[dict, dict[str, np.ndarray]]:
    """Return the `header` and `arrays` of a format 1 model file with the entries of format 2.

    A format 1 model has one signal and no offset, and only a network has a scale.
    """
    is_trained = "dt" in header
    if not is_trained:
        return header, arrays
    header = header | {"kind": "real", "signal_names": ["value"], "keeps_trace": False}
    arrays = dict(arrays)
    scale = arrays.pop("scale", np.array(1.0))
    arrays |= {"units_offset": np.zeros(1), "units_scale": scale[None]}
    arrays |= {key: array / scale for key, array in arrays.items() if key.startswith("domain_")}
    if "trajectories" in arrays:
        arrays["trajectories"] = arrays["trajectories"][..., None]
    return header, arrays


def migrate_result(record: dict[str, Any]) -> dict[str, Any]:
    """Return the `record` of a format 1 study result with the entries of format 2.

    Format 1 covered only the paper's noise-free data, and had no checksums: "arrays" only says whether there are any.
    """
    record = dict(record)
    defaults = {
        "label": record["model"],
        "arrays": record.pop("has_arrays"),
        "noise": 0.0,
        "scores": {},
        "grid": {"start": 0.0, "dt": 0.1},
    }
    return defaults | record
