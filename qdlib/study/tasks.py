"""A task: one model, trained and measured once."""

import json
import pickle
import time
import traceback
import uuid
import warnings
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from ..models.base import DivergenceWarning, Forecaster
from ..models.catalogue import MODEL_TYPES, build_model
from .measurement import measure_model
from .problem import Problem
from .provenance import SOURCE_HASH, get_environment
from .results import Experiment, Result, Status, TaskDescription

Model = str | Forecaster


def _convert_to_json(settings: Any) -> dict[str, Any]:
    """Return `settings` as they are after a round trip through JSON, so that new and stored ones compare equal."""
    return json.loads(json.dumps(dict(settings), default=repr))


@cache
def get_default_settings(model_name: str, recipe: str | None = None) -> dict[str, Any]:
    """Return a built-in model's default settings, under `recipe` if given, as JSON values. A user's model has none."""
    if model_name not in MODEL_TYPES:
        return {}
    return _convert_to_json(build_model(model_name, **({"recipe": recipe} if recipe else {})).settings)


def fill_missing_settings(result: Result) -> dict[str, Any]:
    """Return the settings of `result`, with the default for each that was added to qdlib after it was stored."""
    return get_default_settings(result.model) | result.settings


def configure_model(model: Model, problem: Problem, settings: dict[str, Any]) -> Forecaster:
    """Return an unfitted `model` with `settings` changed. A model given by name reads the whole history."""
    if not isinstance(model, str):
        return model.with_settings(**settings)
    if "window" in get_default_settings(model):
        settings = {"window": problem.window} | settings
    return build_model(model, **settings)


class Task:
    """One model to train and measure on one problem. Pass a list of tasks to ``Runner.run``.

    A model that does not fit the problem is not run, and its result has the status "incompatible".

    Parameters
    ----------
    model : str or Forecaster
        A model, or its name. A model given by name reads the whole history as its window.
    problem : Problem
        The training and test data.
    settings : dict, optional
        Changes to the model's settings.
    label : str, default ""
        The name of the result in tables; by default the model's name.
    timed : bool, default False
        Whether to time the model's forecasts too.
    calibrate : bool, default True
        Whether a trained model is scored with its prediction interval, which takes a second training. That is not
        counted in ``fit_seconds``, and a timed task skips it.

    Raises
    ------
    TypeError
        If `model` is neither a qdlib model nor a name.
    ValueError
        If no model has that name.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem,
        settings: dict | None = None,
        label: str = "",
        timed: bool = False,
        calibrate: bool = True,
    ) -> None:
        import cloudpickle

        if not isinstance(model, Model):
            raise TypeError(f"{model!r} is not a qdlib model or its name: wrap it with from_keras or from_regressor")
        base_model = build_model(model) if isinstance(model, str) else model
        name = base_model.name
        settings = settings or {}
        self.problem = problem
        self.timed = timed
        self.calibrate = calibrate and bool(problem.conditions) and not timed
        self.incompatibility_reason: str | None = None
        try:
            configured = configure_model(model, problem, settings)
            resolved_settings = dict(configured.settings)
            window = resolved_settings.get("window", 0)
            if window > problem.window:
                raise ValueError(f"it reads {window} points, but the history has {problem.window}")
            is_built_in = type(configured) is MODEL_TYPES.get(name)
            factory = partial(build_model, name, **resolved_settings) if is_built_in else lambda: configured
            self._pickled_factory = cloudpickle.dumps(factory)
        except ValueError as error:
            self.incompatibility_reason = str(error)
            resolved_settings = dict(base_model.settings) | settings
            is_built_in = False

        untimed_experiment = Experiment.SCORING if problem.conditions else Experiment.VALIDATION
        experiment = Experiment.TIMING if timed else untimed_experiment
        self.description = TaskDescription(
            experiment=experiment,
            label=label or name,
            model=name,
            settings=_convert_to_json(resolved_settings),
            case=problem.name,
            n_train=len(problem.train),
            history=problem.history,
            noise=problem.noise,
            data_hash=problem.compute_data_hash(),
            source_hash=SOURCE_HASH,
        )
        # A user's code can depend on anything, so its key is unique and no earlier result is reused for it.
        self.key = self.description.compute_key() if is_built_in else f"{experiment}-own-{uuid.uuid4().hex}"

    def make_error_result(self, error: str, status: Status = Status.FAILED) -> Result:
        """Return a result of this task that has no measurements, and the message `error`."""
        return Result(**vars(self.description), status=status, error=error)

    def execute(self) -> Result:
        """Run in this process, which must have the same sources as the process that created the task."""
        start = time.perf_counter()
        try:
            if self.description.source_hash != SOURCE_HASH:
                raise RuntimeError(
                    "this worker has other qdlib code than the process that sent the task: "
                    "restart Python after editing qdlib, and install the same version on every worker"
                )
            with warnings.catch_warnings(action="ignore", category=DivergenceWarning):  # the scores record it
                create_model = pickle.loads(self._pickled_factory)
                result = measure_model(create_model(), self.problem, self.description, self.calibrate)
        except Exception as error:
            failure = self.make_error_result(f"{type(error).__name__}: {error}")
            result = replace(failure, traceback=traceback.format_exc())
        return replace(
            result,
            seconds=time.perf_counter() - start,
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            environment=get_environment(),
        )
