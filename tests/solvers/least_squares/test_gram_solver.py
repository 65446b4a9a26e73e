"""The Gaussian path by every method, against reference solutions and other packages."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from least_squares_support import MATRIX_FREE_CONFIG, record_methods
from sklearn.linear_model import Ridge
from support import assert_close, load_reference, load_table, simulate_data, solve_reference

from ridgeformula import ridge
from ridgeformula.solvers.config import SolverConfig

UNREDUCED_CONFIG = SolverConfig(
    reduction_min_aspect_ratio=np.inf,
    reduction_max_sparse_cells=0,
    reduction_max_least_squares_rows=1000,
    max_decomposition_size=0,
)
GRAM_LANCZOS_CONFIG = replace(UNREDUCED_CONFIG, lanczos_min_columns=0)
DIRECT_METHODS = {"eigendecomposition", "cholesky reduction"}
MATRIX_FREE_METHODS = {"golub-kahan", "dual lanczos"}

# The storage of the dummies and the configuration that select each route, and its methods.
ROUTES = {
    "eigendecomposition": ("dense", SolverConfig(), DIRECT_METHODS),
    "qr": ("dense", SolverConfig(force_qr=True), {"qr", "qr reduction"}),
    "patterns": ("patterns", SolverConfig(), DIRECT_METHODS),
    "sparse": ("sparse", SolverConfig(), DIRECT_METHODS),
    "chunks": ("dense", SolverConfig(chunk_cells=1), DIRECT_METHODS),
    "qr in chunks": ("dense", SolverConfig(force_qr=True, chunk_cells=1), {"qr", "qr reduction"}),
    "gram lanczos": ("dense", GRAM_LANCZOS_CONFIG, {"gram lanczos"}),
    "sparse gram lanczos": ("sparse", GRAM_LANCZOS_CONFIG, {"gram lanczos"}),
    "matrix-free": ("dense", MATRIX_FREE_CONFIG, MATRIX_FREE_METHODS),
    "sparse matrix-free": ("sparse", MATRIX_FREE_CONFIG, MATRIX_FREE_METHODS),
    "conjugate gradients": ("dense", UNREDUCED_CONFIG, {"conjugate gradients"}),
}


@pytest.fixture(params=ROUTES)
def config(request, set_dummy_storage):
    storage, route_config, expected_methods = ROUTES[request.param]
    set_dummy_storage(storage)
    with record_methods() as used_methods:
        yield route_config
    assert used_methods and used_methods <= expected_methods


@pytest.mark.parametrize("shape", [(300, 6), (30, 25), (20, 50), (12, 1)])
@pytest.mark.parametrize("standardize", [True, False])
def test_every_method_matches_reference(config, shape, standardize):
    rng = np.random.default_rng(1)
    data = simulate_data(*shape).assign(g=np.resize([*"abcdef"], shape[0]), flat=3.3)
    weights, fold_ids = rng.uniform(0.2, 3, shape[0]), np.arange(shape[0]) // 2 % 3
    weights[1] = 0
    penalty_factors = np.concatenate([[0], rng.uniform(0.5, 2, shape[1] + 5)])
    options = {
        "convention": "textbook",
        "standardize": standardize,
        "penalty_factor": penalty_factors,
    }
    fit = ridge("y ~ .", data, [300, 4, 0.05], weights=weights, _solver_config=config, **options)
    x, y, scale = fit.model_matrix().to_numpy(), data["y"].to_numpy(), None if standardize else 1

    def solve_on_rows(row_mask, penalty):
        varying_mask = np.ptp(x[row_mask & (weights > 0)], axis=0) > 0
        expected = np.zeros(1 + x.shape[1])
        expected[[True, *varying_mask]] = solve_reference(
            x[row_mask][:, varying_mask],
            y[row_mask],
            penalty,
            weights[row_mask],
            penalty_factors[varying_mask],
            scale,
        )
        return expected

    assert_close(
        fit.coef(),
        np.transpose([solve_on_rows(weights >= 0, penalty) for penalty in fit.lambdas]),
        1e-8,
    )
    errors = np.zeros((3, len(y)))
    for fold_id in range(3):
        coefficients = np.array(
            [solve_on_rows(fold_ids != fold_id, penalty) for penalty in fit.lambdas]
        )
        errors[:, fold_ids == fold_id] = (y - coefficients[:, :1] - coefficients[:, 1:] @ x.T)[
            :, fold_ids == fold_id
        ]
    with pytest.warns() if (errors**2 @ weights).argmin() != 1 else np.errstate():
        assert_close(fit.cv(foldid=fold_ids).cvm, errors**2 @ weights / weights.sum(), 1e-8)


def test_worked_example_matches_expected_values():
    data = {
        "A": [0.8, 1.0, -0.5, 0.2],
        "B": [1.2, 0.8, 0.3, -0.9],
        "C": [0.5, -0.4, 1.2, -0.7],
        "D": [-0.7, 0.5, 0.9, 1.1],
        "E": [1.0, -1.2, -0.1, 0.5],
        "Trait": [3.2, 2.5, 1.8, 2.9],
    }
    fit = ridge("Trait ~ .", data, 2, convention="textbook")
    expected = [2.6, 0.1593035, -0.03361389, -0.16299572, -0.13492445, 0.19306318]
    assert_close(fit.coef(2, standardized=True), expected, 1e-8)
    assert_close(fit.predict(s=2), [3.04939794, 2.56669771, 2.01326671, 2.77063765], 1e-8)


@pytest.mark.parametrize("dataset_name", load_reference("mass"))
def test_textbook_convention_matches_mass_lm_ridge(dataset_name):
    case = load_reference("mass")[dataset_name]
    fit = ridge(case["formula"], load_table(dataset_name), convention="textbook")
    np.testing.assert_allclose(fit.coef(case["lambdas"]), case["coef"], rtol=1e-8)
    assert fit.at("hkb").lambda_ == pytest.approx(case["hkb"], rel=1e-8)
    assert fit.at("lw").lambda_ == pytest.approx(case["lw"], rel=1e-8)


@pytest.mark.parametrize("shape", [(80, 7), (15, 40)])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_textbook_convention_matches_scikit_learn(shape, has_intercept):
    data, weights = simulate_data(*shape), np.linspace(0.5, 2, shape[0])
    formula = "y ~ ." if has_intercept else "y ~ . - 1"
    fit = ridge(formula, data, weights=weights, convention="textbook", standardize=False)
    for alpha in (0.01, 3, 1e4):
        reference = Ridge(alpha, fit_intercept=has_intercept).fit(
            data.drop(columns="y"), data["y"], weights
        )
        assert_close(fit.coef(alpha), [*[reference.intercept_] * has_intercept, *reference.coef_])


def test_conventions_differ_only_in_lambda_scale():
    data = simulate_data(50, 4)
    default_path, textbook_path = ridge("y ~ .", data), ridge("y ~ .", data, convention="textbook")
    assert_close(textbook_path.lambdas, default_path.lambdas * 50 / data["y"].std(ddof=0))
    assert_close(textbook_path.coef(), default_path.coef())


def test_coef_is_exact_off_grid_and_preserves_lambda_order():
    data = simulate_data(50, 4)
    fit = ridge("y ~ .", data, [1, 10, 5], convention="textbook")
    assert fit.lambdas.tolist() == [10, 5, 1]
    actual = fit.coef([0.3, 1e9, 0, 0.3])
    assert actual.columns.tolist() == [0.3, 1e9, 0, 0.3]
    assert_close(
        actual,
        np.transpose(
            [solve_reference(data.iloc[:, :4], data["y"], penalty) for penalty in actual.columns]
        ),
    )
    assert isinstance(fit.coef(2), pd.Series)
    assert fit.coef([2]).shape == (5, 1)
    assert_close(fit.coef(1e308), [data["y"].mean(), 0, 0, 0, 0])


@pytest.mark.parametrize("shape", [(40, 3), (10, 30)])
@pytest.mark.parametrize("standardize", [True, False])
def test_zero_lambda_with_dependent_columns_is_the_limit_from_above(shape, standardize):
    data = simulate_data(*shape)
    data = data.assign(copy=1000 * data["x0"], total=data["x1"] + data["x2"])
    data = pd.concat([data, data[:2].assign(y=0.0)])
    x = data.drop(columns="y").to_numpy()
    scale = x.std(axis=0) if standardize else 1
    slopes = np.linalg.pinv((x - x.mean(axis=0)) / scale, rcond=1e-12) @ data["y"] / scale
    assert_close(ridge("y ~ .", data, 0, standardize=standardize).coef(0)[1:], slopes, 1e-8)


@pytest.mark.parametrize("standardize", [True, False])
def test_constant_column_detection_is_scale_invariant(standardize):
    data = simulate_data(40, 3)
    rescaled_data = data.assign(x0=data["x0"] * 1e-12, flat=np.resize([0.3, 0.1 + 0.2], 40))
    actual = ridge("y ~ .", rescaled_data, 0, standardize=standardize).coef(0)
    assert_close(
        actual * [1, 1e-12, 1, 1, 1], [*solve_reference(data.iloc[:, :3], data["y"], 0), 0]
    )
    assert actual["flat"] == 0


def solve_ridge_exactly(x, y, penalty=0):
    """Return unstandardized ridge coefficients, by Gauss-Jordan elimination on rationals."""
    rational_rows = [
        [Fraction(entry) for entry in (1, *row, target)] for row, target in zip(x, y, strict=True)
    ]
    coefficient_count = len(rational_rows[0]) - 1
    augmented_system = np.array(rational_rows).T[:coefficient_count] @ np.array(rational_rows)
    for j in range(1, coefficient_count):
        augmented_system[j, j] += Fraction(penalty)
    for j in range(coefficient_count):
        augmented_system[j] /= augmented_system[j, j]
        for i in set(range(coefficient_count)) - {j}:
            augmented_system[i] -= augmented_system[i, j] * augmented_system[j]
    return augmented_system[:, -1].astype(float)


@pytest.mark.parametrize(("degree", "digit_count"), [(2, 11), (5, 9), (10, 6.5)])
def test_ill_conditioned_polynomials_match_exact_solution(degree, digit_count):
    rng = np.random.default_rng(degree)
    x = rng.uniform(-9, -3, 80)
    y = np.tanh(2 * (x + 6)) + 0.003 * rng.normal(size=80)
    fit = ridge(f"y ~ poly(x, {degree}, raw = TRUE)", {"x": x, "y": y}, 0)
    expected = solve_ridge_exactly(fit.model_matrix().to_numpy().tolist(), y.tolist())
    np.testing.assert_allclose(fit.coef(0), expected, rtol=10.0**-digit_count)


@pytest.mark.parametrize("shape", [(30, 5), (8, 14)])
def test_unstandardized_badly_scaled_columns_match_exact_solution(shape):
    data = simulate_data(*shape)
    data["x0"] *= 1e9
    data["x3"] *= 1e-5
    fit = ridge("y ~ .", data, 0.5, convention="textbook", standardize=False)
    expected = solve_ridge_exactly(data.iloc[:, :-1].to_numpy().tolist(), data["y"].tolist(), 0.5)
    np.testing.assert_allclose(fit.coef(0.5), expected, rtol=1e-7)


@pytest.mark.parametrize("shape", [(200, 5), (20, 60)])
@pytest.mark.parametrize("column_name", ["x1", "y"])
def test_large_shift_changes_only_intercept(shape, column_name):
    shifted_data = simulate_data(*shape)
    shifted_data[column_name] += 1e8
    unshifted_data = shifted_data.assign(**{column_name: shifted_data[column_name] - 1e8})
    shifted_path, unshifted_path = ridge("y ~ .", shifted_data), ridge("y ~ .", unshifted_data)
    assert_close(shifted_path.coef()[1:], unshifted_path.coef()[1:], 1e-7)
    assert_close(shifted_path.cv(5).cvm, unshifted_path.cv(5).cvm, 1e-7)
    assert_close(shifted_path.loo().cvm, unshifted_path.loo().cvm, 1e-7)


@pytest.mark.parametrize("shape", [(200, 5), (20, 60)])
@pytest.mark.parametrize("column_name", ["x1", "y"])
@pytest.mark.parametrize("row_index", [0, 7])
def test_outlier_in_one_fold_does_not_affect_accuracy_of_others(shape, column_name, row_index):
    data, fold_ids = simulate_data(*shape), np.arange(shape[0]) % 4
    data.loc[row_index, column_name] = 1e9
    fit = ridge("y ~ .", data, nlambda=4, convention="textbook")
    x, y, losses = data.drop(columns="y").to_numpy(), data["y"].to_numpy(), []
    assert_close(
        fit.coef(), np.transpose([solve_reference(x, y, penalty) for penalty in fit.lambdas]), 1e-8
    )
    for fold_id in range(4):
        coefficients = np.array(
            [
                solve_reference(x[fold_ids != fold_id], y[fold_ids != fold_id], penalty)
                for penalty in fit.lambdas
            ]
        )
        losses.append(
            (
                (y - coefficients[:, :1] - coefficients[:, 1:] @ x.T)[:, fold_ids == fold_id] ** 2
            ).mean(axis=1)
        )
    cv = fit.cv(foldid=fold_ids, extend=False)
    np.testing.assert_allclose(cv.cvm, np.mean(losses, axis=0), rtol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_shrinkage_is_monotone(seed):
    rng = np.random.default_rng(seed)
    fit = ridge("y ~ .", simulate_data(rng.integers(5, 60), rng.integers(1, 40), seed))
    norms = np.linalg.norm(fit.coef(standardized=True)[1:], axis=0)
    assert all(
        np.all(np.diff(path_statistic) > 0) for path_statistic in (norms, fit.df, fit.dev_ratio)
    )


def test_integer_weights_equal_repeated_rows():
    data, weights = simulate_data(30, 4), np.resize([1, 0, 3, 2], 30)
    weighted_path = ridge("y ~ .", data.assign(w=weights), weights="w")
    assert_close(weighted_path.coef(), ridge("y ~ .", data.loc[data.index.repeat(weights)]).coef())
    assert weighted_path.nobs == np.count_nonzero(weights)


def test_named_penalty_factors_equal_positional_factors():
    data = simulate_data(40, 2).assign(**{"g": np.resize([*"abc"], 40), "a b": np.arange(40.0)})
    named_factor_path = ridge("y ~ .", data, 1, penalty_factor={"gc": 5, "g": 0, "x1": 2, "a b": 3})
    assert_close(
        named_factor_path.coef(),
        ridge("y ~ .", data, 1, penalty_factor=[1, 2, 0, 5, 3]).coef(),
        1e-14,
    )


def test_multiple_responses_equal_separate_fits():
    data = simulate_data(40, 4).assign(z=np.sin(np.arange(40)))
    joint_path = ridge("cbind(y, z) ~ .", data, [5, 1], convention="textbook")
    for response_name, other_response in ("yz", "zy"):
        single_path = ridge(
            f"{response_name} ~ . - {other_response}", data, [5, 1], convention="textbook"
        )
        assert_close(joint_path.coef()[response_name], single_path.coef())
        assert_close(joint_path.predict(data, 2)[response_name], single_path.predict(data, 2))
        assert_close(joint_path.at(2).bse[response_name], single_path.at(2).bse)
        assert_close(
            joint_path.at(2).cov_params().loc[response_name, response_name],
            single_path.at(2).cov_params(),
        )


@pytest.mark.parametrize("column_count", [2, 30])
def test_constant_design_predicts_response_mean(column_count):
    data = pd.DataFrame(np.ones((5, column_count))).add_prefix("x").assign(y=[1, 2, 3, 4, 10])
    fit = ridge("y ~ .", data, 1).at()
    assert fit.params.tolist() == [4] + [0] * column_count and fit.df == 0
    assert fit.bse.iloc[0] == pytest.approx(data["y"].sem())
