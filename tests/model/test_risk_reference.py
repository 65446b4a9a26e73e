"""A Cox model's relative risks are centred as those of ``predict.coxph`` are."""

from pathlib import Path

import numpy as np
import pytest
from cox_reference import simulate_survival_data
from numpy.testing import assert_allclose
from scipy import sparse, stats
from support import get_split_indices, load_reference, load_table

from ridgeformula import load, ridge

CASES = load_reference("cox_risks")
Z_95 = stats.norm.ppf(0.975)


@pytest.fixture(scope="module")
def cohort():
    data = load_table("cohort")
    return data.assign(
        year=2016 + data["x1"].round(), sign=np.sign(data["x2"].round()), dose=2 * (data["x3"] > 0)
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_relative_risks_equal_coxph(cohort, case, tmp_path):
    path = ridge(case["formula"], cohort, weights=case["weights"])
    fit = path.at(0)
    for actual in (
        path.predict(cohort, s=[1, 0]).iloc[:, 1],
        path.predict(s=0),
        path.cv(3).predict(cohort, s=0),
        fit.predict(cohort),
        fit.fittedvalues,
        fit.augment()[".fitted"],
        load(fit.save(tmp_path / "fit.json")).predict(cohort),
    ):
        assert_allclose(actual[:8], case["risks"], rtol=1e-6)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_intervals_use_the_standard_errors_of_coxph(cohort, case, tmp_path):
    fit = ridge(case["formula"], cohort, weights=case["weights"]).at(0)
    margins = np.outer(case["std_errors"], [0, -Z_95, Z_95])
    expected = np.array(case["risks"])[:, None] * np.exp(margins)
    for candidate_fit in (fit, load(fit.save(tmp_path / "fit.json", sensitive=True))):
        actual = candidate_fit.predict(cohort[:8], interval="confidence", kind="sampling")
        assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("column_count", [3, 70])
def test_credible_intervals_equal_the_quadratic_form(column_count):
    data = simulate_survival_data(60, column_count).assign(x0=lambda frame: frame["x0"] + 2000)
    fit = ridge("Surv(time, status) ~ .", data).at(0.5)
    x = data[fit.params.index].to_numpy()
    covariance = fit.cov_params(kind="bayes").to_numpy()
    for prediction_type, predictors in (("link", x), ("response", x - x.mean(axis=0))):
        std_errors = np.sqrt(np.einsum("ni,ij,nj->n", predictors, covariance, predictors))
        eta = predictors @ fit.params.to_numpy()
        expected = eta[:, None] + np.outer(std_errors, [0, -Z_95, Z_95])
        actual = fit.predict(data, interval="credible", type=prediction_type)
        assert_allclose(
            actual if prediction_type == "link" else np.log(actual), expected, 1e-6, 1e-6
        )


def test_steep_calendar_year_does_not_overflow(cohort):
    estimators = pytest.importorskip("ridgeformula.sklearn")
    times = np.random.default_rng(0).exponential(np.exp(2016 - cohort["year"]))
    data, formula = cohort.assign(time=times), "Surv(time, status) ~ year"
    fit = ridge(formula, data).at(0)
    assert fit.predict(type="link").min() > np.log(np.finfo(float).max)
    expected = np.exp(fit.params["year"] * (data["year"] - data["year"].mean()))
    assert_allclose(estimators.FormulaRidge(formula, s=0).fit(data).predict(data), expected, 1e-6)
    assert_allclose(fit.predict(data, interval="confidence")["fit"], expected, 1e-6)
    plotted_risks = fit.plot("residuals").lines[-1].get_xdata()
    assert_allclose(np.sort(plotted_risks), np.sort(expected), 1e-6)


@pytest.mark.parametrize("column_count", [3, 70])
def test_held_out_risks_align_the_folds_at_the_mean_row(column_count):
    data = simulate_survival_data(60, column_count).assign(
        x0=lambda frame: frame["x0"] + 1e5, treated=np.arange(60) % 2, shift=np.linspace(0, 1, 60)
    )
    formula = "Surv(time, status) ~ . - shift + offset(shift)"
    cv = ridge(formula, data).cv(3)
    x = data[cv.coef(0.5).index]
    expected = data["shift"] + cv.coef(0.5)["treated"] * data["treated"].mean()
    for train_indices, test_indices in get_split_indices(cv.foldid):
        expected.iloc[test_indices] += (x - x.mean()).iloc[test_indices] @ ridge(
            formula, data.iloc[train_indices]
        ).coef(0.5)
    assert_allclose(np.log(cv.held_out([1, 0.5]).iloc[:, 1]), expected, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_reference_is_zero_for_indicators_and_small_columns(container):
    data, x = simulate_survival_data(60, 1), np.zeros((60, 4))
    x[:5, 0], x[5:9, 1], x[9:30, 2], x[30:40, 2], x[40:, 3] = 3, 7, -1, 1, 1
    x[-1] = 50  # in the row of weight 0
    weights = np.append(np.ones(59), 0)
    columns = {"time": data["time"], "status": data["status"], "x": container(x)}
    fit = ridge("Surv(time, status) ~ x", columns, weights=weights).at(0.5)
    reference = np.array([15 / 59, 0, 0, 0])
    assert_allclose(fit.predict(columns), np.exp((x - reference) @ fit.params))


def test_format_2_file_gives_uncentered_risks(tmp_path):
    fit = load(Path(__file__).parents[1] / "saved" / "v2" / "cox.json")
    predictors = {"x1": [1.0, 2.0], "x2": [3.0, -1.0]}
    expected = np.exp(np.transpose([*predictors.values()]) @ fit.params)
    for candidate_fit in (fit, load(fit.save(tmp_path / "copy.json", sensitive=True))):
        assert_allclose(candidate_fit.predict(predictors), expected)
