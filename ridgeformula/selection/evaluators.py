"""Held-out evaluation of a measure at any lambdas, by K-fold or leave-one-out validation."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray, ModelData, concatenate_rows
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.splits import Splits
from ridgeformula.errors import FitError, RidgeError
from ridgeformula.metrics.measures import JointLoss, LossAccumulator, MeanLoss, Measure
from ridgeformula.parallel import make_chunk_slices
from ridgeformula.selection.joint_loss import (
    compute_centered_predictors,
    compute_coarse_joint_losses,
    compute_joint_losses,
)
from ridgeformula.solvers.interface import Solver
from ridgeformula.solvers.split_fits import SplitFits

# The split fits of all repeats are cached up to this size, for grid extension.
MAX_CACHED_FLOATS = 2e7
MAX_HELD_OUT_CELLS = 3e7  # At most this many held-out η are in memory at once.
UNLIMITED_CHUNK_ROWS = 2**62  # This is for reductions that do not benefit from the CPU cache.
TEST_CHUNK_ROWS = 2**12  # This many rows are assigned to their test sets at a time.


class ScoreSummary(NamedTuple):
    """A measure's held-out value at each lambda, and its standard error."""

    mean: FloatArray
    std_error: FloatArray


class WeightedResponse(NamedTuple):
    """Responses, as (outputs, rows), and their weights."""

    y: FloatArray
    weights: FloatArray


class FoldAssignment(NamedTuple):
    """One repeat of cross-validation: the rows with their fold IDs, and the splits."""

    chunked_data: ChunkedData
    splits: Splits

    def collect_fold_ids(self) -> IntArray:
        """Return the fold ID of every row."""
        fold_id_chunks = self.chunked_data.reduce_chunks(
            lambda chunk: [chunk.fold_ids], operator.add, UNLIMITED_CHUNK_ROWS
        )
        return np.concatenate(fold_id_chunks)

    def collect_test_responses(self) -> list[WeightedResponse]:
        responses_by_split = self.chunked_data.reduce_groups(
            self.splits.get_test_indices,
            lambda _, chunk: _extract_response(chunk),
            operator.add,
            TEST_CHUNK_ROWS,
        )
        return [_concatenate_responses(responses) for responses in responses_by_split]


class FoldScores(NamedTuple):
    """The scores from which a standard error is computed, as (lambdas, folds), and weights.

    ``pooled_score`` is the measure over all rows, if that is not the mean of the ``scores``.
    """

    scores: FloatArray
    weights: FloatArray
    pooled_score: FloatArray | None = None

    @classmethod
    def from_splits(cls, split_scores: list[FloatArray], weights: list[float]) -> FoldScores:
        return cls(np.transpose(split_scores), np.array(weights))

    @classmethod
    def from_linear_predictors(
        cls, test_responses: list[WeightedResponse], etas: list[FloatArray], measure: Measure
    ) -> FoldScores:
        """Score each split, or use the jackknife if a score is undefined (a class is absent).

        K − 1 times the leave-one-split-out scores have the variance of the K per-split scores.
        """
        split_scores = [
            measure.compute_value(*response, eta)
            for response, eta in zip(test_responses, etas, strict=True)
        ]
        fold_scores = cls.from_splits(
            split_scores, [response.weights.sum() for response in test_responses]
        )
        if not np.isnan(fold_scores.scores[:, fold_scores.weights > 0]).any():
            return fold_scores
        y, weights = _concatenate_responses(test_responses)
        eta = concatenate_rows(etas)
        pooled_score = measure.compute_checked_value(y, weights, eta)
        split_ids = np.repeat(
            np.arange(len(test_responses)), [len(response.weights) for response in test_responses]
        )
        jackknife_scores = [
            measure.compute_value(y, weights * (split_ids != i), eta) for i in np.unique(split_ids)
        ]
        return cls(
            (len(jackknife_scores) - 1) * np.transpose(jackknife_scores),
            np.ones(len(jackknife_scores)),
            pooled_score,
        )

    def summarize_scores(self) -> ScoreSummary:
        if not self.weights.any():
            raise RidgeError("There is nothing to score: no held-out row has a positive weight.")
        accumulator = LossAccumulator.from_losses(self.scores, self.weights)
        return ScoreSummary(
            accumulator.mean_loss if self.pooled_score is None else self.pooled_score,
            accumulator.std_error,
        )


