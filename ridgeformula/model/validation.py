"""Cross-validation of a fitted model: the validation curve and the held-out predictions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgeformula.arrays import DesignMatrix, FloatArray, ModelData
from ridgeformula.errors import check_flag
from ridgeformula.memory import check_memory
from ridgeformula.metrics.measures import MeanLoss, Measure
from ridgeformula.model.capabilities import Feature
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.split_config import SplitConfig
from ridgeformula.selection import curve as curves
from ridgeformula.selection.curve import ValidationCurve
from ridgeformula.selection.evaluators import (
    FoldAssignment,
    HoldoutEvaluator,
    KFoldEvaluator,
    LeaveOneOutEvaluator,
    WeightedResponse,
    collect_responses,
)
from ridgeformula.selection.selected_lambda import CURVE_RULES, CurvePoint, SelectedLambda
from ridgeformula.solvers.factory import create_solver
from ridgeformula.solvers.interface import Solver

MIN_ROWS_PER_FOLD = 3  # With fewer, the standard error is computed over rows, as in glmnet.


@dataclass(frozen=True)
class LambdaGrid:
    """The lambdas of a path. A user-supplied grid is never extended."""

    lambdas: FloatArray
    is_user_supplied: bool


@dataclass(frozen=True)
class ValidationResult:
    """A validation curve with its fold ``assignments``, which are None for leave-one-out.

    ``description`` names the method, and ``is_shuffled`` is true if it ignores the row order.
    """

    fitted_model: FittedModel
    measure: Measure
    curve: ValidationCurve
    assignments: list[FoldAssignment] | None
    foldid: Any
    description: str
    is_shuffled: bool

    def get_responses(self) -> WeightedResponse:
        """Return the responses and weights of the fitted rows."""
        return collect_responses(self.fitted_model.data_source.chunked_data.require_fixed_order())

    def select_by_rule(self, rule: str) -> SelectedLambda:
        if rule not in CURVE_RULES:
            return self.fitted_model.select_by_rule(rule)
        lambda_index = self.curve.best_index if rule == "lambda.min" else self.curve.one_se_index
        description = f"by {self.measure.title} in {self.description}"
        lambda_ = float(self.curve.lambdas[lambda_index])
        return SelectedLambda(
            lambda_, rule, description, self.is_shuffled, self.curve.get_boundary(lambda_index)
        )

    def attach_curve_point(self, selected_lambda: SelectedLambda) -> SelectedLambda:
        """Return ``selected_lambda`` with its point on the curve, if it is on the grid."""
        if selected_lambda.lambda_ not in self.curve.lambdas:
            return selected_lambda
        lambda_index = np.argmax(self.curve.lambdas == selected_lambda.lambda_)
        mean_score = float(self.curve.cvm[lambda_index])
        std_error = float(self.curve.cvsd[lambda_index])
        return replace(
            selected_lambda, curve_point=CurvePoint(self.measure.title, mean_score, std_error)
        )

    def predict_held_out(self, lambdas: FloatArray, common_scale: bool = False) -> FloatArray:
        """Return held-out η with shape (lambdas, repeats, outputs, rows); NaN for untested rows."""
        return self._predict_with_solver(
            self.fitted_model.solver, self.assignments, lambdas, common_scale
        )

    def compute_centered_held_out(self, lambdas: FloatArray) -> FloatArray:
        """Return ``predict_held_out``, relative to the model's ``risk_reference`` if it has one.

        The folds' fits are aligned at the mean row, which gets its η from the fit to all rows.
        """
        model_info = self.fitted_model.model_info
        if model_info.risk_reference is None:
            return self.predict_held_out(lambdas)
        slopes = self.fitted_model.compute_coefficients(lambdas)[..., 1:]
        eta_at_mean = slopes @ (self.fitted_model.standardization.mean - model_info.risk_reference)
        return self.predict_held_out(lambdas, common_scale=True) + eta_at_mean[:, None, :, None]

    def predict_baseline(self) -> FloatArray:
        """Return the null model's held-out η, with shape (repeats, outputs, rows)."""
        spec = replace(
            self.fitted_model.standardization.spec,
            penalty_factors=np.ones(1),
            pool_ids=None,
            bounds=None,
        )
        solver = create_solver(
            self.fitted_model.data_source.chunked_data.map_chunks(_drop_predictors), spec
        )
        assignments = None
        if self.assignments:
            assignments = [
                FoldAssignment(chunked_data.map_chunks(_drop_predictors), splits)
                for chunked_data, splits in self.assignments
            ]
        return np.asarray(
            self._predict_with_solver(solver, assignments, np.ones(1), common_scale=True)[0]
        )

    def _predict_with_solver(
        self,
        solver: Solver,
        assignments: list[FoldAssignment] | None,
        lambdas: FloatArray,
        common_scale: bool,
    ) -> FloatArray:
        model_info = self.fitted_model.model_info
        prediction_count = (
            len(lambdas)
            * model_info.nobs
            * len(model_info.output_labels)
            * (len(assignments) if assignments else 1)
        )
        check_memory(
            6 * prediction_count,
            f"Holding {prediction_count:,} held-out predictions",
            "Use fewer lambdas.",
        )
        evaluator = (
            KFoldEvaluator(solver, require_fixed_order(assignments))
            if assignments
            else LeaveOneOutEvaluator(solver)
        )
        return np.array([evaluator.predict_held_out(lambda_, common_scale) for lambda_ in lambdas])


