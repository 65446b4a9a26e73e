"""Fits with statsmodels family objects: links, response scales and serialization."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from support import assert_close, load_table

from ridgeformula import RidgeError, load, ridge
from ridgeformula.families.registry import resolve_family

SM_FAMILIES, SM_LINKS = sm.families, sm.families.links
TALL_DATA = load_table("tall").assign(yes=lambda frame: (frame["event"] == "yes").astype(int))
DESIGN_MATRIX = sm.add_constant(TALL_DATA[["x1", "x2"]])


@pytest.mark.filterwarnings("ignore:.*does not respect the domain")
@pytest.mark.parametrize("link", [SM_LINKS.Log, SM_LINKS.Identity, SM_LINKS.Cauchy, SM_LINKS.LogC])
def test_family_object_is_reusable_after_a_statsmodels_fit(link):
    rng = np.random.default_rng(0)
    x, trial_counts = rng.uniform(size=150), rng.integers(5, 30, 150)
    successes, family = rng.binomial(trial_counts, 0.2 + 0.3 * x), SM_FAMILIES.Binomial(link())
    reference_fit = sm.GLM(
        np.c_[successes, trial_counts - successes], sm.add_constant(x), family
    ).fit(tol=1e-13)
    data = {"good": successes, "bad": trial_counts - successes, "x": x}
    fit = ridge("cbind(good, bad) ~ x", data, 0, family=family).at()
    assert_close(fit.params, reference_fit.params, 1e-6)
    assert fit.deviance == pytest.approx(reference_fit.deviance)


def test_mutating_the_family_object_does_not_affect_the_fit():
    family = SM_FAMILIES.NegativeBinomial(alpha=0.3)
    path = ridge("count ~ x1 + x2", TALL_DATA, family=family)
    family.alpha = family.variance.alpha = 5.0
    reference_fit = sm.GLM(
        TALL_DATA["count"], DESIGN_MATRIX, SM_FAMILIES.NegativeBinomial(alpha=0.3)
    ).fit(tol=1e-13)
    assert_close(path.coef(0), reference_fit.params, 1e-7)


@pytest.mark.parametrize("link", [SM_LINKS.Probit, SM_LINKS.CDFLink])
def test_custom_cdf_link_fits_but_cannot_be_saved(link):
    family = SM_FAMILIES.Binomial(link(dbn=stats.t(3)), check_link=False)
    reference_fit = sm.GLM(TALL_DATA["yes"], DESIGN_MATRIX, family).fit(tol=1e-14)
    fit = ridge("yes ~ x1 + x2", TALL_DATA, 0, family=family).at()
    assert_close(fit.params, reference_fit.params, 1e-6)
    with pytest.raises(RidgeError, match="not CDFLink"):
        fit.save("fit.json")


@pytest.mark.parametrize(
    "family_class",
    [SM_FAMILIES.Poisson, SM_FAMILIES.Gaussian, SM_FAMILIES.Binomial, SM_FAMILIES.Tweedie],
)
def test_custom_variance_function_is_rejected(family_class):
    family = family_class()
    family.variance = SM_FAMILIES.varfuncs.mu_cubed
    with pytest.raises(RidgeError, match="non-default variance function"):
        ridge("yes ~ x1", TALL_DATA, family=family)


@pytest.mark.skipif(not hasattr(SM_LINKS, "nbinom"), reason="statsmodels has dropped the aliases")
def test_link_alias_saves_its_parameter():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        family = SM_FAMILIES.NegativeBinomial(SM_LINKS.nbinom(alpha=0.3), alpha=0.3)
    fit = ridge("count ~ x1", TALL_DATA, 0.1, family=family).at()
    eta = fit.predict(TALL_DATA, type="link")
    assert_close(load(fit.save("fit.json")).predict(TALL_DATA), 1 / (0.3 * (np.exp(-eta) - 1)))


@pytest.mark.filterwarnings("ignore:The InversePower link")
@pytest.mark.parametrize("response_scale", [1e-6, 1e12])
def test_gamma_path_is_scale_equivariant(response_scale):
    rng = np.random.default_rng(0)
    true_mean = rng.lognormal(0, 2, 200)
    data = pd.DataFrame(
        {"x": 1 / true_mean, "z": true_mean, "y": true_mean * rng.gamma(20, 1 / 20, 200)}
    )
    unscaled_path = ridge("y ~ x + z", data, family=SM_FAMILIES.Gamma())
    scaled_path = ridge("I(y * response_scale) ~ x + z", data, family=SM_FAMILIES.Gamma())
    assert_close(scaled_path.lambdas, unscaled_path.lambdas * response_scale, 1e-8)
    # The slopes are divided by the scale, so the equivalent lambda is multiplied by its square.
    assert_close(
        scaled_path.coef(unscaled_path.lambdas * response_scale**2) * response_scale,
        unscaled_path.coef(),
        1e-7,
    )


@pytest.mark.parametrize("response_scale", [1e-30, 1e-18, 1e30])
@pytest.mark.parametrize(
    ("family", "variance_power"),
    [
        (SM_FAMILIES.Gaussian(SM_LINKS.Log()), 0),
        (SM_FAMILIES.Poisson(), 1),
        (SM_FAMILIES.Tweedie(var_power=1.5), 1.5),
        (SM_FAMILIES.Tweedie(var_power=2), 2),
        (SM_FAMILIES.Gamma(SM_LINKS.Log()), 2),
        (SM_FAMILIES.InverseGaussian(SM_LINKS.Log()), 3),
    ],
)
def test_log_link_fit_does_not_depend_on_the_response_units(family, variance_power, response_scale):
    data = TALL_DATA.assign(y=TALL_DATA["count"] + 0.5)
    path = ridge("I(y * response_scale) ~ x1 + x2", data, family=family)
    y, x = data["y"], data[["x1", "x2"]]
    score = (
        (y - y.mean()) * y.mean() ** (1 - variance_power) * response_scale ** (2 - variance_power)
    )
    expected_first_lambda = 1000 * abs(score @ (x / x.std(ddof=0))).max() / len(y)
    assert path.lambdas[0] == pytest.approx(expected_first_lambda, rel=1e-8, abs=0)
    reference_fit, fit = sm.GLM(y, DESIGN_MATRIX, family).fit(tol=1e-14), path.at(0)
    assert_close(fit.params - [np.log(response_scale), 0, 0], reference_fit.params, 1e-6)
    assert fit.deviance / response_scale ** (2 - variance_power) == pytest.approx(
        reference_fit.deviance
    )
    assert_close(path.dev_ratio, ridge("y ~ x1 + x2", data, family=family).dev_ratio, 1e-6)


def test_negative_binomial_with_near_zero_means_equals_poisson():
    data = TALL_DATA.assign(y=TALL_DATA["count"] * 1e-20)
    fit = ridge("y ~ x1 + x2", data, 0, family=SM_FAMILIES.NegativeBinomial(alpha=0.5)).at()
    reference_fit = sm.GLM(TALL_DATA["count"], DESIGN_MATRIX, SM_FAMILIES.Poisson()).fit(tol=1e-14)
    assert_close(fit.params - [np.log(1e-20), 0, 0], reference_fit.params, 1e-7)
    assert fit.deviance * 1e20 == pytest.approx(reference_fit.deviance)


@pytest.mark.parametrize("mean", [1e-20, 1e20])
def test_variance_and_likelihood_are_not_clipped(mean):
    eta, gamma_family = np.log([[mean]]), resolve_family("gamma")
    assert_close(resolve_family("poisson").compute_variance(eta), [[mean]])
    assert_close(gamma_family.compute_variance(eta), [[mean**2]])
    # With a dispersion of 1 the gamma distribution is the exponential.
    loglik = gamma_family.compute_loglik(np.ones((1, 1)), eta, np.ones(1), 1.0)
    assert loglik == pytest.approx(-np.log(mean) - 1 / mean)
