"""A uniform adapter for tables of any library, with columns by name and rows by index."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ridgeformula.arrays import FloatArray, IntArray, SparseArray
from ridgeformula.data.coercion import coerce_numeric, coerce_series
from ridgeformula.data.containers import detect_library, to_label_series, to_series
from ridgeformula.data.tables import (
    ColumnTable,
    TableBackend,
    is_matrix,
    is_structured,
    to_table_backend,
)
from ridgeformula.errors import RidgeError, format_values, suggest_close_match
from ridgeformula.formula.datetimes import DATE_KINDS, detect_time_kind
from ridgeformula.formula.values import ColumnValue, MatrixValue, as_numbers

# Only a prefix of an object column is inspected, since the formula may not use it.
DATE_DETECTION_ROWS = 100


class FrameAdapter:
    """A table whose columns are accessed by string name, converted lazily and cached.

    ``column_keys`` are the original column labels, and ``column_names`` their string forms.
    """

    def __init__(self, data: Any) -> None:
        self._table: TableBackend = (
            data._table if isinstance(data, FrameAdapter) else to_table_backend(data)
        )
        self._is_single_row = isinstance(data, pd.Series)
        self.column_keys = self._table.column_keys
        self.column_names = list(map(str, self.column_keys))
        self.index = self._table.index
        self._index_by_name = dict(zip(self.column_names, itertools.count()))
        self._duplicate_names: set[str] = set()
        if len(self._index_by_name) < len(self.column_names):
            self._duplicate_names = {
                name
                for name, occurrence_count in Counter(self.column_names).items()
                if occurrence_count > 1
            }
        self._column_cache: dict[tuple[str, bool], ColumnValue] = {}

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self._index_by_name

    @property
    def dtypes(self) -> list[Any]:
        """The dtype of each column; for a polars or Arrow column, a similar NumPy dtype."""
        return self._table.dtypes

    @cached_property
    def numeric_columns(self) -> set[str]:
        """The names of the columns that have a numeric dtype."""
        names_and_dtypes = zip(self.column_names, self.dtypes, strict=True)
        return {name for name, dtype in names_and_dtypes if dtype.kind in "fiu"}

    @cached_property
    def sparse_columns(self) -> set[str]:
        """The names of the numeric or boolean pandas sparse columns whose fill value is 0."""
        return {
            name
            for name, dtype in zip(self.column_names, self.dtypes, strict=True)
            if isinstance(dtype, pd.SparseDtype)
            and dtype.kind in "fiub"
            and pd.notna(dtype.fill_value)
            and dtype.fill_value == 0
        }

    def format_row_label(self, row_index: int) -> str:
        return format_values(self.index[row_index : row_index + 1])

    def get_column_indices(self, column_names: Sequence[str]) -> list[int]:
        """Return the indices of ``column_names``. Raise if one is absent or duplicated."""
        if self._duplicate_names and (
            duplicates := self._duplicate_names.intersection(column_names)
        ):
            raise RidgeError(
                f"The data has several columns named {format_values(sorted(duplicates))}."
            )
        try:
            return [self._index_by_name[name] for name in column_names]
        except KeyError as error:
            message = self.explain_missing_column(error.args[0])
            if self._is_single_row:
                message += " A Series is one row: if it is a column, pass its to_frame()."
            raise RidgeError(message) from None

    def explain_missing_column(self, name: str) -> str:
        """Return the error message for a ``name`` that is not a column."""
        if name in self.index.names:
            return (
                f"{name!r} is in the data's index, and is not a column. Call reset_index() on "
                "the data."
            )
        if tuple_keys := [
            key for key in self.column_keys if isinstance(key, tuple) and name in key
        ]:
            return (
                f"The data has no column {name!r}: its column names have several levels, such as "
                f"{tuple_keys[0]!r}. Flatten them, as with data.columns = "
                '["_".join(map(str, key)).strip("_") for key in data.columns].'
            )
        return format_unknown_column(name, self.column_names)

    def read_column(self, name: str, decode_bytes: bool = True) -> ColumnValue:
        """Return a column or matrix as a formula value. See ``coerce_series``."""
        cache_key = name, decode_bytes
        if cache_key not in self._column_cache:
            column = self._get_raw_column(name)
            if is_matrix(column):
                self._column_cache[cache_key] = read_matrix(column, f"matrix {name!r}")
            else:
                series = to_series(column, name in self._table.categorical_columns)
                self._column_cache[cache_key] = coerce_series(
                    series, f"Column {name!r}", decode_bytes
                )
        return self._column_cache[cache_key]

    def read_numeric_column(self, name: str) -> FloatArray:
        return np.asarray(as_numbers(coerce_numeric(self.read_column(name), f"column {name!r}")))

    def read_label_column(self, name: str) -> pd.Series[Any]:
        """Return a column that groups or orders the rows."""
        return to_label_series(
            self._get_raw_column(name), name in self._table.categorical_columns
        ).set_axis(self.index)

    def _get_raw_column(self, name: str) -> Any:
        column = self._table.get_column(self.get_column_indices([name])[0])
        if is_structured(column):
            raise RidgeError(
                f"{name!r} is a structured array with the fields "
                f"{format_values(column.dtype.names)}. Make each field a column of the data. "
                "A survival response is then written Surv(time, event)."
            )
        return column

    def make_row_reader(self, column_names: Sequence[str]) -> Callable[[slice], FloatArray]:
        """Return a function that reads a row slice of these columns as floats, or a view."""
        column_indices = self.get_column_indices(column_names)
        if self.numeric_columns.issuperset(column_names):
            return self._table.make_row_reader(column_indices)
        columns = [self.read_numeric_column(name) for name in column_names]
        return ColumnTable([*column_names], columns, self.index).make_row_reader(
            [*range(len(column_names))]
        )

    def read_sparse_matrix(self, column_names: Sequence[str]) -> SparseArray:
        """Return the columns as a CSR array, without densifying the sparse ones."""
        # The leading empty array makes the first column pointer 0.
        row_indices: list[IntArray] = [np.empty(0, dtype=np.int32)]
        nonzero_values = [np.empty(0)]
        for name in column_names:
            if name in self.sparse_columns:
                sparse_array = self._get_raw_column(name).array
                row_indices.append(sparse_array.sp_index.indices)
                nonzero_values.append(sparse_array.sp_values)
            else:
                numeric_values = self.read_numeric_column(name)
                row_indices.append(np.flatnonzero(numeric_values))
                nonzero_values.append(numeric_values[row_indices[-1]])
        column_pointers = np.cumsum([len(indices) for indices in row_indices])
        csc_arrays = np.concatenate(nonzero_values), np.concatenate(row_indices), column_pointers
        return sparse.csc_array(csc_arrays, shape=(len(self), len(column_names))).tocsr()

    def describe_date_location(self) -> str | None:
        """Describe the first date column, or else a date index. Return None if there is none."""
        for j, dtype in enumerate(self.dtypes):
            has_dates = dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype)
            if dtype.kind == "O" and isinstance(dtype, np.dtype):
                leading_values = np.asarray(self._table.get_column(j))[:DATE_DETECTION_ROWS]
                has_dates = detect_time_kind(pd.Series(leading_values, dtype=object)) in DATE_KINDS
            if has_dates:
                return f"column {self.column_keys[j]!r}"
        levels = getattr(self.index, "levels", [self.index])
        has_dates = any(isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) for level in levels)
        return "its index" if has_dates else None

    def copy_columns(self, excluded_names: Collection[str]) -> FrameAdapter:
        """Return a defensive copy, without ``excluded_names`` and without matrices."""
        return FrameAdapter(
            self._table.copy_columns(
                [j for j, name in enumerate(self.column_names) if name not in excluded_names]
            )
        )

    def assign_column(self, name: str, column: Any) -> FrameAdapter:
        """Return the table with the array ``column`` added or replaced."""
        return FrameAdapter(self._table.assign_column(name, column))

    def to_pandas(self) -> pd.DataFrame:
        """Return all columns except matrices. It may be the user's frame: do not modify it."""
        return self._table.to_pandas()


