"""Box constraints on the coefficients."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg
from support import (
    assert_close,
    cross_validate_naively,
    get_split_indices,
    load_reference,
    load_table,
    simulate_data,
)

from ridgeformula import RidgeError, load, ridge
from ridgeformula.sklearn import FormulaRidge
from ridgeformula.solvers.bounds import Bounds
from ridgeformula.solvers.newton.active_set import compute_active_set_steps
from ridgeformula.solvers.newton.factorizations import factorize_hessian
from ridgeformula.solvers.newton.hessians import LowRankHessian
from ridgeformula.solvers.newton.preconditioner import BatchPreconditioner

TALL_DATA = load_table("tall")


@pytest.mark.parametrize("case_name", load_reference("limits"))
def test_bounded_path_matches_glmnet(case_name):
    case = load_reference("limits")[case_name]
    data = load_table(case["set"])
    path = ridge(
        case["formula"],
        data,
        nlambda=6,
        family={"Gamma('log')": "gamma"}.get(case["family"], case["family"]),
        weights="w",
        penalty_factor=case["penalty_factor"],
        lower_limits=case["lower"],
        upper_limits=case["upper"],
    )
    np.testing.assert_allclose(path.lambdas, case["lambdas"], rtol=1e-6)
    assert_close(path.coef(), case["coef"], 1e-6)
    cv = path.cv(foldid=data["fold"], extend=False)
    np.testing.assert_allclose(cv.cvm, case["cvm"], rtol=1e-6)
    assert_close(cv.cvsd, case["cvsd"], 1e-5)


@pytest.mark.parametrize("seed", range(24))
def test_bounded_path_satisfies_kkt_conditions(seed):
    rng = np.random.default_rng(seed)
    row_count, column_count = rng.integers(20, 120), rng.integers(2, 30 if seed % 2 else 200)
    data, weights = simulate_data(row_count, column_count, seed), rng.uniform(0.2, 2, row_count)
    family, inverse_link, data["y"] = [
        ("gaussian", lambda eta: eta, data["y"]),
        ("binomial", expit, (data["y"] > data["y"].median()) * 1),
        ("poisson", np.exp, rng.poisson(np.exp(data["y"] / 3))),
    ][seed % 3]
    lower, upper = (sign * rng.choice([0, 0.01, 0.1, np.inf], column_count) for sign in (-1, 1))
    options = {"family": family, "weights": weights, "convention": "textbook"}
    path = ridge("y ~ .", data, lower_limits=lower, upper_limits=upper, nlambda=9, **options)
    x = data.drop(columns="y").to_numpy()
    sd = np.sqrt(np.cov(x.T, aweights=weights, bias=True).diagonal())
    for penalty in [*path.lambdas, 1e-3]:
        intercept, *slopes = path.coef(penalty)
        residuals = weights * (data["y"].to_numpy() - inverse_link(intercept + x @ slopes))
        negative_gradient = (x.T @ residuals / sd - penalty * sd * slopes) / row_count
        assert abs(residuals.mean()) < 1e-8 and np.all((lower <= slopes) & (slopes <= upper))
        assert np.all(negative_gradient[slopes < upper] < 1e-8) and np.all(
            negative_gradient[slopes > lower] > -1e-8
        )


@pytest.mark.parametrize("shape", [(60, 8), (10, 40)])
def test_active_set_steps_converge_to_bounded_least_squares(shape):
    rng = np.random.default_rng(0)
    x, column_count = rng.normal(size=shape) + 3 * rng.normal(size=(shape[0], 1)), shape[1]
    penalty_diagonal, targets = (
        np.append(0, np.full(column_count - 1, 0.05)),
        rng.normal(size=(20, shape[0])),
    )
    bounds = Bounds(
        -rng.choice([0, 0.1, np.inf], column_count), rng.choice([0.05, np.inf], column_count)
    )
    factorization = factorize_hessian(
        LowRankHessian(x) if column_count > len(x) else x.T @ x, penalty_diagonal
    )
    preconditioner, coefficients = (
        BatchPreconditioner.from_factorizations([factorization], np.zeros(20, int)),
        np.zeros((20, column_count)),
    )
    for _ in range(30):
        negative_gradients = targets @ x - preconditioner.matvec(coefficients)
        bound_pair, free_mask = (
            (bounds.lower - coefficients, bounds.upper - coefficients),
            bounds.get_free_mask(coefficients, negative_gradients),
        )
        with np.errstate(all="ignore"):
            coefficients = bounds.project_coefficients(
                coefficients
                + compute_active_set_steps(
                    *bound_pair, negative_gradients, free_mask, preconditioner
                )
            )
    augmented_x, bound_pair = (
        np.vstack([x, np.diag(np.sqrt(penalty_diagonal))]),
        (bounds.lower, bounds.upper),
    )
    for theta, target in zip(coefficients, targets, strict=True):
        reference = optimize.lsq_linear(
            augmented_x, np.pad(target, (0, column_count)), bound_pair, "bvls", tol=1e-14
        )
        np.testing.assert_allclose(theta, reference.x, atol=1e-9)


@pytest.mark.parametrize("shape", [(120, 6), (30, 60)])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_bounded_cox_fit_satisfies_kkt_conditions(shape, ties):
    rng, data = np.random.default_rng(0), simulate_data(*shape)
    x, status = data.drop(columns="y"), rng.random(len(data)) < 0.7
    data = x.assign(time=np.ceil(rng.exponential(50 * np.exp(-data["y"] / 2))), status=status)
    options = {"lower_limits": 0, "upper_limits": 0.01, "convention": "textbook", "ties": ties}
    cv = ridge("Surv(time, status) ~ .", data, nlambda=8, **options).cv(3)
    reference = PHReg(data["time"], x, status, ties=ties)
    for penalty in (cv.lambda_min, 0.5):
        slopes = cv.coef(penalty)
        negative_gradient = (
            reference.score(slopes.to_numpy()) - penalty * x.var(ddof=0) * slopes
        ) / len(x)
        assert (negative_gradient[slopes < 0.01] < 1e-8).all() and (
            negative_gradient[slopes > 0] > -1e-8
        ).all()
    assert slopes.min() == 0 and slopes.max() == 0.01


def test_zero_lambda_matches_non_negative_least_squares():
    data = simulate_data(80, 10)
    x = data.drop(columns="y")
    expected = optimize.nnls(x, data["y"])[0]
    fit = ridge("y ~ . - 1", data, 0, lower_limits=0).at()
    assert_close(fit.params, expected)
    assert fit.df == pytest.approx(np.count_nonzero(expected))


def test_dependent_columns_at_zero_lambda_keep_fitted_values():
    fit = ridge("y ~ x1 + g", TALL_DATA, 0, coding="full", lower_limits={"x1": 0}).at()
    assert_close(fit.fittedvalues, ridge("y ~ x1 + g", TALL_DATA, 0).at().fittedvalues, 1e-8)


def test_bounded_large_factor_satisfies_kkt_conditions():
    rng = np.random.default_rng(0)
    data = simulate_data(3000, 2).assign(g=pd.Categorical(rng.integers(300, size=3000)))
    data["y"] += rng.normal(size=300)[data["g"].cat.codes]
    path = ridge("y ~ .", data, [1000, 10], lower_limits={"g": 0}, convention="textbook")
    x, slopes = path.model_matrix(), path.coef(10)[1:]
    negative_gradient = x.T @ (data["y"] - path.predict(s=10)) - 10 * x.var(ddof=0) * slopes
    at_bound_mask = slopes == 0
    assert at_bound_mask.any() and (slopes.filter(like="g") >= 0).all()
    assert (negative_gradient[at_bound_mask] < 0).all() and negative_gradient[
        ~at_bound_mask
    ].abs().max() < 1e-6


def test_cv_with_offset_matches_naive_loop_and_dask():
    formula, options = "y ~ x1 + x2 + x3 + g + offset(x4)", {"lower_limits": 0, "upper_limits": 0.2}
    cv = ridge(formula, TALL_DATA, nlambda=20, **options).cv(5)
    assert_close(
        cv.cvm,
        cross_validate_naively(
            formula, TALL_DATA, cv.lambdas, get_split_indices(cv.foldid), **options
        )[0],
        1e-7,
    )
    dask_cv = ridge(formula, dd.from_pandas(TALL_DATA, npartitions=3), nlambda=20, **options).cv(5)
    assert_close(dask_cv.tidy(), cv.tidy(), 1e-7)
    assert_close(dask_cv.coef(), cv.coef(), 1e-7)


def test_coefficient_at_bound_is_exact_marked_and_excluded_from_df():
    data = load_table("hitters")
    bound_options = {"lower_limits": {"AtBat": 0, "Division": -33.3}, "upper_limits": {"Hits": 0.7}}
    cv = ridge("Salary ~ AtBat + Hits + Walks + CRuns + Division", data, **bound_options).cv()
    fit = cv.at(3)
    assert fit.params[["Hits", "DivisionW"]].tolist() == [0.7, -33.3]
    z = cv.path.model_matrix()[["AtBat", "Walks", "CRuns"]]
    eigenvalues = np.linalg.eigvalsh(263 * z.corr())
    penalty = 3 * 263 / data["Salary"].std(ddof=0)
    assert fit.df == pytest.approx(np.sum(eigenvalues / (eigenvalues + penalty)))
    for checked_fit in (fit, load(fit.save("fit.json"))):
        marked_names = [
            line.split()[0]
            for line in str(checked_fit.summary()).splitlines()
            if "at limit" in line
        ]
        assert marked_names == ["Hits", "W"] and checked_fit.tidy()["p_value"].isna().all()
        with pytest.raises(RidgeError, match="not available with limits"):
            checked_fit.bse  # noqa: B018
    assert cv.report("report.html").read_text("utf-8").count("at limit") == 2
    assert list(fit.augment())[-2:] == [".fitted", ".resid"] and cv.importance() is not None
    estimator = FormulaRidge("Salary ~ Hits", ridge_options={"upper_limits": 0.7}).fit(data)
    assert estimator.fit_.params["Hits"] == 0.7


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: ridge("y ~ x1", TALL_DATA, lower_limits=1, upper_limits=-1), "x1 are crossed"),
        (
            lambda: ridge("y ~ x1 + x2", TALL_DATA, lower_limits={"x2": 0.1}),
            "x2 must have 0 between",
        ),
        (lambda: ridge("y ~ x1 + x2", TALL_DATA, upper_limits=-1), "x1 must have 0 between"),
        (lambda: ridge("y ~ x1 + g", TALL_DATA, lower_limits=[0, 0]), "2 entries.*3 columns"),
        (lambda: ridge("y ~ x1", TALL_DATA, lower_limits={"x11": 0}), "lower_limits names 'x11'"),
        (lambda: ridge("y ~ x1", TALL_DATA, upper_limits=np.nan), "upper_limits must be numbers"),
        (lambda: ridge("cbind(y, y2) ~ x1", TALL_DATA, lower_limits=0), "one for each response"),
        (
            lambda: ridge("g ~ x1", TALL_DATA, family="multinomial", lower_limits=0),
            "for each class",
        ),
        (
            lambda: ridge("y ~ x1", TALL_DATA, lower_limits=0).loo(),
            r"loo\(\) is not available with",
        ),
        (lambda: ridge("y ~ x1", TALL_DATA, lower_limits=0).at("gcv"), "not available with limits"),
        (
            lambda: ridge("y ~ x1", TALL_DATA, lower_limits=0).at(df=0.5),
            "not available with limits",
        ),
    ],
)
def test_invalid_or_unsupported_bounds_raise(invalid_call, message):
    with pytest.raises(RidgeError, match=message):
        invalid_call()
