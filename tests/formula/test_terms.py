"""Expansion of formulas into terms."""

import pytest
from support import build_model_matrix, load_table

from ridgeformula import RidgeError, RidgeWarning, ridge

DATA = load_table("train")


@pytest.mark.parametrize(
    ("response", "name"),
    [("scale(y)", "y"), ("log(`a.b`)", "a.b"), ("log(C)", "C"), ("np.log(I)", "I")],
)
def test_dot_excludes_response(response, name):
    assert list(
        build_model_matrix(f"{response} ~ .", DATA[["y", "x"]].rename(columns={"y": name}))
    ) == ["x"]


def test_response_on_right_side_warns():
    with pytest.warns(RidgeWarning, match="also on the right") as warning_records:
        assert list(ridge("y ~ y + x", DATA).model_matrix()) == ["x"]
    assert warning_records[0].filename == __file__


def test_subtracting_a_column_keeps_its_missing_rows():
    assert len(build_model_matrix("y ~ . - m")) == len(DATA)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Salary ~ .^6", "25,000"),
        ("Salary ~ .^1000000", "25,000"),
        ("Salary ~ . * . * . * . * . * . * .", "25,000"),
        ("Salary ~ factor(AtBat):factor(Hits):factor(Runs)", "25,000"),
        ("Salary ~ poly(Hits, 1e9)", "from 1 to 30"),
        ("Salary ~ " + "(" * 5000 + "Hits" + ")" * 5000, "nested"),
        ("Salary ~ I(" + "*".join(["Hits"] * 5000) + ")", "nested"),
        ("Salary ~ " + "-" * 5000 + "Hits", "nested"),
    ],
    ids=lambda text: text[:30],
)
def test_oversized_formula_raises(formula, message):
    with pytest.raises(RidgeError, match=message):
        ridge(formula, load_table("hitters"))
