"""Cox regression compared with R's survival and glmnet packages."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, load_reference, load_table

from ridgeformula import RidgeError, ridge
from ridgeformula.families.cox.baseline_hazard import compute_kaplan_meier

CASES = load_reference("cox")
TALL_CASE_NAMES = [case_name for case_name in CASES if "wide" not in case_name]
TIE_METHODS = ["efron", "breslow"]


def fit_reference_case(case_name, lambdas=None, **options):
    case = CASES[case_name]
    options |= {"weights": case["weights"], "penalty_factor": case["penalty_factor"]}
    return ridge(case["formula"], load_table(case["set"]), lambdas, **options)


@pytest.mark.parametrize("ties", TIE_METHODS)
@pytest.mark.parametrize("case_name", CASES)
def test_fit_equals_coxph_with_a_ridge_term(case_name, ties):
    expected = CASES[case_name][ties]
    fit = fit_reference_case(case_name, ties=ties).at(CASES[case_name]["lambda"])
    assert_close(fit.params, expected["coef"], 1e-8)
    assert_close(fit.glance()["log_lik"].item(), expected["loglik"], 1e-9)
    assert_close(fit.glance()["df"].item(), expected["df"], 1e-6)
    assert_close(np.sqrt(np.diag(fit.cov_params(kind="bayes"))), expected["bayes"], 1e-6)


@pytest.mark.parametrize("case_name", CASES)
def test_grid_and_path_equal_glmnet(case_name):
    expected = CASES[case_name]["glmnet"]
    path = fit_reference_case(case_name, nlambda=6, ties="breslow")
    assert_close(path.lambdas, expected["grid"], 1e-8)
    assert_close(path.coef(), expected["coef"], 1e-6)
    deviance_ratios = [path.at(lambda_).rsquared for lambda_ in path.lambdas]
    assert_close(deviance_ratios, expected["explained"], 1e-6)


@pytest.mark.parametrize("measure", ["deviance", "C"])
@pytest.mark.parametrize("case_name", CASES)
def test_curve_equals_cv_glmnet(case_name, measure):
    expected = CASES[case_name]["glmnet"][measure]
    cv = fit_reference_case(case_name, nlambda=6, ties="breslow").cv(
        foldid="fold", measure=measure, extend=False
    )
    assert_close(cv.cvm, expected["cvm"], 1e-6)
    assert_close(cv.cvsd, expected["cvsd"], 1e-6)


@pytest.mark.parametrize("case_name", CASES)
def test_held_out_predictions_equal_glmnet(case_name):
    case = CASES[case_name]
    cv = fit_reference_case(case_name, nlambda=6, ties="breslow").cv(foldid="fold", extend=False)
    # glmnet's held-out predictions exclude the offset.
    offset = load_table(case["set"])["shift"] * ("offset" in case["formula"])
    actual = cv.held_out(cv.lambdas[-1], type="link") - offset
    assert_close(actual[:10], case["glmnet"]["deviance"]["held_out"], 1e-5)


@pytest.mark.parametrize("ties", TIE_METHODS)
@pytest.mark.parametrize("case_name", TALL_CASE_NAMES)
def test_unpenalized_fit_equals_coxph(case_name, ties):
    expected = CASES[case_name][ties]
    fit = fit_reference_case(case_name, ties=ties).at(0)
    assert_close(fit.params, expected["unpenalized"], 1e-8)
    assert_close(fit.bse, expected["errors"], 1e-8)
    std_errors = fit.tidy()["std_error"].to_numpy()
    if CASES[case_name]["weights"]:
        inflation_factor = std_errors[0] / expected["robust_errors"][0]
        assert_close(std_errors / inflation_factor, expected["robust_errors"])
        assert f"widened by {inflation_factor - 1:.1%} for" in " ".join(str(fit.summary()).split())
    else:
        assert_close(std_errors, expected["errors"])
    assert_close(fit.glance()[["aic", "bic"]].iloc[0], [expected["aic"], expected["bic"]])


@pytest.mark.parametrize("ties", TIE_METHODS)
@pytest.mark.parametrize("case_name", TALL_CASE_NAMES)
def test_curves_residuals_and_concordance_equal_r_survival(case_name, ties):
    case, data = CASES[case_name], load_table("cohort")
    fit = fit_reference_case(case_name, ties=ties).at(case["lambda"])
    assert_close(fit.survival(data[:5], case["times"]), case[ties]["survival"], 1e-7)
    assert_close(fit.resid[:20], case[ties]["martingale"], 1e-7)
    assert_close(fit.score(data, measure="C"), case[ties]["concordance"])
    plotted_residuals = fit.plot("residuals").lines[-1].get_ydata()[:20]
    sqrt_weights = np.sqrt(data["w"][:20]) if case["weights"] else 1
    assert_close(plotted_residuals / sqrt_weights, case[ties]["deviance_residuals"], 1e-6)


@pytest.mark.parametrize("case_name", ["plain", "weights", "everything"])
def test_kaplan_meier_equals_survfit(case_name):
    expected = CASES[case_name]["efron"]["kaplan_meier"]
    model_data = fit_reference_case(case_name)._fitted_model.data_source.model_data
    times, probabilities, log_std_errors = compute_kaplan_meier(model_data.y, model_data.weights)
    assert_close(times, expected["time"])
    assert_close(probabilities, expected["surv"])
    assert_close((probabilities[:-1] * log_std_errors[:-1]), expected["std.err"][:-1])


# The formula


def fit_cohort(formula, data=None, lambda_=0.1, **options):
    data = load_table("cohort") if data is None else data
    return ridge(formula, data, lambda_, **options).at(lambda_)


@pytest.mark.parametrize(
    "response",
    [
        "Surv(month, status + 1)",
        "Surv(month, status == 1)",
        "Surv(event = status, time = month)",
        "survival::Surv(month, alive == FALSE)",
        "Surv(0 * month, month, status)",
        "Surv(span, status)",
        "Surv(first_day, first_day + month, status)",
        "Surv((month + shift) - shift, status)",  # Its tied times differ by rounding error.
    ],
)
def test_equivalent_surv_expressions_give_the_same_fit(response):
    data = load_table("cohort")
    data = data.assign(
        alive=(data["status"] == 0).astype("boolean"),
        span=pd.to_timedelta(data["month"], unit="D"),
        first_day=pd.Timestamp("2020-01-01"),
    )
    expected = CASES["ties"]["efron"]["coef"]
    assert_close(
        fit_cohort(f"{response} ~ x1 + x2 + x3 + x4 + g", data, 0.3).params, expected, 1e-8
    )


def test_surv_without_status_has_no_censoring():
    expected = fit_cohort("Surv(time, time > 0) ~ x1").params
    assert_close(fit_cohort("Surv(time) ~ x1").params, expected)


def test_new_data_uses_the_training_status_coding():
    data = load_table("cohort").assign(status=lambda frame: frame["status"] + 1)
    fit = fit_cohort("Surv(time, status) ~ x1", data)
    with pytest.raises(RidgeError, match="needs an event"):
        fit.score(data[data["status"] == 1], measure="C")


def test_dot_excludes_strata_and_factors_retain_contrasts():
    data = load_table("cohort")[["x1", "x2", "x3", "x4", "g", "site", "month", "status"]]
    fit = fit_cohort("Surv(month, status) ~ . + strata(site) - 1", data, 0.3)
    assert [*fit.params.index] == ["x1", "x2", "x3", "x4", "gq", "gr"]
    assert_close(fit.params, CASES["strata"]["efron"]["coef"], 1e-8)


def test_multiple_strata_are_crossed():
    data = load_table("cohort").assign(both=lambda frame: frame["g"] + frame["site"])
    expected = fit_cohort("Surv(month, status) ~ x1 + strata(both)", data)
    for strata_terms in ("strata(g, site)", "strata(g) + strata(site)"):
        fit = fit_cohort(f"Surv(month, status) ~ x1 + {strata_terms}", data)
        assert_close(fit.survival(data[:9], [2, 4]), expected.survival(data[:9], [2, 4]))


def test_strata_interaction_equals_per_stratum_fits():
    data = load_table("cohort")
    fit = fit_cohort("Surv(month, status) ~ g * strata(site)", lambda_=0)
    assert len(fit.params) == 6
    stratum_fit = fit_cohort("Surv(month, status) ~ g", data[data["site"] == "a"], 0)
    assert_close(fit.params[:2], stratum_fit.params, 1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "message_pattern"),
    [
        ("Surv(time, 0 * status) ~ x1", {}, "has no events"),
        (
            "Surv(time, status) ~ x1",
            {"weights": 1 - load_table("cohort")["status"]},
            "has no events",
        ),
        ("Surv(time, status) ~ x1 + strata(x2, x3)", {}, "nothing to compare"),
        ("Surv(month, entry, status) ~ x1", {}, "stop must be after its start"),
        ("Surv(month, month, status) ~ x1", {}, "stop must be after its start"),
        ("Surv(time, fold - 1) ~ x1", {}, "status must be 0/1, 1/2 or logical, but has 0, 1, 2, 3"),
        ("Surv(time, g) ~ x1", {}, "status has the levels 'p'"),
        ("Surv(g, status) ~ x1", {}, "expected numbers"),
        ("Surv(time / status, status) ~ x1", {}, "is infinite"),
        ('Surv(time, status, type = "left") ~ x1', {}, "only right-censored"),
        ("Surv(time, status) ~ strata(g)", {}, "no predictor"),
        ("time ~ x1", {"family": "cox"}, r"needs Surv\(time, status\)"),
        ("Surv(time, status) ~ x1", {"family": "gaussian"}, "needs the cox family"),
        ("Surv(time, status) ~ x1", {"ties": "exact"}, "ties must be"),
        ("time ~ x1", {"ties": "breslow"}, "ties is for Cox"),
        ("time ~ x1 + strata(g)", {}, r"strata\(\) is for Cox"),
        ("Surv(time, status) ~ x1 + cluster(g)", {}, "no function cluster"),
    ],
)
def test_invalid_input_error_names_the_cause(formula, options, message_pattern):
    with pytest.raises(RidgeError, match=message_pattern):
        ridge(formula, load_table("cohort"), **options)


@pytest.mark.parametrize(
    ("operation", "message_pattern"),
    [
        (lambda path: path.loo(), r"loo\(\) needs a per-row loss"),
        (lambda path: path.at("gcv"), "needs the Gaussian family"),
        (lambda path: path.cv(measure="mse"), "Cox regression does not"),
        (lambda path: path.at(1).leverage, "hat matrix"),
        (lambda path: path.cv().plot("calibration"), "risk_groups"),
        (lambda path: path.at(1).plot("survival"), "newdata"),
        (lambda path: path.at(1).survival(load_table("cohort"), "soon"), "finite times"),
    ],
)
def test_unsupported_operations_raise(operation, message_pattern):
    with pytest.raises(RidgeError, match=message_pattern):
        operation(fit_reference_case("plain"))


def test_dask_frame_is_rejected():
    frame = pytest.importorskip("dask.dataframe").from_pandas(load_table("cohort"), npartitions=2)
    with pytest.raises(RidgeError, match="Dask frame"):
        ridge("Surv(time, status) ~ x1", frame)


def test_other_families_have_no_survival_or_concordance():
    path = ridge("time ~ x1", load_table("cohort"))
    for operation in (
        lambda: path.at(1).survival(load_table("cohort"), 1),
        lambda: path.cv(measure="C"),
    ):
        with pytest.raises(RidgeError, match="Cox regression"):
            operation()


@pytest.mark.parametrize("formula_rhs", ["one", "I(site == 'a') + strata(site)"])
def test_weighted_fit_with_constant_columns_has_nan_std_errors(formula_rhs):
    data = load_table("cohort").assign(one=1.0)
    fit = ridge(f"Surv(time, status) ~ {formula_rhs}", data, 1, weights="w").at()
    assert fit.tidy()["std_error"].isna().all()
