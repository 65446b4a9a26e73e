"""GLM families: agreement with statsmodels, optimality conditions and ill-conditioned fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, softmax
from support import (
    assert_close,
    cross_validate_naively,
    get_split_indices,
    load_table,
    simulate_data,
)

from ridgeformula import RidgeError, ridge
from ridgeformula.solvers.config import SolverConfig

SM_FAMILIES, SM_LINKS = sm.families, sm.families.links
TALL_DATA = load_table("tall").assign(yes=lambda frame: (frame["event"] == "yes").astype(int))
FORMULA_RHS = " ~ x1 + x2 + x3 + g"
GLM_CASES = {
    "binomial": ("yes", SM_FAMILIES.Binomial()),
    "poisson": ("count", SM_FAMILIES.Poisson()),
    "probit": ("yes", SM_FAMILIES.Binomial(SM_LINKS.Probit())),
    "cloglog": ("yes", SM_FAMILIES.Binomial(SM_LINKS.CLogLog())),
    "gamma": ("amount", SM_FAMILIES.Gamma(SM_LINKS.Log())),
    "gamma inverse": ("amount", SM_FAMILIES.Gamma()),
    "inverse gaussian": ("amount", SM_FAMILIES.InverseGaussian(SM_LINKS.Log())),
    "negative binomial": ("count", SM_FAMILIES.NegativeBinomial(alpha=0.4)),
    "tweedie": ("count", SM_FAMILIES.Tweedie(var_power=1.4)),
    "gaussian log": ("amount", SM_FAMILIES.Gaussian(SM_LINKS.Log())),
}


def compute_max_gradient(fit, y, lambdas, score_func):
    """Return the largest gradient of glmnet's objective in the standardized coefficients."""
    x, max_gradient = fit.model_matrix().to_numpy(), 0
    standardized_x = np.column_stack([np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0)])
    for lambda_ in lambdas:
        theta = fit.coef(lambda_, standardized=True).to_numpy(copy=True)
        gradient = standardized_x.T @ score_func(y, standardized_x @ theta) / len(x)
        theta[0] = 0
        max_gradient = max(max_gradient, abs(gradient - lambda_ * theta).max())
    return max_gradient


def make_score_func(family):
    def compute_score(y, eta):
        mu = family.link.inverse(eta)
        return (y - mu) * family.link.inverse_deriv(eta) / family.variance(mu)

    return compute_score


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels.genmod.families.links")
@pytest.mark.parametrize("case_name", GLM_CASES)
def test_zero_lambda_matches_statsmodels_glm(case_name):
    response, family = GLM_CASES[case_name]
    fit = ridge(response + FORMULA_RHS, TALL_DATA, 0, family=family, weights="w").at()
    x = sm.add_constant(ridge("y" + FORMULA_RHS, TALL_DATA).model_matrix())
    reference_fit = sm.GLM(TALL_DATA[response], x, family, var_weights=TALL_DATA["w"])
    reference_fit = reference_fit.fit(
        tol=1e-14,
        tol_criterion="params",
        maxiter=1000,
        use_t=case_name[:3] not in "bin poi pro clo neg",
    )
    assert_close(fit.params, reference_fit.params, 1e-7)
    assert_close(fit.cov_params(), reference_fit.cov_params(), 1e-6)
    assert_close(fit.tidy("sampling")["p_value"], reference_fit.pvalues, 1e-6)
    assert_close(fit.deviance, reference_fit.deviance)
    assert_close(fit.leverage, reference_fit.get_hat_matrix_diag(observed=False), 1e-6)
    intervals = fit.predict(TALL_DATA[:5], interval="confidence", kind="sampling")
    assert_close(
        intervals[["lwr", "upr"]],
        np.sort(reference_fit.get_prediction(x[:5]).conf_int()),
        1e-2 if reference_fit.use_t else 1e-6,
    )


@pytest.mark.parametrize("case_name", ["binomial", "poisson", "probit", "negative binomial"])
def test_aic_and_bic_match_statsmodels(case_name):
    response, family = GLM_CASES[case_name]
    path = ridge(response + FORMULA_RHS, TALL_DATA, family=family)
    reference_fit = sm.GLM(TALL_DATA[response], sm.add_constant(path.model_matrix()), family).fit()
    assert_close(
        path.at(0).glance().loc[0, ["aic", "bic"]], [reference_fit.aic, reference_fit.bic_llf], 1e-8
    )
    for criterion in ("aic", "bic"):
        best_lambda = path.at(criterion).lambda_
        criterion_values = [
            path.at(best_lambda * multiplier).glance().loc[0, criterion]
            for multiplier in (1, 0.01, 0.97, 1.03, 100)
        ]
        assert np.argmin(criterion_values) == 0


