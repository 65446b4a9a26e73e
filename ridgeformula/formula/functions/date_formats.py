"""Parsing dates by the ``format`` argument of R's ``as.Date``.

Python's ``strptime`` lacks several of R's directives, and rejects trailing text. So a regular
expression splits the text into fields, and ``strptime`` validates and combines them.
"""

from __future__ import annotations

import calendar
import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ridgeformula.errors import RidgeError

_DIRECTIVE_ALIASES = {
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    "%X": "%H:%M:%S",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%c": "%a %b %d %H:%M:%S %Y",
    "%e": "%d",
    "%k": "%H",
    "%l": "%I",
    "%h": "%b",
    "%n": " ",
    "%t": " ",
}
# The quantifiers are possessive, so that day 35 is invalid, and not day 3 with a trailing 5.
_FIELD_PATTERNS = {
    **{f"%{letter}": r"\s*(\d{1,2}+)" for letter in "mdyHIMSUWV"},
    **dict.fromkeys(["%Y", "%G"], r"\s*(\d{4})"),
    **dict.fromkeys(["%u", "%w"], r"\s*(\d)"),
    "%j": r"\s*(\d{1,3}+)",
    "%OS": r"\s*(\d{1,2}+)(?:\.\d*)?",
    "%f": r"(\d{1,6})\d*",
    "%p": r"([ap]m)",
    "%z": r"\s*(Z|[-+]\d\d:?\d\d)",
    "%Z": r"([a-z]+)",
}
# Names of months and weekdays are passed to strptime as their numbers.
_STRPTIME_DIRECTIVES = {"%b": "%m", "%B": "%m", "%a": "%u", "%A": "%u", "%OS": "%S"}
_FORMAT_TOKEN_PATTERN = re.compile(r"%OS|%.?|.", re.DOTALL)


@dataclass(frozen=True)
class DateFormat:
    """A compiled format, whose ``pattern`` has one group for each of ``directives``.

    For each directive that matches a month or a weekday, ``name_tables`` maps names to numbers.
    """

    pattern: re.Pattern[str]
    directives: list[str]
    name_tables: dict[str, dict[str, str]]

    @classmethod
    def from_text(cls, format: str) -> DateFormat:
        name_tables = {
            **dict.fromkeys(
                ["%b", "%B"], _map_names_to_numbers(calendar.month_name, calendar.month_abbr)
            ),
            **dict.fromkeys(
                ["%a", "%A"], _map_names_to_numbers(calendar.day_name, calendar.day_abbr)
            ),
        }
        field_patterns = _FIELD_PATTERNS | {
            directive: f"({'|'.join(map(re.escape, numbers_by_name))})"
            for directive, numbers_by_name in name_tables.items()
        }
        expanded_format = _FORMAT_TOKEN_PATTERN.sub(
            lambda token: _DIRECTIVE_ALIASES.get(token[0], token[0]), format
        )
        tokens = _FORMAT_TOKEN_PATTERN.findall(expanded_format)
        token_patterns = [
            field_patterns.get(token) or _translate_literal(token) for token in tokens
        ]
        if tokens[-1:] == ["%y"]:
            token_patterns.append(r"(?!\d)")  # R would read the year 2019 as 20, which is 2020.
        directives = [token for token in tokens if token in field_patterns]
        return cls(re.compile("".join(token_patterns), re.IGNORECASE), directives, name_tables)

    def parse(self, text: str) -> float:
        """Parse the date at the start of ``text`` to days since 1970 in UTC, or return NaN."""
        if not (match := self.pattern.match(text)):
            return np.nan
        fields = {
            _STRPTIME_DIRECTIVES.get(directive, directive): (
                self.name_tables[directive][field.lower()]
                if directive in self.name_tables
                else field
            )
            for directive, field in zip(self.directives, match.groups(), strict=True)
        }
        try:
            timestamp = datetime.datetime.strptime("|".join(fields.values()), "|".join(fields))
        except ValueError:
            return np.nan
        if timestamp.tzinfo:
            timestamp = timestamp.astimezone(datetime.UTC)
        return (timestamp.date() - datetime.date(1970, 1, 1)).days


def _map_names_to_numbers(
    full_names: Iterable[str], abbreviations: Iterable[str]
) -> dict[str, str]:
    """Map each month or weekday name to its 1-based number. Full names come first."""
    return {
        name.lower(): str(ordinal)
        for names in (full_names, abbreviations)
        for ordinal, name in enumerate(filter(None, names), 1)
    }


def _translate_literal(token: str) -> str:
    """Return the regular expression for a format token that is not a field."""
    if token.isspace():
        return r"\s*"
    if token.startswith("%") and token != "%%":
        raise RidgeError(
            f"format has the unsupported directive {token}. Name each field, as in "
            'format = "%m/%d/%y"'
        )
    return re.escape(token[0])
