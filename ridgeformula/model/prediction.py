"""Prediction and scoring of new data, in memory or by partition for a Dask frame."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import (
    BoolArray,
    DesignMatrix,
    FloatArray,
    IntArray,
    ModelData,
    compute_linear_predictor,
    select_evenly_spaced,
)
from ridgeformula.data.containers import detect_library
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.matrix_builder import build_design_matrix
from ridgeformula.design.model_frame import ModelFrame
from ridgeformula.design.schema import DesignSchema
from ridgeformula.errors import RidgeError, check_choice
from ridgeformula.families.classifier import predict_class_indices
from ridgeformula.formula.values import Factor, as_factor
from ridgeformula.memory import check_memory
from ridgeformula.metrics.measures import MeanLoss
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.parallel import limit_blas_threads

UNSEEN_POLICIES = ("raise", "average", "nan")
MAX_SUBSTITUTED_LEVELS = 400  # These estimate the between-level variance to about 7%.


@dataclass(frozen=True)
class PredictionData:
    """Rows to predict. ``index`` covers all rows, and the arrays only those in ``complete_mask``.

    ``model_frame`` holds the formula's variables, and is None for the fitted rows.
    """

    x: DesignMatrix
    offset: FloatArray | None
    weights: FloatArray | float
    complete_mask: BoolArray
    index: pd.Index[Any]
    model_frame: ModelFrame | None = None

    @classmethod
    def from_new_data(
        cls, model_info: ModelInfo, newdata: Any, unseen: str, weights: Any = None
    ) -> PredictionData:
        frame = FrameAdapter(newdata)
        model_frame = model_info.schema.evaluate_frame(frame, weights=weights)
        x = model_info.schema.build_matrix(model_frame, unseen)
        weights = (
            1.0
            if model_frame.weights is None
            else model_frame.select_complete_rows(model_frame.weights)
        )
        return cls(
            x,
            model_info.schema.compute_offset(model_frame),
            weights,
            model_frame.complete_mask,
            frame.index,
            model_frame,
        )

    @classmethod
    def from_model_data(cls, model_data: ModelData, index: pd.Index[Any]) -> PredictionData:
        return cls(
            model_data.x,
            model_data.offset,
            model_data.weights,
            np.ones(len(model_data), bool),
            index,
        )

    def pad_incomplete_rows(self, complete_values: FloatArray) -> FloatArray:
        """Expand the last axis from the complete rows to all rows, filling with NaN."""
        if self.x.shape[0] == len(self.index):
            return complete_values
        padded_values = np.full((*complete_values.shape[:-1], len(self.index)), np.nan)
        padded_values[..., self.complete_mask] = complete_values
        return padded_values

    def iter_unseen_levels(self, schema: DesignSchema) -> Iterator[UnseenLevelRows]:
        """Yield, for each factor with unseen levels, the rows that have such a level."""
        if self.model_frame is None:
            return
        for node in schema.layout.variable_nodes:
            variable = schema.variables[node.text]
            if not variable.is_factor:
                continue
            codes = variable.compute_codes(as_factor(self.model_frame.variable_values[node.text]))
            unseen_mask = (codes == len(variable.levels)) & self.complete_mask
            if unseen_mask.any():
                row_indices = np.flatnonzero(unseen_mask[self.complete_mask])
                offset = None if self.offset is None else self.offset[:, row_indices]
                yield UnseenLevelRows(
                    schema,
                    node.text,
                    replace(self.model_frame, complete_mask=unseen_mask),
                    row_indices,
                    offset,
                )


@dataclass(frozen=True)
class UnseenLevelRows:
    """The rows with an unseen level of one factor. ``row_indices`` index the complete rows."""

    schema: DesignSchema
    variable_name: str
    model_frame: ModelFrame
    row_indices: IntArray
    offset: FloatArray | None

    @property
    def known_level_count(self) -> int:
        return len(self.schema.variables[self.variable_name].levels)

    @property
    def substitute_codes(self) -> IntArray:
        """The known levels to substitute for the unseen one: all, or an evenly spaced subset."""
        return select_evenly_spaced(self.known_level_count, MAX_SUBSTITUTED_LEVELS)

    def iter_substituted_designs(self) -> Iterator[DesignMatrix]:
        """Yield the rows' design matrix with each level in ``substitute_codes``."""
        variable = self.schema.variables[self.variable_name]
        for code in self.substitute_codes:
            codes = np.zeros(len(self.model_frame.complete_mask), dtype=np.int8)
            level = Factor(codes, [variable.levels[code]], variable.kind)
            model_frame = replace(
                self.model_frame,
                variable_values=self.model_frame.variable_values | {self.variable_name: level},
            )
            yield build_design_matrix(self.schema.layout, model_frame, "average")


def apply_to_new_data(
    model_info: ModelInfo,
    func: Callable[[PredictionData], Any],
    newdata: Any,
    unseen: str,
    weights: Any = None,
) -> Any:
    """Apply ``func`` to ``newdata``. The Series or frame is lazy if ``newdata`` is a Dask frame."""
    check_choice("unseen", unseen, UNSEEN_POLICIES)
    if detect_library(newdata) != "dask":
        return apply_single_threaded(
            func, PredictionData.from_new_data(model_info, newdata, unseen, weights)
        )
    from ridgeformula.data.partitions import map_partitions  # Dask is optional.

    apply_to_partition = functools.partial(
        apply_to_new_data, model_info, func, unseen=unseen, weights=weights
    )
    return map_partitions(newdata, apply_to_partition)


