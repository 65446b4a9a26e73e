"""The Gaussian family: one numeric response, or several."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.design.response import ResponseSpec, get_response_names
from ridgeformula.design.variables import VariableInfo
from ridgeformula.families.family import CanonicalFamily, ResponseMoments, sum_over_outputs
from ridgeformula.formula.parser import SyntaxNode

GLMNET_NAIVE_SOLVER_MIN_COLUMNS = 500


class Gaussian(CanonicalFamily):
    """Normal errors about η, so that the deviance is the residual sum of squares."""

    name = "gaussian"
    link_name = "identity"
    default_measure = "mse"
    residual_name = "Residual"
    is_least_squares = True
    has_dispersion = True
    assessment_metrics = ("rmse", "mae", "r2")
    primary_metrics = ("r2", "rmse", "mae")
    diagnostic_plots = ("predicted", "errors")
    predictor_name = None

    @property
    def title(self) -> str:
        return "gaussian family"

    def read_response(self, node: SyntaxNode, variable: VariableInfo) -> ResponseSpec:
        if len(variable.suffixes) > 1:
            return ResponseSpec(node.text, "numbers", get_response_names(node, variable), [])
        return super().read_response(node, variable)

    def check_response_varies(self, response: ResponseSpec, moments: ResponseMoments) -> None:
        if not moments.sd.all():
            raise moments.make_constant_error(
                response, ", less the offset," if moments.has_offset else ""
            )

    def apply_link(self, mu: FloatArray) -> FloatArray:
        return mu

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        return eta

    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        residuals = y - eta
        return sum_over_outputs(np.square(residuals, out=residuals))

    def compute_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        # The information is identical for every response, so only one output is stored.
        return np.ones((*eta.shape[:-2], 1, 1, y.shape[-1]), dtype=eta.dtype)

    def compute_loglik(
        self, y: FloatArray, eta: FloatArray, weights: FloatArray, dispersion: float
    ) -> float:
        variances = dispersion / weights
        return float(-np.sum(np.log(2 * np.pi * variances) + (y - eta) ** 2 / variances) / 2)

    def compute_residuals(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return y - eta

    def should_fit_unpenalized_for_grid(self, column_count: int, output_count: int) -> bool:
        return output_count == 1 and column_count < GLMNET_NAIVE_SOLVER_MIN_COLUMNS
