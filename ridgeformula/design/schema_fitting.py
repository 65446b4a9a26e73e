"""Fitting of a ``DesignSchema`` to the training rows, in memory or in passes over partitions."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.data.missing_values import EMPTY_DATA_MESSAGE, MissingValueCounts
from ridgeformula.design.evaluator import ExpressionEvaluator
from ridgeformula.design.factor_checks import check_factor, warn_of_invisible_levels
from ridgeformula.design.imputation import ImputationMeans
from ridgeformula.design.layout import DesignLayout
from ridgeformula.design.model_frame import ModelFrame
from ridgeformula.design.plan import DesignOptions, DesignPlan
from ridgeformula.design.schema import DesignSchema
from ridgeformula.design.variable_summaries import (
    VariableSummaries,
    add_by_key,
    summarize_variables,
)
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, emit_warning, format_values
from ridgeformula.formula.levels import format_level
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.transform_state import (
    PartitionSummaries,
    StateDict,
    StatePendingError,
    TransformStateStore,
)

# The calls and operators whose value depends on the order of a factor's levels.
_LEVEL_ORDER_DEPENDENT_CALLS = (
    "as.numeric",
    "as.integer",
    "relevel",
    "ordered",
    "<",
    ">",
    "<=",
    ">=",
)


def fit_schema_in_memory(
    options: DesignOptions, frame: FrameAdapter
) -> tuple[DesignSchema, ModelData, ModelFrame]:
    """Return the fitted schema, the complete rows' ``ModelData``, and the model frame."""
    plan = DesignPlan.from_options(options, frame)
    if not len(frame):
        raise RidgeError(EMPTY_DATA_MESSAGE)
    state_store = TransformStateStore({}, "learn")
    summaries, model_frame = summarize_variables(
        plan, ExpressionEvaluator(frame, plan.scope, state_store)
    )
    summaries.missing_counts.check_rows_remain()
    summaries.missing_counts.warn_dropped_rows()
    if (
        model_frame.weights is not None
        and not model_frame.select_complete_rows(model_frame.weights).any()
    ):
        raise RidgeError("No rows are left: every weight is 0.")
    schema = _build_design_schema(plan, summaries, state_store.states)
    model_data = schema.build_model_data(model_frame.impute_means(schema.imputation_means))
    return schema, model_data, model_frame


def fit_schema_partitioned(options: DesignOptions, data: Any) -> tuple[DesignSchema, list[str]]:
    """Return the fitted schema, and the columns of the Dask frame that it reads.

    This takes one pass per nesting depth of stateful calls, and one to summarise the variables. A
    formula of numeric columns alone needs no pass.
    """
    from ridgeformula.data.partitions import (  # Dask is optional
        reduce_partitions,
        select_dask_columns,
    )

    meta = FrameAdapter(getattr(data, "_meta", data))
    plan = DesignPlan.from_options(options, meta)
    nodes = plan.selection.all_nodes
    is_all_numeric = all(
        node.kind == "name" and node.value in meta.numeric_columns for node in nodes
    )
    if is_all_numeric and plan.missing_policy != "impute" and not plan.family.has_numeric_classes:
        variables = {node.text: VariableInfo("numeric", [""]) for node in nodes}
        summaries = VariableSummaries(MissingValueCounts(), variables)
        return _build_design_schema(plan, summaries, {}), plan.list_source_columns()

    data = select_dask_columns(data, plan.list_source_columns())
    states: dict[str, StateDict] = {}
    while True:
        pass_result = reduce_partitions(
            data, functools.partial(_summarize_schema_partition, plan, states), operator.add
        )
        states = pass_result.states | {
            key: partition_summaries.to_state()
            for key, partition_summaries in pass_result.pending_summaries.items()
        }
        if pass_result.variable_summaries:
            pass_result.variable_summaries.missing_counts.check_rows_remain()
            return _build_design_schema(
                plan, pass_result.variable_summaries, states
            ), plan.list_source_columns()


@dataclass(frozen=True)
class _SchemaPassResult:
    """The result of one pass: summaries for the unfitted states, or else of the variables."""

    states: dict[str, StateDict]
    pending_summaries: dict[str, PartitionSummaries]
    variable_summaries: VariableSummaries | None

    def __add__(self, other: _SchemaPassResult) -> _SchemaPassResult:
        return _SchemaPassResult(
            self.states | other.states,
            add_by_key(self.pending_summaries, other.pending_summaries),
            self.variable_summaries + other.variable_summaries
            if self.variable_summaries and other.variable_summaries
            else None,
        )


