"""One column of the reference grid: JSON-compatible values, and their conversion to its dtype."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.formula.datetimes import get_time_zone
from ridgeformula.formula.values import TypedColumn

GRID_POINTS = 50
SECONDS_PER_DAY = 86_400
MIN_DAYS_FOR_WHOLE_SECONDS = 0.01  # A shorter range needs fractions of a second.


@dataclass(frozen=True)
class GridColumn:
    """The reference values of one column of the data.

    Attributes
    ----------
    kind
        "levels", "matrix", or one of the continuous kinds "number", "whole number", "date",
        "zoned time" and "duration". Continuous times are in days, and periods are ordinals of
        the kind "whole number".
    reference_value
        The value at which the column is held. For a matrix that is a term, its column means.
    grid_values
        All levels, or the five quantiles of a continuous column.
    dtype
        The name of a pandas dtype, or "date" for ``datetime.date`` objects. None stands for
        float64, int64, the levels' own type, and the times in a file of format version 2.
    date_format
        The ``strftime`` pattern of dates that the data holds as text.
    points
        The grid of a continuous column, unless it is evenly spaced.
    redacted
        The replacement for files and reports, if these values disclose individual rows.
    """

    kind: str
    reference_value: Any
    grid_values: list[Any]
    dtype: str | None = None
    date_format: str | None = None
    points: list[Any] | None = None
    redacted: GridColumn | None = None

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "whole number") and not self._is_period

    @property
    def _is_period(self) -> bool:
        return (self.dtype or "").startswith("period")

    def list_points(self) -> list[Any]:
        """Return the stored values at which an effect is evaluated, in order."""
        if self.kind == "levels":
            return self.grid_values
        if self.points is not None:
            return self.points
        points = np.linspace(self.grid_values[0], self.grid_values[-1], GRID_POINTS)
        if self.kind != "number" and all(quantile % 1 == 0 for quantile in self.grid_values):
            points = points.round()
        elif self.kind != "number" and self.dtype and np.ptp(points) > MIN_DAYS_FOR_WHOLE_SECONDS:
            points[1:-1] = (points[1:-1] * SECONDS_PER_DAY).round() / SECONDS_PER_DAY
        return [*np.unique(points).tolist()]

    def build_grid(self) -> pd.Index[Any]:
        """Return the values at which an effect is evaluated, in the column's dtype."""
        return self.restore_dtype(self.list_points()).unique()

    def build_by_grid(self) -> pd.Index[Any]:
        """Return every level, or a low, a middle and a high value, in the column's dtype."""
        if self.kind == "levels":
            return self.build_grid()
        inner_quantiles = np.unique(self.grid_values[1:-1])
        return self.restore_dtype(
            inner_quantiles if len(inner_quantiles) > 1 else np.unique(self.grid_values)
        ).unique()

    def restore_dtype(self, stored_values: Any) -> pd.Index[Any]:
        """Convert ``stored_values`` to the column's dtype."""
        index: pd.Index[Any] = pd.Index(stored_values)
        if self.dtype is None:
            return self._restore_default_dtype(index)
        if self._is_period and self.kind == "levels":
            return pd.PeriodIndex(stored_values, dtype=self.dtype)
        if self._is_period:
            ordinals = (
                np.asarray(stored_values, dtype=float).astype("m8[s]").view(np.int64)
            )  # NaN is NaT.
            frequency = pd.PeriodIndex([], dtype=self.dtype).freqstr
            return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
        if self.dtype.startswith("timedelta"):
            durations = (
                stored_values
                if self.kind == "levels"
                else _convert_days_to_time(stored_values, "timedelta64", self.dtype)
            )
            return pd.to_timedelta(durations).astype(self.dtype)  # type: ignore[no-any-return]
        if self.dtype.startswith("date"):
            return self._restore_dates(stored_values, self.dtype)
        return index if index.hasnans and self.dtype != "float32" else index.astype(self.dtype)

    def _restore_default_dtype(self, index: pd.Index[Any]) -> pd.Index[Any]:
        if self.kind == "duration":
            return pd.to_timedelta(index, unit="D").round("s")
        if self.kind in ("date", "zoned time"):
            return pd.to_datetime(index, unit="D", utc=self.kind == "zoned time").round("s")
        return (
            index.astype(np.int64) if self.kind == "whole number" and not index.hasnans else index
        )

    def _restore_dates(self, stored_values: Any, dtype_name: str) -> pd.Index[Any]:
        if self.kind == "levels":  # A zoned label has its UTC offset, so that these are in UTC.
            timestamps = np.array(
                [pd.Timestamp(label).to_datetime64() for label in stored_values if label]
            )
            dates = pd.DatetimeIndex(timestamps)
            if None in stored_values:  # The missing level is the last.
                dates = dates.insert(len(dates), pd.NaT)  # type: ignore[assignment]
        else:
            dates = pd.DatetimeIndex(_convert_days_to_time(stored_values, "datetime64", "us"))
        if self.date_format:
            return dates.strftime(self.date_format)
        if dtype_name == "date":
            return pd.Index(dates.date)
        dtype = pd.api.types.pandas_dtype(dtype_name)
        if isinstance(dtype, pd.DatetimeTZDtype):
            dates = dates.tz_localize("UTC")
        return dates.astype(dtype)

    def convert_for_axis(self, axis_values: pd.Index[Any]) -> Any:
        """Convert continuous ``axis_values`` in the column's dtype to a NumPy array for plotting.

        Zoned times become local clock times.
        """
        if self.date_format:
            points = self.list_points()
            days_by_text = dict(zip(self.restore_dtype(points), points, strict=True))
            return _convert_days_to_time(
                [days_by_text[text] for text in axis_values], "datetime64", "us"
            )
        if isinstance(axis_values, pd.PeriodIndex):
            axis_values = axis_values.to_timestamp()
        if isinstance(axis_values, pd.DatetimeIndex):
            axis_values = axis_values.tz_localize(None)
        return axis_values.to_numpy("datetime64[us]" if self.dtype == "date" else None)


