"""Serialization of standard errors, covariances and the unpenalised fit in a saved fit."""

from __future__ import annotations

from ridgeformula.inference.covariance import CoefficientInference
from ridgeformula.inference.unpenalized import UnpenalizedFit
from ridgeformula.inference.wald import WaldTest
from ridgeformula.persistence.json_envelope import JsonRecord
from ridgeformula.solvers.covariance import FactoredCovariance


def serialize_inference(inference: CoefficientInference | None) -> JsonRecord:
    """Return the entries "inference" and "covariance" of the parent record."""
    if inference is None:
        return {"inference": None, "covariance": None}
    covariance = inference.factored_covariance
    return {
        "inference": {
            "df": inference.df,
            "df_resid": inference.df_resid,
            "df_tests": inference.df_tests,
            "loglik": inference.loglik,
            "dispersion": inference.dispersion,
            "errors": inference.std_errors,
            "refusal": inference.unsupported_reason,
        },
        "covariance": covariance and _serialize_covariance(covariance),
    }


def deserialize_inference(parent_record: JsonRecord) -> CoefficientInference | None:
    if (record := parent_record["inference"]) is None:
        return None
    return CoefficientInference(
        df=record["df"],
        df_resid=record["df_resid"],
        df_tests=record["df_tests"],
        loglik=record["loglik"],
        dispersion=record["dispersion"],
        std_errors=record["errors"],
        factored_covariance=parent_record["covariance"]
        and _deserialize_covariance(parent_record["covariance"]),
        unsupported_reason=record["refusal"],
    )


def _serialize_covariance(covariance: FactoredCovariance) -> JsonRecord:
    return {
        "factor": covariance.factor,
        "bayes": covariance.bayes_variances,
        "sampling": covariance.sampling_variances,
        "aliased": covariance.aliased_mask,
        "between": covariance.output_covariance,
        "centre": covariance.center,
        "prior": covariance.prior_variances,
    }


def _deserialize_covariance(record: JsonRecord) -> FactoredCovariance:
    return FactoredCovariance(
        factor=record["factor"],
        bayes_variances=record["bayes"],
        sampling_variances=record["sampling"],
        aliased_mask=record["aliased"],
        output_covariance=record["between"],
        center=record["centre"],
        prior_variances=record["prior"],
    )


def serialize_unpenalized_fit(unpenalized_fit: UnpenalizedFit) -> JsonRecord:
    wald_test = unpenalized_fit.wald_test
    return {
        "estimates": wald_test.estimates,
        "errors": wald_test.std_errors,
        "df": wald_test.df,
        "notes": unpenalized_fit.notes,
        "coefficients": unpenalized_fit.coefficients,
        **serialize_inference(unpenalized_fit.inference),
    }


def deserialize_unpenalized_fit(record: JsonRecord) -> UnpenalizedFit:
    return UnpenalizedFit(
        wald_test=WaldTest(record["estimates"], record["errors"], record["df"]),
        notes=record["notes"],
        coefficients=record["coefficients"],
        inference=deserialize_inference(record),
    )
