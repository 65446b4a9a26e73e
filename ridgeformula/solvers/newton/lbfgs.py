"""Preconditioned L-BFGS with a backtracking line search, for a batch of fits.

The preconditioner is the initial Hessian approximation, which each fit updates with its own
correction pairs. One iteration evaluates every fit in the batch in a single pass over the rows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.solvers.newton.active_set import compute_active_set_steps
from ridgeformula.solvers.newton.loss import LossEvaluation
from ridgeformula.solvers.newton.objective import BatchObjective, ConvergenceScales, OptimizeResult
from ridgeformula.solvers.newton.preconditioner import BatchPreconditioner

LBFGS_HISTORY_SIZE = 6
EXPECTED_ITERATIONS = 3  # A fit with a good preconditioner converges within this many.
MAX_TIGHTENING_ITERATIONS = 40  # By then the L-BFGS updates have corrected a poor preconditioner.
# The largest ratio of the uphill slope at the end of a step to the downhill slope at its start.
WOLFE_CURVATURE_RATIO = 0.9
SUMMATION_RTOL = 1e-13  # The rounding error of a sum over the rows, relative to its terms.
# With collinear columns, rounding alone produces steps up to this fraction of η.
MIN_STEP_RTOL = 1e-6
# The final step may change the η of any row by this multiple of the tolerance.
FINAL_STEP_TOLERANCE_FACTOR = 100
# A larger change in the η of any level triggers a recomputation of the Hessian diagonals.
DIAGONAL_REFRESH_STEP = 0.3
BACKTRACK_FACTOR = 4  # The line search divides the step length by this after a rejected step.
STEP_GROWTH_FACTOR = 8  # It multiplies the length by this, up to 1, after an accepted step.


class CorrectionPair(NamedTuple):
    """An L-BFGS step s, its gradient change y, and ρ = 1 / sᵀy. A pair with ρ = 0 is ignored."""

    step: FloatArray
    gradient_change: FloatArray
    rho: FloatArray

    @classmethod
    def from_step(cls, step: FloatArray, gradient_change: FloatArray) -> CorrectionPair:
        curvatures = _compute_rowwise_dot(step, gradient_change)
        return cls(step, gradient_change, np.where(curvatures > 0, 1 / curvatures, 0))

    def restrict_to_free(self, free_mask: BoolArray) -> CorrectionPair:
        """Restrict the pair to ``free_mask``. Ignore it if its step moved other coefficients."""
        has_moved_others = (self.step * ~free_mask).any(axis=1)
        return CorrectionPair(
            self.step, self.gradient_change * free_mask, np.where(has_moved_others, 0, self.rho)
        )


def minimize_lbfgs(
    objective: BatchObjective,
    initial_thetas: FloatArray,
    preconditioner: BatchPreconditioner,
    tolerance: float,
    max_iterations: int,
    with_values: bool,
    excess_iterations: IntArray | int = 0,
) -> OptimizeResult:
    """Run at most ``max_iterations`` L-BFGS iterations. Converged fits leave the batch.

    ``excess_iterations`` counts each fit's earlier iterations beyond the expected number.
    """
    thetas = objective.project_to_bounds(np.where(objective.fixed_mask, 0.0, initial_thetas))
    with_values = with_values or objective.scales.is_null_distant
    with_diagonals = preconditioner.supports_per_fit_diagonals and not objective.bounds
    initial_evaluation = objective.evaluate(thetas, with_values, with_diagonals)
    nonfinite_mask = ~np.isfinite(
        initial_evaluation.loss_values + initial_evaluation.negative_gradients.sum(axis=1)
    )
    if nonfinite_mask.any():
        thetas[nonfinite_mask] = objective.null_theta.ravel()
        initial_evaluation = objective.evaluate(thetas, with_values, with_diagonals)
    objective_values = initial_evaluation.loss_values
    negative_gradients = initial_evaluation.negative_gradients
    preconditioner = preconditioner.attach_diagonals(
        initial_evaluation.hessian_diagonals, objective.added_diagonals
    )

    optimize_result = OptimizeResult(
        thetas.copy(),
        np.zeros(len(thetas), dtype=bool),
        np.zeros_like(thetas),
        np.zeros(len(thetas), dtype=int),
    )
    fit_indices = np.arange(len(thetas))  # The unconverged fits.
    step_lengths = np.ones(len(thetas))  # The line search's fraction of each step.
    correction_pairs: list[CorrectionPair] = []
    iteration = 0
    while True:
        steps = _compute_search_directions(
            objective, thetas, negative_gradients, correction_pairs, preconditioner
        )
        decrements = _compute_rowwise_dot(negative_gradients, steps)
        # Slow progress indicates a preconditioner that overestimates some curvature. The steps then
        # underestimate the remaining distance, by about the square of the iteration count.
        optimize_result.iterations[fit_indices] = iteration
        total_iterations = (optimize_result.iterations + excess_iterations)[fit_indices]
        iteration_ratio = (
            np.minimum(total_iterations, MAX_TIGHTENING_ITERATIONS) / EXPECTED_ITERATIONS
        )
        tightened_tolerance = tolerance / (1 + iteration_ratio**2)
        converged_mask = _has_converged(
            objective.scales, objective_values, thetas, steps, decrements, tightened_tolerance
        )
        optimize_result.thetas[fit_indices[converged_mask]] = objective.project_to_bounds(
            thetas[converged_mask] + steps[converged_mask]
        )
        optimize_result.converged[fit_indices[converged_mask]] = True
        pending_mask = ~converged_mask
        # Rejected steps do not count as iterations, so the step length has a lower limit.
        if (
            converged_mask.all()
            or iteration >= max_iterations
            or step_lengths.min() < SUMMATION_RTOL**2
        ):
            optimize_result.thetas[fit_indices[pending_mask]] = thetas[pending_mask]
            optimize_result.last_steps[fit_indices[pending_mask]] = steps[pending_mask]
            return optimize_result
        if converged_mask.any():
            objective, fit_indices = objective.select_fits(pending_mask), fit_indices[pending_mask]
            preconditioner = preconditioner.select_fits(pending_mask)
            thetas, objective_values = thetas[pending_mask], objective_values[pending_mask]
            negative_gradients, steps = negative_gradients[pending_mask], steps[pending_mask]
            decrements, step_lengths = decrements[pending_mask], step_lengths[pending_mask]
            correction_pairs = [
                CorrectionPair(*(array[pending_mask] for array in correction_pair))
                for correction_pair in correction_pairs
            ]

        steps *= step_lengths[:, None]
        has_stale_diagonals = (
            bool(preconditioner.per_fit_diagonals)
            and abs(steps * objective.scales.column_magnitudes).max() > DIAGONAL_REFRESH_STEP
        )
        trial_thetas, trial_evaluation, accepted_mask, step_lengths = (
            advance_backtracking_line_search(
                objective,
                thetas,
                objective_values,
                steps,
                decrements,
                step_lengths,
                tolerance,
                with_values,
                has_stale_diagonals,
            )
        )
        if not accepted_mask.any():
            continue
        rejected_mask = ~accepted_mask  # These fits keep their current point.
        trial_thetas[rejected_mask] = thetas[rejected_mask]
        trial_evaluation.loss_values[rejected_mask] = objective_values[rejected_mask]
        trial_evaluation.negative_gradients[rejected_mask] = negative_gradients[rejected_mask]
        correction_pair = CorrectionPair.from_step(
            steps, negative_gradients - trial_evaluation.negative_gradients
        )
        correction_pairs = [*correction_pairs, correction_pair][-LBFGS_HISTORY_SIZE:]
        thetas, objective_values = trial_thetas, trial_evaluation.loss_values
        negative_gradients = trial_evaluation.negative_gradients
        iteration += 1
        if preconditioner.per_fit_diagonals and trial_evaluation.hessian_diagonals is not None:
            preconditioner.per_fit_diagonals.information[accepted_mask] = (
                trial_evaluation.hessian_diagonals / preconditioner.weight_fraction[:, None]
            )[accepted_mask]


def advance_backtracking_line_search(
    objective: BatchObjective,
    thetas: FloatArray,
    objective_values: FloatArray,
    steps: FloatArray,
    decrements: FloatArray,
    step_lengths: FloatArray,
    tolerance: float,
    with_values: bool,
    with_diagonals: bool,
) -> tuple[FloatArray, LossEvaluation, BoolArray, FloatArray]:
    """Evaluate one trial point of each fit's backtracking line search.

    ``steps`` are already scaled by ``step_lengths``. Return the trial points, their evaluation, the
    mask of accepted steps and the next step lengths. A rejected fit backtracks in the next call,
    so that it shares a pass over the rows with the fits that have advanced.
    """
    trial_thetas = objective.project_to_bounds(thetas + steps)
    trial_evaluation = objective.evaluate(trial_thetas, with_values, with_diagonals)
    accepted_mask = _is_step_acceptable(
        objective, objective_values, trial_evaluation, steps, decrements * step_lengths, tolerance
    )
    next_lengths = np.where(
        accepted_mask,
        np.minimum(STEP_GROWTH_FACTOR * step_lengths, 1),
        step_lengths / BACKTRACK_FACTOR,
    )
    return trial_thetas, trial_evaluation, accepted_mask, next_lengths


def _compute_search_directions(
    objective: BatchObjective,
    thetas: FloatArray,
    negative_gradients: FloatArray,
    correction_pairs: list[CorrectionPair],
    preconditioner: BatchPreconditioner,
) -> FloatArray:
    """Return the L-BFGS steps, or an active set step for each fit that would cross a bound."""
    if not (bounds := objective.bounds):
        steps = _apply_two_loop_recursion(
            negative_gradients, correction_pairs, preconditioner.solve
        )
        steps[objective.fixed_mask] = 0
        return steps
    free_mask = bounds.get_free_mask(thetas, negative_gradients) & ~objective.fixed_mask
    correction_pairs = [
        correction_pair.restrict_to_free(free_mask) for correction_pair in correction_pairs
    ]
    steps = _apply_two_loop_recursion(
        negative_gradients * free_mask,
        correction_pairs,
        partial(preconditioner.solve, free_mask=free_mask),
    )
    min_steps, max_steps = bounds.lower - thetas, bounds.upper - thetas
    infeasible_indices = np.flatnonzero(((steps < min_steps) | (steps > max_steps)).any(axis=1))
    if len(infeasible_indices):
        steps[infeasible_indices] = compute_active_set_steps(
            min_steps[infeasible_indices],
            max_steps[infeasible_indices],
            negative_gradients[infeasible_indices],
            free_mask[infeasible_indices],
            preconditioner.select_fits(infeasible_indices),
        )
    return steps


def _apply_two_loop_recursion(
    negative_gradients: FloatArray,
    correction_pairs: list[CorrectionPair],
    solve: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Return −H⁻¹ times each gradient, by the L-BFGS two-loop recursion.

    ``solve`` applies the initial H⁻¹. Each correction pair then makes the BFGS update
    H⁻¹ ← (I − ρ s yᵀ) H⁻¹ (I − ρ y sᵀ) + ρ s sᵀ, with ρ = 1 / sᵀy.
    """
    vectors, alphas = negative_gradients.copy(), []
    for step, gradient_change, rho in reversed(correction_pairs):
        alphas.append(rho * _compute_rowwise_dot(step, vectors))
        vectors -= alphas[-1][:, None] * gradient_change
    vectors = solve(vectors)
    for (step, gradient_change, rho), alpha in zip(correction_pairs, reversed(alphas), strict=True):
        vectors += (alpha - rho * _compute_rowwise_dot(gradient_change, vectors))[:, None] * step
    return vectors


