"""Leave-one-out predictions, against a refit without each row at the same penalty."""

import operator
from dataclasses import replace

import numpy as np
import pytest
from least_squares_support import (
    compute_column_scales,
    create_problem_spec,
    predict_eta,
    simulate_model_data,
    solve_augmented_system,
)

from ridgeformula.arrays import DesignMatrix
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.errors import FitError
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.factory import create_solver


def predict_leave_one_out(model_data, spec, penalties):
    solver = create_solver(
        InMemoryData(model_data), replace(spec, config=SolverConfig(loo_chunk_rows=10))
    )
    eta_chunks = solver.reduce_loo_predictions(
        np.array(penalties, dtype=float), lambda _, eta: [eta], operator.add
    )
    return np.concatenate(eta_chunks, axis=-1)


def assert_loo_matches_refits(model_data, spec, penalties, tolerance=1e-7, refit_penalties=None):
    row_indices, penalty_scale = (
        np.arange(len(model_data)),
        compute_column_scales(model_data, spec)[1],
    )
    refit_predictions = [
        predict_eta(
            model_data.take_rows(row_indices[[i]]),
            solve_augmented_system(
                model_data.take_rows(np.delete(row_indices, i)),
                spec,
                refit_penalties or penalties,
                penalty_scale,
            ),
        )
        for i in row_indices
    ]
    expected = model_data.y - np.concatenate(refit_predictions, axis=-1)
    actual = model_data.y - predict_leave_one_out(model_data, spec, penalties)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def replace_design_entries(model_data, index, new_entries):
    x = model_data.x.dense.copy()
    x[index] = new_entries
    return replace(model_data, x=DesignMatrix.from_dense(x))


@pytest.mark.parametrize("shape", [(30, 4), (30, 3, 6), (15, 25)])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_loo_matches_refits(shape, has_intercept):
    model_data = simulate_model_data(*shape, response_count=2)
    assert_loo_matches_refits(
        model_data, create_problem_spec(model_data, 1, has_intercept=has_intercept), [100, 1, 1e-7]
    )


@pytest.mark.parametrize("outlier_value", [1e3, 999999, 1e9])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("unpenalized_count", [0, 1])
def test_high_leverage_rows_match_refits(outlier_value, standardize, unpenalized_count):
    model_data = replace_design_entries(
        simulate_model_data(40, 3), ([0, 27], [0, 2]), outlier_value
    )
    assert_loo_matches_refits(
        model_data,
        create_problem_spec(model_data, unpenalized_count, standardize),
        [1e8, 100, 1e-4, 1e-10, 0],
        1e-5,
    )


def test_unstandardized_sentinel_value_matches_refit():
    model_data = replace_design_entries(simulate_model_data(40, 3), (12, 1), 1e30)
    actual = predict_leave_one_out(
        model_data, spec := create_problem_spec(model_data, standardize=False), [1]
    )
    train_data = model_data.take_rows(np.delete(np.arange(40), 12))
    expected = predict_eta(model_data, solve_augmented_system(train_data, spec, [1]))
    assert actual[0, 0, 12] == pytest.approx(expected[0, 0, 12])


@pytest.mark.parametrize("outlier_value", [999999, 1e8])
def test_outlier_in_wide_data_matches_refits(outlier_value):
    model_data = replace_design_entries(simulate_model_data(15, 25), (4, 2), outlier_value)
    assert_loo_matches_refits(
        model_data, create_problem_spec(model_data, standardize=False), [100, 1, 1e-4], 1e-5
    )


def test_interpolated_rows_use_limit_at_zero_penalty():
    singleton_data = replace_design_entries(
        simulate_model_data(30, 6), np.s_[:, 3:], np.eye(30)[:, [0, 9, 21]]
    )
    assert_loo_matches_refits(singleton_data, create_problem_spec(singleton_data), [1, 1e-9, 0])
    repeated_row_data = simulate_model_data(12, 25).take_rows(np.array([*range(12), 5]))
    repeated_row_data.y[0, -1] += 1
    assert_loo_matches_refits(
        repeated_row_data,
        create_problem_spec(repeated_row_data),
        [1, 0],
        1e-5,
        refit_penalties=[1, 1e-8],
    )


def test_row_interpolated_by_unpenalized_column_raises():
    model_data = replace_design_entries(simulate_model_data(30, 3), np.s_[:, 0], np.eye(30)[7])
    with pytest.raises(FitError, match="fitted exactly by the unpenalised terms"):
        predict_leave_one_out(model_data, create_problem_spec(model_data, unpenalized_count=1), [1])
