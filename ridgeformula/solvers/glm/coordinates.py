"""The working coordinates of Newton's method: an intercept column, then scaled columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ridgeformula.arrays import (
    BoolArray,
    DesignMatrix,
    FloatArray,
    IntArray,
    ModelData,
    prepend_intercept,
)
from ridgeformula.memory import check_memory
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.bounds import Bounds
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.standardization import Standardization, safe_reciprocal


class WorkingCoordinates(Protocol):
    """A change of basis after which the penalty is still k Σ penalty_weights_j θ_j²."""

    @property
    def penalty_weights(self) -> FloatArray: ...

    @property
    def fixed_mask(self) -> BoolArray:
        """The coefficients that stay at 0: those of constant columns, and an absent intercept."""

    @property
    def column_magnitudes(self) -> FloatArray:
        """The approximate largest value in each working column."""

    def transform_data(self, model_data: ModelData) -> ModelData: ...

    def to_coefficients(self, thetas: FloatArray) -> FloatArray:
        """Convert ``thetas`` to the coefficients of the original design columns."""


@dataclass(frozen=True)
class StandardizedCoordinates:
    """The design's columns, scaled and permuted by ``column_order`` to put dense ones first.

    Only the dense columns are centered, since centering would destroy sparsity.
    """

    standardization: Standardization
    sparse_mask: BoolArray
    column_order: IntArray
    center: FloatArray
    scale: FloatArray

    @classmethod
    def from_standardization(
        cls, standardization: Standardization, is_sparse: BoolArray
    ) -> StandardizedCoordinates:
        stays_sparse = is_sparse & dispatch.should_keep_sparse(
            int(is_sparse.sum()), standardization
        )
        column_order = np.argsort(stays_sparse, kind="stable")
        center = np.where(stays_sparse, 0, standardization.center)
        return cls(
            standardization, stays_sparse, column_order, center, safe_reciprocal(standardization.sd)
        )

    @property
    def penalty_weights(self) -> FloatArray:
        return self.get_penalty_weights(self.standardization)

    @property
    def fixed_mask(self) -> BoolArray:
        return self.get_fixed_mask(self.standardization)

    @property
    def column_magnitudes(self) -> FloatArray:
        mean, sd = self.standardization.mean, self.standardization.sd
        is_dummy = np.isclose(sd**2, mean * (1 - mean), atol=0)
        return np.append(1, np.where(is_dummy, self.scale, 1)[self.column_order])

    def get_penalty_weights(self, training_standardization: Standardization) -> FloatArray:
        """Return the penalty weights of a training set that has its own standardization."""
        return np.append(
            0, ((training_standardization.penalty_scale * self.scale) ** 2)[self.column_order]
        )

    def get_fixed_mask(self, training_standardization: Standardization) -> BoolArray:
        return np.append(
            not training_standardization.spec.has_intercept,
            training_standardization.sd[self.column_order] == 0,
        )

    def transform_bounds(self, bounds: Bounds) -> Bounds:
        sd = np.where(self.standardization.sd > 0, self.standardization.sd, 1)
        lower, upper = ((bound * sd)[self.column_order] for bound in (bounds.lower, bounds.upper))
        return Bounds(np.append(-np.inf, lower), np.append(np.inf, upper))

    def transform_data(self, model_data: ModelData) -> ModelData:
        model_data, is_dense = model_data.drop_zero_weight_rows(), ~self.sparse_mask
        _check_working_copy_memory(len(model_data), int(is_dense.sum()))
        x = (
            model_data.x
            if self.sparse_mask.any()
            else DesignMatrix.from_dense(model_data.x.toarray())
        )
        dense = np.empty((x.shape[0], 1 + x.dense.shape[1]))
        np.subtract(x.dense, self.center[is_dense], out=dense[:, 1:])
        dense[:, 0] = self.standardization.spec.has_intercept
        dense *= np.append(1, self.scale[is_dense])
        sparse_block = (
            None if x.sparse is None else x.sparse.multiply(self.scale[~is_dense]).tocsr()
        )
        x = DesignMatrix(dense, sparse_block, np.append(False, self.sparse_mask[self.column_order]))
        return replace(model_data, x=x, y=np.ascontiguousarray(model_data.y))

    def to_coefficients(self, thetas: FloatArray) -> FloatArray:
        slopes = thetas[..., 1 + np.argsort(self.column_order)] * self.scale
        return prepend_intercept(
            thetas[..., 0], slopes, self.center * self.standardization.spec.has_intercept
        )


@dataclass(frozen=True)
class OrthogonalCoordinates:
    """Orthogonal combinations of the columns, for a design that is nearly rank deficient."""

    standardization: Standardization
    basis: FloatArray
    penalty_weights: FloatArray
    fixed_mask: BoolArray

    @classmethod
    def from_spectrum(
        cls, standardization: Standardization, spectrum: Spectrum
    ) -> OrthogonalCoordinates:
        nonzero_mask = spectrum.eigenvalues > 0
        scale = np.sqrt(standardization.total_weight / spectrum.eigenvalues[nonzero_mask])
        penalty_weights = np.append(0, spectrum.penalized_mask[nonzero_mask] * scale**2)
        fixed_mask = np.append(
            not standardization.spec.has_intercept, np.zeros(len(scale), dtype=bool)
        )
        return cls(
            standardization, spectrum.basis[:, nonzero_mask] * scale, penalty_weights, fixed_mask
        )

    @property
    def column_magnitudes(self) -> FloatArray:
        return np.ones(len(self.penalty_weights))

    def transform_data(self, model_data: ModelData) -> ModelData:
        model_data = model_data.drop_zero_weight_rows()
        _check_working_copy_memory(len(model_data), len(self.penalty_weights))
        intercept_column = np.full(
            (len(model_data), 1), float(self.standardization.spec.has_intercept)
        )
        rotated_columns = model_data.x.matvec_centered(self.basis.T, self.standardization.center).T
        return replace(
            model_data, x=DesignMatrix.from_dense(np.hstack([intercept_column, rotated_columns]))
        )

    def to_coefficients(self, thetas: FloatArray) -> FloatArray:
        return self.standardization.prepend_intercept(
            thetas[..., 0], thetas[..., 1:] @ self.basis.T
        )


def _check_working_copy_memory(row_count: int, column_count: int) -> None:
    check_memory(
        2 * row_count * column_count, "The working copy of the design", "Use fewer rows or terms."
    )