def apply_single_threaded(
    func: Callable[[PredictionData], Any], prediction_data: PredictionData
) -> Any:
    """Call ``func`` with one BLAS thread, so that rounding is independent of the thread count."""
    with limit_blas_threads():
        return func(prediction_data)


def compute_predictions(
    model_info: ModelInfo, coefficients: FloatArray, type: str, prediction_data: PredictionData
) -> FloatArray:
    """Return the predictions for the complete rows, with shape (lambdas, outputs, rows)."""
    prediction_count = len(prediction_data.index) * coefficients[..., 0].size
    check_memory(
        2 * prediction_count,
        f"A table of {prediction_count:,} predictions",
        "Choose a lambda with s=.",
    )
    _check_prediction_type(model_info, type)
    eta = compute_linear_predictor(prediction_data.x, prediction_data.offset, coefficients)
    return _to_prediction_type(eta if type == "link" else model_info.family.compute_mean(eta), type)


def _check_prediction_type(model_info: ModelInfo, type: str) -> None:
    check_choice("type", type, ("response", "link", "class", "terms"))
    if type == "terms":
        raise RidgeError('type="terms" is only for predict() at one lambda.')
    if type == "class" and not model_info.family.is_classifier:
        raise RidgeError('type="class" needs the binomial or multinomial family.')


def _to_prediction_type(predictions: FloatArray, type: str) -> FloatArray:
    """Return ``predictions``, or for ``type="class"`` the index of the most probable class."""
    if type != "class":
        return predictions
    return np.where(
        np.isnan(predictions[..., :1, :]), np.nan, predict_class_indices(predictions)[..., None, :]
    )


def average_predictions(model_info: ModelInfo, eta: FloatArray, type: str) -> FloatArray:
    """Average predictions over the repeats. ``eta`` has shape (lambdas, repeats, outputs, rows)."""
    _check_prediction_type(model_info, type)
    predictions = (eta if type == "link" else model_info.family.compute_mean(eta)).mean(axis=1)
    return _to_prediction_type(predictions, type)


def build_dense_design(prediction_data: PredictionData) -> FloatArray:
    """Return the dense design matrix of all rows, with shape (rows, columns)."""
    row_count, column_count = len(prediction_data.index), prediction_data.x.shape[1]
    description = f"A dense design of {row_count:,} rows by {column_count:,} columns"
    check_memory(3 * row_count * column_count, description, "Pass a few rows as newdata.")
    return prediction_data.pad_incomplete_rows(prediction_data.x.toarray().T).T


def read_responses(model_info: ModelInfo, frame: FrameAdapter) -> tuple[FloatArray, BoolArray]:
    """Return the complete rows' responses, with shape (outputs, rows), and their mask."""
    model_frame = model_info.schema.evaluate_frame(frame, with_response=True)
    return model_info.schema.response.encode_rows(model_frame)[0], model_frame.complete_mask


def reduce_new_data(
    model_info: ModelInfo, summarize: Callable[[ModelData], Any], newdata: Any, unseen: str
) -> Any:
    """Sum ``summarize`` over the complete rows of ``newdata``, with response and weights."""
    check_choice("unseen", unseen, UNSEEN_POLICIES)

    def summarize_partition(partition: Any, partition_index: int = 0) -> Any:
        frame = FrameAdapter(partition)
        weights_column = (
            model_info.weights_column if model_info.weights_column in frame.column_names else None
        )
        model_frame = model_info.schema.evaluate_frame(
            frame, with_response=True, weights=weights_column
        )
        model_data = model_info.schema.build_model_data(model_frame, unseen)
        model_info.family.check_support(model_data.y, model_info.schema.response)
        return summarize(model_data)

    if detect_library(newdata) != "dask":
        return summarize_partition(newdata)
    from ridgeformula.data.partitions import reduce_partitions  # Dask is optional.

    return reduce_partitions(newdata, summarize_partition, operator.add)


def collect_for_risk_sets(model_info: ModelInfo, newdata: Any) -> Any:
    """Return ``newdata``, computed into memory if it is a Dask frame and the model is Cox.

    Tied times and unseen strata must be encoded consistently across partitions.
    """
    if model_info.family.has_risk_sets and detect_library(newdata) == "dask":
        return newdata.compute()
    return newdata


def score_new_data(
    model_info: ModelInfo,
    coefficients: FloatArray,
    newdata: Any,
    measure_name: str | None,
    unseen: str,
) -> FloatArray:
    """Return the measure ``measure_name`` of ``newdata`` at each lambda."""
    measure = model_info.get_measure(measure_name)
    if isinstance(measure, MeanLoss):
        accumulator = reduce_new_data(
            model_info,
            lambda model_data: measure.accumulate_path_losses(model_data, coefficients),
            newdata,
            unseen,
        )
        if not accumulator.total_weight:
            raise RidgeError(
                "No rows are left to score: each row of newdata has a missing value or zero weight."
            )
        return np.asarray(accumulator.mean_loss)
    if detect_library(newdata) == "dask":
        raise RidgeError(f'measure="{measure.name}" ranks all the rows, so they must be in memory.')

    def score_all_rows(model_data: ModelData) -> FloatArray:
        etas = (
            compute_linear_predictor(model_data.x, model_data.offset, lambda_coefficients[None])
            for lambda_coefficients in coefficients
        )
        return np.hstack(
            [measure.compute_checked_value(model_data.y, model_data.weights, eta) for eta in etas]
        )

    return np.asarray(reduce_new_data(model_info, score_all_rows, newdata, unseen))
