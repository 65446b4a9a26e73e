"""The state that a formula's calls fit on the training rows and reuse on new rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ridgeformula.errors import RidgeError

StateDict: TypeAlias = dict[str, Any]  # The values must be JSON-serialisable.


class StatePendingError(Exception):
    """Signals that a variable cannot be evaluated until all partitions' summaries are combined."""


@dataclass(frozen=True)
class PartitionSummaries:
    """The per-partition summaries for one call, and the function that combines them to a state."""

    by_partition: list[Any]
    combine_func: Callable[[list[Any]], StateDict]

    def __add__(self, other: PartitionSummaries) -> PartitionSummaries:
        return PartitionSummaries(self.by_partition + other.by_partition, self.combine_func)

    def to_state(self) -> StateDict:
        return self.combine_func(self.by_partition)


@dataclass
class TransformStateStore:
    """The states of a formula's calls and columns, by key.

    ``mode`` determines how an absent state is handled. In "learn" it is fitted on the current rows.
    In "summarise" those rows are one of several partitions, and their summary is added to
    ``pending_summaries``. In "recall" the rows are new data, and nothing is fitted.
    """

    states: dict[str, StateDict]
    mode: Literal["learn", "summarise", "recall"]
    pending_summaries: dict[str, PartitionSummaries] = field(default_factory=dict)

    @property
    def is_training(self) -> bool:
        return self.mode != "recall"


@dataclass(frozen=True)
class TransformState:
    """A handle to one call's entry in the store."""

    store: TransformStateStore
    key: str

    @property
    def fitted_params(self) -> StateDict:
        """The fitted parameters, which are empty before fitting."""
        return self.store.states.get(self.key, {})

    @property
    def is_fitted(self) -> bool:
        return self.key in self.store.states

    def record_params(self, params: StateDict) -> None:
        """Record parameters that any single partition of the training rows determines."""
        if self.store.is_training:
            self.store.states.setdefault(self.key, params)

    def fit_from_summaries(
        self, summarize: Callable[[], Any], combine: Callable[[list[Any]], StateDict]
    ) -> StateDict:
        """Return the parameters, fitting them if necessary from one summary per partition."""
        if self.store.mode == "summarise" and not self.is_fitted:
            self.store.pending_summaries[self.key] = PartitionSummaries([summarize()], combine)
            raise StatePendingError
        return self.fit_from_all_rows(lambda: combine([summarize()]))

    def fit_from_all_rows(self, fit_params: Callable[[], StateDict], advice: str = "") -> StateDict:
        """Return parameters that need all rows at once. ``advice`` ends the error on Dask data."""
        if not self.is_fitted:
            if self.store.mode == "recall":
                raise RidgeError(f"the fit has no stored transform state for {self.key:.200}")
            if self.store.mode == "summarise":
                raise RidgeError(
                    f"its state cannot be fitted one Dask partition at a time. {advice}"
                )
            self.store.states[self.key] = fit_params()
        return self.store.states[self.key]
