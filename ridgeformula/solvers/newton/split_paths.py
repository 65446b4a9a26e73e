"""The paths of all splits, solved together at Chebyshev nodes and interpolated between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.errors import FitError
from ridgeformula.parallel import limit_blas_threads, make_chunk_slices, parallel_map
from ridgeformula.solvers.chebyshev import ChebyshevInterpolator
from ridgeformula.solvers.newton.loss import Loss
from ridgeformula.solvers.newton.objective import BatchObjective
from ridgeformula.solvers.newton.optimizer import minimize_batch, minimize_coarsely
from ridgeformula.solvers.newton.path import NewtonPath, WarmStarts, format_convergence_advice
from ridgeformula.solvers.newton.preconditioner import BatchPreconditioner

SPLIT_TOLERANCE = 1e-6  # This tolerance in η gives a held-out loss accurate to about 1e-7.
COARSE_SEARCH_TOLERANCE = 3e-2  # This one gives a held-out loss accurate to about 1e-3.
# Interpolation must meet this fraction of the tolerance, because no final step follows it.
INTERPOLATION_TOLERANCE_FRACTION = 0.15
# With this many rows the errors average out, so ERROR_AVERAGING_FACTOR times more is allowed.
ERROR_AVERAGING_MIN_ROWS = 20_000
ERROR_AVERAGING_FACTOR = 4
MIN_PATH_ETA_CHANGE = 1e-2  # The warm starts cannot resolve a smaller change in η along the path.
# Below this fraction of the null deviance, the tolerance stops decreasing.
MIN_DEVIANCE_FRACTION = 1e-3
MAX_WARM_START_PENALTY_RATIO = 10  # A fit is a good warm start for penalties within this ratio.
BOUNDED_PATH_STRIDE = 6  # With bounds, the penalties at this stride are solved first.
# A split whose fit does not exist must still finish. This ridge stops a separated level at about
# η = ±20, and moves other fits by far less than their tolerance.
STABILIZING_RIDGE = 1e-11


class SplitSolveFunction(Protocol):
    """Return θ as (penalties, splits, coefficients), from ``initial_thetas`` or warm starts."""

    def __call__(
        self, requested_penalties: FloatArray, initial_thetas: FloatArray | None = None
    ) -> FloatArray: ...


@dataclass(frozen=True)
class SplitPaths:
    """The problems of all splits, which take their warm starts from ``full_data_path``.

    ``penalty_weights`` and ``fixed_mask`` are (splits, columns), and the former applies at a
    full-data penalty of 1. ``weight_fractions`` are the splits' fractions of the total weight of
    the ``row_count`` rows. If ``has_few_rows``, computing the steps costs more than the passes over
    the rows, so the fits are distributed among the threads.
    """

    full_data_path: NewtonPath
    loss: Loss
    penalty_weights: FloatArray
    fixed_mask: BoolArray
    weight_fractions: FloatArray
    row_count: int
    has_few_rows: bool
    _warm_start_cache: list[WarmStarts] = field(default_factory=list)

    def solve_penalties(self, penalties: FloatArray, coarse: bool) -> FloatArray:
        """Return θ as (penalties, splits, coefficients), for decreasing full-data penalties."""
        solve = self._solve_coarsely if coarse else self._solve_accurately
        segments = (
            segment
            for segment in (penalties[penalties > 0], penalties[penalties == 0])
            if len(segment)
        )
        with limit_blas_threads(not self.full_data_path.has_large_factorizations):
            return np.concatenate([solve(segment) for segment in segments])

    def _solve_coarsely(self, penalties: FloatArray) -> FloatArray:
        """Return coarse fits, at a bounded cost, that show whether a weak direction has signal.

        The first step already fits such a direction. The slow later iterations only fit the
        training rows more exactly, which does not improve the held-out loss. The warm starts depend
        on the held-out rows, and so cannot be used here.
        """
        full_data_path = self.full_data_path

        def solve_batch(batch_slice: slice) -> FloatArray:
            full_data_preconditioner = full_data_path.build_null_preconditioner(
                penalties[batch_slice]
            )
            return minimize_coarsely(
                *self._build_batch(penalties[batch_slice], full_data_preconditioner),
                COARSE_SEARCH_TOLERANCE,
                full_data_path.use_float32,
            )

        return self._solve_in_batches(solve_batch, penalties)

    def _solve_accurately(self, penalties: FloatArray) -> FloatArray:
        warm_starts = self._compute_warm_starts(penalties)
        # The smaller the deviance, the larger the relative error in the held-out loss that an error
        # in η causes.
        deviance_fraction = np.fmax(
            self.full_data_path.compute_deviance_fraction(warm_starts.thetas[-1]),
            MIN_DEVIANCE_FRACTION,
        )
        tolerance = SPLIT_TOLERANCE * np.sqrt(min(deviance_fraction, 1.0))

        def solve_splits(
            requested_penalties: FloatArray, initial_thetas: FloatArray | None = None
        ) -> FloatArray:
            if initial_thetas is not None:
                return self._minimize_splits(
                    requested_penalties, initial_thetas, warm_starts, tolerance, use_float32=False
                )
            start_thetas = np.repeat(
                warm_starts.interpolate_thetas(requested_penalties)[:, None],
                len(self.fixed_mask),
                axis=1,
            )
            return self._minimize_splits(
                requested_penalties,
                start_thetas,
                warm_starts,
                tolerance,
                self.full_data_path.use_float32,
            )

        if self.full_data_path.should_solve_separately:
            return solve_splits(penalties)
        # A path is not differentiable where a coefficient reaches a bound, which rules out
        # Chebyshev interpolation.
        if self.full_data_path.bounds or len(penalties) == 1:
            return _solve_coarse_to_fine(solve_splits, penalties)
        return self._interpolate_path(
            solve_splits, penalties, warm_starts, INTERPOLATION_TOLERANCE_FRACTION * tolerance
        )

    def _compute_warm_starts(self, penalties: FloatArray) -> WarmStarts:
        """Compute warm starts, continuing from the previous segment if the grid was extended."""
        previous_starts = next(
            (
                cached_starts
                for cached_starts in self._warm_start_cache
                if penalties[0]
                < cached_starts.penalties[-1]
                < MAX_WARM_START_PENALTY_RATIO * penalties[0]
            ),
            None,
        )
        self._warm_start_cache[:] = [
            warm_starts := self.full_data_path.compute_warm_starts(
                penalties, len(self.fixed_mask), previous_starts
            )
        ]
        return warm_starts

    def _interpolate_path(
        self,
        solve_splits: SplitSolveFunction,
        penalties: FloatArray,
        warm_starts: WarmStarts,
        max_error: float,
    ) -> FloatArray:
        """Interpolate between Chebyshev nodes, doubling the degree until ``max_error`` is met."""
        full_data_path = self.full_data_path
        # A distant null model's information bounds neither the eigenvalues nor the loss.
        is_null_distant = full_data_path.scales.is_null_distant
        interpolator = ChebyshevInterpolator.from_lambdas(
            penalties, None if is_null_distant else full_data_path.eigenvalue_bound
        )
        eta_change = 1.0
        if not is_null_distant:
            eta_change = max(
                full_data_path.measure_eta_change(warm_starts.thetas - warm_starts.thetas[0]),
                MIN_PATH_ETA_CHANGE,
            )
        if (degree := interpolator.estimate_degree(2 * max_error / eta_change)) >= len(
            penalties
        ) - 1:
            return solve_splits(penalties)
        node_thetas = solve_splits(interpolator.compute_nodes(degree))
        allowed_error = max_error * (
            ERROR_AVERAGING_FACTOR if self.row_count >= ERROR_AVERAGING_MIN_ROWS else 1
        )

        def is_accurate(node_thetas: FloatArray) -> bool:
            if not is_null_distant:
                return (
                    full_data_path.measure_eta_change(interpolator.estimate_errors(node_thetas))
                    <= allowed_error
                )
            midpoints = interpolator.compute_nodes(2 * (len(node_thetas) - 1))[1::2]
            thetas = interpolator.interpolate(node_thetas, midpoints)
            return (
                self._measure_loss_error(midpoints, thetas, warm_starts)
                <= max_error / INTERPOLATION_TOLERANCE_FRACTION
            )

        while not is_accurate(node_thetas):
            degree *= 2
            if degree > len(penalties) / 2:
                return solve_splits(penalties, interpolator.interpolate(node_thetas, penalties))
            new_nodes = interpolator.compute_nodes(degree)[1::2]
            new_thetas = solve_splits(new_nodes, interpolator.interpolate(node_thetas, new_nodes))
            node_thetas = np.insert(node_thetas, np.arange(1, len(node_thetas)), new_thetas, axis=0)
        return interpolator.interpolate(node_thetas, penalties)

    @np.errstate(all="ignore")
    def _measure_loss_error(
        self, penalties: FloatArray, thetas: FloatArray, warm_starts: WarmStarts
    ) -> float:
        """Return the largest Newton decrement at ``thetas``, relative to the fit's own deviance.

        Its square root is returned, which is in the units of the tolerance. It is NaN if some loss
        is not finite.
        """

        def measure_batch(batch_slice: slice) -> FloatArray:
            objective, preconditioner = self._build_batch(
                penalties[batch_slice],
                self.full_data_path.build_preconditioner(warm_starts, penalties[batch_slice]),
            )
            evaluation = objective.evaluate(
                thetas[batch_slice].reshape(len(objective.split_indices), -1), True
            )
            steps = preconditioner.solve(evaluation.negative_gradients)
            deviance, _ = objective.scales.compute_fit_scales(evaluation.loss_values)
            return np.asarray(abs(np.sum(steps * evaluation.negative_gradients, axis=1)) / deviance)

        batch_slices = make_chunk_slices(
            len(penalties),
            int(self.full_data_path.config.newton_batch_coefficients / thetas[0].size),
        )
        return float(np.sqrt(np.concatenate([*map(measure_batch, batch_slices)]).max()))

    def _minimize_splits(
        self,
        penalties: FloatArray,
        initial_thetas: FloatArray,
        warm_starts: WarmStarts,
        tolerance: float,
        use_float32: bool,
    ) -> FloatArray:
        full_data_path = self.full_data_path

        def solve_batch(batch_slice: slice) -> FloatArray:
            objective, preconditioner = self._build_batch(
                penalties[batch_slice],
                full_data_path.build_preconditioner(warm_starts, penalties[batch_slice]),
            )
            flat_thetas = initial_thetas[batch_slice].reshape(len(objective.split_indices), -1)
            batch_result = minimize_batch(
                objective,
                flat_thetas,
                preconditioner,
                tolerance,
                use_float32=use_float32,
                max_iterations=full_data_path.max_iterations,
            )
            if not batch_result.converged.all():
                failed_index = int(batch_result.converged.argmin())
                penalty = penalties[batch_slice][failed_index // len(self.fixed_mask)]
                raise FitError(
                    "At the smallest lambdas, the fit did not converge.",
                    format_convergence_advice(penalty, batch_result.iterations[failed_index]),
                )
            return batch_result.thetas

        return self._solve_in_batches(solve_batch, penalties)

    def _solve_in_batches(
        self, solve: Callable[[slice], FloatArray], penalties: FloatArray
    ) -> FloatArray:
        """Call ``solve`` on batches of penalties; return θ as (penalties, splits, coefficients)."""
        coefficient_count, config = self.full_data_path.null_theta.size, self.full_data_path.config
        cells_per_penalty = len(self.fixed_mask) * coefficient_count
        if self.has_few_rows:
            batch_slices = make_chunk_slices(
                len(penalties), max(config.newton_small_batch_coefficients // cells_per_penalty, 2)
            )
        else:
            # Each fit may then store its own restricted factorization.
            if self.full_data_path.bounds:
                cells_per_penalty *= 1 + min(coefficient_count, config.max_dense_hessian_size) // 20
            batch_slices = make_chunk_slices(
                len(penalties), int(config.newton_batch_coefficients / cells_per_penalty)
            )
        batch_thetas = parallel_map(
            solve, batch_slices, threaded=self.has_few_rows, show_progress=True
        )
        return np.concatenate(batch_thetas).reshape(
            len(penalties), len(self.fixed_mask), coefficient_count
        )

    def _build_batch(
        self, penalties: FloatArray, full_data_preconditioner: BatchPreconditioner
    ) -> tuple[BatchObjective, BatchPreconditioner]:
        """Return every split's objective at each penalty, and the rescaled preconditioner."""
        objective = self.full_data_path.build_objective(
            self.loss, penalties[:, None, None] * self.penalty_weights, self.fixed_mask
        )
        factorization_index = np.repeat(
            full_data_preconditioner.factorization_index, len(self.fixed_mask)
        )
        return objective, BatchPreconditioner(
            full_data_preconditioner.factorizations,
            factorization_index,
            self.weight_fractions[objective.split_indices, None],
        )


def _solve_coarse_to_fine(solve_splits: SplitSolveFunction, penalties: FloatArray) -> FloatArray:
    """Solve a subset of ``penalties``, then start the others from a linear interpolation.

    The interpolated starting points predict the active sets.
    """
    if len(penalties) <= 2 * BOUNDED_PATH_STRIDE:
        return solve_splits(penalties)
    indices = np.arange(len(penalties))
    is_coarse = (indices % BOUNDED_PATH_STRIDE == 0) | (indices == indices[-1])
    coarse_thetas = solve_splits(penalties[is_coarse])
    interpolation_weights = [
        np.interp(indices, indices[is_coarse], unit_vector)
        for unit_vector in np.eye(len(coarse_thetas))
    ]
    thetas = np.tensordot(np.transpose(interpolation_weights), coarse_thetas, 1)
    thetas[~is_coarse] = solve_splits(penalties[~is_coarse], thetas[~is_coarse])
    return thetas
