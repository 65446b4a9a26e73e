"""Axes, colors and labels that all plots share.

Matplotlib is slow to import, so it is imported on first use. Its ``rcParams`` are not modified.
"""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.errors import RidgeError
from ridgeformula.text.escaping import to_single_line
from ridgeformula.text.truncation import MAX_LABEL_CHARS, truncate_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#1f5fa8"
RED = "#c23b22"
GRAY = "#b3b3b3"
DARK_GRAY = "#666666"
COLOR_CYCLE = (
    *(BLUE, RED, "#1b7f5c", "#c77c02", "#7b4ea3"),
    *("#2496b3", "#b8437e", "#6b7a12", "#7a4b2a", "#333333"),
)

# Render names literally, even if they contain dollar signs or backslashes.
LITERAL_TEXT_KWARGS: dict[str, Any] = {"parse_math": False, "usetex": False}
# The style of a reference line, such as y = 0.
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": "0.55", "linewidth": 0.7, "zorder": 1}
MAX_FIGURE_WIDTH_INCHES = 12  # A wider figure's text is illegible when scaled to a page.
MAX_VECTOR_POINTS = 1_000  # Above this count, markers are smaller and are rasterized.
MAX_SCATTER_POINTS = 3_000  # Above this count, a random sample is drawn for speed.
SCATTER_OUTLIER_COUNT = 50  # The number of extreme points that are added to that sample.


def prepare_axes(user_axes: Any, panel_count: int, panel_size_inches: tuple[float, float]) -> Any:
    """Return an array of ``panel_count`` Axes: ``user_axes``, or those of a new figure.

    Multiple panels each have ``panel_size_inches``; a single panel has the default figure size.
    """
    from matplotlib.axes import Axes

    if user_axes is None:
        from matplotlib import pyplot

        width, height = panel_size_inches
        column_count = _choose_grid_column_count(panel_count, width, height)
        row_count = math.ceil(panel_count / column_count)
        figure_size = (width * column_count, 1.15 * height * row_count) if panel_count > 1 else None
        figure = pyplot.figure(figsize=figure_size, layout="constrained")
        user_axes = [figure.add_subplot(row_count, column_count, i + 1) for i in range(panel_count)]
    axes = np.array(user_axes, dtype=object).ravel()
    if len(axes) != panel_count or not all(isinstance(ax, Axes) for ax in axes):
        raise RidgeError(f"ax must be {panel_count} matplotlib Axes, not {user_axes!r:.60}.")
    return axes


def _choose_grid_column_count(panel_count: int, width: float, height: float) -> int:
    """Return 3 if that fits and 2 would not fill the grid; else 2, or 1 for wide panels."""
    if panel_count not in (1, 2, 4) and 3 * width <= MAX_FIGURE_WIDTH_INCHES:
        return 3
    return 1 if panel_count == 1 or width > 2 * height else 2


def set_title(ax: Axes, title: str) -> None:
    ax.set_title(
        truncate_label(title),
        loc="left",
        fontsize="medium",
        fontweight="bold",
        **LITERAL_TEXT_KWARGS,
    )


def set_axis_labels(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(to_single_line(x_label), **LITERAL_TEXT_KWARGS)
    ax.set_ylabel(to_single_line(y_label), **LITERAL_TEXT_KWARGS)


def set_row_labels(ax: Axes, names: Sequence[str], max_chars: int = MAX_LABEL_CHARS) -> IntArray:
    """Label the y axis with ``names`` from top to bottom, and return their y positions."""
    y_positions = np.arange(len(names))
    labels = [truncate_label(name, max_chars) for name in names]
    ax.set_yticks(y_positions, labels, fontsize="small", **LITERAL_TEXT_KWARGS)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return y_positions


def set_plain_tick_format(axis: Any) -> None:
    """Format each tick in full, without an offset or a common power of ten."""
    from ridgeformula.plots.ticks import PlainFormatter

    axis.set_major_formatter(PlainFormatter())


def configure_axis(axis: Any, label: str, limits: tuple[float, float]) -> None:
    axis.set_label_text(label, **LITERAL_TEXT_KWARGS)
    axis.axes.set(**{f"{axis.axis_name}lim": limits})
    set_plain_tick_format(axis)


def format_legend_label(name: str) -> str:
    """Return ``name`` as a legend label, escaping a leading underscore, which would hide it."""
    return " " + truncate_label(name) if name.startswith("_") else truncate_label(name)


def add_legend(ax: Axes, **legend_kwargs: Any) -> None:
    legend = ax.legend(fontsize="small", title_fontsize="small", frameon=False, **legend_kwargs)
    for text in [*legend.get_texts(), legend.get_title()]:
        text.set(**LITERAL_TEXT_KWARGS)


def add_footnote(figure: Any, text: str) -> None:
    # About 15 characters fit in an inch at this font size.
    line_width_chars = int(15 * figure.get_figwidth())
    figure.supxlabel(
        textwrap.fill(to_single_line(text), line_width_chars), fontsize=8, **LITERAL_TEXT_KWARGS
    )


def draw_scatter(ax: Axes, x: FloatArray, y: FloatArray, residuals: FloatArray) -> str:
    """Draw the points, or a random sample plus those with the largest absolute ``residuals``.

    Return an axis label suffix that describes the sampling, which is empty if all points are drawn.
    """
    point_indices = np.flatnonzero(np.isfinite(residuals))
    label_suffix = ""
    if len(point_indices) > MAX_SCATTER_POINTS:
        outlier_indices = point_indices[
            np.argpartition(-abs(residuals[point_indices]), SCATTER_OUTLIER_COUNT)[
                :SCATTER_OUTLIER_COUNT
            ]
        ]
        sample_indices = np.random.default_rng(0).choice(
            point_indices, MAX_SCATTER_POINTS, replace=False
        )
        point_indices = np.union1d(sample_indices, outlier_indices)
        label_suffix = (
            f"\n({MAX_SCATTER_POINTS:,} rows at random, and the {SCATTER_OUTLIER_COUNT} worst)"
        )
    marker_size, opacity = (2.5, 0.4) if len(point_indices) > MAX_VECTOR_POINTS else (4, 0.55)
    (markers,) = ax.plot(
        x[point_indices], y[point_indices], "o", color=BLUE, ms=marker_size, alpha=opacity, mew=0
    )
    markers.set_rasterized(len(point_indices) > MAX_VECTOR_POINTS)
    return label_suffix
