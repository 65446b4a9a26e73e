"""The array types that pass from the design to the solvers.

Throughout the package, data rows are on the *last* axis: a response is (responses, rows), and a
linear predictor along the path is (lambdas, responses, rows). Coefficients are (lambdas,
responses, 1 + columns), intercept first. Only the design matrix is (rows, columns).
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
RowIndices: TypeAlias = slice | IntArray
SparseArray: TypeAlias = Any  # scipy.sparse.csr_array, which ships no types

# A frame stores columns separately, and a wider block would not fit in the CPU cache.
COPY_BLOCK_COLUMNS = 512


@dataclass(frozen=True)
class DesignMatrix:
    """A design matrix with dense and sparse columns, presented in one column order.

    Columns flagged by ``is_sparse`` are in ``sparse_storage``, a CSR array, and the others in
    ``dense``. If the dummy columns have few distinct rows, ``sparse_storage`` is instead a dense
    array of those rows, and ``pattern_indices`` maps each data row to one of them.
    """

    dense: FloatArray
    sparse_storage: SparseArray | None
    is_sparse: BoolArray
    pattern_indices: IntArray | None = None

    @classmethod
    def from_dense(cls, dense: FloatArray) -> DesignMatrix:
        return cls(dense, None, np.zeros(dense.shape[1], dtype=bool))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.is_sparse)

    @cached_property
    def sparse(self) -> SparseArray | None:
        """The sparse columns as a CSR array, with one row for each data row."""
        return (
            self.sparse_storage
            if self.pattern_indices is None
            else csr_array(self.sparse_storage)[self.pattern_indices]
        )

    @cached_property
    def _sparse_transposed(self) -> SparseArray | None:
        """A transposed view, cached because constructing it is slower than a small product."""
        return None if self.sparse is None else self.sparse.T

    @cached_property
    def sparse_squares(self) -> DesignMatrix:
        """The squares of the sparse columns alone."""
        assert self.sparse is not None
        return DesignMatrix(self.dense[:, :0], self.sparse.power(2), self.is_sparse[self.is_sparse])

    def take_rows(self, rows: RowIndices) -> DesignMatrix:
        dense = self.dense[rows] if isinstance(rows, slice) else self.dense.take(rows, axis=0)
        if self.sparse_storage is None:
            return DesignMatrix(dense, None, self.is_sparse)
        if self.pattern_indices is None:
            return DesignMatrix(dense, self.sparse_storage[rows], self.is_sparse)
        return DesignMatrix(dense, self.sparse_storage, self.is_sparse, self.pattern_indices[rows])

    def select_columns(self, column_mask: BoolArray) -> DesignMatrix:
        dense = self.dense[:, column_mask[~self.is_sparse]]
        sparse_mask = column_mask[self.is_sparse]
        if self.sparse_storage is None or not sparse_mask.any():
            return DesignMatrix.from_dense(dense)
        sparse_storage = self.sparse_storage[:, np.flatnonzero(sparse_mask)]
        return DesignMatrix(
            dense, sparse_storage, self.is_sparse[column_mask], self.pattern_indices
        )

    def toarray(self) -> FloatArray:
        """Return all columns as a dense array. It may be a view, so do not modify it."""
        if self.sparse_storage is None:
            return self.dense
        sparse_block = (
            self.sparse_storage.toarray()
            if self.pattern_indices is None
            else self.sparse_storage[self.pattern_indices]
        )
        return self._merge_columns(self.dense, sparse_block)

    def matvec(self, slopes: FloatArray, center: FloatArray | None = None) -> FloatArray:
        """Return (X − center)β for each β along the last axis.

        The centering is implicit, so sparse columns stay sparse. ``center`` is (columns,), or
        (sets, columns) for ``slopes`` of (sets, vectors, columns).
        """
        vectors = slopes.reshape(-1, slopes.shape[-1])
        if self.sparse_storage is None:
            product: FloatArray = vectors @ self.dense.T
        else:
            product = vectors[:, ~self.is_sparse] @ self.dense.T
            sparse_block = (self.sparse_storage @ vectors[:, self.is_sparse].T).T
            product += (
                sparse_block
                if self.pattern_indices is None
                else sparse_block.take(self.pattern_indices, axis=1)
            )
        product = product.reshape(*slopes.shape[:-1], len(self.dense))
        if center is not None:
            product -= slopes @ center[..., None]
        return product

    def matvec_centered(self, slopes: FloatArray, center: FloatArray) -> FloatArray:
        """Return (X − center)β. Dense columns are centred first, to avoid cancellation."""
        centered = replace(self, dense=self.dense - center[~self.is_sparse])
        return centered.matvec(slopes, center * self.is_sparse)

    def rmatvec(self, residuals: FloatArray, center: FloatArray | None = None) -> FloatArray:
        """Return (X − center)ᵀr for each r along the last axis. ``center`` is as in ``matvec``."""
        vectors = residuals.reshape(math.prod(residuals.shape[:-1]), len(self.dense))
        product: FloatArray = vectors @ self.dense
        if self._sparse_transposed is not None:
            product = self._merge_columns(product, (self._sparse_transposed @ vectors.T).T)
        product = product.reshape(*residuals.shape[:-1], self.shape[1])
        if center is not None:
            product -= residuals.sum(axis=-1, keepdims=True) * center[..., None, :]
        return product

    def compute_gram(self, weights: FloatArray) -> FloatArray:
        """Return XᵀWX, for weights of either sign."""
        if self.sparse is None and weights.min(initial=0) >= 0:
            weighted_design = self.dense * np.sqrt(weights)[:, None]
            return np.asarray(weighted_design.T @ weighted_design)  # NumPy uses symmetric syrk.
        gram = np.empty((self.shape[1], self.shape[1]))
        dense_gram_rows = self.rmatvec(self.dense.T * weights)
        gram[~self.is_sparse] = dense_gram_rows
        if self.sparse is not None:
            sparse_gram = (self.sparse.T @ self.sparse.multiply(weights[:, None])).toarray()
            gram[self.is_sparse] = self._merge_columns(
                dense_gram_rows[:, self.is_sparse].T, sparse_gram
            )
        return gram

    def _merge_columns(self, dense: FloatArray, sparse: FloatArray) -> FloatArray:
        merged = np.empty((len(dense), self.shape[1]), dtype=dense.dtype)
        copy_columns(merged, np.flatnonzero(~self.is_sparse), dense)
        copy_columns(merged, np.flatnonzero(self.is_sparse), sparse)
        return merged


@dataclass(frozen=True)
class ModelData:
    """The complete rows of a design matrix, with their responses, weights and offsets.

    In cross-validation, ``fold_ids`` determine each row's membership of the splits.
    """

    x: DesignMatrix
    y: FloatArray
    weights: FloatArray
    offset: FloatArray | None = None
    fold_ids: IntArray | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def y_minus_offset(self) -> FloatArray:
        """The target of the least-squares problem."""
        return self.y if self.offset is None else self.y - self.offset

    def drop_zero_weight_rows(self) -> ModelData:
        return self if self.weights.all() else self.take_rows(np.flatnonzero(self.weights))

    def take_rows(self, rows: RowIndices) -> ModelData:
        offset = None if self.offset is None else self.offset[:, rows]
        fold_ids = None if self.fold_ids is None else self.fold_ids[rows]
        return ModelData(
            self.x.take_rows(rows), self.y[:, rows], self.weights[rows], offset, fold_ids
        )


def concatenate_rows(arrays: list[FloatArray]) -> FloatArray:
    return np.concatenate(arrays, axis=-1)


def select_evenly_spaced(length: int, max_count: int) -> IntArray:
    """Return at most ``max_count`` evenly spaced indices from 0 to ``length - 1``."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(int)


