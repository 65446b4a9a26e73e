"""Redaction of small cells' statistics from default saved files and reports.

The covariance yields XᵀX, and with the coefficients Xᵀy. For a level that has one row, its row of
XᵀX is that person's predictors, and its entry of Xᵀy their response. A small cell's mean, standard
deviation, standard errors and unpenalised estimate are each one more equation in those same
values. A baseline hazard lists the times of people's events.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.design.layout import Term
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.values import Factor
from ridgeformula.inference.covariance import CoefficientInference
from ridgeformula.inference.estimate import Estimate, FittedEstimate, SavedEstimate, SavedTermData
from ridgeformula.inference.reference_grid import ReferenceGrid
from ridgeformula.inference.term_statistics import TermStatistics
from ridgeformula.inference.unpenalized import UnpenalizedFit
from ridgeformula.inference.wald import WaldTest
from ridgeformula.model.model_info import MIN_CELL_ROWS, ModelInfo
from ridgeformula.persistence.cell_groupings import (
    has_small_level,
    is_factor_term,
    is_main_factor,
    list_factors,
)
from ridgeformula.persistence.cell_scan import is_small
from ridgeformula.persistence.small_cells import SmallCells


def prepare_for_saving(
    estimate: Estimate, small_cells: SmallCells, sensitive: bool
) -> SavedEstimate:
    """Return the estimate to save, redacted unless ``sensitive``. Raise if that is not enough."""
    if small_cells.unsafe_reason and not sensitive:
        raise RidgeError(
            f"A saved file would disclose the values of a cell of fewer than {MIN_CELL_ROWS} rows: "
            f"{small_cells.unsafe_reason}. Merge the rare levels or drop the rare columns, or "
            "write save(path, sensitive=True) and keep the file as safe as the data."
        )
    if sensitive:
        hazard = estimate.baseline_hazard if estimate.model_info.event_count else None
        return replace(_to_saved_estimate(estimate), saved_hazard=hazard)
    saved_estimate = _redact_statistics(estimate, small_cells)
    inference, unpenalized_fit = saved_estimate.saved_inference, saved_estimate.unpenalized
    notes = unpenalized_fit.notes
    if not np.isnan(estimate.unpenalized.wald_test.std_errors[:, small_cells.is_hidden]).all():
        note = f"The saved file omits the intervals of cells of fewer than {MIN_CELL_ROWS} rows."
        notes = [*notes, note]
    model_info, term_data = saved_estimate.model_info, saved_estimate.saved_terms
    if not small_cells.is_redacted:
        risk_reference = _redact_risk_reference(estimate, small_cells)
        model_info = replace(_redact_level_weights(saved_estimate), risk_reference=risk_reference)
    if term_data:
        term_data = replace(term_data, reference_grid=term_data.reference_grid.redact_values())
    return replace(
        saved_estimate,
        saved_terms=term_data,
        model_info=model_info,
        saved_inference=inference and replace(inference, factored_covariance=None),
        saved_unpenalized=UnpenalizedFit(unpenalized_fit.wald_test, notes),
    )


def redact_for_report(estimate: Estimate, small_cells: SmallCells) -> SavedEstimate:
    """Return the estimate without small cells' statistics, and with small levels as unseen.

    Effects omit unseen levels. The ridge coefficients are intact, since effects need them.
    """
    redacted_estimate = _redact_statistics(estimate, small_cells)
    variables: dict[str, VariableInfo] = {
        variable_text: _RedactedFactor(
            variable.kind,
            variable.suffixes,
            variable.levels,
            variable.level_counts,
            variable.level_weights,
            variable.requested_contrast,
        )
        for variable_text, variable in estimate.model_info.schema.variables.items()
        if is_small(variable.level_counts).any()
    }
    return replace(
        redacted_estimate, model_info=_replace_variables(redacted_estimate.model_info, variables)
    )


def list_undrawable_variables(model_info: ModelInfo, small_cells: SmallCells) -> set[str]:
    """Return the data columns whose effects would show a small cell other than a level."""
    excluded_names: set[str] = set()
    for _, term in _list_affected_terms(model_info, small_cells):
        factors = list_factors(model_info, term)
        is_small_level = len(factors) == 1 and has_small_level(model_info, factors[0])
        if not is_small_level or _is_withheld(term, small_cells):
            excluded_names.update(term.source_columns)
    # A panel may have a curve for each value of a variable that it interacts with.
    interactions = [
        term for term in model_info.schema.layout.encoded_terms if len(term.components) > 1
    ]
    return excluded_names.union(
        *(term.source_columns for term in interactions if excluded_names & {*term.source_columns})
    )


@dataclass(frozen=True)
class _RedactedFactor(VariableInfo):
    """A factor whose small levels get the code of an unseen level."""

    def compute_codes(self, factor: Factor) -> IntArray:
        codes = super().compute_codes(factor)
        return np.where(is_small([*self.level_counts, 0])[codes], len(self.levels), codes)


def _to_saved_estimate(estimate: Estimate) -> SavedEstimate:
    term_data = None
    if estimate.has_term_statistics:
        term_data = SavedTermData(
            estimate.term_statistics, estimate.reference_grid, estimate.baseline_intercepts
        )
    return SavedEstimate(
        model_info=estimate.model_info,
        selected_lambda=estimate.selected_lambda,
        coefficients=estimate.coefficients,
        deviance=estimate.deviance,
        saved_inference=estimate.inference if estimate.has_inference else None,
        saved_unpenalized=estimate.unpenalized,
        saved_terms=term_data,
        saved_hazard=None,
    )


def _redact_statistics(estimate: Estimate, small_cells: SmallCells) -> SavedEstimate:
    """Set small cells' standard errors, unpenalised estimates and column summaries to NaN."""
    saved_estimate = _to_saved_estimate(estimate)
    if small_cells.is_redacted or not small_cells.cell_count:
        return saved_estimate
    model_info = saved_estimate.model_info
    # Least squares passes through the means, so its intercept gives a hidden slope by subtraction.
    is_hidden = np.append(True, small_cells.is_hidden[1:])
    inference, wald_test = saved_estimate.saved_inference, saved_estimate.unpenalized.wald_test
    estimates, std_errors = np.where(is_hidden, np.nan, [wald_test.estimates, wald_test.std_errors])
    center, sd = np.where(is_hidden[1:], np.nan, [model_info.column_centers, model_info.column_sds])
    term_data = saved_estimate.saved_terms
    return replace(
        saved_estimate,
        model_info=replace(model_info, column_centers=center, column_sds=sd),
        saved_inference=inference and _redact_errors(inference, is_hidden),
        saved_unpenalized=replace(
            saved_estimate.unpenalized,
            wald_test=WaldTest(estimates, std_errors, wald_test.df),
            notes=_redact_notes(estimate, small_cells),
        ),
        saved_terms=term_data and _redact_terms(term_data, estimate, small_cells),
    )


