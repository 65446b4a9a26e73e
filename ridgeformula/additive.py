"""Summaries of chunks of rows that are merged by addition."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Self


@dataclass(frozen=True)
class FieldwiseSum:
    """The base of a dataclass whose sum is the sum of each of its fields."""

    def __add__(self, other: Self, /) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))
