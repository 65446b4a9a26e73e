"""The format argument of as.Date."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from support import build_model_matrix, load_reference

from ridgeformula import RidgeError
from ridgeformula.formula.functions.date_formats import DateFormat

DATES = pd.date_range("2019-01-01", periods=40)


@pytest.mark.parametrize("case", load_reference("values")["parsed"], ids=lambda case: case["text"])
def test_parsed_date_matches_r(case):
    actual = DateFormat.from_text(case["format"]).parse(case["text"])
    assert_equal(actual, np.nan if case.get("days") is None else case["days"])


def test_rows_with_trailing_time_are_kept():
    text = DATES.strftime("%Y-%m-%d") + np.resize(["", " 10:30:00"], 40)
    actual = build_model_matrix('y ~ as.Date(text, format = "%F")', {"text": text, "y": range(40)})
    assert actual.iloc[:, 0].tolist() == [*range(17897, 17937)]


@pytest.mark.parametrize(
    ("format", "message"),
    [("%D", "directive %D"), ("%x", "directive %x"), ("%m/%d/%y", "does not read as")],
)
def test_format_that_would_misparse_year_raises(format, message):
    data = {"text": DATES.strftime("%m/%d/%Y"), "y": range(40)}
    with pytest.raises(RidgeError, match=message):
        build_model_matrix(f'y ~ as.Date(text, format = "{format}")', data)
