"""Approximate leave-one-out (ALO) predictions for a generalized linear model."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.errors import FitError
from ridgeformula.families.family import Family
from ridgeformula.solvers.glm.coordinates import WorkingCoordinates
from ridgeformula.solvers.glm.row_loss import project_onto_contrasts
from ridgeformula.solvers.lapack import invert_lower_triangular
from ridgeformula.solvers.least_squares.leave_one_out import (
    UNIT_LEVERAGE_ADVICE,
    UNIT_LEVERAGE_ATOL,
    UNIT_LEVERAGE_CAUSE,
)
from ridgeformula.solvers.newton.factorizations import CholeskyFactorization


def build_one_step_loo_predictor(
    family: Family,
    contrasts: FloatArray,
    coordinates: WorkingCoordinates,
    thetas: FloatArray,
    hessians: Iterable[FloatArray],
) -> Callable[[ModelData], FloatArray]:
    """Return a function that computes each row's η after one Newton step without that row.

    Without row x, of weighted information W and score s, the gradient is xᵀs and the Hessian is H −
    xᵀWx. With Q = x H⁻¹ xᵀ, the Woodbury identity makes the step in η equal −Q (I − WQ)⁻¹ s.
    """
    inverse_factors = [
        _invert_cholesky_factor(hessian).reshape(-1, *thetas.shape[1:]) for hessian in hessians
    ]

    def predict_fit(
        working_chunk: ModelData, theta: FloatArray, inverse_factor: FloatArray
    ) -> FloatArray:
        eta = working_chunk.x.matvec(contrasts @ theta) + (
            0 if working_chunk.offset is None else working_chunk.offset
        )
        score = contrasts.T @ family.compute_score(working_chunk.y, eta) * working_chunk.weights
        information = project_onto_contrasts(
            family.compute_observed_information(working_chunk.y, eta), contrasts
        )
        whitened_rows = working_chunk.x.matvec(inverse_factor)
        eta_covariance = np.einsum("ran,rbn->nab", whitened_rows, whitened_rows)
        inflation = _invert_one_minus_leverage(
            (information * working_chunk.weights).T, eta_covariance
        )
        return np.asarray(
            eta - contrasts @ np.einsum("nab,nbc,cn->an", eta_covariance, inflation, score)
        )

    def predict_chunk(chunk: ModelData) -> FloatArray:
        etas, working_chunk = (
            np.zeros((len(thetas), *chunk.y.shape)),
            coordinates.transform_data(chunk),
        )
        etas[..., chunk.weights > 0] = [
            predict_fit(working_chunk, theta, inverse_factor)
            for theta, inverse_factor in zip(thetas, inverse_factors, strict=True)
        ]
        return etas

    return predict_chunk


def _invert_cholesky_factor(hessian: FloatArray) -> FloatArray:
    """Return the inverse Cholesky factor R, for which RᵀR = H⁻¹."""
    return np.ascontiguousarray(
        invert_lower_triangular(CholeskyFactorization.from_matrix(hessian).lower_factor)
    )


def _invert_one_minus_leverage(information: FloatArray, eta_covariance: FloatArray) -> FloatArray:
    """Return (I − WQ)⁻¹ for each row, where W is ``information`` and Q is ``eta_covariance``."""
    if information.shape[1] == 1:  # A LAPACK call for each row would be much slower.
        one_minus_leverage = 1 - information * eta_covariance
        if np.all(one_minus_leverage > UNIT_LEVERAGE_ATOL):
            return np.asarray(1 / one_minus_leverage)
    else:
        one_minus_leverage = np.eye(information.shape[1]) - information @ eta_covariance
        if np.all(np.linalg.det(one_minus_leverage) > 0):
            inverse = np.asarray(np.linalg.inv(one_minus_leverage), dtype=float)
            if np.all(abs(inverse) < 1 / UNIT_LEVERAGE_ATOL):
                return inverse
    raise FitError(UNIT_LEVERAGE_CAUSE, UNIT_LEVERAGE_ADVICE)
