"""Least squares on every split by one matrix-free Lanczos run."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray, ModelData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.data.splits import Splits
from ridgeformula.metrics.measures import SCORING_BLOCK_ROWS, LossAccumulator, MeanLoss
from ridgeformula.parallel import make_chunk_slices, parallel_map
from ridgeformula.solvers.info import PathSolution
from ridgeformula.solvers.interface import Solver
from ridgeformula.solvers.least_squares.base import LeastSquaresSolver
from ridgeformula.solvers.least_squares.conjugate_gradients import solve_cg_paths
from ridgeformula.solvers.least_squares.lanczos_path import LanczosPaths
from ridgeformula.solvers.least_squares.training_sets import ShiftedDesign, TrainingSets
from ridgeformula.solvers.split_fits import HeldOutChunk, SplitFits, reduce_with_coefficients
from ridgeformula.solvers.standardization import Standardization

T = TypeVar("T")
# The step count that is assumed when estimating a run's memory.
TYPICAL_LANCZOS_STEPS = 64


@dataclass(frozen=True)
class LanczosHeldOutChunk:
    """One split's predictions of its test rows, as a sum over the steps of its run."""

    y: FloatArray
    weights: FloatArray
    null_predictions: FloatArray  # (responses, rows), from the offset and the unpenalized terms
    basis_predictions: FloatArray  # (responses, steps, rows)
    coordinates: FloatArray  # (responses, lambdas, steps)

    def compute_linear_predictors(self, row_slice: slice = slice(None)) -> FloatArray:
        eta: FloatArray = (self.coordinates @ self.basis_predictions[..., row_slice]).swapaxes(0, 1)
        eta += self.null_predictions[:, row_slice]
        return eta

    def accumulate_loss(self, measure: MeanLoss) -> LossAccumulator:
        y, weights = self.y, self.weights
        chunk_slices = make_chunk_slices(len(weights), SCORING_BLOCK_ROWS)
        accumulators = (
            measure.accumulate_losses(
                y[:, row_slice], weights[row_slice], self.compute_linear_predictors(row_slice)
            )
            for row_slice in chunk_slices
        )
        return reduce(operator.add, accumulators)


