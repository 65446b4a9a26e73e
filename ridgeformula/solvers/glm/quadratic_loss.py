"""Least squares as a ``Loss`` computed from moments, for the active set method."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.solvers.glm.coordinates import StandardizedCoordinates
from ridgeformula.solvers.moments import Moments
from ridgeformula.solvers.newton.hessians import Hessian, SparseHessian
from ridgeformula.solvers.newton.loss import LossEvaluation


@dataclass(frozen=True)
class QuadraticForm:
    """Half the RSS after a step s from the null model: constant − negative_gradientᵀs + ½ sᵀHs."""

    constant: float
    negative_gradient: FloatArray
    hessian: Hessian

    @classmethod
    def from_moments(
        cls, moments: Moments, coordinates: StandardizedCoordinates, null_intercept: float
    ) -> QuadraticForm:
        """Add the total weight times the products of means to the centered cross-products."""
        column_order, total_weight = coordinates.column_order, moments.total_weight
        scale, response_index = coordinates.scale[column_order], len(column_order)
        mean_offsets = moments.mean[column_order] - coordinates.center[column_order]
        means = np.append(coordinates.standardization.spec.has_intercept, mean_offsets * scale)

        def compute_working_products(
            column_indices: IntArray, column_scales: FloatArray, column_means: FloatArray
        ) -> FloatArray:
            centered_products = moments.get_cross_product_rows(column_indices)[
                :, column_order
            ] * np.outer(column_scales, scale)
            return np.pad(centered_products, [(0, 0), (1, 0)]) + total_weight * np.outer(
                column_means, means
            )

        mean_residual = moments.mean[response_index:] - null_intercept * means[0]
        constant = (
            moments.sums_of_squares[response_index] + total_weight * mean_residual[0] ** 2
        ) / 2
        negative_gradient = compute_working_products(
            np.array([response_index]), np.ones(1), mean_residual
        )[0]

        sparse_count = int(coordinates.sparse_mask.sum())
        config = coordinates.standardization.spec.config
        sparse_products = (
            moments.sparse_cross_products
            if sparse_count > config.max_densified_hessian_size
            else None
        )
        # The dense columns come first.
        dense_count = (
            len(column_order) if sparse_products is None else len(column_order) - sparse_count
        )
        dense_products = compute_working_products(
            column_order[:dense_count], scale[:dense_count], means[1 : 1 + dense_count]
        )
        dense_rows = np.vstack([total_weight * means[0] * means, dense_products])
        if sparse_products is None:
            return cls(constant, negative_gradient, dense_rows)
        dense_block, cross_block = map(sparse.csr_array, np.hsplit(dense_rows, [1 + dense_count]))
        scale_matrix = sparse.diags_array(scale[dense_count:])
        blocks = [
            [dense_block, cross_block],
            [cross_block.T, scale_matrix @ sparse_products @ scale_matrix],
        ]
        return cls(
            constant,
            negative_gradient,
            SparseHessian(sparse.block_array(blocks, format="csr"), config),
        )


@dataclass(frozen=True)
class QuadraticLoss:
    """A quadratic form for each split's training rows, expanded about ``null_theta``."""

    null_theta: FloatArray
    quadratic_forms: list[QuadraticForm]

    @classmethod
    def from_moments(
        cls, moments: list[Moments], coordinates: StandardizedCoordinates, null_theta: FloatArray
    ) -> QuadraticLoss:
        return cls(
            null_theta,
            [
                QuadraticForm.from_moments(split_moments, coordinates, null_theta[0, 0])
                for split_moments in moments
            ],
        )

    @property
    def float32_loss(self) -> QuadraticLoss:
        return self

    @property
    def exact_hessian_loss(self) -> QuadraticLoss:
        return self

    def evaluate(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        with_values: bool,
        with_diagonals: bool = False,
    ) -> LossEvaluation:
        loss_values, negative_gradients = np.zeros(len(thetas)), np.empty(thetas.shape)
        for split_index in np.unique(split_indices):
            fit_indices, quadratic_form = (
                np.flatnonzero(split_indices == split_index),
                self.quadratic_forms[split_index],
            )
            steps = (thetas[fit_indices] - self.null_theta)[:, 0]
            negative_gradients[fit_indices, 0] = fit_negative_gradients = (
                quadratic_form.negative_gradient - (quadratic_form.hessian @ steps.T).T
            )
            if with_values:
                loss_values[fit_indices] = (
                    quadratic_form.constant
                    - np.sum((quadratic_form.negative_gradient + fit_negative_gradients) * steps, 1)
                    / 2
                )
        return LossEvaluation(loss_values, negative_gradients)

    def compute_hessians(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        observed: bool,
        allow_block_diagonal: bool = False,
    ) -> list[Hessian]:
        return [
            self.quadratic_forms[split_index].hessian
            for split_index in split_indices[: len(thetas)]
        ]