def cross_validate_kfold(
    fitted_model: FittedModel,
    grid: LambdaGrid,
    split_config: SplitConfig,
    measure: Measure,
    extend: bool,
) -> ValidationResult:
    for feature in split_config.required_features:
        fitted_model.check_supported(feature)
    split_config.check_row_count(fitted_model.model_info.nobs)
    assignments, foldid, is_stratified = fitted_model.data_source.assign_folds(split_config)
    fold_count = len(assignments[0].splits)
    scores_each_row = (
        split_config.has_independent_rows
        and fitted_model.model_info.nobs < MIN_ROWS_PER_FOLD * fold_count
    )
    if scores_each_row or not isinstance(
        measure, MeanLoss
    ):  # Responses and η come from separate passes.
        assignments = require_fixed_order(assignments)
    curve = _build_validation_curve(
        fitted_model,
        grid,
        KFoldEvaluator(fitted_model.solver, assignments, scores_each_row),
        measure,
        extend,
    )
    description = split_config.describe_method(fold_count, is_stratified)
    return ValidationResult(
        fitted_model, measure, curve, assignments, foldid, description, split_config.is_shuffled
    )


def cross_validate_loo(
    fitted_model: FittedModel, grid: LambdaGrid, measure: Measure, extend: bool
) -> ValidationResult:
    fitted_model.check_supported(Feature.LOO)
    curve = _build_validation_curve(
        fitted_model, grid, LeaveOneOutEvaluator(fitted_model.solver), measure, extend
    )
    description = "leave-one-out validation"
    if not fitted_model.model_info.family.is_least_squares:
        description = f"approximate {description}"
    foldid = np.arange(1, len(fitted_model.require_memory_source().model_data) + 1)
    return ValidationResult(
        fitted_model, measure, curve, None, foldid, description, is_shuffled=True
    )


def require_fixed_order(assignments: list[FoldAssignment]) -> list[FoldAssignment]:
    """Return ``assignments`` with row-order checks, for callers that align passes by position."""
    return [
        FoldAssignment(chunked_data.require_fixed_order(), splits)
        for chunked_data, splits in assignments
    ]


def _build_validation_curve(
    fitted_model: FittedModel,
    grid: LambdaGrid,
    evaluator: HoldoutEvaluator,
    measure: Measure,
    extend: bool,
) -> ValidationCurve:
    check_flag("extend", extend)
    compute_curve = partial(curves.compute_validation_curve, evaluator, measure)
    curve = compute_curve(grid.lambdas)
    curves.check_curve_finite(curve, measure)
    if grid.is_user_supplied:
        curves.warn_if_best_at_boundary(curve)
    elif extend and len(grid.lambdas) > 1:
        negligible_lambda = (
            fitted_model.solver.negligible_penalty / fitted_model.standardization.get_penalty_unit()
        )
        curve = curves.extend_curve(curve, compute_curve, negligible_lambda)
    return curve


def _drop_predictors(model_data: ModelData) -> ModelData:
    """Replace the design matrix with one column of zeros, whose slope is 0."""
    return replace(model_data, x=DesignMatrix.from_dense(np.zeros((len(model_data), 1))))
