"""Each plot of a result as a list of panels, which ``plot`` draws and the report embeds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError
from ridgeformula.inference import survival
from ridgeformula.inference.assessment import HeldOutPredictions
from ridgeformula.inference.diagnostics import TrainingDiagnostics
from ridgeformula.inference.estimate import Estimate
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.model.prediction import PredictionData
from ridgeformula.model.validation import ValidationResult
from ridgeformula.plots import axes, fit_plots, held_out_plots, path_plots, survival_plots
from ridgeformula.plots.fit_plots import MAX_PANEL_ROWS, EstimateSeries
from ridgeformula.plots.panel import LARGE_PANEL_INCHES, SMALL_PANEL_INCHES, Panel
from ridgeformula.text.display_labels import DisplayLabels, capitalize_first_letter
from ridgeformula.text.number_format import format_number, typeset_exponent

MAX_SURVIVAL_CURVES = 500
# The height of a plot with labeled rows: its legend and axis, and each row.
PANEL_OVERHEAD_INCHES = 1.1
ROW_HEIGHT_INCHES = 0.19

DIAGNOSTIC_PLOT_TITLES = {
    "predicted": "observed against predicted values",
    "errors": "errors against predicted values",
    "calibration": "observed against predicted means, in groups",
    "roc": "the ROC curve",
    "risk_groups": "observed survival, by predicted risk",
}
_INTERVAL_LEGEND_LABELS = {
    "unpenalized": "Unpenalised, with 95% interval",
    "bayes": "Ridge, with 95% credible interval",
    "sampling": "Ridge, with 95% sampling interval",
}


def draw_panels(panels: Sequence[Panel], ax: Any) -> Any:
    """Draw on ``ax`` or on a new figure, and return one Axes or an array of them."""
    panel_axes = axes.prepare_axes(ax, len(panels), panels[0].size_inches)
    for panel, panel_ax in zip(panels, panel_axes, strict=True):
        panel.draw_func(panel_ax)
    return panel_axes[0] if len(panel_axes) == 1 else panel_axes


def _build_output_panels(
    model_info: ModelInfo,
    display_labels: DisplayLabels,
    alt_text: str,
    draw_output: Callable[[int, Any], None],
    size_inches: tuple[float, float] = SMALL_PANEL_INCHES,
) -> list[Panel]:
    """Return one panel per response or class, titled with its name if there are several."""
    if len(model_info.output_labels) == 1:
        return [Panel(alt_text, functools.partial(draw_output, 0), size_inches)]

    def draw_titled_output(output_index: int, name: str, ax: Any) -> None:
        axes.set_title(ax, name)
        draw_output(output_index, ax)

    return [
        Panel(
            f"{alt_text}: {name}",
            functools.partial(draw_titled_output, output_index, name),
            size_inches,
        )
        for output_index, name in enumerate(
            map(display_labels.format_name, model_info.output_labels)
        )
    ]


# Path plots


def build_path_panels(
    fitted_model: FittedModel,
    lambdas: FloatArray,
    display_labels: DisplayLabels,
    xvar: str = "lambda",
    label: bool | list[int] = True,
    standardized: bool = True,
    marked_lambda: float | None = None,
) -> list[Panel]:
    """Return the coefficient path panels. ``label`` may list the column indices to highlight.

    With ``marked_lambda`` they are for a report, and have fewer labels and no df axis.
    """
    model_info = fitted_model.model_info
    lambdas = path_plots.select_positive_lambdas(lambdas) if xvar == "lambda" else lambdas
    scales = model_info.column_sds if standardized else 1.0
    curves = fitted_model.compute_coefficients(lambdas)[..., 1:] * scales
    if xvar == "lambda":
        x = np.log(lambdas)
    elif xvar == "norm":
        x = abs(curves).sum(axis=(1, 2))
    elif xvar == "shrinkage":
        unpenalized_slopes = fitted_model.compute_coefficients(np.zeros(1))[..., 1:] * scales
        x = np.linalg.norm(curves, axis=(1, 2)) / np.linalg.norm(unpenalized_slopes)
    elif xvar == "dev":
        x = fitted_model.compute_deviance_ratio(lambdas)
    else:
        x = fitted_model.compute_df(lambdas)
    column_names = display_labels.format_column_names()
    max_label_count = (
        path_plots.MAX_CURVE_LABELS
        if marked_lambda is None
        else path_plots.MAX_COMPACT_CURVE_LABELS
    )
    column_indices = (
        path_plots.select_largest_curves(curves[-1], max_label_count)
        if isinstance(label, bool)
        else label
    )
    highlighted_names = {
        column_index: column_names[column_index] for column_index in column_indices
    }

    draw_df_axis = _DegreesOfFreedomAxis(fitted_model, lambdas, x).draw_axis

    def draw_output(output_index: int, ax: Any) -> None:
        from ridgeformula.plots.curve_labels import CurveLabels  # This imports matplotlib.

        colors = path_plots.draw_coefficient_path(ax, x, curves[:, output_index], highlighted_names)
        y_label = "Standardised coefficient" if standardized else "Coefficient"
        axes.set_axis_labels(ax, path_plots.X_AXIS_LABELS[xvar], y_label)
        if label is not False and highlighted_names:
            end_values = curves[-1, output_index, [*highlighted_names]]
            CurveLabels(
                ax,
                x,
                end_values,
                [*highlighted_names.values()],
                colors,
                is_on_left=xvar == "lambda",
            )
        if marked_lambda is None:
            draw_df_axis(ax)
        else:
            path_plots.mark_lambda(ax, marked_lambda)

    return _build_output_panels(
        model_info,
        display_labels,
        "Coefficients against the penalty",
        draw_output,
        LARGE_PANEL_INCHES,
    )


def build_validation_panel(
    validation_result: ValidationResult, marked_lambdas: dict[str, float], show_df: bool = True
) -> Panel:
    """Return the validation curve's panel, with a line at each of one or two named lambdas."""
    curve = validation_result.curve
    measure_title = validation_result.measure.title
    lambdas = path_plots.select_positive_lambdas(curve.lambdas)
    positive_slice = slice(len(lambdas))

    def draw_curve(ax: Any) -> None:
        path_plots.draw_validation_curve(
            ax, lambdas, curve.cvm[positive_slice], curve.cvsd[positive_slice], curve.best_index
        )
        axes.set_axis_labels(
            ax, path_plots.X_AXIS_LABELS["lambda"], capitalize_first_letter(measure_title)
        )
        for (lambda_name, lambda_), linestyle in zip(
            marked_lambdas.items(), ("--", ":"), strict=False
        ):
            path_plots.mark_lambda(
                ax,
                lambda_,
                linestyle,
                f"{lambda_name} = {typeset_exponent(format_number(lambda_))}",
            )
        ax.legend(fontsize="small", framealpha=1, edgecolor="0.85")
        if show_df:
            _DegreesOfFreedomAxis(
                validation_result.fitted_model, lambdas, np.log(lambdas)
            ).draw_axis(ax)

    return Panel(
        f"Held-out {measure_title} against the penalty", draw_curve, (LARGE_PANEL_INCHES[0], 3.0)
    )


