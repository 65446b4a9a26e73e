"""R's functions that make factors: factor, C, relevel, addNA, interaction and cut."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, format_values, suggest_close_match, validate_integer
from ridgeformula.formula.contrasts import CONTRAST_NAMES, Contrast, set_contrast_base
from ridgeformula.formula.datetimes import DATE_KINDS, get_time_zone
from ridgeformula.formula.functions.aggregates import combine_ranges, compute_value_range
from ridgeformula.formula.functions.bases import MAX_INTERVAL_COUNT
from ridgeformula.formula.functions.date_intervals import (
    compute_calendar_breaks,
    has_dates,
    label_date,
)
from ridgeformula.formula.levels import Level, convert_time_to_level, format_level, sort_levels
from ridgeformula.formula.transform_state import StateDict, TransformState
from ridgeformula.formula.values import (
    Factor,
    TypedColumn,
    as_column,
    as_factor,
    as_list,
    as_vector,
)

MAX_SIGNIFICANT_DIGITS = 17  # This many digits distinguish any two float64 values.


def make_factor(
    state: TransformState, x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None
) -> Factor:
    """Make a factor of ``levels``, with other values missing, or of the training values."""
    factor = as_factor(x)
    if ordered is None:
        ordered = factor.kind == "ordered"
    kind = "ordered" if ordered else "factor"
    if levels is None:
        training_levels = state.fit_from_summaries(factor.list_observed_levels, _combine_levels)[
            "levels"
        ]
        if factor.kind != "text":  # Preserve the declared level order.
            training_labels = {*map(format_level, training_levels)}
            training_levels = [
                level for level in factor.levels if format_level(level) in training_labels
            ]
        factor = factor.recode_levels(training_levels, kind)
    else:
        levels = [convert_time_to_level(level) for level in as_list(levels)]
        codes = factor.recode_levels(levels, kind).codes
        factor = Factor(np.where(codes < len(levels), codes, -1), levels, kind)
    if labels is not None:
        level_count = len(factor.known_levels)
        if len(as_list(labels)) != level_count:
            raise RidgeError(
                f"expected {level_count} labels, one for each level, not {len(as_list(labels))}"
            )
        factor = replace(factor, levels=as_list(labels) + factor.levels[level_count:])
    return replace(factor.merge_duplicate_labels(), contrast=None)


def _combine_levels(summaries: list[list[Level]]) -> StateDict:
    return {"levels": sort_levels(itertools.chain(*summaries))}


def ensure_factor(state: TransformState, x: Any) -> Factor:
    """Implement R's ``as.factor``, which returns a factor unchanged."""
    is_factor = isinstance(x, Factor) and x.kind in ("factor", "ordered")
    return x if is_factor else make_factor(state, x)


def make_contrast_factor(
    state: TransformState,
    x: Any,
    contr: Any = None,
    labels: Any = None,
    *,
    levels: Any = None,
    base: Any = None,
    ordered: Any = None,
) -> Factor:
    """Implement ``C()``: a factor with its contrast. A list passed as ``contr`` is the levels."""
    if isinstance(contr, list):
        contr, levels = None, contr
    if contr is not None and isinstance(labels, float):
        raise RidgeError(f"keeping only some of the contrasts ({labels:g}) is not supported")
    factor = make_factor(state, x, levels, labels, ordered=ordered)
    if contr is None and base is None:
        return factor
    contrast = set_contrast_base(_resolve_contrast("treatment" if contr is None else contr), base)
    known_labels = factor.labels[: len(factor.known_levels)]
    if contrast.level_count not in (None, len(known_labels)):
        raise RidgeError(
            f"the contrasts are for {contrast.level_count} levels, not its {len(known_labels)}"
        )
    if contrast.base is not None:
        contrast = replace(
            contrast, base=known_labels[_resolve_level_index("base", contrast.base, known_labels)]
        )
    return replace(factor, contrast=contrast)


def _resolve_contrast(requested: Any) -> Contrast:
    if isinstance(requested, Contrast):
        return requested
    if not (isinstance(requested, str) and requested in CONTRAST_NAMES):
        valid_names = [name for name in CONTRAST_NAMES if name.startswith("contr.")]
        hint = suggest_close_match(requested, valid_names) if isinstance(requested, str) else ""
        raise RidgeError(f"the contrasts must be one of {', '.join(valid_names)}.{hint}")
    return Contrast(CONTRAST_NAMES[requested])


