"""The GLM solver under separation, on large problems and across threads."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from support import assert_close, cross_validate_naively, get_split_indices, simulate_data

from ridgeformula import RidgeError, RidgeWarning, ridge
from ridgeformula.solvers.config import SolverConfig


def simulate_batch_data(last_batch_event_count):
    rng = np.random.default_rng(3)
    data = simulate_data(200, 3).assign(batch=np.repeat([*"ABCD"], [80, 70, 42, 8]))
    data["y"] = (rng.random(200) < expit(data["x0"] / 3)) * 1
    data.loc[192:, "y"] = (np.arange(8) < last_batch_event_count) * 1
    return data


def test_lambda_without_a_fit_is_dropped():
    iris = load_iris(as_frame=True).frame
    with pytest.warns(RidgeWarning, match="Lambda 0.0 was left out.*classes are separated"):
        path = ridge("target ~ .", iris, [1, 0.1, 0], family="multinomial")
    assert path.lambdas.tolist() == [1, 0.1]
    with pytest.raises(RidgeError, match="does not exist at lambda = 0"):
        path.coef(0)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_separation_error_names_the_level(family):
    with pytest.raises(RidgeError, match=r"at lambda = 0: .* separated by 'batchD'\."):
        ridge("y ~ .", simulate_batch_data(0), 0, family=family)
    with pytest.raises(RidgeError, match=r"at any lambda: .* unpenalised 'batchD'\."):
        ridge("y ~ .", simulate_batch_data(0), family=family, penalty_factor={"batch": 0})


@pytest.mark.parametrize(
    "options", [{"penalty_factor": {"batch": 0}, "lambdas": [1, 0.1]}, {"lambdas": [0]}]
)
@pytest.mark.filterwarnings("ignore:The best of the lambdas")
def test_separated_fold_converges_to_limiting_predictions(options):
    data = simulate_batch_data(1)
    test_indices = np.r_[0:200:7, 192]
    train_indices = np.setdiff1d(np.arange(200), test_indices)
    options = options | {"family": "binomial", "convention": "textbook", "standardize": False}
    cv = ridge("y ~ .", data, **options).cv(splits=[(train_indices, test_indices)], measure="mse")
    # In the limit the level has probability 0, and does not affect the other coefficients.
    test_data, train_data = data.iloc[test_indices], data.iloc[train_indices].query("batch != 'D'")
    probabilities = ridge("y ~ .", train_data, **options).predict(test_data, unseen="nan").fillna(0)
    assert_close(cv.cvm, (probabilities.sub(test_data["y"], axis=0) ** 2).mean(), 1e-6)


def test_auc_pools_the_folds_when_some_lack_a_class():
    data = simulate_data(100, 2).assign(y=np.arange(100) < 6)
    cv = ridge("y ~ .", data, 1, family="binomial").cv(measure="auc")
    held_out_predictions = pd.concat(
        ridge("y ~ .", data.iloc[train_indices], 1, family="binomial").predict(
            data.iloc[test_indices], 1
        )
        for train_indices, test_indices in get_split_indices(cv.foldid)
    ).sort_index()
    assert cv.cvm[0] == pytest.approx(roc_auc_score(data["y"], held_out_predictions))
    jackknife_masks = [cv.foldid != fold for fold in range(1, 11)]
    jackknife = [
        roc_auc_score(data["y"][row_mask], held_out_predictions[row_mask])
        for row_mask in jackknife_masks
    ]
    assert cv.cvsd[0] == pytest.approx(np.sqrt(9 * np.var(jackknife)))


def test_coefficients_do_not_depend_on_call_order_or_threads():
    rng = np.random.default_rng(0)
    data = simulate_data(2000, 5).assign(total=lambda frame: (frame["x0"] + frame["x1"]).round(6))
    data["y"] = data["x0"] / 3 + rng.logistic(size=2000) > 0
    lambda_queries = [0, np.geomspace(3, 0.002, 40), 7.0, [0.1, 0], 1e-12]

    def create_path():
        return ridge("y ~ .", data, [1.0], family="binomial")

    isolated_coefficients, path = (
        [create_path().coef(query) for query in lambda_queries],
        create_path(),
    )
    assert all(
        path.coef(query).equals(actual)
        for query, actual in zip(lambda_queries, isolated_coefficients, strict=True)
    )
    with ThreadPoolExecutor(5) as pool:
        for actual, expected in zip(
            pool.map(create_path().coef, lambda_queries * 4), isolated_coefficients * 4, strict=True
        ):
            assert_close(actual, expected, 1e-7)
    assert pickle.loads(pickle.dumps(path)).coef(0).equals(isolated_coefficients[0])


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("max_dense_schur_size", [1500, 0], ids=["schur", "jacobi"])
def test_large_crossed_factors_are_optimal_and_match_naive_cv(family, max_dense_schur_size):
    config = SolverConfig(max_dense_schur_size=max_dense_schur_size)
    rng, row_count = np.random.default_rng(0), 6000
    level_codes = {
        "g": (900 * rng.random(row_count) ** 2).astype(int),
        "h": rng.integers(40, size=row_count),
    }
    data = simulate_data(row_count, 2).assign(
        **{name: pd.Categorical(factor_codes) for name, factor_codes in level_codes.items()}
    )
    eta = data["x0"] / 9 + rng.normal(size=900)[level_codes["g"]]
    data["y"] = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    path = ridge("y ~ .", data, np.geomspace(30, 0.01, 30), family=family, _solver_config=config)

    x = sparse.csr_array(path.model_matrix().to_numpy())
    variances = x.power(2).mean(axis=0) - x.mean(axis=0) ** 2
    residuals = data["y"].to_numpy()[:, None] - path.predict().to_numpy()
    penalty_gradient = variances[:, None] * path.coef()[1:].to_numpy() * path.lambdas
    assert (
        abs((x.T @ residuals / row_count - penalty_gradient) / np.sqrt(variances)[:, None]).max()
        < 1e-8
    )

    cv, losses = path.cv(foldid=np.arange(row_count) % 3), []
    for train_indices, test_indices in get_split_indices(cv.foldid):
        fold_path = ridge(
            "y ~ .",
            data,
            cv.lambdas,
            family=family,
            weights=np.isin(range(row_count), train_indices) * 1,
        )
        losses.append(fold_path.score(data.iloc[test_indices]))
    assert_close(cv.cvm, np.mean(losses, axis=0), 1e-6)


def test_cv_matches_naive_cv_under_separation():
    data = simulate_data(60, 4)
    data["y"] = data["x0"] + data["x1"] > (data["x0"] + data["x1"]).quantile(0.7)
    lambdas = np.geomspace(1, 1e-10, 11)
    # The smallest lambda may be the best.
    with warnings.catch_warnings(action="ignore", category=RidgeWarning):
        cv = ridge("y ~ .", data, lambdas, family="binomial").cv(4)
    expected = cross_validate_naively(
        "y ~ .", data, lambdas, get_split_indices(cv.foldid), family="binomial"
    )[0]
    np.testing.assert_allclose(cv.cvm, expected, rtol=1e-6)


@pytest.mark.parametrize("level_count", [0, 150])
def test_large_multinomial_is_optimal_and_matches_naive_cv(level_count):
    rng, row_count = np.random.default_rng(0), 300
    data = simulate_data(row_count, 2 if level_count else 140)
    if level_count:
        data["g"] = pd.Categorical(rng.integers(level_count, size=row_count))
    data["y"] = np.digitize(data["y"].rank(pct=True), [0.05, 0.15, 0.5, 0.7])
    path = ridge("y ~ .", data, np.geomspace(30, 0.01, 30), family="multinomial")

    x, fit = path.model_matrix().to_numpy(), path.at(0.01)
    probabilities, slopes = fit.predict().to_numpy(), fit.coef().to_numpy()[1:]
    gradient = (
        x.T @ (np.eye(5)[data["y"]] - probabilities) / row_count
        - 0.01 * x.var(axis=0)[:, None] * slopes
    )
    assert abs(gradient / x.std(axis=0)[:, None]).max() < 1e-8

    cv, losses = path.cv(foldid=np.arange(row_count) % 3), []
    for train_indices, test_indices in get_split_indices(cv.foldid):
        weights = np.isin(range(row_count), train_indices) * 1
        fold_path = ridge("y ~ .", data, cv.lambdas, family="multinomial", weights=weights)
        losses.append(fold_path.score(data.iloc[test_indices]))
    assert_close(cv.cvm, np.mean(losses, axis=0), 1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_interpolated_cv_matches_naive_cv(seed):
    rng = np.random.default_rng(seed)
    data = simulate_data(rng.integers(60, 4000), rng.integers(2, 30), seed)
    eta = (data["y"] - 2) * rng.uniform(0.2, 1)
    family, data["y"] = [
        ("binomial", rng.binomial(1, expit(4 * eta))),
        ("poisson", rng.poisson(np.exp(eta))),
        ("multinomial", np.digitize(eta, [-0.3, 0.5])),
    ][seed % 3]
    cv = ridge("y ~ .", data, family=family).cv(4)
    expected = cross_validate_naively(
        "y ~ .", data, cv.lambdas, get_split_indices(cv.foldid), family=family
    )[0]
    np.testing.assert_allclose(cv.cvm, expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_cv_matches_naive_cv_at_small_residual_deviance(seed):
    rng = np.random.default_rng(seed)
    data = simulate_data(60, 40, seed)
    data["y"] = rng.poisson(np.exp(1 + 2.5 * (data["y"] - data["y"].mean()) / data["y"].std()))
    cv = ridge("y ~ .", data, family="poisson").cv(4)
    expected = cross_validate_naively(
        "y ~ .", data, cv.lambdas, get_split_indices(cv.foldid), family="poisson"
    )[0]
    np.testing.assert_allclose(cv.cvm, expected, rtol=1e-6)


def test_df_uses_full_hessian_with_block_diagonal_preconditioner():
    config = SolverConfig(block_hessian_min_size=0)
    rng, row_count = np.random.default_rng(0), 600
    data = simulate_data(row_count, 2).assign(
        g=pd.Categorical(np.arange(row_count) % 260), y=rng.integers(3, size=row_count)
    )
    path = ridge("y ~ .", data, [0.05], family="multinomial", _solver_config=config)
    x, probabilities = path.model_matrix().to_numpy(), path.at(0.05).predict().to_numpy()
    class_ridge = np.append(0, 0.05 * row_count * x.var(axis=0))
    x = np.column_stack([np.ones(row_count), x])
    blocks = [
        [x.T * (probabilities[:, i] * ((i == j) - probabilities[:, j])) @ x for j in range(3)]
        for i in range(3)
    ]
    information = np.block(blocks)
    hessian = information + np.diag(np.tile(class_ridge, 3))
    expected = np.trace(np.linalg.pinv(hessian, hermitian=True, rcond=1e-12) @ information) - 2
    assert_close(path.at(0.05).df, expected, 1e-7)
