"""``Moments``, against NumPy's covariances."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from least_squares_support import predict_eta, simulate_model_data
from scipy import sparse

from ridgeformula.arrays import DesignMatrix, ModelData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.moments import Moments, estimate_sparse_gram_entries


@pytest.fixture(params=["dense", "sparse", "patterns"])
def model_data(request):
    model_data = simulate_model_data(60, 4, 0 if request.param == "dense" else 5, response_count=2)
    if request.param != "patterns":
        return model_data
    x = replace(
        model_data.x, sparse_storage=np.eye(6)[:, 1:], pattern_indices=np.arange(60) ** 2 % 7 % 6
    )
    return replace(model_data, x=x)


def test_pooled_chunk_moments_match_numpy(model_data):
    # Row 1 has weight 0.
    chunk_slices = [slice(0), slice(1), slice(1, 2), slice(2, 25), slice(25, 60)]
    first_moments, *other_moments = (
        Moments.from_chunk(model_data.take_rows(chunk_slice)) for chunk_slice in chunk_slices
    )
    moments = sum(other_moments, first_moments)
    columns, weights = (
        np.vstack([model_data.x.toarray().T, model_data.y_minus_offset]),
        model_data.weights,
    )
    expected = np.cov(columns, aweights=weights, ddof=0) * weights.sum()
    column_indices = np.random.default_rng(0).permutation(len(columns))

    assert (moments.row_count, moments.total_weight) == (59, pytest.approx(weights.sum()))
    assert moments.log_weight_sum == pytest.approx(np.log(weights[weights > 0]).sum())
    np.testing.assert_allclose(moments.mean, np.average(columns, 1, weights))
    np.testing.assert_allclose(moments.sums_of_squares, expected.diagonal(), atol=1e-10)
    np.testing.assert_allclose(
        moments.get_cross_product_rows(column_indices), expected[column_indices], atol=1e-10
    )
    np.testing.assert_allclose(
        moments.multiply_cross_products(columns.T), columns.T @ expected, atol=1e-9
    )
    uncentered_products = moments.to_uncentered().get_cross_product_rows(column_indices)
    np.testing.assert_allclose(
        uncentered_products, (columns * weights @ columns.T)[column_indices], atol=1e-10
    )


def test_rss_from_moments_matches_residuals(model_data):
    coefficients = np.random.default_rng(0).normal(size=(3, 2, 1 + model_data.x.shape[1]))
    rss_estimate = Moments.from_chunk(model_data).compute_rss(coefficients)
    expected = (model_data.y - predict_eta(model_data, coefficients)) ** 2 @ model_data.weights
    np.testing.assert_allclose(rss_estimate.rss, expected)
    assert rss_estimate.is_accurate


def test_rss_estimate_detects_cancellation(model_data):
    coefficients = np.ones((1, 2, 1 + model_data.x.shape[1]))
    noiseless_data = replace(model_data, y=predict_eta(model_data, coefficients)[0])
    assert not Moments.from_chunk(noiseless_data).compute_rss(coefficients).is_accurate


def test_large_mean_does_not_reduce_precision():
    x = 1e12 + np.arange(8.0)[:, None]
    moments = Moments.from_chunk(
        ModelData(DesignMatrix.from_dense(x), np.full((1, 8), 0.1), np.ones(8))
    )
    assert moments.sums_of_squares.tolist() == [42, 0]


@pytest.mark.parametrize("density", [0.002, 0.02, 0.3])
def test_sparse_gram_entry_estimate_is_within_factor_of_two(density):
    x = sparse.csr_array(sparse.random(500, 400, density, random_state=0))
    assert 0.9 < estimate_sparse_gram_entries(x) / (x.T @ x).nnz < 2


def test_large_factor_moments_have_bounded_peak_memory():
    rng, row_count, level_count = np.random.default_rng(0), 200_000, 10_000
    dummies = sparse.csr_array(
        (np.ones(row_count), rng.integers(level_count, size=row_count), np.arange(row_count + 1))
    )
    x = DesignMatrix(rng.normal(size=(row_count, 50)), dummies, np.arange(50 + level_count) >= 50)
    chunked_data = InMemoryData(ModelData(x, rng.normal(size=(1, row_count)), np.ones(row_count)))
    tracemalloc.start()
    Moments.from_rows(chunked_data, SolverConfig())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2.5 * x.dense.nbytes
