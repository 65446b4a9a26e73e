"""Default tests and intervals come from the unpenalised fit, and have nominal coverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.api import families
from support import assert_close, load_reference, load_table, simulate_data

from ridgeformula import ridge

TALL = load_table("tall")
TEST_COLUMNS = ["unpenalized", "std_error", "statistic", "p_value"]


@pytest.mark.parametrize("s", [0.01, "gcv", 1e6])
@pytest.mark.parametrize("case_name", load_reference("lm"))
def test_inference_matches_lm_at_every_lambda(case_name, s):
    case = load_reference("lm")[case_name]
    fit = ridge(case["formula"], TALL, weights=case["weights"]).at(s)
    np.testing.assert_allclose(fit.tidy()[TEST_COLUMNS], case["table"], rtol=1e-9)
    assert_close(np.transpose([fit.tvalues, fit.pvalues]), np.array(case["table"])[:, 2:])
    assert_close(fit.conf_int(), case["conf_int"])
    assert_close(fit.tidy()[["conf_low", "conf_high"]], case["conf_int"])


def test_small_slopes_have_nominal_coverage():
    rng, is_covered = np.random.default_rng(1), []
    for _ in range(150):
        x = pd.DataFrame(rng.normal(size=(100, 5))).add_prefix("x")
        fit = ridge("y ~ .", x.assign(y=0.1 * x.sum(axis=1) + rng.normal(size=100))).at("gcv")
        intervals = fit.conf_int()[1:]
        is_covered += [*(intervals[0] <= 0.1) & (intervals[1] >= 0.1)]
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("formula", "data", "family", "reason"),
    [
        ("y ~ .", simulate_data(10, 30), "gaussian", "more rows than its 30 columns"),
        ("I(x1 > 0) ~ x1", TALL, "binomial", "does not exist"),
        (
            "event ~ (x1 + x2 + x3 + x4 + x5)^2",
            TALL,
            "binomial",
            "too small, or too nearly separated",
        ),
        (
            "y ~ g",
            simulate_data(4200, 1).assign(g=pd.Categorical(np.arange(4200) // 2)),
            "gaussian",
            "would be slow",
        ),
    ],
)
def test_summary_explains_unavailable_intervals(formula, data, family, reason):
    fit = ridge(formula, data, 0.1, family=family).at()
    assert fit.pvalues.isna().all() and fit.conf_int().isna().all(axis=None)
    text = " ".join(str(fit.summary()).split())
    assert reason in text and "Lower 95%" not in text


def test_only_unidentified_coefficients_are_nan():
    fit = ridge("y ~ x1 + g", TALL, coding="full").at(1)
    assert fit.tidy()["unpenalized"].notna().tolist() == [False, True, False, False, False]
    assert fit.pvalues["x1"] == pytest.approx(smf.ols("y ~ x1 + g", TALL).fit().pvalues["x1"])


def test_overdispersed_counts_get_robust_errors():
    rng = np.random.default_rng(0)
    data = simulate_data(400, 2).assign(
        y=lambda frame: rng.poisson(np.exp(1 + frame["x0"] / 6) * rng.gamma(1, 1, 400))
    )
    reference_glm = smf.glm("y ~ x0 + x1", data, family=families.Poisson()).fit(tol=1e-12)
    x, leverages = reference_glm.model.exog, reference_glm.get_hat_matrix_diag()
    dfbeta = (
        x
        * (reference_glm.resid_response.to_numpy() / (1 - leverages))[:, None]
        @ reference_glm.cov_params().to_numpy()
    )
    quasi_std_errors = reference_glm.bse * np.sqrt(
        reference_glm.pearson_chi2 / reference_glm.df_resid
    )
    path = ridge("y ~ x0 + x1", data, family="poisson")
    assert_close(
        path.at(1).tidy()["std_error"],
        np.maximum(quasi_std_errors, np.sqrt((dfbeta**2).sum(axis=0))),
        1e-6,
    )
    assert "robust" in str(path.at(1).summary())
    assert_close(path.at(0).tidy("sampling")["std_error"], reference_glm.bse, 1e-6)


def test_equidispersed_counts_and_weighted_classes_use_glm_std_errors():
    data = TALL.assign(yes=1 * (TALL["event"] == "yes"), times=TALL["bad"] + 3)
    reference_glm = smf.glm(
        "count ~ x1 + x5", data.assign(count=data["bad"] - 1), family=families.Poisson()
    )
    fit = ridge("I(bad - 1) ~ x1 + x5", data, 1, family="poisson").at()
    assert_close(fit.tidy()["std_error"], reference_glm.fit(tol=1e-12).bse, 1e-6)
    reference_glm = smf.glm(
        "yes ~ x1", data, family=families.Binomial(), freq_weights=data["times"]
    )
    fit = ridge("yes ~ x1", data, 1, family="binomial", weights="times").at()
    assert_close(fit.tidy()["std_error"], reference_glm.fit(tol=1e-12).bse, 1e-6)


def test_large_bias_increases_std_error():
    """The bias of logistic regression is (XᵀWX)⁻¹ Xᵀ h (μ − ½), where h is the leverage."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(600, 30))).add_prefix("x")
    y = 1 * (rng.random(600) < special.expit(2 * x["x0"]))
    reference_glm = sm.GLM(y, sm.add_constant(x), families.Binomial()).fit(tol=1e-12)
    bias = reference_glm.cov_params() @ (
        reference_glm.model.exog.T
        @ (reference_glm.get_hat_matrix_diag() * (reference_glm.mu - 0.5))
    )
    is_large = abs(bias) > 0.3 * reference_glm.bse
    assert is_large.index[is_large].tolist() == ["x0"]
    std_errors = ridge("y ~ .", x.assign(y=y), 0.1, family="binomial").at().tidy()["std_error"]
    assert_close(
        std_errors, np.where(is_large, np.hypot(reference_glm.bse, bias), reference_glm.bse), 1e-5
    )
