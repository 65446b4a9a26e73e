"""Conjugate gradients, against a reference solution."""

from dataclasses import replace

import numpy as np
import pytest
from least_squares_support import (
    assert_paths_close,
    create_problem_spec,
    simulate_model_data,
    solve_augmented_system,
)

from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.errors import FitError
from ridgeformula.solvers.dispatch import is_cg_faster_than_lanczos
from ridgeformula.solvers.least_squares.conjugate_gradients import solve_cg_paths
from ridgeformula.solvers.least_squares.gram_solver import GramSolver


def solve_slopes_by_cg(model_data, spec, penalties, recorded_vectors=None):
    solver = GramSolver.from_rows(InMemoryData(model_data), spec)

    def multiply_gram(vectors):
        if recorded_vectors is not None:
            recorded_vectors.append(vectors)
        return solver.centered_moments.multiply_gram(vectors)

    rhs = solver.compute_null_score(with_unpenalized=False)
    (path,) = solve_cg_paths(
        multiply_gram, rhs[None], [solver.standardization], penalties[None], False
    )
    return path.coefficients[..., 1:]


def rescale_sparse_columns(model_data, log_scale_sd, seed=0):
    column_scale = np.random.default_rng(seed).lognormal(
        sigma=log_scale_sd, size=model_data.x.sparse_storage.shape[1]
    )
    return replace(
        model_data,
        x=replace(
            model_data.x, sparse_storage=model_data.x.sparse_storage.multiply(column_scale).tocsr()
        ),
    )


@pytest.mark.parametrize("seed", range(8))
def test_unordered_penalties_match_reference(seed):
    rng = np.random.default_rng(seed)
    model_data = simulate_model_data(rng.integers(150, 600), 3, 100, seed=seed, density=0.05)
    model_data = rescale_sparse_columns(model_data, rng.uniform(0, 4), seed)
    spec = create_problem_spec(model_data, unpenalized_count=seed % 2, standardize=False)
    penalties = rng.permutation([*np.geomspace(1e6, 1e-4, 60), 1, 1, 1e14, 0])
    assert_paths_close(
        solve_slopes_by_cg(model_data, spec, penalties),
        solve_augmented_system(model_data, spec, penalties)[..., 1:],
    )


def test_product_count_grows_slowly_with_path_length():
    model_data = rescale_sparse_columns(simulate_model_data(2000, 2, 200, density=0.02), 2)
    spec, short_path_products, long_path_products = (
        create_problem_spec(model_data, standardize=False),
        [],
        [],
    )
    solve_slopes_by_cg(model_data, spec, np.geomspace(1e3, 1, 30), short_path_products)
    solve_slopes_by_cg(model_data, spec, np.geomspace(1e3, 1, 300), long_path_products)
    assert len(long_path_products) < 1.5 * len(short_path_products)


@pytest.mark.parametrize(
    ("standardize", "penalty", "expected"),
    [(False, 1e-3, True), (False, 1e4, False), (True, 0, False)],
)
def test_cg_is_preferred_only_where_scales_slow_lanczos(standardize, penalty, expected):
    model_data = rescale_sparse_columns(simulate_model_data(2000, 2, 600, density=0.01), 2)
    standardization = GramSolver.from_rows(
        InMemoryData(model_data), create_problem_spec(model_data, 0, standardize)
    ).standardization
    assert is_cg_faster_than_lanczos(standardization, model_data.x.is_sparse, penalty) is expected


@pytest.mark.parametrize("has_intercept", [True, False])
def test_badly_scaled_columns_match_reference(has_intercept):
    model_data = simulate_model_data(80, 4, 20, response_count=2)
    model_data.x.dense[:] *= [1, 1e8, 1e-4, 0]
    spec, penalties = (
        create_problem_spec(model_data, 1, False, has_intercept),
        np.geomspace(1e4, 1e-4, 20),
    )
    expected = solve_augmented_system(model_data, spec, penalties)[..., 1:]
    np.testing.assert_allclose(solve_slopes_by_cg(model_data, spec, penalties), expected, rtol=1e-7)


@pytest.mark.parametrize("penalty", [1e-7, 1e-12, 0])
def test_nearly_singular_system_raises_fit_error(penalty):
    model_data = simulate_model_data(80, 4)
    model_data = replace(
        model_data, x=replace(model_data.x, dense=model_data.x.dense[:, [0, 1, 2, 2]])
    )
    with pytest.raises(FitError, match="so collinear"):
        solve_slopes_by_cg(model_data, create_problem_spec(model_data), np.array([penalty]))
