"""Regression diagnostics: residuals, leverages and variance inflation factors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray, compute_linear_predictor
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.families.cox.family import as_cox
from ridgeformula.inference.estimate import Estimate
from ridgeformula.model.capabilities import Feature
from ridgeformula.model.memory_source import MemorySource
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.solvers.standardization import Standardization


@dataclass(frozen=True)
class TrainingDiagnostics:
    """An estimate with its training data. Arrays have shape (outputs, rows)."""

    estimate: Estimate
    source: MemorySource

    @classmethod
    def from_estimate(cls, estimate: Estimate) -> TrainingDiagnostics:
        fitted_model = estimate.require_fitted_model(Feature.FITTED_ROWS)
        return cls(estimate, fitted_model.require_memory_source())

    @property
    def model_info(self) -> ModelInfo:
        return self.estimate.model_info

    @property
    def index(self) -> pd.Index[Any]:
        return self.source.retained_columns.index

    def get_training_frame(self) -> pd.DataFrame:
        """Return the fitted rows with their original columns."""
        return self.source.retained_columns.get_fitted_rows()

    @cached_property
    def eta(self) -> FloatArray:
        model_data = self.source.model_data
        return compute_linear_predictor(model_data.x, model_data.offset, self.estimate.coefficients)

    @property
    def fitted_means(self) -> FloatArray:
        model_data = self.source.model_data
        coefficients = self.model_info.center_coefficients(self.estimate.coefficients)
        eta = compute_linear_predictor(model_data.x, model_data.offset, coefficients)
        with np.errstate(over="ignore"):  # A zero-weight row may have arbitrary values.
            return np.array(self.model_info.family.compute_mean(eta))

    @property
    def _responses(self) -> FloatArray:
        return self.model_info.family.select_output_rows(self.source.model_data.y)

    @cached_property
    def _eta_with_baseline(self) -> FloatArray:
        model_data = self.source.model_data
        return self.model_info.family.add_log_baseline_hazard(
            model_data.y, model_data.weights, self.eta
        )

    @property
    def residuals(self) -> FloatArray:
        """The response residuals, or the martingale residuals for Cox regression."""
        with np.errstate(over="ignore"):
            return self._responses - self.model_info.family.compute_mean(self._eta_with_baseline)

    @property
    def residual_name(self) -> str:
        name = self.model_info.family.residual_name
        return f"Weighted {name.lower()}" if self.model_info.is_weighted else name

    def compute_weighted_residuals(self) -> FloatArray:
        """Return the family's residuals, weighted to have approximately equal variance."""
        model_data = self.source.model_data
        with np.errstate(all="ignore"):
            residuals = self.model_info.family.compute_residuals(
                self._responses, self._eta_with_baseline
            )
        return np.where(model_data.weights > 0, residuals, np.nan) * np.sqrt(model_data.weights)

    def compute_working_weights(self) -> FloatArray:
        """Return each row's weight times its information, with shape (outputs, outputs, rows)."""
        model_data = self.source.model_data
        with np.errstate(all="ignore"):
            working_weights = (
                self.model_info.family.compute_information(model_data.y, self.eta)
                * model_data.weights
            )
        return np.where(model_data.weights > 0, working_weights, 0)

    def compute_leverages(self) -> FloatArray:
        """Return the hat matrix diagonal: tr(W x A xᵀ) for each row, where A is the covariance."""
        self.estimate.require_fitted_model("Leverage").check_supported(Feature.LEVERAGE)
        factored_covariance = self.estimate.inference.get_factored_covariance()
        covariances = factored_covariance.compute_prediction_covariances(
            self.source.model_data.x, "hat"
        )
        return np.asarray(np.einsum("abn,abn->n", covariances, self.compute_working_weights()))


def compute_vif(estimate: Estimate) -> FloatArray:
    """Return the variance inflation factors, with shape (outputs, columns).

    Each is the slope's sampling variance times its column's sum of squares. Gaussian responses have
    identical factors, and share one row.
    """
    model_info = estimate.model_info
    standardization = estimate.require_fitted_model("vif()").standardization
    if model_info.family.is_least_squares:
        sums_of_squares = standardization.sums_of_squares
    elif model_info.family.has_risk_sets:
        diagnostics = TrainingDiagnostics.from_estimate(estimate)
        model_data = diagnostics.source.model_data.drop_zero_weight_rows()
        eta = compute_linear_predictor(model_data.x, model_data.offset, estimate.coefficients)
        risk_sets = as_cox(model_info.family).build_risk_sets(model_data.y, model_data.weights, eta)
        sums_of_squares = risk_sets.compute_information_diagonal(
            model_data.x.toarray() - model_info.column_centers
        )
    else:
        diagnostics = TrainingDiagnostics.from_estimate(estimate)
        output_weights = np.einsum("aan->an", diagnostics.compute_working_weights())
        reweighted_data = (
            replace(diagnostics.source.model_data, weights=weights) for weights in output_weights
        )
        standardizations = (
            Standardization.from_rows(InMemoryData(model_data), standardization.spec)
            for model_data in reweighted_data
        )
        sums_of_squares = np.array([reweighted.sums_of_squares for reweighted in standardizations])
    variances = estimate.inference.get_factored_covariance().compute_variances("sampling")[:, 1:]
    return np.where(model_info.column_sds > 0, variances * sums_of_squares, np.nan)
