"""Representations of the Hessian of a loss, XᵀWX: dense, low rank, sparse and block diagonal."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ridgeformula.arrays import DesignMatrix, FloatArray, IntArray, SparseArray
from ridgeformula.solvers.config import SolverConfig


@dataclass(frozen=True)
class LowRankHessian:
    """The Hessian of wide data, AᵀA + diag(``diagonal``), stored as its ``factor`` A.

    An exact Hessian has the weighted rows as A. In a sketch, A has few rows and ``diagonal``
    approximates the remaining directions.
    """

    factor: FloatArray
    diagonal: FloatArray | float = 0.0

    def __add__(self, other: LowRankHessian) -> LowRankHessian:
        return LowRankHessian(
            np.vstack([self.factor, other.factor]), self.diagonal + other.diagonal
        )

    def __matmul__(self, vectors: FloatArray) -> FloatArray:
        return np.asarray(self.factor.T @ (self.factor @ vectors) + (self.diagonal * vectors.T).T)

    def toarray(self) -> FloatArray:
        return self.factor.T @ self.factor


class HessianBlocks(NamedTuple):
    """A symmetric matrix, partitioned into a diagonal block and the other columns."""

    diagonal_columns: slice
    other_columns: IntArray
    upper_block: FloatArray | SparseArray  # (diagonal columns, other columns)
    lower_block: FloatArray | SparseArray  # The transpose of upper_block.
    other_block: FloatArray | SparseArray  # (other columns, other columns)


@dataclass(frozen=True)
class SparseHessian:
    """A sparse Hessian. The indicator columns of a factor are orthogonal: a diagonal block."""

    matrix: SparseArray
    config: SolverConfig

    def __add__(self, other: SparseHessian) -> SparseHessian:
        return SparseHessian(self.matrix + other.matrix, self.config)

    def __matmul__(self, vectors: FloatArray) -> FloatArray:
        return np.asarray(self.matrix @ vectors)

    def toarray(self) -> FloatArray:
        return np.asarray(self.matrix.toarray())

    @cached_property
    def dense_matrix(self) -> FloatArray:
        """A cached dense copy, from which the active set method takes many submatrices."""
        return self.toarray()

    @cached_property
    def diagonal(self) -> FloatArray:
        return np.asarray(self.matrix.diagonal(), dtype=float)

    @cached_property
    def diagonal_columns(self) -> slice:
        """The longest range of consecutive columns whose block is diagonal."""
        column_count, column_indices = self.matrix.shape[0], self.matrix.indices
        row_indices = np.repeat(np.arange(column_count), np.diff(self.matrix.indptr))
        lower_triangle_mask = column_indices < row_indices
        # For each column, the first index at which a diagonal block that contains it can start.
        earliest_start = np.zeros(column_count, dtype=column_indices.dtype)
        np.maximum.at(
            earliest_start,
            row_indices[lower_triangle_mask],
            column_indices[lower_triangle_mask] + 1,
        )
        block_starts = np.maximum.accumulate(earliest_start)
        last_index = int(np.argmax(np.arange(column_count) - block_starts))
        return slice(int(block_starts[last_index]), last_index + 1)

    @cached_property
    def blocks(self) -> HessianBlocks:
        other_columns = np.delete(np.arange(len(self.diagonal)), self.diagonal_columns)
        other_rows = self.matrix[other_columns].astype(float)
        lower_block, other_block = (
            other_rows[:, self.diagonal_columns],
            other_rows[:, other_columns],
        )
        cell_count = math.prod(lower_block.shape)
        if cell_count + len(other_columns) ** 2 <= self.config.max_densified_block_cells or (
            lower_block.nnz > self.config.dense_block_min_density * cell_count
            and len(other_columns) ** 2 <= cell_count
        ):
            lower_block, other_block = lower_block.toarray(), other_block.toarray()
        return HessianBlocks(
            self.diagonal_columns, other_columns, lower_block.T, lower_block, other_block
        )


@dataclass(frozen=True)
class BlockDiagonalHessian:
    """An approximate multinomial Hessian, which omits the blocks between classes.

    ``blocks`` has one entry for each class, and θ has one row for each of the ``contrasts``.
    """

    blocks: list[FloatArray | SparseHessian | LowRankHessian]
    contrasts: FloatArray

    def __add__(self, other: BlockDiagonalHessian) -> BlockDiagonalHessian:
        return BlockDiagonalHessian([*map(operator.add, self.blocks, other.blocks)], self.contrasts)

    def __matmul__(self, vectors: FloatArray) -> FloatArray:
        class_pairs = zip(self.blocks, to_class_basis(vectors.T, self.contrasts), strict=True)
        return to_contrast_basis(
            [(block @ class_vectors.T).T for block, class_vectors in class_pairs], self.contrasts
        ).T


def to_class_basis(vectors: FloatArray, contrasts: FloatArray) -> FloatArray:
    """Convert flat coefficient vectors from the contrast basis to (classes, vectors, columns)."""
    return (contrasts @ vectors.reshape(len(vectors), contrasts.shape[1], -1)).swapaxes(0, 1)


def to_contrast_basis(class_vectors: list[FloatArray], contrasts: FloatArray) -> FloatArray:
    """Convert the vectors of each class to flat coefficient vectors in the contrast basis."""
    return (contrasts.T @ np.stack(class_vectors, axis=1)).reshape(len(class_vectors[0]), -1)


Hessian: TypeAlias = FloatArray | SparseHessian | LowRankHessian | BlockDiagonalHessian
HessianBuilder: TypeAlias = Callable[
    [DesignMatrix, FloatArray], FloatArray | SparseHessian | LowRankHessian
]  # Its arguments are the design X and the row weights W.


def build_gram_hessian(
    x: DesignMatrix, weights: FloatArray, config: SolverConfig
) -> FloatArray | SparseHessian:
    """Return XᵀWX for ``x`` in working coordinates, where the dense columns come first."""
    if x.sparse is None:
        return x.compute_gram(weights)
    weighted_dense = x.dense * weights[:, None]
    cross_block = sparse.csr_array(x.sparse.T @ weighted_dense)
    sparse_block = x.sparse.T @ (sparse.diags_array(weights) @ x.sparse)
    blocks = [
        [sparse.csr_array(x.dense.T @ weighted_dense), cross_block.T],
        [cross_block, sparse_block],
    ]
    return SparseHessian(sparse.block_array(blocks, format="csr"), config)


def build_low_rank_hessian(x: DesignMatrix, weights: FloatArray) -> LowRankHessian:
    return LowRankHessian(x.toarray() * np.sqrt(weights[:, None]))


def build_joint_hessian(x: DesignMatrix, weights: FloatArray) -> FloatArray:
    """Return the full multinomial Hessian, for ``weights`` as (contrasts, contrasts, rows)."""
    contrast_count, column_count = len(weights), x.shape[1]
    blocks = np.empty((contrast_count, column_count, contrast_count, column_count))
    for i, j in itertools.combinations_with_replacement(range(contrast_count), 2):
        blocks[i, :, j] = blocks[j, :, i] = x.compute_gram(weights[i, j])
    return blocks.reshape(contrast_count * column_count, contrast_count * column_count)


def densify_hessian(hessian: Hessian) -> FloatArray:
    assert not isinstance(hessian, BlockDiagonalHessian)
    return hessian if isinstance(hessian, np.ndarray) else hessian.toarray()
