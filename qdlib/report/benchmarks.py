"""The benchmarks' measurements: their JSON files, and their rendering as Markdown for the book and the terminal.

Each section of `python -m benchmarks` returns a dictionary of numbers and labels, and has one formatter here.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

FORMAT_VERSION = 1
MEASUREMENTS_DIRECTORY = Path(__file__).resolve().parents[2] / "book" / "measured"  # present in a checkout

Record = dict[str, Any]
# For each column heading, a `str.format` template over the fields of a row, or a function of the row.
Columns = dict[str, str | Callable[[Record], str]]


def save_measurements(section: str, measurements: Record, directory: Path) -> None:
    """Write `measurements`, which may hold NumPy scalars, to `directory`/`section`.json."""
    content = {"format": FORMAT_VERSION, "measurements": measurements}
    text = json.dumps(content, indent=1, ensure_ascii=False, default=lambda scalar: scalar.item())
    (directory / f"{section}.json").write_text(text + "\n", encoding="utf-8")


def load_measurements(section: str, directory: Path = MEASUREMENTS_DIRECTORY) -> Record:
    """Read the measurements of `section`, by default those that the book shows."""
    path = directory / f"{section}.json"
    content = json.loads(path.read_text(encoding="utf-8"))
    if content.get("format") != FORMAT_VERSION:
        raise ValueError(f"{path} must have format version {FORMAT_VERSION}, but has {content.get('format')}.")
    return content["measurements"]


def load_keras_time_ratios() -> pd.Series:
    """The median training time of default Keras divided by that of qdlib, indexed by network."""
    rows = load_measurements("training")["networks"]
    return pd.Series({row["network"]: row["default_keras_ratio"]["median"] for row in rows}, dtype=float)


def format_measurements(section: str, measurements: Record) -> str:
    """The sentences and tables of `section`, as Markdown."""
    return "\n\n".join(FORMATTERS[section](measurements)) + "\n"


def _format_table(rows: list[Record], columns: Columns) -> str:
    cells = [[cell(row) if callable(cell) else cell.format(**row) for cell in columns.values()] for row in rows]
    return tabulate(cells, list(columns), "github", disable_numparse=True)


def _format_ratio(ratio: float) -> str:
    """Two significant digits, without an exponent."""
    rounded = float(f"{ratio:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:#.2g}"


def _format_repeats(ratios: Record) -> str:
    """The median and the range of the repeats of one ratio."""
    return f"{_format_ratio(ratios['median'])} ({_format_ratio(ratios['min'])} to {_format_ratio(ratios['max'])})"


def _format_speedup(speedup: Record) -> str:
    return f"geometric mean {_format_ratio(speedup['geometric_mean'])}×, least {_format_ratio(speedup['min'])}×"


def _format_machine(data: Record) -> Iterator[str]:
    system = "{processor}, {cores} cores, {memory_gb} GB, {system}, Python {python}".format(**data)
    packages = ", ".join(f"{name} {version}" for name, version in data["packages"].items())
    yield f"Measured on: {system}; {packages}."


# The networks

_KERAS_RATIO_COLUMNS: Columns = {
    "default Keras ÷ qdlib": lambda row: _format_repeats(row["default_keras_ratio"]),
    "best Keras ÷ qdlib": lambda row: _format_repeats(row["best_keras_ratio"]),
}


def _format_training(data: Record) -> Iterator[str]:
    yield (
        f"Training one network. Against default Keras: {_format_speedup(data['default_keras_speedup'])}. "
        f"Against Keras at its best: {_format_speedup(data['best_keras_speedup'])}."
    )
    yield _format_table(
        data["networks"],
        {"network": "{network}", "qdlib (s)": "{seconds:.0f}", "peak (GB)": "{peak_gb:.1f}", **_KERAS_RATIO_COLUMNS},
    )


def _format_all_fourteen(data: Record) -> Iterator[str]:
    yield (
        "Training all fourteen, with one single-threaded process for each core on both sides, takes "
        f"{data['qdlib_seconds']:,.0f} s with `qd.compare` and {data['keras_seconds']:,.0f} s with Keras at its best. "
        f"The ratio is {_format_repeats(data['ratio'])}."
    )


def _format_other_sizes(data: Record) -> Iterator[str]:
    def format_settings(row: Record) -> str:
        return ", ".join(
            f"{name.replace('_', ' ')} {tuple(value) if isinstance(value, list) else value}"
            for name, value in row["settings"].items()
        )

    yield "Training at other sizes."
    yield _format_table(data["networks"], {"network": "{network}", "settings": format_settings, **_KERAS_RATIO_COLUMNS})


def _format_scaling(data: Record) -> Iterator[str]:
    yield f"The scaling, checked against one real run of {data['epochs']} epochs on all windows."
    yield _format_table(
        data["runs"],
        {
            data["network"]: "{label}",
            "scaled (s)": "{extrapolated_seconds:.0f}",
            "measured (s)": "{measured_seconds:.0f}",
        },
    )


def _format_network_forecasts(data: Record) -> Iterator[str]:
    yield (
        f"Forecasting {data['step_count']} steps of {data['trajectory_count']} trajectories. "
        f"Against `predict` for each step and trajectory: {_format_speedup(data['predict_speedup'])}. "
        f"Against a compiled, batched Keras call for each step: {_format_speedup(data['compiled_speedup'])}."
    )
    yield _format_table(
        data["networks"],
        {
            "network": "{network}",
            "qdlib, first (s)": "{first_seconds:.2f}",
            "qdlib, warm (s)": "{warm_seconds:.2f}",
            "`predict` ÷ qdlib": lambda row: _format_ratio(row["predict_ratio"]),
            "compiled Keras ÷ qdlib": lambda row: _format_repeats(row["compiled_ratio"]),
        },
    )
    yield "Other uses."
    yield _format_table(
        data["workloads"],
        {"use": "{label}", "seconds": "{seconds:.2f}", "memory growth (MB)": "{memory_growth_mb:.0f}"},
    )


# Kernel ridge regression


def _format_ridge(data: Record) -> Iterator[str]:
    def format_fit(row: Record) -> str:
        sigma = f" (σ = {row['sigma']:g})" if "sigma" in row else ""
        tuned = ", tuned" if row.get("tuned") else ""
        return f"{row['kernel']}{sigma}, {row['window_count']:,}{tuned}"

    columns: Columns = {
        "rank": lambda row: str(row["rank"] or ""),  # a dense solve has no rank
        "seconds": "{seconds:.1f}",
        "peak (GB)": "{peak_gb:.2f}",
        "MAE": "{mae:.2e}",
    }
    comparisons = "; ".join(
        f"{row['kernel']} {_format_ratio(row['time_ratio'])}× faster in 1/{row['memory_ratio']:.0f} of the memory, "
        f"MAE {row['mae_change']:+.0%}"
        for row in data["comparisons"]
    )
    yield f"{data['comparison_window_count']:,} windows: {comparisons}."
    yield _format_table(data["comparison_fits"], {"fit": "{kernel}, {library}", **columns})
    yield "All windows, and ten times as many."
    yield _format_table(data["large_fits"], {"fit": format_fit, **columns})


def _format_ranks(data: Record) -> Iterator[str]:
    yield f"Raising the rank by a third, on {data['window_count']:,} windows."
    yield _format_table(
        data["kernels"],
        {
            "kernel": "{kernel}",
            "rank": "{rank}",
            "MAE": "{mae:.2e}",
            "higher rank": "{higher_rank}",
            "its MAE": "{higher_rank_mae:.2e}",
            "change": "{mae_change:+.0%}",
        },
    )


# The solver and the commands


def _format_heom(data: Record) -> Iterator[str]:
    yield (
        f"HEOM to {data['tolerance']:.0e}: {_format_speedup(data['speedup'])}; "
        f"{data['peak_gb']:.2f} GB at peak for both together."
    )
    yield _format_table(
        data["systems"],
        {
            "ε, λ, γ, β": "{epsilon:g}, {lam:.2g}, {gamma:.2g}, {beta:.2g}",
            "QuTiP's depth, Padé terms": "{qutip_depth}, {qutip_pade_terms}",
            "its error": "{qutip_error:.0e}",
            "QuTiP (ms)": "{qutip_ms:,.0f}",
            "qdlib (ms)": "{qdlib_ms:.1f}",
            "ratio": lambda row: _format_ratio(row["ratio"]),
        },
    )


def _format_commands(data: Record) -> Iterator[str]:
    yield "Whole commands, from start to exit."
    yield _format_table(data["commands"], {"command": "`{label}`", "seconds": "{seconds:.2f}"})


# The default forecaster

_BASELINE_LABELS = {"dmd": "Hankel DMD", "bop": "BOP-DMD", "ttm": "`ttmsolve`", "time_local": "time-local map"}


def _format_forecast_times(data: Record) -> Iterator[str]:
    yield (
        "One forecast. Each baseline's time includes the selection of its settings. Only qdlib and BOP-DMD give a "
        "prediction interval."
    )
    yield _format_table(
        data["comparisons"],
        {
            "history": "{label}",
            "qdlib, s": "{qdlib_seconds:.2g}",
            "other": lambda row: _BASELINE_LABELS[row["baseline"]],
            "other, s": "{baseline_seconds:.2g}",
        },
    )
    yield "A noisy oscillation of six points to a period, which cannot be averaged into fewer."
    yield _format_table(
        data["sizes"],
        {"points of history": "{history_length:,}", "steps ahead": "{step_count:,}", "seconds": "{seconds:.2g}"},
    )


def _format_group(row: Record) -> str:
    """The label of the cases whose field `row["group_by"]` has the value `row["group"]`."""
    group = row["group"]
    match row["group_by"]:
        case "history_divisor":
            return f"1/{group} of the run"
        case "held_out":
            return "left-out kinds" if group else "calibrated kinds"
        case "multivariate":
            return "several signals" if group else "one signal"
    return f"{group}*" if row.get("held_out") else group


def _make_ratio_columns(*baseline_names: str) -> Columns:
    """For each baseline, a column of its MAE ÷ qdlib's."""

    def format_cell(name: str, row: Record) -> str:
        return _format_ratio(row[f"{name}_ratio"])

    return {f"{_BASELINE_LABELS[name]} ÷ qdlib": partial(format_cell, name) for name in baseline_names}


