"""Keys of penalty_factor match terms regardless of spacing, quotes and interaction order."""

import numpy as np
import pytest
from support import assert_close, load_table, solve_reference

from ridgeformula import RidgeError, ridge

DATA = load_table("train")
FORMULA = "y ~ ns(x, 2) + I(z**2) + `odd name` + l * i + I(b == 'north')"


@pytest.mark.parametrize(
    ("key", "column_indices"),
    [
        ("ns(x,2)", [0, 1]),
        (" ns( x , 2 )2", [1]),
        ("I(z ** 2)", [2]),
        ("odd name", [3]),
        ("I(b=='north')", [6]),
        ("i : l", [7]),
    ],
)
def test_key_matching_ignores_spacing_quotes_and_order(key, column_indices):
    penalty_factors = np.where(np.isin(np.arange(8), column_indices), 0, 1)
    path = ridge(FORMULA, DATA, 9, penalty_factor={key: 0}, convention="textbook")
    assert_close(
        path.coef(9),
        solve_reference(path.model_matrix(), DATA["y"], 9, penalty_factors=penalty_factors),
    )


def test_names_differing_only_in_spaces_stay_distinct():
    data = DATA.assign(**{"ab": DATA["x"], "a b": DATA["z"]})
    formula = "y ~ ab + `a b`"
    for key, penalty_factors in (("ab", [0, 1]), ("a b", [1, 0])):
        expected = ridge(formula, data, 1, penalty_factor=penalty_factors).coef()
        assert_close(ridge(formula, data, 1, penalty_factor={key: 0}).coef(), expected)
    with pytest.raises(RidgeError, match="may be any of"):
        ridge(formula, data, penalty_factor={"a  b": 0})
