"""User functions receive pandas columns, and must operate row-wise."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_close, build_model_matrix, load_table

from ridgeformula import RidgeError, ridge

DATA = load_table("train")


def test_row_dependent_function_raises_in_prediction():
    context = {"center": lambda x: x - x.mean(), "compute_median": np.median}
    with pytest.raises(RidgeError, match="depends on the other rows"):
        ridge("y ~ center(x)", DATA, 1, context=context).predict(DATA[:3])
    fit = ridge("y ~ I(x - compute_median(x))", DATA, 1, context=context)
    assert_close(fit.model_matrix(DATA[:3]).iloc[:, 0], (DATA["x"] - DATA["x"].median())[:3])


def test_user_functions_receive_original_argument_types():
    context = {
        "is_odd": lambda integers: integers.astype(str).str[-1].isin([*"135"]),
        "map_values": lambda column, table: column.map(table),
        "table": pd.Series([1.0, 2, 4, 8], [*"aAbB"]),
    }
    fit = ridge("y ~ is_odd(i) + map_values(a, table)", DATA, 1, context=context)
    expected = np.transpose([DATA["i"] % 2, DATA["a"].map(context["table"])])
    assert_close(fit.model_matrix(), expected)
    assert_close(fit.model_matrix(DATA.astype({"i": float})), expected)
    with pytest.raises(RidgeError, match="Add it to the data"):
        build_model_matrix(
            "y ~ map_values(i, row_vector)", context=context | {"row_vector": np.arange(70.0)}
        )


@pytest.mark.parametrize(
    ("function", "column"),
    [
        (lambda x: x.fillna(x.median()), "m"),
        (lambda x: x.fillna(x.median()), "x"),
        (lambda x: x.clip(upper=x.quantile(0.99)), "z"),
        (lambda column: column.astype("category").cat.codes, "b"),
    ],
)
@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_row_dependence_of_imputing_clipping_and_recoding_is_detected(function, column):
    fit = ridge(f"y ~ f({column})", DATA, 1, context={"f": function})
    with pytest.raises(RidgeError, match="depends on the other rows"):
        fit.predict(DATA[:5].assign(x=DATA["m"]))


def test_user_functions_accept_and_return_every_value_type():
    context = {
        "encode_angle": lambda x: pd.DataFrame({"sin": np.sin(x), "cos": np.cos(x)}),
        "compute_norm": lambda basis: np.linalg.norm(basis, axis=1),
        "negate_flag": lambda flag: ~flag,
        "is_high": lambda ordered: ordered >= "mid",
    }
    formula = "y ~ encode_angle(x) + compute_norm(cbind(x, z)) + negate_flag(l) + is_high(o)"
    fit = ridge(formula, DATA, 1, context=context)
    expected = [
        np.sin(DATA["x"]),
        np.cos(DATA["x"]),
        np.hypot(DATA["x"], DATA["z"]),
        ~DATA["l"],
        DATA["o"] != "low",
    ]
    assert list(fit.model_matrix())[:2] == ["encode_angle(x)sin", "encode_angle(x)cos"]
    assert_close(fit.model_matrix(DATA.astype({"o": str})[:3]), np.transpose(expected)[:3])


@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_user_functions_accept_and_return_dense_and_sparse_matrices(as_matrix):
    x = DATA[["x", "z", "i"]].to_numpy()
    context = {
        "drop_first": lambda matrix: matrix[:, 1:],
        "sum_rows": lambda matrix: matrix.sum(axis=1),
    }
    assert_close(
        build_model_matrix(
            "y ~ drop_first(G) + sum_rows(G)", {**DATA, "G": as_matrix(x)}, context=context
        ),
        np.column_stack([x[:, 1:], x.sum(axis=1)]),
    )
