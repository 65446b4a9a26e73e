"""The same model at λ = 0, from which come the tests and intervals of true coefficients.

A ridge estimate is biased by an amount that depends on the unknown truth, so no interval about it
holds its level for every truth. The unpenalised fit's intervals do. For least squares they are
exact. For other families they are those of R's ``glm``, except where those would be too short:

- Counts that vary more than the family allows get robust errors.
- A coefficient whose small-sample bias is large beside its error has the bias added to the error.
- Classes with too little information for each coefficient get none.
- Cox regression follows ``coxph``, with the same allowance for bias, another for few events, and
  one for leverage in its robust errors.

``benchmarks/intervals.py`` measures the coverage.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ridgeformula.additive import FieldwiseSum
from ridgeformula.arrays import FloatArray, ModelData, compute_linear_predictor
from ridgeformula.errors import FitError, RidgeError
from ridgeformula.families.cox.family import as_cox
from ridgeformula.families.cox.influence import CoxInfluence
from ridgeformula.families.family import Family
from ridgeformula.inference.covariance import CoefficientInference
from ridgeformula.inference.wald import WaldTest
from ridgeformula.model.fitted_model import FittedModel
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.solvers.config import DEFAULT_CONFIG
from ridgeformula.solvers.covariance import FactoredCovariance

# Limits on the second fit that tidy() and conf_int() make at λ > 0; printing has the tighter budget
# of cost.py. Up to ALWAYS_QUICK coefficients it costs about what the first did, for any row count.
UNCONDITIONAL_REFIT_MAX_COEFFICIENTS = 200
REFIT_MAX_COEFFICIENTS = 2_000
REFIT_MAX_FLOPS = 2e10  # rows × coefficients²

OVERDISPERSION_TEST_ALPHA = 0.05  # of Pearson's test
MAX_BIAS_STD_ERRORS = 0.3  # standard errors, at which a 95% interval still covers 94%
# Σ μ(1 − μ) for each coefficient: two rare events, or eight rows of balanced classes.
MIN_INFORMATION_PER_COEFFICIENT = 2.0
# Events for each coefficient of a Cox regression. With 10, the usual intervals still cover 94%.
MIN_EVENTS_PER_COEFFICIENT = 3
UNCORRECTED_MIN_EVENTS_PER_COEFFICIENT = 10
MAX_HC3_LEVERAGE = 0.99  # a greater leverage would blow a row's rounding up into a residual
SECOND_DIFFERENCE_STEP = (
    1e-3  # standard errors of η: small enough for a derivative, and above rounding
)


@dataclass(frozen=True)
class UnpenalizedFit:
    """The fit at λ = 0. ``wald`` is NaN for whatever it cannot tell, and ``notes`` say why.

    ``coefficients`` and ``inference`` bound predictions, and are None if it cannot be used so.
    """

    wald_test: WaldTest
    notes: list[str]
    coefficients: FloatArray | None = None
    inference: CoefficientInference | None = None

    @classmethod
    def from_unavailable_reason(cls, model: ModelInfo, reason: str) -> UnpenalizedFit:
        blank = np.full((len(model.output_labels), 1 + len(model.column_sds)), np.nan)
        return cls(WaldTest(blank, blank, np.inf), []).drop_intervals(reason)

    @classmethod
    def from_skipped_fit(cls, model: ModelInfo) -> UnpenalizedFit:
        """The placeholder for a fit that is over the budget of a default output."""
        advice = "tidy(), conf_int() and save(sensitive=True) compute them from the training data"
        return cls.from_unavailable_reason(model, f"{_describe_slow_fit(model)}. {advice}")

    def drop_intervals(self, reason: str) -> UnpenalizedFit:
        """Only the estimates, with a note that says why."""
        wald = replace(self.wald_test, std_errors=np.full_like(self.wald_test.std_errors, np.nan))
        return UnpenalizedFit(wald, [f"There are no intervals or p-values: {reason}."])

    @classmethod
    def from_fitted_model(cls, training: FittedModel, is_requested: bool) -> UnpenalizedFit:
        """The fit, if it has one. It ``is_asked_for``, however slow, if the user's lambda is 0."""
        model = training.model_info
        if model.bounds:
            return cls.from_unavailable_reason(
                model, "the usual ones do not hold for coefficients with limits"
            )
        if not is_requested and (reason := _reason_to_skip(model)):
            return cls.from_unavailable_reason(model, reason)
        try:
            coefficients = training.compute_coefficients(np.zeros(1))[0]
            inference = CoefficientInference.from_fitted_model(training, 0.0)
        except FitError as error:
            cause = error.cause.rstrip(".")
            return cls.from_unavailable_reason(model, f"they need the unpenalised fit. {cause}")
        except RidgeError:
            return cls.from_unavailable_reason(model, "the unpenalised fit is too large to compute")
        if not inference.df_resid:
            return cls.from_unavailable_reason(
                model, "without the penalty, the model fits the rows exactly"
            )
        nonrobust_fit = cls.from_inference(coefficients, inference)
        if model.family.is_least_squares:
            return nonrobust_fit
        if model.family.has_risk_sets:
            return _apply_robust_cox_errors(nonrobust_fit, training, coefficients, inference)
        return _apply_safeguards(nonrobust_fit, training, coefficients, inference)

    @classmethod
    def from_inference(
        cls, coefficients: FloatArray, inference: CoefficientInference
    ) -> UnpenalizedFit:
        """The fit with the errors that R's ``lm`` or ``glm`` would give."""
        errors = inference.std_errors["sampling"]
        estimates = np.where(np.isnan(errors), np.nan, coefficients)
        notes = []
        if count := int(np.isnan(errors).any(axis=0).sum()):
            notes.append(
                f"There is no interval for {count:,} of the coefficients, which the unpenalised "
                "fit cannot tell apart from others."
            )
        return cls(WaldTest(estimates, errors, inference.df_tests), notes, coefficients, inference)

    @property
    def has_intervals(self) -> bool:
        return not np.isnan(self.wald_test.std_errors).all()


