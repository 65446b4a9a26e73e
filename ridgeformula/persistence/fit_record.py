"""Serialization of a fit as the record that docs/saving.md describes. Loading runs no code.

Every key is a string literal in a serializer and in a deserializer, so that renaming a field cannot
change the file format.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ridgeformula.errors import RidgeError, check_context
from ridgeformula.families.cox.baseline_hazard import BaselineHazard
from ridgeformula.inference.estimate import SavedEstimate, SavedTermData
from ridgeformula.inference.term_statistics import TermStatistics
from ridgeformula.persistence import json_envelope
from ridgeformula.persistence.design_record import serialize_design
from ridgeformula.persistence.grid_record import (
    deserialize_reference_grid,
    serialize_reference_grid,
)
from ridgeformula.persistence.inference_record import (
    deserialize_inference,
    deserialize_unpenalized_fit,
    serialize_inference,
    serialize_unpenalized_fit,
)
from ridgeformula.persistence.json_envelope import JsonRecord
from ridgeformula.persistence.migrations import migrate_record
from ridgeformula.persistence.model_record import (
    deserialize_model_info,
    deserialize_small_cells,
    serialize_model_info,
    serialize_small_cells,
)
from ridgeformula.persistence.small_cells import SmallCells
from ridgeformula.selection.selected_lambda import CurvePoint, SelectedLambda


def serialize_fit(estimate: SavedEstimate, small_cells: SmallCells) -> str:
    model_info = estimate.model_info
    return json_envelope.encode_envelope(
        {
            "formula": model_info.schema.formula.text,
            "family": model_info.family.to_record(),
            "columns": model_info.schema.column_names,
            "coefficients": estimate.coefficients.tolist(),
            "lambda": _serialize_selected_lambda(estimate.selected_lambda),
            "deviance": estimate.deviance,
            "model": serialize_model_info(model_info),
            "design": serialize_design(model_info.schema),
            **serialize_inference(estimate.saved_inference),
            "unpenalized": serialize_unpenalized_fit(estimate.saved_unpenalized),
            "terms": estimate.saved_terms and _serialize_term_data(estimate.saved_terms),
            "hazard": estimate.saved_hazard and _serialize_hazard(estimate.saved_hazard),
            "small_cells": serialize_small_cells(small_cells),
        }
    )


def deserialize_fit(
    content: bytes, file_name: str, context: Mapping[str, Any]
) -> tuple[SavedEstimate, SmallCells]:
    check_context(context)
    try:
        version, fit_record = json_envelope.decode_envelope(content, file_name)
        fit_record = migrate_record(version, fit_record, context)
        estimate = _deserialize_estimate(fit_record, context)
        return estimate, deserialize_small_cells(fit_record["small_cells"])
    except RidgeError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise RidgeError(f"{file_name} is damaged: {error!r:.200}.") from error


def _deserialize_estimate(fit_record: JsonRecord, context: Mapping[str, Any]) -> SavedEstimate:
    model_info = deserialize_model_info(fit_record, context)
    selected_lambda = _deserialize_selected_lambda(fit_record["lambda"])
    inference = deserialize_inference(fit_record)
    coefficients = np.array(fit_record["coefficients"], dtype=float)
    expected_shape = (len(model_info.output_labels), 1 + len(model_info.schema.column_names))
    if (
        model_info.schema.column_names != fit_record["columns"]
        or coefficients.shape != expected_shape
    ):
        raise ValueError("the formula does not give the saved columns")

    return SavedEstimate(
        model_info=model_info,
        selected_lambda=selected_lambda,
        coefficients=coefficients,
        deviance=fit_record["deviance"],
        saved_inference=inference,
        saved_unpenalized=deserialize_unpenalized_fit(fit_record["unpenalized"]),
        saved_terms=_deserialize_term_data(fit_record["terms"]) if fit_record["terms"] else None,
        saved_hazard=_deserialize_hazard(fit_record["hazard"]) if fit_record["hazard"] else None,
    )


def _serialize_selected_lambda(selected_lambda: SelectedLambda) -> JsonRecord:
    curve_point = selected_lambda.curve_point
    return {
        "value": selected_lambda.lambda_,
        "rule": selected_lambda.rule,
        "how": selected_lambda.description,
        "shuffled": selected_lambda.has_shuffled_folds,
        "end": selected_lambda.grid_boundary,
        "held_out": curve_point
        and {
            "title": curve_point.measure_title,
            "value": curve_point.cvm,
            "error": curve_point.cvsd,
        },
    }


def _deserialize_selected_lambda(record: JsonRecord) -> SelectedLambda:
    curve_point = record["held_out"]
    return SelectedLambda(
        lambda_=record["value"],
        rule=record["rule"],
        description=record["how"],
        has_shuffled_folds=record["shuffled"],
        grid_boundary=record["end"],
        curve_point=curve_point
        and CurvePoint(curve_point["title"], curve_point["value"], curve_point["error"]),
    )


def _serialize_hazard(hazard: BaselineHazard) -> JsonRecord:
    return {
        "times": hazard.event_times,
        "log_hazards": hazard.log_cumulative_hazards,
        "last_seen": hazard.follow_up_end,
        "tolerances": hazard.tolerances,
    }


def _deserialize_hazard(record: JsonRecord) -> BaselineHazard:
    return BaselineHazard(
        record["times"], record["log_hazards"], record["last_seen"], record["tolerances"]
    )


def _serialize_term_data(term_data: SavedTermData) -> JsonRecord:
    return {
        "importance": term_data.statistics.importance,
        "centres": term_data.statistics.centers,
        "typical": serialize_reference_grid(term_data.reference_grid),
        "baseline": term_data.baseline_intercepts,
    }


def _deserialize_term_data(record: JsonRecord) -> SavedTermData:
    return SavedTermData(
        statistics=TermStatistics(record["importance"], record["centres"]),
        reference_grid=deserialize_reference_grid(record["typical"]),
        baseline_intercepts=record["baseline"],
    )
