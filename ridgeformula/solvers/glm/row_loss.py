"""The loss of a GLM, half its deviance, evaluated for many fits in one pass over the rows.

The coefficients θ of a batch of fits are (fits, contrasts, columns), in working coordinates.
``split_indices`` selects the training rows of each fit.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ridgeformula.arrays import DesignMatrix, FloatArray, IntArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.splits import Splits
from ridgeformula.families.family import Family
from ridgeformula.parallel import ignore_fp_errors, make_chunk_slices, parallel_map
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.newton.hessians import (
    BlockDiagonalHessian,
    Hessian,
    HessianBuilder,
    build_gram_hessian,
    build_joint_hessian,
)
from ridgeformula.solvers.newton.loss import LossEvaluation

MIN_PRODUCT_BATCH_SIZE = 16  # A sparse product is inefficient for fewer linear predictors.
# This amortizes a chunk's result, which has an entry for every column.
MIN_CHUNK_ROWS_PER_SPARSE_COLUMN = 4


@dataclass(frozen=True)
class RowLoss:
    """Half a family's deviance, summed over the training rows of ``row_splits``, or all rows.

    ``contrasts`` map θ to the slopes of each output. ``low_rank_hessian``, if set, computes the
    Hessian in place of the Gram matrix.
    """

    chunked_data: ChunkedData
    family: Family
    contrasts: FloatArray
    config: SolverConfig
    row_splits: Splits | None = None
    low_rank_hessian: HessianBuilder | None = None
    dtype: type[np.floating[Any]] = np.float64

    @cached_property
    def float32_loss(self) -> RowLoss:
        return replace(
            self, chunked_data=self.chunked_data.map_chunks(convert_to_float32), dtype=np.float32
        )

    @property
    def exact_hessian_loss(self) -> RowLoss:
        return self

    def evaluate(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        with_values: bool,
        with_diagonals: bool = False,
    ) -> LossEvaluation:
        slopes = self._compute_slopes(thetas)
        # The closure captures these and not self, so that Dask does not serialize the data.
        family, contrasts, row_splits = self.family, self.contrasts, self.row_splits
        chunk_cells = self.config.predictor_chunk_cells

        @ignore_fp_errors  # The line search rejects a step that produces NaN.
        def evaluate_chunk(chunk: ModelData) -> LossEvaluation:
            weights = _compute_split_row_weights(chunk, row_splits)
            return _evaluate_chunk_loss(
                chunk,
                weights,
                family,
                slopes,
                split_indices,
                with_values,
                with_diagonals,
                chunk_cells,
            )

        if sparse_count := int(self.chunked_data.meta.x.is_sparse.sum()):
            chunk_rows = max(MIN_CHUNK_ROWS_PER_SPARSE_COLUMN * sparse_count, chunk_cells // 8)
        else:
            chunk_rows = max(chunk_cells // slopes[..., 0].size, 512)
        evaluation: LossEvaluation = self.chunked_data.reduce_chunks(
            evaluate_chunk, operator.add, chunk_rows
        )
        if len(self.contrasts) == 1:
            return evaluation
        return replace(evaluation, negative_gradients=contrasts.T @ evaluation.negative_gradients)

    def compute_hessians(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        observed: bool,
        allow_block_diagonal: bool = False,
    ) -> list[Hessian]:
        slopes, contrasts, row_splits = (
            self._compute_slopes(thetas),
            self.contrasts,
            self.row_splits,
        )
        family, config = self.family, self.config
        build_hessian = self.low_rank_hessian or partial(build_gram_hessian, config=config)
        compute_information = (
            family.compute_observed_information if observed else family.compute_information
        )
        is_large = thetas[0].size > config.block_preconditioner_min_size
        is_block_diagonal = bool(self.low_rank_hessian) or (allow_block_diagonal and is_large)

        def compute_fit_hessian(
            chunk: ModelData, eta: FloatArray, weights: FloatArray | None, split_index: IntArray
        ) -> Hessian:
            if len(contrasts) > 1 and is_block_diagonal:
                class_weights = _apply_row_weights(
                    family.compute_information_diagonal(chunk.y, eta), weights, split_index
                )
                return BlockDiagonalHessian(
                    [build_hessian(chunk.x, row_weights) for row_weights in class_weights],
                    contrasts,
                )
            row_information = _apply_row_weights(
                project_onto_contrasts(compute_information(chunk.y, eta), contrasts),
                weights,
                split_index,
            )
            return (
                build_joint_hessian(chunk.x, row_information)
                if len(contrasts) > 1
                else build_hessian(chunk.x, row_information[0, 0])
            )

        @ignore_fp_errors
        def compute_chunk_hessians(chunk: ModelData) -> list[Hessian]:
            weights, slope_split_pairs = (
                _compute_split_row_weights(chunk, row_splits),
                zip(slopes, split_indices, strict=False),
            )
            return [
                compute_fit_hessian(
                    chunk, _compute_chunk_eta(chunk, fit_slopes), weights, split_index
                )
                for fit_slopes, split_index in slope_split_pairs
            ]

        def add_hessians(
            left_hessians: list[Hessian], right_hessians: list[Hessian]
        ) -> list[Hessian]:
            return [*map(operator.add, left_hessians, right_hessians)]

        chunk_rows = get_hessian_chunk_rows(self.chunked_data, config)
        if len(contrasts) > 1 and not is_block_diagonal:
            chunk_rows = min(chunk_rows, config.class_matrix_chunk_cells // len(contrasts) ** 2)
        return self.chunked_data.reduce_chunks(compute_chunk_hessians, add_hessians, chunk_rows)

    def _compute_slopes(self, thetas: FloatArray) -> FloatArray:
        slopes = thetas if len(self.contrasts) == 1 else self.contrasts @ thetas
        return slopes.astype(self.dtype, copy=False)


def _evaluate_chunk_loss(
    chunk: ModelData,
    weights: FloatArray | None,
    family: Family,
    slopes: FloatArray,
    split_indices: IntArray,
    with_values: bool,
    with_diagonals: bool,
    chunk_cells: int,
) -> LossEvaluation:
    """Evaluate cache-sized batches of fits, each with two products with the design."""
    x, y = chunk.x, chunk.y
    evaluation = LossEvaluation(np.zeros(len(slopes)), np.empty_like(slopes))
    if with_diagonals and x.sparse is not None:
        evaluation = replace(
            evaluation, hessian_diagonals=np.empty_like(slopes[..., x.dense.shape[1] :])
        )

    def evaluate_fits(fit_slice: slice) -> None:
        eta = _compute_chunk_eta(chunk, slopes[fit_slice])
        apply_weights = partial(
            _apply_row_weights, weights=weights, split_indices=split_indices[fit_slice]
        )
        if with_values:
            deviances = apply_weights(family.compute_deviance(y, eta)[:, None])
            evaluation.loss_values[fit_slice] = deviances.sum(axis=(1, 2), dtype=float) / 2
        evaluation.negative_gradients[fit_slice] = x.rmatvec(
            apply_weights(family.compute_score(y, eta))
        )
        if evaluation.hessian_diagonals is not None:
            information = apply_weights(family.compute_information_diagonal(y, eta))
            evaluation.hessian_diagonals[fit_slice] = x.sparse_squares.rmatvec(information)

    batch_size = max(2 * chunk_cells // max(y.size, 1), MIN_PRODUCT_BATCH_SIZE // len(y))
    parallel_map(evaluate_fits, make_chunk_slices(len(slopes), batch_size))
    return evaluation


def get_hessian_chunk_rows(chunked_data: ChunkedData, config: SolverConfig) -> int:
    """Return a chunk size at which forming cross-products costs much more than merging them."""
    x = chunked_data.meta.x
    dense_count = 1 + x.dense.shape[1]
    return int(
        max(
            config.predictor_chunk_cells // dense_count,
            8 * dense_count,
            MIN_CHUNK_ROWS_PER_SPARSE_COLUMN * x.is_sparse.sum(),
        )
    )


def project_onto_contrasts(information: FloatArray, contrasts: FloatArray) -> FloatArray:
    """Convert each row's ``information`` from the output basis to the contrast basis."""
    if len(contrasts) == 1:
        return information
    contrasts = contrasts.astype(information.dtype)
    return np.asarray(contrasts.T @ np.tensordot(contrasts.T, information, 1))


