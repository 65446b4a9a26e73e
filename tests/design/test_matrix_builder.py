"""A formula gives the names, values and order of R's model.matrix, in training and on new rows."""

import itertools
import tracemalloc
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support import assert_close, build_model_matrix, load_reference, load_table, solve_reference

from ridgeformula import RidgeError, RidgeWarning, load, ridge
from ridgeformula.design import matrix_builder

DATA, NEW_DATA = load_table("train"), load_table("new")


def compute_column_checksums(x):
    row_numbers = np.arange(1, len(x) + 1)
    return np.array([np.sin(row_numbers), np.cos(row_numbers)]) @ x.fillna(0).to_numpy()


def assert_matches_r_model_matrix(case, train_data=DATA, new_data=NEW_DATA):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RidgeWarning)
        fit = ridge(case["formula"], train_data, 1.0)
    x = fit.model_matrix()
    assert list(x) == case["names"], case["formula"]
    assert (len(x), "(Intercept)" in fit.coef().index) == (case["rows"], case["intercept"])
    np.testing.assert_allclose(compute_column_checksums(x), case["train"], rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(
        compute_column_checksums(fit.model_matrix(new_data)), case["new"], rtol=1e-9, atol=1e-9
    )
    return fit.at()


@pytest.mark.parametrize("case_name", load_reference("formulas"))
def test_model_matrix_matches_r(case_name):
    fit = assert_matches_r_model_matrix(case := load_reference("formulas")[case_name])
    response_checksum = (fit.fittedvalues + fit.resid) @ np.sin(np.arange(1, fit.nobs + 1))
    assert response_checksum == pytest.approx(case["y"])


@pytest.mark.parametrize("case_name", list(load_reference("formulas"))[::5])
@pytest.mark.parametrize("max_pattern_cost", [0, 1e7])
def test_sparse_model_matrix_matches_r(case_name, max_pattern_cost, monkeypatch):
    monkeypatch.setattr(matrix_builder, "PATTERN_ENCODING_MAX_COST", max_pattern_cost)
    monkeypatch.setattr(matrix_builder, "SPARSE_STORAGE_MIN_CELLS", 0)
    assert_matches_r_model_matrix(load_reference("formulas")[case_name])


@pytest.mark.parametrize("repeat_count", [1, 40_000])
def test_prediction_handles_missing_values_and_unseen_levels(repeat_count):
    fit = ridge("y ~ a * x + o", DATA, 1, weights="z")
    new_data = pd.DataFrame({"a": ["A", "new", None, "b"], "x": [1, 1, 1, None], "o": "mid"})
    new_data = pd.concat([new_data] * repeat_count)
    with pytest.raises(RidgeError, match="a has levels that the fit has not seen: 'new'"):
        fit.predict(new_data)
    assert fit.predict(new_data, 1, unseen="nan")[:4].isna().tolist() == [False, True, True, True]
    weight_fractions = DATA.groupby("a")["z"].sum() / DATA["z"].sum()
    level_predictions = fit.predict({"a": weight_fractions.index, "x": 1, "o": "mid"}, 1)
    actual = fit.predict(new_data, 1, unseen="average")
    assert actual.index.equals(new_data.index)
    assert_close(
        actual[:4],
        [
            level_predictions.iloc[0],
            weight_fractions.to_numpy() @ level_predictions,
            np.nan,
            np.nan,
        ],
    )


def add_reference_columns(data, as_matrix=np.asarray):
    """Return ``data`` with the columns and matrices that vocabulary.R adds."""
    day = pd.Timestamp("2024-02-26") + pd.to_timedelta(data["i"], "D")
    return {
        **data,
        "gappy": data["b"].where(data["m"].notna()),
        "day": day.dt.strftime("%Y-%m-%d"),
        "G": as_matrix(data[["dot.name", "z", "i"]].to_numpy()),
        "H": pd.DataFrame({"u": data["x"], "v w": data["z"] ** 2}),
        "K": as_matrix(data[["z"]].to_numpy()),
    }


@pytest.mark.parametrize("case_name", load_reference("vocabulary"))
@pytest.mark.parametrize("storage", ["dense", "sparse", "patterns"])
def test_contrasts_matrices_and_builtins_match_r(case_name, storage, monkeypatch, tmp_path):
    case, as_matrix = load_reference("vocabulary")[case_name], np.asarray
    if storage != "dense":
        as_matrix = sparse.csr_array
        monkeypatch.setattr(matrix_builder, "SPARSE_STORAGE_MIN_CELLS", 0)
        monkeypatch.setattr(
            matrix_builder, "PATTERN_ENCODING_MAX_COST", 1e7 if storage == "patterns" else 0
        )
        monkeypatch.setattr(matrix_builder, "MAX_SPARSE_COLUMN_DENSITY", 1)
    new_data = add_reference_columns(NEW_DATA, as_matrix)
    fit = assert_matches_r_model_matrix(case, add_reference_columns(DATA, as_matrix), new_data)
    if storage == "dense":
        fit.save(tmp_path / "fit.json", sensitive=True)
        assert load(tmp_path / "fit.json").predict(new_data).equals(fit.predict(new_data))


@pytest.mark.parametrize("contrast", ["contr.sum", "contr.SAS", "contr.helmert"])
def test_contrasts_with_many_levels_match_their_definitions(contrast):
    codes = np.arange(450) % 150
    expected = {
        "contr.sum": np.vstack([np.eye(149), -np.ones(149)]),
        "contr.SAS": np.eye(150, 149),
        "contr.helmert": np.eye(150, 149, -1) * np.arange(1, 150) - np.triu(np.ones((150, 149))),
    }[contrast]
    path = ridge(f"y ~ C(g, {contrast})", {"y": np.sin(np.arange(450)), "g": codes}, 1)
    assert_close(path.model_matrix(), expected[codes])
    fitted_values = path.predict(s=1)
    assert_close(
        path.predict({"g": [149, 150]}, 1, unseen="average"),
        [fitted_values[149], fitted_values.mean()],
    )


def make_genotypes(row_count=60, column_count=25, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.choice(3, (row_count, column_count), p=[0.8, 0.15, 0.05]).astype(float)
    x[:, 3] = 1.7e9 + rng.normal(size=row_count)  # A dense column with mean >> SD.
    return x, x[:, :3].sum(axis=1) + rng.normal(size=row_count)


MATRIX_CONVERTERS = {
    "array": np.asarray,
    "Fortran": np.asfortranarray,
    "objects": lambda x: x.astype(object),
    "masked": np.ma.masked_invalid,
    "lists": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "nullable frame": lambda x: pd.DataFrame(x).convert_dtypes(),
    "sparse frame": lambda x: pd.DataFrame(x).astype(pd.SparseDtype(float, 0)),
    "partly sparse frame": lambda x: pd.DataFrame(x).astype({1: pd.SparseDtype(float, 0)}),
    "polars": pl.DataFrame,
    "pyarrow": lambda x: pa.Table.from_pandas(pd.DataFrame(x)),
    "csr": sparse.csr_array,
    "csc_matrix": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
    "dok": sparse.dok_array,
}


@pytest.mark.parametrize("container", MATRIX_CONVERTERS)
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_matrix_in_any_container_matches_fit_on_its_columns(container, missing):
    x, y = make_genotypes()
    x[5, 2] = x[7, 0] = np.nan
    age, weights = np.cos(np.arange(60)), 1 + np.arange(60) % 3
    data = {"y": y, "G": MATRIX_CONVERTERS[container](x), "age": age}
    path = ridge("y ~ G + age", data, 3, weights=weights, missing=missing, convention="textbook")
    complete_mask = ~np.isnan(x).any(axis=1)
    if missing == "impute":
        means = np.ma.average(np.ma.masked_invalid(x), axis=0, weights=weights).data
        x, complete_mask = np.where(np.isnan(x), means, x), np.ones(60, dtype=bool)
    design = np.column_stack([x, age])
    expected = solve_reference(design[complete_mask], y[complete_mask], 3, weights[complete_mask])
    assert_close(path.coef(3)[1:], expected[1:], 1e-6)
    assert_close(path.predict(data, 3), expected[0] + design @ expected[1:], 1e-5)
    column_data = pd.DataFrame(design).add_prefix("x").assign(y=y)
    column_path = ridge("y ~ .", column_data, 3, weights=weights, convention="textbook")
    assert_close(path.cv().cvm, column_path.cv().cvm, 1e-5)
    assert list(path.at(3).augment())[:3] == ["y", "age", ".fitted"]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool, np.float32])
