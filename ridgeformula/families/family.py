"""The interface that every family implements.

A family operates row by row on the linear predictor η. ``y`` has shape (outputs, rows), and ``eta``
may have additional leading axes. Only the log likelihood takes the weights.

A new family must define ``name``, ``link_name``, ``support`` and the abstract methods. The other
members have defaults for a single numeric response.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.design.response import (
    ResponseSpec,
    make_factor_response_error,
    make_response_width_error,
)
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.parser import SyntaxNode

FINITE_DIFFERENCE_STEP = 1e-6  # Relative to η; about the cube root of machine epsilon.
# The floor on observed / expected information, which keeps the Hessian positive definite.
MIN_INFORMATION_FRACTION = 0.01


@dataclass(frozen=True)
class Support:
    """The interval of valid response values.

    ``error_hint`` follows the interval in the error message for a value outside it.
    """

    lower_bound: float = -np.inf
    upper_bound: float = np.inf
    includes_lower_bound: bool = True
    error_hint: str = ""

    def flag_out_of_range(self, y: FloatArray) -> BoolArray:
        below_mask = y < self.lower_bound if self.includes_lower_bound else y <= self.lower_bound
        return below_mask | (y > self.upper_bound)

    def __str__(self) -> str:
        if self.upper_bound < np.inf:
            return f"between {self.lower_bound:g} and {self.upper_bound:g}"
        lower_bound_text = "zero" if self.lower_bound == 0 else f"{self.lower_bound:g}"
        return (
            f"{lower_bound_text} or more"
            if self.includes_lower_bound
            else f"above {lower_bound_text}"
        )


class Family(ABC):
    """A distribution for the response, and the link between its mean and η."""

    name: str
    link_name: str
    support = Support()
    default_measure = "deviance"
    output_name = "response"  # The noun for what each linear predictor models.
    residual_name = "Deviance residual"

    # Assessment. The first metric is a loss, and a report opens with the primary metrics.
    assessment_metrics: tuple[str, ...] = ("deviance", "d2", "rmse", "mae", "calibration_slope")
    primary_metrics: tuple[str, ...] = ("deviance", "calibration_slope", "d2")
    diagnostic_plots: tuple[str, ...] = ("calibration",)

    # Terms for summaries and reports.
    mean_name = "mean"
    predictor_name: str | None = "the linear predictor"  # None if η equals the mean.
    ratio_name: str | None = None  # The term for the exponential of a slope.
    separation_description = "the zero counts"  # What is separated if no fit exists.

    has_intercept = True  # If False, the likelihood is invariant to a shift of η.
    has_risk_sets = False  # If True, the likelihood is not a sum over rows.
    is_least_squares = False  # If True, cross-products are sufficient statistics.
    is_classifier = False
    has_numeric_classes = False
    has_dispersion = False
    has_likelihood = True  # A quasi-likelihood has no AIC.
    is_convex = True  # If True, the solution is independent of the starting point.

    @property
    def title(self) -> str:
        return f"{self.name} family, {self.link_name} link"

    def to_record(self) -> dict[str, Any]:
        """Serialize the family for a saved file."""
        return {"name": self.name}

    # The response

    def read_response(self, node: SyntaxNode, variable: VariableInfo) -> ResponseSpec:
        """Return the numeric encoding of the formula's left side: by default, one column."""
        if variable.kind not in ("numeric", "logical"):
            raise make_factor_response_error(node, variable)
        if len(variable.suffixes) > 1:
            raise make_response_width_error(node, variable)
        return ResponseSpec(node.text, "numbers", [node.text], [])

    def get_output_labels(self, response: ResponseSpec) -> list[Any]:
        """Return the label of each linear predictor."""
        return [*response.output_names]

    def select_output_rows(self, y: FloatArray) -> FloatArray:
        """Return the rows of ``y`` that correspond to the linear predictors."""
        return y

    def get_stratification_classes(self, y: FloatArray) -> IntArray | None:
        """Return each row's class for stratified folds, or None if there are no classes."""
        return None

    def check_support(self, y: FloatArray, response: ResponseSpec) -> None:
        if (out_of_range_mask := self.support.flag_out_of_range(y)).any():
            invalid_values = np.unique(y[out_of_range_mask])
            values_text = format_values(int(x) if x % 1 == 0 else x for x in invalid_values)
            raise RidgeError(
                f"For the {self.name} family {response.text} must be {self.support}"
                f"{self.support.error_hint}, but {int(out_of_range_mask.sum()):,} row(s) have "
                f"{values_text}."
            )

    def check_response_varies(self, response: ResponseSpec, moments: ResponseMoments) -> None:
        """Raise ``RidgeError`` if the response is constant."""
        # Equal counts are informative about rates if the exposures differ.
        if not (moments.sd.all() or (moments.has_offset and moments.mean.all())):
            raise moments.make_constant_error(response)

    # The likelihood

    def add_log_baseline_hazard(
        self, y: FloatArray, weights: FloatArray, eta: FloatArray
    ) -> FloatArray:
        """Return one fit's η plus any log baseline hazard, as the row-wise methods require."""
        return eta

    @abstractmethod
    def apply_link(self, mu: FloatArray) -> FloatArray:
        """Return η for the mean μ."""

    @abstractmethod
    def compute_mean(self, eta: FloatArray) -> FloatArray:
        """Return the mean μ for η."""

    @abstractmethod
    def compute_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return each row's deviance, summed over outputs, or NaN where μ is out of range."""

    @abstractmethod
    def compute_score(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the derivative of the log likelihood in η, (y − μ) μ′ / V, shaped like ``eta``.

        μ′ is dμ/dη, and V is the variance function.
        """

    @abstractmethod
    def compute_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the Fisher information μ′² / V, with shape (outputs, outputs, rows)."""

    def compute_information_diagonal(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the diagonal of each row's Fisher information, with shape (outputs, rows)."""
        return self.compute_information(y, eta)[..., 0, :, :]

    def compute_observed_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the observed information of one output, by central differences of the score.

        Newton's method uses it because Fisher scoring can converge slowly.
        """
        step_size = FINITE_DIFFERENCE_STEP * np.maximum(abs(eta), abs(eta).mean() or 1.0)
        score_difference = self.compute_score(y, eta - step_size) - self.compute_score(
            y, eta + step_size
        )
        information = score_difference / (2 * step_size)
        min_information = MIN_INFORMATION_FRACTION * self.compute_information(y, eta)
        return np.asarray(np.fmax(information[..., None, :], min_information))

    @abstractmethod
    def compute_loglik(
        self, y: FloatArray, eta: FloatArray, weights: FloatArray, dispersion: float
    ) -> float:
        """Return the weighted log likelihood of the rows."""

    def build_output_contrasts(self, output_count: int) -> FloatArray:
        """Return an orthonormal basis of the space of a row's linear predictors."""
        return np.eye(output_count)

    # Statistics of a fit

    def compute_variance(self, eta: FloatArray) -> FloatArray:
        """Return the variance function V of one output.

        The information is μ′²/V, and the score of a response that is d above its mean is d μ′/V.
        """
        mu = self.compute_mean(eta)
        response_increment = np.maximum(
            abs(mu), 1
        )  # Adding 1 to a large mean would be lost in rounding.
        slope_over_variance = self.compute_score(mu + response_increment, eta) / response_increment
        return np.asarray(self.compute_information(mu, eta)[0] / slope_over_variance**2)

    def compute_held_out_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the deviance that is used to score predictions."""
        return self.compute_deviance(y, eta)

    def compute_residuals(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the unweighted residuals for a residual plot."""
        return np.asarray(
            np.sign(y - self.compute_mean(eta)) * np.sqrt(self.compute_deviance(y, eta).clip(0))
        )

    def count_parameters(self, df: float, has_intercept: bool, output_count: int) -> float:
        """Return the parameter count for AIC, given the slopes' effective degrees of freedom."""
        return (df + has_intercept + self.has_dispersion) * output_count

    def count_slope_vectors(self, output_count: int) -> int:
        """Return the number of slope vectors that the effective degrees of freedom include."""
        return 1

    def to_interval_scale(
        self, eta: FloatArray, covariance: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each mean and its variance on the scale where its interval is symmetric."""
        return eta, np.einsum("aan->an", covariance)

    def from_interval_scale(self, transformed_means: FloatArray) -> FloatArray:
        return self.compute_mean(transformed_means)

    # glmnet's grid

    def should_fit_unpenalized_for_grid(self, column_count: int, output_count: int) -> bool:
        """Return whether glmnet fits the unpenalized terms before it computes the first lambda."""
        return False

    def compute_score_norms(self, score: FloatArray) -> FloatArray:
        """Return one norm per column of the null model's ``score``, shaped (outputs, columns)."""
        return np.asarray(np.linalg.norm(score, axis=0))


class CanonicalFamily(Family):
    """A family with its canonical link, under which μ′ = V and the derivatives are simple."""

    def compute_score(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return y - self.compute_mean(eta)

    def compute_observed_information(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return self.compute_information(y, eta)


class QuasiFamily(Family):
    """A quasi-likelihood variant of a family: the same fit, with an estimated dispersion."""

    has_dispersion = True
    has_likelihood = False

    def should_fit_unpenalized_for_grid(self, column_count: int, output_count: int) -> bool:
        return True  # glmnet treats it as a family object.


@dataclass(frozen=True)
class ResponseMoments:
    """The mean and standard deviation of each output over ``row_count`` training rows."""

    mean: FloatArray
    sd: FloatArray
    row_count: int
    has_offset: bool

    def make_constant_error(self, response: ResponseSpec, name_suffix: str = "") -> RidgeError:
        output_name = response.output_names[int(self.sd.argmin())]
        return RidgeError(
            f"The response {output_name}{name_suffix} is constant "
            f"in the {self.row_count:,} row(s) used."
        )


def compute_xlogx(x: FloatArray) -> FloatArray:
    """Return x log x, or 0 where x is 0. This is several times faster than SciPy's ``xlogy``."""
    return np.asarray(x * np.log(np.where(x > 0, x, 1)))


def sum_over_outputs(output_terms: FloatArray) -> FloatArray:
    """Sum over the output axis, without a copy if there is only one output."""
    return output_terms[..., 0, :] if output_terms.shape[-2] == 1 else output_terms.sum(axis=-2)
