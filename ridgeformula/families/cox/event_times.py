"""The distinct event times and each row's at-risk interval, computed by sorting."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray

# Indices into a survival response. An optional start time lies between stop time and stratum.
STATUS_INDEX, STOP_TIME_INDEX, STRATUM_INDEX = 0, 1, -1


@dataclass(frozen=True)
class EventTimes:
    """The distinct event times, sorted by stratum and then by time.

    A row is at risk at the time indices in [``entry_index``, ``exit_index``), which are the times
    of its stratum in (start, stop]. Its event, if any, is at the last of them. Times are compared
    exactly, since ``design/tied_times.py`` has already merged near ties.
    """

    times: FloatArray
    stratum_ids: IntArray
    entry_index: IntArray
    exit_index: IntArray
    has_event: BoolArray

    @classmethod
    def from_response(cls, y: FloatArray) -> EventTimes:
        has_event = y[STATUS_INDEX] > 0
        row_strata = y[STRATUM_INDEX].astype(np.int64)
        times = y[STOP_TIME_INDEX:STRATUM_INDEX]
        unique_times, time_ranks = np.unique(times.ravel(), return_inverse=True)
        # One integer key sorts by stratum and then by time.
        stratum_base_keys = row_strata * (len(unique_times) + 1)
        stop_keys, *start_keys = stratum_base_keys + 1 + time_ranks.reshape(times.shape)
        event_keys = np.unique(stop_keys[has_event])
        stratum_ids, event_ranks = np.divmod(event_keys, len(unique_times) + 1)
        entry_index = np.searchsorted(
            event_keys, start_keys[0] if start_keys else stratum_base_keys, side="right"
        )
        exit_index = np.searchsorted(event_keys, stop_keys, side="right")
        # A row is at risk at its own event, even if its start is within rounding of its stop.
        entry_index = np.minimum(entry_index, exit_index - has_event)
        return cls(unique_times[event_ranks - 1], stratum_ids, entry_index, exit_index, has_event)

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def is_ever_at_risk(self) -> BoolArray:
        return self.exit_index > self.entry_index

    @cached_property
    def overlaps_previous(self) -> BoolArray:
        """For each time, whether its risk set shares a row with that of the previous time."""
        entry_index, exit_index = (
            self.entry_index[self.is_ever_at_risk],
            self.exit_index[self.is_ever_at_risk],
        )
        bin_count = len(self) + 1
        overlap_increments = np.bincount(entry_index + 1, minlength=bin_count) - np.bincount(
            exit_index, minlength=bin_count
        )
        return np.asarray(np.cumsum(overlap_increments)[:-1] > 0)

    @cached_property
    def component_ids(self) -> IntArray:
        """Each row's connected component of overlapping risk sets, from 1; 0 if never at risk.

        Rows are compared only within a component, which is usually a whole stratum.
        """
        time_component_ids = np.append(np.cumsum(~self.overlaps_previous), 0)
        return np.asarray(time_component_ids[self.entry_index] * self.is_ever_at_risk)

    @cached_property
    def representative_rows(self) -> IntArray:
        """For each row, its component's representative row, or itself if it is never at risk."""
        row_indices = np.arange(len(self.component_ids))
        component_rows = np.zeros(self.component_ids.max() + 1, dtype=int)
        component_rows[self.component_ids] = row_indices
        return np.where(self.component_ids > 0, component_rows[self.component_ids], row_indices)
