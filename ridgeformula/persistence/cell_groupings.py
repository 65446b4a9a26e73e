"""The cells of discrete terms, and the margins whose coefficients depend on them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.design.layout import Term, TermComponent
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.persistence.cell_scan import is_small


@dataclass(frozen=True)
class CellGrouping:
    """A discrete ``term``, and the coefficients that depend on each of its cells.

    The product of a design row and ``projection`` is the key of the row's cell. It uses the
    ``margins`` too, since a cell of a reference level has no column in ``term``.

    ``table_shape`` has each variable's number of levels if the term is an interaction with all
    its margins, under treatment contrasts. A key is then a flat index into an array of that shape,
    in which level 0 is the reference. Otherwise it is None, and a key is a random hash.
    """

    term: Term
    margins: list[Term]
    projection: FloatArray
    table_shape: dict[str, int] | None

    def iter_dependent_columns(self, cell_key: float) -> Iterator[int]:
        """Yield the columns whose coefficients are contrasts that involve the cell ``cell_key``.

        Those are the columns that have each of the cell's non-reference levels.
        """
        assert self.table_shape
        level_indices = np.unravel_index(int(cell_key), [*self.table_shape.values()])
        cell_levels = dict(zip(self.table_shape, level_indices, strict=True))
        non_reference_variables = {variable for variable, level in cell_levels.items() if level}
        for margin in self.margins:
            if not non_reference_variables <= get_term_variables(margin):
                continue
            # The first component's columns vary fastest.
            variables = [component.text for component in margin.components[::-1]] or [margin.label]
            column_indices = np.arange(margin.column_slice.start, margin.column_slice.stop).reshape(
                [self.table_shape[variable] - 1 for variable in variables]
            )
            selection = tuple(
                cell_levels[variable] - 1 if cell_levels[variable] else slice(None)
                for variable in variables
            )
            yield from np.ravel(column_indices[selection]).tolist()


def list_groupings(model_info: ModelInfo, is_binary: BoolArray) -> list[CellGrouping]:
    """Return a grouping for each discrete term that may have small cells."""
    candidate_terms = [
        term
        for term in model_info.schema.layout.encoded_terms
        if len(term.components) > 1 or has_small_level(model_info, term.components[0])
    ]
    if not candidate_terms:
        return []

    def is_discrete(term: Term) -> bool:
        return is_factor_term(model_info, term) or bool(is_binary[term.column_slice].all())

    terms_by_variable = index_terms_by_variable(model_info)
    groupings = []
    for term in filter(is_discrete, candidate_terms):
        margins = [*filter(is_discrete, list_margins(term, terms_by_variable))]
        groupings.append(_build_grouping(model_info, term, margins))
    return groupings


def _build_grouping(model_info: ModelInfo, term: Term, margins: list[Term]) -> CellGrouping:
    projection = np.zeros(len(model_info.column_sds))
    is_factorial = len(term.components) > 1 and len(margins) == 2 ** len(term.components) - 1
    if not (is_factorial and all(_is_treatment_coded(model_info, margin) for margin in margins)):
        rng = np.random.default_rng(0)
        for margin in margins:
            projection[margin.column_slice] = rng.normal(size=margin.column_count)
        return CellGrouping(term, margins, projection, None)

    main_effects = [margin for margin in margins if len(margin.components) <= 1]
    table_shape = {
        min(get_term_variables(margin)): margin.column_count + 1 for margin in main_effects
    }
    stride = math.prod(table_shape.values())
    for margin, level_count in zip(main_effects, table_shape.values(), strict=True):
        stride //= level_count
        projection[margin.column_slice] = stride * np.arange(1, level_count)
    return CellGrouping(term, margins, projection, table_shape)


def _is_treatment_coded(model_info: ModelInfo, term: Term) -> bool:
    """Return whether each variable of a discrete term has a reference level or is one column."""
    for component in term.components:
        variable = model_info.schema.variables[component.text]
        if variable.is_factor:
            if model_info.schema.layout.get_reference_level(component) is None:
                return False
        elif len(variable.build_column_suffixes(component.is_one_hot)) > 1:
            return False
    return True


def list_factors(model_info: ModelInfo, term: Term) -> list[TermComponent]:
    """Return the components of ``term`` that are factors."""
    return [
        component
        for component in term.components
        if model_info.schema.variables[component.text].is_factor
    ]


def is_factor_term(model_info: ModelInfo, term: Term) -> bool:
    """Return whether ``term`` is a factor, or an interaction of factors only."""
    return 0 < len(term.components) == len(list_factors(model_info, term))


def is_main_factor(model_info: ModelInfo, term: Term) -> bool:
    """Return whether ``term`` is the main effect of a factor."""
    return len(term.components) == 1 and bool(list_factors(model_info, term))


def has_small_level(model_info: ModelInfo, component: TermComponent) -> bool:
    return bool(is_small(model_info.schema.variables[component.text].level_counts).any())


def get_term_variables(term: Term) -> frozenset[str]:
    return frozenset(component.text for component in term.components) or frozenset([term.label])


def index_terms_by_variable(model_info: ModelInfo) -> dict[str, list[Term]]:
    terms_by_variable = defaultdict(list)
    for term in model_info.terms:
        for variable in get_term_variables(term):
            terms_by_variable[variable].append(term)
    return terms_by_variable


def list_margins(term: Term, terms_by_variable: dict[str, list[Term]]) -> list[Term]:
    """Return the terms whose variables are a subset of those of ``term``, including itself."""
    variables = get_term_variables(term)
    margins_by_start = {
        other_term.column_slice.start: other_term
        for variable in sorted(variables)
        for other_term in terms_by_variable[variable]
        if get_term_variables(other_term) <= variables
    }
    return [*margins_by_start.values()]