@dataclass(frozen=True)
class _DegreesOfFreedomAxis:
    """A secondary axis of degrees of freedom, computed once for all the panels that share it."""

    fitted_model: FittedModel
    lambdas: FloatArray
    x: FloatArray

    @functools.cached_property
    def _tick_df(self) -> FloatArray | None:
        return self.fitted_model.try_compute_df(
            self.lambdas[path_plots.select_tick_indices(self.x)]
        )

    def draw_axis(self, ax: Any) -> None:
        if self._tick_df is not None:
            path_plots.draw_df_axis(
                ax, self.x[path_plots.select_tick_indices(self.x)], self._tick_df
            )


# Plots of one fit


def build_coefficient_panels(
    estimate: Estimate, display_labels: DisplayLabels, kind: str
) -> list[Panel]:
    """Return panels of the largest standardized coefficients, with any ``kind`` intervals."""
    model_info = estimate.model_info
    wald_test = estimate.get_wald_test(kind)
    ridge_slopes, interval_centers, conf_low, conf_high = (
        coefficients[:, 1:] * model_info.column_sds
        for coefficients in (
            estimate.coefficients,
            wald_test.estimates,
            *wald_test.compute_interval(),
        )
    )
    column_names = display_labels.format_column_names()
    plotted_indices = np.argsort(-abs(ridge_slopes).max(axis=0), kind="stable")[:MAX_PANEL_ROWS]
    is_truncated = len(plotted_indices) < len(column_names)
    truncation_note = (
        f" ({len(plotted_indices)} largest of {len(column_names):,})" if is_truncated else ""
    )

    def draw_output(output_index: int, ax: Any) -> None:
        output_selector = (output_index, plotted_indices)
        nan_bounds = np.full(len(plotted_indices), np.nan)
        series = [EstimateSeries("Ridge", ridge_slopes[output_selector], nan_bounds, nan_bounds)]
        if not np.isnan(conf_low[output_selector]).all():
            interval_series = EstimateSeries(
                _INTERVAL_LEGEND_LABELS[kind],
                interval_centers[output_selector],
                conf_low[output_selector],
                conf_high[output_selector],
            )
            is_separate_fit = kind == "unpenalized" and estimate.selected_lambda.lambda_ > 0
            series = [*series, interval_series] if is_separate_fit else [interval_series]
        fit_plots.draw_coefficients(ax, [column_names[j] for j in plotted_indices], series)
        ax.set_xlabel("Standardised coefficient" + truncation_note)

    size_inches = (
        LARGE_PANEL_INCHES[0],
        PANEL_OVERHEAD_INCHES + ROW_HEIGHT_INCHES * len(plotted_indices),
    )
    return _build_output_panels(
        model_info, display_labels, "The largest coefficients", draw_output, size_inches
    )


