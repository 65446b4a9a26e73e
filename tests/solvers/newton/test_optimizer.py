"""The Newton optimizer, its factorizations and Chebyshev interpolation, tested on arrays."""

import numpy as np
import pytest
from scipy import optimize, sparse
from support import assert_close

from ridgeformula.arrays import DesignMatrix, ModelData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import KFoldSplits
from ridgeformula.families.binomial import Binomial
from ridgeformula.families.multinomial import Multinomial
from ridgeformula.families.poisson import Poisson
from ridgeformula.solvers.chebyshev import ChebyshevInterpolator
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.glm.row_loss import RowLoss
from ridgeformula.solvers.newton import factorizations
from ridgeformula.solvers.newton.hessians import SparseHessian
from ridgeformula.solvers.newton.objective import BatchObjective, ConvergenceScales
from ridgeformula.solvers.newton.optimizer import minimize_batch
from ridgeformula.solvers.newton.preconditioner import BatchPreconditioner


def create_row_loss(family, seed, row_count=300):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(row_count), rng.normal(size=(row_count, 3))])
    classes = np.eye(3)[rng.integers(3, size=row_count)].T
    y = classes if isinstance(family, Multinomial) else classes[:1]
    offset, fold_ids = rng.normal(size=y.shape) / 3, np.arange(row_count) % 3
    model_data = ModelData(
        DesignMatrix.from_dense(x), y, rng.uniform(0.5, 2, row_count), offset, fold_ids
    )
    return RowLoss(
        InMemoryData(model_data),
        family,
        family.build_output_contrasts(len(y)),
        SolverConfig(),
        KFoldSplits(3),
    )


FAMILIES = [Binomial(), Poisson(), Multinomial()]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_derivatives_match_finite_differences(family):
    loss, split_indices = create_row_loss(family, 0), np.array([1])
    theta = np.random.default_rng(1).normal(size=(1, loss.contrasts.shape[1], 4)) / 3

    def evaluate_loss(flat_theta):
        return loss.evaluate(flat_theta.reshape(theta.shape), split_indices, with_values=True)

    gradient = optimize.approx_fprime(
        theta.ravel(), lambda flat_theta: evaluate_loss(flat_theta).loss_values[0]
    )
    hessian = optimize.approx_fprime(
        theta.ravel(), lambda flat_theta: -evaluate_loss(flat_theta).negative_gradients.ravel()
    )
    assert_close(-evaluate_loss(theta).negative_gradients.ravel(), gradient, 1e-5)
    assert_close(loss.compute_hessians(theta, split_indices, observed=True)[0], hessian, 1e-5)
    assert_close(
        loss.float32_loss.evaluate(theta, split_indices, False).negative_gradients.ravel(),
        -gradient,
        1e-5,
    )


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
@pytest.mark.parametrize("scale_error", [1e-6, 1, 1e6])
def test_batch_converges_with_badly_scaled_preconditioner(family, scale_error):
    loss = create_row_loss(family, 2)
    null_theta = np.zeros((loss.contrasts.shape[1], 4))
    ridges = np.outer([100, 1, 1e-3], np.ones(null_theta.size))
    fixed_mask = np.zeros(ridges.shape, dtype=bool)
    objective = BatchObjective(
        loss,
        np.arange(3),
        ridges,
        fixed_mask,
        null_theta,
        ConvergenceScales(300, 300, 1),
        SolverConfig(),
    )
    preconditioner = BatchPreconditioner.from_factorizations(
        [
            factorizations.CholeskyFactorization.from_matrix(
                scale_error * 100 * np.eye(null_theta.size)
            )
        ],
        np.zeros(3, int),
    )
    batch_result = minimize_batch(
        objective, np.ones(ridges.shape), preconditioner, 1e-10, cold_start=True
    )
    assert batch_result.converged.all()

    def compute_objective_value(theta, fit_objective):
        return fit_objective.evaluate(theta[None], with_values=True).loss_values[0]

    for i, theta in enumerate(batch_result.thetas):
        fit_objective = objective.select_fits(np.array([i]))
        scipy_result = optimize.minimize(
            compute_objective_value, np.zeros(null_theta.size), args=(fit_objective,)
        )
        np.testing.assert_allclose(theta, scipy_result.x, atol=1e-5)
        assert abs(fit_objective.evaluate(theta[None], False).negative_gradients).max() < 1e-8


