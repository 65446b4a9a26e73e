"""Every choice between numerical methods, from the problem's shape and the ``SolverConfig``.

The functions are pure, so the method depends only on the data and the penalties requested.
``factory.create_solver`` builds the solver that the first section selects. The solvers consult the
other sections for choices that depend on the penalty or differ between folds.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ridgeformula.arrays import BoolArray, DesignMatrix
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.moments import Moments, estimate_sparse_gram_entries
from ridgeformula.solvers.standardization import ProblemSpec, Standardization

SPARSE_ENTRY_COST = 10  # The time to multiply by one sparse entry, relative to a dense one.
MAX_SQUARE_CG_SLOWDOWN = 16  # The iterations on a square design, relative to a tall one.
# The null model's information for each row must be within this factor of 1 for float32's range.
FLOAT32_MAX_INFORMATION_RATIO = 1e6

# The solver


def should_use_matrix_free(x: DesignMatrix, spec: ProblemSpec) -> bool:
    """Return whether least squares should multiply by the design and not form its Gram matrix."""
    config, (row_count, column_count) = spec.config, x.shape
    if not is_linear_problem(spec) or column_count <= config.lanczos_min_columns:
        return False
    if np.count_nonzero(spec.penalty_factors == 0) > config.lanczos_max_unpenalized_columns:
        return False
    if column_count <= row_count and _is_gram_cheap(x, config):
        return False
    return row_count * estimate_sparse_speedup(x) > config.reduction_max_least_squares_rows


def _is_gram_cheap(x: DesignMatrix, config: SolverConfig) -> bool:
    row_count, column_count = x.shape
    entry_count: float = column_count * x.dense.shape[1]
    max_entry_count = config.gram_entries_per_dense_entry * x.dense.size
    if x.pattern_indices is not None:  # The products of a few small factors cost almost nothing.
        max_entry_count = config.gram_entries_per_dense_entry * row_count * column_count
    elif x.sparse is not None:
        entry_count += estimate_sparse_gram_entries(x.sparse)
        max_entry_count += config.gram_entries_per_sparse_entry * x.sparse.nnz
    return entry_count <= max_entry_count


def is_linear_problem(spec: ProblemSpec) -> bool:
    """Return whether the fit solves a linear system. Any other needs Newton's method."""
    return spec.family.is_least_squares and not spec.bounds


def should_reduce_to_row_space(x: DesignMatrix, spec: ProblemSpec) -> bool:
    """Return whether to replace the columns of a wide design by a basis of its row space."""
    config, (row_count, column_count) = spec.config, x.shape
    if spec.bounds:  # Bounds apply to the original columns.
        return False
    if x.dense.shape[1] > config.reduction_min_aspect_ratio * row_count:
        return True
    # Newton's method eliminates a factor cheaply, even one with a level for each row.
    max_columns = max(2 * row_count, config.reduction_min_newton_columns)
    if spec.family.is_least_squares:
        max_columns = row_count
    is_small = row_count * column_count <= config.reduction_max_sparse_cells
    return column_count > max_columns and is_small


def should_reduce_each_fold(x: DesignMatrix, spec: ProblemSpec) -> bool:
    """Return whether each fold of a wide design gets its own reduction, without trying a sketch."""
    config, (row_count, column_count) = spec.config, x.shape
    min_columns = max(
        config.fold_reduction_min_aspect_ratio * row_count, config.reduction_min_newton_columns
    )
    is_very_wide = row_count < config.fold_reduction_max_rows and column_count > min_columns
    return is_linear_problem(spec) or is_very_wide


def configure_reduced_problem(config: SolverConfig) -> SolverConfig:
    """Return the thresholds for a reduced design, which is square.

    Least squares is reduced when Lanczos has failed or would be slow, so it is not tried again.
    """
    return replace(
        config,
        lanczos_min_columns=config.max_decomposition_size,
        cheap_factorization_size=config.cheap_reduced_factorization_size,
    )


def estimate_sparse_speedup(x: DesignMatrix) -> float:
    """Return the time of a product if every column were dense, over its actual time."""
    work = x.dense.size + (0 if x.sparse is None else SPARSE_ENTRY_COST * int(x.sparse.nnz))
    return max(x.shape[0] * x.shape[1] / max(work, 1), 1)


# Least squares: Lanczos, then conjugate gradients, then a direct method


