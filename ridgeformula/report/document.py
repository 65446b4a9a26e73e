"""The content of the report, section by section."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray, select_evenly_spaced
from ridgeformula.design.layout import Term
from ridgeformula.errors import RidgeError
from ridgeformula.inference.assessment import HeldOutPredictions, MetricScore
from ridgeformula.inference.diagnostics import TrainingDiagnostics
from ridgeformula.inference.effects import rank_variables
from ridgeformula.inference.estimate import Estimate
from ridgeformula.model.capabilities import Feature
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import MIN_CELL_ROWS, ModelInfo
from ridgeformula.model.validation import ValidationResult
from ridgeformula.persistence import redaction
from ridgeformula.persistence.cell_scan import is_small
from ridgeformula.persistence.small_cells import SmallCells
from ridgeformula.plots import effect_panels, panel_builders, path_plots
from ridgeformula.plots.panel import Panel
from ridgeformula.report import narrative, page
from ridgeformula.report.page import KeyMetric
from ridgeformula.text import coefficient_table, summary_builders
from ridgeformula.text.display_labels import DisplayLabels, capitalize_first_letter
from ridgeformula.text.number_format import (
    format_count,
    format_number,
    format_significant,
    typeset_exponent,
)
from ridgeformula.text.summary import render_fields_html
from ridgeformula.text.table import TableColumn, TableRow, TextTable

MAX_IMPORTANCE_BARS = 12
MAX_PANELS_PER_FIGURE = 8  # A model may have a hundred classes.
MAX_LARGE_PANELS_PER_FIGURE = 2
MAX_OVERVIEW_TERMS = 3
MAX_TABLE_TERM_ROWS = 100
MAX_TABLE_LEVEL_ROWS = 900  # Level rows are collapsed, so their limit is higher.
MAX_UNSORTED_TERMS = 20  # More terms are sorted by importance.
WIDE_REPORT_COLUMN_THRESHOLD = 100
MAX_WIDE_TABLE_ROWS = 30
MAX_REPORT_PATH_LAMBDAS = 40  # This many give a smooth coefficient path.
HTML_SUFFIXES = (".html", ".htm")

_DIAGNOSTIC_CAPTIONS = {
    "predicted": "The closer the points lie to the diagonal, the better the predictions.",
    "errors": "A bend or a fan in the errors shows what the model misses.",
    "calibration": (
        "Grouped by their predictions, they lie on the diagonal if those can be taken at face "
        "value."
    ),
    "roc": "The further the ROC curve rises above the diagonal, the better the rows are ranked.",
    "risk_groups": (
        "They are put in thirds by their predicted risk, and each curve is the share of a group "
        "with no event yet (Kaplan-Meier). The further apart, the better the rows are ranked."
    ),
}


def check_report_suffix(path: str | os.PathLike[str]) -> None:
    """Raise if ``path`` has a suffix other than HTML's. A pipe or a device may have none."""
    suffix = Path(path).suffix
    if suffix and suffix.lower() not in HTML_SUFFIXES:
        raise RidgeError(
            f"report() writes HTML, so path must end in .html or .htm, not {suffix!r}."
        )


class PathContext(NamedTuple):
    """The path that a fit was taken from, and the validation of that path, if there was one."""

    fitted_model: FittedModel
    lambdas: FloatArray
    validation: ValidationResult | None = None


class ImportanceBar(NamedTuple):
    """A term or a column, and its importance."""

    name: str
    importance: float


class EvaluationSet(NamedTuple):
    """Out-of-sample predictions, and the name of their rows in the report."""

    name: str
    predictions: HeldOutPredictions


@dataclass(frozen=True)
class _RedactedDiagnostics(TrainingDiagnostics):
    """Training diagnostics whose residuals are NaN outside the row mask ``is_shown``."""

    is_shown: BoolArray

    def compute_weighted_residuals(self) -> FloatArray:
        return np.where(self.is_shown, super().compute_weighted_residuals(), np.nan)


