"""The reference values of a column, chosen by its type and by how the formula uses it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.design.evaluator import ExpressionEvaluator
from ridgeformula.design.schema import DesignSchema
from ridgeformula.formula.levels import Level, format_level
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.values import ColumnValue, Factor, TypedColumn, as_factor, as_numbers
from ridgeformula.inference.grid_quantiles import summarize_numeric_columns
from ridgeformula.inference.grid_values import (
    GRID_POINTS,
    SECONDS_PER_DAY,
    GridColumn,
    get_grid_dtype,
)
from ridgeformula.model.model_info import MIN_CELL_ROWS

# The calls and operators that match their arguments' exact values.
_MATCHING_FUNCTIONS = {
    "factor",
    "as.factor",
    "ordered",
    "C",
    "relevel",
    "addNA",
    "interaction",
    "strata",
}
_MATCHING_FUNCTIONS |= {"as.character", "==", "!=", "%in%"}
_CONVERSION_FUNCTIONS = ("as.numeric", "as.integer", "as.Date")


@dataclass
class ColumnUsage:
    """The uses of one column in the formula.

    ``variables`` are the formula's variables that depend on it. ``parents`` are the calls and
    operators that take it as an argument, or the column itself where it is a variable.
    """

    variables: list[SyntaxNode] = field(default_factory=list)
    parents: list[SyntaxNode] = field(default_factory=list)

    @property
    def is_code(self) -> bool:
        """Whether the column is only matched exactly, so that interpolated values are invalid."""
        return all(
            node.kind != "name" and node.value in _MATCHING_FUNCTIONS for node in self.parents
        )

    @property
    def has_matching(self) -> bool:
        """Whether the column is matched exactly anywhere, even after a transformation."""
        return any(
            node.args and node.value in _MATCHING_FUNCTIONS
            for variable in self.variables
            for node in variable.iter_nodes()
        )

    def collect_constants(self, schema: DesignSchema) -> set[str]:
        """Return the labels of the constants in its variables, which a saved formula discloses."""
        constants: list[Any] = []
        for node in (node for variable in self.variables for node in variable.iter_nodes()):
            constant = node.value if node.kind == "literal" else None
            if node.kind == "name":
                constant = schema.scope.constants.get(node.value)
            constants += constant if isinstance(constant, list) else [constant]
        return {
            format_level(constant)
            for constant in constants
            if isinstance(constant, str | int | float)
        }


def collect_usage(schema: DesignSchema) -> dict[str, ColumnUsage]:
    """Return the usage of each column in the offsets and in the non-passthrough terms."""
    usage: dict[str, ColumnUsage] = defaultdict(ColumnUsage)
    for variable in [*schema.layout.variable_nodes, *schema.formula.offsets]:
        source_columns = dict.fromkeys(schema.scope.get_source_columns(variable))
        for column_name in source_columns:
            usage[column_name].variables.append(variable)
        if variable.kind == "name":
            usage[variable.value].parents.append(variable)
        for node in variable.iter_nodes():
            for argument in map(_unwrap_column, node.args):
                if argument.kind == "name" and argument.value in source_columns:
                    usage[argument.value].parents.append(node)
    return usage


def _unwrap_column(node: SyntaxNode) -> SyntaxNode:
    """Return the argument of ``as.character``, which a conversion of a factor goes through."""
    return node.args[0] if node.is_call("as.character") else node


def summarize_column(
    column_name: str, usage: ColumnUsage, schema: DesignSchema, evaluator: ExpressionEvaluator
) -> GridColumn:
    """Return the reference values of ``column_name`` in the evaluator's sample of rows."""
    column = evaluator.frame.read_column(column_name)
    dtype = get_grid_dtype(column) if isinstance(column, TypedColumn) else None
    factor = as_factor(column)
    if model_levels := _find_model_levels(column_name, factor, usage, schema):
        return replace(model_levels, dtype=dtype)
    if isinstance(column, Factor) and (
        converted_column := _summarize_converted_text(column, usage, evaluator)
    ):
        return converted_column

    level_column = _summarize_levels(column_name, factor, isinstance(column, Factor), usage, schema)
    is_code = usage.is_code and column_name not in schema.passthrough_names
    is_factor_argument = any(node.kind == "call" for node in usage.parents)
    is_matched_only = is_code and (level_column.redacted is None or is_factor_argument)
    if isinstance(column, Factor) or is_matched_only:
        return set_dtype(level_column, dtype)
    grid_column = _summarize_continuous_column(column)
    if usage.has_matching and grid_column.grid_values and grid_column.points is None:
        disclosable_levels = (level_column.redacted or level_column).grid_values
        if len(disclosable_levels) > GRID_POINTS:
            constants = usage.collect_constants(schema)
            disclosable_levels = [
                level for level in disclosable_levels if format_level(level) in constants
            ]
        is_matched = factor.map_levels(
            [level in disclosable_levels for level in factor.levels], False
        )
        matched_values = _to_grid_units(column)[is_matched]
        points = np.union1d(grid_column.list_points(), matched_values[np.isfinite(matched_values)])
        grid_column = replace(grid_column, points=points.tolist())
    return grid_column


def set_dtype(
    grid_column: GridColumn, dtype: str | None, date_format: str | None = None
) -> GridColumn:
    """Return ``grid_column`` and its redacted replacement with ``dtype`` and ``date_format``."""
    redacted = grid_column.redacted and set_dtype(grid_column.redacted, dtype, date_format)
    return replace(grid_column, dtype=dtype, date_format=date_format, redacted=redacted)


