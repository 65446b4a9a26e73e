"""``RidgePath.solver_info`` and the DEBUG log name the method that the dispatch selects."""

import logging
import pickle

import numpy as np
import pytest
from support import simulate_data

from ridgeformula import ridge

REDUCTION_PREFIX = "row-space reduction by pivoted Cholesky, then "


@pytest.mark.parametrize(
    ("shape", "options", "expected_method", "is_iterative"),
    [
        ((60, 4), {}, "eigendecomposition of the Gram matrix", False),
        ((60, 4), {"lambdas": 0}, "QR and SVD", False),
        ((700, 200), {}, "Lanczos on the Gram matrix", True),
        ((250, 200), {}, "Golub-Kahan bidiagonalization", True),
        ((100, 400), {}, "Lanczos on the dual system", True),
        ((20, 50), {}, REDUCTION_PREFIX + "eigendecomposition of the Gram matrix", False),
        ((60, 4), {"family": "poisson"}, "L-BFGS with a Hessian preconditioner", True),
        (
            (20, 50),
            {"family": "poisson"},
            REDUCTION_PREFIX + "L-BFGS with a Hessian preconditioner",
            True,
        ),
        ((60, 4), {"family": "poisson", "lower_limits": 0}, "L-BFGS with an active set", True),
    ],
)
def test_solver_info_names_the_method(shape, options, expected_method, is_iterative):
    data = simulate_data(*shape).assign(y=lambda data: np.round(abs(data["y"])))
    info = ridge("y ~ .", data, **options).solver_info
    assert (info.method, info.iterations > 0) == (expected_method, is_iterative)
    assert info.converged is True


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_solver_info_does_not_depend_on_earlier_calls(family):
    data = simulate_data(100, 400).assign(y=lambda data: np.round(abs(data["y"])))
    expected = ridge("y ~ .", data, family=family).solver_info
    path = ridge("y ~ .", data, family=family)
    path.cv(3).coef(path.lambdas[-1] / 100)
    assert pickle.loads(pickle.dumps(path)).solver_info == path.solver_info == expected


def test_debug_log_reports_the_method_and_iterations(caplog):
    path = ridge("y ~ .", simulate_data(700, 200))
    with caplog.at_level(logging.DEBUG, "ridgeformula"):
        info = path.solver_info
    assert caplog.messages == [
        f"method=Lanczos on the Gram matrix, iterations={info.iterations}, converged=True"
    ]
