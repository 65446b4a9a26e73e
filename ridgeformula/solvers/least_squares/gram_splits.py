"""Least squares on each split, from the moments of its groups of rows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.splits import Splits
from ridgeformula.memory import check_memory
from ridgeformula.parallel import parallel_map
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.interface import Solver
from ridgeformula.solvers.least_squares.base import LeastSquaresSolver
from ridgeformula.solvers.least_squares.lanczos_path import LanczosPaths
from ridgeformula.solvers.moments import Moments, get_moments_chunk_rows
from ridgeformula.solvers.split_fits import CoefficientSplitFits

T = TypeVar("T")


@dataclass(frozen=True)
class GramSplitFits(CoefficientSplitFits):
    """Fits for which a training set's moments are a sum over folds.

    With many columns, each of the ``lanczos_runs`` solves a slice of the splits together.
    """

    fold_solvers: Sequence[LeastSquaresSolver]
    lanczos_runs: list[tuple[slice, LanczosPaths]]
    moments_size: float

    @property
    def memory_size(self) -> float:
        return self.moments_size

    def map_coefficients(
        self, lambdas: FloatArray, coarse: bool, callback: Callable[[int, FloatArray], T]
    ) -> list[T]:
        penalties = np.array(
            [solver.standardization.to_penalties(lambdas) for solver in self.fold_solvers]
        )
        lanczos_results: dict[int, Callable[[], FloatArray]] = {}
        if not self.fold_solvers[0].should_prefer_cg(
            self.fold_solvers[0].standardization, penalties[0].min()
        ):
            for batch, lanczos_paths in self.lanczos_runs:
                for index, coordinates in enumerate(
                    lanczos_paths.solve_coordinates(penalties[batch], coarse)
                ):
                    if coordinates is not None:
                        expand_coefficients = partial(
                            lanczos_paths.expand_coefficients, index, coordinates
                        )
                        lanczos_results[batch.start + index] = expand_coefficients

        def fit_split(split_index: int) -> T:
            if split_index in lanczos_results:
                return callback(split_index, lanczos_results[split_index]())
            solution = self.fold_solvers[split_index].solve_path(
                penalties[split_index], coarse, use_lanczos=False
            )
            return callback(split_index, solution.coefficients)

        use_threads = self.memory_size > self.config.parallel_min_gram_cells * len(self.splits)
        return parallel_map(
            fit_split, range(len(self.splits)), threaded=use_threads, show_progress=True
        )


@dataclass(frozen=True)
class UncachedSplitFits(CoefficientSplitFits):
    """Fits to splits whose moments are too large to cache, and are recomputed for each request."""

    create_solver: Callable[[ChunkedData], Solver]

    @property
    def memory_size(self) -> float:
        return 0.0

    def map_coefficients(
        self, lambdas: FloatArray, coarse: bool, callback: Callable[[int, FloatArray], T]
    ) -> list[T]:
        path_count = len(self.splits) * len(lambdas) * len(self.chunked_data.meta.y)
        description = f"Keeping the coefficients of {len(self.splits):,} folds"
        check_memory(
            path_count * self.chunked_data.meta.x.shape[1],
            description,
            "Use fewer folds, or loo().",
        )

        def fit_split(split_index: int) -> T:
            solver = self.create_solver(
                select_training_rows(self.chunked_data, self.splits, split_index)
            )
            return callback(
                split_index,
                solver.compute_coefficients(solver.standardization.to_penalties(lambdas)),
            )

        return parallel_map(fit_split, range(len(self.splits)), show_progress=True)


def compute_fold_moments(
    chunked_data: ChunkedData, splits: Splits, memory_size: float, config: SolverConfig
) -> tuple[list[Moments], list[Moments] | None]:
    """Return the moments of each training set and of each test set, from one pass."""
    description = f"Keeping the cross-products of {len(splits):,} folds"
    check_memory(memory_size, description, "Use fewer folds or terms, or loo().")
    group_moments = chunked_data.reduce_groups(
        splits.get_group_indices,
        _compute_group_moments,
        operator.add,
        get_moments_chunk_rows(chunked_data, config),
    )
    return splits.sum_train_groups(group_moments), splits.sum_test_groups(group_moments)


def _compute_group_moments(group_index: int, chunk: ModelData) -> Moments:
    return Moments.from_chunk(chunk)


def select_training_rows(
    chunked_data: ChunkedData, splits: Splits, split_index: int
) -> ChunkedData:
    return chunked_data.map_chunks(partial(_select_training_chunk, splits, split_index))


def _select_training_chunk(splits: Splits, split_index: int, model_data: ModelData) -> ModelData:
    if model_data.fold_ids is None:  # This is the ``meta`` of the chunked data, which has no rows.
        return model_data
    return model_data.take_rows(splits.get_train_indices(split_index, model_data.fold_ids))
