"""The solver for wide data, which applies another solver to the row-space reduction."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar

from ridgeformula.arrays import FloatArray, IntArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import Splits
from ridgeformula.parallel import parallel_map
from ridgeformula.solvers.covariance import FactoredCovariance
from ridgeformula.solvers.glm.likelihood_solver import LikelihoodSolver
from ridgeformula.solvers.info import PathSolution
from ridgeformula.solvers.interface import ColumnSolver, SeparationError, Solver
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.split_fits import (
    CoefficientChunk,
    FullDataSplitFits,
    HeldOutChunk,
    SplitFits,
)
from ridgeformula.solvers.standardization import ProblemSpec, Standardization
from ridgeformula.solvers.wide.reduction import RowSpaceReduction, reduce_to_row_space

T = TypeVar("T")
SolverFactory: TypeAlias = Callable[[ChunkedData, ProblemSpec], ColumnSolver]


@dataclass(frozen=True)
class ReducedSolver:
    """A solver for wide data, whose ``inner_solver`` has at most one column for each row.

    If ``unreduced_solver`` is set, it first tries to fit all the splits together, which may be
    faster.
    """

    model_data: ModelData
    standardization: Standardization
    reduction: RowSpaceReduction
    inner_solver: ColumnSolver
    create_inner_solver: SolverFactory
    unreduced_solver: LikelihoodSolver | None = None

    @classmethod
    def from_data(
        cls,
        model_data: ModelData,
        standardization: Standardization,
        create_inner_solver: SolverFactory,
    ) -> ReducedSolver:
        reduction, reduced_data, spec = reduce_to_row_space(model_data, standardization)
        return cls(
            model_data,
            standardization,
            reduction,
            create_inner_solver(InMemoryData(reduced_data), spec),
            create_inner_solver,
        )

    @property
    def decomposition_size(self) -> int:
        return self.inner_solver.decomposition_size

    @property
    def null_score_norm(self) -> float:
        return self.inner_solver.null_score_norm

    @property
    def null_deviance(self) -> FloatArray:
        return self.inner_solver.null_deviance

    @property
    def null_intercepts(self) -> FloatArray:
        return self.inner_solver.null_intercepts

    @property
    def rank(self) -> int:
        return self.inner_solver.rank

    @property
    def negligible_penalty(self) -> float:
        min_penalty = self.unreduced_solver.min_search_penalty if self.unreduced_solver else 0.0
        return max(self.inner_solver.reduced_negligible_penalty, min_penalty)

    def compute_null_score(self, with_unpenalized: bool) -> FloatArray:
        score = self.inner_solver.compute_null_score(with_unpenalized)
        return (
            self.reduction.expand_values(score[:, self.standardization.unpenalized_mask.sum() :])
            * self.standardization.penalty_scale
        )

    def filter_fittable_penalties(self, penalties: FloatArray) -> FloatArray:
        with _discard_reduced_columns():
            return self.inner_solver.filter_fittable_penalties(penalties)

    def compute_coefficients(self, penalties: FloatArray, coarse: bool = False) -> FloatArray:
        return self.solve_path(penalties, coarse).coefficients

    def solve_path(self, penalties: FloatArray, coarse: bool = False) -> PathSolution:
        with _discard_reduced_columns():
            coefficients, info = self.inner_solver.solve_path(penalties, coarse)
        info = info._replace(method=f"{self.reduction.method}, then {info.method}")
        return PathSolution(self.reduction.expand_coefficients(coefficients), info)

    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        return self.inner_solver.compute_deviance(penalties)

    def compute_df(self, penalties: FloatArray) -> FloatArray:
        return self.inner_solver.compute_df(penalties)

    def compute_loglik(self, penalties: FloatArray) -> FloatArray:
        return self.inner_solver.compute_loglik(penalties)

    def estimate_dispersion(self, penalty: float, df_resid: float) -> FloatArray:
        return self.inner_solver.estimate_dispersion(penalty, df_resid)

    def compute_covariance(self, penalty: float) -> FactoredCovariance:
        return self.reduction.expand_covariance(
            self.inner_solver.compute_covariance(penalty), penalty
        )

    def compute_spectrum(self, penalty: float | None = None) -> Spectrum:
        return self.inner_solver.compute_spectrum(penalty)

    def reduce_loo_predictions(
        self,
        penalties: FloatArray,
        summarize: Callable[[ModelData, FloatArray], T],
        merge: Callable[[T, T], T],
    ) -> T:
        return self.inner_solver.reduce_loo_predictions(penalties, summarize, merge)

    def fit_splits(self, chunked_data: ChunkedData, splits: Splits) -> SplitFits:
        assert (
            isinstance(chunked_data, InMemoryData) and chunked_data.model_data.fold_ids is not None
        )
        standardizations = Standardization.from_splits(
            chunked_data, splits, self.standardization.spec
        )
        fold_ids = chunked_data.model_data.fold_ids
        reduced_split_fits = ReducedSplitFits(
            chunked_data.model_data, fold_ids, splits, standardizations, self.create_inner_solver
        )
        if self.unreduced_solver is None:
            return reduced_split_fits
        return self.unreduced_solver.fit_splits_with_sketch(
            chunked_data, splits, fallback=reduced_split_fits
        )


@dataclass(frozen=True)
class ReducedSplitFits(FullDataSplitFits):
    """Fits to splits of wide data. Each has its own standardization, and so its own reduction."""

    model_data: ModelData
    fold_ids: IntArray
    splits: Splits
    standardizations: list[Standardization]
    create_inner_solver: SolverFactory
    _split_cache: dict[int, tuple[Solver, ModelData]] = field(default_factory=dict)

    @property
    def memory_size(self) -> float:
        """The approximate number of floats that the fits keep in memory."""
        return 2 * len(self.splits) * len(self.model_data) ** 2

    def _get_split_problem(self, split_index: int) -> tuple[Solver, ModelData]:
        """Return the split's solver, and all the rows in its reduced columns."""
        if (split_problem := self._split_cache.get(split_index)) is None:
            _, reduced_data, spec = reduce_to_row_space(
                self.model_data, self.standardizations[split_index]
            )
            train_data = reduced_data.take_rows(
                self.splits.get_train_indices(split_index, self.fold_ids)
            )
            solver = self.create_inner_solver(InMemoryData(train_data), replace(spec, is_fold=True))
            split_problem = (solver, reduced_data)
            if self.memory_size <= self.standardizations[split_index].spec.config.max_cached_floats:
                self._split_cache[split_index] = split_problem
        return split_problem

    def map_over_all_rows(
        self,
        lambdas: FloatArray,
        summarize: Callable[[int, ModelData, FloatArray], T],
        coarse: bool = False,
    ) -> list[T]:
        def fit_split(split_index: int) -> T:
            solver, reduced_data = self._get_split_problem(split_index)
            penalties = self.standardizations[split_index].to_penalties(lambdas)
            return summarize(
                split_index, reduced_data, solver.compute_coefficients(penalties, coarse)
            )

        min_cells = self.standardizations[0].spec.config.parallel_min_design_cells
        use_threads = math.prod(self.model_data.x.shape) > min_cells
        return parallel_map(
            fit_split, range(len(self.splits)), threaded=use_threads, show_progress=True
        )

    def reduce_test_rows(
        self,
        lambdas: FloatArray,
        coarse: bool,
        summarize: Callable[[HeldOutChunk], T],
        merge: Callable[[T, T], T],
    ) -> list[T]:
        test_indices = self.splits.get_test_indices(self.fold_ids)

        def summarize_split(
            split_index: int, reduced_data: ModelData, coefficients: FloatArray
        ) -> T:
            return summarize(
                CoefficientChunk(reduced_data.take_rows(test_indices[split_index]), coefficients)
            )

        return self.map_over_all_rows(lambdas, summarize_split, coarse)


@contextmanager
def _discard_reduced_columns() -> Iterator[None]:
    """Remove the reduced design's column indices from a separation error: no user knows them."""
    try:
        yield
    except SeparationError as error:
        if error.at_every_lambda:  # These are unpenalized columns, which are not reduced.
            raise
        raise SeparationError(error.column_indices[:0]) from None
