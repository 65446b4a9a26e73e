"""Cross-validation of a loss with risk sets, which evaluates each split's fit on all rows."""

from __future__ import annotations

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray, ModelData, compute_linear_predictor
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import Splits
from ridgeformula.metrics.measures import JointLoss
from ridgeformula.parallel import make_chunk_slices
from ridgeformula.solvers.chebyshev import ChebyshevInterpolator
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.split_fits import FullDataSplitFits, SplitFits

JOINT_LOSS_MAX_CELLS = 2**22  # This limits lambdas × rows of η in each thread.
LOSS_INTERPOLATION_RTOL = 1e-7
COARSE_SEARCH_BATCH_SIZE = 2  # Small batches limit the fits computed after the loss diverges.
# The loss has diverged at this multiple of its minimum. Fitting noise before a weak signal raises
# it by only a few percent.
LOSS_DIVERGENCE_RATIO = 1.25


def compute_joint_losses(
    split_fits: SplitFits,
    chunked_data: ChunkedData,
    splits: Splits,
    lambdas: FloatArray,
    measure: JointLoss,
    config: SolverConfig,
    coarse: bool = False,
) -> tuple[list[FloatArray], list[float]]:
    """Return each split's loss at decreasing ``lambdas``, and the weight of its test rows.

    Each lambda requires a pass over all rows. The loss is analytic in log λ, so with many rows
    it is evaluated at Chebyshev nodes, and interpolated if the series has converged.
    """
    assert isinstance(split_fits, FullDataSplitFits) and isinstance(chunked_data, InMemoryData)
    model_data = chunked_data.model_data
    assert model_data.fold_ids is not None
    train_counts = splits.count_train_occurrences(model_data.fold_ids)
    test_indices = splits.get_test_indices(model_data.fold_ids)
    make_added_loss = measure.make_split_loss(model_data.y, model_data.weights)
    nodes = (
        _select_interpolation_nodes(lambdas)
        if len(model_data) > config.joint_loss_interpolation_min_rows
        else np.zeros(0)
    )
    negated_lambdas, inverse_indices = np.unique(-np.append(lambdas, nodes), return_inverse=True)
    lambda_indices, node_indices = np.split(inverse_indices, [len(lambdas)])

    def evaluate_split(
        split_index: int, full_data: ModelData, coefficients: FloatArray
    ) -> FloatArray:
        compute_loss = make_added_loss(train_counts[split_index], test_indices[split_index])

        def evaluate_losses(path_indices: IntArray) -> FloatArray:
            batch_slices = make_chunk_slices(
                len(path_indices), JOINT_LOSS_MAX_CELLS // len(full_data)
            )
            batches = (coefficients[path_indices[batch_slice]] for batch_slice in batch_slices)
            etas = (
                compute_linear_predictor(full_data.x, full_data.offset, batch) for batch in batches
            )
            return np.hstack([compute_loss(eta) for eta in etas])

        if len(nodes):
            interpolator, node_losses = (
                ChebyshevInterpolator.from_lambdas(lambdas),
                evaluate_losses(node_indices),
            )
            if (
                abs(interpolator.estimate_errors(node_losses)).max()
                <= LOSS_INTERPOLATION_RTOL * abs(node_losses).min()
            ):
                return interpolator.interpolate(node_losses, lambdas)
        return evaluate_losses(lambda_indices)

    test_weights = [float(model_data.weights[indices].sum()) for indices in test_indices]
    return split_fits.map_over_all_rows(-negated_lambdas, evaluate_split, coarse), test_weights


def compute_coarse_joint_losses(
    split_fits: SplitFits,
    chunked_data: ChunkedData,
    splits: Splits,
    lambdas: FloatArray,
    measure: JointLoss,
    config: SolverConfig,
) -> tuple[list[FloatArray], list[float]]:
    """Compute coarse losses below the grid, padding with the last value after divergence.

    The loss diverges when the fits begin to rank their training rows perfectly. At smaller
    lambdas the coefficients only grow, and convergence becomes slower.
    """
    batch_losses = []
    for batch_slice in make_chunk_slices(len(lambdas), COARSE_SEARCH_BATCH_SIZE):
        losses, weights = compute_joint_losses(
            split_fits, chunked_data, splits, lambdas[batch_slice], measure, config, coarse=True
        )
        batch_losses.append(np.array(losses))
        total_losses = np.nansum(np.hstack(batch_losses).T * weights, axis=1)
        if total_losses[-1] > LOSS_DIVERGENCE_RATIO * total_losses.min():
            break
    skipped_count = len(lambdas) - batch_slice.stop
    return list(np.pad(np.hstack(batch_losses), [(0, 0), (0, skipped_count)], "edge")), weights


def compute_centered_predictors(
    split_fits: SplitFits, chunked_data: ChunkedData, splits: Splits, lambdas: FloatArray
) -> list[FloatArray]:
    """Return each split's test η, minus the η of the full-data mean under the same fit."""
    assert isinstance(split_fits, FullDataSplitFits) and isinstance(chunked_data, InMemoryData)
    assert chunked_data.model_data.fold_ids is not None
    test_indices = splits.get_test_indices(chunked_data.model_data.fold_ids)
    weight_fractions = chunked_data.model_data.weights / chunked_data.model_data.weights.sum()

    def predict_split(
        split_index: int, full_data: ModelData, coefficients: FloatArray
    ) -> FloatArray:
        test_data = full_data.take_rows(test_indices[split_index])
        eta_at_mean = coefficients[..., 1:] @ full_data.x.rmatvec(weight_fractions)
        return (
            compute_linear_predictor(test_data.x, test_data.offset, coefficients)
            - eta_at_mean[..., None]
        )

    return split_fits.map_over_all_rows(lambdas, predict_split)


def _select_interpolation_nodes(lambdas: FloatArray) -> FloatArray:
    """Return the Chebyshev nodes, or an empty array if interpolation would save little."""
    if lambdas[-1] > 0:
        interpolator = ChebyshevInterpolator.from_lambdas(lambdas)
        if (degree := interpolator.estimate_degree(LOSS_INTERPOLATION_RTOL)) < len(lambdas) / 2:
            return interpolator.compute_nodes(degree)
    return np.zeros(0)
