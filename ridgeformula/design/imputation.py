"""Weighted mean imputation for ``missing="impute"``.

Every matrix in this module has the shape (rows, columns), and is dense or CSR.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ridgeformula.additive import FieldwiseSum
from ridgeformula.arrays import FloatArray


@dataclass(frozen=True)
class ImputationMeans:
    """The means of the passthrough columns, and of the columns of other numeric predictors."""

    passthrough: FloatArray
    by_variable: dict[str, FloatArray]


@dataclass(frozen=True)
class WeightedColumnSums(FieldwiseSum):
    """The weighted sum and the total weight of each column's non-missing values."""

    sums: FloatArray
    weights: FloatArray

    @classmethod
    def from_matrix(cls, matrix: Any, weights: FloatArray) -> WeightedColumnSums:
        if not sparse.issparse(matrix):
            finite_mask = np.isfinite(matrix)
            return cls(weights @ np.where(finite_mask, matrix, 0.0), weights @ finite_mask)
        finite_mask = np.isfinite(matrix.data)
        sums = weights @ _replace_csr_entries(matrix, np.where(finite_mask, matrix.data, 0.0))
        missing_indicators = _replace_csr_entries(matrix, (~finite_mask).astype(float))
        # Counts are exact, whereas a difference of weights may not round to 0.
        has_values = (weights > 0) @ missing_indicators < np.count_nonzero(weights)
        return cls(sums, np.where(has_values, weights.sum() - weights @ missing_indicators, 0.0))

    def compute_means(self) -> FloatArray:
        """Return each column's weighted mean, or NaN if its total weight is 0."""
        means = np.full(len(self.sums), np.nan)
        return np.asarray(np.divide(self.sums, self.weights, out=means, where=self.weights > 0))


def impute_missing(matrix: Any, means: FloatArray) -> Any:
    """Return ``matrix`` with NaN replaced by the column ``means``, copying only if it has NaN."""
    if sparse.issparse(matrix):
        missing_mask = np.isnan(matrix.data)
        if missing_mask.any():
            return _replace_csr_entries(
                matrix, np.where(missing_mask, means[matrix.indices], matrix.data)
            )
    elif matrix.dtype.kind == "f" and (missing_mask := np.isnan(matrix)).any():
        return np.where(missing_mask, means, matrix)
    return matrix


def _replace_csr_entries(matrix: Any, entries: FloatArray) -> Any:
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), shape=matrix.shape)
