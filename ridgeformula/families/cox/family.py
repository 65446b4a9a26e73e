"""Cox's proportional hazards model, for times to an event."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import xlogy

from ridgeformula.arrays import FloatArray, IntArray
from ridgeformula.design.response import ResponseSpec
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError
from ridgeformula.families.cox.event_times import STATUS_INDEX, EventTimes
from ridgeformula.families.cox.partial_likelihood import PartialLikelihood, RiskSets
from ridgeformula.families.family import Family, ResponseMoments, sum_over_outputs
from ridgeformula.families.poisson import Poisson
from ridgeformula.formula.parser import SyntaxNode

MAX_ABS_LOG_RISK = 700  # Both exp(700) and exp(−700) are representable in float64.
MAX_STANDARDIZED_SLOPE = 20  # A log hazard ratio per standard deviation, above any realistic value.
ZERO_SCORE_RTOL = 1e-9  # The rounding error of a zero score, per event and standard deviation.


class Cox(Poisson):
    """η is the log of the relative risk, which multiplies each stratum's baseline hazard.

    ``y`` has the status, the stop time, an optional start time, and the stratum index. The partial
    likelihood compares rows, so it is not a sum over rows. After ``add_log_baseline_hazard``, the
    status behaves as a Poisson count; the row-wise methods are valid only for such an η.
    """

    name = "cox"
    assessment_metrics = ("deviance", "C", "calibration_slope")
    primary_metrics = ("C", "calibration_slope")
    diagnostic_plots = ("risk_groups",)
    mean_name = "relative risk"
    predictor_name = "the log hazard"
    ratio_name = "hazard ratio"
    separation_description = "the earlier events and the rows that outlast them"
    has_intercept = False
    has_risk_sets = True

    def __init__(self, ties: str = "efron") -> None:
        self.ties = ties

    @property
    def title(self) -> str:
        return f"Cox proportional hazards, {self.ties.title()}'s rule for ties"

    def to_record(self) -> dict[str, Any]:
        return {"name": self.name, "ties": self.ties}

    def read_response(self, node: SyntaxNode, variable: VariableInfo) -> ResponseSpec:
        if not node.is_call("Surv"):
            raise RidgeError(
                f"The cox family needs Surv(time, status) on the left side, not {node.text}."
            )
        return ResponseSpec(node.text, "numbers", [node.text], [])

    def select_output_rows(self, y: FloatArray) -> FloatArray:
        return y[[STATUS_INDEX]]

    def get_stratification_classes(self, y: FloatArray) -> IntArray:
        return np.asarray(y[STATUS_INDEX], dtype=int)

    def check_support(self, y: FloatArray, response: ResponseSpec) -> None:
        """Accept every response, since ``Surv`` has validated its arguments."""

    def check_response_varies(self, response: ResponseSpec, moments: ResponseMoments) -> None:
        if not moments.mean.all():
            raise RidgeError(
                f"{response.text} has no events: all of the {moments.row_count:,} row(s) used are "
                "censored."
            )

    def build_likelihood(self, y: FloatArray, weights: FloatArray) -> PartialLikelihood:
        return PartialLikelihood.from_event_times(EventTimes.from_response(y), weights, self.ties)

    def build_risk_sets(self, y: FloatArray, weights: FloatArray, eta: FloatArray) -> RiskSets:
        """Return the risk sets at one fit's centered η."""
        return self.build_likelihood(y, weights).evaluate_risk_sets(
            center_linear_predictors(eta, weights)
        )[0]

    def add_log_baseline_hazard(
        self, y: FloatArray, weights: FloatArray, eta: FloatArray
    ) -> FloatArray:
        """Return the log of each row's expected event count."""
        expected_events = self.build_risk_sets(y, weights, eta).compute_expected_events().T.clip(0)
        with np.errstate(divide="ignore", invalid="ignore"):  # A row may never be at risk.
            return np.asarray(np.log(expected_events / weights))

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        """Return the risk relative to a row whose ``eta`` is 0."""
        if eta.size and np.any(np.all(np.isfinite(eta) & (abs(eta) > MAX_ABS_LOG_RISK), axis=-1)):
            raise RidgeError(
                f"The relative risk exp(η) is out of range, since |η| reaches "
                f'{abs(eta).max():.4g}. Use type="link", or centre any offset or interacting '
                "variable that is far from 0, as in I(year - 2000)."
            )
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def compute_calibration_slope(
        self, y: FloatArray, weights: FloatArray, eta: FloatArray
    ) -> float:
        """Return the coefficient of a univariate Cox regression on η, or NaN if none exists."""
        from scipy.optimize import brentq  # This import is slow.

        likelihood = self.build_likelihood(y, weights)
        centered_eta = center_linear_predictors(eta, weights)

        def compute_slope_score(slope: float) -> float:
            return float(
                likelihood.evaluate_risk_sets(slope * centered_eta)[0].compute_scores()[:, 0]
                @ centered_eta[:, 0]
            )

        # The score decreases with the slope, so a maximum exists only if it changes sign.
        max_slope = MAX_STANDARDIZED_SLOPE / centered_eta.std()
        score_tolerance = ZERO_SCORE_RTOL * likelihood.event_weights.sum() * centered_eta.std()
        if (
            compute_slope_score(-max_slope) <= score_tolerance
            or compute_slope_score(max_slope) >= -score_tolerance
        ):
            return np.nan
        return float(brentq(compute_slope_score, -max_slope, max_slope))

    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        expected_events = np.exp(eta)
        return sum_over_outputs(2 * (expected_events - y - xlogy(y, expected_events)))


def as_cox(family: Family) -> Cox:
    """Narrow the type of a family whose ``has_risk_sets`` is True."""
    assert isinstance(family, Cox)
    return family


def center_linear_predictors(etas: FloatArray, weights: FloatArray) -> FloatArray:
    """Center each fit's η to a weighted mean of 0, and transpose (fits, rows) to (rows, fits)."""
    etas = etas if weights.all() else np.where(weights > 0, etas, 0)
    return np.asarray(np.subtract(etas.T, etas @ weights / weights.sum(), order="C"))
