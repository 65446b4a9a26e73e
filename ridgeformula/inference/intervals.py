"""Confidence, credible and prediction intervals for predictions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ridgeformula.arrays import DesignMatrix, FloatArray, compute_linear_predictor
from ridgeformula.errors import RidgeError, check_choice, check_fraction
from ridgeformula.inference.covariance import CoefficientInference
from ridgeformula.inference.estimate import INTERVAL_KINDS, Estimate
from ridgeformula.inference.wald import compute_critical_value
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.model.prediction import PredictionData, UnseenLevelRows

INTERVAL_TYPES = ("confidence", "credible", "prediction")
LINK_DIRECTION_STEP = 1e-6  # the fraction of the margin used to find the sign of dμ/dη


@dataclass(frozen=True)
class IntervalCalculator:
    """The inputs for a ridge fit's intervals, which can be serialized for a Dask worker.

    The intervals are centred on the predictions of ``center_coefficients``, and use the covariance
    ``covariance_kind`` of ``inference``. ``use_link_scale`` leaves them on the scale of η.
    """

    model_info: ModelInfo
    ridge_coefficients: FloatArray
    center_coefficients: FloatArray
    inference: CoefficientInference
    covariance_kind: str
    alpha: float
    is_prediction_interval: bool
    use_link_scale: bool

    @classmethod
    def from_estimate(
        cls, estimate: Estimate, interval: str, kind: str | None, alpha: float, type: str
    ) -> IntervalCalculator:
        check_choice("interval", interval, INTERVAL_TYPES)
        check_choice("type, with an interval,", type, ("response", "link"))
        check_fraction("alpha", alpha)
        if interval == "prediction" and not estimate.model_info.family.is_least_squares:
            raise RidgeError(
                'interval="prediction" needs the Gaussian family, not '
                f'{estimate.model_info.family.name}. Use "confidence".'
            )
        center_coefficients, inference, covariance_kind = _select_interval_basis(
            estimate, interval, kind
        )
        inference.get_factored_covariance()  # Raise any error now, and not later in a Dask task.
        return cls(
            model_info=estimate.model_info,
            ridge_coefficients=estimate.coefficients,
            center_coefficients=center_coefficients,
            inference=inference,
            covariance_kind=covariance_kind,
            alpha=alpha,
            is_prediction_interval=interval == "prediction",
            use_link_scale=type == "link",
        )

    def center_risks(self) -> IntervalCalculator:
        """Return a calculator for risks relative to the model's ``risk_reference``, if any.

        As for ``se.fit`` in ``predict.coxph``, the variance is that of η minus the reference's η.
        """
        risk_reference = self.model_info.risk_reference
        if risk_reference is None or self.use_link_scale:
            return self
        center_coefficients = self.model_info.center_coefficients
        factored_covariance = self.inference.get_factored_covariance()
        factored_covariance = replace(
            factored_covariance,
            factor=center_coefficients(factored_covariance.factor),
            center=factored_covariance.center + risk_reference,
        )
        inference = replace(self.inference, factored_covariance=factored_covariance)
        return replace(
            self,
            ridge_coefficients=center_coefficients(self.ridge_coefficients),
            center_coefficients=center_coefficients(self.center_coefficients),
            inference=inference,
        )

    def compute_intervals(self, prediction_data: PredictionData) -> FloatArray:
        """Return the prediction and its lower and upper limits, as (3, outputs, complete rows)."""
        center, variance = self._compute_moments(prediction_data.x, prediction_data.offset)
        squared_margins = np.zeros_like(variance)
        for unseen_rows in prediction_data.iter_unseen_levels(self.model_info.schema):
            # An unseen level is another draw from the m known ones. Its variance is s² (1 + 1/m) on
            # m − 1 degrees of freedom, where s² is m / (m − 1) times their mean square.
            excess_variance = (
                self._compute_substitution_mse(unseen_rows, center[:, unseen_rows.row_indices])
                - variance[:, unseen_rows.row_indices]
            )
            df = max(unseen_rows.known_level_count - 1, 1)
            between_level_variance = (
                excess_variance.clip(0) * (unseen_rows.known_level_count + 1) / df
            )
            squared_margins[:, unseen_rows.row_indices] += (
                compute_critical_value(df, self.alpha) ** 2 * between_level_variance
            )
        if self.is_prediction_interval:
            with np.errstate(divide="ignore"):
                variance = variance + self._dispersions / prediction_data.weights
        squared_margins += (
            compute_critical_value(self.inference.df_tests, self.alpha) ** 2 * variance
        )

        predictions = compute_linear_predictor(
            prediction_data.x, prediction_data.offset, self.ridge_coefficients
        )
        margins = np.sqrt(squared_margins)
        if self.use_link_scale:
            lower_limit, upper_limit = center - margins, center + margins
        else:
            predictions = self.model_info.family.compute_mean(predictions)
            lower_limit, upper_limit = self._to_response_limits(center, margins)
        # An interval from the unpenalised fit may lie to one side of the ridge prediction.
        return np.array(
            [
                predictions,
                np.minimum(lower_limit, predictions),
                np.maximum(upper_limit, predictions),
            ]
        )

    @property
    def _dispersions(self) -> FloatArray:
        return self.inference.dispersion.diagonal()[:, None]

    def _compute_moments(
        self, x: DesignMatrix, offset: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """Return each row's centre and variance, on the scale where its interval is symmetric."""
        eta = compute_linear_predictor(x, offset, self.center_coefficients)
        covariance = self.inference.get_factored_covariance().compute_prediction_covariances(
            x, self.covariance_kind
        )
        if self.use_link_scale:
            center, variance = eta, np.einsum("aan->an", covariance)
        else:
            center, variance = self.model_info.family.to_interval_scale(eta, covariance)
        return center, variance.clip(0) * self._dispersions

    def _compute_substitution_mse(
        self, unseen_rows: UnseenLevelRows, center: FloatArray
    ) -> FloatArray:
        """Return the mean squared error of ``center``, averaged over substituted known levels."""
        squared_error_sum = np.zeros_like(center)
        for x in unseen_rows.iter_substituted_designs():
            substituted_center, variance = self._compute_moments(x, unseen_rows.offset)
            squared_error_sum += (substituted_center - center) ** 2 + variance
        return squared_error_sum / len(unseen_rows.substitute_codes)

    def _to_response_limits(
        self, center: FloatArray, margins: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper limits on the response scale. The link may be decreasing."""
        to_mean = self.model_info.family.from_interval_scale
        with np.errstate(all="ignore"):
            center_mean = to_mean(center)
            direction = np.where(
                to_mean(center + LINK_DIRECTION_STEP * margins) < center_mean, -1, 1
            )
            lower_limit = to_mean(center - direction * margins)
            upper_limit = to_mean(center + direction * margins)
        # An inverse link has a pole. An interval that crosses it is unbounded on that side.
        crosses_pole = ~(upper_limit >= center_mean) & np.isfinite(margins)
        return lower_limit, np.where(crosses_pole, np.inf, upper_limit)


def _select_interval_basis(
    estimate: Estimate, interval: str, kind: str | None
) -> tuple[FloatArray, CoefficientInference, str]:
    """Return the coefficients at an interval's centre, their inference and the covariance kind."""
    if kind is not None:
        check_choice("kind", kind, ["bayes"] if interval == "credible" else INTERVAL_KINDS)
    if kind == "unpenalized" or (kind is None and interval == "confidence"):
        unpenalized = estimate.unpenalized
        if unpenalized.coefficients is not None and unpenalized.inference is not None:
            return unpenalized.coefficients, unpenalized.inference, "sampling"
        # The advice below applies only if the ridge covariance is available.
        estimate.inference.get_factored_covariance()
        alternative_argument = 'kind="bayes"' if kind else 'interval="credible"'
        raise RidgeError(
            f"{unpenalized.notes[0]} For the ridge fit's credible band, which can be too short "
            f"where the fit is much shrunk, write {alternative_argument}."
        )
    return estimate.coefficients, estimate.inference, kind or "bayes"
