"""Simulated ``ModelData``, a reference solver and a method recorder for least squares tests."""

import contextlib
import logging
from dataclasses import replace

import numpy as np
from scipy import sparse

from ridgeformula.arrays import DesignMatrix, ModelData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.families.gaussian import Gaussian
from ridgeformula.solvers.config import DEFAULT_CONFIG, SolverConfig
from ridgeformula.solvers.info import Method
from ridgeformula.solvers.standardization import ProblemSpec

METHOD_LABELS = {
    Method.EIGENDECOMPOSITION: "eigendecomposition",
    Method.QR: "qr",
    Method.CONJUGATE_GRADIENTS: "conjugate gradients",
    Method.GRAM_LANCZOS: "gram lanczos",
    Method.GOLUB_KAHAN: "golub-kahan",
    Method.DUAL_LANCZOS: "dual lanczos",
    Method.CHOLESKY_REDUCTION: "cholesky reduction",
    Method.QR_REDUCTION: "qr reduction",
}
# Thresholds at which even a small design is solved without its Gram matrix.
MATRIX_FREE_CONFIG = SolverConfig(
    lanczos_min_columns=0,
    lanczos_steps_per_dimension=100,
    gram_entries_per_dense_entry=0,
    gram_entries_per_sparse_entry=0,
    reduction_max_least_squares_rows=0,
)


@contextlib.contextmanager
def record_methods():
    """Yield the set of the least squares methods that the DEBUG log reports inside the block."""
    used_methods = set()

    class MethodRecorder(logging.Handler):
        def emit(self, record):
            if record.args[0] in METHOD_LABELS:
                used_methods.add(METHOD_LABELS[record.args[0]])

    logger, handler = logging.getLogger("ridgeformula.solvers"), MethodRecorder()
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield used_methods
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def simulate_model_data(
    row_count, dense_count, sparse_count=0, response_count=1, seed=0, density=0.2
):
    """Return collinear dense columns of varied scale and sparse ones, with weights and offset."""
    rng = np.random.default_rng(seed)
    dense_columns = rng.normal(size=(row_count, dense_count)) + rng.normal(size=(row_count, 1))
    dense_columns = dense_columns * rng.uniform(0.5, 5, dense_count) + 3 * rng.normal(
        size=dense_count
    )
    is_sparse = rng.permutation(np.arange(dense_count + sparse_count) >= dense_count)
    sparse_columns = None
    if sparse_count:
        sparse_columns = sparse.csr_array(
            sparse.random(row_count, sparse_count, density, random_state=rng)
        )
    x = DesignMatrix(dense_columns, sparse_columns, is_sparse)
    signal = x.matvec(rng.normal(size=(response_count, x.shape[1])))
    y = 2 + 2 * signal / signal.std() + rng.normal(size=(response_count, row_count))
    weights = rng.uniform(0.2, 3, row_count)
    weights[1] = 0
    return ModelData(x, y, weights, rng.normal(size=(1, row_count)))


def create_problem_spec(
    model_data, unpenalized_count=0, standardize=True, has_intercept=True, config=DEFAULT_CONFIG
):
    """Return a spec with unequal penalty factors, which are 0 for the first dense columns."""
    penalty_factors = np.linspace(0.5, 2, model_data.x.shape[1])
    penalty_factors[np.flatnonzero(~model_data.x.is_sparse)[:unpenalized_count]] = 0
    return ProblemSpec(
        Gaussian(), penalty_factors, standardize, has_intercept, "textbook", config=config
    )


def assign_folds(model_data, fold_ids):
    return InMemoryData(replace(model_data, fold_ids=np.asarray(fold_ids)))


def compute_column_scales(model_data, spec):
    """Return each column's standard deviation and penalty scale. Both are 0 for a constant."""
    x, weights = model_data.x.toarray(), model_data.weights
    sd = np.sqrt(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights)) * (
        np.ptp(x[weights > 0], 0) > 0
    )
    return sd, np.sqrt(spec.penalty_factors) * (sd if spec.standardize else sd > 0)


def solve_augmented_system(model_data, spec, penalties, penalty_scale=None):
    """Return ridge coefficients by least squares on the rows augmented with the penalty rows."""
    x, y, weights = model_data.x.toarray(), model_data.y_minus_offset.T, model_data.weights
    sd, default_scale = compute_column_scales(model_data, spec)
    penalty_scale, varying_mask = default_scale if penalty_scale is None else penalty_scale, sd > 0
    center, y_center = (np.average(columns, 0, weights) * spec.has_intercept for columns in (x, y))
    path_coefficients = np.zeros((len(penalties), y.shape[1], 1 + len(sd)))
    for coefficients, penalty in zip(path_coefficients, penalties, strict=True):
        augmented_x = np.vstack(
            [(x - center) * np.sqrt(weights)[:, None], np.diag(np.sqrt(penalty) * penalty_scale)]
        )
        column_norms = np.linalg.norm(augmented_x[:, varying_mask], axis=0)
        augmented_y = np.vstack(
            [(y - y_center) * np.sqrt(weights)[:, None], np.zeros((len(sd), y.shape[1]))]
        )
        scaled_slopes = np.linalg.lstsq(
            augmented_x[:, varying_mask] / column_norms, augmented_y, rcond=1e-14
        )[0]
        coefficients[:, 1:][:, varying_mask] = scaled_slopes.T / column_norms
        coefficients[:, 0] = y_center - coefficients[:, 1:] @ center
    return path_coefficients


def predict_eta(model_data, coefficients):
    offset = 0 if model_data.offset is None else model_data.offset
    return coefficients[..., :1] + coefficients[..., 1:] @ model_data.x.toarray().T + offset


def assert_paths_close(actual, expected, tolerance=1e-8):
    """Assert equality to ``tolerance`` times the largest expected value at each penalty."""
    assert np.shape(actual) == np.shape(expected)
    for actual_row, expected_row in zip(actual, expected, strict=True):
        np.testing.assert_allclose(
            actual_row, expected_row, rtol=0, atol=tolerance * np.max(abs(expected_row))
        )
