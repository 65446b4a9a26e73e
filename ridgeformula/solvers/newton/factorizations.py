"""Factorizations of a penalized Hessian, H + diag(ridge): Cholesky, Woodbury and Schur."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ridgeformula.arrays import BoolArray, FloatArray, IntArray, SparseArray
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.lapack import check_lapack_status
from ridgeformula.solvers.newton.hessians import (
    BlockDiagonalHessian,
    Hessian,
    LowRankHessian,
    SparseHessian,
    to_class_basis,
    to_contrast_basis,
)

# A ridge below this fraction of the Hessian's diagonal entry is too small to divide by.
MIN_WOODBURY_RIDGE_RATIO = 1e-9
# The fractions of the diagonal that are added in turn until H is positive definite.
CHOLESKY_JITTERS = (1e-14, 1e-11, 1e-8, 1e-4, 2.0)


class PerFitDiagonals(NamedTuple):
    """The two terms of each fit's Hessian diagonal, as (fits, outputs, sparse columns).

    The entries of a rare level vary too much between fits and iterations to be shared.
    """

    information: FloatArray
    ridge: FloatArray

    def select_fits(self, fit_indices: IntArray | BoolArray | slice) -> PerFitDiagonals:
        return PerFitDiagonals(self.information[fit_indices], self.ridge[fit_indices])

    def select_output(self, output_index: int) -> PerFitDiagonals:
        return PerFitDiagonals(self.information[:, output_index : output_index + 1], self.ridge)


class HessianFactorization(Protocol):
    """A factorization of the penalized Hessian H, or of an approximation to it."""

    @property
    def pivots(self) -> FloatArray:
        """Each diagonal entry after the elimination of the preceding columns."""

    @property
    def min_pivot_ratio(self) -> float:
        """The smallest ratio of a pivot to its diagonal entry. It is 0 for dependent columns."""

    @property
    def is_exact(self) -> bool: ...

    def solve(
        self, rhs: FloatArray, per_fit_diagonals: PerFitDiagonals | None = None
    ) -> FloatArray:
        """Return H⁻¹ b for each row b of ``rhs``. Eliminated columns use ``per_fit_diagonals``."""


class RestrictableFactorization(HessianFactorization, Protocol):
    """A factorization for one output, with the operations that the active set method needs."""

    def matvec(self, vectors: FloatArray) -> FloatArray:
        """Return H v for each row v of ``vectors``."""

    def restrict_columns(self, column_indices: IntArray) -> RestrictableFactorization:
        """Return the factorization of the principal submatrix of H at ``column_indices``."""


def factorize_hessian(hessian: Hessian, ridge: FloatArray) -> HessianFactorization:
    if isinstance(hessian, BlockDiagonalHessian):
        # Every contrast has the same ridge.
        ridge = ridge[: len(ridge) // hessian.contrasts.shape[1]]
        block_factorizations: list[HessianFactorization] = [
            _factorize_block(block, ridge) for block in hessian.blocks
        ]
        return BlockDiagonalFactorization(block_factorizations, hessian.contrasts)
    return _factorize_block(hessian, ridge)


def _factorize_block(
    hessian: FloatArray | SparseHessian | LowRankHessian, ridge: FloatArray
) -> RestrictableFactorization:
    if isinstance(hessian, LowRankHessian):
        return WoodburyFactorization.from_factor(hessian.factor, ridge + hessian.diagonal)
    if isinstance(hessian, SparseHessian):
        return SchurFactorization.from_sparse_hessian(hessian, ridge)
    return CholeskyFactorization.from_matrix(add_to_diagonal(hessian, ridge))


def add_to_diagonal(hessian: FloatArray, ridge: FloatArray) -> FloatArray:
    penalized_hessian = hessian.astype(float)
    penalized_hessian.flat[:: len(penalized_hessian) + 1] += ridge
    return penalized_hessian


@dataclass(frozen=True)
class CholeskyFactorization:
    """The Cholesky factorization H = L Lᵀ."""

    hessian: FloatArray
    lower_factor: FloatArray
    was_singular: bool
    is_exact = True

    @classmethod
    def from_matrix(
        cls, hessian: FloatArray, source_diagonal: FloatArray | None = None
    ) -> CholeskyFactorization:
        """Factorize ``hessian``, with jitter if it is singular, or raise ``FitError``.

        A Schur complement's rounding error, and so its jitter, is relative to the
        ``source_diagonal`` of the block from which it was subtracted.
        """
        lower_factor, info = lapack.dpotrf(hessian.T, lower=1)
        was_singular = info > 0
        if was_singular:
            scale = abs(hessian.diagonal() if source_diagonal is None else source_diagonal)
            scale = scale + np.finfo(float).eps * (scale.max() or 1.0)  # A column may be all 0.
            for jitter in CHOLESKY_JITTERS:
                lower_factor, info = lapack.dpotrf(
                    add_to_diagonal(hessian, jitter * scale), lower=1
                )
                if not info:
                    break
        check_lapack_status("dpotrf", info)
        return cls(hessian, lower_factor, was_singular)

    @property
    def pivots(self) -> FloatArray:
        return self.lower_factor.diagonal() ** 2

    @property
    def min_pivot_ratio(self) -> float:
        return 0.0 if self.was_singular else float(np.min(self.pivots / self.hessian.diagonal()))

    def solve(
        self, rhs: FloatArray, per_fit_diagonals: PerFitDiagonals | None = None
    ) -> FloatArray:
        solution: FloatArray
        solution, info = lapack.dpotrs(self.lower_factor, rhs.T, lower=1)
        check_lapack_status("dpotrs", info)
        return solution.T

    def matvec(self, vectors: FloatArray) -> FloatArray:
        return vectors @ self.hessian

    def restrict_columns(self, column_indices: IntArray) -> CholeskyFactorization:
        return CholeskyFactorization.from_matrix(
            self.hessian.take(column_indices, axis=0).take(column_indices, axis=1)
        )


@dataclass(frozen=True)
class WoodburyFactorization:
    """H = AᵀA + diag(ridge) for wide A, solved by the Woodbury identity in A's row space.

    P holds the strongly penalized columns, with ridge R, and F holds the few others. With
    K = I + P R⁻¹ Pᵀ, and u = K⁻¹ P R⁻¹ b_P:

        x_F = (Fᵀ K⁻¹ F + ridge_F)⁻¹ (b_F − Fᵀu)
        x_P = R⁻¹ (b_P − Pᵀ (u + K⁻¹ F x_F))
    """

    factor: FloatArray
    ridge: FloatArray
    inverse_ridge: FloatArray  # R⁻¹, with 0 for the columns of F
    kernel: CholeskyFactorization
    unpenalized_columns: IntArray
    schur_complement: CholeskyFactorization
    is_exact = True

    @classmethod
    def from_factor(cls, factor: FloatArray, ridge: FloatArray) -> WoodburyFactorization:
        unpenalized_mask = ridge <= MIN_WOODBURY_RIDGE_RATIO * np.einsum("ij,ij->j", factor, factor)
        unpenalized_mask[0] = True  # This keeps the Schur complement nonempty.
        inverse_ridge = np.divide(1, ridge, out=np.zeros(len(ridge)), where=~unpenalized_mask)
        scaled_factor, unpenalized_columns = (
            factor * np.sqrt(inverse_ridge),
            np.flatnonzero(unpenalized_mask),
        )
        kernel = CholeskyFactorization.from_matrix(
            add_to_diagonal(scaled_factor @ scaled_factor.T, np.ones(len(factor)))
        )
        schur_complement = add_to_diagonal(
            kernel.solve(factor[:, unpenalized_columns].T) @ factor[:, unpenalized_columns],
            ridge[unpenalized_columns],
        )
        return cls(
            factor,
            ridge,
            inverse_ridge,
            kernel,
            unpenalized_columns,
            CholeskyFactorization.from_matrix(schur_complement),
        )

    @property
    def pivots(self) -> FloatArray:
        return self.schur_complement.pivots

    @property
    def min_pivot_ratio(self) -> float:
        return self.schur_complement.min_pivot_ratio

    def solve(
        self, rhs: FloatArray, per_fit_diagonals: PerFitDiagonals | None = None
    ) -> FloatArray:
        unpenalized_factor = self.factor[:, self.unpenalized_columns]
        u = self.kernel.solve((rhs * self.inverse_ridge) @ self.factor.T)
        unpenalized_solution = self.schur_complement.solve(
            rhs[:, self.unpenalized_columns] - u @ unpenalized_factor
        )
        u += self.kernel.solve(unpenalized_solution @ unpenalized_factor.T)
        solution: FloatArray = (rhs - u @ self.factor) * self.inverse_ridge
        solution[:, self.unpenalized_columns] = unpenalized_solution
        return solution

    def matvec(self, vectors: FloatArray) -> FloatArray:
        return np.asarray((vectors @ self.factor.T) @ self.factor + vectors * self.ridge)

    def restrict_columns(self, column_indices: IntArray) -> RestrictableFactorization:
        factor, ridge = self.factor.take(column_indices, axis=1), self.ridge[column_indices]
        return _factorize_block(
            LowRankHessian(factor) if len(column_indices) > len(factor) else factor.T @ factor,
            ridge,
        )


@dataclass(frozen=True)
class SchurFactorization:
    """A sparse H, solved by eliminating a large factor's columns with a Schur complement.

    The block of those columns is a diagonal matrix D:

        H = [D  B]      x₂ = (C − Bᵀ D⁻¹ B)⁻¹ (b₂ − Bᵀ D⁻¹ b₁)
            [Bᵀ C]      x₁ = D⁻¹ (b₁ − B x₂)

    The Schur complement C − Bᵀ D⁻¹ B is either factorized as a dense matrix or has another factor
    eliminated, as when the data has two identifiers. If it is too large for both, the diagonal of H
    is the preconditioner (Jacobi), and the L-BFGS updates supply the remaining curvature.
    """

    hessian: SparseHessian
    ridge: FloatArray
    schur_complement: HessianFactorization | None

    @classmethod
    def from_sparse_hessian(cls, hessian: SparseHessian, ridge: FloatArray) -> SchurFactorization:
        diagonal_columns, other_columns, upper_block, lower_block, other_block = hessian.blocks
        inverse_diagonal = 1 / (hessian.diagonal + ridge)[diagonal_columns, None]
        schur_complement, config = None, hessian.config
        if 0 < len(other_columns) <= config.max_dense_schur_size or _has_sparse_schur_complement(
            hessian
        ):
            schur_matrix = other_block - lower_block @ (upper_block * inverse_diagonal)
            schur_complement = _factorize_schur_complement(
                schur_matrix, ridge[other_columns], hessian.diagonal[other_columns], config
            )
        return cls(hessian, ridge, schur_complement)

    @property
    def is_exact(self) -> bool:
        return self.schur_complement is not None

    @property
    def pivots(self) -> FloatArray:
        pivots = self.hessian.diagonal + self.ridge
        if self.schur_complement:
            pivots[self.hessian.blocks.other_columns] = self.schur_complement.pivots
        return pivots

    @property
    def min_pivot_ratio(self) -> float:
        return self.schur_complement.min_pivot_ratio if self.schur_complement else 1.0

    def solve(
        self, rhs: FloatArray, per_fit_diagonals: PerFitDiagonals | None = None
    ) -> FloatArray:
        """Solve with ``per_fit_diagonals`` in D, and with the rows of B rescaled to match."""
        shared_diagonal = self.hessian.diagonal
        inverse_diagonal = row_scale = 1 / (shared_diagonal + self.ridge)
        if per_fit_diagonals:
            sparse_columns = slice(-per_fit_diagonals.ridge.shape[-1], None)
            inverse_diagonal = np.tile(inverse_diagonal, (len(rhs), 1))
            inverse_diagonal[:, sparse_columns] = (
                1 / (per_fit_diagonals.information + per_fit_diagonals.ridge)[:, 0]
            )
            row_scale = inverse_diagonal.copy()
            shared_information = np.where(shared_diagonal > 0, shared_diagonal, np.inf)[
                sparse_columns
            ]
            row_scale[:, sparse_columns] *= per_fit_diagonals.information[:, 0] / shared_information
        solution: FloatArray = rhs * inverse_diagonal
        if self.schur_complement:
            diagonal_columns, other_columns, upper_block, lower_block, _ = self.hessian.blocks
            row_scale = row_scale[..., diagonal_columns]
            rhs_correction = (lower_block @ (rhs[:, diagonal_columns] * row_scale).T).T
            solution[:, other_columns] = other_solution = self.schur_complement.solve(
                rhs[:, other_columns] - rhs_correction
            )
            solution[:, diagonal_columns] -= (upper_block @ other_solution.T).T * row_scale
        return solution

    def matvec(self, vectors: FloatArray) -> FloatArray:
        return (self.hessian @ vectors.T).T + vectors * self.ridge

    def restrict_columns(self, column_indices: IntArray) -> RestrictableFactorization:
        if len(self.ridge) <= self.hessian.config.max_densified_hessian_size:
            return _factorize_block(
                self.hessian.dense_matrix[column_indices][:, column_indices],
                self.ridge[column_indices],
            )
        submatrix = self.hessian.matrix[column_indices][:, column_indices]
        return SchurFactorization.from_sparse_hessian(
            SparseHessian(submatrix, self.hessian.config), self.ridge[column_indices]
        )


def _has_sparse_schur_complement(hessian: SparseHessian) -> bool:
    if isinstance(lower_block := hessian.blocks.lower_block, np.ndarray):
        return False
    product_count = np.sum(np.bincount(lower_block.indices).astype(float) ** 2)
    return bool(product_count <= hessian.config.max_schur_products_per_entry * hessian.matrix.nnz)


def _factorize_schur_complement(
    schur_matrix: FloatArray | SparseArray,
    ridge: FloatArray,
    source_diagonal: FloatArray,
    config: SolverConfig,
) -> HessianFactorization | None:
    if sparse.issparse(schur_matrix):
        sparse_complement = SparseHessian(sparse.csr_array(schur_matrix), config)
        level_count = (
            sparse_complement.diagonal_columns.stop - sparse_complement.diagonal_columns.start
        )
        should_eliminate = level_count >= max(config.nested_schur_min_levels, len(ridge) / 4)
        if (
            should_eliminate
            and (
                nested_factorization := SchurFactorization.from_sparse_hessian(
                    sparse_complement, ridge
                )
            ).is_exact
        ):
            return nested_factorization
        if len(ridge) > config.max_dense_schur_size:
            return None
        schur_matrix = sparse_complement.toarray()
    return CholeskyFactorization.from_matrix(add_to_diagonal(schur_matrix, ridge), source_diagonal)


@dataclass(frozen=True)
class BlockDiagonalFactorization:
    """A block Jacobi preconditioner, which has one factorization for each class."""

    blocks: list[HessianFactorization]
    contrasts: FloatArray
    is_exact = False

    @property
    def pivots(self) -> FloatArray:
        return np.concatenate([factorization.pivots for factorization in self.blocks])

    @property
    def min_pivot_ratio(self) -> float:
        return min(factorization.min_pivot_ratio for factorization in self.blocks)

    def solve(
        self, rhs: FloatArray, per_fit_diagonals: PerFitDiagonals | None = None
    ) -> FloatArray:
        class_solutions = [
            self.blocks[i].solve(
                class_rhs, per_fit_diagonals and per_fit_diagonals.select_output(i)
            )
            for i, class_rhs in enumerate(to_class_basis(rhs, self.contrasts))
        ]
        return to_contrast_basis(class_solutions, self.contrasts)
