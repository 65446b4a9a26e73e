"""Quantiles of numeric columns that do not disclose an individual row's value.

A quantile is exact if at least ``MIN_CELL_ROWS`` rows share it. Otherwise it is rounded to about
the spacing of the neighbouring rows, and has at least that many rows on each side. The outer
quantiles are rounded inwards, which keeps them inside the domain of a function such as the logit.
A column that has no useful range of this kind keeps its full range, except in default
files and reports.
"""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.formula.values import FLOAT64_EXACT_INTEGER_LIMIT
from ridgeformula.inference.grid_values import GRID_POINTS, GridColumn
from ridgeformula.model.model_info import MIN_CELL_ROWS

MIN_ROWS_FOR_SAFE_RANGE = 30  # With fewer, a redacted range excludes too much of the data.
QUANTILE_PROBABILITIES = (0.01, 0.1, 0.5, 0.9, 0.99)
MEDIAN_INDEX = 2
MAX_QUANTILE_DIGITS = 3


def summarize_numeric_columns(block: FloatArray) -> list[GridColumn]:
    """Return a ``GridColumn`` from the finite entries of each column of the 2-D ``block``."""
    sorted_block = np.sort(np.where(np.isfinite(block), block, np.nan), axis=0)  # NaN sorts last.
    last_index = (np.count_nonzero(~np.isnan(sorted_block), axis=0) - 1).clip(0)
    is_integer = ~np.any((sorted_block != sorted_block.round()) & ~np.isnan(sorted_block), axis=0)
    is_integer &= np.fmax.reduce(abs(sorted_block), axis=0) < FLOAT64_EXACT_INTEGER_LIMIT
    is_shared = _flag_shared_values(sorted_block)
    quantile_indices = _select_quantile_indices(sorted_block, last_index)
    quantiles = _round_quantiles(sorted_block, quantile_indices, last_index, is_shared, is_integer)

    # A column is discrete if its range holds only a few values, all of them shared.
    row_indices = np.arange(len(sorted_block))[:, None]
    in_range = (quantile_indices[0] <= row_indices) & (row_indices <= quantile_indices[-1])
    is_first_occurrence = in_range & (
        (row_indices == quantile_indices[0]) | (np.diff(sorted_block, axis=0, prepend=0) != 0)
    )
    is_discrete = (is_shared | ~in_range).all(axis=0) & (
        is_first_occurrence.sum(axis=0) <= GRID_POINTS
    )

    is_disclosable = _flag_disclosable_values(sorted_block, quantiles)
    has_disclosable_range = is_disclosable.all(axis=0) & (quantiles[0] < quantiles[-1])
    exact_indices = np.outer([0, *QUANTILE_PROBABILITIES[1:-1], 1], last_index).round().astype(int)
    exact_quantiles = np.take_along_axis(sorted_block, exact_indices, axis=0)
    is_complete = ~np.isnan(sorted_block[-1])
    is_indicator = ((sorted_block == 0) | (sorted_block == 1) | np.isnan(sorted_block)).all(axis=0)

    grid_columns = []
    for j, column_quantiles in enumerate(quantiles.T.tolist()):
        kind = "whole number" if is_integer[j] else "number"
        reference_value = column_quantiles[MEDIAN_INDEX]
        if not is_disclosable[MEDIAN_INDEX, j]:  # NaN is valid if fitted rows have missing values.
            reference_value = None if is_complete[j] else np.nan
        full_range = exact_quantiles[:, j].tolist()
        if np.isnan(full_range[0]):
            grid_column = GridColumn(kind, reference_value, [])
        elif is_indicator[j]:  # Like a logical, it has no value to disclose.
            grid_column = GridColumn(kind, full_range[MEDIAN_INDEX], full_range)
        elif has_disclosable_range[j] and is_discrete[j]:
            grid_column = GridColumn(
                kind,
                reference_value,
                column_quantiles,
                points=sorted_block[is_first_occurrence[:, j], j].tolist(),
            )
        elif has_disclosable_range[j] and last_index[j] + 1 >= MIN_ROWS_FOR_SAFE_RANGE:
            grid_column = GridColumn(kind, reference_value, column_quantiles)
        elif full_range[0] == full_range[-1] == reference_value:
            grid_column = GridColumn(kind, reference_value, full_range)
        else:
            redacted = GridColumn(
                kind, reference_value, column_quantiles if has_disclosable_range[j] else []
            )
            reference_value = (
                full_range[MEDIAN_INDEX] if reference_value is None else reference_value
            )
            grid_column = GridColumn(kind, reference_value, full_range, redacted=redacted)
        grid_columns.append(grid_column)
    return grid_columns


