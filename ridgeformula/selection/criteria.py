"""Rules that select the penalty k from the training data, without cross-validation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import FitError, RidgeError
from ridgeformula.selection.grid import build_lambda_grid
from ridgeformula.solvers.interface import Solver
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.standardization import safe_reciprocal

RULE_DESCRIPTIONS = {
    "gcv": "generalised cross-validation",
    "reml": "restricted maximum likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "hkb": "the Hoerl-Kennard-Baldwin rule",
    "lw": "the Lawless-Wang rule",
}
INFORMATION_CRITERIA = ("aic", "bic")
PLUG_IN_RULES = ("hkb", "lw")

EXACT_FIT_RSS_FRACTION = 1e-26  # A smaller RSS, relative to the total, is squared rounding error.
# A deviance below this fraction of the null deviance is tending to 0.
SEPARATION_DEVIANCE_FRACTION = 1e-3
CRITERION_ATOL = 1e-3  # The scan has converged when AIC or BIC changes by less over two steps.
MIN_SCAN_STEPS = 18  # Each step divides the penalty by e.
MAX_SCAN_STEPS = 60
SCAN_BATCH_SIZE = 6  # This many penalties are fitted together.
# The scan stops at this fraction of the negligible penalty. With a level that has no events, the
# criterion decreases indefinitely, until rounding error dominates and the computed df fall.
MIN_SCAN_PENALTY_FRACTION = 1e-8
SCAN_START_LOG_OFFSET = 5  # The scan starts this many steps above the automatic grid.

# Least-squares criteria are cheap to evaluate, so their scan is dense and wide.
SPECTRUM_MARGIN_FACTOR = 1e8  # This far outside the eigenvalues, shrinkage is total or absent.
GAUSSIAN_SCAN_LOG_STEP = 0.1  # The unit is log k.

# These are tolerances in log k. The criterion of an iterative fit is less accurate.
GAUSSIAN_LOG_PENALTY_TOL = 1e-9
GLM_LOG_PENALTY_TOL = 1e-4
DF_LOG_PENALTY_TOL = 1e-11

# These control the root search for a requested df, in log k.
DF_SEARCH_LOG_OFFSET = 20  # At this offset, only the df of unpenalized columns remain.
DF_BRACKET_LOG_STEP = 3
MIN_LOG_PENALTY = -200  # This is far below any penalty that changes a fit.


def select_lambda_by_rule(solver: Solver, rule: str, sample_size: int) -> float:
    """Return the lambda that ``rule`` selects. It is not restricted to the grid."""
    if not solver.standardization.spec.family.is_least_squares:
        penalty = _minimize_glm_criterion(solver, rule, sample_size)
    elif rule in PLUG_IN_RULES:
        penalty = _compute_plug_in_penalty(solver, rule)
    else:
        spectrum = solver.compute_spectrum()
        penalty = _minimize_gaussian_criterion(solver, spectrum, rule)
        if penalty < spectrum.min_accurate_penalty:
            penalty = _minimize_gaussian_criterion(solver, solver.compute_spectrum(penalty), rule)
    return penalty / solver.standardization.get_penalty_unit()


def _get_cost_per_df(rule: str, row_count: int) -> float:
    """Return the AIC or BIC cost of one degree of freedom."""
    return 2.0 if rule == "aic" else float(np.log(row_count))


def _make_undefined_rule_error(
    rule: str, cause: str = "the model can fit the rows exactly"
) -> RidgeError:
    return RidgeError(
        f'"{rule}" is undefined here: {cause}, so the criterion favours a lambda near 0 however '
        "badly that predicts. Use cv() or loo()."
    )


def _minimize_gaussian_criterion(solver: Solver, spectrum: Spectrum, rule: str) -> float:
    """Return the penalty k that minimizes a least-squares criterion.

    With m the number of rows less any intercept, f unpenalized columns and eigenvalues d:

        GCV:       log RSS − 2 log(m − df)
        REML:      (m − f) log(RSS + penalty) + Σ log(1 + d / k)
        AIC, BIC:  n log RSS + cost_per_df × df

    Several responses add their criteria, each with its own variance.
    """
    row_count = solver.standardization.row_count
    dimension_count = row_count - solver.standardization.spec.has_intercept
    eigenvalues = spectrum.eigenvalues[spectrum.penalized_mask & (spectrum.eigenvalues > 0)]
    unpenalized_count = np.count_nonzero(spectrum.eigenvalues[~spectrum.penalized_mask])
    is_exact_fit = solver.rank >= dimension_count or np.any(
        spectrum.rss <= EXACT_FIT_RSS_FRACTION * solver.null_deviance
    )
    if (rule in INFORMATION_CRITERIA and is_exact_fit) or unpenalized_count >= dimension_count:
        raise _make_undefined_rule_error(rule)
    if not len(eigenvalues):
        raise RidgeError(f'"{rule}" cannot select a lambda: no penalised column varies.')

    def compute_criterion(penalties: FloatArray) -> FloatArray:
        shrinkage = spectrum.compute_shrinkage(penalties)
        if rule == "reml":
            log_deviance = np.log(
                spectrum.rss + shrinkage @ spectrum.explained_sums_of_squares.T
            ).mean(axis=1)
            log_determinant = np.log1p(eigenvalues / penalties[:, None]).sum(axis=1)
            return np.asarray(
                (dimension_count - unpenalized_count) * log_deviance + log_determinant
            )
        log_deviance = np.log(spectrum.compute_deviance(penalties)).mean(axis=1)
        if rule == "gcv":
            # This form of the residual degrees of freedom avoids cancellation near 0.
            df_resid = (
                dimension_count - unpenalized_count - len(eigenvalues) + shrinkage.sum(axis=1)
            )
            return np.asarray(log_deviance - 2 * np.log(df_resid))
        return np.asarray(
            row_count * log_deviance
            + _get_cost_per_df(rule, row_count) * spectrum.compute_df(penalties)
        )

    max_log_penalty = np.log(eigenvalues.max() * SPECTRUM_MARGIN_FACTOR)
    min_log_penalty = np.log(eigenvalues.min() / SPECTRUM_MARGIN_FACTOR)
    log_penalties = np.arange(max_log_penalty, min_log_penalty, -GAUSSIAN_SCAN_LOG_STEP)
    return _refine_minimum(
        compute_criterion,
        log_penalties,
        compute_criterion(np.exp(log_penalties)),
        GAUSSIAN_LOG_PENALTY_TOL,
    )


def _minimize_glm_criterion(solver: Solver, rule: str, sample_size: int) -> float:
    """Return the penalty that minimizes cost_per_df × df − 2 log likelihood."""
    standardization = solver.standardization
    dimension_count = standardization.row_count - standardization.spec.is_centered
    if len(standardization.sd) >= dimension_count and solver.rank >= dimension_count:
        raise _make_undefined_rule_error(rule)

    def compute_criterion(penalties: FloatArray) -> FloatArray:
        complexity_cost = _get_cost_per_df(rule, sample_size) * solver.compute_df(penalties)
        return complexity_cost - 2 * solver.compute_loglik(penalties)

    # Scan downwards from the penalty of the null model until the criterion converges.
    max_log_penalty = (
        np.log(standardization.to_penalties(build_lambda_grid(solver, 1, None))[0])
        + SCAN_START_LOG_OFFSET
    )
    log_penalties = np.zeros(0)
    criterion_values = np.zeros(0)
    while len(log_penalties) < MIN_SCAN_STEPS or (
        len(log_penalties) < MAX_SCAN_STEPS and np.ptp(criterion_values[-3:]) > CRITERION_ATOL
    ):
        if (
            len(log_penalties)
            and np.exp(log_penalties[-1]) < MIN_SCAN_PENALTY_FRACTION * solver.negligible_penalty
        ):
            break
        batch_log_penalties = max_log_penalty - len(log_penalties) - np.arange(SCAN_BATCH_SIZE)
        try:
            criterion_values = np.append(
                criterion_values, compute_criterion(np.exp(batch_log_penalties))
            )
            log_penalties = np.append(log_penalties, batch_log_penalties)
        except FitError as error:
            if not len(log_penalties) or criterion_values.argmin() == len(criterion_values) - 1:
                raise FitError(
                    f'"{rule}" is still decreasing at the lambda where the fit fails. '
                    + error.cause,
                    error.advice,
                ) from None
            break
        if _detect_separation(solver, np.exp(batch_log_penalties)):
            raise _make_undefined_rule_error(
                rule, "the predictors separate the classes, the zero counts or the events"
            )
    if not np.isfinite(criterion_values).all():
        raise RidgeError(f'"{rule}" needs a likelihood, and the family gives none for these rows.')
    if (
        criterion_values.argmin() == len(criterion_values) - 1
        and np.ptp(criterion_values[-3:]) > CRITERION_ATOL
    ):
        raise _make_undefined_rule_error(rule, "the predictors separate some of the rows")
    return _refine_minimum(compute_criterion, log_penalties, criterion_values, GLM_LOG_PENALTY_TOL)


def _detect_separation(solver: Solver, penalties: FloatArray) -> bool:
    """Return whether the deviance is near 0 at the last penalty and no unpenalized fit exists.

    Pass the ``penalties`` that were just fitted together, since the last one might not converge
    from a cold start.
    """
    if (
        solver.compute_deviance(penalties)[-1].sum()
        > SEPARATION_DEVIANCE_FRACTION * solver.null_deviance.sum()
    ):
        return False
    try:
        solver.compute_coefficients(np.zeros(1))
    except FitError:
        return True
    return False


def _refine_minimum(
    compute_criterion: Callable[[FloatArray], FloatArray],
    log_penalties: FloatArray,
    criterion_values: FloatArray,
    tolerance: float,
) -> float:
    """Refine the minimum of a scan by Brent's method. The scan guards against local minima."""
    from scipy.optimize import minimize_scalar  # The import is slow.

    best_index = int(np.argmin(criterion_values))
    optimum = minimize_scalar(
        lambda log_penalty: compute_criterion(np.exp([log_penalty]))[0],
        bounds=(
            log_penalties[min(best_index + 1, len(log_penalties) - 1)],
            log_penalties[max(best_index - 1, 0)],
        ),
        options={"xatol": tolerance},
    )
    return float(np.exp(optimum.x))


