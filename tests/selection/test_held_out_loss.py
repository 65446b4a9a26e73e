"""``cvm`` is the mean loss of the held-out predictions, in every family and at any scale."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from statsmodels.api import families

from ridgeformula import RidgeWarning, ridge

ROW_COUNT = 90
FOLD_IDS = np.arange(ROW_COUNT) // 3 % 3
WITH_INTERCEPT, WITHOUT_INTERCEPT = "y ~ factor(g) + x", "y ~ 0 + factor(g) + x"
LOG_LINK = families.links.Log()


def compute_squared_error(y, mu):
    return (y - mu) ** 2


def compute_poisson_deviance(y, mu):
    return 2 * (y * np.log(y / mu) - y + mu)


def compute_gamma_deviance(y, mu):
    return 2 * (y / mu - 1 - np.log(y / mu))


def compute_tweedie_deviance(y, mu):
    return 4 * (np.sqrt(y) - np.sqrt(mu)) ** 2 / np.sqrt(mu)


def compute_geometric_deviance(y, mu):
    return 2 * (y * (np.log1p(1 / mu) - np.log1p(1 / y)) + np.log1p(mu) - np.log1p(y))


POSITIVE_FAMILIES = {
    "gaussian": ("gaussian", compute_squared_error),
    "poisson": ("poisson", compute_poisson_deviance),
    "quasipoisson": ("quasipoisson", compute_poisson_deviance),
    "gamma": ("gamma", compute_gamma_deviance),
    "tweedie": (families.Tweedie(var_power=1.5), compute_tweedie_deviance),
    "negative_binomial": (families.NegativeBinomial(alpha=1.0), compute_geometric_deviance),
    "gaussian_log": (families.Gaussian(LOG_LINK), compute_squared_error),
    "inverse_gaussian": (families.InverseGaussian(LOG_LINK), lambda y, mu: (y / mu - 1) ** 2 / y),
}
CLASS_FAMILIES = {
    "binomial": "binomial",
    "quasibinomial": "quasibinomial",
    "probit": families.Binomial(families.links.Probit()),
    "cloglog": families.Binomial(families.links.CLogLog()),
    "multinomial": "multinomial",
}


def simulate_positive_response(scale, seed=0):
    rng = np.random.default_rng(seed)
    x, group_ids = rng.normal(size=ROW_COUNT), np.arange(ROW_COUNT) % 3
    y = scale * rng.gamma(5, np.exp(0.4 * x + 0.1 * group_ids) / 5)
    return pd.DataFrame({"x": x, "g": group_ids, "y": y})


def select_lambda_indices(cv):
    """Return the best lambda's index, and four that lie between the ends of the grid."""
    return np.unique([*np.linspace(3, len(cv.lambdas) - 4, 4).astype(int), cv.cvm.argmin()])


@pytest.mark.parametrize(
    ("family_name", "formula", "scale"),
    [
        (family_name, formula, scale)
        for family_name in POSITIVE_FAMILIES
        for formula in (WITH_INTERCEPT, WITHOUT_INTERCEPT)
        for scale in (1e-18, 1.0, 1e5, 1e18)
        # This objective is concave most of the way from η = 0 to the data, and does not converge.
        if (family_name, formula, scale) != ("gaussian_log", WITHOUT_INTERCEPT, 1e18)
    ],
)
def test_cvm_is_the_mean_loss_of_a_positive_response(family_name, formula, scale):
    family, compute_loss = POSITIVE_FAMILIES[family_name]
    data = simulate_positive_response(scale)
    cv = ridge(formula, data, family=family).cv(foldid=FOLD_IDS, extend=False)
    indices = select_lambda_indices(cv)
    losses = compute_loss(data[["y"]].to_numpy(), cv.held_out(cv.lambdas[indices]).to_numpy())
    assert_allclose(cv.cvm[indices], losses.mean(axis=0), rtol=1e-5)


