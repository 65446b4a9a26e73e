"""New data is converted to the column types of the training data."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_close, load_table

from ridgeformula import RidgeError, ridge

DATA = load_table("train")


def test_prediction_reuses_fitted_transform_states():
    fit = ridge(
        "y ~ I(x - mean(x)) + factor(i) + g + I(o > 'low') + as.numeric(o) + l",
        DATA.assign(g=pd.Categorical(DATA["i"] % 3)),
        1,
    )
    row = DATA.assign(g=DATA["i"] % 3).iloc[3].to_dict()
    for overrides in (
        {},
        {"i": float(row["i"]), "g": float(row["g"])},
        {"i": pd.Categorical([row["i"]]), "g": str(row["g"]), "l": int(row["l"])},
    ):
        assert_close(fit.predict(row | overrides, 1), fit.predict(s=1)[3:4])


def test_mismatched_time_type_raises():
    days = pd.date_range("2020-01-01", periods=70)
    time_columns = [days, days.tz_localize("Asia/Tokyo"), days - days[0], np.arange(70.0)]
    for train_column, new_column in itertools.permutations(time_columns, 2):
        with pytest.raises(RidgeError, match="column 't'"):
            ridge("y ~ t", DATA.assign(t=train_column), 1).predict(DATA.assign(t=new_column))
    fit = ridge("y ~ t", DATA.assign(t=pd.Categorical(days.floor("30D"))), 1)
    assert_close(fit.predict(DATA.assign(t=days.floor("30D"))), fit.predict())


MATRIX = np.random.default_rng(0).normal(size=(70, 3))
NAMED_MATRIX = pd.DataFrame(MATRIX, columns=[*"uvw"])


def test_matrix_columns_are_matched_by_name_when_named():
    fit = ridge("y ~ G", {"y": DATA["y"], "G": NAMED_MATRIX}, 1).at()
    expected = fit.params.iloc[0] + MATRIX @ fit.params[["Gu", "Gv", "Gw"]]
    reordered_matrix = NAMED_MATRIX[[*"wuv"]]
    for new_matrix in (
        reordered_matrix,
        reordered_matrix.astype(pd.SparseDtype(float, 0)),
        MATRIX,
        sparse.coo_array(MATRIX),
    ):
        assert_close(fit.predict({"G": new_matrix}), expected)
    assert_close(fit.predict([{"G": MATRIX[0]}, {"G": MATRIX[1]}]), expected[:2])
    assert_close(fit.predict(pd.Series({"G": MATRIX[4]})), expected[4:5])
    assert_close(
        ridge("y ~ G", {"y": DATA["y"], "G": MATRIX}, 1).predict({"G": NAMED_MATRIX}, 1), expected
    )


def test_single_column_matrix_is_interchangeable_with_column():
    column_data, matrix_data = (
        {"y": DATA["y"], "G": MATRIX[:, 0]},
        {"y": DATA["y"], "G": MATRIX[:, :1]},
    )
    for train_data, new_data in itertools.permutations([column_data, matrix_data]):
        assert_close(
            ridge("y ~ G", train_data, 1).predict(new_data), ridge("y ~ G", new_data, 1).predict()
        )


@pytest.mark.parametrize(
    ("new_matrix", "message"),
    [
        (MATRIX[:, :2], "'G' has 2 columns, but had 3"),
        (sparse.csr_array(MATRIX[:, [0, 1, 2, 2]]), "'G' has 4 columns, but had 3"),
        (MATRIX[:, 0], "'G' was a matrix of 3 columns"),
        (NAMED_MATRIX.rename(columns={"v": "t"}), "'G' lacks the columns 'v'"),
        (MATRIX.astype(str), "'G' must hold real numbers"),
        (NAMED_MATRIX.assign(v="a"), "'G' must be a frame of numbers.*'v'"),
        (MATRIX[:5], "'x' has 70 rows, 'G' has 5"),
    ],
)
def test_error_names_invalid_matrix_in_new_data(new_matrix, message):
    fit = ridge("y ~ x + G", {**DATA, "G": NAMED_MATRIX}, 1)
    with pytest.raises(RidgeError, match=message):
        fit.predict({"x": DATA["x"], "G": new_matrix})


@pytest.mark.parametrize("name", ["x", "a"])
def test_matrix_passed_for_column_raises(name):
    with pytest.raises(RidgeError, match=f"'{name}'.*one column"):
        ridge("y ~ x + a", DATA, 1).predict({**DATA, name: MATRIX})


REGIONS = np.repeat(["west", "North", "east", "West"], 18)[:70]


@pytest.mark.parametrize("partition_count", [1, 2, 3, 7])
@pytest.mark.parametrize("column", [REGIONS, np.repeat([10, 2, 33, 4], 18)[:70]])
def test_unknown_categories_are_those_of_the_whole_column(partition_count, column):
    data = DATA[["y"]].assign(g=column)
    dask_data = dd.from_pandas(data, npartitions=partition_count).astype({"g": "category"})
    expected, actual = (
        ridge("y ~ g", data.astype({"g": "category"}), 1),
        ridge("y ~ g", dask_data, 1),
    )
    assert actual.coef().index.equals(expected.coef().index)
    assert_close(actual.coef(), expected.coef())


def make_partitions_with_categories(*category_lists, ordered=False):
    partitions = [
        pd.DataFrame(
            {
                "y": np.arange(6.0) * i,
                "g": pd.Categorical(np.resize(categories, 6), categories, ordered),
            }
        )
        for i, categories in enumerate(category_lists)
    ]
    return dd.from_map(lambda i: partitions[i], range(len(partitions)), meta=partitions[0][:0])


def test_partitions_with_category_subsets_preserve_order():
    dask_data = make_partitions_with_categories(["hi"], ["lo"], ["lo", "mid", "hi"])
    assert list(ridge("y ~ g", dask_data, 1).coef().index[1:]) == ["gmid", "ghi"]
    dask_data = make_partitions_with_categories(["mid", "hi"], ["lo", "hi"])
    assert list(ridge("y ~ g", dask_data, 1).coef().index[1:]) == ["ghi", "glo"]
    with pytest.raises(RidgeError, match="their order is not known"):
        ridge("y ~ g", make_partitions_with_categories(["mid", "hi"], ["lo", "hi"], ordered=True))


def test_single_column_matrix_works_as_call_argument_and_class_response():
    columns = {"y": DATA["i"].to_numpy() % 3, "x": MATRIX[:, 0]}
    matrices = {name: column[:, None] for name, column in columns.items()}
    expected, actual = (
        ridge("y ~ ns(x, 2)", data, 1, family="multinomial") for data in (columns, matrices)
    )
    assert actual.coef(1).equals(expected.coef(1))
    assert actual.score(matrices, 1) == expected.score(columns, 1)


@pytest.mark.parametrize(
    ("call_ridge", "message"),
    [
        (lambda data: ridge("y ~ x", data).cv(groups="S"), "'S' names a matrix"),
        (lambda data: ridge("y ~ x", data, weights="S"), "'S': expected one column"),
        (lambda data: ridge("S ~ x", data), "response S is a sparse matrix"),
        (lambda data: ridge("y ~ MATRIX", data), r"as in \{\*\*data, 'MATRIX': MATRIX\}"),
    ],
)
def test_error_names_matrix_in_unsupported_role(call_ridge, message):
    with pytest.raises(RidgeError, match=message):
        call_ridge({**DATA, "S": sparse.csr_array(MATRIX)})
