"""Summaries of each variable in the training rows, which are additive over partitions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ridgeformula.data.missing_values import MissingValueCounts
from ridgeformula.data.splits import AdditiveT
from ridgeformula.design.comparisons import ComparisonSummary
from ridgeformula.design.evaluator import ExpressionEvaluator
from ridgeformula.design.imputation import WeightedColumnSums
from ridgeformula.design.model_frame import ModelFrame, build_model_frame
from ridgeformula.design.plan import DesignPlan
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError
from ridgeformula.formula.levels import Level
from ridgeformula.formula.values import (
    ColumnValue,
    Factor,
    as_factor,
    as_matrix,
    is_numeric_column,
    is_sparse,
)


@dataclass(frozen=True)
class VariableSummaries:
    """Summaries of the variables in a set of complete rows.

    ``classes`` are the levels of a factor response in all eligible rows. For imputation,
    ``weighted_sums`` has the sums of each numeric predictor, and ``passthrough_sums`` those of the
    passthrough columns.
    """

    missing_counts: MissingValueCounts
    variables: dict[str, VariableInfo]
    classes: frozenset[Level] = frozenset()
    weighted_sums: dict[str, WeightedColumnSums] = field(default_factory=dict)
    passthrough_sums: WeightedColumnSums | None = None
    comparisons: dict[str, ComparisonSummary] = field(default_factory=dict)

    def __add__(self, other: VariableSummaries) -> VariableSummaries:
        # A partition without complete rows may have unknown column types.
        primary_summaries, secondary_summaries = (
            (self, other) if self.missing_counts.complete_rows else (other, self)
        )
        variables = primary_summaries.variables
        if secondary_summaries.missing_counts.complete_rows:
            variables = {
                variable_text: variable + secondary_summaries.variables[variable_text]
                for variable_text, variable in variables.items()
            }
        passthrough_sums = primary_summaries.passthrough_sums
        if passthrough_sums and secondary_summaries.passthrough_sums:
            passthrough_sums += secondary_summaries.passthrough_sums
        return VariableSummaries(
            missing_counts=self.missing_counts + other.missing_counts,
            variables=variables,
            classes=self.classes | other.classes,
            weighted_sums=add_by_key(
                primary_summaries.weighted_sums, secondary_summaries.weighted_sums
            ),
            passthrough_sums=passthrough_sums,
            comparisons=add_by_key(self.comparisons, other.comparisons),
        )


def add_by_key(
    left_by_key: dict[str, AdditiveT], right_by_key: dict[str, AdditiveT]
) -> dict[str, AdditiveT]:
    """Merge two dicts, adding the values of the keys that they share."""
    return (
        left_by_key
        | right_by_key
        | {
            key: left_by_key[key] + right_by_key[key]
            for key in left_by_key.keys() & right_by_key.keys()
        }
    )


def summarize_variables(
    plan: DesignPlan, evaluator: ExpressionEvaluator
) -> tuple[VariableSummaries, ModelFrame]:
    """Evaluate the variables, and return their summaries and the model frame."""
    model_frame = build_model_frame(evaluator, plan.selection, plan.weights, plan.missing_policy)
    response_text = plan.formula.response.text
    if is_sparse(model_frame.variable_values[response_text]):
        raise RidgeError(
            f"The response {response_text} is a sparse matrix. Convert it to a dense array."
        )
    if plan.family.has_numeric_classes and is_numeric_column(
        model_frame.variable_values[response_text]
    ):
        model_frame.variable_values[response_text] = _convert_numeric_classes(
            model_frame.variable_values[response_text]
        )
    imputed_variables = (
        {node.text for node in plan.selection.predictors}
        if plan.missing_policy == "impute"
        else set()
    )

    complete_weights = (
        None
        if model_frame.weights is None
        else model_frame.select_complete_rows(model_frame.weights)
    )
    variables = {}
    for variable_text, variable_value in model_frame.variable_values.items():
        if variable_text in imputed_variables and isinstance(variable_value, Factor):
            variable_value = variable_value.add_missing_level()
        variables[variable_text] = VariableInfo.from_value(
            variable_value, model_frame.complete_mask, complete_weights
        )
    classes: frozenset[Level] = frozenset()
    if variables[response_text].is_factor:
        classes = VariableInfo.from_value(
            model_frame.variable_values[response_text], model_frame.eligible_mask, None
        ).observed_levels
    summaries = VariableSummaries(
        model_frame.missing_counts, variables, classes, comparisons=evaluator.comparisons
    )
    if plan.missing_policy != "impute":
        return summaries, model_frame

    row_weights = np.where(
        model_frame.complete_mask, 1.0 if model_frame.weights is None else model_frame.weights, 0.0
    )
    weighted_sums = {
        variable_text: WeightedColumnSums.from_matrix(
            as_matrix(model_frame.variable_values[variable_text]), row_weights
        )
        for variable_text in imputed_variables
        if not variables[variable_text].is_factor
    }
    passthrough_sums = model_frame.passthrough.compute_weighted_sums(
        model_frame.row_blocks, row_weights
    )
    return replace(
        summaries, weighted_sums=weighted_sums, passthrough_sums=passthrough_sums
    ), model_frame


def _convert_numeric_classes(variable_value: ColumnValue) -> Factor:
    """Convert a numeric response to a factor, whose levels are determined per partition."""
    factor = as_factor(variable_value)
    levels = [
        int(level) if isinstance(level, float) and level.is_integer() else level
        for level in factor.levels
    ]
    return Factor(factor.codes, [*levels], "text")
