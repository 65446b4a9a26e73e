"""Partial effect plots of several variables, as panels with a shared scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.errors import RidgeError
from ridgeformula.inference.effects import PartialEffect, find_interacting_variable, rank_variables
from ridgeformula.inference.estimate import Estimate
from ridgeformula.inference.reference_grid import ReferenceGrid
from ridgeformula.plots import axes, fit_plots, panel_builders
from ridgeformula.plots.fit_plots import MAX_PLOTTED_LEVELS, MAX_UNSORTED_LEVELS, EstimateSeries
from ridgeformula.plots.panel import Panel
from ridgeformula.text.display_labels import DisplayLabels
from ridgeformula.text.truncation import truncate_label

DEFAULT_EFFECT_PANEL_COUNT = 6  # The number of panels if ``variables`` is None.
MAX_LEGEND_CHARS = 16
EFFECT_AXIS_MARGIN_FRACTION = 0.05  # A fraction of the predictions' range, at each end.
MAX_CAPTION_VALUES = 8  # The number of reference values that a caption lists.


def draw_effects(
    estimate: Estimate, display_labels: DisplayLabels, variables: Any, interval: str | None, ax: Any
) -> Any:
    """Draw the panels and, if ``ax`` is None, a footnote with the reference values."""
    if variables is not None and not pd.api.types.is_list_like(variables):
        variables = [variables]
    panels = build_effect_panels(estimate, display_labels, variables, interval, sensitive=True)
    if not panels:
        raise RidgeError('No variable has an effect to draw. Try kind="columns" for a matrix.')
    drawn_axes = panel_builders.draw_panels(panels, ax)
    if ax is None:
        axes.add_footnote(
            np.ravel(drawn_axes)[0].figure,
            describe_reference_values(estimate, display_labels, sensitive=True),
        )
    return drawn_axes


def _get_reference_grid(estimate: Estimate, sensitive: bool) -> ReferenceGrid:
    """Return the grid, with the values that disclose individual rows only if ``sensitive``."""
    return estimate.reference_grid if sensitive else estimate.reference_grid.redact_values()


def describe_reference_values(
    estimate: Estimate, display_labels: DisplayLabels, sensitive: bool = False
) -> str:
    """Return a sentence that lists the reference values of the most important variables."""
    reference_grid = _get_reference_grid(estimate, sensitive)
    reference_values = reference_grid.reference_values
    variable_names = rank_variables(estimate, MAX_CAPTION_VALUES, reference_grid)
    offset_variables = [
        name for node in estimate.model_info.schema.formula.offsets for name in node.collect_names()
    ]
    variable_names = [
        name
        for name in dict.fromkeys([*variable_names, *offset_variables])
        if name in reference_values
    ]
    caption_items = [
        f"{display_labels.format_name(name)} = "
        f"{display_labels.format_value(reference_values[name])}"
        for name in variable_names
    ]
    if omitted_count := len(reference_values) - len(variable_names):
        caption_items.append(f"and {omitted_count:,} more")
    values_text = "; ".join(caption_items)
    return f"The other variables are held at their median or commonest value: {values_text}."


def build_effect_panels(
    estimate: Estimate,
    display_labels: DisplayLabels,
    variables: Sequence[str] | None,
    interval: str | None,
    sensitive: bool = False,
) -> list[Panel]:
    """Return one panel per variable and response. The classes of a classifier share a panel."""
    reference_grid = _get_reference_grid(estimate, sensitive)
    output_indices = [*range(len(estimate.model_info.output_labels))]
    output_groups = (
        [output_indices]
        if estimate.model_info.family.is_classifier
        else [[i] for i in output_indices]
    )
    if variables is None:
        variables = rank_variables(
            estimate, max(DEFAULT_EFFECT_PANEL_COUNT // len(output_groups), 1), reference_grid
        )
    effects = []
    for name in variables:
        reference_grid.get_column_values("variables", name)
        by_variable = (
            find_interacting_variable(estimate, reference_grid, name)
            if len(output_groups[0]) == 1
            else None
        )
        effect = PartialEffect.from_estimate(estimate, name, by_variable, interval, reference_grid)
        if estimate.model_info.has_log_response:  # Plot on the response's original scale.
            effect = replace(effect, predictions=np.exp(effect.predictions))
        if len(effect.grid):
            effects.append(effect)
    if not effects:
        return []

    panels = []
    for output_group in output_groups:
        predictions = np.concatenate(
            [effect.predictions[:, output_group].ravel() for effect in effects]
        )
        axis_label = display_labels.format_prediction_label(
            output_group[0] if len(output_group) == 1 else None
        )
        if interval is not None:
            axis_label += ",\nwith 95% credible interval"
        axis_limits = _compute_axis_limits(predictions)
        panels += [
            _build_effect_panel(
                estimate, display_labels, effect, output_group, axis_label, axis_limits
            )
            for effect in effects
        ]
    return panels


def _compute_axis_limits(predictions: FloatArray) -> tuple[float, float]:
    finite_predictions = predictions[np.isfinite(predictions)]
    margin = EFFECT_AXIS_MARGIN_FRACTION * (np.ptp(finite_predictions) or 1.0)
    return finite_predictions.min() - margin, finite_predictions.max() + margin


def _build_effect_panel(
    estimate: Estimate,
    display_labels: DisplayLabels,
    effect: PartialEffect,
    output_indices: list[int],
    axis_label: str,
    axis_limits: tuple[float, float],
) -> Panel:
    variable, *by_variables = map(str, effect.grid.columns)
    title = display_labels.format_name(variable)
    x_values = pd.Index(effect.grid[variable].unique())
    curves = _build_effect_curves(estimate, display_labels, effect, output_indices, x_values)
    grid_column = estimate.reference_grid.columns[variable]
    is_discrete = grid_column.kind == "levels" or len(x_values) <= 2

    def draw_panel(ax: Any) -> None:
        if is_discrete:
            level_indices = _select_plotted_levels(curves[0].values)
            level_series = [
                EstimateSeries(name, *(array[level_indices] for array in series_arrays))
                for name, *series_arrays in curves
            ]
            level_labels = display_labels.format_values(x_values)
            plotted_labels = [level_labels[index] for index in level_indices]
            prediction_axis = fit_plots.draw_effect_points(ax, plotted_labels, level_series)
            truncation_note = f"\n({len(level_indices)} highest and lowest of {len(x_values):,})"
            axes.configure_axis(
                prediction_axis,
                axis_label + truncation_note if len(level_indices) < len(x_values) else axis_label,
                axis_limits,
            )
        else:
            prediction_axis = fit_plots.draw_effect_curves(
                ax, grid_column.convert_for_axis(x_values), curves
            )
            axes.configure_axis(prediction_axis, axis_label, axis_limits)
        axes.set_title(ax, title)
        if len(curves) > 1:
            by_label = display_labels.format_name(by_variables[0]) if by_variables else ""
            axes.add_legend(
                ax,
                title=truncate_label(by_label, MAX_LEGEND_CHARS) if by_variables else None,
                loc="upper left",
                bbox_to_anchor=(1, 1),
                handlelength=1,
                borderaxespad=0,
            )

    return Panel(f"The effect of {title}", draw_panel)


def _build_effect_curves(
    estimate: Estimate,
    display_labels: DisplayLabels,
    effect: PartialEffect,
    output_indices: list[int],
    x_values: pd.Index[Any],
) -> list[EstimateSeries]:
    """Return a curve per value of the ``by`` variable, or else per output; NaN if off the grid."""
    variable, *by_variables = effect.grid.columns
    x_indices = x_values.get_indexer(pd.Index(effect.grid[variable]))

    def build_curve(name: str, output_index: int, row_selector: Any) -> EstimateSeries:
        series_arrays = np.full((3, len(x_values)), np.nan)
        predictions = effect.predictions[:, output_index, row_selector]
        series_arrays[: len(predictions), x_indices[row_selector]] = predictions
        return EstimateSeries(truncate_label(name, MAX_LEGEND_CHARS), *series_arrays)

    if not by_variables:
        return [
            build_curve(
                display_labels.format_name(estimate.model_info.output_labels[i]), i, slice(None)
            )
            for i in output_indices
        ]
    by_codes, by_values = pd.factorize(effect.grid[by_variables[0]], use_na_sentinel=False)
    by_labels = display_labels.format_values(by_values)
    return [build_curve(name, output_indices[0], by_codes == i) for i, name in enumerate(by_labels)]


def _select_plotted_levels(predictions: FloatArray) -> IntArray:
    """Return the level indices to draw: all in order, all sorted, or only the extremes."""
    if len(predictions) <= MAX_UNSORTED_LEVELS:
        return np.arange(len(predictions))
    descending_order = np.argsort(-predictions, kind="stable")
    if len(descending_order) <= MAX_PLOTTED_LEVELS:
        return descending_order
    levels_per_end = MAX_PLOTTED_LEVELS // 2
    return np.append(descending_order[:levels_per_end], descending_order[-levels_per_end:])
