"""A selection rule that is undefined raises an error with the cause."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from statsmodels.api import families
from support import load_table, simulate_data

from ridgeformula import RidgeError, ridge


@pytest.mark.parametrize("rule", ["aic", "bic"])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_separable_classes_raise(rule, family):
    data = simulate_data(60, 5)
    data["y"] = (data["x0"] + data["x1"] > 0) * 1
    with pytest.raises(RidgeError, match="separate the classes"):
        ridge("y ~ .", data, family=family).at(rule)


def test_separable_breast_cancer_data_raises():
    with pytest.raises(RidgeError, match="separate the classes"):
        ridge("target ~ .", load_breast_cancer(as_frame=True).frame, family="binomial").at("aic")


def test_aic_has_minimum_with_a_level_without_events():
    data = load_table("tall")
    data["yes"] = (data["event"] == "yes") & (data["g"] != "q")
    path = ridge("yes ~ x1 + x2 + g", data, family="binomial")
    best_lambda = path.at("aic").lambda_
    aic_values = [
        path.at(best_lambda * multiplier).glance().loc[0, "aic"]
        for multiplier in (1, 1e-6, 0.9, 1.1, 100)
    ]
    assert np.argmin(aic_values) == 0


@pytest.mark.parametrize(
    "family",
    [
        "quasipoisson",
        *(families.Tweedie(var_power=power) for power in (0, 1, 2.5, 3)),
        families.Tweedie(var_power=1.5, eql=True),
    ],
)
def test_a_quasi_likelihood_has_no_aic(family):
    path = ridge("amount ~ x1", load_table("tall"), family=family)
    with pytest.raises(RidgeError, match="only a quasi-likelihood"):
        path.at("aic")
    assert path.at(0.1).glance()[["log_lik", "aic", "bic"]].isna().all(axis=None)
