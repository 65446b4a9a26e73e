"""Aggregates that rows are compared with must be correctly rounded."""

import statistics
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import build_model_matrix, load_reference

from ridgeformula import ridge
from ridgeformula.formula.functions.aggregates import compute_quantiles
from ridgeformula.formula.functions.power_sums import PowerSums, sum_exactly
from ridgeformula.formula.transform_state import TransformState, TransformStateStore


def make_data(values, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.permutation(values), "y": rng.normal(size=len(values))})


@pytest.mark.parametrize("max_exponent", [0, 20, 300])
def test_sum_is_exact(max_exponent):
    rng = np.random.default_rng(max_exponent)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-max_exponent, max_exponent + 1, 500)
    values[:2] = 5e-324, 0.0
    assert sum_exactly(np.tile(values, 80)) == 80 * sum(map(Fraction, values))


def test_variance_does_not_cancel_far_from_zero():
    values = 1e12 + np.random.default_rng(0).normal(size=300)
    power_sums = sum(map(PowerSums.from_values, np.split(values, [0, 1, 100])), PowerSums())
    assert power_sums.mean == statistics.mean(values.tolist())
    assert power_sums.variance == pytest.approx(statistics.variance(values.tolist()), rel=1e-14)


@pytest.mark.parametrize("levels", [(-1, 0, 1), (0.1, 0.2, 0.3), (-0.7, 0, 0.7)])
@pytest.mark.parametrize("row_count", [30, 90, 210])
def test_middle_of_balanced_column_equals_mean(levels, row_count):
    data = make_data(np.resize(levels, row_count))
    actual = build_model_matrix("y ~ I(x > mean(x)) + I(x < np.mean(x)) + I(scale(x) == 0)", data)
    assert_array_equal(actual, data[["x"]].to_numpy() == np.array(levels)[[2, 0, 1]])


@pytest.mark.parametrize("partition_count", [0, 7])
def test_rows_one_standard_deviation_from_mean_compare_equal(partition_count):
    data = make_data(np.repeat([7, 10, 13], [49, 1, 49]))  # mean 10, standard deviation 3
    training_data = dd.from_pandas(data, npartitions=partition_count) if partition_count else data
    path = ridge("y ~ I(x == mean(x) + sd(x)) + I(scale(x) == -1)", training_data, 1)
    assert_array_equal(path.model_matrix(data), data[["x"]].to_numpy() == [13, 7])


def test_row_counts_above_and_below_quantiles_match_r():
    tenths = np.arange(101) / 10
    probabilities = (np.arange(1, 100) / 100).tolist()
    quantiles = compute_quantiles(
        TransformState(TransformStateStore({}, "learn"), "quantile"), tenths, probabilities
    )
    expected = load_reference("values")
    assert (tenths[:, None] > quantiles).sum(axis=0).tolist() == expected["above_quantile"]
    assert (tenths[:, None] < quantiles).sum(axis=0).tolist() == expected["below_quantile"]