def is_too_large_to_decompose(decomposition_size: int, config: SolverConfig) -> bool:
    return decomposition_size > config.max_decomposition_size


def get_gram_lanczos_limit(moments: Moments, standardization: Standardization) -> float:
    """Return the most Lanczos steps to take on a Gram matrix. 0 skips Lanczos."""
    config, column_count = standardization.spec.config, len(standardization.penalty_scale)
    # Projecting out half of the columns costs as much as a decomposition.
    max_unpenalized_count = column_count / 2
    if _is_gram_large_and_sparse(moments, standardization):
        max_unpenalized_count = config.lanczos_max_unpenalized_columns
    if (
        column_count <= config.lanczos_min_columns
        or standardization.unpenalized_mask.sum() > max_unpenalized_count
    ):
        return 0
    if is_too_large_to_decompose(column_count, config):
        return np.inf
    return config.lanczos_steps_per_dimension * (column_count + 1) // len(standardization.y_sd)


def get_matrix_free_lanczos_limit(
    x: DesignMatrix, decomposition_size: int, standardization: Standardization
) -> float:
    """Return the most Lanczos steps to take on the design. Several responses share the budget."""
    config, complete_steps = standardization.spec.config, min(x.shape) + 1
    if is_too_large_to_decompose(decomposition_size, config):
        return complete_steps
    fraction = min(estimate_sparse_speedup(x) / len(standardization.y_sd), 1)
    return config.lanczos_steps_per_dimension * complete_steps * fraction


def should_use_golub_kahan(column_count: int, row_count: int, config: SolverConfig) -> bool:
    """Return whether a matrix-free run solves the primal system, and not the dual."""
    return column_count <= config.golub_kahan_max_aspect_ratio * row_count


def _is_gram_large_and_sparse(moments: Moments, standardization: Standardization) -> bool:
    config, column_count = standardization.spec.config, len(standardization.penalty_scale)
    return (
        column_count > config.cg_min_columns
        and moments.memory_size < config.sparse_gram_max_density * column_count**2
    )


def _is_cg_faster_than_decomposition(
    decomposition_size: int, standardization: Standardization
) -> bool:
    """Return whether conjugate gradients on a sparse design are faster than a decomposition.

    By the Marchenko-Pastur law the iteration count is proportional to 1 / |log(rows / columns)|.
    Relative to one iteration, a decomposition's cost grows with ``decomposition_size`` squared.
    """
    log_aspect_ratio = abs(
        np.log(max(standardization.row_count, 1) / max(len(standardization.penalty_scale), 1))
    )
    slowdown = 1 / np.clip(log_aspect_ratio / 2, 1 / MAX_SQUARE_CG_SLOWDOWN, 1)
    return bool(decomposition_size > standardization.spec.config.cg_min_columns * np.sqrt(slowdown))


def is_gram_slow_to_decompose(moments: Moments, standardization: Standardization) -> bool:
    column_count = len(standardization.penalty_scale)
    if is_too_large_to_decompose(column_count, standardization.spec.config):
        return True
    is_sparse = _is_gram_large_and_sparse(moments, standardization)
    return is_sparse and _is_cg_faster_than_decomposition(column_count, standardization)


def is_design_slow_to_decompose(
    x: DesignMatrix, decomposition_size: int, standardization: Standardization
) -> bool:
    return estimate_sparse_speedup(x) > 1 and _is_cg_faster_than_decomposition(
        decomposition_size, standardization
    )


def is_cg_faster_than_lanczos(
    standardization: Standardization, is_sparse: BoolArray, penalty: float
) -> bool:
    """Return whether the sparse columns' scales cost Lanczos more steps than a path costs CG.

    Lanczos takes a step for each of the largest columns, and 10 √(condition number) for the rest.
    """
    column_mask = is_sparse & standardization.penalized_mask
    if not 0 < column_mask.sum() < standardization.row_count:
        return False
    diagonal = np.unique(
        standardization.sums_of_squares[column_mask]
        / standardization.penalty_scale[column_mask] ** 2
        + penalty
    )[::-1]
    step_counts = np.arange(len(diagonal)) + 10 * np.sqrt(diagonal / diagonal[-1])
    return bool(step_counts.min() > standardization.spec.config.cg_path_iterations)


