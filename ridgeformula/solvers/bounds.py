"""Box constraints on the coefficients."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray

# A coefficient within this relative distance of a bound differs from it only by rounding.
BOUND_SNAP_RTOL = 1e-13


@dataclass(frozen=True)
class Bounds:
    """The lower and upper bound of each coefficient. They may be infinite, and enclose 0."""

    lower: FloatArray
    upper: FloatArray

    def select_columns(self, column_mask: BoolArray) -> Bounds:
        return Bounds(self.lower[column_mask], self.upper[column_mask])

    def is_at_bound(self, coefficients: FloatArray) -> BoolArray:
        return (coefficients <= self.lower) | (coefficients >= self.upper)

    def project_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """Clip to the bounds, and snap coefficients within ``BOUND_SNAP_RTOL`` onto them."""
        snapped = np.where(
            coefficients <= self.lower * (1 - BOUND_SNAP_RTOL), self.lower, coefficients
        )
        return np.where(coefficients >= self.upper * (1 - BOUND_SNAP_RTOL), self.upper, snapped)

    def get_free_mask(self, coefficients: FloatArray, negative_gradients: FloatArray) -> BoolArray:
        """Return the mask of the coefficients that are not in the active set."""
        lower_active_mask = (coefficients <= self.lower) & (negative_gradients <= 0)
        upper_active_mask = (coefficients >= self.upper) & (negative_gradients >= 0)
        return ~(lower_active_mask | upper_active_mask) & (self.lower < self.upper)