def prepend_intercept(
    eta_at_center: FloatArray | float, slopes: FloatArray, center: FloatArray
) -> FloatArray:
    """Return the intercept followed by ``slopes``, given the linear predictor at ``center``."""
    coefficients = np.empty((*slopes.shape[:-1], slopes.shape[-1] + 1))
    coefficients[..., 0] = eta_at_center - slopes @ center
    coefficients[..., 1:] = slopes
    return coefficients


def compute_linear_predictor(
    x: DesignMatrix, offset: FloatArray | None, coefficients: FloatArray
) -> FloatArray:
    """Return η = intercept + Xβ + offset, for each coefficient vector along the last axis."""
    eta = x.matvec(coefficients[..., 1:])
    eta += coefficients[..., :1]
    return eta if offset is None else eta + offset


def copy_columns(out: FloatArray, columns: IntArray, source: FloatArray) -> None:
    """Assign ``out[:, columns] = source``, for increasing ``columns``."""
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
        destination = out[:, columns[0] : columns[-1] + 1]  # Slicing is several times faster.
        for start in range(0, len(columns), COPY_BLOCK_COLUMNS):
            block = slice(start, start + COPY_BLOCK_COLUMNS)
            destination[:, block] = source[:, block]
    else:
        out[:, columns] = source