def _format_best_baseline(summary: Record, *baseline_names: str) -> str:
    """A sentence that names the baseline with the lowest MAE in `summary`."""
    name = min(baseline_names, key=lambda name: summary[f"{name}_ratio"])
    return (
        f"The most accurate baseline on these {summary['case_count']:,} cases is {_BASELINE_LABELS[name]}, with "
        f"{_format_ratio(summary[f'{name}_ratio'])} times qdlib's MAE."
    )


def _format_fallback_counts(counts: dict[str, tuple[int, int]]) -> str:
    """A sentence from each baseline's count of fallbacks and count of cases."""
    parts = [f"{_BASELINE_LABELS[name]} in {count} of {total:,}" for name, (count, total) in counts.items()]
    return f"A baseline that failed or diverged was replaced by its fallback: {' and '.join(parts)} cases."


def format_accuracy_table(groups: list[Record]) -> str:
    """The coverage and the errors of each group of forecasts, as a Markdown table."""
    columns: Columns = {
        "cases": _format_group,
        "coverage": "{coverage:.0%}",
        "interval score": "{interval_score:.1e}",
        "MAE": "{mae:.1e}",
    }
    return _format_table(groups, columns | _make_ratio_columns("dmd", "bop"))


def format_dmd_comparison(groups: list[Record]) -> Iterator[str]:
    """The errors and the prediction intervals of `groups`, the first of which has all cases, beside the baselines'."""
    overall = groups[0]
    subset = overall["subset"]
    yield format_accuracy_table(groups)
    yield _format_fallback_counts(
        {
            "dmd": (overall["dmd_fallback_count"], overall["case_count"]),
            "bop": (overall["bop_fallback_count"], subset["case_count"]),
        }
    )
    yield (
        "The next table compares the 90% prediction intervals, on the cases that BOP-DMD forecast. A geometric mean "
        "of interval scores favours an interval that is too narrow, so read it beside the coverage. "
        + _format_best_baseline(subset, "dmd", "bop")
    )
    yield _format_table(
        groups,
        {
            "cases": _format_group,
            "count": "{subset[case_count]}",
            "coverage, qdlib": "{subset[coverage]:.0%}",
            "coverage, BOP-DMD": "{subset[bop_coverage]:.0%}",
            "interval score, BOP-DMD ÷ qdlib": lambda row: _format_ratio(row["subset"]["bop_interval_score_ratio"]),
        },
    )