def test_zero_lambda_matches_mnlogit():
    fit = ridge("class" + FORMULA_RHS, TALL_DATA, 0, family="multinomial")
    reference_fit = sm.MNLogit(TALL_DATA["class"], sm.add_constant(fit.model_matrix())).fit(
        disp=0, tol=1e-13
    )
    coef, contrast = fit.coef(0), np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(6))
    assert_close(coef[["b", "c"]].sub(coef["a"], axis=0), reference_fit.params, 1e-8)
    assert abs(coef.sum(axis=1)).max() < 1e-12
    assert_close(contrast @ fit.at().cov_params() @ contrast.T, reference_fit.cov_params(), 1e-7)
    assert fit.at().glance().loc[0, "aic"] == pytest.approx(reference_fit.aic)
    assert fit.at().leverage.sum() == pytest.approx(12)


@pytest.mark.parametrize("case_name", [*GLM_CASES, "multinomial"])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_gradient_is_zero_on_and_off_the_lambda_grid(case_name, shape):
    data = load_table(shape).assign(yes=lambda frame: (frame["event"] == "yes").astype(int))
    response, family = GLM_CASES.get(case_name, ("class", case_name))
    fit = ridge(f"{response} ~ {' + '.join(data.filter(regex='^x'))}", data, family=family)
    y, score_func = (
        pd.get_dummies(data["class"]).to_numpy(),
        lambda y, eta: y - softmax(eta, axis=1),
    )
    if case_name in GLM_CASES:
        y, score_func = data[response].to_numpy(), make_score_func(family)
    assert compute_max_gradient(fit, y, [*fit.lambdas, 0.777, 1e-3, 1e7], score_func) < 1e-8


SPARSE_CONFIG = SolverConfig(sparse_min_columns=0, sparse_min_cells=0)
SOLVER_CASES = {
    "sparse": ("patterns", SPARSE_CONFIG),
    "densified": ("patterns", SolverConfig()),
    "chunks": ("dense", SolverConfig(predictor_chunk_cells=1)),
    "block diagonal": ("dense", SolverConfig(block_preconditioner_min_size=0)),
    "schur complement": (
        "patterns",
        replace(
            SPARSE_CONFIG,
            max_densified_block_cells=0,
            block_preconditioner_min_size=0,
            block_hessian_min_size=0,
            cheap_factorization_size=0,
        ),
    ),
}


@pytest.mark.parametrize("solver_case", SOLVER_CASES)
@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("class", "multinomial")])
def test_every_solver_configuration_reaches_the_optimum(
    solver_case, response, family, set_dummy_storage
):
    storage, config = SOLVER_CASES[solver_case]
    set_dummy_storage(storage)
    data, formula = pd.concat([TALL_DATA] * 8), f"{response} ~ x1 + factor(fold) * x2"
    fit = ridge(formula, data, family=family, nlambda=30, _solver_config=config)
    y, score_func = (
        pd.get_dummies(data["class"]).to_numpy(),
        lambda y, eta: y - softmax(eta, axis=1),
    )
    if family == "poisson":
        y, score_func = data[response].to_numpy(), make_score_func(SM_FAMILIES.Poisson())
    assert compute_max_gradient(fit, y, fit.lambdas, score_func) < 1e-9
    cv = fit.cv(3, extend=False)
    assert_close(
        cv.cvm,
        cross_validate_naively(
            formula, data, cv.lambdas, get_split_indices(cv.foldid), family=family
        )[0],
        5e-7,
    )


