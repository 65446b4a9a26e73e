"""The small-cell threshold, and a scan of the training rows for the cells that fall below it."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ridgeformula.arrays import BoolArray, DesignMatrix, FloatArray, IntArray, ModelData
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import MIN_CELL_ROWS

# A value shared by all rows outside a small cell is the majority in any sample of this size.
MODE_SAMPLE_ROWS = 2 * MIN_CELL_ROWS - 1
IMPUTED_RTOL = 1e-9  # An imputed value and its column's mean differ only by rounding error.

RowSet = tuple[int, ...]


def is_small(row_counts: Any) -> BoolArray:
    """Return whether cells with these ``row_counts`` are small. An empty cell is not small."""
    count_array = np.asarray(row_counts)
    return np.asarray((count_array > 0) & (count_array < MIN_CELL_ROWS))


class ColumnProfile(NamedTuple):
    """Each column's majority value (0 if it has none), and whether it holds only 0 and 1.

    ``class_counts`` has shape (2, outputs): the numbers of rows whose response is not 0 and not 1.
    """

    modes: FloatArray
    is_binary: BoolArray
    class_counts: IntArray


def profile_columns(fitted_model: FittedModel) -> ColumnProfile:
    """Profile the design's columns in one pass, ignoring imputed values."""
    imputed_values = _get_imputed_values(fitted_model)
    accumulator = fitted_model.sum_over_chunks(
        functools.partial(_ProfileAccumulator.from_chunk, imputed_values)
    )
    medians = np.median(accumulator.first_rows, axis=0)
    is_majority = 2 * (accumulator.first_rows == medians).sum(axis=0) > len(accumulator.first_rows)
    is_dense = ~fitted_model.data_source.chunked_data.meta.x.is_sparse
    modes = np.zeros(len(is_dense))
    modes[is_dense] = np.where(is_majority, medians, 0)
    return ColumnProfile(modes, accumulator.is_binary, accumulator.class_counts)


def scan_cells(
    fitted_model: FittedModel, modes: FloatArray, projections: list[FloatArray]
) -> tuple[dict[int, RowSet], list[dict[float, RowSet]]]:
    """Return the rows of each small column and of each grouping's small cells, in one pass.

    A column's rows are those in which it differs from its mode. Each of the ``projections`` groups
    the rows into cells, keyed by ``x @ projection``. Rows of weight 0 are in no cell.
    """
    imputed_values = _get_imputed_values(fitted_model)
    accumulator = fitted_model.sum_over_chunks(
        functools.partial(_CellRowAccumulator.from_chunk, modes, imputed_values, projections)
    )
    cell_rows = [*map(_collect_small_cells, accumulator.cell_memberships)]
    return _collect_small_cells(accumulator.column_memberships), cell_rows


def _collect_small_cells(memberships: pd.DataFrame) -> dict[Any, RowSet]:
    rows_by_key: dict[Any, list[int]] = {}
    small_memberships = memberships[is_small(memberships.groupby("key")["row"].transform("size"))]
    for cell_key, row_index in zip(
        small_memberships["key"].tolist(), small_memberships["row"].tolist(), strict=True
    ):
        rows_by_key.setdefault(cell_key, []).append(row_index)
    return {cell_key: tuple(sorted(row_indices)) for cell_key, row_indices in rows_by_key.items()}


def _get_imputed_values(fitted_model: FittedModel) -> FloatArray | None:
    """Return each column's imputed value, which is its mean, or None if nothing was imputed."""
    return (
        fitted_model.standardization.mean
        if fitted_model.model_info.schema.imputed_by_column
        else None
    )


def _mark_imputed(entries: FloatArray, imputed_values: FloatArray) -> BoolArray:
    return np.asarray(abs(entries - imputed_values) <= IMPUTED_RTOL * abs(imputed_values))


def _replace_imputed(
    x: DesignMatrix, imputed_values: FloatArray | None, replacements: FloatArray
) -> DesignMatrix:
    """Replace imputed entries of ``x``: by ``replacements`` if dense, and by 0 if sparse."""
    if imputed_values is None:
        return x
    is_imputed = _mark_imputed(x.dense, imputed_values[~x.is_sparse])
    dense_block = np.where(is_imputed, replacements[~x.is_sparse], x.dense)
    if x.sparse is None:
        return DesignMatrix.from_dense(dense_block)
    sparse_block = x.sparse.copy()
    sparse_block.data[
        _mark_imputed(sparse_block.data, imputed_values[x.is_sparse][sparse_block.indices])
    ] = 0
    return DesignMatrix(dense_block, sparse_block, x.is_sparse)


