"""The base of the solvers that minimize a penalized likelihood with the Newton optimizer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy import linalg

from ridgeformula.arrays import BoolArray, FloatArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import Splits
from ridgeformula.errors import FitError
from ridgeformula.families.family import Family
from ridgeformula.memory import check_memory
from ridgeformula.parallel import make_chunk_slices
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.covariance import FactoredCovariance
from ridgeformula.solvers.glm.coordinates import (
    OrthogonalCoordinates,
    StandardizedCoordinates,
    WorkingCoordinates,
)
from ridgeformula.solvers.glm.leave_one_out import build_one_step_loo_predictor
from ridgeformula.solvers.glm.null_model import NullModel
from ridgeformula.solvers.glm.sketch_fallback import SketchedSplitFits
from ridgeformula.solvers.glm.splits import NewtonSplitFits
from ridgeformula.solvers.info import PathSolution, create_solver_info
from ridgeformula.solvers.interface import SeparationError
from ridgeformula.solvers.least_squares.gram_solver import GramSolver, find_aliased_coefficients
from ridgeformula.solvers.moments import Moments
from ridgeformula.solvers.newton import factorizations
from ridgeformula.solvers.newton.hessians import (
    HessianBuilder,
    build_low_rank_hessian,
    densify_hessian,
)
from ridgeformula.solvers.newton.loss import Loss
from ridgeformula.solvers.newton.objective import OptimizeResult
from ridgeformula.solvers.newton.optimizer import get_newton_method
from ridgeformula.solvers.newton.path import NewtonPath, format_convergence_advice
from ridgeformula.solvers.newton.sketch import build_sketched_hessian
from ridgeformula.solvers.newton.split_paths import STABILIZING_RIDGE, SplitPaths
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.split_fits import FullDataSplitFits, SplitFits
from ridgeformula.solvers.standardization import ProblemSpec, Standardization

T = TypeVar("T")

# Below this min_pivot_ratio, the columns are too collinear for standardized coordinates.
MIN_STANDARDIZED_PIVOT_RATIO = 1e-10
# A column causes separation if its last step exceeds this fraction of the largest.
DIVERGING_STEP_FRACTION = 0.1
SOLUTION_CACHE_SIZE = 4


class WorkingProblem(NamedTuple):
    """A choice of working coordinates, and the penalized problem in them."""

    coordinates: WorkingCoordinates
    path: NewtonPath


class SplitProblem(NamedTuple):
    """The training sets' loss and standardizations; and for least squares, the test moments."""

    loss: Loss
    standardizations: list[Standardization]
    test_moments: list[Moments] | None = None


class WorkingSolution(NamedTuple):
    problem: WorkingProblem
    optimize_result: OptimizeResult


