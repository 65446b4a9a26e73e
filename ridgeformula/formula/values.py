"""The value types of formula expressions, and R's coercion rules between them.

A value with one entry per row is a float array, a ``TypedColumn``, a ``Factor`` or a
``MatrixValue``. A constant is a Python number, string, bool, list or None.
"""

from __future__ import annotations

import datetime
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.contrasts import Contrast
from ridgeformula.formula.datetimes import (
    DATE_KINDS,
    DATE_TYPES,
    convert_date_to_days,
    convert_duration_to_days,
    get_time_zone,
)
from ridgeformula.formula.levels import MISSING_LABEL, Level, format_level, sort_levels, to_levels

FLOAT64_EXACT_INTEGER_LIMIT = 2**53  # Above this, float64 cannot represent every integer.


@dataclass(frozen=True)
class Factor:
    """A categorical column, stored as ``codes`` that index ``levels``, with -1 for missing.

    ``kind`` is "logical"; "factor" or "ordered", if the order of the levels was declared; or
    "text", if they are the sorted observed values. The last ``unseen_count`` levels did not occur
    in the training data. ``contrast`` is the coding requested by ``C()``.
    """

    codes: IntArray
    levels: list[Level]
    kind: str
    unseen_count: int = 0
    contrast: Contrast | None = None

    @cached_property
    def labels(self) -> list[str]:
        return [format_level(level) for level in self.levels]

    @property
    def known_levels(self) -> list[Level]:
        """The levels of the training data."""
        return self.levels[: len(self.levels) - self.unseen_count]

    def map_levels(self, level_values: Sequence[Any] | NDArray[Any], missing: Any) -> NDArray[Any]:
        """Return each row's entry of ``level_values``, or ``missing`` for a missing row."""
        return np.array([*level_values, missing], dtype=np.asarray(missing).dtype)[self.codes]

    def list_observed_levels(self) -> list[Level]:
        """Return the levels that occur in at least one row."""
        row_counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))
        return [
            level for level, row_count in zip(self.levels, row_counts, strict=True) if row_count
        ]

    def recode_levels(self, levels: list[Level], kind: str) -> Factor:
        """Recode the values by ``levels``. Any other levels are appended as unseen levels."""
        if self.levels == levels and self.labels == [format_level(level) for level in levels]:
            return replace(self, kind=kind)
        codes_by_label = {format_level(level): i for i, level in enumerate(levels)}
        levels_by_label = dict(zip(self.labels, self.levels, strict=True))
        unseen_levels = [
            level for label, level in levels_by_label.items() if label not in codes_by_label
        ]
        codes_by_label |= {
            format_level(level): i for i, level in enumerate(unseen_levels, len(levels))
        }
        codes = self.map_levels([codes_by_label[label] for label in self.labels], -1)
        return Factor(codes, levels + unseen_levels, kind, len(unseen_levels))

    def add_missing_level(self) -> Factor:
        """Return the factor with a level for missing rows, after the known levels."""
        factor = self
        if MISSING_LABEL not in self.labels[: len(self.known_levels)]:
            factor = self.recode_levels([*self.known_levels, None], self.kind)
        codes = np.where(factor.codes < 0, factor.labels.index(MISSING_LABEL), factor.codes)
        return replace(factor, codes=codes, contrast=self.contrast)

    def merge_duplicate_labels(self) -> Factor:
        """Return the factor with levels of equal label merged."""
        levels_by_label = dict(zip(self.labels, self.levels, strict=True))
        return replace(
            self.recode_levels([*levels_by_label.values()], self.kind),
            unseen_count=self.unseen_count,
        )

    def compute_ranks(self) -> FloatArray:
        """Return the 1-based index of each row's level."""
        if unseen_levels := [
            self.levels[i] for i in np.unique(self.codes[self.codes >= len(self.known_levels)])
        ]:
            raise RidgeError(
                f"the fit has not seen {format_values(unseen_levels)}, whose rank is undefined"
            )
        return np.where(self.codes < 0, np.nan, self.codes + 1.0)


@dataclass(frozen=True)
class TypedColumn:
    """A numeric column whose dtype was not float64, together with its original values.

    Arithmetic uses ``float_values``. Levels and comparisons use ``series``, since float64 loses the
    date type and the last digits of large integers.
    """

    float_values: FloatArray
    series: pd.Series[Any]
    time_kind: str | None = None

    def cast_constant(self, constant: Any) -> Any:
        """Convert a constant, such as "2020-01-31" or 0.1, to this column's representation."""
        if isinstance(constant, list):
            return [self.cast_constant(item) for item in constant]
        if self.time_kind in DATE_KINDS and not isinstance(constant, int | float):
            return convert_date_to_days(constant, get_time_zone(self.series))
        if isinstance(constant, datetime.timedelta):
            return convert_duration_to_days(constant)
        if isinstance(constant, float) and str(self.series.dtype).lower() == "float32":
            return float(np.float32(constant))
        return constant

    @property
    def has_large_integers(self) -> bool:
        return self.series.dtype.kind != "f" and bool(
            (abs(self.float_values) >= FLOAT64_EXACT_INTEGER_LIMIT).any()
        )


