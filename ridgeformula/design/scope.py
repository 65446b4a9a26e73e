"""Resolution of a formula's names to the user's functions and constants."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.caller_namespace import CallerNamespace
from ridgeformula.design.constants import convert_numpy_value
from ridgeformula.errors import RidgeError, check_context, suggest_close_match
from ridgeformula.formula.functions.builtins import (
    BUILTIN_CONSTANTS,
    STATEFUL_FUNCTIONS,
    STATELESS_FUNCTIONS,
)
from ridgeformula.formula.parser import SyntaxNode, make_syntax_error, parse_formula

MAX_AMBIGUOUS_CONSTANT_LENGTH = 7  # This many knots or breaks may equal the row count by chance.

_BUILTIN_FUNCTIONS = STATELESS_FUNCTIONS | STATEFUL_FUNCTIONS
_TERM_OPERATORS = ("(", "+", "-", "*", "/", ":", "^", "%in%")
_VECTOR_TYPES = (list, tuple, range, set, frozenset)
_UNSUPPORTED_SPLINES = ("s", "rcs", "cr", "pspline")  # From mgcv, rms, patsy and survival.


@dataclass(frozen=True)
class UserScope:
    """The user's functions and constants that a formula uses. Any other name is a column.

    Functions and variables are separate namespaces, as in R.
    """

    functions: dict[str, Callable[..., Any]]
    constants: dict[str, Any]

    def get_source_columns(self, node: SyntaxNode) -> list[str]:
        """Return the columns that the expression ``node`` is computed from."""
        return [name for name in dict.fromkeys(node.collect_names()) if name not in self.constants]


def resolve_scope(
    formula: str, frame: FrameAdapter, context: Mapping[str, Any] | None
) -> UserScope:
    """Resolve every name in ``formula``, and return the user's functions and constants in it."""
    # A name in the data's index must not silently resolve to a variable of the caller's.
    index_names = frame.index.names if context is None else []
    if context is None:
        context = CallerNamespace(_BUILTIN_FUNCTIONS)
    check_context(context)
    left_side, right_side = parse_formula(formula)
    expression_nodes = {*left_side.iter_nodes(), *_iter_expression_nodes(right_side)} - {left_side}
    scope = UserScope({}, {})
    user_function_arguments = set()
    for node in [*left_side.iter_nodes(), *right_side.iter_nodes()]:
        name = node.value
        if node.kind == "call" and callable(context.get(name)):
            scope.functions[name] = context[name]
            user_function_arguments |= {arg.value for arg in node.args if arg.kind == "name"}
        elif node.kind == "call" and name not in _BUILTIN_FUNCTIONS:
            raise make_syntax_error(
                formula, node.position, _format_unknown_function_message(name, context)
            )
        elif node.kind == "name" and name not in frame:
            if name in index_names:
                raise RidgeError(frame.explain_missing_column(name))
            if node in expression_nodes and name in context and _is_constant(context[name]):
                scope.constants[name] = _copy_constant(name, context[name], len(frame))
            elif node in expression_nodes and name in BUILTIN_CONSTANTS:
                scope.constants[name] = BUILTIN_CONSTANTS[name]
            else:
                _check_not_per_row(name, context.get(name), len(frame))
                frame.get_column_indices([name])  # This raises, and suggests the closest column.
    # Only user functions distinguish an array from a list, and a list can be saved.
    for name in scope.constants.keys() - user_function_arguments:
        scope.constants[name] = to_python_types(scope.constants[name])
    return scope


def _format_unknown_function_message(name: str, context: Mapping[str, Any]) -> str:
    user_function_names = (str(key) for key in context if callable(context[key]))
    hint = suggest_close_match(name, [*_BUILTIN_FUNCTIONS, *user_function_names])
    if name in _UNSUPPORTED_SPLINES:
        hint = " For a natural cubic spline, write ns(x, df)."
    return f"There is no function {name}().{hint} Any other can be passed by name in context=."


def _iter_expression_nodes(node: SyntaxNode) -> Iterator[SyntaxNode]:
    """Yield the nodes in expressions, where constants are allowed, skipping the term algebra."""
    is_term_operator = node.kind != "call" and node.value in _TERM_OPERATORS
    for arg in node.args:
        yield from _iter_expression_nodes(arg) if is_term_operator else arg.iter_nodes()


def _is_constant(user_value: Any) -> bool:
    return not (callable(user_value) or isinstance(user_value, ModuleType))


def _copy_constant(name: str, constant: Any, row_count: int) -> Any:
    """Return a copy of ``constant``, so that later mutation does not affect the fit."""
    _check_not_per_row(name, constant, row_count)
    return (
        convert_numpy_value(constant)
        if isinstance(constant, np.generic)
        else copy.deepcopy(constant)
    )


def _check_not_per_row(name: str, user_value: Any, row_count: int) -> None:
    """Raise if ``user_value`` has one entry per row. R would silently reuse it for new rows."""
    shape = getattr(user_value, "shape", None)
    if not isinstance(shape, tuple):
        shape = (len(user_value),) if isinstance(user_value, _VECTOR_TYPES) else ()
    if shape[:1] == (row_count,) and row_count > MAX_AMBIGUOUS_CONSTANT_LENGTH:
        raise RidgeError(
            f"{name} is not a column of the data, but has an entry for each row. Add it to the "
            f"data, as in {{**data, {name!r}: {name}}}, so that new data can supply its values."
        )


def to_python_types(constant: Any) -> Any:
    """Convert a constant to the types that the R functions accept: numbers, text and lists."""
    if isinstance(constant, bytes):  # Columns of bytes are decoded too.
        return constant.decode(errors="replace")
    if isinstance(constant, np.ndarray | np.generic):
        return convert_numpy_value(constant)
    if isinstance(constant, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return constant.tolist()
    return (
        [to_python_types(item) for item in constant]
        if isinstance(constant, _VECTOR_TYPES)
        else constant
    )
