"""cut() of dates."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import build_model_matrix, load_reference

from ridgeformula import RidgeError, RidgeWarning, load, ridge

DATA = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=121), "y": np.sin(range(121))})


@pytest.mark.parametrize(("term", "labels"), load_reference("values")["cuts"].items())
def test_intervals_and_labels_match_r(term, labels):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*made 1 present value", RidgeWarning)
        actual = build_model_matrix(f"y ~ 0 + {term}", DATA)
    expected = pd.get_dummies(pd.Series(labels).dropna())
    assert list(actual) == [term + label for label in expected]
    assert actual.index.equals(expected.index)
    assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "breaks", ['"month"', 'c("2023-03-01", "2023-04-01", "2023-05-01")', "month_starts"]
)
def test_breaks_are_in_time_zone_of_column(breaks):
    times = pd.date_range("2023-03-30", periods=96, freq="h", tz="Africa/Cairo")
    context = {"month_starts": pd.date_range("2023-03-01", periods=3, freq="MS").to_numpy()}
    actual = build_model_matrix(
        f"y ~ cut(time, {breaks})", {"time": times, "y": range(96)}, context=context
    )
    assert list(actual) == [f"cut(time, {breaks})2023-04-01"]
    assert_array_equal(actual.iloc[:, 0], times.month == 4)


def test_intervals_fitted_on_dask_round_trip_through_save(tmp_path):
    fit = ridge('y ~ cut(day, "month")', dd.from_pandas(DATA, npartitions=3)).at(0)
    expected = DATA.groupby(DATA["day"].dt.month)["y"].transform("mean")
    actual = load(fit.save(tmp_path / "fit.json")).predict(DATA[55:65])
    np.testing.assert_allclose(actual, expected[55:65], atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [('"fortnight"', "breaks must be one of"), ('"month", right = TRUE', "right = FALSE")],
)
def test_unsupported_breaks_raise(arguments, message):
    with pytest.raises(RidgeError, match=message):
        build_model_matrix(f"y ~ cut(day, {arguments})", DATA)


def test_breaks_accept_aggregates_and_infinity():
    actual = build_model_matrix("y ~ 0 + cut(day, c(-Inf, median(day), Inf))", DATA)
    assert [name.rpartition(")")[2] for name in actual] == ["-Inf", "2020-03-01"]
    assert_array_equal(actual.iloc[:, 1], DATA["day"] >= "2020-03-01")
