"""How often the intervals of `qd.modes` contain the truth, and how long it takes beside `qd.forecast`."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

import qdlib as qd
from qdlib.models.prony.modal_analysis import verify_steady_state
from qdlib.models.prony.steady_state import SteadyState

from .mode_systems import CALIBRATION_KINDS, HELD_OUT_KINDS, HISTORY_LENGTHS, ModalCase, generate_cases, solve_system

SEED = 2  # the calibration uses seed 0
SYSTEM_COUNT = 10  # of each kind
TRANSFER_SYSTEM_COUNT = 50  # for the hardest case, the shortest histories of donor-acceptor pairs
MIN_MATCHED_AMPLITUDE = 0.1  # of a true mode, relative to the fitted mode that may be scored against it
MIN_SLOWEST_AMPLITUDE = 0.03  # of the range; the slowest true mode above this is the one that a user looks for
WRONG_LEVEL_SHIFT = 0.2  # of the range
FORECAST_LENGTH = 2  # in lengths of the history, which it includes


def match_true_modes(case: ModalCase, poles: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    """The index of the true mode nearest to each of `poles`, whose `amplitudes` are (modes, signals).

    A generator has many eigenvalues that the signals do not show, and these must not count as hits.
    """
    true_magnitudes = np.abs(case.amplitudes).max(axis=1)
    thresholds = MIN_MATCHED_AMPLITUDE * np.minimum(np.abs(amplitudes).max(axis=1), true_magnitudes.max())
    distances = np.abs(poles[:, None] - case.poles)
    return np.where(true_magnitudes >= thresholds[:, None], distances, np.inf).argmin(axis=1)


def score_case(case: ModalCase, steady_state: np.ndarray | None = None) -> dict:
    """The coverage of each quantity in one history, or NaN if there is none, and the widths of the intervals."""
    result = qd.modes(case.history, steady_state=steady_state)
    ranges = np.ptp(case.history.signals[0], axis=0)
    shape = (len(result.rates), len(ranges))
    amplitudes = np.abs(result.amplitudes).reshape(shape)
    matches = match_true_modes(case, 1j * result.frequencies - result.rates, amplitudes)
    true_poles = case.poles[matches]
    is_rate_covered = np.abs(result.rates + true_poles.real) <= result.rate_errors
    is_frequency_covered = np.abs(result.frequencies - true_poles.imag) <= result.frequency_errors
    amplitude_deviations = np.abs(amplitudes - np.abs(case.amplitudes[matches]))
    is_amplitude_covered = amplitude_deviations <= result.amplitude_errors.reshape(shape)
    is_varying = ranges > 1e-9 * ranges.max()

    visible = np.flatnonzero(np.abs(case.amplitudes).max(axis=1) > MIN_SLOWEST_AMPLITUDE * ranges.max())
    slowest_rows = np.flatnonzero(matches == visible[np.argmax(case.poles[visible].real)])

    def average(values: np.ndarray) -> float:
        return values.mean() if values.size else np.nan

    return {
        "kind": case.kind,
        "condition": case.condition,
        "point_count": f"{len(case.history.times)} points",
        "signals": "whole state" if len(ranges) > 1 else "one signal",
        "rate_coverage": average(is_rate_covered),
        "first_rate_coverage": average(is_rate_covered[:1]),
        "frequency_coverage": average(is_frequency_covered[result.frequencies > 0]),
        "amplitude_coverage": average(is_amplitude_covered[:, is_varying]),
        "level_coverage": average((np.abs(result.level - case.level) <= result.level_error)[is_varying]),
        "any_reported": len(result.rates) > 0,
        "slowest_reported": len(slowest_rows) > 0,
        "rate_width": average((result.rate_errors / np.abs(result.rates))[slowest_rows[:1]]),
        "level_width": np.max(result.level_error) / ranges.max(),
    }


def score_steady_state(case: ModalCase) -> dict:
    """The scores with the true steady state, and whether that and a wrong one are rejected."""
    try:
        scores = score_case(case, case.level) | {"false_rejection": False}
    except ValueError:
        scores = {"point_count": f"{len(case.history.times)} points", "false_rejection": True}
    wrong_level = case.level + WRONG_LEVEL_SHIFT * np.ptp(case.history.signals)
    try:
        verify_steady_state(case.history, SteadyState(wrong_level, np.zeros_like(wrong_level)))
    except ValueError:
        return scores | {"true_rejection": True}
    return scores | {"true_rejection": False}


def summarize_steady_states(cases: list[ModalCase], free_scores: pd.DataFrame) -> list[dict]:
    """The same summary for the shorter histories of one signal, with their steady state known."""
    is_short = free_scores["point_count"] != f"{max(HISTORY_LENGTHS)} points"
    indices = np.flatnonzero(is_short & (free_scores["signals"] == "one signal"))
    scores = pd.DataFrame([score_steady_state(cases[index]) for index in indices], index=indices)
    scores["relative_width"] = scores["rate_width"] / free_scores["rate_width"]
    return summarize_scores(scores.astype({"slowest_reported": float, "any_reported": float}), "point_count")


def summarize_scores(scores: pd.DataFrame, column: str) -> list[dict]:
    """A row for each value of `column`, with the medians of the widths and the means of the other scores."""
    numbers = scores.select_dtypes(["number", "bool"])
    statistics = {name: "median" if name.endswith("width") else "mean" for name in numbers}
    groups = scores.groupby(column, sort=False)
    summary = groups.agg(statistics).assign(case_count=groups.size()).rename_axis("name").reset_index()
    return summary.replace({np.nan: None}).to_dict("records")


def generate_timed_histories() -> Iterator[tuple[str, qd.Trajectories]]:
    rng = np.random.default_rng(SEED)
    for point_count, signal_count in (8, 1), (100, 1), (2000, 1), (200_000, 1), (200, 64), (5000, 64), (50_000, 8):
        times = np.linspace(0, min(20, point_count / 4), point_count)
        poles = np.array([-0.1, -0.2 + 2j, -0.4 + 5j])
        amplitudes = rng.normal(size=(3, signal_count)) * np.exp(1j * rng.normal(size=(3, signal_count)))
        signals = (np.exp(np.outer(times, poles)) @ amplitudes).real[None]
        yield "three modes, exact", qd.Trajectories(times, signals)
        yield "three modes, noisy", qd.Trajectories(times, signals + 1e-3 * rng.normal(size=signals.shape))
    steps = np.arange(50_000)
    signal = np.exp(-steps / 2e4) * (1 + np.cos(2.5 * steps)) + 1e-3 * rng.normal(size=len(steps))
    yield "a lasting fast oscillation", qd.Trajectories(steps, signal)
    for point_count in 200, 100_000:
        for name, times in (
            ("random times", np.sort(rng.uniform(0, 20, point_count))),
            ("logarithmic times", np.geomspace(0.01, 20, point_count)),
        ):
            signal = np.exp(np.outer(times, poles)).real.sum(axis=1)
            yield f"three modes, {name}", qd.Trajectories(times, rng.normal(signal, 1e-3))
    for kind, point_count in ("donor_acceptor", 21), ("dimer", 401), ("trimer", 401):
        signals = solve_system(kind, SEED, 0).signals[None, :point_count]
        yield f"HEOM state of a {kind}", qd.Trajectories(steps[:point_count], signals, kind="state")


def measure_cpu_seconds(function: Callable, *args: object) -> float:
    start = time.process_time()
    function(*args)
    return time.process_time() - start


def measure_mode_times() -> dict:
    rows = []
    for name, history in generate_timed_histories():
        seconds = measure_cpu_seconds(qd.modes, history)
        forecast_seconds = measure_cpu_seconds(qd.forecast, history, FORECAST_LENGTH * history.times[-1])
        sizes = {"point_count": len(history.times), "signal_count": history.n_signals}
        rows.append({"name": name, **sizes, "seconds": seconds, "ratio": seconds / forecast_seconds})
    return {"forecast_length": FORECAST_LENGTH, "histories": rows}


def measure_modes() -> dict:
    cases = list(generate_cases(CALIBRATION_KINDS + HELD_OUT_KINDS, SEED, SYSTEM_COUNT))
    scores = pd.DataFrame(map(score_case, cases))
    scores["group"] = np.where(scores["kind"].isin(HELD_OUT_KINDS), "left-out kinds", "calibrated kinds")
    tables = [summarize_scores(scores, column) for column in ("group", "kind", "point_count", "condition", "signals")]
    transfer_cases = generate_cases(["donor_acceptor"], SEED, TRANSFER_SYSTEM_COUNT)
    transfer_scores = pd.DataFrame(
        score_case(case) for case in transfer_cases if len(case.history.times) == min(HISTORY_LENGTHS)
    )
    return {
        "transfer_system_count": TRANSFER_SYSTEM_COUNT,
        "transfer": summarize_scores(transfer_scores, "signals"),
        "system_count": SYSTEM_COUNT,
        "held_out_kinds": HELD_OUT_KINDS,
        "wrong_level_shift": WRONG_LEVEL_SHIFT,
        "steady_state": summarize_steady_states(cases, scores),
        "kinds": tables[0] + tables[1],
        "histories": tables[2] + tables[3] + tables[4],
    }
