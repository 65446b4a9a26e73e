"""Resolution of the per-column arguments: ``penalty_factor`` and the coefficient limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.design.schema import DesignSchema
from ridgeformula.errors import RidgeError, format_values


def resolve_penalty_factors(penalty_factor: Any, schema: DesignSchema) -> FloatArray:
    """Return the penalty factor of each design column."""
    penalty_factors = _expand_column_argument("penalty_factor", penalty_factor, schema, default=1.0)
    if not np.all((penalty_factors >= 0) & (penalty_factors < np.inf)):
        raise RidgeError(
            f"penalty_factor must be finite and non-negative, not {penalty_factor!r:.100}."
        )
    if not penalty_factors.any():
        raise RidgeError("Every penalty_factor is 0. For least squares, use lambdas=0.")
    return penalty_factors


def resolve_bounds(
    lower_limits: Any, upper_limits: Any, schema: DesignSchema
) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper bounds on the coefficient of each design column."""
    lower_bounds = _expand_column_argument(
        "lower_limits", lower_limits, schema, default=-np.inf, allow_scalar=True
    )
    upper_bounds = _expand_column_argument(
        "upper_limits", upper_limits, schema, default=np.inf, allow_scalar=True
    )
    for invalid_mask, violation in (
        (lower_bounds > upper_bounds, "are crossed"),
        (
            (lower_bounds > 0) | (upper_bounds < 0),
            "must have 0 between them, since ridge shrinks towards it",
        ),
    ):
        if invalid_mask.any():
            j = int(invalid_mask.argmax())
            raise RidgeError(
                f"The limits of {schema.column_names[j]} {violation}: "
                f"lower_limits has {lower_bounds[j]:g}, and upper_limits {upper_bounds[j]:g}."
            )
    return lower_bounds, upper_bounds


def _expand_column_argument(
    argument_name: str,
    user_value: Any,
    schema: DesignSchema,
    default: float,
    allow_scalar: bool = False,
) -> FloatArray:
    """Return one number per design column, from a sequence or a dict keyed by term or column."""
    column_values: FloatArray = np.full(len(schema.column_names), default)
    if isinstance(user_value, pd.Series) and not isinstance(user_value.index, pd.RangeIndex):
        user_value = user_value.to_dict()
    if isinstance(user_value, Mapping):
        index_lists = [
            schema.layout.resolve_column_indices(argument_name, name) for name in user_value
        ]
        assignments = zip(
            index_lists,
            _parse_argument_numbers(argument_name, list(user_value.values())),
            strict=True,
        )
        # Wider terms are assigned first, so that a single column's entry overrides its term's.
        for column_indices, entry in sorted(
            assignments, key=lambda assignment: -len(assignment[0])
        ):
            column_values[column_indices] = entry
    elif user_value is not None:
        entries = _parse_argument_numbers(argument_name, user_value)
        if len(entries) != len(column_values) and not (allow_scalar and len(entries) == 1):
            raise RidgeError(
                f"{argument_name} has {len(entries):,} entries, but the design has "
                f"{len(column_values):,} columns ({format_values(schema.column_names)}). Pass a "
                "dict keyed by name."
            )
        column_values[:] = entries
    return column_values


def _parse_argument_numbers(argument_name: str, user_value: Any) -> FloatArray:
    try:
        entries = np.array(user_value, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        entries = np.array([np.nan])
    if entries.ndim != 1 or np.isnan(entries).any():
        raise RidgeError(f"{argument_name} must be numbers, not {user_value!r:.100}.")
    return entries