def _format_accuracy(data: Record) -> Iterator[str]:
    yield (
        f"{data['forecast_count']:,} forecasts of {data['systems_per_kind']} fresh systems of each of "
        f"{len(data['kinds'])} kinds. Coverage is a mean over the forecasts, and the other columns are geometric "
        "means. The last two are ratios of the MAEs, so qdlib loses where they are below 1. BOP-DMD is slow, and its "
        f"ratio is over one case of each system, {data['groups'][0]['subset']['case_count']} in all, taken in rotation."
    )
    yield from format_dmd_comparison(data["groups"])
    yield "The errors by kind. A star marks those that were left out of the calibration."
    yield format_accuracy_table(data["kinds"])
    yield (
        f"The paper's held-out trajectories, from t ≤ {data['paper_history_end']} with noise of "
        f"{data['paper_noise_std']:g}, in arithmetic means. The threshold variant of BOP-DMD takes its rank from "
        "PyDMD's noise threshold and has no constant level, which suits a signal that decays to zero."
    )
    yield _format_table(
        data["paper"],
        {
            "case": "{case}",
            "MAE, qdlib": "{mae:.1e}",
            "MAE, Hankel DMD": "{dmd_mae:.1e}",
            "MAE, BOP-DMD": "{bop_mae:.1e}",
            "MAE, threshold variant": "{threshold_bop_mae:.1e}",
            "coverage, qdlib / BOP-DMD": "{coverage:.0%} / {bop_coverage:.0%}",
        },
    )


