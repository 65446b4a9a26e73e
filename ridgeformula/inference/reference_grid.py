"""The reference grid: each column's reference value, and the points of its partial effect."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import BoolArray, IntArray
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.evaluator import ExpressionEvaluator
from ridgeformula.design.schema import DesignSchema
from ridgeformula.errors import RidgeError, format_values, suggest_close_match
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.transform_state import TransformStateStore
from ridgeformula.formula.values import as_factor, as_matrix, flag_matching_rows, flag_missing_rows
from ridgeformula.inference.grid_columns import collect_usage, set_dtype, summarize_column
from ridgeformula.inference.grid_quantiles import summarize_numeric_columns
from ridgeformula.inference.grid_values import GridColumn, get_number_dtype
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import MIN_CELL_ROWS

MAX_SAMPLE_ROWS = 10_000  # They estimate a median to about 0.01 standard deviations.
MAX_SAMPLE_CELLS = 5_000_000
MIN_SAMPLE_ROWS = 200
MAX_CANDIDATE_ROWS = 5_000


@dataclass(frozen=True)
class ReferenceGrid:
    """The ``GridColumn`` of each column that the predictors and offsets are computed from."""

    columns: dict[str, GridColumn]

    @classmethod
    def from_fitted_model(cls, fitted_model: FittedModel) -> ReferenceGrid:
        schema = fitted_model.model_info.schema
        usage = collect_usage(schema)
        used_names = {*usage, *schema.passthrough_names}
        row_count = np.clip(MAX_SAMPLE_CELLS // len(used_names), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
        frame = FrameAdapter(fitted_model.data_source.sample_rows(int(row_count)))

        # Thousands of passthrough columns are much faster as one block.
        passthrough_names = [
            name
            for name in schema.passthrough_names
            if name in frame.numeric_columns and name not in usage
        ]
        summaries = summarize_numeric_columns(frame.make_row_reader(passthrough_names)(slice(None)))
        passthrough_columns = dict(zip(passthrough_names, summaries, strict=True))
        dtype_names = {dtype: get_number_dtype(dtype) for dtype in set(frame.dtypes)}
        evaluator = create_evaluator(schema, frame)
        columns = {}
        for name, dtype in zip(frame.column_names, frame.dtypes, strict=True):
            if grid_column := passthrough_columns.get(name):
                dtype_name = dtype_names[dtype]
                columns[name] = set_dtype(grid_column, dtype_name) if dtype_name else grid_column
            elif name in used_names:
                columns[name] = summarize_column(name, usage[name], schema, evaluator)
        columns |= {
            name: GridColumn("matrix", [], [])
            for name in sorted(used_names)
            if schema.is_matrix(name)
        }
        for term in fitted_model.model_info.matrix_terms:
            means = fitted_model.standardization.mean[term.column_slice].tolist()
            columns[term.source_columns[0]] = GridColumn("matrix", means, [])
        # A function that rejects new rows fails again in effect(), and must not fail in save().
        with suppress(RidgeError):
            columns |= _project_into_domain(schema, {name: columns[name] for name in usage})
        return cls(columns)

    def redact_values(self) -> ReferenceGrid:
        """Return the grid for files and reports, in which no value discloses an individual row."""
        return ReferenceGrid(
            {
                name: grid_column.redacted or grid_column
                for name, grid_column in self.columns.items()
            }
        )

    def has_variation(self, name: str) -> bool:
        return name in self.columns and len(set(self.columns[name].grid_values)) > 1

    def get_column_values(self, argument_name: str, name: Any) -> GridColumn:
        """Return the ``GridColumn`` of ``name``, which the user passed as ``argument_name``."""
        if not (isinstance(name, str) and name in self.columns):
            hint = (
                suggest_close_match(name, self.columns)
                or f" They are {format_values(self.columns, 8)}."
            )
            raise RidgeError(
                f"{argument_name} must be one of the data's columns that the model uses, not "
                f"{name!r:.60}.{hint}"
            )
        if self.columns[name].kind == "matrix":
            raise RidgeError(f"{name!r} is a matrix, and an effect follows one column.")
        if not self.columns[name].grid_values:
            raise _create_redaction_error(name)
        return self.columns[name]

    @cached_property
    def reference_values(self) -> dict[str, Any]:
        """Each column's reference value, as a scalar of the column's type."""
        return {
            name: _restore_scalar(grid_column)
            for name, grid_column in self.columns.items()
            if grid_column.kind != "matrix"
        }

    def build_frame(self, grid: pd.DataFrame) -> FrameAdapter:
        """Return rows with the values in ``grid``, and reference values in the other columns."""
        numeric_values, non_numeric_columns, matrices = {}, {}, {}
        for name, grid_column in self.columns.items():
            if name in grid.columns:
                continue
            if grid_column.kind == "matrix" and not grid_column.reference_value:
                raise RidgeError(f"Effects need the matrix {name!r} to be a term of its own too.")
            if grid_column.reference_value is None and not grid_column.grid_values:
                raise _create_redaction_error(name)
            if grid_column.kind == "matrix":
                matrices[name] = np.tile(grid_column.reference_value, (len(grid), 1))
            elif grid_column.is_number:
                numeric_values[name] = self.reference_values[name]
            else:
                non_numeric_columns[name] = grid_column.restore_dtype(
                    [grid_column.reference_value]
                ).repeat(len(grid))
        # One array, since pandas has an overhead for each separate column at every step.
        numeric_block = np.tile(np.array([*numeric_values.values()], dtype=float), (len(grid), 1))
        reference_frames = [
            pd.DataFrame(numeric_block, grid.index, [*numeric_values]),
            pd.DataFrame(non_numeric_columns, grid.index),
        ]
        frame = FrameAdapter(pd.concat([*reference_frames, grid], axis=1))
        for name, matrix in matrices.items():
            frame = frame.assign_column(name, matrix)
        return frame


def create_evaluator(schema: DesignSchema, frame: FrameAdapter) -> ExpressionEvaluator:
    """Return an evaluator of the fitted formula's variables on ``frame``."""
    return ExpressionEvaluator(
        frame, schema.scope, TransformStateStore(schema.transform_states, "recall")
    )


