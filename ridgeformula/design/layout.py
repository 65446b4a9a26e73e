"""The mapping from a formula's terms to the design's columns and their names."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ridgeformula.arrays import IntArray
from ridgeformula.design.factor_checks import check_contrast
from ridgeformula.design.scope import UserScope
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, format_values, suggest_close_match
from ridgeformula.formula.parser import SyntaxNode, normalize_spelling, quote_name
from ridgeformula.formula.terms import (
    MAX_INTERACTION_COLUMNS,
    ExpandedFormula,
    make_column_limit_error,
)

# A level is rare if it has fewer than RARE_LEVEL_ROW_THRESHOLD rows, and the most frequent level
# has at least RARE_LEVEL_MIN_RATIO times as many.
RARE_LEVEL_ROW_THRESHOLD = 10
RARE_LEVEL_MIN_RATIO = 10
MIN_RARE_LEVEL_COUNT = 3

_PATSY_PREFIXES = {"treatment": "T.", "SAS": "T.", "sum": "S.", "helmert": "H."}


class TermComponent(NamedTuple):
    """A variable in one term. A factor is coded by contrasts unless ``is_one_hot`` is true."""

    text: str
    is_one_hot: bool


class Term(NamedTuple):
    """One term's columns in the design.

    ``components`` are the variables that it multiplies; a passthrough column has none.
    ``source_columns`` are the columns of the data that it is computed from.
    """

    label: str
    column_slice: slice
    components: tuple[TermComponent, ...]
    source_columns: tuple[str, ...]

    @property
    def column_count(self) -> int:
        return int(self.column_slice.stop - self.column_slice.start)


@dataclass(frozen=True)
class DesignLayout:
    """The design's columns, in order.

    A *passthrough* column is a numeric column of the data that enters the design unchanged.
    ``passthrough_names`` lists them, and ``logical_columns`` is the subset with logical values. The
    other terms are ``encoded_terms``, which are computed from ``variable_nodes``.
    """

    column_names: list[str]
    passthrough_names: list[str]
    logical_columns: list[str]
    encoded_terms: list[Term]
    variable_nodes: list[SyntaxNode]
    variables: dict[str, VariableInfo]
    coding: str

    @classmethod
    def from_formula(
        cls,
        formula: ExpandedFormula,
        passthrough_columns: Collection[str],
        logical_columns: Collection[str],
        variables: dict[str, VariableInfo],
        coding: str,
        scope: UserScope,
    ) -> DesignLayout:
        passthrough_set = set(passthrough_columns)
        logical_set = set(logical_columns)
        column_names: list[str] = []
        passthrough_names: list[str] = []
        encoded_terms: list[Term] = []
        nodes_by_text: dict[str, SyntaxNode] = {}
        interaction_column_count = 0
        for term_nodes, components in _iter_coded_terms(formula, variables, coding):
            if term_columns := get_passthrough_names(term_nodes, passthrough_set):
                column_names += [
                    quote_name(name) + "TRUE" if name in logical_set else quote_name(name)
                    for name in term_columns
                ]
                passthrough_names.extend(term_columns)
                continue
            component_names = [
                _build_r_component_names(component, variables[component.text])
                for component in components
            ]
            encoded_term = Term(
                label=":".join(component.text for component in components),
                column_slice=slice(
                    len(column_names), len(column_names) + math.prod(map(len, component_names))
                ),
                components=components,
                source_columns=tuple(
                    dict.fromkeys(
                        name for node in term_nodes for name in scope.get_source_columns(node)
                    )
                ),
            )
            if len(components) > 1:
                interaction_column_count += encoded_term.column_count
            if interaction_column_count > MAX_INTERACTION_COLUMNS:
                raise make_column_limit_error(encoded_term.label)
            encoded_terms.append(encoded_term)
            column_names.extend(_build_interaction_names(component_names))
            nodes_by_text |= {node.text: node for node in term_nodes}
        return cls(
            column_names=column_names,
            passthrough_names=passthrough_names,
            logical_columns=[*logical_columns],
            encoded_terms=encoded_terms,
            variable_nodes=[*nodes_by_text.values()],
            variables=variables,
            coding=coding,
        )

    @cached_property
    def passthrough_indices(self) -> IntArray:
        """The indices of the passthrough columns: those outside every encoded term."""
        passthrough_mask = np.ones(len(self.column_names), dtype=bool)
        for term in self.encoded_terms:
            passthrough_mask[term.column_slice] = False
        return np.flatnonzero(passthrough_mask)

    @cached_property
    def terms(self) -> list[Term]:
        """Every term, in the order of the columns."""
        names_and_indices = zip(
            self.passthrough_names, self.passthrough_indices.tolist(), strict=True
        )
        passthrough_terms = [
            Term(quote_name(name), slice(j, j + 1), (), (name,)) for name, j in names_and_indices
        ]
        return sorted(
            [*passthrough_terms, *self.encoded_terms], key=lambda term: term.column_slice.start
        )

    def get_reference_level(self, component: TermComponent) -> str | None:
        """Return the reference level of a factor's contrast, or None if it has none."""
        return self.variables[component.text].get_reference_level(component.is_one_hot)

    @cached_property
    def pool_ids(self) -> IntArray:
        """Each column's pool index, from 0. The columns of a pool are standardised together."""
        pool_start_mask = np.ones(len(self.column_names), dtype=bool)
        if self.coding == "pooled":
            for term in self.encoded_terms:
                if any(component.is_one_hot for component in term.components):
                    pool_start_mask[term.column_slice][1:] = False
        return np.asarray(np.cumsum(pool_start_mask) - 1)

    def find_rare_level_factors(self) -> list[str]:
        """Return the factors with several rare levels, which pooled coding would shrink more."""
        if self.coding == "pooled":
            return []
        factor_names = []
        for node in self.variable_nodes:
            level_counts = np.array(self.variables[node.text].level_counts, dtype=int)
            rare_mask = (level_counts < RARE_LEVEL_ROW_THRESHOLD) & (
                RARE_LEVEL_MIN_RATIO * level_counts <= level_counts.max(initial=0)
            )
            if rare_mask.sum() >= MIN_RARE_LEVEL_COUNT:
                factor_names.append(node.text)
        return factor_names

    @cached_property
    def _indices_by_name(self) -> dict[str, list[int]]:
        """The column indices for each term label or column name. Term labels take precedence."""
        indices_by_column = defaultdict(list)
        for j, name in enumerate(self.column_names):
            indices_by_column[name].append(j)
        indices_by_term = {
            term.label: [*range(term.column_slice.start, term.column_slice.stop)]
            for term in self.terms
        }
        return indices_by_column | indices_by_term

    @cached_property
    def _names_by_normalized_name(self) -> dict[str, list[str]]:
        names_by_key = defaultdict(list)
        for name in self._indices_by_name:
            names_by_key[normalize_name(name)].append(name)
        return dict(names_by_key)

    def resolve_column_indices(self, argument_name: str, name: object) -> list[int]:
        """Return the column indices of the term or column ``name``, ignoring spaces and quotes."""
        if str(name) in self._indices_by_name:
            return self._indices_by_name[str(name)]
        matches = self._names_by_normalized_name.get(normalize_name(str(name)), [])
        if len(matches) > 1:
            matches = [match for match in matches if match.replace("`", "") == name] or matches
        if len(matches) == 1:
            return self._indices_by_name[matches[0]]
        if matches:
            raise RidgeError(
                f"{argument_name} names {name!r}, which may be any of {format_values(matches)}."
            )
        hint = (
            suggest_close_match(name, self._indices_by_name)
            or f" The columns are {format_values(self.column_names, 8)}."
        )
        raise RidgeError(f"{argument_name} names {name!r}, which is not a term or a column.{hint}")

    def build_patsy_names(self) -> list[str]:
        """Return the column names in the style of statsmodels' formulas."""
        patsy_names = [*self.column_names]
        for term in self.encoded_terms:
            component_names = [
                _build_patsy_component_names(component, self.variables[component.text])
                for component in term.components
            ]
            patsy_names[term.column_slice] = _build_interaction_names(component_names)
        return patsy_names