def _format_runs(data: Record) -> Iterator[str]:
    baseline_names = "ttm", "time_local"
    columns: Columns = {
        "cases": _format_group,
        "MAE": "{mae:.1e}",
        **_make_ratio_columns(*baseline_names),
        "qdlib worse": "{worse_count} of {case_count}",
        "coverage": "{coverage:.0%}",
        "gain of a second run": "{second_trajectory_gain:,.1f}",
    }
    overall = data["clean"][0]
    yield (
        f"Clean runs of {data['systems_per_kind']} fresh systems of each kind, and of one aggregate of seven sites, in "
        f"geometric means. {_format_best_baseline(overall, *baseline_names)} qdlib counts as worse where its MAE "
        f"exceeds both that of the better baseline and {data['reference_error']:g}, the accuracy of the reference. "
        "The last column divides the first run's MAE alone by its MAE beside one more run."
    )
    yield _format_table(data["clean"], columns)
    yield f"Rounded or noisy runs of the smaller systems, from 1/{data['degraded_history_divisor']} of the run."
    yield _format_table(data["degraded"], columns)
    totals = pd.DataFrame([overall, *data["degraded"]]).sum(numeric_only=True)
    yield _format_fallback_counts(
        {name: (int(totals[f"{name}_fallback_count"]), int(totals["case_count"])) for name in baseline_names}
    )


def format_horizons(groups: list[Record]) -> str:
    """Tabulate how often the informative stretch of each group of forecasts is wrong."""
    return _format_table(
        groups,
        {
            "cases": "{name}",
            "informative at all": "{supported_count} of {forecast_count}",
            "of those, wrong": "{wrong_fraction:.1%}",
            "right stretch used": "{used_fraction:.0%}",
        },
    )


def _format_holdback(data: Record) -> Iterator[str]:
    yield (
        f"Fresh systems of {data['kind_count']} kinds, by one signal and whole, in all conditions from clean to noisy. "
        f"A stretch is wrong if any signal is ever off by {data['max_error']:.0%} of its range in the history. The "
        "last column is the mean fraction of the stretch that was in fact right which is called informative."
    )
    yield format_horizons(data["groups"])


