"""Penalized least squares from the moments of the rows, by the cheapest accurate method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import Splits
from ridgeformula.errors import FitError
from ridgeformula.parallel import make_chunk_slices
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.covariance import FactoredCovariance
from ridgeformula.solvers.info import PathSolution, create_solver_info
from ridgeformula.solvers.least_squares.base import LeastSquaresSolver
from ridgeformula.solvers.least_squares.conjugate_gradients import (
    TOO_COLLINEAR_ADVICE,
    TOO_COLLINEAR_CAUSE,
    solve_cg_paths,
)
from ridgeformula.solvers.least_squares.decompositions import decompose_gram, decompose_rows
from ridgeformula.solvers.least_squares.gram_splits import (
    GramSplitFits,
    UncachedSplitFits,
    compute_fold_moments,
    select_training_rows,
)
from ridgeformula.solvers.least_squares.lanczos_path import LanczosPaths
from ridgeformula.solvers.least_squares.leave_one_out import reduce_least_squares_loo
from ridgeformula.solvers.least_squares.projection import (
    UnpenalizedProjection,
    get_normal_equations_rhs,
)
from ridgeformula.solvers.least_squares.training_sets import TrainingSets
from ridgeformula.solvers.moments import (
    COARSE_CONDITION_FACTOR,
    MAX_CONDITION_NUMBER,
    RSS_CANCELLATION_RTOL,
    Moments,
)
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.split_fits import SplitFits
from ridgeformula.solvers.standardization import ProblemSpec, Standardization, safe_reciprocal

# An eigenvalue of the Gram matrix below this fraction of the largest is rounding error.
DEPENDENT_EIGENVALUE_RTOL = 1e-13
# The search in cv() ignores eigenvalues below this fraction of the largest.
MIN_SEARCHED_EIGENVALUE_RATIO = 1e-10
# A coefficient with a smaller relative component in a null direction is not aliased.
ALIASING_RTOL = 1e-7

T = TypeVar("T")


@dataclass(frozen=True)
class GramSolver(LeastSquaresSolver):
    """Least squares from moments. ``fetch_rows`` supplies the rows where those are inaccurate.

    Each cached property is a function of the fields alone, and no method depends on which are
    cached.
    """

    moments: Moments
    standardization: Standardization
    fetch_rows: Callable[[], ChunkedData]

    @classmethod
    def from_rows(cls, chunked_data: ChunkedData, spec: ProblemSpec) -> GramSolver:
        moments = Moments.from_rows(chunked_data, spec.config)
        return cls(
            moments,
            Standardization.from_moments(moments, spec),
            partial(_return_data, chunked_data),
        )

    @property
    def decomposition_size(self) -> int:
        return len(self.standardization.penalty_scale)

    # Lanczos runs and decompositions

    @cached_property
    def centered_moments(self) -> Moments:
        return (
            self.moments
            if self.standardization.spec.has_intercept
            else self.moments.to_uncentered()
        )

    @cached_property
    def projection(self) -> UnpenalizedProjection:
        unpenalized_products = self.centered_moments.get_cross_product_rows(
            np.flatnonzero(self.standardization.unpenalized_mask)
        )
        return UnpenalizedProjection.from_cross_products(self.standardization, unpenalized_products)

    @cached_property
    def max_lanczos_steps(self) -> float:
        return dispatch.get_gram_lanczos_limit(self.moments, self.standardization)

    @cached_property
    def _gram_lanczos_paths(self) -> LanczosPaths:
        return LanczosPaths.from_moments(
            [self.centered_moments], [self.projection], self.max_lanczos_steps
        )

    @cached_property
    def _golub_kahan_paths(self) -> LanczosPaths | None:
        """A run on the rows, which for a close fit resolves what the Gram matrix rounds away."""
        if not dispatch.should_avoid_qr(self.moments, self.standardization):
            return None
        if not isinstance(chunked_data := self.fetch_rows(), InMemoryData):
            return None
        if not (
            max_steps := dispatch.get_qr_alternative_lanczos_limit(
                chunked_data.model_data.x, self.standardization
            )
        ):
            return None
        training_sets = TrainingSets.from_all_rows(chunked_data.model_data, self.standardization)
        return LanczosPaths.from_training_sets(training_sets, max_steps)

    def is_slow_to_decompose(self, training_standardization: Standardization) -> bool:
        return dispatch.is_gram_slow_to_decompose(self.moments, training_standardization)

    @property
    def is_sparse(self) -> BoolArray:
        return self.moments.is_sparse[: self.decomposition_size]

    @cached_property
    def _gram_spectrum(self) -> Spectrum | None:
        if self.config.force_qr or not self.projection.is_accurate:
            return None
        return decompose_gram(self.centered_moments, self.projection)

    @cached_property
    def _qr_spectrum(self) -> Spectrum:
        return decompose_rows(self.fetch_rows(), self.standardization)

    def _get_accurate_spectrum(self, penalty: float) -> Spectrum:
        """Return the cheaper spectrum that is accurate at ``penalty`` and above."""
        spectrum = self._gram_spectrum
        return (
            spectrum if spectrum and spectrum.min_accurate_penalty <= penalty else self._qr_spectrum
        )

    def compute_full_spectrum(self, penalty: float) -> Spectrum:
        """Return an accurate spectrum. As in R's lm, a penalty of 0 uses QR, if that is cheap."""
        if penalty == 0 and dispatch.is_qr_cheap(self.standardization):
            return self._qr_spectrum
        return self._get_accurate_spectrum(penalty)

    def compute_spectrum(self, penalty: float | None = None) -> Spectrum:
        if penalty is None:
            if not dispatch.is_optional_qr_affordable(self.standardization):
                return self.compute_full_spectrum(np.inf)
            penalty = 0.0
        spectrum = self.compute_full_spectrum(penalty)
        rss_cancellation_mask = (
            spectrum.compute_deviance(np.array([penalty]))
            < RSS_CANCELLATION_RTOL * self.null_deviance
        )
        return self._qr_spectrum if rss_cancellation_mask.any() else spectrum

    # Coefficients and deviance

    def solve_lanczos(self, penalties: FloatArray) -> PathSolution | None:
        return (
            self._gram_lanczos_paths.solve_single_path(penalties)
            if self.max_lanczos_steps
            else None
        )

    def _is_eigendecomposition_usable(self, penalty: float, coarse: bool) -> bool:
        if self.is_slow_to_decompose(self.standardization) or not self._gram_spectrum:
            return False
        return self._gram_spectrum.min_accurate_penalty <= penalty * (
            COARSE_CONDITION_FACTOR if coarse else 1
        )

    def should_try_cg(
        self, training_standardization: Standardization, penalty: float, coarse: bool
    ) -> bool:
        should_avoid_qr = dispatch.should_avoid_qr(self.moments, self.standardization)
        return self.is_slow_to_decompose(training_standardization) or (
            should_avoid_qr and not self._is_eigendecomposition_usable(penalty, coarse)
        )

    def solve_cg(self, penalties: FloatArray, coarse: bool) -> PathSolution:
        multiply_gram, rhs = self.centered_moments.multiply_gram, self._normal_equations_rhs
        return solve_cg_paths(
            multiply_gram, rhs[None], [self.standardization], penalties[None], coarse
        )[0]

    def solve_directly(self, penalties: FloatArray, coarse: bool) -> PathSolution:
        """Use a decomposition, unless Golub-Kahan on the sparse rows can replace a slow QR."""
        if not self._is_eigendecomposition_usable(penalties.min(), coarse):
            if self._golub_kahan_paths and (
                solution := self._golub_kahan_paths.solve_single_path(penalties)
            ):
                return solution
            if self.is_too_large_to_decompose:
                raise FitError(TOO_COLLINEAR_CAUSE, TOO_COLLINEAR_ADVICE)
        spectrum = self.compute_full_spectrum(
            penalties.min() * (COARSE_CONDITION_FACTOR if coarse else 1)
        )
        coefficients = self.standardization.prepend_intercept(
            self.null_intercepts, spectrum.compute_slopes(penalties)
        )
        return PathSolution(coefficients, create_solver_info(spectrum.method))

    @property
    def _normal_equations_rhs(self) -> FloatArray:
        return get_normal_equations_rhs(self.centered_moments, self.standardization)

    def compute_null_score(self, with_unpenalized: bool) -> FloatArray:
        if not (with_unpenalized and self.standardization.unpenalized_mask.any()):
            return self._normal_equations_rhs
        return self._normal_equations_rhs - self.centered_moments.multiply_gram(
            self._compute_null_slopes()
        )

    def _compute_null_slopes(self) -> FloatArray:
        if self.projection.is_accurate:
            return self.projection.null_slopes
        spectrum, unpenalized_mask = self._qr_spectrum, ~self._qr_spectrum.penalized_mask
        return spectrum.projected_rhs[:, unpenalized_mask] @ spectrum.basis[:, unpenalized_mask].T

    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        is_too_large = self.is_too_large_to_decompose
        if self.max_lanczos_steps or is_too_large:
            rss_estimate = self.moments.compute_rss(self.compute_coefficients(penalties))
            if rss_estimate.is_accurate or is_too_large:
                return np.maximum(rss_estimate.rss, 0)
        return self.compute_spectrum(penalties.min()).compute_deviance(penalties)

    @property
    def _log_weight_sum(self) -> float:
        return self.moments.log_weight_sum

    # Results that need the full spectrum

    @property
    def rank(self) -> int:
        spectrum = self.compute_spectrum()
        rounding_thresholds = (
            DEPENDENT_EIGENVALUE_RTOL
            * MAX_CONDITION_NUMBER
            * spectrum.min_accurate_penalty
            * spectrum.penalized_mask
        )
        return int(np.sum(spectrum.eigenvalues > rounding_thresholds))

    @property
    def negligible_penalty(self) -> float:
        """A tenth of the smallest eigenvalue, or of a lower bound or estimate for it."""
        standardization = self.standardization
        penalized_indices = np.flatnonzero(standardization.penalized_mask)
        if not len(penalized_indices):
            return np.inf
        sums_of_squares = self.centered_moments.sums_of_squares[penalized_indices]
        min_diagonal = float(standardization.scaled_gram_diagonal.min())
        if len(penalized_indices) > self.config.max_eigenvalue_search_columns:
            return super().negligible_penalty
        cross_products = self.centered_moments.get_cross_product_rows(penalized_indices)[
            :, penalized_indices
        ]
        eigenvalues = np.linalg.eigvalsh(
            cross_products / np.sqrt(np.outer(sums_of_squares, sums_of_squares))
        )
        return float(
            0.1
            * min_diagonal
            * eigenvalues[eigenvalues > MIN_SEARCHED_EIGENVALUE_RATIO * eigenvalues[-1]][0]
        )

    @property
    def reduced_negligible_penalty(self) -> float:
        # After pivoting, the last column's sum of squares is near the eigenvalues' harmonic mean.
        return 0.01 * float(self.standardization.scaled_gram_diagonal.min(initial=np.inf))

    def compute_df(self, penalties: FloatArray) -> FloatArray:
        return self.compute_full_spectrum(penalties.min()).compute_df(penalties)

    def estimate_dispersion(self, penalty: float, df_resid: float) -> FloatArray:
        """Return the residual covariance of the responses.

        A direction with shrinkage s removes the fraction 1 − s² of its contribution to yᵀWy.
        """
        spectrum, penalties = self.compute_spectrum(penalty), np.array([penalty])
        shrinkage = spectrum.compute_shrinkage(penalties)[0]
        explained_products = (
            spectrum.projected_rhs * (1 - shrinkage**2) * safe_reciprocal(spectrum.eigenvalues)
        ) @ spectrum.projected_rhs.T
        response_indices = self.decomposition_size + np.arange(len(explained_products))
        residual_products: FloatArray = (
            self.centered_moments.get_cross_product_rows(response_indices)[:, response_indices]
            - explained_products
        )
        # This form of the diagonal avoids cancellation.
        np.fill_diagonal(residual_products, spectrum.compute_deviance(penalties)[0])
        return residual_products / df_resid

    def compute_covariance(self, penalty: float) -> FactoredCovariance:
        """Return the covariance along uncorrelated directions: the mean, then the spectrum's."""
        spectrum, standardization = self.compute_full_spectrum(penalty), self.standardization
        penalized_eigenvalues = spectrum.compute_penalized_eigenvalues(np.array([penalty]))[0]
        intercept_direction = np.zeros(1 + self.decomposition_size)
        intercept_direction[0] = (
            1 / np.sqrt(standardization.total_weight) if standardization.spec.has_intercept else 0
        )
        directions = np.vstack(
            [intercept_direction, standardization.prepend_intercept(0.0, spectrum.basis.T)]
        )
        bayes_variances = np.concatenate([[1.0], safe_reciprocal(penalized_eigenvalues)])
        return FactoredCovariance(
            factor=directions[:, None],
            bayes_variances=bayes_variances,
            sampling_variances=np.concatenate([[1.0], spectrum.eigenvalues]) * bayes_variances**2,
            aliased_mask=find_aliased_coefficients(
                spectrum.basis[:, penalized_eigenvalues == 0], standardization
            ),
            output_covariance=np.ones((1, 1)),
            center=standardization.center,
        )

    # Validation

    def reduce_loo_predictions(
        self,
        penalties: FloatArray,
        summarize: Callable[[ModelData, FloatArray], T],
        merge: Callable[[T, T], T],
    ) -> T:
        chunked_data = self.fetch_rows()
        assert isinstance(chunked_data, InMemoryData)
        return reduce_least_squares_loo(
            chunked_data.model_data,
            self.standardization,
            self._get_accurate_spectrum,
            penalties,
            summarize,
            merge,
        )

    def fit_splits(self, chunked_data: ChunkedData, splits: Splits) -> SplitFits:
        spec = self.standardization.spec
        # Each split stores test and training moments, and their partial sums.
        memory_size = 4 * len(splits) * self.moments.memory_size
        if memory_size > self.config.max_cached_floats and isinstance(chunked_data, InMemoryData):
            return UncachedSplitFits(
                chunked_data, splits, self.config, None, partial(GramSolver.from_rows, spec=spec)
            )
        train_moments, test_moments = compute_fold_moments(
            chunked_data, splits, memory_size, self.config
        )
        solvers = [
            GramSolver(
                moments,
                Standardization.from_moments(moments, spec),
                partial(select_training_rows, chunked_data, splits, i),
            )
            for i, moments in enumerate(train_moments)
        ]
        lanczos_runs = []
        if max_steps := min(solver.max_lanczos_steps for solver in solvers):
            for batch in make_chunk_slices(
                len(solvers), self.config.gram_batch_cells // self.moments.memory_size
            ):
                centered_moments = [solver.centered_moments for solver in solvers[batch]]
                projections = [solver.projection for solver in solvers[batch]]
                lanczos_runs.append(
                    (batch, LanczosPaths.from_moments(centered_moments, projections, max_steps))
                )
        return GramSplitFits(
            chunked_data, splits, self.config, test_moments, solvers, lanczos_runs, memory_size
        )


def _return_data(chunked_data: ChunkedData) -> ChunkedData:
    return chunked_data


def find_aliased_coefficients(
    directions: FloatArray, standardization: Standardization
) -> BoolArray:
    """Return the mask of the coefficients with a component in the null ``directions``."""
    scaled_slopes = abs(directions) * standardization.sd[:, None]
    intercept_scale = 1 + abs(standardization.center) @ safe_reciprocal(standardization.sd)
    components = np.vstack(
        [abs(standardization.center @ directions) / intercept_scale, scaled_slopes]
    )
    return np.asarray(
        (components > ALIASING_RTOL * scaled_slopes.max(axis=0, initial=0)).any(axis=1)
    )
