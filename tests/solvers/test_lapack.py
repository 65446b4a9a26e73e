"""A LAPACK routine that reports failure raises an error, and its output is not used."""

import numpy as np
import pytest
from scipy.linalg import lapack
from support import load_table, simulate_data

from ridgeformula import RidgeError, ridge
from ridgeformula.solvers.lapack import invert_lower_triangular
from ridgeformula.solvers.newton.factorizations import CholeskyFactorization


def test_cholesky_raises_if_no_jitter_makes_the_matrix_positive():
    with pytest.raises(RidgeError, match="dpotrf returned info=2"):
        CholeskyFactorization.from_matrix(np.array([[1.0, 5.0], [5.0, 1.0]]))


def test_cholesky_accepts_a_column_without_information():
    factorization = CholeskyFactorization.from_matrix(np.diag([4.0, 0.0]))
    assert factorization.min_pivot_ratio == 0
    np.testing.assert_allclose(factorization.solve(np.array([[2.0, 0.0]])), [[0.5, 0.0]])


def test_singular_triangle_is_not_inverted():
    with pytest.raises(RidgeError, match="dtrtri returned info=2"):
        invert_lower_triangular(np.array([[1.0, 0.0], [1.0, 0.0]]))


def fit_graded_columns():
    data = simulate_data(30, 3)
    ridge("y ~ .", data.assign(x0=data["x0"] * 1e12), 0, standardize=False).coef()


def fit_wide_data():
    ridge("y ~ .", simulate_data(10, 30), 1.0).coef()


def validate_poisson_fit():
    ridge("count ~ x1", load_table("tall"), 1.0, family="poisson").loo()


@pytest.mark.parametrize(
    ("routine", "info", "run_fit"),
    [
        ("dgejsv", 1, fit_graded_columns),
        ("dpstrf", -1, fit_wide_data),
        ("dtrtri", 1, fit_wide_data),
        ("dtrtri", 1, validate_poisson_fit),
        ("dpotrs", -1, validate_poisson_fit),
    ],
)
def test_lapack_failure_propagates_to_caller(routine, info, run_fit, monkeypatch):
    original_routine = getattr(lapack, routine)
    monkeypatch.setattr(
        lapack, routine, lambda *args, **kwargs: (*original_routine(*args, **kwargs)[:-1], info)
    )
    with pytest.raises(RidgeError, match=f"{routine} returned info={info}"):
        run_fit()
