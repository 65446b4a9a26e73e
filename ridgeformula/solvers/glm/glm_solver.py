"""The solver for likelihoods that are a sum over rows: GLMs, and least squares with bounds."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from ridgeformula.arrays import FloatArray, ModelData, compute_linear_predictor
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.splits import Splits
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.glm.coordinates import WorkingCoordinates
from ridgeformula.solvers.glm.likelihood_solver import LikelihoodSolver, SplitProblem
from ridgeformula.solvers.glm.null_model import NullModel
from ridgeformula.solvers.glm.quadratic_loss import QuadraticLoss
from ridgeformula.solvers.glm.row_loss import RowLoss
from ridgeformula.solvers.least_squares.gram_solver import GramSolver
from ridgeformula.solvers.least_squares.gram_splits import compute_fold_moments
from ridgeformula.solvers.moments import Moments
from ridgeformula.solvers.newton.loss import Loss
from ridgeformula.solvers.standardization import Standardization


class GlmSolver(LikelihoodSolver):
    """A generalized linear model."""

    def fit_null_model(self) -> NullModel:
        return NullModel.from_rows(self.chunked_data, self.standardization, self.contrasts)

    def create_least_squares(self) -> GramSolver:
        return GramSolver.from_rows(self.chunked_data, self.standardization.spec)

    def create_loss(self, coordinates: WorkingCoordinates) -> Loss:
        if dispatch.should_use_quadratic_loss(self.chunked_data.meta.x, self.standardization):
            return self._create_quadratic_loss([self.least_squares.moments])
        return self._create_row_loss(self.chunked_data, coordinates)

    def create_split_problem(self, chunked_data: ChunkedData, splits: Splits) -> SplitProblem:
        spec, x = self.standardization.spec, chunked_data.meta.x
        if not dispatch.should_use_quadratic_loss(x, self.standardization):
            loss = self._create_row_loss(chunked_data, self.standardized_coordinates, splits)
            return SplitProblem(loss, Standardization.from_splits(chunked_data, splits, spec))
        memory_size = 4 * len(splits) * (x.dense.shape[1] + 1) * x.shape[1]
        training_moments, test_moments = compute_fold_moments(
            chunked_data, splits, memory_size, self.config
        )
        standardizations = [
            Standardization.from_moments(moments, spec) for moments in training_moments
        ]
        return SplitProblem(
            self._create_quadratic_loss(training_moments), standardizations, test_moments
        )

    def _create_row_loss(
        self,
        chunked_data: ChunkedData,
        coordinates: WorkingCoordinates,
        splits: Splits | None = None,
    ) -> Loss:
        return RowLoss(
            chunked_data.map_chunks(coordinates.transform_data),
            self.family,
            self.contrasts,
            self.config,
            splits,
            self.get_low_rank_hessian(coordinates),
        )

    def _create_quadratic_loss(self, moments: list[Moments]) -> Loss:
        """Return the loss in standardized coordinates, the only ones that support bounds."""
        return QuadraticLoss.from_moments(
            moments,
            self.standardized_coordinates,
            self.get_null_theta(self.standardized_coordinates),
        )

    def compute_score(self, coefficients: FloatArray) -> FloatArray:
        family, center = self.family, self.standardization.center

        def compute_chunk_score(chunk: ModelData, eta: FloatArray) -> FloatArray:
            return chunk.x.rmatvec(family.compute_score(chunk.y, eta) * chunk.weights, center)

        return self._sum_over_rows(compute_chunk_score, coefficients)

    def _sum_over_rows(
        self, compute_term: Callable[[ModelData, FloatArray], FloatArray], coefficients: FloatArray
    ) -> FloatArray:
        """Sum ``compute_term(chunk, η)``, skipping rows of weight 0, which may not be finite."""

        def sum_chunk(chunk: ModelData) -> FloatArray:
            chunk = chunk.drop_zero_weight_rows()
            return compute_term(
                chunk, compute_linear_predictor(chunk.x, chunk.offset, coefficients)
            )

        chunk_rows = max(2**18 // coefficients[..., 0].size, self.decomposition_size)
        return np.asarray(self.chunked_data.reduce_chunks(sum_chunk, operator.add, chunk_rows))

    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        family = self.family

        def compute_chunk_deviance(chunk: ModelData, eta: FloatArray) -> FloatArray:
            return np.asarray(family.compute_deviance(chunk.y, eta) @ chunk.weights)

        return self._sum_over_rows(compute_chunk_deviance, self.compute_coefficients(penalties))[
            :, None
        ]

    def compute_loglik(self, penalties: FloatArray) -> FloatArray:
        family, dispersions = self.family, np.ones(len(penalties))
        if family.has_dispersion:
            dispersions = self.compute_deviance(penalties)[:, 0] / self.standardization.row_count

        def compute_chunk_loglik(chunk: ModelData, etas: FloatArray) -> FloatArray:
            eta_dispersion_pairs = zip(etas, dispersions, strict=True)
            return np.array(
                [
                    family.compute_loglik(chunk.y, eta, chunk.weights, dispersion)
                    for eta, dispersion in eta_dispersion_pairs
                ]
            )

        return self._sum_over_rows(compute_chunk_loglik, self.compute_coefficients(penalties))

    def estimate_dispersion(self, penalty: float, df_resid: float) -> FloatArray:
        """Return the Pearson estimate, or 1 for a family without a dispersion."""
        family = self.family
        if not family.has_dispersion:
            return np.ones((1, 1))

        def compute_pearson_statistic(chunk: ModelData, eta: FloatArray) -> FloatArray:
            squared_residuals = (
                family.compute_score(chunk.y, eta) ** 2
                / family.compute_information(chunk.y, eta)[0]
            )
            return np.asarray(squared_residuals @ chunk.weights)

        return (
            self._sum_over_rows(
                compute_pearson_statistic, self.compute_coefficients(np.array([penalty]))[0]
            )[None]
            / df_resid
        )
