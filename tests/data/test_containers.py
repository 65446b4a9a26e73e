"""Every column type, with and without nulls, gives the same result in every container."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_close, build_model_matrix, solve_reference

from ridgeformula import RidgeError, RidgeWarning, ridge

ROW_COUNT = 48
CODES = np.random.default_rng(0).permutation(ROW_COUNT) % 4
Y = np.random.default_rng(1).normal(size=ROW_COUNT) + CODES
X = np.cos(np.arange(ROW_COUNT))
NULL_INDICES = [3, 20]
LARGE_INTEGERS = [2**60 + 1, 2**60 + 2, 2**60 + 3, 2**62]
DATES = [datetime.date(2020, 1, day) for day in (5, 6, 20, 31)]
TIMESTAMPS = [datetime.datetime(2020, 1, day, 18) for day in (5, 6, 20, 31)]
ZONED_TIMESTAMPS = [
    pd.Timestamp(timestamp, tz="America/Los_Angeles").to_pydatetime() for timestamp in TIMESTAMPS
]
EPOCH_DAYS = np.array([18266, 18267, 18281, 18292])
ORDERED_LEVELS = ["low", "mid", "high", "top"]

# Each entry has four increasing values, their Arrow type, their nullable pandas dtype, and their
# numeric equivalents, if any.
COLUMN_TYPES = {
    "float": ([-1.5, 0.1, 0.3, 7.0], pa.float64(), "Float64", [-1.5, 0.1, 0.3, 7.0]),
    "float32": ([-1.5, 0.1, 0.3, 7.0], pa.float32(), "Float32", np.float32([-1.5, 0.1, 0.3, 7])),
    "int8": ([-100, 0, 3, 120], pa.int8(), "Int8", [-100, 0, 3, 120]),
    "int64": (LARGE_INTEGERS, pa.int64(), "Int64", LARGE_INTEGERS),
    "unsigned": ([1, *(2**63 + i for i in range(3))], pa.uint64(), "UInt64", [1, *[2.0**63] * 3]),
    "decimal": (
        [*map(Decimal, ["0.1", "2", "2.5", "9"])],
        pa.decimal128(5, 2),
        object,
        [0.1, 2, 2.5, 9],
    ),
    "date": (DATES, pa.date32(), object, EPOCH_DAYS),
    "timestamp": (TIMESTAMPS, pa.timestamp("ms"), "datetime64[ms]", EPOCH_DAYS + 0.75),
    "zoned": (
        ZONED_TIMESTAMPS,
        pa.timestamp("us", "America/Los_Angeles"),
        "datetime64[us, America/Los_Angeles]",
        EPOCH_DAYS + 26 / 24,
    ),
    "duration": (
        [datetime.timedelta(hours=hour) for hour in (6, 12, 24, 48)],
        pa.duration("us"),
        "timedelta64[us]",
        [0.25, 0.5, 1, 2],
    ),
    "text": (["a", "B", "c", "NA"], pa.string(), "string", None),
    "large text": (["a", "B", "c", "NA"], pa.large_string(), "string[pyarrow]", None),
    "dictionary": (["a", "B", "c", "NA"], pa.dictionary(pa.int8(), pa.string()), object, None),
    "time of day": ([datetime.time(hour) for hour in (1, 2, 3, 4)], pa.time64("ns"), object, None),
}


def make_arrow_column(column_values, arrow_type):
    """Return a column of two chunks, with separate dictionaries if dictionary-encoded."""
    return pa.chunked_array(
        [pa.array(column_values[:17], arrow_type), pa.array(column_values[17:], arrow_type)]
    )


def make_frame(column):
    return pd.DataFrame({"y": Y, "x": X, "v": column})


def make_dict(column):
    return {"y": Y, "x": X, "v": column}


def make_arrow_table(column_values, arrow_type):
    return pa.table(make_dict(make_arrow_column(column_values, arrow_type)))


CONTAINERS = {
    "pandas": lambda column_values, arrow_type, dtype: make_frame(
        pd.Series(column_values, dtype=dtype)
    ),
    "pandas objects": lambda column_values, arrow_type, dtype: make_frame(
        pd.Series(column_values, dtype=object)
    ),
    "pandas Arrow": lambda column_values, arrow_type, dtype: make_arrow_table(
        column_values, arrow_type
    ).to_pandas(types_mapper=pd.ArrowDtype),
    "pyarrow": lambda column_values, arrow_type, dtype: make_arrow_table(column_values, arrow_type),
    "pyarrow batch": lambda column_values, arrow_type, dtype: pa.record_batch(
        make_dict(pa.array(column_values, arrow_type))
    ),
    "polars": lambda column_values, arrow_type, dtype: pl.from_arrow(
        make_arrow_table(column_values, arrow_type)
    ),
    "dict of lists": lambda column_values, arrow_type, dtype: make_dict(column_values),
    "dict of objects": lambda column_values, arrow_type, dtype: make_dict(
        np.array(column_values, dtype=object)
    ),
    "dict of pandas arrays": lambda column_values, arrow_type, dtype: make_dict(
        pd.array(column_values, dtype)
    ),
    "dict of Arrow": lambda column_values, arrow_type, dtype: make_dict(
        make_arrow_column(column_values, arrow_type)
    ),
    "dict of polars": lambda column_values, arrow_type, dtype: make_dict(
        pl.from_arrow(make_arrow_table(column_values, arrow_type))["v"]
    ),
    "records": lambda column_values, arrow_type, dtype: [
        {"y": y, "x": x} | ({} if element is None else {"v": element})
        for y, x, element in zip(Y, X, column_values, strict=True)
    ],
}


def make_data(type_name, container, null_indices):
    distinct_values, arrow_type, dtype, _ = COLUMN_TYPES[type_name]
    column_values = [
        None if row in null_indices else distinct_values[code] for row, code in enumerate(CODES)
    ]
    return CONTAINERS[container](column_values, arrow_type, dtype)


parametrize_types = pytest.mark.parametrize("type_name", COLUMN_TYPES)
parametrize_containers = pytest.mark.parametrize("container", CONTAINERS)


@parametrize_types
@parametrize_containers
@pytest.mark.parametrize("null_indices", [[], NULL_INDICES], ids=["complete", "nulls"])
def test_model_matrix_is_identical_across_containers(type_name, container, null_indices):
    distinct_values, _, _, numeric_values = COLUMN_TYPES[type_name]
    data, complete_indices = (
        make_data(type_name, container, null_indices),
        np.delete(np.arange(ROW_COUNT), null_indices),
    )
    third_value = (
        distinct_values[2].replace(tzinfo=None).isoformat()
        if type_name == "zoned"
        else distinct_values[2]
    )
    terms = ["factor(v)"]
    expected = [code == CODES for code in (1, 2, 3)]
    if type_name not in ("decimal", "duration", "time of day"):
        terms += ["I(v == third)", "I(v %in% c(third))"]
        expected += [CODES == 2, CODES == 2]
    if numeric_values is not None:
        terms += ["v"]
        expected += [np.array(numeric_values, dtype=float)[CODES]]
    formula, context = "y ~ " + " + ".join(terms), {"third": third_value}
    path = ridge(formula, data, 1, context=context)
    actual = path.model_matrix()
    assert actual.index.tolist() == complete_indices.tolist()
    assert_close(actual, np.transpose(expected)[complete_indices], 1e-7)

    # A model fitted to one container accepts new data in another.
    pandas_path = ridge(formula, make_data(type_name, "pandas", []), 1, context=context)
    assert list(actual) == list(pandas_path.model_matrix())
    assert_close(pandas_path.model_matrix(data).dropna(), actual, 1e-7)
    assert path.at().augment()["v"].notna().all()


@parametrize_types
@parametrize_containers
def test_fold_columns_are_identical_across_containers(type_name, container):
    data = make_data(type_name, container, NULL_INDICES)
    codes = np.delete(CODES, NULL_INDICES)
    path = ridge("y ~ x + offset(ifelse(is.na(v), NA, 0))", data, 0.1)
    expected = path.cv(foldid=codes).cvm
    column_arguments = ["v"] if container == "records" else ["v", data["v"]]
    for column_argument in column_arguments:
        assert_close(path.cv(foldid=column_argument).cvm, expected)
        assert_close(path.cv(4, groups=column_argument).cvm, expected)
        if COLUMN_TYPES[type_name][3] is not None:
            assert_close(path.cv(2, time=column_argument).cvm, path.cv(2, time=CODES).cvm)
    with pytest.raises(RidgeError, match="groups is missing in 2"):
        ridge("y ~ x", data, 1).cv(4, groups="v")


@pytest.mark.parametrize("type_name", ["decimal", "int64", "unsigned"])
@parametrize_containers
def test_weights_are_identical_across_containers(type_name, container):
    data, complete_indices = (
        make_data(type_name, container, NULL_INDICES),
        np.delete(np.arange(ROW_COUNT), NULL_INDICES),
    )
    row_weights = np.array(COLUMN_TYPES[type_name][3], dtype=float)[CODES]
    expected = solve_reference(
        X[complete_indices, None], Y[complete_indices], 0, row_weights[complete_indices]
    )
    for weights in ["v"] if container == "records" else ["v", data["v"]]:
        assert_close(ridge("y ~ x", data, 0, weights=weights).coef(0), expected)


@parametrize_containers
@pytest.mark.parametrize("null_indices", [[], NULL_INDICES], ids=["complete", "nulls"])
def test_boolean_column_is_logical(container, null_indices):
    column_values = [
        None if row in null_indices else bool(code % 2) for row, code in enumerate(CODES)
    ]
    actual = build_model_matrix(
        "y ~ v + I(2 * v)", CONTAINERS[container](column_values, pa.bool_(), "boolean")
    )
    assert list(actual) == ["vTRUE", "I(2 * v)"]
    assert_close(actual, np.delete(np.outer(CODES % 2, [1, 2]), null_indices, axis=0))


def make_categorical(ordered):
    return pd.Categorical.from_codes(
        np.where(np.arange(ROW_COUNT) == 3, -1, CODES), ORDERED_LEVELS, ordered
    )


ORDERED_CONTAINERS = {
    "table": lambda: pa.Table.from_pandas(make_frame(make_categorical(True))),
    "pandas Arrow": lambda: ORDERED_CONTAINERS["table"]().to_pandas(types_mapper=pd.ArrowDtype),
    "dict": lambda: make_dict(pa.array(make_categorical(True))),
}


@pytest.mark.parametrize("container", ORDERED_CONTAINERS)
def test_an_ordered_dictionary_is_an_ordered_factor(container):
    actual = build_model_matrix("y ~ v", ORDERED_CONTAINERS[container]())
    assert list(actual) == ["v.L", "v.Q", "v.C"]
    assert_close(actual["v.L"], np.delete((CODES - 1.5) / np.sqrt(5), 3))


def test_arrow_categorical_and_polars_enum_preserve_level_order():
    enum_column = pl.Series(
        [None, *(ORDERED_LEVELS[code] for code in CODES[1:])], dtype=pl.Enum(ORDERED_LEVELS)
    )
    for data in (
        pa.Table.from_pandas(make_frame(make_categorical(False))),
        pl.DataFrame(make_dict(enum_column)),
    ):
        assert list(build_model_matrix("y ~ v", data)) == ["vmid", "vhigh", "vtop"]


def test_enum_order_defines_time_folds():
    enum_column = pl.Series([ORDERED_LEVELS[code] for code in CODES], dtype=pl.Enum(ORDERED_LEVELS))
    path = ridge("y ~ x", pl.DataFrame(make_dict(enum_column)), 1)
    for time in ("v", enum_column):
        assert_close(path.cv(2, time=time).cvm, path.cv(2, time=CODES).cvm)


def test_numeric_dictionary_with_nulls_and_duplicates_is_factor():
    indices = pa.array([0, 1, 2, 3, 4, None] * 8, pa.uint8())
    column = pa.DictionaryArray.from_arrays(indices, pa.array([30, 4, None, 30, 100]))
    with pytest.warns(RidgeWarning, match="Missing predictors"):
        actual = build_model_matrix("y ~ v", pa.table(make_dict(column)))
    assert list(actual) == ["v30", "v100"]
    assert actual.to_numpy().tolist() == [[1, 0], [0, 0], [1, 0], [0, 1]] * 8


@pytest.mark.parametrize(
    "column",
    [pd.cut(X, 3), pd.period_range("2020-01", periods=ROW_COUNT, freq="M")],
    ids=["intervals", "periods"],
)
def test_pandas_extension_types_round_trip_through_arrow(column):
    data = make_frame(column)
    assert build_model_matrix("y ~ v", pa.Table.from_pandas(data)).equals(
        build_model_matrix("y ~ v", data)
    )


def test_string_view_column_is_factor():
    column = pa.array(["a", "b", "c", "b", "a", None] * 8, pa.string_view())
    for data in (pa.table(make_dict(column)), make_frame(pd.arrays.ArrowExtensionArray(column))):
        assert build_model_matrix("y ~ v", data).sum().to_dict() == {"vb": 16, "vc": 8}


@parametrize_containers
def test_the_year_9999_is_a_date(container):
    column_values = [
        [datetime.date(1500, 1, 1), datetime.date(9999, 12, 31)][code % 2] for code in CODES
    ]
    actual = build_model_matrix("y ~ v", CONTAINERS[container](column_values, pa.date32(), object))
    assert_close(actual["v"], [(value - datetime.date(1970, 1, 1)).days for value in column_values])


@pytest.mark.parametrize(
    "column",
    [
        np.ma.masked_array(
            np.array(LARGE_INTEGERS)[CODES], np.isin(np.arange(ROW_COUNT), NULL_INDICES)
        ),
        np.where(np.isin(np.arange(ROW_COUNT), NULL_INDICES), np.nan, CODES).astype(">f8"),
        pd.arrays.FloatingArray(
            np.where(np.arange(ROW_COUNT) == 3, np.nan, CODES), np.arange(ROW_COUNT) == 20
        ),
    ],
    ids=["masked", "big-endian", "NaN beside NA"],
)
def test_masked_big_endian_and_nullable_arrays_preserve_missing_values(column):
    assert_close(
        build_model_matrix("y ~ factor(v)", make_dict(column)),
        np.delete(CODES[:, None] == [1, 2, 3], NULL_INDICES, 0),
    )
