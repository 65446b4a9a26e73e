"""Chunked access to a Dask frame. Rows stay in their partitions; only summaries are transferred."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pandas as pd
from dask.delayed import delayed

from ridgeformula.additive import FieldwiseSum
from ridgeformula.arrays import IntArray, ModelData
from ridgeformula.data.checksums import Checksums
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.data.missing_values import MissingValueCounts
from ridgeformula.errors import RidgeError
from ridgeformula.parallel import limit_blas_threads, make_chunk_slices
from ridgeformula.progress import track_dask_tasks

T = TypeVar("T")

REDUCTION_FAN_IN = 4  # Each task of the tree reduction merges this many summaries.
DATA_CHANGED_MESSAGE = (
    "The Dask frame's rows have changed since the fit. Fit it again, and call its persist() first "
    "if it computes different values in each pass."
)
ORDER_CHANGED_MESSAGE = (
    "The Dask frame's row order has changed between passes, as it can after a merge or shuffle. "
    "Random folds and held-out predictions need a fixed order. Fit data.persist(), or write the "
    "frame with to_parquet() and fit what read_parquet() returns."
)
FOLDS_CHANGED_MESSAGE = (
    "The Dask frame's foldid, groups or time column has changed between passes. Fit "
    "data.persist(), so that the column is computed once."
)
# By NumPy's dtype kind: the pandas dtype that holds the same class labels and missing values.
NULLABLE_DTYPES = {"b": "boolean", "i": "Int64", "u": "UInt64", "O": "string"}


@dataclass(frozen=True)
class PartitionStats(FieldwiseSum):
    """The row counts, missing values and checksums that one pass recorded."""

    rows_per_partition: list[int]
    missing_counts: MissingValueCounts
    checksums: Checksums

    @classmethod
    def from_model_data(
        cls, model_data: ModelData, missing_counts: MissingValueCounts
    ) -> PartitionStats:
        return cls([len(model_data)], missing_counts, Checksums.from_model_data(model_data))


@dataclass(frozen=True)
class PartitionedData:
    """The ``ChunkedData`` implementation for a Dask frame, which is re-read in each pass.

    ``read_partition`` converts a partition, given its index. Every pass is checked against the
    ``PartitionStats`` of the first, which all derived instances share. The row order is checked
    only if ``should_check_order``, since sums over the rows do not depend on it.
    """

    dask_frame: Any
    read_partition: Callable[[pd.DataFrame, int], tuple[ModelData, MissingValueCounts]]
    meta: ModelData
    transforms: tuple[Callable[[ModelData], ModelData], ...] = ()
    should_check_order: bool = False
    _first_pass_stats: list[PartitionStats] = field(default_factory=list)
    _first_fold_checksums: list[Checksums] = field(default_factory=list)

    @property
    def partition_stats(self) -> PartitionStats:
        if not self._first_pass_stats:
            self._run_pass(len, max)  # Any pass records the statistics.
        return self._first_pass_stats[0]

    def reduce_chunks(
        self, summarize: Callable[[ModelData], T], merge: Callable[[T, T], T], chunk_rows: int
    ) -> T:
        def summarize_partition(model_data: ModelData) -> T:
            chunks = map(model_data.take_rows, make_chunk_slices(len(model_data), chunk_rows))
            return functools.reduce(merge, map(summarize, chunks))

        return self._run_pass(summarize_partition, merge)

    def map_chunks(self, transform: Callable[[ModelData], ModelData]) -> PartitionedData:
        return replace(self, meta=transform(self.meta), transforms=(*self.transforms, transform))

    def require_fixed_order(self) -> PartitionedData:
        return replace(self, should_check_order=True)

    def attach_folds(
        self,
        dask_frame: Any,
        read_partition: Callable[[pd.DataFrame, int], tuple[ModelData, MissingValueCounts]],
    ) -> PartitionedData:
        """Return the same rows, with a ``read_partition`` that also assigns fold IDs."""
        return replace(
            self, dask_frame=dask_frame, read_partition=read_partition, _first_fold_checksums=[]
        )

    def reduce_groups(
        self,
        get_group_indices: Callable[[IntArray], list[IntArray]],
        summarize: Callable[[int, ModelData], T],
        merge: Callable[[T, T], T],
        chunk_rows: int,
    ) -> list[T]:
        def reduce_group(model_data: ModelData, group_index: int, row_indices: IntArray) -> T:
            chunks = (
                model_data.take_rows(row_indices[chunk_slice])
                for chunk_slice in make_chunk_slices(len(row_indices), chunk_rows)
            )
            return functools.reduce(merge, (summarize(group_index, chunk) for chunk in chunks))

        def summarize_partition(model_data: ModelData) -> list[T]:
            assert model_data.fold_ids is not None
            return [
                reduce_group(model_data, *group)
                for group in enumerate(get_group_indices(model_data.fold_ids))
            ]

        return self._run_pass(summarize_partition, lambda left, right: [*map(merge, left, right)])

    def _run_pass(self, summarize: Callable[[ModelData], T], merge: Callable[[T, T], T]) -> T:
        """Summarize each partition in one pass, and check the partition statistics."""
        # The tasks must not refer to self, which holds the whole frame.
        read_partition = self.read_partition
        transforms = self.transforms

        def process_partition(
            partition: pd.DataFrame, partition_index: int
        ) -> tuple[PartitionStats, T]:
            model_data, missing_counts = read_partition(partition, partition_index)
            stats = PartitionStats.from_model_data(model_data, missing_counts)
            for transform in transforms:
                model_data = transform(model_data)
            return stats, summarize(model_data)

        def merge_results(
            left: tuple[PartitionStats, T], right: tuple[PartitionStats, T]
        ) -> tuple[PartitionStats, T]:
            first_stats, first_summary = left
            second_stats, second_summary = right
            return first_stats + second_stats, merge(first_summary, second_summary)

        stats, summary = reduce_partitions(self.dask_frame, process_partition, merge_results)
        self.check_partition_stats(stats)
        return summary

    def check_partition_stats(self, stats: PartitionStats) -> None:
        """Record the ``stats`` of the first pass, and raise if those of a later pass differ."""
        if not self._first_pass_stats:
            stats.missing_counts.check_rows_remain()
            stats.missing_counts.warn_dropped_rows()
            self._first_pass_stats.append(stats)
            self._first_fold_checksums.append(stats.checksums)
            return
        actual, expected = stats.checksums, self._first_pass_stats[0].checksums
        if not actual.has_same_values(expected):
            raise RidgeError(DATA_CHANGED_MESSAGE)
        if self.should_check_order and not actual.has_same_order(expected):
            raise RidgeError(ORDER_CHANGED_MESSAGE)
        if not self._first_fold_checksums:
            self._first_fold_checksums.append(actual)
        elif not actual.has_same_folds(self._first_fold_checksums[0]):
            raise RidgeError(FOLDS_CHANGED_MESSAGE)


def map_partitions(dask_frame: Any, function: Callable[[pd.DataFrame], Any]) -> Any:
    """Apply ``function`` lazily. It returns a Series, or a frame whose columns have one dtype.

    The dtype that pandas infers for class labels depends on whether a partition is empty or has a
    missing prediction. The metadata and every partition are therefore cast to one nullable dtype.
    """
    meta = function(dask_frame._meta)
    inferred_dtype = meta.to_numpy().dtype
    dtype = NULLABLE_DTYPES.get(inferred_dtype.kind, inferred_dtype)
    # Unless every consumer of a merge or shuffle selects columns, Dask's optimizer may run it once
    # for each, in different row orders, and data.assign(prediction=result) then mismatches rows.
    # It drops a selection of all the columns in their own order, so this one reverses them.
    dask_frame = dask_frame[list(dask_frame.columns.unique()[::-1])]
    return dask_frame.map_partitions(
        lambda partition: function(partition).astype(dtype), meta=meta.astype(dtype)
    )


def select_dask_columns(dask_frame: Any, column_names: Iterable[str]) -> Any:
    """Select ``column_names``, so that the other columns are never read from disk."""
    column_indices = FrameAdapter(dask_frame._meta).get_column_indices(list(column_names))
    return dask_frame[list(dask_frame.columns[sorted(set(column_indices))])]


def reduce_partitions(
    dask_frame: Any, read_partition: Callable[[pd.DataFrame, int], T], merge: Callable[[T, T], T]
) -> T:
    """Call ``read_partition(partition, index)`` on the workers, and merge the results in order."""
    # As a separate graph key, the function and its schema are sent to each worker only once.
    shared_reader = delayed([read_partition], traverse=False)
    tasks = [
        delayed(_call_shared_reader)(shared_reader, partition, i)
        for i, partition in enumerate(dask_frame.to_delayed())
    ]
    while len(tasks) > 1:
        task_batches = (
            tasks[i : i + REDUCTION_FAN_IN] for i in range(0, len(tasks), REDUCTION_FAN_IN)
        )
        tasks = [delayed(functools.reduce)(merge, task_batch) for task_batch in task_batches]
    with track_dask_tasks(), limit_blas_threads():  # Dask's threads already use the cores.
        summary: T = tasks[0].compute()
    return summary


def _call_shared_reader(
    shared_reader: list[Callable[[pd.DataFrame, int], T]],
    partition: pd.DataFrame,
    partition_index: int,
) -> T:
    return shared_reader[0](partition, partition_index)
