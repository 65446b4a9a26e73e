"""Migration of records of formats 1 and 2 to format 3, the only one that the deserializers read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ridgeformula.formula.formulaic_adapter import POLY_RECURRENCE_MAX_LEVELS
from ridgeformula.formula.parser import TOKEN_PATTERN, parse_formula
from ridgeformula.formula.values import FLOAT64_EXACT_INTEGER_LIMIT
from ridgeformula.inference.unpenalized import UnpenalizedFit
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.persistence.inference_record import (
    deserialize_inference,
    serialize_unpenalized_fit,
)
from ridgeformula.persistence.json_envelope import FORMAT_VERSION, JsonRecord
from ridgeformula.persistence.model_record import deserialize_model_info, serialize_small_cells
from ridgeformula.persistence.small_cells import infer_small_cells


def migrate_record(version: int, record: JsonRecord, context: Mapping[str, Any]) -> JsonRecord:
    """Return the format 3 equivalent of ``record``, which has the format ``version``.

    ``context`` supplies the caller's own objects, which are needed to rebuild the design.
    """
    if version == FORMAT_VERSION:
        return record
    record = _add_missing_keys(record)
    if version == 1:
        record["formula"] = _convert_long_integers_to_floats(record["formula"])
        record["design"] = _migrate_version_1_design(record["design"], record["formula"])
    model_info = deserialize_model_info(record, context)
    if version == 1:
        unpenalized_fit = _derive_unpenalized_fit(record, model_info)
        record["unpenalized"] = serialize_unpenalized_fit(unpenalized_fit)
    singleton_mask = record["terms"] and record["terms"]["lone"]
    record["small_cells"] = serialize_small_cells(infer_small_cells(model_info, singleton_mask))
    return record


def _add_missing_keys(record: JsonRecord) -> JsonRecord:
    """Return a copy of ``record`` with a neutral value for each key that a later format added."""
    record = {"terms": None, "hazard": None} | _add_inference_keys(record)
    record["model"] = dict.fromkeys(["limits", "events", "risk_reference"]) | record["model"]
    record["lambda"] = dict.fromkeys(["end", "held_out"]) | record["lambda"]
    if "unpenalized" in record:
        record["unpenalized"] = _add_inference_keys(record["unpenalized"])
    if hazard := record["hazard"]:
        tolerances = [np.zeros_like(event_times) for event_times in hazard["times"]]
        record["hazard"] = hazard | {"tolerances": tolerances}
    return record


def _add_inference_keys(parent_record: JsonRecord) -> JsonRecord:
    inference, covariance = parent_record["inference"], parent_record["covariance"]
    return parent_record | {
        "inference": inference and {"refusal": None} | inference,
        "covariance": covariance and {"prior": None} | covariance,
    }


def _convert_long_integers_to_floats(formula: str) -> str:
    """Rewrite ``formula`` as format 1 parsed it: every number a float, also in column names."""

    def convert_token(token: re.Match[str]) -> str:
        digits = token[0].rstrip("L")
        is_long_integer = (
            token.lastgroup == "number"
            and digits.isdigit()
            and int(digits) >= FLOAT64_EXACT_INTEGER_LIMIT
        )
        return f"{digits}.0" if is_long_integer else token[0]

    return TOKEN_PATTERN.sub(convert_token, formula)


def _migrate_version_1_design(design_record: JsonRecord, formula: str) -> JsonRecord:
    """Return the format 3 design record that produces the same columns."""
    date_states = [
        [node.text, {"numbered": True}]
        for formula_side in parse_formula(formula)
        for node in formula_side.iter_nodes()
        if node.is_call("as.Date")
    ]
    variables = []
    for variable_text, variable in design_record["variables"]:
        contrast = None
        has_polynomials = variable["kind"] == "ordered" and design_record["coding"] == "treatment"
        if has_polynomials and len(variable["levels"]) > POLY_RECURRENCE_MAX_LEVELS:
            contrast = {"name": "poly by recurrence", "base": None, "size": None}
        variables.append([variable_text, variable | {"contrast": contrast}])
    return design_record | {
        "variables": variables,
        "states": [*design_record["states"], *date_states],
        "dummies": [],
        "missing": "drop",
        "means": None,
        "dropped_by": [],
        "filled": [],
    }


def _derive_unpenalized_fit(record: JsonRecord, model_info: ModelInfo) -> UnpenalizedFit:
    """Return the unpenalised fit of a format 1 record, which has one only if its lambda is 0."""
    inference = deserialize_inference(record)
    if record["lambda"]["value"] == 0 and inference:
        coefficients = np.array(record["coefficients"], dtype=float)
        return UnpenalizedFit.from_inference(coefficients, inference)
    return UnpenalizedFit.from_unavailable_reason(
        model_info, "a file of format version 1 has no unpenalised fit"
    )
