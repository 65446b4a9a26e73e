"""Predictive performance on held-out rows: metrics, calibration and ROC curves."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ridgeformula.arrays import (
    FloatArray,
    ModelData,
    compute_linear_predictor,
    select_evenly_spaced,
)
from ridgeformula.errors import RidgeError
from ridgeformula.families.classifier import expand_class_probabilities, predict_class_indices
from ridgeformula.families.family import Family
from ridgeformula.inference.estimate import Estimate
from ridgeformula.inference.wald import DEFAULT_ALPHA, compute_critical_value
from ridgeformula.metrics.assessment_metrics import ASSESSMENT_METRICS, AssessmentMetric
from ridgeformula.model import prediction
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.model.validation import ValidationResult

MAX_CALIBRATION_BINS = 10
MIN_ROWS_PER_BIN = 15  # With fewer, a bin's mean is too noisy.
MAX_ROC_POINTS = 1_000  # More would exceed a plot's resolution.


class MetricScore(NamedTuple):
    """A metric of the model and of its baseline. ``output_index`` is None for all outputs."""

    metric: AssessmentMetric
    output_index: int | None
    model_score: float
    baseline_score: float


class CalibrationBins(NamedTuple):
    """The mean prediction and response in each bin, with a confidence interval for the latter."""

    predicted_means: FloatArray
    observed_means: FloatArray
    conf_low: FloatArray
    conf_high: FloatArray


@dataclass(frozen=True)
class HeldOutPredictions:
    """Held-out rows with the linear predictors of a model and of its baseline.

    ``eta`` and ``baseline_eta`` have shape (repeats, outputs, rows). The baseline is the null
    model, which has only the intercept and the offset.
    """

    model_info: ModelInfo
    y: FloatArray
    weights: FloatArray
    eta: FloatArray
    baseline_eta: FloatArray

    @classmethod
    def from_validation(cls, validation: ValidationResult, lambda_: float) -> HeldOutPredictions:
        y, weights = validation.get_responses()
        eta = validation.predict_held_out(np.array([lambda_]), common_scale=True)[0]
        return cls(
            validation.fitted_model.model_info, y, weights, eta, validation.predict_baseline()
        )._select_scorable_rows()

    @classmethod
    def from_new_data(cls, estimate: Estimate, newdata: Any, unseen: str) -> HeldOutPredictions:
        model_info, coefficients = estimate.model_info, estimate.coefficients[None]
        intercepts = estimate.baseline_intercepts[:, None]
        newdata = prediction.collect_for_risk_sets(model_info, newdata)

        def predict_chunk(chunk: ModelData) -> HeldOutPredictions:
            eta = compute_linear_predictor(chunk.x, chunk.offset, coefficients)
            baseline_eta = intercepts if chunk.offset is None else intercepts + chunk.offset
            return cls(
                model_info, chunk.y, chunk.weights, eta, np.broadcast_to(baseline_eta, eta.shape)
            )

        predictions: HeldOutPredictions = prediction.reduce_new_data(
            model_info, predict_chunk, newdata, unseen
        )
        return predictions._select_scorable_rows()

    def __add__(self, other: HeldOutPredictions) -> HeldOutPredictions:
        array_pairs = zip(self._arrays, other._arrays, strict=True)
        return HeldOutPredictions(
            self.model_info, *(np.concatenate(pair, axis=-1) for pair in array_pairs)
        )

    @property
    def _arrays(self) -> list[FloatArray]:
        return [self.y, self.weights, self.eta, self.baseline_eta]

    @property
    def family(self) -> Family:
        return self.model_info.family

    def _select_scorable_rows(self) -> HeldOutPredictions:
        """Return the rows that have a prediction and a positive weight."""
        scorable_mask = (self.weights > 0) & ~np.isnan(self.eta).any(axis=(0, 1))
        if not scorable_mask.any():
            raise RidgeError("No rows are left to assess: each has a missing value or no weight.")
        return HeldOutPredictions(
            self.model_info, *(array[..., scorable_mask] for array in self._arrays)
        )

    @cached_property
    def metric_scores(self) -> list[MetricScore]:
        """The family's metrics, each averaged over the repeats.

        Classes are scored jointly. Responses are scored separately, since their units differ.
        """
        metrics = [ASSESSMENT_METRICS[name] for name in self.family.assessment_metrics]
        output_indices = range(len(self.model_info.output_labels))
        if len(output_indices) == 1 or self.family.is_classifier:
            return [self._compute_score(metric, None) for metric in metrics]
        return [
            self._compute_score(metric, output_index)
            for output_index in output_indices
            for metric in metrics
        ]

    def _compute_score(self, metric: AssessmentMetric, output_index: int | None) -> MetricScore:
        output_slice = (
            slice(None) if output_index is None else slice(output_index, output_index + 1)
        )

        def average_repeats(etas: FloatArray) -> float:
            repeat_scores = [
                metric.metric_func(
                    self.family, self.y[output_slice], self.weights, eta[output_slice]
                )
                for eta in etas
            ]
            return float(np.mean(repeat_scores))

        baseline_eta = self.baseline_eta
        if metric.is_shift_invariant and not self.model_info.schema.formula.offsets:
            # Each fold's baseline has its own intercept, which is lowest where the fold's own
            # responses are highest. A rank metric would therefore be worse than chance.
            baseline_eta = np.zeros_like(baseline_eta[:1])
        return MetricScore(
            metric, output_index, average_repeats(self.eta), average_repeats(baseline_eta)
        )

    def select_primary_scores(self) -> list[MetricScore]:
        """Return the finite scores of the family's primary metrics, for the first response."""
        scores_by_name = {
            score.metric.name: score
            for score in self.metric_scores
            if score.output_index in (None, 0)
        }
        finite_scores = [
            scores_by_name[name]
            for name in self.family.primary_metrics
            if np.isfinite(scores_by_name[name].model_score)
        ]
        return finite_scores or self.metric_scores[:1]

    @property
    def is_better_than_baseline(self) -> bool:
        """Whether the family's first metric is below the baseline's for at least one response."""
        metric_name = self.family.assessment_metrics[0]
        return any(
            score.model_score < score.baseline_score
            for score in self.metric_scores
            if score.metric.name == metric_name
        )

    @cached_property
    def predicted_means(self) -> FloatArray:
        """The predicted means of the first repeat. Averaging repeats would be optimistic."""
        return self.family.compute_mean(self.eta[0])

    @property
    def has_exposures(self) -> bool:
        """Whether an offset multiplies the mean, so that rows should be compared by their rates."""
        is_multiplicative = self.family.ratio_name is not None and not self.family.is_classifier
        return is_multiplicative and bool(self.model_info.schema.formula.offsets)

    def compute_confusion_matrix(self) -> FloatArray:
        """Return the total weight by observed class (rows) and predicted class (columns)."""
        observed_weights = expand_class_probabilities(self.y) * self.weights
        return np.asarray(
            observed_weights
            @ np.eye(len(observed_weights))[predict_class_indices(self.predicted_means)]
        )

    def compute_calibration_bins(self, output_index: int) -> CalibrationBins:
        """Bin the rows by quantiles of their predicted means, and return each bin's means.

        With exposures, each mean is relative to the baseline's.
        """
        y, means, weights = self.y[output_index], self.predicted_means[output_index], self.weights
        exposures = (
            self.family.compute_mean(self.baseline_eta[0])[output_index]
            if self.has_exposures
            else 1.0
        )
        rates = means / exposures
        bin_count = int(np.clip(len(y) // MIN_ROWS_PER_BIN, 2, MAX_CALIBRATION_BINS))
        bin_edges = np.quantile(rates, np.linspace(0, 1, bin_count + 1)[1:-1])
        bin_ids = np.unique(np.searchsorted(bin_edges, rates), return_inverse=True)[1]
        bin_weights = np.bincount(bin_ids, weights * exposures).astype(float)
        predicted_means = np.bincount(bin_ids, weights * means) / bin_weights
        observed_means = np.bincount(bin_ids, weights * y) / bin_weights
        if self.family.is_classifier:
            return CalibrationBins(
                predicted_means,
                observed_means,
                *_compute_wilson_interval(observed_means, bin_weights),
            )

        # Counts are often overdispersed, so the variance of a bin's mean is the empirical
        # Σ (w e)² / (Σ w)² × n / (n − 1), where the residuals e are centred within the bin.
        bin_sizes = np.bincount(bin_ids)
        residuals = y - means - (observed_means - predicted_means)[bin_ids] * exposures
        with np.errstate(divide="ignore", invalid="ignore"):  # One row has no sample variance.
            variances = (
                np.bincount(bin_ids, (weights * residuals) ** 2)
                / bin_weights**2
                * bin_sizes
                / (bin_sizes - 1)
            )
        if not self.family.has_dispersion:  # A bin without events has no sample variance either.
            model_variances = weights * self.family.compute_variance(self.eta[0])[output_index]
            variances = np.fmax(variances, np.bincount(bin_ids, model_variances) / bin_weights**2)
        margins = -special.stdtrit((bin_sizes - 1).clip(1), DEFAULT_ALPHA / 2) * np.sqrt(variances)
        conf_low = np.maximum(observed_means - margins, self.family.support.lower_bound)
        return CalibrationBins(predicted_means, observed_means, conf_low, observed_means + margins)

    def compute_roc_curve(self, output_index: int) -> tuple[FloatArray, FloatArray, float]:
        """Return the false and true positive rates by decreasing threshold, and the AUC."""
        ranks = np.unique(-self.predicted_means[output_index], return_inverse=True)[1]
        event_weights = self.weights * self.y[output_index]
        class_weights = [
            np.bincount(ranks, self.weights - event_weights),
            np.bincount(ranks, event_weights),
        ]
        cumulative_weights = np.pad(np.cumsum(class_weights, axis=1), [(0, 0), (1, 0)])
        with np.errstate(invalid="ignore"):  # A class may be absent.
            false_positive_rates, true_positive_rates = (
                cumulative_weights / cumulative_weights[:, -1:]
            )
        auc = float(
            np.diff(false_positive_rates) @ (true_positive_rates[1:] + true_positive_rates[:-1]) / 2
        )
        point_indices = select_evenly_spaced(len(false_positive_rates), MAX_ROC_POINTS)
        return false_positive_rates[point_indices], true_positive_rates[point_indices], auc


def _compute_wilson_interval(
    proportions: FloatArray, trial_counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Wilson score interval, which has nonzero width at proportions of 0 and 1.

    Its limits are the p for which (proportion − p)² = a p (1 − p), where a = z² / trial_count.
    """
    a = compute_critical_value(np.inf, DEFAULT_ALPHA) ** 2 / trial_counts
    center = (proportions + a / 2) / (1 + a)
    margin = np.sqrt(a * proportions * (1 - proportions) + a**2 / 4) / (1 + a)
    return center - margin, center + margin
