"""Coercion of columns to numbers or factors."""

import datetime
from decimal import Decimal

import pandas as pd
from support import assert_close, build_model_matrix, load_table

DATA = load_table("train")


def test_objects_decimals_and_dates_are_numbers():
    days = [0, 366, 18262, 5]
    data = pd.DataFrame(
        {
            "y": [1, 3, 2, 5],
            "o": pd.Series([1, 2.5, 3, 0], dtype=object),
            "d": [Decimal("1.5"), Decimal(2), Decimal(7), Decimal(0)],
            "stamp": pd.to_datetime(days, unit="D"),
            "zoned": pd.to_datetime(days, unit="D", utc=True).tz_convert("Asia/Tokyo"),
            "date": [
                datetime.date(1970, 1, 1) + datetime.timedelta(day_count) for day_count in days
            ],
            "span": pd.to_timedelta(days, "D"),
        }
    )
    assert_close(
        build_model_matrix("y ~ .", data).T,
        [[1, 2.5, 3, 0], [1.5, 2, 7, 0], days, days, days, days],
    )


def test_decimals_among_other_numbers_are_numbers():
    data = {"y": [1, 3, 2], "d": [Decimal("1.5"), 0, 2.25]}
    assert build_model_matrix("y ~ d", data)["d"].tolist() == [1.5, 0, 2.25]


def test_bins_with_labels_are_ordered_and_intervals_are_not():
    assert list(
        build_model_matrix("y ~ g", DATA.assign(g=pd.cut(DATA["x"], 3, labels=[*"abc"])))
    ) == [
        "g.L",
        "g.Q",
    ]
    assert (
        build_model_matrix("y ~ g", DATA.assign(g=pd.cut(DATA["x"], 3))).isin([0, 1]).all(axis=None)
    )
