"""The original columns of the training data, retained for fold labels and ``augment()``."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import BoolArray, FloatArray, IntArray, ModelData
from ridgeformula.data.frames import FrameAdapter, format_unknown_column, validate_per_row_argument
from ridgeformula.design.model_frame import ModelFrame
from ridgeformula.design.schema import DesignSchema
from ridgeformula.errors import RidgeError


@dataclass(frozen=True)
class RetainedColumns:
    """The training data's columns, isolated from later mutation, with the mask of complete rows.

    ``design_columns`` are read back from ``model_data``, which stores them unchanged. The rest are
    in ``copied_columns``. ``column_keys`` are the labels of all columns, in their original order.
    """

    schema: DesignSchema
    model_data: ModelData
    complete_mask: BoolArray
    column_keys: list[Any]
    design_columns: set[str]
    copied_columns: FrameAdapter

    @classmethod
    def from_model_frame(
        cls, model_frame: ModelFrame, schema: DesignSchema, model_data: ModelData
    ) -> RetainedColumns:
        frame = model_frame.frame
        column_dtypes = zip(frame.column_names, frame.dtypes, strict=True)
        float64 = np.dtype(float)
        converted_names = (name for name, dtype in column_dtypes if dtype is not float64)
        design_columns = set(schema.passthrough_names)
        design_columns.difference_update(
            converted_names, model_frame.missing_counts.imputed_by_column
        )
        return cls(
            schema,
            model_data,
            model_frame.complete_mask,
            frame.column_keys,
            design_columns,
            frame.copy_columns(design_columns),
        )

    @property
    def index(self) -> pd.Index[Any]:
        """The labels of the rows that were fitted."""
        # A view has its own names, so renaming a result's index does not rename the fit's.
        return (
            self.copied_columns.index.view()
            if self.complete_mask.all()
            else self.copied_columns.index[self.complete_mask]
        )

    def describe_date_location(self) -> str | None:
        return self.copied_columns.describe_date_location()

    def get_fitted_rows(self, row_indices: IntArray | slice = slice(None)) -> pd.DataFrame:
        """Return the fitted rows at ``row_indices``, with all columns except matrices."""
        column_keys = [
            key
            for key in self.column_keys
            if str(key) in self.design_columns or str(key) in self.copied_columns
        ]
        column_names = [str(key) for key in column_keys if str(key) in self.design_columns]
        design_frame = pd.DataFrame(
            self._read_design_columns(column_names, row_indices), self.index[row_indices]
        )
        data_indices = (
            row_indices
            if self.complete_mask.all()
            else np.flatnonzero(self.complete_mask)[row_indices]
        )
        joined_frame = pd.concat(
            [self.copied_columns.to_pandas().iloc[data_indices], design_frame], axis=1
        )
        # The copied columns come first. Inverting that permutation restores the original order.
        joined_order = np.argsort(
            [str(key) in self.design_columns for key in column_keys], kind="stable"
        )
        return joined_frame.iloc[:, np.argsort(joined_order)].set_axis(column_keys, axis=1)

    def _read_design_columns(
        self, column_names: list[str], row_indices: IntArray | slice = slice(None)
    ) -> FloatArray:
        x = self.model_data.x
        design_indices = dict(
            zip(self.schema.passthrough_names, self.schema.layout.passthrough_indices, strict=True)
        )
        dense_indices = np.cumsum(~x.is_sparse) - 1
        return x.dense[row_indices][
            :, dense_indices[[design_indices[name] for name in column_names]]
        ]

    def resolve_labels(self, argument_name: str, user_labels: Any) -> pd.Series[Any]:
        """Return a label for each complete row, from a column name or a per-row sequence."""
        if isinstance(user_labels, str):
            check_not_predictor(argument_name, user_labels, self.schema)
            if user_labels in self.design_columns:
                return pd.Series(self._read_design_columns([user_labels])[:, 0], self.index)
            if user_labels not in (column_names := [*map(str, self.column_keys)]):
                if user_labels in self.index.names:
                    raise RidgeError(self.copied_columns.explain_missing_column(user_labels))
                raise RidgeError(format_unknown_column(user_labels, column_names))
            if user_labels not in self.copied_columns:
                raise RidgeError(
                    f"{argument_name}={user_labels!r} names a matrix, and not one column."
                )
            labels = self.copied_columns.read_label_column(user_labels)[self.complete_mask]
        elif (
            argument_name == "foldid"
            and isinstance(user_labels, Sized)
            and len(user_labels) == len(self.model_data)
        ):
            labels = validate_per_row_argument(argument_name, user_labels, self.index)
        else:
            labels = validate_per_row_argument(
                argument_name, user_labels, self.copied_columns.index
            )[self.complete_mask]
        check_no_missing_labels(argument_name, labels)
        return labels


def check_not_predictor(argument_name: str, column_name: str, schema: DesignSchema) -> None:
    if argument_name != "time" and column_name in schema.collect_source_columns():
        raise RidgeError(
            f"{argument_name}={column_name!r} names a predictor, whose held-out values "
            "never occur in the training rows. Remove it from the formula, as in "
            f"'. - {column_name}'."
        )


def check_no_missing_labels(argument_name: str, labels: pd.Series[Any]) -> None:
    if missing_count := int(labels.isna().sum()):
        raise RidgeError(
            f"{argument_name} is missing in {missing_count:,} of the rows that were fitted."
        )
