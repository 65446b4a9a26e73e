"""Assignment of rows, groups or times to folds, which are indexed from 0."""

from __future__ import annotations

import heapq
import math
from typing import Any

import numpy as np

from ridgeformula.arrays import IntArray
from ridgeformula.errors import RidgeError
from ridgeformula.parallel import parallel_map

SHUFFLE_BLOCK_ROWS = 2**16


def assign_shuffled_folds(
    seed: list[int], fold_count: int, row_count: int, row_slice: slice | None = None
) -> IntArray:
    """Return random balanced fold IDs, for all rows or only for ``row_slice``.

    Rows are shuffled in blocks, each with its own random stream. A Dask partition can therefore
    compute its fold IDs independently, and they equal those of the same data in memory.
    """
    start, stop, _ = (row_slice or slice(None)).indices(row_count)
    block_rows = fold_count * math.ceil(SHUFFLE_BLOCK_ROWS / fold_count)
    fold_dtype = _get_fold_dtype(fold_count)

    def shuffle_block(block_index: int) -> IntArray:
        block_length = min(block_rows, row_count - block_index * block_rows)
        fold_ids = np.tile(np.arange(fold_count), math.ceil(block_length / fold_count))[
            :block_length
        ]
        return (
            np.random.default_rng([*seed, block_index])
            .permuted(fold_ids, out=fold_ids)
            .astype(fold_dtype)
        )

    first_block = start // block_rows
    shuffled_blocks = parallel_map(
        shuffle_block, range(first_block, max(math.ceil(stop / block_rows), first_block + 1))
    )
    return np.concatenate(shuffled_blocks)[
        start - first_block * block_rows : stop - first_block * block_rows
    ]


def assign_stratified_folds(seed: list[int], fold_count: int, class_codes: IntArray) -> IntArray:
    """Return random balanced fold IDs, stratified by ``class_codes``."""
    permutation = np.random.default_rng(seed).permutation(len(class_codes))
    fold_ids = np.empty(len(class_codes), dtype=_get_fold_dtype(fold_count))
    fold_ids[permutation[np.argsort(class_codes[permutation], kind="stable")]] = (
        np.arange(len(class_codes)) % fold_count
    )
    return fold_ids


def assign_group_folds(seed: list[int], fold_count: int, group_sizes: IntArray) -> IntArray:
    """Return a fold ID for each group, adding groups in random order to the smallest fold."""
    _check_distinct_count("groups", len(group_sizes), fold_count, fold_count)
    fold_ids = np.empty(len(group_sizes), dtype=np.intp)
    fold_heap = [(0, fold_id) for fold_id in range(fold_count)]  # Items are (size, ID).
    for group_index in np.random.default_rng(seed).permutation(len(group_sizes)):
        fold_size, fold_id = fold_heap[0]
        fold_ids[group_index] = fold_id
        heapq.heapreplace(fold_heap, (fold_size + int(group_sizes[group_index]), fold_id))
    return fold_ids


def assign_time_folds(
    fold_count: int, rows_per_time: IntArray, initial_fraction: float
) -> IntArray:
    """Return a period for each time: ``initial_fraction`` of the rows, then ``fold_count`` more."""
    _check_distinct_count("time", len(rows_per_time), fold_count + 1, fold_count)
    midpoints = np.cumsum(rows_per_time) - rows_per_time / 2
    period_ids = np.arange(1, fold_count + 1)
    start_fractions = np.linspace(initial_fraction, 1, fold_count, endpoint=False)
    start_indices = np.searchsorted(midpoints, rows_per_time.sum() * start_fractions)
    # Period j starts at time index j plus an offset. Non-decreasing offsets give every period at
    # least one time, however unevenly the rows are tied.
    start_offsets = np.maximum.accumulate(
        (start_indices - period_ids).clip(0, len(rows_per_time) - fold_count - 1)
    )
    return np.searchsorted(start_offsets + period_ids, np.arange(len(rows_per_time)), side="right")


def sample_row_indices(max_count: int, row_count: int) -> IntArray:
    """Return a deterministic sorted sample of at most ``max_count`` row indices."""
    return np.sort(
        np.random.default_rng(0).choice(row_count, min(max_count, row_count), replace=False)
    )


def _get_fold_dtype(fold_count: int) -> np.dtype[Any]:
    """Return the narrowest signed integer dtype that can represent ``fold_count``."""
    return np.min_scalar_type(-fold_count - 1)


def _check_distinct_count(
    argument_name: str, distinct_count: int, required_count: int, fold_count: int
) -> None:
    if distinct_count < required_count:
        raise RidgeError(
            f"{argument_name} has {distinct_count:,} different values, and nfolds={fold_count} "
            f"needs at least {required_count}. Use fewer folds."
        )
