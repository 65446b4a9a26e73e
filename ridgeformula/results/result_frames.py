"""Builds the labeled frames of predictions, scores and effects."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.inference import survival
from ridgeformula.inference.assessment import HeldOutPredictions
from ridgeformula.inference.effects import PartialEffect
from ridgeformula.inference.estimate import Estimate
from ridgeformula.inference.intervals import IntervalCalculator
from ridgeformula.inference.term_statistics import compute_term_contributions
from ridgeformula.model import prediction
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.model.prediction import PredictionData
from ridgeformula.results import labels
from ridgeformula.selection.selected_lambda import LambdaSelection

INTERVAL_COLUMNS = ["fit", "lwr", "upr"]  # These are the names in R's predict().


def make_prediction_function(
    model_info: ModelInfo, coefficients: FloatArray, selection: LambdaSelection, type: str
) -> Callable[[PredictionData], Any]:
    """Return a picklable function from rows to their labeled predictions."""
    if type == "response":
        coefficients = model_info.center_coefficients(coefficients)
    return functools.partial(_build_prediction_frame, model_info, coefficients, selection, type)


def _build_prediction_frame(
    model_info: ModelInfo,
    coefficients: FloatArray,
    selection: LambdaSelection,
    type: str,
    prediction_data: PredictionData,
) -> Any:
    values = prediction_data.pad_incomplete_rows(
        prediction.compute_predictions(model_info, coefficients, type, prediction_data)
    )
    return label_predictions(model_info, values, prediction_data.index, selection, type)


def label_predictions(
    model_info: ModelInfo,
    values: FloatArray,
    index: pd.Index[Any],
    selection: LambdaSelection,
    type: str,
) -> Any:
    """Return predictions as a Series or frame, with class indices replaced by labels."""
    if type != "class":
        return labels.label_by_lambda(model_info, values, index, selection)
    classes = pd.Index(model_info.schema.response.classes)
    class_indices = np.nan_to_num(values, nan=len(classes)).astype(int)
    if np.isnan(values).any():
        classes = pd.Index([*classes, np.nan], dtype=object)
    return labels.label_by_lambda(model_info, classes.to_numpy()[class_indices], index, selection)


def compute_labeled_scores(
    model_info: ModelInfo,
    coefficients: FloatArray,
    selection: LambdaSelection,
    newdata: Any,
    measure: str | None,
    unseen: str,
) -> Any:
    values = prediction.score_new_data(model_info, coefficients, newdata, measure, unseen)
    if selection.is_scalar:
        return float(values[0])
    return pd.Series(values, pd.Index(selection.labels, name="lambda"))


def build_assessment_frame(model_info: ModelInfo, predictions: HeldOutPredictions) -> pd.DataFrame:
    """Return a frame with a row for each metric, and for each response, if there are several."""
    scores = predictions.metric_scores
    index: pd.Index[Any] = pd.Index([score.metric.name for score in scores], name="measure")
    if response_labels := [
        model_info.output_labels[score.output_index]
        for score in scores
        if score.output_index is not None
    ]:
        index = pd.MultiIndex.from_arrays([response_labels, index], names=["response", "measure"])
    values = [(score.model_score, score.baseline_score) for score in scores]
    return pd.DataFrame(values, index, ["model", "baseline"])


def build_design_frame(names: list[str], prediction_data: PredictionData) -> pd.DataFrame:
    return pd.DataFrame(
        prediction.build_dense_design(prediction_data), prediction_data.index, names, copy=True
    )


def build_interval_frame(
    calculator: IntervalCalculator, prediction_data: PredictionData
) -> pd.DataFrame:
    values = prediction_data.pad_incomplete_rows(
        calculator.center_risks().compute_intervals(prediction_data)
    )
    return labels.label_by_column(
        calculator.model_info, values, prediction_data.index, INTERVAL_COLUMNS
    )


def make_survival_function(
    estimate: Estimate, times: Any
) -> Callable[[PredictionData], pd.DataFrame]:
    """Return a function from rows to their survival probabilities at ``times``."""
    baseline_hazard = estimate.baseline_hazard
    columns, time_values = survival.parse_times(times, baseline_hazard)
    compute_probabilities = functools.partial(
        survival.compute_survival_probabilities,
        estimate.model_info,
        estimate.coefficients,
        baseline_hazard,
        time_values,
    )
    return functools.partial(_build_survival_frame, compute_probabilities, columns)


def _build_survival_frame(
    compute_probabilities: Callable[[PredictionData], FloatArray],
    columns: pd.Index[Any],
    prediction_data: PredictionData,
) -> pd.DataFrame:
    return pd.DataFrame(
        prediction_data.pad_incomplete_rows(compute_probabilities(prediction_data)).T,
        prediction_data.index,
        columns,
    )


def make_terms_function(estimate: Estimate) -> Callable[[PredictionData], pd.DataFrame]:
    """Return a function from rows to each term's centered contribution to η."""
    centers = estimate.term_statistics.centers
    return functools.partial(
        _build_terms_frame, estimate.model_info, estimate.coefficients, centers
    )


def _build_terms_frame(
    model_info: ModelInfo,
    coefficients: FloatArray,
    centers: FloatArray,
    prediction_data: PredictionData,
) -> pd.DataFrame:
    values = prediction_data.pad_incomplete_rows(
        compute_term_contributions(model_info.terms, coefficients[:, 1:], prediction_data.x)
        - centers[..., None]
    )
    frame = labels.label_by_column(
        model_info, values, prediction_data.index, [term.label for term in model_info.terms]
    )
    constants = (coefficients[:, 0] + centers.sum(axis=0)).tolist()
    frame.attrs["constant"] = constants[0] if len(constants) == 1 else constants
    return frame


def build_effect_frame(model_info: ModelInfo, effect: PartialEffect) -> pd.DataFrame:
    """Return an effect in long form, since the grid's columns do not belong to one output."""
    output_indices, row_indices = np.indices(effect.predictions.shape[1:]).reshape(2, -1)
    added_columns = dict(
        zip(INTERVAL_COLUMNS, effect.predictions.reshape(len(effect.predictions), -1), strict=False)
    )
    if len(model_info.output_labels) > 1:
        added_columns = {
            model_info.family.output_name: pd.Index(model_info.output_labels)[output_indices]
        } | added_columns
    added_columns = {
        f".{name}" if name in effect.grid else name: values
        for name, values in added_columns.items()
    }
    frame = pd.concat(
        [effect.grid.iloc[row_indices].reset_index(drop=True), pd.DataFrame(added_columns)], axis=1
    )
    frame.attrs["held_at"] = effect.reference_values
    return frame
