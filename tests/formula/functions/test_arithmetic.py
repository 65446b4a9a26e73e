"""Arithmetic follows R's rules, in float64."""

import numpy as np
import pytest
from scipy import sparse
from support import assert_close, build_model_matrix, load_reference, load_table

from ridgeformula import RidgeError

DATA = load_table("train")


def test_arithmetic_is_in_float64():
    data = {"y": [1, 3, 2], "i": np.array([100, 120, 7], "int8"), "k": [2**62, 2**61, 5]}
    expected = [[1e4, 100 * 2.0**62], [14400, 120 * 2.0**61], [49, 35]]
    assert build_model_matrix("y ~ I(i^2) + i:k", data).to_numpy().tolist() == expected


def test_second_argument_is_not_modified():
    data = DATA.copy()
    assert_close(
        build_model_matrix("y ~ log(y + 1, z)", data[data["z"] != 1]).iloc[:, 0],
        (np.log(data["y"] + 1) / np.log(data["z"]))[data["z"] != 1],
    )
    with pytest.raises(RidgeError, match="1 argument"):
        build_model_matrix("y ~ np.log(y, z)", data)
    assert data.equals(DATA)


def test_equivalent_expressions_give_equal_columns():
    assert_close(
        build_model_matrix("y ~ np.log(z) + C(i) + I(x**2)"),
        build_model_matrix("y ~ log(z) + factor(i) + I(x^2)"),
    )
    assert_close(
        build_model_matrix("y ~ I((m - mean(m)) / sd(m))"), build_model_matrix("y ~ scale(m)")
    )
    assert list(build_model_matrix("y ~ cut(i, 2)")) == ["cut(i, 2)(3.5,6]"]
    assert (
        build_model_matrix("y ~ as.numeric(t)", DATA.assign(t=DATA["z"].astype(str)))
        .iloc[:, 0]
        .equals(DATA["z"])
    )


def test_log_of_integer_power_is_exact():
    data = {"y": [1, 3, 2], "x": [1000, 1e15, 2**29]}
    actual = build_model_matrix("y ~ log(x, 10) + log(x, base = 2)", data).to_numpy()
    assert (actual[0, 0], actual[1, 0], actual[2, 1]) == (3, 15, 29)


@pytest.mark.parametrize("digits", [0, 1, 2])
def test_round_breaks_ties_as_in_r(digits):
    x = np.arange(-1300, 1301) * 5 / 1000
    actual = build_model_matrix(f"y ~ round(x, {digits})", {"y": np.sin(x), "x": x}).iloc[:, 0]
    assert (actual * 10**digits).round().tolist() == load_reference("functions")["round"][digits]


@pytest.mark.parametrize(("call", "expected"), load_reference("functions")["seq"].items())
def test_seq_matches_r(call, expected):
    recorded_sequences = []
    build_model_matrix(
        f"y ~ f(x, {call})",
        context={"f": lambda x, sequence: recorded_sequences.append(sequence) or x},
    )
    assert_close(recorded_sequences[0], expected, 1e-13)


@pytest.mark.parametrize(
    "call", ["seq(1, 5, by = -1)", "seq(0, 1e9)", "seq(1, 2, 0)", "seq()", "seq(x)"]
)
def test_invalid_sequence_raises(call):
    with pytest.raises(RidgeError, match="Cannot compute seq"):
        build_model_matrix(f"y ~ cut(x, {call})")


@pytest.mark.parametrize("term", ["I(G + 1)", "exp(G)", "I(G * x)", "I(G > 0)", "offset(G) + x"])
def test_arithmetic_that_densifies_sparse_matrix_raises(term):
    with pytest.raises(RidgeError, match="sparse matrix"):
        build_model_matrix(f"y ~ {term}", {**DATA, "G": sparse.eye_array(70, 3)})
