"""FormulaRidge, against scikit-learn's conventions."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import assert_close, load_table

from ridgeformula import RidgeError, ridge
from ridgeformula.sklearn import FormulaRidge

TALL_DATA = load_table("tall")


def test_nested_cross_validation_matches_explicit_loop():
    data, outer_cv = load_table("tall"), KFold(3)
    estimator = clone(FormulaRidge("y ~ x1 * g", s="lambda.1se", cv_options={"nfolds": 4}))
    actual = cross_val_score(
        estimator, data.drop(columns="y"), data["y"], cv=outer_cv, scoring="neg_mean_squared_error"
    )
    expected = [
        ridge("y ~ x1 * g", data.iloc[train_indices])
        .cv(4)
        .score(data.iloc[test_indices], "lambda.1se")
        for train_indices, test_indices in outer_cv.split(data)
    ]
    assert_close(-actual, expected)


@pytest.mark.parametrize(("left_side", "family"), [("event", "binomial"), ("class", "multinomial")])
def test_classifier_scores_match_fit_scores(left_side, family):
    data = load_table("tall")
    data[left_side] = (
        data[left_side]
        .astype("category")
        .cat.reorder_categories(sorted(set(data[left_side]))[::-1])
    )
    estimator = FormulaRidge(f"{left_side} ~ x1 + x2", 0.1, family).fit(data)
    assert is_classifier(estimator)
    assert 2 * log_loss(
        data[left_side].astype(str), estimator.predict_proba(data)
    ) == pytest.approx(estimator.fit_.score(data))
    assert 1 - estimator.score(data, data[left_side]) == pytest.approx(
        estimator.fit_.score(data, measure="class")
    )


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_estimator_accepts_scikit_learn_target_formats():
    data = load_table("tall")
    x, signed_labels = (
        data[["x1", "x2"]].mask(data["x1"] > 4),
        np.where(data["event"] == "yes", 1, -1),
    )
    estimator = FormulaRidge("y ~ .", 0.1, "binomial").fit(x, signed_labels[:, None])
    expected = ridge("event ~ x1 + x2", x.assign(event=data["event"]), 0.1, family="binomial").at()
    assert 1 - estimator.score(x, signed_labels) == pytest.approx(
        expected.score(x.assign(event=data["event"]), measure="class")
    )
    assert np.isnan(estimator.predict(x)).tolist() == x["x1"].isna().tolist()
    assert list(x) == ["x1", "x2"]
    log_estimator = FormulaRidge("log(amount) ~ x1", 0).fit(data, np.log(data["amount"]))
    assert log_estimator.score(data, np.log(data["amount"])) == pytest.approx(
        log_estimator.fit_.rsquared
    )
    with pytest.raises(RidgeError, match="y must equal the left side"):
        log_estimator.fit(data, data["amount"])


# These inputs raise correctly, but the messages do not match scikit-learn's patterns.
MESSAGE_MISMATCH_CHECKS = dict.fromkeys(
    [
        "check_all_zero_sample_weights_error",
        "check_classifier_not_supporting_multiclass",
        "check_classifiers_one_label",
        "check_classifiers_one_label_sample_weights",
        "check_fit2d_1sample",
    ],
    "the error message differs",
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_estimator_passes_check_estimator(family):
    estimator = FormulaRidge("y ~ .", 0.01, family)
    expected_failures = dict(MESSAGE_MISMATCH_CHECKS)
    if family == "binomial" and sklearn.__version__.startswith("1.6"):
        for storage in ("dense", "sparse"):
            check_name = f"check_sample_weight_equivalence_on_{storage}_data"
            expected_failures[check_name] = "the check's two fits receive different labels"
    check_results = check_estimator(
        estimator, expected_failed_checks=expected_failures, on_fail=None
    )
    assert not {
        check_result["check_name"]: check_result["exception"]
        for check_result in check_results
        if check_result["status"] == "failed"
    }


def test_coefficients_match_scikit_learn():
    from sklearn.linear_model import LogisticRegression, Ridge

    x = TALL_DATA[["x1", "x2"]]
    options = {"convention": "textbook", "standardize": False}
    reversed_classes = pd.Categorical(TALL_DATA["event"], ["yes", "no"])
    for y, family, reference_estimator in (
        (TALL_DATA["y"], "gaussian", Ridge(3)),
        (TALL_DATA[["y", "y2"]], "gaussian", Ridge(3)),
        (pd.Series(reversed_classes), "binomial", LogisticRegression(C=1 / 3, tol=1e-10)),
        (TALL_DATA["class"], "multinomial", LogisticRegression(C=1 / 3, tol=1e-10)),
    ):
        estimator = FormulaRidge("y ~ .", 3, family, ridge_options=options).fit(x, y)
        reference_estimator.fit(x, y)
        assert_close(estimator.coef_, reference_estimator.coef_, 1e-4)
        assert_close(estimator.intercept_, reference_estimator.intercept_, 1e-4)
        assert (
            estimator.feature_names_in_.tolist() == ["x1", "x2"] and estimator.n_features_in_ == 2
        )
        assert estimator.predict(x).flags.writeable


def test_y_is_used_or_checked_when_the_left_side_is_an_expression():
    above_threshold_mask = TALL_DATA["y"] > 5
    estimator = FormulaRidge("I(y > 5) ~ x1", 0.1, "binomial")
    with pytest.raises(RidgeError, match="y must equal the left side"):
        estimator.fit(TALL_DATA, ~above_threshold_mask)
    expected = estimator.fit(TALL_DATA, above_threshold_mask).predict(TALL_DATA)
    assert (
        estimator.fit(TALL_DATA[["x1"]], ~above_threshold_mask).predict(TALL_DATA) != expected
    ).all()


def test_omitted_y_is_computed_from_formula():
    estimator = FormulaRidge("log(amount) ~ x1", 0.1)
    assert_close(
        cross_val_score(estimator, TALL_DATA, error_score="raise"),
        cross_val_score(estimator, TALL_DATA, np.log(TALL_DATA["amount"])),
    )


def test_estimator_accepts_pipeline_arrays_and_sparse_matrices():
    x = TALL_DATA[["x1", "x2"]]
    pipeline = make_pipeline(StandardScaler(), FormulaRidge("y ~ .", 0.1)).fit(x, TALL_DATA["y"])
    expected = ridge("y ~ x1 + x2", TALL_DATA).predict(s=0.1)
    assert_close(pipeline.predict(x), expected)
    matrix = sparse.csr_array(x.to_numpy())
    assert_close(FormulaRidge("y ~ .", 0.1).fit(matrix, TALL_DATA["y"]).predict(matrix), expected)