@dataclass(frozen=True)
class LikelihoodSolver(ABC):
    """A penalized likelihood solver, whose subclasses define the likelihood.

    An instance with ``use_sketch`` is used only to fit splits.
    """

    chunked_data: ChunkedData
    standardization: Standardization
    use_sketch: bool = False
    _solution_cache: dict[bytes, WorkingSolution] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, chunked_data: ChunkedData, spec: ProblemSpec) -> Self:
        return cls(chunked_data, Standardization.from_rows(chunked_data, spec))

    @property
    def family(self) -> Family:
        return self.standardization.spec.family

    @property
    def config(self) -> SolverConfig:
        return self.standardization.spec.config

    @property
    def decomposition_size(self) -> int:
        return len(self.standardization.sd)

    # Problem setup

    @cached_property
    def contrasts(self) -> FloatArray:
        return self.family.build_output_contrasts(len(self.standardization.y_sd))

    @cached_property
    def null_model(self) -> NullModel:
        return self.fit_null_model()

    @cached_property
    def least_squares(self) -> GramSolver:
        return self.create_least_squares()

    @cached_property
    def standardized_coordinates(self) -> StandardizedCoordinates:
        return StandardizedCoordinates.from_standardization(
            self.standardization, self.chunked_data.meta.x.is_sparse
        )

    @cached_property
    def _standardized_problem(self) -> WorkingProblem:
        return self._build_working_problem(self.standardized_coordinates)

    @cached_property
    def _orthogonal_problem(self) -> WorkingProblem:
        return self._build_working_problem(
            OrthogonalCoordinates.from_spectrum(
                self.standardization, self.least_squares.compute_full_spectrum(0.0)
            )
        )

    # The hooks that each likelihood implements

    @abstractmethod
    def fit_null_model(self) -> NullModel:
        """Fit the intercept and offset alone."""

    @abstractmethod
    def create_least_squares(self) -> GramSolver:
        """Return a least squares solver with the same weak and dependent directions."""

    @abstractmethod
    def create_loss(self, coordinates: WorkingCoordinates) -> Loss:
        """Return the loss of all the rows."""

    @abstractmethod
    def create_split_problem(self, chunked_data: ChunkedData, splits: Splits) -> SplitProblem:
        """Return the loss of each split's training rows, in standardized coordinates."""

    @abstractmethod
    def compute_score(self, coefficients: FloatArray) -> FloatArray:
        """Return the gradient of the log likelihood in the centered columns' slopes."""

    @abstractmethod
    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        """See ``Solver``."""

    @abstractmethod
    def compute_loglik(self, penalties: FloatArray) -> FloatArray:
        """See ``Solver``."""

    @abstractmethod
    def estimate_dispersion(self, penalty: float, df_resid: float) -> FloatArray:
        """See ``Solver``."""

    def needs_orthogonal_columns(self, penalty: float) -> bool:
        """Return whether the standardized columns are too nearly dependent at ``penalty``."""
        path = self._standardized_problem.path
        return (
            path.factorize_penalized(path.null_hessian, penalty).min_pivot_ratio
            < MIN_STANDARDIZED_PIVOT_RATIO
        )

    def get_low_rank_hessian(self, coordinates: WorkingCoordinates) -> HessianBuilder | None:
        """Return the function that computes the information, unless that is a Gram matrix."""
        if self.use_sketch:
            return partial(
                build_sketched_hessian,
                penalty_weights=coordinates.penalty_weights,
                fixed_mask=coordinates.fixed_mask,
            )
        is_wide = dispatch.should_use_low_rank_hessian(
            self.chunked_data.meta.x, self.standardization
        )
        return build_low_rank_hessian if is_wide else None

    def get_null_theta(self, coordinates: WorkingCoordinates) -> FloatArray:
        return np.pad(self.null_model.theta, [(0, 0), (0, len(coordinates.penalty_weights) - 1)])

    def _build_working_problem(self, coordinates: WorkingCoordinates) -> WorkingProblem:
        null_model, null_theta = self.null_model, self.get_null_theta(coordinates)
        bounds = self.standardization.spec.bounds
        path = NewtonPath(
            self.create_loss(coordinates),
            coordinates.penalty_weights,
            coordinates.fixed_mask,
            null_theta,
            null_model.scales._replace(
                column_magnitudes=np.tile(coordinates.column_magnitudes, len(null_theta))
            ),
            dispatch.should_use_float32(
                self.standardization,
                len(null_theta),
                null_model.mean_information,
                null_model.scales.is_null_distant,
            ),
            self.config,
            bounds=bounds and self.standardized_coordinates.transform_bounds(bounds),
            max_iterations=dispatch.get_sketch_iteration_limit(self.standardization)
            if self.use_sketch
            else None,
            should_solve_separately=dispatch.should_solve_penalties_separately(
                self.standardization.spec
            ),
        )
        return WorkingProblem(coordinates, path)

    def _select_working_problem(self, penalty: float) -> WorkingProblem:
        """Return the standardized problem, or the orthogonal one if it is ill conditioned."""
        coordinates, path = self._standardized_problem
        if not self.needs_orthogonal_columns(penalty):
            return self._standardized_problem
        # Bounds apply to the original columns, so a stabilizing ridge resolves the collinearity.
        return (
            WorkingProblem(coordinates, self._path_for_splits)
            if path.bounds
            else self._orthogonal_problem
        )

    # Optimization

    def _solve_cached(self, penalties: FloatArray) -> WorkingSolution:
        """Return the fits at ``penalties``, in any order, whether or not they converge."""
        if (solution := self._solution_cache.get(cache_key := penalties.tobytes())) is None:
            self._fit_unpenalized_columns()  # This raises if no penalty has a fit.
            negated_penalties, inverse_indices = np.unique(-penalties, return_inverse=True)
            problem = self._select_working_problem(penalties.min())
            optimize_result = problem.path.solve_penalties(abs(negated_penalties))
            solution = WorkingSolution(problem, optimize_result.select_fits(inverse_indices))
            if len(self._solution_cache) >= SOLUTION_CACHE_SIZE:
                self._solution_cache.clear()
            self._solution_cache[cache_key] = solution
        return solution

    def _solve_converged(self, penalties: FloatArray) -> tuple[WorkingProblem, FloatArray]:
        problem, (thetas, converged, steps, iterations) = self._solve_cached(penalties)
        shape = (len(penalties), *problem.path.null_theta.shape)
        if not converged.all():
            failed_index = int(converged.argmin())
            if penalties[failed_index] > 0 or not self.family.is_convex:
                raise FitError(
                    "At so small a lambda, the fit did not converge.",
                    format_convergence_advice(penalties[failed_index], iterations[failed_index]),
                )
            standardized_steps = (
                self._to_design_coefficients(problem, steps.reshape(shape)[failed_index])[:, 1:]
                * self.standardization.sd
            )
            step_sizes = abs(standardized_steps).max(axis=0)
            raise SeparationError(
                np.flatnonzero(step_sizes > DIVERGING_STEP_FRACTION * step_sizes.max())
            )
        return problem, thetas.reshape(shape)

    def _to_design_coefficients(self, problem: WorkingProblem, thetas: FloatArray) -> FloatArray:
        return problem.coordinates.to_coefficients(self.contrasts @ thetas)

    def _fit_unpenalized_columns(self) -> FloatArray:
        return self._unpenalized_coefficients

    @cached_property
    def _unpenalized_coefficients(self) -> FloatArray:
        """The fit of the unpenalized columns alone. If it exists, every ridge fit does."""
        unpenalized_indices = np.flatnonzero(self.standardization.unpenalized_mask)
        spec = self.standardization.spec
        coefficients = self.null_coefficients.copy()
        if len(unpenalized_indices):
            chunked_data = self.chunked_data.map_chunks(
                partial(_select_data_columns, self.standardization.unpenalized_mask)
            )
            bounds = spec.bounds and spec.bounds.select_columns(
                self.standardization.unpenalized_mask
            )
            spec = replace(
                spec,
                penalty_factors=np.ones(len(unpenalized_indices)),
                pool_ids=None,
                has_derived_columns=False,
            )
            unpenalized_solver = self.from_rows(chunked_data, replace(spec, bounds=bounds))
            try:
                coefficients[:, np.append(0, 1 + unpenalized_indices)] = (
                    unpenalized_solver.compute_coefficients(np.zeros(1))[0]
                )
            except SeparationError as error:
                raise SeparationError(error.column_indices, at_every_lambda=True) from None
        return coefficients

    @property
    def null_coefficients(self) -> FloatArray:
        return np.pad(self.null_intercepts[:, None], [(0, 0), (0, self.decomposition_size)])

    def filter_fittable_penalties(self, penalties: FloatArray) -> FloatArray:
        self._fit_unpenalized_columns()  # This raises if no penalty has a fit.
        # A penalized convex loss always has a minimum, so those fits can be computed lazily.
        unverified_penalties = penalties[penalties == 0] if self.family.is_convex else penalties
        failed_penalties = (
            unverified_penalties[
                ~self._solve_cached(unverified_penalties).optimize_result.converged
            ]
            if len(unverified_penalties)
            else unverified_penalties
        )
        if len(failed_penalties) == len(penalties):
            self._solve_converged(unverified_penalties)  # This raises the specific error.
        return penalties[~np.isin(penalties, failed_penalties)]

    def compute_coefficients(self, penalties: FloatArray, coarse: bool = False) -> FloatArray:
        if not self.standardization.spec.is_fold:
            coefficients = self._to_design_coefficients(*self._solve_converged(penalties))
            if bounds := self.standardization.spec.bounds:
                coefficients[..., 1:] = bounds.project_coefficients(coefficients[..., 1:])
            return coefficients
        problem = self._standardized_problem
        thetas = self._build_split_paths(problem.path.loss, [self.standardization]).solve_penalties(
            penalties, coarse
        )
        return self._to_design_coefficients(
            problem, thetas.reshape(len(penalties), *problem.path.null_theta.shape)
        )

    def solve_path(self, penalties: FloatArray, coarse: bool = False) -> PathSolution:
        problem, optimize_result = self._solve_cached(penalties)
        method = get_newton_method(bool(problem.path.bounds))
        solver_info = create_solver_info(
            method, optimize_result.iterations.max(), bool(optimize_result.converged.all())
        )
        return PathSolution(self.compute_coefficients(penalties, coarse), solver_info)

    def fit_splits(self, chunked_data: ChunkedData, splits: Splits) -> SplitFits:
        split_fits = self._fit_splits(chunked_data, splits)
        is_null_distant = self.null_model.scales.is_null_distant
        should_sketch = dispatch.should_sketch_hessian(
            chunked_data.meta.x, self.standardization, is_null_distant
        )
        if should_sketch and isinstance(chunked_data, InMemoryData):
            return self.fit_splits_with_sketch(chunked_data, splits, fallback=split_fits)
        return split_fits

    def fit_splits_with_sketch(
        self, chunked_data: ChunkedData, splits: Splits, fallback: FullDataSplitFits
    ) -> SketchedSplitFits:
        """Return split fits that use a sketched Hessian, and ``fallback`` where that fails."""
        sketched_fits = replace(self, use_sketch=True)._fit_splits(chunked_data, splits)
        standardization = self.standardization
        mean_eigenvalue = (
            standardization.scaled_gram_diagonal.sum()
            / min(standardization.row_count, self.decomposition_size)
            * self.null_model.mean_information
        )
        return SketchedSplitFits(
            sketched_fits, fallback, mean_eigenvalue / standardization.get_penalty_unit()
        )

    def _fit_splits(self, chunked_data: ChunkedData, splits: Splits) -> NewtonSplitFits:
        loss, standardizations, test_moments = self.create_split_problem(chunked_data, splits)
        split_paths = self._build_split_paths(loss, standardizations)
        return NewtonSplitFits(
            chunked_data,
            splits,
            self.config,
            test_moments,
            split_paths,
            self.standardized_coordinates,
            self.contrasts,
        )

    def _build_split_paths(self, loss: Loss, standardizations: list[Standardization]) -> SplitPaths:
        coordinates, penalty_unit = (
            self.standardized_coordinates,
            self.standardization.get_penalty_unit(),
        )
        return SplitPaths(
            self._path_for_splits,
            loss,
            penalty_weights=np.array(
                [
                    standardization.get_penalty_unit()
                    / penalty_unit
                    * coordinates.get_penalty_weights(standardization)
                    for standardization in standardizations
                ]
            ),
            fixed_mask=np.array([*map(coordinates.get_fixed_mask, standardizations)]),
            weight_fractions=np.array(
                [standardization.total_weight for standardization in standardizations]
            )
            / self.standardization.total_weight,
            row_count=self.standardization.row_count,
            has_few_rows=isinstance(self.chunked_data, InMemoryData)
            and self.standardization.row_count < 2 * self.decomposition_size,
        )

    @cached_property
    def _path_for_splits(self) -> NewtonPath:
        return replace(self._standardized_problem.path, stabilizing_ridge=STABILIZING_RIDGE)

    # The null model and the design

    @property
    def null_intercepts(self) -> FloatArray:
        return np.asarray(self.contrasts @ self.null_model.theta[:, 0])

    @property
    def null_score_norm(self) -> float:
        """The smaller of two estimates, since unpenalized columns can act as an intercept."""
        null_model, scales = self.null_model, self.null_model.scales
        deviances = [self.null_deviance[0], scales.deviance]
        mean_informations = [
            null_model.mean_information,
            scales.information / self.standardization.total_weight,
        ]
        return float(np.min(np.sqrt(deviances) * np.sqrt(mean_informations)))

    @property
    def null_deviance(self) -> FloatArray:
        return np.array([self.null_model.deviance])

    def compute_null_score(self, with_unpenalized: bool) -> FloatArray:
        return self.compute_score(
            self._fit_unpenalized_columns() if with_unpenalized else self.null_coefficients
        )

    @property
    def rank(self) -> int:
        return self.least_squares.rank

    @property
    def min_search_penalty(self) -> float:
        """The lower limit of the coarse search for many columns, regardless of the spectrum."""
        return self.standardization.min_gram_penalty * self.null_model.mean_information

    @property
    def negligible_penalty(self) -> float:
        # Without a reduction, no direction of a wide design is much weaker than one column.
        if dispatch.should_use_low_rank_hessian(self.chunked_data.meta.x, self.standardization):
            return float(
                0.1
                * self.standardization.scaled_gram_diagonal.min()
                * self.null_model.mean_information
            )
        return self.least_squares.negligible_penalty * self.null_model.mean_information

    @property
    def reduced_negligible_penalty(self) -> float:
        return self.least_squares.reduced_negligible_penalty * self.null_model.mean_information

    def compute_spectrum(self, penalty: float | None = None) -> Spectrum:
        return self.least_squares.compute_spectrum(penalty)

    # Inference

    def _iterate_hessians(
        self, penalties: FloatArray, observed: bool
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each fit's dense information matrix and its penalized Hessian.

        Coefficients at a bound are excluded.
        """
        (_, path), thetas = self._solve_converged(penalties)
        loss, coefficient_count = path.loss.exact_hessian_loss, thetas[0].size
        check_memory(
            6 * coefficient_count**2,
            f"The information on {coefficient_count:,} coefficients",
            "Use fewer terms.",
        )
        for batch_slice in make_chunk_slices(
            len(penalties), int(self.config.hessian_batch_cells / 8 / coefficient_count**2)
        ):
            informations = loss.compute_hessians(
                thetas[batch_slice], np.zeros(len(penalties), dtype=int), observed
            )
            for penalty, theta, information in zip(
                penalties[batch_slice], thetas[batch_slice], informations, strict=True
            ):
                free_mask = ~path.bounds.is_at_bound(theta[0]) if path.bounds else slice(None)
                information = densify_hessian(information)[free_mask][:, free_mask]
                yield (
                    information,
                    factorizations.add_to_diagonal(
                        information, path.compute_ridge(penalty)[free_mask]
                    ),
                )

    def compute_df(self, penalties: FloatArray) -> FloatArray:
        intercept_count = self.standardization.spec.has_intercept * self.contrasts.shape[1]
        traces = [
            factorizations.CholeskyFactorization.from_matrix(hessian).solve(information).trace()
            for information, hessian in self._iterate_hessians(penalties, observed=False)
        ]
        return np.asarray(np.subtract(traces, intercept_count))

    def compute_covariance(self, penalty: float) -> FactoredCovariance:
        """Return the covariances V Vᵀ and V diag(s) Vᵀ.

        V and s solve the generalized eigenproblem Vᵀ H V = I and Vᵀ information V = diag(s).
        """
        problem, thetas = self._solve_converged(penalties := np.array([penalty]))
        eigenvalues, eigenvectors = linalg.eigh(
            *next(self._iterate_hessians(penalties, observed=False))
        )
        directions = eigenvectors.T.reshape(-1, *thetas.shape[1:]) * ~problem.coordinates.fixed_mask
        factor = self._to_design_coefficients(problem, directions)
        output_covariance, center = (
            self.contrasts @ self.contrasts.T,
            self.standardization.intercept_center,
        )
        aliased_mask = np.zeros(1 + len(center), dtype=bool)
        covariance = FactoredCovariance(
            factor,
            np.ones(len(eigenvalues)),
            eigenvalues.clip(0),
            aliased_mask,
            output_covariance,
            center,
        )
        if problem is self._standardized_problem:
            return covariance
        # Orthogonal coordinates omit the null space, which has the prior variance if penalized.
        spectrum = self.least_squares.compute_full_spectrum(0.0)
        penalized_eigenvalues = spectrum.compute_penalized_eigenvalues(penalties)[0]
        null_space_basis = spectrum.basis[
            :, (spectrum.eigenvalues == 0) & (penalized_eigenvalues > 0)
        ]
        covariance = (
            covariance.add_bayes_variance(
                self.standardization.prepend_intercept(0.0, null_space_basis.T), 1 / penalty
            )
            if penalty
            else covariance
        )
        return replace(
            covariance,
            aliased_mask=find_aliased_coefficients(
                spectrum.basis[:, penalized_eigenvalues == 0], self.standardization
            ),
        )

    def reduce_loo_predictions(
        self,
        penalties: FloatArray,
        summarize: Callable[[ModelData, FloatArray], T],
        merge: Callable[[T, T], T],
    ) -> T:
        (coordinates, _), thetas = self._solve_converged(penalties)
        hessians = (hessian for _, hessian in self._iterate_hessians(penalties, observed=True))
        predict_loo = build_one_step_loo_predictor(
            self.family, self.contrasts, coordinates, thetas, hessians
        )
        # Each row takes one value for each pair of a coefficient and a contrast.
        chunk_rows = min(
            self.config.class_matrix_chunk_cells // (thetas[0].size * len(thetas[0])), 4096
        )
        return self.chunked_data.reduce_chunks(
            lambda chunk: summarize(chunk, predict_loo(chunk)), merge, chunk_rows
        )


def _select_data_columns(column_mask: BoolArray, model_data: ModelData) -> ModelData:
    return replace(model_data, x=model_data.x.select_columns(column_mask))
