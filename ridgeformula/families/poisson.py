"""The Poisson family with the log link: counts and rates."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from ridgeformula.arrays import FloatArray
from ridgeformula.families.family import (
    CanonicalFamily,
    QuasiFamily,
    Support,
    compute_xlogx,
    sum_over_outputs,
)


class Poisson(CanonicalFamily):
    """Log-linear regression: η is the log of the expected count."""

    name = "poisson"
    link_name = "log"
    predictor_name = "the log of the rate"
    ratio_name = "rate ratio"
    support = Support(lower_bound=0)

    def apply_link(self, mu: FloatArray) -> FloatArray:
        return np.log(mu)

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        return np.exp(eta)

    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return sum_over_outputs(2 * (np.exp(eta) - y * eta + (compute_xlogx(y) - y)))

    def compute_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return np.exp(eta)[..., None, :]

    def compute_loglik(
        self, y: FloatArray, eta: FloatArray, weights: FloatArray, dispersion: float
    ) -> float:
        return float(sum_over_outputs(y * eta - np.exp(eta) - gammaln(y + 1)) @ weights)


class QuasiPoisson(QuasiFamily, Poisson):
    """The Poisson fit, with its dispersion estimated."""

    name = "quasipoisson"