def _format_samplings(data: Record) -> Iterator[str]:
    yield (
        f"{data['groups'][0]['case_count']} systems of {data['kind_count']} kinds, a third whole and the others "
        f"by one population, with noise of {data['noise_std']:g}. Each history spans {data['point_count']} uniform "
        f"points, and is forecast to {data['length_ratio']} times its length. The ratios are geometric means."
    )
    yield _format_table(
        data["groups"],
        {
            "samples": "{group}",
            "coverage": "{coverage:.0%}",
            "MAE ÷ uniform": lambda row: _format_ratio(row["mae_ratio"]),
            "width ÷ uniform": lambda row: _format_ratio(row["width_ratio"]),
        },
    )


def _label_steady_state_group(row: Record) -> str:
    names = {"held_out": ("development kinds", "kinds left out"), "is_state": ("one population", "whole state")}
    if row["group_by"] in names:
        return names[row["group_by"]][row["group"]]
    return "all" if row["group_by"] == "all" else f"{row['group']} points"


def _format_steady_state(data: Record) -> Iterator[str]:
    total = data["groups"][0]
    yield (
        f"{total['case_count']} histories of {data['kind_count']} kinds of relaxing systems, with noise of "
        f"{data['noise_std']:g}, each forecast to {data['length_ratio']} times its length. The gain is the MAE without "
        "the steady state divided by that with it, and the narrowing is that ratio for the band's width; both are "
        f"geometric means. The last two columns are for a steady state with an error of {data['steady_state_error']:g}."
    )
    yield _format_table(
        data["groups"],
        {
            "histories": _label_steady_state_group,
            "gain": lambda row: _format_ratio(row["known_gain"]),
            "narrowing": lambda row: _format_ratio(row["known_narrowing"]),
            "coverage": "{known_coverage:.0%}",
            "gain, inexact": lambda row: _format_ratio(row["uncertain_gain"]),
            "coverage, inexact": "{uncertain_coverage:.0%}",
        },
    )
    yield (
        f"The exact steady state was wrongly rejected for {total['known_rejected_count']} histories, and the inexact "
        f"one for {total['uncertain_rejected_count']}. One that is off by {data['wrong_offset']:g} was rejected for "
        f"{data['wrong_rejected_count']} of the {data['settled_count']} longer histories that had settled."
    )


# Rates and frequencies


def _format_modes(data: Record) -> Iterator[str]:
    coverage_columns: Columns = {
        "Rates": "{rate_coverage:.0%}",
        "First rate": "{first_rate_coverage:.0%}",
        "Frequencies": lambda row: "" if row["frequency_coverage"] is None else f"{row['frequency_coverage']:.0%}",
        "Levels": "{level_coverage:.0%}",
        "Amplitudes": "{amplitude_coverage:.0%}",
    }
    resolution_columns: Columns = {
        "Any mode listed": "{any_reported:.0%}",
        "Slowest listed": "{slowest_reported:.0%}",
        "Its error ÷ rate": "{rate_width:.1e}",
        "Level error ÷ range": "{level_width:.1e}",
    }

    def format_tables(rows: list[Record], heading: str) -> Iterator[str]:
        yield _format_table(rows, {heading: "{name}", **coverage_columns})
        yield "How often their modes are listed, and how wide the intervals are:"
        yield _format_table(rows, {heading: "{name}", **resolution_columns})

    yield (
        f"The coverage of the 90% intervals on {data['system_count']} fresh systems of each kind, with six histories "
        f"of each system. The kinds left out of the calibration are {', '.join(data['held_out_kinds'])}."
    )
    yield from format_tables(data["kinds"], "Systems")
    yield "The same histories, by length, condition and signals:"
    yield from format_tables(data["histories"], "Histories")
    yield f"The hardest case, 200 fs of a donor-acceptor pair, on {data['transfer_system_count']} fresh systems:"
    yield from format_tables(data["transfer"], "Histories")
    yield (
        "The shorter histories of one signal, given their steady state. The slowest rate's error is relative to "
        f"that without it (a median). The wrong steady state is off by {data['wrong_level_shift']:.0%} of the range."
    )
    steady_state_columns: Columns = {
        "Histories": "{name}",
        "Rates covered": "{rate_coverage:.0%}",
        "Slowest listed": "{slowest_reported:.0%}",
        "Its relative error": "{relative_width:.2f}",
        "True one rejected": "{false_rejection:.0%}",
        "Wrong one rejected": "{true_rejection:.0%}",
    }
    yield _format_table(data["steady_state"], steady_state_columns)


