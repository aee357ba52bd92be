import numpy as np
import pytest

from qdlib.study.results import ConditionScore, Experiment, Result, Status


@pytest.fixture
def make_results():
    """A factory of synthetic results of one model, with a seed for each of `errors`. A NaN error is a failure."""

    def create_results(model, errors=(1, 1, 1), *, case="a", n_train=10, validation_mae=1.0, curves=None, **settings):
        flat_curves = dict.fromkeys(["loss", "mae", "val_loss", "val_mae"], [validation_mae])
        report = {"validation_mae": validation_mae, "curves": curves or flat_curves}
        results = []
        for seed, mae in enumerate(errors):
            if np.isnan(mae):
                outcome = {"status": Status.FAILED, "error": "ValueError: synthetic"}
            else:
                outcome = {"scores": {"holdout": ConditionScore(mae, mae, int(np.isinf(mae)), 2)}, "report": report}
            results.append(
                Result(
                    experiment=Experiment.SCORING,
                    label=model,
                    model=model,
                    settings={"seed": seed} | settings,
                    case=case,
                    n_train=n_train,
                    history=4.0,
                    noise=0.0,
                    data_hash="0",
                    source_hash="0",
                    **outcome,
                )
            )
        return results

    return create_results
