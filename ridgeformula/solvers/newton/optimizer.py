"""Newton's method for a batch of penalized fits, which share each pass over the rows.

A Hessian costs as much as many gradients. So each fit starts with L-BFGS, preconditioned by a
shared Hessian such as that of the null model or of the full data. A fit that converges slowly then
has its own Hessian computed at decreasing intervals, which approaches Newton's method. Convergence
is always tested on the exact gradient.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.errors import FitError
from ridgeformula.memory import check_memory
from ridgeformula.parallel import make_chunk_slices
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.info import Method, log_method
from ridgeformula.solvers.newton.factorizations import HessianFactorization
from ridgeformula.solvers.newton.lbfgs import EXPECTED_ITERATIONS, minimize_lbfgs
from ridgeformula.solvers.newton.objective import BatchObjective, OptimizeResult
from ridgeformula.solvers.newton.preconditioner import BatchPreconditioner

MAX_COARSE_ITERATIONS = 10  # A fit is near its minimum by then, unless its rows are separated.
MIN_ITERATIONS_PER_HESSIAN = 3  # The shortest interval between Hessian updates.
MAX_HESSIAN_UPDATES = 100  # The limit applies to each fit.
MAX_APPROXIMATE_HESSIAN_UPDATES = 30  # Later updates use the exact Hessian, whatever its cost.

FLOAT32_MIN_TOLERANCE = 1e-5  # The smallest tolerance that the float32 loss reliably reaches.
FINAL_STEP_ERROR_REDUCTION = 30  # The final step usually divides the error by at least this.
MAX_FLOAT32_ITERATIONS = 60
# A pivot below this fraction of the null model's indicates separation.
SEPARATION_PIVOT_RTOL = 1e-13


@np.errstate(all="ignore")
def minimize_batch(
    objective: BatchObjective,
    initial_thetas: FloatArray,
    preconditioner: BatchPreconditioner,
    tolerance: float,
    *,
    cold_start: bool = False,
    use_float32: bool = False,
    null_pivots: FloatArray | None = None,
    max_iterations: int | None = None,
) -> OptimizeResult:
    """Minimize each fit's objective, to a ``tolerance`` in η relative to the spread of η.

    With ``cold_start``, the line search tests objective values, and otherwise only slopes. With
    ``use_float32``, the early iterations may run in single precision. A fit stops without
    convergence when a Hessian pivot falls below ``SEPARATION_PIVOT_RTOL`` times its value in
    ``null_pivots``, or after ``max_iterations``, which also disables Hessian updates.
    """
    coefficient_count, config = initial_thetas.shape[1], objective.config
    iteration_limit = max_iterations or _estimate_hessian_cost(
        coefficient_count, preconditioner.factorizations[0].is_exact, config
    )
    excess_iterations = float32_iterations = np.zeros(len(initial_thetas), dtype=int)
    if use_float32 and preconditioner.is_well_conditioned:
        float32_tolerance = (
            tolerance
            if cold_start
            else max(FINAL_STEP_ERROR_REDUCTION * tolerance, FLOAT32_MIN_TOLERANCE)
        )
        float32_objective = replace(objective, loss=objective.loss.float32_loss)
        batch_result = minimize_lbfgs(
            float32_objective,
            initial_thetas,
            preconditioner,
            float32_tolerance,
            min(iteration_limit, MAX_FLOAT32_ITERATIONS),
            cold_start,
        )
        if cold_start and batch_result.converged.all():
            return _log_convergence(batch_result, objective)
        float32_iterations = batch_result.iterations
        initial_thetas, excess_iterations = (
            batch_result.thetas,
            np.maximum(batch_result.iterations - EXPECTED_ITERATIONS - 1, 0),
        )
    batch_result = minimize_lbfgs(
        objective,
        initial_thetas,
        preconditioner,
        tolerance,
        iteration_limit,
        cold_start,
        excess_iterations,
    )
    batch_result.iterations[:] += float32_iterations

    if cold_start and objective.scales.is_null_distant:
        # A preconditioner that is orders of magnitude too large can cause false convergence.
        batch_result.converged[:], iteration_limit = False, MIN_ITERATIONS_PER_HESSIAN
    unconverged_indices = np.flatnonzero(~batch_result.converged)
    if len(unconverged_indices) and not max_iterations:
        hessian_cell_count = coefficient_count * min(
            coefficient_count, config.max_dense_hessian_size
        )
        check_memory(
            4 * hessian_cell_count,
            f"Newton's method for {coefficient_count:,} coefficients",
            "Use fewer terms.",
        )
        for batch_slice in make_chunk_slices(
            len(unconverged_indices), int(config.hessian_batch_cells / hessian_cell_count)
        ):
            _minimize_with_hessian_updates(
                objective,
                batch_result,
                unconverged_indices[batch_slice],
                tolerance,
                iteration_limit,
                null_pivots,
            )
    return _log_convergence(batch_result, objective)


def get_newton_method(has_bounds: bool) -> Method:
    return Method.ACTIVE_SET if has_bounds else Method.LBFGS


def _log_convergence(batch_result: OptimizeResult, objective: BatchObjective) -> OptimizeResult:
    method = get_newton_method(bool(objective.bounds))
    log_method(method, batch_result.iterations.max(), bool(batch_result.converged.all()))
    return batch_result


@np.errstate(all="ignore")
def minimize_coarsely(
    objective: BatchObjective,
    preconditioner: BatchPreconditioner,
    tolerance: float,
    use_float32: bool,
) -> FloatArray:
    """Return each θ after a few iterations from the null model, converged or not."""
    if use_float32 and preconditioner.is_well_conditioned:
        objective = replace(objective, loss=objective.loss.float32_loss)
    initial_thetas = np.tile(objective.null_theta.ravel(), (len(objective.split_indices), 1))
    batch_result = minimize_lbfgs(
        objective,
        initial_thetas,
        preconditioner,
        tolerance,
        MAX_COARSE_ITERATIONS,
        with_values=True,
    )
    return _log_convergence(batch_result, objective).thetas


def _estimate_hessian_cost(coefficient_count: int, is_exact: bool, config: SolverConfig) -> int:
    """Estimate the cost of a Hessian update in iterations, which L-BFGS is given first.

    The cost of a dense Hessian grows with ``coefficient_count``. An inexact one gains little.
    """
    return (
        20 + coefficient_count // 8
        if coefficient_count <= config.max_dense_hessian_size or not is_exact
        else 40
    )


def _minimize_with_hessian_updates(
    objective: BatchObjective,
    batch_result: OptimizeResult,
    fit_indices: IntArray,
    tolerance: float,
    iteration_limit: int,
    null_pivots: FloatArray | None,
) -> None:
    """Continue the fits at ``fit_indices`` with Hessian updates, modifying ``batch_result``."""
    for update_count in range(MAX_HESSIAN_UPDATES):
        if update_count == MAX_APPROXIMATE_HESSIAN_UPDATES:
            objective = replace(objective, loss=objective.loss.exact_hessian_loss)
        try:
            preconditioner = BatchPreconditioner.from_factorizations(
                objective.select_fits(fit_indices).factorize_hessians(
                    batch_result.thetas[fit_indices]
                )
            )
        except FitError:  # These fits stay unconverged, and the caller reports their lambdas.
            return
        if null_pivots is not None and detect_separation(
            preconditioner.factorizations[0], null_pivots
        ):
            return
        if preconditioner.factorizations[0].is_exact:
            iteration_limit = max(iteration_limit // 4, MIN_ITERATIONS_PER_HESSIAN)
        refined_result = minimize_lbfgs(
            objective.select_fits(fit_indices),
            batch_result.thetas[fit_indices],
            preconditioner,
            tolerance,
            iteration_limit,
            with_values=True,
        )
        (
            batch_result.thetas[fit_indices],
            batch_result.converged[fit_indices],
            batch_result.last_steps[fit_indices],
            iterations,
        ) = refined_result
        batch_result.iterations[fit_indices] += iterations
        if not len(fit_indices := fit_indices[~refined_result.converged]):
            return


def detect_separation(factorization: HessianFactorization, null_pivots: FloatArray) -> bool:
    """Return whether a pivot has vanished, which indicates a minimum at infinity."""
    return bool(np.min(factorization.pivots / null_pivots) < SEPARATION_PIVOT_RTOL)