def test_cvm_and_held_out_use_the_same_local_minimum():
    data = simulate_positive_response(10.0)
    data["y"] *= np.exp(data["x"])
    path = ridge(
        WITHOUT_INTERCEPT, data, np.geomspace(500, 5, 20), family=families.Gaussian(LOG_LINK)
    )
    with warnings.catch_warnings(action="ignore", category=RidgeWarning):  # The grid is too short.
        cv = path.cv(foldid=FOLD_IDS)
    losses = compute_squared_error(data[["y"]].to_numpy(), cv.held_out(cv.lambdas).to_numpy())
    assert_allclose(cv.cvm, losses.mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize(("predictor_scale", "log_odds"), [(1e-12, 0.0), (1e12, -2.0)])
@pytest.mark.parametrize("formula", [WITH_INTERCEPT, WITHOUT_INTERCEPT])
@pytest.mark.parametrize("family_name", CLASS_FAMILIES)
def test_cvm_is_the_mean_loss_of_classes(family_name, formula, predictor_scale, log_odds):
    rng, data = np.random.default_rng(1), simulate_positive_response(1.0)
    utilities = np.column_stack([np.zeros(ROW_COUNT), data["x"] + log_odds, log_odds - data["x"]])
    utilities += rng.gumbel(size=utilities.shape)
    y = utilities[:, : 3 if family_name == "multinomial" else 2].argmax(axis=1)
    data = data.assign(x=data["x"] * predictor_scale, y=y)
    cv = ridge(formula, data, family=CLASS_FAMILIES[family_name]).cv(foldid=FOLD_IDS)
    for index in select_lambda_indices(cv):
        predicted = cv.held_out(cv.lambdas[index]).to_numpy()
        if predicted.ndim == 1:
            predicted = np.column_stack([1 - predicted, predicted])
        observed_probability = predicted[np.arange(ROW_COUNT), y].clip(1e-5, 1 - 1e-5)
        assert cv.cvm[index] == pytest.approx(-2 * np.log(observed_probability).mean(), rel=1e-5)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_cox_cvm_is_the_added_partial_deviance(scale):
    rng = np.random.default_rng(2)
    x = rng.normal(size=ROW_COUNT)
    time, is_event = rng.exponential(np.exp(-x)), rng.random(ROW_COUNT) < 0.7
    data = {"time": time * scale, "status": is_event, "x": x / scale}
    cv = ridge("Surv(time, status) ~ x", data).cv(foldid=FOLD_IDS)

    def compute_deviance(slope, row_mask):
        eta, is_at_risk = slope * x[row_mask], time[row_mask] >= time[row_mask, None]
        return 2 * (np.log(is_at_risk @ np.exp(eta)) - eta)[is_event[row_mask]].sum()

    def compute_added_deviance(lambda_, train_mask):
        penalty = lambda_ * train_mask.sum() * x[train_mask].var()
        slope = optimize.minimize_scalar(
            lambda slope: compute_deviance(slope, train_mask) + penalty * slope**2
        ).x
        return compute_deviance(slope, FOLD_IDS >= 0) - compute_deviance(slope, train_mask)

    for index in select_lambda_indices(cv):
        added_deviances = [
            compute_added_deviance(cv.lambdas[index], fold != FOLD_IDS) for fold in range(3)
        ]
        assert cv.cvm[index] == pytest.approx(sum(added_deviances) / ROW_COUNT, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-18, 1e5, 1e18])
@pytest.mark.parametrize("family", ["gamma", "poisson"])
def test_group_means_without_an_intercept_solve_their_score_equations(family, scale):
    data = simulate_positive_response(scale)
    penalties = np.geomspace(1e3, 1e-3, 30) * (scale if family == "poisson" else 1)
    options = {"family": family, "convention": "textbook", "standardize": False}
    path = ridge("y ~ 0 + factor(g)", data, [*penalties, 0], **options)
    y = data["y"][data["g"] == 0].to_numpy()

    def compute_gradient(eta, penalty):
        score = y - np.exp(eta) if family == "poisson" else y * np.exp(-eta) - 1
        return penalty * eta - score.sum()

    expected = [
        optimize.brentq(compute_gradient, -60, 60, args=(lambda_,)) for lambda_ in path.lambdas
    ]
    assert_allclose(path.coef().iloc[0], expected, rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_grid_without_an_intercept_extends_to_the_minimum(scale):
    data = simulate_positive_response(scale)
    cv = ridge("y ~ 0 + factor(g)", data, family="gamma").cv(foldid=FOLD_IDS)
    unpenalized_means = [
        data["y"][(data["g"] == group) & (fold != FOLD_IDS)].mean()
        for group, fold in zip(data["g"], FOLD_IDS, strict=True)
    ]
    assert cv.cvm.min() < 1.001 * compute_gamma_deviance(data["y"], unpenalized_means).mean()


def test_unpenalized_factor_replaces_the_intercept_in_the_grid():
    data = simulate_positive_response(1e30)
    path = ridge(WITHOUT_INTERCEPT, data, family="gamma", penalty_factor={"factor(g)": 0})
    score = data["y"] / data.groupby("g")["y"].transform("mean") - 1
    mean_penalty_factor = 1 / 4
    expected = 1000 * abs(score @ data["x"]) / data["x"].std(ddof=0) / ROW_COUNT
    assert path.lambdas[0] == pytest.approx(expected * mean_penalty_factor)
