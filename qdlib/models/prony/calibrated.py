"""Written by `python -m benchmarks.calibration`. intervals.py and backtest.py explain the constants."""

RANK_ONE = {
    "error_model": {
        "factor": 36.45,
        "predictive_std": 0.3129,
        "near_refit_shift": 0.2645,
        "far_refit_shift": 0.2264,
        "ensemble_disagreement": 0.1986,
        "holdout_error": 0.0767,
        "slow_decay_shift": 0.0936,
        "range_growth": 0.2474,
        "lead_time": 0.2624,
    },
    "saturation_model": {
        "factor": 2.056,
        "displacement": 0.0183,
        "excursion": 0.2423,
        "range_growth": 0.2831,
    },
    "solver_error_model": {
        "factor": 0.0846,
        "holdout_error": 0.5,
    },
    "slow_decay_model": {
        "factor": 33.34,
        "slow_decay_shift": 1,
        "far_refit_shift": 0.5,
        "predictive_std": 0.5,
        "excursion": 1,
        "lead_time": 0.5,
    },
    "selection_model": {
        "factor": 2.759,
    },
}
HIGHER_RANK = {
    "error_model": {
        "factor": 21.64,
        "predictive_std": 0.4791,
        "near_refit_shift": 0.3458,
        "far_refit_shift": 0.1021,
        "ensemble_disagreement": 0.0957,
        "holdout_error": 0.0626,
        "excursion": 0.1006,
        "range_growth": 0.1094,
        "lead_time": 0.0547,
        "trajectory_factor": -1.361,
    },
    "saturation_model": {
        "factor": 2.363,
        "displacement": 0.2032,
        "excursion": 0.0148,
        "range_growth": 0.0235,
        "lead_time": 0.2475,
    },
    "solver_error_model": {
        "factor": 0.0846,
        "holdout_error": 0.5,
    },
}
MAX_FOLD_ERROR = 0.03
STEADY_STATE_FACTOR = 0.2
