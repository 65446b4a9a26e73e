"""Coefficients for the columns of the user's data, rather than for those of the design."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.layout import Term
from ridgeformula.design.schema import DesignSchema
from ridgeformula.formula.parser import quote_name
from ridgeformula.formula.values import TypedColumn


def compute_input_coefficients(
    schema: DesignSchema, coefficients: FloatArray, data: FrameAdapter
) -> FloatArray | None:
    """Map ``coefficients`` to the columns of ``data``, with 0 for a column that is not a predictor.

    Both arrays have the shape (outputs, 1 + columns), with the intercept first. Return None unless
    the linear predictor is the intercept plus a multiple of each column of ``data``.
    """
    layout = schema.layout
    if schema.formula.offsets or not all(
        _is_linear_term(term, schema, data) for term in layout.encoded_terms
    ):
        return None
    slopes = coefficients[:, 1:]
    intercepts = coefficients[:, 0].copy()
    input_slopes = np.zeros((len(coefficients), len(data.column_names)))
    input_slopes[:, data.get_column_indices(schema.passthrough_names)] = slopes[
        :, layout.passthrough_indices
    ]
    for term in layout.encoded_terms:
        variable = layout.variables[term.label]
        if variable.is_factor:
            codes = np.array([variable.levels.index(False), variable.levels.index(True)])
            contrast_matrix = variable.encode_levels(codes, term.components[0].is_one_hot, False)
            false_contribution, true_contribution = contrast_matrix @ slopes[:, term.column_slice].T
            intercepts += false_contribution
            slope = true_contribution - false_contribution
        else:
            slope = slopes[:, term.column_slice.start]
        input_slopes[:, data.get_column_indices(term.source_columns)[0]] = slope
    return np.column_stack([intercepts, input_slopes])


def _is_linear_term(term: Term, schema: DesignSchema, data: FrameAdapter) -> bool:
    """Return whether ``term`` is one untransformed numeric or logical column."""
    column_name = term.source_columns[0]
    if term.label != quote_name(column_name) or schema.is_matrix(column_name):
        return False
    column = data.read_column(column_name)
    is_time = isinstance(column, TypedColumn) and column.time_kind
    return schema.variables[term.label].kind in ("numeric", "logical") and not is_time
