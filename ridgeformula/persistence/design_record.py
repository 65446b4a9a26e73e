"""Serialization of a ``DesignSchema`` as the "design" record of a saved fit.

Every key is a string literal, so that renaming a field cannot change the file format.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ridgeformula.design.constants import (
    SCALAR_TYPES,
    decode_constant,
    decode_state,
    encode_constant,
    encode_state,
)
from ridgeformula.design.imputation import ImputationMeans
from ridgeformula.design.layout import DesignLayout
from ridgeformula.design.response import ResponseSpec
from ridgeformula.design.schema import DesignSchema
from ridgeformula.design.scope import UserScope
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, RidgeWarning, format_values
from ridgeformula.formula.contrasts import Contrast
from ridgeformula.formula.terms import expand_formula
from ridgeformula.persistence.json_envelope import JsonRecord


def serialize_design(schema: DesignSchema) -> JsonRecord:
    """Serialize ``schema``, except for the formula's text and the caller's own objects."""
    constants = {
        name: constant
        for name, constant in schema.scope.constants.items()
        if _is_json_serializable(constant)
    }
    return {
        "dot": schema.formula.dot_columns,
        "plain": schema.passthrough_names,
        "dummies": schema.layout.logical_columns,
        "coding": schema.coding,
        "response": _serialize_response(schema.response),
        "variables": [
            [variable_text, _serialize_variable(variable)]
            for variable_text, variable in schema.variables.items()
        ],
        "states": [
            (call_text, encode_state(call_text, state))
            for call_text, state in schema.transform_states.items()
        ],
        "constants": [(name, encode_constant(constant)) for name, constant in constants.items()],
        "context_functions": [*schema.scope.functions],
        "context_constants": [name for name in schema.scope.constants if name not in constants],
        "missing": schema.missing_policy,
        "means": _serialize_imputation_means(schema.imputation_means)
        if schema.imputation_means
        else None,
        "dropped_by": [*schema.dropped_by_column.items()],
        "filled": [*schema.imputed_by_column.items()],
    }


def deserialize_design(
    record: JsonRecord, formula: str, context: Mapping[str, Any]
) -> DesignSchema:
    """Return the schema in ``record``. ``context`` supplies the caller's own objects."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RidgeWarning)  # They were emitted during fitting.
        expanded_formula = expand_formula(formula, record["dot"], set(record["plain"]))
    scope = _deserialize_scope(record, context)
    variables = {
        variable_text: _deserialize_variable(variable)
        for variable_text, variable in record["variables"]
    }
    return DesignSchema(
        formula=expanded_formula,
        scope=scope,
        transform_states={call_text: decode_state(state) for call_text, state in record["states"]},
        response=_deserialize_response(record["response"]),
        layout=DesignLayout.from_formula(
            expanded_formula, record["plain"], record["dummies"], variables, record["coding"], scope
        ),
        missing_policy=record["missing"],
        imputation_means=_deserialize_imputation_means(record["means"])
        if record["means"]
        else None,
        dropped_by_column=dict(record["dropped_by"]),
        imputed_by_column=dict(record["filled"]),
    )


def _is_json_serializable(constant: Any) -> bool:
    elements = constant if isinstance(constant, list) else [constant]
    return all(isinstance(element, SCALAR_TYPES) for element in elements)


def _deserialize_scope(record: JsonRecord, context: Mapping[str, Any]) -> UserScope:
    function_names = record["context_functions"]
    constant_names = record["context_constants"]
    if missing_names := [name for name in function_names + constant_names if name not in context]:
        raise RidgeError(
            f"The formula uses your own {format_values(missing_names)}, which a file cannot "
            "hold. Pass "
            f"context={{{missing_names[0]!r}: {missing_names[0]}}} to load()."
        )
    return UserScope(
        functions={name: context[name] for name in function_names},
        constants={name: decode_constant(constant) for name, constant in record["constants"]}
        | {name: context[name] for name in constant_names},
    )


def _serialize_response(response: ResponseSpec) -> JsonRecord:
    return {
        "text": response.text,
        "form": response.encoding,
        "outputs": response.output_names,
        "classes": response.classes,
    }


def _deserialize_response(record: JsonRecord) -> ResponseSpec:
    return ResponseSpec(
        text=record["text"],
        encoding=record["form"],
        output_names=record["outputs"],
        classes=record["classes"],
    )


def _serialize_variable(variable: VariableInfo) -> JsonRecord:
    return {
        "kind": variable.kind,
        "levels": variable.levels if variable.is_factor else variable.suffixes,
        "rows": variable.level_counts,
        "weights": variable.level_weights,
        "contrast": _serialize_contrast(variable.requested_contrast)
        if variable.requested_contrast
        else None,
    }


def _deserialize_variable(record: JsonRecord) -> VariableInfo:
    if record["kind"] == "numeric":
        return VariableInfo("numeric", suffixes=record["levels"])
    return VariableInfo(
        kind=record["kind"],
        levels=record["levels"],
        level_counts=record["rows"],
        level_weights=record["weights"],
        requested_contrast=_deserialize_contrast(record["contrast"])
        if record["contrast"]
        else None,
    )


def _serialize_contrast(contrast: Contrast) -> JsonRecord:
    return {"name": contrast.name, "base": contrast.base, "size": contrast.level_count}


def _deserialize_contrast(record: JsonRecord) -> Contrast:
    return Contrast(name=record["name"], base=record["base"], level_count=record["size"])


def _serialize_imputation_means(imputation_means: ImputationMeans) -> JsonRecord:
    return {
        "plain": imputation_means.passthrough.tolist(),
        "variables": [
            [variable_text, column_means.tolist()]
            for variable_text, column_means in imputation_means.by_variable.items()
        ],
    }


def _deserialize_imputation_means(record: JsonRecord) -> ImputationMeans:
    means_by_variable = {
        variable_text: np.array(column_means, dtype=float)
        for variable_text, column_means in record["variables"]
    }
    return ImputationMeans(
        passthrough=np.array(record["plain"], dtype=float), by_variable=means_by_variable
    )