def _redact_notes(estimate: Estimate, small_cells: SmallCells) -> list[str]:
    """Return the unpenalised fit's notes, with a neutral one for any that names a hidden column.

    A note that a column separates the responses gives the responses of that column's rows.
    """
    column_names = estimate.model_info.schema.column_names
    quoted_names = [
        format_values([column_names[j]]) for j in np.flatnonzero(small_cells.is_hidden[1:])
    ]
    return [
        "There are no intervals or p-values: the unpenalised fit is not available."
        if any(quoted_name in note for quoted_name in quoted_names)
        else note
        for note in estimate.unpenalized.notes
    ]


def _redact_risk_reference(estimate: Estimate, small_cells: SmallCells) -> FloatArray | None:
    """Return a Cox model's reference row, without the column means that the file omits.

    Relative risks depend only on slopes · reference. Where the file discloses a term's part of that
    product anyway, the substitute preserves it, by a correction along the term's slopes.
    """
    model_info = estimate.model_info
    if model_info.risk_reference is None:
        return None
    risk_reference = model_info.risk_reference.copy()
    weighted_terms = _list_weighted_small_factors(model_info)
    for term_index, term in _list_affected_terms(model_info, small_cells):
        column_slice = term.column_slice
        is_hidden = small_cells.is_hidden[1:][column_slice] | (term in weighted_terms)
        disclosed_contribution = np.nan
        if term in weighted_terms:
            level_weights = model_info.schema.variables[term.components[0].text].level_weights
            level_effects = _compute_level_effects(estimate, term)[:, 0]
            disclosed_contribution = float(np.average(level_effects, weights=level_weights))
        elif is_main_factor(model_info, term):
            continue  # The column means follow from the saved level weights.
        elif is_factor_term(model_info, term):
            disclosed_contribution = estimate.term_statistics.centers[term_index, 0]

        slopes, means = estimate.coefficients[0, 1:][column_slice], risk_reference[column_slice]
        substitutes = np.where(is_hidden & (means != 0), small_cells.modes[column_slice], means)
        if slopes.any() and math.isclose(slopes @ means, disclosed_contribution):
            substitutes += slopes * (slopes @ (means - substitutes)) / (slopes @ slopes)
        risk_reference[column_slice] = substitutes
    return risk_reference


