"""The spectrum of a history and its continuation, with its confidence interval and its peaks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.trajectories import Trajectories, squeeze_signal_axis, to_real_array
from ...messages import Argument, Message
from .line_shapes import ModeSums
from .modal_analysis import JointAnalysis, analyze_history
from .peaks import Peak, find_peaks
from .realisation import MIN_VISIBLE_GROWTH
from .resampling import compute_half_width, resample_modes
from .variable_projection import MAX_GROWTH

if TYPE_CHECKING:
    import pandas as pd

MAX_SPECTRUM_VALUES = 2_000_000  # frequencies × signals
DEFAULT_FREQUENCY_COUNT = 501
MARGIN_WIDTHS = 4  # the default frequencies extend this many widths beyond each peak,
MARGIN_FRACTION = 0.1  # and by at least this fraction of the distance between the outermost peaks
MAX_EMPTY_FRACTION = 0.8  # of the default frequencies of a real signal, which then start at 0
MIN_STEPS_PER_WIDTH = 8  # a peak that the default frequencies resolve less gets more of them
NARROW_PEAK_POINT_COUNT = 81
MIN_DISPLAYED_WEIGHT = 0.01  # of the largest; a smaller peak does not extend the default frequencies
MIN_GROWTH_TO_ERROR = 3
MIN_GROWING_SIZE = 0.01  # of the range


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """S(ω) = Re ∫₀^∞ (y(s) − level) exp(iωs) ds, where s is the time since the first point.

    A signal w × exp(−iΩs − Γs) gives the Lorentzian wΓ / (Γ² + (ω − Ω)²), whose area is πw. A cosine is two such
    terms, at ±Ω, each with half of its amplitude.

    Attributes
    ----------
    signal_names : tuple of str
        The name of each signal. A complex signal has one spectrum.
    frequencies : ndarray (frequencies,)
        The angular frequencies ω.
    values : ndarray (frequencies,), or (frequencies, signals) for several signals
        The spectrum, in the unit of the signal times that of time.
    lower, upper : ndarray, like `values`
        The bounds of the 90% interval at each frequency.
    peaks : tuple of Peak
        The significant peaks of each signal, in ascending position, whether or not `frequencies` reach them. Those of
        a real signal are listed only at frequencies of at least 0.
    """

    signal_names: tuple[str, ...]
    frequencies: np.ndarray
    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    peaks: tuple[Peak, ...]

    def table(self) -> "pd.DataFrame":
        """Return a row for each peak."""
        import pandas as pd

        return pd.DataFrame(self.peaks, columns=list(Peak._fields))

    def __repr__(self) -> str:
        span = f"ω = {self.frequencies.min():g} to {self.frequencies.max():g}"
        return f"<Spectrum: {len(self.frequencies)} frequencies, {span}, {len(self.peaks)} peaks>"


def _check_growth(analysis: JointAnalysis, broadening: float) -> None:
    step = analysis.observations.step
    growth_rates = analysis.poles.real - broadening * step
    is_growing = growth_rates > MIN_GROWTH_TO_ERROR * analysis.pole_errors.real
    is_growing &= growth_rates * analysis.fit.samples.duration > MIN_VISIBLE_GROWTH
    is_growing &= analysis.sizes > MIN_GROWING_SIZE
    if is_growing.any():
        rate = analysis.poles.real[is_growing].max() / step
        cause = f"the history has a mode that grows at the rate {rate:.3g}, so the integral of its spectrum diverges"
        advice = "If that is the start of a revival, use a longer history. Otherwise give a larger rate as "
        raise ValueError(Message(f"{cause}. {advice}", Argument("broadening")))


def _resample_in_units(analysis: JointAnalysis, history: Trajectories) -> tuple[np.ndarray, np.ndarray]:
    """Return `resample_modes` in the time of `history`, with an amplitude for each of its signals."""
    poles, own_amplitudes = resample_modes(analysis)
    poles /= analysis.observations.step
    # The modes are continued back over any missing values at the start.
    exponents = -poles * (analysis.observations.start - history.times[0])
    factors = np.exp(np.minimum(exponents.real, MAX_GROWTH) + 1j * exponents.imag)
    amplitudes = np.zeros((*poles.shape, history.n_signals), complex)
    amplitudes[..., analysis.columns] = factors[..., None] * own_amplitudes
    return poles, amplitudes


def _fit_signals(history: Trajectories, analyses: list[JointAnalysis], broadening: float) -> dict[str, ModeSums]:
    """Return the fits of each real or complex signal, by its name."""
    parts = [_resample_in_units(analysis, history) for analysis in analyses]
    poles, amplitudes = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    # The real part of a mode is half of it plus half of its conjugate.
    poles = np.hstack([poles, poles.conj()]) - broadening
    amplitudes = np.concatenate([amplitudes, amplitudes.conj()], axis=1) / 2
    names = history.signal_names
    if history.kind == "complex":
        real_parts, imaginary_parts = np.split(amplitudes, 2, axis=2)
        amplitudes = real_parts + 1j * imaginary_parts
        names = tuple(name.removeprefix("re_") for name in names[: len(names) // 2])
    duration = np.ptp(history[0].times)
    return {name: ModeSums(poles, amplitudes[..., index], duration) for index, name in enumerate(names)}


def _choose_frequencies(peaks: tuple[Peak, ...], history: Trajectories) -> np.ndarray:
    """Return uniform frequencies that span the peaks, with more across each peak that they would not resolve."""
    low, high = -np.pi / history.dt, np.pi / history.dt
    largest_weights = {peak.signal: peak.weight for peak in sorted(peaks, key=lambda peak: peak.weight)}
    displayed = [peak for peak in peaks if peak.weight > MIN_DISPLAYED_WEIGHT * largest_weights[peak.signal]]
    if displayed:
        positions, widths = np.array([(peak.position, peak.width) for peak in displayed]).T
        resolution = np.pi / np.ptp(history.times)
        margins = np.maximum(MARGIN_WIDTHS * widths, max(MARGIN_FRACTION * np.ptp(positions), resolution))
        low, high = (positions - margins).min(), (positions + margins).max()
    if history.kind != "complex" and low < MAX_EMPTY_FRACTION * high:
        low = 0
    grid, step = np.linspace(low, high, DEFAULT_FREQUENCY_COUNT, retstep=True)
    for peak in peaks:
        if peak.width < MIN_STEPS_PER_WIDTH * step:
            reach = np.arcsinh(MARGIN_WIDTHS * MIN_STEPS_PER_WIDTH * step / peak.width)
            offsets = peak.width / 2 * np.sinh(np.linspace(-reach, reach, NARROW_PEAK_POINT_COUNT))
            grid = np.union1d(grid, np.clip(peak.position + offsets, low, high))
    return grid


def _parse_frequencies(frequencies: Any, signal_count: int) -> np.ndarray:
    array = np.atleast_1d(to_real_array(frequencies, "frequencies"))
    if array.ndim > 1 or not array.size:
        raise ValueError(f"frequencies must be a flat array of at least one number, got shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"frequencies must be finite, got {array[~np.isfinite(array)][0]}")
    if array.size * signal_count > MAX_SPECTRUM_VALUES:
        raise ValueError(
            f"a spectrum has at most {MAX_SPECTRUM_VALUES:,} values, "
            f"got {array.size:,} frequencies for each of {signal_count} signals"
        )
    return array


def compute_spectrum(
    history: Trajectories,
    frequencies: Any = None,
    *,
    broadening: float = 0.0,
    steady_state: Any = None,
    steady_state_error: Any = None,
) -> Spectrum:
    """Return Re ∫₀^∞ (y(s) − level) exp(iωs) ds for each signal y of one trajectory, and the peaks of that spectrum.

    s is the time since the first point. The integral is that of the modes that `modes` fits, the unresolved ones
    included, so it runs on past the end of the history and needs no window.

    Parameters
    ----------
    history : Trajectories
        One trajectory of at least 8 points, real or complex. The times may be nonuniform and values may be missing.
    frequencies : array_like, optional
        The angular frequencies ω. By default they span the peaks, and are denser across a narrow one.
    broadening : float, default 0
        A further decay rate. It multiplies y − level by exp(−broadening × s), which gives undamped lines a width.
    steady_state, steady_state_error : optional
        The known final level and its standard deviation, as for `modes`. That of a correlation function is often 0.

    Returns
    -------
    Spectrum
        The `values` at the `frequencies`, the bounds `lower` and `upper` of their 90% interval, and the `peaks`.

    Raises
    ------
    ValueError
        As `modes` does, and if the history is only noise, or grows faster than `broadening`.

    Examples
    --------
    >>> t = np.linspace(0, 10, 101)
    >>> spectrum = compute_spectrum(Trajectories(t, 0.8 * np.exp(-2j * t - 0.05 * t)), [1.95, 2])
    >>> (peak,) = spectrum.peaks
    >>> print(spectrum.values.round(4), round(peak.position, 4), round(peak.width, 4), round(peak.weight, 4))
    [ 8. 16.] 2.0 0.1 0.8
    """
    if not 0 <= broadening < np.inf:
        raise ValueError(Message(Argument("broadening"), f" must be finite and at least 0, got {broadening}"))
    if frequencies is not None:
        frequencies = _parse_frequencies(frequencies, getattr(history, "n_signals", 1))
    analyses = analyze_history(history, steady_state, steady_state_error, "a spectrum")
    analyses = [analysis for analysis in analyses if analysis.fit.order]
    if not analyses:
        raise ValueError("the history has no spectrum, since it is constant but for its noise")
    for analysis in analyses:
        _check_growth(analysis, broadening)
    fits = _fit_signals(history, analyses, broadening)
    peaks = tuple(peak for name in fits for peak in find_peaks(name, fits[name], history.kind != "complex"))
    if frequencies is None:
        frequencies = _choose_frequencies(peaks, history)
    values, half_widths = np.zeros((2, len(frequencies), len(fits)))
    for index, signal_fits in enumerate(fits.values()):
        spectra = signal_fits.transform(frequencies).real
        values[:, index] = spectra[0]
        half_widths[:, index] = compute_half_width(spectra[1:] - spectra[0])
    values, half_widths = squeeze_signal_axis(values), squeeze_signal_axis(half_widths)
    return Spectrum(tuple(fits), frequencies, values, values - half_widths, values + half_widths, peaks)
