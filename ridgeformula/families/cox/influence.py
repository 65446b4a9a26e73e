"""Influence measures and small-sample bias terms for inference on an unpenalized Cox fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ridgeformula.arrays import FloatArray, SparseArray
from ridgeformula.families.cox.partial_likelihood import RiskSets


@dataclass(frozen=True)
class CoxInfluence:
    """One fit's risk sets, with whitened columns z in which its information I is the identity.

    In each denominator, of multiplicity c, the rows have probabilities P, under which z has mean m
    and covariance V.
    """

    risk_sets: RiskSets
    whitened_x: FloatArray

    @cached_property
    def _denominator_means(self) -> FloatArray:
        """Each denominator's m."""
        return self.risk_sets.compute_means(self.whitened_x)

    @cached_property
    def _expected_events(self) -> FloatArray:
        """Each row's Σ c P, over the denominators."""
        return self.risk_sets.compute_expected_events()

    @cached_property
    def _scattered_means(self) -> FloatArray:
        """Each row's Σ c P m."""
        return self.risk_sets.scatter_to_rows(
            self.risk_sets.hazard_increments * self._denominator_means
        )

    @cached_property
    def _z_distance_terms(self) -> FloatArray:
        """The terms of each row's Σ c P |z − m|² that have z in them: Σ c P (|z|² − 2 zᵀm)."""
        return _compute_row_dots(
            self.whitened_x, self.whitened_x
        ) * self._expected_events - 2 * _compute_row_dots(self.whitened_x, self._scattered_means)

    @cached_property
    def _time_averaging_matrix(self) -> SparseArray:
        """The matrix that averages over each time's denominators."""
        time_indices = self.risk_sets.likelihood.time_indices
        shape = (len(self.risk_sets.likelihood.event_times), len(time_indices))
        coordinates = (time_indices, np.arange(len(time_indices)))
        return sparse.csr_array(
            (1 / np.bincount(time_indices)[time_indices], coordinates), shape=shape
        )

    def compute_dfbeta(self) -> FloatArray:
        """Return each row's weighted score residual, which in whitened columns is R's ``dfbeta``.

        It is w δ (z − m) at the row's event, minus Σ c P (z − m) over the denominators.
        """
        likelihood = self.risk_sets.likelihood
        event_time_means = (self._time_averaging_matrix @ self._denominator_means)[
            likelihood.event_times.exit_index - 1
        ]
        event_terms = likelihood.event_weights[:, None] * (self.whitened_x - event_time_means)
        risk_set_terms = self._expected_events * self.whitened_x - self._scattered_means
        return np.asarray(event_terms - risk_set_terms)

    def compute_leverages(self) -> FloatArray:
        """Return each row's leverage, Σ c P |z − m|². The leverages sum to the slope count."""
        squared_means = self.risk_sets.hazard_increments * _compute_row_dots(
            self._denominator_means, self._denominator_means
        )
        return np.asarray(self._z_distance_terms + self.risk_sets.scatter_to_rows(squared_means))[
            :, 0
        ]

    def compute_skewness_bias(self) -> FloatArray:
        """Return the bias due to the likelihood's third derivative: −½ Σ c P |z − m|² (z − m)."""
        risk_sets, z, means = self.risk_sets, self.whitened_x, self._denominator_means
        # The sum is expanded into multiples of each row's z, and of each denominator's m.
        mean_multipliers = 2 * _compute_row_dots(means, means) - risk_sets.compute_means(
            _compute_row_dots(z, z)
        )
        denominator_sum = risk_sets.likelihood.multiplicities @ (mean_multipliers * means)
        return np.asarray(-((self._z_distance_terms * z).sum(axis=0) + denominator_sum) / 2)

    def compute_risk_set_bias(self, dfbeta: FloatArray) -> FloatArray:
        """Return the bias due to the randomness of the risk sets, which usually dominates.

        A row that shifts the coefficients by its ``dfbeta`` u also changes the information. The
        bias is −Σ w (∂I/∂w) u over the rows, where

            w ∂I/∂w = w δ V at the row's event + Σ c P [(z − m)(z − m)ᵀ − V]
        """
        risk_sets, z, means = self.risk_sets, self.whitened_x, self._denominator_means
        likelihood = risk_sets.likelihood
        multiplicities = likelihood.multiplicities[:, None]
        mean_dfbeta = risk_sets.compute_means(dfbeta)

        # Σ c P (z − m)(z − m)ᵀ u, as multiples of each row's z and of each denominator's m.
        row_multipliers = _compute_row_dots(z, dfbeta) * self._expected_events - _compute_row_dots(
            dfbeta, self._scattered_means
        )
        mean_multipliers = multiplicities * (
            _compute_row_dots(means, mean_dfbeta)
            - risk_sets.compute_means(_compute_row_dots(z, dfbeta))
        )

        # Σ V g, where g is the weighted sum of the u that each denominator's V multiplies.
        event_rows = np.flatnonzero(likelihood.event_weights)
        dfbeta_by_time = np.zeros((len(likelihood.event_times), z.shape[1]))
        event_time_indices = likelihood.event_times.exit_index[event_rows] - 1
        np.add.at(
            dfbeta_by_time,
            event_time_indices,
            likelihood.event_weights[event_rows, None] * dfbeta[event_rows],
        )
        covariance_multipliers = (
            self._time_averaging_matrix.T @ dfbeta_by_time - multiplicities * mean_dfbeta
        )
        row_multipliers += _compute_row_dots(
            z, risk_sets.scatter_to_rows(covariance_multipliers / risk_sets.denominators)
        )
        mean_multipliers -= _compute_row_dots(means, covariance_multipliers)
        return np.asarray(
            -(row_multipliers * z).sum(axis=0) - (mean_multipliers * means).sum(axis=0)
        )


def _compute_row_dots(left_matrix: FloatArray, right_matrix: FloatArray) -> FloatArray:
    """Return the inner products of corresponding rows, with shape (rows, 1)."""
    return np.asarray(np.einsum("ij,ij->i", left_matrix, right_matrix)[:, None])
