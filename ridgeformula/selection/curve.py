"""The validation curve, the lambdas that it selects, and automatic extension of the grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import FitError, RidgeError, emit_warning
from ridgeformula.metrics.measures import MeanLoss, Measure
from ridgeformula.selection.evaluators import HoldoutEvaluator

FLAT_CURVE_RTOL = 1e-4  # A curve is flat if its relative change over a decade is smaller.
COARSE_SEARCH_RTOL = 0.01  # This is the relative error allowed in a coarse evaluation.
NEWTON_CURVE_RTOL = 1e-5  # This is the accuracy of a curve from folds fitted by Newton's method.
SEPARATION_LOSS_FRACTION = 1e-3  # Below this fraction of the first loss, the classes are separated.
# Below this fraction of the first error, least squares fits exactly.
EXACT_FIT_LOSS_FRACTION = 1e-7
LOSS_TIE_RTOL = 1e-14  # A smaller relative difference is rounding error.
MIN_DECADE_RATIO = 9.99  # This is a factor of ten, with a margin for rounding.
MAX_EXTENSION_DECADES = 30  # The limit applies to each end of the automatic grid.
MAX_LAMBDAS_PER_DECADE = 1_000


@dataclass(frozen=True)
class ValidationCurve:
    """A measure's held-out mean ``cvm`` and standard error ``cvsd``, at decreasing lambdas.

    A change below ``relative_tolerance`` times the first value may be solver error. A loss below
    ``negligible_loss_fraction`` times the first value is treated as 0.
    """

    lambdas: FloatArray
    cvm: FloatArray
    cvsd: FloatArray
    higher_is_better: bool
    relative_tolerance: float = 0.0
    negligible_loss_fraction: float = 0.0

    @property
    def loss(self) -> FloatArray:
        return -self.cvm if self.higher_is_better else self.cvm

    @property
    def best_index(self) -> int:
        """The index of lambda.min."""
        return self._find_first_within(0.0)

    @property
    def one_se_index(self) -> int:
        """The index of lambda.1se."""
        return self._find_first_within(self.best_std_error)

    @property
    def best_std_error(self) -> float:
        """The standard error of the best value, or 0 if it has none."""
        return float(np.nan_to_num(self.cvsd[self.best_index]))

    def _find_first_within(self, margin: float) -> int:
        min_loss = self.loss.min()
        return int(np.argmax(self.loss <= min_loss + margin + LOSS_TIE_RTOL * abs(min_loss)))

    def has_negligible_loss(self, index: int) -> bool:
        return bool(0 <= self.loss[index] < self.negligible_loss_fraction * self.loss[0])

    def get_boundary(self, index: int) -> str | None:
        """Return "largest" or "smallest" if ``index`` is a grid end with lambdas beyond it."""
        if len(self.lambdas) == 1 or self.lambdas[index] == 0:
            return None
        return {0: "largest", len(self.lambdas) - 1: "smallest"}.get(index)

    def get_extendable_boundary(self, index: int) -> str | None:
        """Return the boundary, unless the loss there is negligible or flat over a decade."""
        if not (boundary := self.get_boundary(index)) or self.has_negligible_loss(index):
            return None
        if boundary == "largest":
            interior_indices = np.flatnonzero(self.lambdas <= self.lambdas[0] / MIN_DECADE_RATIO)
            comparison_index = interior_indices[0] if len(interior_indices) else -1
        else:
            interior_indices = np.flatnonzero(self.lambdas >= self.lambdas[-1] * MIN_DECADE_RATIO)
            comparison_index = interior_indices[-1] if len(interior_indices) else 0
        min_change = max(
            FLAT_CURVE_RTOL * abs(self.cvm[index]), self.relative_tolerance * abs(self.cvm[0])
        )
        is_flat = abs(self.cvm[comparison_index] - self.cvm[index]) <= min_change
        return None if is_flat else boundary

    def append_curve(self, lower_curve: ValidationCurve) -> ValidationCurve:
        return replace(
            self,
            lambdas=np.append(self.lambdas, lower_curve.lambdas),
            cvm=np.append(self.cvm, lower_curve.cvm),
            cvsd=np.append(self.cvsd, lower_curve.cvsd),
        )


class CurveFunction(Protocol):
    def __call__(self, lambdas: FloatArray, coarse: bool = False) -> ValidationCurve: ...


def compute_validation_curve(
    evaluator: HoldoutEvaluator, measure: Measure, lambdas: FloatArray, coarse: bool = False
) -> ValidationCurve:
    """Evaluate the curve at ``lambdas``; if ``coarse``, to two or three significant digits."""
    cvm, cvsd = evaluator.evaluate_measure(lambdas, measure, coarse)
    # Without an intercept the first value can be any multiple of the best, so it sets no scale.
    lacks_intercept = (
        measure.family.has_intercept and not evaluator.solver.standardization.spec.has_intercept
    )
    relative_tolerance = (
        0.0 if measure.family.is_least_squares or lacks_intercept else NEWTON_CURVE_RTOL
    )
    return ValidationCurve(
        lambdas,
        cvm,
        cvsd,
        measure.higher_is_better,
        relative_tolerance,
        _get_negligible_loss_fraction(measure),
    )


def _get_negligible_loss_fraction(measure: Measure) -> float:
    if isinstance(measure, MeanLoss) and measure.family.is_least_squares:
        return EXACT_FIT_LOSS_FRACTION**2 if measure.is_squared_error else EXACT_FIT_LOSS_FRACTION
    return SEPARATION_LOSS_FRACTION if measure.family.is_classifier else 0.0


def check_curve_finite(curve: ValidationCurve, measure: Measure) -> None:
    if not np.isfinite(curve.cvm).any():
        raise RidgeError(
            f"The held-out {measure.name} is infinite at every lambda: some rows are predicted "
            "outside the family's range. Use another measure or link."
        )


def warn_if_best_at_boundary(curve: ValidationCurve) -> None:
    """Warn if lambda.min is at an end of a user-supplied grid, which is never extended."""
    if boundary := curve.get_extendable_boundary(curve.best_index):
        emit_warning(
            f"The best of the lambdas given is the {boundary}, "
            f"{curve.lambdas[curve.best_index]:.4g}, so a better one may lie beyond it. Widen "
            "lambdas=, or omit it for a grid that is extended automatically."
        )


def extend_curve(
    curve: ValidationCurve, compute_curve: CurveFunction, negligible_lambda: float
) -> ValidationCurve:
    """Extend an automatic grid at the same spacing to contain lambda.min and lambda.1se."""
    decade_count = np.log10(curve.lambdas[0] / curve.lambdas[-1])
    log_spacing = max(decade_count / (len(curve.lambdas) - 1), 1 / MAX_LAMBDAS_PER_DECADE)
    decade_ratios = 10 ** (log_spacing * np.arange(1, np.ceil(1 / log_spacing) + 1))
    min_lambda = curve.lambdas[-1] / 10**MAX_EXTENSION_DECADES

    def extend_downward(curve: ValidationCurve, target_lambda: float) -> ValidationCurve:
        while curve.lambdas[-1] > min_lambda:
            if (
                curve.lambdas[-1] <= target_lambda
                and curve.get_extendable_boundary(curve.best_index) != "smallest"
            ):
                break
            try:
                curve = curve.append_curve(compute_curve(curve.lambdas[-1] / decade_ratios))
            except FitError as error:
                emit_warning(
                    "The curve is still improving where the grid had to stop, at lambda "
                    f"{curve.lambdas[-1]:.4g}. {error}"
                )
                break
        return curve

    curve = extend_downward(curve, target_lambda=np.inf)
    if distant_lambda := _find_distant_minimum(
        curve, compute_curve, max(negligible_lambda, min_lambda)
    ):
        curve = extend_downward(curve, target_lambda=distant_lambda)
    for _ in range(MAX_EXTENSION_DECADES):
        if curve.get_extendable_boundary(curve.one_se_index) != "largest":
            break
        curve = compute_curve(curve.lambdas[0] * decade_ratios[::-1]).append_curve(curve)
    return curve


def _find_distant_minimum(
    curve: ValidationCurve, compute_curve: CurveFunction, negligible_lambda: float
) -> float | None:
    """Return a lambda below the grid that improves the loss by over one standard error.

    A curve can be flat or increasing for decades before it decreases again, as with columns of
    very different scales, or one strong direction followed by weak ones. A coarse search
    therefore continues to ``negligible_lambda``, below which the fit no longer changes.
    """
    if negligible_lambda >= curve.lambdas[-1] or curve.has_negligible_loss(curve.best_index):
        return None
    best_loss = curve.loss.min()
    loss_threshold = best_loss - max(
        curve.best_std_error,
        COARSE_SEARCH_RTOL * abs(best_loss),
        curve.relative_tolerance * abs(curve.cvm[0]),
    )
    # One lambda per decade suffices, since a direction's shrinkage changes over about two decades.
    decade_count = int(np.ceil(np.log10(curve.lambdas[-1] / negligible_lambda)))
    lambdas = np.geomspace(curve.lambdas[-1], negligible_lambda, decade_count + 1)[1:]
    while len(lambdas):
        try:
            coarse_curve = compute_curve(lambdas, coarse=True)
            # Early stopping can understate the loss, so candidates are re-evaluated exactly.
            candidate_lambdas = lambdas[
                (coarse_curve.loss < loss_threshold) & (lambdas >= lambdas[coarse_curve.best_index])
            ]
            if (
                not len(candidate_lambdas)
                or (exact_curve := compute_curve(candidate_lambdas)).loss.min() >= loss_threshold
            ):
                return None
            return float(candidate_lambdas[exact_curve.best_index])
        except FitError:
            lambdas = lambdas[: len(lambdas) // 2]
    return None
