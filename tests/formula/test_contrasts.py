"""Tests of C() that the comparison with R's model.matrix does not cover."""

import pytest
from support import assert_close, build_model_matrix, load_table

from ridgeformula import RidgeError

DATA = load_table("train")


@pytest.mark.parametrize(
    ("term", "r_term"),
    [
        ('C(a, Treatment("b"))', "C(a, base = 3)"),
        ("C(a, Treatment(reference='b'))", "C(a, base = 3)"),
        ('C(a, contr.treatment, base = "b")', "C(a, base = 3)"),
        ("C(2 * i, Treatment(4))", "C(i, base = 2)"),
        ("C(o, Treatment)", "C(o, contr.treatment)"),
        ("C(a, Sum)", "C(a, contr.sum)"),
        ("C(a, Sum())", "C(a, contr.sum)"),
        ("C(a, Helmert)", "C(a, contr.helmert)"),
        ("C(a, Poly)", "C(a, contr.poly)"),
        ("C(a, ['b', 'B', 'a', 'A'])", "factor(a, c('b', 'B', 'a', 'A'))"),
        ("C(a, Sum, levels=['b', 'B', 'a', 'A'])", "C(factor(a, c('b', 'B', 'a', 'A')), sum)"),
    ],
)
def test_patsy_syntax_matches_r_syntax(term, r_term):
    assert_close(build_model_matrix(f"y ~ {term}"), build_model_matrix(f"y ~ {r_term}"))


def test_contrast_name_takes_precedence_over_column():
    data = DATA.assign(treatment=DATA["a"])
    assert_close(
        build_model_matrix("y ~ C(treatment, treatment)", data), build_model_matrix("y ~ a")
    )


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("C(a, contr.smu)", "must be one of.*Did you mean 'contr.sum'"),
        ("C(a, x)", "must be one of"),
        ("C(a, contr.sum, base = 2)", "only treatment contrasts have a base"),
        ("C(a, base = 5)", "base must be a whole number from 1 to 4"),
        ("C(a, Treatment('c'))", "'c' is not among its levels"),
        ("C(a, contr.sum(3))", "for 3 levels, not its 4"),
        ("C(a, contr.sum, 2)", "only some of the contrasts"),
        ("C(a, base = 1, levels = c('q', 'a', 'A', 'b', 'B'))", "'q', is in none of the rows"),
        ("Sum()", "not computed from any column"),
    ],
)
def test_invalid_contrast_raises(term, message):
    with pytest.raises(RidgeError, match=message):
        build_model_matrix(f"y ~ {term}")
