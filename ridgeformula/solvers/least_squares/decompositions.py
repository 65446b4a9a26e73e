"""The two direct methods that compute a ``Spectrum``: an eigendecomposition, and QR with an SVD."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.memory import check_memory
from ridgeformula.solvers.info import Method, log_method
from ridgeformula.solvers.lapack import check_lapack_status
from ridgeformula.solvers.least_squares.projection import (
    UnpenalizedProjection,
    get_normal_equations_rhs,
)
from ridgeformula.solvers.moments import MAX_CONDITION_NUMBER, Moments
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.standardization import Standardization, safe_reciprocal

# A singular value below this fraction of the data's magnitude is rounding error.
RANK_RTOL = 1e-14
# Rounding may make an eigenvalue below this fraction of the largest 0 or negative.
MIN_EIGENVALUE_RATIO = 1e-16
# Columns whose norms differ by more than this factor need an SVD with high relative accuracy.
MAX_UNGRADED_SCALE_RATIO = 100
# A direction below this fraction of a column's norm has half of its digits in that column.
JACOBI_RECOVERY_RATIO = 1e-8


class SvdResult(NamedTuple):
    """A matrix as left_vectors × diag(singular_values) × right_vectorsᵀ."""

    left_vectors: FloatArray
    singular_values: FloatArray
    right_vectors: FloatArray


def decompose_gram(moments: Moments, projection: UnpenalizedProjection) -> Spectrum:
    """Return the spectrum from ZᵀZ = V diag(eigenvalues) Vᵀ, given moments about the center.

    In the notation of ``projection``, ZᵀZ = DXᵀXD − CCᵀ. The projected right-hand side is VᵀZᵀy.
    """
    log_method(Method.EIGENDECOMPOSITION)
    standardization = projection.standardization
    column_count = len(standardization.penalty_scale)
    penalized_indices = np.flatnonzero(standardization.penalized_mask)
    check_memory(
        5 * column_count * column_count, f"Decomposing {column_count:,} columns", "Use fewer terms."
    )
    column_scale = projection.column_scale[penalized_indices]
    coupling_matrix = projection.coupling_matrix[penalized_indices]
    gram = (
        moments.get_cross_product_rows(penalized_indices)[:, penalized_indices]
        * column_scale[:, None]
        * column_scale
    )
    max_eigenvalue = gram.diagonal().max(initial=0)
    if coupling_matrix.size:
        gram -= coupling_matrix @ coupling_matrix.T
    eigenvalues, principal_axes = np.linalg.eigh(gram)
    max_eigenvalue = eigenvalues.max(initial=max_eigenvalue)
    eigenvalues = np.maximum(eigenvalues, MIN_EIGENVALUE_RATIO * max_eigenvalue)

    unpenalized_count = len(projection.whitening_matrix)
    basis = _build_spectrum_basis(
        standardization, projection.whitening_matrix, coupling_matrix, principal_axes
    )
    projected_rhs = (
        projection.project_products(get_normal_equations_rhs(moments, standardization))[
            :, penalized_indices
        ]
        @ principal_axes
    )
    # An eigenvalue remains after its columns' sums of squares have canceled. Their rounding error
    # must stay small relative to that eigenvalue plus k.
    cancellation_scale = np.maximum(
        moments.sums_of_squares[:column_count] @ basis[:, unpenalized_count:] ** 2, max_eigenvalue
    )
    min_accurate_penalty = float(
        (cancellation_scale / MAX_CONDITION_NUMBER - eigenvalues).max(initial=0)
    )

    eigenvalues = np.concatenate([np.ones(unpenalized_count), eigenvalues])
    projected_rhs = np.concatenate([projection.unpenalized_rhs, projected_rhs], axis=1)
    rss = np.maximum(
        moments.sums_of_squares[column_count:] - projected_rhs**2 @ safe_reciprocal(eigenvalues), 0
    )
    return Spectrum(
        basis,
        eigenvalues,
        np.arange(len(eigenvalues)) >= unpenalized_count,
        projected_rhs,
        rss,
        min_accurate_penalty,
        Method.EIGENDECOMPOSITION,
    )


def decompose_rows(chunked_data: ChunkedData, standardization: Standardization) -> Spectrum:
    """Return the spectrum by QR and SVD of the rows, without squaring the condition number."""
    log_method(Method.QR)
    r_factor = _compute_tall_skinny_qr(chunked_data, standardization)
    column_count = len(standardization.penalty_scale)
    x, y = r_factor[:, :column_count], r_factor[:, column_count:]
    column_norms = np.hypot(standardization.sd, standardization.mean) * np.sqrt(
        standardization.total_weight
    )

    sd = standardization.sd[standardization.unpenalized_mask]
    unpenalized_svd = _compute_rank_revealing_svd(
        x[:, standardization.unpenalized_mask] / sd,
        column_norms[standardization.unpenalized_mask] / sd,
    )
    is_independent = unpenalized_svd.singular_values > 0
    whitening_matrix = (
        unpenalized_svd.right_vectors
        * np.where(is_independent, safe_reciprocal(unpenalized_svd.singular_values), 1)
        / sd[:, None]
    )
    unpenalized_rhs = y.T @ unpenalized_svd.left_vectors
    y = y - unpenalized_svd.left_vectors @ unpenalized_rhs.T

    penalty_scale = standardization.penalty_scale[standardization.penalized_mask]
    z = x[:, standardization.penalized_mask] / penalty_scale
    coupling_matrix = z.T @ unpenalized_svd.left_vectors
    penalized_svd = _compute_rank_revealing_svd(
        z - unpenalized_svd.left_vectors @ coupling_matrix.T,
        column_norms[standardization.penalized_mask] / penalty_scale,
    )
    response_coordinates = y.T @ penalized_svd.left_vectors
    return Spectrum(
        basis=_build_spectrum_basis(
            standardization, whitening_matrix, coupling_matrix, penalized_svd.right_vectors
        ),
        eigenvalues=np.concatenate([is_independent, penalized_svd.singular_values**2]),
        penalized_mask=np.repeat([False, True], [len(sd), len(penalty_scale)]),
        projected_rhs=np.concatenate(
            [unpenalized_rhs, response_coordinates * penalized_svd.singular_values], axis=1
        ),
        rss=((y - penalized_svd.left_vectors @ response_coordinates.T) ** 2).sum(axis=0),
        min_accurate_penalty=0.0,
        method=Method.QR,
    )


def _build_spectrum_basis(
    standardization: Standardization,
    whitening_matrix: FloatArray,
    coupling_matrix: FloatArray,
    principal_axes: FloatArray,
) -> FloatArray:
    """Return T: the unpenalized directions, and then the slopes of each principal axis."""
    unpenalized_count = len(whitening_matrix)
    basis = np.zeros(
        (len(standardization.penalty_scale), unpenalized_count + principal_axes.shape[1])
    )
    basis[standardization.penalized_mask, unpenalized_count:] = (
        principal_axes / standardization.penalty_scale[standardization.penalized_mask, None]
    )
    if unpenalized_count:
        basis[standardization.unpenalized_mask] = np.hstack(
            [whitening_matrix, -whitening_matrix @ (coupling_matrix.T @ principal_axes)]
        )
    return basis


def _compute_tall_skinny_qr(
    chunked_data: ChunkedData, standardization: Standardization
) -> FloatArray:
    """Return R from the QR of the centered and weighted [X, y], computed in chunks of rows."""
    has_intercept = standardization.spec.has_intercept
    y_center = standardization.y_mean if has_intercept else np.zeros_like(standardization.y_mean)
    center = np.concatenate([standardization.center, y_center])
    # A column of ones absorbs the rounding error of the means.
    intercept_count = 1 if has_intercept else 0
    block_width = intercept_count + len(center)
    check_memory(30 * block_width**2, "A lambda this small", "Use a larger one.")

    def factorize_chunk(chunk: ModelData) -> FloatArray:
        block = np.ones((len(chunk), block_width))
        block[:, intercept_count:] = np.hstack([chunk.x.toarray(), chunk.y_minus_offset.T]) - center
        block *= np.sqrt(chunk.weights)[:, None]
        return _compute_r_factor(block)

    def merge_factors(first_factor: FloatArray, second_factor: FloatArray) -> FloatArray:
        return _compute_r_factor(np.vstack([first_factor, second_factor]))

    r_factor = chunked_data.reduce_chunks(
        factorize_chunk,
        merge_factors,
        max(standardization.spec.config.chunk_cells // 4 // block_width, 4 * block_width),
    )
    return np.pad(r_factor, [(0, block_width - len(r_factor)), (0, 0)])[
        intercept_count:, intercept_count:
    ]


def _compute_r_factor(matrix: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.qr(matrix, mode="r")) if len(matrix) else matrix


def _compute_rank_revealing_svd(columns: FloatArray, column_norms: FloatArray) -> SvdResult:
    """Return the SVD, with zero singular values and left vectors for dependent columns.

    Dependence is measured relative to each column's norm, so that its units do not matter.
    """
    if not len(column_norms):
        return SvdResult(columns, column_norms, np.zeros((0, 0)))
    is_graded = column_norms.max() > MAX_UNGRADED_SCALE_RATIO * column_norms.min()
    column_scale = column_norms if is_graded else column_norms.max()
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        columns / column_scale, full_matrices=False
    )
    rank = int(np.sum(singular_values > RANK_RTOL * np.sqrt(len(column_norms))))
    left_vectors[:, rank:] = 0
    singular_values[rank:] = 0
    if not (is_graded and rank):
        return SvdResult(left_vectors, singular_values * column_norms.max(), right_vectors.T)
    return _rescale_svd(
        SvdResult(left_vectors, singular_values, right_vectors.T), rank, column_norms
    )


def _rescale_svd(normalized_svd: SvdResult, rank: int, column_norms: FloatArray) -> SvdResult:
    """Return the SVD of U D Vᵀ S, from the SVD U D Vᵀ of columns divided by their norms S.

    Jacobi rotations keep the small singular values of S V D accurate, however badly it is scaled.
    """
    left_vectors, singular_values = (
        normalized_svd.left_vectors.copy(),
        normalized_svd.singular_values.copy(),
    )
    v, d = normalized_svd.right_vectors[:, :rank], normalized_svd.singular_values[:rank]
    # The options request that accuracy and a full basis. The singular values' scale factor is
    # returned in the workspace.
    jacobi_values, right_vectors, rotation, workspace, _, info = lapack.dgejsv(
        column_norms[:, None] * v * d, joba=2, jobu=1, jobr=0, jobp=1
    )
    check_lapack_status("dgejsv", info)
    singular_values[:rank] = jacobi_values * (workspace[0] / workspace[1])
    left_vectors[:, :rank] = left_vectors[:, :rank] @ rotation
    if rank == len(column_norms):
        # The rotations round to 0 the component of a small direction in a much larger column. It
        # still matters, and solving columns × right_vectors = left_vectors × singular_values
        # recovers it.
        recovered_vectors = (v / d) @ rotation * singular_values / column_norms[:, None]
        right_vectors = np.where(
            singular_values < JACOBI_RECOVERY_RATIO * d[-1] * column_norms[:, None],
            recovered_vectors,
            right_vectors,
        )
    return SvdResult(left_vectors, singular_values, right_vectors)
