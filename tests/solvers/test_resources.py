"""Memory use, iteration counts, and results whose arrays are shared between processes."""

import pickle
import tracemalloc

import numpy as np
import pytest
from least_squares_support import record_methods
from numpy.testing import assert_allclose
from scipy import sparse, special
from support import assert_close, solve_reference

from ridgeformula import ridge
from ridgeformula.solvers.config import SolverConfig


def copy_with_read_only_arrays(path):
    """Return a copy like the one that a joblib worker gets, with every array read-only."""
    buffers = []
    payload = pickle.dumps(path, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(payload, buffers=[bytes(buffer.raw()) for buffer in buffers])


@pytest.mark.parametrize("shape", [(800, 200), (260, 200), (150, 400)])
def test_read_only_result_continues_its_lanczos_run(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    y = x[:, :10].sum(axis=1) + rng.normal(size=len(x))
    path = ridge("y ~ X", {"X": x, "y": y}, [1e5, 1e6], convention="textbook")
    path.coef()
    assert_close(copy_with_read_only_arrays(path).coef(50), solve_reference(x, y, 50), 1e-8)


def test_nearly_square_sparse_design_in_mixed_units_avoids_conjugate_gradients():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(520, 470)) * (rng.random((520, 470)) < 0.02)
    y = x @ rng.normal(size=470) + 0.003 * rng.normal(size=520)
    x *= 10 ** rng.uniform(-2, 2, 470)
    data = {"X": sparse.csr_array(x), "y": y}
    with record_methods() as used_methods:
        path = ridge("y ~ X", data, 0.5, standardize=False, convention="textbook")
        coefficients = path.coef(0.5)
    assert used_methods and "conjugate gradients" not in used_methods
    assert_close(coefficients, solve_reference(x, y, 0.5, scale=np.ones(470)), 1e-8)


def test_many_classes_are_fitted_in_chunks_of_rows(monkeypatch):
    config = SolverConfig(class_matrix_chunk_cells=2**17)
    monkeypatch.setattr("ridgeformula.parallel.MAX_THREADS", 1)
    class_count, row_count, lambda_ = 20, 10_000, 0.01
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=row_count), rng.integers(class_count, size=row_count)
    options = {"family": "multinomial", "standardize": False, "_solver_config": config}
    tracemalloc.start()
    coefficients = ridge("y ~ x", {"x": x, "y": y}, lambda_, **options).coef(lambda_)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * class_count**2 * row_count / 3
    intercepts, slopes = coefficients.to_numpy()
    residuals = np.eye(class_count)[y] - special.softmax(intercepts + np.outer(x, slopes), axis=1)
    assert_allclose(x @ residuals / row_count, lambda_ * slopes, atol=1e-9)
