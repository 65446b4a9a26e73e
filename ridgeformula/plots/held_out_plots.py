"""Plots of held-out predictions against observed values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.plots import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_observed_vs_predicted(ax: Axes, predicted: FloatArray, observed: FloatArray) -> None:
    """Draw a point for each row, and the identity line."""
    label_suffix = axes.draw_scatter(ax, predicted, observed, observed - predicted)
    _draw_identity_line(ax)
    ax.set(xlabel="Predicted" + label_suffix, ylabel="Observed")


def draw_prediction_errors(ax: Axes, predicted: FloatArray, observed: FloatArray) -> None:
    """Draw each row's error against its prediction."""
    ax.axhline(0, **axes.REFERENCE_LINE_STYLE)
    label_suffix = axes.draw_scatter(ax, predicted, observed - predicted, observed - predicted)
    ax.set(xlabel="Predicted" + label_suffix, ylabel="Observed less predicted")
    _configure_plain_ticks(ax)


def draw_calibration(
    ax: Axes,
    predicted: FloatArray,
    observed: FloatArray,
    conf_low: FloatArray,
    conf_high: FloatArray,
    quantity_name: str,
) -> None:
    """Draw each group's observed mean, with its interval, against its mean prediction."""
    ax.vlines(predicted, conf_low, conf_high, color=axes.BLUE, linewidth=1.1, alpha=0.6)
    ax.plot(predicted, observed, "o", color=axes.BLUE, markersize=4.5)
    _draw_identity_line(ax)
    ax.set(
        xlabel=f"Predicted {quantity_name}", ylabel=f"Observed {quantity_name}\n(with 95% interval)"
    )


def draw_roc_curve(
    ax: Axes, false_positive_rates: FloatArray, true_positive_rates: FloatArray, auc: float
) -> None:
    ax.plot([0, 1], [0, 1], **axes.REFERENCE_LINE_STYLE)
    ax.plot(false_positive_rates, true_positive_rates, color=axes.BLUE, linewidth=1.6)
    ax.text(0.96, 0.05, f"AUC {auc:.3f}", ha="right", transform=ax.transAxes)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")


def _draw_identity_line(ax: Axes) -> None:
    axis_limits = np.array([ax.get_xlim(), ax.get_ylim()])
    shared_limits = (axis_limits[:, 0].min(), axis_limits[:, 1].max())
    ax.plot(shared_limits, shared_limits, **axes.REFERENCE_LINE_STYLE)
    ax.set(xlim=shared_limits, ylim=shared_limits)
    _configure_plain_ticks(ax)


def _configure_plain_ticks(ax: Axes) -> None:
    ax.locator_params(nbins=5)
    axes.set_plain_tick_format(ax.xaxis)
    axes.set_plain_tick_format(ax.yaxis)