def needs_second_fit(model: ModelInfo) -> bool:
    """Whether ``Unpenalized.of`` solves at λ = 0 for a fit at λ > 0."""
    return not (model.bounds or _reason_to_skip(model))


def _describe_slow_fit(model: ModelInfo) -> str:
    count = np.count_nonzero(model.column_sds) * len(model.output_labels)
    return (
        f"they need the unpenalised fit, which would be slow with {count:,} coefficients and "
        f"{model.nobs:,} rows"
    )


def _reason_to_skip(model: ModelInfo) -> str | None:
    columns = int(np.count_nonzero(model.column_sds))
    count = columns * len(model.output_labels)
    if columns + model.has_intercept >= model.nobs:
        return f"they need the unpenalised fit, and it needs more rows than its {columns:,} columns"
    if count > REFIT_MAX_COEFFICIENTS or (
        count > UNCONDITIONAL_REFIT_MAX_COEFFICIENTS and model.nobs * count**2 > REFIT_MAX_FLOPS
    ):
        is_offered = (
            columns * model.family.count_slope_vectors(len(model.output_labels))
            <= DEFAULT_CONFIG.max_decomposition_size
        )
        return _describe_slow_fit(model) + (". The path's at(0) computes it" if is_offered else "")
    return None


@dataclass(frozen=True)
class _DiagnosticSums(FieldwiseSum):
    """Sums over rows that show whether the usual errors hold. Arrays are like the coefficients."""

    pearson_chi2: float  # Pearson's χ²
    non_binary_count: int  # rows whose response is neither 0 nor 1, and so can be overdispersed
    information_trace: float  # the trace of Σ weight × information
    robust_variances: FloatArray
    bias: FloatArray


