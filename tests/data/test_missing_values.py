"""Rows dropped for missing values are attributed to their columns."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_close, solve_reference

from ridgeformula import RidgeError, RidgeWarning, ridge
from ridgeformula.data.missing_values import format_column_counts

rng = np.random.default_rng(0)
COMPLETE_DATA = pd.DataFrame(
    {"y": rng.normal(size=100), "x": rng.normal(size=100), "z": 1 + rng.random(100)}
)
COMPLETE_DATA["kind"] = np.repeat([*"abcde"], 20)


def make_data_with_missing(**indices_by_column):
    return COMPLETE_DATA.assign(
        **{
            name: COMPLETE_DATA[name].mask(COMPLETE_DATA.index.isin(row_indices))
            for name, row_indices in indices_by_column.items()
        }
    )


parametrize_backends = pytest.mark.parametrize(
    "convert",
    [lambda data: data, lambda data: dd.from_pandas(data, npartitions=3)],
    ids=["memory", "Dask"],
)


@parametrize_backends
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + poly(x, 2) + log(z):kind"])
def test_dropping_many_rows_warns_once_and_names_the_columns(convert, formula):
    data = make_data_with_missing(y=range(10), x=range(5, 28), z=[20, 50])
    with pytest.warns(RidgeWarning) as recorded_warnings:
        path = ridge(formula, convert(data), 1)
        path.cv(3)
    (message,) = [str(warning.message) for warning in recorded_warnings]
    assert "cost 19 of the 90 rows" in message and "'x' (18), 'y' (10), 'z' (2)" in message
    assert recorded_warnings[0].filename == __file__ and path.n_dropped == 29


@parametrize_backends
def test_no_warning_at_drop_threshold_or_for_missing_responses(convert):
    assert ridge("y ~ x", convert(make_data_with_missing(y=range(50), x=range(60))), 1).nobs == 40


@parametrize_backends
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ ."])
def test_dropping_every_row_names_the_columns(convert, formula):
    with pytest.raises(RidgeError, match=r"No rows are left.*'z' \(60\), 'x' \(50\).*impute"):
        ridge(formula, convert(make_data_with_missing(x=range(50), z=range(40, 100))))


@pytest.mark.parametrize("classes", [COMPLETE_DATA["kind"], np.repeat(range(5), 20)])
def test_dropping_a_class_warns_and_names_the_column(classes):
    data = make_data_with_missing(x=range(80, 100)).assign(kind=classes)
    with pytest.warns(RidgeWarning, match=r"class\(es\) ('e'|4) to be dropped.*'x' \(20\)"):
        ridge("kind ~ x", data, 1, family="multinomial")


@pytest.mark.parametrize(
    "event", [np.arange(100) >= 95, np.arange(100) // 95, [*"n" * 95, *"y" * 5]]
)
def test_dropping_every_event_names_the_column(event):
    with pytest.raises(RidgeError, match=r"constant.*'x' \(10\)"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RidgeWarning)
        ridge("y ~ x", make_data_with_missing(x=range(90, 100)).assign(y=event), family="binomial")


@parametrize_backends
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_row_with_missing_weight_or_offset_is_dropped(convert, missing):
    data = make_data_with_missing(z=[1, 2]).assign(
        o=np.where(COMPLETE_DATA.index == 7, np.nan, 0.0)
    )
    complete_data = data.dropna()
    path = ridge("y ~ x + offset(o)", convert(data), 0, weights="z", missing=missing)
    assert_close(
        path.coef(0),
        solve_reference(complete_data[["x"]], complete_data["y"], 0, complete_data["z"]),
    )
    assert_close(path.score(data, 0), path.score(complete_data, 0))
    with pytest.raises(RidgeError, match="z is missing in row 1"):
        ridge("y ~ x", convert(data), weights="z", missing="raise")


@parametrize_backends
def test_single_level_factor_drops_its_missing_rows(convert):
    data = COMPLETE_DATA.assign(kind=np.where(COMPLETE_DATA.index < 95, "k", None))
    with pytest.warns(RidgeWarning, match="one level"):
        assert ridge("y ~ x + kind", convert(data), 1).nobs == 95


def test_long_column_list_is_truncated():
    column_counts = {name: 2000 - i for i, name in enumerate("abcdefg")}
    assert format_column_counts(column_counts).endswith("'d' (1,997), 'e' (1,996) and 2 more")
