"""Contrasts, which code a factor of k levels as k − 1 columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ridgeformula.errors import RidgeError, validate_integer
from ridgeformula.formula.levels import format_level

# The names that C() accepts: R's full names, R's short names, and patsy's names.
CONTRAST_NAMES = {
    **{f"contr.{name}": name for name in ("treatment", "SAS", "sum", "helmert", "poly")},
    **{name: name for name in ("treatment", "SAS", "sum", "helmert", "poly")},
    **{name.title(): name for name in ("treatment", "sum", "helmert", "poly")},
}
MAX_CONTRAST_LEVELS = 1_000_000  # The upper bound on n in calls such as contr.sum(n).


@dataclass(frozen=True)
class Contrast:
    """One of R's contrasts, identified by its short name.

    ``base`` is the reference level of treatment contrasts, if it is not the first: a label, or a
    1-based index until ``C()`` resolves it. ``level_count`` is the n in a call such as
    ``contr.treatment(n)``, whose columns R names by number.
    """

    name: str
    base: str | int | None = None
    level_count: int | None = None

    @property
    def has_reference(self) -> bool:
        """Whether the columns are indicators of every level except a reference level."""
        return self.name in ("treatment", "SAS")

    @property
    def is_polynomial(self) -> bool:
        return self.name.startswith("poly")

    @property
    def is_sparse(self) -> bool:
        return self.has_reference or self.name == "sum"

    def find_reference_index(self, labels: list[str]) -> int:
        """Return the 0-based index of the reference level, which has no column."""
        if self.base is not None:
            return labels.index(str(self.base))
        return len(labels) - 1 if self.name == "SAS" else 0

    def build_suffixes(self, labels: list[str]) -> list[str]:
        """Return the suffix that R appends to the factor's name for each column."""
        label_count = len(labels)
        if self.is_polynomial:
            return [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, label_count))][
                : label_count - 1
            ]
        if not self.has_reference:
            return [str(index) for index in range(1, label_count)]
        suffixes = (
            labels if self.level_count is None else [str(index + 1) for index in range(label_count)]
        )
        reference_index = self.find_reference_index(labels)
        return suffixes[:reference_index] + suffixes[reference_index + 1 :]


def make_sized_contrast(name: str, n: Any, base: Any = None) -> Contrast:
    """Return the contrast for a call such as ``contr.sum(4)`` or ``contr.treatment(4, 2)``."""
    return set_contrast_base(
        Contrast(name, level_count=validate_integer("n", n, 2, MAX_CONTRAST_LEVELS)), base
    )


def make_patsy_treatment(reference: Any = None) -> Contrast:
    """Return patsy's ``Treatment("b")``. A number is a label here, but an index in R's ``base``."""
    return Contrast("treatment", None if reference is None else format_level(reference))


def set_contrast_base(contrast: Contrast, base: Any) -> Contrast:
    """Return treatment contrasts with reference level ``base``, a label or a 1-based index."""
    if base is None:
        return contrast
    if contrast.name != "treatment":
        raise RidgeError(
            f"only treatment contrasts have a base, but contr.{contrast.name} was given one"
        )
    label_or_index = (
        base if isinstance(base, str) else validate_integer("base", base, 1, MAX_CONTRAST_LEVELS)
    )
    return Contrast("treatment", label_or_index, contrast.level_count)
