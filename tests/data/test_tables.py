"""The supported table types, and lazy conversion of their columns."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from scipy import sparse
from support import assert_close, build_model_matrix, load_table, solve_reference

from ridgeformula import RidgeError, ridge
from ridgeformula.data import frames

DATA = load_table("train")


Y, X = DATA["y"].to_numpy(), DATA["x"].to_numpy()
MATRIX = np.random.default_rng(0).normal(size=(70, 3))
UNUSUAL_COLUMNS = {
    "nanoseconds": pa.array(np.arange(70) + 1, pa.time64("ns")),
    "lists": pa.array([[i] * (i % 3) for i in range(70)]),
    "structs": pa.array([{"a": 1}] * 70),
    "nulls": pa.nulls(70),
    "bytes": pa.array([b"\xff"] * 70),
}


@pytest.mark.parametrize(
    "container", [pa.table, dict, lambda columns: pl.from_arrow(pa.table(columns))]
)
def test_only_formula_columns_are_converted_and_only_once(container, monkeypatch):
    data = container({"y": Y, "x": X, "g": pa.array(DATA["a"].tolist())} | UNUSUAL_COLUMNS)
    conversion_calls, original_to_series = [], frames.to_series
    monkeypatch.setattr(
        frames, "to_series", lambda *args: conversion_calls.append(1) or original_to_series(*args)
    )
    fit = ridge("y ~ x + g + g:I(g == 'a')", data, 1).at()
    assert len(conversion_calls) == 2  # Only y and g are converted; x is read directly.
    assert list(fit.augment())[:8] == ["y", "x", "g", *UNUSUAL_COLUMNS]
    for name in ("lists", "structs"):
        with pytest.raises(RidgeError, match=f"'{name}' holds .* neither numbers nor levels"):
            ridge(f"y ~ {name}", data)


def test_unused_matrix_is_ignored():
    data = {"y": Y, "x": X, "S": sparse.csr_array(MATRIX), "words": MATRIX.astype(str)}
    assert_close(ridge("y ~ x", data, 0).coef(0), solve_reference(X[:, None], Y, 0))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 145, 2),
        pd.Index([f"r{i}" for i in range(70)], name="who"),
        pd.MultiIndex.from_product([range(7), [*"abcdefghij"]]),
    ],
)
def test_index_round_trips_through_arrow_and_is_not_a_predictor(index):
    actual = build_model_matrix("y ~ .", pa.Table.from_pandas(DATA[["y", "x"]].set_axis(index)))
    assert (
        list(actual) == ["x"] and actual.index.equals(index) and actual.index.names == index.names
    )


def test_predict_accepts_series_and_records():
    fit = ridge("y ~ a * x + l + o + factor(i) + m", DATA, 1).at()
    expected = fit.predict(DATA)
    for row_label in (4, 1):
        assert fit.predict(DATA.loc[row_label]).index.tolist() == [row_label]
        assert_close(fit.predict(DATA.loc[row_label]), expected[[row_label]])
    records = DATA[:5].to_dict("records")
    del records[1]["m"]
    assert_close(fit.predict(records), expected[:5])
    assert_close(fit.predict(DATA.to_dict()), expected)
    with pytest.raises(RidgeError, match=r"Series is one row.*to_frame"):
        ridge("y ~ x", DATA, 1).predict(DATA["x"])


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA, pd.NaT])
@pytest.mark.parametrize("name", ["x", "z", "a", "l", "day"])
def test_any_missing_value_in_a_single_row_predicts_nan(missing_value, name):
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=70))
    fit = ridge("y ~ x + log(z) + a + l + day", data, 1).at()
    assert fit.predict(data.loc[0].to_dict() | {name: missing_value}).isna().all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pa.table({"y": Y}).to_reader(), r"Call its read_all\(\)"),
        (pyarrow.dataset.dataset(pa.table({"y": Y})), r"Call its to_table\(\)"),
        (pl.DataFrame({"y": Y}).lazy(), r"Call its collect\(\)"),
        (MATRIX, "A matrix goes in a dict"),
        ([], "not list"),
        ({"y": Y, "G": MATRIX[:9]}, "'y' has 70 rows, 'G' has 9"),
        ({"y": Y, "G": sparse.csr_array(MATRIX.T)}, "'y' has 70 rows, 'G' has 3"),
        ({"y": Y, "G": MATRIX[:, :0]}, "'G' has no columns"),
        ({"y": Y, "G": MATRIX[:, :, None]}, "'G' must be one column or a matrix"),
        ({"y": Y, "G": MATRIX * 1j}, "'G' must hold real numbers"),
        ({"y": Y, "G": sparse.csr_array(MATRIX * 1j)}, "'G' must hold real numbers"),
        ({"y": Y, "G": MATRIX.astype(str).astype(object)}, "'G': expected numbers"),
        ({"y": Y, "G": DATA[["x", "a"]]}, "'G' must be a frame of numbers.*'a'"),
        ({"y": Y, "G": DATA[["x", "x"]]}, "'G'.*several columns named 'x'"),
        ({"y": DATA["y"], "G": DATA[["x", "z"]][::-1]}, "'G' in the data have different indexes"),
        ({"y": Y, "G": np.where(MATRIX > 2, np.inf, MATRIX)}, "G is infinite in row"),
        (
            {"y": Y, "G": sparse.csr_array(np.where(MATRIX > 2, np.inf, MATRIX))},
            "G is infinite in row",
        ),
        ({"y": Y, "G": {*range(70)}}, "'G' is not a column"),
        ({"y": Y, "G": dd.from_pandas(DATA[["x", "z"]], npartitions=2)}, "'G' must be.*in memory"),
    ],
)
def test_invalid_table_raises_and_names_the_cause(data, message):
    with pytest.raises(RidgeError, match=message):
        ridge("y ~ G", data)


@pytest.mark.parametrize("container", [pa.table, pl.DataFrame, dict])
def test_modifying_source_array_does_not_change_folds(container):
    site_ids = np.arange(70) // 7
    path = ridge("y ~ x", container({"y": Y, "x": X, "site": site_ids}), 1)
    expected = path.cv(foldid=site_ids).cvm
    site_ids[:] = site_ids % 2
    assert_close(path.cv(foldid="site").cvm, expected)


def test_matrix_response_is_supported():
    assert_close(
        ridge("Y ~ x", {"Y": MATRIX, "x": X}, 0).coef(0).T,
        [solve_reference(X[:, None], y, 0) for y in MATRIX.T],
    )
