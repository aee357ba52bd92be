"""The typed result of a task, and its conversion to and from the stored record."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..data.trajectories import Forecast, count_times_until
from ..io.result_file import Record, compute_digest, read_result_file, write_result_file

# Field name -> key in the stored record. The keys are the file format, and must not change.
RESULT_KEYS = {
    "experiment": "experiment",
    "label": "label",
    "model": "model",
    "settings": "settings",
    "case": "case",
    "n_train": "n_train",
    "history": "history",
    "noise": "noise",
    "data_hash": "data",
    "source_hash": "code",
    "error": "error",
    "traceback": "traceback",
    "fit_seconds": "fit_seconds",
    "scores": "scores",
    "n_parameters": "n_parameters",
    "report": "report",
    "forecast_grid": "grid",
    "first_forecast_seconds": "first_forecast_seconds",
    "forecast_seconds": "forecast_seconds",
    "seconds": "seconds",
    "finished": "finished",
    "environment": "environment",
    "format_version": "format_version",
}
SCORE_KEYS = {
    "mae": "mae",
    "median_mae": "median",
    "diverged_count": "n_diverged",
    "forecast_count": "count",
    "coverage": "coverage",
    "interval_width": "width",
}


class Status(StrEnum):
    """How a task ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INCOMPATIBLE = "incompatible"  # the model does not fit the problem, so it was neither run nor stored


class Experiment(StrEnum):
    """What a task measures. The values are stored, and hashed into the names of results."""

    SCORING = "assess"  # forecast errors on test data
    VALIDATION = "validate"  # training only, for a candidate of a search
    TIMING = "clock"


@dataclass(frozen=True)
class ConditionScore:
    """The errors under one test condition. The last two fields are None without a prediction interval."""

    mae: float
    median_mae: float  # over the trajectories
    diverged_count: int
    forecast_count: int
    coverage: float | None = None
    interval_width: float | None = None

    def to_record(self) -> Record:
        return {key: getattr(self, name) for name, key in SCORE_KEYS.items()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(**{name: record[key] for name, key in SCORE_KEYS.items()})


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskDescription:
    """The fields of a result that are known before its task runs."""

    experiment: Experiment
    label: str
    model: str
    settings: dict[str, Any]
    case: str
    n_train: int
    history: float
    noise: float
    data_hash: str
    source_hash: str

    def compute_key(self) -> str:
        """Return the name under which the result is stored. It depends on the inputs, and not on the code."""
        inputs = [self.experiment, self.model, self.settings, self.data_hash, self.history, self.noise]
        return f"{self.experiment}-{self.model}-{compute_digest(inputs)}"


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(TaskDescription):
    """The outcome of training and measuring one model once.

    ``result[name]`` gives an entry of the stored JSON record, such as ``result["scores"]["holdout"]["mae"]``.

    Attributes
    ----------
    status : Status
        "succeeded", "failed", or "incompatible" if the model does not fit the problem.
    label, model, settings
        The label in tables, the model's name, and a dictionary of all its settings.
    case, n_train, history, noise
        The problem's name, number of training trajectories, end of the history, and noise level.
    scores : dict of str to ConditionScore
        For each condition, the main one first: ``mae``, ``median_mae``, ``diverged_count``, ``forecast_count``,
        ``coverage`` and ``interval_width``. Empty unless the task succeeded and its problem has test data.
    report : dict
        The trained model's report, such as its learning curves.
    n_parameters : int or None
        The size of the trained model.
    seconds, fit_seconds : float or None
        The duration of the whole task, and of its training.
    arrays : dict of str to ndarray
        For the main condition: "forecast", the errors "per_trajectory" and "per_time", and "lower" and "upper" if
        the model gives a prediction interval. The book's published results need hold only the errors, but for the
        forecast at seed 0.
    """

    status: Status = Status.SUCCEEDED
    #: Why the task failed, or why the model does not fit the problem; None if the task succeeded.
    error: str | None = None
    traceback: str | None = None
    scores: dict[str, ConditionScore] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)
    n_parameters: int | None = None
    forecast_grid: dict[str, float] | None = None  # "start" and "dt" of the forecast's times
    fit_seconds: float | None = None
    first_forecast_seconds: float | None = None  # includes compilation
    forecast_seconds: float | None = None
    seconds: float | None = None
    finished: str | None = None  # ISO 8601
    environment: dict[str, Any] | None = None
    format_version: int | None = None  # of the file that the result was read from
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return self.to_record()[name]

    def __repr__(self) -> str:
        return f"<Result: {self.label} on {self.case}>"

    @property
    def succeeded(self) -> bool:
        return self.status is Status.SUCCEEDED

    @property
    def fitness(self) -> float:
        """A network's validation MSE after its last epoch, or infinity if the task did not succeed."""
        return self.report["curves"]["val_loss"][-1] if self.succeeded else np.inf

    @property
    def forecast(self) -> Forecast:
        """The forecast under the problem's main condition."""
        if "forecast" not in self.arrays:
            raise ValueError(f"{self!r} has no forecast: it was not scored, or it is published at a seed other than 0")
        values = self.arrays["forecast"]
        assert self.forecast_grid is not None
        dt = self.forecast_grid["dt"]
        times = self.forecast_grid["start"] + dt * np.arange(values.shape[1])
        history_end = times[count_times_until(times, self.history, dt) - 1]
        return Forecast(
            times,
            values,
            given_until=np.full(len(values), history_end),
            diverged=np.isinf(self.arrays["per_trajectory"]),
            lower=self.arrays.get("lower"),
            upper=self.arrays.get("upper"),
        )

    def to_record(self) -> Record:
        """Return the fields that have a value, under their stored keys, without the arrays."""
        values = vars(self) | {
            "experiment": self.experiment.value,
            "scores": {condition: score.to_record() for condition, score in self.scores.items()},
            "report": self.report if self.succeeded else None,
        }
        return {key: values[name] for name, key in RESULT_KEYS.items() if values[name] is not None}

    @classmethod
    def from_record(cls, record: Record, arrays: dict[str, np.ndarray]) -> Self:
        """Invert `to_record`. No status is stored, since a stored result has failed exactly if it has an error."""
        values = {name: record[key] for name, key in RESULT_KEYS.items() if key in record}
        values["experiment"] = Experiment(values["experiment"])
        values["scores"] = {name: ConditionScore.from_record(score) for name, score in values["scores"].items()}
        status = Status.FAILED if "error" in values else Status.SUCCEEDED
        return cls(**values, status=status, arrays=arrays)


def write_result(path: Path, result: Result) -> None:
    """Write `result` to the JSON file `path`, and its arrays beside it."""
    write_result_file(path, result.to_record(), result.arrays)


def read_result(path: Path, with_arrays: bool = True) -> Result:
    """Read the result at `path`. Raises ValueError if its files are missing, corrupt or incomplete."""
    record, arrays = read_result_file(path, with_arrays)
    try:
        return Result.from_record(record, arrays)
    except (AttributeError, KeyError, TypeError, ValueError) as error:  # format 1 has no checksum to catch these
        raise ValueError(f"{path} is not a readable result: {error}") from None
