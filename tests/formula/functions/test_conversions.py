"""as.Date parses text, and its factor levels are labelled as dates."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, build_model_matrix, load_table

from ridgeformula import RidgeError, RidgeWarning

DATA = load_table("train")
DATES = pd.Series(pd.date_range("2024-02-27", periods=5).repeat(14))


@pytest.mark.parametrize(
    ("pattern", "call"),
    [
        ("%Y-%m-%d", "as.Date(t)"),
        ("%Y/%m/%d", "as.Date(t)"),
        ("%Y-%m-%dT23:59:00", "as.Date(t)"),
        ("%d.%m.%Y", "as.Date(t, '%d.%m.%Y')"),
    ],
)
@pytest.mark.parametrize("dtype", [str, "category"])
def test_text_is_parsed_as_dates(pattern, call, dtype):
    data = DATA.assign(t=DATES.dt.strftime(pattern).astype(dtype))
    actual = build_model_matrix(f"y ~ {call} + factor({call})", data)
    assert_close(actual.iloc[:, 0], 19780 + np.arange(70) // 14)
    assert [name[-10:] for name in actual][1:] == [
        "2024-02-28",
        "2024-02-29",
        "2024-03-01",
        "2024-03-02",
    ]


def test_date_vectors_work_in_cut_and_in_operator():
    term = "cut(t, as.Date(c('2024-01-01', '2024-02-29', '2024-12-31')))"
    actual = build_model_matrix(
        f"y ~ {term} + I(t %in% as.Date(['2024-02-27']))", DATA.assign(t=DATES)
    )
    assert actual.sum().tolist() == [42, 14]


def test_unparsable_date_is_reported():
    text = DATES.dt.strftime("%Y-%m-%d")
    with pytest.warns(RidgeWarning, match=r"as.Date\(t\) made 1 present"):
        assert (
            len(build_model_matrix("y ~ as.Date(t)", DATA.assign(t=["2024-02-30", *text[1:]])))
            == 69
        )
    with pytest.raises(RidgeError, match=r"'01/03/2024'.*format ="):
        build_model_matrix("y ~ as.Date(t)", DATA.assign(t=DATES.dt.strftime("%d/%m/%Y")))


def test_constant_is_parsed_like_column():
    data = DATA.assign(t=DATES.to_numpy())
    actual = build_model_matrix("y ~ I(t >= as.Date('2024-02-29 12:00'))", data)
    assert actual.iloc[:, -1].sum() == 3 * 14  # As in R, the time of day is dropped.
    with pytest.raises(RidgeError, match="'01/03/2024' does not read as 2020-01-31"):
        build_model_matrix("y ~ I(t >= as.Date('01/03/2024'))", data)
