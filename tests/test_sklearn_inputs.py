"""How FormulaRidge matches the columns of X, y and the weights."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict, cross_val_score
from statsmodels.duration.hazard_regression import PHReg

from ridgeformula import RidgeError, RidgeWarning
from ridgeformula.sklearn import FormulaRidge


def make_data():
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, 90))
    features = pd.DataFrame({"flag": rng.random(90) < 0.5, "a": a, "b b": b, "c": c})
    return features, (2 * features["flag"] + 0.1 * a + 5 * c + noise).to_numpy()


X, Y = make_data()


def make_survival_response(fields):
    rng = np.random.default_rng(1)
    field_values = {"event": rng.random(90) < 0.8, "time": rng.exponential(np.exp(-X["a"]))}
    return np.rec.fromarrays([field_values[field] for field in fields], names=fields)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ c + `b b` + flag + a"])
@pytest.mark.parametrize(
    "convert_frame",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"a": object}),
        lambda frame: frame.astype({"flag": pd.SparseDtype(bool, False)}),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
    ],
)
def test_coef_follows_column_order_of_x(formula, convert_frame):
    actual, expected = (
        FormulaRidge(formula, 0).fit(convert_frame(X), Y),
        LinearRegression().fit(X, Y),
    )
    assert_allclose(actual.coef_, expected.coef_)
    assert_allclose(actual.intercept_, expected.intercept_)


@pytest.mark.parametrize("formula", ["y ~ c + flag", "y ~ flag + a - 1", "y ~ . - a"])
@pytest.mark.parametrize("coding", ["treatment", "full"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_coef_gives_linear_predictor(formula, coding, family):
    y = {"gaussian": Y, "binomial": Y > 1, "multinomial": np.digitize(Y, [-1, 3])}[family]
    estimator = FormulaRidge(formula, 0.1, family, ridge_options={"coding": coding}).fit(X, y)
    eta = X.to_numpy(float) @ estimator.coef_.T + estimator.intercept_
    if family == "gaussian":
        assert_allclose(eta, estimator.predict(X))
    elif family == "binomial":
        assert_allclose(expit(eta[:, 0]), estimator.predict_proba(X)[:, 1])
    else:
        assert_allclose(softmax(eta, axis=1), estimator.predict_proba(X))


def test_coef_of_sparse_matrix_matches_least_squares():
    matrix = sparse.csr_array(X.to_numpy(float))
    assert_allclose(
        FormulaRidge("y ~ .", 0).fit(matrix, Y).coef_, LinearRegression().fit(X, Y).coef_
    )


@pytest.mark.parametrize("term", ["exp(c)", "a:c", "group", "day", "offset(c)", "factor(flag)"])
def test_coef_is_absent_unless_terms_are_columns(term):
    features = X.assign(group=["p", "q"] * 45, day=pd.date_range("2020-01-01", periods=90))
    estimator = FormulaRidge("y ~ a", 0.1).fit(features, Y)
    estimator.set_params(formula=f"y ~ a + {term}").fit(features, Y)
    assert not hasattr(estimator, "intercept_")
    with pytest.raises(AttributeError, match=r"fit_\.coef\(\)"):
        _ = estimator.coef_


def test_feature_selectors_select_columns_with_largest_effects():
    for selector in (
        SelectFromModel(FormulaRidge("y ~ c + a + flag", 0.01), threshold=1),
        RFE(FormulaRidge("y ~ .", 0.01), n_features_to_select=2),
    ):
        assert selector.fit(X, Y).get_feature_names_out().tolist() == ["flag", "c"]


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ flag + a + y_ + y"])
@pytest.mark.parametrize("y", [Y, np.column_stack([Y, Y**2])])
def test_feature_named_y_stays_a_predictor(formula, y):
    features = X.rename(columns={"c": "y", "b b": "y_"})
    actual, expected = FormulaRidge(formula, 0).fit(features, y), LinearRegression().fit(X, y)
    assert_allclose(actual.coef_, expected.coef_)
    assert_allclose(actual.predict(features), expected.predict(X))


@pytest.mark.parametrize("transform", [np.array, np.negative, np.arcsinh, np.round, np.float32])
def test_response_column_of_x_is_not_a_predictor(transform):
    y = transform(Y).astype(float)
    actual = FormulaRidge("y ~ .", 0).fit(X.assign(y=Y), y).coef_
    assert_allclose(actual, [*LinearRegression().fit(X, y).coef_, 0])


def test_label_encoded_response_column_is_not_a_predictor():
    labels = np.array(["low", "medium", "high"])[np.digitize(Y, [-1, 3])]
    estimator = FormulaRidge("y ~ .", 0.1, "multinomial")
    actual, expected = (
        cross_val_predict(estimator, features, labels, cv=2, method="predict_proba")
        for features in (X.assign(y=labels), X)
    )
    assert_allclose(actual, expected)


def test_classes_that_are_intervals_of_column_y_are_ambiguous():
    with pytest.raises(RidgeError, match="response or a feature"):
        FormulaRidge("y ~ .", 0.1, "binomial").fit(X.assign(y=Y), Y > 0)


def test_replacing_an_unrelated_response_column_warns():
    with pytest.warns(RidgeWarning, match="Column 'a' of X"):
        estimator = FormulaRidge("a ~ .", 0).fit(X, Y)
    expected = LinearRegression().fit(X.drop(columns="a"), Y).coef_
    assert_allclose(estimator.coef_, np.insert(expected, 1, 0))


def test_sample_weight_and_weights_option_are_mutually_exclusive():
    weights = np.linspace(1, 3, 90)
    estimator = FormulaRidge("y ~ .", 0, ridge_options={"weights": "w"})
    with pytest.raises(RidgeError, match="sample_weight and ridge_options"):
        estimator.fit(X.assign(w=weights), Y, sample_weight=weights)
    expected = LinearRegression().fit(X, Y, sample_weight=weights).coef_
    assert_allclose(estimator.fit(X.assign(w=weights), Y).coef_, [*expected, 0])


@pytest.mark.parametrize("y", [Y, np.column_stack([Y, Y**2])])
def test_multiindex_columns_are_supported(y):
    features = X.set_axis(pd.MultiIndex.from_product([["sensor", "y"], ["min", "max"]]), axis=1)
    actual, expected = FormulaRidge("y ~ .", 0).fit(features, y), LinearRegression().fit(X, y)
    assert_allclose(actual.coef_, expected.coef_)
    assert_allclose(actual.predict(features), expected.predict(X))
    assert_allclose(actual.predict(features.to_numpy()), expected.predict(X))


@pytest.mark.parametrize("fields", [["event", "time"], ["time", "event"]])
@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ .", None), ("y ~ .", "cox"), ("Surv(time, event) ~ .", None)]
)
def test_structured_y_fits_cox_model(fields, formula, family):
    y = make_survival_response(fields)
    estimator = FormulaRidge(formula, 0, family).fit(X, y)
    design = X.to_numpy(float)
    expected = PHReg(y["time"], design, y["event"]).fit().params
    assert_allclose(estimator.coef_, expected, atol=1e-6)
    risk_scores = design @ expected
    comparable_mask = (y["time"][:, None] < y["time"]) & y["event"][:, None]
    assert estimator.score(X, y) == pytest.approx(
        (risk_scores[:, None] > risk_scores)[comparable_mask].mean()
    )


def test_structured_y_works_in_cross_validation():
    y = make_survival_response(["event", "time"])
    features = X.assign(time=y["time"], event=y["event"])
    expected = cross_val_score(FormulaRidge("Surv(time, event) ~ .", 0.1), features, cv=2)
    for data in (X, features):
        assert_allclose(cross_val_score(FormulaRidge("y ~ .", 0.1), data, y, cv=2), expected)


@pytest.mark.parametrize(
    ("formula", "features", "fields", "message"),
    [
        ("y ~ .", X.assign(time=1.0), ["event", "time"], "Column 'time' of X differs"),
        ("Surv(days, dead) ~ .", X, ["event", "time"], "Name those fields"),
        ("y ~ .", X, ["time"], "boolean field"),
        ("y ~ .", X[:50], ["event", "time"], "X has 50 rows"),
    ],
)
def test_unusable_structured_y_is_rejected(formula, features, fields, message):
    with pytest.raises(RidgeError, match=message):
        FormulaRidge(formula, 0.1).fit(features, make_survival_response(fields))