def _flag_disclosable_values(sorted_block: FloatArray, candidates: FloatArray) -> BoolArray:
    """Flag the ``candidates`` that have ``MIN_CELL_ROWS`` rows at or beyond them on each side."""
    tail_counts = [
        [(sorted_block <= row).sum(axis=0), (sorted_block >= row).sum(axis=0)] for row in candidates
    ]
    return np.asarray(np.min(tail_counts, axis=1) >= MIN_CELL_ROWS)


def _flag_shared_values(sorted_block: FloatArray) -> BoolArray:
    """Flag the entries of the sorted columns that occur in at least ``MIN_CELL_ROWS`` rows."""
    is_run_start = sorted_block[MIN_CELL_ROWS - 1 :] == sorted_block[: 1 - MIN_CELL_ROWS]
    is_shared = np.zeros(sorted_block.shape, dtype=bool)
    for shift in range(MIN_CELL_ROWS):
        is_shared[shift : shift + len(is_run_start)] |= is_run_start
    return is_shared


def _select_quantile_indices(sorted_block: FloatArray, last_index: IntArray) -> IntArray:
    """Return the row of each quantile, as (quantiles, columns), away from the extreme rows."""
    margin = np.minimum(MIN_CELL_ROWS - 1, last_index // 2)
    quantile_indices = np.outer(QUANTILE_PROBABILITIES, last_index).round().astype(int)
    lowest_quantile, highest_quantile = np.take_along_axis(
        sorted_block, quantile_indices[[0, -1]], axis=0
    )
    # A column that is nearly always 0 has its range in the remaining rows.
    quantile_indices[0, lowest_quantile == highest_quantile] = 0
    quantile_indices[-1, lowest_quantile == highest_quantile] = last_index[
        lowest_quantile == highest_quantile
    ]
    return np.asarray(quantile_indices.clip(margin, last_index - margin))


def _round_quantiles(
    sorted_block: FloatArray,
    quantile_indices: IntArray,
    last_index: IntArray,
    is_shared: BoolArray,
    is_integer: BoolArray,
) -> FloatArray:
    """Return the entries at ``quantile_indices``, rounded unless they are shared."""
    exact_quantiles = np.take_along_axis(sorted_block, quantile_indices, axis=0)
    # Each quantile has a window of rows, which extends inwards from the outer quantiles.
    window_size = MIN_CELL_ROWS - 1
    window_starts = quantile_indices - np.array([0, *[window_size // 2] * 3, window_size])[:, None]
    window_low, window_high = (
        np.take_along_axis(sorted_block, row_indices.clip(0, last_index), axis=0)
        for row_indices in (window_starts, window_starts + window_size)
    )
    # The digits count from the range if that is smaller than the value, as for calendar years.
    min_resolution = np.fmin(
        abs(exact_quantiles), exact_quantiles[-1] - exact_quantiles[0]
    ) / 10 ** (MAX_QUANTILE_DIGITS - 1)
    resolution = np.fmax(window_high - window_low, min_resolution)
    decimals = -np.floor(np.log10(np.where(resolution > 0, resolution, 1)))
    decimals = np.where(is_integer, decimals.clip(max=0), decimals)
    # Negative powers of ten are inexact, so both directions scale by an integer.
    multiplier, divisor = 10.0 ** decimals.clip(0), 10.0 ** (-decimals).clip(0)
    scaled_quantiles = exact_quantiles * multiplier / divisor
    rounded_multiples = np.vstack(
        [
            np.floor(scaled_quantiles[0]) + 1,
            scaled_quantiles[1:-1].round(),
            np.ceil(scaled_quantiles[-1]) - 1,
        ]
    )
    is_exact = np.take_along_axis(is_shared, quantile_indices, axis=0) | (resolution == 0)
    rounded_quantiles = (
        np.where(is_exact, exact_quantiles, rounded_multiples * divisor / multiplier) + 0.0
    )  # Not -0.
    return np.sort(
        rounded_quantiles.clip(
            rounded_quantiles[[0, -1]].min(axis=0), rounded_quantiles[[0, -1]].max(axis=0)
        ),
        axis=0,
    )