def format_unknown_column(name: str, column_names: list[str]) -> str:
    hint = (
        suggest_close_match(name, column_names)
        or f" Its columns are {format_values(column_names, 8)}."
    )
    return f"The data has no column {name!r}.{hint}"


def read_matrix(matrix: Any, description: str) -> MatrixValue:
    """Convert a 2-D array, frame or SciPy matrix. ``description`` identifies it in errors."""
    if not matrix.shape[1]:
        raise RidgeError(f"The {description} has no columns.")
    if isinstance(matrix, pd.DataFrame) or detect_library(matrix) in ("polars", "pyarrow"):
        return _read_frame_as_matrix(FrameAdapter(matrix), description)
    if sparse.issparse(matrix) and matrix.dtype.kind in "fiub":
        csr_matrix = sparse.csr_array(matrix, dtype=float, copy=True)  # The design retains it.
        csr_matrix.sum_duplicates()
        return MatrixValue.from_array(csr_matrix.T)
    if not (isinstance(matrix, np.ndarray) or sparse.issparse(matrix)):
        raise RidgeError(
            f"The {description} must be a NumPy array, a frame or a SciPy sparse matrix in "
            f"memory, not {type(matrix).__name__}."
        )
    if matrix.dtype == object:
        entries = coerce_series(pd.Series(np.asarray(matrix).ravel()), f"The {description}")
        matrix = as_numbers(coerce_numeric(entries, description)).reshape(matrix.shape)
    if matrix.dtype.kind not in "fiub":
        raise RidgeError(
            f"The {description} must hold real numbers, but its dtype is {matrix.dtype}."
        )
    if isinstance(matrix, np.ma.MaskedArray):
        matrix = np.ma.filled(matrix.astype(float), np.nan)
    return MatrixValue.from_array(np.asarray(matrix).T)


def _read_frame_as_matrix(frame: FrameAdapter, description: str) -> MatrixValue:
    try:
        if frame.sparse_columns:
            return MatrixValue(frame.read_sparse_matrix(frame.column_names).T, frame.column_names)
        return MatrixValue(
            frame.make_row_reader(frame.column_names)(slice(None)).T, frame.column_names
        )
    except RidgeError as error:
        raise RidgeError(f"The {description} must be a frame of numbers. {error}") from None


def validate_per_row_argument(
    argument_name: str, row_values: Any, index: pd.Index[Any]
) -> pd.Series[Any]:
    """Check that ``row_values`` has one entry for each row, and return it as a Series."""
    is_sequence = isinstance(row_values, Sequence) and not isinstance(row_values, str | bytes)
    is_arrow = detect_library(row_values) == "pyarrow" and hasattr(row_values, "type")
    is_array = len(getattr(row_values, "shape", ())) == 1 and detect_library(row_values) != "dask"
    if not (is_array or is_arrow or (is_sequence and not any(map(np.ndim, row_values[:1])))):
        raise RidgeError(f"{argument_name} must name a column or have one entry for each row.")
    if len(row_values) != len(index):
        raise RidgeError(
            f"{argument_name} has {len(row_values):,} entries, but the data has "
            f"{len(index):,} rows."
        )
    if isinstance(row_values, pd.Series) and not row_values.index.equals(index):
        raise RidgeError(
            f"{argument_name} is a Series whose index is not that of the data. Reindex it, or "
            "pass its .to_numpy() to match rows by position."
        )
    return to_label_series(row_values)
