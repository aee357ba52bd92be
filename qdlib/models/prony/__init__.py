"""The training-free forecaster: it fits a history as a final level plus damped oscillations, and extrapolates them.

The modules, in reading order:

    noise.py                 each signal's own noise, and a test of residuals
    observations.py          a measured history as complete rows with times and weights
    steady_state.py          a final level that the user knows
    decimation.py            averages an oversampled history in blocks, and verifies that nothing is lost
    realisation.py           estimates poles from a Hankel matrix (ESPRIT)
    regression.py            Bayesian linear regression of the history on the modes of given poles
    histories.py             a uniform or a measured history, in the form that is fitted
    ensemble.py              pools many such fits
    estimate.py              refits on shorter histories, which gives the features of the prediction interval
    intervals.py             maps those features to the interval's half-width
    system.py                which signals are fitted together
    onset.py                 detects a baseline or a pulse
    constraints.py           bounds, and the constraints of states and populations
    backtest.py              how far ahead the history supports a forecast
    model.py                 `forecast`
    samples.py               a history as weighted block means, for `modes`
    noise_profile.py         how the noise varies from point to point
    variable_projection.py   nonlinear least squares for the poles
    order_selection.py       the number of modes
    mode_errors.py           the errors of the modes, and which modes are resolved
    modal_analysis.py        `modes`
    resampling.py            a bootstrap of that fit, for quantities that depend on several modes
    line_shapes.py           the Fourier transform of a sum of modes
    bands.py                 which modes make one line
    peaks.py                 the position, width and weight of each line
    spectrum.py              `compute_spectrum`
    convergence.py           `check_convergence`
    measured_noise.py        the noise in held-out rows

The constants in calibrated.py and mode_calibration.py are fitted. All others are round values, chosen on simulated
systems of the kinds that the calibration uses.
"""

from .convergence import Convergence, check_convergence
from .modal_analysis import Modes, modes
from .model import Prony, forecast
from .spectrum import Spectrum, compute_spectrum

__all__ = ["Convergence", "Modes", "Prony", "Spectrum", "check_convergence", "compute_spectrum", "forecast", "modes"]
