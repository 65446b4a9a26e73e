"""Conversion of dates and durations to days, the unit that formulas use."""

from __future__ import annotations

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray

DATE_KINDS = ("date", "zoned time")
TIME_KINDS = (*DATE_KINDS, "duration")
DATE_TYPES = (datetime.date, pd.Period)

_ISO_DATE_PATTERN = re.compile(r"\s*(\d{4})[-/](\d\d?)[-/](\d\d?)")
_DAY_MONTH_PATTERN = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d")
_ONE_DAY = np.timedelta64(1, "D")


def detect_time_kind(series: pd.Series[Any]) -> str | None:
    """Return the entry of ``TIME_KINDS`` that describes ``series``, or None."""
    dtype = series.dtype
    first_value = _find_first_nonmissing(series) if dtype == "object" else None
    is_time = isinstance(
        first_value, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64
    )
    inferred_type = pd.api.types.infer_dtype(series.dropna(), skipna=True) if is_time else ""
    if dtype.kind == "m" or inferred_type.startswith("timedelta"):
        return "duration"
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype) or inferred_type.startswith("date"):
        return "zoned time" if get_time_zone(series) else "date"
    return None


def get_time_zone(series: pd.Series[Any]) -> Any:
    """Return the time zone of a date column, or None."""
    if series.dtype == "object":
        return getattr(_find_first_nonmissing(series), "tzinfo", None)
    return getattr(series.dtype, "tz", None)


def _find_first_nonmissing(series: pd.Series[Any]) -> Any:
    return next((value for value in series if pd.isna(value) is not True), None)


def convert_column_to_days(series: pd.Series[Any], kind: str) -> FloatArray:
    """Convert durations to days, or dates to days since 1970 in UTC."""
    if kind == "duration":
        return np.asarray(pd.to_timedelta(series).to_numpy() / _ONE_DAY)
    if kind == "zoned time":
        series = pd.to_datetime(series, utc=True).dt.tz_localize(None)
    elif isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    # Unlike nanoseconds, microseconds can represent the year 9999, a common sentinel value.
    timestamps: Any = series.to_numpy()
    if timestamps.dtype == object:
        timestamps = np.where(series.isna(), np.array(None), timestamps)
    return np.asarray(_compute_epoch_days(timestamps))


def _compute_epoch_days(timestamps: Any) -> Any:
    """Return days since 1970. Columns and constants both use this, so they round identically."""
    return (timestamps.astype("datetime64[us]") - np.datetime64(0, "us")) / _ONE_DAY


def convert_date_to_days(date: Any, time_zone: Any = None) -> float:
    """Convert ``date`` to days since 1970 in UTC. A naive date is localised to ``time_zone``.

    At a daylight saving transition, a nonexistent local time becomes the first instant after the
    transition, and an ambiguous one becomes the earlier of its two instants.
    """
    timestamp = date.to_timestamp() if isinstance(date, pd.Period) else pd.Timestamp(date)
    if not timestamp.tzinfo:
        timestamp = timestamp.tz_localize(time_zone, ambiguous=True, nonexistent="shift_forward")
    return float(_compute_epoch_days(timestamp.to_datetime64()))


def convert_duration_to_days(duration: datetime.timedelta) -> float:
    return float(pd.Timedelta(duration).to_timedelta64() / _ONE_DAY)


def is_ambiguous_date(text: str) -> bool:
    """Return whether ``text`` starts with two different numbers that could each be the month."""
    match = _DAY_MONTH_PATTERN.match(text)
    month_candidates = {int(field) for field in match.groups()} if match else set()
    return len(month_candidates) == 2 and max(month_candidates) <= 12


def parse_date(text: str, pattern: str | None) -> float:
    """Return days since 1970, or NaN. Without ``pattern``, ``text`` must start with an ISO date."""
    if pattern is None:
        match = _ISO_DATE_PATTERN.match(text)
        text = "-".join(match.groups()) if match else ""
    try:
        date = datetime.datetime.strptime(text, pattern or "%Y-%m-%d").date()
    except ValueError:
        return np.nan
    return (date - datetime.date(1970, 1, 1)).days


def convert_days_to_dates(days: FloatArray) -> pd.Series[Any]:
    """Convert whole numbers of days since 1970 to dates."""
    return pd.Series(days.astype("datetime64[D]").astype("datetime64[s]"))
