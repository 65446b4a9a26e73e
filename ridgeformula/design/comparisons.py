"""Warnings about comparisons in a formula that are probably mistakes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgeformula.errors import emit_warning, format_values
from ridgeformula.formula.levels import strip_invisible
from ridgeformula.formula.values import Factor, as_list, has_rows

COMPARISON_OPERATORS = ("==", "!=", "%in%", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class ComparisonSummary:
    """The outcomes of one comparison in the training rows, additive over partitions.

    ``similar_levels`` occur in the data, and differ from a constant only by invisible characters.
    """

    operator: str
    has_true: bool
    has_false: bool
    similar_levels: frozenset[str]

    @classmethod
    def from_result(cls, operator: str, operands: list[Any], outcome: Factor) -> ComparisonSummary:
        has_true, has_false = (bool(np.any(outcome.codes == code)) for code in (1, 0))
        return cls(operator, has_true, has_false, _find_similar_levels(operands))

    def __add__(self, other: ComparisonSummary) -> ComparisonSummary:
        return ComparisonSummary(
            self.operator,
            self.has_true or other.has_true,
            self.has_false or other.has_false,
            self.similar_levels | other.similar_levels,
        )

    def warn_if_suspicious(self, text: str) -> None:
        """Warn if the comparison ``text`` has ``similar_levels``, or its value matches no row."""
        advice = "Check the spelling, case and units of the value."
        if self.similar_levels:
            emit_warning(
                f"In {text:.200}, the data's {format_values(sorted(self.similar_levels))} does not "
                "match because of whitespace or invisible characters. Clean the column, as with "
                ".str.strip()."
            )
        elif not self.has_true:
            emit_warning(f"The comparison {text:.200} is TRUE in no row. {advice}")
        elif self.operator == "!=" and not self.has_false:
            emit_warning(f"The comparison {text:.200} is FALSE in no row. {advice}")


def _find_similar_levels(operands: list[Any]) -> frozenset[str]:
    constants = (
        constant for operand in operands if not has_rows(operand) for constant in as_list(operand)
    )
    string_constants = {constant for constant in constants if isinstance(constant, str)}
    if not string_constants:
        return frozenset()
    stripped_constants = {*map(strip_invisible, string_constants)}
    levels = (
        level
        for operand in operands
        if isinstance(operand, Factor)
        for level in operand.list_observed_levels()
    )
    return frozenset(
        level
        for level in levels
        if isinstance(level, str)
        and level not in string_constants
        and strip_invisible(level) in stripped_constants
    )
