"""Counts of missing values by row and column, and the messages that report them."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from ridgeformula.additive import FieldwiseSum
from ridgeformula.errors import RidgeError, emit_warning

# Warn if missing predictors drop more than this fraction of the eligible rows.
MAX_SILENT_DROP_FRACTION = 0.2
MAX_COLUMNS_IN_MESSAGE = 5
EMPTY_DATA_MESSAGE = "The data has no rows."


@dataclass(frozen=True)
class MissingValueCounts(FieldwiseSum):
    """Counts of the rows affected by missing values, which are additive over partitions.

    Of the ``total_rows``, the ``eligible_rows`` have a response, weight and offset, and the
    ``complete_rows`` are fitted. ``dropped_by_column`` counts the dropped rows in which each
    column is missing, and ``imputed_by_column`` the rows in which it is imputed. For each
    variable, ``introduced_missing`` counts the rows in which a call turned a present value into
    NA.
    """

    total_rows: int = 0
    eligible_rows: int = 0
    complete_rows: int = 0
    dropped_by_column: Counter[str] = field(default_factory=Counter)
    imputed_by_column: Counter[str] = field(default_factory=Counter)
    introduced_missing: Counter[str] = field(default_factory=Counter)

    @property
    def dropped_rows(self) -> int:
        return self.total_rows - self.complete_rows

    @property
    def rows_missing_predictors(self) -> int:
        return self.eligible_rows - self.complete_rows

    @property
    def hint_message(self) -> str:
        """The sentences that name the columns with missing values, and the remedy."""
        columns = format_column_counts(sort_counts_descending(self.dropped_by_column))
        location = f"The values are missing in {columns}."
        advice = 'Remove the columns with the most, or pass missing="impute" to keep the rows.'
        return f"{location} {advice}" if self.rows_missing_predictors else location

    def check_rows_remain(self) -> None:
        if not self.total_rows:
            raise RidgeError(EMPTY_DATA_MESSAGE)
        if not self.complete_rows:
            raise RidgeError(
                f"No rows are left: each of the {self.total_rows:,} has a missing value. "
                f"{self.hint_message}"
            )

    @contextmanager
    def annotate_errors(self) -> Iterator[None]:
        """Append the number of rows with missing predictors to any ``RidgeError`` raised."""
        try:
            yield
        except RidgeError as error:
            if not (dropped_count := self.rows_missing_predictors):
                raise
            raise RidgeError(
                f"{error} Missing predictors cost {dropped_count:,} rows. {self.hint_message}"
            ) from None

    def warn_dropped_rows(self) -> None:
        for variable_name, row_count in self.introduced_missing.items():
            outcome = (
                "they were filled in"
                if variable_name in self.imputed_by_column
                else "those rows were left out"
            )
            emit_warning(f"{variable_name} made {row_count:,} present value(s) missing; {outcome}.")
        dropped_count = self.rows_missing_predictors
        if (
            dropped_count - self.introduced_missing.total()
            > MAX_SILENT_DROP_FRACTION * self.eligible_rows
        ):
            emit_warning(
                f"Missing predictors cost {dropped_count:,} of the {self.eligible_rows:,} rows "
                f"that have a response. {self.hint_message}"
            )


def sort_counts_descending(column_counts: Counter[str]) -> dict[str, int]:
    """Sort by descending count, then by name, so that partitioning cannot affect the order."""
    return dict(sorted(column_counts.items(), key=lambda item: (-item[1], item[0])))


def format_column_counts(column_counts: Mapping[str, int]) -> str:
    """Format the first columns and counts, as in "'age' (12), 'height' (3) and 4 more"."""
    leading_counts = itertools.islice(column_counts.items(), MAX_COLUMNS_IN_MESSAGE)
    formatted = ", ".join(f"{name!r} ({row_count:,})" for name, row_count in leading_counts)
    return (
        formatted
        if len(column_counts) <= MAX_COLUMNS_IN_MESSAGE
        else f"{formatted} and {len(column_counts) - MAX_COLUMNS_IN_MESSAGE:,} more"
    )
