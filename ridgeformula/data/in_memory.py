"""In-memory rows, reduced in parallel chunks."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from ridgeformula.arrays import IntArray, ModelData
from ridgeformula.parallel import make_chunk_slices, parallel_map, parallel_reduce

T = TypeVar("T")

GROUP_THREADING_MIN_CELLS = 200_000  # The unit is rows × columns.


@dataclass(frozen=True)
class InMemoryData:
    """The ``ChunkedData`` implementation for one ``ModelData``."""

    model_data: ModelData

    @cached_property
    def meta(self) -> ModelData:
        return self.model_data.take_rows(slice(0))

    def reduce_chunks(
        self, summarize: Callable[[ModelData], T], merge: Callable[[T, T], T], chunk_rows: int
    ) -> T:
        if len(chunk_slices := make_chunk_slices(len(self.model_data), chunk_rows)) == 1:
            return summarize(self.model_data)
        return parallel_reduce(
            lambda chunk_slice: summarize(self.model_data.take_rows(chunk_slice)),
            merge,
            chunk_slices,
        )

    def map_chunks(self, transform: Callable[[ModelData], ModelData]) -> InMemoryData:
        return InMemoryData(transform(self.model_data))

    def require_fixed_order(self) -> InMemoryData:
        return self

    def reduce_groups(
        self,
        get_group_indices: Callable[[IntArray], list[IntArray]],
        summarize: Callable[[int, ModelData], T],
        merge: Callable[[T, T], T],
        chunk_rows: int,
    ) -> list[T]:
        assert self.model_data.fold_ids is not None
        indices_by_group = get_group_indices(self.model_data.fold_ids)

        def reduce_group(group_index: int) -> T:
            def summarize_chunk(chunk_slice: slice) -> T:
                return summarize(
                    group_index,
                    self.model_data.take_rows(indices_by_group[group_index][chunk_slice]),
                )

            return parallel_reduce(
                summarize_chunk,
                merge,
                make_chunk_slices(len(indices_by_group[group_index]), chunk_rows),
            )

        threaded = math.prod(self.model_data.x.shape) > GROUP_THREADING_MIN_CELLS
        return parallel_map(
            reduce_group, range(len(indices_by_group)), threaded=threaded, show_progress=True
        )
