"""The penalized objective of a batch of fits, and the result of minimizing it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.solvers.bounds import Bounds
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.newton.factorizations import HessianFactorization, factorize_hessian
from ridgeformula.solvers.newton.loss import Loss, LossEvaluation


class ConvergenceScales(NamedTuple):
    """The magnitudes of the null deviance, of the terms that are summed in it, and of η.

    ``column_magnitudes`` is the change in η, in the affected rows, for a unit of each coefficient.

    Without an intercept the null model is η = 0, whose deviance and information can be any multiple
    of a fit's. If ``is_null_distant``, the magnitudes are those of the constant model instead, and
    tolerances are relative to each fit's objective value where that is larger.
    """

    deviance: float
    term_magnitude: float
    eta_spread: float
    column_magnitudes: FloatArray | float = 1.0
    is_null_distant: bool = False

    def compute_fit_scales(
        self, objective_values: FloatArray
    ) -> tuple[FloatArray | float, FloatArray | float]:
        """Return ``deviance`` and ``term_magnitude`` for fits with these ``objective_values``."""
        if not self.is_null_distant:
            return self.deviance, self.term_magnitude
        return np.maximum(self.deviance, 2 * objective_values), np.maximum(
            self.term_magnitude, 2 * objective_values
        )

    @property
    def information(self) -> float:
        return self.term_magnitude / self.eta_spread**2


@dataclass(frozen=True)
class BatchObjective:
    """The objective loss(θ) + ½ Σ ridge_j θ_j², for each fit of a batch.

    ``ridges`` is (fits, coefficients), and the coefficients in ``fixed_mask`` stay at 0. Every loss
    is finite at ``null_theta``.
    """

    loss: Loss
    split_indices: IntArray
    ridges: FloatArray
    fixed_mask: BoolArray
    null_theta: FloatArray
    scales: ConvergenceScales
    config: SolverConfig
    bounds: Bounds | None = None

    def select_fits(self, fit_indices: IntArray | BoolArray) -> BatchObjective:
        return replace(
            self,
            split_indices=self.split_indices[fit_indices],
            ridges=self.ridges[fit_indices],
            fixed_mask=self.fixed_mask[fit_indices],
        )

    def evaluate(
        self, thetas: FloatArray, with_values: bool, with_diagonals: bool = False
    ) -> LossEvaluation:
        """Evaluate the objective. ``thetas`` and the gradients are (fits, coefficients)."""
        evaluation = self.loss.evaluate(
            self._unflatten_thetas(thetas), self.split_indices, with_values, with_diagonals
        )
        penalty_gradients = self.ridges * thetas
        negative_gradients = evaluation.negative_gradients.reshape(thetas.shape) - penalty_gradients
        negative_gradients[self.fixed_mask] = 0
        objective_values = (
            evaluation.loss_values + (penalty_gradients * thetas).sum(axis=1) / 2
            if with_values
            else evaluation.loss_values
        )
        return LossEvaluation(objective_values, negative_gradients, evaluation.hessian_diagonals)

    def project_to_bounds(self, thetas: FloatArray) -> FloatArray:
        return self.bounds.project_coefficients(thetas) if self.bounds else thetas

    @property
    def added_diagonals(self) -> FloatArray:
        """The ridge, plus a positive entry for each fixed column, whose information may be 0."""
        return self.ridges + self.fixed_mask * self.scales.information

    def factorize_hessians(self, thetas: FloatArray) -> list[HessianFactorization]:
        shaped_thetas = self._unflatten_thetas(thetas)
        allow_block_diagonal = self.null_theta.size > self.config.block_hessian_min_size
        hessians = self.loss.compute_hessians(
            shaped_thetas,
            self.split_indices,
            observed=True,
            allow_block_diagonal=allow_block_diagonal,
        )
        return [*map(factorize_hessian, hessians, self.added_diagonals)]

    def _unflatten_thetas(self, thetas: FloatArray) -> FloatArray:
        return thetas.reshape(len(thetas), *self.null_theta.shape)


class OptimizeResult(NamedTuple):
    """Each fit's θ, convergence flag and iteration count.

    ``last_steps`` gives the direction in which an unconverged fit was moving.
    """

    thetas: FloatArray
    converged: BoolArray
    last_steps: FloatArray
    iterations: IntArray

    def select_fits(self, fit_indices: IntArray) -> OptimizeResult:
        return OptimizeResult(
            self.thetas[fit_indices],
            self.converged[fit_indices],
            self.last_steps[fit_indices],
            self.iterations[fit_indices],
        )
