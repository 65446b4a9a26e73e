"""Polynomial contrasts are accurate for any number of levels."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import build_model_matrix, load_reference

from ridgeformula import RidgeError


def build_polynomial_contrasts(level_count):
    codes = np.arange(2 * level_count) % level_count
    data = {"y": np.sin(np.arange(2 * level_count)), "g": pd.Categorical(codes, ordered=True)}
    return build_model_matrix("y ~ g", data).to_numpy()[:level_count]


def test_polynomial_contrasts_match_r():
    np.testing.assert_allclose(
        build_polynomial_contrasts(22), load_reference("functions")["poly"], atol=1e-8
    )


@pytest.mark.parametrize("level_count", [2, 20, 21, 52, 95])
def test_polynomial_contrasts_match_exact_arithmetic(level_count):
    x = np.array([Fraction(2 * i + 1 - level_count) for i in range(level_count)])
    exact_polynomials = [x**0, x]
    while len(exact_polynomials) < level_count:
        ratio = (exact_polynomials[-1] @ exact_polynomials[-1]) / (
            exact_polynomials[-2] @ exact_polynomials[-2]
        )
        exact_polynomials.append(x * exact_polynomials[-1] - ratio * exact_polynomials[-2])
    expected = [
        (polynomial * abs(polynomial) / (polynomial @ polynomial)).astype(float)
        for polynomial in exact_polynomials[1:]
    ]  # signed squares
    expected = np.sign(expected) * np.sqrt(np.abs(expected))
    np.testing.assert_allclose(build_polynomial_contrasts(level_count), expected.T, atol=1e-10)


def test_too_many_levels_raise():
    with pytest.raises(RidgeError, match="g has 96 levels, and polynomial contrasts can code 95"):
        build_polynomial_contrasts(96)
