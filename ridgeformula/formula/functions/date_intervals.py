"""The breaks and labels of ``cut`` on dates, whose intervals are named after their first date."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import check_choice
from ridgeformula.formula.datetimes import DATE_TYPES, convert_date_to_days
from ridgeformula.formula.transform_state import StateDict

_FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}
_MILLISECONDS_PER_DAY = 86_400_000


def has_dates(breaks: list[Any]) -> bool:
    return any(isinstance(item, DATE_TYPES) for item in breaks)


def compute_calendar_breaks(unit: str, value_range: StateDict, time_zone: Any) -> FloatArray:
    """Return the starts of the calendar periods that cover ``value_range``, and the final end."""
    unit = unit.removesuffix("s")
    check_choice("breaks", unit, _FREQUENCIES)
    first_period, last_period = (
        _to_local_time(value_range[bound], time_zone).to_period(_FREQUENCIES[unit])
        for bound in ("low", "high")
    )
    periods = pd.period_range(first_period, last_period + 1).asfreq("D", how="START")
    return np.array([convert_date_to_days(str(period), time_zone) for period in periods])


def label_date(days: float, time_zone: Any) -> str:
    """Format a time as R does, omitting the time of day at midnight."""
    if not np.isfinite(days):
        return str(days).title()
    timestamp = _to_local_time(days, time_zone)
    is_start_of_day = days == convert_date_to_days(timestamp.date(), time_zone)
    return str(timestamp.date() if is_start_of_day else timestamp.to_pydatetime())


def _to_local_time(days: float, time_zone: Any) -> pd.Timestamp:
    timestamp = pd.Timestamp(np.datetime64(round(days * _MILLISECONDS_PER_DAY), "ms"))
    return timestamp.tz_localize("UTC").tz_convert(time_zone).tz_localize(None)