@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_low_precision_matrix_is_computed_in_float64(dtype, as_matrix):
    x, y = make_genotypes()
    x = (60 * x[:, :3]).astype(dtype)
    actual = build_model_matrix(
        "y ~ G:H + I(G * 200)", {"y": y, "G": as_matrix(x), "H": as_matrix(x)}
    )
    x = x.astype(float)
    assert_close(actual, np.hstack([200 * x, (x[:, :, None] * x[:, None]).reshape(60, 9)]))


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_sparse_matrix_matches_dense_for_every_family(family):
    x, y = make_genotypes(200)
    data = {"y": np.digitize(y - 1.7e-9, [1] if family == "binomial" else [0, 1.5]), "G": x[:, 4:]}
    expected = ridge("y ~ G", data, 0.1, family=family)
    actual = ridge("y ~ G", data | {"G": sparse.csr_array(x[:, 4:])}, 0.1, family=family)
    assert_close(actual.coef(), expected.coef(), 1e-6)
    assert_close(actual.cv(4).cvm, expected.cv(4).cvm, 1e-6)


def test_duplicate_sparse_entries_are_summed_without_mutating_input():
    matrix = sparse.csr_array(([1.0, 2, 5, 7], [1, 1, 0, 1], [0, 3, 3, 4, 4]), shape=(4, 2))
    path = ridge("y ~ G", {"y": [1, 4, 2, 0], "G": matrix}, 1)
    assert matrix.indices.tolist() == [1, 1, 0, 1]
    matrix.data[:] = 0
    assert path.model_matrix().to_numpy().tolist() == [[5, 3], [0, 0], [0, 7], [0, 0]]