def _is_withheld(term: Term, small_cells: SmallCells) -> bool:
    """Return whether ``term`` is hidden in a model that ``save`` refuses.

    Even the effects of its large levels would then give a small cell's values by subtraction.
    """
    return bool(small_cells.unsafe_reason and small_cells.is_hidden[1:][term.column_slice].all())


def _redact_errors(inference: CoefficientInference, is_hidden: BoolArray) -> CoefficientInference:
    std_errors = {
        kind: np.where(is_hidden, np.nan, kind_std_errors)
        for kind, kind_std_errors in inference.std_errors.items()
    }
    return replace(inference, std_errors=std_errors)


def _list_affected_terms(model_info: ModelInfo, small_cells: SmallCells) -> list[tuple[int, Term]]:
    """Return the (index, term) pairs of the terms that have a hidden column."""
    term_starts = [term.column_slice.start for term in model_info.terms]
    is_affected = np.logical_or.reduceat(small_cells.is_hidden[1:], term_starts)
    return [
        (term_index, model_info.terms[term_index])
        for term_index in np.flatnonzero(is_affected).tolist()
    ]


def _redact_terms(
    term_data: SavedTermData, estimate: Estimate, small_cells: SmallCells
) -> SavedTermData:
    """Remove small cells' contributions from the term statistics and the baseline intercepts.

    A factor's centre follows from its counts and coefficients, and is kept.
    """
    model_info, slopes = estimate.model_info, estimate.coefficients[:, 1:]
    is_hidden = small_cells.is_hidden[1:]
    importance, term_centers = (
        term_data.statistics.importance.copy(),
        term_data.statistics.centers.copy(),
    )
    baseline_intercepts = term_data.baseline_intercepts.copy()
    disclosed_center = np.where(
        is_hidden, small_cells.modes * (model_info.column_centers != 0), model_info.column_centers
    )
    partly_hidden_indices = []
    for term_index, term in _list_affected_terms(model_info, small_cells):
        column_slice = term.column_slice
        if _is_withheld(term, small_cells):
            importance[term_index] = np.nan
        elif is_main_factor(model_info, term) and has_small_level(model_info, term.components[0]):
            importance[term_index] = _compute_large_level_importance(estimate, term)
        else:
            importance[term_index] = np.nan
            if not is_hidden[column_slice].all():
                partly_hidden_indices.append(term_index)
        if not is_factor_term(model_info, term):
            term_centers[term_index] = slopes[:, column_slice] @ disclosed_center[column_slice]
            if model_info.has_intercept and model_info.family.is_least_squares:
                # The baseline is intercept + slopes · centre, which would give the hidden means.
                baseline_intercepts -= slopes[:, column_slice] @ (
                    model_info.column_centers[column_slice] - disclosed_center[column_slice]
                )
    if partly_hidden_indices and isinstance(estimate, FittedEstimate):
        visible_coefficients = np.where(small_cells.is_hidden, 0, estimate.coefficients)
        statistics = TermStatistics.from_fitted_model(estimate.fitted_model, visible_coefficients)
        importance[partly_hidden_indices] = statistics.importance[partly_hidden_indices]
    statistics = replace(term_data.statistics, importance=importance, centers=term_centers)
    reference_grid = _redact_matrix_means(term_data.reference_grid, model_info, small_cells)
    return SavedTermData(statistics, reference_grid, baseline_intercepts)