@dataclass(frozen=True)
class MatrixFreeSplitFits(SplitFits):
    """Fits to the splits by one Lanczos run, in which each has its own weights and scales.

    A product with the design covers every row, so the run also predicts those that are held out.
    """

    solver: LeastSquaresSolver
    design: ShiftedDesign
    max_lanczos_steps: float
    get_fallback_solver: Callable[[], Solver]
    chunked_data: InMemoryData
    splits: Splits
    standardizations: list[Standardization]
    _run_cache: dict[int, tuple[TrainingSets, LanczosPaths]] = field(default_factory=dict)

    @property
    def memory_size(self) -> float:
        x = self.chunked_data.model_data.x
        floats_per_step = len(self.splits) * min(x.shape) + x.shape[0]
        return TYPICAL_LANCZOS_STEPS * len(self.chunked_data.model_data.y) * floats_per_step + len(
            self.splits
        ) * sum(x.shape)

    @cached_property
    def _direct_split_fits(self) -> SplitFits:
        return self.get_fallback_solver().fit_splits(self.chunked_data, self.splits)

    def reduce_test_rows(
        self,
        lambdas: FloatArray,
        coarse: bool,
        summarize: Callable[[HeldOutChunk], T],
        merge: Callable[[T, T], T],
    ) -> list[T]:
        solver = self.solver

        def solve_cg() -> list[T]:
            coefficients = []
            for batch in make_chunk_slices(len(self.splits), solver.config.split_batch_size):
                training_sets = self._create_training_sets(batch)
                penalties = np.array(
                    [
                        standardization.to_penalties(lambdas)
                        for standardization in training_sets.standardizations
                    ]
                )
                coefficients += [
                    path.coefficients
                    for path in solve_training_sets_cg(training_sets, penalties, coarse)
                ]
            return reduce_with_coefficients(
                self.chunked_data, self.splits, solver.config, coefficients, summarize, merge
            )

        return solver.solve_with_fallbacks(
            self.standardizations[0],
            solver.standardization.to_penalties(lambdas).min(),
            coarse,
            lambda: self._summarize_by_lanczos(lambdas, coarse, summarize),
            solve_cg,
            lambda: self._direct_split_fits.reduce_test_rows(lambdas, coarse, summarize, merge),
        )

    def _summarize_by_lanczos(
        self, lambdas: FloatArray, coarse: bool, summarize: Callable[[LanczosHeldOutChunk], T]
    ) -> list[T] | None:
        """Return a summary for each split, or None if Lanczos fails on any of them."""
        config = self.solver.config
        summaries = []
        for batch in make_chunk_slices(len(self.splits), config.split_batch_size):
            training_sets, lanczos_paths = self._get_batch_run(batch)
            penalties = np.array(
                [
                    standardization.to_penalties(lambdas)
                    for standardization in training_sets.standardizations
                ]
            )
            set_coordinates = [
                coordinates
                for coordinates in lanczos_paths.solve_coordinates(penalties, coarse)
                if coordinates is not None
            ]
            if len(set_coordinates) < len(penalties):
                return None
            use_threads = (
                len(lambdas) * sum(map(len, training_sets.test_indices))
                > config.parallel_min_predictions
            )
            held_out_chunks = _create_held_out_chunks(
                self.chunked_data.model_data, training_sets, lanczos_paths, set_coordinates
            )
            summaries += parallel_map(summarize, held_out_chunks, threaded=use_threads)
        return summaries

    def _get_batch_run(self, batch: slice) -> tuple[TrainingSets, LanczosPaths]:
        if batch_run := self._run_cache.get(batch.start):
            return batch_run
        training_sets = self._create_training_sets(batch)
        batch_run = (
            training_sets,
            LanczosPaths.from_training_sets(training_sets, self.max_lanczos_steps),
        )
        if self.memory_size <= self.solver.config.max_cached_floats or batch.start == 0:
            self._run_cache[batch.start] = batch_run
        return batch_run

    @cached_property
    def _train_counts_and_test_indices(self) -> tuple[IntArray, list[IntArray]]:
        """The multiplicity of each row in each training set, and each split's test indices."""
        fold_ids = self.chunked_data.model_data.fold_ids
        assert fold_ids is not None
        return self.splits.count_train_occurrences(fold_ids), self.splits.get_test_indices(fold_ids)

    def _create_training_sets(self, batch: slice) -> TrainingSets:
        train_counts, test_indices = self._train_counts_and_test_indices
        return TrainingSets(
            design=self.design,
            target=self.chunked_data.model_data.y_minus_offset,
            standardizations=self.standardizations[batch],
            weights=train_counts[batch] * self.chunked_data.model_data.weights,
            test_indices=test_indices[batch],
        )


def solve_training_sets_cg(
    training_sets: TrainingSets, penalties: FloatArray, coarse: bool
) -> list[PathSolution]:
    return solve_cg_paths(
        training_sets.multiply_gram,
        training_sets.compute_rhs(),
        training_sets.standardizations,
        penalties,
        coarse,
    )


def _create_held_out_chunks(
    model_data: ModelData,
    training_sets: TrainingSets,
    lanczos_paths: LanczosPaths,
    set_coordinates: list[FloatArray],
) -> list[LanczosHeldOutChunk]:
    null_predictions = training_sets.gather_test_rows(
        model_data.y - training_sets.compute_null_residuals()
    )
    step_outputs = lanczos_paths.lanczos.get_auxiliary_outputs(
        max(coordinates.shape[-1] for coordinates in set_coordinates)
    )
    basis_predictions = (
        np.stack(step_outputs, axis=1) if step_outputs else null_predictions[:, None][:, :0]
    )
    boundaries = np.cumsum([0, *map(len, training_sets.test_indices)])
    return [
        LanczosHeldOutChunk(
            model_data.y[:, test_indices],
            model_data.weights[test_indices],
            null_predictions[:, start:end],
            basis_predictions[:, : coordinates.shape[-1], start:end],
            coordinates,
        )
        for test_indices, start, end, coordinates in zip(
            training_sets.test_indices,
            boundaries[:-1],
            boundaries[1:],
            set_coordinates,
            strict=True,
        )
    ]
