"""The table of unsupported features, with the condition and the reason for each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ridgeformula.errors import RidgeError
from ridgeformula.families.family import Family
from ridgeformula.solvers.config import DEFAULT_CONFIG


class Feature(StrEnum):
    """An operation or option of a fit. Its value is the subject of the error message."""

    FIT = "This family"
    BOUNDS = "lower_limits and upper_limits"
    LAMBDA_BY_DF = "at(df=)"
    DF = "Effective df"
    COVARIANCE = "A covariance or standard error"
    LOO = "loo()"
    LEVERAGE = "Leverage"
    LIKELIHOOD_RULE = 'Choosing lambda by "aic" or "bic"'
    GAUSSIAN_RULE = 'Choosing lambda by "gcv", "reml", "hkb" or "lw"'
    FITTED_ROWS = "A table or plot of the fitted rows"
    PREDEFINED_SPLITS = "splits="
    R_FOLDS = "r_seed="
    PER_ROW_VALUES = "A sequence for weights, foldid, groups or time"


@dataclass(frozen=True)
class Capabilities:
    """The properties of a fit that determine which features it supports.

    ``problem_size`` is the number of slopes in the solver's Hessian, or 0 before there is a solver.
    Gaussian responses share one Hessian, and K classes have K − 1 slopes for each column.
    """

    family: Family
    is_dask: bool
    has_bounds: bool = False
    output_count: int = 1
    problem_size: int = 0

    def get_unsupported_reason(self, feature: Feature) -> str | None:
        for predicate, features, reason_template in UNSUPPORTED_RULES:
            if feature in features and predicate(self):
                return f"{feature} {reason_template.format(**vars(self))}"
        return None

    def check_supported(self, feature: Feature) -> None:
        if message := self.get_unsupported_reason(feature):
            raise RidgeError(message)


class UnsupportedRule(NamedTuple):
    """The ``features`` that are unsupported when ``predicate`` is true.

    ``reason_template`` follows the feature's name, and may refer to fields of ``Capabilities``.
    """

    predicate: Callable[[Capabilities], bool]
    features: set[Feature]
    reason_template: str


_HESSIAN_FEATURES = {
    Feature.COVARIANCE,
    Feature.LEVERAGE,
    Feature.LOO,
    Feature.LAMBDA_BY_DF,
    Feature.LIKELIHOOD_RULE,
    Feature.GAUSSIAN_RULE,
}

# The first matching rule gives the reason.
UNSUPPORTED_RULES = [
    UnsupportedRule(
        lambda capabilities: capabilities.is_dask and capabilities.family.has_risk_sets,
        {Feature.FIT},
        "cannot be fitted to a Dask frame, since Cox regression compares rows across partitions. "
        "Call its compute() first.",
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.family.has_risk_sets,
        {Feature.LOO},
        "needs a per-row loss, and Cox regression has only a partial likelihood. Use cv().",
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.family.has_risk_sets,
        {Feature.LEVERAGE},
        "needs a hat matrix, which Cox regression does not have.",
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.family.has_risk_sets,
        {Feature.GAUSSIAN_RULE},
        'needs the Gaussian family. Use "aic", "bic" or cv().',
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.is_dask,
        {Feature.LOO, Feature.FITTED_ROWS, Feature.PREDEFINED_SPLITS, Feature.R_FOLDS},
        "needs the rows in memory, but data is a Dask frame. Use "
        "predict() and cv(), or fit in memory.",
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.is_dask,
        {Feature.PER_ROW_VALUES},
        "cannot be matched to a Dask frame's rows. Pass the name of a column.",
    ),
    UnsupportedRule(
        lambda capabilities: not capabilities.family.is_least_squares,
        {Feature.GAUSSIAN_RULE},
        'needs the Gaussian family. Use "aic", "bic", cv() or loo().',
    ),
    UnsupportedRule(
        lambda capabilities: not capabilities.family.has_likelihood,
        {Feature.LIKELIHOOD_RULE},
        "needs a likelihood, and this {family.name} family has only a quasi-likelihood. Use cv() "
        "or loo().",
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.output_count > 1,
        {Feature.BOUNDS},
        "need one linear predictor, and this model has one for each {family.output_name}.",
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.has_bounds,
        _HESSIAN_FEATURES,
        "is not available with limits on the coefficients, which make the fit change abruptly as "
        "they are met. coef(), predict() and cv() are.",
    ),
    UnsupportedRule(
        lambda capabilities: capabilities.problem_size > DEFAULT_CONFIG.max_decomposition_size,
        {Feature.DF, *_HESSIAN_FEATURES},
        f"is not available with {{problem_size:,}} coefficients, which is over "
        f"{DEFAULT_CONFIG.max_decomposition_size:,}. "
        "coef(), predict() and cv() are.",
    ),
]
