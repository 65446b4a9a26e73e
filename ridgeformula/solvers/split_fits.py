"""The fits to the splits of a validation, and the predictions and losses of their test rows."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ridgeformula.arrays import FloatArray, ModelData, compute_linear_predictor, concatenate_rows
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.splits import Splits
from ridgeformula.metrics.measures import LossAccumulator, MeanLoss
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.moments import Moments

MIN_TEST_CHUNK_ROWS = 1024  # Fewer would spend the time on Python's overhead.

T = TypeVar("T")


class HeldOutChunk(Protocol):
    """Some test rows of one split, with that split's fits at several lambdas."""

    def compute_linear_predictors(self) -> FloatArray:
        """Return η as (lambdas, outputs, rows)."""

    def accumulate_loss(self, measure: MeanLoss) -> LossAccumulator: ...


class CoefficientChunk(NamedTuple):
    """A ``HeldOutChunk`` whose fits are coefficients for the columns of ``model_data``."""

    model_data: ModelData
    coefficients: FloatArray

    def compute_linear_predictors(self) -> FloatArray:
        return compute_linear_predictor(
            self.model_data.x, self.model_data.offset, self.coefficients
        )

    def accumulate_loss(self, measure: MeanLoss) -> LossAccumulator:
        return measure.accumulate_path_losses(self.model_data, self.coefficients)


class SplitFits(ABC):
    """A complete fit to each split's training rows, with its own standardization and penalty.

    Each call of the public API creates its own instance. An instance may therefore warm-start from
    its earlier results without making one public call depend on another.
    """

    @property
    @abstractmethod
    def memory_size(self) -> float:
        """The number of floats that the instance keeps in memory."""

    @abstractmethod
    def reduce_test_rows(
        self,
        lambdas: FloatArray,
        coarse: bool,
        summarize: Callable[[HeldOutChunk], T],
        merge: Callable[[T, T], T],
    ) -> list[T]:
        """Fit each split, summarize each chunk of its test rows, and merge those summaries.

        ``coarse`` fits serve the coarse search below the grid, and have two or three digits.
        """

    def accumulate_losses(
        self, lambdas: FloatArray, measure: MeanLoss, coarse: bool
    ) -> list[LossAccumulator]:
        """Return the loss of each split's test rows. Only its weight and its mean are used."""
        return self.reduce_test_rows(
            lambdas, coarse, lambda chunk: chunk.accumulate_loss(measure), operator.add
        )

    def predict_test_rows(self, lambdas: FloatArray) -> list[FloatArray]:
        """Return η of each split's test rows, as (lambdas, outputs, rows)."""
        chunks_by_split = self.reduce_test_rows(
            lambdas, False, lambda chunk: [chunk.compute_linear_predictors()], operator.add
        )
        return [concatenate_rows(chunks) for chunks in chunks_by_split]


class FullDataSplitFits(SplitFits):
    """``SplitFits`` that can also be applied to their training rows, as a ``JointLoss`` needs."""

    @abstractmethod
    def map_over_all_rows(
        self,
        lambdas: FloatArray,
        summarize: Callable[[int, ModelData, FloatArray], T],
        coarse: bool = False,
    ) -> list[T]:
        """Call ``summarize`` with each split's index, all the rows, and its coefficients."""


@dataclass(frozen=True)
class CoefficientSplitFits(SplitFits):
    """``SplitFits`` that compute coefficients for the design's own columns.

    With ``test_moments``, a squared error is a quadratic form and needs no pass over the rows.
    """

    chunked_data: ChunkedData
    splits: Splits
    config: SolverConfig
    test_moments: list[Moments] | None

    @abstractmethod
    def map_coefficients(
        self, lambdas: FloatArray, coarse: bool, callback: Callable[[int, FloatArray], T]
    ) -> list[T]:
        """Call ``callback`` with each split's index and coefficients, which may be large."""

    def reduce_test_rows(
        self,
        lambdas: FloatArray,
        coarse: bool,
        summarize: Callable[[HeldOutChunk], T],
        merge: Callable[[T, T], T],
    ) -> list[T]:
        coefficients = self.map_coefficients(
            lambdas, coarse, lambda _, split_coefficients: split_coefficients
        )
        return reduce_with_coefficients(
            self.chunked_data, self.splits, self.config, coefficients, summarize, merge
        )

    def accumulate_losses(
        self, lambdas: FloatArray, measure: MeanLoss, coarse: bool
    ) -> list[LossAccumulator]:
        if (test_moments := self.test_moments) and measure.is_squared_error:
            rss_estimates = self.map_coefficients(
                lambdas,
                coarse,
                lambda split_index, coefficients: test_moments[split_index].compute_rss(
                    coefficients
                ),
            )
            if all(rss_estimate.is_accurate for rss_estimate in rss_estimates):
                unknown_squares = np.full(len(lambdas), np.nan)
                return [
                    LossAccumulator(
                        moments.row_count,
                        moments.total_weight,
                        rss_estimate.rss.sum(axis=1),
                        unknown_squares,
                    )
                    for moments, rss_estimate in zip(test_moments, rss_estimates, strict=True)
                ]
        return super().accumulate_losses(lambdas, measure, coarse)


def reduce_with_coefficients(
    chunked_data: ChunkedData,
    splits: Splits,
    config: SolverConfig,
    coefficients: Sequence[FloatArray],
    summarize: Callable[[HeldOutChunk], T],
    merge: Callable[[T, T], T],
) -> list[T]:
    """Implement ``SplitFits.reduce_test_rows`` in one pass, from each split's ``coefficients``."""

    def summarize_chunk(split_index: int, test_chunk: ModelData) -> T:
        return summarize(CoefficientChunk(test_chunk, coefficients[split_index]))

    chunk_rows = 2 * config.chunk_cells // (1 + chunked_data.meta.x.dense.shape[1])
    return chunked_data.reduce_groups(
        splits.get_test_indices, summarize_chunk, merge, max(chunk_rows, MIN_TEST_CHUNK_ROWS)
    )
