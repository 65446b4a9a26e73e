"""The user's design options, and their resolution against a table's columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.layout import get_passthrough_names
from ridgeformula.design.model_frame import VariableSelection
from ridgeformula.design.response import ResponseReader
from ridgeformula.design.scope import UserScope, resolve_scope
from ridgeformula.errors import RidgeError
from ridgeformula.formula.parser import SyntaxNode, check_escape_sequences, parse_formula
from ridgeformula.formula.terms import ExpandedFormula, expand_formula

FACTOR_CODINGS = ("treatment", "full", "pooled")
MISSING_POLICIES = ("drop", "raise", "impute")


@dataclass(frozen=True)
class DesignOptions:
    """The arguments of ``ridge`` that determine the design."""

    formula: str
    family: ResponseReader
    weights: Any
    coding: str
    missing_policy: str
    context: Mapping[str, Any] | None


@dataclass(frozen=True)
class DesignPlan:
    """``DesignOptions`` resolved against a table's columns, before any row is read.

    ``logical_columns`` are the passthrough columns with a sparse logical dtype.
    """

    formula: ExpandedFormula
    scope: UserScope
    selection: VariableSelection
    logical_columns: list[str]
    family: ResponseReader
    weights: Any
    coding: str
    missing_policy: str

    @classmethod
    def from_options(cls, options: DesignOptions, frame: FrameAdapter) -> DesignPlan:
        if not isinstance(options.formula, str):
            raise RidgeError(
                f"The formula must be text such as 'y ~ x', not {type(options.formula).__name__}."
            )
        check_escape_sequences(options.formula)
        scope = resolve_scope(options.formula, frame, options.context)
        weights_column = options.weights if isinstance(options.weights, str) else None
        # As factors, the thousands of columns that get_dummies(sparse=True) makes would be dense.
        _, right_side = parse_formula(options.formula)
        sparse_logical_columns = (
            frame.sparse_columns - frame.numeric_columns - {*right_side.collect_names()}
        )
        numeric_columns = (
            frame.numeric_columns | sparse_logical_columns
            if sparse_logical_columns
            else frame.numeric_columns
        )
        candidate_columns = [name for name in frame.column_names if name != weights_column]
        formula = expand_formula(options.formula, candidate_columns, numeric_columns)

        passthrough_names: list[str] = []
        predictors: dict[str, SyntaxNode] = {}
        for term in formula.terms:
            if term_columns := get_passthrough_names(term, frame.numeric_columns):
                passthrough_names.extend(term_columns)
            else:
                predictors |= {node.text: node for node in term}
        return cls(
            formula=formula,
            scope=scope,
            selection=VariableSelection(
                passthrough_names,
                [*predictors.values()],
                formula.offsets,
                formula.response,
                formula.strata,
            ),
            logical_columns=[name for name in passthrough_names if name in sparse_logical_columns]
            if sparse_logical_columns
            else [],
            family=options.family,
            weights=options.weights,
            coding=options.coding,
            missing_policy=options.missing_policy,
        )

    def list_source_columns(self) -> list[str]:
        """Return the columns of the data that the fit reads."""
        source_columns = (
            name
            for node in self.selection.all_nodes
            for name in self.scope.get_source_columns(node)
        )
        weights_columns = [self.weights] if isinstance(self.weights, str) else []
        return [
            *dict.fromkeys([*self.selection.passthrough_names, *source_columns, *weights_columns])
        ]
