"""Every representation of the data gives the same fit, and the input is never modified."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_close, load_table

from ridgeformula import ridge
from ridgeformula.design import model_frame

FORMULA = "y ~ x * a + poly(z, 2) + i + m + b + l + factor(i > 3) + day"


def make_reference_data(seed=0):
    rng = np.random.default_rng(seed)
    data = load_table("train")[[*"yxzimabl"]].astype({"a": object, "b": object})
    data["day"] = pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.integers(90, size=70), "D")
    for name in ("y", "b", "l", "i", "day"):
        data[name] = data[name].where(rng.random(70) > 0.04)
    data.iloc[9] = data.iloc[9].map(lambda value: None)
    return data.infer_objects()


def as_lists(data):
    return {
        name: [None if pd.isna(element) else element for element in data[name].tolist()]
        for name in data
    }


def as_polars(data):
    return pl.from_arrow(pa.Table.from_pandas(data))


CONVERTERS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "nullable objects": lambda frame: frame.convert_dtypes().astype(object),
    "strings": lambda frame: frame.astype({"a": "string", "b": "string[pyarrow]"}),
    "sparse": lambda frame: frame.astype({"x": "Sparse[float]"}),
    "column by column": lambda frame: pd.concat([frame[[name]] for name in frame], axis=1),
    "lists": as_lists,
    "arrays": lambda frame: {name: frame[name].to_numpy() for name in frame},
    "series": lambda frame: dict(frame.items()),
    "polars": as_polars,
    "polars NaN": lambda frame: as_polars(frame).with_columns(pl.col("m").fill_null(np.nan)),
    "polars categorical": lambda frame: as_polars(frame).cast(
        {"a": pl.Categorical, "day": pl.Date, "i": pl.Int8}
    ),
    "pyarrow": pa.Table.from_pandas,
    "pyarrow dictionary": lambda frame: pa.table(
        as_lists(frame) | {"a": pa.array(frame["a"]).dictionary_encode()}
    ),
    "repeated labels": lambda frame: frame.set_axis([7] * len(frame)),
    "two-level index": lambda frame: frame.set_index([frame.index // 9, frame["a"].rename("key")]),
    "columns reversed": lambda frame: frame.iloc[:, ::-1],
    "unused unsupported columns": lambda frame: frame.assign(lists=[[1]] * len(frame), empty=None),
}


@pytest.mark.parametrize("converter_name", CONVERTERS)
def test_every_representation_gives_the_same_fit_and_predictions(converter_name):
    data = make_reference_data()
    expected, converted_data = ridge(FORMULA, data), CONVERTERS[converter_name](data)
    path = ridge(FORMULA, converted_data)
    assert path.coef().index.equals(expected.coef().index) and path.n_dropped == expected.n_dropped
    assert_close(path.coef(), expected.coef())
    assert_close(path.cv().cvm, expected.cv().cvm)
    assert_close(expected.predict(converted_data, 1), expected.predict(data, 1))
    assert_close(path.predict(data, 1), expected.predict(data, 1))
    assert_close(path.at(1).augment()[".resid"], expected.at(1).resid)


def test_enum_preserves_level_order():
    data = as_polars(make_reference_data()).cast({"b": pl.Enum(["South", "é", "north"])})
    assert list(ridge("y ~ b", data).model_matrix()) == ["bé", "bnorth"]


@pytest.mark.parametrize("seed", range(4))
def test_fit_is_order_invariant_and_prediction_is_row_wise(seed):
    data = make_reference_data(seed)
    shuffled_data, path = data.sample(frac=1, random_state=seed), ridge(FORMULA, data)
    assert_close(ridge(FORMULA, shuffled_data).coef(), path.coef())
    all_predictions = path.predict(data, 1)
    for subset in (shuffled_data[:1], shuffled_data[:7], data[9:10], data[:0]):
        assert_close(path.predict(subset.drop(columns="y"), 1), all_predictions.loc[subset.index])


def test_row_block_size_does_not_change_model_matrix(monkeypatch):
    data = pd.concat([make_reference_data()] * 200)
    expected = ridge(FORMULA, data, 1)
    monkeypatch.setattr(model_frame, "ROW_BLOCK_CELLS", 1)
    assert ridge(FORMULA, data, 1).model_matrix().equals(expected.model_matrix())


def test_the_input_is_never_modified():
    def double_in_place(column):
        column.iloc[:] = column * 2
        return column

    data, weights = make_reference_data(), np.ones(70)
    path = ridge(
        FORMULA + " + double_in_place(x)",
        data,
        weights=weights,
        context={"double_in_place": double_in_place},
    )
    path.cv().predict(data), path.at(1).augment(), path.score(data.astype(object))
    assert data.equals(make_reference_data()) and (weights == 1).all()


@pytest.mark.parametrize("as_frame", [True, False])
def test_modifying_data_or_outputs_does_not_change_fit(as_frame):
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=40) for name in "yxo"} | {
        "w": np.ones(40),
        "site": np.arange(40) // 4,
    }
    data = pd.DataFrame(data) if as_frame else data
    path = ridge("y ~ x + offset(o)", data, weights="w")

    def compute_outputs():
        return (
            path.coef(),
            path.cv(5, groups="site").tidy(),
            path.model_matrix(),
            path.at(1).augment(),
        )

    expected_outputs = [output.copy() for output in compute_outputs()]
    for output in compute_outputs():
        output.iloc[:, 0] = 0.0
    if as_frame:
        data.iloc[:20] = 3
    else:
        for column in data.values():
            column[:20] = 3
    assert all(
        actual.equals(expected)
        for actual, expected in zip(compute_outputs(), expected_outputs, strict=True)
    )
