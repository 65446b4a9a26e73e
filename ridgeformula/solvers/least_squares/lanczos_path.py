"""Ridge fits to several training sets at once, by one Lanczos run.

An ``UnpenalizedProjection`` leaves ‖y − Zv‖² + k‖v‖² to be minimized. That is a primal system over
the columns or a dual system over the rows, and the smaller is cheaper to iterate on:

    (ZᵀZ + kI) v = Zᵀy        or        (ZZᵀ + kI) α = y,  with v = Zᵀα

For the primal system, products with Z itself also reach much smaller penalties: see ``GolubKahan``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.info import Method, PathSolution, create_solver_info, log_method
from ridgeformula.solvers.least_squares.lanczos import (
    GolubKahan,
    Lanczos,
    MatvecResult,
    StoppingCriteria,
)
from ridgeformula.solvers.least_squares.projection import (
    UnpenalizedProjection,
    get_normal_equations_rhs,
)
from ridgeformula.solvers.least_squares.training_sets import TrainingSets
from ridgeformula.solvers.moments import Moments

# A residual below this fraction of y is rounding error, and Zᵀ shrinks any component within it.
MIN_DUAL_RESIDUAL = 1e-16
# The objective of a coarse fit may exceed its minimum by this fraction.
COARSE_OBJECTIVE_RTOL = 5e-3
# The curve has already been solved at this multiple of the largest coarse penalty.
REFERENCE_PENALTY_RATIO = 10


@dataclass(frozen=True)
class LanczosPaths:
    """The paths of some training sets. ``dual_sets`` holds them if the system is the dual."""

    method: Method
    projections: list[UnpenalizedProjection]
    lanczos: Lanczos
    dual_sets: TrainingSets | None = None

    @classmethod
    def from_moments(
        cls, moments: list[Moments], projections: list[UnpenalizedProjection], max_steps: float
    ) -> LanczosPaths:
        """Create a run on the Gram matrices, from each set's moments about its center."""
        standardizations = (projection.standardization for projection in projections)
        rhs = _project_set_products(
            projections, np.array([*map(get_normal_equations_rhs, moments, standardizations)])
        )
        matvec = partial(_multiply_projected_gram, moments, projections)
        lanczos = _create_lanczos_run(Lanczos, matvec, projections, rhs, max_steps)
        return cls(Method.GRAM_LANCZOS, projections, lanczos)

    @classmethod
    def from_training_sets(cls, training_sets: TrainingSets, max_steps: float) -> LanczosPaths:
        """Create a matrix-free run, whose auxiliary outputs are predictions of the test rows."""
        projections = training_sets.projections
        y = training_sets.compute_null_residuals() * training_sets.sqrt_weights
        create_run: Callable[..., Lanczos]
        min_row_count = min(
            standardization.row_count for standardization in training_sets.standardizations
        )
        if dispatch.should_use_golub_kahan(
            training_sets.design.x.shape[1], min_row_count, training_sets.config
        ):
            create_run = partial(
                GolubKahan, rmatvec=partial(_multiply_projected_transpose, training_sets)
            )
            lanczos = _create_lanczos_run(
                create_run,
                partial(_multiply_projected_design, training_sets),
                projections,
                y,
                max_steps,
            )
            return cls(Method.GOLUB_KAHAN, projections, lanczos)
        create_run = partial(Lanczos, min_residual=MIN_DUAL_RESIDUAL)
        lanczos = _create_lanczos_run(
            create_run,
            partial(_multiply_projected_kernel, training_sets),
            projections,
            y,
            max_steps,
        )
        return cls(Method.DUAL_LANCZOS, projections, lanczos, training_sets)

    def solve_coordinates(
        self, penalties: FloatArray, coarse: bool = False
    ) -> list[FloatArray | None]:
        """Return each set's coordinates, or None for a set that needs another method.

        ``penalties`` is (sets, penalties).
        """
        set_coordinates = self.lanczos.solve(
            penalties, self._compute_coarse_criteria(penalties) if coarse else None
        )
        step_counts = [
            coordinates.shape[-1] for coordinates in set_coordinates if coordinates is not None
        ]
        log_method(
            self.method, max(step_counts, default=0), len(step_counts) == len(set_coordinates)
        )
        return [
            coordinates if projection.is_accurate else None
            for projection, coordinates in zip(self.projections, set_coordinates, strict=True)
        ]

    def _compute_coarse_criteria(self, penalties: FloatArray) -> StoppingCriteria:
        """Return the stopping criteria for coarse fits.

        The objective exceeds its minimum by the system's own objective gap in the primal, and by
        the squared residual in the dual. That excess must be small relative to the minimum at a
        larger k, which does not vanish where the rows can be interpolated, as the coarse fits' own
        does. That minimum is yᵀy − yᵀZv, and also k yᵀα.
        """
        reference_penalties = REFERENCE_PENALTY_RATIO * penalties.max(axis=1, keepdims=True)
        rhs_dot_solution = np.zeros(self.lanczos.start_norms.shape)
        for i, coordinates in enumerate(self.lanczos.solve(reference_penalties)):
            if coordinates is not None and coordinates.size:
                rhs_dot_solution[i] = self.lanczos.start_norms[i] * coordinates[:, 0, 0]
        if self.dual_sets:
            return StoppingCriteria(
                residual_norm=np.sqrt(
                    COARSE_OBJECTIVE_RTOL * reference_penalties * rhs_dot_solution
                )
            )
        null_rss = np.array([projection.null_rss for projection in self.projections])
        min_objective = np.where(
            rhs_dot_solution > 0, np.maximum(null_rss - rhs_dot_solution, 0), 0
        )
        # A fit that nearly interpolates may also stop. Further steps could only fit noise, so its
        # held-out error may be too low, but not too high.
        max_gap = COARSE_OBJECTIVE_RTOL * min_objective
        return StoppingCriteria(
            objective_gap=max_gap,
            explained_sum_of_squares=np.where(max_gap > 0, null_rss - max_gap, np.inf),
        )

    def solve_single_path(self, penalties: FloatArray) -> PathSolution | None:
        """Return the path of a single training set, or None if it needs another method."""
        coordinates = self.solve_coordinates(penalties[None])[0]
        if coordinates is None:
            return None
        info = create_solver_info(self.method, coordinates.shape[-1])
        return PathSolution(self.expand_coefficients(0, coordinates), info)

    def expand_coefficients(self, set_index: int, coordinates: FloatArray) -> FloatArray:
        """Return the coefficients, as (penalties, responses, 1 + columns)."""
        projection = self.projections[set_index]
        solution = self.lanczos.expand_coordinates(set_index, coordinates)
        if self.dual_sets:
            dual_set = self.dual_sets.select_set(set_index)
            alpha = solution.reshape(1, -1, solution.shape[-1])
            products = dual_set.rmatvec(alpha * dual_set.sqrt_weights)
            solution = projection.project_products(products.reshape(*solution.shape[:2], -1))
        return projection.to_coefficients(solution)


