"""The report's sentences, which describe a fit to a non-specialist reader."""

from __future__ import annotations

import math
import platform
from importlib.metadata import version

import numpy as np

from ridgeformula.design.layout import Term
from ridgeformula.inference.assessment import MetricScore
from ridgeformula.inference.estimate import Estimate
from ridgeformula.metrics.assessment_metrics import AssessmentMetric
from ridgeformula.model.model_info import MIN_CELL_ROWS, ModelInfo
from ridgeformula.selection.selected_lambda import USER_LAMBDA_DESCRIPTION, SelectedLambda
from ridgeformula.text import summary_builders
from ridgeformula.text.display_labels import DisplayLabels, capitalize_first_letter, join_words
from ridgeformula.text.number_format import (
    format_count,
    format_number,
    format_significant,
    typeset_exponent,
)

# Above this log error, the upward and downward errors are very different percentages.
PERCENT_FORMAT_MAX_LOG_ERROR = 0.5
MAX_NAMED_TERMS = 12
CITED_LIBRARIES = ("formulaic", "NumPy", "SciPy", "pandas")


def describe_prediction_target(model_info: ModelInfo, display_labels: DisplayLabels) -> str:
    target_description = (
        f"the probability of {display_labels.event_label}"
        if display_labels.event_label
        else display_labels.untransformed_response_label
    )
    if len(model_info.output_labels) > 1 and model_info.family.is_classifier:
        target_description = f"{target_description} ({len(model_info.output_labels):,} classes)"
    column_counts = {name: 1 for term in model_info.terms for name in term.source_columns}
    column_counts |= {term.source_columns[0]: term.column_count for term in model_info.matrix_terms}
    variable_count_text = format_count(sum(column_counts.values()), "variable")
    row_count_text = format_count(model_info.nobs, "row")
    description = (
        f"This model predicts {target_description} from {variable_count_text}. It was fitted to "
        f"{row_count_text}"
    )
    if model_info.event_count:
        description += f" with {format_count(model_info.event_count, 'event')}"
    if model_info.n_dropped:
        missing_columns_text = summary_builders.describe_missing_columns(
            model_info.schema.dropped_by_column, display_labels
        )
        description += (
            f", after leaving out {model_info.n_dropped:,} with missing "
            f"values{missing_columns_text}"
        )
    return description + "."


def describe_baseline(model_info: ModelInfo) -> str:
    """Describe the baseline model against which scores are compared."""
    if model_info.schema.formula.offsets:
        return "a model with only the offset"
    return "a model with no predictors"


def format_metric_value(metric: AssessmentMetric, score: float) -> str:
    """Format ``score`` as a percentage, or to three significant digits."""
    if metric.is_fraction and math.isfinite(score):
        return f"{score:z.1%}"
    return typeset_exponent(format_significant(score, 3))


def describe_performance(
    model_info: ModelInfo, scores: list[MetricScore], evaluation_phrase: str
) -> str:
    """Describe the first two ``scores``. ``evaluation_phrase`` names the rows that were scored."""
    clauses = []
    baseline_description = describe_baseline(model_info)
    for metric, _, score, baseline_score in scores[:2]:
        clause = metric.sentence_template + (
            metric.comparison_template if math.isfinite(baseline_score) else ""
        )
        formatted_scores = {
            "model": format_metric_value(metric, score),
            "baseline": format_metric_value(metric, baseline_score),
        }
        if metric.name == "rmse" and model_info.has_log_response:
            clause = "its typical error is {model}" + metric.comparison_template
            formatted_scores = {
                "model": _format_log_error(score),
                "baseline": _format_log_error(baseline_score),
            }
        clauses.append(clause.format(against=baseline_description, value=score, **formatted_scores))
        if "{against}" in clause:
            baseline_description = "that baseline"
    sentences = [
        f"{evaluation_phrase}, {clauses[0]}.",
        *(f"{capitalize_first_letter(clause)}." for clause in clauses[1:]),
    ]
    return " ".join(sentences)


def _format_log_error(log_error: float) -> str:
    if log_error < PERCENT_FORMAT_MAX_LOG_ERROR:
        return f"about {math.expm1(log_error):.0%}"
    return f"a factor of {format_number(float(np.exp(log_error)), 2)}"


def describe_top_variables(variable_names: list[str], is_wide: bool) -> str:
    if is_wide:
        return (
            "It draws a little on each of very many variables, and most on "
            f"{join_words(variable_names)}."
        )
    return (
        f"What matters most is {variable_names[0]}, followed by {join_words(variable_names[1:])}."
    )


