"""Matrix-free Lanczos on all folds together, against a reference solution for each fold."""

import pickle
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from least_squares_support import (
    MATRIX_FREE_CONFIG,
    assert_paths_close,
    assign_folds,
    create_problem_spec,
    predict_eta,
    record_methods,
    simulate_model_data,
    solve_augmented_system,
)
from scipy import sparse

from ridgeformula import ridge
from ridgeformula.arrays import DesignMatrix
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import KFoldSplits, PredefinedSplits
from ridgeformula.metrics.measures import MeanAbsoluteError, MeanSquaredError
from ridgeformula.solvers.factory import create_solver

PENALTIES = np.array([1e6, 30, 0.5])
SHAPES = {
    "tall": ((70, 12), "golub-kahan"),
    "tall and sparse": ((70, 3, 14), "golub-kahan"),
    "square": ((40, 3, 37), "golub-kahan"),
    "wide": ((30, 50), "dual lanczos"),
    "wide and sparse": ((30, 3, 50), "dual lanczos"),
}


create_matrix_free_spec = partial(create_problem_spec, config=MATRIX_FREE_CONFIG)


def predict_reference_splits(model_data, spec, splits, fold_ids, penalties):
    return [
        predict_eta(
            model_data.take_rows(test_indices),
            solve_augmented_system(
                model_data.take_rows(splits.get_train_indices(i, fold_ids)), spec, penalties
            ),
        )
        for i, test_indices in enumerate(splits.get_test_indices(fold_ids))
    ]


def assert_splits_match_reference(model_data, spec, splits, fold_ids, penalties=PENALTIES):
    solver = create_solver(InMemoryData(model_data), spec)
    split_fits = solver.fit_splits(assign_folds(model_data, fold_ids), splits)
    expected = predict_reference_splits(model_data, spec, splits, fold_ids, penalties)
    for actual, expected_eta in zip(split_fits.predict_test_rows(penalties), expected, strict=True):
        assert_paths_close(actual, expected_eta)
    accumulators = split_fits.accumulate_losses(penalties, MeanAbsoluteError(spec.family), False)
    for accumulator, eta, test_indices in zip(
        accumulators, expected, splits.get_test_indices(fold_ids), strict=True
    ):
        assert_paths_close(
            accumulator.loss_sums,
            abs(model_data.y[:, test_indices] - eta).sum(axis=1) @ model_data.weights[test_indices],
        )


