"""Preconditioned conjugate gradients, for large sparse designs with badly scaled columns.

Lanczos is slow or inaccurate on such a design. The Jacobi (diagonal) preconditioner makes conjugate
gradients insensitive to the scales, but they solve for one penalty at a time. The path is smooth,
so each penalty starts from the Galerkin solution in the span of the earlier solutions, and most
need no iteration.

Arrays are (training sets, responses, columns), and every system advances in the same product.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import FitError
from ridgeformula.solvers.info import Method, PathSolution, create_solver_info, log_method
from ridgeformula.solvers.least_squares.lanczos import MAX_KRYLOV_STEPS, compute_inner_products
from ridgeformula.solvers.least_squares.projection import get_response_center
from ridgeformula.solvers.moments import MAX_CONDITION_NUMBER
from ridgeformula.solvers.standardization import Standardization, safe_reciprocal

# The error relative to x. It is only estimated, so this is three digits tighter than 1e-8.
CG_RTOL = 1e-11
# This suffices for a coarse search, and to estimate a system's smallest eigenvalue.
CG_COARSE_RTOL = 1e-5
# The residual relative to b. Times MAX_CONDITION_NUMBER, it is the documented 1e-8.
MIN_CG_RESIDUAL = 1e-15
# Penalties within this many decades can share a recycled subspace without losing digits.
MAX_RECYCLING_DECADES = 5
TOO_COLLINEAR_CAUSE = (
    "With so many columns, and so collinear, a lambda this small cannot be solved to 1e-8."
)
TOO_COLLINEAR_ADVICE = "Use a larger lambda, or leave out redundant columns."


def solve_cg_paths(
    multiply_gram: Callable[[FloatArray], FloatArray],
    rhs: FloatArray,
    standardizations: list[Standardization],
    penalties: FloatArray,
    coarse: bool,
) -> list[PathSolution]:
    """Return each training set's path, for ``penalties`` shaped (sets, penalties).

    ``multiply_gram`` multiplies by XᵀWX, and ``rhs`` is XᵀWy.
    """
    varying_mask = np.array([[standardization.sd > 0] for standardization in standardizations])
    sums_of_squares = (
        np.array([[standardization.sums_of_squares] for standardization in standardizations])
        * varying_mask
    )
    squared_scales = np.array(
        [[standardization.penalty_scale**2] for standardization in standardizations]
    )

    def create_system(set_penalties: FloatArray) -> RidgeSystem:
        penalty_diagonal = set_penalties[:, None, None] * squared_scales
        return RidgeSystem(
            multiply_gram, penalty_diagonal, safe_reciprocal(sums_of_squares + penalty_diagonal)
        )

    tolerance = (CG_COARSE_RTOL if coarse else CG_RTOL) / create_system(
        penalties.min(axis=1)
    ).estimate_error_amplification()
    slopes = np.empty((*penalties.shape, *rhs.shape[1:]))
    total_iterations = 0
    for penalty_group in _group_penalty_indices(penalties[0]):
        middle_system = create_system(penalties[:, penalty_group[len(penalty_group) // 2]])
        subspace = RecycledSubspace(middle_system, rhs)
        for penalty_index in _order_by_bisection(penalty_group):
            system = create_system(penalties[:, penalty_index])
            initial_guess, residual = subspace.compute_initial_guess(system)
            slopes[:, penalty_index], iterations = system.solve(
                rhs, initial_guess, residual, tolerance, MIN_CG_RESIDUAL
            )
            total_iterations += iterations
            subspace.add_vector(slopes[:, penalty_index] - initial_guess)
    log_method(Method.CONJUGATE_GRADIENTS, total_iterations)
    info = create_solver_info(Method.CONJUGATE_GRADIENTS, total_iterations)
    return [
        PathSolution(
            standardization.prepend_intercept(get_response_center(standardization), set_slopes),
            info,
        )
        for standardization, set_slopes in zip(standardizations, slopes, strict=True)
    ]


def _group_penalty_indices(penalties: FloatArray) -> list[list[int]]:
    """Return the indices of ``penalties``, largest first, in groups that span a few decades."""
    penalty_groups: list[list[int]] = []
    for penalty_index in np.argsort(-penalties):
        if (
            not penalty_groups
            or penalties[penalty_index]
            < penalties[penalty_groups[-1][0]] / 10**MAX_RECYCLING_DECADES
        ):
            penalty_groups.append([])
        penalty_groups[-1].append(int(penalty_index))
    return penalty_groups


def _order_by_bisection(penalty_group: list[int]) -> list[int]:
    """Return the endpoints, then the midpoint, then the midpoints of the halves, and so on."""
    ordered_positions, intervals = [0, len(penalty_group) - 1], [(0, len(penalty_group) - 1)]
    for low, high in intervals:
        if high - low > 1:
            middle = (low + high) // 2
            ordered_positions.append(middle)
            intervals += [(low, middle), (middle, high)]
    return [penalty_group[i] for i in dict.fromkeys(ordered_positions)]


@dataclass(frozen=True)
class RidgeSystem:
    """The matrix A + diag(``penalty_diagonal``), for a Gram matrix A without constant columns."""

    multiply_gram: Callable[[FloatArray], FloatArray]
    penalty_diagonal: FloatArray
    preconditioner: FloatArray  # the reciprocal of the diagonal

    def estimate_error_amplification(self) -> FloatArray:
        """Estimate the ratio of error to residual, with the diagonal scaled to 1.

        The estimate is one step of inverse iteration from a random right-hand side.
        """
        diagonal = safe_reciprocal(self.preconditioner)
        b = np.sqrt(diagonal) * np.random.default_rng(0).normal(size=diagonal.shape[-1])
        x, _ = self.solve(b, np.zeros(b.shape), b, 0.0, CG_COARSE_RTOL / np.sqrt(b.shape[-1]))
        squared_norms = _compute_system_inner_products(x, diagonal * x)
        if squared_norms.max() > MAX_CONDITION_NUMBER**2:
            raise FitError(TOO_COLLINEAR_CAUSE, TOO_COLLINEAR_ADVICE)
        return np.maximum(squared_norms * safe_reciprocal(_compute_system_inner_products(x, b)), 1)

    def solve(
        self,
        b: FloatArray,
        x: FloatArray,
        residual: FloatArray,
        solution_rtol: FloatArray | float,
        residual_rtol: float,
    ) -> tuple[FloatArray, int]:
        """Iterate from x until ``solution_rtol`` or ``residual_rtol`` is met.

        Return x and the iteration count. The tolerances are relative to x and to b.
        """
        diagonal = safe_reciprocal(self.preconditioner)
        min_squared_residual = residual_rtol**2 * _compute_system_inner_products(
            b, self.preconditioner * b
        )
        search_direction, squared_residual = np.zeros(b.shape), np.zeros(min_squared_residual.shape)
        for iteration in range(MAX_KRYLOV_STEPS):
            preconditioned_residual = self.preconditioner * residual
            previous_squared_residual, squared_residual = (
                squared_residual,
                _compute_system_inner_products(residual, preconditioned_residual),
            )
            # The large columns dominate the fitted values, and the small ones the slopes.
            active_mask = squared_residual > solution_rtol**2 * _compute_system_inner_products(
                x, diagonal * x
            )
            active_mask |= _compute_system_inner_products(
                preconditioned_residual, preconditioned_residual
            ) > solution_rtol**2 * _compute_system_inner_products(x, x)
            active_mask &= squared_residual > min_squared_residual
            if not active_mask.any():
                return x, iteration
            search_direction = (
                preconditioned_residual
                + squared_residual * safe_reciprocal(previous_squared_residual) * search_direction
            )
            product = (
                self.multiply_gram(search_direction) + self.penalty_diagonal * search_direction
            )
            curvature = _compute_system_inner_products(search_direction, product)
            if not np.all(curvature[active_mask] > 0):
                break
            # A converged system takes a step of 0 while the others continue.
            step_size = active_mask * squared_residual * safe_reciprocal(curvature)
            x = x + step_size * search_direction
            residual = residual - step_size * product
            squared_residual = squared_residual * active_mask
        raise FitError(TOO_COLLINEAR_CAUSE, TOO_COLLINEAR_ADVICE)


class RecycledSubspace:
    """A basis V of the earlier solutions, orthonormal with respect to one system's diagonal.

    The Galerkin solution of another system has coordinates (VᵀAV + Vᵀ diag(penalty_diagonal) V)⁻¹
    Vᵀb.
    """

    def __init__(self, system: RidgeSystem, b: FloatArray) -> None:
        self._multiply_gram = system.multiply_gram
        self._diagonal = safe_reciprocal(system.preconditioner)
        self._rhs = b
        self._basis = self._gram_products = np.zeros((*b.shape[:2], 0, b.shape[2]))  # V, and AV

    def compute_initial_guess(self, system: RidgeSystem) -> tuple[FloatArray, FloatArray]:
        """Return the Galerkin solution of ``system``, and its residual."""
        products = self._gram_products + system.penalty_diagonal[..., None, :] * self._basis
        inverse = np.linalg.pinv(self._basis @ products.swapaxes(2, 3), hermitian=True)
        coordinates = (inverse @ (self._basis @ self._rhs[..., None])).swapaxes(2, 3)
        return (coordinates @ self._basis)[:, :, 0], self._rhs - (coordinates @ products)[:, :, 0]

    def add_vector(self, vector: FloatArray) -> None:
        if not vector.any():
            return
        for _ in range(2):  # The second Gram-Schmidt pass removes the first's rounding error.
            coordinates = self._basis @ (self._diagonal * vector)[..., None]
            vector = vector - (coordinates.swapaxes(2, 3) @ self._basis)[:, :, 0]
        vector *= safe_reciprocal(
            np.sqrt(_compute_system_inner_products(vector, self._diagonal * vector))
        )
        self._basis = np.concatenate([self._basis, vector[:, :, None]], axis=2)
        self._gram_products = np.concatenate(
            [self._gram_products, self._multiply_gram(vector)[:, :, None]], axis=2
        )


def _compute_system_inner_products(
    first_vectors: FloatArray, second_vectors: FloatArray
) -> FloatArray:
    return compute_inner_products(first_vectors, second_vectors)[..., None]