def _apply_safeguards(
    nonrobust_fit: UnpenalizedFit,
    training: FittedModel,
    coefficients: FloatArray,
    inference: CoefficientInference,
) -> UnpenalizedFit:
    """A likelihood fit with the usual errors widened, or left out, where they would not hold."""
    family = training.model_info.family
    errors = nonrobust_fit.wald_test.std_errors
    notes = [*nonrobust_fit.notes]
    compute_checks = functools.partial(_compute_diagnostic_sums, family, coefficients, inference)
    checks = training.sum_over_chunks(
        compute_checks, inference.get_factored_covariance().chunk_rows
    )
    if (
        family.is_classifier
        and checks.information_trace < MIN_INFORMATION_PER_COEFFICIENT * inference.df
    ):
        reason = "the classes are too small, or too nearly separated, for so many coefficients"
        return nonrobust_fit.drop_intervals(reason)

    df = nonrobust_fit.wald_test.df
    may_be_overdispersed = checks.non_binary_count or not family.is_classifier
    is_overdispersed = (
        special.chdtrc(inference.df_resid, checks.pearson_chi2) < OVERDISPERSION_TEST_ALPHA
    )
    if may_be_overdispersed and is_overdispersed and not family.has_dispersion:
        # Scaling the errors is right only if the variance is in proportion to the family's.
        # Robust errors need no such rule, but are erratic for a level with few rows.
        dispersion = checks.pearson_chi2 / inference.df_resid
        errors = np.maximum(errors * np.sqrt(dispersion), np.sqrt(checks.robust_variances))
        df = inference.df_resid
        inference = replace(inference, dispersion=np.array([[dispersion]]), df_tests=df)
        notes.append(
            f"The response varies {dispersion:.3g} times as much as the {family.name} family "
            "allows, so the intervals are widened, with robust errors."
        )

    unadjusted_fit = UnpenalizedFit(
        WaldTest(nonrobust_fit.wald_test.estimates, errors, df), notes, coefficients, inference
    )
    return _widen_for_bias(unadjusted_fit, checks.bias * inference.dispersion[0, 0])


def _widen_for_bias(unadjusted_fit: UnpenalizedFit, bias: FloatArray) -> UnpenalizedFit:
    """The fit with errors of √(error² + bias²) where the bias is large: those hold their level."""
    errors = unadjusted_fit.wald_test.std_errors
    is_biased = abs(bias) > MAX_BIAS_STD_ERRORS * errors
    if not (count := int(is_biased.sum())):
        return unadjusted_fit
    wald = replace(
        unadjusted_fit.wald_test, std_errors=np.where(is_biased, np.hypot(errors, bias), errors)
    )
    note = f"{count:,} of the intervals are widened, to allow for small-sample bias."
    return replace(unadjusted_fit, wald_test=wald, notes=[*unadjusted_fit.notes, note])


def _apply_robust_cox_errors(
    nonrobust_fit: UnpenalizedFit,
    training: FittedModel,
    coefficients: FloatArray,
    inference: CoefficientInference,
) -> UnpenalizedFit:
    """Correct the errors of a Cox fit. As in ``coxph``, fractional weights get robust ones."""
    if not inference.df:  # no column varies within a risk set
        return nonrobust_fit
    model = training.model_info
    rows = training.require_memory_source().model_data.drop_zero_weight_rows()
    if model.bic_sample_size < MIN_EVENTS_PER_COEFFICIENT * round(inference.df):
        reason = (
            f"{model.bic_sample_size:,} events are too few for {inference.df:,.0f} coefficients"
        )
        return nonrobust_fit.drop_intervals(reason)

    posterior = inference.get_factored_covariance()
    # In the columns z = x factor, the information is the identity, as CoxErrors needs.
    factor = posterior.factor * np.sqrt(posterior.sampling_variances)[:, None, None]
    z = rows.x.matvec_centered(factor[:, 0, 1:], model.column_centers).T
    eta = compute_linear_predictor(rows.x, rows.offset, coefficients)
    cox = CoxInfluence(as_cox(model.family).build_risk_sets(rows.y, rows.weights, eta), z)
    dfbeta = cox.compute_dfbeta()
    skew = cox.compute_skewness_bias()
    notes = [*nonrobust_fit.notes]
    if np.any(rows.weights % 1):
        # The robust covariance is Σ move × moveᵀ, and a posterior holds it by its axes.
        variances, axes = np.linalg.eigh(dfbeta.T @ dfbeta)
        skew *= variances.sum() / inference.df  # so that the weights' unit does not matter
        # A row draws the fit to itself, and so hides a share of its move: its leverage.
        mean_leverage = np.average(cox.compute_leverages(), weights=np.square(dfbeta).sum(axis=1))
        variances *= (1 + mean_leverage) ** 2
        posterior = replace(
            posterior, factor=np.tensordot(axes.T, factor, 1), sampling_variances=variances
        )
        notes.append(
            "The errors are robust ones, since the weights are not whole numbers. They are "
            f"widened by {mean_leverage:.1%} for the rows' leverage."
        )
    else:
        dfbeta /= rows.weights[:, None]  # each stands for so many rows
    if model.bic_sample_size < UNCORRECTED_MIN_EVENTS_PER_COEFFICIENT * round(inference.df):
        inflation = model.bic_sample_size / (model.bic_sample_size - inference.df)
        posterior = replace(posterior, sampling_variances=posterior.sampling_variances * inflation)
        notes.append(
            f"The intervals are widened by {np.sqrt(inflation) - 1:.0%}, since there are few "
            "events for each coefficient."
        )
    errors = np.where(
        np.isnan(nonrobust_fit.wald_test.std_errors),
        np.nan,
        np.sqrt(posterior.compute_variances("sampling")),
    )
    inference = replace(inference, factored_covariance=posterior)
    unadjusted_fit = UnpenalizedFit(
        replace(nonrobust_fit.wald_test, std_errors=errors), notes, coefficients, inference
    )
    bias = skew + cox.compute_risk_set_bias(dfbeta)
    return _widen_for_bias(unadjusted_fit, np.tensordot(bias, factor, 1))


