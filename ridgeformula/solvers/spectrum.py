"""The simultaneous diagonalization that solves least squares at every penalty.

A ``Spectrum`` is a basis T in which TᵀXᵀWXT and the penalty are both diagonal, so that a fit takes
one division for each direction. The unpenalized directions come first, and are orthonormal. The
penalized columns are orthogonalized against them, as in an ``UnpenalizedProjection``, and then
rotated to their principal axes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.solvers.info import Method
from ridgeformula.solvers.standardization import safe_reciprocal


@dataclass(frozen=True)
class Spectrum:
    """Least squares in a basis of uncorrelated directions, for k ≥ ``min_accurate_penalty``."""

    basis: FloatArray  # T, as (columns, directions)
    eigenvalues: FloatArray  # the diagonal of TᵀXᵀWXT
    penalized_mask: BoolArray
    projected_rhs: FloatArray  # TᵀXᵀWy, as (responses, directions)
    rss: FloatArray  # the unpenalized RSS of each response
    min_accurate_penalty: float
    method: Method

    def compute_penalized_eigenvalues(self, penalties: FloatArray) -> FloatArray:
        return self.eigenvalues + penalties[:, None] * self.penalized_mask

    def compute_slopes(self, penalties: FloatArray) -> FloatArray:
        coordinates = (
            self.projected_rhs
            * safe_reciprocal(self.compute_penalized_eigenvalues(penalties))[:, None]
        )
        slopes: FloatArray = (
            coordinates.reshape(len(penalties) * len(self.projected_rhs), -1) @ self.basis.T
        )
        return slopes.reshape(len(penalties), len(self.projected_rhs), -1)

    def compute_shrinkage(self, penalties: FloatArray) -> FloatArray:
        """Return the fraction of each direction's least squares fit that the penalty removes."""
        return (
            penalties[:, None] * (self.penalized_mask & (self.eigenvalues > 0))
        ) * safe_reciprocal(self.compute_penalized_eigenvalues(penalties))

    def compute_df(self, penalties: FloatArray) -> FloatArray:
        return np.asarray(
            safe_reciprocal(self.compute_penalized_eigenvalues(penalties)) @ self.eigenvalues
        )

    @property
    def explained_sums_of_squares(self) -> FloatArray:
        """The sum of squares that each direction explains, without a penalty."""
        return self.projected_rhs**2 * safe_reciprocal(self.eigenvalues)

    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        return np.asarray(
            self.rss + self.compute_shrinkage(penalties) ** 2 @ self.explained_sums_of_squares.T
        )
