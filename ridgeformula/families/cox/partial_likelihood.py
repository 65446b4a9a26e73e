"""Cox's partial likelihood, under Efron's or Breslow's method for tied events.

At a time with d events, of total weight W, let E be the sum of w exp(η) over the rows that have
them, and R the sum over the other rows at risk. The likelihood has these *denominators* D, each
with a *multiplicity* c:

    Breslow:  one,  D = R + E,                             c = W
    Efron:    d,    D = R + (1 − j/d) E  for j = 0 … d − 1,  c = W / d

So D = A exp(η) for a fixed matrix A, and with δ for the status:

    log likelihood   = Σ w δ η − Σ c log D
    expected events  = exp(η) ⊙ Aᵀ(c / D),   and the score in η is w δ − expected
    information      = Xᵀ diag(expected) X − Mᵀ diag(c) M,   for the means M = A diag(exp η) X / D

As in ``risk_sums``, η is (rows, fits).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ridgeformula.arrays import DesignMatrix, FloatArray, IntArray, SparseArray
from ridgeformula.families.cox.event_times import EventTimes
from ridgeformula.families.cox.risk_sums import (
    RiskIntervals,
    RiskSums,
    RunningSums,
    SegmentTreeSums,
)
from ridgeformula.memory import check_memory

TIE_METHODS = ("efron", "breslow")
# A running sum with subtractions retains the rounding error of its largest value. That error is
# invisible in the coefficients while largest / smallest is below this ratio times the row count.
MAX_CANCELLATION_RATIO = 1e4
# The usable fraction of the exponent range. The rest is headroom for sums over rows and columns.
SAFE_EXPONENT_FRACTION = 0.8


@dataclass(frozen=True)
class PartialLikelihood:
    """The partial likelihood of a subset of the rows of an ``EventTimes``.

    A is ``mixing_matrix`` times a summation matrix, whose first rows give one sum per event time.
    Under Efron's method, tied events are excluded from those sums and have additional sums.
    """

    event_times: EventTimes
    event_weights: FloatArray  # Each row's w δ.
    risk_intervals: RiskIntervals
    sum_time_indices: IntArray  # The time index of each sum.
    running_sums: RunningSums
    mixing_matrix: SparseArray  # (denominators, sums)
    time_indices: IntArray  # The time index of each denominator.
    multiplicities: FloatArray
    saturated_loglik: float  # The limit in which each time's events share all the risk equally.

    @classmethod
    def from_event_times(
        cls,
        event_times: EventTimes,
        weights: FloatArray,
        ties: str,
        repeat_counts: IntArray | None = None,
    ) -> PartialLikelihood:
        """Build the likelihood with each row repeated ``repeat_counts`` times (default 1)."""
        repeat_counts = (weights > 0) * (1 if repeat_counts is None else repeat_counts)
        weights = weights * repeat_counts
        event_weights = weights * event_times.has_event
        time_count = len(event_times)

        # Each time's total event weight and number of denominators.
        event_rows = np.flatnonzero(event_weights)
        event_time_indices = event_times.exit_index[event_rows] - 1
        time_weights = np.bincount(event_time_indices, event_weights[event_rows], time_count)
        denominator_counts = np.bincount(
            event_time_indices, repeat_counts[event_rows], time_count
        ).astype(int)
        if ties == "breslow":
            denominator_counts = denominator_counts.clip(max=1)

        # Each row has an interval in the sums R. For a tied event that interval ends one time
        # earlier, and the row has a second interval in E.
        is_tied = denominator_counts > 1
        tie_sum_indices = time_count + np.cumsum(is_tied) - 1
        sum_time_indices = np.append(np.arange(time_count), np.flatnonzero(is_tied))
        tied_rows = event_rows[is_tied[event_time_indices]]
        stop_index = event_times.exit_index.copy()
        stop_index[tied_rows] -= 1
        at_risk_rows = np.flatnonzero((stop_index > event_times.entry_index) & (repeat_counts > 0))
        row_indices = np.append(at_risk_rows, tied_rows)
        tied_row_sum_indices = tie_sum_indices[stop_index[tied_rows]]
        start_index = np.append(event_times.entry_index[at_risk_rows], tied_row_sum_indices)
        stop_index = np.append(stop_index[at_risk_rows], tied_row_sum_indices + 1)
        risk_intervals = RiskIntervals(row_indices, weights[row_indices], start_index, stop_index)
        is_linked = np.append(
            event_times.overlaps_previous, np.zeros(len(sum_time_indices) - time_count, dtype=bool)
        )

        # Each denominator is its time's R plus the remaining fraction, 1 − j/d, of E.
        time_indices = np.repeat(np.arange(time_count), denominator_counts)
        remaining_fractions = (
            np.cumsum(denominator_counts)[time_indices] - np.arange(len(time_indices))
        ) / denominator_counts[time_indices]
        matrix_entries = np.column_stack(
            [np.ones(len(time_indices)), remaining_fractions * is_tied[time_indices]]
        )
        column_indices = np.column_stack(
            [time_indices, np.where(is_tied, tie_sum_indices, 0)[time_indices]]
        )
        indptr = 2 * np.arange(len(time_indices) + 1)
        csr_arrays = (matrix_entries.ravel(), column_indices.ravel(), indptr)
        mixing_matrix = sparse.csr_array(
            csr_arrays, shape=(len(time_indices), len(sum_time_indices))
        )
        mixing_matrix.eliminate_zeros()
        multiplicities = time_weights[time_indices] / denominator_counts[time_indices]
        return cls(
            event_times,
            event_weights,
            risk_intervals,
            sum_time_indices,
            RunningSums.from_intervals(risk_intervals, is_linked, len(weights)),
            mixing_matrix,
            time_indices,
            multiplicities,
            saturated_loglik=-float(
                multiplicities @ np.log(time_weights[time_indices] * remaining_fractions)
            ),
        )

    def astype(self, dtype: type[np.floating[Any]]) -> PartialLikelihood:
        return replace(
            self,
            event_weights=self.event_weights.astype(dtype),
            running_sums=self.running_sums.astype(dtype),
            mixing_matrix=self.mixing_matrix.astype(dtype),
            multiplicities=self.multiplicities.astype(dtype),
        )

    @cached_property
    def mixing_matrix_transposed(self) -> SparseArray:
        return self.mixing_matrix.T

    @np.errstate(all="ignore")
    def evaluate_risk_sets(
        self, eta: FloatArray, relative_risks: FloatArray | None = None
    ) -> list[RiskSets]:
        """Return one ``RiskSets`` for all fits, or one per fit if the range of η is extreme.

        η should be approximately centered. ``relative_risks`` is exp(η), if already computed.
        """
        relative_risks = np.exp(eta) if relative_risks is None else relative_risks
        batch_risk_sets = RiskSets(self, eta, relative_risks, self.running_sums, None)
        if not len(self.time_indices) or self._is_accurate(batch_risk_sets):
            return [batch_risk_sets]
        if eta.shape[1] > 1:
            return [
                risk_sets
                for fit_eta in eta.T
                for risk_sets in self.evaluate_risk_sets(fit_eta[:, None])
            ]
        tree_sums = SegmentTreeSums.from_intervals(
            self.risk_intervals, self.sum_time_indices, eta[:, 0].astype(float)
        )
        return [
            RiskSets(
                self, eta, np.ones(eta.shape), tree_sums, tree_sums.log_scales[self.time_indices]
            )
        ]

    def _is_accurate(self, risk_sets: RiskSets) -> bool:
        """Return whether the denominators are safe from overflow, underflow and cancellation."""
        denominators = risk_sets.denominators
        max_magnitude = np.finfo(risk_sets.relative_risks.dtype).max ** SAFE_EXPONENT_FRACTION
        if not 1 / max_magnitude < denominators.min() <= denominators.max() < max_magnitude:
            return False
        if not self.running_sums.has_late_entry:
            return bool(risk_sets.relative_risks.max() < max_magnitude)
        # The cancellation error scales with the largest total or the largest subtracted row.
        cancellation_ratios = np.maximum(
            risk_sets.risk_totals.max(axis=0),
            risk_sets.relative_risks.max(axis=0) * self._min_weight,
        )
        cancellation_ratios /= denominators.min(axis=0)
        return bool(cancellation_ratios.max() < MAX_CANCELLATION_RATIO * len(self.event_weights))

    @cached_property
    def _min_weight(self) -> float:
        return float(self.risk_intervals.weights.min())

    def compute_loglik(
        self, eta: FloatArray, relative_risks: FloatArray | None = None
    ) -> FloatArray:
        return np.concatenate(
            [risk_sets.loglik for risk_sets in self.evaluate_risk_sets(eta, relative_risks)]
        )

    def compute_deviance(
        self, eta: FloatArray, relative_risks: FloatArray | None = None
    ) -> FloatArray:
        return 2 * (self.saturated_loglik - self.compute_loglik(eta, relative_risks))


@dataclass(frozen=True)
class RiskSets:
    """A partial likelihood evaluated at η. ``denominators`` are divided by any exp(log_scales)."""

    likelihood: PartialLikelihood
    eta: FloatArray
    relative_risks: FloatArray
    risk_sums: RiskSums
    log_scales: FloatArray | None

    @cached_property
    def risk_totals(self) -> FloatArray:
        return self.risk_sums.matvec(self.relative_risks)

    @cached_property
    def denominators(self) -> FloatArray:
        return np.asarray(self.likelihood.mixing_matrix @ self.risk_totals)

    @property
    def log_denominators(self) -> FloatArray:
        scaled_logs = np.log(self.denominators)
        return scaled_logs if self.log_scales is None else scaled_logs + self.log_scales[:, None]

    @property
    def loglik(self) -> FloatArray:
        event_weights = self.likelihood.event_weights
        multiplicities = self.likelihood.multiplicities
        return np.asarray(
            event_weights @ self.eta - multiplicities @ self.log_denominators, dtype=float
        )

    @property
    def hazard_increments(self) -> FloatArray:
        """c / D: each denominator's increment of the baseline hazard."""
        return self.likelihood.multiplicities[:, None] / self.denominators

    def scatter_to_rows(self, denominator_values: FloatArray) -> FloatArray:
        """Return exp(η) ⊙ Aᵀ v, which maps one value v per denominator to one value per row."""
        if not len(denominator_values):
            return np.zeros(
                (len(self.eta), denominator_values.shape[1]), dtype=denominator_values.dtype
            )
        row_values = self.risk_sums.rmatvec(
            self.likelihood.mixing_matrix_transposed @ denominator_values
        )
        row_values *= self.relative_risks
        return row_values

    def compute_expected_events(self) -> FloatArray:
        """Return each row's weight times its expected event count."""
        return self.scatter_to_rows(self.hazard_increments)

    def compute_scores(self) -> FloatArray:
        """Return the weighted martingale residuals."""
        expected_events = self.compute_expected_events()
        return np.subtract(
            self.likelihood.event_weights[:, None], expected_events, out=expected_events
        )

    def compute_means(self, columns: FloatArray) -> FloatArray:
        """Return, for one fit, the risk-weighted means of ``columns`` in each denominator."""
        means: FloatArray = self.likelihood.mixing_matrix @ self.risk_sums.matvec(
            columns * self.relative_risks
        )
        means /= self.denominators
        return means

    def compute_information_diagonal(self, columns: FloatArray) -> FloatArray:
        """Return, for one fit, Σ c × each column's variance within a denominator."""
        variances = self.compute_means(columns**2) - self.compute_means(columns) ** 2
        return self.likelihood.multiplicities @ variances

    def compute_information(self, x: DesignMatrix) -> FloatArray:
        """Return, for one fit, Xᵀ diag(expected) X − Mᵀ diag(c) M."""
        description = f"Cox regression on {x.shape[0]:,} rows by {x.shape[1]:,} columns"
        check_memory(3 * x.shape[0] * x.shape[1], description, "Use strata() for a large factor.")
        means = self.compute_means(x.toarray())
        means *= np.sqrt(self.likelihood.multiplicities)[:, None]
        return np.asarray(
            x.compute_gram(self.compute_expected_events()[:, 0].clip(0)) - means.T @ means
        )
