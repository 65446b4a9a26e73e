"""Calling user functions on pandas columns, and checking that they operate row-wise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ridgeformula.data.coercion import coerce_series
from ridgeformula.data.containers import to_series
from ridgeformula.data.frames import read_matrix
from ridgeformula.design.constants import convert_numpy_value
from ridgeformula.design.type_alignment import align_factor_levels
from ridgeformula.errors import RidgeError
from ridgeformula.formula.levels import MISSING_LABEL
from ridgeformula.formula.transform_state import TransformState, TransformStateStore
from ridgeformula.formula.values import (
    ColumnValue,
    Factor,
    MatrixValue,
    TypedColumn,
    as_matrix,
    as_numbers,
    flag_missing_rows,
    has_rows,
)

ROWWISE_CHECK_RTOL = 1e-6  # A function may round differently on fewer rows, or in float32.
ROWWISE_CHECK_MAX_ROWS = 100  # The size of the largest subset that is evaluated again.

_PRECOMPUTE_ADVICE = "Compute it as a column of the data first."


@dataclass(frozen=True)
class ConstantArgument:
    """An argument that is passed to a user function unchanged, even if it is an array."""

    value: Any


def prepare_user_argument(
    argument: Any, integer_state: TransformState | None
) -> ConstantArgument | ColumnValue:
    """Convert ``argument`` to the type that the user function received in training.

    For a column of the data, ``integer_state`` records whether it held integers in training.
    """
    if not has_rows(argument):
        return ConstantArgument(
            int(argument) if isinstance(argument, float) and argument.is_integer() else argument
        )
    if isinstance(argument, Factor | MatrixValue) or (
        isinstance(argument, TypedColumn) and argument.time_kind
    ):
        return argument
    float_values = as_numbers(argument)
    series = argument.series if isinstance(argument, TypedColumn) else pd.Series(float_values)
    if integer_state and pd.api.types.infer_dtype(series, skipna=True) in ("integer", "integer-na"):
        integer_state.record_params({})
    was_integer_column = integer_state is not None and integer_state.is_fitted
    if not was_integer_column or np.nansum(float_values % 1) > 0:
        return np.asarray(float_values)
    return TypedColumn(float_values, series.astype("Int64" if series.hasnans else "int64"))


@dataclass(frozen=True)
class UserFunctionCall:
    """A call to a user function, with each argument's keyword, or "" for a positional one."""

    function: Callable[..., Any]
    keywords: tuple[str, ...]
    args: list[ConstantArgument | ColumnValue]

    def evaluate_call(
        self, state_store: TransformStateStore, call_text: str, row_count: int
    ) -> Any:
        """Return the call's value per row, or a summary of the training rows, such as a median."""
        state = TransformState(state_store, f"result {call_text}")
        if "constant" in state.fitted_params:
            return state.fitted_params["constant"]
        raw_output = self._call_on_rows(slice(None))
        if all(isinstance(arg, ConstantArgument) for arg in self.args):
            return convert_numpy_value(np.asarray(raw_output))
        if np.ndim(raw_output) == 0 or np.shape(raw_output)[0] != row_count:
            if not state_store.is_training:
                raise RidgeError(f"it must return one value for each of the {row_count:,} rows")
            summary = {"constant": convert_numpy_value(np.asarray(raw_output))}
            return state.fit_from_all_rows(lambda: summary, _PRECOMPUTE_ADVICE)["constant"]
        output = _coerce_user_output(raw_output)
        if "pools_rows" in state.fitted_params or self._depends_on_other_rows(output, row_count):
            if not state_store.is_training:
                raise RidgeError(
                    "its value in one row depends on the other rows, so new rows would not be "
                    f"treated as the training rows were. Use mean(), sd() or scale(). "
                    f"{_PRECOMPUTE_ADVICE}"
                )
            state.fit_from_all_rows(lambda: {"pools_rows": True}, _PRECOMPUTE_ADVICE)
        return align_factor_levels(TransformState(state_store, call_text), output)

    def _call_on_rows(self, row_slice: slice) -> Any:
        keyword_argument_pairs = [
            *zip(
                self.keywords,
                (_to_pandas_argument(arg, row_slice) for arg in self.args),
                strict=True,
            )
        ]
        positional_args = [arg for keyword, arg in keyword_argument_pairs if not keyword]
        return self.function(
            *positional_args, **{keyword: arg for keyword, arg in keyword_argument_pairs if keyword}
        )

    def _depends_on_other_rows(self, full_output: ColumnValue, row_count: int) -> bool:
        """Return whether calling the function on a subset of the rows changes their values."""
        if row_count < 2:
            return False
        column_args = [arg for arg in self.args if not isinstance(arg, ConstantArgument)]
        test_row_indices = {
            row_index
            for column in [full_output, *column_args]
            for row_index in _select_rowwise_test_rows(column)
        }
        test_slices = [
            slice(row_index, row_index + 1) for row_index in test_row_indices | {row_count // 2}
        ]
        test_slices.append(
            slice(max(row_count // 2, row_count - ROWWISE_CHECK_MAX_ROWS), row_count)
        )
        return not all(
            self._is_consistent_on_rows(full_output, row_slice) for row_slice in test_slices
        )

    def _is_consistent_on_rows(self, full_output: ColumnValue, row_slice: slice) -> bool:
        """Return whether a call on ``row_slice`` alone reproduces those rows of ``full_output``."""
        try:
            subset_output = _coerce_user_output(self._call_on_rows(row_slice))
        except Exception:  # The function may need more rows, so the check is inconclusive.
            return True
        if isinstance(full_output, Factor) and isinstance(subset_output, Factor):
            codes = subset_output.recode_levels(full_output.levels, "factor").codes
            return np.array_equal(codes, full_output.codes[row_slice])
        if isinstance(full_output, Factor) or isinstance(subset_output, Factor):
            return np.array_equal(
                flag_missing_rows(subset_output), flag_missing_rows(full_output)[row_slice]
            )
        actual = _densify_user_output(as_matrix(subset_output))
        expected = _densify_user_output(as_matrix(full_output)[row_slice])
        return actual.shape == expected.shape and np.allclose(
            actual, expected, rtol=ROWWISE_CHECK_RTOL, atol=0, equal_nan=True
        )


def _densify_user_output(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _select_rowwise_test_rows(column: ColumnValue) -> list[int]:
    """Return the indices of rows that imputing, clipping, ranking or recoding would change."""
    if (missing_mask := flag_missing_rows(column)).all():
        return []
    sort_keys = (
        column.codes
        if isinstance(column, Factor)
        else _densify_user_output(as_matrix(column)[:, :1])[:, 0]
    )
    return [
        int(row_index)
        for row_index in (missing_mask.argmax(), np.nanargmin(sort_keys), np.nanargmax(sort_keys))
    ]


def _to_pandas_argument(argument: ConstantArgument | ColumnValue, row_slice: slice) -> Any:
    """Return a copy of the rows in ``row_slice``, which the user function may mutate."""
    if isinstance(argument, ConstantArgument):
        return argument.value
    if isinstance(argument, TypedColumn):
        return argument.series.iloc[row_slice].reset_index(drop=True).copy()
    if isinstance(argument, MatrixValue):
        return as_matrix(argument)[row_slice].astype(float)
    if not isinstance(argument, Factor):
        return pd.Series(argument[row_slice], copy=True)
    if argument.kind == "logical":
        boolean_values = pd.Series(as_numbers(replace(argument, codes=argument.codes[row_slice])))
        return (
            boolean_values.astype("boolean")
            if boolean_values.hasnans
            else boolean_values.astype(bool)
        )
    categories: Any = [MISSING_LABEL if level is None else level for level in argument.levels]
    categorical = pd.Categorical.from_codes(
        argument.codes[row_slice].copy(), categories, ordered=argument.kind == "ordered"
    )
    if argument.kind == "text":
        return pd.Series(categorical.astype(object))
    # Unused categories are removed, since new data lacks them, unless the factor is ordered.
    return pd.Series(
        categorical.remove_unused_categories() if argument.kind == "factor" else categorical
    )


def _coerce_user_output(raw_output: Any) -> ColumnValue:
    if np.ndim(raw_output) == 2:
        return read_matrix(
            raw_output if hasattr(raw_output, "shape") else np.array(raw_output), "result"
        )
    # Bytes that a function returns, such as a digest, need not be text.
    return coerce_series(to_series(raw_output), "its result", decode_bytes=False)
