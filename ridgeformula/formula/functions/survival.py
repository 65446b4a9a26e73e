"""The functions of R's survival package: ``Surv`` for the left side, and ``strata``."""

from __future__ import annotations

from typing import Any

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.functions.factors import make_interaction_factor
from ridgeformula.formula.transform_state import TransformState
from ridgeformula.formula.values import Factor, MatrixValue, as_column


def build_survival_response(
    state: TransformState, time: Any, time2: Any = None, event: Any = None, type: Any = None
) -> MatrixValue:
    """Build the columns status (1 for an event, 0 for censoring), stop and optionally start."""
    if type not in (None, "right", "counting"):
        raise RidgeError(f"only right-censored and start-stop rows can be fitted, not {type!r}")
    times = [*map(as_column, select_time_arguments(time, time2, event))]
    status = time2 if event is None else event
    if len(times) == 1:
        events = (
            np.ones_like(times[0]) if status is None else _encode_event_indicator(state, status)
        )
        return MatrixValue(np.array([events, *times]), ["status", "stop"])
    stop, start = times
    if (empty_mask := stop <= start).any():
        raise RidgeError(
            f"each stop must be after its start, but {int(empty_mask.sum()):,} row(s) are like the "
            f"one that starts at {start[empty_mask][0]:g} and stops at {stop[empty_mask][0]:g}"
        )
    return MatrixValue(
        np.array([_encode_event_indicator(state, status), stop, start]), ["status", "stop", "start"]
    )


def select_time_arguments(
    time: Any, time2: Any = None, event: Any = None, type: Any = None
) -> list[Any]:
    """Return the stop time argument of ``Surv``, followed by the start time if there is one."""
    return [time] if time2 is None or event is None else [time2, time]


def _encode_event_indicator(state: TransformState, status: Any) -> FloatArray:
    """Encode ``status`` as 0 or 1. As in R, the event code is 2 if any training row has a 2."""
    advice = 'Compare it with the code of the event, as in status == 2 or status == "dead"'
    if isinstance(status, Factor) and status.kind != "logical" and status.list_observed_levels():
        raise RidgeError(
            f"the status has the levels {format_values(status.list_observed_levels())}. {advice}"
        )
    codes = as_column(status)
    event_code = state.fit_from_all_rows(lambda: {"event": 2 if np.any(codes == 2) else 1})["event"]
    censored_code = event_code - 1
    events: FloatArray = codes - censored_code
    if np.any((events != 0) & (events != 1) & ~np.isnan(events)):
        observed_codes = (
            int(code) if code.is_integer() else code for code in np.unique(codes[~np.isnan(codes)])
        )
        allowed_codes = (
            "0/1, 1/2 or logical" if state.store.is_training else f"{censored_code}/{event_code}"
        )
        raise RidgeError(
            f"the status must be {allowed_codes}, but has {format_values(observed_codes)}. {advice}"
        )
    return events


def make_strata_factor(state: TransformState, *columns: Any) -> Factor:
    """Make a factor of the combinations of values, with the last column varying fastest."""
    return make_interaction_factor(state, *columns, sep=", ", lex_order=True)
