import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import qdlib as qd
from qdlib import plot
from qdlib.models.prony.peaks import Peak
from qdlib.report import figures

TIMES = np.arange(50) / 10
SPECIAL_NAMES = ["$\\notacommand$", "_first", "cost in $", "a\\$b$"]


@pytest.fixture(autouse=True)
def apply_style():
    with matplotlib.rc_context(plot.STYLE):
        yield
    plt.close("all")


def make_forecast(signals=1, half_width=0.1, diverged=False):
    values = np.cos(np.outer(TIMES, np.arange(1, signals + 1))).squeeze()[None]
    margin = half_width * (np.arange(len(TIMES)) > 10).reshape(1, -1, *[1] * (signals > 1))
    interval = {"lower": values - margin, "upper": values + margin}
    return qd.Forecast(TIMES, values, given_until=TIMES[[10]], diverged=np.array([diverged]), **interval)


def make_scores(errors, cases=("a",)):
    rows = {
        (label, case): {"mae": mae, "low": mae / 2, "high": mae * 2, "text": f"says {mae}", "group": str(label)[:2]}
        for label, mae in errors.items()
        for case in cases
    }
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows))


def get_drawn_texts(figure):
    """Return each text as it is drawn. Drawing fails on a text that is parsed as invalid TeX."""
    figure.draw_without_rendering()
    texts = (text.get_text() for text in figure.findobj(Text) if text.get_visible())
    return [text.replace("\\$", "$").lstrip("\N{ZERO WIDTH SPACE}") for text in texts]


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_names_are_escaped(name):
    figure = plt.figure()
    plot.draw_signals(figure, {name: make_forecast()}, labels=[name])
    assert get_drawn_texts(figure).count(name) == 2  # in the legend, and on the axis
    figures.draw_ranking(make_scores({name: 0.1, "other": 0.2}, cases=[name]))
    assert get_drawn_texts(plt.gcf()).count(name) >= 2


@pytest.mark.parametrize(("half_width", "is_annotated"), [(0.2, False), (3e-7, True)])
def test_narrow_interval_is_annotated(half_width, is_annotated):
    figure = plt.figure()
    plot.draw_signals(figure, {"prony": make_forecast(half_width=half_width)})
    assert (f"band within ±{half_width:.1e}" in get_drawn_texts(figure)) == is_annotated
    assert figure.axes[-1].lines[0].get_ydata() == pytest.approx(half_width)


def test_a_diverged_forecast_is_named_but_not_drawn():
    figure = plt.figure()
    plot.draw_signals(figure, {"rnn": make_forecast(diverged=True)})
    assert "rnn (diverged)" in get_drawn_texts(figure)
    assert max(np.max(line.get_xdata(), initial=0) for line in figure.axes[0].lines) == TIMES[10]


@pytest.mark.parametrize("signals", [3, 49])
def test_each_signal_has_its_panel(signals):
    result = make_forecast(signals)
    figure = plt.figure()
    plot.draw_signals(figure, {"prony": result}, truth=result)
    assert len(figure.axes) == min(signals, plot.MAX_SIGNALS) + 1
    for signal, ax in enumerate(figure.axes[:-1]):
        assert ax.get_ylabel() == result.signal_names[signal]
        assert ax.lines[-1].get_ydata() == pytest.approx(np.cos((signal + 1) * TIMES[10:]))
    assert ("The first 8 of 49 signals" in get_drawn_texts(figure)) == (signals == 49)


@pytest.mark.parametrize("tiny_error", [1e-8, 1e-15, 0])
def test_tiny_error_does_not_compress_the_ranking_axis(tiny_error):
    figures.draw_ranking(make_scores(dict(enumerate(np.geomspace(2e-4, 0.1, 22))) | {"best": tiny_error}))
    left, right = plt.gca().get_xlim()
    assert np.log(0.1 / 2e-4) > 0.7 * np.log(right / left)
    assert f"◀ {tiny_error:.1e}" in get_drawn_texts(plt.gcf())


@pytest.mark.parametrize("others", [{}, {"good": 0.01}], ids=["alone", "beside a good one"])
@pytest.mark.parametrize("cases", ["a", "ab", "abc"])
def test_a_ranking_keeps_failed_and_diverged_rows(others, cases):
    figures.draw_ranking(make_scores({"failed": np.nan, "diverged": np.inf} | others, cases))
    texts = get_drawn_texts(plt.gcf())
    assert texts.count("says nan") == texts.count("says inf") == len(cases)


def test_long_labels_and_many_groups_stay_within_the_figure():
    labels = [f"{n}: cgru (learning_rate=0.001, sizes=[55, 73], epochs=30)" for n in range(9)]
    figures.draw_ranking(make_scores(dict.fromkeys(labels, 0.01), cases="ab"))
    figure = plt.gcf()
    figure.draw_without_rendering()
    assert figure.get_tightbbox().width <= plot.WIDTH
    assert all(ax.bbox.width > 0.35 * figure.bbox.width for ax in figure.axes)


@pytest.mark.parametrize(
    ("times", "scale"),
    [(np.geomspace(0.1, 100, 30), "log"), (np.r_[0, np.geomspace(0.1, 100, 29)], "symlog"), (TIMES[:30], "linear")],
)
def test_measured_points_are_drawn_with_their_error_bars(times, scale):
    values = np.where(np.arange(30) == 5, np.nan, np.exp(-times / 20))
    result = qd.Forecast(times, values, errors=0.01, given_until=times[[20]], diverged=np.array([False]))
    figure = plt.figure()
    plot.draw_signals(figure, {"prony": result})
    (ax,) = figure.axes
    markers, _, (bars,) = ax.containers[0]
    assert ax.get_xscale() == scale and markers.get_linestyle() == "None"
    assert [np.ptp(bar[:, 1]) for bar in bars.get_segments() if len(bar)] == pytest.approx([0.02] * 20)
    assert ax.lines[-1].get_xdata()[0] == times[21]


def test_a_spectrum_is_drawn_with_its_peaks_and_is_not_flattened_by_its_band():
    frequencies = np.linspace(3, 0, 61)
    values = 1 / (1 + 100 * (frequencies - 2) ** 2)
    margin = np.where(frequencies == 0, 1e6, 0.01)
    peak = Peak("$x$", 2, 0.01, 0.2, 0.01, 0.1, 0.01, 0, 0.01)
    figure = plt.figure()
    plot.draw_spectrum(figure, qd.Spectrum(("$x$",), frequencies, values, values - margin, values + margin, (peak,)))
    (ax,) = figure.axes
    assert "S(ω) of $x$" in get_drawn_texts(figure) and ax.get_ylim()[1] < 2
    assert [(text.get_text(), text.xy) for text in ax.texts] == [("2", (2, 1))]