def _create_redaction_error(name: str) -> RidgeError:
    return RidgeError(
        f"Column {name!r} has no reference values: it is missing throughout, or a saved fit omits "
        f"them because they describe fewer than {MIN_CELL_ROWS} rows. Save with sensitive=True, "
        "or call predict() with values of your choice."
    )


def _restore_scalar(grid_column: GridColumn) -> Any:
    if grid_column.reference_value is None:
        return None
    if grid_column.dtype == "float32":
        return float(
            str(np.float32(grid_column.reference_value))
        )  # So that float32's 0.1 equals 0.1.
    if grid_column.is_number:
        return grid_column.reference_value
    return grid_column.restore_dtype([grid_column.reference_value]).tolist()[0]


def _project_into_domain(
    schema: DesignSchema, columns: dict[str, GridColumn]
) -> dict[str, GridColumn]:
    """Return replacements for ``columns`` whose reference values are outside the formula's domain.

    Two modes may be a combination that ``interaction(a, b)`` never saw, and two medians may be
    outside the domain of ``log(a - b)``. The replacements are the nearest valid grid points.
    """
    reference_grid = ReferenceGrid(
        {name: grid_column for name, grid_column in columns.items() if grid_column.kind != "matrix"}
    )
    sources_by_variable = {
        node.text: source_columns
        for node in [*schema.layout.variable_nodes, *schema.formula.offsets]
        if (source_columns := {*schema.scope.get_source_columns(node)})
        <= reference_grid.columns.keys()
    }
    nodes = [
        node
        for node in [*schema.layout.variable_nodes, *schema.formula.offsets]
        if node.text in sources_by_variable
    ]
    reference_row = reference_grid.build_frame(pd.DataFrame(index=pd.RangeIndex(1)))
    evaluator = create_evaluator(schema, reference_row)
    replacements: dict[str, GridColumn] = {}
    for node in nodes:
        if _flag_valid_rows(schema, evaluator, node).all():
            continue
        candidates = {
            name: _list_candidates(reference_grid.columns[name])
            for name in sorted(sources_by_variable[node.text])
        }
        ranks = _combine_ranks([len(points) for points in candidates.values()])
        candidate_frame = pd.DataFrame(
            {
                name: reference_grid.columns[name].restore_dtype(points).take(rank)
                for (name, points), rank in zip(candidates.items(), ranks, strict=True)
            }
        )
        trial_evaluator = create_evaluator(schema, reference_grid.build_frame(candidate_frame))
        affected_nodes = [
            affected_node
            for affected_node in nodes
            if sources_by_variable[affected_node.text] & candidates.keys()
        ]
        is_valid = np.all(
            [
                _flag_valid_rows(schema, trial_evaluator, affected_node)
                for affected_node in affected_nodes
            ],
            axis=0,
        )
        if not is_valid.any():
            continue
        for (name, points), rank in zip(
            candidates.items(), ranks[:, is_valid.argmax()], strict=True
        ):
            replacements[name] = replace(reference_grid.columns[name], reference_value=points[rank])
        reference_grid = ReferenceGrid(reference_grid.columns | replacements)
        evaluator = create_evaluator(
            schema, reference_grid.build_frame(pd.DataFrame(index=pd.RangeIndex(1)))
        )
    return replacements


def _list_candidates(grid_column: GridColumn) -> list[Any]:
    """Return the reference value, and then the grid points from the nearest to the furthest."""
    if not grid_column.grid_values:
        return [grid_column.reference_value]
    points = grid_column.list_points()
    if grid_column.kind != "levels":
        points = sorted(points, key=lambda point: abs(point - grid_column.reference_value))
    return [*dict.fromkeys([grid_column.reference_value, *points])]


def _combine_ranks(candidate_counts: list[int]) -> IntArray:
    """Return combinations of one rank below each count, as columns ordered by their sums."""
    if math.prod(candidate_counts) <= MAX_CANDIDATE_ROWS:
        ranks = np.indices(candidate_counts).reshape(len(candidate_counts), -1)
    else:
        # Changes to a single column find a nested level, which random combinations would miss.
        single_column_ranks = [
            np.outer(unit_vector, range(candidate_count))
            for unit_vector, candidate_count in zip(
                np.eye(len(candidate_counts), dtype=int), candidate_counts, strict=True
            )
        ]
        sampled_ranks = np.random.default_rng(0).integers(
            candidate_counts, size=(MAX_CANDIDATE_ROWS, len(candidate_counts))
        )
        ranks = np.hstack([*single_column_ranks, sampled_ranks.T])
    return ranks[:, np.argsort(ranks.sum(axis=0), kind="stable")]


def _flag_valid_rows(
    schema: DesignSchema, evaluator: ExpressionEvaluator, node: SyntaxNode
) -> BoolArray:
    """Flag the rows in which the variable ``node`` is finite, or is a level of the model."""
    variable_value = evaluator.evaluate_variable(node)
    variable = schema.variables.get(node.text)
    if variable and variable.is_factor:
        return variable.compute_codes(as_factor(variable_value)) < len(variable.levels)
    return ~(
        flag_missing_rows(variable_value) | flag_matching_rows(np.isinf, as_matrix(variable_value))
    )