def _find_model_levels(
    column_name: str, factor: Factor, usage: ColumnUsage, schema: DesignSchema
) -> GridColumn | None:
    """Return the levels of a factor of the model that has the column's own values, if any."""
    observed_levels = {format_level(level): level for level in factor.list_observed_levels()}
    for node in usage.variables:
        variable = schema.variables.get(node.text)
        if not (
            variable
            and variable.is_factor
            and {*schema.scope.get_source_columns(node)} == {column_name}
        ):
            continue
        # A level absent from the sample is usable only if the formula preserves the column's type.
        is_text = any(isinstance(level, str) for level in observed_levels.values())
        level_weights = {
            observed_levels.get(format_level(level), level): weight
            for level, weight in zip(variable.levels, variable.level_weights, strict=True)
            if format_level(level) in observed_levels or is_text or not isinstance(level, str)
        }
        if node in usage.parents and observed_levels.keys() <= {*variable.labels}:
            return GridColumn(
                "levels", max(level_weights, key=level_weights.__getitem__), [*level_weights]
            )
    return None


def _summarize_levels(
    column_name: str, factor: Factor, is_text: bool, usage: ColumnUsage, schema: DesignSchema
) -> GridColumn:
    """Return the levels with at least ``MIN_CELL_ROWS`` rows, or that a saved model discloses."""
    level_counts = np.bincount(factor.codes[factor.codes >= 0], minlength=len(factor.levels))
    if not level_counts.any():
        return GridColumn("levels", None, [None])
    mode = factor.levels[level_counts.argmax()]
    if factor.kind == "logical":
        return GridColumn("levels", mode, [False, True])
    disclosed_labels = usage.collect_constants(schema)
    disclosed_labels |= {
        *map(
            format_level, schema.transform_states.get(f"column {column_name}", {}).get("levels", [])
        )
    }
    if any(node.is_call("interaction") and node in usage.variables for node in usage.parents):
        disclosed_labels |= {*factor.labels}  # The interaction's labels contain them.
    disclosable_counts: dict[Level, int] = {
        level: row_count
        for level, row_count in zip(factor.levels, level_counts.tolist(), strict=True)
        if row_count >= MIN_CELL_ROWS or (row_count and format_level(level) in disclosed_labels)
    }
    if (
        any(node.is_call("is.na") for node in usage.parents)
        and len(factor.codes) > level_counts.sum()
    ):
        disclosable_counts[None] = len(factor.codes) - int(level_counts.sum())
    # If all values are rare, as with names, the reference value is a placeholder.
    placeholder = "" if is_text else None
    disclosable_mode = max(
        disclosable_counts, key=disclosable_counts.__getitem__, default=placeholder
    )
    redacted_column = GridColumn("levels", disclosable_mode, [*disclosable_counts])
    if len(disclosable_counts) >= min(2, len(factor.list_observed_levels())):
        return redacted_column
    all_levels = [*factor.list_observed_levels(), *disclosable_counts.keys() & {None}]
    return GridColumn(
        "levels",
        disclosable_mode if disclosable_counts else mode,
        all_levels,
        redacted=redacted_column,
    )


def _summarize_converted_text(
    column: Factor, usage: ColumnUsage, evaluator: ExpressionEvaluator
) -> GridColumn | None:
    """Summarize text that the formula parses as numbers or dates. Otherwise return None."""
    for node in usage.parents:
        if not node.is_call(*_CONVERSION_FUNCTIONS):
            continue
        is_text = column.kind == "text" or node.args[0].is_call("as.character")
        if not (is_text or node.is_call("as.Date")):
            continue  # The numbers are the positions of a factor's levels.
        grid_column = _summarize_continuous_column(evaluator.evaluate_variable(node))
        if not node.is_call("as.Date"):
            return grid_column
        format_candidates = [
            argument.value
            if argument.kind == "literal"
            else evaluator.scope.constants.get(argument.value)
            for argument in node.args
        ]
        date_format = next((text for text in format_candidates if isinstance(text, str)), None)
        return set_dtype(grid_column, "datetime64[us]", date_format)
    return None


def _to_grid_units(column: ColumnValue) -> Any:
    """Return the column in the units of ``GridColumn``."""
    if isinstance(column, TypedColumn) and isinstance(column.series.dtype, pd.PeriodDtype):
        return np.where(column.series.isna(), np.nan, pd.PeriodIndex(column.series).asi8)
    return as_numbers(column)


def _summarize_continuous_column(column: ColumnValue) -> GridColumn:
    numbers = _to_grid_units(column)[:, None]
    if not isinstance(column, TypedColumn):
        return summarize_numeric_columns(numbers)[0]
    if not column.time_kind or isinstance(column.series.dtype, pd.PeriodDtype):
        return set_dtype(summarize_numeric_columns(numbers)[0], get_grid_dtype(column))
    # Times of day are rounded in seconds, since a round fraction of a day is not a round time.
    units_per_day = SECONDS_PER_DAY if np.nansum(numbers % 1) else 1
    decimals = 9 if column.time_kind == "duration" else 6
    (grid_column,) = summarize_numeric_columns((numbers * units_per_day).round(decimals))
    return set_dtype(
        _convert_to_days(grid_column, column.time_kind, units_per_day), get_grid_dtype(column)
    )


def _convert_to_days(grid_column: GridColumn, kind: str, units_per_day: int) -> GridColumn:
    return GridColumn(
        kind,
        grid_column.reference_value and grid_column.reference_value / units_per_day,
        [grid_value / units_per_day for grid_value in grid_column.grid_values],
        points=grid_column.points
        and [grid_value / units_per_day for grid_value in grid_column.points],
        redacted=grid_column.redacted
        and _convert_to_days(grid_column.redacted, kind, units_per_day),
    )