def _compute_chunk_eta(chunk: ModelData, slopes: FloatArray) -> FloatArray:
    eta = chunk.x.matvec(slopes)
    return eta if chunk.offset is None else np.add(eta, chunk.offset, out=eta)


def _compute_split_row_weights(chunk: ModelData, row_splits: Splits | None) -> FloatArray | None:
    """Return the row weights of each split as (splits, 1, rows), or None if they are all 1."""
    if row_splits is None or chunk.fold_ids is None:
        return chunk.weights[None, None] if chunk.is_weighted else None
    split_weights: FloatArray = row_splits.count_train_occurrences(chunk.fold_ids) * chunk.weights
    return split_weights[:, None]


def _apply_row_weights(
    row_values: FloatArray, weights: FloatArray | None, split_indices: IntArray
) -> FloatArray:
    """Multiply each fit's ``row_values`` in place by the row weights of its split."""
    if weights is None:
        return row_values
    weights = weights[split_indices] if len(weights) > 1 else weights[0]
    row_values *= weights
    if not np.isfinite(row_values.sum()):  # The value of a held-out row may be infinite.
        np.copyto(row_values, 0, where=weights == 0)
    return row_values


def convert_to_float32(model_data: ModelData) -> ModelData:
    def cast_array(array: Any) -> Any:
        return None if array is None else array.astype(np.float32)

    x = DesignMatrix(
        cast_array(model_data.x.dense), cast_array(model_data.x.sparse), model_data.x.is_sparse
    )
    return ModelData(
        x,
        cast_array(model_data.y),
        cast_array(model_data.weights),
        cast_array(model_data.offset),
        model_data.fold_ids,
    )
