"""Joining a response that is passed separately, like scikit-learn's ``y``, to the data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.data.frames import FrameAdapter
from ridgeformula.errors import RidgeError, emit_warning, format_values
from ridgeformula.formula.parser import SyntaxNode, quote_name
from ridgeformula.formula.values import MatrixValue


def format_survival_response(left_side: SyntaxNode, y: Any) -> str:
    """Return the ``Surv()`` call that reads the fields of a structured ``y``."""
    field_names = y.dtype.names
    if left_side.is_call("Surv"):
        if set(field_names) <= set(left_side.collect_names()):
            return left_side.text
        raise RidgeError(
            f"y is a structured array with the fields {format_values(field_names)}, and "
            f"{left_side.text} does not use them all. Name those fields in Surv(), or write y on "
            "the left side."
        )
    event_fields = [field for field in field_names if y.dtype[field].kind == "b"]
    if left_side.kind != "name" or len(field_names) != 2 or len(event_fields) != 1:
        raise RidgeError(
            f"y is a structured array of dtype {y.dtype}. With y on the left side, it needs one "
            "boolean field for the event and one for the time. Otherwise name its fields in Surv()."
        )
    (time_field,) = set(field_names) - set(event_fields)
    return f"Surv({quote_name(time_field)}, {quote_name(event_fields[0])})"


def add_fields(data: FrameAdapter, y: Any) -> FrameAdapter:
    """Return ``data`` with a column for each field of a structured ``y``."""
    if y.shape != (len(data),):
        raise RidgeError(f"y has the shape {y.shape}, but X has {len(data):,} rows.")
    for field in y.dtype.names:
        if field in data:
            value_pairs = _pair_column_with_target(data, field, y[field])
            if (value_pairs["column"] != value_pairs["target"]).any():
                raise RidgeError(
                    f"Column {field!r} of X differs from the field {field!r} of y. Rename one."
                )
        data = data.assign_column(field, y[field])
    return data


def choose_response_name(
    left_side: SyntaxNode, data: FrameAdapter, y: Any, is_classifier: bool
) -> str | None:
    """Return the column name for ``y``, or None if ``left`` is computed from ``data``.

    A column of that name is the response, and ``y`` replaces it. The exception is the name "y",
    which is also the placeholder for the argument: unless the argument is derived from that column,
    the column is a feature, and the response gets an unused name.
    """
    name_node = (
        left_side.args[0]
        if left_side.value in ("factor", "C") and len(left_side.args) == 1
        else left_side
    )
    if name_node.kind != "name":
        return None if any(name in data for name in left_side.collect_names()) else left_side.text
    name = str(name_node.value)
    if name not in data or _is_derived_from_column(y, data, name, is_classifier):
        return name
    if name != "y":
        emit_warning(
            f"Column {name!r} of X is the formula's left side, so y replaces it, but their values "
            "are unrelated. If the column is a feature, write y on the left side."
        )
        return name
    while name in data:
        name += "_"
    return name


def _is_derived_from_column(y: Any, data: FrameAdapter, name: str, is_classifier: bool) -> bool:
    """Return whether a column of ``y`` relabels column ``name``, or is monotonic in it."""
    if isinstance(data.read_column(name), MatrixValue):
        return True
    for target in np.asarray(y).reshape(len(y), -1).T:
        value_pairs = _pair_column_with_target(data, name, target).drop_duplicates()
        if not value_pairs["column"].is_unique:
            continue
        if is_classifier and value_pairs["target"].is_unique:
            return True
        sorted_target = value_pairs.sort_values("column")["target"]
        if sorted_target.is_monotonic_increasing or sorted_target.is_monotonic_decreasing:
            if is_classifier and name == "y":
                raise RidgeError(
                    "The classes in y are intervals of column 'y' of X, so that column may be the "
                    "response or a feature. Drop it from X, or rename it."
                )
            return True
    return False


def _pair_column_with_target(data: FrameAdapter, name: str, target: Any) -> pd.DataFrame:
    """Return a frame of column ``name`` and ``target``, without the rows that lack either."""
    return pd.DataFrame(
        {"column": data.read_label_column(name).to_numpy(), "target": target}
    ).dropna()
