"""Partial effects: predictions along one variable, with the others at reference values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import BoolArray, DesignMatrix, FloatArray, compute_linear_predictor
from ridgeformula.design.schema import DesignSchema
from ridgeformula.errors import RidgeError, check_choice
from ridgeformula.formula.values import as_matrix, flag_matching_rows
from ridgeformula.inference.estimate import Estimate
from ridgeformula.inference.intervals import IntervalCalculator
from ridgeformula.inference.reference_grid import ReferenceGrid, create_evaluator
from ridgeformula.inference.wald import DEFAULT_ALPHA
from ridgeformula.model import prediction
from ridgeformula.parallel import make_chunk_slices

MAX_CHUNK_CELLS = 2**20
MAX_DEFAULT_EFFECT_CURVES = 4  # A default plot with more curves is unreadable.


@dataclass(frozen=True)
class PartialEffect:
    """Predictions at each row of ``grid``, whose columns are the variable and then any ``by``.

    ``predictions`` has shape (1, outputs, rows), or (3, outputs, rows) with credible limits.
    """

    grid: pd.DataFrame
    predictions: FloatArray
    reference_values: dict[str, Any]

    @classmethod
    def from_estimate(
        cls,
        estimate: Estimate,
        variable: str,
        by: str | None,
        interval: str | None,
        reference_grid: ReferenceGrid | None = None,
    ) -> PartialEffect:
        """Compute the effect on ``reference_grid``, which defaults to that of ``estimate``."""
        reference_grid = reference_grid or estimate.reference_grid
        model_info = estimate.model_info
        grid_axes = {variable: reference_grid.get_column_values("variable", variable).build_grid()}
        if by is not None:
            if by == variable:
                raise RidgeError(f"by must be another variable than {variable!r}.")
            grid_axes = {by: reference_grid.get_column_values("by", by).build_by_grid()} | grid_axes
        grid_indices = np.indices([len(axis) for axis in grid_axes.values()]).reshape(
            len(grid_axes), -1
        )
        columns = {
            name: grid_axes[name].take(i) for name, i in zip(grid_axes, grid_indices, strict=True)
        }
        grid = pd.DataFrame(dict(reversed(columns.items())))  # The variable's column is first.
        grid = _drop_infinite_rows(model_info.schema, reference_grid, grid)

        interval_calculator = None
        if interval is not None:
            check_choice("interval", interval, ("credible",))
            scale = "response" if model_info.family.has_intercept else "link"
            interval_calculator = IntervalCalculator.from_estimate(
                estimate, "credible", None, DEFAULT_ALPHA, scale
            )
        # A grid value may be an unseen level of a factor that the formula derives from it.
        prediction_data = prediction.PredictionData.from_new_data(
            model_info, reference_grid.build_frame(grid), unseen="nan"
        )
        if not model_info.family.has_intercept:
            predictions = _predict_ratios(
                estimate, reference_grid, prediction_data, interval_calculator
            )
        elif interval_calculator:
            predictions = interval_calculator.compute_intervals(prediction_data)
        else:
            predictions = prediction.compute_predictions(
                model_info, estimate.coefficients[None], "response", prediction_data
            )
        reference_values = {
            name: value
            for name, value in reference_grid.reference_values.items()
            if name not in grid_axes
        }
        return cls(
            grid[prediction_data.complete_mask].reset_index(drop=True),
            predictions,
            reference_values,
        )


def _drop_infinite_rows(
    schema: DesignSchema, reference_grid: ReferenceGrid, grid: pd.DataFrame
) -> pd.DataFrame:
    """Remove the grid points at a pole of the formula, such as 0 for ``I(1 / x)``."""
    nodes = [
        node for node in schema.layout.variable_nodes if not schema.variables[node.text].is_factor
    ]
    nodes = [node for node in nodes if node.args and {*node.collect_names()} & {*grid.columns}]
    if not nodes:
        return grid
    evaluator = create_evaluator(schema, reference_grid.build_frame(grid))
    is_infinite = [
        flag_matching_rows(np.isinf, as_matrix(evaluator.evaluate_variable(node))) for node in nodes
    ]
    is_finite: BoolArray = ~np.any(is_infinite, axis=0)
    return grid[is_finite].reset_index(drop=True)


def _predict_ratios(
    estimate: Estimate,
    reference_grid: ReferenceGrid,
    prediction_data: prediction.PredictionData,
    interval_calculator: IntervalCalculator | None,
) -> FloatArray:
    """Predict ratios to the reference row, for a model that identifies only differences in η."""
    frame = reference_grid.build_frame(pd.DataFrame(index=pd.RangeIndex(1)))
    reference_row = prediction.PredictionData.from_new_data(
        estimate.model_info, frame, unseen="average"
    )
    if not reference_row.complete_mask.all():
        raise RidgeError(
            "An effect is relative to the typical values, which the formula cannot use."
        )
    coefficients = estimate.coefficients[None]
    eta = compute_linear_predictor(prediction_data.x, prediction_data.offset, coefficients)
    eta -= compute_linear_predictor(reference_row.x, reference_row.offset, coefficients)
    if interval_calculator is None:
        return np.asarray(np.exp(eta))
    # The variance needs the differences between rows, which are dense, so it is chunked.
    margins = np.empty_like(eta[0])
    row_count, column_count = prediction_data.x.shape
    for row_slice in make_chunk_slices(row_count, max(MAX_CHUNK_CELLS // column_count, 1)):
        x = DesignMatrix.from_dense(
            prediction_data.x.take_rows(row_slice).toarray() - reference_row.x.toarray()
        )
        center, _, conf_high = interval_calculator.compute_intervals(
            replace(prediction_data, x=x, offset=None, model_frame=None)
        )
        margins[:, row_slice] = conf_high - center
    return np.asarray(np.exp(np.concatenate([eta, eta - margins, eta + margins])))


def rank_variables(
    estimate: Estimate, max_count: int, reference_grid: ReferenceGrid | None = None
) -> list[str]:
    """Return up to ``max_count`` variables of the most important terms, in order.

    Only variables that vary in ``reference_grid`` are included. It defaults to the redacted grid.
    """
    has_variation = (reference_grid or estimate.reference_grid.redact_values()).has_variation
    ranked_names: list[str] = []
    for term_index in estimate.term_statistics.importance_order:
        if len(ranked_names) >= max_count:
            break
        source_columns = estimate.model_info.terms[term_index].source_columns
        ranked_names += [
            name
            for name in dict.fromkeys(source_columns)
            if name not in ranked_names and has_variation(name)
        ]
    return ranked_names[:max_count]


def find_interacting_variable(
    estimate: Estimate, reference_grid: ReferenceGrid, variable: str
) -> str | None:
    """Return the most important variable that interacts with ``variable`` and has few levels."""
    for term_index in estimate.term_statistics.importance_order:
        term = estimate.model_info.terms[term_index]
        if len(term.components) < 2 or variable not in term.source_columns:
            continue
        for candidate in term.source_columns:
            is_eligible = reference_grid.has_variation(candidate) and candidate != variable
            if (
                is_eligible
                and len(reference_grid.columns[candidate].build_by_grid())
                <= MAX_DEFAULT_EFFECT_CURVES
            ):
                return candidate
    return None
