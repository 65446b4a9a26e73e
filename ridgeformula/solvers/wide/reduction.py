"""The reduction of wide data to at most one column for each row, by an LQ factorization.

The penalized columns, centered and divided by ``penalty_scale``, are Z = L R, where R has
orthonormal rows. A ridge solution lies in the span of those rows, so ridge on L is the same
problem, for every family.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ridgeformula.arrays import BoolArray, DesignMatrix, FloatArray, ModelData
from ridgeformula.memory import check_memory
from ridgeformula.parallel import (
    THREADED_BLAS_MIN_ORDER,
    limit_blas_threads,
    make_chunk_slices,
    parallel_map,
)
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.covariance import FactoredCovariance
from ridgeformula.solvers.info import Method, log_method
from ridgeformula.solvers.lapack import check_lapack_status, invert_lower_triangular
from ridgeformula.solvers.least_squares.decompositions import RANK_RTOL
from ridgeformula.solvers.moments import MAX_CONDITION_NUMBER
from ridgeformula.solvers.standardization import ProblemSpec, Standardization, safe_reciprocal

# A factorization may have this multiple of the data's rounding error.
FACTORIZATION_ERROR_FACTOR = 100
# A variance below this fraction of the prior variance has lost too many digits to cancellation.
VARIANCE_CANCELLATION_RTOL = 1e-5


@dataclass(frozen=True)
class CenteredMatrix:
    """The matrix ``x`` minus ``center`` in every row, stored so that sparse columns stay sparse."""

    x: DesignMatrix
    center: FloatArray

    @classmethod
    def from_dense(cls, matrix: FloatArray) -> CenteredMatrix:
        return cls(DesignMatrix.from_dense(matrix), np.zeros(matrix.shape[1]))

    def rmatvec(self, vectors: FloatArray) -> FloatArray:
        """Return each row of ``vectors`` times the matrix."""
        return self.x.rmatvec(vectors, None if self.x.sparse is None else self.center)

    def matvec(self, vectors: FloatArray) -> FloatArray:
        """Return the matrix times each row of ``vectors``."""
        return self.x.matvec(vectors, self.center)

    def compute_kernel(self) -> FloatArray:
        """Return the inner products of the rows with each other."""
        kernel: FloatArray = self.x.dense @ self.x.dense.T
        if (sparse_columns := self.x.sparse) is not None:
            center_products = sparse_columns @ self.center[self.x.is_sparse]
            kernel += (sparse_columns @ sparse_columns.T).toarray()
            kernel -= center_products[:, None] + center_products - self.center @ self.center
        return kernel


@dataclass(frozen=True)
class RowSpaceReduction:
    """The matrix R, as ``inverse_factor`` times ``basis_rows``. Forming it would double the cost.

    The reduced problem's coefficients are the intercept, the unpenalized slopes, and the slopes of
    L.
    """

    standardization: Standardization
    inverse_factor: FloatArray
    basis_rows: CenteredMatrix
    method: Method

    @property
    def _first_reduced_index(self) -> int:
        return 1 + int(self.standardization.unpenalized_mask.sum())

    def expand_values(self, reduced_values: FloatArray) -> FloatArray:
        """Map a value for each column of L to a value for each column of Z."""
        flat_values = self.basis_rows.rmatvec(
            reduced_values.reshape(-1, reduced_values.shape[-1]) @ self.inverse_factor
        )
        return flat_values.reshape(*reduced_values.shape[:-1], flat_values.shape[1])

    def expand_coefficients(self, reduced_coefficients: FloatArray) -> FloatArray:
        standardization = self.standardization
        first_reduced_index = self._first_reduced_index
        slopes = self.expand_values(reduced_coefficients[..., first_reduced_index:])
        slopes *= safe_reciprocal(standardization.penalty_scale)
        coefficients = standardization.prepend_intercept(reduced_coefficients[..., 0], slopes)
        coefficients[..., 1:][..., standardization.unpenalized_mask] = reduced_coefficients[
            ..., 1:first_reduced_index
        ]
        return coefficients

    def expand_covariance(
        self, reduced_covariance: FactoredCovariance, penalty: float
    ) -> FactoredCovariance:
        """Map the reduced covariance C to the design's columns.

        The data informs only the rows of R, and every direction orthogonal to them keeps the prior
        variance 1 / k. So the Bayes covariance of the scaled slopes is RᵀCR + (I − RᵀR) / k.
        """
        standardization = self.standardization
        first_reduced_index = self._first_reduced_index
        direction_count, output_count, _ = reduced_covariance.factor.shape
        description = f"The covariance of {len(standardization.penalty_scale):,} coefficients"
        check_memory(
            5 * direction_count * output_count * len(standardization.penalty_scale),
            description,
            "Use fewer terms.",
        )
        aliased_mask = np.concatenate(
            [[standardization.spec.has_intercept], standardization.penalized_mask]
        ) & (penalty == 0)
        aliased_mask[1:][standardization.unpenalized_mask] = reduced_covariance.aliased_mask[
            1:first_reduced_index
        ]
        factor = self.expand_coefficients(reduced_covariance.factor)
        informed_covariance = replace(
            reduced_covariance,
            factor=factor,
            aliased_mask=aliased_mask,
            center=standardization.intercept_center,
        )
        if penalty == 0:
            return informed_covariance

        # A row of weight 0 adds a column to L on which the fit has no information.
        informed_mask = np.asarray(
            reduced_covariance.factor[..., first_reduced_index:].any(axis=(0, 1))
        )
        r = self.expand_values(np.eye(len(informed_mask))[informed_mask])
        covariance = self._add_prior_variance(
            informed_covariance, penalty, standardization.penalized_mask, r
        )
        assert covariance.prior_variances is not None
        cancellation_mask = (
            covariance.compute_variances("bayes")[:, 1:].min(axis=0)
            < VARIANCE_CANCELLATION_RTOL * covariance.prior_variances
        )
        return (
            self._add_null_space_covariance(informed_covariance, penalty, cancellation_mask, r)
            if cancellation_mask.any()
            else covariance
        )

    def _add_null_space_covariance(
        self,
        informed_covariance: FactoredCovariance,
        penalty: float,
        cancellation_mask: BoolArray,
        r: FloatArray,
    ) -> FactoredCovariance:
        """Add (I − RᵀR) / k without cancellation, where R nearly contains a large column's axis.

        The axes of the columns in ``cancellation_mask``, and an orthonormal S that spans R in the
        other columns, together span R. So I − RᵀR is I − SᵀS in the other columns, plus NᵀN, where
        N is the complement of R within those axes and S. No masked column enters a subtraction.
        """
        stable_mask = self.standardization.penalized_mask & ~cancellation_mask
        basis, basis_coordinates = np.linalg.qr(r[:, stable_mask].T)
        r_coordinates = np.vstack([r[:, cancellation_mask].T, basis_coordinates])
        complement = np.linalg.qr(r_coordinates, mode="complete")[0][:, len(r) :].T
        s = np.zeros((basis.shape[1], len(stable_mask)))
        s[:, stable_mask] = basis.T
        n = complement[:, cancellation_mask.sum() :] @ s
        n[:, cancellation_mask] = complement[:, : cancellation_mask.sum()]
        return self._add_prior_variance(
            informed_covariance, penalty, stable_mask, s
        ).add_bayes_variance(self._to_design_coefficients(n), 1 / penalty)

    def _add_prior_variance(
        self,
        informed_covariance: FactoredCovariance,
        penalty: float,
        column_mask: BoolArray,
        basis: FloatArray,
    ) -> FactoredCovariance:
        """Add (I − basisᵀ basis) / ``penalty`` in the columns of ``column_mask``."""
        prior_variances = (
            column_mask * safe_reciprocal(self.standardization.penalty_scale) ** 2 / penalty
        )
        return replace(
            informed_covariance.add_bayes_variance(
                self._to_design_coefficients(basis), -1 / penalty
            ),
            prior_variances=prior_variances,
        )

    def _to_design_coefficients(self, scaled_slopes: FloatArray) -> FloatArray:
        return self.standardization.prepend_intercept(
            0.0, scaled_slopes * safe_reciprocal(self.standardization.penalty_scale)
        )


def reduce_to_row_space(
    model_data: ModelData, standardization: Standardization
) -> tuple[RowSpaceReduction, ModelData, ProblemSpec]:
    """Return the reduction, the data with the unpenalized columns and L, and its specification."""
    row_count, column_count = model_data.x.shape
    description = f"Fitting {row_count:,} rows by {column_count:,} columns"
    check_memory(
        3 * model_data.x.dense.size + 8 * row_count * row_count, description, "Use fewer terms."
    )
    z = _standardize_design(model_data.x, standardization)
    kernel = z.compute_kernel()
    # Rows are normalized, so that an extreme row cannot dominate the others.
    row_norms = np.sqrt(np.maximum(kernel.diagonal(), 0))
    row_norms[row_norms == 0] = 1
    rounding_errors = (
        RANK_RTOL
        * np.hypot(standardization.sd, standardization.mean)
        * safe_reciprocal(standardization.penalty_scale)
    )
    config = standardization.spec.config
    with limit_blas_threads(row_count < THREADED_BLAS_MIN_ORDER):
        cholesky_factors = (
            None
            if config.force_qr
            else _factorize_by_cholesky(kernel, z, row_norms, rounding_errors, config)
        )
        l_factor, inverse_factor, basis_rows = cholesky_factors or _factorize_by_qr(
            z, row_norms, rounding_errors
        )
    method = Method.CHOLESKY_REDUCTION if cholesky_factors else Method.QR_REDUCTION
    log_method(method)

    unpenalized_columns = model_data.x.select_columns(standardization.unpenalized_mask).toarray()
    l_factor = l_factor * row_norms[:, None]
    if (
        scaled_center := (standardization.center - standardization.intercept_center)
        * safe_reciprocal(standardization.penalty_scale)
    ).any():
        # No intercept compensates for the centering, so the reduced center is added to L.
        l_factor += inverse_factor @ basis_rows.matvec(scaled_center)
    reduced_design = DesignMatrix.from_dense(np.hstack([unpenalized_columns, l_factor]))
    penalty_factors = np.repeat(
        [0.0, 1.0], [standardization.unpenalized_mask.sum(), len(inverse_factor)]
    )
    spec = replace(
        standardization.spec,
        penalty_factors=penalty_factors,
        standardize=False,
        pool_ids=None,
        has_derived_columns=True,
        config=dispatch.configure_reduced_problem(config),
    )
    return (
        RowSpaceReduction(standardization, inverse_factor, basis_rows, method),
        replace(model_data, x=reduced_design),
        spec,
    )


def _standardize_design(x: DesignMatrix, standardization: Standardization) -> CenteredMatrix:
    """Return Z, in which an unpenalized column is 0."""
    column_scale = safe_reciprocal(standardization.penalty_scale)
    dense_center = standardization.center[~x.is_sparse]
    dense_scale = column_scale[~x.is_sparse]
    standardized_dense: FloatArray = np.empty(x.dense.shape)

    def fill_chunk(row_slice: slice) -> None:
        np.subtract(x.dense[row_slice], dense_center, out=standardized_dense[row_slice])
        standardized_dense[row_slice] *= dense_scale

    config = standardization.spec.config
    chunk_slices = make_chunk_slices(
        len(standardized_dense), config.chunk_cells // 4 // max(len(dense_scale), 1)
    )
    parallel_map(fill_chunk, chunk_slices, threaded=len(chunk_slices) > config.parallel_min_chunks)
    scaled_sparse = (
        None if x.sparse is None else x.sparse.multiply(column_scale[x.is_sparse]).tocsr()
    )
    return CenteredMatrix(
        DesignMatrix(standardized_dense, scaled_sparse, x.is_sparse),
        standardization.center * column_scale * x.is_sparse,
    )


def _factorize_by_cholesky(
    kernel: FloatArray,
    z: CenteredMatrix,
    row_norms: FloatArray,
    rounding_errors: FloatArray,
    config: SolverConfig,
) -> tuple[FloatArray, FloatArray, CenteredMatrix] | None:
    """Return L for normalized rows, and R's two factors, by pivoted Cholesky of ZZᵀ = LLᵀ.

    R is L⁻¹Z in the pivot rows. Return None if a row is nearly but not exactly dependent.
    """
    unit_kernel = kernel / np.outer(row_norms, row_norms)
    cholesky_factor, pivot_order, rank, info = linalg.lapack.dpstrf(
        unit_kernel, tol=1 / MAX_CONDITION_NUMBER, lower=1
    )
    check_lapack_status("dpstrf", min(info, 0))  # A positive info only reports a deficient rank.
    if not rank:
        return np.zeros((len(kernel), 1)), np.zeros((1, len(kernel))), z
    # LAPACK's indices start at 1.
    pivot_indices, dependent_indices = np.split(pivot_order - 1, [rank])
    cholesky_factor = np.tril(cholesky_factor[:, :rank])
    # Rounding error is set to 0, so that a repeated row stays exact.
    cholesky_factor[abs(cholesky_factor) < FACTORIZATION_ERROR_FACTOR * RANK_RTOL] = 0
    inverse_factor = np.zeros((rank, len(kernel)))
    inverse_factor[:, pivot_indices] = (
        invert_lower_triangular(cholesky_factor[:rank]) / row_norms[pivot_indices]
    )

    # Centering makes one row depend on the others, and so does a repeated row. This is verified on
    # Z itself: such a row minus its combination of the pivot rows is 0.
    null_vectors = -cholesky_factor[rank:] @ inverse_factor
    null_vectors[np.arange(len(dependent_indices)), dependent_indices] = (
        1 / row_norms[dependent_indices]
    )
    for batch in make_chunk_slices(
        len(null_vectors), 8 * config.chunk_cells // len(rounding_errors)
    ):
        tolerances = FACTORIZATION_ERROR_FACTOR * np.outer(
            abs(null_vectors[batch]).sum(axis=1), rounding_errors
        )
        residuals = z.rmatvec(null_vectors[batch])
        # Iterative refinement removes the rounding error of the combination itself.
        residuals -= z.rmatvec(z.matvec(residuals) @ inverse_factor.T @ inverse_factor)
        if np.any(abs(residuals) > tolerances):
            return None
    return cholesky_factor[np.argsort(pivot_order)], inverse_factor, z


def _factorize_by_qr(
    z: CenteredMatrix, row_norms: FloatArray, rounding_errors: FloatArray
) -> tuple[FloatArray, FloatArray, CenteredMatrix]:
    """Return the same factors by QR of Zᵀ, which densifies Z but keeps its condition number."""
    description = "Fitting rows that are so nearly dependent"
    check_memory(4 * len(row_norms) * len(rounding_errors), description, "Use fewer terms.")
    # Householder reflections keep the small columns accurate if the large come first.
    column_order = np.argsort(-rounding_errors)
    z_transposed = z.x.toarray().T[column_order]
    z_transposed -= z.center[column_order, None]
    z_transposed /= row_norms
    basis, triangular_factor = np.linalg.qr(z_transposed)
    rotation, triangular_factor, pivot_indices = linalg.qr(triangular_factor, pivoting=True)
    rank_tolerance = float(np.linalg.norm(rounding_errors) / np.median(row_norms))
    rank = max(1, int(np.sum(abs(triangular_factor.diagonal()) > rank_tolerance)))
    l_factor = triangular_factor[:rank, np.argsort(pivot_indices)].T
    l_factor[abs(l_factor) < rank_tolerance] = 0
    return (
        l_factor,
        rotation[:, :rank].T,
        CenteredMatrix.from_dense(basis[np.argsort(column_order)].T),
    )
