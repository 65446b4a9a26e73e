"""Assessment metrics, compared with scikit-learn and R."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics
from statsmodels.api import families
from support import assert_close, load_reference, load_table

from ridgeformula import RidgeError, ridge

TALL = load_table("tall")
TRAIN, TEST = TALL[:100], TALL[100:]


def test_gaussian_metrics_match_sklearn():
    cv, y, weights = (
        ridge("y ~ x1 + g", TRAIN, weights="w").cv(foldid="fold"),
        TRAIN["y"],
        TRAIN["w"],
    )
    baseline_predictions = [
        np.average(y[TRAIN["fold"] != fold_id], weights=weights[TRAIN["fold"] != fold_id])
        for fold_id in TRAIN["fold"]
    ]

    def compute_metrics(data, predictions):
        metric_funcs = (
            metrics.root_mean_squared_error,
            metrics.mean_absolute_error,
            metrics.r2_score,
        )
        return [
            metric_func(data["y"], predictions, sample_weight=data["w"])
            for metric_func in metric_funcs
        ]

    assert cv.assess().index.tolist() == ["rmse", "mae", "r2"]
    assert_close(
        cv.assess().T,
        [compute_metrics(TRAIN, cv.held_out()), compute_metrics(TRAIN, baseline_predictions)],
    )
    mean_predictions = np.full(50, np.average(y, weights=weights))
    assert_close(
        cv.assess(TEST).T,
        [compute_metrics(TEST, cv.predict(TEST)), compute_metrics(TEST, mean_predictions)],
    )


def test_binomial_metrics_match_sklearn_and_r():
    case = load_reference("assessment")["binomial"]
    fit = ridge("event ~ x1 + x5", TRAIN, 0, family="binomial").at()
    events, probabilities, actual = TEST["event"] == "yes", fit.predict(TEST), fit.assess(TEST)
    expected = {
        "deviance": 2 * metrics.log_loss(events, probabilities),
        "brier": metrics.brier_score_loss(events, probabilities),
        "auc": case["auc"],
        "class": 1 - metrics.accuracy_score(events, probabilities > 0.5),
        "calibration_slope": case["calibration_slope"],
    }
    assert actual["model"].to_dict() == pytest.approx(expected, rel=1e-7)
    event_rates = np.full(50, (TRAIN["event"] == "yes").mean())
    assert actual.loc["deviance", "baseline"] == pytest.approx(
        2 * metrics.log_loss(events, event_rates)
    )


@pytest.mark.parametrize("method", ["cv", "loo"])
def test_held_out_baseline_has_chance_auc(method):
    cv = getattr(ridge("event ~ x1", TALL, family="binomial"), method)()
    actual = cv.assess()
    assert actual.loc["auc", "baseline"] == 0.5
    assert np.isnan(actual.loc["calibration_slope", "baseline"])
    assert actual.loc["auc", "model"] == pytest.approx(
        metrics.roc_auc_score(TALL["event"], cv.held_out())
    )


def test_poisson_metrics_with_offset_match_references():
    fit = ridge("count ~ x1 + offset(log(exposure))", TRAIN, 0.1, family="poisson").at()
    rate, actual = TRAIN["count"].sum() / TRAIN["exposure"].sum(), fit.assess(TEST)
    for column, means in (("model", fit.predict(TEST)), ("baseline", rate * TEST["exposure"])):
        calibration_fit = sm.GLM(
            TEST["count"], sm.add_constant(np.log(means)), families.Poisson()
        ).fit(tol=1e-12)
        expected = {
            "deviance": metrics.mean_poisson_deviance(TEST["count"], means),
            "d2": metrics.d2_tweedie_score(TEST["count"], means, power=1),
            "rmse": metrics.root_mean_squared_error(TEST["count"], means),
            "mae": metrics.mean_absolute_error(TEST["count"], means),
            "calibration_slope": calibration_fit.params.iloc[1],
        }
        assert actual[column].to_dict() == pytest.approx(expected, rel=1e-6)


def test_multi_output_metrics_match_sklearn():
    fit = ridge("class ~ x1", TRAIN, 0.1, family="multinomial").at()
    assert fit.assess(TEST).loc["deviance", "model"] == pytest.approx(
        2 * metrics.log_loss(TEST["class"], fit.predict(TEST))
    )
    fit = ridge("cbind(y, y2) ~ x1", TRAIN, 0.1).at()
    assert fit.assess(TEST).loc[("y2", "r2"), "model"] == pytest.approx(
        metrics.r2_score(TEST["y2"], fit.predict(TEST)["y2"])
    )


def test_undefined_metrics_are_nan_and_empty_data_is_rejected():
    fit = ridge("event ~ x1", TRAIN, 0.1, family="binomial").at()
    actual = fit.assess(TEST[TEST["event"] == "yes"])["model"]
    assert actual.index[actual.isna()].tolist() == ["auc", "calibration_slope"]
    with pytest.raises(RidgeError, match="No rows are left"):
        fit.assess(TEST.assign(x1=np.nan))
    with pytest.raises(RidgeError, match="Give newdata"):
        fit.assess()
