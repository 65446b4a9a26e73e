"""Validation of factors that cannot be coded, or that are probably not meant as factors."""

from __future__ import annotations

import re
from collections import defaultdict

from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, emit_warning, format_values
from ridgeformula.formula.levels import strip_invisible
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.values import FLOAT64_EXACT_INTEGER_LIMIT

MAX_POLYNOMIAL_LEVELS = 95  # R has the same limit.
MAX_HELMERT_LEVELS = 2_000  # The Helmert coding matrix is dense.
MAX_NUMERIC_TEXT_LEVELS = 20  # More distinct numbers than this are measurements, not codes.
IDENTIFIER_MIN_UNIQUE_FRACTION = 0.9  # Distinct values per row, from which text is an identifier.

_NUMBER_PATTERN = re.compile(r"\s*[-+]?\d*\.?\d+\s*")
_FORMATTED_NUMBER_PATTERN = re.compile(
    r"\s*[-+−<>(]?[$€£¥]?\s*-?[.,]?\d[\d\s.,']*([eE][-+]?\d+)?[%€)]?\s*"
)


def check_factor(node: SyntaxNode, variable: VariableInfo) -> None:
    """Raise or warn if a factor predictor is invalid or suspicious."""
    if len(variable.levels) == 1:
        emit_warning(
            f"{node.text} has the one level {format_values(variable.levels)}, and was left out."
        )
        return
    if any(
        isinstance(level, float) and abs(level) >= FLOAT64_EXACT_INTEGER_LIMIT
        for level in variable.levels
    ):
        emit_warning(
            f"The levels of {node.text} are floats too large to keep every digit, so different "
            'identifiers may have become one. Store them as text, or with the dtype "Int64".'
        )
    base_level = variable.requested_contrast.base if variable.requested_contrast else None
    if base_level is not None and base_level not in variable.labels:
        raise RidgeError(f"The base of {node.text}, {base_level!r}, is in none of the rows used.")
    if node.kind == "name" and variable.kind == "text":
        _check_text_column(node.text, variable)
    elif node.kind == "name":
        _check_categorical_column(node.text, variable)


def warn_of_invisible_levels(variable_text: str, variable: VariableInfo) -> None:
    """Warn of levels that are blank, or that differ only by whitespace or invisible characters."""
    levels_by_stripped_text = defaultdict(list)
    for level in variable.levels:
        if isinstance(level, str):
            levels_by_stripped_text[strip_invisible(level)].append(level)
    if blank_levels := levels_by_stripped_text.pop("", None):
        emit_warning(
            f"{variable_text} has the blank level {format_values(blank_levels)}, which is fitted "
            "like any other. If it represents a missing value, replace it with None."
        )
    if similar_levels := [
        level for group in levels_by_stripped_text.values() if len(group) > 1 for level in group
    ]:
        emit_warning(
            f"{variable_text} has levels that differ only by whitespace or invisible characters: "
            f"{format_values(similar_levels, 6)}. They are fitted separately. To merge them, clean "
            "the column, as with .str.strip()."
        )


def check_contrast(variable_text: str, variable: VariableInfo, is_one_hot: bool) -> None:
    """Raise if a dense contrast is requested for more levels than it supports."""
    contrast = variable.resolve_contrast(is_one_hot)
    if contrast is None or contrast.is_sparse:
        return
    max_level_count = MAX_POLYNOMIAL_LEVELS if contrast.is_polynomial else MAX_HELMERT_LEVELS
    if len(variable.levels) > max_level_count:
        contrast_name = "polynomial" if contrast.is_polynomial else "Helmert"
        raise RidgeError(
            f"{variable_text} has {len(variable.levels):,} levels, and {contrast_name} contrasts "
            f"can code {max_level_count:,}. For a column for each level, use factor(x, ordered = "
            "FALSE)."
        )


def _is_mostly_numeric(labels: list[str]) -> bool:
    """Return whether ``labels`` are too numerous to be codes, and mostly look like numbers."""
    if len(labels) <= MAX_NUMERIC_TEXT_LEVELS:
        return False
    return (
        sum(bool(_FORMATTED_NUMBER_PATTERN.fullmatch(label)) for label in labels) > len(labels) / 2
    )


def _find_non_numeric_levels(variable: VariableInfo) -> list[str]:
    return [
        level
        for level in variable.levels
        if isinstance(level, str) and not _NUMBER_PATTERN.fullmatch(level)
    ]


def _check_categorical_column(column_name: str, variable: VariableInfo) -> None:
    """Raise for a numeric column with value labels. An all-numeric categorical is valid."""
    value_labels = _find_non_numeric_levels(variable)
    if value_labels and _is_mostly_numeric(variable.labels):
        raise RidgeError(
            f"Column {column_name} is categorical, but mostly numbers, with labels such as "
            f"{format_values(value_labels)}, as value labels from Stata or SPSS give. Convert it "
            f"to numbers, or write as.numeric(as.character({column_name})), for which the labels "
            f"are missing, or factor({column_name}, ordered = FALSE), which has "
            f"{len(variable.levels):,} levels."
        )


def _check_text_column(column_name: str, variable: VariableInfo) -> None:
    labels = variable.labels
    if len(labels) <= MAX_NUMERIC_TEXT_LEVELS:
        return
    if _is_mostly_numeric(labels):
        non_numeric_levels = _find_non_numeric_levels(variable)
        raise RidgeError(
            f"Column {column_name} is text, but mostly numbers, with values such as "
            f"{format_values(non_numeric_levels or labels)}. Convert it to numbers, or replace the "
            f"term with as.numeric({column_name}), for which other text is missing, or "
            f"factor({column_name}), which has {len(labels):,} levels. If it is an identifier, "
            f"leave it out: '. - {column_name}'."
        )
    if len(labels) >= IDENTIFIER_MIN_UNIQUE_FRACTION * sum(variable.level_counts):
        emit_warning(
            f"Column {column_name} looks like an identifier: it has {len(labels):,} different "
            f"values in {sum(variable.level_counts):,} rows. To leave it out, write '. - "
            f"{column_name}'."
        )
