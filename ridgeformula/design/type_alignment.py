"""Conversion of columns to the types that they had in the training data.

In new data, a factor may be numeric or unordered text, and a matrix may have its columns permuted.
Training records each column's kind in the ``TransformStateStore``.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from ridgeformula.data.coercion import coerce_numeric
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.datetimes import TIME_KINDS, convert_days_to_dates
from ridgeformula.formula.levels import Level, format_level
from ridgeformula.formula.transform_state import StateDict, TransformState, TransformStateStore
from ridgeformula.formula.values import (
    ColumnValue,
    Factor,
    MatrixValue,
    TypedColumn,
    as_factor,
    as_matrix,
    flag_missing_rows,
    make_logical_column,
)


def align_column_type(
    frame: FrameAdapter, state_store: TransformStateStore, name: str
) -> ColumnValue:
    """Read a column or matrix as its training type, which is numeric if none was recorded."""
    # A factor in a file of format 1 or 2 has no encoding, and has levels such as "b'F'".
    encoding_state = TransformState(state_store, f"encoding {name}")
    column = frame.read_column(
        name, decode_bytes=state_store.is_training or encoding_state.is_fitted
    )
    if isinstance(column, Factor) and column.kind != "logical":
        encoding_state.record_params({"encoding": "utf-8"})
    state = TransformState(state_store, f"column {name}")
    if isinstance(column, TypedColumn) and column.time_kind and not flag_missing_rows(column).all():
        state.record_params({"kind": column.time_kind})
    elif isinstance(column, MatrixValue):
        state.record_params({"kind": "matrix", "suffixes": column.suffixes})
    kind = state.fitted_params.get("kind")

    if kind == "matrix":
        return _align_matrix_columns(name, column, state.fitted_params["suffixes"])
    if kind is None and not state_store.is_training:
        return coerce_numeric(column, f"column {name!r}")
    if isinstance(column, MatrixValue):
        raise RidgeError(
            f"In the fit, {name!r} was one column, but in the new data it is a matrix."
        )
    if kind not in TIME_KINDS:
        return align_factor_levels(state, column)
    if isinstance(column, TypedColumn) and column.time_kind == kind:
        return column
    if not flag_missing_rows(column).all():
        raise RidgeError(f"In the fit, column {name!r} held {kind}s. Convert it to those.")
    missing_values = np.full(len(frame), np.nan)
    return TypedColumn(missing_values, convert_days_to_dates(missing_values), kind)


def _align_matrix_columns(name: str, column: ColumnValue, suffixes: list[str]) -> MatrixValue:
    """Match matrix columns by name if both matrices have names, and otherwise by position."""
    if not isinstance(column, MatrixValue):
        if len(suffixes) > 1:
            raise RidgeError(
                f"In the fit, {name!r} was a matrix of {len(suffixes):,} columns, but it is now "
                "one column. Give it two dimensions, even for a single row."
            )
        return MatrixValue(as_matrix(coerce_numeric(column, f"column {name!r}")).T, suffixes)
    if len(column.suffixes) != len(suffixes):
        raise RidgeError(
            f"The matrix {name!r} has {len(column.suffixes):,} columns, but had "
            f"{len(suffixes):,} in the fit."
        )
    if column.suffixes == suffixes:
        return column
    default_suffixes = MatrixValue.from_array(column.values).suffixes
    if default_suffixes in (suffixes, column.suffixes):
        return MatrixValue(column.values, suffixes)
    indices_by_suffix = dict(zip(column.suffixes, itertools.count()))
    if missing_suffixes := [suffix for suffix in suffixes if suffix not in indices_by_suffix]:
        raise RidgeError(
            f"The matrix {name!r} lacks the columns {format_values(missing_suffixes)} of the fit."
        )
    return MatrixValue(column.values[[indices_by_suffix[suffix] for suffix in suffixes]], suffixes)


def align_factor_levels(state: TransformState, column: ColumnValue) -> ColumnValue:
    """Return a factor with its training kind and levels. A numeric variable is unchanged."""
    if isinstance(column, Factor) and column.levels and state.store.is_training:
        if column.kind in ("factor", "ordered"):
            state.fit_from_summaries(lambda: (column.kind, column.levels), _combine_categories)
        else:  # The levels of text are not recorded, since they may be personal data.
            state.record_params({"kind": column.kind, "levels": []})
    if not state.fitted_params:
        return column
    kind = state.fitted_params["kind"]
    factor = as_factor(column)
    if kind == "logical" and factor.kind != "logical":
        if not set(factor.list_observed_levels()) <= {0, 1}:
            raise RidgeError(f"In the fit, {state.key} was logical, but it now has other values.")
        boolean_values = factor.map_levels([bool(level) for level in factor.levels], missing=False)
        return make_logical_column(boolean_values, factor.codes < 0)
    if kind in ("text", "logical"):
        return replace(factor, kind=kind)
    return factor.recode_levels(state.fitted_params["levels"], kind)


def _combine_categories(summaries: list[tuple[str, list[Level]]]) -> StateDict:
    """Merge the partitions' categories into those that the whole column would have.

    Partitions that were each made categorical have sorted categories, so the union is sorted.
    Partitions sliced from one Categorical keep its order. Otherwise, as in a Parquet file's
    dictionaries, levels are in order of first appearance.
    """
    kind = summaries[0][0]
    level_lists = [[*levels] for levels in dict.fromkeys(tuple(levels) for _, levels in summaries)]
    longest_levels = max(level_lists, key=len)
    if all(_is_subsequence(levels, longest_levels) for levels in level_lists):
        return {"kind": kind, "levels": longest_levels}
    all_levels: list[Any] = [
        *{format_level(level): level for level in itertools.chain(*level_lists)}.values()
    ]
    is_comparable = len({isinstance(level, str) for level in all_levels}) == 1
    if is_comparable and all(map(_has_sorted_levels, level_lists)):
        return {"kind": kind, "levels": sorted(all_levels)}
    if kind == "ordered":
        raise RidgeError(
            f"The ordered column with the levels {format_values(all_levels)} has different "
            "categories in each partition, so their order is not known. Set them with "
            "cat.set_categories()."
        )
    return {"kind": kind, "levels": all_levels}


def _is_subsequence(subsequence: list[Level], sequence: list[Level]) -> bool:
    members = set(subsequence)
    return [level for level in sequence if level in members] == subsequence


def _has_sorted_levels(levels: list[Any]) -> bool:
    return levels == sorted(levels)
