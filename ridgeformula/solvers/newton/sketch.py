"""A randomized low-rank approximation (sketch) of the Hessian of wide data, as a preconditioner.

Let A be the weighted design. A randomized range finder gives Q, an orthonormal basis of A's
unpenalized columns and of the products of its kernel matrix with a few Gaussian vectors, which
favor the dominant eigenvectors. QᵀA gives the Hessian in those directions. Every other direction is
assigned the smallest of their eigenvalues.
"""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import BoolArray, DesignMatrix, FloatArray
from ridgeformula.solvers.newton.hessians import LowRankHessian
from ridgeformula.solvers.standardization import safe_reciprocal

SKETCH_RANK = 32  # A higher rank saves few iterations, and makes each more expensive.


def build_sketched_hessian(
    x: DesignMatrix, weights: FloatArray, penalty_weights: FloatArray, fixed_mask: BoolArray
) -> LowRankHessian:
    """Return the sketch of XᵀWX, with eigenvalues measured relative to ``penalty_weights``."""
    sqrt_weights, inverse_penalty = (
        np.sqrt(weights),
        safe_reciprocal(penalty_weights).astype(x.dense.dtype),
    )
    unpenalized_columns = (
        x.select_columns((penalty_weights == 0) & ~fixed_mask).toarray().T * sqrt_weights
    )
    test_vectors = (
        np.random.default_rng(0)
        .normal(size=(SKETCH_RANK, len(sqrt_weights)))
        .astype(sqrt_weights.dtype)
    )
    range_samples = (
        x.matvec(x.rmatvec(test_vectors * sqrt_weights) * inverse_penalty) * sqrt_weights
    )
    basis = np.linalg.qr(np.vstack([unpenalized_columns, range_samples]).T)[0].T
    unpenalized_factor, penalized_factor = np.split(
        x.rmatvec(basis * sqrt_weights).astype(float), [len(unpenalized_columns)]
    )
    eigenvalues, eigenvectors = np.linalg.eigh(
        (penalized_factor * inverse_penalty) @ penalized_factor.T
    )
    min_eigenvalue = max(eigenvalues[0], 0) if len(basis) < len(sqrt_weights) else 0.0
    shifted_factor = (
        np.sqrt((1 - min_eigenvalue * safe_reciprocal(eigenvalues)).clip(0))[:, None]
        * eigenvectors.T
        @ penalized_factor
    )
    return LowRankHessian(
        np.vstack([unpenalized_factor, shifted_factor]), min_eigenvalue * penalty_weights
    )
