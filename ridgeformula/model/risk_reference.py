"""The reference row of a Cox model: the design row whose relative risk is 1."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.model.model_info import MIN_CELL_ROWS


def compute_risk_reference(model_data: ModelData, column_means: FloatArray) -> FloatArray:
    """Return ``column_means``, with 0 for small cells and, as in ``coxph``, {-1, 0, 1} columns."""
    x = model_data.drop_zero_weight_rows().x
    nonzero_counts, unit_counts = np.zeros((2, x.shape[1]))
    nonzero_counts[~x.is_sparse] = np.count_nonzero(x.dense, axis=0)
    unit_counts[~x.is_sparse] = np.count_nonzero((x.dense == 1) | (x.dense == -1), axis=0)
    if x.sparse is not None:
        nonzero_counts[x.is_sparse] = (x.sparse != 0).sum(axis=0)
        unit_counts[x.is_sparse] = (abs(x.sparse) == 1).sum(axis=0)
    # The mean of a small cell's column would disclose its values in a saved file.
    is_centered = (nonzero_counts > unit_counts) & (nonzero_counts >= MIN_CELL_ROWS)
    return np.where(is_centered, column_means, 0.0)