@pytest.mark.parametrize("shape", [(60, 2), (30, 300)])
def test_separable_classes_require_a_penalty(shape):
    data = simulate_data(*shape)
    data["y"] = (data["x0"] > data["x0"].median()).astype(int)
    data["x0"] += 5 * data["y"]
    fit = ridge("y ~ .", data, family="binomial")
    assert (
        compute_max_gradient(
            fit, data["y"].to_numpy(), [1e-3, 1e-7, 1e-12], lambda y, eta: y - expit(eta)
        )
        < 1e-8
    )
    assert len(fit.cv(5).lambdas) < 700
    for fit_unpenalized in (
        lambda: fit.coef(0),
        lambda: ridge("y ~ .", data, family="binomial", penalty_factor={"x0": 0}),
    ):
        with pytest.raises(RidgeError, match="does not exist"):
            fit_unpenalized()


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", GLM_CASES["probit"][1]])
@pytest.mark.parametrize("level_response", [0, 1])
def test_quasi_complete_separation_has_no_unpenalized_fit(family, level_response):
    data = TALL_DATA.assign(
        yes=TALL_DATA["yes"].where(
            TALL_DATA["g"] != "q", 0 if family == "poisson" else level_response
        )
    )
    fit = ridge("yes" + FORMULA_RHS, data, family=family)
    assert np.isfinite(fit.coef(1e-6)).all(axis=None)
    with pytest.raises(RidgeError, match="does not exist"):
        fit.coef(0)


def test_rare_classes_converge_and_have_clipped_losses():
    data = simulate_data(400, 5).assign(
        y=[1] + [0] * 399, c=["lone", "pair", "pair", *np.resize([*"ab"], 397)]
    )
    fit = ridge("y ~ . - c", data, family="binomial")
    assert (
        compute_max_gradient(fit, data["y"].to_numpy(), fit.lambdas, lambda y, eta: y - expit(eta))
        < 1e-8
    )
    # The single event's held-out probability is clipped to the measure's minimum.
    assert fit.cv(extend=False).cvm.min() > -2 * np.log(1e-5) / 400
    assert (
        ridge("c ~ . - y", data, family="multinomial").cv(extend=False).cvm.min()
        > -2 * np.log(1e-5) / 400
    )


@pytest.mark.parametrize("count_scale", [1e6, 1e13])
def test_poisson_converges_with_large_counts(count_scale):
    data = simulate_data(200, 4)
    data["y"] = np.random.default_rng(0).poisson(
        count_scale * np.exp(data["x0"] / data["x0"].std())
    )
    fit = ridge("y ~ .", data, family="poisson")
    assert (
        compute_max_gradient(
            fit, data["y"].to_numpy(), [*fit.lambdas, 1, 0], make_score_func(SM_FAMILIES.Poisson())
        )
        < 1e-10 * count_scale
    )
    assert fit.cv().coef()["x0"] == pytest.approx(1 / data["x0"].std(), rel=1e-2)


def test_collinear_and_shifted_columns_give_equivalent_fits():
    full_rank_fit = ridge("count ~ x1 + x2", TALL_DATA, 0, family="poisson").at()
    data = TALL_DATA.assign(copy=2 * TALL_DATA["x1"], far=TALL_DATA["x2"] + 1e8, flat=7.0)
    fit = ridge("count ~ x1 + copy + far + flat", data, [1, 0], family="poisson").at(0)
    assert_close(
        fit.params[1:],
        [*full_rank_fit.params["x1"] / np.array([2, 4]), full_rank_fit.params["x2"], 0],
        1e-7,
    )
    assert fit.bse["far"] == pytest.approx(full_rank_fit.bse["x2"]) and np.isnan(fit.bse["copy"])
    full_coding_path = ridge(
        "count ~ x1 + g", TALL_DATA, 1, family="poisson", coding="full", penalty_factor={"g": 0}
    )
    rescaled_lambda = full_coding_path.lambdas[0] * 4 / 3  # The mean penalty factor differs.
    assert_close(
        full_coding_path.predict(s=1),
        ridge(
            "count ~ x1 + g", TALL_DATA, rescaled_lambda, family="poisson", penalty_factor={"g": 0}
        ).predict(s=rescaled_lambda),
    )


def test_binomial_response_encodings_are_equivalent():
    expected = ridge("yes" + FORMULA_RHS, TALL_DATA, 0.1, family="binomial")
    data = TALL_DATA.assign(
        flag=TALL_DATA["yes"] == 1, no=1 - TALL_DATA["yes"], two=TALL_DATA["yes"] + 1
    )
    classes_by_response = {
        "yes": [0, 1],
        "flag": [False, True],
        "event": ["no", "yes"],
        "factor(two)": [1, 2],
        "cbind(yes, no)": ["no", "yes"],
    }
    for response, classes in classes_by_response.items():
        fit = ridge(response + FORMULA_RHS, data, 0.1, family="binomial")
        assert_close(fit.coef(), expected.coef())
        actual_classes = fit.predict(data, 0.1, type="class").tolist()
        assert actual_classes == [
            classes[probability > 0.5] for probability in expected.predict(s=0.1)
        ]
        assert type(actual_classes[0]) is type(classes[0])
        assert f"Event:    {classes[1]} " in repr(fit)


