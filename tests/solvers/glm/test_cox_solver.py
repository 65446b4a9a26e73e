"""Cox fits and their cross-validation on edge cases, compared with the definitions."""

import numpy as np
import pandas as pd
import pytest
from cox_reference import (
    compute_added_deviance,
    compute_numerical_gradient,
    compute_reference_concordance,
    compute_reference_loglik,
    extract_survival_response,
    simulate_survival_data,
)
from scipy import sparse
from support import assert_close, get_split_indices

from ridgeformula import RidgeError, ridge
from ridgeformula.solvers.config import SolverConfig

FORMULA = "Surv(time, status) ~ ."
STRATIFIED_FORMULA = "Surv(time, status) ~ . + strata(site)"


def assert_optimal(fit, x, data, tolerance=1e-6):
    """Assert that the score equals the penalty gradient along three random directions."""
    x, slopes, row_count = np.asarray(x, dtype=float), fit.params.to_numpy(), len(data)
    directions = np.random.default_rng(0).normal(size=(3, len(slopes))) / x.std(axis=0)

    def compute_loglik(steps):
        return compute_reference_loglik(
            extract_survival_response(data), np.ones(row_count), x @ (slopes + steps @ directions)
        )

    penalty_gradient = directions @ (fit.lambda_ * row_count * x.var(axis=0) * slopes)
    np.testing.assert_allclose(
        compute_numerical_gradient(compute_loglik, np.zeros(3)),
        penalty_gradient,
        atol=tolerance * row_count,
    )


@pytest.mark.parametrize(("row_count", "column_count"), [(60, 3), (30, 29), (25, 80), (1500, 40)])
def test_fits_are_optimal(row_count, column_count):
    data = simulate_survival_data(row_count, column_count)
    for lambda_ in (1.0, 1e-3):
        assert_optimal(ridge(FORMULA, data).at(lambda_), data.iloc[:, :column_count], data)


def test_large_factor_and_sparse_matrix_fits_are_optimal():
    data = simulate_survival_data(300, 2).assign(site=np.arange(300) % 2)
    level_codes = np.random.default_rng(0).permutation(300) % 100
    x = np.column_stack([data[["x0", "x1"]], np.eye(100)[level_codes, 1:]])
    assert_optimal(
        ridge(STRATIFIED_FORMULA, data.assign(g=pd.Categorical(level_codes))).at(0.05), x, data
    )
    columns = {**data, "X": sparse.csr_array(x[:, 2:])}
    assert_optimal(ridge(STRATIFIED_FORMULA, columns).cv().at(0.05), x, data)


@pytest.mark.parametrize("column_count", [3, 70])
def test_a_large_linear_predictor_does_not_overflow(column_count):
    data = simulate_survival_data(60, column_count).assign(site=np.arange(60) % 2)
    expected = ridge(STRATIFIED_FORMULA, data).cv()
    shifted_data = data.assign(x0=data["x0"] + 1e6, shift=900.0 + 2000 * data["site"])
    actual = ridge(f"{STRATIFIED_FORMULA} - shift + offset(shift)", shifted_data).cv()
    assert_close(actual.cvm, expected.cvm, 1e-6)
    assert_close(actual.coef(), expected.coef(), 1e-6)
    assert_close(actual.survival(shifted_data, [10, 40]), expected.survival(data, [10, 40]), 1e-6)
    with pytest.raises(RidgeError, match='type="link"'):
        actual.predict(shifted_data.assign(shift=1e7))


def test_perfectly_predicted_outlier_does_not_change_coefficients():
    data = simulate_survival_data(80, 1, signal_strength=2)
    expected = ridge(FORMULA, data).at(0).params
    outlier = pd.DataFrame({"x0": 5000 * np.sign(expected.to_numpy()), "time": 0.5, "status": 1})
    assert_close(ridge(FORMULA, pd.concat([data, outlier])).at(0).params, expected, 1e-7)


def test_monotone_likelihood_has_no_unpenalized_fit():
    data = simulate_survival_data(50, 1).assign(time=np.arange(1, 51), order=np.arange(50.0))
    path = ridge(FORMULA, data)
    assert_optimal(path.at(1e-4), data[["x0", "order"]], data)
    assert path.cv().at().pvalues.isna().all()
    with pytest.raises(RidgeError, match="order"):
        path.at(0)


@pytest.mark.parametrize("term", ["site", "I(x0 + site)"])
def test_term_aliased_with_strata_has_no_standard_error(term):
    data = simulate_survival_data(100, 2).assign(site=np.arange(100) % 3)
    expected = ridge("Surv(time, status) ~ x0 + x1 + strata(site)", data).at(0)
    fit = ridge(f"Surv(time, status) ~ x0 + x1 + {term} + strata(site)", data).at(0)
    assert_close(
        [fit.params["x1"], fit.bse["x1"], fit.df], [expected.params["x1"], expected.bse["x1"], 2]
    )
    assert np.isnan(fit.bse[term])


def test_episode_splitting_preserves_the_fit():
    data = simulate_survival_data(80, 2).assign(start=0.0)
    is_long = data["time"] > 20
    early_intervals = data.assign(
        time=data["time"].clip(upper=20), status=data["status"] * ~is_long
    )
    interval_data = pd.concat(
        [early_intervals, data[is_long].assign(start=20.0)], ignore_index=True
    )
    expected = ridge("Surv(time, status) ~ x0 + x1", data).at(0)
    fit = ridge("Surv(start, time, status) ~ x0 + x1 + start", interval_data).at(0)
    assert_close(fit.params[:2], expected.params, 1e-8)
    assert_close(fit.survival(data), expected.survival(data), 1e-8)
    assert np.isnan(fit.bse["start"])


