"""Newton's method along a path of penalties.

A few penalties are solved to a coarse tolerance, from the null model. These warm starts give every
other fit its initial θ and its preconditioner.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.parallel import THREADED_BLAS_MIN_ORDER, limit_blas_threads, parallel_map
from ridgeformula.solvers.bounds import Bounds
from ridgeformula.solvers.chebyshev import ChebyshevInterpolator
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.newton.factorizations import HessianFactorization, factorize_hessian
from ridgeformula.solvers.newton.hessians import Hessian
from ridgeformula.solvers.newton.loss import Loss
from ridgeformula.solvers.newton.objective import BatchObjective, ConvergenceScales, OptimizeResult
from ridgeformula.solvers.newton.optimizer import detect_separation, minimize_batch
from ridgeformula.solvers.newton.preconditioner import BatchPreconditioner
from ridgeformula.solvers.standardization import safe_reciprocal

# Tolerances in η, relative to its spread. The final step gains another digit or two.
NEWTON_TOLERANCE = 1e-10
WARM_START_TOLERANCE = 3e-3

# Under separation the penalty is the only remaining curvature, so the stabilizing ridge of an
# unpenalized coefficient is limited to this fraction of it.
MAX_STABILIZING_RIDGE_RATIO = 1e-8
POWER_ITERATIONS = 5  # These estimate the largest eigenvalue well within EIGENVALUE_BOUND_FACTOR.
EIGENVALUE_BOUND_FACTOR = 2
# Penalties within this distance in log k share a factorization. The distance doubles if
# factorizations are expensive.
SHARED_FACTORIZATION_LOG_WIDTH = 0.4
# A larger change in η, relative to its spread, triggers a recomputation of the Hessian.
HESSIAN_REFRESH_STEP = 0.2


def format_convergence_advice(penalty: float, iteration_count: int) -> str:
    """Return the ``advice`` of the ``FitError`` for a fit that did not converge at ``penalty``."""
    return (
        f"It stopped after {iteration_count} iterations at lambda = {penalty:.3g} in the textbook "
        "convention. That happens when the rows can be fitted almost exactly, or the link cannot "
        "keep the mean in the family's range. Use a larger lambda, or the usual link."
    )


@dataclass(frozen=True)
class WarmStarts:
    """Coarse fits at decreasing ``penalties``, with their Hessians.

    The penalties are the nodes of ``interpolator`` or, if that is None, the requested ones. If new
    Hessians are too expensive, ``factorizations`` holds those that preconditioned these fits.
    """

    penalties: FloatArray
    thetas: FloatArray
    hessians: list[Hessian]
    interpolator: ChebyshevInterpolator | None
    factorizations: list[HessianFactorization] | None = None

    def interpolate_thetas(self, penalties: FloatArray) -> FloatArray:
        if self.interpolator:
            return self.interpolator.interpolate(self.thetas, penalties)
        return self.thetas[_find_nearest_penalties(self.penalties, penalties)]


@dataclass(frozen=True)
class NewtonPath:
    """The full-data loss with the penalty k Σ penalty_weights_j θ_j², in working coordinates.

    ``null_theta`` is (contrasts, columns). ``use_float32`` is set if single precision is safe for
    this loss and repays a second copy of the rows. An unpenalized coefficient gets a ridge of
    ``stabilizing_ridge`` times the information. ``max_iterations`` limits the warm starts and the
    fits to splits. With ``should_solve_separately``, every penalty has its own warm start from the
    null model, so that its local minimum does not depend on the other penalties.
    """

    loss: Loss
    penalty_weights: FloatArray
    fixed_mask: BoolArray
    null_theta: FloatArray
    scales: ConvergenceScales
    use_float32: bool
    config: SolverConfig
    bounds: Bounds | None = None
    stabilizing_ridge: float = 0.0
    max_iterations: int | None = None
    should_solve_separately: bool = False

    @cached_property
    def null_hessian(self) -> Hessian:
        split_indices = np.zeros(1, dtype=int)
        return self.loss.compute_hessians(
            self.null_theta[None], split_indices, observed=False, allow_block_diagonal=True
        )[0]

    @property
    def has_large_factorizations(self) -> bool:
        return self.null_theta.size >= THREADED_BLAS_MIN_ORDER and isinstance(
            self.null_hessian, np.ndarray
        )

    @cached_property
    def eigenvalue_bound(self) -> float:
        """An upper bound, by power iteration, on the penalty-scaled null Hessian's eigenvalues."""
        scale = np.tile(
            safe_reciprocal(np.sqrt(self.penalty_weights)) * ~self.fixed_mask, len(self.null_theta)
        )[:, None]
        vector, eigenvalue = np.random.default_rng(0).normal(size=scale.shape), 0.0
        for _ in range(POWER_ITERATIONS):
            vector = scale * (self.null_hessian @ (scale * vector))
            vector /= (eigenvalue := float(np.linalg.norm(vector))) or 1
        return EIGENVALUE_BOUND_FACTOR * eigenvalue

    def solve_penalties(self, penalties: FloatArray) -> OptimizeResult:
        """Return the fits at distinct, decreasing ``penalties``, of which the last may be 0."""
        with limit_blas_threads(not self.has_large_factorizations):
            batch_results = (
                [self._solve_penalized(penalties[penalties > 0])] if penalties[0] > 0 else []
            )
            if penalties[-1] == 0:
                batch_results.append(self._solve_unpenalized())
        return OptimizeResult(*map(np.concatenate, zip(*batch_results, strict=True)))

    def _solve_penalized(self, penalties: FloatArray) -> OptimizeResult:
        warm_starts = self.compute_warm_starts(penalties, split_count=1)
        preconditioner = self.build_preconditioner(warm_starts, penalties)
        return minimize_batch(
            self._build_full_data_objective(penalties),
            warm_starts.interpolate_thetas(penalties),
            preconditioner,
            NEWTON_TOLERANCE,
            use_float32=self.use_float32,
        )

    def _solve_unpenalized(self) -> OptimizeResult:
        objective, initial_theta = (
            self._build_full_data_objective(np.zeros(1)),
            self.null_theta.reshape(1, -1),
        )
        (null_factorization,) = objective.factorize_hessians(initial_theta)
        pivots = null_factorization.pivots
        # A decrease to the scale of the constant model is not separation.
        if self.scales.is_null_distant:
            pivots = pivots * min(self.scales.information / pivots.max(), 1)
        preconditioner = self.build_null_preconditioner(np.zeros(1))
        optimize_result = minimize_batch(
            objective,
            initial_theta,
            preconditioner,
            NEWTON_TOLERANCE,
            cold_start=True,
            null_pivots=pivots,
        )
        if optimize_result.converged[0] and detect_separation(
            objective.factorize_hessians(optimize_result.thetas)[0], pivots
        ):
            optimize_result.converged[0] = False
        return optimize_result

    def compute_warm_starts(
        self,
        requested_penalties: FloatArray,
        split_count: int,
        previous_starts: WarmStarts | None = None,
    ) -> WarmStarts:
        """Compute warm starts for decreasing penalties, which are all positive or all 0.

        They start from the last fit of ``previous_starts``, or else from the null model.
        """
        penalties, interpolator = requested_penalties, None
        if requested_penalties[0] > requested_penalties[-1] and not self.should_solve_separately:
            path_interpolator = ChebyshevInterpolator.from_lambdas(requested_penalties)
            node_spacing = 1 if self._is_factorization_cheap else 2  # The node spacing is in log k.
            if (degree := int(np.ceil(path_interpolator.interval_width / node_spacing))) < len(
                requested_penalties
            ) - 1:
                penalties, interpolator = path_interpolator.compute_nodes(degree), path_interpolator
        if previous_starts and previous_starts.hessians and not self.should_solve_separately:
            initial_theta, hessian = previous_starts.thetas[-1], previous_starts.hessians[-1]
        else:
            initial_theta, hessian = self.null_theta.ravel(), self.null_hessian
        preconditioner = BatchPreconditioner.from_factorizations(
            self._factorize_hessians([hessian] * len(penalties), penalties)
        )
        initial_thetas = np.tile(initial_theta, (len(penalties), 1))
        use_float32 = self.use_float32 and preconditioner.is_well_conditioned
        thetas = minimize_batch(
            self._build_full_data_objective(penalties),
            initial_thetas,
            preconditioner,
            WARM_START_TOLERANCE,
            cold_start=True,
            use_float32=use_float32,
            max_iterations=self.max_iterations,
        ).thetas
        # Recomputing a large Hessian is repaid only if it saves iterations for several splits.
        is_expensive = not self._is_factorization_cheap and isinstance(
            self.null_hessian, np.ndarray
        )
        if split_count == 1 and is_expensive and not self.scales.is_null_distant:
            return WarmStarts(penalties, thetas, [], interpolator, preconditioner.factorizations)
        return WarmStarts(
            penalties,
            thetas,
            self._compute_path_hessians(thetas, initial_theta, hessian, use_float32),
            interpolator,
        )

    def _compute_path_hessians(
        self,
        thetas: FloatArray,
        initial_theta: FloatArray,
        initial_hessian: Hessian,
        use_float32: bool,
    ) -> list[Hessian]:
        """Return a Hessian for each θ along the path, reusing the previous one if θ is close."""
        hessian_thetas, hessian_indices = [initial_theta], []
        for theta in thetas:
            theta_change = theta - hessian_thetas[-1]
            max_level_change = (
                abs(theta_change * self.scales.column_magnitudes).max() / self.scales.eta_spread
            )
            if (
                self.scales.is_null_distant
                or max(self.measure_eta_change(theta_change), max_level_change)
                > HESSIAN_REFRESH_STEP
            ):
                hessian_thetas.append(theta)
            hessian_indices.append(len(hessian_thetas) - 1)
        hessians = [initial_hessian]
        if len(hessian_thetas) > 1:
            loss = self.loss.float32_loss if use_float32 else self.loss
            shaped_thetas = np.reshape(hessian_thetas[1:], (-1, *self.null_theta.shape))
            hessians += loss.compute_hessians(
                shaped_thetas,
                np.zeros(len(shaped_thetas), int),
                observed=True,
                allow_block_diagonal=True,
            )
        return [hessians[index] for index in hessian_indices]

    def compute_deviance_fraction(self, theta: FloatArray) -> float:
        """Return the full-data deviance at ``theta``, as a fraction of the null deviance."""
        evaluation = self.loss.evaluate(
            theta.reshape(1, *self.null_theta.shape), np.zeros(1, int), True
        )
        return float(2 * evaluation.loss_values[0] / (self.scales.deviance or 1))

    def measure_eta_change(self, theta_changes: FloatArray) -> float:
        """Return the largest change in η that ``theta_changes`` cause, relative to its spread."""
        theta_changes = theta_changes.reshape(-1, self.null_theta.size)
        squared_norms = np.einsum("ij,ji->i", theta_changes, self.null_hessian @ theta_changes.T)
        return float(np.sqrt(max(squared_norms.max(), 0) / (self.scales.deviance or 1)))

    @property
    def _is_factorization_cheap(self) -> bool:
        return self.null_theta.size <= self.config.cheap_factorization_size

    def build_preconditioner(
        self, warm_starts: WarmStarts, penalties: FloatArray
    ) -> BatchPreconditioner:
        """Return a preconditioner for decreasing ``penalties``, from the nearest warm starts."""
        if warm_starts.factorizations:
            return BatchPreconditioner.from_factorizations(
                warm_starts.factorizations,
                _find_nearest_penalties(warm_starts.penalties, penalties),
            )
        bin_ids = (_compute_log_penalties(penalties[0]) - _compute_log_penalties(penalties)) // (
            SHARED_FACTORIZATION_LOG_WIDTH
            if self._is_factorization_cheap
            else 2 * SHARED_FACTORIZATION_LOG_WIDTH
        )
        _, first_indices, factorization_index, bin_counts = np.unique(
            bin_ids, return_index=True, return_inverse=True, return_counts=True
        )
        bin_centers = np.sqrt(penalties[first_indices]) * np.sqrt(
            penalties[first_indices + bin_counts - 1]
        )
        hessians = [
            warm_starts.hessians[i]
            for i in _find_nearest_penalties(warm_starts.penalties, bin_centers)
        ]
        return BatchPreconditioner.from_factorizations(
            self._factorize_hessians(hessians, bin_centers), factorization_index
        )

    def build_null_preconditioner(self, penalties: FloatArray) -> BatchPreconditioner:
        return BatchPreconditioner.from_factorizations(
            self._factorize_hessians([self.null_hessian] * len(penalties), penalties)
        )

    def _factorize_hessians(
        self, hessians: list[Hessian], penalties: FloatArray
    ) -> list[HessianFactorization]:
        hessian_penalty_pairs = list(zip(hessians, penalties, strict=True))
        return parallel_map(
            lambda pair: self.factorize_penalized(*pair),
            hessian_penalty_pairs,
            threaded=not self._is_factorization_cheap,
        )

    def factorize_penalized(self, hessian: Hessian, penalty: float) -> HessianFactorization:
        return factorize_hessian(hessian, self.compute_ridge(penalty))

    def compute_ridge(self, penalty: float) -> FloatArray:
        """Return the vector that ``penalty`` adds to the diagonal of the Hessian."""
        return self._build_full_data_objective(np.array([penalty])).added_diagonals.ravel()

    def _build_full_data_objective(self, penalties: FloatArray) -> BatchObjective:
        return self.build_objective(
            self.loss, penalties[:, None, None] * self.penalty_weights, self.fixed_mask[None]
        )

    def build_objective(
        self, loss: Loss, ridges: FloatArray, fixed_mask: BoolArray
    ) -> BatchObjective:
        """Return the batch for ``ridges`` (penalties, splits, columns) and per-split masks."""
        (penalty_count, split_count, column_count), contrast_count = (
            ridges.shape,
            len(self.null_theta),
        )
        max_ridges = ridges.max(axis=-1, keepdims=True)
        stabilizing_limits = np.where(
            max_ridges > 0, MAX_STABILIZING_RIDGE_RATIO * max_ridges, np.inf
        )
        stabilizing_ridges = np.minimum(
            self.stabilizing_ridge * self.scales.information, stabilizing_limits
        )
        ridges = np.where(ridges > 0, ridges, stabilizing_ridges)
        return BatchObjective(
            loss,
            split_indices=np.tile(np.arange(split_count), penalty_count),
            ridges=np.tile(ridges.reshape(-1, column_count), contrast_count),
            fixed_mask=np.tile(fixed_mask, (penalty_count, contrast_count)),
            null_theta=self.null_theta,
            scales=self.scales,
            config=self.config,
            bounds=self.bounds,
        )


def _find_nearest_penalties(reference_penalties: FloatArray, penalties: FloatArray) -> IntArray:
    """Return the index of the nearest reference penalty to each penalty, on the log scale."""
    return np.asarray(
        abs(
            _compute_log_penalties(penalties)[:, None] - _compute_log_penalties(reference_penalties)
        ).argmin(axis=1)
    )


def _compute_log_penalties(penalties: FloatArray) -> FloatArray:
    return np.asarray(np.log(np.maximum(penalties, np.finfo(float).tiny)))