@dataclass(frozen=True)
class Report:
    """The report of one fit. ``test_predictions`` are those of the user's test rows.

    ``small_cells`` are the cells to omit, or None if there are none or the report is ``sensitive``.
    """

    estimate: Estimate
    path_context: PathContext | None
    display_labels: DisplayLabels
    interval_kind: str
    test_predictions: HeldOutPredictions | None
    sensitive: bool
    small_cells: SmallCells | None

    def as_html(self, title: str | None) -> str:
        sections = [
            *self._render_overview(),
            *self._render_importance_section(),
            *self._render_performance_section(),
            *self._render_coefficient_section(),
            *self._render_penalty_section(),
            *self._render_methods_section(),
        ]
        subtitle = f"Ridge regression, {self.estimate.model_info.family.title}"
        return page.render_document(
            title or f"Predicting {self.display_labels.untransformed_response_label}",
            subtitle,
            sections,
        )

    @property
    def _validation(self) -> ValidationResult | None:
        return self.path_context.validation if self.path_context else None

    @cached_property
    def _redacted_estimate(self) -> Estimate:
        """The estimate from which to take any number about a single term or column."""
        if self.small_cells is None:
            return self.estimate
        return redaction.redact_for_report(self.estimate, self.small_cells)

    @property
    def _is_hidden(self) -> BoolArray:
        """The mask of the omitted coefficients, intercept first."""
        if self.small_cells is None:
            return np.zeros(self.estimate.coefficients.shape[1], dtype=bool)
        return self.small_cells.is_hidden

    @cached_property
    def _hides_all_slopes(self) -> bool:
        """Whether every column that varies is hidden."""
        return bool((self._is_hidden[1:] | (self.estimate.model_info.column_sds == 0)).all())

    @property
    def _hides_all_rows(self) -> bool:
        """Whether plots of the training rows would give coefficients that ``save`` refuses."""
        return bool(self.small_cells and self.small_cells.unsafe_reason) and self._hides_all_slopes

    @cached_property
    def _omitted_terms(self) -> list[Term]:
        """The terms that have no row in the coefficient table."""
        terms = self.estimate.model_info.terms
        term_starts = [term.column_slice.start for term in terms]
        is_omitted = np.logical_and.reduceat(self._is_hidden[1:], term_starts)
        return [terms[i] for i in np.flatnonzero(is_omitted)]

    @property
    def _hidden_row_indices(self) -> IntArray:
        return self.small_cells.row_indices if self.small_cells else np.empty(0, dtype=int)

    def _mark_shown_rows(self, is_eligible: BoolArray) -> BoolArray:
        """Return the mask of the eligible training rows that may be plotted.

        The scores cover every row, and would give a few omitted rows by subtraction. Other rows
        are therefore omitted with them, to make ``MIN_CELL_ROWS``.
        """
        is_shown = is_eligible & (not self._hides_all_rows)
        is_shown[self._hidden_row_indices] = False
        omitted_count = int(is_eligible.sum() - is_shown.sum())
        if is_small(omitted_count):
            candidate_indices = np.random.default_rng(0).permutation(np.flatnonzero(is_shown))
            is_shown[candidate_indices[: MIN_CELL_ROWS - omitted_count]] = False
        return is_shown

    @cached_property
    def _evaluation_sets(self) -> list[EvaluationSet]:
        """The predictions of the test rows and then of the held-out rows, where available."""
        evaluation_sets = (
            [EvaluationSet("test", self.test_predictions)] if self.test_predictions else []
        )
        if self._validation:
            predictions = HeldOutPredictions.from_validation(
                self._validation, self.estimate.selected_lambda.lambda_
            )
            evaluation_sets.append(EvaluationSet("held-out", predictions))
        return evaluation_sets

    @property
    def _is_wide(self) -> bool:
        """Whether the columns outnumber both the rows and ``WIDE_REPORT_COLUMN_THRESHOLD``."""
        model_info = self.estimate.model_info
        return len(model_info.column_sds) > max(model_info.nobs, WIDE_REPORT_COLUMN_THRESHOLD)

    @cached_property
    def _top_term_bars(self) -> list[ImportanceBar]:
        """The most important terms, if there are several, with their importance."""
        terms = self.estimate.model_info.terms
        if not self.estimate.has_term_statistics or len(terms) < 2:
            return []
        statistics = self._redacted_estimate.term_statistics
        top_indices = [
            i
            for i in statistics.importance_order[:MAX_IMPORTANCE_BARS]
            if not np.isnan(statistics.importance_norms[i])
        ]
        if len(top_indices) < 2:
            return []
        names = self.display_labels.format_short_terms([terms[i] for i in top_indices])
        return [
            ImportanceBar(name, statistics.importance_norms[i])
            for name, i in zip(names, top_indices, strict=True)
        ]

    @cached_property
    def _top_column_bars(self) -> list[ImportanceBar]:
        """The most important columns of any matrices, each of which is a single term."""
        model_info = self.estimate.model_info
        importances = np.zeros(len(model_info.column_sds))
        for term in model_info.matrix_terms:
            slopes = self.estimate.coefficients[:, 1:][:, term.column_slice]
            importances[term.column_slice] = (
                np.linalg.norm(slopes, axis=0) * model_info.column_sds[term.column_slice]
            )
        importances[self._is_hidden[1:] | np.isnan(importances)] = 0
        top_indices = [
            j
            for j in np.argsort(-importances, kind="stable")[:MAX_IMPORTANCE_BARS]
            if importances[j]
        ]
        names = self.display_labels.format_column_names() if top_indices else []
        return [ImportanceBar(names[j], importances[j]) for j in top_indices]

    def _render_overview(self) -> Iterator[str]:
        model_info = self.estimate.model_info
        sentences = [narrative.describe_prediction_target(model_info, self.display_labels)]
        key_metrics = [KeyMetric("Rows", f"{model_info.nobs:,}", "used in fitting")]
        if model_info.event_count:
            key_metrics.append(
                KeyMetric("Events", f"{model_info.event_count:,}", "among those rows")
            )
        if self._evaluation_sets:
            evaluation_name, predictions = self._evaluation_sets[0]
            scores = predictions.select_primary_scores()
            evaluation_phrase = "On rows that it had not seen"
            if evaluation_name == "test":
                evaluation_phrase = f"On {format_count(len(predictions.weights), 'test row')}"
            if scores[0].output_index is not None:
                evaluation_phrase += (
                    f", for {self.display_labels.format_name(model_info.output_labels[0])}"
                )
            sentences.append(narrative.describe_performance(model_info, scores, evaluation_phrase))
            key_metrics += [self._build_key_metric(score, evaluation_name) for score in scores]
        elif model_info.family.has_risk_sets:
            sentences.append("No rows were held out, so how well it predicts is not known.")
        else:
            explained_percentage = f"{self.estimate.deviance_ratio:z.0%}"
            sentences.append(
                f"It explains {explained_percentage} of the variation in those rows. None were "
                "held out, so expect less on new ones."
            )
            key_metrics.append(
                KeyMetric("Variation explained", explained_percentage, "in the rows fitted")
            )

        top_names = [bar.name for bar in self._top_term_bars or self._top_column_bars][
            :MAX_OVERVIEW_TERMS
        ]
        if (
            self._evaluation_sets
            and not self._evaluation_sets[0].predictions.is_better_than_baseline
        ):
            sentences.append("That is no better than the baseline, so read nothing into its terms.")
        elif len(top_names) > 1:
            sentences.append(narrative.describe_top_variables(top_names, is_wide=self._is_wide))
            if (
                self._top_term_bars
                and np.isnan(self._redacted_estimate.term_statistics.importance_norms).any()
            ):
                sentences.append("The terms that this report omits may matter more.")
        yield page.render_lead_paragraph(" ".join(sentences))
        yield page.render_key_metrics(key_metrics)
        if self.small_cells:
            hidden_count = int(self._is_hidden.sum()) * len(model_info.output_labels)
            note_sentences = [
                narrative.describe_small_cells(
                    self.small_cells.cell_count, hidden_count, self._hides_all_rows
                ),
                narrative.describe_omitted_terms(
                    model_info, self.display_labels, self._omitted_terms
                ),
                "A report written with sensitive=True shows everything.",
            ]
            yield page.render_note(" ".join(filter(None, note_sentences)))

    def _build_key_metric(self, score: MetricScore, evaluation_name: str) -> KeyMetric:
        metric = score.metric
        caption = f"on {evaluation_name} rows"
        if metric.comparison_template and np.isfinite(score.baseline_score):
            caption = f"baseline {narrative.format_metric_value(metric, score.baseline_score)}"
        if self.estimate.model_info.has_log_response and not metric.is_fraction:
            caption = f"on the log scale; {caption}"
        return KeyMetric(
            capitalize_first_letter(metric.title),
            narrative.format_metric_value(metric, score.model_score),
            caption,
        )

    def _render_importance_section(self) -> Iterator[str]:
        fragments = [
            *self._render_importance_bars(),
            *(self._render_column_figure() if self._is_wide else self._render_effect_figure()),
        ]
        if fragments:
            yield page.render_heading("What matters most")
            yield from fragments

    def _render_importance_bars(self) -> Iterator[str]:
        model_info = self.estimate.model_info
        for bars, unit_name, total_count in (
            (self._top_term_bars, "term", len(model_info.terms)),
            (
                self._top_column_bars,
                "column",
                sum(term.column_count for term in model_info.matrix_terms),
            ),
        ):
            if not bars:
                continue
            paragraph = (
                f"Each bar shows how far one {unit_name} moves the predictions across "
                "the data: the standard deviation of its part of "
                f"{self.display_labels.linear_predictor_label}."
            )
            if len(bars) < total_count:
                paragraph += (
                    f" These are the {len(bars)} largest of {total_count:,}"
                    if len(bars) > 1
                    else f" This is the largest of {total_count:,}"
                )
                paragraph += ", apart from small cells." if self.small_cells else "."
            names = [bar.name for bar in bars]
            importances = [bar.importance for bar in bars]
            yield page.render_paragraph(paragraph)
            yield page.render_bar_chart(
                names,
                importances,
                [typeset_exponent(format_significant(importance, 3)) for importance in importances],
            )
            yield page.render_note(
                "Variables that move together share their importance. None of this shows cause."
            )

    def _render_column_figure(self) -> Iterator[str]:
        if self._hides_all_slopes:
            return
        panels = panel_builders.build_column_order_panels(
            self._redacted_estimate, self.display_labels
        )
        caption = "Every coefficient, per standard deviation of its column, in the data's order."
        yield _render_limited_figure(panels, caption, MAX_LARGE_PANELS_PER_FIGURE)

    def _render_effect_figure(self) -> Iterator[str]:
        if not self.estimate.has_term_statistics:
            return
        interval = "credible" if self.interval_kind == "bayes" else None
        estimate = self._redacted_estimate
        try:
            panels = effect_panels.build_effect_panels(
                estimate,
                self.display_labels,
                self._select_effect_variables(),
                interval,
                self.sensitive,
            )
        except RidgeError:  # For example, a function's text argument differs in every row.
            yield page.render_note(
                "No effects are drawn, since the formula cannot use typical values."
            )
            return
        if panels:
            caption = "How the prediction changes with each leading variable, over its usual range."
            reference_description = effect_panels.describe_reference_values(
                estimate, self.display_labels, self.sensitive
            )
            yield _render_limited_figure(panels, f"{caption} {reference_description}")

    def _select_effect_variables(self) -> list[str] | None:
        """Return the variables whose effects show no small cell, or None for the default."""
        model_info = self.estimate.model_info
        excluded_names = self.small_cells and redaction.list_undrawable_variables(
            model_info, self.small_cells
        )
        if not excluded_names:
            return None
        panels_per_variable = (
            1 if model_info.family.is_classifier else len(model_info.output_labels)
        )
        variable_count = max(effect_panels.DEFAULT_EFFECT_PANEL_COUNT // panels_per_variable, 1)
        ranked_names = rank_variables(self._redacted_estimate, variable_count + len(excluded_names))
        return [name for name in ranked_names if name not in excluded_names][:variable_count]

    def _render_performance_section(self) -> Iterator[str]:
        model_info = self.estimate.model_info
        if not self._evaluation_sets:
            yield from self._render_residual_section()
            return
        yield page.render_heading("How well it predicts")
        sentences = []
        if self.test_predictions:
            sentences.append("The test rows had no part in fitting the model.")
        if self._validation:
            sentences.append(
                "Each held-out row was predicted by a fit that did not see it, in "
                f"{self._validation.description}."
            )
            if self.estimate.selected_lambda.rule:
                sentences.append(
                    "The same rows chose the penalty, so their figures are slightly optimistic."
                )
        sentences.append(f"The baseline is {narrative.describe_baseline(model_info)}.")
        if model_info.has_log_response:
            sentences.append(f"The errors are those of {self.display_labels.response_label}.")
        yield page.render_paragraph(" ".join(sentences))
        yield self._build_metric_table().as_html()
        if model_info.family.has_risk_sets and self._validation:
            yield page.render_note(
                "The mean deviance compares the rows scored only with each other. The added "
                "deviance of a validation curve also counts what they add to the risk sets of the "
                "training rows, and so is larger. Compare each only with its own kind."
            )

        evaluation_name, predictions = self._evaluation_sets[0]
        has_hidden_rows = self._hides_all_rows or len(self._hidden_row_indices)
        if self._validation and not self.test_predictions and has_hidden_rows:
            predictions = self._drop_hidden_rows(predictions, self._validation)
            if len(predictions.weights) < MIN_CELL_ROWS:
                return
        if (
            model_info.family.is_classifier
            and 1 < len(model_info.output_labels) <= MAX_PANELS_PER_FIGURE
        ):
            yield self._build_confusion_table(predictions).as_html()
        if plot_kinds := model_info.family.diagnostic_plots:
            panels_by_kind = [
                panel_builders.build_held_out_panels(
                    model_info, self.display_labels, predictions, plot_kind
                )
                for plot_kind in plot_kinds
            ]
            panels = [
                panel
                for output_panels in zip(*panels_by_kind, strict=True)
                for panel in output_panels
            ]
            captions = " ".join(_DIAGNOSTIC_CAPTIONS[plot_kind] for plot_kind in plot_kinds)
            yield _render_limited_figure(panels, f"The {evaluation_name} rows. {captions}")

    def _drop_hidden_rows(
        self, predictions: HeldOutPredictions, validation: ValidationResult
    ) -> HeldOutPredictions:
        """Drop small cells' rows from ``predictions``, which has only the scored rows."""
        _, weights = validation.get_responses()
        is_scored = weights > 0
        if is_scored.sum() > len(predictions.weights):  # Some rows were never held out.
            eta = validation.predict_held_out(
                np.array([self.estimate.selected_lambda.lambda_]), common_scale=True
            )[0]
            is_scored &= ~np.isnan(eta).any(axis=(0, 1))
        is_shown = self._mark_shown_rows(is_scored)[is_scored]
        return replace(
            predictions,
            y=predictions.y[..., is_shown],
            weights=predictions.weights[is_shown],
            eta=predictions.eta[..., is_shown],
            baseline_eta=predictions.baseline_eta[..., is_shown],
        )

    def _build_metric_table(self) -> TextTable:
        model_info = self.estimate.model_info
        columns = [
            TableColumn(heading, capitalize_first_letter(f"{evaluation_name} rows"))
            for evaluation_name, _ in self._evaluation_sets
            for heading in ("Model", "Baseline")
        ]
        rows = []
        previous_output_index = None
        for scores in zip(
            *(predictions.metric_scores for _, predictions in self._evaluation_sets), strict=True
        ):
            metric = scores[0].metric
            output_index = scores[0].output_index
            if output_index != previous_output_index and output_index is not None:
                rows.append(
                    TableRow(
                        self.display_labels.format_name(model_info.output_labels[output_index]),
                        is_section_header=True,
                    )
                )
            previous_output_index = output_index
            score_values = [
                score_value
                for score in scores
                for score_value in (score.model_score, score.baseline_score)
            ]
            cells = [
                narrative.format_metric_value(metric, score_value) for score_value in score_values
            ]
            if any(cells):
                rows.append(
                    TableRow(
                        f"{capitalize_first_letter(metric.title)} ({metric.direction_hint})",
                        cells,
                    )
                )
        return TextTable(columns, rows)

    def _build_confusion_table(self, predictions: HeldOutPredictions) -> TextTable:
        class_labels = [
            self.display_labels.format_name(label)
            for label in self.estimate.model_info.output_labels
        ]
        cells = np.vectorize(format_number, otypes=[object])(predictions.compute_confusion_matrix())
        if not self.sensitive:
            row_counts = replace(
                predictions, weights=np.ones(len(predictions.weights))
            ).compute_confusion_matrix()
            # A count of a large class discloses nothing, but a sum of a few weights does.
            is_hidden = is_small(row_counts.sum(axis=1, keepdims=True)) | (
                is_small(row_counts) & (predictions.weights != 1).any()
            )
            cells[is_hidden] = f"under {MIN_CELL_ROWS} rows"
        rows = [
            TableRow(class_label, row)
            for class_label, row in zip(class_labels, cells.tolist(), strict=True)
        ]
        return TextTable(
            [TableColumn(class_label, "Predicted class") for class_label in class_labels],
            rows,
            "True class",
        )

    def _render_residual_section(self) -> Iterator[str]:
        """Render the training residuals, except for classifiers and Cox models."""
        family = self.estimate.model_info.family
        has_training_rows = self.path_context and self.path_context.fitted_model.is_supported(
            Feature.FITTED_ROWS
        )
        if has_training_rows and not (family.is_classifier or family.has_risk_sets):
            source = TrainingDiagnostics.from_estimate(self.estimate).source
            is_shown = self._mark_shown_rows(source.model_data.weights > 0)
            if not is_shown.any():
                return
            yield page.render_heading("What it misses")
            diagnostics = _RedactedDiagnostics(self.estimate, source, is_shown)
            panels = panel_builders.build_residual_panels(diagnostics, self.display_labels)
            yield _render_limited_figure(
                panels, f"Residuals of the rows fitted. {_DIAGNOSTIC_CAPTIONS['errors']}"
            )

    def _render_coefficient_section(self) -> Iterator[str]:
        if self._hides_all_rows:
            return
        estimate, model_info, display_labels = (
            self._redacted_estimate,
            self.estimate.model_info,
            self.display_labels,
        )
        ratio_name = model_info.family.ratio_name if len(model_info.output_labels) == 1 else None
        effect_description = (
            f"the {ratio_name}"
            if ratio_name
            else f"the change in {display_labels.linear_predictor_label}"
        )
        paragraph = (
            f"Each is {effect_description} for one more unit of a variable, or for a level "
            "against its reference, with the others unchanged."
        )
        if _has_factor_without_reference(model_info):
            paragraph += " A factor that shows no reference is coded in another way."
        if estimate.selected_lambda.lambda_:
            paragraph += " The ridge fit shrinks them on purpose, since that predicts better."
            if self.interval_kind == "unpenalized" and estimate.unpenalized.has_intervals:
                paragraph += " Intervals and p-values come from the same model without shrinkage."
        term_order = None
        if estimate.has_term_statistics and len(model_info.terms) > MAX_UNSORTED_TERMS:
            term_order = estimate.term_statistics.importance_order
            paragraph += " The most important terms come first."
        yield page.render_heading("Coefficients")
        yield page.render_paragraph(paragraph)

        collapsible_row_count = (len(model_info.coefficient_names) - len(model_info.terms)) * len(
            model_info.output_labels
        )
        max_rows = MAX_TABLE_TERM_ROWS + min(collapsible_row_count, MAX_TABLE_LEVEL_ROWS)
        if self._is_wide:
            max_rows = MAX_WIDE_TABLE_ROWS * len(model_info.output_labels)
        style = coefficient_table.TableStyle(
            display_labels,
            self.interval_kind,
            exponentiate=bool(ratio_name),
            is_publication=True,
            is_collapsible=not self._is_wide,  # A wide model's table is already short.
            term_order=term_order,
            is_hidden=self._is_hidden,
        )
        displayed_count, coefficient_count = coefficient_table.count_displayed_coefficients(
            model_info, style, max_rows
        )
        if displayed_count < coefficient_count:
            yield page.render_note(
                f"The table has the {displayed_count:,} largest of {coefficient_count:,} "
                "coefficients, judged per standard deviation of their columns."
            )
        if coefficient_count:
            yield coefficient_table.build_coefficient_table(estimate, style, max_rows).as_html()
        yield from map(
            page.render_note, summary_builders.get_interval_notes(estimate, self.interval_kind)
        )

    def _render_penalty_section(self) -> Iterator[str]:
        selected_lambda = self.estimate.selected_lambda
        if self.path_context is None or np.count_nonzero(self.path_context.lambdas) < 2:
            return
        fitted_model, lambdas, validation = self.path_context
        lambda_text = typeset_exponent(format_number(selected_lambda.lambda_))
        yield page.render_heading("The penalty")
        yield page.render_paragraph(
            "The penalty λ pulls the coefficients towards zero. Too little follows the noise, and "
            f"too much misses the signal. Here λ = {lambda_text}, at the dashed line."
        )
        yield from map(page.render_note, summary_builders.get_boundary_notes(selected_lambda, "It"))
        if not self._hides_all_slopes:
            panels = self._build_path_panels(
                fitted_model, lambdas[select_evenly_spaced(len(lambdas), MAX_REPORT_PATH_LAMBDAS)]
            )
            caption = "Each coefficient, per standard deviation of its column, as λ grows."
            yield _render_limited_figure(panels, caption, MAX_LARGE_PANELS_PER_FIGURE)
        if validation:
            measure_title = validation.measure.title
            validation_panel = panel_builders.build_validation_panel(
                validation, {"λ": selected_lambda.lambda_}, show_df=False
            )
            yield _render_limited_figure(
                [validation_panel],
                f"The held-out {measure_title}, with one standard error on either side.",
            )

    def _build_path_panels(self, fitted_model: FittedModel, lambdas: FloatArray) -> list[Panel]:
        """Build the coefficient path panels. A hidden column has the scale 0 and no label."""
        is_hidden = self._is_hidden[1:]
        sd = np.where(is_hidden, 0, fitted_model.model_info.column_sds)
        final_coefficients = (
            fitted_model.compute_coefficients(path_plots.select_positive_lambdas(lambdas))[
                -1, :, 1:
            ]
            * sd
        )
        labeled_indices = path_plots.select_largest_curves(
            final_coefficients, path_plots.MAX_COMPACT_CURVE_LABELS
        )
        return panel_builders.build_path_panels(
            replace(fitted_model, model_info=replace(fitted_model.model_info, column_sds=sd)),
            lambdas,
            self.display_labels,
            label=[column_index for column_index in labeled_indices if not is_hidden[column_index]],
            marked_lambda=self.estimate.selected_lambda.lambda_,
        )

    def _render_methods_section(self) -> Iterator[str]:
        yield page.render_heading("Methods")
        yield page.render_paragraph(
            narrative.describe_methods(self.estimate, self.display_labels, self.interval_kind)
        )
        yield render_fields_html(
            summary_builders.build_model_fields(self.estimate.model_info, self.display_labels)
        )


def _has_factor_without_reference(model_info: ModelInfo) -> bool:
    layout = model_info.schema.layout
    components = [term.components[0] for term in model_info.terms if len(term.components) == 1]
    return any(
        layout.variables[component.text].is_factor and layout.get_reference_level(component) is None
        for component in components
    )


def _render_limited_figure(
    panels: list[Panel], caption: str, max_panels: int = MAX_PANELS_PER_FIGURE
) -> str:
    if len(panels) > max_panels:
        caption += f" These are the first {max_panels} of {len(panels):,} panels."
    return page.render_figure(panels[:max_panels], caption)
