"""Harrell's concordance index in O(n log n) time, matching ``survival::concordance``."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.families.cox.event_times import EventTimes

RISK_TIE_RTOL = 1e-13  # Values of η that differ by this fraction of the largest |η| are tied.


def compute_concordance(
    event_times: EventTimes, weights: FloatArray, etas: FloatArray
) -> FloatArray:
    """Return, per row of ``etas``, the fraction of pairs in which the event has the higher η.

    An event is paired with each row that is at risk at its time and survives it. A pair's weight is
    the product of its rows' weights, and a tie in η counts 1/2. With no pairs the result is NaN.
    """
    # A sweep over entry, exit and event records, in time order. A row exits just before its own
    # event time, so that tied events are not paired.
    exit_index = event_times.exit_index - event_times.has_event
    at_risk_rows = np.flatnonzero((exit_index > event_times.entry_index) & (weights > 0))
    event_rows = np.flatnonzero(event_times.has_event & (weights > 0))
    record_times = np.concatenate(
        [
            event_times.entry_index[at_risk_rows],
            exit_index[at_risk_rows],
            exit_index[event_rows] + 0.5,
        ]
    )
    sort_order = np.argsort(record_times, kind="stable")
    record_rows = np.concatenate([at_risk_rows, at_risk_rows, event_rows])[sort_order]
    weight_changes = np.concatenate(
        [weights[at_risk_rows], -weights[at_risk_rows], np.zeros(len(event_rows))]
    )[sort_order]
    event_weights = np.append(np.zeros(2 * len(at_risk_rows)), weights[event_rows])[sort_order]
    at_risk_counts = np.cumsum(np.sign(weight_changes))  # Exact, unlike a sum of weights.
    if not at_risk_counts @ event_weights:
        return np.full(len(etas), np.nan)
    total_pair_weight = np.cumsum(weight_changes) @ event_weights
    net_concordances = [
        _compute_net_concordance(
            _compute_dense_ranks(eta[record_rows]), weight_changes, event_weights
        )
        for eta in etas
    ]
    return np.asarray((1 + np.array(net_concordances) / total_pair_weight) / 2)


def _compute_dense_ranks(eta: FloatArray) -> IntArray:
    """Return the dense rank of each η, in the narrowest integer type that can represent it."""
    unique_etas, unique_indices = np.unique(eta, return_inverse=True)
    starts_new_rank = (
        np.diff(unique_etas, prepend=unique_etas[0]) > RISK_TIE_RTOL * abs(unique_etas).max()
    )
    ranks = np.cumsum(starts_new_rank)
    return np.asarray(ranks.astype(np.min_scalar_type(ranks[-1]))[unique_indices])


def _compute_net_concordance(
    ranks: IntArray, weight_changes: FloatArray, event_weights: FloatArray
) -> float:
    """Return the weight of the concordant pairs minus that of the discordant pairs.

    Each pair is counted at the highest bit in which its ranks differ. For each bit, the records are
    sorted into groups that agree in all higher bits. Every row that enters a group also exits it,
    so an unsegmented cumulative sum is the weight at risk within the group.
    """
    net_concordance = 0.0
    for bit in range(int(ranks.max()).bit_length()):
        # NumPy uses radix sort for narrow integers.
        sort_order = np.argsort(ranks >> (bit + 1), kind="stable")
        bit_values = (ranks[sort_order] >> bit) & 1
        sorted_changes, sorted_events = weight_changes[sort_order], event_weights[sort_order]
        set_bit_changes, set_bit_events = sorted_changes * bit_values, sorted_events * bit_values
        net_concordance += set_bit_events @ np.cumsum(sorted_changes - set_bit_changes)
        net_concordance -= (sorted_events - set_bit_events) @ np.cumsum(set_bit_changes)
    return net_concordance
