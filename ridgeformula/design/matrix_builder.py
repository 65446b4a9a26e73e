"""Construction of the design matrix from a model frame."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from scipy import sparse

from ridgeformula.arrays import (
    BoolArray,
    DesignMatrix,
    FloatArray,
    IntArray,
    SparseArray,
    copy_columns,
)
from ridgeformula.design.layout import DesignLayout, Term, TermComponent
from ridgeformula.design.model_frame import ModelFrame, to_numeric_matrix
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.formulaic_adapter import build_interactions
from ridgeformula.formula.values import as_factor, is_sparse
from ridgeformula.memory import check_memory
from ridgeformula.parallel import parallel_map

SPARSE_STORAGE_MIN_CELLS = 2**17  # Below this, the memory saved does not justify the overhead.
DENSE_STORAGE_MAX_LEVELS = 3  # Up to this, dense dummy columns use no more memory than sparse ones.
# The limit on level combinations × columns² for encoding each combination only once.
PATTERN_ENCODING_MAX_COST = 5e6
# Larger factors are stored sparsely, since Newton's method can eliminate only sparse columns.
SPARSE_FACTOR_LEVEL_THRESHOLD = 64
MAX_SPARSE_COLUMN_DENSITY = 0.5  # Above this nonzero fraction, dense storage is no larger.


def build_design_matrix(
    layout: DesignLayout,
    model_frame: ModelFrame,
    unseen: str = "raise",
    *,
    as_partition: bool = False,
) -> DesignMatrix:
    """Return the design matrix for the complete rows of ``model_frame``.

    With ``unseen="nan"``, rows with an unseen level are marked incomplete. With ``as_partition``,
    the choice of sparse columns does not depend on these rows, so that all partitions agree on it.
    """
    variable_arrays = _prepare_variable_arrays(layout, model_frame, unseen)
    row_count = int(np.count_nonzero(model_frame.complete_mask))
    sparse_variables = {
        variable_text
        for variable_text in variable_arrays
        if is_sparse(model_frame.variable_values[variable_text])
    }
    sparse_mask = np.zeros(len(layout.column_names), dtype=bool)
    sparse_mask[layout.passthrough_indices[model_frame.passthrough.is_sparse]] = True
    dense_terms: list[Term] = []
    sparse_terms: list[Term] = []
    for term in layout.encoded_terms:
        combination_count = _count_level_combinations(layout, term)
        is_large = (
            as_partition
            or row_count * combination_count > SPARSE_STORAGE_MIN_CELLS
            or combination_count > SPARSE_FACTOR_LEVEL_THRESHOLD
        )
        has_many_dummies = is_large and combination_count > DENSE_STORAGE_MAX_LEVELS
        if has_many_dummies or any(
            component.text in sparse_variables for component in term.components
        ):
            sparse_mask[term.column_slice] = True
            sparse_terms.append(term)
        else:
            dense_terms.append(term)

    dense_column_count = int(np.count_nonzero(~sparse_mask))
    advice = "Use fewer rows or terms, or a Dask frame."
    check_memory(
        row_count * dense_column_count,
        f"A design of {row_count:,} rows by {dense_column_count:,} columns",
        advice,
    )
    dense_matrix = np.empty((row_count, dense_column_count))
    dense_indices = np.cumsum(~sparse_mask) - 1
    dense_passthrough_indices = dense_indices[
        layout.passthrough_indices[~model_frame.passthrough.is_sparse]
    ]

    def fill_row_block(row_block: slice, output_start: int) -> None:
        row_mask = model_frame.complete_mask[row_block]
        output_block = dense_matrix[output_start : output_start + np.count_nonzero(row_mask)]
        copy_columns(
            output_block,
            dense_passthrough_indices,
            _select_masked_rows(model_frame.passthrough.read_dense(row_block), row_mask),
        )
        block_arrays = {
            variable_text: _select_masked_rows(variable_arrays[variable_text][row_block], row_mask)
            for variable_text in _list_variable_texts(dense_terms)
        }
        for term, columns in zip(
            dense_terms, _encode_terms(layout, dense_terms, block_arrays), strict=True
        ):
            copy_columns(output_block, dense_indices[term.column_slice], columns)

    # The sparse columns are one long task, which runs concurrently with the dense row blocks.
    tasks: list[Any] = [
        functools.partial(_build_sparse_columns, layout, model_frame, sparse_terms, variable_arrays)
    ]
    output_start = 0
    for row_block in model_frame.row_blocks:
        tasks.append(functools.partial(fill_row_block, row_block, output_start))
        output_start += int(np.count_nonzero(model_frame.complete_mask[row_block]))
    sparse_table, patterns = parallel_map(
        operator.call, tasks, threaded=len(model_frame.row_blocks) > 1
    )[0]
    if (sparse_variables or model_frame.passthrough.sparse is not None) and not as_partition:
        return _densify_full_columns(dense_matrix, sparse_table, sparse_mask)
    return DesignMatrix(dense_matrix, sparse_table, sparse_mask, patterns)


def _prepare_variable_arrays(
    layout: DesignLayout, model_frame: ModelFrame, unseen: str
) -> dict[str, Any]:
    """Return each variable in all rows: level codes, or numbers of shape (rows, columns)."""
    variable_arrays: dict[str, Any] = {}
    for variable_text in (node.text for node in layout.variable_nodes):
        variable = layout.variables[variable_text]
        if variable.is_factor:
            variable_arrays[variable_text] = compute_level_codes(
                variable_text, variable, model_frame, unseen
            )
        else:
            variable_arrays[variable_text] = to_numeric_matrix(
                variable_text, model_frame.variable_values[variable_text], len(variable.suffixes)
            )
    return variable_arrays


def compute_level_codes(
    variable_text: str, variable: VariableInfo, model_frame: ModelFrame, unseen: str
) -> IntArray:
    """Return a factor's level codes in all rows, applying the ``unseen`` policy to new levels."""
    factor = as_factor(model_frame.variable_values[variable_text])
    codes = variable.compute_codes(factor)
    unseen_mask = (codes == len(variable.levels)) & (factor.codes >= 0) & model_frame.complete_mask
    if unseen == "nan":
        model_frame.complete_mask[unseen_mask] = False
    elif unseen == "raise" and unseen_mask.any():
        unseen_levels = [factor.levels[i] for i in np.unique(factor.codes[unseen_mask])]
        raise RidgeError(
            f"{variable_text} has levels that the fit has not seen: "
            f"{format_values(unseen_levels)}. The fitted levels are "
            f"{format_values(variable.levels)}. To predict anyway, pass "
            'unseen="average" or "nan".'
        )
    return codes


