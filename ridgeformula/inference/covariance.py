"""The degrees of freedom and covariances of the ridge estimate at one lambda."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, check_choice
from ridgeformula.model.capabilities import Feature
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.solvers.covariance import FactoredCovariance

COVARIANCE_KINDS = ("bayes", "sampling")
ZERO_DF_TOL = 1e-9  # fewer residual degrees of freedom than this are the rounding of none
SKIPPED_COVARIANCE = (
    "This fit was saved without its standard errors and covariance, because they are slow to "
    "compute. To keep them, fit the model again and call save(path, sensitive=True)."
)


@dataclass(frozen=True)
class CoefficientInference:
    """How uncertain a fit's coefficients are, and how much freedom they have used."""

    df: float  # effective, without the intercept
    df_resid: float
    df_tests: float  # df_resid if the dispersion is estimated, and otherwise infinite
    loglik: float
    dispersion: FloatArray  # (responses, responses)
    std_errors: dict[str, FloatArray]  # the standard errors under each covariance
    factored_covariance: FactoredCovariance | None  # None if it was left out of a saved file
    unsupported_reason: str | None = (
        None  # why there are no errors or covariance at all, if there are none
    )

    @classmethod
    def from_fitted_model(
        cls, training: FittedModel, lambda_: float, skip_covariance: bool = False
    ) -> CoefficientInference:
        model = training.model_info
        df = float(training.compute_df(np.array([lambda_]))[0])
        sets = model.family.count_slope_vectors(len(model.output_labels))
        df_resid = (model.nobs - model.has_intercept) * sets - df
        df_resid = df_resid if df_resid > ZERO_DF_TOL else 0.0
        dispersion = training.compute_dispersion(lambda_, df_resid or np.nan)
        df_tests = df_resid if model.family.has_dispersion else np.inf
        # A variance that is fitted to the rounding of an exact fit has no likelihood.
        loglik = training.compute_loglik(lambda_) if df_tests else np.nan
        found = cls(df, df_resid, df_tests, loglik, dispersion, {}, None)
        if refusal := training.capabilities.get_unsupported_reason(Feature.COVARIANCE):
            return replace(found, unsupported_reason=refusal)
        if skip_covariance:
            return replace(found, unsupported_reason=SKIPPED_COVARIANCE)
        posterior = training.compute_factored_covariance(lambda_)
        # In the layout of a loaded file, so that both give the same last digits.
        posterior = replace(posterior, factor=np.ascontiguousarray(posterior.factor))
        errors = {
            kind: np.sqrt(posterior.compute_variances(kind) * dispersion.diagonal()[:, None])
            for kind in COVARIANCE_KINDS
        }
        for error in errors.values():
            error[:, 1:][:, model.column_sds == 0] = (
                np.nan
            )  # the data has nothing to say about a constant
        return replace(found, std_errors=errors, factored_covariance=posterior)

    def get_std_errors(self, kind: str) -> FloatArray:
        if self.unsupported_reason:
            raise RidgeError(self.unsupported_reason)
        return self.std_errors[kind]

    def get_factored_covariance(self) -> FactoredCovariance:
        """The covariances in factored form, before the dispersion."""
        if self.unsupported_reason:
            raise RidgeError(self.unsupported_reason)
        if self.factored_covariance is None:
            raise RidgeError(
                "cov_params() and intervals of predictions need the covariance, and this fit was "
                "saved without it, because it can give rows away. To keep it, fit the model again "
                "and write save(path, sensitive=True)."
            )
        return self.factored_covariance

    def compute_covariance(self, kind: str) -> FloatArray:
        """The covariance of this kind, as (outputs, 1 + columns, outputs, 1 + columns)."""
        check_choice("kind", kind, COVARIANCE_KINDS)
        return self.get_factored_covariance().to_dense(kind) * self.dispersion[:, None, :, None]
