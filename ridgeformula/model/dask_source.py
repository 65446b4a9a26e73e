"""Training data in a Dask frame, which is read again whenever its rows are needed."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ridgeformula.arrays import BoolArray, IntArray, ModelData
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.data.missing_values import MissingValueCounts
from ridgeformula.data.partitions import (
    DATA_CHANGED_MESSAGE,
    FOLDS_CHANGED_MESSAGE,
    PartitionedData,
    PartitionStats,
    map_partitions,
    reduce_partitions,
    select_dask_columns,
)
from ridgeformula.data.splits import KFoldSplits
from ridgeformula.design.model_frame import ModelFrame
from ridgeformula.design.plan import DesignOptions
from ridgeformula.design.schema import DesignSchema
from ridgeformula.design.schema_fitting import fit_schema_partitioned
from ridgeformula.errors import RidgeError
from ridgeformula.families.family import Family
from ridgeformula.model.data_source import SplitResult
from ridgeformula.model.retained_columns import check_no_missing_labels, check_not_predictor
from ridgeformula.model.split_config import SplitConfig, to_sortable_index
from ridgeformula.selection import folds
from ridgeformula.selection.evaluators import FoldAssignment

MAX_DISTINCT_FOLD_LABELS = 2_000_000  # One task holds all values of foldid, groups or time.
RESPONSE_CHUNK_ROWS = 2**20  # for a pass that reads only the response

# Maps a partition, its index and its mask of complete rows to the fold IDs of those rows.
FoldIdFunction: TypeAlias = Callable[[pd.DataFrame, int, BoolArray], IntArray]


@dataclass(frozen=True)
class PartitionReader:
    """A converter from a partition to arrays. It is sent to workers, so it holds no Dask frame."""

    schema: DesignSchema
    family: Family
    weights_column: str | None
    fold_id_func: FoldIdFunction | None = None

    def __call__(
        self, partition: pd.DataFrame, partition_index: int
    ) -> tuple[ModelData, MissingValueCounts]:
        model_data, model_frame = self._evaluate_partition(partition)
        if self.fold_id_func is not None:
            model_data = replace(
                model_data,
                fold_ids=self.fold_id_func(partition, partition_index, model_frame.complete_mask),
            )
        return model_data, model_frame.missing_counts

    def read_complete_rows(self, partition: pd.DataFrame) -> tuple[ModelData, BoolArray]:
        model_data, model_frame = self._evaluate_partition(partition)
        return model_data, model_frame.complete_mask

    def _evaluate_partition(self, partition: pd.DataFrame) -> tuple[ModelData, ModelFrame]:
        model_frame = self.schema.evaluate_frame(
            FrameAdapter(partition),
            with_response=True,
            weights=self.weights_column,
            is_training=True,
        )
        model_data = self.schema.build_model_data(model_frame, as_partition=True)
        self.family.check_support(model_data.y, self.schema.response)
        return model_data, model_frame


@dataclass(frozen=True)
class DaskSource:
    """The ``DataSource`` for a Dask frame, of which the fit reads ``source_columns``."""

    dask_frame: Any
    source_columns: list[str]
    reader: PartitionReader
    chunked_data: PartitionedData

    @classmethod
    def from_options(cls, options: DesignOptions, data: Any, family: Family) -> DaskSource:
        schema, source_columns = fit_schema_partitioned(options, data)
        reader = PartitionReader(schema, family, options.weights)
        dask_frame = select_dask_columns(data, source_columns)
        meta = reader.read_complete_rows(dask_frame._meta)[0]
        return cls(data.copy(), source_columns, reader, PartitionedData(dask_frame, reader, meta))

    @property
    def schema(self) -> DesignSchema:
        return self.reader.schema

    @property
    def missing_counts(self) -> MissingValueCounts:
        return self.chunked_data.partition_stats.missing_counts

    def describe_date_location(self) -> str | None:
        return FrameAdapter(self.dask_frame._meta).describe_date_location()

    def apply_to_fitted_rows(self, func: Callable[[ModelData, pd.Index[Any]], Any]) -> Any:
        reader = self.reader  # The tasks must not capture self, which holds the whole frame.
        dask_frame = self.chunked_data.dask_frame

        def apply_to_partition(partition: pd.DataFrame) -> Any:
            model_data, complete_mask = reader.read_complete_rows(partition)
            return func(model_data, partition.index[complete_mask])

        return map_partitions(dask_frame, apply_to_partition)

    def get_fitted_index(self) -> pd.Index[Any]:
        reader = self.reader

        def read_index(
            partition: pd.DataFrame, _: int
        ) -> list[tuple[PartitionStats, pd.Index[Any]]]:
            model_data, model_frame = reader._evaluate_partition(partition)
            return [
                (
                    PartitionStats.from_model_data(model_data, model_frame.missing_counts),
                    partition.index[model_frame.complete_mask],
                )
            ]

        # The checksums come from the same pass as the index, and so verify the index's order.
        partition_results = reduce_partitions(
            self.chunked_data.dask_frame, read_index, operator.add
        )
        partition_stats, indexes = zip(*partition_results, strict=True)
        self.chunked_data.require_fixed_order().check_partition_stats(
            reduce(operator.add, partition_stats)
        )
        first_index, *other_indexes = [index for index in indexes if len(index)]
        index: pd.Index[Any] = first_index.append(other_indexes)
        return index

    def sample_rows(self, max_rows: int) -> pd.DataFrame:
        reader = self.reader
        offsets = self._partition_offsets
        sampled_indices = folds.sample_row_indices(max_rows, int(offsets[-1]))

        def sample_partition(
            sampled_rows: pd.DataFrame, partition_index: int
        ) -> list[pd.DataFrame]:
            model_data, complete_mask = reader.read_complete_rows(sampled_rows)
            local_indices = sampled_indices[
                (offsets[partition_index] <= sampled_indices)
                & (sampled_indices < offsets[partition_index + 1])
            ]
            local_indices = local_indices - offsets[partition_index]
            return [
                sampled_rows[complete_mask].iloc[
                    local_indices[model_data.weights[local_indices] > 0]
                ]
            ]

        samples = reduce_partitions(self.chunked_data.dask_frame, sample_partition, operator.add)
        sampled_rows: pd.DataFrame = pd.concat(
            [partition_sample for partition_sample in samples if len(partition_sample)] or samples
        )
        return sampled_rows

    @property
    def _partition_offsets(self) -> IntArray:
        """The offset of each partition among the complete rows, followed by their total count."""
        return np.cumsum([0, *self.chunked_data.partition_stats.rows_per_partition])

    def assign_folds(self, split_config: SplitConfig) -> SplitResult:
        return (
            self._assign_folds_by_label(split_config)
            if split_config.label_argument
            else self._assign_random_folds(split_config)
        )

    def _assign_folds_by_label(self, split_config: SplitConfig) -> SplitResult:
        """Assign folds from ``foldid``, ``groups`` or ``time``, after a pass to count labels."""
        check_not_predictor(split_config.label_argument, split_config.labels, self.schema)
        dask_frame = select_dask_columns(
            self.dask_frame, [*self.source_columns, split_config.labels]
        )
        label_column = _LabelColumn(split_config.label_argument, split_config.labels)
        label_counts = reduce_partitions(
            dask_frame, partial(label_column.count_labels, self.reader), _add_label_counts
        )
        label_counts = label_counts.iloc[np.argsort(pd.factorize(label_counts.index, sort=True)[0])]
        splits, fold_ids_by_repeat = split_config.assign_label_folds(label_counts.to_numpy())
        fold_id_funcs = [
            partial(label_column.map_fold_ids, label_counts.index, label_fold_ids)
            for label_fold_ids in fold_ids_by_repeat
        ]
        return SplitResult(
            [
                FoldAssignment(self._attach_folds(dask_frame, fold_id_func), splits)
                for fold_id_func in fold_id_funcs
            ]
        )

    def _assign_random_folds(self, split_config: SplitConfig) -> SplitResult:
        """Assign the same random folds as in memory. Each partition takes its slice of them."""
        offsets = self._partition_offsets
        classes = self._collect_stratification_classes()
        assignments = []
        for seed in split_config.seeds:
            if classes is None:
                get_fold_ids = partial(
                    folds.assign_shuffled_folds, seed, split_config.nfolds, offsets[-1]
                )
            else:
                get_fold_ids = partial(
                    operator.getitem,
                    folds.assign_stratified_folds(seed, split_config.nfolds, classes),
                )
            fold_id_func = partial(_slice_fold_ids, get_fold_ids, offsets)
            chunked_data = self._attach_folds(
                self.chunked_data.dask_frame, fold_id_func
            ).require_fixed_order()
            assignments.append(FoldAssignment(chunked_data, KFoldSplits(split_config.nfolds)))
        return SplitResult(assignments, is_stratified=classes is not None)

    def _attach_folds(self, dask_frame: Any, fold_id_func: FoldIdFunction) -> PartitionedData:
        return self.chunked_data.attach_folds(
            dask_frame, replace(self.reader, fold_id_func=fold_id_func)
        )

    def _collect_stratification_classes(self) -> IntArray | None:
        """Return each row's class for stratified folds, from one pass at one byte per row."""
        family = self.reader.family
        if family.get_stratification_classes(self.chunked_data.meta.y) is None:
            return None
        chunk_classes = self.chunked_data.require_fixed_order().reduce_chunks(
            lambda chunk: [family.get_stratification_classes(chunk.y)],
            operator.add,
            RESPONSE_CHUNK_ROWS,
        )
        return (
            None
            if any(classes is None for classes in chunk_classes)
            else np.concatenate(chunk_classes)
        )