def _format_mode_traces(data: Record) -> Iterator[str]:
    yield (
        f"The rates of {data['trace_count']} simulated traces of {data['point_count']} points in each row, from "
        "`qd.modes` and from `curve_fit`. Ratios are `modes` ÷ `curve_fit`; pairs are `modes` / `curve_fit`."
    )
    yield _format_table(
        data["traces"],
        {
            "Trace": "{name}",
            "Listed": "{listed:.0%}",
            "RMS error ratio": "{error_ratio:.2f}",
            "Coverage": "{coverage:.0%} / {baseline_coverage:.0%}",
            "Width ratio": "{width_ratio:.2f}",
            "Time (ms)": lambda row: f"{1e3 * row['seconds']:.0f} / {1e3 * row['baseline_seconds']:.1f}",
        },
    )


def _format_mode_times(data: Record) -> Iterator[str]:
    yield f"The CPU time of `qd.modes`, beside that of `qd.forecast` to {data['forecast_length']} times the history."
    yield _format_table(
        data["histories"],
        {
            "History": "{name}",
            "Points": "{point_count:,}",
            "Signals": "{signal_count}",
            "modes (s)": "{seconds:.2f}",
            "modes ÷ forecast": lambda row: _format_ratio(row["ratio"]),
        },
    )


# The spectrum and convergence

_PEAK_COVERAGE_COLUMNS: Columns = {
    "Peaks found": "{has_every_peak:.0%}",
    "Position": "{position_coverage:.0%}",
    "Width": "{width_coverage:.0%}",
    "Weight": "{weight_coverage:.0%}",
}


def _format_doublets(data: Record) -> Iterator[str]:
    yield f"{data['case_count']} fresh doublets at each length, of {data['point_count']} points with noise of 0.001."
    yield _format_table(
        data["lengths"],
        {
            "History ÷ beat": "{name}",
            "Error ÷ height": "{relative_error:.1e}",
            "Fourier ÷ qdlib": lambda row: _format_ratio(row["fourier_ratio"]),
            "Least": lambda row: _format_ratio(row["min_fourier_ratio"]),
            "Coverage": "{coverage:.0%}",
            "Both peaks found": "{has_every_peak:.0%}",
        },
    )


def _format_line_shapes(data: Record) -> Iterator[str]:
    yield (
        f"{data['case_count']} fresh histories of each shape. The method was developed on these shapes alone: "
        f"{', '.join(data['development_shapes'])}."
    )
    yield _format_table(
        data["shapes"],
        {
            "Shape": "{name}",
            "Coverage": "{coverage:.0%}",
            "Error ÷ height": "{relative_error:.1e}",
            "Band ÷ height": "±{relative_half_width:.1e}",
            "Fourier ÷ qdlib": lambda row: _format_ratio(row["fourier_ratio"]),
        },
    )
    yield "How often there is exactly one peak for each line, and how often its intervals then cover the truth:"
    yield _format_table(data["shapes"], {"Shape": "{name}", **_PEAK_COVERAGE_COLUMNS})


def _format_convergence(data: Record) -> Iterator[str]:
    yield f"One signal of each of {data['history_count']} fresh systems. At the default tolerance:"
    yield _format_table(
        data["statuses"],
        {"Conclusion": "{name}", "Histories": "{count}", "Final value within the tolerance": "{correct_count}"},
    )
    yield f"For tolerances {', '.join(map(str, data['reductions']))} times below the present error:"
    yield _format_table(
        data["estimates"],
        {
            "Systems": "{name}",
            "Length estimated": "{estimate_count} of {request_count}",
            "True error then met": "{error_met:.0%}",
            "Interval then met": "{interval_met:.0%}",
        },
    )


def _format_analysis_times(data: Record) -> Iterator[str]:
    yield f"A history of {data['point_count']} points."
    yield _format_table(
        data["paths"],
        {
            "Path": "{name}",
            "qdlib (s)": "{seconds:.2f}",
            "Baseline": "{baseline}",
            "Baseline (s)": "{baseline_seconds:.1e}",
        },
    )


# The out-of-distribution guard


def _format_interval_coverage(outcome: Record) -> str:
    return f"{outcome['coverage']:.0%}" + ("*" if outcome["diverged_count"] else "")


