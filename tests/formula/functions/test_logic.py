"""Comparisons use the literal's exact value, for every column dtype."""

import datetime

import numpy as np
import pandas as pd
import pytest
from support import assert_close, build_model_matrix, load_table

from ridgeformula import RidgeError, RidgeWarning, ridge

DATA = load_table("train")


@pytest.mark.parametrize("time_zone", [None, "Asia/Tokyo"])
def test_dates_compare_with_dates(time_zone):
    data = DATA.assign(t=pd.date_range("2020-01-01", periods=70, tz=time_zone))
    terms = "I(t == '2020-01-20') + I(t > as.Date('2020-01-20')) + I(day <= t) + I(t %in% days)"
    context = {"day": datetime.date(2020, 1, 20), "days": {"2020-01-02", "2020-01-03"}}
    assert build_model_matrix(f"y ~ {terms}", data, context=context).sum().tolist() == [
        1,
        50,
        51,
        2,
    ]
    with pytest.raises(RidgeError, match="cannot be compared with 'soon'"):
        build_model_matrix("y ~ I(x == 'soon')")


def test_float32_column_matches_decimal_literals():
    data, formula = (
        DATA.assign(f=DATA["i"] / 10),
        "y ~ I(f == 0.1) + I(f > 0.3) + factor(f) + cut(f, c(0, 0.1, 0.3, 1))",
    )
    assert build_model_matrix(formula, data.astype({"f": "float32"})).equals(
        build_model_matrix(formula, data)
    )


LARGE_IDS = np.resize(
    [1234567890123456701, 1234567890123456702, -1234567890123456701, 2**60, 2**60 + 1], 70
)


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        ("id == 1234567890123456701", LARGE_IDS[0] == LARGE_IDS),
        ("1234567890123456702 != id", LARGE_IDS[1] != LARGE_IDS),
        ("id > 1234567890123456701", LARGE_IDS[1] == LARGE_IDS),
        ("id == -1234567890123456701", LARGE_IDS[2] == LARGE_IDS),
        ("id == '1234567890123456702'", LARGE_IDS[1] == LARGE_IDS),
        (f"id == {2**60}", LARGE_IDS[3] == LARGE_IDS),
        ("id %in% [1234567890123456702, 5]", LARGE_IDS[1] == LARGE_IDS),
        ("id == other", np.sort(LARGE_IDS) == LARGE_IDS),
        ("as.integer(id) == 1234567890123456701", LARGE_IDS[0] == LARGE_IDS),
    ],
)
def test_large_integers_compare_exactly(comparison, expected):
    data = DATA.assign(id=LARGE_IDS, other=np.sort(LARGE_IDS))
    assert (
        build_model_matrix(f"y ~ x + I({comparison})", data).iloc[:, 1].tolist()
        == expected.tolist()
    )


def test_terms_with_adjacent_large_integers_remain_distinct():
    formula = "y ~ I(id == 1234567890123456701) + I(id == 1234567890123456702)"
    assert_close(
        build_model_matrix(formula, DATA.assign(id=LARGE_IDS)), LARGE_IDS[:, None] == LARGE_IDS[:2]
    )


def test_large_integers_stored_as_floats_warn():
    with pytest.warns(RidgeWarning, match="too large to keep every digit"):
        build_model_matrix("y ~ factor(id)", DATA.assign(id=LARGE_IDS.astype(float)))


def test_one_column_matrix_compares_as_a_column():
    x = np.arange(12.0)
    design = ridge("y ~ I(K > 4)", {"y": x**2, "K": x[:, None]}, 1).model_matrix()
    np.testing.assert_array_equal(design.iloc[:, 0], x > 4)
