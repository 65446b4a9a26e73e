"""Coercion of a pandas Series to a formula value: a numeric column or a factor."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, cast

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.datetimes import convert_column_to_days, detect_time_kind
from ridgeformula.formula.levels import to_levels
from ridgeformula.formula.values import (
    ColumnValue,
    Factor,
    MatrixValue,
    TypedColumn,
    as_numbers,
    factorize_values,
    flag_missing_rows,
    is_sparse,
    make_logical_column,
)

# These results of pandas' infer_dtype mean that every object is a real number.
_NUMERIC_INFERRED_TYPES = {"integer", "floating", "mixed-integer-float", "decimal"}
_BYTES_INFERRED_TYPES = {"bytes", "mixed", "mixed-integer"}


def coerce_series(
    series: pd.Series[Any], description: str, decode_bytes: bool = True
) -> ColumnValue:
    """Convert ``series`` to a formula value. ``description`` identifies it in errors.

    With ``decode_bytes``, bytes are decoded as UTF-8. Otherwise their ``repr`` is the level.
    """
    dtype = series.dtype
    if dtype.kind in "fiu":
        float_values = series.to_numpy(float, na_value=np.nan)
        if dtype.kind == "f" and not isinstance(dtype, np.dtype):
            series = series.mask(
                np.isnan(float_values)
            )  # A nullable column can contain both NaN and NA.
        return float_values if dtype == np.float64 else TypedColumn(float_values, series)
    if isinstance(dtype, pd.CategoricalDtype):
        categorical = cast(pd.Categorical, series.array)
        categories = categorical.categories
        if decode_bytes and categories.inferred_type in _BYTES_INFERRED_TYPES:
            categories = pd.Index(_decode_utf8(categories, description), tupleize_cols=False)
        return _convert_categorical(categorical, categories)
    if time_kind := detect_time_kind(series):
        return TypedColumn(convert_column_to_days(series, time_kind), series, time_kind)

    inferred_type = pd.api.types.infer_dtype(series, skipna=True)
    if inferred_type.startswith("mixed") or inferred_type in ("unknown-array", "integer-na"):
        inferred_type = pd.api.types.infer_dtype(
            series.dropna().tolist()
        )  # skipna misses some NAs.
    if inferred_type in _NUMERIC_INFERRED_TYPES or _has_mixed_decimals(series, inferred_type):
        return TypedColumn(series.where(series.notna(), np.nan).to_numpy(float), series)
    if inferred_type == "boolean":
        logical_values = (
            series.to_numpy(object, na_value=False) if series.hasnans else series.to_numpy()
        )
        return make_logical_column(logical_values.astype(bool), series.isna().to_numpy())
    if decode_bytes and inferred_type in _BYTES_INFERRED_TYPES:
        series = pd.Series(_decode_utf8(series, description), dtype=object)
    try:
        if inferred_type != "complex":
            return factorize_values(series, "text")
    except TypeError:
        pass  # The elements are unhashable, as lists are.
    examples = format_values(series.dropna(), 2)
    raise RidgeError(f"{description} holds {examples:.100}: neither numbers nor levels.")


def _decode_utf8(elements: Iterable[Any], description: str) -> list[Any]:
    try:
        return [element.decode() if isinstance(element, bytes) else element for element in elements]
    except UnicodeDecodeError as error:
        raise RidgeError(
            f"{description} holds bytes that are not UTF-8, such as {error.object!r:.60}. "
            'Decode them, as with .str.decode("latin-1"), or pass encoding= when reading the '
            "file."
        ) from None


def _has_mixed_decimals(series: pd.Series[Any], inferred_type: str) -> bool:
    """Return whether ``series`` mixes Decimals with other numbers, as after ``fillna(0)``."""
    return inferred_type.startswith("mixed") and all(
        isinstance(element, Decimal | numbers.Real) and not isinstance(element, bool)
        for element in series.dropna()
    )


def _convert_categorical(categorical: pd.Categorical, categories: pd.Index[Any]) -> Factor:
    # pd.cut makes ordered intervals, where R's cut makes an unordered factor.
    is_ordered = categorical.ordered and not isinstance(categories, pd.IntervalIndex)
    factor_kind = "ordered" if is_ordered else "factor"
    return Factor(categorical.codes, to_levels(categories), factor_kind).merge_duplicate_labels()


def coerce_numeric(column: ColumnValue, description: str) -> FloatArray | TypedColumn:
    """Convert ``column`` to one numeric column. Logicals and numeric levels are accepted."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, MatrixValue):
        if len(column.suffixes) > 1:
            raise RidgeError(
                f"In {description}: expected one column, but found {len(column.suffixes):,}."
            )
        return np.ravel(column.values.toarray() if is_sparse(column) else column.values).astype(
            float
        )
    if isinstance(column, TypedColumn):
        if column.time_kind and not flag_missing_rows(column).all():
            raise RidgeError(f"In {description}: expected numbers, but found {column.time_kind}s.")
        return TypedColumn(column.float_values, column.series)
    if not any(isinstance(level, str) for level in column.levels):
        original_values = pd.Series(column.map_levels(column.levels, None), dtype=object)
        return TypedColumn(column.map_levels(column.levels, np.nan), original_values)
    try:
        return np.asarray(as_numbers(column))
    except RidgeError as error:
        raise RidgeError(f"In {description}: {error}.") from None
