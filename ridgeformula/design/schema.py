"""The fitted design schema, which transforms any rows into the training design's columns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ridgeformula.arrays import DesignMatrix, FloatArray, IntArray, ModelData
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.data.missing_values import MissingValueCounts, sort_counts_descending
from ridgeformula.design.evaluator import ExpressionEvaluator
from ridgeformula.design.imputation import ImputationMeans
from ridgeformula.design.layout import DesignLayout
from ridgeformula.design.matrix_builder import build_design_matrix, compute_level_codes
from ridgeformula.design.model_frame import ModelFrame, VariableSelection, build_model_frame
from ridgeformula.design.response import ResponseSpec
from ridgeformula.design.scope import UserScope
from ridgeformula.design.tied_times import estimate_rounding_errors, merge_near_ties
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.levels import Level
from ridgeformula.formula.terms import ExpandedFormula
from ridgeformula.formula.transform_state import StateDict, TransformStateStore
from ridgeformula.formula.values import as_factor


@dataclass(frozen=True)
class DesignSchema:
    """A formula with the parameters fitted from the training rows.

    ``transform_states`` are the parameters of its stateful calls. ``imputation_means`` replace
    missing numbers if ``missing_policy`` is "impute". ``dropped_by_column`` counts the dropped
    training rows in which each column was missing, and ``imputed_by_column`` the rows in which it
    was imputed. Both are in descending order.
    """

    formula: ExpandedFormula
    scope: UserScope
    transform_states: dict[str, StateDict]
    response: ResponseSpec
    layout: DesignLayout
    missing_policy: str
    imputation_means: ImputationMeans | None
    dropped_by_column: dict[str, int] = field(default_factory=dict)
    imputed_by_column: dict[str, int] = field(default_factory=dict)

    @property
    def column_names(self) -> list[str]:
        """The names of the design's columns."""
        return self.layout.column_names

    @property
    def passthrough_names(self) -> list[str]:
        """The numeric columns of the data that enter the design unchanged."""
        return self.layout.passthrough_names

    @property
    def variables(self) -> dict[str, VariableInfo]:
        return self.layout.variables

    @property
    def coding(self) -> str:
        return self.layout.coding

    @property
    def strata_levels(self) -> list[Level]:
        """The strata of the training rows, or an empty list without ``strata()``."""
        return self.variables[self.formula.strata.text].levels if self.formula.strata else []

    def collect_source_columns(self) -> set[str]:
        """Return the columns of the data that the predictors are computed from."""
        return {
            *self.passthrough_names,
            *(name for term in self.layout.encoded_terms for name in term.source_columns),
        }

    def is_matrix(self, name: str) -> bool:
        """Return whether the data's variable ``name`` was a matrix in training."""
        return self.transform_states.get(f"column {name}", {}).get("kind") == "matrix"

    def attach_missing_counts(self, missing_counts: MissingValueCounts) -> DesignSchema:
        return replace(
            self,
            dropped_by_column=sort_counts_descending(missing_counts.dropped_by_column),
            imputed_by_column=sort_counts_descending(missing_counts.imputed_by_column),
        )

    def evaluate_frame(
        self,
        frame: FrameAdapter,
        *,
        with_response: bool = False,
        weights: Any = None,
        is_training: bool = False,
    ) -> ModelFrame:
        """Evaluate the variables on ``frame``. Missing values raise only if ``is_training``."""
        evaluator = ExpressionEvaluator(
            frame, self.scope, TransformStateStore(self.transform_states, "recall")
        )
        predictors = self.layout.variable_nodes
        if is_training:  # A single-level factor has no column, but its missing rows were dropped.
            nodes_by_text = {node.text: node for term in self.formula.terms for node in term}
            predictors = [node for text, node in nodes_by_text.items() if text in self.variables]
        response = self.formula.response if with_response else None
        # A relative risk is the same in every stratum, so new rows may omit the strata.
        strata = self.formula.strata
        if strata and not (
            with_response or all(name in frame for name in self.scope.get_source_columns(strata))
        ):
            strata = None
        selection = VariableSelection(
            self.passthrough_names, predictors, self.formula.offsets, response, strata
        )
        missing_policy = (
            "drop" if self.missing_policy == "raise" and not is_training else self.missing_policy
        )
        return build_model_frame(evaluator, selection, weights, missing_policy).impute_means(
            self.imputation_means
        )

    def build_matrix(
        self, model_frame: ModelFrame, unseen: str = "raise", *, as_partition: bool = False
    ) -> DesignMatrix:
        """Return the complete rows' design matrix. ``unseen`` also applies to unseen strata."""
        if (strata := self.formula.strata) and strata.text in model_frame.variable_values:
            compute_level_codes(strata.text, self.variables[strata.text], model_frame, unseen)
        return build_design_matrix(self.layout, model_frame, unseen, as_partition=as_partition)

    def compute_stratum_ids(self, model_frame: ModelFrame) -> IntArray:
        """Return each complete row's stratum index. Unseen strata get distinct higher indices."""
        if not (strata := self.formula.strata):
            return np.zeros(np.count_nonzero(model_frame.complete_mask), dtype=int)
        factor = as_factor(model_frame.variable_values[strata.text]).recode_levels(
            self.strata_levels, "factor"
        )
        return np.asarray(factor.codes[model_frame.complete_mask])

    def build_model_data(
        self, model_frame: ModelFrame, unseen: str = "raise", *, as_partition: bool = False
    ) -> ModelData:
        """Return the ``ModelData`` of the complete rows, for fitting or scoring."""
        x = self.build_matrix(model_frame, unseen, as_partition=as_partition)
        y, trial_counts = self.response.encode_rows(model_frame)
        if self.formula.response.is_call("Surv"):
            y = np.vstack([y, self.compute_stratum_ids(model_frame)])
            self._restore_ties(y[1:-1], model_frame)
        if model_frame.weights is None:
            weights = np.broadcast_to(1.0, x.shape[0])
        else:
            weights = model_frame.select_complete_rows(model_frame.weights).copy()
        return ModelData(
            x,
            y,
            weights if trial_counts is None else weights * trial_counts,
            self.compute_offset(model_frame),
        )

    def estimate_time_errors(self, frame: FrameAdapter) -> FloatArray:
        """Return the rounding errors of the ``Surv`` stop and any start times, as (times, rows)."""
        return estimate_rounding_errors(
            self.formula.response, frame, self.scope, self.transform_states
        )

    def _restore_ties(self, times: FloatArray, model_frame: ModelFrame) -> None:
        """Merge near ties in the complete rows' ``times``, in place. Zero weights are ignored."""
        rounding_errors = model_frame.select_complete_rows(
            self.estimate_time_errors(model_frame.frame)
        )
        row_selector = (
            slice(None)
            if model_frame.weights is None
            else model_frame.select_complete_rows(model_frame.weights) > 0
        )
        times[:, row_selector] = merge_near_ties(
            times[:, row_selector], rounding_errors[:, row_selector]
        )

    def compute_offset(self, model_frame: ModelFrame) -> FloatArray | None:
        """Return the offset, with one row per output or one row shared by numeric outputs."""
        offset = model_frame.compute_offset(self.formula.offsets)
        output_names = self.response.output_names
        if offset is None or len(offset) == len(output_names):
            return offset
        # The same offset for every class would cancel.
        if len(offset) > 1 or self.response.classes:
            raise RidgeError(
                f"The offset has {len(offset)} column(s), but needs one for each of "
                f"{format_values(output_names)}."
            )
        return offset
