"""Plots along the path of lambdas: the coefficients, and the validation curve."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.errors import RidgeError
from ridgeformula.plots import axes
from ridgeformula.text.number_format import format_number, typeset_exponent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

X_AXIS_LABELS = {
    "lambda": "log λ",
    "norm": "L1 norm",
    "shrinkage": "‖β(λ)‖₂ / ‖β(0)‖₂",
    "dev": "Share of deviance explained",
    "df": "Effective degrees of freedom",
}
MAX_CURVE_LABELS = 20
MAX_COMPACT_CURVE_LABELS = 10  # The limit for reports and for paths with many curves.
MAX_PATH_CURVES = 300  # Additional curves are drawn as one filled band, for speed.
MAX_DF_TICKS = 7


def select_positive_lambdas(lambdas: FloatArray) -> FloatArray:
    """Return the positive lambdas, which can be drawn on a log scale."""
    if not lambdas.any():
        raise RidgeError("The only lambda is 0, which cannot be drawn on a log λ axis.")
    return lambdas[lambdas > 0]


def select_tick_indices(x: FloatArray) -> IntArray:
    """Return indices into ``x`` for ticks that are spaced far enough apart to label."""
    nearest_indices = abs(x - np.linspace(x.min(), x.max(), MAX_DF_TICKS)[:, None]).argmin(axis=1)
    tick_indices = [nearest_indices[0]]
    for index in nearest_indices[1:]:
        if x[index] - x[tick_indices[-1]] > np.ptp(x) / (2 * MAX_DF_TICKS):
            tick_indices.append(index)
    return np.array(tick_indices)


def draw_df_axis(ax: Axes, x: FloatArray, df: FloatArray) -> None:
    # The default identity functions are lambdas, which cannot be pickled.
    top_axis = ax.secondary_xaxis("top", functions=(np.asarray, np.asarray))
    top_axis.set_xticks(
        x, [f"{tick_df:.1f}" if tick_df < 100 else f"{tick_df:.0f}" for tick_df in df]
    )
    top_axis.set_xlabel(X_AXIS_LABELS["df"])


def mark_lambda(ax: Axes, lambda_: float, linestyle: str = "--", label: str = "") -> None:
    log_lambda = math.log(lambda_) if lambda_ else np.nan
    ax.axvline(log_lambda, color="0.25", linestyle=linestyle, linewidth=1, label=label)


def select_largest_curves(end_values: FloatArray, max_count: int) -> list[int]:
    """Return the columns to label, from the (outputs, columns) values at the smallest lambda."""
    label_count = (
        max_count if end_values.shape[1] <= 3 * MAX_CURVE_LABELS else MAX_COMPACT_CURVE_LABELS
    )
    return [int(j) for j in np.argsort(-abs(end_values).max(axis=0), kind="stable")[:label_count]]


def draw_coefficient_path(
    ax: Axes, x: FloatArray, curves: FloatArray, highlighted_names: dict[int, str]
) -> list[str]:
    """Draw ``curves``, shaped (lambdas, columns), and return the highlighted curves' colors.

    Columns that are not in ``highlighted_names`` are gray. A color depends only on the position in
    ``highlighted_names``, so it is the same in every panel.
    """
    from matplotlib.collections import LineCollection

    descending_order = np.argsort(-abs(curves[-1]), kind="stable")
    background_columns = descending_order[~np.isin(descending_order, [*highlighted_names])]
    ax.hlines(0, x.min(), x.max(), **axes.REFERENCE_LINE_STYLE)
    if len(background_columns) > MAX_PATH_CURVES:
        band_curves = curves[:, background_columns[MAX_PATH_CURVES:]]
        ax.fill_between(
            x, band_curves.min(axis=1), band_curves.max(axis=1), color=axes.GRAY, linewidth=0
        )
    if len(background_columns):
        lines = [np.column_stack([x, curves[:, j]]) for j in background_columns[:MAX_PATH_CURVES]]
        ax.add_collection(LineCollection(lines, colors=axes.GRAY, linewidths=0.6, zorder=1))

    colors = []
    for rank, (j, name) in enumerate(highlighted_names.items()):
        cycle_index, color_index = divmod(rank, len(axes.COLOR_CYCLE))
        colors.append(axes.COLOR_CYCLE[color_index])
        # Dashes distinguish curves after the color cycle repeats.
        linestyle = "--" if cycle_index % 2 else "-"
        line_format = "o" if len(x) == 1 else linestyle
        ax.plot(x, curves[:, j], line_format, color=colors[-1], linewidth=1.4, label=name)
    ax.autoscale_view()
    return colors


def draw_validation_curve(
    ax: Axes, lambdas: FloatArray, cvm: FloatArray, cvsd: FloatArray, best_index: int
) -> None:
    """Draw the curve in a band of one standard error, with a marker at ``best_index``."""
    x = np.log(lambdas)
    cvm = np.where(np.isfinite(cvm), cvm, np.nan)
    ax.fill_between(x, cvm - cvsd, cvm + cvsd, color=axes.BLUE, alpha=0.16, linewidth=0)
    ax.plot(x, cvm, "o" if len(x) == 1 else "-", color=axes.BLUE, linewidth=1.6)
    if best_index < len(x):
        label = f"Best: {typeset_exponent(format_number(cvm[best_index]))}"
        ax.plot(
            x[best_index], cvm[best_index], "o", color=axes.RED, markersize=5, zorder=3, label=label
        )
        _clip_loss_axis(ax, cvm, cvsd, best_index)
    axes.set_plain_tick_format(ax.yaxis)


def _clip_loss_axis(ax: Axes, cvm: FloatArray, cvsd: FloatArray, best_index: int) -> None:
    """Limit the y axis if the loss diverges at small lambdas, so that the minimum is visible."""
    y_max = 2 * np.nanmax([cvm[0], cvm[best_index] + 2 * cvsd[best_index], cvm[best_index]])
    if np.nanmax(cvm) > y_max > 0:
        y_min = cvm[best_index] - np.nan_to_num(cvsd[best_index])
        ax.set_ylim(y_min - 0.05 * (y_max - y_min), y_max)
