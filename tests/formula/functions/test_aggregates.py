"""Aggregates are fitted on the training rows and reused on new rows."""

import dask.dataframe as dd
import pandas as pd
import pytest
from support import assert_close, build_model_matrix, load_table

from ridgeformula import RidgeError, ridge

DATA = load_table("train")


def test_transforms_are_fitted_before_rows_are_dropped():
    assert_close(
        build_model_matrix("y ~ scale(x) + m")["scale(x)"],
        ((DATA["x"] - DATA["x"].mean()) / DATA["x"].std())[DATA["m"].notna()],
    )
    assert_close(
        build_model_matrix("y ~ poly(x, 2) + m").iloc[:, :2],
        build_model_matrix("y ~ poly(x, 2)")[DATA["m"].notna()],
    )


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("min(m)", DATA["m"].min()),
        ("max(m, z, na.rm = TRUE)", DATA["z"].max()),
        ("max(m, 9)", 9),
        ("median(m)", DATA["m"].median()),
        ("quantile(m, 0.9)", DATA["m"].quantile(0.9)),
    ],
)
def test_new_rows_use_training_aggregate(call, expected):
    new_data = load_table("new")
    assert_close(
        ridge(f"y ~ I(x - {call})", DATA, 1).model_matrix(new_data).iloc[:, 0],
        new_data["x"] - expected,
    )


def test_cut_at_quartiles_matches_qcut():
    actual = build_model_matrix("y ~ cut(x, quantile(x), include.lowest = TRUE) - 1")
    assert_close(actual, pd.get_dummies(pd.qcut(DATA["x"], 4)))


@pytest.mark.parametrize(
    "term",
    [
        "I((x - min(x)) / (max(m) - min(x)))",
        "interaction(b, o, i > 3)",
        "addNA(factor(m > 0))",
        "C(a, contr.sum) * x",
        "as.character(i)",
    ],
)
def test_partitioned_fit_matches_in_memory_fit(term):
    data = DATA.sort_values("b").reset_index(drop=True)
    expected = ridge(f"y ~ {term}", data, 1).coef(1)
    actual = ridge(f"y ~ {term}", dd.from_pandas(data, npartitions=9), 1).coef(1)
    assert actual.index.equals(expected.index)
    assert_close(actual, expected)


def test_median_of_dask_column_raises():
    with pytest.raises(RidgeError, match=r"median\(x\).*one Dask partition at a time"):
        ridge("y ~ I(x - median(x))", dd.from_pandas(DATA, npartitions=2))


def test_max_as_term_suggests_pmax():
    with pytest.raises(RidgeError, match="use pmin or pmax"):
        build_model_matrix("y ~ max(x, 0)")