def _format_intervals(data: Record) -> Iterator[str]:
    names: Columns = {"model": "{model}", "case": "{case}"}
    yield "Clean histories, after training on 450 trajectories:"
    columns: Columns = {"coverage": "{coverage:.0%}", "MAE": "{mae:.1e}", "half-width": "{half_width:.1e}"}
    yield _format_table(data["models"], names | columns | {"added time": "{added_time:.0%}"})

    yield "The same models' coverage under noise, and on the other case. With an asterisk, some forecasts diverged:"
    rows = [
        row | {"cells": list(map(_format_interval_coverage, [*row["noisy"], row["other_case"]]))}
        for row in data["models"]
    ]
    headings = [*(f"noise {level:.0e}" for level in data["noise_levels"]), "other case"]
    yield _format_table(rows, names | {heading: f"{{cells[{index}]}}" for index, heading in enumerate(headings)})

    yield (
        f"The coverage after training on few trajectories, as the mean (and the least) of {data['small_set_count']} "
        f"random sets; and past the end of training trajectories that stop at t = {data['short_t_max']:g}:"
    )
    columns = {
        f"{size} trajectories": f"{{small_sets[{index}][mean]:.0%}} ({{small_sets[{index}][min]:.0%}})"
        for index, size in enumerate(data["small_set_sizes"])
    }
    columns["past the end"] = lambda row: "" if row["past_the_end"] is None else f"{row['past_the_end']:.0%}"
    yield _format_table(data["scarce_data"], names | columns)


def _format_guard(data: Record) -> Iterator[str]:
    columns: Columns = {
        "familiar: rejected": "{in_distribution[rejected]:.1%} ({in_distribution[max_rejected]:.1%})",
        "other systems: wrong": "{shifted[unguarded]:.0%} → {shifted[guarded]:.1%} ({shifted[max_guarded]:.1%})",
        "noisier: wrong": "{noisy[unguarded]:.0%} → {noisy[guarded]:.1%} ({noisy[max_guarded]:.1%})",
    }
    yield "Families on which the constants were chosen, with fresh systems:"
    yield _format_table(data["development_families"], {"family": "{name}", **columns})
    yield "Families that played no part in that:"
    yield _format_table(data["held_out_families"], {"family": "{name}", **columns})
    yield "The same trials, by model:"
    yield _format_table(data["models"], {"model": "{name}", **columns})
    rates = data["false_rejection_rates"]
    yield (
        f"The guard also refused {rates['shifted']:.0%} of the forecasts of other systems that were not wrong, "
        f"and {rates['noisy']:.0%} of those from noisier histories."
    )


def _format_guard_constants(data: Record) -> Iterator[str]:
    current = ", ".join(f"{name} = {value}" for name, value in data["current"].items())
    yield (
        "First comes the choice that refuses the fewest good forecasts while no rate exceeds "
        f"{data['rate_limit']:.1%}. In use: {current}."
    )
    columns: Columns = {name: "{" + name + "}" for name in data["current"]}
    columns |= {"worst rate": "{max_rate:.1%}", "good, refused": "{false_rejection_rate:.1%}"}
    yield _format_table(data["candidates"], columns)


FORMATTERS: dict[str, Callable[[Record], Iterator[str]]] = {
    "machine": _format_machine,
    "training": _format_training,
    "all_fourteen": _format_all_fourteen,
    "other_sizes": _format_other_sizes,
    "scaling": _format_scaling,
    "network_forecasts": _format_network_forecasts,
    "ridge": _format_ridge,
    "ranks": _format_ranks,
    "heom": _format_heom,
    "commands": _format_commands,
    "forecast_times": _format_forecast_times,
    "accuracy": _format_accuracy,
    "runs": _format_runs,
    "holdback": _format_holdback,
    "samplings": _format_samplings,
    "steady_state": _format_steady_state,
    "modes": _format_modes,
    "mode_traces": _format_mode_traces,
    "mode_times": _format_mode_times,
    "intervals": _format_intervals,
    "doublets": _format_doublets,
    "line_shapes": _format_line_shapes,
    "convergence": _format_convergence,
    "analysis_times": _format_analysis_times,
    "guard": _format_guard,
    "guard_constants": _format_guard_constants,
}
