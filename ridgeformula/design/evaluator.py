"""A tree-walking evaluator for a formula's expressions. It never calls ``eval``."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.comparisons import COMPARISON_OPERATORS, ComparisonSummary
from ridgeformula.design.scope import UserScope, to_python_types
from ridgeformula.design.type_alignment import align_column_type
from ridgeformula.design.user_functions import (
    ConstantArgument,
    UserFunctionCall,
    prepare_user_argument,
)
from ridgeformula.errors import RidgeError
from ridgeformula.formula.functions.builtins import (
    INFIX_OPERATORS,
    PREFIX_OPERATORS,
    STATEFUL_FUNCTIONS,
    STATELESS_FUNCTIONS,
    call_with_r_matching,
)
from ridgeformula.formula.functions.conversions import bind_columns, concatenate_values
from ridgeformula.formula.functions.logic import check_unambiguous_dates
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.transform_state import (
    StatePendingError,
    TransformState,
    TransformStateStore,
)
from ridgeformula.formula.values import ColumnValue, Factor, has_rows


@dataclass
class ExpressionEvaluator:
    """Evaluates a formula's expressions on one table, and caches the columns that it reads.

    In training, ``comparisons`` collects a summary of each comparison, keyed by its text.
    """

    frame: FrameAdapter
    scope: UserScope
    state_store: TransformStateStore
    comparisons: dict[str, ComparisonSummary] = field(default_factory=dict)
    _column_cache: dict[str, ColumnValue] = field(default_factory=dict)

    def evaluate_variable(self, node: SyntaxNode) -> ColumnValue:
        """Evaluate a top-level variable, which must have one entry per row."""
        with np.errstate(all="ignore"):  # Non-finite results are reported later, by variable.
            variable_value: ColumnValue = self._evaluate_node(node)
        if not has_rows(variable_value):
            hint = (
                " For one value in each row, use pmin or pmax."
                if _has_min_or_max_call(node)
                else ""
            )
            raise RidgeError(f"{node.text:.200} is not computed from any column of the data.{hint}")
        return variable_value

    def read_column(self, name: str) -> ColumnValue:
        if name not in self._column_cache:
            self._column_cache[name] = align_column_type(self.frame, self.state_store, name)
        return self._column_cache[name]

    def _evaluate_node(self, node: SyntaxNode) -> Any:
        if node.kind == "literal":
            return node.value
        if node.kind == "dot":
            raise RidgeError("A . can stand for columns only as a term on the right side.")
        if node.kind == "name":
            if node.value in self.scope.constants:
                return to_python_types(self.scope.constants[node.value])
            return self.read_column(node.value)
        args = [self._evaluate_node(arg) for arg in node.args]
        try:
            return self._apply_node(node, args)
        except StatePendingError:
            raise
        except Exception as error:  # A user function may raise any exception.
            reason = str(error).rstrip(".") or type(error).__name__
            raise RidgeError(f"Cannot compute {node.text:.200}: {reason}.") from error

    def _apply_node(self, node: SyntaxNode, args: list[Any]) -> Any:
        if node.kind == "sum":
            running_sum = args[0]
            for sign, operand in zip(node.tags[1:], args[1:], strict=True):
                running_sum = INFIX_OPERATORS[sign](running_sum, operand)
            return running_sum
        if node.kind == "operator":
            return self._apply_operator(node, args)
        if node.kind == "list":
            return concatenate_values(*args)
        if node.value in self.scope.functions:
            user_arguments = [*map(self._prepare_call_argument, node.args, args)]
            user_call = UserFunctionCall(
                self.scope.functions[node.value], node.tags, user_arguments
            )
            return user_call.evaluate_call(self.state_store, node.text, len(self.frame))
        if node.value == "cbind":
            column_names = [*map(_get_cbind_column_name, node.tags, node.args)]
            return (
                replace(bind_columns(*args), suffixes=column_names)
                if any(column_names)
                else bind_columns(*args)
            )
        if node.value in STATEFUL_FUNCTIONS:
            function = functools.partial(
                STATEFUL_FUNCTIONS[node.value], TransformState(self.state_store, node.text)
            )
            return call_with_r_matching(function, node.tags, args)
        return call_with_r_matching(STATELESS_FUNCTIONS[node.value], node.tags, args)

    def _apply_operator(self, node: SyntaxNode, args: list[Any]) -> Any:
        if self.state_store.is_training:
            check_unambiguous_dates(args)
        operator_result = (
            PREFIX_OPERATORS[node.value](*args)
            if len(args) == 1
            else INFIX_OPERATORS[node.value](*args)
        )
        is_comparison = node.value in COMPARISON_OPERATORS and isinstance(operator_result, Factor)
        if is_comparison and self.state_store.is_training:
            self.comparisons[node.text] = ComparisonSummary.from_result(
                node.value, args, operator_result
            )
        return operator_result

    def _prepare_call_argument(self, node: SyntaxNode, argument_value: Any) -> Any:
        if node.kind != "name":
            return prepare_user_argument(argument_value, None)
        if node.value in self.scope.constants:
            return ConstantArgument(self.scope.constants[node.value])
        return prepare_user_argument(
            argument_value, TransformState(self.state_store, f"integers {node.value}")
        )


def _get_cbind_column_name(keyword: str, arg: SyntaxNode) -> str:
    return keyword or (arg.value if arg.kind == "name" else "")


def _has_min_or_max_call(node: SyntaxNode) -> bool:
    return any(descendant.is_call("min", "max") for descendant in node.iter_nodes())
