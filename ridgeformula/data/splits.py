"""Splits of the rows into training and test sets.

Each row has a fold ID, which a ``Splits`` object interprets. Any chunk can therefore determine
its membership of every split independently.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from ridgeformula.arrays import BoolArray, IntArray


class Additive(Protocol):
    """A summary of rows that supports ``+``."""

    def __add__(self, other: Self, /) -> Self: ...


AdditiveT = TypeVar("AdditiveT", bound=Additive)


class Splits(Protocol):
    """A sequence of training and test sets, indexed from 0."""

    def __len__(self) -> int: ...

    def get_test_indices(self, fold_ids: IntArray) -> list[IntArray]:
        """Return the test row indices of each split."""

    def get_train_indices(self, split_index: int, fold_ids: IntArray) -> IntArray:
        """Return the training row indices of one split."""

    def count_train_occurrences(self, fold_ids: IntArray) -> Any:
        """Count the occurrences of each row in each training set, as (splits, rows)."""

    def get_group_indices(self, fold_ids: IntArray) -> list[IntArray]:
        """Return the row indices of groups such that each training set is a sum of groups."""

    def sum_train_groups(self, group_summaries: list[AdditiveT]) -> list[AdditiveT]:
        """Combine ``group_summaries`` into one summary for each training set."""

    def sum_test_groups(self, group_summaries: list[AdditiveT]) -> list[AdditiveT] | None:
        """Return the summary of each test set, or None if the groups do not determine it."""


@dataclass(frozen=True)
class KFoldSplits:
    """K-fold splits, each of which tests one fold and trains on the others.

    With ``is_forward_chaining``, the folds are in time order. Each split trains on the folds
    before its test fold, and the first fold is never tested.
    """

    fold_count: int
    is_forward_chaining: bool = False

    @property
    def _test_folds(self) -> range:
        return range(1 if self.is_forward_chaining else 0, self.fold_count)

    def __len__(self) -> int:
        return len(self._test_folds)

    def get_test_indices(self, fold_ids: IntArray) -> list[IntArray]:
        return self.get_group_indices(fold_ids)[self._test_folds.start :]

    def get_train_indices(self, split_index: int, fold_ids: IntArray) -> IntArray:
        return np.flatnonzero(self._get_train_mask(self._test_folds[split_index], fold_ids))

    def count_train_occurrences(self, fold_ids: IntArray) -> BoolArray:
        return self._get_train_mask(np.array(self._test_folds)[:, None], fold_ids)

    def _get_train_mask(self, test_fold: IntArray | int, fold_ids: IntArray) -> BoolArray:
        return np.asarray(
            fold_ids < test_fold if self.is_forward_chaining else fold_ids != test_fold
        )

    def get_group_indices(self, fold_ids: IntArray) -> list[IntArray]:
        # NumPy uses radix sort for narrow integers.
        fold_ids = fold_ids.astype(np.min_scalar_type(self.fold_count))
        sort_order = np.argsort(fold_ids, kind="stable")
        fold_starts = np.searchsorted(
            fold_ids[sort_order], np.arange(1, self.fold_count, dtype=fold_ids.dtype)
        )
        return np.split(sort_order, fold_starts)

    def sum_train_groups(self, group_summaries: list[AdditiveT]) -> list[AdditiveT]:
        # Subtracting a fold from the total would cause cancellation if it held an outlier.
        prefix_sums = list(itertools.accumulate(group_summaries[:-1]))
        if self.is_forward_chaining:
            return prefix_sums
        suffix_sums = list(itertools.accumulate(reversed(group_summaries[1:])))
        suffix_sums.reverse()
        interior_sums = (
            prefix + suffix
            for prefix, suffix in zip(prefix_sums[:-1], suffix_sums[1:], strict=True)
        )
        return [suffix_sums[0], *interior_sums, prefix_sums[-1]]

    def sum_test_groups(self, group_summaries: list[AdditiveT]) -> list[AdditiveT]:
        return group_summaries[self._test_folds.start :]


@dataclass(frozen=True)
class PredefinedSplits:
    """User-supplied splits. The fold ID of a row is its index.

    ``train_counts`` counts the occurrences of each row in each training set, and ``test_mask``
    flags the test rows. Both are (splits, rows).
    """

    train_counts: IntArray
    test_mask: BoolArray

    def __len__(self) -> int:
        return len(self.train_counts)

    def get_test_indices(self, fold_ids: IntArray) -> list[IntArray]:
        return [np.flatnonzero(split_mask[fold_ids]) for split_mask in self.test_mask]

    def get_train_indices(self, split_index: int, fold_ids: IntArray) -> IntArray:
        return np.repeat(np.arange(len(fold_ids)), self.train_counts[split_index, fold_ids])

    def count_train_occurrences(self, fold_ids: IntArray) -> IntArray:
        return self.train_counts[:, fold_ids]

    def get_group_indices(self, fold_ids: IntArray) -> list[IntArray]:
        return [self.get_train_indices(split_index, fold_ids) for split_index in range(len(self))]

    def sum_train_groups(self, group_summaries: list[AdditiveT]) -> list[AdditiveT]:
        return group_summaries

    def sum_test_groups(self, group_summaries: list[AdditiveT]) -> None:
        return None
