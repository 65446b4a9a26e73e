"""Serialization of a ``ModelInfo`` and of its small cells in a saved fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ridgeformula.families.registry import deserialize_family
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.persistence.design_record import deserialize_design
from ridgeformula.persistence.json_envelope import JsonRecord
from ridgeformula.persistence.small_cells import SmallCells
from ridgeformula.solvers.bounds import Bounds


def serialize_model_info(model_info: ModelInfo) -> JsonRecord:
    return {
        "convention": model_info.convention,
        "units": model_info.penalty_units,
        "standardize": model_info.standardize,
        "factors": model_info.penalty_factors,
        "limits": model_info.bounds
        and {"lower": model_info.bounds.lower, "upper": model_info.bounds.upper},
        "weighted": model_info.is_weighted,
        "weights_column": model_info.weights_column,
        "nobs": model_info.nobs,
        "n_dropped": model_info.n_dropped,
        "centre": model_info.column_centers,
        "sd": model_info.column_sds,
        "null_deviance": model_info.null_deviance,
        "dates": model_info.date_source,
        "events": model_info.event_count,
        "risk_reference": model_info.risk_reference,
    }


def deserialize_model_info(fit_record: JsonRecord, context: Mapping[str, Any]) -> ModelInfo:
    record = fit_record["model"]
    bounds_record = record["limits"]
    return ModelInfo(
        schema=deserialize_design(fit_record["design"], fit_record["formula"], context),
        family=deserialize_family(fit_record["family"]),
        convention=record["convention"],
        penalty_units=record["units"],
        standardize=record["standardize"],
        penalty_factors=record["factors"],
        bounds=bounds_record and Bounds(bounds_record["lower"], bounds_record["upper"]),
        is_weighted=record["weighted"],
        weights_column=record["weights_column"],
        nobs=record["nobs"],
        n_dropped=record["n_dropped"],
        column_centers=record["centre"],
        column_sds=record["sd"],
        null_deviance=record["null_deviance"],
        date_source=record["dates"],
        event_count=record["events"],
        risk_reference=record["risk_reference"],
    )


def serialize_small_cells(small_cells: SmallCells) -> JsonRecord:
    return {
        "count": small_cells.cell_count,
        "hidden": small_cells.is_hidden,
        "modes": small_cells.modes,
        "unsafe_reason": small_cells.unsafe_reason,
        "redacted": small_cells.is_redacted,
    }


def deserialize_small_cells(record: JsonRecord) -> SmallCells:
    return SmallCells(
        cell_count=record["count"],
        is_hidden=record["hidden"],
        modes=record["modes"],
        unsafe_reason=record["unsafe_reason"],
        is_redacted=record["redacted"],
    )
