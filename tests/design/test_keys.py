"""Arguments that name a term or a column accept the formula's own spelling."""

import pytest
from support import assert_close, load_table

from ridgeformula import RidgeError, ridge

DATA = load_table("train").assign(site=lambda data: data["i"])


@pytest.mark.parametrize(
    ("term", "key"),
    [
        ("I(z^.5)", "I(z^.5)"),
        ("I(z**2.0/1e3)", "I(z**2.0/1e3)"),
        ("I(z > 1.50)", "I(z > 1.50)TRUE"),
        ("poly(z, 1L)", "poly(z, 1L)"),
        ("Q('dot.name')", "Q('dot.name')"),
        ("z %in% i", "z %in% i"),
        ("log(z + 100000):i", "i:log(z + 100000)"),
    ],
)
def test_dict_key_is_equivalent_to_positional_entry(term, key):
    formula = f"y ~ x + {term}"
    actual = ridge(formula, DATA, 1, penalty_factor={key: 3}).coef(1)
    assert_close(actual, ridge(formula, DATA, 1, penalty_factor=[1, 3]).coef(1))
    bounded_coefficients = ridge(
        formula, DATA, 1, lower_limits={key: 0}, upper_limits={key: 0}
    ).coef(1)
    assert bounded_coefficients.iloc[-1] == 0


def test_level_in_key_is_not_normalized():
    with pytest.raises(RidgeError, match="not a term or a column"):
        ridge("y ~ factor(i)", DATA, 1, penalty_factor={"factor(i)02": 0})


def test_label_key_may_be_spelled_as_in_formula():
    fit = ridge("y ~ x + I(z^.5)", DATA).at(1)
    assert "Root dose" in fit.summary(labels={"I(z^.5)": "Root dose"}).as_text()


def test_error_explains_that_groups_column_is_in_index():
    with pytest.raises(RidgeError, match=r"'site' is in the data's index"):
        ridge("y ~ x + z", DATA.set_index("site")).cv(groups="site")
