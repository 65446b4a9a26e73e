"""Sums of exp(η) over the rows at risk at each time, as a linear map and its transpose.

For speed, arrays here have the rows or times along their *first* axis, and a column for each fit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ridgeformula.arrays import BoolArray, FloatArray, IntArray, SparseArray


class RiskIntervals(NamedTuple):
    """Weighted rows, each included in the sums with indices in [start_index, stop_index)."""

    row_indices: IntArray
    weights: FloatArray
    start_index: IntArray
    stop_index: IntArray


class RiskSums(Protocol):
    """A linear map from one value per row to the weighted total in each sum."""

    def matvec(self, row_values: FloatArray) -> FloatArray: ...

    def rmatvec(self, sum_values: FloatArray) -> FloatArray:
        """Apply the transpose: return each row's weight times the total of its sums' values."""


@dataclass(frozen=True)
class RunningSums:
    """Risk set sums in linear time, as a reverse cumulative sum of entering and leaving rows.

    The recurrence s_t = increment_t + linked_(t+1) s_(t+1) is a bidiagonal system, which LAPACK
    solves from ``bidiagonal_band``. The recurrence restarts where no row links a sum to the next,
    so only rows with late entry are subtracted.
    """

    increments: SparseArray  # (sums, rows)
    bidiagonal_band: FloatArray
    has_late_entry: bool

    @classmethod
    def from_intervals(
        cls, intervals: RiskIntervals, is_linked: BoolArray, row_count: int
    ) -> RunningSums:
        late_entry_mask = is_linked[intervals.start_index]
        signed_weights = np.append(intervals.weights, -intervals.weights[late_entry_mask])
        sum_indices = np.append(intervals.stop_index, intervals.start_index[late_entry_mask]) - 1
        row_indices = np.append(intervals.row_indices, intervals.row_indices[late_entry_mask])
        increments = sparse.csc_array(
            (signed_weights, (sum_indices, row_indices)), shape=(len(is_linked), row_count)
        )
        bidiagonal_band = np.array([-1.0 * is_linked, np.ones(len(is_linked))], order="F")
        return cls(increments, bidiagonal_band, bool(late_entry_mask.any()))

    def astype(self, dtype: type[np.floating[Any]]) -> RunningSums:
        return replace(self, increments=self.increments.astype(dtype))

    @cached_property
    def _increments_transposed(self) -> SparseArray:
        return self.increments.T

    def matvec(self, row_values: FloatArray) -> FloatArray:
        return self._solve_bidiagonal(self.increments @ row_values, "N")

    def rmatvec(self, sum_values: FloatArray) -> FloatArray:
        return np.asarray(self._increments_transposed @ self._solve_bidiagonal(sum_values, "T"))

    def _solve_bidiagonal(self, rhs: FloatArray, transpose: str) -> FloatArray:
        """Return cumulative sums: backward if ``transpose`` is "N", and forward if it is "T"."""
        totals, info = lapack.dtbtrs(self.bidiagonal_band, rhs, trans=transpose, diag="U")
        assert not info, f"dtbtrs returned info={info}"  # A unit diagonal is never singular.
        return np.ascontiguousarray(totals, dtype=rhs.dtype)


@dataclass(frozen=True)
class SegmentTreeSums:
    """Risk set sums weighted by one fit's exp(η), for η whose range would overflow a float.

    Each interval is decomposed into segment tree nodes of 1, 2, 4, ... sums, and each sum adds its
    ancestor nodes. Nothing is subtracted, and every total is divided by its largest term, whose
    logarithm is in ``log_scales``. Sums with equal ``sum_time_indices`` share one scale.
    """

    node_weights: SparseArray  # (nodes, rows)
    ancestor_weights: SparseArray  # (sums, nodes)
    log_scales: FloatArray

    @classmethod
    def from_intervals(
        cls, intervals: RiskIntervals, sum_time_indices: IntArray, eta: FloatArray
    ) -> SegmentTreeSums:
        # As in a binary heap, sum t is node leaf_count + t, and the parent of node b is b // 2.
        sum_count = len(sum_time_indices)
        leaf_count = 1 << sum_count.bit_length()
        interval_indices, node_indices = _decompose_ranges(
            leaf_count + intervals.start_index, leaf_count + intervals.stop_index
        )
        row_indices = intervals.row_indices[interval_indices]
        node_max_eta = np.full(2 * leaf_count, -np.inf)
        np.maximum.at(node_max_eta, node_indices, eta[row_indices])
        scaled_risks = intervals.weights[interval_indices] * np.exp(
            eta[row_indices] - node_max_eta[node_indices]
        )
        node_weights = sparse.csr_array(
            (scaled_risks, (node_indices, row_indices)), shape=(2 * leaf_count, len(eta))
        )

        ancestor_indices = (leaf_count + np.arange(sum_count))[:, None] >> np.arange(
            leaf_count.bit_length()
        )
        log_scales = np.full(sum_count, np.finfo(float).min)
        np.maximum.at(log_scales, sum_time_indices, node_max_eta[ancestor_indices].max(axis=1))
        scale_ratios = np.exp(node_max_eta[ancestor_indices] - log_scales[sum_time_indices, None])
        indptr = np.arange(sum_count + 1) * ancestor_indices.shape[1]
        ancestor_weights = sparse.csr_array(
            (scale_ratios.ravel(), ancestor_indices.ravel(), indptr), (sum_count, 2 * leaf_count)
        )
        return cls(node_weights, ancestor_weights, log_scales[sum_time_indices])

    def matvec(self, row_values: FloatArray) -> FloatArray:
        return np.asarray(self.ancestor_weights @ (self.node_weights @ row_values))

    def rmatvec(self, sum_values: FloatArray) -> FloatArray:
        return np.asarray(self.node_weights.T @ (self.ancestor_weights.T @ sum_values))


def _decompose_ranges(start: IntArray, stop: IntArray) -> tuple[IntArray, IntArray]:
    """Cover each leaf range [start, stop) with the fewest nodes; return (range, node) indices."""
    range_indices = np.arange(len(start))
    covered_ranges = [np.zeros(0, dtype=int)]
    covering_nodes = [np.zeros(0, dtype=int)]
    while len(range_indices):
        # At an odd endpoint the node's sibling is outside the range, so the node itself is used.
        is_start_odd, is_stop_odd = start % 2 == 1, stop % 2 == 1
        covered_ranges += [range_indices[is_start_odd], range_indices[is_stop_odd]]
        covering_nodes += [start[is_start_odd], stop[is_stop_odd] - 1]
        start, stop = (start + 1) // 2, stop // 2
        nonempty_mask = start < stop
        range_indices, start, stop = (
            range_indices[nonempty_mask],
            start[nonempty_mask],
            stop[nonempty_mask],
        )
    return np.concatenate(covered_ranges), np.concatenate(covering_nodes)
