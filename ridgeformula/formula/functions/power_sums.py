"""The mean and variance of a column, accumulated over partitions in rational arithmetic.

A formula compares values with their mean, so an error in the last bit moves whole groups of rows
across the threshold. The mean is therefore correctly rounded, whatever the order of the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ridgeformula.additive import FieldwiseSum
from ridgeformula.arrays import FloatArray

SIGNIFICAND_BITS = 53
LOW_BITS = 26  # These low bits of a significand are summed separately from the high bits.
SUM_BLOCK_SIZE = 2**15  # It fits in the cache. Up to 2**26 half significands sum exactly.


def sum_exactly(values: FloatArray) -> Fraction:
    """Sum finite ``values`` without rounding, using one accumulator per binary exponent."""
    total = Fraction()
    for start in range(0, len(values), SUM_BLOCK_SIZE):
        significands, exponents = np.frexp(values[start : start + SUM_BLOCK_SIZE])
        min_exponent = int(exponents.min())
        shifts = (exponents - min_exponent).astype(np.intp)
        scaled_significands = significands * 2.0 ** (SIGNIFICAND_BITS - LOW_BITS)
        high_parts = np.trunc(scaled_significands)
        high_sums = np.bincount(shifts, high_parts)
        low_sums = np.bincount(shifts, scaled_significands - high_parts) * 2.0**LOW_BITS
        block_sum = sum(
            ((int(high_sums[shift]) << LOW_BITS) + int(low_sums[shift])) << shift
            for shift in np.flatnonzero((high_sums != 0) | (low_sums != 0)).tolist()
        )
        total += block_sum * Fraction(2) ** (min_exponent - SIGNIFICAND_BITS)
    return total


@dataclass(frozen=True)
class PowerSums(FieldwiseSum):
    """The number of values, their sum, and the sum of their squares."""

    value_count: int = 0
    total: Fraction = Fraction()
    sum_of_squares: Fraction = Fraction()

    @classmethod
    def from_values(cls, values: FloatArray) -> PowerSums:
        if not len(values):
            return cls()
        total = sum_exactly(values)
        # Deviations from the value nearest the mean do not cancel, and are exact for integers.
        origin = values[abs(values - float(total / len(values))).argmin()]
        deviations = np.subtract(values, origin, dtype=np.longdouble)
        shifted_squares = Fraction(*(deviations @ deviations).as_integer_ratio())
        shift = Fraction(origin)
        return cls(len(values), total, shifted_squares + shift * (2 * total - len(values) * shift))

    @property
    def mean(self) -> float:
        return float(self.total / self.value_count)

    @property
    def variance(self) -> float:
        """The variance with divisor n − 1, or 0 for one value."""
        return float(
            (self.sum_of_squares - self.total**2 / self.value_count) / max(self.value_count - 1, 1)
        )