def build_column_order_panels(estimate: Estimate, display_labels: DisplayLabels) -> list[Panel]:
    model_info = estimate.model_info

    def draw_output(output_index: int, ax: Any) -> None:
        fit_plots.draw_coefficients_by_column(
            ax, estimate.coefficients[output_index, 1:] * model_info.column_sds
        )
        axes.set_axis_labels(ax, "Column", "Standardised coefficient")

    return _build_output_panels(
        model_info,
        display_labels,
        "Every coefficient, in order",
        draw_output,
        (LARGE_PANEL_INCHES[0], 2.6),
    )


def build_importance_panels(estimate: Estimate, display_labels: DisplayLabels) -> list[Panel]:
    model_info, term_statistics = estimate.model_info, estimate.term_statistics
    plotted_indices = term_statistics.importance_order[:MAX_PANEL_ROWS]
    term_labels = display_labels.format_short_terms([model_info.terms[i] for i in plotted_indices])
    term_count = len(model_info.terms)
    truncation_note = (
        f"\n({len(plotted_indices)} largest of {term_count:,})"
        if len(plotted_indices) < term_count
        else ""
    )

    def draw_output(output_index: int, ax: Any) -> None:
        fit_plots.draw_importance(
            ax, term_labels, term_statistics.importance[plotted_indices, output_index]
        )
        ax.set_xlabel(
            "Standard deviation of the term's part of the linear predictor" + truncation_note
        )

    return _build_output_panels(
        model_info, display_labels, "The importance of each term", draw_output
    )


def build_residual_panels(
    diagnostics: TrainingDiagnostics, display_labels: DisplayLabels
) -> list[Panel]:
    residuals = diagnostics.compute_weighted_residuals()

    def draw_output(output_index: int, ax: Any) -> None:
        fit_plots.draw_residuals(
            ax,
            diagnostics.fitted_means[output_index],
            residuals[output_index],
            diagnostics.residual_name,
        )

    return _build_output_panels(
        diagnostics.model_info, display_labels, "Residuals against fitted values", draw_output
    )


