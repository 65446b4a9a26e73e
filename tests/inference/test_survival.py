"""Outputs of a Cox fit: predictions, curves, assessment, effects, files and the report."""

import numpy as np
import pandas as pd
import pytest
from cox_reference import (
    compute_added_deviance,
    compute_reference_concordance,
    compute_reference_loglik,
    extract_survival_response,
    simulate_survival_data,
)
from support import assert_close, get_split_indices

from ridgeformula import RidgeError, compare, load, ridge

FORMULA = "Surv(time, status) ~ x0 + x1 + x2 + strata(site)"


@pytest.fixture(scope="module")
def data():
    return simulate_survival_data(150, 3).assign(site=np.arange(150) % 2)


@pytest.fixture(scope="module")
def cv(data):
    return ridge(FORMULA, data).cv(5)


def test_predictions_have_no_intercept_and_need_no_stratum(data, cv):
    x = data[["x0", "x1", "x2"]]
    assert_close(cv.predict(x, type="link"), x @ cv.coef())
    assert_close(cv.predict(data), np.exp((x - x.mean()) @ cv.coef()))
    assert_close(cv.predict(data, type="terms"), (x - x.mean()) * cv.coef())
    assert_close(cv.at().tidy(exponentiate=True)["estimate"], np.exp(cv.coef()))
    assert_close(cv.importance().sort_index(), abs(cv.coef()) * x.std(ddof=0))
    assert [*cv.at().augment()][-2:] == [".fitted", ".resid"]


def test_unseen_stratum_follows_unseen_policy(data, cv):
    newdata = data[:3].assign(site=[0, 7, 1])
    for method in (cv.predict, cv.survival, cv.score):
        with pytest.raises(RidgeError, match=r"strata\(site\) has levels .* not seen: '7'"):
            method(newdata)
    with pytest.raises(RidgeError, match="no baseline hazard"):
        cv.survival(newdata, 10, unseen="average")
    with pytest.raises(RidgeError, match="newdata needs 'site'"):
        cv.survival(newdata.drop(columns="site"), 10)
    assert cv.survival(newdata, 10, unseen="nan")[10].isna().tolist() == [False, True, False]
    assert cv.predict(newdata, unseen="average").equals(cv.predict(data[:3]))
    relabeled_data = data.assign(site=data["site"] + 5)
    assert_close(cv.score(relabeled_data, unseen="average"), cv.score(data))


def test_survival_is_evaluated_at_arbitrary_times(data, cv):
    survival_table = cv.survival(data[:4])
    assert [*survival_table] == sorted(set(data["time"][data["status"] == 1]))
    actual = cv.survival(data[:4], [1e9, 0, survival_table.columns[3] + 0.5])
    assert_close(
        actual, np.column_stack([survival_table.iloc[:, -1], np.ones(4), survival_table.iloc[:, 3]])
    )
    assert_close(cv.survival(data[:4], pd.Timedelta(days=9)), cv.survival(data[:4], 9))


def test_assessment_of_new_data_matches_reference(data, cv):
    newdata, unit_weights = simulate_survival_data(400, 3)[200:].assign(site=0), np.ones(200)
    eta, y = cv.predict(newdata, type="link").to_numpy(), extract_survival_response(newdata)
    actual = cv.assess(newdata)
    assert_close(actual.loc["C"], [compute_reference_concordance(y, unit_weights, eta), 0.5])
    deviance_reduction = (
        2
        * (
            compute_reference_loglik(y, unit_weights, eta)
            - compute_reference_loglik(y, unit_weights, 0 * eta)
        )
        / 200
    )
    assert_close(
        actual.loc["deviance", "baseline"] - actual.loc["deviance", "model"], deviance_reduction
    )
    slope = ridge("Surv(time, status) ~ eta", newdata.assign(eta=eta)).at(0).params["eta"]
    assert_close(actual.loc["calibration_slope", "model"], slope, 1e-7)


@pytest.mark.parametrize("column_count", [3, 70])
def test_held_out_assessment_puts_the_folds_on_one_scale(column_count):
    data = simulate_survival_data(60, column_count).assign(x0=lambda frame: frame["x0"] + 100)
    cv, eta = ridge("Surv(time, status) ~ .", data).cv(3), np.empty(60)
    for train_indices, test_indices in get_split_indices(cv.foldid):
        fit = ridge("Surv(time, status) ~ .", data.iloc[train_indices]).at(cv.lambda_min)
        all_eta = fit.predict(data, type="link").to_numpy()
        assert_close(cv.held_out(type="link").iloc[test_indices], all_eta[test_indices], 1e-5)
        eta[test_indices] = all_eta[test_indices] - all_eta.mean()
    assert_close(
        cv.assess().loc["C"],
        [compute_reference_concordance(extract_survival_response(data), np.ones(60), eta), 0.5],
    )


def test_compare_pairs_the_folds(data, cv):
    reduced_formula = "Surv(time, status) ~ x1 + strata(site)"
    reduced_cv = ridge(reduced_formula, data).cv(5)
    actual = compare({"all": cv, "less": reduced_cv})
    assert_close(actual.loc["less", "difference"], reduced_cv.cvm.min() - cv.cvm.min())
    differences = [
        compute_added_deviance(reduced_formula, data, reduced_cv.lambda_min, *split)
        - compute_added_deviance(FORMULA, data, cv.lambda_min, *split)
        for split in get_split_indices(cv.foldid)
    ]
    assert_close(actual.loc["less", "std_error"], np.std(differences, ddof=1) / np.sqrt(5), 1e-4)
    with pytest.raises(RidgeError, match="deviance"):
        compare({"efron": cv, "breslow": ridge(FORMULA, data, ties="breslow").cv(5)})


