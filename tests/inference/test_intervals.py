"""Intervals for predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import assert_close, load_reference, load_table, simulate_data

from ridgeformula import RidgeError, ridge

TALL = load_table("tall")


def test_confidence_intervals_match_ols_and_contain_the_prediction():
    cv = ridge("y ~ x1 + g", TALL).cv()
    conf_low, conf_high = smf.ols("y ~ x1 + g", TALL).fit().get_prediction(TALL).conf_int().T
    intervals, predictions = cv.predict(TALL, 50.0, interval="confidence"), cv.predict(TALL, 50.0)
    assert_close(
        intervals,
        np.transpose(
            [predictions, np.minimum(conf_low, predictions), np.maximum(conf_high, predictions)]
        ),
    )


def test_credible_intervals_match_mgcv():
    case = load_reference("mgcv")["poisson"]
    options = {"convention": "textbook", "penalty_factor": case["penalty_factor"]}
    path = ridge(case["formula"], TALL, family="poisson", **options)
    x = sm.add_constant(path.model_matrix()).to_numpy()
    eta, std_errors = x @ case["coef"], np.sqrt(np.diag(x @ case["bayes"] @ x.T))
    expected = np.exp(eta[:, None] + np.outer(std_errors, [0, -1, 1]) * stats.norm.ppf(0.95))
    assert_close(path.at(7).predict(interval="credible", alpha=0.1), expected, 1e-7)
    assert_close(path.at(7).predict(interval="confidence", kind="bayes", alpha=0.1), expected, 1e-7)


@pytest.mark.parametrize(
    ("data", "family", "reason"),
    [
        (simulate_data(10, 30), None, "more rows than"),
        ({"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]}, "binomial", "separated"),
    ],
)
def test_only_credible_intervals_exist_without_unpenalized_fit(data, family, reason):
    fit = ridge("y ~ .", data, family=family).at(1)
    with pytest.raises(RidgeError, match=f'{reason}.*write interval="credible"'):
        fit.predict(interval="confidence")
    with pytest.raises(RidgeError, match=f'{reason}.*write kind="bayes"'):
        fit.predict(interval="confidence", kind="unpenalized")
    assert fit.predict(interval="credible").equals(fit.predict(interval="confidence", kind="bayes"))


@pytest.mark.parametrize(
    ("formula", "coding"), [("y ~ g", "full"), ("y ~ g", "treatment"), ("y ~ x + g:x", "pooled")]
)
def test_unseen_level_interval_has_nominal_coverage(formula, coding):
    rng, level_codes = np.random.default_rng(1), np.repeat(np.arange(500), 8)
    x = rng.normal(size=4000) if "x" in formula else np.ones(4000)
    y = rng.normal(0, 2, 500)[level_codes] * x + rng.normal(size=4000)
    data = pd.DataFrame({"g": pd.Categorical(level_codes), "x": x, "y": y})
    fit = ridge(formula, data[:1600], coding=coding).at("reml")
    intervals = fit.predict(data[1596:], interval="prediction", unseen="average")
    assert data["y"][1596:].between(intervals["lwr"], intervals["upr"]).mean() == pytest.approx(
        0.95, abs=0.03
    )
    assert_close(intervals[:4], fit.predict(data[1596:1600], interval="prediction"))
