"""The interface to a design's rows, whether they are in memory or in Dask partitions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeVar

from ridgeformula.arrays import IntArray, ModelData

T = TypeVar("T")


class ChunkedData(Protocol):
    """Complete rows that are accessed one chunk at a time.

    A chunk has about ``chunk_rows`` rows, and may be empty. Results are merged in row order. On
    Dask each reduction is one pass over the data.
    """

    @property
    def meta(self) -> ModelData:
        """A ``ModelData`` with the same columns and outputs, and no rows."""

    def reduce_chunks(
        self, summarize: Callable[[ModelData], T], merge: Callable[[T, T], T], chunk_rows: int
    ) -> T:
        """Apply ``summarize`` to each chunk, and merge the summaries."""

    def map_chunks(self, transform: Callable[[ModelData], ModelData]) -> ChunkedData:
        """Return the data with a row-wise ``transform`` applied."""

    def require_fixed_order(self) -> ChunkedData:
        """Return the same rows, for a caller that aligns several passes by row index.

        A pass over them raises ``RidgeError`` if the row order differs from that of the fit.
        """

    def reduce_groups(
        self,
        get_group_indices: Callable[[IntArray], list[IntArray]],
        summarize: Callable[[int, ModelData], T],
        merge: Callable[[T, T], T],
        chunk_rows: int,
    ) -> list[T]:
        """Compute ``reduce_chunks`` for each of several groups of rows, in one pass.

        ``get_group_indices`` maps an array of fold IDs to the row indices of each group.
        ``summarize`` receives the group index and a chunk of that group.
        """
