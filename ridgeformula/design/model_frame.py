"""The model frame: a formula's variables evaluated on one table, with its complete-row mask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.data.coercion import coerce_numeric, coerce_series
from ridgeformula.data.frames import FrameAdapter, validate_per_row_argument
from ridgeformula.data.missing_values import MissingValueCounts
from ridgeformula.design.evaluator import ExpressionEvaluator
from ridgeformula.design.imputation import ImputationMeans, impute_missing
from ridgeformula.design.passthrough import PassthroughColumns
from ridgeformula.errors import RidgeError
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.values import (
    ColumnValue,
    Factor,
    MatrixValue,
    as_matrix,
    as_numbers,
    flag_matching_rows,
    flag_missing_rows,
    is_sparse,
)
from ridgeformula.parallel import make_chunk_slices

# 16 MB of float64: small relative to the design, but enough to amortise pandas' overhead.
ROW_BLOCK_CELLS = 2**21
MIN_ROWS_PER_BLOCK = 64


@dataclass(frozen=True)
class VariableSelection:
    """The variables to evaluate on a table.

    ``passthrough_names`` are the numeric columns that enter the design unchanged. ``response`` is
    None in prediction.
    """

    passthrough_names: Sequence[str]
    predictors: Sequence[SyntaxNode]
    offsets: Sequence[SyntaxNode]
    response: SyntaxNode | None
    strata: SyntaxNode | None = None

    @property
    def required_nodes(self) -> list[SyntaxNode]:
        """The variables that are never imputed."""
        return [node for node in (self.response, *self.offsets, self.strata) if node]

    @property
    def all_nodes(self) -> list[SyntaxNode]:
        return [*{node.text: node for node in [*self.required_nodes, *self.predictors]}.values()]


@dataclass(frozen=True)
class ModelFrame:
    """The variables' values in every row of a table, keyed by their text.

    ``eligible_mask`` marks the rows that have a response, weight and offset. ``complete_mask``
    marks those of them that no missing predictor excludes. ``row_blocks`` are the slices of rows
    that are read at a time.
    """

    frame: FrameAdapter
    variable_values: dict[str, ColumnValue]
    passthrough: PassthroughColumns
    weights: FloatArray | None
    row_blocks: list[slice]
    eligible_mask: BoolArray
    complete_mask: BoolArray
    missing_counts: MissingValueCounts

    def select_complete_rows(self, array: FloatArray) -> FloatArray:
        """Return the complete rows of ``array``, whose last axis has one entry per row."""
        return array if self.complete_mask.all() else array[..., self.complete_mask]

    def compute_offset(self, offsets: Sequence[SyntaxNode]) -> FloatArray | None:
        """Return the sum of the ``offsets`` in the complete rows, or None if there are none."""
        if not offsets:
            return None
        try:
            offset_arrays = [
                np.atleast_2d(as_numbers(self.variable_values[node.text])) for node in offsets
            ]
            return self.select_complete_rows(np.asarray(sum(offset_arrays)))
        except ValueError as error:
            raise RidgeError(f"Cannot use {offsets[0].text} as an offset: {error}.") from None

    def impute_means(self, means: ImputationMeans | None) -> ModelFrame:
        """Return a copy with missing numbers replaced by the training ``means``, if any."""
        if means is None:
            return self
        variable_values = dict(self.variable_values)
        for variable_text, column_means in means.by_variable.items():
            variable_value = variable_values[variable_text]
            matrix = impute_missing(
                to_numeric_matrix(variable_text, variable_value, len(column_means)), column_means
            )
            is_matrix = isinstance(variable_value, MatrixValue)
            variable_values[variable_text] = (
                MatrixValue.from_array(matrix.T) if is_matrix else matrix[:, 0]
            )
        return replace(
            self,
            variable_values=variable_values,
            passthrough=self.passthrough.impute_means(means.passthrough),
        )


def to_numeric_matrix(
    variable_text: str, variable_value: ColumnValue, expected_column_count: int
) -> Any:
    """Return a variable as numbers of shape (rows, ``expected_column_count``), or raise."""
    try:
        matrix = as_matrix(variable_value)
    except RidgeError as error:
        raise RidgeError(f"In {variable_text}: {error}.") from None
    if matrix.shape[1] != expected_column_count:
        raise RidgeError(
            f"{variable_text} has {matrix.shape[1]:,} column(s), but had {expected_column_count:,} "
            "in the fit."
        )
    return matrix


def build_model_frame(
    evaluator: ExpressionEvaluator, selection: VariableSelection, weights: Any, missing_policy: str
) -> ModelFrame:
    """Evaluate the variables, find the complete rows, and raise for invalid values.

    ``weights`` is a column name, one number per row, or None.
    """
    frame = evaluator.frame
    variable_values = {node.text: evaluator.evaluate_variable(node) for node in selection.all_nodes}
    missing_masks = {
        variable_text: flag_missing_rows(variable_value)
        for variable_text, variable_value in variable_values.items()
    }
    passthrough = PassthroughColumns.from_frame(frame, selection.passthrough_names)
    row_blocks = _make_model_frame_row_blocks(len(frame), passthrough, variable_values)
    if len(row_blocks) == 1:
        passthrough = passthrough.cache_dense_columns()

    row_weights = None
    missing_weight_masks = {}
    if weights is not None:
        row_weights = _read_row_weights(weights, frame)
        missing_weight_masks = {
            weights if isinstance(weights, str) else "weights": np.isnan(row_weights)
        }
    required_missing_masks = [missing_masks[node.text] for node in selection.required_nodes]
    eligible_mask = _flag_unmasked_rows(
        len(frame), [*required_missing_masks, *missing_weight_masks.values()]
    )
    non_finite_scan = passthrough.scan_non_finite(row_blocks, eligible_mask)
    if missing_policy == "raise":
        _check_no_missing_values(
            frame, missing_masks | missing_weight_masks, passthrough, non_finite_scan.missing_mask
        )
    complete_mask = eligible_mask.copy()
    if missing_policy != "impute":
        complete_mask &= _flag_unmasked_rows(
            len(frame), [*missing_masks.values(), non_finite_scan.missing_mask]
        )

    # A column may occur in several variables, so counters are merged by |, which takes the maximum.
    required_counts, introduced_in_required = _count_missing_by_cause(
        evaluator, selection.required_nodes, missing_masks
    )
    required_counts |= Counter(
        {name: int(mask.sum()) for name, mask in missing_weight_masks.items()}
    )
    predictor_missing_masks = {
        node.text: missing_masks[node.text] & eligible_mask for node in selection.predictors
    }
    predictor_counts, introduced_in_predictors = _count_missing_by_cause(
        evaluator, selection.predictors, predictor_missing_masks
    )
    predictor_counts |= non_finite_scan.missing_by_column
    missing_counts = MissingValueCounts(
        total_rows=len(frame),
        eligible_rows=int(np.count_nonzero(eligible_mask)),
        complete_rows=int(np.count_nonzero(complete_mask)),
        dropped_by_column=required_counts
        if missing_policy == "impute"
        else required_counts | predictor_counts,
        imputed_by_column=predictor_counts if missing_policy == "impute" else Counter(),
        introduced_missing=introduced_in_required | introduced_in_predictors,
    )
    model_frame = ModelFrame(
        frame,
        variable_values,
        passthrough,
        row_weights,
        row_blocks,
        eligible_mask,
        complete_mask,
        missing_counts,
    )
    _check_no_infinite_values(model_frame, selection, non_finite_scan.infinite_mask)
    _check_row_weights(model_frame)
    return model_frame


def _make_model_frame_row_blocks(
    row_count: int, passthrough: PassthroughColumns, variable_values: dict[str, ColumnValue]
) -> list[slice]:
    matrices = [
        variable_value
        for variable_value in variable_values.values()
        if isinstance(variable_value, MatrixValue) and not is_sparse(variable_value)
    ]
    dense_column_count = np.count_nonzero(~passthrough.is_sparse) + sum(
        len(matrix.suffixes) for matrix in matrices
    )
    return make_chunk_slices(
        row_count, max(ROW_BLOCK_CELLS // max(int(dense_column_count), 1), MIN_ROWS_PER_BLOCK)
    )


def _flag_unmasked_rows(row_count: int, masks: list[BoolArray]) -> BoolArray:
    """Return the mask of the rows that are false in all ``masks``."""
    union_mask = np.zeros(row_count, dtype=bool)
    for mask in masks:
        union_mask |= mask
    return ~union_mask


def _count_missing_by_cause(
    evaluator: ExpressionEvaluator, nodes: Sequence[SyntaxNode], missing_masks: dict[str, BoolArray]
) -> tuple[Counter[str], Counter[str]]:
    """Count the missing rows of ``nodes`` by cause, and separately those that a call introduced.

    The cause is a source column that is missing in the row. If there is none, the variable's call
    introduced the missing value, and the row is counted under the variable's text.
    """
    masks_by_column: dict[str, BoolArray] = {}
    introduced_counts = Counter[str]()
    for node in nodes:
        if not (unexplained_mask := missing_masks[node.text]).any():
            continue
        for name in evaluator.scope.get_source_columns(node):
            missing_mask = missing_masks[node.text] & flag_missing_rows(evaluator.read_column(name))
            masks_by_column[name] = missing_mask | masks_by_column.get(name, False)
            unexplained_mask = unexplained_mask & ~missing_mask
        if unexplained_mask.any():
            introduced_counts[node.text] = int(unexplained_mask.sum())
    return Counter(
        {name: int(missing_mask.sum()) for name, missing_mask in masks_by_column.items()}
    ) + introduced_counts, introduced_counts


def _check_no_missing_values(
    frame: FrameAdapter,
    missing_masks: dict[str, BoolArray],
    passthrough: PassthroughColumns,
    passthrough_missing_mask: BoolArray,
) -> None:
    violations = [
        (variable_text, int(missing_mask.argmax()))
        for variable_text, missing_mask in missing_masks.items()
        if missing_mask.any()
    ]
    if passthrough_missing_mask.any():
        row_index = int(passthrough_missing_mask.argmax())
        violations.append((passthrough.find_first_column(np.isnan, row_index), row_index))
    if violations:
        name, row_index = violations[0]
        raise RidgeError(
            f"{name} is missing in row {frame.format_row_label(row_index)}. Fill it in, or pass "
            'missing="drop" to leave such rows out.'
        )


def _check_no_infinite_values(
    model_frame: ModelFrame, selection: VariableSelection, passthrough_infinite_mask: BoolArray
) -> None:
    violations = []  # The first infinite row of each variable, with its name.
    if (infinite_mask := passthrough_infinite_mask & model_frame.complete_mask).any():
        row_index = int(infinite_mask.argmax())
        violations.append(
            (row_index, model_frame.passthrough.find_first_column(np.isinf, row_index))
        )
    # In prediction, an offset of -inf is valid: the log of zero exposure gives a mean of 0.
    prediction_offsets = set() if selection.response else {node.text for node in selection.offsets}
    for variable_text, variable_value in model_frame.variable_values.items():
        if not isinstance(variable_value, Factor):
            predicate: Any = np.isposinf if variable_text in prediction_offsets else np.isinf
            infinite_mask = (
                flag_matching_rows(predicate, as_matrix(variable_value)) & model_frame.complete_mask
            )
            if infinite_mask.any():
                violations.append((int(infinite_mask.argmax()), variable_text))
    if violations:
        row_index, name = min(violations)
        raise RidgeError(
            f"{name} is infinite in row {model_frame.frame.format_row_label(row_index)}. Correct "
            "the value, or make it missing to leave the row out."
        )


def _read_row_weights(weights: Any, frame: FrameAdapter) -> FloatArray:
    if isinstance(weights, str):
        return frame.read_numeric_column(weights)
    weight_column = coerce_series(
        validate_per_row_argument("weights", weights, frame.index), "weights"
    )
    return np.asarray(as_numbers(coerce_numeric(weight_column, "weights")))


def _check_row_weights(model_frame: ModelFrame) -> None:
    if model_frame.weights is None:
        return
    invalid_mask = (
        (model_frame.weights < 0) | np.isinf(model_frame.weights)
    ) & model_frame.complete_mask
    if invalid_mask.any():
        row_index = int(invalid_mask.argmax())
        raise RidgeError(
            "weights must be finite and not negative, but row "
            f"{model_frame.frame.format_row_label(row_index)} has "
            f"{model_frame.weights[row_index]}. A weight of 0 excludes a row."
        )
