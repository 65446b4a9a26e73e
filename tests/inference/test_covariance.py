"""Degrees of freedom and covariances, against mgcv, lm and their definitions."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import assert_close, load_reference, load_table, simulate_data

from ridgeformula import ridge


@pytest.mark.parametrize("case_name", load_reference("mgcv"))
def test_df_and_covariances_match_mgcv(case_name):
    case = load_reference("mgcv")[case_name]
    path = ridge(
        case["formula"],
        load_table(case["set"]),
        convention="textbook",
        family=case["family"],
        weights="w" if case["weights"] else None,
        penalty_factor=case["penalty_factor"],
    )
    fit = path.at(7)
    np.testing.assert_allclose(fit.params, case["coef"], rtol=1e-7)
    assert fit.df == pytest.approx(case["df"], rel=1e-7)
    assert_close(fit.leverage, case["leverage"], 1e-7)
    for kind in ("bayes", "sampling"):
        std_errors = np.sqrt(np.diag(case[kind]))
        assert_close(
            fit.cov_params(kind) / std_errors / std_errors[:, None],
            case[kind] / std_errors / std_errors[:, None],
            1e-7,
        )
        assert_close(fit.tidy(kind)["std_error"] / std_errors, np.ones(len(std_errors)), 1e-7)
    for rule in ("gcv", "reml") if case["gcv"] else ():
        assert path.at(rule).lambda_ == pytest.approx(case[rule], rel=1e-3)


@pytest.mark.parametrize("case_name", load_reference("lm"))
def test_unpenalized_fit_matches_lm(case_name):
    case, data = load_reference("lm")[case_name], load_table("tall")
    fit = ridge(case["formula"], data, weights=case["weights"]).at(0)
    coefficient_table, fit_statistics = fit.tidy(), fit.glance().iloc[0]
    columns = ["estimate", "std_error", "statistic", "p_value"]
    np.testing.assert_allclose(coefficient_table[columns], case["table"], rtol=1e-9)
    np.testing.assert_allclose(
        np.transpose([fit.params, fit.bse, fit.tvalues, fit.pvalues]), case["table"], rtol=1e-9
    )
    assert_close(coefficient_table[["conf_low", "conf_high"]], case["conf_int"])
    assert_close(fit.conf_int(), case["conf_int"])
    for interval in ("confidence", "prediction"):
        assert_close(fit.predict(data[:4], interval=interval, alpha=0.1), case[interval])
    for statistic in ("sigma", "r_squared", "aic", "bic"):
        assert fit_statistics[statistic] == pytest.approx(case[statistic], rel=1e-10)
    assert_close(fit.augment()[".hat"][:2], case["hat"])


@pytest.mark.parametrize("shape", [(40, 5), (12, 25)])
@pytest.mark.parametrize("has_duplicate", [False, True])
def test_covariances_match_closed_form(shape, has_duplicate):
    data, row_count, penalty = simulate_data(*shape), shape[0], 3.0
    data["x2"] = data["x1"] if has_duplicate else data["x2"]
    weights, penalty_factors = (
        np.linspace(0.5, 2, row_count),
        np.resize([0, *[1, 2] * 20], shape[1]),
    )
    fit = ridge(
        "y ~ .",
        data,
        penalty,
        weights=weights,
        penalty_factor=penalty_factors,
        convention="textbook",
    ).at()
    x = np.column_stack([np.ones(row_count), data.drop(columns="y")])
    gram = x.T * weights @ x
    inverse = np.linalg.inv(
        gram
        + penalty
        * np.diag([0, *penalty_factors] * np.cov(x.T, aweights=weights, bias=True).diagonal())
    )
    hat_matrix = x @ inverse @ x.T * weights
    variance = (
        weights @ (data["y"] - hat_matrix @ data["y"]) ** 2 / (row_count - hat_matrix.trace())
    )
    assert fit.df == pytest.approx(hat_matrix.trace() - 1)
    assert_close(fit.leverage, hat_matrix.diagonal())
    newdata = simulate_data(*shape, seed=1).drop(columns="y")
    new_design = np.column_stack([np.ones(row_count), newdata])
    for kind, expected in (("bayes", inverse), ("sampling", inverse @ gram @ inverse)):
        assert_close(fit.cov_params(kind), variance * expected)
        assert_close(fit.tidy(kind)["std_error"], np.sqrt(variance * expected.diagonal()))
        intervals = fit.predict(newdata, interval="prediction", kind=kind, weights=weights)
        prediction_std_errors = np.sqrt(
            variance * ((new_design @ expected * new_design).sum(axis=1) + 1 / weights)
        )
        quantile = stats.t.ppf(0.975, row_count - hat_matrix.trace())
        assert_close(intervals["upr"] - intervals["fit"], quantile * prediction_std_errors)


def test_aliased_columns_have_nan_std_errors():
    data = simulate_data(30, 2)
    fit = ridge("y ~ .", data.assign(copy=data["x0"], flat=1.0)).at(0)
    assert fit.bse.isna().tolist() == [False, True, False, True, True]
    assert fit.bse["x1"] == pytest.approx(smf.ols("y ~ x0 + x1", data).fit().bse["x1"])


@pytest.mark.parametrize("seed", range(4))
def test_zero_weight_rows_do_not_change_wide_covariance(seed):
    data = simulate_data(10, 12, seed)
    fit = ridge("y ~ .", data, 1, weights=[1] * 7 + [0] * 3).at()
    assert_close(fit.cov_params(), ridge("y ~ .", data[:7], 1).at().cov_params())


def test_interpolating_fit_has_nan_likelihood():
    statistics = ridge("y ~ .", simulate_data(10, 30)).at(0).glance()
    assert statistics[["sigma", "log_lik", "aic", "bic"]].isna().all(axis=None)
