"""Truncating long labels."""

from __future__ import annotations

from ridgeformula.text.escaping import to_single_line

MAX_LABEL_CHARS = 40  # A longer label would leave too little width for the plot beside it.


def truncate_label(label: str, max_length: int = MAX_LABEL_CHARS) -> str:
    """Return ``label`` on one line, with its middle elided if it exceeds ``max_length``."""
    label = to_single_line(label)
    half_length = max_length // 2
    return (
        label if len(label) <= max_length else f"{label[:half_length]}…{label[1 - half_length :]}"
    )