def build_survival_panels(
    estimate: Estimate, display_labels: DisplayLabels, newdata: Any
) -> list[Panel]:
    baseline_hazard = estimate.baseline_hazard
    if newdata is None:
        raise RidgeError(
            'kind="survival" draws a curve for each row of newdata, but newdata is None. '
            "Pass the rows to plot."
        )
    prediction_data = PredictionData.from_new_data(estimate.model_info, newdata, "raise")
    if not 0 < prediction_data.x.shape[0] <= MAX_SURVIVAL_CURVES:
        raise RidgeError(
            f"newdata has {prediction_data.x.shape[0]:,} complete rows, but the plot requires 1 to "
            f"{MAX_SURVIVAL_CURVES:,}. survival() accepts any number."
        )
    curves = survival.predict_survival_curves(
        estimate.model_info, estimate.coefficients, baseline_hazard, prediction_data
    )

    def draw_curves(ax: Any) -> None:
        survival_plots.draw_survival_curves(ax, curves, str(prediction_data.index.name or "Row"))
        axes.set_axis_labels(ax, display_labels.time_label, "Predicted survival")

    return [Panel("Predicted survival", draw_curves, LARGE_PANEL_INCHES)]


# Plots of held-out predictions


def _build_risk_group_panels(
    model_info: ModelInfo, display_labels: DisplayLabels, held_out: HeldOutPredictions
) -> list[Panel]:
    survival.require_cox_family(model_info)
    curves = survival.compute_risk_group_curves(held_out.y, held_out.weights, held_out.eta[0, 0])

    def draw_curves(ax: Any) -> None:
        survival_plots.draw_survival_curves(
            ax, curves, "Predicted risk", survival_plots.RISK_GROUP_COLORS
        )
        axes.set_axis_labels(ax, display_labels.time_label, "Observed survival, with 95% interval")

    return [
        Panel(
            capitalize_first_letter(DIAGNOSTIC_PLOT_TITLES["risk_groups"]),
            draw_curves,
            (LARGE_PANEL_INCHES[0], 3.3),
        )
    ]


def build_held_out_panels(
    model_info: ModelInfo, display_labels: DisplayLabels, held_out: HeldOutPredictions, kind: str
) -> list[Panel]:
    """Return the panels for a ``kind`` in ``DIAGNOSTIC_PLOT_TITLES`` that the family supports."""
    family = model_info.family
    if kind == "roc" and not family.is_classifier:
        raise RidgeError(f'kind="roc" needs the binomial or multinomial family, not {family.name}.')
    if kind == "risk_groups":
        return _build_risk_group_panels(model_info, display_labels, held_out)
    if family.has_risk_sets:
        raise RidgeError(
            f'Cox regression has no mean to draw with kind="{kind}". Use "risk_groups".'
        )
    if kind == "predicted" and "predicted" not in family.diagnostic_plots:
        kind = "calibration"  # A scatter plot of a discrete response is uninformative.

    def draw_output(output_index: int, ax: Any) -> None:
        if kind == "roc":
            held_out_plots.draw_roc_curve(ax, *held_out.compute_roc_curve(output_index))
        elif kind == "calibration":
            quantity_name = "ratio to the baseline" if held_out.has_exposures else family.mean_name
            held_out_plots.draw_calibration(
                ax, *held_out.compute_calibration_bins(output_index), quantity_name
            )
        else:
            draw_func = (
                held_out_plots.draw_observed_vs_predicted
                if kind == "predicted"
                else held_out_plots.draw_prediction_errors
            )
            draw_func(ax, held_out.predicted_means[output_index], held_out.y[output_index])

    return _build_output_panels(
        model_info,
        display_labels,
        capitalize_first_letter(DIAGNOSTIC_PLOT_TITLES[kind]),
        draw_output,
    )