def _resolve_level_index(parameter_name: str, level: Any, labels: list[str]) -> int:
    """Return the 0-based index of ``level``, which is a label or, as in R, a 1-based index."""
    if not isinstance(level, str):
        return validate_integer(parameter_name, level, 1, len(labels)) - 1
    if level not in labels:
        raise RidgeError(
            f"{parameter_name} = {level!r} is not among its levels, {format_values(labels)}"
        )
    return labels.index(level)


def relevel_factor(state: TransformState, x: Any, ref: Any) -> Factor:
    """Return a factor with ``ref`` as its first level."""
    factor = ensure_factor(state, x)
    if factor.kind == "ordered":
        raise RidgeError("an ordered factor has no baseline")
    known_levels = factor.known_levels
    reference_index = _resolve_level_index("ref", ref, factor.labels[: len(known_levels)])
    return factor.recode_levels(
        [
            known_levels[reference_index],
            *known_levels[:reference_index],
            *known_levels[reference_index + 1 :],
        ],
        "factor",
    )


def add_na_level(state: TransformState, x: Any, ifany: bool = False) -> Factor:
    """Add a level for missing values. ``ifany`` is ignored, as an empty level has no column."""
    return ensure_factor(state, x).add_missing_level()


def make_interaction_factor(
    state: TransformState,
    *columns: Any,
    drop: bool = False,
    sep: str = ".",
    lex_order: bool = False,
) -> Factor:
    """Make a factor of the observed combinations of levels. ``drop`` therefore has no effect."""
    factors = [as_factor(column) for column in columns]
    if not factors:
        raise RidgeError("expected at least one column")
    codes = np.array([factor.codes for factor in factors], dtype=np.intp)
    complete_mask = (codes >= 0).all(axis=0)
    codes = codes[:, complete_mask]
    cell_indices = np.zeros(codes.shape[1], dtype=np.intp)
    for factor, factor_codes in zip(factors, codes, strict=True):
        # Renumbering the cells at each step prevents integer overflow in the product.
        cell_indices = pd.factorize(cell_indices * len(factor.levels) + factor_codes)[0]
    _, first_row_indices = np.unique(cell_indices, return_index=True)
    cells = codes[:, first_row_indices].T.tolist()
    interaction_codes = np.full(len(factors[0].codes), -1)
    interaction_codes[complete_mask] = cell_indices

    cell_labels: list[Level] = []
    sort_keys = []
    for cell in cells:
        factor_code_pairs = [*zip(factors, cell, strict=True)]
        cell_labels.append(sep.join(factor.labels[code] for factor, code in factor_code_pairs))
        # A factor's codes are the same in every partition, but the codes of text are not.
        sort_keys.append(
            [
                factor.levels[code] if factor.kind == "text" else code
                for factor, code in factor_code_pairs
            ]
        )
    combine_cells = functools.partial(_combine_cells, lex_order)
    levels = state.fit_from_summaries(
        lambda: [*zip(cell_labels, sort_keys, strict=True)], combine_cells
    )["levels"]
    return Factor(interaction_codes, cell_labels, "factor").recode_levels(levels, "factor")


def _combine_cells(lex_order: bool, summaries: list[list[tuple[str, list[Level]]]]) -> StateDict:
    """Sort the cell labels with the first column varying fastest, or the last if ``lex_order``."""
    sort_keys = dict(itertools.chain(*summaries))
    ranks_by_factor = [
        {format_level(level): rank for rank, level in enumerate(sort_levels(column))}
        for column in zip(*sort_keys.values(), strict=True)
    ]

    def get_cell_ranks(cell_label: str) -> list[int]:
        cell_ranks = [
            ranks[format_level(level)]
            for ranks, level in zip(ranks_by_factor, sort_keys[cell_label], strict=True)
        ]
        return cell_ranks if lex_order else cell_ranks[::-1]

    return {"levels": sorted(sort_keys, key=get_cell_ranks)}


