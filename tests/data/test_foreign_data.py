"""Data imported from other statistical packages and libraries."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support import build_model_matrix

from ridgeformula import RidgeError, RidgeWarning, ridge

CITIES = np.resize(["Bern", "Genève", "Zürich"], 60)
ENCODED_CITIES = [city.encode() for city in CITIES]
DATA = pd.DataFrame({"x": np.cos(range(60)), "year": np.arange(60) % 5, "y": np.sin(range(60))})


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(ENCODED_CITIES),
        np.array(ENCODED_CITIES),
        pd.Categorical(ENCODED_CITIES),
        pd.Series([*CITIES[:30], *ENCODED_CITIES[30:]]),
        pd.Categorical([*CITIES[:30], *ENCODED_CITIES[30:]]),
        pl.Series(ENCODED_CITIES),
        pa.array(ENCODED_CITIES),
        pa.array(ENCODED_CITIES).dictionary_encode(),
    ],
)
def test_bytes_are_text(column):
    path = ridge('y ~ city + I(city == "Zürich")', {"y": DATA["y"], "city": column}, 1)
    expected = CITIES[:, None] == ["Genève", "Zürich", "Zürich"]
    assert list(path.model_matrix())[:2] == ["cityGenève", "cityZürich"]
    assert_array_equal(path.model_matrix(), expected)
    for new_column in (column, CITIES):
        assert_array_equal(path.model_matrix({"city": new_column}), expected)


def test_non_utf8_bytes_raise():
    data = DATA.assign(city=[city.encode("latin-1") for city in CITIES])
    with pytest.raises(RidgeError, match="Column 'city' holds bytes that are not UTF-8"):
        build_model_matrix("y ~ city", data)


def test_partly_labeled_stata_variable_raises(tmp_path):
    ages = np.resize([*range(20, 49), 99], 60)
    value_labels = {"age": {99: "Refused"}}
    DATA.assign(age=ages).to_stata(tmp_path / "survey.dta", value_labels=value_labels)
    data = pd.read_stata(tmp_path / "survey.dta")
    with pytest.raises(RidgeError, match=r"age is categorical.*'Refused'.*as\.character\(age\)"):
        build_model_matrix("y ~ age", data)
    with pytest.warns(RidgeWarning, match="made 2 present"):
        actual = build_model_matrix("y ~ as.numeric(as.character(age))", data)
    assert_array_equal(actual.iloc[:, 0], ages[ages != 99])
    assert build_model_matrix("y ~ factor(age, ordered = FALSE)", data).shape[1] == 29


@pytest.mark.parametrize("dtype", [int, str])
def test_categorical_of_numbers_alone_is_factor(dtype):
    codes = pd.Categorical((np.arange(60) % 30).astype(dtype))
    assert build_model_matrix("y ~ code", DATA.assign(code=codes)).shape[1] == 29


@pytest.mark.parametrize("term", ["g", "factor(g)"])
@pytest.mark.parametrize(
    ("level", "message"),
    [
        ("", "blank level ''"),
        ("  ", "blank level '  '"),
        ("é ", "'é', 'é '"),
        ("é\xa0", "differ only by"),
        ("\ufeffé", "differ only by"),
        ("e\u0301", "differ only by"),
    ],
)
def test_invisible_levels_warn(term, level, message):
    data = DATA.assign(g=np.resize(["é", "b", level], 60))
    with pytest.warns(RidgeWarning, match=message):
        assert build_model_matrix(f"y ~ {term}", data).shape[1] == 2


def test_invisible_classes_in_different_partitions_warn():
    data = dd.from_pandas(DATA.assign(g=np.repeat(["no", "no "], 30)), npartitions=2)
    with pytest.warns(RidgeWarning, match="g has levels that differ.*'no', 'no '"):
        ridge("g ~ x", data, 1, family="binomial")


@pytest.mark.parametrize("formula", ["y ~ year", "year ~ x", "y ~ I(x * year)"])
def test_name_in_index_is_explained(formula):
    year = 2020  # noqa: F841  (must not be substituted for the index level)
    with pytest.raises(RidgeError, match=r"'year' is in the data's index.*reset_index"):
        ridge(formula, DATA.set_index("year", append=True))


def test_two_level_column_names_are_explained():
    columns = pd.MultiIndex.from_tuples([("x", "mean"), ("x", "max"), ("y", "")])
    data = DATA.set_axis(columns, axis=1)
    with pytest.raises(RidgeError, match=r"several levels, such as \('y', ''\)"):
        build_model_matrix("y ~ .", data)
    assert_array_equal(build_model_matrix("`('y', '')` ~ .", data), DATA[["x", "year"]])


@pytest.mark.parametrize("array_class", [np.ndarray, np.recarray])
def test_structured_array_is_table_but_not_column(array_class):
    records = np.array(DATA.to_records(index=False)).view(array_class)
    assert_array_equal(build_model_matrix("y ~ .", records), DATA[["x", "year"]])
    data = {**DATA, "outcome": records}
    with pytest.raises(RidgeError, match="'outcome' is a structured array with the fields 'x'"):
        build_model_matrix("outcome ~ x", data)
    assert_array_equal(ridge("y ~ x", data).at(1).augment()["year"], DATA["year"])