def _estimate_qr_work(standardization: Standardization) -> int:
    return standardization.row_count * len(standardization.penalty_scale) ** 2


def is_qr_cheap(standardization: Standardization) -> bool:
    return _estimate_qr_work(standardization) <= standardization.spec.config.cheap_qr_work


def is_optional_qr_affordable(standardization: Standardization) -> bool:
    return _estimate_qr_work(standardization) <= standardization.spec.config.max_optional_qr_work


def should_avoid_qr(moments: Moments, standardization: Standardization) -> bool:
    """Return whether QR would densify sparse columns and be slow, so that iterating comes first."""
    return moments.sparse_cross_products is not None and not is_qr_cheap(standardization)


def get_qr_alternative_lanczos_limit(x: DesignMatrix, standardization: Standardization) -> float:
    """Return the Golub-Kahan steps that cost as much as a QR. 0 skips them."""
    config, column_count = standardization.spec.config, len(standardization.penalty_scale)
    if standardization.unpenalized_mask.sum() > config.lanczos_max_unpenalized_columns:
        return 0
    steps_per_column = config.lanczos_steps_per_qr_column * estimate_sparse_speedup(x)
    return min(steps_per_column * column_count // len(standardization.y_sd), column_count + 1)


# Newton's method: the loss, the precision and the form of the Hessian


def should_use_low_rank_hessian(x: DesignMatrix, standardization: Standardization) -> bool:
    """Return whether the design is wide, and has bounds that rule out a row-space reduction."""
    return bool(standardization.spec.bounds) and x.dense.shape[1] > standardization.row_count


def should_use_quadratic_loss(x: DesignMatrix, standardization: Standardization) -> bool:
    """Return whether bounded least squares is solved from the Gram matrix, without the rows."""
    is_least_squares = standardization.spec.family.is_least_squares
    return is_least_squares and not should_use_low_rank_hessian(x, standardization)


def should_use_float32(
    standardization: Standardization,
    contrast_count: int,
    null_information: float,
    is_null_distant: bool,
) -> bool:
    """Return whether the first iterations use a float32 copy of the design."""
    family = standardization.spec.family
    work = standardization.row_count * len(standardization.penalty_scale) * contrast_count**2
    return bool(
        family.is_convex
        and not family.is_least_squares
        and not is_null_distant
        and work > standardization.spec.config.float32_min_work
        and abs(np.log(null_information)) < np.log(FLOAT32_MAX_INFORMATION_RATIO)
    )


def should_solve_penalties_separately(spec: ProblemSpec) -> bool:
    """Return whether there can be one local minimum near η = 0 and another near the data."""
    return not (spec.family.is_convex or spec.has_intercept)


def should_keep_sparse(sparse_column_count: int, standardization: Standardization) -> bool:
    config = standardization.spec.config
    min_columns = max(
        config.sparse_min_columns, config.sparse_min_cells / standardization.row_count
    )
    return sparse_column_count > min_columns


def should_sketch_hessian(
    x: DesignMatrix, standardization: Standardization, is_null_distant: bool
) -> bool:
    """Return whether the folds are first preconditioned by a randomized low-rank Hessian.

    A factor is cheap to eliminate, so sparse columns count only if they far outnumber the rows.
    """
    if is_null_distant or should_use_quadratic_loss(x, standardization):
        return False
    config, row_count, dense_count = (
        standardization.spec.config,
        standardization.row_count,
        x.dense.shape[1],
    )
    is_nearly_wide = (
        min(row_count, dense_count) > config.sketch_min_size
        and dense_count > config.sketch_min_aspect_ratio * row_count
    )
    return is_nearly_wide or x.shape[1] > 2 * max(row_count, config.sketch_min_size)


def get_sketch_iteration_limit(standardization: Standardization) -> int:
    config = standardization.spec.config
    return (
        config.sketch_base_iterations
        + standardization.row_count // config.sketch_rows_per_iteration
    )


def should_approximate_cox_hessian(x: DesignMatrix, config: SolverConfig) -> bool:
    """Return whether a large factor makes Poisson regression's sparse Hessian the faster choice."""
    work = x.shape[0] * x.shape[1] ** 2
    has_large_factor = x.is_sparse.sum() > config.cox_approximation_min_sparse_columns
    return bool(work > config.cox_approximation_min_work and has_large_factor)
