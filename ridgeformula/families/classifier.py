"""The base class of classification families, whose response is each row's class proportions."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln, xlogy

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.design.response import ResponseSpec
from ridgeformula.families.family import Family, ResponseMoments, compute_xlogx

# Held-out probabilities are clipped as in glmnet, so that one row cannot dominate the loss.
MIN_PROBABILITY = 1e-5


class ClassificationFamily(Family):
    """A family whose mean is the probability of a class."""

    is_classifier = True
    separation_description = "the classes"
    assessment_metrics: tuple[str, ...] = ("deviance", "brier", "auc", "class", "calibration_slope")
    primary_metrics: tuple[str, ...] = ("auc", "brier", "calibration_slope")
    diagnostic_plots: tuple[str, ...] = ("calibration", "roc")
    mean_name = "probability"

    def get_stratification_classes(self, y: FloatArray) -> IntArray | None:
        is_one_hot = np.all((y == 0) | (y == 1))
        return predict_class_indices(y).astype(np.int8) if is_one_hot else None

    def check_response_varies(self, response: ResponseSpec, moments: ResponseMoments) -> None:
        if not moments.sd.all():
            raise moments.make_constant_error(response)

    def compute_held_out_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        proportions = expand_class_probabilities(y)
        probabilities = expand_class_probabilities(self.compute_mean(eta)).clip(
            MIN_PROBABILITY, 1 - MIN_PROBABILITY
        )
        return np.asarray(
            2 * (compute_xlogx(proportions) - proportions * np.log(probabilities)).sum(axis=-2)
        )

    def compute_loglik(
        self, y: FloatArray, eta: FloatArray, weights: FloatArray, dispersion: float
    ) -> float:
        """Return the saturated log likelihood minus half the deviance. ``weights`` count trials."""
        proportions = expand_class_probabilities(y)
        class_counts = proportions * weights
        saturated_loglik = gammaln(weights + 1) + (
            xlogy(class_counts, proportions) - gammaln(class_counts + 1)
        ).sum(axis=0)
        return float(np.sum(saturated_loglik - weights * self.compute_deviance(y, eta) / 2))


def expand_class_probabilities(probabilities: FloatArray) -> FloatArray:
    """Prepend the non-event's probabilities if ``probabilities`` has only the event's."""
    if probabilities.shape[-2] == 1:
        return np.concatenate([1 - probabilities, probabilities], axis=-2)
    return probabilities


def predict_class_indices(probabilities: FloatArray) -> IntArray:
    """Return the index of each row's most probable class; in a tie, the lowest index."""
    if probabilities.shape[-2] == 1:
        return (probabilities[..., 0, :] > 0.5).astype(np.intp)
    return np.asarray(probabilities.argmax(axis=-2))
