"""Least squares by products with the design alone, for when the Gram matrix is too large."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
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
from ridgeformula.solvers.info import PathSolution
from ridgeformula.solvers.interface import Solver
from ridgeformula.solvers.least_squares.base import LeastSquaresSolver
from ridgeformula.solvers.least_squares.conjugate_gradients import (
    TOO_COLLINEAR_ADVICE,
    TOO_COLLINEAR_CAUSE,
)
from ridgeformula.solvers.least_squares.lanczos_path import LanczosPaths
from ridgeformula.solvers.least_squares.matrix_free_splits import (
    MatrixFreeSplitFits,
    solve_training_sets_cg,
)
from ridgeformula.solvers.least_squares.training_sets import TrainingSets
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.standardization import Standardization

T = TypeVar("T")


@dataclass(frozen=True)
class MatrixFreeSolver(LeastSquaresSolver):
    """Least squares by Lanczos on the rows, which never densifies a sparse design.

    Lanczos gives coefficients and held-out predictions. Results that need the full spectrum come
    from the solver that ``create_direct_solver`` returns, which ``is_reduced`` for wide data. So
    does a penalty at which Lanczos fails, unless conjugate gradients are faster.
    """

    model_data: ModelData
    standardization: Standardization
    create_direct_solver: Callable[[], Solver]
    is_reduced: bool

    @property
    def decomposition_size(self) -> int:
        return min(self.model_data.x.shape) if self.is_reduced else self.model_data.x.shape[1]

    @cached_property
    def direct_solver(self) -> Solver:
        return self.create_direct_solver()

    @property
    def is_sparse(self) -> BoolArray:
        return self.model_data.x.is_sparse

    def is_slow_to_decompose(self, training_standardization: Standardization) -> bool:
        return dispatch.is_design_slow_to_decompose(
            self.model_data.x, self.decomposition_size, training_standardization
        )

    @cached_property
    def max_lanczos_steps(self) -> float:
        return dispatch.get_matrix_free_lanczos_limit(
            self.model_data.x, self.decomposition_size, self.standardization
        )

    @cached_property
    def full_training_set(self) -> TrainingSets:
        return TrainingSets.from_all_rows(self.model_data, self.standardization)

    @cached_property
    def _lanczos_paths(self) -> LanczosPaths:
        return LanczosPaths.from_training_sets(self.full_training_set, self.max_lanczos_steps)

    def solve_lanczos(self, penalties: FloatArray) -> PathSolution | None:
        return self._lanczos_paths.solve_single_path(penalties)

    def solve_cg(self, penalties: FloatArray, coarse: bool) -> PathSolution:
        return solve_training_sets_cg(self.full_training_set, penalties[None], coarse)[0]

    def solve_directly(self, penalties: FloatArray, coarse: bool) -> PathSolution:
        return self.get_fallback_solver().solve_path(penalties)

    def get_fallback_solver(self) -> Solver:
        """Return the direct solver, unless it would densify a sparse design that is too large."""
        if self.is_too_large_to_decompose and self.is_slow_to_decompose(self.standardization):
            raise FitError(TOO_COLLINEAR_CAUSE, TOO_COLLINEAR_ADVICE)
        return self.direct_solver

    def compute_null_score(self, with_unpenalized: bool) -> FloatArray:
        training_set = self.full_training_set
        if not (with_unpenalized and self.standardization.unpenalized_mask.any()):
            return np.asarray(training_set.compute_rhs()[0])
        if not training_set.projections[0].is_accurate:
            return self.direct_solver.compute_null_score(with_unpenalized)
        return np.asarray(
            training_set.rmatvec(training_set.compute_null_residuals() * self.model_data.weights)[0]
        )

    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        training_set = self.full_training_set

        def compute_batch_deviance(batch: slice) -> FloatArray:
            slopes = self.compute_coefficients(penalties[batch])[..., 1:]
            fitted_values = training_set.matvec(slopes.reshape(1, -1, slopes.shape[-1]))
            residuals = fitted_values.reshape(*slopes.shape[:2], -1) - training_set.center_target()
            return np.asarray(residuals**2 @ self.model_data.weights)

        batches = make_chunk_slices(
            len(penalties), self.config.product_batch_cells // sum(self.model_data.x.shape)
        )
        return np.concatenate([compute_batch_deviance(batch) for batch in batches])

    @property
    def _log_weight_sum(self) -> float:
        weights = self.model_data.weights
        return float(np.log(weights[weights > 0]).sum())

    def fit_splits(self, chunked_data: ChunkedData, splits: Splits) -> MatrixFreeSplitFits:
        assert isinstance(chunked_data, InMemoryData)
        standardizations = Standardization.from_splits(
            chunked_data, splits, self.standardization.spec
        )
        return MatrixFreeSplitFits(
            self,
            self.full_training_set.design,
            self.max_lanczos_steps,
            self.get_fallback_solver,
            chunked_data,
            splits,
            standardizations,
        )

    # Results that need the full spectrum

    @property
    def rank(self) -> int:
        return self.direct_solver.rank

    def compute_df(self, penalties: FloatArray) -> FloatArray:
        return self.direct_solver.compute_df(penalties)

    def estimate_dispersion(self, penalty: float, df_resid: float) -> FloatArray:
        return self.direct_solver.estimate_dispersion(penalty, df_resid)

    def compute_covariance(self, penalty: float) -> FactoredCovariance:
        return self.direct_solver.compute_covariance(penalty)

    def compute_spectrum(self, penalty: float | None = None) -> Spectrum:
        return self.direct_solver.compute_spectrum(penalty)

    def reduce_loo_predictions(
        self,
        penalties: FloatArray,
        summarize: Callable[[ModelData, FloatArray], T],
        merge: Callable[[T, T], T],
    ) -> T:
        return self.direct_solver.reduce_loo_predictions(penalties, summarize, merge)
