"""The active set method, which computes a Newton step within bounds on the coefficients."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.solvers.newton.preconditioner import BatchPreconditioner

# The projected line search tries these fractions of a step that would cross a bound.
PROJECTED_STEP_LENGTHS = (1, 0.5, 0.2, 0.05, 0.01)


def compute_active_set_steps(
    min_steps: FloatArray,
    max_steps: FloatArray,
    negative_gradients: FloatArray,
    free_mask: BoolArray,
    preconditioner: BatchPreconditioner,
) -> FloatArray:
    """Return each fit's step s, with ``min_steps`` ≤ s ≤ ``max_steps``, by the active set method.

    The step decreases the quadratic model q(s) = ½ sᵀHs − dᵀs, where d is the negative gradient.
    Each iteration takes the Newton direction of the coefficients in ``free_mask``. If that crosses
    a bound, a projected line search shortens it, and the coefficients that reach a bound join the
    active set. Each iteration decreases q and adds at least one coefficient to the active set, so
    the method ends at the minimum over the remaining free coefficients.
    """
    steps, residuals, free_mask = (
        np.zeros_like(negative_gradients),
        negative_gradients.copy(),
        free_mask.copy(),
    )
    fit_indices = np.arange(len(steps))
    while len(fit_indices):
        fit_preconditioner, step, min_step, max_step = (
            preconditioner.select_fits(fit_indices),
            steps[fit_indices],
            min_steps[fit_indices],
            max_steps[fit_indices],
        )
        direction = fit_preconditioner.solve(residuals[fit_indices], free_mask[fit_indices])
        target_bounds = np.where(direction < 0, min_step, max_step)
        breakpoints = np.where(direction != 0, (target_bounds - step) / direction, np.inf)
        is_blocked = breakpoints.min(axis=1) < 1
        steps[fit_indices[~is_blocked]] += direction[~is_blocked]
        if not len(fit_indices := fit_indices[is_blocked]):
            break
        fit_preconditioner, step = fit_preconditioner.select_fits(is_blocked), step[is_blocked]
        direction, target_bounds, breakpoints = (
            direction[is_blocked],
            target_bounds[is_blocked],
            breakpoints[is_blocked],
        )

        # A step to the first bound always decreases q. Take the longest trial that is lower still.
        first_breakpoint = breakpoints.min(axis=1, keepdims=True)
        min_model_values = np.full(len(fit_indices), np.inf)
        pending_indices = np.arange(len(fit_indices))
        for trial_length in (0, *PROJECTED_STEP_LENGTHS):
            step_lengths = np.maximum(trial_length, first_breakpoint[pending_indices])
            at_bound_mask = breakpoints[pending_indices] <= step_lengths
            trial_step = np.where(
                at_bound_mask,
                target_bounds[pending_indices],
                step[pending_indices] + step_lengths * direction[pending_indices],
            )
            negative_gradient = negative_gradients[fit_indices[pending_indices]]
            residual = negative_gradient - fit_preconditioner.select_fits(pending_indices).matvec(
                trial_step
            )
            model_values = -np.einsum("ij,ij->i", trial_step, negative_gradient + residual) / 2
            is_improved = model_values < min_model_values[pending_indices]
            min_model_values[pending_indices[is_improved]], improved_indices = (
                model_values[is_improved],
                fit_indices[pending_indices[is_improved]],
            )
            steps[improved_indices], residuals[improved_indices] = (
                trial_step[is_improved],
                residual[is_improved],
            )
            free_mask[improved_indices] = ((direction[pending_indices] != 0) & ~at_bound_mask)[
                is_improved
            ]
            if trial_length:
                pending_indices = pending_indices[
                    ~is_improved & (first_breakpoint[pending_indices, 0] < trial_length)
                ]
            if not len(pending_indices):
                break
        fit_indices = fit_indices[np.isfinite(min_model_values)]
    return steps