def _compute_plug_in_penalty(solver: Solver, rule: str) -> float:
    """Compute k from the least-squares fit, with scaled slopes b and residual variance s².

    Hoerl-Kennard-Baldwin:  (p − 2) s² / Σ b²
    Lawless-Wang:           (p − 2) s² n / the explained sum of squares
    """
    standardization = solver.standardization
    penalty_factors = standardization.spec.penalty_factors
    row_count = standardization.row_count
    predictor_count = int(np.count_nonzero(standardization.sd))
    if not 3 <= predictor_count < row_count - 1:
        raise RidgeError(
            f'"{rule}" is built on least squares, and needs at least 3 predictors and 2 more rows '
            f"than predictors; here there are {predictor_count:,} and {row_count:,} rows. "
            'Use "gcv", "reml" or cv().'
        )
    if np.ptp(penalty_factors) or len(standardization.y_sd) > 1:
        raise RidgeError(f'"{rule}" needs one response and equal penalty factors. Use "reml".')
    spectrum = solver.compute_spectrum(0.0)
    if np.count_nonzero(spectrum.eigenvalues) < predictor_count:
        raise RidgeError(f'"{rule}" is built on least squares, and the columns are dependent.')
    residual_variance = spectrum.rss[0] / (
        row_count - predictor_count - standardization.spec.has_intercept
    )
    if rule == "hkb":
        return float(
            (predictor_count - 2)
            * residual_variance
            / (spectrum.explained_sums_of_squares[0] @ safe_reciprocal(spectrum.eigenvalues))
        )
    return float(
        (predictor_count - 2)
        * residual_variance
        * standardization.total_weight
        / spectrum.explained_sums_of_squares.sum()
        / penalty_factors[0]
    )