@dataclass(frozen=True)
class MatrixValue:
    """Several numeric columns, with the suffixes that R appends to their names.

    ``values`` has shape (columns, rows). To avoid copying a user's matrix, it may have any real
    dtype, or be a SciPy CSC array.
    """

    values: Any
    suffixes: list[str]

    @classmethod
    def from_array(cls, values: Any) -> MatrixValue:
        return cls(values, [str(j + 1) for j in range(values.shape[0])])


ColumnValue: TypeAlias = FloatArray | TypedColumn | Factor | MatrixValue


def has_rows(value: object) -> bool:
    return isinstance(value, np.ndarray | TypedColumn | Factor | MatrixValue)


def is_numeric_column(value: object) -> bool:
    """Return whether ``value`` is one numeric column, which includes a dense one-column matrix."""
    if isinstance(value, MatrixValue):
        return len(value.suffixes) == 1 and not is_sparse(value)
    return isinstance(value, np.ndarray | TypedColumn)


def is_sparse(value: object) -> bool:
    return isinstance(value, MatrixValue) and sparse.issparse(value.values)


def flag_missing_rows(value: ColumnValue) -> BoolArray:
    if isinstance(value, Factor):
        return value.codes < 0
    return flag_matching_rows(np.isnan, as_matrix(value))


def flag_matching_rows(predicate: np.ufunc, matrix: Any) -> BoolArray:
    """Return a mask of the rows of a dense or CSR matrix with an entry satisfying ``predicate``."""
    row_mask = np.zeros(matrix.shape[0], dtype=bool)
    if sparse.issparse(matrix):
        row_mask[
            np.searchsorted(matrix.indptr, np.flatnonzero(predicate(matrix.data)), "right") - 1
        ] = True
    elif matrix.dtype.kind == "f" and (entry_mask := predicate(matrix)).any():
        row_mask = entry_mask.any(axis=1)
    return row_mask


def factorize_values(values: Any, kind: str) -> Factor:
    """Return a factor whose levels are the sorted unique values of a column or array."""
    codes, unique_values = pd.factorize(values)
    factor = Factor(codes, to_levels(unique_values), kind)
    return factor.recode_levels(sort_levels(factor.levels), kind)


def make_logical(true_mask: Any, missing: Any) -> Factor | bool | float:
    """Return a logical column, or one of TRUE, FALSE and NA if ``true_mask`` is a scalar."""
    if np.ndim(true_mask) == 0:
        return np.nan if missing else bool(true_mask)
    if np.ndim(true_mask) > 1 and len(true_mask) > 1:
        raise RidgeError(f"a comparison needs one column, not a {len(true_mask)}-column matrix")
    return make_logical_column(np.ravel(true_mask), np.ravel(missing))


def make_logical_column(true_mask: BoolArray, missing: BoolArray) -> Factor:
    return Factor(np.where(missing, np.int8(-1), true_mask), [False, True], "logical")


def as_factor(value: Any) -> Factor:
    """Convert a column to a factor, even if it is numeric."""
    if isinstance(value, Factor):
        return value
    if isinstance(value, TypedColumn):
        return factorize_values(value.series, "text")
    if is_numeric_column(value):
        return factorize_values(as_column(value), "text")
    raise RidgeError("a factor needs one column")


def as_numbers(value: Any) -> Any:
    """Convert ``value`` to float64. Logicals become 0 and 1, and text raises an error."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, TypedColumn):
        return value.float_values
    if is_sparse(value):
        raise RidgeError("this operation would convert a sparse matrix to a dense one")
    if isinstance(value, MatrixValue):
        return value.values.astype(float, copy=False)
    if isinstance(value, Factor):
        if value.kind != "logical" and (observed_levels := value.list_observed_levels()):
            raise RidgeError(
                f"expected numbers, but found the levels {format_values(observed_levels)}"
            )
        return np.where(value.codes < 0, np.nan, value.codes.astype(float))
    if isinstance(value, DATE_TYPES):
        return np.asarray(convert_date_to_days(value))
    if isinstance(value, datetime.timedelta):
        return np.asarray(convert_duration_to_days(value))
    if isinstance(value, list):
        return np.array([as_numbers(item) for item in value], dtype=float)
    if not isinstance(value, numbers.Real | Decimal):
        raise RidgeError(f"expected numbers, but found {value!r:.60}")
    return np.asarray(value, dtype=float)


def as_matrix(value: ColumnValue) -> Any:
    """Return a (rows, columns) view of ``value``: dense of any real dtype, or CSR."""
    return value.values.T if isinstance(value, MatrixValue) else as_numbers(value)[:, None]


def as_column(value: Any) -> FloatArray:
    """Convert one numeric or logical column to float64."""
    if not (is_numeric_column(value) or isinstance(value, Factor)):
        raise RidgeError("expected one column of numbers")
    return np.ravel(as_numbers(value))


def as_list(value: Any) -> list[Any]:
    """Convert a constant to a list. As in R, a scalar is a vector of length one."""
    if has_rows(value):
        raise RidgeError("expected constants such as c(1, 2), but found a column")
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_vector(value: Any) -> FloatArray:
    """Convert a constant to a float64 array."""
    return np.asarray(as_numbers(as_list(value)))