def _convert_days_to_time(days: Any, time_type: str, dtype_name: str) -> Any:
    """Convert days to ``time_type`` in microseconds, or nanoseconds if ``dtype_name`` has them."""
    unit, ticks_per_second = ("ns", 1e9) if "[ns" in dtype_name else ("us", 1e6)
    seconds = np.asarray(days, dtype=float) * SECONDS_PER_DAY
    # Far from 1970, float64 days resolve only tens of microseconds.
    is_whole_second = abs(seconds - seconds.round()) <= 2 * np.spacing(abs(seconds))
    ticks = np.where(is_whole_second, seconds.round(), seconds) * ticks_per_second
    return ticks.round().astype(f"{time_type}[{unit}]")  # NaN becomes NaT.


def get_number_dtype(dtype: Any) -> str | None:
    """Return the ``GridColumn.dtype`` of a numeric column. Nullable dtypes map to NumPy's."""
    dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    is_default = dtype in (np.float64, np.int64, np.float16)  # An Index cannot hold float16.
    return dtype.name if dtype.kind in "fiu" and not is_default else None


def get_grid_dtype(column: TypedColumn) -> str | None:
    """Return the ``GridColumn.dtype`` of a column of numbers or times."""
    dtype = column.series.dtype
    if not column.time_kind:
        return get_number_dtype(dtype)
    if isinstance(dtype, pd.PeriodDtype):
        return dtype.name
    non_missing = column.series.dropna()
    if len(non_missing) and type(non_missing.iloc[0]) is datetime.date:
        return "date"
    is_native = isinstance(dtype, np.dtype | pd.DatetimeTZDtype) and dtype.kind in "mM"
    unit = column.series.dt.unit if is_native else "us"
    if column.time_kind == "duration":
        return f"timedelta64[{unit}]"
    if column.time_kind == "date":
        return f"datetime64[{unit}]"
    zone = get_time_zone(column.series) or non_missing.iloc[0].tzinfo
    return f"datetime64[{unit}, {_get_zone_name(zone)}]"


def _get_zone_name(zone: datetime.tzinfo) -> str:
    """Return the name by which pandas finds a zoneinfo, pytz or dateutil time zone."""
    if (utc_offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(utc_offset))
    zone_name = str(zone)
    if zone_name.startswith("tzfile("):
        return zone_name.removeprefix("tzfile('").removesuffix("')").rpartition("zoneinfo/")[2]
    return zone_name
