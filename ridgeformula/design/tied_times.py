"""Restoring the ties between survival times that floating-point rounding has broken."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.evaluator import ExpressionEvaluator
from ridgeformula.design.scope import UserScope
from ridgeformula.formula.functions.builtins import call_with_r_matching
from ridgeformula.formula.functions.survival import select_time_arguments
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.transform_state import StateDict, TransformStateStore
from ridgeformula.formula.values import TypedColumn, as_column

TIMEFIX_TOLERANCE = 2.0**-26  # As in coxph: the square root of float64's machine epsilon.
# Below this mean time, coxph's absolute tolerance would merge times that really differ.
ABSOLUTE_TOLERANCE_MIN_MEAN = 1e-3
# In multiples of the tolerance. A wider chain of near ties is dense data, not rounding error.
MAX_TIE_WIDTH = 4


def compute_float_spacing(times: FloatArray, dtype: Any) -> FloatArray:
    """Return the ULP (unit in the last place) of ``times`` if ``dtype`` is float32 or float16.

    It is 0 for other dtypes, and if all ``times`` are integers that ``dtype`` represents exactly.
    """
    if dtype.kind != "f" or dtype.itemsize >= times.itemsize:
        return np.zeros_like(times)
    spacing = np.asarray(np.spacing(abs(times).astype(f"f{dtype.itemsize}")), dtype=float)
    is_rounded = np.any(times % 1 > 0) or np.any(spacing > 1)
    return spacing if is_rounded else np.zeros_like(times)


def estimate_rounding_errors(
    response: SyntaxNode, frame: FrameAdapter, scope: UserScope, states: dict[str, StateDict]
) -> FloatArray:
    """Return the error from low-precision columns in the stop and any start, as (times, rows).

    The error of ``exit - entry`` depends on the operands and not on the result. So each column's
    spacing is propagated through the expression, by finite differences.
    """
    time_nodes = call_with_r_matching(select_time_arguments, response.tags, list(response.args))
    rounding_errors = np.zeros((len(time_nodes), len(frame)))
    for node, node_errors in zip(time_nodes, rounding_errors, strict=True):

        def evaluate_times(perturbed_frame: FrameAdapter, node: SyntaxNode = node) -> FloatArray:
            evaluator = ExpressionEvaluator(
                perturbed_frame, scope, TransformStateStore(states, "recall")
            )
            return as_column(evaluator.evaluate_variable(node))

        for name in scope.get_source_columns(node):
            node_errors += _propagate_spacing(evaluate_times, frame, name)
    return rounding_errors


def _propagate_spacing(
    evaluate_times: Callable[[FrameAdapter], FloatArray], frame: FrameAdapter, name: str
) -> FloatArray | float:
    """Return the change in the times when column ``name`` changes by one ULP."""
    if name not in frame or not isinstance(column := frame.read_column(name), TypedColumn):
        return 0.0
    with np.errstate(invalid="ignore"):  # Incomplete rows may hold NaN or infinity.
        spacing = compute_float_spacing(column.float_values, column.series.dtype)
        if not np.any(spacing > 0):
            return 0.0
        perturbed_frames = (
            frame.assign_column(name, column.float_values + step * spacing) for step in range(3)
        )
        differences = abs(np.diff([*map(evaluate_times, perturbed_frames)], axis=0))
    # The smaller of two successive changes excludes the jump of floor() or of a comparison.
    return np.asarray(np.nan_to_num(differences.min(axis=0), posinf=0))


def compute_tolerances(times: FloatArray, rounding_errors: FloatArray) -> FloatArray:
    """Return, for each of ``times``, the distance within which another time is tied with it.

    This is ``coxph``'s ``timefix`` tolerance, or the time's rounding error if that is larger.
    """
    mean_time = abs(np.unique(times)).mean()
    scale = mean_time if mean_time < ABSOLUTE_TOLERANCE_MIN_MEAN else max(mean_time, 1)
    return np.asarray(np.maximum(rounding_errors, TIMEFIX_TOLERANCE * scale))


def merge_near_ties(times: FloatArray, rounding_errors: FloatArray) -> FloatArray:
    """Replace each group of ``times`` that are tied within their tolerances by its minimum."""
    if not times.size:
        return times
    unique_times, inverse_indices = np.unique(times.ravel(), return_inverse=True)
    tolerances = np.zeros(len(unique_times))
    np.maximum.at(tolerances, inverse_indices, compute_tolerances(times, rounding_errors).ravel())
    time_differences = np.diff(unique_times)
    while True:
        group_start_mask = np.append(
            True, time_differences > np.maximum(tolerances[:-1], tolerances[1:])
        )
        start_indices = np.flatnonzero(group_start_mask)
        group_ids = np.cumsum(group_start_mask) - 1
        group_widths = (
            np.maximum.reduceat(unique_times, start_indices) - unique_times[start_indices]
        )
        too_wide_mask = group_widths > MAX_TIE_WIDTH * np.maximum.reduceat(
            tolerances, start_indices
        )
        if not too_wide_mask.any():
            return np.asarray(
                unique_times[start_indices][group_ids[inverse_indices]].reshape(times.shape)
            )
        tolerances[too_wide_mask[group_ids]] /= 2