def cut_into_intervals(
    state: TransformState,
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool | None = None,
    dig_lab: Any = 3,
    ordered_result: bool = False,
) -> Factor | FloatArray:
    """Assign each value to an interval. A scalar ``breaks`` is a count of equal-width intervals.

    By default, numeric intervals are closed on the right, and date intervals on the left.
    """
    date_labels = None
    if _is_cut_of_dates(state, x, breaks):
        if right and isinstance(breaks, str):
            raise RidgeError(f"breaks = {breaks!r} needs right = FALSE")
        right = bool(right)
        edges, date_labels = _compute_date_intervals(state, x, breaks)
        cast_edges = edges
    else:
        right = True if right is None else right
        edges = np.sort(as_vector(breaks))
        cast_edges = (
            np.array(x.cast_constant(edges.tolist())) if isinstance(x, TypedColumn) else edges
        )
        if len(edges) == 1:
            cast_edges = edges = _divide_range(_fit_value_range(state, x), edges.item())
    x = as_column(x)
    if len(edges) < 2 or not np.all(edges[:-1] < edges[1:]):
        raise RidgeError(
            f"the breaks must all be different, but are {format_values(edges.tolist())}"
        )

    codes = np.searchsorted(cast_edges, x, side="left" if right else "right") - 1
    if include_lowest and right:
        codes[x == cast_edges[0]] = 0
    elif include_lowest:
        codes[x == cast_edges[-1]] = len(edges) - 2
    codes[codes >= len(edges) - 1] = -1
    if labels is False:
        return np.asarray(np.where(codes < 0, np.nan, codes + 1.0))
    digits = validate_integer("dig.lab", dig_lab, 1, MAX_SIGNIFICANT_DIGITS)
    interval_labels: list[Any] = (
        as_list(labels)
        or date_labels
        or _format_interval_labels(edges, digits, right, include_lowest)
    )
    if len(interval_labels) != len(edges) - 1:
        raise RidgeError(f"expected {len(edges) - 1} labels, not {len(interval_labels)}")
    return Factor(
        codes, interval_labels, "ordered" if ordered_result else "factor"
    ).merge_duplicate_labels()


def _fit_value_range(state: TransformState, x: Any) -> StateDict:
    return state.fit_from_summaries(lambda: compute_value_range(as_column(x)), combine_ranges)


def _divide_range(value_range: StateDict, interval_count: Any) -> FloatArray:
    """Return the edges of ``interval_count`` equal-width intervals that cover ``value_range``."""
    validated_count = validate_integer("breaks", interval_count, 2, MAX_INTERVAL_COUNT)
    edges = np.linspace(value_range["low"], value_range["high"], validated_count + 1)
    padding = (value_range["high"] - value_range["low"]) / 1000  # As in R, to include both bounds.
    edges[0] -= padding
    edges[-1] += padding
    return edges


def _is_date_column(x: Any) -> bool:
    return isinstance(x, TypedColumn) and x.time_kind in DATE_KINDS


def _is_cut_of_dates(state: TransformState, x: Any, breaks: Any) -> bool:
    """Return whether training cut x as dates. Files of formats 1 and 2 cut dates as numbers."""
    method_state = TransformState(state.store, f"method {state.key}")
    if _is_date_column(x) or has_dates(as_list(breaks)):
        method_state.record_params({"class": "Date"})
    return method_state.is_fitted


def _compute_date_intervals(
    state: TransformState, x: Any, breaks: Any
) -> tuple[FloatArray, list[str]]:
    """Return the edges and labels for ``breaks`` that are dates, a calendar unit or a count."""
    time_zone = get_time_zone(x.series) if _is_date_column(x) else None
    break_values = as_list(breaks)
    if len(break_values) == 1 and isinstance(break_values[0], int | float):
        value_range = _fit_value_range(state, x)
        edges = _divide_range(value_range, break_values[0])
        starts = np.maximum(edges[:-1], value_range["low"])
        has_whole_days = value_range["low"] % 1 == value_range["high"] % 1 == 0
        starts = np.ceil(starts) if has_whole_days else starts
        return edges, [label_date(start, time_zone) for start in starts]
    if isinstance(breaks, str):
        edges = compute_calendar_breaks(breaks, _fit_value_range(state, x), time_zone)
    else:
        edges = np.sort(
            as_vector(x.cast_constant(breaks) if isinstance(x, TypedColumn) else breaks)
        )
    return edges, [label_date(start, time_zone) for start in edges[:-1]]


def _format_interval_labels(
    edges: FloatArray, digits: int, right: bool, include_lowest: bool
) -> list[str]:
    """Format R's interval labels, increasing ``digits`` until all edges are distinct."""
    edges = edges + 0.0  # This converts -0.0 to 0.0.
    for precision in range(digits, MAX_SIGNIFICANT_DIGITS + 1):
        edge_labels = [f"{edge:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(edge_labels)) == len(edge_labels):
            break
    if edge_labels[0] == "-Inf" and edge_labels[-1] == "Inf":
        edge_labels[-1] = " Inf"  # R pads this label.
    interval_labels = [
        f"({lower},{upper}]" if right else f"[{lower},{upper})"
        for lower, upper in itertools.pairwise(edge_labels)
    ]
    if include_lowest and right:
        interval_labels[0] = "[" + interval_labels[0][1:]
    elif include_lowest:
        interval_labels[-1] = interval_labels[-1][:-1] + "]"
    return interval_labels