def describe_small_cells(cell_count: int, coefficient_count: int, hides_all_rows: bool) -> str:
    """Return the sentences that state what a default report omits."""
    omitted_rows = (
        "all the rows fitted" if hides_all_rows else "their rows and at most a few others"
    )
    return (
        f"To protect individuals, this report leaves out {format_count(cell_count, 'small cell')}: "
        "levels, combinations of levels, columns or classes of the response with fewer than "
        f"{MIN_CELL_ROWS} rows. It omits their effects and "
        f"{format_count(coefficient_count, 'coefficient')} that would reveal them, and the plots "
        f"omit {omitted_rows}. The model and its scores use every row."
    )


def describe_omitted_terms(
    model_info: ModelInfo, display_labels: DisplayLabels, terms: list[Term]
) -> str:
    """Return a sentence that lists the omitted ``terms``, or "" if there are none.

    A numeric column that the formula's dot stands for is only counted, since its name may be
    that of a small cell, such as a rare word.
    """
    if not terms:
        return ""
    dot_columns = set(model_info.schema.formula.dot_columns or ())
    named_terms = [
        term for term in terms if term.components or term.source_columns[0] not in dot_columns
    ]
    term_labels = [display_labels.format_term(term) for term in named_terms[:MAX_NAMED_TERMS]]
    if unnamed_count := len(terms) - len(term_labels):
        term_labels.append(format_count(unnamed_count, "unnamed term"))
    return f"No coefficient is shown for {join_words(term_labels)}."


def _describe_lambda_selection(selected_lambda: SelectedLambda) -> str:
    if selected_lambda.rule == "lambda.min":
        return f"the one that did best {selected_lambda.description}"
    if selected_lambda.rule == "lambda.1se":
        return f"the largest within one standard error of the best {selected_lambda.description}"
    if selected_lambda.rule:
        return f"chosen {selected_lambda.description}"
    return (
        "set in advance"
        if selected_lambda.description == USER_LAMBDA_DESCRIPTION
        else selected_lambda.description
    )


def describe_methods(estimate: Estimate, display_labels: DisplayLabels, interval_kind: str) -> str:
    model_info, selected_lambda = estimate.model_info, estimate.selected_lambda
    method_name = "weighted ridge regression" if model_info.is_weighted else "ridge regression"
    intercept_description = (
        "an unpenalised intercept" if model_info.has_intercept else "no intercept"
    )
    if model_info.event_count:
        strata = model_info.schema.formula.strata
        strata_clause = (
            f" for each level of {display_labels.format_expression(strata)}" if strata else ""
        )
        intercept_description = f"an unspecified baseline hazard{strata_clause}"
    lambda_text = summary_builders.format_lambda_conventions(
        model_info, selected_lambda.lambda_, use_superscripts=True
    )
    penalty_sentence = (
        f"The penalty was {_describe_lambda_selection(selected_lambda)}: λ = {lambda_text}"
    )
    if estimate.has_inference:
        penalty_sentence += (
            f", which leaves {format_number(estimate.inference.df, 3)} effective degrees of freedom"
        )
    sentences = [
        f"We modelled {display_labels.response_label} by {method_name} "
        f"({model_info.family.title}), on "
        f"{format_count(model_info.nobs, 'row')}",
        f"The design had {format_count(len(model_info.column_sds), 'column')} "
        f"({summary_builders.describe_penalty(model_info)}) and {intercept_description}",
    ]
    if imputed_counts := model_info.schema.imputed_by_column:
        sentences.append(
            f"Missing values ({sum(imputed_counts.values()):,}, in "
            f"{format_count(len(imputed_counts), 'variable')}) "
            "were filled in: numbers with their mean, and categories with a level of their own"
        )
    sentences.append(penalty_sentence)
    if (
        interval_kind == "unpenalized"
        and selected_lambda.lambda_
        and estimate.unpenalized.has_intervals
    ):
        sentences.append(
            "Confidence intervals and p-values are from the same model without the penalty, since "
            "shrinkage would bias them"
        )
    library_versions = ", ".join(
        f"{library_name} {version(library_name)}" for library_name in CITED_LIBRARIES
    )
    sentences.append(
        f"The analysis used ridgeformula {version('ridgeformula')} on Python "
        f"{platform.python_version()} ({library_versions})"
    )
    return ". ".join(sentences) + "."
