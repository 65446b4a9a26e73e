"""The numerical results at one lambda, computed lazily or loaded from a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.errors import RidgeError, check_choice
from ridgeformula.families.cox.baseline_hazard import BaselineHazard
from ridgeformula.inference import survival
from ridgeformula.inference.covariance import COVARIANCE_KINDS, CoefficientInference
from ridgeformula.inference.reference_grid import ReferenceGrid
from ridgeformula.inference.term_statistics import TermStatistics
from ridgeformula.inference.unpenalized import UnpenalizedFit, needs_second_fit
from ridgeformula.inference.wald import WaldTest
from ridgeformula.model.capabilities import Feature
from ridgeformula.model.cost_model import StatisticsSelection
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.selection.selected_lambda import SelectedLambda
from ridgeformula.solvers.config import DEFAULT_CONFIG

INTERVAL_KINDS = ("unpenalized", *COVARIANCE_KINDS)


@dataclass(frozen=True)
class Estimate(ABC):
    """The (outputs, 1 + columns) coefficients at one lambda, and their derived statistics."""

    model_info: ModelInfo
    selected_lambda: SelectedLambda
    coefficients: FloatArray
    deviance: float

    @abstractmethod
    def require_fitted_model(self, operation: str) -> FittedModel:
        """Return the fitted model, or raise a ``RidgeError`` that names ``operation``."""

    @property
    @abstractmethod
    def has_inference(self) -> bool:
        """Whether there are few enough coefficients for degrees of freedom and covariances."""

    @property
    @abstractmethod
    def inference(self) -> CoefficientInference: ...

    @property
    @abstractmethod
    def unpenalized(self) -> UnpenalizedFit: ...

    @property
    @abstractmethod
    def has_term_statistics(self) -> bool:
        """Whether the next three properties are available. Format version 1 lacks them."""

    @property
    @abstractmethod
    def term_statistics(self) -> TermStatistics: ...

    @property
    @abstractmethod
    def reference_grid(self) -> ReferenceGrid: ...

    @property
    @abstractmethod
    def baseline_intercepts(self) -> FloatArray: ...

    @property
    @abstractmethod
    def baseline_hazard(self) -> BaselineHazard: ...

    def limit_cost(self, kind: str = "unpenalized") -> Estimate:
        """Return this estimate without the statistics that are too slow for a default output.

        A ``kind`` of interval other than the default is an explicit request for the covariance.
        """
        return self

    @property
    def is_df_skipped(self) -> bool:
        """Whether ``limit_cost`` has omitted degrees of freedom that could be computed."""
        return False

    @property
    def deviance_ratio(self) -> float:
        return 1 - self.deviance / self.model_info.null_deviance

    @property
    def has_covariances(self) -> bool:
        return self.has_inference and not self.inference.unsupported_reason

    @property
    def at_bounds_mask(self) -> BoolArray:
        """The mask of the coefficients that are at a bound."""
        bound_mask = np.zeros(self.coefficients.shape, dtype=bool)
        if bounds := self.model_info.bounds:
            bound_mask[:, 1:] = bounds.is_at_bound(self.coefficients[:, 1:])
        return bound_mask

    def get_wald_test(self, kind: str) -> WaldTest:
        """Return the estimates and standard errors for the interval kind ``kind``."""
        check_choice("kind", kind, INTERVAL_KINDS)
        if kind == "unpenalized":
            return self.unpenalized.wald_test
        return WaldTest(
            self.coefficients, self.inference.get_std_errors(kind), self.inference.df_tests
        )

    def compute_fit_statistics(self) -> dict[str, float]:
        """Return the model-level statistics that are defined for this fit, under broom's names."""
        model_info = self.model_info
        statistics = {"lambda": self.selected_lambda.lambda_, "r_squared": self.deviance_ratio}
        if self.has_inference:
            inference = self.inference
            output_count = len(model_info.output_labels)
            if model_info.family.has_dispersion and output_count == 1:
                statistics["sigma"] = float(np.sqrt(inference.dispersion[0, 0]))
            parameter_count = model_info.family.count_parameters(
                inference.df, model_info.has_intercept, output_count
            )
            statistics["df"] = inference.df
            statistics["df_residual"] = inference.df_resid
            statistics["log_lik"] = inference.loglik
            statistics["aic"] = -2 * inference.loglik + 2 * parameter_count
            statistics["bic"] = (
                -2 * inference.loglik + np.log(model_info.bic_sample_size) * parameter_count
            )
        statistics["deviance"] = self.deviance
        statistics["null_deviance"] = model_info.null_deviance
        statistics["nobs"] = model_info.nobs
        return statistics