class HoldoutEvaluator(Protocol):
    """An evaluator that predicts each row from a fit that excludes it."""

    @property
    def solver(self) -> Solver: ...

    def evaluate_measure(
        self, lambdas: FloatArray, measure: Measure, coarse: bool
    ) -> ScoreSummary: ...

    def predict_held_out(self, lambda_: float, common_scale: bool = False) -> FloatArray:
        """Return the held-out η, as (repeats, outputs, rows), with NaN for untested rows.

        With ``common_scale``, η is comparable across splits even if it is defined only up to an
        additive constant.
        """


@dataclass(frozen=True)
class KFoldEvaluator:
    """Cross-validation. With ``use_row_std_error``, the standard error is over rows, not folds."""

    solver: Solver
    assignments: list[FoldAssignment]
    use_row_std_error: bool = False
    _fits_cache: dict[int, SplitFits] = field(default_factory=dict)

    def _get_split_fits(self, repeat_index: int) -> SplitFits:
        if repeat_index in self._fits_cache:
            return self._fits_cache[repeat_index]
        split_fits = self.solver.fit_splits(*self.assignments[repeat_index])
        if repeat_index == 0 or (repeat_index + 1) * split_fits.memory_size <= MAX_CACHED_FLOATS:
            self._fits_cache[repeat_index] = split_fits
        return split_fits

    def evaluate_measure(self, lambdas: FloatArray, measure: Measure, coarse: bool) -> ScoreSummary:
        negated_lambdas, inverse_indices = np.unique(-lambdas, return_inverse=True)
        try:
            # Each repeat has its own standard error. Pooling their folds would shrink it.
            summaries = [
                self._evaluate_repeat(i, -negated_lambdas, measure, coarse)
                for i in range(len(self.assignments))
            ]
        except FitError as error:
            raise FitError(f"In one of the folds: {error.cause}", error.advice) from None
        return ScoreSummary(*np.mean(summaries, axis=0)[:, inverse_indices])

    def _evaluate_repeat(
        self, repeat_index: int, lambdas: FloatArray, measure: Measure, coarse: bool
    ) -> ScoreSummary:
        assignment = self.assignments[repeat_index]
        split_fits = self._get_split_fits(repeat_index)
        if isinstance(measure, MeanLoss) and not self.use_row_std_error:
            accumulators = split_fits.accumulate_losses(lambdas, measure, coarse)
            fold_scores = FoldScores.from_splits(
                [accumulator.mean_loss for accumulator in accumulators],
                [accumulator.total_weight for accumulator in accumulators],
            )
            return fold_scores.summarize_scores()
        if isinstance(measure, JointLoss):
            compute_losses = compute_coarse_joint_losses if coarse else compute_joint_losses
            config = self.solver.standardization.spec.config
            return FoldScores.from_splits(
                *compute_losses(split_fits, *assignment, lambdas, measure, config)
            ).summarize_scores()
        test_responses = assignment.collect_test_responses()
        batch_size = int(
            MAX_HELD_OUT_CELLS / max(sum(response.y.size for response in test_responses), 1)
        )
        etas = (
            self.predict_on_common_scale(repeat_index, lambdas[batch])
            for batch in make_chunk_slices(len(lambdas), batch_size)
        )
        summaries = [
            _score_linear_predictors(test_responses, batch_etas, measure) for batch_etas in etas
        ]
        return ScoreSummary(*np.hstack(summaries))

    def predict_on_common_scale(self, repeat_index: int, lambdas: FloatArray) -> list[FloatArray]:
        """Return the test η of each split on a common scale, so that they can be pooled."""
        if self.solver.standardization.spec.family.has_intercept:
            return self._get_split_fits(repeat_index).predict_test_rows(lambdas)
        return compute_centered_predictors(
            self._get_split_fits(repeat_index), *self.assignments[repeat_index], lambdas
        )

    def predict_held_out(self, lambda_: float, common_scale: bool = False) -> FloatArray:
        lambdas = np.array([lambda_])

        def predict_repeat(repeat_index: int) -> FloatArray:
            assignment = self.assignments[repeat_index]
            fold_ids = assignment.collect_fold_ids()
            output_count = len(self.solver.standardization.y_sd)
            eta_sums = np.zeros((output_count, len(fold_ids)))
            test_counts = np.zeros(len(fold_ids))
            if common_scale:
                etas = self.predict_on_common_scale(repeat_index, lambdas)
            else:
                etas = self._get_split_fits(repeat_index).predict_test_rows(lambdas)
            for test_indices, eta in zip(
                assignment.splits.get_test_indices(fold_ids), etas, strict=True
            ):
                eta_sums[:, test_indices] += eta[0]
                test_counts[test_indices] += 1
            return eta_sums / np.where(test_counts > 0, test_counts, np.nan)

        return np.array(
            [predict_repeat(repeat_index) for repeat_index in range(len(self.assignments))]
        )


