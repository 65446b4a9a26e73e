"""Both decompositions, against the definition of a spectrum and a reference solution."""

from dataclasses import replace

import numpy as np
import pytest
from least_squares_support import (
    assert_paths_close,
    create_problem_spec,
    predict_eta,
    simulate_model_data,
    solve_augmented_system,
)

from ridgeformula.arrays import DesignMatrix
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.solvers.least_squares.decompositions import decompose_gram, decompose_rows
from ridgeformula.solvers.least_squares.gram_solver import GramSolver

PENALTIES = np.array([50, 0.3, 0])


def compute_spectrum(method, model_data, spec):
    solver = GramSolver.from_rows(InMemoryData(model_data), spec)
    if method == "qr":
        return solver.standardization, decompose_rows(
            InMemoryData(model_data), solver.standardization
        )
    return solver.standardization, decompose_gram(solver.centered_moments, solver.projection)


@pytest.mark.parametrize("method", ["eigendecomposition", "qr"])
@pytest.mark.parametrize("unpenalized_count", [0, 2])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_basis_diagonalizes_gram_and_penalty_matrices(method, unpenalized_count, has_intercept):
    model_data = simulate_model_data(50, 5, 3, response_count=2)
    spec = create_problem_spec(model_data, unpenalized_count, has_intercept=has_intercept)
    standardization, spectrum = compute_spectrum(method, model_data, spec)
    x = (model_data.x.toarray() - standardization.center) * np.sqrt(model_data.weights)[:, None]
    for matrix, diagonal in (
        (x, spectrum.eigenvalues),
        (np.diag(standardization.penalty_scale), spectrum.penalized_mask),
    ):
        transformed_matrix = matrix @ spectrum.basis
        np.testing.assert_allclose(
            transformed_matrix.T @ transformed_matrix, np.diag(diagonal), atol=1e-10
        )

    expected = solve_augmented_system(model_data, spec, PENALTIES)
    assert_paths_close(spectrum.compute_slopes(PENALTIES), expected[..., 1:], 1e-11)
    assert_paths_close(
        spectrum.compute_deviance(PENALTIES),
        (model_data.y - predict_eta(model_data, expected)) ** 2 @ model_data.weights,
        1e-11,
    )
    hat_matrices = [
        x @ np.linalg.solve(x.T @ x + penalty * np.diag(standardization.penalty_scale**2), x.T)
        for penalty in PENALTIES
    ]
    assert_paths_close(spectrum.compute_df(PENALTIES), np.trace(hat_matrices, axis1=1, axis2=2))
    assert spectrum.min_accurate_penalty == 0


def simulate_nearly_duplicate_columns(perturbation):
    model_data = simulate_model_data(50, 4)
    x = model_data.x.dense.copy()
    x[:, 1] = x[:, 0] + perturbation * x[:, 1]
    return replace(model_data, x=DesignMatrix.from_dense(x))


def test_gram_spectrum_is_accurate_at_its_min_penalty():
    model_data = simulate_nearly_duplicate_columns(1e-6)
    spec = create_problem_spec(model_data)
    spectrum = compute_spectrum("eigendecomposition", model_data, spec)[1]
    assert spectrum.min_accurate_penalty > 0
    penalties = np.array([spectrum.min_accurate_penalty])
    assert_paths_close(
        spectrum.compute_slopes(penalties),
        solve_augmented_system(model_data, spec, penalties)[..., 1:],
    )
    assert_paths_close(
        compute_spectrum("qr", model_data, spec)[1].compute_slopes(PENALTIES),
        solve_augmented_system(model_data, spec, PENALTIES)[..., 1:],
    )


@pytest.mark.parametrize("column_scale", [1e9, 1e18, 1e30])
def test_qr_is_accurate_with_large_scale_column(column_scale):
    model_data = simulate_model_data(50, 4)
    model_data.x.dense[:, 2] *= column_scale
    spec = create_problem_spec(model_data, standardize=False)
    actual = compute_spectrum("qr", model_data, spec)[1].compute_slopes(PENALTIES)
    np.testing.assert_allclose(
        actual, solve_augmented_system(model_data, spec, PENALTIES)[..., 1:], rtol=1e-9
    )


def test_dependent_direction_has_zero_eigenvalue():
    model_data = simulate_nearly_duplicate_columns(0)
    assert (
        np.count_nonzero(
            compute_spectrum("qr", model_data, create_problem_spec(model_data))[1].eigenvalues
        )
        == 3
    )


@pytest.mark.parametrize(("perturbation", "is_accurate"), [(1e-2, True), (1e-5, False), (0, False)])
def test_projection_of_collinear_unpenalized_columns_is_marked_inaccurate(
    perturbation, is_accurate
):
    model_data = simulate_nearly_duplicate_columns(perturbation)
    solver = GramSolver.from_rows(
        InMemoryData(model_data), create_problem_spec(model_data, unpenalized_count=2)
    )
    assert solver.projection.is_accurate is is_accurate
