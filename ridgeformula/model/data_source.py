"""The interface to the training data, whether it is a frame in memory or a Dask frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import pandas as pd

from ridgeformula.arrays import ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.missing_values import MissingValueCounts
from ridgeformula.design.schema import DesignSchema
from ridgeformula.model.split_config import SplitConfig
from ridgeformula.selection.evaluators import FoldAssignment


class SplitResult(NamedTuple):
    """The fold assignment of each repeat. ``foldid`` is its public form, or None."""

    assignments: list[FoldAssignment]
    foldid: Any = None
    is_stratified: bool = False


class DataSource(Protocol):
    """The training data, with the schema that was fitted to it."""

    @property
    def schema(self) -> DesignSchema: ...

    @property
    def chunked_data(self) -> ChunkedData:
        """The complete rows, as numeric arrays."""

    @property
    def missing_counts(self) -> MissingValueCounts: ...

    def describe_date_location(self) -> str | None:
        """Return a description of the column or index that contains dates, or None."""

    def assign_folds(self, split_config: SplitConfig) -> SplitResult:
        """Assign the rows to folds, once for each repeat."""

    def apply_to_fitted_rows(self, func: Callable[[ModelData, pd.Index[Any]], Any]) -> Any:
        """Return ``func`` of the complete rows and their index, lazily for a Dask frame."""

    def get_fitted_index(self) -> pd.Index[Any]:
        """Return the index of all complete rows."""

    def sample_rows(self, max_rows: int) -> pd.DataFrame:
        """Return up to ``max_rows`` fitted rows, with at least the columns that the fit reads."""
