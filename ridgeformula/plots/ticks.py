"""Tick formatters and locators. This module imports matplotlib, so it is imported on first use."""

import datetime
import math
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, MaxNLocator

from ridgeformula.text.number_format import format_number

SPAN_DIGITS = 6  # The significant digits of the axis's span that a label resolves.
MAX_TICK_DIGITS = 15


class PlainFormatter(Formatter):
    """Write each tick in full, with a precision that follows the span of the axis."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        assert self.axis is not None
        span = float(np.ptp(self.axis.get_view_interval()))
        if abs(x) <= span * 10.0**-SPAN_DIGITS:  # The locator's rounding error around zero.
            return "0"
        digit_count = SPAN_DIGITS + math.ceil(math.log10(abs(x) / span))
        return format_number(x, min(max(digit_count, 1), MAX_TICK_DIGITS)).replace("-", "−")


def configure_date_axis(ax: Axes, timestamps: Any) -> Any:
    """Set date ticks on the x axis, and return the x coordinates of the datetime64 ``timestamps``.

    The labels show the timestamps unconverted, regardless of ``rcParams["timezone"]``.
    """
    years = 1970 + (timestamps - np.datetime64(0, "s")) / np.timedelta64(1, "Y").astype("m8[s]")
    margin_years = 1 + np.ptp(years)
    # Matplotlib raises for a limit or tick outside the years 1 to 9999, so those use numbers.
    is_near_limit = (
        years.min() - margin_years < datetime.MINYEAR
        or years.max() + margin_years > datetime.MAXYEAR
    )
    if is_near_limit:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(PlainFormatter())
        ax.set_xlabel("Year")
        return years
    utc = datetime.UTC
    locator = dates.AutoDateLocator(utc, minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    formatter = dates.ConciseDateFormatter(locator, utc)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_formatter(formatter)
    return timestamps
