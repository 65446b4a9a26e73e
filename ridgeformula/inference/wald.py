"""Tests and intervals for estimates whose errors are normal, or follow Student's t."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import check_fraction

DEFAULT_ALPHA = 0.05  # of the intervals in tables and plots


@dataclass(frozen=True)
class WaldTest:
    """Estimates with their standard errors. ``df`` is infinite if the dispersion is known."""

    estimates: FloatArray
    std_errors: FloatArray
    df: float

    @property
    def test_statistics(self) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
            return self.estimates / self.std_errors

    @property
    def p_values(self) -> FloatArray:
        lower = -abs(self.test_statistics)
        tail = special.ndtr(lower) if np.isinf(self.df) else special.stdtr(self.df, lower)
        return np.asarray(2 * tail)

    def compute_interval(self, alpha: float = DEFAULT_ALPHA) -> tuple[FloatArray, FloatArray]:
        margins = compute_critical_value(self.df, alpha) * self.std_errors
        return self.estimates - margins, self.estimates + margins


def compute_critical_value(df: float, alpha: float) -> float:
    """How many standard errors a two-sided interval of level 1 − α reaches on each side."""
    check_fraction("alpha", alpha)
    return -float(special.ndtri(alpha / 2) if np.isinf(df) else special.stdtrit(df, alpha / 2))