def test_effects_are_hazard_ratios_to_the_reference_row(data, cv):
    fit = cv.at()
    effect, reference_values = (
        fit.effect("x0", interval="credible"),
        fit.effect("x1").attrs["held_at"],
    )
    distances = effect["x0"] - reference_values["x0"]
    assert_close(np.log(effect["fit"]), fit.params["x0"] * distances)
    assert_close(
        np.log(effect["upr"] / effect["fit"]), 1.959964 * fit.bse["x0"] * abs(distances), 1e-6
    )


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_information_criteria_are_minimized(data, rule):
    path = ridge(FORMULA, data)
    best_fit = path.at(rule)
    neighbor_criteria = [
        path.at(best_fit.lambda_ * factor).glance()[rule].item() for factor in (0.8, 1.25)
    ]
    assert best_fit.glance()[rule].item() < min(neighbor_criteria)


def test_one_column_has_no_variance_inflation(data):
    assert_close(ridge("Surv(time, status) ~ x0 + strata(site)", data).at(0).vif(), [1])


def test_too_few_events_give_no_intervals():
    fit = ridge("Surv(time, status) ~ .", simulate_survival_data(40, 12)).at(1)
    assert fit.pvalues.isna().all()
    assert "events are too few for 12 coefficients" in str(fit.summary())


def test_only_a_sensitive_file_holds_event_times(data, tmp_path):
    fit = ridge(FORMULA, data, ties="breslow").at(0.1)
    default_fit = load(fit.save(tmp_path / "plain.json"))
    assert default_fit.predict(data).equals(fit.predict(data))
    assert default_fit.assess(data).equals(fit.assess(data))
    assert default_fit.effect("x0").equals(fit.effect("x0"))
    assert str(default_fit.summary()) == str(fit.summary())
    assert '"hazard": null' in (tmp_path / "plain.json").read_text()
    with pytest.raises(RidgeError, match="sensitive=True"):
        default_fit.survival(data, 10)
    sensitive_fit = load(fit.save(tmp_path / "whole.json", sensitive=True))
    assert sensitive_fit.survival(data).equals(fit.survival(data))


def test_survival_plot_draws_one_curve_per_row(data, cv):
    for ax in (cv.at().plot("survival", data[:2]), cv.plot("survival", data[:2])):
        times, probabilities = ax.lines[1].get_data()
        assert_close(probabilities, cv.survival(data[1:2], times).iloc[0])
        assert times[-1] == data["time"][data["site"] == 1].max()


def test_risk_groups_are_in_order(cv):
    lines = cv.plot("risk_groups").lines
    assert [line.get_label() for line in lines] == ["Low", "Middle", "High"]
    low_risk_survival, middle_risk_survival, high_risk_survival = (
        np.interp(20, *line.get_data()) for line in lines
    )
    assert low_risk_survival > middle_risk_survival > high_risk_survival


def test_report_contains_survival_sections(data, cv, tmp_path):
    html = cv.report(tmp_path / "cox.html", labels={"status": "death"}, test=data).read_text(
        "utf-8"
    )
    for phrase in (
        "time to death",
        f"{data['status'].sum()} events",
        "Concordance",
        "Hazard ratio",
    ):
        assert phrase in html
    unvalidated_html = (
        ridge(FORMULA, data).at(0.1).report(tmp_path / "alone.html").read_text("utf-8")
    )
    assert "not known" in unvalidated_html


def test_sklearn_cross_val_score_equals_concordance(data):
    model_selection = pytest.importorskip("sklearn.model_selection")
    from ridgeformula.sklearn import FormulaRidge

    splits = get_split_indices(np.arange(150) % 3)
    scores = model_selection.cross_val_score(FormulaRidge(FORMULA, s=0.1), data, cv=splits)
    for score, (train_indices, test_indices) in zip(scores, splits, strict=True):
        risks = (
            ridge(FORMULA, data.iloc[train_indices])
            .predict(data.iloc[test_indices], 0.1)
            .to_numpy()
        )
        assert_close(
            score,
            compute_reference_concordance(
                extract_survival_response(data.iloc[test_indices]), np.ones(50), risks
            ),
        )
    with pytest.raises(RidgeError, match="Leave y out"):
        FormulaRidge(FORMULA).fit(data, data["time"])


def test_std_errors_have_small_sample_correction():
    data = simulate_survival_data(70, 6, signal_strength=0.3)
    fit, event_count = ridge("Surv(time, status) ~ .", data).at(0), data["status"].sum()
    assert_close(fit.tidy()["std_error"], fit.bse * np.sqrt(event_count / (event_count - 6)))


def test_bias_adjustment_restores_coverage_of_strong_effect():
    rng, is_covered = np.random.default_rng(0), []
    x = pd.DataFrame(rng.normal(size=(300, 40))).add_prefix("x")
    for _ in range(60):
        data = x.assign(time=rng.exponential(np.exp(-2 * x["x0"])))
        fit = ridge("Surv(time) ~ .", data, 0).at()
        intervals = [fit.conf_int(kind=kind).loc["x0"] for kind in ("unpenalized", "sampling")]
        is_covered.append([conf_low < 2 < conf_high for conf_low, conf_high in intervals])
    adjusted_coverage, wald_coverage = np.mean(is_covered, axis=0)
    assert wald_coverage < 0.8 and adjusted_coverage > 0.9


def test_report_distinguishes_mean_and_added_deviance(cv, tmp_path):
    cv.report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "Mean deviance" in text and "added partial likelihood deviance" in text
    assert "The mean deviance compares the rows scored only with each other" in text
