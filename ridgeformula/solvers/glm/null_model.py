"""The model with only the intercept and offset, from which Newton's method starts."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace

import numpy as np

from ridgeformula.arrays import DesignMatrix, FloatArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.errors import FitError
from ridgeformula.parallel import ignore_fp_errors
from ridgeformula.solvers.glm.row_loss import RowLoss
from ridgeformula.solvers.newton.objective import ConvergenceScales
from ridgeformula.solvers.newton.path import NewtonPath
from ridgeformula.solvers.standardization import Standardization

# The ratio of the null deviance to the constant model's that sets is_null_distant.
DISTANT_DEVIANCE_RATIO = 2
CLASSIFIER_DISTANT_DEVIANCE_RATIO = 50  # Higher, because its information peaks near η = 0.
MAX_START_ETA = 10.0  # The initial |η| for a class or count that never occurs in a fold.
MEAN_OUT_OF_RANGE_CAUSE = (
    "The fit does not exist: with the intercept and offset alone, this link gives a mean outside "
    "the family's range."
)
MEAN_OUT_OF_RANGE_ADVICE = "Keep the intercept, or use the family's usual link."


@dataclass(frozen=True)
class NullModel:
    """The null model's θ as (contrasts, 1), its deviance, and its information per unit weight."""

    theta: FloatArray
    deviance: float
    mean_information: float
    scales: ConvergenceScales

    @classmethod
    def from_rows(
        cls, chunked_data: ChunkedData, standardization: Standardization, contrasts: FloatArray
    ) -> NullModel:
        family, has_intercept = standardization.spec.family, standardization.spec.has_intercept
        config = standardization.spec.config
        chunked_data, has_offset = (
            chunked_data.map_chunks(_to_intercept_only_data),
            chunked_data.meta.offset is not None,
        )
        with np.errstate(all="ignore"):
            eta = np.nan_to_num(
                family.apply_link(standardization.y_mean),
                nan=np.nan,
                posinf=MAX_START_ETA,
                neginf=-MAX_START_ETA,
            )
        if has_offset:
            eta -= (
                chunked_data.reduce_chunks(
                    _sum_weighted_offset, operator.add, config.predictor_chunk_cells
                )
                / standardization.total_weight
            )
        theta = contrasts.T @ eta[:, None]
        if not has_intercept:
            return cls._build_without_intercept(theta, chunked_data, standardization, contrasts)
        initial_model = cls._from_theta(theta, chunked_data, standardization, contrasts)
        if not has_offset or standardization.spec.is_fold:
            return initial_model
        loss = RowLoss(chunked_data, family, contrasts, config)
        path = NewtonPath(
            loss, np.zeros(1), np.zeros(1, dtype=bool), theta, initial_model.scales, False, config
        )
        optimize_result = path.solve_penalties(np.zeros(1))
        if not optimize_result.converged[0]:
            raise FitError(MEAN_OUT_OF_RANGE_CAUSE, MEAN_OUT_OF_RANGE_ADVICE)
        return cls._from_theta(
            optimize_result.thetas.reshape(theta.shape), chunked_data, standardization, contrasts
        )

    @classmethod
    def _build_without_intercept(
        cls,
        constant_theta: FloatArray,
        chunked_data: ChunkedData,
        standardization: Standardization,
        contrasts: FloatArray,
    ) -> NullModel:
        """Return the model θ = 0, with the scales of ``constant_theta`` if that fits far better."""
        null_model = cls._from_theta(
            np.zeros_like(constant_theta), chunked_data, standardization, contrasts
        )
        family = standardization.spec.family
        if family.is_least_squares:  # Its Hessian does not depend on θ.
            return null_model
        try:
            constant_model = cls._from_theta(
                constant_theta, chunked_data, standardization, contrasts
            )
        except FitError:
            return null_model
        max_deviance_ratio = (
            CLASSIFIER_DISTANT_DEVIANCE_RATIO if family.is_classifier else DISTANT_DEVIANCE_RATIO
        )
        if null_model.deviance <= max_deviance_ratio * constant_model.deviance:
            return null_model
        return replace(null_model, scales=constant_model.scales._replace(is_null_distant=True))

    @classmethod
    def _from_theta(
        cls,
        theta: FloatArray,
        chunked_data: ChunkedData,
        standardization: Standardization,
        contrasts: FloatArray,
    ) -> NullModel:
        family, config = standardization.spec.family, standardization.spec.config

        @ignore_fp_errors
        def sum_chunk(chunk: ModelData) -> FloatArray:
            eta = contrasts @ theta + (
                np.zeros(len(chunk)) if chunk.offset is None else chunk.offset
            )
            information = family.compute_information_diagonal(chunk.y, eta)
            deviance = family.compute_deviance(chunk.y, eta)
            row_terms = [deviance, information.sum(axis=0), (information * eta**2).sum(axis=0)]
            return np.asarray(np.array(row_terms) @ chunk.weights)

        chunk_rows = config.predictor_chunk_cells // len(contrasts)
        deviance, information, weighted_eta_squares = chunked_data.reduce_chunks(
            sum_chunk, operator.add, chunk_rows
        )
        # η has rounding error too, so the magnitude includes the deviance that corresponds to η.
        if not np.isfinite(term_magnitude := deviance + weighted_eta_squares):
            raise FitError(MEAN_OUT_OF_RANGE_CAUSE, MEAN_OUT_OF_RANGE_ADVICE)
        scales = ConvergenceScales(deviance, term_magnitude, np.sqrt(term_magnitude / information))
        return cls(theta, float(deviance), information / standardization.total_weight, scales)


def _to_intercept_only_data(model_data: ModelData) -> ModelData:
    return replace(
        model_data, x=DesignMatrix.from_dense(np.ones((len(model_data), 1)))
    ).drop_zero_weight_rows()


def _sum_weighted_offset(chunk: ModelData) -> FloatArray:
    assert chunk.offset is not None
    return chunk.offset @ chunk.weights
