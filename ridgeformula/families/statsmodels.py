"""Adapters for statsmodels' families, built on their link and variance functions."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import log_ndtr
from statsmodels.genmod import families
from statsmodels.genmod.families import links

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError
from ridgeformula.families.binomial import Binomial, compute_saturated_loglik
from ridgeformula.families.classifier import ClassificationFamily
from ridgeformula.families.family import Family, Support, sum_over_outputs
from ridgeformula.families.gaussian import Gaussian
from ridgeformula.families.poisson import Poisson

# The constructor parameters that are serialized, by class name.
FAMILY_PARAMETERS = {"NegativeBinomial": ("alpha",), "Tweedie": ("var_power", "eql")}
LINK_PARAMETERS = {"NegativeBinomial": ("alpha",), "Power": ("power",)}

CLOGLOG_ETA_BOUNDS = (-700, 100)  # They keep exp η nonzero and its square finite.


class StatsmodelsFamily(Family):
    """A family defined by a statsmodels object, of which ``wrapped_family`` is a private copy.

    statsmodels clips means, and ratios of the response to its mean, at machine epsilon. That would
    make a fit depend on the response's units, so the functions that clip are reimplemented here.
    """

    def __init__(self, sm_family: Any) -> None:
        self.wrapped_family = copy.deepcopy(sm_family)
        self.name = type(sm_family).__name__
        self.link_name = _get_link_class(sm_family.link).__name__.lower()
        count_families = (families.Binomial, families.Poisson, families.NegativeBinomial)
        self.has_dispersion = not isinstance(sm_family, count_families)
        # The variance is μ to this power, or the family has the same support as if it were.
        variance_power = getattr(
            sm_family.variance, "power", 0 if isinstance(sm_family, families.Gaussian) else 1
        )
        self.support = (
            Support(lower_bound=0, includes_lower_bound=variance_power < 2)
            if variance_power > 0
            else Support()
        )
        self.is_convex = _get_link_class(sm_family.link) is links.Log and 1 <= variance_power <= 2
        if _get_link_class(sm_family.link) is links.Log:
            self.predictor_name = "the log of the mean"
            self.ratio_name = "ratio of means" if self.has_dispersion else "rate ratio"
        self._is_gamma = (
            type(sm_family) in (families.Gamma, families.Tweedie) and variance_power == 2
        )
        self._is_negative_binomial = type(sm_family) is families.NegativeBinomial
        if isinstance(sm_family, families.Tweedie):
            self.has_likelihood = 1 < variance_power < 2 and not sm_family.eql

    def to_record(self) -> dict[str, Any]:
        family_class = type(self.wrapped_family)
        link_class = _get_link_class(self.wrapped_family.link)
        for component_class in (family_class, link_class):
            if (
                not component_class.__module__.startswith("statsmodels.")
                or component_class is links.CDFLink
            ):
                raise RidgeError(
                    "save() supports only statsmodels' built-in families and links, "
                    f"not {component_class.__name__}."
                )
        return {
            "name": family_class.__name__,
            "name_options": _get_constructor_parameters(
                self.wrapped_family, FAMILY_PARAMETERS.get(family_class.__name__, ())
            ),
            "link": link_class.__name__,
            "link_options": _get_constructor_parameters(
                self.wrapped_family.link, LINK_PARAMETERS.get(link_class.__name__, ())
            ),
        }

    def apply_link(self, mu: FloatArray) -> FloatArray:
        link = self.wrapped_family.link
        if _get_link_class(link) is links.Log:
            return np.log(mu)
        if _get_link_class(link) is links.NegativeBinomial:
            return np.asarray(-np.log1p(1 / (link.alpha * mu)))
        return np.asarray(link(mu))

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        return np.asarray(self.wrapped_family.link.inverse(eta))

    def _compute_valid_mean(self, eta: FloatArray) -> FloatArray:
        mu = self.compute_mean(eta)
        return np.where(self.support.flag_out_of_range(mu), np.nan, mu)

    def _compute_variance(self, mu: FloatArray) -> FloatArray:
        if self._is_negative_binomial:
            return np.asarray(mu + self.wrapped_family.alpha * mu**2)
        return np.asarray(self.wrapped_family.variance(mu))

    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        mu = self._compute_valid_mean(eta)
        if self._is_gamma:
            y_over_mu = y / mu
            return 2 * sum_over_outputs(y_over_mu - 1 - np.log(y_over_mu))
        if self._is_negative_binomial:
            # This form does not cancel for very large or very small means.
            inverse_alpha = 1 / self.wrapped_family.alpha
            count_term = y * (
                np.log1p(inverse_alpha / mu) - np.log1p(inverse_alpha / np.where(y > 0, y, 1))
            )
            return 2 * sum_over_outputs(
                count_term
                + inverse_alpha * (np.log1p(mu / inverse_alpha) - np.log1p(y / inverse_alpha))
            )
        return sum_over_outputs(
            self.wrapped_family.resid_dev(np.broadcast_to(y, mu.shape), mu) ** 2
        )

    def compute_score(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        mu = self._compute_valid_mean(eta)
        mu_derivative = self.wrapped_family.link.inverse_deriv(eta)
        return np.asarray((y - mu) * mu_derivative / self._compute_variance(mu))

    def compute_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        mu_derivative = self.wrapped_family.link.inverse_deriv(eta)
        return np.asarray(mu_derivative**2 / self._compute_variance(self._compute_valid_mean(eta)))[
            ..., None, :
        ]

    def compute_loglik(
        self, y: FloatArray, eta: FloatArray, weights: FloatArray, dispersion: float
    ) -> float:
        with np.errstate(all="ignore"):  # The likelihood of an exact fit is undefined.
            if self._is_gamma:
                gamma_shape = weights / dispersion
                return float(
                    stats.gamma.logpdf(
                        y, gamma_shape, scale=self.compute_mean(eta) / gamma_shape
                    ).sum()
                )
            return float(
                self.wrapped_family.loglike(
                    y[0], self.compute_mean(eta)[0], weights, scale=dispersion
                )
            )

    def should_fit_unpenalized_for_grid(self, columns: int, outputs: int) -> bool:
        return True


class StatsmodelsBinomial(StatsmodelsFamily, ClassificationFamily):
    """The binomial family with a link other than the logit.

    It computes with log μ, log(1 − μ) and log |dμ/dη|. Under a probit link μ rounds to 1 at η = 9,
    where the score of a misclassified row would otherwise vanish.
    """

    read_response = Binomial.read_response
    compute_loglik = ClassificationFamily.compute_loglik

    def __init__(self, sm_family: Any) -> None:
        super().__init__(sm_family)
        self.support = Binomial.support
        ratio_names = {links.Log: "risk ratio", links.CLogLog: "hazard ratio"}
        self.ratio_name = ratio_names.get(_get_link_class(sm_family.link))
        self.is_convex = _get_link_class(sm_family.link) in _LOG_TERM_FUNCTIONS

    def _compute_log_terms(self, eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return log μ, log(1 − μ) and log |dμ/dη|."""
        link = self.wrapped_family.link
        if log_term_func := _LOG_TERM_FUNCTIONS.get(_get_link_class(link)):
            return log_term_func(eta)
        if _get_link_class(link) in (links.CDFLink, links.Cauchy):
            return link.dbn.logcdf(eta), link.dbn.logsf(eta), link.dbn.logpdf(eta)
        mu = self._compute_valid_mean(eta)
        return np.log(mu), np.log1p(-mu), np.log(abs(link.inverse_deriv(eta)))

    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        log_mu, log_one_minus_mu, _ = self._compute_log_terms(eta)
        return 2 * sum_over_outputs(
            compute_saturated_loglik(y) - y * log_mu - (1 - y) * log_one_minus_mu
        )

    def compute_score(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        log_mu, log_one_minus_mu, log_derivative = self._compute_log_terms(eta)
        # The link function may be decreasing.
        link_sign = np.sign(self.wrapped_family.link.deriv(np.array(0.5)))
        return np.asarray(
            link_sign
            * (
                y * np.exp(log_derivative - log_mu)
                - (1 - y) * np.exp(log_derivative - log_one_minus_mu)
            )
        )

    def compute_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        log_mu, log_one_minus_mu, log_derivative = self._compute_log_terms(eta)
        return np.asarray(np.exp(2 * log_derivative - log_mu - log_one_minus_mu))[..., None, :]


def _compute_probit_log_terms(eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    return log_ndtr(eta), log_ndtr(-eta), -(eta**2 + np.log(2 * np.pi)) / 2


def _compute_cloglog_log_terms(eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    eta = eta.clip(*CLOGLOG_ETA_BOUNDS)
    exp_eta = np.exp(eta)
    return np.log(-np.expm1(-exp_eta)), -exp_eta, eta - exp_eta


def _compute_loglog_log_terms(eta: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    log_one_minus_mu, log_mu, log_derivative = _compute_cloglog_log_terms(-eta)
    return log_mu, log_one_minus_mu, log_derivative


_LOG_TERM_FUNCTIONS: dict[
    type, Callable[[FloatArray], tuple[FloatArray, FloatArray, FloatArray]]
] = {
    links.Probit: _compute_probit_log_terms,
    links.CLogLog: _compute_cloglog_log_terms,
    links.LogLog: _compute_loglog_log_terms,
}
_CANONICAL_FAMILIES: dict[tuple[type, type], Family] = {
    (families.Gaussian, links.Identity): Gaussian(),
    (families.Binomial, links.Logit): Binomial(),
    (families.Poisson, links.Log): Poisson(),
}


def _get_link_class(link: Any) -> type:
    """Return the class that defines the behavior of ``link``, with aliases resolved."""
    link_class = type(link)
    if link_class.__module__ == links.__name__ and link_class.__name__.islower():
        link_class = link_class.__mro__[1]  # It is an alias, such as links.probit.
    if link_class is links.Probit and not isinstance(link.dbn, type(stats.norm)):
        return links.CDFLink  # type: ignore[no-any-return]
    return link_class


def _get_constructor_parameters(
    family_or_link: Any, parameter_names: tuple[str, ...]
) -> dict[str, Any]:
    return {name: getattr(family_or_link, name) for name in parameter_names}


def _check_variance_function(sm_family: Any) -> None:
    """Raise ``RidgeError`` if ``variance`` was replaced, since the deviance would ignore it."""
    family_class = type(sm_family)
    if not family_class.__module__.startswith("statsmodels."):
        return
    default_family = family_class(
        check_link=False,
        **_get_constructor_parameters(sm_family, FAMILY_PARAMETERS.get(family_class.__name__, ())),
    )
    test_means = np.array([0.2, 0.7])
    if not np.allclose(sm_family.variance(test_means), default_family.variance(test_means)):
        raise RidgeError(
            f"family={family_class.__name__}() has a non-default variance function, so it has no "
            "deviance to minimise. Use the family that has that variance, such as "
            "Tweedie(var_power=...) for a power of the mean."
        )


def wrap_statsmodels_family(sm_family: Any) -> Family:
    """Return the ``Family`` that is equivalent to ``sm_family``."""
    _check_variance_function(sm_family)
    if canonical_family := _CANONICAL_FAMILIES.get(
        (type(sm_family), _get_link_class(sm_family.link))
    ):
        return canonical_family
    if isinstance(sm_family, families.Binomial):
        return StatsmodelsBinomial(sm_family)
    return StatsmodelsFamily(sm_family)


def deserialize_statsmodels_family(record: dict[str, Any]) -> Family:
    """Return the family that ``StatsmodelsFamily.to_record`` serialized."""
    link_classes = {
        name.lower(): member for name, member in vars(links).items() if not name.islower()
    }
    # Format version 1 may name a link by one of its lower-case aliases.
    link_class = (link_classes | {"nbinom": links.NegativeBinomial})[
        record["link"].lower().replace("_", "")
    ]
    family_class = getattr(families, record["name"])
    if not (issubclass(family_class, families.Family) and issubclass(link_class, links.Link)):
        raise ValueError(
            f"it names an unknown family or link: {record['name']!r}, {record['link']!r}"
        )
    sm_family = family_class(
        link_class(**record["link_options"]), check_link=False, **record["name_options"]
    )
    return wrap_statsmodels_family(sm_family)
