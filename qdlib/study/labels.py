"""Labels that tell the variants of a model apart. Runs share a label only if they differ in their seed or case."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from .results import Experiment, Result, Status
from .tasks import fill_missing_settings, get_default_settings

Details = dict[str, Any]


def _group_indices(keys: Iterable[Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return list(groups.values())


def _describe_models(results: Sequence[Result]) -> list[Details]:
    """Return each result's settings that vary among `results`, and are not the defaults of its recipe."""
    inputs = [
        {"model": result.model, "experiment": result.experiment} | fill_missing_settings(result) for result in results
    ]
    names = sorted({name for entry in inputs for name in entry} - {"seed"})
    varying = [name for name in names if len({repr(entry.get(name)) for entry in inputs}) > 1]
    details = []
    for result, entry in zip(results, inputs, strict=True):
        recipe = None if result.status is Status.INCOMPATIBLE else entry.get("recipe")  # it may be invalid
        defaults = get_default_settings(result.model, recipe) | {
            "recipe": get_default_settings(result.model).get("recipe"),
            "model": result.label,
            "experiment": Experiment.SCORING,
        }
        details.append({name: entry[name] for name in varying if name in entry and entry[name] != defaults.get(name)})
    return details


def _describe_problems(results: Sequence[Result]) -> list[Details]:
    """Return how each result's problem differs from the largest, longest and cleanest among `results` of one case."""
    references = {
        "n_train": max(result.n_train for result in results),
        "history": max(result.history for result in results),
        "noise": min(result.noise for result in results),
    }
    return [
        {name: getattr(result, name) for name, value in references.items() if getattr(result, name) != value}
        for result in results
    ]


def _describe_origins(results: Sequence[Result]) -> list[Details]:
    """Tell apart `results` of one variant that have other data or a repeated seed, and so must not be averaged."""
    details: list[Details] = [{} for _ in results]

    def list_run_keys() -> list[str]:
        return [repr((result.settings.get("seed"), entry)) for result, entry in zip(results, details, strict=True)]

    if len({result.data_hash for result in results}) > 1:
        details = [{"data": result.data_hash} for result in results]
    if len(set(list_run_keys())) < len(results) and len({result.source_hash for result in results}) > 1:
        details = [entry | {"code": result.source_hash} for result, entry in zip(results, details, strict=True)]
    run_counts: Counter[str] = Counter()
    for key, entry in zip(list_run_keys(), details, strict=True):
        run_counts[key] += 1
        if run_counts[key] > 1:
            entry["run"] = run_counts[key]
    return details


def assign_unique_labels(results: Sequence[Result]) -> list[str]:
    """Return each result's label, followed by whatever tells it from the other `results` with that label."""
    details: list[Details] = [{} for _ in results]

    def add_details(describe: Callable[[list[Result]], list[Details]], keys: list[Hashable]) -> None:
        for indices in _group_indices(keys):
            for index, entry in zip(indices, describe([results[index] for index in indices]), strict=True):
                details[index] |= entry

    def format_labels() -> list[str]:
        texts = [", ".join(f"{name}={value}" for name, value in entry.items()) for entry in details]
        return [
            f"{result.label} ({text})" if text else result.label for result, text in zip(results, texts, strict=True)
        ]

    add_details(_describe_models, [result.label for result in results])
    add_details(_describe_problems, [(result.label, result.case) for result in results])
    add_details(_describe_origins, list(zip(format_labels(), (result.case for result in results), strict=True)))
    return format_labels()
