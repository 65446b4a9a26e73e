"""The fitted metadata of one variable, and the encoding of a factor's levels as columns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.contrasts import Contrast
from ridgeformula.formula.formulaic_adapter import build_coding_matrix
from ridgeformula.formula.levels import MISSING_LABEL, Level, format_level, sort_levels
from ridgeformula.formula.values import ColumnValue, Factor, MatrixValue

DENSE_CODING_MAX_LEVELS = 100  # A dense coding matrix grows quadratically with the level count.


@dataclass(frozen=True)
class VariableInfo:
    """The metadata of a formula's variable in the training rows.

    ``kind`` is "numeric" or the kind of a ``Factor``. A numeric variable has one of ``suffixes``
    per column. A factor has ``levels``, with their row counts in ``level_counts`` and their total
    weights in ``level_weights``, and the formula's ``requested_contrast``, if any.
    """

    kind: str
    suffixes: list[str] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    level_counts: list[int] = field(default_factory=list)
    level_weights: list[float] = field(default_factory=list)
    requested_contrast: Contrast | None = None

    @classmethod
    def from_value(
        cls, column: ColumnValue, row_mask: BoolArray, weights: FloatArray | None
    ) -> VariableInfo:
        """Summarise the complete rows in ``row_mask``. ``weights`` has one entry per such row."""
        if isinstance(column, MatrixValue) and len(column.suffixes) > 1:
            return cls("numeric", column.suffixes)
        if not isinstance(column, Factor):
            return cls("numeric", [""])
        codes = column.codes if row_mask.all() else column.codes[row_mask]
        level_counts = np.bincount(codes, minlength=len(column.levels))
        level_weights = (
            level_counts if weights is None else np.bincount(codes, weights, len(column.levels))
        )
        return cls(
            column.kind,
            levels=column.levels,
            level_counts=level_counts.tolist(),
            level_weights=level_weights.astype(float).tolist(),
            requested_contrast=column.contrast,
        )

    def __add__(self, other: VariableInfo) -> VariableInfo:
        """Merge the metadata of one variable from two partitions."""
        # The variable's type may be unknown in a partition where it is always missing.
        primary_info, secondary_info = (other, self) if self.has_no_levels else (self, other)
        has_same_type = (
            primary_info.kind == secondary_info.kind
            and primary_info.suffixes == secondary_info.suffixes
        )
        has_same_levels = (
            primary_info.kind == "text" or primary_info.labels == secondary_info.labels
        )
        if not (secondary_info.has_no_levels or (has_same_type and has_same_levels)):
            raise RidgeError(
                f"A variable has different types in different partitions: {primary_info.kind} "
                f"with {format_values(primary_info.labels or primary_info.suffixes)}, and "
                f"{secondary_info.kind} with "
                f"{format_values(secondary_info.labels or secondary_info.suffixes)}."
            )
        if not primary_info.is_factor:
            return primary_info
        levels = (
            sort_levels(primary_info.levels + secondary_info.levels)
            if primary_info.kind == "text"
            else primary_info.levels
        )
        indices_by_label = {format_level(level): i for i, level in enumerate(levels)}
        level_counts = np.zeros(len(levels), dtype=int)
        level_weights = np.zeros(len(levels))
        for variable in (primary_info, secondary_info):
            level_indices = [indices_by_label[label] for label in variable.labels]
            level_counts[level_indices] += np.array(variable.level_counts, dtype=int)
            level_weights[level_indices] += variable.level_weights
        return replace(
            primary_info,
            levels=levels,
            level_counts=level_counts.tolist(),
            level_weights=level_weights.tolist(),
        )

    @property
    def is_factor(self) -> bool:
        return self.kind != "numeric"

    @property
    def has_no_levels(self) -> bool:
        """Whether this is a factor with no level other than the missing level."""
        return self.is_factor and self.levels in ([], [None])

    @property
    def observed_levels(self) -> frozenset[Level]:
        return frozenset(compress(self.levels, self.level_counts))

    def drop_unused_levels(self) -> VariableInfo:
        """Return a copy without the levels that no row has. As in R, a logical keeps both."""
        used_level_mask = [
            row_count > 0 or (self.kind == "logical" and level is not None)
            for level, row_count in zip(self.levels, self.level_counts, strict=True)
        ]
        if all(used_level_mask):
            return self
        return replace(
            self,
            levels=[*compress(self.levels, used_level_mask)],
            level_counts=[*compress(self.level_counts, used_level_mask)],
            level_weights=[*compress(self.level_weights, used_level_mask)],
        )

    @cached_property
    def labels(self) -> list[str]:
        return [format_level(level) for level in self.levels]

    @cached_property
    def display_labels(self) -> list[str]:
        """The labels in column names. The missing level is "NA", unless another level is."""
        if None not in self.levels or "NA" in self.labels:
            return self.labels
        return ["NA" if label == MISSING_LABEL else label for label in self.labels]

    @cached_property
    def _indices_by_label(self) -> dict[str, int]:
        return {label: i for i, label in enumerate(self.labels)}

    def compute_codes(self, factor: Factor) -> IntArray:
        """Return each row's level index, or ``len(levels)``, which encodes the levels' average.

        An unseen level gets that code, and so does a missing value if the training rows had none.
        """
        if factor.labels == self.labels and factor.codes.min(initial=0) >= 0:
            return factor.codes
        average_code = len(self.levels)
        level_indices = [self._indices_by_label.get(label, average_code) for label in factor.labels]
        return factor.map_levels(
            level_indices, np.int32(self._indices_by_label.get(MISSING_LABEL, average_code))
        )

    def resolve_contrast(self, is_one_hot: bool) -> Contrast | None:
        """Return the contrast that codes a factor, or None if ``is_one_hot``."""
        if is_one_hot:
            return None
        return self.requested_contrast or Contrast(
            "poly" if self.kind == "ordered" else "treatment"
        )

    def has_sparse_coding(self, is_one_hot: bool) -> bool:
        contrast = self.resolve_contrast(is_one_hot)
        return self.is_factor and (contrast is None or contrast.is_sparse)

    def build_column_suffixes(self, is_one_hot: bool) -> list[str]:
        """Return the suffix that R appends to the variable's text for each of its columns."""
        if not self.is_factor:
            return self.suffixes
        contrast = self.resolve_contrast(is_one_hot)
        return contrast.build_suffixes(self.display_labels) if contrast else self.display_labels

    def get_reference_level(self, is_one_hot: bool) -> str | None:
        """Return the reference level of the factor's contrast, or None if it has none."""
        contrast = self.resolve_contrast(is_one_hot)
        if not (self.is_factor and contrast and contrast.has_reference):
            return None
        return self.display_labels[contrast.find_reference_index(self.display_labels)]

    def encode_levels(self, codes: IntArray, is_one_hot: bool, as_sparse: bool) -> Any:
        """Return a factor's columns: the row of the coding matrix for each of ``codes``."""
        level_count = len(self.levels)
        contrast = self.resolve_contrast(is_one_hot)
        use_sparse_coding = level_count > DENSE_CODING_MAX_LEVELS and self.has_sparse_coding(
            is_one_hot
        )
        if contrast is None:
            coding_matrix = build_coding_matrix(None, level_count, as_sparse=use_sparse_coding)
        else:
            reference_index = contrast.find_reference_index(self.display_labels)
            coding_matrix = build_coding_matrix(
                contrast.name, level_count, base=reference_index, as_sparse=use_sparse_coding
            )
        if (
            codes.max(initial=0) == level_count
        ):  # At least one row has the code of the levels' average.
            average_row = (np.array(self.level_weights) / sum(self.level_weights)) @ coding_matrix
            stack_rows = sparse.vstack if use_sparse_coding else np.vstack
            coding_matrix = stack_rows([coding_matrix, average_row[None]])
        if as_sparse:
            return sparse.csr_array(coding_matrix)[codes]
        return (
            sparse.csr_array(coding_matrix)[codes].toarray()
            if use_sparse_coding
            else coding_matrix.take(codes, axis=0)
        )
