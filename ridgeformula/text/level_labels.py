"""Labels for a factor's levels and contrasts, as tables and plots show them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ridgeformula.formula.contrasts import Contrast
from ridgeformula.formula.levels import INVISIBLE_PATTERN

_SINGLE_INNER_SPACE = re.compile(r"(?<=\S) (?=\S)")


def mark_whitespace(labels: Sequence[str]) -> list[str]:
    """Make the whitespace visible in the labels that are blank, or differ only by whitespace."""
    stripped_labels = [INVISIBLE_PATTERN.sub("", label) for label in labels]
    label_counts = Counter(stripped_labels)
    return [
        _escape_whitespace(label)
        if not stripped_label or label_counts[stripped_label] > 1
        else label
        for label, stripped_label in zip(labels, stripped_labels, strict=True)
    ]


def _escape_whitespace(label: str) -> str:
    def escape_match(match: re.Match[str]) -> str:
        return "␣" if match[0] == " " else match[0].encode("unicode_escape").decode()

    words = [INVISIBLE_PATTERN.sub(escape_match, word) for word in _SINGLE_INNER_SPACE.split(label)]
    return " ".join(words) or '""'


def label_contrast_columns(
    contrast: Contrast, levels: list[str], reference_index: int
) -> list[str]:
    """Name each column of a contrast other than a polynomial after the level that it measures.

    R numbers these columns, and a number can be mistaken for a level.
    """
    if contrast.has_reference:
        return levels[:reference_index] + levels[reference_index + 1 :]
    if contrast.name == "sum":
        return [f"{level} vs mean" for level in levels[:-1]]
    # Helmert column j is 1 / (j + 1) of the difference between a level and the j before it.
    return [f"({level} vs previous) / {j + 1}" for j, level in enumerate(levels[1:], 1)]