def _redact_matrix_means(
    reference_grid: ReferenceGrid, model_info: ModelInfo, small_cells: SmallCells
) -> ReferenceGrid:
    """Return ``reference_grid`` with hidden matrix columns at their modes, not their means."""
    grid_columns = dict(reference_grid.columns)
    for term in model_info.matrix_terms:
        matrix_name = term.source_columns[0]
        is_hidden = small_cells.is_hidden[1:][term.column_slice]
        column_means = np.where(
            is_hidden,
            small_cells.modes[term.column_slice],
            grid_columns[matrix_name].reference_value,
        )
        grid_columns[matrix_name] = replace(
            grid_columns[matrix_name], reference_value=column_means.tolist()
        )
    return ReferenceGrid(grid_columns)


def _compute_level_effects(estimate: Estimate, term: Term) -> FloatArray:
    """Return a factor's contribution to the linear predictor, with shape (levels, outputs)."""
    (component,) = term.components
    variable = estimate.model_info.schema.variables[component.text]
    coding_matrix = variable.encode_levels(
        np.arange(len(variable.levels)), component.is_one_hot, as_sparse=True
    )
    return np.asarray(coding_matrix @ estimate.coefficients[:, 1:][:, term.column_slice].T)


def _compute_large_level_importance(estimate: Estimate, term: Term) -> FloatArray | float:
    """Return a factor's importance over its large levels, or NaN if it has fewer than two."""
    variable = estimate.model_info.schema.variables[term.components[0].text]
    is_large = np.array(variable.level_counts) >= MIN_CELL_ROWS
    if is_large.sum() < 2:
        return np.nan
    level_effects = _compute_level_effects(estimate, term)[is_large]
    level_weights = np.array(variable.level_weights)[is_large]
    deviations = level_effects - np.average(level_effects, axis=0, weights=level_weights)
    return np.asarray(np.sqrt(np.average(deviations**2, axis=0, weights=level_weights)))


def _list_weighted_small_factors(model_info: ModelInfo) -> list[Term]:
    """Return the factors with a small level, if rows have weights or numbers of trials."""
    if not (model_info.is_weighted or model_info.schema.response.encoding == "counts"):
        return []
    return [
        term
        for term in model_info.schema.layout.encoded_terms
        if is_main_factor(model_info, term) and has_small_level(model_info, term.components[0])
    ]


def _redact_level_weights(estimate: Estimate) -> ModelInfo:
    """Return the ``ModelInfo`` without the level weights of any factor that has a small level.

    An unseen level is predicted from the weighted mean of the levels' effects. The substitutes are
    the weights nearest to the counts that have the same mean, so they disclose nothing more.
    """
    model_info = estimate.model_info
    center, sd = model_info.column_centers.copy(), model_info.column_sds.copy()
    variables = {}
    for term in _list_weighted_small_factors(model_info):
        # An indicator's mean and standard deviation each give its level's weight.
        center[term.column_slice] = sd[term.column_slice] = np.nan
        variable_text = term.components[0].text
        variable = model_info.schema.variables[variable_text]
        level_counts, level_weights = (
            np.array(variable.level_counts),
            np.array(variable.level_weights),
        )
        level_effects = _compute_level_effects(estimate, term)
        deviations = level_effects - level_effects.mean(axis=0)
        mean_difference = (
            level_weights * level_counts.sum() / level_weights.sum() - level_counts
        ) @ deviations
        correction = np.linalg.lstsq(deviations.T, mean_difference, rcond=None)[0]
        variables[variable_text] = replace(
            variable, level_weights=(level_counts + correction).tolist()
        )
    model_info = replace(model_info, column_centers=center, column_sds=sd)
    return _replace_variables(model_info, variables)


def _replace_variables(model_info: ModelInfo, variables: dict[str, VariableInfo]) -> ModelInfo:
    if not variables:
        return model_info
    layout = replace(model_info.schema.layout, variables=model_info.schema.variables | variables)
    return replace(model_info, schema=replace(model_info.schema, layout=layout))
