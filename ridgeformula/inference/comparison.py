"""Paired comparison of cross-validation results that share their folds."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ridgeformula.errors import RidgeError
from ridgeformula.metrics.measures import JointLoss, MeanLoss, Measure
from ridgeformula.model.validation import ValidationResult, require_fixed_order
from ridgeformula.selection.evaluators import FoldAssignment, FoldScores, KFoldEvaluator
from ridgeformula.selection.joint_loss import compute_joint_losses

DEVIANCE_MATCH_RTOL = 1e-6  # This far exceeds the rounding error of a link and its inverse.


class PairedDifference(NamedTuple):
    """A model's held-out score, its difference from the best, and the paired standard error."""

    cvm: float
    difference: float
    std_error: float


def compare_validations(validations: dict[str, ValidationResult]) -> dict[str, PairedDifference]:
    """Return each validation's paired difference at its lambda.min, from best to worst."""
    (first_name, first_validation), *other_items = validations.items()
    for name, validation in other_items:
        if mismatch := _describe_mismatch(first_validation, validation):
            raise RidgeError(f"{first_name!r} and {name!r} cannot be compared: {mismatch}")

    ranked_names = sorted(validations, key=lambda name: validations[name].curve.loss.min())
    mean_scores = {
        name: float(validation.curve.cvm[validation.curve.best_index])
        for name, validation in validations.items()
    }
    fold_scores = {
        name: _compute_fold_scores(validation) for name, validation in validations.items()
    }
    best_name = ranked_names[0]
    differences = {best_name: PairedDifference(mean_scores[best_name], 0.0, 0.0)}
    for name in ranked_names[1:]:
        # As for cvsd, each repeat has its own error, since pooling their folds would shrink it.
        std_errors = [
            FoldScores(model_scores.scores - best_scores.scores, model_scores.weights)
            .summarize_scores()
            .std_error[0]
            for model_scores, best_scores in zip(
                fold_scores[name], fold_scores[best_name], strict=True
            )
        ]
        differences[name] = PairedDifference(
            mean_scores[name],
            mean_scores[name] - mean_scores[best_name],
            float(np.mean(std_errors)),
        )
    return differences


def _describe_mismatch(
    first_validation: ValidationResult, second_validation: ValidationResult
) -> str | None:
    """Return why the validations are not comparable, with the remedy, or None if they are."""
    if not first_validation.fitted_model.data_source.get_fitted_index().equals(
        second_validation.fitted_model.data_source.get_fitted_index()
    ):
        return (
            "they were fitted to different rows. Drop the same incomplete rows from both, or "
            'use missing="impute".'
        )
    if not all(
        map(np.array_equal, first_validation.get_responses(), second_validation.get_responses())
    ):
        return "their responses or weights differ."
    if first_validation.measure.name != second_validation.measure.name:
        return (
            f"their measures differ: {first_validation.measure.name} and "
            f"{second_validation.measure.name}."
        )
    if first_validation.measure.name == "deviance" and not _has_same_deviance(
        first_validation, second_validation
    ):
        return "their families define the deviance differently. Pass another measure to cv()."
    if not _has_same_folds(first_validation.assignments or [], second_validation.assignments or []):
        return "their folds differ. Pass the same arguments to cv() for both."
    return None


def _has_same_deviance(
    first_validation: ValidationResult, second_validation: ValidationResult
) -> bool:
    """Return whether both families give the same deviance at one mean, for any links."""
    if first_validation.measure.family is second_validation.measure.family:
        return True
    y, weights = first_validation.get_responses()
    output_responses = first_validation.measure.family.select_output_rows(y)
    mean_response = output_responses @ weights / weights.sum()

    def compute_deviance(measure: Measure) -> float:
        eta = np.broadcast_to(
            measure.family.apply_link(mean_response)[:, None], output_responses.shape
        )
        return float(measure.compute_value(y, weights, eta[None])[0])

    return math.isclose(
        compute_deviance(first_validation.measure),
        compute_deviance(second_validation.measure),
        rel_tol=DEVIANCE_MATCH_RTOL,
    )


def _has_same_folds(
    first_assignments: list[FoldAssignment], second_assignments: list[FoldAssignment]
) -> bool:
    if [len(assignment.splits) for assignment in first_assignments] != [
        len(assignment.splits) for assignment in second_assignments
    ]:
        return False
    for first_assignment, second_assignment in zip(
        require_fixed_order(first_assignments), require_fixed_order(second_assignments), strict=True
    ):
        first_fold_ids, second_fold_ids = (
            first_assignment.collect_fold_ids(),
            second_assignment.collect_fold_ids(),
        )
        test_indices = (
            first_assignment.splits.get_test_indices(first_fold_ids),
            second_assignment.splits.get_test_indices(second_fold_ids),
        )
        train_counts = (
            first_assignment.splits.count_train_occurrences(first_fold_ids),
            second_assignment.splits.count_train_occurrences(second_fold_ids),
        )
        if not (all(map(np.array_equal, *test_indices)) and np.array_equal(*train_counts)):
            return False
    return True


def _compute_fold_scores(validation: ValidationResult) -> list[FoldScores]:
    """Return each repeat's scores at lambda.min, for each fold or, under ``loo``, each row."""
    measure = validation.measure
    solver = validation.fitted_model.solver
    lambdas = validation.curve.lambdas[[validation.curve.best_index]]
    if validation.assignments is None:
        assert isinstance(measure, MeanLoss)
        y, weights = validation.get_responses()
        with np.errstate(all="ignore"):  # A zero-weight row may have arbitrary values.
            return [
                FoldScores(
                    measure.compute_losses(y, validation.predict_held_out(lambdas)[0]), weights
                )
            ]

    def score_repeat(assignment: FoldAssignment) -> FoldScores:
        if isinstance(measure, JointLoss):
            split_fits, config = solver.fit_splits(*assignment), solver.standardization.spec.config
            return FoldScores.from_splits(
                *compute_joint_losses(split_fits, *assignment, lambdas, measure, config)
            )
        etas = KFoldEvaluator(solver, [assignment]).predict_on_common_scale(0, lambdas)
        return FoldScores.from_linear_predictors(assignment.collect_test_responses(), etas, measure)

    return [score_repeat(assignment) for assignment in require_fixed_order(validation.assignments)]
