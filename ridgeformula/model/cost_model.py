"""The cost model that selects the statistics for a printout, a report or a default file.

Those outputs may take one second more than a default ``cv()``. Costs are estimated from the
problem's dimensions and conditioning, in seconds on a reference core. No clock or cache is read, so
the same fit always gives the same output. ``benchmarks/output_cost.py`` checks the calibration.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.solvers.interface import Solver
from ridgeformula.solvers.moments import RSS_CANCELLATION_RTOL

BUDGET_SECONDS = 0.6  # The rest of the second covers formatting and the error of the estimates.
NEGLIGIBLE_SECONDS = 0.02

MULTIPLY_ADD_SECONDS = 3e-11  # in a dense matrix product
ELEMENT_SECONDS = 5e-9  # for each element that a pass over a large array reads and writes
DENSE_CALL_SECONDS = 2e-5  # the overhead of one block of the information matrix
SPARSE_CALL_SECONDS = 4e-4

# Multiply-adds for a matrix of order m, as multiples of m³.
CHOLESKY_SOLVE_FACTOR = 2.5
EIGH_FACTOR = 8
SVD_FACTOR = 40  # including the Jacobi SVD that badly scaled columns need

NEWTON_ITERATIONS = 8  # at λ = 0

# Lower bounds on a default cv() by Newton's method, for each row and output.
CV_ROW_SECONDS = 6e-6
CV_ENTRY_SECONDS = 8e-8  # for each stored entry of the row
RISK_SET_FACTOR = 2  # the cost of a Cox fit relative to a GLM of the same dimensions
CV_SPARSE_PASSES = 50  # A least-squares cv() that iterates reads each sparse entry this often.

HUGE_PENALTY = 1e100  # The spectrum from the cross-products is always accurate here.


class StatisticsSelection(NamedTuple):
    """The statistics of one fit whose total cost is within the budget."""

    has_df: bool
    has_unpenalized_fit: bool
    has_std_errors: bool


@dataclass(frozen=True)
class CostModel:
    """Estimated times for ``solver`` to compute each statistic from ``chunked_data``."""

    model_info: ModelInfo
    chunked_data: ChunkedData
    solver: Solver

    def can_afford_df(self, penalty: float, lambda_count: int) -> bool:
        """Return whether the df of ``lambda_count`` fits, down to ``penalty``, fit the budget."""
        return self._estimate_df_seconds(penalty, lambda_count) <= self._budget_seconds

    def select_statistics(self, penalty: float, needs_unpenalized: bool) -> StatisticsSelection:
        """Allocate the budget to the df, the fit at λ = 0 and the standard errors, in order."""
        remaining_seconds = self._budget_seconds - self._estimate_df_seconds(penalty, 1)
        has_df = remaining_seconds >= 0
        seconds = (
            self._estimate_unpenalized_seconds(remaining_seconds) if needs_unpenalized else 0.0
        )
        has_unpenalized = has_df and seconds <= remaining_seconds
        if has_unpenalized:
            remaining_seconds -= seconds
        return StatisticsSelection(
            has_df, has_unpenalized, self._covariance_seconds <= remaining_seconds
        )

    # Dimensions

    @property
    def _uses_spectrum(self) -> bool:
        """Whether one eigendecomposition serves every lambda and every response."""
        return self.model_info.family.is_least_squares and not self.model_info.bounds

    @property
    def _is_row_space_reduced(self) -> bool:
        return self.solver.decomposition_size < len(self.model_info.column_sds)

    @property
    def _output_count(self) -> int:
        return 1 if self._uses_spectrum else len(self.model_info.output_labels)

    @property
    def _contrast_count(self) -> int:
        return self.model_info.family.count_slope_vectors(len(self.model_info.output_labels))

    @property
    def _hessian_order(self) -> int:
        return self._contrast_count * (1 + self.solver.decomposition_size)

    @cached_property
    def _dense_column_count(self) -> int:
        return int(self.chunked_data.meta.x.dense.shape[1])

    @cached_property
    def _sparse_entries_per_row(self) -> float:
        """The exact mean for a sparse matrix, and otherwise one for each sparse term."""
        if self.model_info.matrix_terms and isinstance(self.chunked_data, InMemoryData):
            sparse_block = self.chunked_data.model_data.x.sparse
            return 0.0 if sparse_block is None else float(sparse_block.nnz / sparse_block.shape[0])
        is_sparse = self.chunked_data.meta.x.is_sparse
        return float(
            sum(
                is_sparse[term.column_slice.start]
                for term in self.model_info.schema.layout.encoded_terms
            )
        )

    # Costs

    @property
    def _budget_seconds(self) -> float:
        """The time limit. A least-squares ``cv()`` only offsets the data passes of ``save``."""
        if self.model_info.family.is_least_squares:
            return BUDGET_SECONDS
        entry_count = min(
            self._dense_column_count + self._sparse_entries_per_row, self.solver.decomposition_size
        )
        row_seconds = self._risk_set_factor * (CV_ROW_SECONDS + CV_ENTRY_SECONDS * entry_count)
        return BUDGET_SECONDS + self.model_info.nobs * self._output_count * row_seconds

    @property
    def _risk_set_factor(self) -> int:
        return RISK_SET_FACTOR if self.model_info.family.has_risk_sets else 1

    def _estimate_information_seconds(self, is_dense: bool = False) -> float:
        """Estimate XᵀWX, with a block for each pair of contrasts. ``is_dense`` ignores sparsity."""
        row_count, dense_count, sparse_count = self.model_info.nobs, self._dense_column_count, 0.0
        if self.model_info.family.is_least_squares:
            # With bounds, tall data is represented by its cross-products.
            row_count = min(row_count, self.solver.decomposition_size)
        if is_dense or self._is_row_space_reduced or self.model_info.family.has_risk_sets:
            dense_count = self.solver.decomposition_size
        else:
            sparse_count = self._sparse_entries_per_row
        block_seconds = SPARSE_CALL_SECONDS if sparse_count else DENSE_CALL_SECONDS
        block_seconds += row_count * _estimate_outer_product_seconds(1 + dense_count, sparse_count)
        block_count = self._contrast_count * (self._contrast_count + 1) / 2
        # Each row's weights are a matrix over the outputs, which is projected onto the contrasts.
        weight_seconds = 2 * ELEMENT_SECONDS + 4 * self._output_count * MULTIPLY_ADD_SECONDS
        weight_count = row_count * self._output_count**2
        return self._risk_set_factor * block_count * block_seconds + weight_count * weight_seconds

    def _estimate_factorization_seconds(self, cubic_factor: float) -> float:
        order = self._hessian_order
        return order**2 * (cubic_factor * order * MULTIPLY_ADD_SECONDS + 3 * ELEMENT_SECONDS)

    def _estimate_df_seconds(self, penalty: float, lambda_count: int) -> float:
        if not self._uses_spectrum:
            solve_seconds = self._estimate_factorization_seconds(CHOLESKY_SOLVE_FACTOR)
            return lambda_count * (self._estimate_information_seconds() + solve_seconds)
        seconds = self._estimate_factorization_seconds(EIGH_FACTOR) + self._cross_product_seconds
        return self._add_fallback_seconds(seconds, self._qr_seconds, penalty, BUDGET_SECONDS)

    @property
    def _cross_product_seconds(self) -> float:
        """The cost of the Gram matrix beyond a ``cv()``, which may have been matrix-free.

        For wide data it is XXᵀ, followed by the row-space reduction to one column for each row.
        """
        row_count, column_count = self.model_info.nobs, len(self.model_info.column_sds)
        dense_count, sparse_count = self._dense_column_count, self._sparse_entries_per_row
        if not self._is_row_space_reduced:
            return (
                row_count * sparse_count * max(sparse_count - CV_SPARSE_PASSES, 0) * ELEMENT_SECONDS
            )
        entries_per_column = sparse_count * row_count / column_count
        return (
            dense_count
            * (_estimate_outer_product_seconds(row_count, 0) + row_count * ELEMENT_SECONDS)
            + column_count * _estimate_outer_product_seconds(0, entries_per_column)
            + self._estimate_factorization_seconds(CHOLESKY_SOLVE_FACTOR)
        )

    @property
    def _covariance_seconds(self) -> float:
        """The cost of the covariance factor, once the df are known."""
        element_count = self._hessian_order * self._output_count * len(self.model_info.column_sds)
        seconds = 3 * element_count * ELEMENT_SECONDS
        if self._is_row_space_reduced:
            product_seconds = 4 * self.solver.decomposition_size * MULTIPLY_ADD_SECONDS
            seconds += element_count * (12 * ELEMENT_SECONDS + product_seconds)
        if not self._uses_spectrum:
            seconds += self._estimate_information_seconds()
            seconds += self._estimate_factorization_seconds(EIGH_FACTOR)
        return seconds

    def _estimate_unpenalized_seconds(self, max_seconds: float) -> float:
        """Estimate the fit at λ = 0 with its covariance and diagnostics, given the ridge df."""
        seconds, fallback_seconds = self._covariance_seconds, self._qr_seconds
        if not self._uses_spectrum:
            seconds += self._estimate_df_seconds(0.0, 1) + self._diagnostic_seconds
            step_seconds = self._estimate_information_seconds()
            seconds += NEWTON_ITERATIONS * (step_seconds + self._estimate_factorization_seconds(1))
            # Dependent columns are replaced by orthogonal ones, which are dense.
            dense_step_seconds = self._estimate_information_seconds(is_dense=True)
            fallback_seconds += NEWTON_ITERATIONS * (dense_step_seconds - step_seconds)
        if self.model_info.family.has_risk_sets and self._sparse_entries_per_row:
            return seconds + fallback_seconds  # Cox regression always orthogonalises those.
        return self._add_fallback_seconds(seconds, fallback_seconds, 0.0, max_seconds)

    @property
    def _diagnostic_seconds(self) -> float:
        """The cost of the robust errors and the bias, which multiply X by the covariance factor."""
        output_count = self._output_count
        direction_seconds = (
            3 * ELEMENT_SECONDS + 2 * self.solver.decomposition_size * MULTIPLY_ADD_SECONDS
        )
        if self.model_info.family.has_risk_sets:
            direction_seconds += 15 * ELEMENT_SECONDS
        eigh_seconds = 20 * output_count * ELEMENT_SECONDS
        output_seconds = self._hessian_order * direction_seconds + eigh_seconds
        return self.model_info.nobs * output_count * output_seconds

    @property
    def _qr_seconds(self) -> float:
        """The cost of the QR decomposition of the dense design, and of the SVD of its R factor."""
        row_count, column_count = self.model_info.nobs, self.solver.decomposition_size
        multiply_add_count = column_count**2 * (3 * row_count + SVD_FACTOR * column_count)
        return (
            multiply_add_count * MULTIPLY_ADD_SECONDS
            + 4 * row_count * column_count * ELEMENT_SECONDS
        )

    def _add_fallback_seconds(
        self, seconds: float, fallback_seconds: float, penalty: float, max_seconds: float
    ) -> float:
        """Add ``fallback_seconds`` if the Gram matrix is too ill-conditioned at ``penalty``.

        The test requires an eigendecomposition. It is skipped if ``seconds`` already exceeds
        ``max_seconds``, or if the fallback is negligible.
        """
        if seconds > max_seconds or fallback_seconds < NEGLIGIBLE_SECONDS:
            return seconds
        spectrum = self.solver.compute_spectrum(HUGE_PENALTY)
        is_ill_conditioned = spectrum.min_accurate_penalty > penalty
        if self._uses_spectrum:
            rss = spectrum.compute_deviance(np.array([penalty]))
            is_ill_conditioned |= bool(
                (rss < RSS_CANCELLATION_RTOL * self.solver.null_deviance).any()
            )
        return seconds + fallback_seconds * is_ill_conditioned


def _estimate_outer_product_seconds(dense_count: float, sparse_count: float) -> float:
    """Estimate one row's outer product in a Gram matrix, from its dense and sparse entry counts."""
    element_count = dense_count + sparse_count * (10 + sparse_count + dense_count / 4)
    return dense_count**2 / 2 * MULTIPLY_ADD_SECONDS + element_count * ELEMENT_SECONDS
