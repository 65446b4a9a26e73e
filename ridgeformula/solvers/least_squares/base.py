"""The logic that ``GramSolver`` and ``MatrixFreeSolver`` share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.errors import FitError
from ridgeformula.solvers import dispatch
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.info import PathSolution
from ridgeformula.solvers.least_squares.projection import compute_null_rss, get_response_center
from ridgeformula.solvers.standardization import Standardization

T = TypeVar("T")


class LeastSquaresSolver(ABC):
    """The methods of a ``Solver`` that are the same from the rows as from their moments."""

    standardization: Standardization

    @property
    @abstractmethod
    def decomposition_size(self) -> int: ...

    @property
    @abstractmethod
    def _log_weight_sum(self) -> float:
        """The sum of the logarithms of the positive weights."""

    @property
    @abstractmethod
    def is_sparse(self) -> BoolArray:
        """The mask of the columns that are stored as sparse."""

    @abstractmethod
    def is_slow_to_decompose(self, training_standardization: Standardization) -> bool:
        """Return whether decomposing this training set, which may be a fold's, is slow."""

    @abstractmethod
    def solve_lanczos(self, penalties: FloatArray) -> PathSolution | None: ...

    @abstractmethod
    def solve_cg(self, penalties: FloatArray, coarse: bool) -> PathSolution: ...

    @abstractmethod
    def solve_directly(self, penalties: FloatArray, coarse: bool) -> PathSolution: ...

    @abstractmethod
    def compute_deviance(self, penalties: FloatArray) -> FloatArray: ...

    @property
    def config(self) -> SolverConfig:
        return self.standardization.spec.config

    @property
    def is_too_large_to_decompose(self) -> bool:
        return dispatch.is_too_large_to_decompose(self.decomposition_size, self.config)

    def should_prefer_cg(self, training_standardization: Standardization, penalty: float) -> bool:
        return self.is_slow_to_decompose(
            training_standardization
        ) and dispatch.is_cg_faster_than_lanczos(self.standardization, self.is_sparse, penalty)

    def should_try_cg(
        self, training_standardization: Standardization, penalty: float, coarse: bool
    ) -> bool:
        return self.is_slow_to_decompose(training_standardization)

    def solve_with_fallbacks(
        self,
        training_standardization: Standardization,
        penalty: float,
        coarse: bool,
        solve_lanczos: Callable[[], T | None],
        solve_cg: Callable[[], T],
        solve_directly: Callable[[], T],
    ) -> T:
        """Return the result of the first method that is accurate at the smallest ``penalty``.

        ``solve_lanczos`` fails by returning None, and ``solve_cg`` by raising ``FitError``.
        """
        if (
            not self.should_prefer_cg(training_standardization, penalty)
            and (lanczos_result := solve_lanczos()) is not None
        ):
            return lanczos_result
        if self.should_try_cg(training_standardization, penalty, coarse):
            try:
                return solve_cg()
            except FitError:
                # The coarse search is not worth a slow decomposition.
                if coarse and self.is_slow_to_decompose(training_standardization):
                    raise
        return solve_directly()

    def solve_path(
        self, penalties: FloatArray, coarse: bool = False, use_lanczos: bool = True
    ) -> PathSolution:
        return self.solve_with_fallbacks(
            self.standardization,
            penalties.min(),
            coarse,
            lambda: self.solve_lanczos(penalties) if use_lanczos else None,
            lambda: self.solve_cg(penalties, coarse),
            lambda: self.solve_directly(penalties, coarse),
        )

    def compute_coefficients(self, penalties: FloatArray, coarse: bool = False) -> FloatArray:
        return self.solve_path(penalties, coarse).coefficients

    def filter_fittable_penalties(self, penalties: FloatArray) -> FloatArray:
        if self.is_too_large_to_decompose:  # Otherwise every penalty has a fit.
            self.compute_coefficients(penalties[-1:])
        return penalties

    @property
    def null_intercepts(self) -> FloatArray:
        return get_response_center(self.standardization)

    @property
    def null_score_norm(self) -> float:
        return float(np.sqrt(self.null_deviance.sum()))

    @property
    def null_deviance(self) -> FloatArray:
        return compute_null_rss(self.standardization)

    @property
    def negligible_penalty(self) -> float:
        return self.standardization.min_gram_penalty

    def compute_loglik(self, penalties: FloatArray) -> FloatArray:
        """Return the log-likelihood, summed over responses that each have their own variance."""
        row_count, rss = self.standardization.row_count, self.compute_deviance(penalties)
        with np.errstate(divide="ignore"):
            twice_loglik = self._log_weight_sum - row_count * (
                np.log(2 * np.pi * rss / row_count) + 1
            )
        return np.asarray(twice_loglik.sum(axis=1) / 2)
