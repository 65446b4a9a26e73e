"""Training data in memory, stored as a private copy from which the model can be refitted."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import IntArray, ModelData
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.missing_values import MissingValueCounts
from ridgeformula.data.splits import KFoldSplits, PredefinedSplits, Splits
from ridgeformula.design.plan import DesignOptions
from ridgeformula.design.schema import DesignSchema
from ridgeformula.design.schema_fitting import fit_schema_in_memory
from ridgeformula.errors import RidgeError
from ridgeformula.families.family import Family
from ridgeformula.model.data_source import SplitResult
from ridgeformula.model.retained_columns import RetainedColumns
from ridgeformula.model.split_config import SplitConfig, to_sortable_index
from ridgeformula.selection import folds
from ridgeformula.selection.evaluators import FoldAssignment
from ridgeformula.selection.r_random import generate_r_folds


@dataclass(frozen=True)
class MemorySource:
    """The ``DataSource`` for a pandas, polars or pyarrow frame, or a dict of columns."""

    schema: DesignSchema
    family: Family
    model_data: ModelData
    retained_columns: RetainedColumns
    missing_counts: MissingValueCounts

    @classmethod
    def from_options(cls, options: DesignOptions, data: Any, family: Family) -> MemorySource:
        schema, model_data, model_frame = fit_schema_in_memory(options, FrameAdapter(data))
        family.check_support(model_data.y, schema.response)
        return cls(
            schema,
            family,
            model_data,
            RetainedColumns.from_model_frame(model_frame, schema, model_data),
            model_frame.missing_counts,
        )

    @property
    def chunked_data(self) -> InMemoryData:
        return InMemoryData(self.model_data)

    def describe_date_location(self) -> str | None:
        return self.retained_columns.describe_date_location()

    def apply_to_fitted_rows(self, func: Callable[[ModelData, pd.Index[Any]], Any]) -> Any:
        return func(self.model_data, self.retained_columns.index)

    def get_fitted_index(self) -> pd.Index[Any]:
        return self.retained_columns.index

    def sample_rows(self, max_rows: int) -> pd.DataFrame:
        sampled_indices = folds.sample_row_indices(max_rows, len(self.model_data))
        return self.retained_columns.get_fitted_rows(
            sampled_indices[self.model_data.weights[sampled_indices] > 0]
        )

    def assign_folds(self, split_config: SplitConfig) -> SplitResult:
        if split_config.splits is not None:
            return SplitResult(
                [
                    self._create_assignment(
                        np.arange(len(self.model_data)), self._build_predefined_splits(split_config)
                    )
                ]
            )
        if split_config.label_argument:
            return self._assign_folds_by_label(split_config)
        row_count = len(self.model_data)
        classes = (
            self.family.get_stratification_classes(self.model_data.y)
            if split_config.r_seed is None
            else None
        )
        if split_config.r_seed is not None:
            fold_ids_by_repeat = [
                *itertools.islice(
                    generate_r_folds(split_config.r_seed, row_count, split_config.nfolds),
                    split_config.repeats,
                )
            ]
        elif classes is not None:
            fold_ids_by_repeat = [
                folds.assign_stratified_folds(seed, split_config.nfolds, classes)
                for seed in split_config.seeds
            ]
        else:
            fold_ids_by_repeat = [
                folds.assign_shuffled_folds(seed, split_config.nfolds, row_count)
                for seed in split_config.seeds
            ]
        assignments = [
            self._create_assignment(fold_ids, KFoldSplits(split_config.nfolds))
            for fold_ids in fold_ids_by_repeat
        ]
        return SplitResult(
            assignments,
            _to_public_foldid(fold_ids_by_repeat, first_id=1),
            is_stratified=classes is not None,
        )

    def _create_assignment(self, fold_ids: IntArray, splits: Splits) -> FoldAssignment:
        return FoldAssignment(InMemoryData(replace(self.model_data, fold_ids=fold_ids)), splits)

    def _assign_folds_by_label(self, split_config: SplitConfig) -> SplitResult:
        """Assign folds from ``foldid``, ``groups`` or ``time``."""
        user_labels = self.retained_columns.resolve_labels(
            split_config.label_argument, split_config.labels
        )
        label_codes = pd.factorize(
            to_sortable_index(split_config.label_argument, user_labels), sort=True
        )[0]
        splits, label_folds_by_repeat = split_config.assign_label_folds(np.bincount(label_codes))
        fold_ids_by_repeat = [
            label_fold_ids[label_codes] for label_fold_ids in label_folds_by_repeat
        ]
        assignments = [self._create_assignment(fold_ids, splits) for fold_ids in fold_ids_by_repeat]
        if split_config.label_argument == "foldid":
            return SplitResult(assignments, user_labels.to_numpy(copy=True))
        return SplitResult(
            assignments,
            _to_public_foldid(fold_ids_by_repeat, first_id=0 if splits.is_forward_chaining else 1),
        )

    def _build_predefined_splits(self, split_config: SplitConfig) -> PredefinedSplits:
        """Convert the user's ``splits``, which index all rows of the data, to the complete rows."""
        complete_mask = self.retained_columns.complete_mask
        try:
            count_pairs = [
                (
                    _count_row_occurrences(train, len(complete_mask)),
                    _count_row_occurrences(test, len(complete_mask)),
                )
                for train, test in self._get_split_pairs(split_config)
            ]
        except RidgeError:
            raise  # This error concerns groups, not splits.
        except (TypeError, ValueError) as error:
            raise RidgeError(
                f"splits must be a scikit-learn splitter or (train, test) pairs: {error}."
            ) from error
        if not count_pairs:
            raise RidgeError("There is nothing to score: splits is empty.")
        train_counts, test_counts = np.array(count_pairs).swapaxes(0, 1)[..., complete_mask]
        for split_number, (train, test) in enumerate(
            zip(train_counts, test_counts, strict=True), 1
        ):
            if np.any((train > 0) & (test > 0)):
                raise RidgeError(f"Split {split_number} tests rows that it also trains on.")
            if not self.model_data.weights[train > 0].any():
                raise RidgeError(f"Split {split_number} has no complete rows to train on.")
        return PredefinedSplits(train_counts, test_counts > 0)

    def _get_split_pairs(self, split_config: SplitConfig) -> Any:
        """Return the (train, test) row indices, from a sequence or a scikit-learn splitter."""
        if not hasattr(split_config.splits, "get_n_splits"):
            return split_config.splits
        # A splitter receives all rows. Incomplete rows take the previous complete row's labels.
        previous_complete_indices = np.cumsum(self.retained_columns.complete_mask) - 1
        classes = self.family.get_stratification_classes(self.model_data.y)
        groups = None
        if split_config.label_argument:
            group_labels = self.retained_columns.resolve_labels("groups", split_config.labels)
            groups = group_labels.to_numpy()[previous_complete_indices]
        y = self.model_data.y[0] if classes is None else classes
        return split_config.splits.split(
            np.zeros((len(previous_complete_indices), 1)), y[previous_complete_indices], groups
        )


def _count_row_occurrences(selection: Any, row_count: int) -> IntArray:
    """Count the occurrences of each row in ``selection``, which is row indices or a mask."""
    row_indices = np.asarray(selection)
    if row_indices.dtype == bool and row_indices.shape == (row_count,):
        row_indices = np.flatnonzero(row_indices)
    is_integer_vector = row_indices.ndim == 1 and row_indices.dtype.kind in "iu"
    if not is_integer_vector or np.any((row_indices < 0) | (row_indices >= row_count)):
        raise ValueError(
            f"expected row positions from 0 to {row_count - 1:,}, not {selection!r:.60}"
        )
    occurrence_counts = np.bincount(row_indices.astype(np.intp), minlength=row_count)
    return occurrence_counts.astype(np.min_scalar_type(occurrence_counts.max()))


def _to_public_foldid(fold_ids_by_repeat: list[IntArray], first_id: int) -> IntArray:
    """Return the fold IDs numbered from ``first_id``, as int64 to avoid overflow."""
    foldid = np.add(fold_ids_by_repeat, first_id, dtype=np.int64).T
    return foldid[:, 0] if len(fold_ids_by_repeat) == 1 else foldid
