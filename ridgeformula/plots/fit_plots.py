"""Plots of one fit: its coefficients, its terms' importance and effects, and its residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.plots import axes
from ridgeformula.text.truncation import truncate_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANEL_ROWS = 25  # The number of labeled rows that fit in one panel.
# Limits for effect plots, whose panels are small.
MAX_UNSORTED_LEVELS = 8
MAX_PLOTTED_LEVELS = 16
MAX_LEVEL_LABEL_CHARS = 22
MAX_X_AXIS_LABEL_CHARS = 36
UNITS_PER_DAY = {
    "Days": 1,
    "Hours": 24,
    "Minutes": 1_440,
    "Seconds": 86_400,
    "Milliseconds": 8.64e7,
}


class EstimateSeries(NamedTuple):
    """Estimates with one legend entry, and their interval bounds (NaN if there are none)."""

    name: str
    values: FloatArray
    conf_low: FloatArray
    conf_high: FloatArray


def draw_coefficients(ax: Axes, names: Sequence[str], estimates: Sequence[EstimateSeries]) -> None:
    """Draw one row per name, with the first series filled and any second series hollow."""
    y_positions = axes.set_row_labels(ax, names)
    ax.axvline(0, **axes.REFERENCE_LINE_STYLE)
    ax.grid(axis="y", color="0.93")
    offsets = [0] if len(estimates) == 1 else [-0.16, 0.16]
    marker_styles = [(axes.BLUE, axes.BLUE), (axes.DARK_GRAY, "white")]
    for series, offset, (color, face_color) in zip(estimates, offsets, marker_styles, strict=False):
        y = y_positions + offset
        ax.hlines(y, series.conf_low, series.conf_high, color=color, linewidth=1.1)
        ax.plot(series.values, y, "o", color=color, mfc=face_color, markersize=4, label=series.name)
    axes.add_legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    axes.set_plain_tick_format(ax.xaxis)


def draw_coefficients_by_column(ax: Axes, coefficients: FloatArray) -> None:
    """Draw every coefficient against its column number, as for a spectrum or a genome."""
    ax.axhline(0, **axes.REFERENCE_LINE_STYLE)
    ax.plot(np.arange(1, len(coefficients) + 1), coefficients, color=axes.BLUE, linewidth=0.8)
    ax.margins(x=0.01)


def draw_importance(ax: Axes, names: Sequence[str], importances: FloatArray) -> None:
    ax.barh(axes.set_row_labels(ax, names), importances, height=0.65, color=axes.BLUE)
    axes.set_plain_tick_format(ax.xaxis)


def draw_effect_curves(ax: Axes, x: Any, curves: Sequence[EstimateSeries]) -> Any:
    """Draw predictions and interval bands against numbers or dates, and return the y axis."""
    from ridgeformula.plots.ticks import configure_date_axis

    if x.dtype.kind == "m":
        days = x / np.timedelta64(1, "D")
        candidate_units = (
            unit
            for unit, units_per_day in UNITS_PER_DAY.items()
            if units_per_day * abs(days).max() >= 2
        )
        unit = next(candidate_units, "Milliseconds")
        x = days * UNITS_PER_DAY[unit]
        ax.set_xlabel(unit)
    if x.dtype.kind == "M":
        x = configure_date_axis(ax, x)
    else:
        ax.locator_params(axis="x", nbins=5, integer=x.dtype.kind in "iu")
        axes.set_plain_tick_format(ax.xaxis)
    for i, curve in enumerate(curves):
        color = axes.COLOR_CYCLE[i % len(axes.COLOR_CYCLE)]
        ax.fill_between(x, curve.conf_low, curve.conf_high, color=color, alpha=0.16, linewidth=0)
        ax.plot(
            x, curve.values, color=color, linewidth=1.8, label=axes.format_legend_label(curve.name)
        )
    ax.grid(axis="y", color="0.93")
    return ax.yaxis


def draw_effect_points(
    ax: Axes, level_labels: Sequence[str], level_series: Sequence[EstimateSeries]
) -> Any:
    """Draw the predictions at each level, and return the axis of the predictions.

    The levels are on the x axis if their labels fit there, and otherwise on the y axis.
    """
    has_levels_on_x = (
        len(level_labels) * (2 + max(map(len, level_labels))) <= MAX_X_AXIS_LABEL_CHARS
    )
    if has_levels_on_x:
        positions: IntArray = np.arange(len(level_labels))
        ax.set_xticks(
            positions, [truncate_label(level) for level in level_labels], **axes.LITERAL_TEXT_KWARGS
        )
        ax.set_xlim(-0.6, len(level_labels) - 0.4)
    else:
        positions = axes.set_row_labels(ax, level_labels, MAX_LEVEL_LABEL_CHARS)
        ax.locator_params(axis="x", nbins=4)
    offsets = np.linspace(-0.3, 0.3, len(level_series) + 2)[1:-1]
    for i, (series, offset) in enumerate(zip(level_series, offsets, strict=True)):
        color = axes.COLOR_CYCLE[i % len(axes.COLOR_CYCLE)]
        draw_intervals = ax.vlines if has_levels_on_x else ax.hlines
        draw_intervals(
            positions + offset, series.conf_low, series.conf_high, color=color, linewidth=1.1
        )
        xy = (
            (positions + offset, series.values)
            if has_levels_on_x
            else (series.values, positions + offset)
        )
        ax.plot(*xy, "o", color=color, markersize=4.5, label=axes.format_legend_label(series.name))
    ax.grid(axis="y", color="0.93")
    return ax.yaxis if has_levels_on_x else ax.xaxis


def draw_residuals(
    ax: Axes, fitted_values: FloatArray, residuals: FloatArray, y_label: str
) -> None:
    ax.axhline(0, **axes.REFERENCE_LINE_STYLE)
    label_suffix = axes.draw_scatter(ax, fitted_values, residuals, residuals)
    ax.set(xlabel="Fitted value" + label_suffix, ylabel=y_label)
