"""Means and cross-products of [X, y], which can be pooled over chunks, folds and partitions."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ridgeformula.arrays import (
    BoolArray,
    DesignMatrix,
    FloatArray,
    IntArray,
    ModelData,
    SparseArray,
)
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.memory import check_memory
from ridgeformula.parallel import make_chunk_slices
from ridgeformula.solvers.config import SolverConfig

MAX_QUADRATIC_FORM_CELLS = 2**19  # The coefficients whose RSS is computed at once.
# An RSS below this fraction of the terms that canceled in it has too few significant digits.
RSS_CANCELLATION_RTOL = 1e-6
# Cross-products up to this condition number give about nine significant digits.
MAX_CONDITION_NUMBER = 1e7
# At this multiple of that condition number they still give the three digits of a coarse search.
COARSE_CONDITION_FACTOR = 1e6
# Centering a constant column leaves at most this fraction of its raw sum of squares.
CENTERING_CANCELLATION_RTOL = 1e-11


class RssEstimate(NamedTuple):
    """An RSS and the magnitude of the terms that canceled in it, each (penalties, responses)."""

    rss: FloatArray
    term_magnitude: FloatArray

    @property
    def is_accurate(self) -> bool:
        return bool(np.all(self.rss >= RSS_CANCELLATION_RTOL * self.term_magnitude))


@dataclass(frozen=True)
class Moments:
    """The weighted means and cross-products of some rows of [X, y].

    ``dense_cross_products`` has the centered products of every column with every dense column.
    ``sparse_cross_products`` has the products among the sparse columns, which stay uncentered and
    sparse until they are used. This allows a factor with 50,000 levels.
    """

    row_count: int  # The rows with a positive weight.
    total_weight: float
    log_weight_sum: float  # The log-likelihood needs this.
    mean: FloatArray
    dense_cross_products: FloatArray
    sparse_cross_products: SparseArray | None
    is_sparse: BoolArray

    @classmethod
    def from_rows(cls, chunked_data: ChunkedData, config: SolverConfig) -> Moments:
        x = chunked_data.meta.x
        description = f"The cross-products of {x.shape[1]:,} columns"
        check_memory(4 * (x.dense.shape[1] + 1) * x.shape[1], description, "Use fewer terms.")
        moments: Moments = chunked_data.reduce_chunks(
            cls.from_chunk, operator.add, get_moments_chunk_rows(chunked_data, config)
        )
        return moments

    @classmethod
    def from_chunk(cls, model_data: ModelData) -> Moments:
        """Compute the moments from one product BᵀB, where B is √w [dense columns, y, 1].

        The column of ones gives the sums s, and the centered products are BᵀB − ssᵀ / W.
        """
        x, y = model_data.x, model_data.y_minus_offset
        weights: FloatArray = np.ascontiguousarray(model_data.weights)
        is_sparse = np.concatenate([x.is_sparse, np.zeros(len(y), dtype=bool)])
        dense_count = x.dense.shape[1]
        row_count = int(np.count_nonzero(weights))
        if not row_count:
            cross_products = np.zeros((len(is_sparse), dense_count + len(y)))
            return cls(0, 0.0, 0.0, np.zeros(len(is_sparse)), cross_products, None, is_sparse)

        # Shifting by one of the rows removes a large mean, and leaves a constant exactly zero.
        pivot_index = int(weights.argmax()) if model_data.is_weighted else 0
        shift: FloatArray = np.concatenate([x.dense[pivot_index], y[:, pivot_index]])
        block = np.empty((len(weights), len(shift) + 1))
        np.subtract(x.dense, shift[:dense_count], out=block[:, :dense_count])
        np.subtract(y.T, shift[dense_count:], out=block[:, dense_count:-1])
        block[:, -1] = 1
        sqrt_weights = weights
        log_weight_sum = 0.0
        if model_data.is_weighted:
            sqrt_weights = np.sqrt(weights)
            log_weight_sum = float(np.log(weights[weights > 0]).sum())
            block *= sqrt_weights[:, None]

        products: FloatArray = block.T @ block
        sparse_cross_products = None
        if x.pattern_indices is not None:
            products, shift = _add_dummy_products(
                x, pivot_index, sqrt_weights, block, products, shift
            )
            is_sparse = np.zeros_like(is_sparse)
        elif x.sparse is not None:
            weighted_sparse = (
                x.sparse.multiply(sqrt_weights[:, None]).tocsr()
                if model_data.is_weighted
                else x.sparse
            )
            dense_products = products
            products = np.empty((len(is_sparse) + 1, len(dense_products)))
            products[np.append(~is_sparse, True)] = dense_products
            products[:-1][is_sparse] = weighted_sparse.T @ block
            sparse_cross_products = _compute_sparse_cross_products(weighted_sparse)
        total_weight = float(weights.sum())
        column_sums = products[:-1, -1]
        cross_products = products[:-1, :-1] - column_sums[:, None] * (
            column_sums[~is_sparse] / total_weight
        )
        mean = column_sums / total_weight
        mean[~is_sparse] += shift
        return cls(
            row_count,
            total_weight,
            log_weight_sum,
            mean,
            cross_products,
            sparse_cross_products,
            is_sparse,
        )

    def __add__(self, other: Moments) -> Moments:
        """Pool two sets of rows. There is no subtraction: it would cancel around an outlier."""
        if not (self.row_count and other.row_count):
            return self if self.row_count else other
        total_weight = self.total_weight + other.total_weight
        mean_difference = other.mean - self.mean
        cross_products = (self.total_weight * other.total_weight / total_weight * mean_difference)[
            :, None
        ] * mean_difference[~self.is_sparse]
        cross_products += self.dense_cross_products
        cross_products += other.dense_cross_products
        return Moments(
            self.row_count + other.row_count,
            total_weight,
            self.log_weight_sum + other.log_weight_sum,
            self.mean + mean_difference * (other.total_weight / total_weight),
            cross_products,
            None
            if self.sparse_cross_products is None
            else self.sparse_cross_products + other.sparse_cross_products,
            self.is_sparse,
        )

    def to_uncentered(self) -> Moments:
        """Return the moments about 0, for a model without an intercept."""
        cross_products = self.dense_cross_products + self.total_weight * np.outer(
            self.mean, self.mean[~self.is_sparse]
        )
        return replace(self, mean=np.zeros_like(self.mean), dense_cross_products=cross_products)

    @property
    def memory_size(self) -> int:
        """The number of floats in memory, counting the index of a sparse entry as one."""
        return self.dense_cross_products.size + (
            0 if self.sparse_cross_products is None else 2 * int(self.sparse_cross_products.nnz)
        )

    @cached_property
    def sums_of_squares(self) -> FloatArray:
        """Each column's sum of squares about its mean."""
        if self.sparse_cross_products is None:
            return np.maximum(self.dense_cross_products.diagonal(), 0)
        dense_indices, sparse_indices = self._dense_and_sparse_indices
        sums_of_squares = np.empty(len(self.mean))
        sums_of_squares[dense_indices] = np.maximum(
            self.dense_cross_products[dense_indices].diagonal(), 0
        )
        sums_of_squares[sparse_indices] = center_sums_of_squares(
            self.sparse_cross_products.diagonal(), self.mean[sparse_indices], self.total_weight
        )
        return sums_of_squares

    @cached_property
    def _dense_and_sparse_indices(self) -> tuple[IntArray, IntArray]:
        """The indices of the dense columns, and those of the sparse columns."""
        return np.flatnonzero(~self.is_sparse), np.flatnonzero(self.is_sparse)

    def multiply_cross_products(self, vectors: FloatArray) -> FloatArray:
        """Return the cross-product matrix times each row of ``vectors``."""
        if self.sparse_cross_products is None:
            return np.asarray(vectors @ self.dense_cross_products)
        dense_indices, sparse_indices = self._dense_and_sparse_indices
        mean = self.mean[sparse_indices]
        sparse_components = vectors.take(sparse_indices, axis=1)
        product: FloatArray = vectors.take(dense_indices, axis=1) @ self.dense_cross_products.T
        product[:, dense_indices] = vectors @ self.dense_cross_products
        centering_correction = (sparse_components @ mean)[:, None] * (self.total_weight * mean)
        product[:, sparse_indices] += (
            self.sparse_cross_products @ sparse_components.T
        ).T - centering_correction
        return product

    def multiply_gram(self, slopes: FloatArray) -> FloatArray:
        """Return the Gram matrix, which is the block for X alone, times each row of ``slopes``."""
        column_count = slopes.shape[-1]
        if self.sparse_cross_products is None:
            return slopes @ self.dense_cross_products[:column_count, :column_count]
        vectors = np.zeros((slopes.size // column_count, len(self.mean)))
        vectors[:, :column_count] = slopes.reshape(-1, column_count)
        return self.multiply_cross_products(vectors)[:, :column_count].reshape(slopes.shape)

    def get_cross_product_rows(self, row_indices: IntArray) -> FloatArray:
        """Return the rows of the cross-product matrix at ``row_indices``, as a dense array."""
        if self.sparse_cross_products is None:
            return self.dense_cross_products[row_indices]
        dense_indices, sparse_indices = self._dense_and_sparse_indices
        is_sparse = self.is_sparse[row_indices]
        products = np.empty((len(row_indices), len(self.mean)))
        products[~is_sparse] = self.dense_cross_products[
            :, np.searchsorted(dense_indices, row_indices[~is_sparse])
        ].T
        if is_sparse.any():
            row_indices = row_indices[is_sparse]
            sparse_block = self.sparse_cross_products[
                np.searchsorted(sparse_indices, row_indices)
            ].toarray()
            sparse_block -= self.total_weight * np.outer(
                self.mean[row_indices], self.mean[sparse_indices]
            )
            products[np.ix_(is_sparse, dense_indices)] = self.dense_cross_products[row_indices]
            products[np.ix_(is_sparse, sparse_indices)] = sparse_block
        return products

    def compute_rss(self, coefficients: FloatArray) -> RssEstimate:
        """Return the weighted RSS of ``coefficients``, without a pass over the rows.

        A residual is [X, y] u plus the intercept, where u has the slopes and −1 for the response.
        So the RSS is uᵀCu + W (mean residual)², where C is the centered cross-product matrix.
        """
        penalty_count, response_count, coefficient_count = coefficients.shape
        if (
            len(
                batches := make_chunk_slices(
                    penalty_count, MAX_QUADRATIC_FORM_CELLS // coefficient_count
                )
            )
            > 1
        ):
            return RssEstimate(
                *np.hstack([self.compute_rss(coefficients[batch]) for batch in batches])
            )
        vectors: FloatArray = np.empty((penalty_count, response_count, len(self.mean)))
        vectors[..., : coefficient_count - 1] = coefficients[..., 1:]
        vectors[..., coefficient_count - 1 :] = -np.eye(response_count)
        vectors = vectors.reshape(penalty_count * response_count, -1)
        mean_residual = coefficients[..., 0].ravel() + vectors @ self.mean
        rss = (
            np.einsum("ij,ij->i", vectors, self.multiply_cross_products(vectors))
            + self.total_weight * mean_residual**2
        )
        term_magnitude = vectors**2 @ self.sums_of_squares
        return RssEstimate(
            rss.reshape(penalty_count, response_count),
            term_magnitude.reshape(penalty_count, response_count),
        )


def get_moments_chunk_rows(chunked_data: ChunkedData, config: SolverConfig) -> int:
    """Return a chunk length that fills the CPU cache and outweighs the chunk's cross-products."""
    x = chunked_data.meta.x
    dense_count = x.dense.shape[1] + len(chunked_data.meta.y)
    return int(max(config.chunk_cells // dense_count, 8 * dense_count, 2 * x.shape[1]))


def estimate_sparse_gram_entries(sparse_columns: SparseArray) -> float:
    """Estimate the number of column pairs that share a row, from the entry counts."""
    row_count, column_count = sparse_columns.shape
    entries_per_row = np.diff(sparse_columns.indptr).astype(float)
    # The mean over all entries of the entry count of their row.
    mean_row_entry_count = entries_per_row @ entries_per_row / max(sparse_columns.nnz, 1)
    return (
        float(
            np.minimum(
                np.bincount(sparse_columns.indices) * mean_row_entry_count, column_count
            ).sum()
        )
        if row_count
        else 0
    )


def _compute_sparse_cross_products(sparse_columns: SparseArray) -> SparseArray:
    description = f"The cross-products of {sparse_columns.shape[1]:,} sparse columns"
    check_memory(
        4 * estimate_sparse_gram_entries(sparse_columns),
        description,
        "Use larger lambdas, or fewer terms.",
    )
    return (sparse_columns.T @ sparse_columns).tocsr()


def _add_dummy_products(
    x: DesignMatrix,
    pivot_index: int,
    sqrt_weights: FloatArray,
    block: FloatArray,
    products: FloatArray,
    shift: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Extend ``products`` and ``shift`` by the dummy columns, in the order of [X, y, 1].

    The dummies are D = E T, where the table T has each distinct row of dummies, and E indicates
    each row's pattern. With S = Eᵀ√w B, the sum of ``block`` within each pattern,

        Dᵀ√w B = TᵀS        and        DᵀWD = Tᵀ diag(each pattern's weight) T

    and those weights are S's last column. Only S takes a pass over the rows.
    """
    assert x.sparse_storage is not None and x.pattern_indices is not None
    index_pointers = np.arange(len(sqrt_weights) + 1, dtype=np.int32)
    pattern_sums = (
        csc_array(
            (sqrt_weights, x.pattern_indices, index_pointers),
            (len(x.sparse_storage), len(sqrt_weights)),
        )
        @ block
    )
    pivot_dummies = x.sparse_storage[x.pattern_indices[pivot_index]]
    pattern_table = x.sparse_storage - pivot_dummies
    dummy_block_products = pattern_table.T @ pattern_sums
    products = np.block(
        [
            [products, dummy_block_products.T],
            [dummy_block_products, pattern_table.T * pattern_sums[:, -1] @ pattern_table],
        ]
    )

    is_dummy = np.zeros(len(products), dtype=bool)
    is_dummy[: x.shape[1]] = x.is_sparse
    column_indices = np.concatenate([np.flatnonzero(~is_dummy), np.flatnonzero(is_dummy)])
    column_order = np.argsort(column_indices)
    return products[column_order][:, column_order], np.concatenate([shift, [0], pivot_dummies])[
        column_order[:-1]
    ]


def center_sums_of_squares(
    raw_sums_of_squares: FloatArray, mean: FloatArray, total_weight: float
) -> FloatArray:
    """Return the sums of squares about ``mean``, with exactly 0 for a constant column."""
    sums_of_squares = raw_sums_of_squares - total_weight * mean**2
    return np.where(
        sums_of_squares > CENTERING_CANCELLATION_RTOL * raw_sums_of_squares, sums_of_squares, 0.0
    )