def test_multinomial_prediction_types_are_consistent():
    data = TALL_DATA.assign(code=TALL_DATA["class"].map({"a": 10, "b": 9, "c": 30}))
    fit, new_data = (
        ridge("code" + FORMULA_RHS, data, [1, 0.1], family="multinomial"),
        data.assign(x1=data["x1"].shift()),
    )
    probabilities, predicted_classes = (
        fit.predict(new_data, 0.1),
        fit.predict(new_data, 0.1, type="class"),
    )
    assert probabilities.columns.tolist() == [9, 10, 30] and fit.predict(new_data).shape == (150, 6)
    assert_close(probabilities[1:], softmax(fit.predict(new_data, 0.1, type="link")[1:], axis=1))
    assert (
        pd.isna(predicted_classes[0])
        and predicted_classes[1:].tolist() == probabilities[1:].idxmax(axis=1).tolist()
    )
    intervals = fit.at(0.1).predict(data, interval="confidence")[30]
    assert (
        (intervals["lwr"] > 0)
        & (intervals["lwr"] < intervals["fit"])
        & (intervals["fit"] < intervals["upr"])
        & (intervals["upr"] < 1)
    ).all()


def test_two_class_multinomial_equals_binomial_at_half_the_penalty():
    multinomial_path = ridge("event" + FORMULA_RHS, TALL_DATA, 0.2, family="multinomial")
    binomial_path = ridge("event" + FORMULA_RHS, TALL_DATA, 0.1, family="binomial")
    assert_close(
        multinomial_path.at().predict(interval="confidence")["yes"],
        binomial_path.at().predict(interval="confidence"),
    )
    assert_close(multinomial_path.loo().cvm, binomial_path.loo().cvm)
    assert_close(multinomial_path.df, binomial_path.df)


def test_wide_multinomial_covariance_equals_inverse_hessian():
    data = load_table("wide")[:20]
    path = ridge(
        f"class ~ {' + '.join(data.filter(regex='^x'))}",
        data,
        2,
        family="multinomial",
        convention="textbook",
    )
    x, probabilities = (
        np.column_stack([np.ones(20), path.model_matrix()]),
        path.predict(s=2).to_numpy(),
    )
    information = sum(
        np.kron(np.diag(mu) - np.outer(mu, mu), np.outer(row, row))
        for mu, row in zip(probabilities, x, strict=True)
    )
    zero_sum_projection = np.kron(np.eye(3) - 1 / 3, np.eye(61))
    hessian = information + 2 * np.kron(np.eye(3), np.diag(x.var(axis=0)))
    assert_close(
        path.at().cov_params(),
        zero_sum_projection
        @ np.linalg.inv(hessian + np.eye(183) - zero_sum_projection)
        @ zero_sum_projection,
        1e-7,
    )


def test_folds_are_stratified_unless_r_seed_is_set():
    data = simulate_data(100, 2).assign(y=[1] * 10 + [0] * 90)
    fit = ridge("y ~ .", data, family="binomial", nlambda=3)
    assert sorted(fit.cv().foldid[:10]) == [*range(1, 11)]
    assert np.array_equal(fit.cv(r_seed=1).foldid, ridge("y ~ .", data).cv(r_seed=1).foldid)


@pytest.mark.parametrize(
    ("response", "family"), [("yes", "binomial"), ("count", "poisson"), ("class", "multinomial")]
)
def test_approximate_loo_is_close_to_exact_loo(response, family):
    options = {"family": family, "convention": "textbook", "standardize": False}
    fit = ridge(response + " ~ x1 + x2 + x3", TALL_DATA, 3, **options)
    exact_loss, training_loss = fit.cv(150).cvm[0], fit.score(TALL_DATA, 3)
    assert abs(fit.loo().cvm[0] - exact_loss) < 0.05 * (exact_loss - training_loss)
    assert "approximate" in repr(fit.loo())


