"""R's functions for type conversion and concatenation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.datetimes import (
    DATE_TYPES,
    convert_date_to_days,
    convert_days_to_dates,
    parse_date,
)
from ridgeformula.formula.functions.date_formats import DateFormat
from ridgeformula.formula.levels import Level, format_level, sort_levels
from ridgeformula.formula.transform_state import TransformState
from ridgeformula.formula.values import (
    Factor,
    MatrixValue,
    TypedColumn,
    as_column,
    as_factor,
    as_list,
    as_numbers,
    has_rows,
)


def as_numeric(x: Any) -> Any:
    """Parse text as numbers, and convert a factor to the 1-based indices of its levels."""
    if not has_rows(x):
        return as_numbers(x).tolist()
    if isinstance(x, Factor) and x.kind == "text":
        return x.map_levels(pd.to_numeric(x.labels, errors="coerce").astype(float), np.nan)
    return x.compute_ranks() if isinstance(x, Factor) and x.kind != "logical" else as_column(x)


def as_integer(x: Any) -> Any:
    if isinstance(x, TypedColumn) and x.has_large_integers:
        return x
    truncated = np.trunc(as_numeric(x))
    return truncated if has_rows(x) else truncated.tolist()


def as_character(x: Any) -> Any:
    if not has_rows(x):
        return [*map(format_level, x)] if isinstance(x, list) else format_level(x)
    factor = as_factor(x)
    labels: list[Level] = [*factor.labels]
    return Factor(factor.codes, labels, "text").recode_levels(sort_levels(labels), "text")


def as_date(state: TransformState, x: Any, format: str | None = None) -> Any:
    """Convert a timestamp (in UTC), a number of days since 1970, or text to a date."""
    # Files of format version 1 parse a constant with pandas, and label date levels by day number.
    is_version_1 = state.fitted_params.get("numbered")
    parse_text = _select_date_parser(state, format)
    if isinstance(x, DATE_TYPES):
        return convert_days_to_dates(np.floor([convert_date_to_days(x)])).iloc[0]
    if isinstance(x, str):
        if is_version_1:
            return pd.Timestamp(x)
        if np.isnan(day := parse_text(x)):
            raise _make_date_parse_error([x], format)
        return convert_days_to_dates(np.array([day])).iloc[0]
    if isinstance(x, list):
        return [as_date(state, item, format) for item in x]
    if not isinstance(x, Factor):
        days = np.floor(as_column(x))
    else:
        days = x.map_levels([parse_text(text) for text in x.labels], np.nan)
        if np.isnan(days).all() and (observed_levels := x.list_observed_levels()):
            raise _make_date_parse_error(observed_levels, format)
    return days if is_version_1 else TypedColumn(days, convert_days_to_dates(days), "date")


def _select_date_parser(state: TransformState, format: str | None) -> Callable[[str], float]:
    """Return the parser used in training, which is ``strptime`` in files of formats 1 and 2."""
    if format is not None:
        state.record_params({"format_dialect": "R"})
        if "format_dialect" in state.fitted_params:
            return DateFormat.from_text(format).parse
    return functools.partial(parse_date, pattern=format)


def _make_date_parse_error(texts: list[Level], format: str | None) -> RidgeError:
    return RidgeError(
        f"{format_values(texts, 2)} does not read as {format or '2020-01-31'}. Give the dates' "
        'pattern, as in format = "%d/%m/%Y"'
    )


def concatenate_values(*values: Any) -> list[Any]:
    return [item for value in values for item in as_list(value)]


def bind_columns(*columns: Any) -> MatrixValue:
    return MatrixValue.from_array(np.array([as_column(column) for column in columns], ndmin=2))