def _slice_fold_ids(
    get_fold_ids: Callable[[slice], IntArray],
    offsets: IntArray,
    partition: pd.DataFrame,
    partition_index: int,
    complete_mask: BoolArray,
) -> IntArray:
    """Return the partition's slice of the fold IDs of all rows, as a ``FoldIdFunction``."""
    start, stop = offsets[partition_index : partition_index + 2]
    if complete_mask.sum() != stop - start:
        raise RidgeError(DATA_CHANGED_MESSAGE)
    return get_fold_ids(slice(start, stop))


@dataclass(frozen=True)
class _LabelColumn:
    """The column that ``foldid``, ``groups`` or ``time`` names."""

    argument_name: str
    column_name: str

    def _read_labels(self, partition: pd.DataFrame, complete_mask: BoolArray) -> pd.Index[Any]:
        labels = FrameAdapter(partition).read_label_column(self.column_name)[complete_mask]
        check_no_missing_labels(self.argument_name, labels)
        return to_sortable_index(self.argument_name, labels)

    def count_labels(
        self, reader: PartitionReader, partition: pd.DataFrame, partition_index: int
    ) -> pd.Series[int]:
        return self._read_labels(partition, reader.read_complete_rows(partition)[1]).value_counts(
            sort=False
        )

    def map_fold_ids(
        self,
        known_labels: pd.Index[Any],
        label_fold_ids: IntArray,
        partition: pd.DataFrame,
        partition_index: int,
        complete_mask: BoolArray,
    ) -> IntArray:
        """Look up the fold ID of each row's label in ``known_labels``, as a ``FoldIdFunction``."""
        label_indices = known_labels.get_indexer(self._read_labels(partition, complete_mask))
        if (label_indices < 0).any():
            raise RidgeError(FOLDS_CHANGED_MESSAGE)
        return label_fold_ids[label_indices]


def _add_label_counts(left_counts: pd.Series[int], right_counts: pd.Series[int]) -> pd.Series[int]:
    if left_counts.empty or right_counts.empty:
        return right_counts if left_counts.empty else left_counts
    label_counts = pd.concat([left_counts, right_counts]).groupby(level=0, sort=False).sum()
    if len(label_counts) > MAX_DISTINCT_FOLD_LABELS:
        raise RidgeError(
            f"With a Dask frame, foldid, groups and time may have {MAX_DISTINCT_FOLD_LABELS:,} "
            f"distinct values, but the column has at least {len(label_counts):,}. Use a coarser "
            "column, such as the day."
        )
    return label_counts