@dataclass(frozen=True)
class _ProfileAccumulator:
    """The first rows of the dense columns, and the rest of a ``ColumnProfile`` so far."""

    first_rows: FloatArray
    is_binary: BoolArray
    class_counts: IntArray

    @classmethod
    def from_chunk(cls, imputed_values: FloatArray | None, chunk: ModelData) -> _ProfileAccumulator:
        chunk = chunk.drop_zero_weight_rows()
        x = _replace_imputed(chunk.x, imputed_values, np.zeros(chunk.x.shape[1]))
        is_binary = np.ones(x.shape[1], dtype=bool)
        is_binary[~x.is_sparse] = ((x.dense == 0) | (x.dense == 1)).all(axis=0)
        if x.sparse is not None:
            non_binary_columns = x.sparse.indices[(x.sparse.data != 0) & (x.sparse.data != 1)]
            is_binary[np.flatnonzero(x.is_sparse)[non_binary_columns]] = False
        class_counts = np.array([(chunk.y != 0).sum(axis=1), (chunk.y != 1).sum(axis=1)])
        return cls(x.dense[:MODE_SAMPLE_ROWS].copy(), is_binary, class_counts)

    def __add__(self, other: _ProfileAccumulator) -> _ProfileAccumulator:
        first_rows = np.vstack([self.first_rows, other.first_rows])[:MODE_SAMPLE_ROWS]
        return _ProfileAccumulator(
            first_rows, self.is_binary & other.is_binary, self.class_counts + other.class_counts
        )


@dataclass(frozen=True)
class _CellRowAccumulator:
    """Frames of (key, row) pairs: all of each small column, and the first few of each cell."""

    row_count: int
    off_mode_counts: IntArray
    column_memberships: pd.DataFrame
    cell_memberships: list[pd.DataFrame]

    @classmethod
    def from_chunk(
        cls,
        modes: FloatArray,
        imputed_values: FloatArray | None,
        projections: list[FloatArray],
        chunk: ModelData,
    ) -> _CellRowAccumulator:
        row_indices = np.flatnonzero(chunk.weights)
        x = chunk.drop_zero_weight_rows().x
        row_counts, memberships = _list_small_column_rows(
            _replace_imputed(x, imputed_values, modes), modes, row_indices
        )
        cell_memberships = [
            _truncate_cells(pd.DataFrame({"key": _project_rows(x, projection), "row": row_indices}))
            for projection in projections
        ]
        return cls(len(chunk), row_counts, memberships, cell_memberships)

    def __add__(self, other: _CellRowAccumulator) -> _CellRowAccumulator:
        def append_rows(
            earlier_memberships: pd.DataFrame, later_memberships: pd.DataFrame
        ) -> pd.DataFrame:
            shifted_memberships = later_memberships.assign(
                row=later_memberships["row"] + self.row_count
            )
            return pd.concat([earlier_memberships, shifted_memberships], ignore_index=True)

        row_counts = self.off_mode_counts + other.off_mode_counts
        memberships = append_rows(self.column_memberships, other.column_memberships)
        membership_pairs = zip(self.cell_memberships, other.cell_memberships, strict=True)
        return _CellRowAccumulator(
            self.row_count + other.row_count,
            row_counts,
            memberships[is_small(row_counts)[memberships["key"].to_numpy()]],
            [
                _truncate_cells(append_rows(*membership_pair))
                for membership_pair in membership_pairs
            ],
        )


def _list_small_column_rows(
    x: DesignMatrix, modes: FloatArray, chunk_row_indices: IntArray
) -> tuple[IntArray, pd.DataFrame]:
    """Return each column's count of off-mode rows, and the (key, row) pairs of small columns."""
    blocks = [(np.flatnonzero(~x.is_sparse), x.dense != modes[~x.is_sparse])]
    if x.sparse is not None:
        blocks.append((np.flatnonzero(x.is_sparse), x.sparse != 0))
    row_counts = np.zeros(x.shape[1], dtype=int)
    memberships = []
    for block_columns, off_mode_mask in blocks:
        row_counts[block_columns] = off_mode_mask.sum(axis=0)
        small_column_indices = np.flatnonzero(is_small(row_counts[block_columns]))
        row_indices, column_indices = off_mode_mask[:, small_column_indices].nonzero()
        column_keys = block_columns[small_column_indices][column_indices]
        memberships.append(
            pd.DataFrame({"key": column_keys, "row": chunk_row_indices[row_indices]})
        )
    return row_counts, pd.concat(memberships, ignore_index=True)


def _truncate_cells(memberships: pd.DataFrame) -> pd.DataFrame:
    """Keep the first ``MIN_CELL_ROWS`` rows of each cell, which show whether it is small."""
    return memberships.groupby("key", sort=False).head(MIN_CELL_ROWS)


def _project_rows(x: DesignMatrix, projection: FloatArray) -> FloatArray:
    """Return ``x @ projection``, with bitwise equal results for equal rows."""
    x, projection = x.select_columns(projection != 0), projection[projection != 0]
    # A sparse product sums every row in the same order, which BLAS does not guarantee.
    row_keys: FloatArray = sparse.csr_array(x.dense) @ projection[~x.is_sparse]
    return row_keys if x.sparse is None else row_keys + x.sparse @ projection[x.is_sparse]
