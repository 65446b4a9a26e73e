"""The default method for each shape of design, and its accuracy at full size."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from least_squares_support import assert_paths_close, record_methods
from scipy import sparse
from support import (
    assert_close,
    cross_validate_naively,
    get_split_indices,
    simulate_data,
    solve_reference,
)

from ridgeformula import ridge
from ridgeformula.solvers.config import SolverConfig

SHAPES = {
    "narrow": ((500, 20, 0), {"eigendecomposition"}),
    "tall": ((3000, 301, 0), {"gram lanczos"}),
    "nearly square": ((780, 400, 0), {"golub-kahan"}),
    "few rows": ((40, 1000, 0), {"cholesky reduction", "eigendecomposition"}),
    "wide": ((320, 2000, 0), {"dual lanczos"}),
    "very wide": ((320, 10_000, 0), {"dual lanczos"}),
    "large factor": ((8000, 3, 900), {"gram lanczos"}),
    "identifier": ((700, 3, 700), {"golub-kahan"}),
}


def simulate_frame(row_count, column_count, level_count):
    data = simulate_data(row_count, column_count)
    return (
        data.assign(g=pd.Categorical(np.arange(row_count) % level_count)) if level_count else data
    )


def solve_normal_equations(x, y, penalties):
    """Solve the primal or the dual system, whichever is smaller. Both are well-conditioned."""
    sd = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    z, centered_y = (x - x.mean(axis=0)) / sd, y - y.mean()
    if len(z) > len(z.T):
        scaled_slopes = [
            np.linalg.solve(z.T @ z + penalty * np.eye(len(sd)), centered_y @ z)
            for penalty in penalties
        ]
    else:
        scaled_slopes = [
            np.linalg.solve(z @ z.T + penalty * np.eye(len(z)), centered_y) @ z
            for penalty in penalties
        ]
    slopes = np.array(scaled_slopes) / sd
    return np.column_stack([y.mean() - slopes @ x.mean(axis=0), slopes])


@pytest.mark.parametrize("shape_name", SHAPES)
@pytest.mark.filterwarnings("ignore::ridgeformula.RidgeWarning")
def test_default_method_matches_normal_equations(shape_name):
    data = simulate_frame(*SHAPES[shape_name][0])
    y, fold_ids, penalties = data["y"].to_numpy(), np.arange(len(data)) % 7 % 4, [1e5, len(data)]
    with record_methods() as used_methods:
        path = ridge("y ~ .", data, penalties, convention="textbook")
        actual, curve, deviance_ratios = (
            path.coef().T.to_numpy(),
            path.cv(foldid=fold_ids),
            path.dev_ratio,
        )
    assert used_methods == SHAPES[shape_name][1]

    x = path.model_matrix().to_numpy()
    expected = solve_normal_equations(x, y, penalties)
    assert_paths_close(actual[:, 1:], expected[:, 1:])
    assert_close(
        deviance_ratios, 1 - (y - expected[:, :1] - expected[:, 1:] @ x.T).var(axis=1) / y.var()
    )
    squared_error_sum = 0
    for train_indices, test_indices in get_split_indices(fold_ids):
        coefficients = solve_normal_equations(x[train_indices], y[train_indices], penalties)
        squared_error_sum += (
            (y[test_indices] - coefficients[:, :1] - coefficients[:, 1:] @ x[test_indices].T) ** 2
        ).sum(axis=1)
    assert_paths_close(curve.cvm, squared_error_sum / len(y))


@pytest.mark.parametrize("shape_name", ["tall", "nearly square", "wide", "identifier"])
def test_automatic_grid_and_coarse_search_need_no_decomposition(shape_name):
    data = simulate_frame(*SHAPES[shape_name][0])
    with record_methods() as used_methods:
        ridge("y ~ .", data).cv().coef()
    assert used_methods == SHAPES[shape_name][1]


def test_sparse_design_with_many_entries_per_row_is_matrix_free():
    x = sparse.random(4000, 1000, 0.01, random_state=0, format="csr")
    with record_methods() as used_methods:
        ridge("y ~ X", {"y": x @ np.ones(1000) + np.sin(np.arange(4000)), "X": x}).cv().coef()
    assert used_methods == {"golub-kahan"}


def test_large_factor_with_large_scale_column_is_not_decomposed():
    data = simulate_frame(6000, 3, 1200).assign(x0=lambda frame: 1e6 * frame["x0"])
    with record_methods() as used_methods:
        path = ridge("y ~ .", data, nlambda=5, standardize=False, convention="textbook")
        path.cv(3)
        actual = path.coef(2).to_numpy()
    assert used_methods == {"gram lanczos", "conjugate gradients"}
    x = path.model_matrix().to_numpy()
    negative_gradient = (data["y"].to_numpy() - actual[0] - x @ actual[1:]) @ x
    assert_close(negative_gradient[1:], 2 * actual[2:], 1e-8)


@pytest.mark.parametrize(("row_count", "level_count"), [(900, 500), (4000, 200), (5000, 400)])
@pytest.mark.parametrize("noise_sd", [0, 1e-5])
def test_nearly_exact_fit_with_large_factor_needs_no_qr(row_count, level_count, noise_sd):
    """With a factor nested in another and a rounded total, the columns are also dependent."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(1000 * rng.lognormal(size=(row_count, 4))).add_prefix("x")
    small_factor_codes = rng.integers(12, size=row_count)
    data = data.assign(
        total=(data["x0"] + data["x3"]).round(2),
        large=pd.Categorical(rng.integers(level_count, size=row_count)),
        small=pd.Categorical(small_factor_codes),
        coarse=pd.Categorical(small_factor_codes // 3),
        y=data["x0"] - data["x1"] + 1000 * noise_sd * rng.normal(size=row_count),
    )
    with record_methods() as used_methods:
        cv = ridge("y ~ .", data, convention="textbook").cv(3)
        actual = cv.coef(cv.lambdas[-1]).to_numpy()
    assert "golub-kahan" in used_methods and "qr" not in used_methods
    assert cv.cvm.min() < max(1e-14, 3 * noise_sd**2) * cv.cvm[0]
    x = cv.path.model_matrix().to_numpy()
    expected = solve_reference(x, data["y"].to_numpy(), cv.lambdas[-1])
    assert_paths_close([actual[1:] * x.std(axis=0)], [expected[1:] * x.std(axis=0)])


def test_badly_scaled_sparse_columns_use_only_conjugate_gradients():
    x = sparse.random(4000, 1100, 0.01, random_state=0, format="csr")
    x = x.multiply(np.random.default_rng(0).lognormal(sigma=2, size=1100)).tocsr()
    y, fold_ids = x @ np.ones(1100) + np.sin(np.arange(4000)), np.arange(4000) % 2
    with record_methods() as used_methods:
        path = ridge("y ~ X", {"y": y, "X": x}, [0.01], standardize=False, convention="textbook")
        actual = path.cv(foldid=fold_ids).cvm
    assert used_methods == {"conjugate gradients"}
    x, squared_error_sum = x.toarray(), 0
    for train_indices, test_indices in get_split_indices(fold_ids):
        coefficients = solve_reference(
            x[train_indices], y[train_indices], 0.01, scale=np.ones(1100)
        )
        squared_error_sum += np.sum(
            (y[test_indices] - coefficients[0] - x[test_indices] @ coefficients[1:]) ** 2
        )
    assert_close(actual, [squared_error_sum / len(y)], 1e-8)


@pytest.mark.parametrize("shape", [(2000, 320), (330, 400)])
def test_coarse_search_finds_minimum_beyond_plateau(shape):
    """The columns share one dominant component, and the response also needs three minor ones."""
    rng, (row_count, column_count) = np.random.default_rng(0), shape
    dominant_component, minor_components = (
        rng.normal(size=(row_count, 1)),
        rng.normal(size=(row_count, 3)),
    )
    x = (
        dominant_component
        + 3e-3 * minor_components @ rng.normal(size=(3, column_count))
        + 1e-4 * rng.normal(size=(row_count, column_count))
    )
    y = (
        3 * dominant_component[:, 0]
        + minor_components.sum(axis=1)
        + 0.3 * rng.normal(size=row_count)
    )
    assert ridge("y ~ X", {"y": y, "X": x}).cv().cvm.min() < 0.12


@pytest.mark.parametrize("shape_name", ["tall", "wide"])
def test_results_do_not_depend_on_call_order(shape_name):
    data, lambdas = simulate_frame(*SHAPES[shape_name][0]), [30, 0.5, 3, 100]
    expected = [ridge("y ~ .", data).coef(lambda_) for lambda_ in lambdas]
    path = ridge("y ~ .", data)
    calls = [
        lambda: path.df,
        path.loo,
        *(lambda lambda_=lambda_: path.coef(lambda_) for lambda_ in lambdas),
    ]
    with ThreadPoolExecutor(4) as pool:
        concurrent_results = list(pool.map(lambda call: call(), calls))
    np.testing.assert_allclose(concurrent_results[2:], expected, rtol=1e-10, atol=1e-13)
    for reused_path in path, pickle.loads(pickle.dumps(path)):
        np.testing.assert_allclose(
            [reused_path.coef(lambda_) for lambda_ in lambdas], expected, rtol=1e-10, atol=1e-13
        )


def test_folds_in_several_lanczos_batches_match_naive_cv():
    config = SolverConfig(gram_batch_cells=2 * 200**2)
    data, fold_ids = simulate_data(700, 200), np.arange(700) % 5
    with record_methods() as used_methods:
        curve = ridge("y ~ .", data, nlambda=5, _solver_config=config).cv(
            foldid=fold_ids, extend=False
        )
    assert used_methods == {"gram lanczos"}
    assert_close(
        curve.cvm,
        cross_validate_naively("y ~ .", data, curve.lambdas, get_split_indices(fold_ids))[0],
    )


def test_uncached_folds_match_naive_cv():
    config = SolverConfig(max_cached_floats=0)
    data, fold_ids = simulate_data(60, 4), np.arange(60) % 5
    curve = ridge("y ~ .", data, nlambda=5, _solver_config=config).cv(foldid=fold_ids, extend=False)
    assert_close(
        curve.cvm,
        cross_validate_naively("y ~ .", data, curve.lambdas, get_split_indices(fold_ids))[0],
    )
