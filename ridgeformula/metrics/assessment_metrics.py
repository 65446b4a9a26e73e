"""The metrics of an assessment, with their sentence templates for reports.

A family lists its metrics by name, in ``assessment_metrics`` and ``primary_metrics``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.families.cox.family import Cox
from ridgeformula.families.family import Family
from ridgeformula.metrics.measures import resolve_measure

CALIBRATION_MAX_ITER = 50  # Fisher scoring for two parameters needs about five iterations.
CALIBRATION_TOL = 1e-9  # For the slope, and for the intercept per standard deviation of η.

# The arguments are the family, y, the weights and one η with shape (outputs, rows).
MetricFunction: TypeAlias = Callable[[Family, FloatArray, FloatArray, FloatArray], float]


@dataclass(frozen=True)
class AssessmentMetric:
    """One row of an assessment.

    ``sentence_template`` interprets the value, and ``comparison_template`` appends the baseline's.
    In both, ``{model}`` and ``{baseline}`` are formatted numbers, and ``{value}`` is the model's
    unformatted value.
    """

    name: str
    title: str
    metric_func: MetricFunction
    sentence_template: str
    comparison_template: str = ", against {baseline} for {against}"
    direction_hint: str = "lower is better"
    is_fraction: bool = False  # If True, it is formatted as a percentage.
    is_shift_invariant: bool = False  # If True, adding a constant to η does not change it.


def _make_metric_func(measure_name: str) -> MetricFunction:
    """Return a function that evaluates the cross-validation measure ``measure_name``."""

    def compute_metric(
        family: Family, y: FloatArray, weights: FloatArray, eta: FloatArray
    ) -> float:
        return float(
            resolve_measure(measure_name, family, len(eta)).compute_value(y, weights, eta[None])[0]
        )

    return compute_metric


def _compute_rmse(family: Family, y: FloatArray, weights: FloatArray, eta: FloatArray) -> float:
    return float(np.sqrt(_make_metric_func("mse")(family, y, weights, eta)))


def _compute_deviance_explained(
    family: Family, y: FloatArray, weights: FloatArray, eta: FloatArray
) -> float:
    """Return 1 − deviance / null deviance on these rows, as scikit-learn's R² and D² do."""
    with np.errstate(all="ignore"):  # The response may be constant.
        null_eta = np.broadcast_to(
            family.apply_link(y @ weights / weights.sum())[:, None], eta.shape
        )
    deviance = _make_metric_func("deviance")(family, y, weights, eta)
    null_deviance = _make_metric_func("deviance")(family, y, weights, null_eta)
    return 1 - deviance / null_deviance if 0 < null_deviance < np.inf else np.nan


def _compute_calibration_slope(
    family: Family, y: FloatArray, weights: FloatArray, eta: FloatArray
) -> float:
    """Return the slope of the family's regression of y on η, which is below 1 if η is overfitted.

    It is NaN if η is constant, or if that regression has no solution.
    """
    if not np.ptp(eta) > 0:
        return np.nan
    if isinstance(family, Cox):
        return family.compute_calibration_slope(y, weights, eta)
    # Fisher scoring, starting from an intercept of 0 and a slope of 1.
    x = np.vstack([np.full(eta.shape, eta.std()), eta - eta.mean()])
    slope = 1.0
    with np.errstate(all="ignore"):
        deviance = family.compute_deviance(y, eta) @ weights
        for _ in range(CALIBRATION_MAX_ITER):
            information = (x * (family.compute_information(y, eta)[0] * weights)) @ x.T
            if not np.linalg.det(information) > 0:
                return np.nan
            step = np.linalg.solve(information, x @ (family.compute_score(y, eta)[0] * weights))
            while True:  # Halve the step until the deviance decreases or the step is negligible.
                if not abs(step).max() > CALIBRATION_TOL * max(abs(slope), 1):
                    return slope
                if (
                    trial_deviance := family.compute_deviance(y, eta + step @ x) @ weights
                ) <= deviance:
                    break
                step /= 2
            eta = eta + step @ x
            slope += float(step[1])
            deviance = trial_deviance
    return np.nan


_HIGHER_IS_BETTER = "higher is better"
_ALL_METRICS = [
    AssessmentMetric(
        "rmse",
        "root mean squared error",
        _compute_rmse,
        "its typical error (root mean square) is {model}",
    ),
    AssessmentMetric(
        "mae", "mean absolute error", _make_metric_func("mae"), "its mean absolute error is {model}"
    ),
    AssessmentMetric(
        "r2",
        "variation explained (R²)",
        _compute_deviance_explained,
        "it explains {model} of the variation",
        comparison_template="",
        direction_hint=_HIGHER_IS_BETTER,
        is_fraction=True,
    ),
    AssessmentMetric(
        "deviance",
        "mean deviance",
        _make_metric_func("deviance"),
        "its error (mean deviance) is {model}",
    ),
    AssessmentMetric(
        "d2",
        "deviance explained",
        _compute_deviance_explained,
        "it explains {model} of the deviance",
        direction_hint=_HIGHER_IS_BETTER,
        is_fraction=True,
    ),
    AssessmentMetric(
        "brier", "Brier score", _make_metric_func("mse"), "its Brier score is {model}"
    ),
    AssessmentMetric(
        "auc",
        "area under the ROC curve",
        _make_metric_func("auc"),
        "it ranks a row with the event above a row without it {value:.0%} of the time",
        comparison_template="",
        direction_hint=_HIGHER_IS_BETTER,
        is_shift_invariant=True,
    ),
    AssessmentMetric(
        "C",
        "concordance",
        _make_metric_func("C"),
        "the chance that it gives the higher risk to whichever of two rows has the event first is "
        "{model}",
        direction_hint=_HIGHER_IS_BETTER,
        is_shift_invariant=True,
    ),
    AssessmentMetric(
        "class",
        "wrongly classified",
        _make_metric_func("class"),
        "it puts {model} in the wrong class",
        is_fraction=True,
    ),
    AssessmentMetric(
        "calibration_slope",
        "calibration slope",
        _compute_calibration_slope,
        "its calibration slope is {model}, where 1 is ideal",
        comparison_template="",
        direction_hint="1 is ideal",
        is_shift_invariant=True,
    ),
]
ASSESSMENT_METRICS = {metric.name: metric for metric in _ALL_METRICS}