def _count_level_combinations(layout: DesignLayout, term: Term) -> int:
    """Return the number of level combinations of the factors in ``term`` with sparse coding."""
    variables = [
        (layout.variables[variable_text], is_one_hot)
        for variable_text, is_one_hot in term.components
    ]
    return math.prod(
        len(variable.levels)
        for variable, is_one_hot in variables
        if variable.has_sparse_coding(is_one_hot)
    )


def _list_variable_texts(terms: list[Term]) -> list[str]:
    return [*dict.fromkeys(component.text for term in terms for component in term.components)]


def _select_masked_rows(array: Any, row_mask: BoolArray) -> Any:
    return array if row_mask.all() else array[row_mask]


def _build_sparse_columns(
    layout: DesignLayout,
    model_frame: ModelFrame,
    terms: list[Term],
    variable_arrays: dict[str, Any],
) -> tuple[Any, IntArray | None]:
    """Return the ``table`` and ``patterns`` of a ``DesignMatrix``.

    If the factors have few level combinations, each is encoded once. A row's pattern is then the
    index of its combination: a mixed-radix number with one digit for each factor's code.
    """
    if not terms and model_frame.passthrough.sparse is None:
        return None, None
    variable_arrays = {
        variable_text: _select_masked_rows(
            variable_arrays[variable_text], model_frame.complete_mask
        )
        for variable_text in _list_variable_texts(terms)
    }
    variables = [layout.variables[variable_text] for variable_text in variable_arrays]
    radices = [len(variable.levels) + 1 for variable in variables]  # +1 for the average's code
    encoding_cost = math.prod(radices) * sum(term.column_count for term in terms) ** 2
    has_only_factors = model_frame.passthrough.sparse is None and all(
        variable.is_factor for variable in variables
    )
    if has_only_factors and encoding_cost <= PATTERN_ENCODING_MAX_COST:
        patterns: Any = 0
        for codes, radix in zip(variable_arrays.values(), radices, strict=True):
            patterns = patterns * radix + codes.astype(np.int32)
        combinations = dict(
            zip(variable_arrays, np.indices(radices).reshape(len(radices), -1), strict=True)
        )
        return np.hstack(_encode_terms(layout, terms, combinations)), patterns

    column_blocks = _encode_terms(layout, terms, variable_arrays, as_sparse=True)
    column_indices = [np.arange(term.column_slice.start, term.column_slice.stop) for term in terms]
    if model_frame.passthrough.sparse is not None:
        column_blocks.insert(
            0, _select_masked_rows(model_frame.passthrough.sparse, model_frame.complete_mask)
        )
        column_indices.insert(0, layout.passthrough_indices[model_frame.passthrough.is_sparse])
    sparse_table = (
        column_blocks[0] if len(column_blocks) == 1 else sparse.hstack(column_blocks, format="csr")
    )
    column_order = np.argsort(np.concatenate(column_indices))
    is_sorted = (column_order == np.arange(len(column_order))).all()
    return sparse_table if is_sorted else sparse_table[:, column_order].sorted_indices(), None