@dataclass(frozen=True)
class FittedEstimate(Estimate):
    """An estimate that has its fitted model, and computes each statistic lazily."""

    fitted_model: FittedModel

    @classmethod
    def from_fitted_model(
        cls, fitted_model: FittedModel, selected_lambda: SelectedLambda
    ) -> FittedEstimate:
        lambdas = np.array([selected_lambda.lambda_])
        coefficients = fitted_model.compute_coefficients(lambdas)[0]
        deviance = float(fitted_model.compute_deviance(lambdas)[0])
        return cls(fitted_model.model_info, selected_lambda, coefficients, deviance, fitted_model)

    def require_fitted_model(self, operation: str) -> FittedModel:
        return self.fitted_model

    @property
    def has_inference(self) -> bool:
        return self.fitted_model.is_supported(Feature.DF)

    @property
    def has_covariances(self) -> bool:
        return self.fitted_model.is_supported(Feature.COVARIANCE)

    def limit_cost(self, kind: str = "unpenalized") -> Estimate:
        if self.selected_lambda.lambda_ == 0 or not self.has_inference:
            return self
        selection = self.fitted_model.select_statistics(
            self.selected_lambda.lambda_, needs_second_fit(self.model_info)
        )
        if kind in COVARIANCE_KINDS:
            selection = selection._replace(has_df=True, has_std_errors=True)
        if all(selection):
            return self
        return CostLimitedEstimate(
            self.model_info,
            self.selected_lambda,
            self.coefficients,
            self.deviance,
            self.fitted_model,
            self,
            selection,
        )

    @cached_property
    def inference(self) -> CoefficientInference:
        return CoefficientInference.from_fitted_model(
            self.fitted_model, self.selected_lambda.lambda_
        )

    @cached_property
    def unpenalized(self) -> UnpenalizedFit:
        return UnpenalizedFit.from_fitted_model(
            self.fitted_model, is_requested=self.selected_lambda.lambda_ == 0
        )

    @property
    def has_term_statistics(self) -> bool:
        return True

    @cached_property
    def term_statistics(self) -> TermStatistics:
        return TermStatistics.from_fitted_model(self.fitted_model, self.coefficients)

    @cached_property
    def reference_grid(self) -> ReferenceGrid:
        return ReferenceGrid.from_fitted_model(self.fitted_model)

    @property
    def baseline_intercepts(self) -> FloatArray:
        return self.fitted_model.solver.null_intercepts

    @cached_property
    def baseline_hazard(self) -> BaselineHazard:
        survival.require_cox_family(self.model_info)
        retained_columns = self.fitted_model.require_memory_source().retained_columns
        return survival.estimate_baseline_hazard(
            self.model_info, self.coefficients, retained_columns
        )


@dataclass(frozen=True)
class CostLimitedEstimate(FittedEstimate):
    """A view of ``full_estimate`` limited to ``selection``, even if other statistics are cached."""

    full_estimate: FittedEstimate
    selection: StatisticsSelection

    @property
    def has_inference(self) -> bool:
        return self.selection.has_df

    @property
    def is_df_skipped(self) -> bool:
        return not self.selection.has_df

    @cached_property
    def inference(self) -> CoefficientInference:
        if self.selection.has_std_errors:
            return self.full_estimate.inference
        return CoefficientInference.from_fitted_model(
            self.fitted_model, self.selected_lambda.lambda_, skip_covariance=True
        )

    @cached_property
    def unpenalized(self) -> UnpenalizedFit:
        if self.selection.has_unpenalized_fit or not needs_second_fit(self.model_info):
            return self.full_estimate.unpenalized
        return UnpenalizedFit.from_skipped_fit(self.model_info)


@dataclass(frozen=True)
class SavedTermData:
    """The data in format version 2 for importance, effects and assessment."""

    statistics: TermStatistics
    reference_grid: ReferenceGrid
    baseline_intercepts: FloatArray


@dataclass(frozen=True)
class SavedEstimate(Estimate):
    """An estimate loaded from a file, which has only the saved statistics."""

    saved_inference: CoefficientInference | None
    saved_unpenalized: UnpenalizedFit
    saved_terms: SavedTermData | None
    saved_hazard: BaselineHazard | None

    def require_fitted_model(self, operation: str) -> FittedModel:
        raise RidgeError(
            f"{operation} needs the training rows, and a fit from load() has none. "
            "Refit with ridge()."
        )

    @property
    def has_inference(self) -> bool:
        return self.saved_inference is not None

    @property
    def inference(self) -> CoefficientInference:
        if self.saved_inference is None:
            raise RidgeError(
                "This fit was saved without degrees of freedom and covariances, because it has so "
                f"many columns. save(path, sensitive=True) keeps them for up to "
                f"{DEFAULT_CONFIG.max_decomposition_size:,} coefficients."
            )
        return self.saved_inference

    @property
    def unpenalized(self) -> UnpenalizedFit:
        return self.saved_unpenalized

    @property
    def has_term_statistics(self) -> bool:
        return self.saved_terms is not None

    @property
    def _term_data(self) -> SavedTermData:
        if self.saved_terms is None:
            raise RidgeError(
                "This fit was saved in format version 1, which lacks the data for terms, "
                "importance, effects and assess(). Refit with ridge()."
            )
        return self.saved_terms

    @property
    def term_statistics(self) -> TermStatistics:
        return self._term_data.statistics

    @property
    def reference_grid(self) -> ReferenceGrid:
        return self._term_data.reference_grid

    @property
    def baseline_intercepts(self) -> FloatArray:
        return self._term_data.baseline_intercepts

    @property
    def baseline_hazard(self) -> BaselineHazard:
        survival.require_cox_family(self.model_info)
        if self.saved_hazard is None:
            raise RidgeError(
                "Survival curves need the baseline hazard, and this fit was saved without it, "
                "because it contains individual event times. To keep it, refit the model and call "
                "save(path, sensitive=True)."
            )
        return self.saved_hazard
