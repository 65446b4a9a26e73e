"""Fits to the splits of wide data with a sketched Hessian, and a fallback if that fails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.errors import FitError
from ridgeformula.solvers.split_fits import FullDataSplitFits, HeldOutChunk

T = TypeVar("T")

# A sketch overestimates the small eigenvalues, and only the penalty limits that error. At a penalty
# below these fractions of the mean eigenvalue, it would cause false convergence.
MIN_SKETCH_PENALTY_RATIO = 1e-4
MIN_COARSE_SKETCH_PENALTY_RATIO = 1e-6


@dataclass(frozen=True)
class SketchedSplitFits(FullDataSplitFits):
    """Two methods for the same fits. ``sketched_fits`` raises if it converges slowly.

    ``mean_eigenvalue_lambda`` is the lambda whose penalty equals the Hessian's mean eigenvalue.
    """

    sketched_fits: FullDataSplitFits
    fallback_fits: FullDataSplitFits
    mean_eigenvalue_lambda: float
    _failed_lambdas: list[float] = field(default_factory=list)

    @property
    def memory_size(self) -> float:
        return self.sketched_fits.memory_size + self.fallback_fits.memory_size

    def _call_with_fallback(
        self, lambdas: FloatArray, coarse: bool, operation: Callable[[FullDataSplitFits], T]
    ) -> T:
        min_lambda = self.mean_eigenvalue_lambda * (
            MIN_COARSE_SKETCH_PENALTY_RATIO if coarse else MIN_SKETCH_PENALTY_RATIO
        )
        if lambdas.min() > max([min_lambda, *self._failed_lambdas]):
            try:
                return operation(self.sketched_fits)
            except FitError:
                self._failed_lambdas.append(lambdas.min())
        return operation(self.fallback_fits)

    def map_over_all_rows(
        self,
        lambdas: FloatArray,
        summarize: Callable[[int, ModelData, FloatArray], T],
        coarse: bool = False,
    ) -> list[T]:
        return self._call_with_fallback(
            lambdas,
            coarse,
            lambda split_fits: split_fits.map_over_all_rows(lambdas, summarize, coarse),
        )

    def reduce_test_rows(
        self,
        lambdas: FloatArray,
        coarse: bool,
        summarize: Callable[[HeldOutChunk], T],
        merge: Callable[[T, T], T],
    ) -> list[T]:
        return self._call_with_fallback(
            lambdas,
            coarse,
            lambda split_fits: split_fits.reduce_test_rows(lambdas, coarse, summarize, merge),
        )
