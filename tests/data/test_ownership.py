"""Modifying the data or an argument after the fit does not change the results."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ridgeformula import RidgeError, ridge
from ridgeformula.data import tables

CONTAINERS = {
    "dict": dict,
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "pandas series": lambda columns: {
        name: pd.Series(column, copy=False) for name, column in columns.items()
    },
    "polars": pl.DataFrame,
    "polars series": lambda columns: {name: pl.Series(column) for name, column in columns.items()},
    "pyarrow": pa.table,
}
SITES = np.arange(40) // 10


def make_columns():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    return {"x": x, "y": y}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("dtype", ["float64", "int32", "datetime64[us]", "timedelta64[us]"])
def test_editing_source_arrays_does_not_change_fit(container, dtype):
    columns = make_columns() | {"site": SITES.astype(dtype)}
    path = ridge("y ~ x", CONTAINERS[container](columns), 1)
    for column in columns.values():
        column[:] = column[::-1].copy()
    assert_array_equal(path.cv(foldid="site").foldid, SITES.astype(dtype))
    assert_array_equal(path.at().augment()[["x", "y"]], pd.DataFrame(make_columns()))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum([*"0123"])])
def test_editing_polars_series_does_not_change_folds(dtype):
    sites = pl.Series(SITES.astype(str), dtype=dtype)
    path = ridge("y ~ x", make_columns() | {"site": sites}, 1)
    if dtype == pl.Categorical:  # polars 1.20 cannot assign to elements of a Categorical.
        sites.sort(descending=True, in_place=True)
    else:
        sites[[0, 1, 2]] = "3"
    assert sites.to_list() != SITES.astype(str).tolist()
    assert path.cv(foldid="site").foldid.tolist() == SITES.astype(str).tolist()


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_editing_index_does_not_change_results(container):
    row_labels = np.arange(40) ** 2
    index = pd.Index(row_labels, name="id", copy=False)
    path = ridge(
        "y ~ x",
        container({name: pd.Series(column, index) for name, column in make_columns().items()}),
        1,
    )
    row_labels[:] = 0
    path.predict().index.name = "renamed"
    assert path.predict().index.tolist() == [i**2 for i in range(40)]
    assert path.predict().index.name == "id"


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_editing_matrix_and_arguments_does_not_change_fit(convert):
    rng = np.random.default_rng(1)
    design, y, weights = rng.normal(size=(40, 2)), rng.normal(size=40), rng.uniform(1, 2, 40)
    weighted_design = np.column_stack([np.ones(40), design]) * np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(weighted_design, y * np.sqrt(weights), rcond=None)[0]
    matrix, lambdas, penalty_factors, upper_limits = (
        convert(design),
        np.zeros(1),
        np.ones(2),
        np.full(2, 9.0),
    )
    options = {"weights": weights, "penalty_factor": penalty_factors, "upper_limits": upper_limits}
    path = ridge("y ~ X", {"y": y, "X": matrix}, lambdas, **options)
    fold_ids = SITES.copy()
    cv = path.cv(foldid=fold_ids)
    entries = matrix.data if sparse.issparse(matrix) else matrix
    for array in (entries, y, weights, lambdas, penalty_factors, upper_limits, fold_ids):
        array[:] = -1
    assert_allclose(cv.coef(), expected)
    assert_array_equal(cv.foldid, SITES)
    assert_allclose(cv.predict(), expected[0] + design @ expected[1:])


def test_assigning_to_dask_frame_does_not_change_folds():
    data = pd.DataFrame(make_columns() | {"site": SITES})
    expected = ridge("y ~ x", data, 1).cv(foldid=SITES).cvm
    frame = dd.from_pandas(data, npartitions=2)
    path = ridge("y ~ x", frame, 1)
    frame["site"] = frame["site"] % 2
    data.loc[:5, "site"] = 3
    assert_allclose(path.cv(foldid="site").cvm, expected)


@pytest.mark.skipif(pd.__version__.startswith("2."), reason="pandas 2 frames are always copied")
def test_modified_array_of_uncopied_frame_is_detected(monkeypatch):
    monkeypatch.setattr(tables, "MAX_COPIED_COLUMNS", 0)
    monkeypatch.setattr(tables, "MAX_COPIED_CELLS", 0)
    columns = make_columns() | {"site": SITES.copy()}
    path = ridge("y ~ x", pd.DataFrame(columns, copy=False), 1)
    columns["y"][:] = 0
    assert_array_equal(path.cv(foldid="site").foldid, SITES)
    columns["site"][:] = 0
    for compute_output in (lambda: path.cv(foldid="site"), path.at().augment):
        with pytest.raises(RidgeError, match="modified after the fit"):
            compute_output()
