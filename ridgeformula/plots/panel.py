"""A plot panel, which plot() draws and the report embeds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

SMALL_PANEL_INCHES = (3.7, 2.8)  # Two fit across a page, and one is legible on a phone.
LARGE_PANEL_INCHES = (5.4, 3.6)


class Panel(NamedTuple):
    """One panel. ``draw_func`` draws it on an Axes, and ``alt_text`` describes the image."""

    alt_text: str
    draw_func: Callable[[Any], Any]
    size_inches: tuple[float, float] = SMALL_PANEL_INCHES