@pytest.mark.parametrize("column_count", [3, 50])
def test_efron_cv_matches_naive_cv(column_count):
    data = simulate_survival_data(40, column_count)
    cv = ridge(FORMULA, data).cv(4)
    split_indices = get_split_indices(cv.foldid)
    event_counts = np.array(
        [data["status"].iloc[test_indices].sum() for _, test_indices in split_indices]
    )
    assert set(event_counts - data["status"].sum() // 4) <= {0, 1}
    losses = [
        compute_added_deviance(FORMULA, data, cv.lambda_min, *split) for split in split_indices
    ]
    assert_close(cv.cvm.min(), np.mean(losses), 1e-6)


def test_user_splits_score_only_their_rows():
    data = simulate_survival_data(60, 3)
    split_indices = [
        (np.array([*range(30), 3, 3, 7]), np.arange(30, 40)),
        (np.arange(20, 60), np.arange(10)),
    ]
    actual = ridge(FORMULA, data, 0.2).cv(splits=split_indices).cvm[0]
    assert_close(
        actual,
        np.mean([compute_added_deviance(FORMULA, data, 0.2, *split) for split in split_indices]),
        1e-6,
    )


def test_interpolated_curve_matches_direct_evaluation():
    data = simulate_survival_data(2500, 25)
    config = SolverConfig(joint_loss_interpolation_min_rows=np.inf)
    interpolated_cv = ridge(FORMULA, data).cv(extend=False)
    direct_cv = ridge(FORMULA, data, _solver_config=config).cv(extend=False)
    assert not np.array_equal(interpolated_cv.cvm, direct_cv.cvm)
    assert_close(interpolated_cv.cvm, direct_cv.cvm, 1e-7)
    assert_close(interpolated_cv.cvsd, direct_cv.cvsd, 1e-5)


@pytest.mark.parametrize("column_count", [2, 50])
@pytest.mark.parametrize("measure", ["deviance", "C"])
def test_fold_or_stratum_without_events_has_finite_loss(column_count, measure):
    data = simulate_survival_data(40, column_count).assign(site=np.arange(40) % 2)
    data.loc[data["site"] == 1, "status"] = 0
    for foldid in (data["site"] + 2 * (np.arange(40) % 4 == 0), data["site"]):
        cv = ridge(STRATIFIED_FORMULA, data).cv(foldid=foldid, measure=measure)
        assert np.isfinite(cv.cvm).all()
    assert (cv.survival(data[data["site"] == 1], 100) == 1).all(axis=None)


def test_zero_weight_rows_are_excluded():
    data = simulate_survival_data(60, 3)
    foldid, weights = np.arange(60) % 3, (np.arange(60) >= 6) * 1.0
    data.loc[:2, "x0"] = [1e9, -1e9, 1e5]
    actual = ridge(FORMULA, data, weights=weights).cv(foldid=foldid)
    expected = ridge(FORMULA, data[6:]).cv(foldid=foldid[6:])
    assert_close(actual.cvm, expected.cvm, 1e-7)
    assert_close(actual.at().resid[6:], expected.at().resid, 1e-7)
    assert_close(actual.assess().to_numpy()[:2], expected.assess().to_numpy()[:2], 1e-6)


def test_cv_detects_signal_in_small_scale_column():
    data = simulate_survival_data(300, 1, signal_strength=2)
    data = data.assign(noise=1e6 * np.random.default_rng(1).normal(size=300))
    fit = ridge(FORMULA, data, standardize=False).cv().at()
    assert (
        compute_reference_concordance(
            extract_survival_response(data), np.ones(300), fit.predict().to_numpy()
        )
        > 0.8
    )


@pytest.mark.filterwarnings("ignore:The best of the lambdas")
def test_approximate_hessian_matches_exact_hessian_results():
    level_codes = np.random.default_rng(0).permutation(420) % 210
    data = simulate_survival_data(420, 2).assign(site=level_codes % 5)
    data = {**data, "X": sparse.csr_array(np.eye(210)[level_codes])}

    def compute_outputs(config):
        path = ridge(STRATIFIED_FORMULA, data, [1, 0.1], _solver_config=config)
        approximation = (
            path._fitted_model.solver._standardized_problem.path.loss.hessian_approximation
        )
        return approximation, [path.coef(), path.cv(3, extend=False).cvm, path.at(0.1).bse]

    default_approximation, expected = compute_outputs(SolverConfig())
    approximation, actual = compute_outputs(SolverConfig(cox_approximation_min_work=0))
    assert default_approximation is None and approximation is not None
    for output_pair in zip(actual, expected, strict=True):
        assert_close(*output_pair, 1e-6)


def test_sparse_levels_aliased_with_strata_have_no_standard_error():
    data = simulate_survival_data(700, 2).assign(site=np.arange(700) % 70)
    expected = ridge(STRATIFIED_FORMULA, data).at(0)
    fit = ridge(STRATIFIED_FORMULA, {**data, "X": sparse.csr_array(np.eye(70)[data["site"]])}).at(0)
    assert_close(fit.params[:2], expected.params, 1e-8)
    assert fit.bse[2:].isna().all()
