import json
import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.__main__ import SECTIONS
from benchmarks.harness import summarize_repeats, summarize_speedup
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.report.benchmarks import (
    FORMATTERS,
    MEASUREMENTS_DIRECTORY,
    format_accuracy_table,
    format_measurements,
    load_keras_time_ratios,
    load_measurements,
    save_measurements,
)

STORED_SECTIONS = sorted(path.stem for path in MEASUREMENTS_DIRECTORY.iterdir())


def test_every_section_has_a_formatter():
    assert set(FORMATTERS) == {"machine", *SECTIONS}


def test_book_shows_exactly_the_stored_sections():
    pages = [path.read_text("utf-8") for path in MEASUREMENTS_DIRECTORY.parent.glob("*.md")]
    assert sorted(re.findall(r"^```\{benchmark\} (\w+)$", "\n".join(pages), re.MULTILINE)) == STORED_SECTIONS


@pytest.mark.parametrize("section", STORED_SECTIONS)
def test_stored_measurements_render_without_missing_values(section):
    markdown = format_measurements(section, load_measurements(section))
    assert re.search(r"\d", markdown)
    assert not re.search(r"\b(None|nan)\b|[{}]", markdown)


def test_numpy_scalars_round_trip_at_full_precision(tmp_path):
    save_measurements("example", {"count": np.int64(3), "flag": np.True_, "ratio": np.float64(1 / 3)}, tmp_path)
    assert load_measurements("example", tmp_path) == {"count": 3, "flag": True, "ratio": 1 / 3}


def test_unknown_format_version_is_rejected(tmp_path):
    Path(tmp_path, "example.json").write_text(json.dumps({"format": 2, "measurements": {}}))
    with pytest.raises(ValueError, match="must have format version 1, but has 2"):
        load_measurements("example", tmp_path)


def test_keras_time_ratios_are_the_medians_of_default_keras():
    ratios = load_keras_time_ratios()
    assert list(ratios.index) == list(NETWORK_NAMES)
    assert list(ratios) == [row["default_keras_ratio"]["median"] for row in load_measurements("training")["networks"]]


def test_ratios_are_rounded_to_two_significant_digits():
    measurements = {
        "default_keras_speedup": summarize_speedup([2, 8]),
        "best_keras_speedup": summarize_speedup([3712]),
        "networks": [
            {
                "network": "gru",
                "seconds": 27.6,
                "peak_gb": 0.64,
                "default_keras_ratio": summarize_repeats([9.96, 0.5, 3]),
                "best_keras_ratio": summarize_repeats([123]),
            }
        ],
    }
    markdown = " ".join(format_measurements("training", measurements).split())
    assert "default Keras: geometric mean 4.0×, least 2.0×" in markdown
    assert "at its best: geometric mean 3,700×" in markdown
    assert "| gru | 28 | 0.6 | 3.0 (0.50 to 10) | 120 (120 to 120) |" in markdown


@pytest.mark.parametrize(
    ("group", "expected_label"),
    [
        ({"group_by": "history_divisor", "group": 12}, "1/12 of the run"),
        ({"group_by": "held_out", "group": False}, "calibrated kinds"),
        ({"group_by": "multivariate", "group": True}, "several signals"),
        ({"group_by": "kind", "group": "drude", "held_out": False}, "drude"),
        ({"group_by": "kind", "group": "kerr", "held_out": True}, "kerr*"),
    ],
)
def test_accuracy_table_labels_each_group(group, expected_label):
    scores = {"coverage": 0.894, "interval_score": 0.05, "mae": 0.0045, "dmd_ratio": 2, "bop_ratio": 0.25}
    table = format_accuracy_table([group | scores])
    assert f"| {expected_label} | 89% | 5.0e-02 | 4.5e-03 | 2.0 | 0.25 |" in " ".join(table.split())