def find_lambda_for_df(solver: Solver, df: float) -> float:
    """Return the lambda at which the effective degrees of freedom equal ``df``."""
    from scipy.optimize import brentq  # The import is slow.

    standardization = solver.standardization

    def compute_df(log_penalty: float) -> float:
        return float(solver.compute_df(np.exp([log_penalty]))[0])

    upper_log_penalty = np.log(standardization.null_fit_penalty or 1.0) + DF_SEARCH_LOG_OFFSET
    max_df = solver.rank * standardization.spec.family.count_slope_vectors(
        len(standardization.y_sd)
    )
    if not compute_df(upper_log_penalty) < df <= max_df:
        raise RidgeError(
            f"df must be above {compute_df(upper_log_penalty):.0f} and at most {max_df:,} "
            f"for this model, not {df:g}."
        )
    if df == max_df:
        return 0.0
    while compute_df(upper_log_penalty - DF_BRACKET_LOG_STEP) < df:
        upper_log_penalty -= DF_BRACKET_LOG_STEP
        if upper_log_penalty < MIN_LOG_PENALTY:
            raise RidgeError(
                f"No lambda gives df={df:g}: the maximum is {compute_df(upper_log_penalty):.6g}."
            )
    log_penalty = brentq(
        lambda log_penalty: compute_df(log_penalty) - df,
        upper_log_penalty - DF_BRACKET_LOG_STEP,
        upper_log_penalty,
        xtol=DF_LOG_PENALTY_TOL,
    )
    return float(np.exp(log_penalty)) / solver.standardization.get_penalty_unit()