def _summarize_schema_partition(
    plan: DesignPlan, states: dict[str, StateDict], partition: pd.DataFrame, partition_index: int
) -> _SchemaPassResult:
    """Summarise one partition, given the transform ``states`` fitted in earlier passes."""
    state_store = TransformStateStore(dict(states), "summarise")
    evaluator = ExpressionEvaluator(FrameAdapter(partition), plan.scope, state_store)
    for node in plan.selection.all_nodes:
        with suppress(StatePendingError):
            evaluator.evaluate_variable(node)
    summaries = None if state_store.pending_summaries else summarize_variables(plan, evaluator)[0]
    return _SchemaPassResult(state_store.states, state_store.pending_summaries, summaries)


def _build_design_schema(
    plan: DesignPlan, summaries: VariableSummaries, states: dict[str, StateDict]
) -> DesignSchema:
    """Validate the ``summaries`` of all training rows, and build the schema from them."""
    variables = {
        variable_text: variable.drop_unused_levels()
        for variable_text, variable in summaries.variables.items()
    }
    for variable_text, comparison in summaries.comparisons.items():
        comparison.warn_if_suspicious(variable_text)
    for variable_text, variable in variables.items():
        warn_of_invisible_levels(variable_text, variable)
    means = _compute_imputation_means(plan, summaries) if plan.missing_policy == "impute" else None
    response_node = plan.formula.response
    dropped_classes = summaries.classes - variables[response_node.text].observed_levels
    with summaries.missing_counts.annotate_errors() if dropped_classes else nullcontext():
        response = plan.family.read_response(response_node, variables[response_node.text])
    if dropped_classes:
        class_list = format_values(sorted(dropped_classes, key=str))
        emit_warning(
            f"Missing predictors caused every row of the class(es) {class_list} to be dropped. "
            f"{summaries.missing_counts.hint_message}"
        )
    for node in plan.selection.predictors:
        if variables[node.text].is_factor:
            check_factor(node, variables[node.text])
    layout = DesignLayout.from_formula(
        plan.formula,
        plan.selection.passthrough_names,
        plan.logical_columns,
        variables,
        plan.coding,
        plan.scope,
    )
    if not layout.column_names:
        raise RidgeError(f"The formula {plan.formula.text!r:.200} leaves no predictor to fit.")
    _check_names_decoded(
        [*layout.column_names, *response.output_names, *map(format_level, response.classes)]
    )
    states = _clear_unordered_levels(states, plan.selection.all_nodes)
    return DesignSchema(
        plan.formula, plan.scope, states, response, layout, plan.missing_policy, means
    )


def _check_names_decoded(names: list[str]) -> None:
    """Raise for lone surrogates, which can be neither printed nor stored in a pandas index."""
    for name in itertools.filterfalse(str.isascii, names):
        if re.search("[\ud800-\udfff]", name):
            raise RidgeError(
                f"{name!r} has bytes that were not decoded. Read the data again with the correct "
                'encoding, such as encoding="latin-1".'
            )


def _compute_imputation_means(plan: DesignPlan, summaries: VariableSummaries) -> ImputationMeans:
    """Return the imputation means, or raise if a predictor is missing in every row used."""
    assert summaries.passthrough_sums is not None
    passthrough_means = summaries.passthrough_sums.compute_means()
    all_missing_columns = [
        *itertools.compress(plan.selection.passthrough_names, np.isnan(passthrough_means))
    ]
    means_by_variable: dict[str, FloatArray] = {}
    for variable_text in (node.text for node in plan.selection.predictors):
        variable = summaries.variables[variable_text]
        if not variable.is_factor:
            means_by_variable[variable_text] = summaries.weighted_sums[
                variable_text
            ].compute_means()
            all_missing_columns += [
                variable_text + variable.suffixes[j]
                for j in np.flatnonzero(np.isnan(means_by_variable[variable_text]))
            ]
        elif variable.observed_levels == {None}:
            all_missing_columns.append(variable_text)
    if all_missing_columns:
        raise RidgeError(
            f"There is no value to impute from in {format_values(all_missing_columns)}, which is "
            "missing in every row used. Remove such a column, as in 'y ~ . - column'."
        )
    return ImputationMeans(passthrough_means, means_by_variable)


def _clear_unordered_levels(
    states: dict[str, StateDict], variable_nodes: list[SyntaxNode]
) -> dict[str, StateDict]:
    """Return ``states`` with the lists of levels cleared, except where their order matters.

    Elsewhere levels are matched by label. A list may identify people who are not in the model, and
    would be written to a saved file.
    """
    order_dependent_keys = set()
    for call in (
        node for variable_node in variable_nodes for node in variable_node.iter_nodes() if node.args
    ):
        has_options = call.is_call("factor", "C") and len(call.args) > 1
        if has_options or call.value in _LEVEL_ORDER_DEPENDENT_CALLS:
            order_dependent_keys |= {
                key for node in call.iter_nodes() for key in (node.text, f"column {node.value}")
            }
    order_dependent_keys |= {key for key, state in states.items() if state.get("kind") == "ordered"}
    return {
        key: state | {"levels": []}
        if "levels" in state and key not in order_dependent_keys
        else state
        for key, state in states.items()
    }
