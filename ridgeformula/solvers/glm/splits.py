"""The fits to every split, for the families that need Newton's method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.parallel import parallel_map
from ridgeformula.solvers.glm.coordinates import StandardizedCoordinates
from ridgeformula.solvers.newton.split_paths import SplitPaths
from ridgeformula.solvers.split_fits import CoefficientSplitFits, FullDataSplitFits

T = TypeVar("T")


@dataclass(frozen=True)
class NewtonSplitFits(CoefficientSplitFits, FullDataSplitFits):
    """The splits share the full data's working columns, and differ in weights and penalty."""

    paths: SplitPaths
    coordinates: StandardizedCoordinates
    contrasts: FloatArray

    @property
    def memory_size(self) -> float:
        return (
            2.0
            * self.coordinates.standardization.row_count
            * int(self.chunked_data.meta.x.dense.shape[1])
        )

    def _compute_split_coefficients(
        self, lambdas: FloatArray, coarse: bool = False
    ) -> list[FloatArray]:
        thetas = self.paths.solve_penalties(
            self.coordinates.standardization.to_penalties(lambdas), coarse
        )
        shape = (len(lambdas), *self.paths.full_data_path.null_theta.shape)
        split_thetas = (flat_thetas.reshape(shape) for flat_thetas in np.swapaxes(thetas, 0, 1))
        return [self.coordinates.to_coefficients(self.contrasts @ theta) for theta in split_thetas]

    def map_coefficients(
        self, lambdas: FloatArray, coarse: bool, function: Callable[[int, FloatArray], T]
    ) -> list[T]:
        split_coefficients = self._compute_split_coefficients(lambdas, coarse)
        return [
            function(split_index, coefficients)
            for split_index, coefficients in enumerate(split_coefficients)
        ]

    def map_over_all_rows(
        self,
        lambdas: FloatArray,
        summarize: Callable[[int, ModelData, FloatArray], T],
        coarse: bool = False,
    ) -> list[T]:
        assert isinstance(self.chunked_data, InMemoryData)
        model_data, coefficients = (
            self.chunked_data.model_data,
            self._compute_split_coefficients(lambdas, coarse),
        )
        return parallel_map(
            lambda split_index: summarize(split_index, model_data, coefficients[split_index]),
            range(len(coefficients)),
            threaded=len(model_data) > self.config.parallel_min_rows,
        )