def _densify_full_columns(
    dense_matrix: FloatArray, sparse_table: SparseArray, sparse_mask: BoolArray
) -> DesignMatrix:
    """Return the design matrix with its mostly nonzero columns moved to dense storage.

    Sparse columns are centred after multiplication, which causes catastrophic cancellation in a
    mostly nonzero column.
    """
    full_column_mask = (
        np.bincount(sparse_table.indices, minlength=sparse_table.shape[1])
        > MAX_SPARSE_COLUMN_DENSITY * sparse_table.shape[0]
    )
    if not full_column_mask.any():
        return DesignMatrix(dense_matrix, sparse_table, sparse_mask)
    densified_mask = np.zeros_like(sparse_mask)
    densified_mask[sparse_mask] = full_column_mask
    remaining_sparse_mask = sparse_mask & ~densified_mask
    extended_dense = np.empty((len(dense_matrix), np.count_nonzero(~remaining_sparse_mask)))
    extended_dense[:, ~densified_mask[~remaining_sparse_mask]] = dense_matrix
    extended_dense[:, densified_mask[~remaining_sparse_mask]] = sparse_table[
        :, full_column_mask
    ].toarray()
    return DesignMatrix(
        extended_dense,
        None if full_column_mask.all() else sparse_table[:, ~full_column_mask],
        remaining_sparse_mask,
    )


def _encode_terms(
    layout: DesignLayout,
    terms: list[Term],
    variable_arrays: dict[str, Any],
    as_sparse: bool = False,
) -> list[Any]:
    """Return each term's columns: one variable's encoding, or formulaic's interaction product."""

    def encode_component(component: TermComponent) -> Any:
        variable = layout.variables[component.text]
        if variable.is_factor:
            return variable.encode_levels(
                variable_arrays[component.text], component.is_one_hot, as_sparse
            )
        return (
            sparse.csr_array(variable_arrays[component.text], dtype=float)
            if as_sparse
            else variable_arrays[component.text]
        )

    encodings = {
        component: encode_component(component)
        for component in {component for term in terms for component in term.components}
    }
    interactions = [term.components for term in terms if len(term.components) > 1]
    components = dict.fromkeys(
        component for interaction in interactions for component in interaction
    )
    component_indices = {component: index for index, component in enumerate(components)}
    matrices = [encodings[component].astype(float, copy=False) for component in components]
    interaction_indices = [
        [component_indices[component] for component in interaction] for interaction in interactions
    ]
    products = iter(
        build_interactions(matrices, interaction_indices, as_sparse) if interaction_indices else []
    )
    return [
        encodings[term.components[0]] if len(term.components) == 1 else next(products)
        for term in terms
    ]
