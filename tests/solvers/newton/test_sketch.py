"""Cross-validation of wide data with a sketched Hessian as the preconditioner."""

import logging

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from support import assert_close, cross_validate_naively, get_split_indices

from ridgeformula import ridge
from ridgeformula.arrays import DesignMatrix
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.info import Method
from ridgeformula.solvers.newton import sketch


def simulate_wide_data(family, row_count=60, column_count=200, seed=0):
    """Simulate data with slowly decaying singular values, the worst case for a sketch."""
    rng = np.random.default_rng(seed)
    x = (
        rng.normal(size=(row_count, row_count))
        / np.arange(1, row_count + 1)
        @ rng.normal(size=(row_count, column_count))
    )
    eta = x @ rng.normal(size=column_count)
    eta /= eta.std()
    y = {
        "gaussian": eta + rng.normal(size=row_count),
        "binomial": rng.binomial(1, expit(3 * eta)),
        "poisson": rng.poisson(np.exp(1 + eta)),
        "multinomial": np.digitize(3 * eta + rng.normal(size=row_count), [-1, 1]),
    }
    return pd.DataFrame(x).add_prefix("x").assign(y=y[family])


def assert_matches_naive_cv(data, formula="y ~ .", **options):
    cv = ridge(formula, data, nlambda=40, **options).cv(3)
    expected = cross_validate_naively(
        formula, data, cv.lambdas, get_split_indices(cv.foldid), **options
    )[0]
    np.testing.assert_allclose(cv.cvm, expected, rtol=1e-6)


@pytest.fixture
def count_reductions(caplog):
    """Return a function that counts the row-space reductions in the DEBUG log."""
    caplog.set_level(logging.DEBUG, "ridgeformula.solvers")
    return lambda: caplog.text.count(Method.CHOLESKY_REDUCTION)


@pytest.mark.parametrize(("row_count", "rank"), [(20, 20), (100, 10)])
def test_sketch_of_low_rank_design_is_exact(row_count, rank):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, rank)) @ rng.normal(size=(rank, 150))
    x[:, :2] = rng.normal(size=(row_count, 2))
    weights, penalty_weights = (
        rng.uniform(size=row_count),
        rng.uniform(size=150) * (np.arange(150) >= 2),
    )
    actual = sketch.build_sketched_hessian(
        DesignMatrix.from_dense(x), weights, penalty_weights, np.zeros(150, dtype=bool)
    )
    assert_close(actual @ np.eye(150), x.T * weights @ x)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": False}, {"formula": "y ~ . - 1"}, {"penalty_factor": {"x0": 0, "x1": 9}}],
    ids=str,
)
def test_sketched_cv_matches_naive_cv(family, options):
    assert_matches_naive_cv(simulate_wide_data(family), family=family, **options)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_nearly_square_cv_matches_naive_cv(family):
    assert_matches_naive_cv(simulate_wide_data(family, 180, 160), family=family)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_bounded_cv_matches_naive_cv(family):
    config = SolverConfig(sketch_min_size=0)
    assert_matches_naive_cv(
        simulate_wide_data(family, 45, 70), family=family, lower_limits=0, _solver_config=config
    )


def test_sketched_folds_skip_row_space_reduction(count_reductions):
    ridge("y ~ .", simulate_wide_data("binomial"), family="binomial").cv(extend=False)
    assert count_reductions() == 1


def test_unconverged_folds_fall_back_to_row_space_reduction(count_reductions):
    config = SolverConfig(sketch_base_iterations=1, sketch_rows_per_iteration=1000)
    ridge("y ~ .", simulate_wide_data("binomial"), family="binomial", _solver_config=config).cv(
        3, extend=False
    )
    assert count_reductions() == 1 + 3
    assert_matches_naive_cv(
        simulate_wide_data("binomial"), family="binomial", _solver_config=config
    )


@pytest.mark.filterwarnings("ignore::ridgeformula.RidgeWarning")  # The last lambda may be best.
def test_tiny_penalty_determines_null_space_coefficients():
    data, lambdas = (
        simulate_wide_data("poisson").assign(y=lambda data: data["y"] + 1),
        [1, 1e-9, 1e-12],
    )
    cv = ridge("y ~ .", data, lambdas, family="poisson").cv(3)
    expected = cross_validate_naively(
        "y ~ .", data, lambdas, get_split_indices(cv.foldid), family="poisson"
    )[0]
    np.testing.assert_allclose(cv.cvm, expected, rtol=1e-5)


@pytest.mark.parametrize("noise_scale", [1000])
def test_cv_detects_signal_when_noise_rank_exceeds_sketch_rank(noise_scale):
    rng = np.random.default_rng(1)
    latent_signal, noise = rng.normal(size=250), noise_scale * rng.normal(size=(250, 40))
    x = np.hstack([noise, 0.3 * latent_signal[:, None] + rng.normal(size=(250, 500))])
    data = pd.DataFrame(x).add_prefix("x").assign(y=rng.binomial(1, expit(6 * latent_signal)))
    cv = ridge("y ~ .", data, family="binomial", standardize=False).cv()
    assert cv.cvm.min() < 0.9 * cv.cvm[:100].min()


def test_sparse_design_matches_dense_design():
    rng = np.random.default_rng(0)
    x = sparse.csr_array(rng.poisson(0.01, size=(180, 1600)) * 1.0)
    y = rng.binomial(1, expit(x @ rng.normal(size=1600)))
    sparse_cv, dense_cv = (
        ridge("y ~ x", {"x": design, "y": y}, family="binomial").cv(3)
        for design in (x, x.toarray())
    )
    assert_close(sparse_cv.cvm, dense_cv.cvm, 1e-6)