def _has_converged(
    scales: ConvergenceScales,
    objective_values: FloatArray,
    thetas: FloatArray,
    steps: FloatArray,
    decrements: FloatArray,
    tolerance: FloatArray,
) -> BoolArray:
    """Test the steps and the Newton decrements gᵀH⁻¹g, which estimate the excess deviance."""
    deviance, term_magnitude = scales.compute_fit_scales(objective_values)
    max_decrement = tolerance**2 * deviance + SUMMATION_RTOL**2 * term_magnitude
    if not (is_decrement_small := decrements <= max_decrement).any():
        return is_decrement_small
    # The decrement is insensitive to a rare level, whose held-out rows may matter. Under separation
    # it also vanishes while the steps do not. So the step must be small too.
    max_final_step = np.maximum(MIN_STEP_RTOL, FINAL_STEP_TOLERANCE_FACTOR * tolerance) * (
        scales.eta_spread + abs(thetas).max(axis=1)
    )
    return np.asarray(
        is_decrement_small & (abs(steps * scales.column_magnitudes).max(axis=1) <= max_final_step)
    )


def _is_step_acceptable(
    objective: BatchObjective,
    objective_values: FloatArray,
    trial_evaluation: LossEvaluation,
    steps: FloatArray,
    slopes: FloatArray,
    tolerance: float,
) -> BoolArray:
    """Return the mask of the steps that satisfy the approximate Wolfe conditions.

    ``slopes`` are the downhill directional derivatives at the start of the steps. Near the minimum,
    the decrease is below the rounding error of the loss. The loss is quadratic there, so it has
    decreased if the slope at the end of the step is smaller in magnitude than at the start.
    """
    rounding_error = max(SUMMATION_RTOL, tolerance**2) * (
        objective.scales.term_magnitude + abs(objective_values)
    )
    decrease, trial_slopes = (
        objective_values - trial_evaluation.loss_values,
        _compute_rowwise_dot(trial_evaluation.negative_gradients, steps),
    )
    meets_curvature_condition = (decrease >= -rounding_error) & (
        -trial_slopes <= WOLFE_CURVATURE_RATIO * slopes
    )
    return np.asarray(
        ((decrease > rounding_error) | meets_curvature_condition) & np.isfinite(trial_slopes)
    )


def _compute_rowwise_dot(left_vectors: FloatArray, right_vectors: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ij,ij->i", left_vectors, right_vectors))
