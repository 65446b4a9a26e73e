"""The ``Loss`` of Cox regression: the saturated log partial likelihood minus the fit's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ridgeformula.arrays import FloatArray, IntArray, ModelData
from ridgeformula.families.cox.event_times import EventTimes
from ridgeformula.families.cox.partial_likelihood import PartialLikelihood
from ridgeformula.parallel import make_chunk_slices, parallel_map
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.glm.row_loss import convert_to_float32
from ridgeformula.solvers.newton.hessians import Hessian, HessianBuilder
from ridgeformula.solvers.newton.loss import LossEvaluation


@dataclass(frozen=True)
class CoxLoss:
    """The data from ``center_within_risk_groups``, and each split's training likelihood.

    The exact Hessian is dense. For a large factor or wide data, ``hessian_approximation`` may
    replace it with the Poisson Hessian, computed from the columns and the expected event counts.
    That exceeds the exact one only by a term in the risk-set means, which L-BFGS soon corrects.
    """

    model_data: ModelData
    likelihoods: list[PartialLikelihood]
    config: SolverConfig
    hessian_approximation: HessianBuilder | None = None

    @cached_property
    def float32_loss(self) -> CoxLoss:
        if any(likelihood.running_sums.has_late_entry for likelihood in self.likelihoods):
            return self
        likelihoods = [likelihood.astype(np.float32) for likelihood in self.likelihoods]
        return replace(
            self, model_data=convert_to_float32(self.model_data), likelihoods=likelihoods
        )

    @property
    def exact_hessian_loss(self) -> CoxLoss:
        return replace(self, hessian_approximation=None)

    def evaluate(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        with_values: bool,
        with_diagonals: bool = False,
    ) -> LossEvaluation:
        loss_values = np.zeros(len(thetas))
        negative_gradients = np.empty(thetas.shape)

        @np.errstate(all="ignore")  # The line search rejects a step that produces NaN.
        def evaluate_fits(fit_indices: IntArray) -> None:
            """Compute η for these fits in one product, then evaluate each split's risk sets."""
            split_starts = np.flatnonzero(np.diff(split_indices[fit_indices])) + 1
            etas = np.hsplit(self._compute_eta(thetas[fit_indices, 0]), split_starts)
            per_fit_risk_sets = [
                risk_sets
                for split_index, eta in zip(
                    np.unique(split_indices[fit_indices]), etas, strict=True
                )
                for risk_sets in self.likelihoods[split_index].evaluate_risk_sets(
                    np.ascontiguousarray(eta)
                )
            ]
            scores = [risk_sets.compute_scores() for risk_sets in per_fit_risk_sets]
            negative_gradients[fit_indices, 0] = self.model_data.x.rmatvec(np.hstack(scores).T)
            if with_values:
                saturated_logliks = [
                    self.likelihoods[split_index].saturated_loglik
                    for split_index in split_indices[fit_indices]
                ]
                loss_values[fit_indices] = saturated_logliks - np.hstack(
                    [risk_sets.loglik for risk_sets in per_fit_risk_sets]
                )

        fit_groups = [
            np.flatnonzero(split_indices == split_index) for split_index in np.unique(split_indices)
        ]
        if self.model_data.x.dense.shape[1] > self.config.cox_shared_product_min_columns:
            fit_groups = [np.concatenate(fit_groups)]
        batch_size = self.config.cox_predictor_batch_cells // len(self.model_data)
        batches = [
            fit_indices[batch_slice]
            for fit_indices in fit_groups
            for batch_slice in make_chunk_slices(len(fit_indices), batch_size)
        ]
        parallel_map(evaluate_fits, batches, threaded=self._should_use_threads(thetas))
        return LossEvaluation(loss_values, negative_gradients)

    def compute_hessians(
        self,
        thetas: FloatArray,
        split_indices: IntArray,
        observed: bool,
        allow_block_diagonal: bool = False,
    ) -> list[Hessian]:
        def compute_fit_hessian(fit_index: int) -> Hessian:
            (risk_sets,) = self.likelihoods[int(split_indices[fit_index])].evaluate_risk_sets(
                self._compute_eta(thetas[fit_index])
            )
            if self.hessian_approximation:
                return self.hessian_approximation(
                    self.model_data.x, risk_sets.compute_expected_events()[:, 0].clip(0)
                )
            return risk_sets.compute_information(self.model_data.x)

        return parallel_map(
            compute_fit_hessian, range(len(thetas)), threaded=self._should_use_threads(thetas)
        )

    def _should_use_threads(self, thetas: FloatArray) -> bool:
        return len(thetas) * len(self.model_data) > self.config.parallel_min_cox_predictor_cells

    def _compute_eta(self, slopes: FloatArray) -> FloatArray:
        """Return η as (rows, fits). In working coordinates the dense columns come first."""
        x, offset = self.model_data.x, self.model_data.offset
        dense_slopes, sparse_slopes = np.split(slopes.T.astype(x.dense.dtype), [x.dense.shape[1]])
        eta = x.dense @ dense_slopes
        if x.sparse is not None:
            eta += x.sparse @ sparse_slopes
        if offset is not None:
            eta += offset.T
        return np.asarray(eta)


def center_within_risk_groups(model_data: ModelData, event_times: EventTimes) -> ModelData:
    """Center the rows within each connected component of overlapping risk sets.

    The likelihood is unchanged, and exp(η) stays in range. A column that does not affect the
    likelihood, such as one that is constant in each stratum, becomes exactly 0. Sparse columns are
    not centered.
    """
    component_ids = event_times.component_ids
    weight_fractions = (
        model_data.weights / np.bincount(component_ids, model_data.weights)[component_ids]
    )
    averaging_matrix = sparse.csr_array(
        (weight_fractions, (component_ids, np.arange(len(model_data))))
    )

    def subtract_component_means(columns: FloatArray) -> FloatArray:
        differences = columns - columns.take(event_times.representative_rows, axis=0)
        differences -= (averaging_matrix @ differences).take(component_ids, axis=0)
        return np.asarray(differences)

    offset = None if model_data.offset is None else subtract_component_means(model_data.offset.T).T
    return replace(
        model_data,
        x=replace(model_data.x, dense=subtract_component_means(model_data.x.dense)),
        offset=offset,
    )
