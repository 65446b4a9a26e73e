"""Dates, durations and other constants from the caller, and their encoding for a saved file."""

import datetime
import json
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import build_model_matrix

from ridgeformula.design.constants import decode_constant, encode_constant

DATA = pd.DataFrame(
    {
        "day": pd.date_range("2020-01-01", periods=40),
        "delay": pd.to_timedelta(range(40), unit="D"),
        "y": np.sin(range(40)),
    }
)


@pytest.mark.parametrize(
    ("column", "cutoff"),
    [
        *(("day", np.datetime64("2020-01-11", unit)) for unit in ("D", "s", "us", "ns")),
        *(("delay", np.timedelta64(10, "D").astype(f"m8[{unit}]")) for unit in ("D", "s", "ns")),
        ("day", pd.Period("2020-01-11", "D")),
        ("day", np.array(np.datetime64("2020-01-11", "ns"))),
        ("delay", pd.Timedelta(days=10)),
    ],
)
def test_time_constant_is_counted_in_days(column, cutoff):
    formula = f"y ~ I({column} - cutoff) + I({column} > cutoff) + I({column} %in% cutoff)"
    offsets = np.arange(40) - 10
    expected = np.column_stack([offsets, offsets > 0, offsets == 0])
    assert_array_equal(build_model_matrix(formula, DATA, context={"cutoff": cutoff}), expected)


def test_nanosecond_arrays_and_function_results_stay_dates():
    context = {
        "holidays": np.array(["2020-01-02", "2020-01-05"], dtype="datetime64[ns]"),
        "get_start": lambda days: days.to_numpy("datetime64[ns]").min(),
    }
    actual = build_model_matrix(
        "y ~ I(day %in% holidays) + I(day - get_start(day))", DATA, context=context
    )
    assert_array_equal(actual.T, [np.isin(range(40), [1, 4]), range(40)])


def test_time_with_fractional_seconds_equals_its_row():
    times = pd.date_range("2020-01-01", periods=20, freq="123457us")
    data = {"time": times, "y": range(20)}
    context = {f"t{index}": time for index, time in enumerate(times)}
    formula = "y ~ " + " + ".join(f"I(time == {name})" for name in context)
    assert_array_equal(build_model_matrix(formula, data, context=context), np.eye(20))


@pytest.mark.parametrize(
    "constant",
    [
        pd.Timestamp("2020-01-01 10:00:00.000000001"),
        pd.Timestamp("2020-07-01", tz="Europe/Paris"),
        pd.Timestamp("9999-12-31"),
        pd.NaT,
        datetime.date(2020, 1, 1),
        datetime.time(9, 30),
        pd.Timedelta(-5, "ns"),
        pd.Period("2020Q2", "Q-MAR"),
        pd.Period("2020-02", "M"),
        Decimal("0.10"),
        Fraction(1, 3),
        {1: (2.0, "a"), "array": [{3}, None]},
    ],
    ids=repr,
)
def test_encoding_round_trip_preserves_type_and_value(constant):
    assert repr(decode_constant(json.loads(json.dumps(encode_constant(constant))))) == repr(
        constant
    )


def test_date_constants_match_levels_and_bytes_match_text():
    data = DATA.assign(day=np.resize(DATA["day"][:2], 40), sex=[b"F"] * 30 + [b"M"] * 10)
    context = {"days": np.array(["2020-01-02", "2020-01-01"], "datetime64[ns]"), "male": b"M"}
    actual = build_model_matrix(
        "y ~ factor(day, levels = days) + I(sex == male)", data, context=context
    )
    assert_array_equal(actual.T, [np.arange(40) % 2 == 0, np.arange(40) >= 30])
