"""Each term's contribution to the linear predictor, and its variation over the training rows."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ridgeformula.additive import FieldwiseSum
from ridgeformula.arrays import DesignMatrix, FloatArray, ModelData
from ridgeformula.design.layout import Term
from ridgeformula.model.fitted_model import FittedModel


@dataclass(frozen=True)
class TermStatistics:
    """Statistics of each term's contribution over the training rows, with shape (terms, outputs).

    ``importance`` is the weighted standard deviation. ``centers`` are the values that R's
    ``predict(type = "terms")`` subtracts: the unweighted mean, or 0 without an intercept.
    """

    importance: FloatArray
    centers: FloatArray

    @classmethod
    def from_fitted_model(
        cls, fitted_model: FittedModel, coefficients: FloatArray
    ) -> TermStatistics:
        """Compute the statistics in one pass. A single-column term's importance is |β| sd."""
        model_info, slopes = fitted_model.model_info, coefficients[:, 1:]
        start_indices = [term.column_slice.start for term in model_info.terms]
        multicolumn_indices = [
            i for i, term in enumerate(model_info.terms) if term.column_count > 1
        ]
        multicolumn_terms = [model_info.terms[i] for i in multicolumn_indices]
        term_sums = fitted_model.sum_over_chunks(
            functools.partial(
                _TermSums.from_chunk, multicolumn_terms, slopes, model_info.column_centers
            )
        )

        importance = (abs(slopes) * model_info.column_sds)[:, start_indices].T
        variances = (
            term_sums.squared_contribution_sums / term_sums.total_weight
            - (term_sums.contribution_sums / term_sums.total_weight) ** 2
        )
        importance[multicolumn_indices] = np.sqrt(variances.clip(0))
        column_means = (
            term_sums.column_sums
            / term_sums.row_count
            * fitted_model.standardization.spec.is_centered
        )
        centers = np.add.reduceat(slopes * column_means, start_indices, axis=1).T
        return cls(importance, centers)

    @cached_property
    def importance_norms(self) -> FloatArray:
        """One importance for each term: the norm over the outputs."""
        return np.asarray(np.linalg.norm(self.importance, axis=1))

    @cached_property
    def importance_order(self) -> list[int]:
        """The term indices, in order of decreasing importance."""
        return [int(i) for i in np.argsort(-self.importance_norms, kind="stable")]


@dataclass(frozen=True)
class _TermSums(FieldwiseSum):
    """Unweighted sums of the design's columns, and weighted sums of the term contributions."""

    row_count: int
    column_sums: FloatArray
    total_weight: float
    contribution_sums: FloatArray
    squared_contribution_sums: FloatArray

    @classmethod
    def from_chunk(
        cls, terms: list[Term], slopes: FloatArray, center: FloatArray, chunk: ModelData
    ) -> _TermSums:
        contributions = compute_term_contributions(terms, slopes, chunk.x)
        # Centring avoids catastrophic cancellation in the variance when the mean is large.
        contributions -= compute_term_contributions(
            terms, slopes, DesignMatrix.from_dense(center[None])
        )
        return cls(
            row_count=len(chunk),
            column_sums=chunk.x.rmatvec(np.ones(len(chunk))),
            total_weight=float(chunk.weights.sum()),
            contribution_sums=contributions @ chunk.weights,
            squared_contribution_sums=np.square(contributions) @ chunk.weights,
        )


def compute_term_contributions(
    terms: list[Term], slopes: FloatArray, x: DesignMatrix
) -> FloatArray:
    """Return each term's columns times their slopes, with shape (terms, outputs, rows)."""
    column_indices = [
        j for term in terms for j in range(term.column_slice.start, term.column_slice.stop)
    ]
    term_indices = [i for i, term in enumerate(terms) for _ in range(term.column_count)]
    contributions = np.empty((len(terms), len(slopes), x.shape[0]))
    for output_index, output_slopes in enumerate(slopes):
        # Row i has term i's slopes, and zeros for every other column.
        slope_matrix = sparse.csr_array(
            (output_slopes[column_indices], (term_indices, column_indices)),
            (len(terms), x.shape[1]),
        )
        contributions[:, output_index] = slope_matrix[:, ~x.is_sparse] @ x.dense.T
        if x.sparse is not None:
            contributions[:, output_index] += (slope_matrix[:, x.is_sparse] @ x.sparse.T).toarray()
    return contributions