def get_passthrough_names(
    term: tuple[SyntaxNode, ...], numeric_columns: Collection[str]
) -> list[str]:
    """Return the passthrough columns of ``term``, or an empty list if it needs encoding."""
    node = term[0]
    if node.kind == "columns":
        return [*node.value]
    return (
        [node.value]
        if len(term) == 1 and node.kind == "name" and node.value in numeric_columns
        else []
    )


def _iter_coded_terms(
    formula: ExpandedFormula, variables: dict[str, VariableInfo], coding: str
) -> Iterator[tuple[tuple[SyntaxNode, ...], tuple[TermComponent, ...]]]:
    """Yield each term with R's choice of contrasts or one-hot coding for each of its factors.

    A factor gets contrasts if the rest of its term is empty, or is contained in an earlier term.
    Without an intercept, the first factor is one-hot coded to span it. Any ``coding`` other than
    "treatment" is one-hot, unless the formula requests a contrast.
    """
    factors = {
        variable_text: variable
        for variable_text, variable in variables.items()
        if variable.is_factor
    }
    single_level_factors = {
        variable_text for variable_text, variable in factors.items() if len(variable.levels) < 2
    }
    terms = [
        tuple(node for node in term if node.text not in single_level_factors)
        for term in formula.terms
    ]
    earlier_terms_by_variable: dict[str, list[set[str]]] = defaultdict(list)
    for node in (node for term in terms for node in term if node.is_call("strata")):
        earlier_terms_by_variable[node.text] = [
            {node.text}
        ]  # The baseline hazards span the strata.
    lacks_intercept = not formula.has_intercept
    for term in dict.fromkeys(filter(None, terms)):
        variable_texts = {node.text for node in term}
        components = []
        for node in term:
            is_one_hot = False
            if node.text in factors:
                other_variables = variable_texts - {node.text}
                is_spanned = not other_variables or any(
                    other_variables <= earlier_term
                    for earlier_term in earlier_terms_by_variable[min(other_variables)]
                )
                is_one_hot_requested = (
                    coding != "treatment" and not factors[node.text].requested_contrast
                )
                is_one_hot = not is_spanned or lacks_intercept or is_one_hot_requested
                lacks_intercept = False
            components.append(TermComponent(node.text, is_one_hot))
        for variable_text in variable_texts:
            earlier_terms_by_variable[variable_text].append(variable_texts)
        yield term, tuple(components)


