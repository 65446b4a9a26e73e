"""Detection of small cells, of the coefficients that describe them, and of unsafe models.

A small cell is a level, a combination of levels in an interaction, or a column that differs from
its mode, with fewer than ``MIN_CELL_ROWS`` rows. Column j's ridge coefficient satisfies
k s_j² β_j = Σ_i w_i x_ij r_i, where r is the residual. One coefficient on a few rows therefore
gives a sum of their residuals. Two on the same rows give a ratio that is free of the residuals,
and so the rows' values. For a small class of the response, each coefficient is close to a multiple
of the sum of x_ij - mean_j over the rows of that class.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.design.layout import Term, TermComponent
from ridgeformula.errors import format_values
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import MIN_CELL_ROWS, ModelInfo
from ridgeformula.persistence.cell_groupings import (
    CellGrouping,
    get_term_variables,
    has_small_level,
    index_terms_by_variable,
    is_main_factor,
    list_factors,
    list_groupings,
    list_margins,
)
from ridgeformula.persistence.cell_scan import (
    ColumnProfile,
    RowSet,
    is_small,
    profile_columns,
    scan_cells,
)


@dataclass(frozen=True)
class SmallCells:
    """The ``cell_count`` small cells of a model.

    ``is_hidden`` marks the coefficients, intercept first, that describe one or give it by
    subtraction. ``modes`` has the value of each hidden column outside its cell. ``unsafe_reason``
    says how the numbers that prediction needs disclose a row, if they do. ``row_indices`` are the
    cells' training rows, which are never saved. ``is_redacted`` marks a fit from a default file.
    """

    cell_count: int
    is_hidden: BoolArray
    modes: FloatArray
    unsafe_reason: str | None
    row_indices: IntArray = field(default_factory=lambda: np.empty(0, dtype=int))
    is_redacted: bool = False


def find_small_cells(fitted_model: FittedModel) -> SmallCells:
    """Find the small cells by scanning the training rows."""
    model_info = fitted_model.model_info
    profile = profile_columns(fitted_model)
    groupings = list_groupings(model_info, profile.is_binary)
    projections = [grouping.projection for grouping in groupings]
    column_rows, cell_rows = scan_cells(fitted_model, profile.modes, projections)
    is_small_column = np.zeros(len(model_info.column_sds), dtype=bool)
    is_small_column[[*column_rows]] = True
    suppression_rules = _SuppressionRules(model_info, profile, is_small_column)

    names_by_rows: dict[RowSet, list[str]] = defaultdict(list)
    is_grouped = np.zeros(len(model_info.column_sds), dtype=bool)
    for grouping, rows_by_key in zip(groupings, cell_rows, strict=True):
        is_grouped[grouping.term.column_slice] = True
        for row_indices in rows_by_key.values():
            names_by_rows[row_indices].append(grouping.term.label)
        if rows_by_key and len(grouping.term.components) > 1:
            suppression_rules.add_interaction_cells(grouping, rows_by_key, column_rows)
    for column_index, row_indices in column_rows.items():
        if not is_grouped[column_index]:
            names_by_rows[row_indices].append(model_info.schema.column_names[column_index])

    for row_indices, cell_names in names_by_rows.items():
        if len(cell_names) > 1:
            suppression_rules.add_reason(
                f"{format_values(cell_names)} describe the same {len(row_indices)} row(s)"
            )
    for grouping, rows_by_key in zip(groupings, cell_rows, strict=True):
        if any(len(names_by_rows[row_indices]) > 1 for row_indices in rows_by_key.values()):
            suppression_rules.hide_with_margins(grouping.term)
    if any(len(row_indices) == 1 for row_indices in names_by_rows):
        suppression_rules.add_singleton_cell()
    small_cell_rows = np.unique([*itertools.chain.from_iterable(names_by_rows)]).astype(int)
    return suppression_rules.build_small_cells(len(names_by_rows), small_cell_rows)


def infer_small_cells(model_info: ModelInfo, is_singleton: BoolArray | None) -> SmallCells:
    """Infer the small cells of a file of format 1 or 2, which does not list them.

    The file has each level's count, the mean of each binary column, and in format 2 the mask
    ``is_singleton`` of the columns that are nonzero in a single row.
    """
    column_means = model_info.column_centers
    is_binary = (model_info.column_sds > 0) & np.isclose(
        model_info.column_sds**2, column_means * (1 - column_means), rtol=1e-9, atol=0
    )
    modes = np.where(is_binary, column_means.round(), 0)
    is_small_column = is_binary & is_small(np.round(abs(column_means - modes) * model_info.nobs))
    if is_singleton is not None:
        is_small_column |= is_singleton
    cell_count = 0
    has_singleton = is_singleton is not None and bool(is_singleton.any())
    for term in model_info.terms:
        if is_main_factor(model_info, term):
            level_counts = model_info.schema.variables[term.components[0].text].level_counts
            cell_count += is_small(level_counts).sum()
            has_singleton |= 1 in level_counts
            is_small_column[term.column_slice] = False  # Level counts do not depend on weights.
        else:
            cell_count += is_small_column[term.column_slice].sum()
    profile = ColumnProfile(modes, is_binary, class_counts=np.empty(0, dtype=int))
    rules = _SuppressionRules(model_info, profile, is_small_column)
    if has_singleton:
        rules.add_singleton_cell()
    return rules.build_small_cells(int(cell_count), np.empty(0, dtype=int))


class _SuppressionRules:
    """Cell suppression: the coefficients to hide, and the first reason to refuse a save."""

    def __init__(
        self, model_info: ModelInfo, profile: ColumnProfile, is_small_column: BoolArray
    ) -> None:
        self._model_info = model_info
        self._profile = profile
        self._is_small_column = is_small_column
        self._is_hidden = is_small_column.copy()
        self._hides_intercept = bool(profile.modes[is_small_column].any())
        self._unsafe_reason: str | None = None

    @cached_property
    def _terms_by_variable(self) -> dict[str, list[Term]]:
        return index_terms_by_variable(self._model_info)

    def add_reason(self, reason: str) -> None:
        self._unsafe_reason = self._unsafe_reason or reason

    def add_singleton_cell(self) -> None:
        """Record a cell of one row, whose response is disclosed if only one term varies."""
        model_info = self._model_info
        is_varying = model_info.column_sds > 0
        term_starts = [term.column_slice.start for term in model_info.terms]
        varying_term_indices = np.flatnonzero(np.logical_or.reduceat(is_varying, term_starts))
        if len(varying_term_indices) != 1:
            return
        term = model_info.terms[varying_term_indices[0]]
        if term not in model_info.matrix_terms or is_varying.sum() == 1:
            self.add_reason(
                f"{term.label} is the only term that varies, and has a cell of a single row"
            )
            self._is_hidden[:] = True

    def add_interaction_cells(
        self,
        grouping: CellGrouping,
        rows_by_key: dict[float, RowSet],
        column_rows: dict[int, RowSet],
    ) -> None:
        """Record an interaction's small cells. ``column_rows`` has the small columns' rows."""
        term = grouping.term
        if grouping.table_shape:
            for cell_key in rows_by_key:
                self._is_hidden[[*grouping.iter_dependent_columns(cell_key)]] = True
            self._hides_intercept |= 0 in rows_by_key  # Key 0 has every reference level.
        else:
            column_indices = range(term.column_slice.start, term.column_slice.stop)
            indicator_rows = {
                column_rows.get(j) for j in column_indices if not self._profile.modes[j]
            }
            is_overcomplete = all(component.is_one_hot for component in term.components)
            # A cell without an indicator column is part of all the coefficients of the margins.
            if is_overcomplete or not {*rows_by_key.values()} <= indicator_rows:
                self.hide_with_margins(term)
        self._add_containing_terms(term)

    def _add_containing_terms(self, term: Term) -> None:
        """Record the interactions that give a small cell of ``term`` a second coefficient."""
        variables = get_term_variables(term)
        for other_term in self._terms_by_variable[min(variables)]:
            if variables < get_term_variables(other_term):
                self.add_reason(
                    f"{other_term.label} gives a small cell of {term.label} a coefficient"
                )
                self.hide_with_margins(other_term)

    def _count_small_classes(self) -> int:
        """Count the small classes of the response. In a Cox model, the events are one class."""
        model_info = self._model_info
        if model_info.family.has_risk_sets:
            return int(is_small(model_info.event_count))
        class_counts = self._profile.class_counts
        return int((is_small(class_counts) & (class_counts < model_info.nobs)).sum())

    def build_small_cells(self, cell_count: int, row_indices: IntArray) -> SmallCells:
        """Apply the rules for levels and numeric columns, and return the result."""
        model_info = self._model_info
        for term in model_info.schema.layout.encoded_terms:
            if any(
                has_small_level(model_info, component)
                for component in list_factors(model_info, term)
            ):
                self._add_small_levels(term)
        term_starts = [term.column_slice.start for term in model_info.terms]
        for term_index in np.flatnonzero(
            np.logical_or.reduceat(self._is_small_column, term_starts)
        ):
            if not list_factors(model_info, model_info.terms[term_index]):
                self._add_small_columns(model_info.terms[term_index])
        for column_name, imputed_count in model_info.schema.imputed_by_column.items():
            if column_name in model_info.schema.passthrough_names and is_small(
                model_info.nobs - imputed_count
            ):
                self.add_reason(f"the imputed mean of {column_name} is that of a small cell")
        if small_class_count := self._count_small_classes():
            self.add_reason(
                f"the response {model_info.schema.response.text} has so few events, or so few rows "
                "of one class, that the coefficients give their predictors"
            )
            # The classes' coefficients sum to zero, so those of one class cannot be hidden alone.
            self._is_hidden[:] = True
            cell_count += small_class_count
        hides_intercept = self._hides_intercept or bool(self._unsafe_reason)
        is_hidden = np.append(hides_intercept and model_info.has_intercept, self._is_hidden)
        modes = np.where(self._is_hidden, self._profile.modes, 0)
        return SmallCells(
            max(cell_count, int(is_hidden.any())),
            is_hidden,
            modes,
            self._unsafe_reason,
            row_indices,
        )

    def hide_with_margins(self, term: Term) -> None:
        self._hides_intercept = True
        for margin in list_margins(term, self._terms_by_variable):
            self._is_hidden[margin.column_slice] = True

    def _add_small_levels(self, term: Term) -> None:
        is_interaction = len(term.components) > 1
        if is_interaction:
            self.add_reason(
                f"{term.label} is an interaction with a level of fewer than {MIN_CELL_ROWS} rows"
            )
        column_mask = None if is_interaction else self._mark_level_columns(term.components[0])
        if column_mask is None:
            self.hide_with_margins(term)
        else:
            self._is_hidden[term.column_slice] |= column_mask

    def _mark_level_columns(self, component: TermComponent) -> BoolArray | None:
        """Return the mask of columns to hide, or None if a small level has no indicator column."""
        variable = self._model_info.schema.variables[component.text]
        is_small_level = is_small(variable.level_counts)
        contrast = variable.resolve_contrast(component.is_one_hot)
        if contrast is None:
            # The residuals sum to zero, so the other levels' coefficients give the hidden ones'
            # total. Complementary suppression puts the next smallest level into that total.
            level_counts = np.array(variable.level_counts)
            if is_small(level_counts[is_small_level].sum()):
                is_small_level[
                    np.where(level_counts < MIN_CELL_ROWS, np.inf, level_counts).argmin()
                ] = True
            return is_small_level
        reference_index = contrast.find_reference_index(variable.display_labels)
        if not contrast.has_reference or is_small_level[reference_index]:
            return None
        return np.delete(is_small_level, reference_index)

    def _add_small_columns(self, term: Term) -> None:
        schema = self._model_info.schema
        is_small_column = self._is_small_column[term.column_slice]
        if is_small_column.all():
            self._add_containing_terms(term)
            if self._profile.modes[term.column_slice].any():  # The cell has no indicator column.
                self.hide_with_margins(term)
            variable_texts = {component.text for component in term.components}
            variable_nodes = (
                [node for node in schema.layout.variable_nodes if node.text in variable_texts]
                if variable_texts
                else []
            )
            if any(
                call.text in schema.transform_states
                for node in variable_nodes
                for call in node.iter_nodes()
            ):
                self.add_reason(f"{term.label} stores statistics of a small cell")
        if (
            schema.imputation_means
            and not self._profile.is_binary[term.column_slice][is_small_column].all()
        ):
            self.add_reason(f"the imputed mean of {term.label} is that of a small cell")
