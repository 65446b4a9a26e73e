"""The Lanczos method for the shifted systems (A + kI) x = b, from products with A alone.

After m steps, the method has an orthonormal basis Q of the Krylov subspace of b, Ab, A²b, ..., in
which QᵀAQ is a tridiagonal matrix T. The Galerkin solution is x = Q (T + kI)⁻¹ Qᵀb. Q does not
depend on k, so one run solves the whole path, and a smaller k only needs more steps.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ridgeformula import progress
from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.memory import check_memory
from ridgeformula.solvers.moments import COARSE_CONDITION_FACTOR, MAX_CONDITION_NUMBER
from ridgeformula.solvers.standardization import safe_reciprocal

# The error relative to the norm of x. It is one digit tighter than the documented 1e-8.
LANCZOS_RTOL = 1e-9
# At a tiny k the residual does not bound the error: an eigenvector with a small eigenvalue may
# appear only in the last digit of b. At this residual, relative to b, the run has resolved every
# such eigenvector, because rounding error has a component in all of them.
MIN_LANCZOS_RESIDUAL = 1e-23
# A new basis vector this short relative to A is rounding error: the basis already contains x.
BREAKDOWN_RTOL = 1e-15
# The cost of reorthogonalization grows with the square of the step count.
MAX_KRYLOV_STEPS = 2_000
# Gram-Schmidt is repeated if it leaves less than this fraction of a vector's norm.
REORTHOGONALIZATION_THRESHOLD = 0.9
# The progress bar has one step for each of about this many digits that the residual loses.
PROGRESS_DIGIT_COUNT = 10
# Many runs never exceed this number of steps.
INITIAL_BASIS_CAPACITY = 32


class MatvecResult(NamedTuple):
    """The product of A with some vectors, and any other output that is linear in them."""

    product: FloatArray
    auxiliary_output: FloatArray


class StoppingCriteria(NamedTuple):
    """Thresholds for a coarse solution. A run stops as soon as it meets any of them."""

    residual_norm: FloatArray | float = 0.0  # the norm of b − (A + kI) x
    objective_gap: FloatArray | float = 0.0  # the excess of xᵀ(A + kI)x − 2bᵀx over its minimum
    explained_sum_of_squares: FloatArray | float = np.inf  # 2bᵀx − xᵀAx, which is bᵀx + k‖x‖²


class LanczosStep(NamedTuple):
    """One row of each run's T, and the run's current estimate of the norm of A."""

    diagonal: FloatArray
    off_diagonal: FloatArray
    operator_norm: FloatArray
    auxiliary_output: FloatArray


class Lanczos:
    """A batch of Lanczos runs with full reorthogonalization. Each step calls ``matvec`` once.

    There is one run for each training set, which has its own A, and each right-hand side. ``rhs``
    and the vectors of ``matvec`` are (sets, right-hand sides, order of A). The rounding error of a
    set's products scales with the larger of the norm of A and its entry in ``rounding_scales``.

    Steps are cached, but a solution uses only as many as its own penalties need.
    """

    def __init__(
        self,
        matvec: Callable[[FloatArray], MatvecResult],
        rhs: FloatArray,
        rounding_scales: FloatArray,
        max_steps: float,
        min_residual: float = MIN_LANCZOS_RESIDUAL,
    ) -> None:
        self.start_norms = _compute_vector_norms(rhs)
        self._matvec = matvec
        self._initial_pivot_update = np.zeros(self.start_norms.shape)
        self._rounding_scales = np.broadcast_to(rounding_scales[:, None], self.start_norms.shape)
        self._max_steps = int(min(max_steps, MAX_KRYLOV_STEPS))
        self._min_residual = min_residual
        self._lock = threading.Lock()
        self._steps: list[LanczosStep] = []
        self._owns_basis = True
        self._basis = np.empty((*rhs.shape[:2], INITIAL_BASIS_CAPACITY, rhs.shape[2]))
        self._basis[:, :, 0] = rhs * safe_reciprocal(self.start_norms)[..., None]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None}  # A lock cannot be pickled.

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib maps a large array from a file, which is read-only or shared between workers.
        vars(self).update(state, _lock=threading.Lock(), _owns_basis=False)

    def solve(
        self, penalties: FloatArray, stopping_criteria: StoppingCriteria | None = None
    ) -> list[FloatArray | None]:
        """Return each set's coordinates of x in Q, as (right-hand sides, penalties, steps).

        ``penalties`` is (sets, penalties). A set gets None if its run did not converge, or if A +
        kI is too ill-conditioned for an accurate solution.
        """
        min_penalties = penalties.min(axis=1, keepdims=True)
        with self._lock, progress.track_steps(PROGRESS_DIGIT_COUNT) as advance_progress:
            step_counts = self._iterate_to_tolerance(
                min_penalties, stopping_criteria or StoppingCriteria(), advance_progress
            )
        is_solved = np.asarray(step_counts.max(axis=1) <= self._max_steps)
        step_counts[~is_solved] = 0
        used_steps = self._steps[: step_counts.max()]

        # Arrays are now (steps, sets, right-hand sides, penalties).
        step_shape = len(used_steps), *step_counts.shape, 1
        off_diagonal = np.reshape([step.off_diagonal for step in used_steps], step_shape)
        pivots = self._compute_pivots(step_counts, penalties[:, None])
        is_solved &= (pivots > 0).all(axis=(0, 2, 3))
        pivots[:, ~is_solved] = np.inf
        coordinates = (
            _compute_first_inverse_column(pivots, off_diagonal) * self.start_norms[..., None]
        )

        # A symmetric matrix is positive definite if and only if all its pivots are positive.
        is_used = np.arange(len(used_steps))[:, None, None] < step_counts
        operator_norm = np.reshape(
            [step.operator_norm for step in used_steps], step_shape[:-1]
        ).max(0, initial=0, where=is_used)
        min_penalty_coordinates = np.take_along_axis(
            coordinates, penalties.argmin(axis=1)[None, :, None, None], -1
        )
        min_eigenvalue = self._compute_min_accurate_eigenvalue(
            operator_norm, min_penalty_coordinates[..., 0]
        ) / (1 if stopping_criteria is None else COARSE_CONDITION_FACTOR)
        is_solved &= (
            self._compute_pivots(step_counts, (min_penalties - min_eigenvalue)[..., None]) > 0
        ).all(axis=(0, 2, 3))
        return [
            np.moveaxis(coordinates[: step_counts[i].max(), i], 0, -1) if is_solved[i] else None
            for i in range(len(penalties))
        ]

    def expand_coordinates(self, set_index: int, coordinates: FloatArray) -> FloatArray:
        """Return x, as (penalties, right-hand sides, order of A), from a result of ``solve``."""
        basis = self._basis[set_index, :, : coordinates.shape[-1]]
        return np.asarray(coordinates @ basis).swapaxes(0, 1)

    def get_auxiliary_outputs(self, step_count: int) -> list[FloatArray]:
        """Return the auxiliary outputs of the first ``step_count`` basis vectors."""
        return [step.auxiliary_output for step in self._steps[:step_count]]

    def _iterate_to_tolerance(
        self,
        penalty: FloatArray,
        stopping_criteria: StoppingCriteria,
        advance_progress: Callable[[], Any],
    ) -> IntArray:
        """Return each run's step count at convergence, or ``max_steps`` + 1 if it fails.

        Let b have norm 1. Gaussian elimination on T + kI gives each step's residual r as a running
        product. The iterates are those of conjugate gradients. So with s = Σ 1 / ‖r‖² over the
        steps, the objective gap is at most 1 / (k s), and the error in x at most 1 / (k √s). A step
        adds g = ‖r‖² / pivot to bᵀx, and g (2t + gs) to ‖x‖², where t = Σ gs over the earlier
        steps.
        """
        inverse_norms = safe_reciprocal(self.start_norms)
        min_residual = np.maximum(
            self._min_residual, stopping_criteria.residual_norm * inverse_norms
        )
        objective_gap = stopping_criteria.objective_gap * inverse_norms**2
        active_mask = (self.start_norms > 0) & (min_residual < 1)
        step_counts = np.zeros(active_mask.shape, dtype=int)
        residual, s = np.ones((2, *active_mask.shape))
        t, x_squared_norm, b_dot_x = np.zeros((3, *active_mask.shape))
        pivot_update = self._initial_pivot_update
        digit_count = 0
        for step_index in range(self._max_steps):
            if not active_mask.any():
                break
            if step_index == len(self._steps):
                self._steps.append(self._compute_next_step())
            step = self._steps[step_index]
            step_counts += active_mask
            pivot = step.diagonal + penalty + pivot_update
            active_mask &= pivot > 0  # Otherwise A + kI is singular, which ``solve`` detects.
            pivot[~active_mask] = np.inf
            pivot_update = self._compute_pivot_update(step, penalty + pivot_update, pivot)
            b_dot_x_increment = residual**2 / pivot
            x_squared_norm += b_dot_x_increment * (2 * t + b_dot_x_increment * s)
            t += b_dot_x_increment * s
            b_dot_x += b_dot_x_increment
            residual = residual * step.off_diagonal / pivot
            active_mask &= residual > min_residual
            s[active_mask] += residual[active_mask] ** -2
            active_mask &= (LANCZOS_RTOL * penalty * np.sqrt(x_squared_norm * s) < 1) & (
                objective_gap * penalty * s < 1
            )
            active_mask &= (
                b_dot_x + penalty * x_squared_norm
            ) * self.start_norms**2 < stopping_criteria.explained_sum_of_squares
            max_residual = np.max(residual[active_mask], initial=0)
            while digit_count < PROGRESS_DIGIT_COUNT and max_residual < 0.1 ** (digit_count + 1):
                digit_count += 1
                advance_progress()
        return step_counts + active_mask

    def _compute_pivot_update(
        self, step: LanczosStep, total_shift: FloatArray, pivot: FloatArray
    ) -> FloatArray:
        """Return the term added to the next pivot. ``pivot`` is the diagonal + ``total_shift``."""
        return -(step.off_diagonal**2) / pivot

    def _compute_pivots(self, step_counts: IntArray, shifts: FloatArray) -> FloatArray:
        """Return the LDLᵀ pivots of T + shift. They are infinite beyond a run's step count.

        ``shifts`` is (sets, right-hand sides, shifts), and the result has a leading axis of steps.
        """
        shifts = np.moveaxis(shifts, -1, 0)
        pivots = np.empty((step_counts.max(), len(shifts), *step_counts.shape))
        pivot_update = self._initial_pivot_update
        with np.errstate(all="ignore"):  # The caller detects a pivot of 0.
            for pivot, step in zip(pivots, self._steps, strict=False):
                total_shift = shifts + pivot_update
                pivot[:] = step.diagonal + total_shift
                pivot_update = self._compute_pivot_update(step, total_shift, pivot)
        is_used = np.arange(len(pivots))[:, None, None, None] < step_counts[..., None]
        return np.where(is_used, np.moveaxis(pivots, 1, -1), np.inf)

    def _compute_min_accurate_eigenvalue(
        self, operator_norm: FloatArray, coordinates: FloatArray
    ) -> FloatArray:
        """Return the smallest eigenvalue of A + kI at which x still meets the tolerance."""
        return operator_norm / MAX_CONDITION_NUMBER

    def _compute_next_step(self) -> LanczosStep:
        step_index = len(self._steps)
        basis_vector = np.ascontiguousarray(self._basis[:, :, step_index])
        vector, auxiliary_output = self._matvec(basis_vector)
        diagonal = compute_inner_products(vector, basis_vector)
        vector -= diagonal[..., None] * basis_vector
        if step_index:
            vector -= self._steps[-1].off_diagonal[..., None] * self._basis[:, :, step_index - 1]
        off_diagonal = self._extend_basis(vector)
        operator_norm = np.maximum(self._operator_norm, diagonal + off_diagonal)
        off_diagonal[off_diagonal <= BREAKDOWN_RTOL * operator_norm] = 0
        self._basis[off_diagonal == 0, step_index + 1] = 0
        return LanczosStep(diagonal, off_diagonal, operator_norm, auxiliary_output)

    @property
    def _operator_norm(self) -> FloatArray:
        return self._steps[-1].operator_norm if self._steps else self._rounding_scales

    def _extend_basis(self, vector: FloatArray) -> FloatArray:
        """Orthonormalize ``vector`` against the basis, append it, and return its remaining norm."""
        basis_size = len(self._steps) + 1
        if basis_size == self._basis.shape[2]:
            self._grow_basis()
        elif not self._owns_basis:
            self._basis = np.array(self._basis)
        self._owns_basis = True
        current_basis = self._basis[:, :, :basis_size]
        # Rounding error destroys orthogonality. If Gram-Schmidt removes much of the vector, its own
        # rounding error requires a second pass.
        vector_norm = _compute_vector_norms(vector)
        for _ in range(2):
            vector -= ((current_basis @ vector[..., None]).swapaxes(2, 3) @ current_basis)[:, :, 0]
            previous_norm, vector_norm = vector_norm, _compute_vector_norms(vector)
            if np.all(vector_norm >= REORTHOGONALIZATION_THRESHOLD * previous_norm):
                break
        self._basis[:, :, basis_size] = vector * safe_reciprocal(vector_norm)[..., None]
        return vector_norm

    def _grow_basis(self) -> None:
        set_count, rhs_count, capacity, matrix_order = self._basis.shape
        new_shape = set_count, rhs_count, min(2 * capacity, self._max_steps + 1), matrix_order
        description = f"Iterating for more than {capacity:,} steps"
        check_memory(
            np.prod(new_shape, dtype=float), description, "Use larger lambdas or fewer folds."
        )
        basis = np.empty(new_shape)
        basis[:, :, :capacity] = self._basis
        self._basis = basis


class GolubKahan(Lanczos):
    """Golub-Kahan bidiagonalization, for A = ZᵀZ and b = Zᵀy at the condition number of Z.

    ``matvec`` multiplies by Z, and ``rmatvec`` by Zᵀ. From u = y / ‖y‖, each step computes

        β u′ = Z q − α u        and        α′ q′ = Zᵀu′ − β q

    for unit vectors u′ and q′. Then T has α² + β² on its diagonal, and α′β off it. That sum would
    round away a small eigenvalue. So a ``LanczosStep`` has only β² as its diagonal, and α² enters
    through the pivot update from the previous row, which avoids any subtraction.
    """

    def __init__(
        self,
        matvec: Callable[[FloatArray], MatvecResult],
        y: FloatArray,
        rounding_scales: FloatArray,
        max_steps: float,
        rmatvec: Callable[[FloatArray], FloatArray],
    ) -> None:
        super().__init__(matvec, rmatvec(y), rounding_scales, max_steps)
        self._rmatvec = rmatvec
        self._y_squared_norms = compute_inner_products(y, y)
        self._initial_pivot_update = self.start_norms**2 * safe_reciprocal(self._y_squared_norms)
        # α u is keyed by step index, so that an interrupted step can be repeated.
        y_scale = self.start_norms * safe_reciprocal(self._y_squared_norms)
        self._alpha_u = {0: y_scale[..., None] * y}

    def _compute_pivot_update(
        self, step: LanczosStep, total_shift: FloatArray, pivot: FloatArray
    ) -> FloatArray:
        next_alpha_squared = step.off_diagonal**2 * safe_reciprocal(step.diagonal)
        return next_alpha_squared * total_shift / pivot

    def _compute_min_accurate_eigenvalue(
        self, operator_norm: FloatArray, coordinates: FloatArray
    ) -> FloatArray:
        """Return the smallest eigenvalue e of A + kI at which x still meets the tolerance.

        As for QR, the error in x is ε ‖Z‖ (‖x‖ / √e + ‖y − Zx‖ / e), for the unit roundoff ε. So a
        close fit is accurate far below the limit of ``Lanczos``. Its objective is yᵀy − bᵀx.
        """
        objective = self._y_squared_norms - self.start_norms * coordinates[:1].sum(axis=0)
        fit_magnitude = operator_norm * np.sum(coordinates**2, axis=0)
        relative_residual = np.sqrt(np.maximum(objective, 0) * safe_reciprocal(fit_magnitude))
        return np.asarray(
            operator_norm
            / MAX_CONDITION_NUMBER
            * relative_residual.clip(1 / MAX_CONDITION_NUMBER, 1)
        )

    def _compute_next_step(self) -> LanczosStep:
        step_index = len(self._steps)
        basis_vector = np.ascontiguousarray(self._basis[:, :, step_index])
        beta_u, auxiliary_output = self._matvec(basis_vector)
        beta_u -= self._alpha_u[step_index]
        beta = _compute_vector_norms(beta_u)
        vector = self._rmatvec(beta_u) * safe_reciprocal(beta)[..., None]
        alpha = self._extend_basis(vector - beta[..., None] * basis_vector)
        operator_norm = np.maximum(self._operator_norm, (alpha + beta) ** 2)
        alpha[np.minimum(alpha, beta) <= BREAKDOWN_RTOL * np.sqrt(operator_norm)] = 0
        self._basis[alpha == 0, step_index + 1] = 0
        beta_u *= (alpha * safe_reciprocal(beta))[..., None]
        self._alpha_u = {step_index: self._alpha_u[step_index], step_index + 1: beta_u}
        return LanczosStep(beta**2, alpha * beta, operator_norm, auxiliary_output)


def compute_inner_products(first_vectors: FloatArray, second_vectors: FloatArray) -> FloatArray:
    """Return the inner products of vectors shaped (sets, right-hand sides, order)."""
    return np.asarray(np.einsum("srj,srj->sr", first_vectors, second_vectors))


def _compute_vector_norms(vectors: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt(compute_inner_products(vectors, vectors)))


def _compute_first_inverse_column(pivots: FloatArray, off_diagonal: FloatArray) -> FloatArray:
    """Return T⁻¹e₁ by back substitution, for tridiagonal matrices with rows on the first axis."""
    multipliers = -off_diagonal / pivots
    inverse_column: FloatArray = 1 / pivots
    inverse_column[1:] *= np.cumprod(multipliers[:-1], axis=0)
    for row_index in reversed(range(len(inverse_column) - 1)):
        inverse_column[row_index] += multipliers[row_index] * inverse_column[row_index + 1]
    return inverse_column
