"""R's elementwise arithmetic, and numeric sequences."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, validate_integer
from ridgeformula.formula.values import (
    FLOAT64_EXACT_INTEGER_LIMIT,
    MatrixValue,
    as_numbers,
    as_vector,
    has_rows,
    is_sparse,
)

MAX_SEQUENCE_LENGTH = 10_000
MAX_ROUND_DIGITS = 300  # 10 to this power is still finite in float64.
SEQ_STEP_TOL = 1e-10  # seq(0, 0.3, 0.1) must reach 0.3, although 0.3 / 0.1 is just under 3.


def coerce_operands(*values: Any) -> list[Any]:
    """Convert ``values`` to arrays that broadcast along the rows."""
    if any(map(has_rows, values)) and any(isinstance(value, list) for value in values):
        raise RidgeError("a column cannot be combined with a vector: add the vector to the data")
    return [as_numbers(value) for value in values]


def make_elementwise(function: Callable[..., Any], arity: int) -> Callable[..., Any]:
    """Wrap a NumPy function. ``arity`` is enforced, as NumPy writes into an extra argument."""

    def apply_elementwise(*operands: Any) -> Any:
        if len(operands) != arity:
            raise RidgeError(f"expected {arity} argument(s), not {len(operands)}")
        if any(map(is_sparse, operands)):
            return _apply_to_stored_entries(function, operands)
        output = np.asarray(function(*coerce_operands(*operands)), dtype=float)
        if matrices := [operand for operand in operands if isinstance(operand, MatrixValue)]:
            return replace(matrices[0], values=output)
        return output if any(map(has_rows, operands)) else output.tolist()

    return apply_elementwise


def _apply_to_stored_entries(
    function: Callable[..., Any], operands: tuple[Any, ...]
) -> MatrixValue:
    """Apply a zero-preserving function, such as log1p, to a sparse matrix and constants."""
    matrix, *other_columns = (operand for operand in operands if has_rows(operand))

    def transform_entries(entries: FloatArray) -> Any:
        return function(
            *coerce_operands(*(entries if operand is matrix else operand for operand in operands))
        )

    if other_columns or transform_entries(np.zeros(1)).any():
        raise RidgeError(
            "a sparse matrix supports only arithmetic with constants that preserves its zeros"
        )
    transformed = matrix.values.copy()
    transformed.data = np.asarray(transform_entries(transformed.data), dtype=float)
    return MatrixValue(transformed, matrix.suffixes)


def negate_value(x: Any) -> Any:
    """Return −x. A large integer keeps every digit."""
    is_large_integer = isinstance(x, int) and abs(x) >= FLOAT64_EXACT_INTEGER_LIMIT
    return -x if is_large_integer else make_elementwise(np.negative, 1)(x)


def raise_to_power(x: FloatArray, exponent: FloatArray) -> FloatArray:
    return np.where(np.isnan(x), np.nan, x**exponent)  # NaN^0 must remain missing.


def compute_log(x: Any, base: Any = None) -> Any:
    if base is None:
        return make_elementwise(np.log, 1)(x)
    return make_elementwise(_compute_log_with_base, 2)(x, base)


def _compute_log_with_base(x: FloatArray, base: FloatArray) -> FloatArray:
    """Return the logarithm, using log10 and log2 where possible: they are exact at powers."""
    if base.ndim == 0 and base in (2, 10):
        return np.log10(x) if base == 10 else np.log2(x)
    return np.log(x) / np.log(base)


def round_like_r(x: Any, digits: Any = 0) -> Any:
    """Round to the nearer of the two candidates with ``digits`` decimals, with ties to even.

    NumPy rounds x · 10^digits, which makes 0.15 a tie, although its binary value is nearer to 0.1.
    """
    digits = validate_integer("digits", digits, -MAX_ROUND_DIGITS, MAX_ROUND_DIGITS)
    scale = 10.0**digits

    def undo_scaling(integers: FloatArray) -> Any:
        # 100 is exact in binary, unlike 0.01.
        return integers / scale if digits >= 0 else integers * 10.0**-digits

    def round_to_nearest(values: FloatArray) -> FloatArray:
        scaled = values * scale
        scaled_floor = np.floor(scaled)
        lower = undo_scaling(scaled_floor)
        upper = undo_scaling(np.ceil(scaled))
        is_tie = values - lower == upper - values
        round_down_mask = np.where(is_tie, scaled_floor % 2 == 0, values - lower < upper - values)
        return np.where(
            abs(scaled) < FLOAT64_EXACT_INTEGER_LIMIT,
            np.where(round_down_mask, lower, upper),
            values,
        )

    return make_elementwise(round_to_nearest, 1)(x)


def round_like_numpy(x: Any, decimals: Any = 0) -> Any:
    return make_elementwise(lambda values: np.round(values, int(decimals)), 1)(x)


def make_rowwise_extremum(
    propagating_ufunc: np.ufunc, skipping_ufunc: np.ufunc
) -> Callable[..., Any]:
    """Build ``pmin`` or ``pmax`` from the ufunc that propagates NaN and the one that skips it."""

    def compute_rowwise_extremum(first: Any, *others: Any, na_rm: bool = False) -> Any:
        return functools.reduce(
            make_elementwise(skipping_ufunc if na_rm else propagating_ufunc, 2), others, first
        )

    return compute_rowwise_extremum


def build_integer_range(start: Any, stop: Any) -> list[float]:
    """Return ``start:stop``, the integers between both endpoints inclusive."""
    for endpoint in (start, stop):
        validate_integer("each end of :", endpoint, -MAX_SEQUENCE_LENGTH, MAX_SEQUENCE_LENGTH)
    step = 1 if start <= stop else -1
    return [float(i) for i in range(int(start), int(stop) + step, step)]


def build_sequence(
    from_: Any = None, to: Any = None, by: Any = None, length_out: Any = None
) -> list[float]:
    """Return an arithmetic sequence from any three of the arguments, or from fewer as in R."""
    start, stop, step = (
        None if argument is None else as_vector(argument).item() for argument in (from_, to, by)
    )
    if length_out is not None:
        element_count = validate_integer("length.out", length_out, 1, MAX_SEQUENCE_LENGTH)
        if start is not None and stop is not None:
            if step is not None:
                raise RidgeError(f"pass by = {step:g} or length.out = {element_count}, not both")
            return [*np.linspace(start, stop, element_count).tolist()]
        offsets = np.arange(element_count) * (1.0 if step is None else step)
        if stop is not None:
            return [*(stop - offsets[::-1]).tolist()]
        return [*((1.0 if start is None else start) + offsets).tolist()]

    if stop is None:
        start, stop = 1.0, start  # seq(5) is 1:5
    if stop is None:
        raise RidgeError("either to or length.out is required")
    if start is None:
        start = 1.0
    if step is None:
        step = 1.0 if start <= stop else -1.0
    if not (step and 0 <= (stop - start) / step < MAX_SEQUENCE_LENGTH):
        raise RidgeError(
            f"by must lead from {start:g} to {stop:g} in under {MAX_SEQUENCE_LENGTH:,} steps"
        )
    element_count = math.floor((stop - start) / step + SEQ_STEP_TOL) + 1
    return [
        *np.clip(
            start + step * np.arange(element_count), min(start, stop), max(start, stop)
        ).tolist()
    ]