@pytest.mark.parametrize("seed", range(3))
def test_schur_complement_matches_direct_solve(seed):
    rng = np.random.default_rng(seed)
    indicator_blocks = [
        sparse.eye_array(level_count, format="csr")[rng.integers(level_count, size=400)]
        for level_count in (5, 60, 9)
    ]
    x = sparse.hstack(
        [sparse.csr_array(rng.normal(size=(400, 3))), *indicator_blocks], format="csr"
    )
    ridge, rhs = rng.uniform(0.1, 1, 77), rng.normal(size=(4, 77))
    factorization = factorizations.factorize_hessian(
        SparseHessian(sparse.csr_array(x.T @ x), SolverConfig()), ridge
    )
    assert factorization.hessian.diagonal_columns == slice(8, 68) and factorization.is_exact
    assert_close(
        factorization.solve(rhs), np.linalg.solve((x.T @ x).toarray() + np.diag(ridge), rhs.T).T
    )


def test_per_fit_diagonals_solve_eliminated_columns_exactly():
    rng = np.random.default_rng(0)
    level_codes = np.arange(400) % 60
    x = np.hstack([rng.normal(size=(400, 3)), np.eye(60)[level_codes]])
    factorization = factorizations.factorize_hessian(
        SparseHessian(sparse.csr_array(x.T @ x), SolverConfig()), np.ones(63)
    )
    weights, ridge = rng.uniform(0, 2, 60)[level_codes], rng.uniform(0.1, 1, 63)
    hessian, rhs = x.T * weights @ x + np.diag(ridge), rng.normal(size=(1, 63))
    per_fit_diagonals = factorizations.PerFitDiagonals(
        (weights @ x[:, 3:])[None, None], ridge[None, None, 3:]
    )
    assert_close((factorization.solve(rhs, per_fit_diagonals) @ hessian)[:, 3:], rhs[:, 3:])


def test_nested_schur_complement_matches_direct_solve():
    config = SolverConfig(max_densified_block_cells=0, max_dense_schur_size=20)
    rng = np.random.default_rng(0)
    level_codes = (rng.permutation(400), rng.integers(300, size=400), rng.integers(4, size=400))
    indicator_blocks = [
        sparse.eye_array(factor_codes.max() + 1, format="csr")[factor_codes]
        for factor_codes in level_codes
    ]
    x = sparse.hstack(
        [sparse.csr_array(rng.normal(size=(400, 3))), *indicator_blocks], format="csr"
    )
    ridge, rhs = rng.uniform(0.1, 1, x.shape[1]), rng.normal(size=(4, x.shape[1]))
    factorization = factorizations.factorize_hessian(
        SparseHessian(sparse.csr_array(x.T @ x), config), ridge
    )
    assert_close(
        factorization.solve(rhs), np.linalg.solve((x.T @ x).toarray() + np.diag(ridge), rhs.T).T
    )


@pytest.mark.parametrize("decades", [1, 4, 9])
@pytest.mark.parametrize("tolerance", [1e-4, 1e-8])
@pytest.mark.parametrize("max_eigenvalue", [3.0, 1e3, 1e9])
def test_chebyshev_interpolation_meets_tolerance(decades, tolerance, max_eigenvalue):
    lambdas, eigenvalues = (
        np.geomspace(10.0**decades, 1, 200),
        np.geomspace(0.1, max_eigenvalue, 30),
    )
    interpolator = ChebyshevInterpolator.from_lambdas(lambdas, eigenvalue_bound=2 * max_eigenvalue)
    nodes = interpolator.compute_nodes(interpolator.estimate_degree(tolerance))
    node_values, expected = (
        eigenvalues / (eigenvalues + penalties[:, None]) for penalties in (nodes, lambdas)
    )
    max_error = abs(interpolator.interpolate(node_values, lambdas) - expected).max()
    assert (
        max_error < 10 * tolerance
        and max_error < 5 * abs(interpolator.estimate_errors(node_values)).max()
    )
    assert_close(interpolator.compute_nodes(2 * (len(nodes) - 1))[::2], nodes)
