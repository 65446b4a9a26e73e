"""Dask frames whose row order or fold column changes between passes."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ridgeformula import RidgeError, compare, ridge

LAMBDAS = [0]


def make_data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 120))
    columns = {"x": x, "z": z, "y": x - z + noise, "event": x > noise, "site": np.arange(120) % 12}
    return pd.DataFrame(columns, index=np.arange(120) * 3)


DATA = make_data()


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def make_dask_frame(transform):
    """Return DATA in two partitions, to which each pass applies ``transform``."""
    return dd.from_map(lambda start: transform(DATA[start : start + 60]), [0, 60], meta=DATA[:0])


def make_shuffling_frame():
    rng = np.random.default_rng(1)
    return make_dask_frame(lambda partition: partition.sample(frac=1, random_state=rng))


def predict_held_out_by_least_squares(fold_ids):
    design = np.column_stack([np.ones(len(DATA)), DATA[["x", "z"]]])
    predictions = np.empty(len(DATA))
    for fold_id in np.unique(fold_ids):
        is_test = np.asarray(fold_ids == fold_id)
        coefficients = np.linalg.lstsq(design[~is_test], DATA["y"][~is_test], rcond=None)[0]
        predictions[is_test] = design[is_test] @ coefficients
    return predictions


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_random_folds_require_fixed_row_order(response, family):
    path = ridge(f"{response} ~ x + z", make_shuffling_frame(), [0.1], family=family)
    with pytest.raises(RidgeError, match=r"row order.*persist\(\)"):
        path.cv()


@pytest.mark.parametrize("argument", ["foldid", "groups", "time"])
def test_curve_from_fold_column_does_not_depend_on_row_order(argument):
    actual, expected = (
        ridge("y ~ x + z", data, LAMBDAS).cv(4, **{argument: "site"})
        for data in (make_shuffling_frame(), DATA)
    )
    assert_allclose(actual.cvm, expected.cvm)
    assert_allclose(actual.predict(s=0).compute().sort_index(), expected.predict(s=0))


@pytest.mark.parametrize(
    "compute_output",
    [
        lambda cv: cv.held_out(),
        lambda cv: cv.assess(),
        lambda cv: cv.plot("roc"),
        lambda cv: cv.path.cv(4, groups="site", measure="auc"),
        lambda cv: compare({"first": cv, "second": cv}),
    ],
)
def test_held_out_predictions_require_fixed_row_order(compute_output):
    cv = ridge("event ~ x", make_shuffling_frame(), [0.1], family="binomial").cv(4, groups="site")
    with pytest.raises(RidgeError, match=r"row order.*persist\(\)"):
        compute_output(cv)


def test_swap_of_two_rows_in_any_one_pass_is_detected():
    def run_with_swap(swapped_read_index):
        read_counter = itertools.count()

        def swap_rows(partition):
            is_swapped = next(read_counter) == swapped_read_index
            return partition.iloc[[1, 0, *range(2, 60)]] if is_swapped else partition

        ridge("y ~ x + z", make_dask_frame(swap_rows), LAMBDAS).cv(3).held_out(0)
        return next(read_counter)

    read_count = run_with_swap(None)
    assert read_count >= 8
    for read_index in range(0, read_count, 2):
        with pytest.raises(RidgeError, match="row order"):
            run_with_swap(read_index)


@pytest.mark.parametrize("max_site", [4, 1_000_000])
def test_fold_column_that_changes_between_passes_is_rejected(max_site):
    rng = np.random.default_rng(2)
    frame = make_dask_frame(
        lambda partition: partition.assign(site=rng.integers(max_site, size=60))
    )
    with pytest.raises(RidgeError, match=r"column has changed.*persist\(\)"):
        ridge("y ~ x + z", frame, LAMBDAS).cv(4, groups="site")


def test_held_out_of_persisted_shuffle_has_correct_index():
    frame = dd.from_pandas(DATA, npartitions=3).shuffle("site", shuffle_method="disk").persist()
    actual = ridge("y ~ x + z", frame, LAMBDAS).cv(foldid="site").held_out(0)
    assert_allclose(actual.loc[DATA.index], predict_held_out_by_least_squares(DATA["site"]))


def test_rounding_differences_between_passes_are_accepted():
    rng = np.random.default_rng(3)
    frame = make_dask_frame(
        lambda partition: partition.assign(x=partition["x"] + 1e-15 * rng.normal())
    )
    actual = ridge("y ~ x + z", frame, LAMBDAS).cv(foldid="site").held_out(0)
    assert_allclose(actual, predict_held_out_by_least_squares(DATA["site"]))


def test_held_out_of_filtered_parquet_has_correct_index():
    # Dask fuses Parquet files into partitions that depend on which columns are selected.
    dd.from_pandas(DATA, npartitions=12).to_parquet("rows")
    frame = dd.read_parquet("rows")
    actual = ridge("y ~ x + z", frame[frame["x"] < 9], LAMBDAS).cv(foldid="site").held_out(0)
    assert_allclose(actual.loc[DATA.index], predict_held_out_by_least_squares(DATA["site"]))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
@pytest.mark.parametrize("has_newdata", [True, False])
@pytest.mark.parametrize("operation", ["merge", "shuffle"])
def test_predictions_assigned_after_merge_or_shuffle_match_rows(formula, has_newdata, operation):
    data = DATA[["x", "z", "site"]].assign(key=np.arange(120), y=2 * DATA["x"])
    if operation == "merge":
        left, right = data.drop(columns="y"), data[["key", "y"]]
        frame = dd.from_pandas(left, 4).merge(dd.from_pandas(right, 3), on="key", broadcast=False)
    else:
        frame = dd.from_pandas(data, 4).shuffle("site", shuffle_method="disk")
    predictions = ridge(formula, frame, 0).predict(frame if has_newdata else None, 0)
    actual = frame.assign(prediction=predictions)[["y", "prediction"]].compute()
    assert_allclose(actual["prediction"], actual["y"], atol=1e-8)