def test_predictions_are_proportional_to_exposure():
    fit = ridge("count ~ x1 + offset(log(exposure))", TALL_DATA, 0.1, family="poisson")
    assert_close(
        fit.predict(TALL_DATA.assign(exposure=2 * TALL_DATA["exposure"])), 2 * fit.predict()
    )


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("fold ~ x1", "binomial", "between 0 and 1.*have 2, 3, 4"),
        ("I(count - 2) ~ x1", "poisson", "zero or more.*have -2, -1"),
        ("count ~ x1", GLM_CASES["gamma"][1], "above zero.*have 0"),
        ("cbind(good - 1, bad) ~ x1", "binomial", "include -1"),
        ("event ~ x1", "gaussian", 'family="binomial"'),
        ("class ~ x1", "gaussian", 'family="multinomial"'),
        ("class ~ x1", "binomial", 'family="multinomial"'),
        ("I(0 * count) ~ x1", "poisson", "constant"),
        ("class ~ x1 + offset(x2)", "multinomial", "one for each"),
        ("cbind(good, bad) ~ x1", "poisson", "2 columns"),
        ("y ~ x1", "binomal", "Did you mean 'binomial'"),
        ("y ~ x1", SM_FAMILIES.Gamma, "statsmodels family such as"),
    ],
)
def test_invalid_response_or_family_raises(formula, family, message):
    with pytest.raises(RidgeError, match=message):
        ridge(formula, TALL_DATA, family=family)


@pytest.mark.parametrize(
    ("link", "distribution"),
    [
        (SM_LINKS.Probit, stats.norm),
        (SM_LINKS.CLogLog, stats.gumbel_l),
        (SM_LINKS.LogLog, stats.gumbel_r),
    ],
)
def test_misclassified_outlier_contributes_to_the_score(link, distribution):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = x + 0.3 * rng.normal(size=2000) > 0
    x[:2], y[:2] = [4, -4], [False, True]

    def compute_objective(beta):
        eta = beta[0] + beta[1] * x
        return (
            x.var() * beta[1] ** 2 / 2
            - distribution.logcdf(eta[y]).sum()
            - distribution.logsf(eta[~y]).sum()
        )

    fit = ridge(
        "y ~ x", {"x": x, "y": y}, 1, convention="textbook", family=SM_FAMILIES.Binomial(link())
    )
    assert_close(
        fit.coef(1), minimize(compute_objective, [0, 1], method="Nelder-Mead", tol=1e-10).x, 1e-6
    )


@pytest.mark.parametrize("case_name", ["poisson", "gamma"])
def test_zero_weight_outlier_does_not_change_statistics(case_name):
    response, family = GLM_CASES[case_name]
    data = TALL_DATA.assign(x1=[1e5, *TALL_DATA["x1"][1:]], w=[0] + [1] * 149)
    fits = [
        ridge(f"{response} ~ x1", frame, family=family, weights="w").at("aic")
        for frame in (data, data[1:])
    ]
    for get_statistic in (
        lambda fit: fit.glance(),
        lambda fit: fit.bse,
        lambda fit: fit.vif(),
        lambda fit: fit.leverage.sum(),
    ):
        assert_close(*map(get_statistic, fits), 1e-6)
    assert fits[0].plot("residuals").lines[-1].get_xdata().size == 149


def test_covariance_is_independent_of_call_order():
    path = ridge("count ~ x1 + g", TALL_DATA, family="poisson", coding="full")
    expected = path.at(0.1).cov_params()
    path.coef(0)
    assert_close(path.at(0.1).cov_params(), expected)


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_loo_rejects_a_row_with_unit_leverage(family):
    data = TALL_DATA.assign(g=["lone", *TALL_DATA["g"][1:]], count=TALL_DATA["count"] + 1)
    with pytest.raises(RidgeError, match="fitted exactly by the unpenalised"):
        ridge("count ~ x1 + g", data, family=family, penalty_factor={"g": 0}).loo()


def test_all_zero_training_fold_predicts_zero():
    fit = ridge("y ~ x0", simulate_data(30, 1).assign(y=[3] + [0] * 29), 1, family="poisson")
    assert_close(fit.cv(splits=[(np.arange(5, 30), np.arange(5))], measure="mse").cvm, [9 / 5])


def test_aic_counts_rank_and_not_columns():
    data = TALL_DATA[:10].assign(g=[*"abcdefabcd"], h=[*"aabbccaabc"], count=TALL_DATA["count"] + 1)
    assert 0 <= ridge("count ~ x1 + g + h", data, family="poisson", coding="full").at("aic").df < 8
