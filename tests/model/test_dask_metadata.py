"""The metadata of lazy results, against their partitions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from ridgeformula import ridge

pytestmark = pytest.mark.filterwarnings("ignore:Missing predictors")


def make_data(classes):
    """Return rows whose class follows the sign of x. The first 20 rows and row 25 lack x."""
    x = np.tile([-2.0, -1, 1, 2], 15)
    data = pd.DataFrame({"x": x, "label": np.array(classes)[(x > 0).astype(int)]})
    data.loc[[*range(20), 25], "x"] = np.nan
    return data.assign(y=np.arange(60.0), group=[*"abc"] * 20)


def assert_metadata_matches_partitions(lazy_result):
    for partition in lazy_result.to_delayed():
        actual, expected = pd.DataFrame(partition.compute()[:0]), pd.DataFrame(lazy_result._meta)
        assert_frame_equal(actual, expected)


@pytest.mark.parametrize("classes", [["no", "yes"], [0, 1], [False, True], [0.5, 1.5]])
@pytest.mark.parametrize("has_newdata", [True, False])
def test_lazy_classes_can_be_written_to_parquet(classes, has_newdata):
    data = make_data(classes)
    frame = dd.from_pandas(data, npartitions=3)
    path = ridge("factor(label) ~ x", frame, [0.2, 0.1], family="binomial")
    newdata = frame if has_newdata else None
    assert_metadata_matches_partitions(path.predict(newdata, type="class"))
    predictions = path.predict(newdata, 0.1, type="class")
    assert_metadata_matches_partitions(predictions)
    predictions.to_frame("label").to_parquet("predictions")
    actual = pd.read_parquet("predictions")["label"].dropna()
    assert actual.to_dict() == data.dropna()["label"].to_dict()


@pytest.mark.parametrize(
    ("formula", "family", "compute_output"),
    [
        ("y ~ x", None, lambda path, frame: path.predict(frame)),
        ("y ~ x + group", None, lambda path, frame: path.model_matrix(frame)),
        ("y ~ x + group", None, lambda path, frame: path.at(1).predict(frame, type="terms")),
        ("y ~ x", None, lambda path, frame: path.at(1).predict(frame, interval="prediction")),
        ("group ~ x", "multinomial", lambda path, frame: path.predict(frame)),
        ("group ~ x", "multinomial", lambda path, frame: path.predict(frame, 1, type="link")),
        ("Surv(y) ~ x", None, lambda path, frame: path.at(1).survival(frame, [30, 40])),
    ],
)
def test_lazy_numeric_results_match_metadata(formula, family, compute_output):
    data = make_data(["no", "yes"])
    path = ridge(formula, data, [2, 1], family=family)
    lazy_result = compute_output(path, dd.from_pandas(data, npartitions=3))
    assert_metadata_matches_partitions(lazy_result)
    assert_frame_equal(lazy_result.compute(), compute_output(path, data))
