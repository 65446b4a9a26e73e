"""The solver for Cox regression: Newton's method on the partial likelihood."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ridgeformula.arrays import DesignMatrix, FloatArray, ModelData, compute_linear_predictor
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import Splits
from ridgeformula.errors import RidgeError
from ridgeformula.families.cox.event_times import EventTimes
from ridgeformula.families.cox.family import as_cox, center_linear_predictors
from ridgeformula.families.cox.partial_likelihood import PartialLikelihood
from ridgeformula.parallel import make_chunk_slices
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.covariance import FactoredCovariance
from ridgeformula.solvers.glm.coordinates import WorkingCoordinates
from ridgeformula.solvers.glm.cox_loss import CoxLoss, center_within_risk_groups
from ridgeformula.solvers.glm.likelihood_solver import LikelihoodSolver, SplitProblem
from ridgeformula.solvers.glm.null_model import NullModel
from ridgeformula.solvers.least_squares.gram_solver import GramSolver
from ridgeformula.solvers.newton.hessians import build_gram_hessian
from ridgeformula.solvers.newton.objective import ConvergenceScales
from ridgeformula.solvers.standardization import Standardization

MIN_DEVIANCE_PER_EVENT = 1e-10  # A smaller null deviance for each event is rounding error.
# The negligible penalty of a reduced design suits its smallest eigenvalue. This multiple of it
# suits the typical eigenvalues.
SATURATED_PENALTY_FACTOR = 100


class CoxSolver(LikelihoodSolver):
    """Cox regression, whose loss and derivatives are sums over risk sets."""

    @cached_property
    def _model_data(self) -> ModelData:
        return _get_in_memory_data(self.chunked_data).drop_zero_weight_rows()

    @cached_property
    def _event_times(self) -> EventTimes:
        return EventTimes.from_response(self._model_data.y)

    @property
    def _ties(self) -> str:
        return as_cox(self.family).ties

    @cached_property
    def _likelihood(self) -> PartialLikelihood:
        return PartialLikelihood.from_event_times(
            self._event_times, self._model_data.weights, self._ties
        )

    def create_loss(self, coordinates: WorkingCoordinates) -> CoxLoss:
        return self._create_cox_loss(self.chunked_data, coordinates, [self._likelihood])

    def create_split_problem(self, chunked_data: ChunkedData, splits: Splits) -> SplitProblem:
        model_data = _get_in_memory_data(chunked_data).drop_zero_weight_rows()
        assert model_data.fold_ids is not None
        likelihoods = [
            PartialLikelihood.from_event_times(
                self._event_times, model_data.weights, self._ties, occurrence_counts
            )
            for occurrence_counts in splits.count_train_occurrences(model_data.fold_ids)
        ]
        loss = self._create_cox_loss(chunked_data, self.standardized_coordinates, likelihoods)
        return SplitProblem(
            loss, Standardization.from_splits(chunked_data, splits, self.standardization.spec)
        )

    def _create_cox_loss(
        self,
        chunked_data: ChunkedData,
        coordinates: WorkingCoordinates,
        likelihoods: list[PartialLikelihood],
    ) -> CoxLoss:
        model_data = center_within_risk_groups(
            coordinates.transform_data(_get_in_memory_data(chunked_data)), self._event_times
        )
        hessian_approximation = self.get_low_rank_hessian(coordinates)
        if not hessian_approximation and dispatch.should_approximate_cox_hessian(
            model_data.x, self.config
        ):
            hessian_approximation = partial(build_gram_hessian, config=self.config)
        return CoxLoss(model_data, likelihoods, self.config, hessian_approximation)

    def needs_orthogonal_columns(self, penalty: float) -> bool:
        """Also require them at penalty 0, where only they reveal aliased sparse columns."""
        has_sparse = self.standardized_coordinates.sparse_mask.any()
        if penalty == 0 and has_sparse and not self.standardization.spec.bounds:
            return True
        return super().needs_orthogonal_columns(penalty)

    def fit_null_model(self) -> NullModel:
        likelihood = self._likelihood
        total_weight = self.standardization.total_weight
        deviance = abs(
            float(
                likelihood.compute_deviance(
                    self._compute_centered_eta(self.null_coefficients[None])
                )[0]
            )
        )
        event_weight = (
            float(likelihood.event_weights.sum()) or total_weight
        )  # A fold may have no events.
        term_magnitude = deviance + event_weight
        scales = ConvergenceScales(deviance, term_magnitude, np.sqrt(term_magnitude / event_weight))
        return NullModel(np.zeros((1, 1)), deviance, event_weight / total_weight, scales)

    def create_least_squares(self) -> GramSolver:
        """Return least squares on the differences within risk sets, which identify the slopes."""
        model_data = center_within_risk_groups(self._model_data, self._event_times)
        x = model_data.x
        if x.sparse is not None:
            x = DesignMatrix(
                x.dense, x.sparse - x.sparse[self._event_times.representative_rows], x.is_sparse
            )
        model_data = replace(
            model_data, x=x, y=self.family.select_output_rows(model_data.y), offset=None
        )
        spec = replace(
            self.standardization.spec,
            penalty_factors=self.standardization.penalty_scale**2,
            standardize=False,
            has_intercept=True,
            pool_ids=None,
        )
        return GramSolver.from_rows(InMemoryData(model_data), spec)

    @property
    def reduced_negligible_penalty(self) -> float:
        """A larger value if the design is nearly saturated, where weak directions only overfit."""
        is_saturated = 2 * self.decomposition_size > self.standardization.row_count
        return super().reduced_negligible_penalty * (
            SATURATED_PENALTY_FACTOR if is_saturated else 1
        )

    @property
    def null_intercepts(self) -> FloatArray:
        return np.zeros(1)

    @property
    def null_deviance(self) -> FloatArray:
        if (
            self.null_model.deviance
            <= MIN_DEVIANCE_PER_EVENT * self._likelihood.event_weights.sum()
        ):
            raise RidgeError(
                "There is nothing to compare: no event in the Surv() response has another row of "
                "its stratum at risk with a later time. Check the status and any strata()."
            )
        return super().null_deviance

    def _compute_centered_eta(self, coefficients: FloatArray) -> FloatArray:
        model_data = self._model_data
        eta = compute_linear_predictor(model_data.x, model_data.offset, coefficients)
        return center_linear_predictors(eta[:, 0], model_data.weights)

    def compute_score(self, coefficients: FloatArray) -> FloatArray:
        (risk_sets,) = self._likelihood.evaluate_risk_sets(
            self._compute_centered_eta(coefficients[None])
        )
        return self._model_data.x.rmatvec(risk_sets.compute_scores().T, self.standardization.center)

    def estimate_dispersion(self, penalty: float, df_resid: float) -> FloatArray:
        return np.ones((1, 1))

    def compute_loglik(self, penalties: FloatArray) -> FloatArray:
        coefficients = self.compute_coefficients(penalties)
        batch_slices = make_chunk_slices(
            len(penalties), self.config.cox_predictor_batch_cells // len(self._model_data)
        )
        etas = (
            self._compute_centered_eta(coefficients[batch_slice]) for batch_slice in batch_slices
        )
        return np.hstack([self._likelihood.compute_loglik(eta) for eta in etas])

    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        return 2 * (self._likelihood.saturated_loglik - self.compute_loglik(penalties))[:, None]

    def compute_covariance(self, penalty: float) -> FactoredCovariance:
        covariance = super().compute_covariance(penalty)
        # A column that is constant within every risk set is aliased, even if it varies overall.
        unidentified_mask = (self.least_squares.standardization.sd == 0) & (
            self.standardization.sd > 0
        )
        return replace(
            covariance,
            aliased_mask=np.append(False, covariance.aliased_mask[1:] | unidentified_mask),
        )


def _get_in_memory_data(chunked_data: ChunkedData) -> ModelData:
    assert isinstance(chunked_data, InMemoryData)
    return chunked_data.model_data