class TestSmallDesigns:
    @pytest.mark.parametrize("shape_name", SHAPES)
    @pytest.mark.parametrize("has_intercept", [True, False])
    @pytest.mark.parametrize(
        ("unpenalized_count", "response_count", "standardize"), [(0, 1, True), (2, 3, False)]
    )
    def test_fit_and_folds_match_reference(
        self, shape_name, has_intercept, unpenalized_count, response_count, standardize
    ):
        model_data = simulate_model_data(*SHAPES[shape_name][0], response_count=response_count)
        spec = create_matrix_free_spec(model_data, unpenalized_count, standardize, has_intercept)
        expected = solve_augmented_system(model_data, spec, PENALTIES)
        with record_methods() as used_methods:
            solver = create_solver(InMemoryData(model_data), spec)
            assert_paths_close(solver.compute_coefficients(PENALTIES), expected)
            assert_paths_close(
                solver.compute_deviance(PENALTIES),
                (model_data.y - predict_eta(model_data, expected)) ** 2 @ model_data.weights,
            )
            assert_splits_match_reference(
                model_data, spec, KFoldSplits(4), np.arange(len(model_data)) % 4
            )
            score = solver.compute_null_score(with_unpenalized=True)
        assert used_methods == {SHAPES[shape_name][1]}
        residuals = (
            model_data.y
            - predict_eta(model_data, solve_augmented_system(model_data, spec, [1e20]))[0]
        )
        assert_paths_close(score, residuals * model_data.weights @ model_data.x.toarray())

    @pytest.mark.parametrize("shape_name", SHAPES)
    def test_arbitrary_training_sets_match_reference(self, shape_name):
        model_data, rng = simulate_model_data(*SHAPES[shape_name][0]), np.random.default_rng(0)
        spec, row_indices = (
            create_matrix_free_spec(model_data, unpenalized_count=1),
            np.arange(len(model_data)),
        )
        train_counts = rng.poisson(1, (5, len(row_indices)))  # Rows repeat, as in a bootstrap.
        with record_methods() as used_methods:
            assert_splits_match_reference(
                model_data, spec, PredefinedSplits(train_counts, train_counts == 0), row_indices
            )
            assert_splits_match_reference(
                model_data,
                spec,
                KFoldSplits(3, is_forward_chaining=True),
                3 * row_indices // len(row_indices),
            )
            # This needs several batches of 16 splits.
            assert_splits_match_reference(
                model_data, spec, KFoldSplits(len(row_indices)), row_indices
            )
        assert used_methods <= {"dual lanczos", "golub-kahan"}

    @pytest.mark.parametrize("shape_name", ["tall", "wide"])
    @pytest.mark.parametrize(
        "case", ["large means", "outlier", "constant", "collinear unpenalized"]
    )
    def test_ill_conditioned_columns_match_reference(self, shape_name, case):
        model_data = simulate_model_data(*SHAPES[shape_name][0])
        x, fold_ids = model_data.x.dense.copy(), np.arange(len(model_data)) % 3
        if case == "large means":
            x += 1e6
        elif case == "outlier":
            x += 1e3
            x[0, 5] = 1e9
        elif case == "constant":
            x[fold_ids > 0, 1::3] = 0.1
        else:
            x[fold_ids > 0, 1] = x[fold_ids > 0, 0] * (1 + 1e-5 * x[fold_ids > 0, 2])
        model_data = replace(model_data, x=DesignMatrix.from_dense(x))
        with record_methods() as used_methods:
            assert_splits_match_reference(
                model_data,
                create_matrix_free_spec(model_data, unpenalized_count=2),
                KFoldSplits(3),
                fold_ids,
            )
        assert (used_methods == {SHAPES[shape_name][1]}) == (case in ("large means", "constant"))

    @pytest.mark.parametrize("shape_name", ["tall", "wide"])
    @pytest.mark.parametrize("penalty", [1e-12, 0])
    def test_vanishing_penalty_gives_minimum_norm_solution(self, shape_name, penalty):
        model_data = simulate_model_data(*SHAPES[shape_name][0])
        x = np.hstack([model_data.x.dense, model_data.x.dense[:, :1]])
        x[-1] = x[-2]  # There is a repeated column, and a repeated row with another response.
        model_data = replace(
            model_data, x=DesignMatrix.from_dense(x), weights=np.ones(len(x)), offset=None
        )
        spec = replace(
            create_matrix_free_spec(model_data, standardize=False),
            penalty_factors=np.ones(x.shape[1]),
        )
        actual = create_solver(InMemoryData(model_data), spec).compute_coefficients(
            np.array([penalty])
        )
        assert_paths_close(
            actual[:, 0, 1:], model_data.y @ np.linalg.pinv(x - x.mean(axis=0), rcond=1e-12).T
        )

    def test_step_limit_falls_back_to_decomposition(self):
        config = replace(MATRIX_FREE_CONFIG, lanczos_steps_per_dimension=0.1)
        model_data = simulate_model_data(30, 45)
        with record_methods() as used_methods:
            assert_splits_match_reference(
                model_data,
                create_problem_spec(model_data, config=config),
                KFoldSplits(3),
                np.arange(30) % 3,
            )
        assert used_methods == {"dual lanczos", "cholesky reduction", "eigendecomposition"}

    @pytest.mark.parametrize("shape", [(90, 2, 40), (40, 2, 90)])
    def test_sparse_design_with_large_scale_column_falls_back_to_cg(self, shape):
        config = replace(MATRIX_FREE_CONFIG, cg_min_columns=0)
        model_data = simulate_model_data(*shape, density=0.05)
        model_data.x.dense[:, 0] *= 1e7
        spec = create_problem_spec(model_data, standardize=False, config=config)
        with record_methods() as used_methods:
            actual = create_solver(InMemoryData(model_data), spec).compute_coefficients(PENALTIES)
            assert_splits_match_reference(
                model_data, spec, KFoldSplits(3), np.arange(len(model_data)) % 3
            )
        np.testing.assert_allclose(
            actual, solve_augmented_system(model_data, spec, PENALTIES), rtol=1e-7
        )
        assert used_methods - {"dual lanczos", "golub-kahan"} == {"conjugate gradients"}

    def test_coefficients_do_not_depend_on_earlier_calls(self):
        model_data = simulate_model_data(30, 45)
        new_solver, reused_solver = (
            create_solver(InMemoryData(model_data), create_matrix_free_spec(model_data))
            for _ in "ab"
        )
        reused_solver.compute_coefficients(np.array([1e-3]))
        reused_solver.compute_df(PENALTIES)
        for solver in reused_solver, pickle.loads(pickle.dumps(reused_solver)):
            np.testing.assert_array_equal(
                solver.compute_coefficients(PENALTIES), new_solver.compute_coefficients(PENALTIES)
            )


@pytest.mark.parametrize("shape", [(260, 400), (800, 360)])
def test_coarse_losses_have_two_significant_digits(shape):
    model_data, penalties = simulate_model_data(*shape), np.array([30, 3, 0.03])
    spec, fold_ids = create_problem_spec(model_data), np.arange(len(model_data)) % 3
    with record_methods() as used_methods:
        solver = create_solver(InMemoryData(model_data), spec)
        split_fits = solver.fit_splits(assign_folds(model_data, fold_ids), KFoldSplits(3))
        accumulators = split_fits.accumulate_losses(
            penalties, MeanSquaredError(spec.family), coarse=True
        )
    etas = predict_reference_splits(model_data, spec, KFoldSplits(3), fold_ids, penalties)
    for fold_id, (accumulator, eta) in enumerate(zip(accumulators, etas, strict=True)):
        squared_errors = (model_data.y[0, fold_id::3] - eta[:, 0]) ** 2
        np.testing.assert_allclose(
            accumulator.loss_sums, squared_errors @ model_data.weights[fold_id::3], rtol=0.02
        )
    assert len(used_methods) == 1


@pytest.mark.parametrize(("row_count", "column_count"), [(20_000, 3_000), (600, 100_000)])
def test_sparse_design_is_never_densified(row_count, column_count):
    rng = np.random.default_rng(0)
    entry_count = 200_000
    entry_indices = (
        rng.integers(row_count, size=entry_count),
        rng.integers(column_count, size=entry_count),
    )
    x = sparse.csr_array((rng.normal(size=entry_count), entry_indices), (row_count, column_count))
    data = {"y": pd.Series(x @ rng.normal(size=column_count) + rng.normal(size=row_count)), "X": x}
    tracemalloc.start()
    path = ridge("y ~ X", data, nlambda=5)
    actual = path.cv(3).coef(1).to_numpy()
    if row_count < column_count:
        assert path.df[-1] < row_count
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * row_count * column_count / 4

    # The gradient of the objective is 0.
    y = data["y"].to_numpy()
    variances = x.power(2).mean(axis=0) - x.mean(axis=0) ** 2
    negative_gradient = x.T @ (y - actual[0] - x @ actual[1:])
    assert_paths_close([row_count / y.std() * variances * actual[1:]], [negative_gradient])
