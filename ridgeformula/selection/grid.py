"""glmnet's automatic grid of lambdas."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError
from ridgeformula.solvers.interface import Solver
from ridgeformula.solvers.standardization import safe_reciprocal

# Ridge has no finite largest lambda, so glmnet uses that of an elastic net with this L1 ratio.
GLMNET_GRID_L1_RATIO = 1e-3
ZERO_CORRELATION_TOL = 1e-12  # A smaller correlation with the null residuals is rounding error.
# These are glmnet's ratios of the smallest lambda to the largest.
DEFAULT_LAMBDA_MIN_RATIO = 1e-4
WIDE_LAMBDA_MIN_RATIO = 1e-2  # This applies with more columns than rows.


def build_lambda_grid(solver: Solver, lambda_count: int, min_ratio: float | None) -> FloatArray:
    """Return log-spaced lambdas, decreasing from the largest to ``min_ratio`` times it.

    The lasso's first coefficient becomes nonzero when λ falls to the largest gradient norm:

        gradient_norm_j = |Σ w z_j r| mean(f) / (W f_j)

    for the null model's score r, standardised columns z, penalty factors f and total weight W.
    """
    standardization = solver.standardization
    family = standardization.spec.family
    penalty_factors = standardization.spec.penalty_factors
    fit_unpenalized = family.should_fit_unpenalized_for_grid(
        len(penalty_factors), len(standardization.y_sd)
    )
    gradient_norms = family.compute_score_norms(solver.compute_null_score(fit_unpenalized))
    gradient_norms[
        gradient_norms
        < ZERO_CORRELATION_TOL * np.sqrt(standardization.sums_of_squares) * solver.null_score_norm
    ] = 0
    # penalty_scale is s √f, so dividing by penalty_scale √f standardizes and divides by f.
    gradient_norms *= (
        safe_reciprocal(standardization.penalty_scale * np.sqrt(penalty_factors))
        * penalty_factors.mean()
        / standardization.total_weight
    )
    if not gradient_norms.any():
        raise RidgeError(
            "There is no automatic grid, because every penalised predictor is constant, "
            "exactly unrelated to the response, or spanned by unpenalised ones. Give lambdas=."
        )
    max_lambda = (
        gradient_norms.max()
        / GLMNET_GRID_L1_RATIO
        * standardization.get_penalty_unit("glmnet")
        / standardization.get_penalty_unit()
    )
    min_ratio = min_ratio or (
        WIDE_LAMBDA_MIN_RATIO
        if standardization.row_count < len(penalty_factors)
        else DEFAULT_LAMBDA_MIN_RATIO
    )
    return np.asarray(max_lambda * min_ratio ** np.linspace(0, 1, lambda_count))
