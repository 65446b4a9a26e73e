"""The covariances of the coefficients at one lambda, in a low-rank form that suits wide data."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ridgeformula.arrays import BoolArray, DesignMatrix, FloatArray, compute_linear_predictor
from ridgeformula.memory import check_memory
from ridgeformula.parallel import make_chunk_slices, parallel_map

PREDICTION_CHUNK_CELLS = 2**19  # 4 MB, which stay in the CPU cache.
MIN_PREDICTION_CHUNK_ROWS = 256  # Each chunk copies the factor, so shorter chunks are slow.


@dataclass(frozen=True)
class FactoredCovariance:
    """The covariances of the coefficients, as variances along uncorrelated directions.

    Before scaling by the dispersion, each covariance is F diag(v) Fᵀ. ``factor`` holds the
    directions F, and ``bayes_variances`` and ``sampling_variances`` hold the two kinds of v.

    With wide data, most directions are uninformed and keep the prior variance. They are too many to
    store. The Bayes covariance therefore adds ``prior_variances`` for the slopes about ``center``,
    times ``output_covariance``, and has a negative v to correct the informed directions.
    """

    factor: FloatArray  # (directions, outputs, 1 + columns); Gaussian responses share one output
    bayes_variances: FloatArray
    sampling_variances: FloatArray
    aliased_mask: BoolArray  # The coefficients that an unpenalized fit does not identify.
    output_covariance: FloatArray
    center: FloatArray
    prior_variances: FloatArray | None = None

    def add_bayes_variance(self, directions: FloatArray, variance: float) -> FactoredCovariance:
        """Add ``variance`` along each row of ``directions``, shaped (directions, 1 + columns)."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.output_covariance)
        # The matrix is a projection, so its eigenvalues are 0 and 1.
        contrasts = eigenvectors[:, eigenvalues > 0.5]
        added_factor = np.einsum("rj,ac->rcaj", directions, contrasts)
        added_factor = added_factor.reshape(-1, *self.factor.shape[1:])
        return replace(
            self,
            factor=np.concatenate([self.factor, added_factor]),
            bayes_variances=np.append(self.bayes_variances, np.full(len(added_factor), variance)),
            sampling_variances=np.append(self.sampling_variances, np.zeros(len(added_factor))),
        )

    def _select_variances(self, kind: str) -> tuple[FloatArray, FloatArray | None]:
        """Return v and the prior variances for "bayes", "sampling" or "hat" (for leverages)."""
        if kind == "hat":  # Training rows are orthogonal to the uninformed directions.
            return self.bayes_variances * (self.sampling_variances > 0), None
        return (
            (self.bayes_variances, self.prior_variances)
            if kind == "bayes"
            else (self.sampling_variances, None)
        )

    def _prepend_intercept_variance(self, prior_variances: FloatArray) -> FloatArray:
        """Return ``prior_variances``, preceded by the variance that they give the intercept."""
        return np.concatenate([[prior_variances @ self.center**2], prior_variances])

    def compute_variances(self, kind: str) -> FloatArray:
        """Return the variances of the coefficients, as (outputs, 1 + columns)."""
        direction_variances, prior_variances = self._select_variances(kind)
        variances = np.einsum("r,raj,raj->aj", direction_variances, self.factor, self.factor)
        if prior_variances is not None:
            prior_diagonal = self._prepend_intercept_variance(prior_variances)
            variances += np.outer(self.output_covariance.diagonal(), prior_diagonal)
        return np.asarray(np.where(self.aliased_mask, np.nan, variances.clip(0)))

    def to_dense(self, kind: str) -> FloatArray:
        """Return the covariance matrix, as (outputs, 1 + columns, outputs, 1 + columns)."""
        direction_variances, prior_variances = self._select_variances(kind)
        _, output_count, coefficient_count = self.factor.shape
        description = f"The covariance of {output_count * coefficient_count:,} coefficients"
        check_memory(
            4 * (output_count * coefficient_count) ** 2, description, "Its diagonal is in bse."
        )
        flat_factor = self.factor.reshape(len(direction_variances), -1)
        covariance: FloatArray = (flat_factor.T * direction_variances) @ flat_factor
        if prior_variances is not None:
            prior_covariance = np.diag(self._prepend_intercept_variance(prior_variances))
            prior_covariance[0, 1:] = prior_covariance[1:, 0] = -prior_variances * self.center
            covariance += np.kron(self.output_covariance, prior_covariance)
        covariance = covariance.reshape(
            output_count, coefficient_count, output_count, coefficient_count
        )
        covariance[:, self.aliased_mask] = covariance[..., self.aliased_mask] = np.nan
        return covariance

    @property
    def chunk_rows(self) -> int:
        """The length of a chunk of rows whose (directions, outputs, rows) array is bounded.

        That array has about ``PREDICTION_CHUNK_CELLS`` elements, or at most as many as ``factor``.
        """
        direction_count, output_count, coefficient_count = self.factor.shape
        return max(
            PREDICTION_CHUNK_CELLS // (output_count * direction_count),
            min(MIN_PREDICTION_CHUNK_ROWS, coefficient_count),
        )

    def compute_prediction_covariances(self, x: DesignMatrix, kind: str) -> FloatArray:
        """Return the covariance of each row's linear predictors, as (outputs, outputs, rows)."""
        direction_variances, prior_variances = self._select_variances(kind)
        output_count = self.factor.shape[1]
        covariance = np.empty((output_count, output_count, x.shape[0]))

        def fill_chunk(row_slice: slice) -> None:
            x_chunk = x.take_rows(row_slice)
            projected_factor = compute_linear_predictor(x_chunk, None, self.factor)
            # BLAS needs contiguous matrices.
            row_major_factor = (
                np.ascontiguousarray(projected_factor.T) if output_count > 1 else projected_factor.T
            )
            covariance[..., row_slice] = (
                (row_major_factor * direction_variances) @ row_major_factor.swapaxes(1, 2)
            ).T
            if prior_variances is not None:
                prior_row_variances = (x_chunk.toarray() - self.center) ** 2 @ prior_variances
                covariance[..., row_slice] += np.multiply.outer(
                    self.output_covariance, prior_row_variances
                )

        parallel_map(fill_chunk, make_chunk_slices(x.shape[0], self.chunk_rows))
        return covariance
