"""Projection of the unpenalized columns out of least squares (Frisch-Waugh-Lovell).

X and y are centered and weighted. F is the unpenalized columns of X, and D divides each penalized
column by its ``penalty_scale``. For any penalized slopes, the unpenalized slopes are the least
squares fit to their residuals. So with P the projection onto the complement of F, and Z = PXD, it
remains to minimize

    ‖Py − Zv‖² + k‖v‖²

over the scaled slopes v. Z is never formed. With the whitening matrix H, the orthonormal basis U =
FH and the coupling matrix C = DXᵀU, it is Z = XT for the map Tv = Dv − HCᵀv.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.solvers.moments import MAX_CONDITION_NUMBER, Moments
from ridgeformula.solvers.standardization import Standardization, safe_reciprocal


@dataclass(frozen=True)
class UnpenalizedProjection:
    """The map T of one training set. A vector v has an entry, possibly 0, for every column.

    ``is_accurate`` is false if the unpenalized columns are too collinear for their cross-products.
    """

    standardization: Standardization
    column_scale: FloatArray  # the diagonal of D
    whitening_matrix: FloatArray
    coupling_matrix: FloatArray
    unpenalized_rhs: FloatArray  # Uᵀy, as (responses, unpenalized columns)
    is_accurate: bool

    @classmethod
    def from_cross_products(
        cls, standardization: Standardization, unpenalized_products: FloatArray
    ) -> UnpenalizedProjection:
        """Create the projection from ``unpenalized_products``, which is Fᵀ[X, y]."""
        column_scale = safe_reciprocal(standardization.penalty_scale)
        x_products, y_products = np.hsplit(unpenalized_products, [len(column_scale)])
        if not len(unpenalized_products):
            return cls(
                standardization, column_scale, np.zeros((0, 0)), x_products.T, y_products.T, True
            )
        column_norms = np.sqrt(standardization.sums_of_squares[standardization.unpenalized_mask])
        eigenvalues, eigenvectors = np.linalg.eigh(
            x_products[:, standardization.unpenalized_mask] / np.outer(column_norms, column_norms)
        )
        min_eigenvalue = eigenvalues[-1] / MAX_CONDITION_NUMBER
        whitening_matrix = eigenvectors / np.outer(
            column_norms, np.sqrt(np.maximum(eigenvalues, min_eigenvalue))
        )
        coupling_matrix = x_products.T @ whitening_matrix * column_scale[:, None]
        is_accurate = bool(eigenvalues[0] >= min_eigenvalue)
        return cls(
            standardization,
            column_scale,
            whitening_matrix,
            coupling_matrix,
            y_products.T @ whitening_matrix,
            is_accurate,
        )

    def to_slopes(self, scaled_slopes: FloatArray) -> FloatArray:
        """Return Tv, for each v along the last axis."""
        slopes = scaled_slopes * self.column_scale
        if self.whitening_matrix.size:
            slopes[..., self.standardization.unpenalized_mask] = (
                -(scaled_slopes @ self.coupling_matrix) @ self.whitening_matrix.T
            )
        return slopes

    def project_products(self, products: FloatArray) -> FloatArray:
        """Return Zᵀr = Tᵀ Xᵀr, for each Xᵀr along the last axis."""
        projected_products = products * self.column_scale
        if self.whitening_matrix.size:
            projected_products -= (
                products[..., self.standardization.unpenalized_mask]
                @ self.whitening_matrix
                @ self.coupling_matrix.T
            )
        return projected_products

    @property
    def null_slopes(self) -> FloatArray:
        """The slopes of the fit with only the unpenalized columns, as (responses, columns)."""
        slopes = np.zeros((len(self.unpenalized_rhs), len(self.column_scale)))
        slopes[:, self.standardization.unpenalized_mask] = (
            self.unpenalized_rhs @ self.whitening_matrix.T
        )
        return slopes

    @property
    def null_rss(self) -> FloatArray:
        """‖Py‖², for each response."""
        return np.asarray(
            np.maximum(compute_null_rss(self.standardization) - (self.unpenalized_rhs**2).sum(1), 0)
        )

    @property
    def rounding_scale(self) -> float:
        """The largest sum of squares that cancels in ZᵀZ, which scales its rounding error."""
        sums_of_squares = self.standardization.sums_of_squares
        unpenalized_mask = self.standardization.unpenalized_mask
        max_diagonal = float((sums_of_squares * self.column_scale**2).max(initial=0))
        if not self.whitening_matrix.size:
            return max_diagonal
        unpenalized_component = (
            np.sqrt(sums_of_squares[unpenalized_mask, None])
            * self.whitening_matrix
            @ self.coupling_matrix.T
        )
        return max(
            max_diagonal,
            float(np.linalg.eigvalsh(unpenalized_component @ unpenalized_component.T)[-1]),
        )

    def to_coefficients(self, scaled_slopes: FloatArray) -> FloatArray:
        """Return the design's coefficients, from v as (penalties, responses, columns)."""
        slopes = self.to_slopes(scaled_slopes)
        if self.whitening_matrix.size:
            slopes += self.null_slopes
        return self.standardization.prepend_intercept(
            get_response_center(self.standardization), slopes
        )


def get_normal_equations_rhs(moments: Moments, standardization: Standardization) -> FloatArray:
    """Return XᵀWy, as (responses, columns), from moments about the standardization's center."""
    column_count = len(standardization.penalty_scale)
    return moments.get_cross_product_rows(np.arange(column_count, len(moments.mean)))[
        :, :column_count
    ]


def get_response_center(standardization: Standardization) -> FloatArray:
    """Return the prediction at the center of the columns."""
    return (
        standardization.y_mean
        if standardization.spec.has_intercept
        else np.zeros_like(standardization.y_mean)
    )


def compute_null_rss(standardization: Standardization) -> FloatArray:
    """Return each response's weighted sum of squares about its center."""
    return standardization.total_weight * (
        standardization.y_sd**2
        + (standardization.y_mean - get_response_center(standardization)) ** 2
    )
