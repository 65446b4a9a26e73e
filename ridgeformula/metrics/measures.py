"""Cross-validation measures, which score a family's predictions on held-out rows.

A measure's definition is independent of the link. To add one, write its class and list it in
``MEASURES``. A ``MeanLoss`` defines ``name``, ``title`` and ``compute_losses``. Any other
``Measure`` defines ``compute_value`` for a whole fold, so ``loo`` cannot use it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from ridgeformula.additive import FieldwiseSum
from ridgeformula.arrays import FloatArray, IntArray, ModelData, compute_linear_predictor
from ridgeformula.errors import RidgeError, check_choice
from ridgeformula.families.classifier import expand_class_probabilities, predict_class_indices
from ridgeformula.families.cox.event_times import EventTimes
from ridgeformula.families.cox.family import Cox, center_linear_predictors
from ridgeformula.families.cox.partial_likelihood import PartialLikelihood
from ridgeformula.families.family import Family, sum_over_outputs
from ridgeformula.metrics.concordance import compute_concordance
from ridgeformula.parallel import make_chunk_slices

# Maps a split's per-row training counts and its test indices to its loss as a function of η.
SplitLossFactory: TypeAlias = Callable[[IntArray, IntArray], Callable[[FloatArray], FloatArray]]

SCORING_BLOCK_ROWS = 2048  # The losses of one block at 100 lambdas fit in the CPU cache.


@dataclass(frozen=True)
class LossAccumulator(FieldwiseSum):
    """Losses summed over units, which are rows or folds. Each array has one entry per lambda."""

    unit_count: int
    total_weight: float
    loss_sums: FloatArray  # Σ weight × loss
    squared_loss_sums: FloatArray  # Σ weight × loss²

    @classmethod
    def from_losses(cls, losses: FloatArray, weights: FloatArray) -> LossAccumulator:
        """Sum ``losses``, with shape (lambdas, units). Units of weight 0 are ignored."""
        if not weights.all():
            losses = np.where(weights > 0, losses, 0.0)
        with np.errstate(all="ignore"):  # An overflowed loss is infinite, so it is never selected.
            loss_sums = losses @ weights
            squared_loss_sums = np.square(losses) @ weights
        return cls(
            int(np.count_nonzero(weights)), float(weights.sum()), loss_sums, squared_loss_sums
        )

    @property
    def mean_loss(self) -> FloatArray:
        with np.errstate(invalid="ignore"):
            return self.loss_sums / self.total_weight

    @property
    def std_error(self) -> FloatArray:
        """The standard error of the mean, or NaN if ``unit_count`` is below 2."""
        if self.unit_count < 2:
            return np.full_like(self.loss_sums, np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            variance = np.maximum(self.squared_loss_sums / self.total_weight - self.mean_loss**2, 0)
        return np.asarray(np.sqrt(variance / (self.unit_count - 1)))


class Measure(ABC):
    """A measure of one family's predictions."""

    name: str
    title: str
    higher_is_better = False
    family_requirement = ""  # The supported families, for an error message.
    data_requirement = "a positive total weight"  # What the rows need, for an error message.

    def __init__(self, family: Family) -> None:
        self.family = family

    def is_supported(self, output_count: int) -> bool:
        """Return whether the measure is defined for the family with ``output_count`` outputs."""
        return True

    @abstractmethod
    def compute_value(self, y: FloatArray, weights: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the measure over the rows for each lambda of ``eta``, or NaN if undefined."""

    def compute_checked_value(
        self, y: FloatArray, weights: FloatArray, eta: FloatArray
    ) -> FloatArray:
        """Return ``compute_value``, or raise ``RidgeError`` if it is NaN at every lambda."""
        if np.isnan(measure_values := self.compute_value(y, weights, eta)).all():
            raise RidgeError(
                f'measure="{self.name}" needs {self.data_requirement} in the rows scored.'
            )
        return measure_values


class MeanLoss(Measure):
    """A weighted mean of per-row losses, which can be accumulated over chunks."""

    family_requirement = "a family that predicts a mean, which Cox regression does not"

    def is_supported(self, output_count: int) -> bool:
        return not self.family.has_risk_sets

    @property
    def is_squared_error(self) -> bool:
        """Whether the loss can be computed from the least-squares cross-products."""
        return False

    @abstractmethod
    def compute_losses(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return each row's loss, with shape (lambdas, rows)."""

    def accumulate_losses(
        self, y: FloatArray, weights: FloatArray, eta: FloatArray
    ) -> LossAccumulator:
        with np.errstate(all="ignore"):
            losses = self.compute_losses(y, eta)
        # A prediction outside the family's support has infinite loss.
        return LossAccumulator.from_losses(
            np.nan_to_num(losses, copy=False, nan=np.inf, posinf=np.inf), weights
        )

    def compute_value(self, y: FloatArray, weights: FloatArray, eta: FloatArray) -> FloatArray:
        return self.accumulate_losses(y, weights, eta).mean_loss

    def accumulate_path_losses(
        self, model_data: ModelData, coefficients: FloatArray
    ) -> LossAccumulator:
        """Accumulate the losses of ``model_data`` under each lambda's coefficients."""
        coefficients = np.ascontiguousarray(coefficients)
        chunks = map(
            model_data.take_rows,
            make_chunk_slices(
                len(model_data), max(SCORING_BLOCK_ROWS, model_data.x.dense.shape[1])
            ),
        )
        first_accumulator, *other_accumulators = (
            self.accumulate_losses(
                chunk.y,
                chunk.weights,
                compute_linear_predictor(chunk.x, chunk.offset, coefficients),
            )
            for chunk in chunks
        )
        return sum(other_accumulators, first_accumulator)


class JointLoss(Measure):
    """A loss that is smooth in η but is not a sum over rows.

    It is uninformative on a small test set. A split's loss is therefore the increase when its test
    rows are added to its training rows, divided by the test weight.
    """

    @abstractmethod
    def make_split_loss(self, y: FloatArray, weights: FloatArray) -> SplitLossFactory:
        """Return a factory that builds the loss function of any split of these rows."""


class MeanSquaredError(MeanLoss):
    """(y − μ)², summed over the outputs. For classes this is the Brier score."""

    name = "mse"
    title = "mean squared error"

    @property
    def is_squared_error(self) -> bool:
        return self.family.is_least_squares

    def compute_losses(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        residuals = y - self.family.compute_mean(eta)
        return sum_over_outputs(np.square(residuals, out=residuals))


class MeanAbsoluteError(MeanLoss):
    """|y − μ|, summed over the outputs."""

    name = "mae"
    title = "mean absolute error"

    def compute_losses(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return sum_over_outputs(abs(y - self.family.compute_mean(eta)))


class MeanDeviance(MeanLoss):
    """The family's deviance, which for the Gaussian is the squared error."""

    name = "deviance"
    title = "mean deviance"

    @property
    def is_squared_error(self) -> bool:
        return self.family.is_least_squares

    def compute_losses(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return self.family.compute_held_out_deviance(y, eta)


class MisclassificationRate(MeanLoss):
    """The fraction of a row's trials that are not in its most probable class."""

    name = "class"
    title = "misclassification rate"
    family_requirement = "the binomial or multinomial family"

    def is_supported(self, output_count: int) -> bool:
        return self.family.is_classifier

    def compute_losses(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        predicted_classes = predict_class_indices(self.family.compute_mean(eta))
        return np.asarray(
            1 - expand_class_probabilities(y)[predicted_classes, np.arange(y.shape[1])]
        )


class RocAuc(Measure):
    """The probability that an event outranks a non-event, with ties counting 1/2."""

    name = "auc"
    title = "area under the ROC curve"
    higher_is_better = True
    family_requirement = "the binomial family"
    data_requirement = "both classes"

    def is_supported(self, output_count: int) -> bool:
        return self.family.is_classifier and output_count == 1

    def compute_value(self, y: FloatArray, weights: FloatArray, eta: FloatArray) -> FloatArray:
        event_weights = weights * y[0]
        non_event_weights = weights * (1 - y[0])
        if not (event_weights.any() and non_event_weights.any()):
            return np.full(len(eta), np.nan)
        # η ranks the rows as μ does, or in reverse if the link decreases, and without the ties
        # that rounding makes near 0 and 1.
        link_sign = np.sign(np.diff(self.family.apply_link(np.array([0.25, 0.75]))))

        def compute_auc(lambda_eta: FloatArray) -> float:
            ranks = np.unique(link_sign * lambda_eta, return_inverse=True)[1]
            non_event_weight_by_rank = np.bincount(ranks, non_event_weights)
            non_event_weight_below = (
                np.cumsum(non_event_weight_by_rank) - non_event_weight_by_rank / 2
            )
            return float(
                np.bincount(ranks, event_weights)
                @ non_event_weight_below
                / (event_weights.sum() * non_event_weights.sum())
            )

        return np.array([compute_auc(lambda_eta) for lambda_eta in eta[:, 0]])


class PartialLikelihoodDeviance(JointLoss):
    """Cox's deviance. For a split it is that of Verweij and van Houwelingen."""

    name = "deviance"
    title = "added partial likelihood deviance"
    family: Cox

    def is_supported(self, output_count: int) -> bool:
        return isinstance(self.family, Cox)

    def compute_value(self, y: FloatArray, weights: FloatArray, eta: FloatArray) -> FloatArray:
        if not weights.any():
            return np.full(len(eta), np.nan)
        deviance = self.family.build_likelihood(y, weights).compute_deviance(
            center_linear_predictors(eta[:, 0], weights)
        )
        return np.asarray(deviance / weights.sum())

    def make_split_loss(self, y: FloatArray, weights: FloatArray) -> SplitLossFactory:
        build_likelihood = partial(
            PartialLikelihood.from_event_times,
            EventTimes.from_response(y),
            weights,
            self.family.ties,
        )
        full_likelihood = build_likelihood()

        def make_loss_func(
            train_counts: IntArray, test_indices: IntArray
        ) -> Callable[[FloatArray], FloatArray]:
            combined_counts = train_counts.astype(int)
            combined_counts[test_indices] += 1
            combined_likelihood = (
                full_likelihood
                if np.all(combined_counts == 1)
                else build_likelihood(combined_counts)
            )
            train_likelihood = build_likelihood(train_counts)

            @np.errstate(all="ignore")
            def compute_added_deviance(eta: FloatArray) -> FloatArray:
                eta = center_linear_predictors(eta[:, 0], weights)
                relative_risks = np.exp(eta)
                added_deviance = combined_likelihood.compute_deviance(
                    eta, relative_risks
                ) - train_likelihood.compute_deviance(eta, relative_risks)
                return np.asarray(added_deviance / weights[test_indices].sum())

            return compute_added_deviance

        return make_loss_func


class ConcordanceIndex(Measure):
    """The probability that, of two rows, the one with the earlier event has the higher risk."""

    name = "C"
    title = "concordance"
    higher_is_better = True
    family_requirement = "Cox regression"
    data_requirement = "an event that another row of its stratum outlasts"

    def is_supported(self, output_count: int) -> bool:
        return isinstance(self.family, Cox)

    def compute_value(self, y: FloatArray, weights: FloatArray, eta: FloatArray) -> FloatArray:
        return compute_concordance(EventTimes.from_response(y), weights, eta[:, 0])


MEASURES: list[type[Measure]] = [
    MeanSquaredError,
    MeanAbsoluteError,
    MeanDeviance,
    MisclassificationRate,
    RocAuc,
    PartialLikelihoodDeviance,
    ConcordanceIndex,
]


def resolve_measure(name: str | None, family: Family, output_count: int) -> Measure:
    """Return the measure for ``measure=name``. None selects the family's default."""
    name = family.default_measure if name is None else name
    check_choice("measure", name, dict.fromkeys(measure_class.name for measure_class in MEASURES))
    candidates = [measure_class(family) for measure_class in MEASURES if measure_class.name == name]
    for measure in candidates:
        if measure.is_supported(output_count):
            return measure
    raise RidgeError(f"measure={name!r} needs {candidates[0].family_requirement}.")
