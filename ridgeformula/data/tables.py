"""The two table backends: a pandas frame, and a list of columns.

Both return unconverted columns by index, and read data only on demand.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from ridgeformula.arrays import FloatArray, select_evenly_spaced
from ridgeformula.data.containers import OPAQUE_DTYPE, detect_library, get_dtype, to_series
from ridgeformula.errors import RidgeError

# From pandas 3, copy-on-write isolates a shallow copy from later modifications.
_LACKS_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) < 3
# With more columns, pandas' per-column overhead makes one read of all rows faster.
EAGER_READ_COLUMN_THRESHOLD = 1_000
# Columns are copied if either limit is met. A larger copy would cost more than a narrow fit.
MAX_COPIED_COLUMNS = 8
MAX_COPIED_CELLS = 2**21
CHECKED_ROW_COUNT = 1_000


@dataclass(frozen=True)
class PandasTable:
    """A pandas frame, whose numeric columns can be read in blocks.

    If ``frame`` shares memory with the user's frame, ``checked_rows`` is a copy of a sample of
    its rows, which is used to detect modification.
    """

    frame: pd.DataFrame
    categorical_columns: frozenset[str] = frozenset()
    checked_rows: pd.DataFrame | None = None

    @property
    def column_keys(self) -> list[Any]:
        return [*self.frame.columns.tolist()]

    @property
    def index(self) -> pd.Index[Any]:
        return self.frame.index

    @cached_property
    def dtypes(self) -> list[Any]:
        return self.frame.dtypes.tolist()

    def get_column(self, column_index: int) -> Any:
        self._check_unchanged([column_index])
        return self.frame.iloc[:, column_index]

    def make_row_reader(self, column_indices: list[int]) -> Callable[[slice], FloatArray]:
        """Return a function that reads a row slice of numeric columns as floats, or a view."""
        index_array = np.array(column_indices, dtype=np.intp)

        def read_rows(rows: slice) -> FloatArray:
            return self.frame.iloc[rows].take(index_array, axis=1).to_numpy(float, na_value=np.nan)

        if len(column_indices) <= EAGER_READ_COLUMN_THRESHOLD:
            return read_rows
        all_rows = read_rows(slice(None))
        return lambda rows: all_rows[rows]

    def copy_columns(self, column_indices: list[int]) -> PandasTable:
        """Return a defensive copy of the columns at ``column_indices``."""
        selected = self.frame.take(np.array(column_indices, dtype=np.intp), axis=1)
        selected.index = selected.index.copy(deep=True)
        is_small = len(column_indices) <= MAX_COPIED_COLUMNS or selected.size <= MAX_COPIED_CELLS
        if is_small or _LACKS_COPY_ON_WRITE:
            return PandasTable(selected.copy())
        # Copy-on-write covers every edit through pandas, but not one to a NumPy array underneath.
        checked_rows = selected.take(select_evenly_spaced(len(selected), CHECKED_ROW_COUNT)).copy()
        return PandasTable(selected, checked_rows=checked_rows)

    def _check_unchanged(self, column_indices: list[int] | slice) -> None:
        if self.checked_rows is None:
            return
        current_rows = self.frame.take(select_evenly_spaced(len(self.frame), CHECKED_ROW_COUNT))
        if not current_rows.iloc[:, column_indices].equals(
            self.checked_rows.iloc[:, column_indices]
        ):
            raise RidgeError(
                "A NumPy array under the data frame was modified after the fit. Fit data.copy()."
            )

    def assign_column(self, name: str, column: Any) -> TableBackend:
        if is_matrix(column):
            columns = [series for _, series in self.frame.items()]
            return ColumnTable(self.column_keys, columns, self.index).assign_column(name, column)
        frame = self.frame.copy(deep=False)
        frame[name] = column
        return PandasTable(frame)

    def to_pandas(self) -> pd.DataFrame:
        self._check_unchanged(slice(None))
        return self.frame


@dataclass(frozen=True)
class ColumnTable:
    """Columns and matrices of equal length, from any supported library.

    ``categorical_columns`` names the Arrow dictionaries written from pandas Categoricals.
    """

    column_keys: list[Any]
    columns: list[Any]
    index: pd.Index[Any]
    categorical_columns: frozenset[str] = frozenset()

    @cached_property
    def dtypes(self) -> list[Any]:
        return [OPAQUE_DTYPE if is_matrix(column) else get_dtype(column) for column in self.columns]

    def get_column(self, column_index: int) -> Any:
        return self.columns[column_index]

    def make_row_reader(self, column_indices: list[int]) -> Callable[[slice], FloatArray]:
        """Return a function that reads a row slice of numeric columns as floats."""
        arrays = [_to_numeric_array(self.columns[j]) for j in column_indices]

        def read_rows(rows: slice) -> FloatArray:
            shape = len(arrays), len(range(len(self.index))[rows])
            return np.array([array[rows] for array in arrays], dtype=float).reshape(shape).T

        return read_rows

    def copy_columns(self, column_indices: list[int]) -> ColumnTable:
        """Return a defensive copy of the columns, omitting matrices and structured arrays."""
        column_indices = [j for j in column_indices if _is_single_column(self.columns[j])]
        keys = [self.column_keys[j] for j in column_indices]
        columns = [_copy_column(self.columns[j]) for j in column_indices]
        return replace(self, column_keys=keys, columns=columns, index=self.index.copy(deep=True))

    def assign_column(self, name: str, column: Any) -> ColumnTable:
        new_column = column if is_matrix(column) else pd.Series(column)
        columns = dict(zip(self.column_keys, self.columns, strict=True)) | {name: new_column}
        return replace(self, column_keys=[*columns], columns=[*columns.values()])

    def to_pandas(self) -> pd.DataFrame:
        """Return all columns except matrices and structured arrays."""
        column_indices = [j for j, column in enumerate(self.columns) if _is_single_column(column)]
        arrays = {
            j: to_series(self.columns[j], self.column_keys[j] in self.categorical_columns).array
            for j in column_indices
        }
        frame = pd.DataFrame(arrays, index=self.index)
        return frame.set_axis([self.column_keys[j] for j in column_indices], axis=1)


TableBackend: TypeAlias = PandasTable | ColumnTable


def is_matrix(column: Any) -> bool:
    return len(getattr(column, "shape", ())) == 2


def is_structured(column: Any) -> bool:
    """Return whether ``column`` is a NumPy structured array."""
    return isinstance(column, np.ndarray) and column.dtype.names is not None


def _is_single_column(column: Any) -> bool:
    return not (is_matrix(column) or is_structured(column))


def _copy_column(column: Any) -> Any:
    if isinstance(column, np.ndarray | pd.Series):
        return column.copy()
    # Numeric and temporal Arrow or polars columns may be views of a NumPy array; strings never are.
    is_polars = detect_library(column) == "polars"
    is_duration = str(column.dtype if is_polars else column.type).lower().startswith("duration")
    if get_dtype(column) is not OPAQUE_DTYPE or is_duration:
        return to_series(column).copy()
    return column.clone() if is_polars else column


def _to_numeric_array(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return column
    if detect_library(column) == "polars":
        return column.cast(float).to_numpy()
    if detect_library(column) == "pyarrow":
        return column.to_numpy(zero_copy_only=False)
    return column.to_numpy(float, na_value=np.nan)


def to_table_backend(data: Any) -> TableBackend:
    """Wrap ``data`` in a table backend. A Series is treated as one row."""
    if isinstance(data, PandasTable | ColumnTable):
        return data
    if isinstance(data, pd.DataFrame):
        return PandasTable(data)
    if isinstance(data, Mapping):
        return _convert_mapping(data)
    if is_structured(data):
        return _convert_mapping({name: data[name] for name in data.dtype.names})
    if isinstance(data, pd.Series):
        row = _convert_records([dict(data.items())])
        return row if data.name is None else replace(row, index=pd.Index([data.name]))
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return _convert_records(data)
    if detect_library(data) == "polars" and hasattr(data, "get_columns"):
        return ColumnTable(data.columns, data.get_columns(), pd.RangeIndex(len(data)))
    if detect_library(data) == "pyarrow" and hasattr(data, "column_names"):
        return _convert_arrow_table(data)
    collect_methods = [
        name for name in ("collect", "read_all", "to_table") if hasattr(type(data), name)
    ]
    hint = f" Call its {collect_methods[0]}() first." if collect_methods else ""
    if is_matrix(data):
        hint = ' A matrix goes in a dict, as in ridge("y ~ X", {"y": y, "X": x}).'
    raise RidgeError(
        "The data must be a pandas, polars or pyarrow frame, a dict of columns or a list of "
        f"records, not {type(data).__name__}.{hint}"
    )


def _convert_arrow_table(table: Any) -> ColumnTable:
    """Convert an Arrow table, restoring the index and Categoricals from its pandas metadata."""
    metadata = table.schema.pandas_metadata or {"columns": [], "index_columns": []}
    metadata_by_field = {column["field_name"]: column for column in metadata["columns"]}
    categorical_columns = frozenset(
        field_name
        for field_name, field in metadata_by_field.items()
        if field["pandas_type"] == "categorical"
    )
    index: pd.Index[Any] = pd.RangeIndex(table.num_rows)
    index_fields = []
    for level in metadata["index_columns"]:
        if isinstance(level, dict):
            index_range = range(level["start"], level["stop"], level["step"])
            if len(index_range) == table.num_rows:  # Otherwise rows were added or removed.
                index = pd.RangeIndex.from_range(index_range, level["name"])
        elif level in table.column_names:
            index_fields.append(level)
    if index_fields:
        levels = [to_series(table[key], key in categorical_columns) for key in index_fields]
        index = pd.MultiIndex.from_arrays(
            levels, names=[metadata_by_field[key]["name"] for key in index_fields]
        )
        index = index if len(index_fields) > 1 else index.get_level_values(0)
    data_fields = [
        (j, name) for j, name in enumerate(table.column_names) if name not in index_fields
    ]
    columns = [table.column(j) for j, _ in data_fields]
    return ColumnTable([name for _, name in data_fields], columns, index, categorical_columns)


def _convert_records(records: Sequence[Mapping[Any, Any]]) -> ColumnTable:
    keys = dict.fromkeys(key for record in records for key in record)
    return _convert_mapping({key: [record.get(key) for record in records] for key in keys})


def _convert_mapping(data: Mapping[Any, Any]) -> ColumnTable:
    """Convert a dict of columns and matrices. A scalar is broadcast to a column."""
    columns = {
        key: _normalize_column(key, column)
        for key, column in data.items()
        if _is_array_like(column)
    }
    key_by_length: dict[int, Any] = {}
    for key, column in columns.items():
        key_by_length.setdefault(column.shape[0] if is_matrix(column) else len(column), key)
    if len(key_by_length) > 1:
        length_summary = ", ".join(
            f"{key!r} has {length:,} rows" for length, key in key_by_length.items()
        )
        raise RidgeError(f"The columns differ in length: {length_summary}.")
    row_count = next(iter(key_by_length), 1)

    indexed_keys = [
        key
        for key in columns
        if isinstance(data[key], pd.Series | pd.DataFrame) or type(data[key]) is dict
    ]
    index = columns[indexed_keys[0]].index if indexed_keys else pd.RangeIndex(row_count)
    for key in indexed_keys:
        if not columns[key].index.equals(index):
            raise RidgeError(
                f"{indexed_keys[0]!r} and {key!r} in the data have different indexes: "
                "align them first."
            )
    all_columns = [
        columns[key] if key in columns else to_series([data[key]] * row_count) for key in data
    ]
    return ColumnTable([*data], all_columns, index)


def _is_array_like(column: Any) -> bool:
    if hasattr(column, "shape"):
        return len(column.shape) > 0
    return pd.api.types.is_list_like(column)


def _normalize_column(key: Any, column: Any) -> Any:
    """Convert a dict value to a matrix, or to a column that has a dtype."""
    if detect_library(column) == "dask":
        raise RidgeError(f"{key!r} must be in memory to be in a dict. Call its compute().")
    is_native_column = isinstance(column, pd.Series) or detect_library(column) in (
        "polars",
        "pyarrow",
    )
    is_array = (type(column) is np.ndarray or is_structured(column)) and column.ndim == 1
    if is_native_column or is_matrix(column) or is_array:
        return column
    if sparse.issparse(column) or getattr(column, "ndim", 1) > 1:
        raise RidgeError(
            f"{key!r} must be one column or a matrix, not {type(column).__name__} of "
            f"shape {column.shape}."
        )
    if isinstance(column, list | tuple) and (matrix := _stack_rows(column)) is not None:
        return matrix
    try:
        return to_series(column)
    except (TypeError, ValueError) as error:
        raise RidgeError(f"{key!r} is not a column: {error}") from error


def _stack_rows(rows: Sequence[Any]) -> Any:
    """Stack rows of equal length into a matrix. Return None for any other sequence."""
    if not (rows and all(map(_is_array_like, rows))):
        return None
    if all(map(sparse.issparse, rows)):
        sparse_rows = [row.reshape(1, -1) for row in rows]
        return (
            sparse.vstack(sparse_rows)
            if len({sparse_row.shape for sparse_row in sparse_rows}) == 1
            else None
        )
    try:
        matrix = np.array(rows)
    except ValueError:  # The rows differ in length.
        return None
    return matrix if matrix.ndim == 2 else None
