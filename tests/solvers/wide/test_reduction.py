"""The row-space reduction, against reference solutions and covariances in the design columns."""

from dataclasses import replace

import numpy as np
import pytest
from least_squares_support import (
    assert_paths_close,
    create_problem_spec,
    record_methods,
    simulate_model_data,
    solve_augmented_system,
)

from ridgeformula.arrays import DesignMatrix
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.solvers.factory import create_solver
from ridgeformula.solvers.standardization import Standardization
from ridgeformula.solvers.wide.reduction import reduce_to_row_space


@pytest.mark.parametrize("sparse_count", [0, 30])
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize(
    ("perturbation", "expected_methods"), [(0, {"cholesky reduction"}), (1e-6, {"qr reduction"})]
)
def test_product_of_factors_equals_standardized_design(
    sparse_count, has_intercept, perturbation, expected_methods
):
    model_data = simulate_model_data(12, 20, sparse_count).take_rows(np.array([*range(12), 5]))
    model_data.x.dense[-1, 3] += perturbation
    standardization = Standardization.from_rows(
        InMemoryData(model_data), create_problem_spec(model_data, 1, has_intercept=has_intercept)
    )
    with record_methods() as used_methods:
        reduction, reduced_data, _ = reduce_to_row_space(model_data, standardization)
    assert used_methods == expected_methods
    x, penalized_mask = model_data.x.toarray(), standardization.penalized_mask
    r = reduction.expand_values(np.eye(reduced_data.x.shape[1] - 1))
    np.testing.assert_allclose(r @ r.T, np.eye(len(r)), atol=1e-10)
    z = (x - standardization.center)[:, penalized_mask] / standardization.penalty_scale[
        penalized_mask
    ]
    np.testing.assert_allclose((reduced_data.x.dense[:, 1:] @ r)[:, penalized_mask], z, atol=1e-10)
    np.testing.assert_array_equal(
        reduced_data.x.dense[:, :1], x[:, standardization.unpenalized_mask]
    )


@pytest.mark.parametrize("column_scale", [1, 1e4, 1e6, 1e9])
@pytest.mark.parametrize("large_indices", [[3], [3, 4, 7], range(1, 11)])
@pytest.mark.parametrize("unpenalized_count", [0, 1])
def test_bayes_covariance_is_accurate_with_large_scale_columns(
    column_scale, large_indices, unpenalized_count
):
    model_data, penalty = simulate_model_data(30, 50), 10.0
    x = model_data.x.dense.copy()
    x[:, large_indices] *= column_scale
    model_data = replace(model_data, x=DesignMatrix.from_dense(x))
    spec = create_problem_spec(model_data, unpenalized_count, standardize=False)
    solver = create_solver(InMemoryData(model_data), spec)
    assert_paths_close(
        solver.compute_coefficients(np.array([penalty])),
        solve_augmented_system(model_data, spec, [penalty]),
        1e-7,
    )

    design = np.column_stack([np.ones(30), x])
    penalty_rows = np.diag(np.sqrt(penalty * np.append(0, spec.penalty_factors)))
    augmented_design = np.vstack([design * np.sqrt(model_data.weights)[:, None], penalty_rows])
    column_norms = np.linalg.norm(augmented_design, axis=0)
    covariance_factor = (
        np.linalg.inv(np.linalg.qr(augmented_design / column_norms, mode="r"))
        / column_norms[:, None]
    )
    expected = covariance_factor @ covariance_factor.T
    sd, covariance = np.sqrt(expected.diagonal()), solver.compute_covariance(penalty)
    np.testing.assert_allclose(covariance.compute_variances("bayes")[0], sd**2, rtol=1e-5)
    error = covariance.to_dense("bayes")[0, :, 0] - expected
    assert abs(error / np.outer(sd, sd)).max() < 1e-5
    prediction_variances = covariance.compute_prediction_covariances(model_data.x, "bayes")[0, 0]
    np.testing.assert_allclose(
        prediction_variances, ((design @ covariance_factor) ** 2).sum(axis=1), rtol=1e-5
    )
