"""The Lanczos method, on matrices whose eigenvalues are known."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from ridgeformula.solvers.least_squares.lanczos import (
    GolubKahan,
    Lanczos,
    MatvecResult,
    StoppingCriteria,
)


def multiply_diagonal(eigenvalues, vectors):
    return MatvecResult(vectors * eigenvalues[:, None], 2 * vectors)


def create_lanczos(eigenvalues, rhs, max_steps=500):
    """Return runs on diagonal matrices, which is general because Lanczos is rotation invariant."""
    eigenvalues = np.atleast_2d(eigenvalues)
    return Lanczos(
        partial(multiply_diagonal, eigenvalues), rhs, np.zeros(len(eigenvalues)), max_steps
    )


def solve_shifted_systems(lanczos, penalties, stopping_criteria=None):
    set_coordinates = lanczos.solve(np.array(penalties, dtype=float), stopping_criteria)
    return [
        None if coordinates is None else lanczos.expand_coordinates(i, coordinates)
        for i, coordinates in enumerate(set_coordinates)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_every_run_meets_tolerance_at_every_penalty(seed):
    rng = np.random.default_rng(seed)
    eigenvalues = np.arange(1.0, 301) ** -rng.uniform(0, 2.5, (3, 1))
    rhs, penalties = rng.normal(size=(3, 2, 300)), np.outer([1, 2, 3], [1e100, 10, 1e-2, 1e-6])
    for i, actual in enumerate(solve_shifted_systems(create_lanczos(eigenvalues, rhs), penalties)):
        expected = rhs[i] / (eigenvalues[i] + penalties[i, :, None, None])
        relative_errors = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(
            expected, axis=-1
        )
        assert relative_errors.max() < 1e-9


def test_step_count_equals_distinct_eigenvalue_count():
    eigenvalues, rhs = np.resize([1.0, 5, 9], 60), np.arange(1.0, 61)[None, None]
    lanczos = create_lanczos(eigenvalues, rhs)
    assert lanczos.solve(np.zeros((1, 1)))[0].shape == (1, 1, 3)
    np.testing.assert_allclose(solve_shifted_systems(lanczos, [[0]])[0], rhs / eigenvalues)
    np.testing.assert_allclose(lanczos.get_auxiliary_outputs(1)[0], 2 * rhs / np.linalg.norm(rhs))


def test_zero_rhs_gives_zero_solution():
    rhs = np.zeros((2, 2, 5))
    rhs[0, 0] = 1
    first_solution, second_solution = solve_shifted_systems(
        create_lanczos(np.ones((2, 5)), rhs), [[1], [1]]
    )
    np.testing.assert_allclose(first_solution[0], [[0.5] * 5, [0] * 5])
    assert not second_solution.any()


def test_only_failed_sets_return_none():
    ill_conditioned, well_conditioned = np.geomspace(1e-5, 1, 200), np.linspace(1, 2, 200)
    singular, nearly_singular = (
        np.append(min_eigenvalue, well_conditioned[1:]) for min_eigenvalue in (0, 1e-9)
    )
    lanczos = create_lanczos(
        [ill_conditioned, well_conditioned, singular, nearly_singular],
        np.ones((4, 1, 200)),
        max_steps=60,
    )
    actual = solve_shifted_systems(lanczos, np.zeros((4, 1)))
    assert [solution is None for solution in actual] == [True, False, True, True]
    np.testing.assert_allclose(actual[1][0, 0], 1 / well_conditioned)
    assert all(solution is not None for solution in solve_shifted_systems(lanczos, np.ones((4, 1))))


def test_tiny_eigenvalue_in_last_digit_of_rhs_is_detected():
    eigenvalues = np.append(np.linspace(1, 2, 200), 1e-18)
    assert solve_shifted_systems(
        create_lanczos(eigenvalues, eigenvalues[None, None]), [[1e-20]]
    ) == [None]


def test_coarse_solve_stops_at_residual_norm():
    eigenvalues, rhs = np.geomspace(1e-3, 1, 400), np.ones((1, 1, 400))
    lanczos, penalties, stopping_criteria = (
        create_lanczos(eigenvalues, rhs),
        np.array([[1e-4]]),
        StoppingCriteria(residual_norm=0.1),
    )
    coarse_solution = solve_shifted_systems(lanczos, penalties, stopping_criteria)[0]
    assert 0.05 < np.linalg.norm(rhs - (eigenvalues + 1e-4) * coarse_solution) <= 0.1
    assert (
        lanczos.solve(penalties, stopping_criteria)[0].size < lanczos.solve(penalties)[0].size / 2
    )


@pytest.mark.parametrize("penalty", [1e-2, 1e-4, 1e-7])
def test_coarse_solve_stops_within_objective_gap(penalty):
    eigenvalues, rhs = np.geomspace(1e-4, 1, 400), np.ones((1, 1, 400))
    lanczos, penalties, stopping_criteria = (
        create_lanczos(eigenvalues, rhs),
        np.array([[penalty]]),
        StoppingCriteria(objective_gap=10),
    )
    error = solve_shifted_systems(lanczos, penalties, stopping_criteria)[0] - rhs / (
        eigenvalues + penalty
    )
    assert np.sum(error**2 * (eigenvalues + penalty)) <= 10
    assert lanczos.solve(penalties, stopping_criteria)[0].size < lanczos.solve(penalties)[0].size


def test_coarse_solve_stops_at_explained_sum_of_squares():
    eigenvalues, rhs = np.geomspace(1e-3, 1, 400), np.ones((1, 1, 400))
    lanczos, penalties, max_explained = (
        create_lanczos(eigenvalues, rhs),
        np.array([[1e-5]]),
        np.sum(1 / eigenvalues),
    )
    x = solve_shifted_systems(
        lanczos, penalties, StoppingCriteria(explained_sum_of_squares=0.99 * max_explained)
    )[0]
    assert 0.99 * max_explained <= np.sum(2 * x - eigenvalues * x**2) < 0.995 * max_explained


def multiply_design(z, vectors):
    return MatvecResult(vectors @ z.T, vectors)


def create_golub_kahan_problem(singular_values, noise_sd, seed):
    """Return a run on Z = U diag(singular_values) Vᵀ, and a function for the exact solution."""
    rng, column_count = np.random.default_rng(seed), len(singular_values)
    left_vectors, right_vectors = (
        np.linalg.qr(rng.normal(size=(row_count, column_count)))[0]
        for row_count in (3 * column_count, column_count)
    )
    z = left_vectors * singular_values @ right_vectors.T
    y = z @ rng.normal(size=column_count) + noise_sd * rng.normal(size=3 * column_count)
    lanczos = GolubKahan(
        partial(multiply_design, z), y[None, None], np.zeros(1), 500, lambda u: u @ z
    )
    return (
        lanczos,
        lambda penalty: (
            right_vectors @ (y @ left_vectors * singular_values / (singular_values**2 + penalty))
        ),
    )


@pytest.mark.parametrize("noise_sd", [0, 1e-9, 1e-6, 1e-3, 1])
@pytest.mark.parametrize(
    "small_singular_values", [[], [0, 0, 0], [1e-6], [1e-4, 1e-7, 1e-9, 1e-12, 0, 0]]
)
def test_golub_kahan_solution_is_accurate_or_none(noise_sd, small_singular_values):
    lanczos, solve_exactly = create_golub_kahan_problem(
        np.append(np.geomspace(1, 0.01, 60), small_singular_values), noise_sd, 0
    )
    for penalty in np.logspace(2, -16, 19):
        if (actual := solve_shifted_systems(lanczos, [[penalty]])[0]) is None:
            assert small_singular_values and penalty <= 10 * max(1e-6 * min(noise_sd, 1), 1e-13)
        else:
            assert np.linalg.norm(actual[0, 0] - solve_exactly(penalty)) < 1e-8 * np.linalg.norm(
                solve_exactly(penalty)
            )


def test_solution_does_not_depend_on_call_order_or_thread():
    eigenvalues, rhs = np.geomspace(1e-4, 1, 300), np.ones((1, 1, 300))
    penalties = [1, 1e-4, 0.1, 1e-3, 10, 1e-2] * 2
    expected = [
        solve_shifted_systems(create_lanczos(eigenvalues, rhs), [[penalty]])[0]
        for penalty in penalties
    ]
    shared_lanczos = create_lanczos(eigenvalues, rhs)
    with ThreadPoolExecutor(6) as pool:
        concurrent_solutions = list(
            pool.map(
                lambda penalty: solve_shifted_systems(shared_lanczos, [[penalty]])[0], penalties
            )
        )
    np.testing.assert_array_equal(concurrent_solutions, expected)
    np.testing.assert_array_equal(
        solve_shifted_systems(pickle.loads(pickle.dumps(shared_lanczos)), [[1]])[0], expected[0]
    )


def test_run_resumes_after_interrupted_step():
    eigenvalues, call_counter = np.geomspace(1e-2, 1, 50)[None], iter(range(10**6))

    def multiply_with_interrupt(vectors):
        if next(call_counter) == 4:
            raise KeyboardInterrupt
        return multiply_diagonal(eigenvalues, vectors)

    lanczos = Lanczos(multiply_with_interrupt, np.ones((1, 1, 50)), np.zeros(1), 100)
    with pytest.raises(KeyboardInterrupt):
        solve_shifted_systems(lanczos, [[0.1]])
    np.testing.assert_allclose(
        solve_shifted_systems(lanczos, [[0.1]])[0][0], 1 / (eigenvalues + 0.1), rtol=1e-8
    )