def _build_r_component_names(component: TermComponent, variable: VariableInfo) -> list[str]:
    if variable.is_factor:
        check_contrast(component.text, variable, component.is_one_hot)
    return [
        component.text + suffix for suffix in variable.build_column_suffixes(component.is_one_hot)
    ]


def _build_patsy_component_names(component: TermComponent, variable: VariableInfo) -> list[str]:
    contrast = variable.resolve_contrast(component.is_one_hot)
    if not variable.is_factor or (contrast and contrast.is_polynomial):
        return _build_r_component_names(component, variable)
    labels = variable.display_labels
    if contrast and contrast.has_reference:
        reference_level = variable.get_reference_level(component.is_one_hot)
        labels = [label for label in labels if label != reference_level]
    elif contrast:
        labels = labels[:-1] if contrast.name == "sum" else labels[1:]
    prefix = _PATSY_PREFIXES[contrast.name] if contrast else ""
    if variable.kind == "logical":
        labels = [label.title() for label in labels]
    return [f"{component.text}[{prefix}{label}]" for label in labels]


def _build_interaction_names(component_names: list[list[str]]) -> list[str]:
    """Return the names of an interaction's columns. The first variable varies fastest."""
    if len(component_names) == 1:
        return component_names[0]
    return [":".join(reversed(name)) for name in itertools.product(*reversed(component_names))]


def normalize_name(name: str) -> str:
    """Return ``name`` with its spaces, quotes and interaction order in a canonical form."""
    name = normalize_spelling(name)
    compact_name = "".join(name.split()).replace("`", "").replace("'", '"').replace("**", "^")
    return ":".join(sorted(compact_name.split(":")))
