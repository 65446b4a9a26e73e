"""The main entry point, ``ridge``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ridgeformula.design.plan import FACTOR_CODINGS, MISSING_POLICIES, DesignOptions
from ridgeformula.errors import (
    RidgeError,
    check_choice,
    check_flag,
    check_fraction,
    check_keywords,
    validate_integer,
)
from ridgeformula.families.registry import select_family
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.progress import configure_progress
from ridgeformula.results.path import RidgePath
from ridgeformula.selection.selected_lambda import parse_lambdas
from ridgeformula.solvers.config import DEFAULT_CONFIG, SolverConfig

MAX_LAMBDA_COUNT = 10_000


@check_keywords(
    alpha=(
        "Coming from glmnet: leave it out, since every fit here is alpha = 0, and there is no "
        'lasso. Coming from scikit-learn: write lambdas=alpha, convention="textbook".'
    ),
    intercept="Write '- 1' in the formula for a fit without one.",
    fit_intercept="Write '- 1' in the formula for a fit without one.",
    offset="Write '+ offset(column)' in the formula.",
)
def ridge(
    formula: str,
    data: Any,
    lambdas: float | Sequence[float] | np.ndarray[Any, Any] | None = None,
    *,
    nlambda: int = 100,
    lambda_min_ratio: float | None = None,
    convention: str = "glmnet",
    family: Any = None,
    ties: str = "efron",
    weights: Any = None,
    penalty_factor: Any = None,
    lower_limits: Any = None,
    upper_limits: Any = None,
    standardize: bool = True,
    coding: str = "treatment",
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    _solver_config: SolverConfig = DEFAULT_CONFIG,
) -> RidgePath:
    """Fit ridge regression along a decreasing path of lambdas.

    Parameters
    ----------
    formula : str
        An R formula, such as ``"Salary ~ ."``. It also holds the intercept (``- 1`` removes
        it) and any ``offset(...)``.
    data : data frame or dict of columns
        From pandas, polars, pyarrow or Dask. A dict may also hold matrices: 2-D arrays, frames
        or SciPy sparse matrices, each of which is one variable. The data is never modified, and
        editing it later does not change the fit.
    lambdas : float or sequence of float, optional
        In any order; 0 is least squares. By default, glmnet's grid.
    nlambda : int, default 100
        The length of the automatic grid.
    lambda_min_ratio : float, optional
        The ratio of the grid's last value to its first: 1e-4, or 1e-2 with fewer rows than columns.
    convention : {"glmnet", "textbook"}
        The scale of every lambda passed or returned. ``"textbook"`` minimises RSS + λ‖β‖², like
        ``MASS::lm.ridge`` and scikit-learn's ``alpha``.
    family : str or statsmodels family, optional
        The distribution of the response. It is ``"gaussian"`` by default, and ``"cox"`` with
        ``Surv(time, status)`` on the left. The others are ``"binomial"``, ``"poisson"``,
        ``"multinomial"``, ``"gamma"`` (with a log link), ``"quasibinomial"`` and
        ``"quasipoisson"``.
    ties : {"efron", "breslow"}
        For Cox regression, the rule for tied event times: ``coxph``'s, or glmnet's.
    weights : str or sequence, optional
        Precisions: a column's name, or one number for each row of ``data``.
    penalty_factor : dict or sequence, optional
        A multiplier of the penalty, by term or column name, or one for each column of the
        design. 0 leaves a term unpenalised.
    lower_limits, upper_limits : float, dict or sequence, optional
        The range of the slopes, on the original scale: one number for all, or as for
        ``penalty_factor``. It must contain 0. ``lower_limits=0`` allows no negative slope.
    standardize : bool, default True
        Whether the penalty is on standardised predictors. Coefficients are always returned on the
        original scale.
    coding : {"treatment", "full", "pooled"}
        ``"full"`` keeps every level of a factor, so that no baseline affects the fit.
        ``"pooled"`` also standardises each factor's term as a whole, so that rare levels are
        shrunk most, as random effects are.
    missing : {"drop", "raise", "impute"}
        What to do with rows that lack a variable of the model. ``"impute"`` keeps those that lack
        only predictors, in training and in prediction: a number gets its training mean, and a
        factor gets a level ``NA``.
    context : dict, optional
        Functions and constants for the formula. By default, those visible to the caller.
    progress : bool, optional
        Force the progress bar on or off. By default it appears after two seconds, on a
        terminal or in a notebook.

    Returns
    -------
    RidgePath

    Raises
    ------
    RidgeError
        If the input cannot be fitted. The message names the cause.

    Examples
    --------
    >>> from ridgeformula import datasets, ridge
    >>> fit = ridge("Salary ~ .", datasets.load("Hitters"))
    >>> fit.nobs, fit.n_dropped, fit.coef().shape
    (263, 59, (20, 100))
    >>> fit.lambdas[[0, -1]].round(5).tolist()
    [255282.09651, 25.52821]
    """
    check_choice("convention", convention, ("glmnet", "textbook"))
    check_choice("coding", coding, FACTOR_CODINGS)
    check_choice("missing", missing, MISSING_POLICIES)
    check_flag("standardize", standardize)
    nlambda = validate_integer("nlambda", nlambda, 1, MAX_LAMBDA_COUNT)
    if lambda_min_ratio is not None:
        check_fraction("lambda_min_ratio", lambda_min_ratio)
    user_lambdas = (
        None if lambdas is None else np.sort(parse_lambdas("lambdas", lambdas))[::-1].copy()
    )
    if user_lambdas is not None and len(user_lambdas) > MAX_LAMBDA_COUNT:
        raise RidgeError(
            f"lambdas may have {MAX_LAMBDA_COUNT:,} values, not {len(user_lambdas):,}."
        )
    family = select_family(formula, family, ties)

    with configure_progress("Fitting", progress):
        design_options = DesignOptions(formula, family, weights, coding, missing, context)
        fitted_model = FittedModel.from_data(
            design_options,
            data,
            family,
            penalty_factor=penalty_factor,
            lower_limits=lower_limits,
            upper_limits=upper_limits,
            standardize=bool(standardize),
            convention=convention,
            config=_solver_config,
        )
        lambda_grid = (
            fitted_model.build_default_grid(nlambda, lambda_min_ratio)
            if user_lambdas is None
            else user_lambdas
        )
        lambda_grid = fitted_model.filter_fittable_lambdas(lambda_grid)
    return RidgePath(fitted_model, lambda_grid, user_lambdas is not None)
