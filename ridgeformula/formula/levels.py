"""Formatting, matching and sorting of factor levels."""

from __future__ import annotations

import datetime
import numbers
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Level: TypeAlias = str | float | bool | None  # None is the level that addNA() gives missing values

MISSING_LABEL = "<NA>"  # "NA" would collide with Namibia's country code.

INVISIBLE_PATTERN = re.compile(r"[\s\x00\u00ad\u200b-\u200f\u2060\ufeff]")
# English collation puts punctuation, in this order, before digits and letters.
_PUNCTUATION = "\t\n _-–—,;:!¡?¿.'‘’\"“”«»()[]{}§@*/\\&#%`^°+±×<=>|~≤≥$£¥€"
_BASE_LETTERS = {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "ı": "i"}
_COLLATION_TABLE = str.maketrans(
    {character: "\0" + chr(rank) for rank, character in enumerate(_PUNCTUATION)}
    | {chr(code_point): "" for code_point in range(0x300, 0x370)}  # Accents only break ties.
    | _BASE_LETTERS
)


def format_level(level: Level) -> str:
    """Format ``level`` as R does. Levels are matched by label, so 2 and 2.0 are one level."""
    if isinstance(level, str):
        return level
    if level is None:
        return MISSING_LABEL
    if isinstance(level, bool):
        return "TRUE" if level else "FALSE"
    return str(int(level)) if level % 1 == 0 else f"{level:.15g}"


def strip_invisible(text: str) -> str:
    """Remove whitespace and zero-width characters from ``text``, and normalise it to NFC."""
    return unicodedata.normalize("NFC", INVISIBLE_PATTERN.sub("", text))


def to_levels(unique_values: Any) -> list[Level]:
    """Convert an index or array of unique values to built-in Python types."""
    is_float = unique_values.dtype.kind == "f"
    return [
        _normalize_level(value)
        for value in np.asarray(unique_values, dtype=None if is_float else object)
    ]


def convert_time_to_level(value: Any) -> Any:
    """Convert a date or duration to its factor level. Return other values unchanged."""
    is_time = isinstance(value, datetime.date | datetime.timedelta | pd.Period)
    return _normalize_level(value) if is_time else value


def _normalize_level(value: Any) -> Level:
    if isinstance(value, str):
        return str.__str__(value)  # Converts NumPy strings and enums to the built-in str.
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        value = pd.Timedelta(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        return float(str(value))  # Converting through text keeps a float32's 0.1 equal to 0.1.
    return str(value).removesuffix(" 00:00:00")


def sort_levels(levels: Iterable[Level]) -> list[Level]:
    """Return the unique levels: numbers ascending, text in English collation, and missing last."""
    levels_by_label: dict[str, Any] = {format_level(level): level for level in levels}
    missing_levels = (
        [levels_by_label.pop(MISSING_LABEL)] if MISSING_LABEL in levels_by_label else []
    )
    if any(isinstance(level, str) for level in levels_by_label.values()):
        return [
            levels_by_label[label] for label in sorted(levels_by_label, key=_make_collation_key)
        ] + missing_levels
    return sorted(levels_by_label.values()) + missing_levels


def _make_collation_key(text: str) -> tuple[str, str, str]:
    """Return a key that sorts by letters, then by accents, and then with lower case first."""
    casefolded = unicodedata.normalize("NFD", text.casefold())
    return casefolded.translate(_COLLATION_TABLE), casefolded, text.swapcase()
