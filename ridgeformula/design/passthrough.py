"""Passthrough columns: numeric columns of the data that enter the design unchanged.

There may be many thousands, so they are read together, one block of rows at a time.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray, SparseArray
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.imputation import WeightedColumnSums, impute_missing
from ridgeformula.formula.values import flag_matching_rows
from ridgeformula.parallel import parallel_map


@dataclass(frozen=True)
class NonFiniteScan:
    """The locations of non-finite values in a set of columns.

    ``missing_by_column`` counts the eligible rows in which each column is NaN. ``missing_mask`` and
    ``infinite_mask`` mark the rows that have NaN or infinity in any of the columns.
    """

    missing_by_column: Counter[str]
    missing_mask: BoolArray
    infinite_mask: BoolArray


@dataclass(frozen=True)
class PassthroughColumns:
    """The passthrough columns of one table.

    ``sparse`` holds those with a sparse pandas dtype, if any. ``read_dense`` reads the others for a
    slice of rows.
    """

    names: Sequence[str]
    is_sparse: BoolArray
    read_dense: Callable[[slice], FloatArray]
    sparse: SparseArray | None

    @classmethod
    def from_frame(cls, frame: FrameAdapter, names: Sequence[str]) -> PassthroughColumns:
        if not frame.sparse_columns:
            return cls(names, np.zeros(len(names), dtype=bool), frame.make_row_reader(names), None)
        is_sparse = np.array([name in frame.sparse_columns for name in names], dtype=bool)
        dense_reader = frame.make_row_reader([*itertools.compress(names, ~is_sparse)])
        sparse_names = [*itertools.compress(names, is_sparse)]
        sparse_matrix = frame.read_sparse_matrix(sparse_names) if sparse_names else None
        return cls(names, is_sparse, dense_reader, sparse_matrix)

    def cache_dense_columns(self) -> PassthroughColumns:
        """Return a copy that reads the dense columns once, for a table of a single row block."""
        dense_matrix = self.read_dense(slice(None))
        return replace(self, read_dense=lambda row_slice: dense_matrix[row_slice])

    def scan_non_finite(self, row_blocks: list[slice], eligible_mask: BoolArray) -> NonFiniteScan:
        missing_mask = np.zeros(len(eligible_mask), dtype=bool)
        infinite_mask = np.zeros(len(eligible_mask), dtype=bool)

        def count_missing(row_slice: slice) -> IntArray | int:
            block = self.read_dense(row_slice)
            # A row's sum is finite only if its entries are, and BLAS sums faster than NumPy tests.
            with np.errstate(all="ignore"):
                if np.isfinite(block @ np.ones(block.shape[1])).all():
                    return 0
            nan_mask = np.isnan(block)
            missing_mask[row_slice] = nan_mask.any(axis=1)
            infinite_mask[row_slice] = flag_matching_rows(np.isinf, block)
            return np.asarray(np.count_nonzero(nan_mask[eligible_mask[row_slice]], axis=0))

        missing_counts = np.zeros(len(self.names), dtype=np.intp)
        missing_counts[~self.is_sparse] = sum(parallel_map(count_missing, row_blocks))
        if self.sparse is not None and not np.isfinite(self.sparse.data).all():
            missing_mask |= flag_matching_rows(np.isnan, self.sparse)
            infinite_mask |= flag_matching_rows(np.isinf, self.sparse)
            eligible_matrix = self.sparse[eligible_mask]
            column_indices = eligible_matrix.indices[np.isnan(eligible_matrix.data)]
            missing_counts[self.is_sparse] = np.bincount(
                column_indices, minlength=eligible_matrix.shape[1]
            )
        missing_by_column = Counter(
            {self.names[j]: int(missing_counts[j]) for j in np.flatnonzero(missing_counts).tolist()}
        )
        return NonFiniteScan(missing_by_column, missing_mask, infinite_mask)

    def find_first_column(self, predicate: np.ufunc, row_index: int) -> str:
        """Return the name of the first column whose value in ``row_index`` meets ``predicate``."""
        row_values = np.empty(len(self.names))
        row_values[~self.is_sparse] = self.read_dense(slice(row_index, row_index + 1))[0]
        if self.sparse is not None:
            row_values[self.is_sparse] = self.sparse[[row_index]].toarray()[0]
        return self.names[int(predicate(row_values).argmax())]

    def compute_weighted_sums(
        self, row_blocks: list[slice], weights: FloatArray
    ) -> WeightedColumnSums:
        block_sums = parallel_map(
            lambda row_slice: WeightedColumnSums.from_matrix(
                self.read_dense(row_slice), weights[row_slice]
            ),
            row_blocks,
        )
        dense_sums: WeightedColumnSums = functools.reduce(operator.add, block_sums)
        if self.sparse is None:
            return dense_sums
        sparse_sums = WeightedColumnSums.from_matrix(self.sparse, weights)
        return WeightedColumnSums(
            self._merge_dense_and_sparse(dense_sums.sums, sparse_sums.sums),
            self._merge_dense_and_sparse(dense_sums.weights, sparse_sums.weights),
        )

    def impute_means(self, means: FloatArray) -> PassthroughColumns:
        dense_means = means[~self.is_sparse]
        return replace(
            self,
            read_dense=lambda row_slice: impute_missing(self.read_dense(row_slice), dense_means),
            sparse=None
            if self.sparse is None
            else impute_missing(self.sparse, means[self.is_sparse]),
        )

    def _merge_dense_and_sparse(self, dense_values: Any, sparse_values: Any) -> FloatArray:
        merged_values = np.empty(len(self.names))
        merged_values[~self.is_sparse] = dense_values
        merged_values[self.is_sparse] = sparse_values
        return merged_values
