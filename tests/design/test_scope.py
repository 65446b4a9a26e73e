"""Resolution of a formula's names to columns, user functions and constants."""

import math

import numpy as np
import pytest
from support import assert_close, build_model_matrix, load_table

from ridgeformula import RidgeError, ridge

DATA = load_table("train")
z, global_vector = 99.0, np.arange(70.0)  # A formula must not resolve these globals as columns.


def test_formula_resolves_caller_functions_and_constants():
    def apply_hinge(x, knot):
        return np.maximum(x - knot, 0)

    knots, c, log = [0.0], 0.5, math.log  # noqa: F841  (the formula reads the first two)
    fit = ridge(
        "y ~ apply_hinge(x, knot = c) + log(z) + bs(x, knots = c(knots, c), degree = 1)", DATA, 1
    )
    original_predictions = fit.predict(DATA)
    knots[0] = 5
    assert_close(fit.model_matrix().iloc[:, :2].T, [apply_hinge(DATA["x"], 0.5), np.log(DATA["z"])])
    assert fit.predict(DATA).equals(original_predictions)
    model_matrix = build_model_matrix(
        "y ~ sqrt(z) + initial(b)",
        context={"sqrt": np.cbrt, "initial": lambda column: column.str[0]},
    )
    assert list(model_matrix) == ["sqrt(z)", "initial(b)n", "initial(b)S"]
    assert_close(model_matrix["sqrt(z)"], np.cbrt(DATA["z"]))


@pytest.mark.parametrize("formula", ["y ~ log(z)", "y ~ z"])
def test_global_variable_is_never_used_as_column(formula):
    with pytest.raises(RidgeError, match="no column 'z'"):
        ridge(formula, DATA, 1).predict(DATA.drop(columns="z"))
    for term in ("global_vector", "log(global_vector)", "I(x * global_vector)"):
        with pytest.raises(RidgeError, match="global_vector"):
            ridge(f"y ~ {term}", DATA)


@pytest.mark.parametrize(
    "formula", ["y ~ dot.nmae", "y ~ . - dotname", "Dot.Name ~ x", "y ~ . - log(dot_name)"]
)
def test_misspelled_column_error_suggests_closest_match(formula):
    with pytest.raises(RidgeError, match=r"Did you mean 'dot\.name'"):
        build_model_matrix(formula)
