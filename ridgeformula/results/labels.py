"""Converts arrays to Series and frames, labeled by term, output and lambda."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import check_flag
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.selection.selected_lambda import LambdaSelection


def label_by_lambda(
    model_info: ModelInfo, values: Any, index: pd.Index[Any], selection: LambdaSelection
) -> Any:
    """Return (lambdas, outputs, rows) as a Series, or a frame by output and then by lambda."""
    if selection.is_scalar:
        return label_by_output(model_info, values[0], index, selection.get_single_lambda().label)
    lambdas = pd.Index(selection.labels, name="lambda")
    if len(values[0]) == 1:
        return pd.DataFrame(values[:, 0].T, index, lambdas, copy=False)
    names = [model_info.family.output_name, "lambda"]
    columns = pd.MultiIndex.from_product([model_info.output_labels, lambdas], names=names)
    return pd.DataFrame(values.swapaxes(0, 1).reshape(len(columns), -1).T, index, columns)


def label_by_output(model_info: ModelInfo, values: Any, index: pd.Index[Any], name: Any) -> Any:
    """Return (outputs, rows) as a Series, or as a frame with a column for each output."""
    if len(values) == 1:
        return pd.Series(values[0], index, name=name, copy=False)
    return pd.DataFrame(values.T, index, pd.Index(model_info.output_labels, name=name))


def label_by_column(
    model_info: ModelInfo, values: FloatArray, index: pd.Index[Any], names: list[str]
) -> pd.DataFrame:
    """Return (names, outputs, rows) as a frame, with an outer level for several outputs."""
    has_several_outputs = len(model_info.output_labels) > 1
    columns = (
        pd.MultiIndex.from_product([model_info.output_labels, names])
        if has_several_outputs
        else pd.Index(names)
    )
    return pd.DataFrame(values.swapaxes(0, 1).reshape(len(columns), -1).T, index, columns)


def label_coefficients(
    model_info: ModelInfo,
    values: FloatArray,
    selection: LambdaSelection,
    standardized: bool = False,
) -> Any:
    """Return a labeled copy of an array that has the coefficients' shape."""
    check_flag("standardized", standardized)
    values = model_info.standardize_coefficients(values) if standardized else values.copy()
    return label_by_lambda(
        model_info,
        model_info.drop_absent_intercept(values),
        model_info.coefficient_names,
        selection,
    )


def build_coefficient_index(model_info: ModelInfo) -> pd.Index[Any]:
    """Return a label for each coefficient of each output."""
    if len(model_info.output_labels) == 1:
        return model_info.coefficient_names
    levels: list[Any] = [model_info.output_labels, model_info.coefficient_names]
    return pd.MultiIndex.from_product(levels, names=[model_info.family.output_name, "term"])


def build_coefficient_keys(model_info: ModelInfo, repeat_count: int = 1) -> dict[str, Any]:
    """Return the key columns of a long table with ``repeat_count`` rows for each coefficient."""
    output_indices, term_indices, _ = np.indices(
        (len(model_info.output_labels), len(model_info.coefficient_names), repeat_count)
    )
    keys = {"term": model_info.coefficient_names[term_indices.ravel()]}
    if len(model_info.output_labels) == 1:
        return keys
    return {
        model_info.family.output_name: pd.Index(model_info.output_labels)[output_indices.ravel()]
    } | keys


def as_read_only(values: FloatArray) -> FloatArray:
    """Return a read-only view, for a public attribute that later results depend on."""
    view = values.view()
    view.flags.writeable = False
    return view
