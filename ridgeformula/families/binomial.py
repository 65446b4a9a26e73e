"""The binomial family with the logit link: two classes, of which the second is the event."""

from __future__ import annotations

import numpy as np
from scipy.special import logit

from ridgeformula.arrays import FloatArray
from ridgeformula.design.response import (
    ResponseSpec,
    get_response_names,
    make_factor_response_error,
    make_response_width_error,
)
from ridgeformula.design.variables import VariableInfo
from ridgeformula.families.classifier import MIN_PROBABILITY, ClassificationFamily
from ridgeformula.families.family import (
    CanonicalFamily,
    QuasiFamily,
    Support,
    compute_xlogx,
    sum_over_outputs,
)
from ridgeformula.formula.parser import SyntaxNode

MAX_LOG_ODDS_FRACTION = 0.98  # The cap on η, as a fraction of the log of the largest float.


class Binomial(ClassificationFamily, CanonicalFamily):
    """Logistic regression: η is the log odds of the event."""

    name = "binomial"
    link_name = "logit"
    predictor_name = "the log odds"
    ratio_name = "odds ratio"
    support = Support(
        0, 1, error_hint=" (for two codes use factor(y); for counts, cbind(successes, failures))"
    )

    def read_response(self, node: SyntaxNode, variable: VariableInfo) -> ResponseSpec:
        response_text = node.text
        column_count = len(variable.suffixes)
        if variable.is_factor:
            if len(variable.levels) != 2:
                raise make_factor_response_error(node, variable)
            return ResponseSpec(response_text, "levels", [response_text], variable.levels)
        if column_count == 1:
            return ResponseSpec(response_text, "numbers", [response_text], [0, 1])
        if column_count != 2:
            raise make_response_width_error(node, variable)
        success_name, failure_name = get_response_names(node, variable)
        return ResponseSpec(response_text, "counts", [response_text], [failure_name, success_name])

    def apply_link(self, mu: FloatArray) -> FloatArray:
        return np.asarray(logit(mu))

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        odds = _compute_odds(eta)
        return odds / (1 + odds)

    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        # log(1 + exp η) − yη, arranged so that nothing overflows or cancels.
        loss = np.log1p(np.exp(-abs(eta))) + ((eta > 0) - y) * eta
        return sum_over_outputs(2 * (loss + compute_saturated_loglik(y)))

    def compute_score(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        # y − μ = (y + (y − 1) odds) / (1 + odds), which avoids cancellation when μ is near 1.
        odds = _compute_odds(eta)
        score = odds * (y - 1)
        score += y
        odds += 1
        score /= odds
        return score

    def compute_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        odds = np.exp(-abs(eta))  # μ (1 − μ) is even in η, and exp(−|η|) cannot overflow.
        return np.asarray(odds / (1 + odds) ** 2)[..., None, :]

    def compute_held_out_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        # Clipping the log odds is equivalent to clipping the probability, and much faster.
        max_log_odds = -logit(MIN_PROBABILITY)
        return self.compute_deviance(y, eta.clip(-max_log_odds, max_log_odds))


class QuasiBinomial(QuasiFamily, Binomial):
    """The binomial fit, with its dispersion estimated."""

    name = "quasibinomial"


def compute_saturated_loglik(y: FloatArray) -> FloatArray:
    """Return the log likelihood per trial when the probability equals the proportion ``y``."""
    return np.asarray(compute_xlogx(y) + compute_xlogx(1 - y))


def _compute_odds(eta: FloatArray) -> FloatArray:
    max_log_odds = MAX_LOG_ODDS_FRACTION * np.log(np.finfo(eta.dtype).max)
    odds: FloatArray = np.minimum(eta, max_log_odds)
    return np.exp(odds, out=odds)
