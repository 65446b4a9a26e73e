"""Plots of survival over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ridgeformula.arrays import FloatArray
from ridgeformula.plots import axes
from ridgeformula.text.truncation import truncate_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RISK_GROUP_COLORS = (axes.BLUE, axes.DARK_GRAY, axes.RED)


def draw_survival_curves(
    ax: Axes,
    curves: Sequence[tuple[str, FloatArray, FloatArray, FloatArray, FloatArray]],
    legend_title: str,
    colors: Sequence[str] = axes.COLOR_CYCLE,
) -> None:
    """Draw a step function for each (name, times, probabilities, conf_low, conf_high).

    If there are more curves than ``colors``, they share one color and have no legend.
    """
    has_distinct_colors = len(curves) <= len(colors)
    for i, (name, times, probabilities, conf_low, conf_high) in enumerate(curves):
        color = colors[i] if has_distinct_colors else axes.BLUE
        line_width, opacity = (1.6, 1.0) if has_distinct_colors else (0.8, 0.3)
        ax.fill_between(
            times, conf_low, conf_high, step="post", color=color, alpha=0.13, linewidth=0
        )
        label = axes.format_legend_label(name)
        ax.step(
            times,
            probabilities,
            where="post",
            color=color,
            lw=line_width,
            alpha=opacity,
            label=label,
        )
    if has_distinct_colors and len(curves) > 1:
        axes.add_legend(ax, title=truncate_label(legend_title))
    ax.set_ylim(0, 1.02)
    ax.margins(x=0)
    ax.grid(axis="y", color="0.93")
    axes.set_plain_tick_format(ax.xaxis)
