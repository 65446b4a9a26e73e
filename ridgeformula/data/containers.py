"""Lossless conversion of a column from any supported library to a pandas Series.

Nulls, time zones, level order and 64-bit integers are preserved. Neither polars nor pyarrow is
imported unless the user's data comes from it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.formula.values import FLOAT64_EXACT_INTEGER_LIMIT

OPAQUE_DTYPE = np.dtype("V")  # This represents any dtype that is neither numeric nor a date.


def detect_library(data: object) -> str:
    """Return "polars", "pyarrow" or "dask" if ``data`` is from that library, and otherwise ""."""
    packages = (base.__module__.partition(".")[0] for base in type(data).__mro__)
    return next((name for name in packages if name in ("polars", "pyarrow", "dask")), "")


def to_series(column: Any, keep_dictionary_order: bool = False) -> pd.Series[Any]:
    """Convert ``column`` to a Series, with a native pandas dtype where one exists.

    An unordered Arrow dictionary is only an encoding, so its order is ignored. Pass
    ``keep_dictionary_order`` if it was written from a pandas Categorical.
    """
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.ArrowDtype):
            return to_series(column.array.__arrow_array__()).set_axis(column.index)  # type: ignore[attr-defined]
        if isinstance(column.dtype, pd.SparseDtype):
            return pd.Series(np.asarray(column), column.index)
        if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
            return column.astype(column.dtype.newbyteorder("="))  # pandas cannot hash it otherwise.
        return column
    if isinstance(column, np.ma.MaskedArray) and column.dtype.kind in "iu":
        return _make_nullable_integers(column.data, np.ma.getmaskarray(column))
    if detect_library(column) == "pyarrow":
        return _convert_arrow_column(column, keep_dictionary_order)
    if detect_library(column) == "polars":
        return _convert_polars_column(column)
    series: pd.Series[Any] = pd.Series(column, copy=False)
    is_inferred_float = series.dtype == float and not hasattr(column, "dtype")
    if is_inferred_float and (abs(series.to_numpy()) >= FLOAT64_EXACT_INTEGER_LIMIT).any():
        return pd.Series(column, dtype=object)  # A None made pandas round large integers.
    return to_series(series)


def to_label_series(column: Any, keep_dictionary_order: bool = False) -> pd.Series[Any]:
    """Convert a grouping or ordering column. A polars Enum is ordered, as it is in polars."""
    series = to_series(column, keep_dictionary_order)
    return series.cat.as_ordered() if _is_enum(column) else series


def get_dtype(column: Any) -> Any:
    """Return the dtype without reading the data; for polars or Arrow, a similar NumPy dtype."""
    if isinstance(column, np.ndarray | pd.Series):
        return column.dtype
    if detect_library(column) == "polars":
        import polars as pl

        is_float = column.dtype.is_float()
        is_integer = column.dtype.is_integer()
        is_date = isinstance(column.dtype, pl.Date | pl.Datetime)
        is_float64 = isinstance(column.dtype, pl.Float64)
    else:
        from pyarrow import types

        is_float = types.is_floating(column.type)
        is_integer = types.is_integer(column.type)
        is_date = types.is_date(column.type) or types.is_timestamp(column.type)
        is_float64 = types.is_float64(column.type)
    if is_float:
        return np.dtype(np.float64 if is_float64 else np.float32)
    if is_integer:
        return np.dtype(np.int64)
    return np.dtype("datetime64[us]") if is_date else OPAQUE_DTYPE


def _is_enum(column: Any) -> bool:
    if detect_library(column) != "polars":
        return False
    import polars as pl

    return isinstance(column.dtype, pl.Enum)


def _convert_polars_column(column: Any) -> pd.Series[Any]:
    """Convert a polars Series without its ``to_pandas``, which requires pyarrow."""
    dtype = column.dtype
    if _is_enum(column):
        codes = column.to_physical().cast(int).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, dtype.categories.to_list()))
    if dtype.is_nested() or dtype.is_decimal() or str(dtype).endswith("Int128"):
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.has_nulls():
        return _make_nullable_integers(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    series: pd.Series[Any] = pd.Series(column.to_numpy(), copy=False)
    if time_zone := getattr(dtype, "time_zone", None):
        series = series.dt.tz_localize("UTC").dt.tz_convert(time_zone)
    return series


def _convert_arrow_column(column: Any, keep_dictionary_order: bool) -> pd.Series[Any]:
    import pyarrow as pa
    from pyarrow import types

    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    arrow_type = column.type
    if types.is_dictionary(arrow_type):
        return _convert_arrow_dictionary(column, keep_dictionary_order)
    if types.is_integer(arrow_type) and column.null_count:
        return _make_nullable_integers(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    if (
        types.is_string_view(arrow_type)
        or types.is_binary_view(arrow_type)
        or types.is_run_end_encoded(arrow_type)
    ):
        return to_series(column.to_pylist())  # Few Arrow kernels support these types.
    if types.is_time(arrow_type):
        column = column.cast(pa.time64("us"), safe=False)  # Python times have microseconds.
    if types.is_date(arrow_type):
        column = column.cast(pa.timestamp("ms"))  # This unit covers the year 9999.
    if getattr(arrow_type, "extension_name", "").startswith("pandas."):
        return pd.Series(arrow_type.to_pandas_dtype().__from_arrow__(column))
    series: pd.Series[Any] = column.to_pandas()
    return series.rename(None)


def _convert_arrow_dictionary(column: Any, keep_dictionary_order: bool) -> pd.Series[Any]:
    """Convert a dictionary column. Each chunk's dictionary may have nulls and duplicates."""
    import pyarrow as pa

    dictionaries = [chunk.dictionary for chunk in column.chunks]
    dictionary_entries = to_series(pa.chunked_array(dictionaries, column.type.value_type))
    entry_codes, categories = pd.factorize(dictionary_entries)
    codes = [np.empty(0, dtype=np.intp)]
    entry_offset = 0
    for chunk, dictionary in zip(column.chunks, dictionaries, strict=True):
        chunk_codes = np.append(entry_codes[entry_offset : entry_offset + len(dictionary)], -1)
        codes.append(chunk_codes[chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()])
        entry_offset += len(dictionary)
    categorical = pd.Categorical.from_codes(np.concatenate(codes), categories, column.type.ordered)
    if keep_dictionary_order or column.type.ordered:
        return pd.Series(categorical)
    if pd.api.types.infer_dtype(categories) in ("string", "empty"):
        return pd.Series(categorical.astype(object))
    return pd.Series(categorical.reorder_categories(categorical.categories.sort_values()))


def _make_nullable_integers(integers: Any, null_mask: Any) -> pd.Series[Any]:
    return pd.Series(pd.arrays.IntegerArray(integers, null_mask))
