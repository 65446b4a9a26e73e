"""The baseline hazard of a Cox fit, and the Kaplan-Meier estimator."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.families.cox.event_times import STOP_TIME_INDEX, STRATUM_INDEX
from ridgeformula.families.cox.family import Cox

REQUESTED_TIME_RTOL = 1e-11  # The relative rounding error allowed in a requested time.


@dataclass(frozen=True)
class BaselineHazard:
    """For each stratum, its event times and the log of the cumulative hazard at η = 0.

    As in ``survfit``, the hazard at a time is Σ c / D over its denominators, under the fit's tie
    method. ``follow_up_end`` is each stratum's last stop time. A requested time that precedes an
    event time by no more than its entry in ``tolerances`` is tied with it.
    """

    event_times: list[FloatArray]
    log_cumulative_hazards: list[FloatArray]
    follow_up_end: FloatArray
    tolerances: list[FloatArray]

    @classmethod
    def from_linear_predictor(
        cls,
        family: Cox,
        y: FloatArray,
        weights: FloatArray,
        eta: FloatArray,
        stratum_count: int,
        tolerances: FloatArray,
    ) -> BaselineHazard:
        """Estimate the baseline hazard from rows of positive weight.

        ``tolerances`` has the tie tolerance of each row's stop time.
        """
        risk_sets = family.build_risk_sets(y, weights, eta)
        likelihood = risk_sets.likelihood
        # build_risk_sets subtracts it from η.
        mean_eta = float(np.average(eta[0], weights=weights))
        log_increments = (
            np.log(likelihood.multiplicities) - risk_sets.log_denominators[:, 0] - mean_eta
        )
        first_denominator_indices = np.searchsorted(
            likelihood.time_indices, np.arange(len(likelihood.event_times))
        )
        log_hazards = np.logaddexp.reduceat(log_increments, first_denominator_indices)
        stratum_starts = np.searchsorted(
            likelihood.event_times.stratum_ids, np.arange(1, stratum_count)
        )
        follow_up_end = np.full(stratum_count, -np.inf)
        np.maximum.at(follow_up_end, y[STRATUM_INDEX].astype(int), y[STOP_TIME_INDEX])
        stop_times, stop_indices = np.unique(y[STOP_TIME_INDEX], return_inverse=True)
        stop_tolerances = np.zeros(len(stop_times))
        np.maximum.at(stop_tolerances, stop_indices, tolerances)
        event_tolerances = stop_tolerances[
            np.searchsorted(stop_times, likelihood.event_times.times)
        ]
        return cls(
            event_times=np.split(likelihood.event_times.times, stratum_starts),
            log_cumulative_hazards=[
                np.logaddexp.accumulate(stratum_log_hazards)
                for stratum_log_hazards in np.split(log_hazards, stratum_starts)
            ],
            follow_up_end=follow_up_end,
            tolerances=np.split(event_tolerances, stratum_starts),
        )

    def compute_survival(
        self, eta: FloatArray, stratum_ids: IntArray, times: FloatArray
    ) -> FloatArray:
        """Return the probabilities exp(−exp(η) × cumulative hazard), with shape (times, rows)."""
        unique_strata, stratum_indices = np.unique(stratum_ids, return_inverse=True)
        log_hazards = np.empty((len(times), len(unique_strata)))
        for i, stratum in enumerate(unique_strata):
            event_time_counts = self._count_event_times(stratum, times)
            log_hazards[:, i] = np.append(-np.inf, self.log_cumulative_hazards[stratum])[
                event_time_counts
            ]
        with np.errstate(over="ignore"):  # An infinite hazard gives a probability of 0.
            return np.asarray(np.exp(-np.exp(log_hazards[:, stratum_indices] + eta)))

    def _count_event_times(self, stratum: int, times: FloatArray) -> IntArray:
        """Count the event times in ``stratum`` that precede or tie with each of ``times``."""
        event_times = self.event_times[stratum]
        # The limit at the midpoint keeps a requested time with the nearer of two event times.
        half_gaps = np.diff(event_times, prepend=-np.inf) / 2
        thresholds = event_times - np.minimum(self.tolerances[stratum], half_gaps)
        return np.searchsorted(thresholds, times + REQUESTED_TIME_RTOL * abs(times), "right")


def compute_kaplan_meier(
    y: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the event times, the survival after each, and the standard error of its log.

    The strata are pooled. Greenwood's formula uses the weights scaled to a mean of 1.
    """
    pooled_y = np.vstack([y[:STRATUM_INDEX], np.zeros(len(weights))])
    risk_sets = Cox("breslow").build_risk_sets(
        pooled_y, weights / weights.mean(), np.zeros((1, len(weights)))
    )
    event_weights = risk_sets.likelihood.multiplicities
    hazards = np.minimum(event_weights * np.exp(-risk_sets.log_denominators[:, 0]), 1)
    with np.errstate(divide="ignore"):  # The last hazard may be 1.
        variances = np.cumsum(hazards**2 / (event_weights * (1 - hazards)))
    return risk_sets.likelihood.event_times.times, np.cumprod(1 - hazards), np.sqrt(variances)