def _create_lanczos_run(
    create_run: Callable[..., Lanczos],
    matvec: Callable[[FloatArray], MatvecResult],
    projections: list[UnpenalizedProjection],
    rhs: FloatArray,
    max_steps: float,
) -> Lanczos:
    rhs[[not projection.is_accurate for projection in projections]] = 0  # These runs take no step.
    rounding_scales = np.array([projection.rounding_scale for projection in projections])
    return create_run(matvec, rhs, rounding_scales, max_steps)


def _compute_set_slopes(
    projections: list[UnpenalizedProjection], scaled_slopes: FloatArray
) -> FloatArray:
    return np.array(
        [projection.to_slopes(v) for projection, v in zip(projections, scaled_slopes, strict=True)]
    )


def _project_set_products(
    projections: list[UnpenalizedProjection], products: FloatArray
) -> FloatArray:
    return np.array(
        [
            projection.project_products(set_products)
            for projection, set_products in zip(projections, products, strict=True)
        ]
    )


def _multiply_projected_gram(
    moments: list[Moments], projections: list[UnpenalizedProjection], v: FloatArray
) -> MatvecResult:
    """Return ZᵀZv."""
    products = [
        projection.project_products(set_moments.multiply_gram(projection.to_slopes(scaled_slopes)))
        for set_moments, projection, scaled_slopes in zip(moments, projections, v, strict=True)
    ]
    return MatvecResult(np.array(products), np.zeros(0))


def _multiply_projected_design(training_sets: TrainingSets, v: FloatArray) -> MatvecResult:
    fitted_values = training_sets.matvec(_compute_set_slopes(training_sets.projections, v))
    test_predictions = training_sets.gather_test_rows(fitted_values)
    fitted_values *= training_sets.sqrt_weights
    return MatvecResult(fitted_values, test_predictions)


def _multiply_projected_transpose(training_sets: TrainingSets, alpha: FloatArray) -> FloatArray:
    return _project_set_products(
        training_sets.projections, training_sets.rmatvec(training_sets.apply_sqrt_weights(alpha))
    )


def _multiply_projected_kernel(training_sets: TrainingSets, alpha: FloatArray) -> MatvecResult:
    """Return ZZᵀα."""
    return _multiply_projected_design(
        training_sets, _multiply_projected_transpose(training_sets, alpha)
    )