def _compute_diagnostic_sums(
    family: Family, coefficients: FloatArray, inference: CoefficientInference, rows: ModelData
) -> _DiagnosticSums:
    """The checks of some rows.

    With A = (XᵀWX)⁻¹, and for each row its score u and its leverage h:

    - The robust covariance is Σ ddᵀ, where d = A xᵀu / (1 − h) is how far the coefficients would
      move without the row (HC3).
    - The bias is −A Σ xᵀu(μ + m), where m = E μ(η̂) − μ(η) comes from the curvature of the mean.
      The score equations hold on average only if the coefficients shift by enough to undo m.
    """
    rows = rows.drop_zero_weight_rows()
    posterior = inference.get_factored_covariance()
    eta = compute_linear_predictor(rows.x, rows.offset, coefficients)
    scores = family.compute_score(rows.y, eta)
    information = family.compute_information(rows.y, eta)
    covariances = posterior.compute_prediction_covariances(rows.x, "sampling")
    leverages = np.einsum("abn,abn->n", covariances, information) * rows.weights
    projected_rows = compute_linear_predictor(rows.x, None, posterior.factor)

    def compute_row_influence(row_scores: FloatArray) -> FloatArray:
        """Each row's A xᵀu, as (rows, directions of the posterior)."""
        return np.asarray(
            np.einsum("ran,an->nr", projected_rows, row_scores * rows.weights)
            * posterior.sampling_variances
        )

    dfbeta = _to_coefficients(
        posterior, compute_row_influence(scores / (1 - leverages.clip(0, MAX_HC3_LEVERAGE)))
    )
    expected = family.compute_mean(eta) + _compute_mean_bias(family, eta, covariances)
    bias = -_to_coefficients(
        posterior, compute_row_influence(family.compute_score(expected, eta)).sum(axis=0)
    )
    variances = np.einsum("aan->an", information)
    # For several classes Σ (y − μ)² / μ is the χ²; with one output it is u² / information.
    scale = variances if len(eta) == 1 else family.compute_mean(eta)
    return _DiagnosticSums(
        pearson_chi2=float(
            (scores**2 / scale.clip(np.finfo(float).tiny)).sum(axis=0) @ rows.weights
        ),
        non_binary_count=int(np.count_nonzero(rows.y * (1 - rows.y))),
        information_trace=float(variances.sum(axis=0) @ rows.weights),
        robust_variances=np.square(dfbeta).sum(axis=0),
        bias=bias,
    )


def _to_coefficients(posterior: FactoredCovariance, directions: FloatArray) -> FloatArray:
    return np.tensordot(directions, posterior.factor, 1)


def _compute_mean_bias(family: Family, eta: FloatArray, covariance: FloatArray) -> FloatArray:
    """E μ(η + e) − μ(η) to second order, where each row's e has this (outputs, outputs) covariance.

    It is half the sum of μ's second differences along the axes of that covariance.
    """
    variances, axes = np.linalg.eigh(covariance.T)
    steps = SECOND_DIFFERENCE_STEP * (axes * np.sqrt(variances.clip(0))[:, None]).T
    differences = (
        family.compute_mean(eta + steps)
        + family.compute_mean(eta - steps)
        - 2 * family.compute_mean(eta)
    )
    return np.asarray(differences.sum(axis=0) / (2 * SECOND_DIFFERENCE_STEP**2))