@pytest.mark.parametrize("container", ["matrix", "arithmetic", "frame", "columns", "dummies"])
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_sparse_input_is_never_densified(container, missing):
    rng, row_count, column_count = np.random.default_rng(0), 40_000, 300
    coordinates = np.arange(row_count), rng.integers(column_count, size=row_count)
    matrix = sparse.csr_matrix((np.ones(row_count), coordinates), shape=(row_count, column_count))
    y = np.where(np.arange(row_count) == 5, np.nan, rng.normal(size=row_count))
    frame = pd.DataFrame.sparse.from_spmatrix(matrix.astype(int))
    formula, data = {
        "matrix": lambda: ("y ~ G", {"y": y, "G": matrix}),
        "arithmetic": lambda: ("y ~ log1p(G / 2)", {"y": y, "G": matrix}),
        "frame": lambda: ("y ~ G", {"y": y, "G": frame}),
        "columns": lambda: ("y ~ .", frame.assign(y=y)),
        "dummies": lambda: ("y ~ .", pd.get_dummies(coordinates[1], sparse=True).assign(y=y)),
    }[container]()
    tracemalloc.start()
    ridge(formula, data, 1, missing=missing).predict(data, 1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * row_count * column_count / 4


def test_sparse_columns_preserve_order_and_names(monkeypatch, tmp_path):
    monkeypatch.setattr(matrix_builder, "SPARSE_STORAGE_MIN_CELLS", 0)
    dense_data = DATA[["y", "x", "a", "l", "m"]].assign(
        few=DATA["z"] * (DATA["i"] == 1), b=DATA["b"], last=DATA["i"] // 6
    )
    dense_data.loc[3, "few"] = np.nan
    dtypes = {"l": bool, "few": float, "last": int, "x": float}
    sparse_data = dense_data.astype(
        {name: pd.SparseDtype(dtype, dtype(0)) for name, dtype in dtypes.items()}
    )
    expected, actual = ridge("y ~ .", dense_data, 1), ridge("y ~ .", sparse_data, 1)
    assert actual.model_matrix().equals(expected.model_matrix())
    actual.at().save(tmp_path / "fit.json")
    for fit, new_data in itertools.product(
        [actual.at(), load(tmp_path / "fit.json")], [dense_data, sparse_data]
    ):
        assert_close(fit.predict(new_data), expected.predict(dense_data, 1))


def test_sparse_column_density_may_differ_between_partitions():
    dense_data = DATA[["y", "x"]].assign(s=DATA["z"] * (DATA.index < 30))
    dask_data = dd.from_pandas(dense_data.astype({"s": pd.SparseDtype(float, 0)}), npartitions=2)
    assert_close(
        ridge("y ~ .", dask_data, 0).coef(0),
        solve_reference(dense_data[["x", "s"]], dense_data["y"], 0),
    )
