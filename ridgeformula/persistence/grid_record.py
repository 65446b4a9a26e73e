"""The reference grid in a saved file.

Each column is ``[name, kind, reference_value, grid_values]``. An optional fifth entry
may hold the ``_OPTIONAL_FIELDS``, and in a sensitive file the ``redacted`` replacement.
"""

from __future__ import annotations

import operator
from typing import Any

from ridgeformula.inference.grid_values import GridColumn
from ridgeformula.inference.reference_grid import ReferenceGrid

_OPTIONAL_FIELDS = ("dtype", "date_format", "points")
_get_optional_fields = operator.attrgetter(*_OPTIONAL_FIELDS)


def serialize_reference_grid(reference_grid: ReferenceGrid) -> list[tuple[Any, ...]]:
    """Serialize ``reference_grid``. For a default file, apply ``redact_values()`` first."""
    return [
        (name, *_serialize_grid_column(grid_column))
        for name, grid_column in reference_grid.columns.items()
    ]


def deserialize_reference_grid(record: list[list[Any]]) -> ReferenceGrid:
    """Return the grid in ``record``."""
    return ReferenceGrid({name: _deserialize_grid_column(entry) for name, *entry in record})


def _serialize_grid_column(grid_column: GridColumn) -> tuple[Any, ...]:
    entry = (grid_column.kind, grid_column.reference_value, grid_column.grid_values)
    field_values = _get_optional_fields(grid_column)
    if not (any(field_values) or grid_column.redacted):
        return entry
    optional_fields = {
        field_name: field_value
        for field_name, field_value in zip(_OPTIONAL_FIELDS, field_values, strict=True)
        if field_value
    }
    if grid_column.redacted:
        optional_fields["redacted"] = _serialize_grid_column(grid_column.redacted)
    return (*entry, optional_fields)


def _deserialize_grid_column(entry: list[Any]) -> GridColumn:
    kind, reference_value, grid_values, *extra_entries = entry
    optional_fields = extra_entries[0] if extra_entries else {}
    field_values = {field_name: optional_fields.get(field_name) for field_name in _OPTIONAL_FIELDS}
    redacted_column = (
        _deserialize_grid_column(optional_fields["redacted"])
        if "redacted" in optional_fields
        else None
    )
    return GridColumn(kind, reference_value, grid_values, **field_values, redacted=redacted_column)
