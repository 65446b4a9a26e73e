"""Axes at extreme scales and dates, and independence from matplotlib's settings."""

import pickle
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from support import simulate_data

from ridgeformula import ridge

DATA = simulate_data(120, 2)


@pytest.mark.parametrize("scale", [1e-20, 1e-7, 1, 1e12])
def test_tick_labels_state_their_values(scale):
    cv = ridge("y ~ .", DATA.assign(y=(DATA["y"] + 1e9) * scale)).cv()
    for ax in cv.plot(), cv.plot("effects", variables="x0"), cv.plot("errors"):
        ax.figure.draw_without_rendering()
        tick_labels = [text.get_text() for text in ax.get_yticklabels()]
        actual = [float(text.replace("−", "-").replace(",", "")) for text in tick_labels]
        np.testing.assert_allclose(actual, ax.get_yticks(), 0, np.ptp(ax.get_yticks()) * 1e-4)


@pytest.mark.parametrize(("sentinel", "year"), [("9999-12-31", 10_000), ("0001-01-01", 1)])
def test_sentinel_dates_are_drawn(sentinel, year):
    dates = np.datetime64("2020-01-01") + np.arange(len(DATA))
    dates[::5] = np.datetime64(sentinel)
    fit = ridge("y ~ x0 + day", DATA.assign(day=dates.astype("datetime64[s]")), 1).at()
    assert np.datetime64(sentinel) in fit.effect("day")["day"].to_numpy()
    x_endpoints = fit.plot("effects", "day").lines[0].get_xdata()[[0, -1]]
    np.testing.assert_allclose(x_endpoints, sorted([year, 2020]), atol=0.5)
    assert "The effect of day" in fit.report("report.html").read_text("utf-8")


@pytest.mark.parametrize("time_zone", [None, "Asia/Tokyo"])
def test_time_axis_shows_the_clock_times_of_the_data(time_zone):
    timestamps = pd.date_range("2024-03-01 09:00", periods=len(DATA), freq="2min", tz=time_zone)
    fit = ridge("y ~ moment", DATA.assign(moment=timestamps), 1).at()
    expected = fit.report("utc.html").read_bytes()
    with matplotlib.rc_context({"timezone": "America/Lima"}):
        assert fit.report("lima.html").read_bytes() == expected
        ax = fit.plot("effects")
        assert {"10:00", "12:00"} <= {text.get_text() for text in ax.get_xticklabels()}


def test_report_does_not_warn_of_missing_glyphs():
    fit = ridge("y ~ .", DATA.rename(columns={"x0": "年齢", "x1": "आयु"})).cv()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "年齢" in fit.report("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "kind", ["path", "validation", "coef", "effects", "importance", "residuals", "predicted"]
)
def test_figures_can_be_pickled(kind):
    path = ridge("y ~ .", DATA.assign(day=pd.date_range("2020", periods=len(DATA))), nlambda=10)
    draw_func = {"path": path.plot, "validation": path.cv().plot}.get(
        kind, lambda: path.cv().plot(kind)
    )
    figure = np.ravel(draw_func())[0].figure
    restored_figure = pickle.loads(pickle.dumps(figure))
    for canvas in figure.canvas, restored_figure.canvas:
        canvas.draw()
    np.testing.assert_array_equal(restored_figure.canvas.buffer_rgba(), figure.canvas.buffer_rgba())
