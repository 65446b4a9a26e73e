"""The multinomial family, which has one linear predictor per class."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg, special

from ridgeformula.arrays import FloatArray
from ridgeformula.design.response import (
    MAX_CLASS_COUNT,
    ResponseSpec,
    get_response_names,
    make_factor_response_error,
)
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError
from ridgeformula.families.classifier import ClassificationFamily
from ridgeformula.families.family import CanonicalFamily, ResponseMoments, compute_xlogx
from ridgeformula.formula.parser import SyntaxNode


class Multinomial(ClassificationFamily, CanonicalFamily):
    """Softmax regression in glmnet's symmetric form, where a row's η sum to zero."""

    name = "multinomial"
    link_name = "softmax"
    output_name = "class"
    residual_name = "Residual"
    has_numeric_classes = True
    assessment_metrics = ("deviance", "brier", "class")
    primary_metrics = ("class", "deviance")
    diagnostic_plots = ("calibration",)
    predictor_name = "a class's log odds"
    ratio_name = "ratio of relative odds"

    @property
    def title(self) -> str:
        return "multinomial family"

    def read_response(self, node: SyntaxNode, variable: VariableInfo) -> ResponseSpec:
        if not variable.is_factor:
            class_names = get_response_names(node, variable)
            return ResponseSpec(node.text, "counts", class_names, [*class_names])
        if not 2 <= len(variable.levels) <= MAX_CLASS_COUNT:
            raise make_factor_response_error(node, variable)
        return ResponseSpec(node.text, "levels", variable.labels, variable.levels)

    def get_output_labels(self, response: ResponseSpec) -> list[Any]:
        return [*response.classes]

    def check_response_varies(self, response: ResponseSpec, moments: ResponseMoments) -> None:
        if not moments.mean.all():
            class_name = response.output_names[int(moments.mean.argmin())]
            raise RidgeError(f"The class {class_name} has no row of positive weight. Remove it.")
        super().check_response_varies(response, moments)

    def apply_link(self, mu: FloatArray) -> FloatArray:
        return np.log(mu)

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        probabilities: FloatArray = eta - eta.max(axis=-2, keepdims=True)
        np.exp(probabilities, out=probabilities)
        probabilities /= probabilities.sum(axis=-2, keepdims=True)
        return probabilities

    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        log_probabilities = eta - eta.max(axis=-2, keepdims=True)
        log_probabilities -= np.log(np.exp(log_probabilities).sum(axis=-2, keepdims=True))
        return np.asarray(2 * (compute_xlogx(y) - y * log_probabilities).sum(axis=-2))

    def compute_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return diag(μ) − μμᵀ for each row."""
        mu = self.compute_mean(eta)
        identity = np.eye(len(y), dtype=mu.dtype)[..., None]
        return np.asarray(mu[..., None, :] * (identity - mu[..., None, :, :]))

    def compute_information_diagonal(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        mu = self.compute_mean(eta)
        mu -= mu**2
        return mu

    def build_output_contrasts(self, output_count: int) -> FloatArray:
        # The likelihood is invariant to a common shift of η, and a zero sum minimizes the penalty.
        return np.asarray(linalg.helmert(output_count).T)

    def compute_residuals(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return y - self.compute_mean(eta)

    def count_parameters(self, df: float, has_intercept: bool, output_count: int) -> float:
        return df + self.count_slope_vectors(output_count) if has_intercept else df

    def count_slope_vectors(self, output_count: int) -> int:
        return output_count - 1

    def to_interval_scale(
        self, eta: FloatArray, covariance: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each class's one-versus-rest log odds, and their delta-method variance."""
        diagonal_mask = np.eye(len(eta), dtype=bool)[..., None]
        other_etas = np.where(diagonal_mask, -np.inf, eta)
        gradient = diagonal_mask - special.softmax(other_etas, axis=1)
        variance = np.einsum("kan,abn,kbn->kn", gradient, covariance, gradient)
        return eta - special.logsumexp(other_etas, axis=1), variance

    def from_interval_scale(self, transformed_means: FloatArray) -> FloatArray:
        return np.asarray(special.expit(transformed_means))

    def compute_score_norms(self, score: FloatArray) -> FloatArray:
        return np.asarray(abs(score).max(axis=0))