@dataclass(frozen=True)
class LeaveOneOutEvaluator:
    """Leave-one-out validation, with the standardization and penalty of the full data."""

    solver: Solver

    def evaluate_measure(self, lambdas: FloatArray, measure: Measure, coarse: bool) -> ScoreSummary:
        if not isinstance(measure, MeanLoss):
            raise RidgeError(
                f'loo() needs a loss for each row alone, and measure="{measure.name}" has a value '
                "only for a set of rows. Use cv()."
            )

        def summarize(chunk: ModelData, eta: FloatArray) -> LossAccumulator:
            return measure.accumulate_losses(chunk.y, chunk.weights, eta)

        penalties = self.solver.standardization.to_penalties(lambdas)
        batch_size = len(lambdas)
        if not measure.family.is_least_squares:  # Each lambda has a separate Hessian.
            batch_size = int(MAX_CACHED_FLOATS / self.solver.decomposition_size**2)
        batches = make_chunk_slices(len(penalties), batch_size)
        accumulators = [
            self.solver.reduce_loo_predictions(penalties[batch], summarize, operator.add)
            for batch in batches
        ]
        return ScoreSummary(
            *np.hstack(
                [[accumulator.mean_loss, accumulator.std_error] for accumulator in accumulators]
            )
        )

    def predict_held_out(self, lambda_: float, common_scale: bool = False) -> FloatArray:
        penalties = self.solver.standardization.to_penalties(np.array([lambda_]))
        return concatenate_rows(
            self.solver.reduce_loo_predictions(penalties, lambda chunk, eta: [eta], operator.add)
        )


def collect_responses(chunked_data: ChunkedData) -> WeightedResponse:
    """Return the response and weight of every row."""
    return _concatenate_responses(
        chunked_data.reduce_chunks(_extract_response, operator.add, UNLIMITED_CHUNK_ROWS)
    )


def _extract_response(chunk: ModelData) -> list[WeightedResponse]:
    return [WeightedResponse(chunk.y, chunk.weights)]


def _concatenate_responses(responses: list[WeightedResponse]) -> WeightedResponse:
    return WeightedResponse(
        concatenate_rows([response.y for response in responses]),
        concatenate_rows([response.weights for response in responses]),
    )


def _score_linear_predictors(
    test_responses: list[WeightedResponse], etas: list[FloatArray], measure: Measure
) -> ScoreSummary:
    """Summarize the measure over rows if it is a mean loss, and otherwise over splits."""
    if isinstance(measure, MeanLoss):
        accumulator = measure.accumulate_losses(
            *_concatenate_responses(test_responses), concatenate_rows(etas)
        )
        return ScoreSummary(accumulator.mean_loss, accumulator.std_error)
    return FoldScores.from_linear_predictors(test_responses, etas, measure).summarize_scores()
