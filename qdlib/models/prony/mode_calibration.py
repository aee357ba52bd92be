"""Written by `python -m benchmarks.mode_calibration`. mode_errors.py explains the power laws."""

MODE_ERROR_MODEL = {
    "factor": 17.545,
    "refit_shift": 0.833,
    "hidden_decay_error": 0.167,
    "spare_values": -0.898,
    "order": 1.058,
    "min_significance": -0.108,
    "whiteness": -0.489,
    "overlap": -0.612,
    "damping": 0.752,
    "column_count": 1.684,
}
LEVEL_ERROR_MODEL = {
    "factor": 2639.747,
    "refit_shift": 0.730,
    "hidden_decay_error": 0.270,
    "spare_values": -2.147,
    "order": 0.172,
    "min_significance": -0.025,
    "whiteness": -0.031,
    "drift": 0.122,
}
