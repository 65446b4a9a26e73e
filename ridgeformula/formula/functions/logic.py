"""R's comparison and logical operators, with three-valued logic for missing values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.datetimes import DATE_KINDS, is_ambiguous_date
from ridgeformula.formula.functions.arithmetic import coerce_operands, make_elementwise
from ridgeformula.formula.levels import format_level
from ridgeformula.formula.values import (
    Factor,
    TypedColumn,
    as_column,
    as_factor,
    as_list,
    as_numbers,
    factorize_values,
    flag_missing_rows,
    has_rows,
    is_numeric_column,
    make_logical,
)


def make_comparison(compare: np.ufunc) -> Callable[[Any, Any], Any]:
    """Build an operator such as ``==`` or ``<`` for numbers, dates, text and ordered factors."""

    def compare_operands(left: Any, right: Any) -> Any:
        left, right = _cast_to_column_type(left, right), _cast_to_column_type(right, left)
        if not (_is_text(left) or _is_text(right)):
            left, right = _coerce_exact_operands(left, right)
        elif compare in (np.equal, np.not_equal):
            _check_comparable_types(left, right)
            left, right = _to_label_array(left), _to_label_array(right)
        elif ordered_factors := [
            operand
            for operand in (left, right)
            if isinstance(operand, Factor) and operand.kind == "ordered"
        ]:
            left, right = (
                _compute_level_rank(left, ordered_factors[0]),
                _compute_level_rank(right, ordered_factors[0]),
            )
        else:
            raise RidgeError("only numbers and ordered factors have an order")
        return make_logical(compare(left, right), pd.isna(left) | pd.isna(right))

    return compare_operands


def evaluate_in(x: Any, table: Any) -> Any:
    """Evaluate ``%in%``, whose result is never missing."""
    table = _cast_to_column_type(table, x)
    _check_comparable_types(x, table)
    use_float_values = isinstance(x, TypedColumn) and not x.has_large_integers
    factor = as_factor(x.float_values if use_float_values else x)
    table_values = [value for value in as_list(table) if not pd.isna(value)]
    # In Python, as in R, 1 equals both 1.0 and TRUE.
    table_keys = {*table_values, *map(format_level, table_values)}
    level_label_pairs = zip(factor.levels, factor.labels, strict=True)
    level_mask = [level in table_keys or label in table_keys for level, label in level_label_pairs]
    table_has_missing = len(table_values) < len(as_list(table))
    return make_logical(factor.map_levels(level_mask, missing=table_has_missing), missing=False)


def evaluate_or(left: Any, right: Any) -> Any:
    """Evaluate ``|``. The result is TRUE if either operand is TRUE, even if the other is NA."""
    left, right = coerce_operands(left, right)
    has_true = (abs(left) > 0) | (abs(right) > 0)  # Unlike != 0, this excludes NaN.
    return make_logical(has_true, missing=(np.isnan(left) | np.isnan(right)) & ~has_true)


def evaluate_and(left: Any, right: Any) -> Any:
    """Evaluate ``&``. The result is FALSE if either operand is FALSE, even if the other is NA."""
    left, right = coerce_operands(left, right)
    has_false = (left == 0) | (right == 0)
    return make_logical(~has_false, missing=(np.isnan(left) | np.isnan(right)) & ~has_false)


def evaluate_not(x: Any) -> Any:
    numeric_values = as_numbers(x)
    return make_logical(numeric_values == 0, np.isnan(numeric_values))


def is_na(x: Any) -> Any:
    return make_logical(flag_missing_rows(x), missing=False)


def evaluate_ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Evaluate ``ifelse``: text if either branch is text, logical if both are, and else numeric."""
    condition = as_column(test)
    if _is_text(yes) or _is_text(no):
        selected_labels = np.where(condition != 0, _to_label_array(yes), _to_label_array(no))
        selected_labels[np.isnan(condition)] = None
        return factorize_values(selected_labels, "text")
    select_branch = make_elementwise(
        lambda mask, yes, no: np.where(np.isnan(mask), np.nan, np.where(mask != 0, yes, no)), 3
    )
    selected_values = select_branch(condition, yes, no)
    nonmissing_branches = [
        value for value in (yes, no) if not (isinstance(value, float) and np.isnan(value))
    ]
    if all(isinstance(value, bool | Factor) for value in nonmissing_branches):
        return make_logical(selected_values != 0, np.isnan(selected_values))
    return selected_values


def check_unambiguous_dates(values: list[Any]) -> None:
    """Reject comparing dates with text such as "01/02/2024", whose month is ambiguous."""
    if not any(isinstance(x, TypedColumn) and x.time_kind in DATE_KINDS for x in values):
        return
    for text in _collect_constants(values):
        if isinstance(text, str) and is_ambiguous_date(text):
            raise RidgeError(
                f"{text!r} may have the day or the month first. Write it as 2024-01-31"
            )


def _collect_constants(values: Iterable[Any]) -> list[Any]:
    """Return the elements of the ``values`` that are not columns."""
    return [item for value in values if not has_rows(value) for item in as_list(value)]


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and value.kind != "logical")


def _cast_to_column_type(value: Any, other_operand: Any) -> Any:
    """Cast a constant to the representation of the column that it is compared with."""
    return (
        other_operand.cast_constant(value)
        if isinstance(other_operand, TypedColumn) and not has_rows(value)
        else value
    )


def _coerce_exact_operands(*values: Any) -> list[Any]:
    """Convert ``values`` to floats, or to exact Python integers if a column has large integers."""
    arrays = coerce_operands(*values)
    if not any(isinstance(value, TypedColumn) and value.has_large_integers for value in values):
        return arrays
    for i, value in enumerate(values):
        if isinstance(value, TypedColumn) and value.has_large_integers:
            factor = as_factor(value)
            arrays[i] = np.array([*factor.levels, np.nan], dtype=object)[factor.codes]
        elif isinstance(value, int):
            arrays[i] = np.array(value, dtype=object)
    return arrays


def _to_label_array(value: Any) -> Any:
    if has_rows(value):
        factor = as_factor(value)
        return factor.map_levels(factor.labels, None)
    (constant,) = as_list(value)
    return np.array(None if pd.isna(constant) else format_level(constant), dtype=object)


def _check_comparable_types(*values: Any) -> None:
    """Reject comparing numbers with non-numeric text, which in R is unequal in every row."""
    strings = [item for item in _collect_constants(values) if isinstance(item, str)]
    if any(map(is_numeric_column, values)) and pd.isna(pd.to_numeric(strings, "coerce")).any():
        raise RidgeError(f"numbers cannot be compared with {format_values(strings)}")


def _compute_level_rank(value: Any, ordered_factor: Factor) -> Any:
    """Return the 1-based index of ``value`` among the levels of ``ordered_factor``."""
    if isinstance(value, Factor):
        return value.recode_levels(ordered_factor.levels, "ordered").compute_ranks()
    if has_rows(value) or format_level(value) not in ordered_factor.labels:
        raise RidgeError(
            "an ordered factor must be compared with one of its levels, "
            f"{format_values(ordered_factor.levels)}"
        )
    return ordered_factor.labels.index(format_level(value)) + 1.0
