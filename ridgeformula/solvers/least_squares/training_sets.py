"""Several training sets as weights on one design, so that one product serves them all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ridgeformula.arrays import DesignMatrix, FloatArray, IntArray, ModelData
from ridgeformula.memory import check_memory
from ridgeformula.parallel import make_chunk_slices, parallel_map
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.least_squares.projection import UnpenalizedProjection, get_response_center
from ridgeformula.solvers.standardization import Standardization

# A set's center is subtracted after multiplying. That loses a digit for each factor of ten in its
# distance from the design's shift, measured in the set's standard deviations.
MAX_IMPLICIT_CENTER_SDS = 1e3
# A mean within this many standard deviations of 0 costs under a digit, and is not subtracted.
MAX_UNSHIFTED_CENTER_SDS = 10


@dataclass(frozen=True)
class ShiftedDesign:
    """A design ``x`` with ``shift`` subtracted, so that a large mean causes no cancellation."""

    x: DesignMatrix
    shift: FloatArray

    @classmethod
    def from_design(cls, x: DesignMatrix, standardization: Standardization) -> ShiftedDesign:
        """Return a copy with centered dense columns, or the design itself if no mean is large."""
        center = standardization.center
        if not _is_center_distant(center * ~x.is_sparse, standardization, MAX_UNSHIFTED_CENTER_SDS):
            return cls(x, np.zeros_like(center))
        row_count, dense_count = x.dense.shape
        check_memory(
            row_count * dense_count,
            f"Fitting {row_count:,} rows by {dense_count:,} columns",
            "Use fewer terms.",
        )
        centered_dense = np.empty((row_count, dense_count))
        dense_center = center[~x.is_sparse]

        def fill_chunk(row_slice: slice) -> None:
            np.subtract(x.dense[row_slice], dense_center, out=centered_dense[row_slice])

        parallel_map(
            fill_chunk,
            make_chunk_slices(
                row_count, 4 * standardization.spec.config.chunk_cells // max(dense_count, 1)
            ),
        )
        return cls(replace(x, dense=centered_dense), np.where(x.is_sparse, 0, center))


@dataclass(frozen=True)
class TrainingSets:
    """Training sets that share one design.

    Each has a standardization, a weight for every row (0 if it is excluded), and test rows. X
    denotes the design about a set's own center. Arrays are (sets, vectors, rows or columns).
    """

    design: ShiftedDesign
    target: FloatArray
    standardizations: list[Standardization]
    weights: FloatArray
    test_indices: list[IntArray]

    @classmethod
    def from_all_rows(cls, model_data: ModelData, standardization: Standardization) -> TrainingSets:
        design = ShiftedDesign.from_design(model_data.x, standardization)
        return cls(
            design,
            model_data.y_minus_offset,
            [standardization],
            model_data.weights[None],
            [np.arange(0)],
        )

    @property
    def config(self) -> SolverConfig:
        return self.standardizations[0].spec.config

    @cached_property
    def _centers(self) -> FloatArray:
        return (
            np.array([standardization.center for standardization in self.standardizations])
            - self.design.shift
        )

    @cached_property
    def sqrt_weights(self) -> FloatArray:
        return np.sqrt(self.weights)[:, None]

    @cached_property
    def _is_weighted(self) -> bool:
        return bool(np.any((self.weights != 0) & (self.weights != 1)))

    def apply_sqrt_weights(self, row_values: FloatArray) -> FloatArray:
        """Return √W times values that are 0 outside each set's rows. It may be the same array."""
        return row_values * self.sqrt_weights if self._is_weighted else row_values

    def matvec(self, slopes: FloatArray) -> FloatArray:
        """Return Xβ for every row."""
        return self.design.x.matvec(slopes, self._centers)

    def rmatvec(self, residuals: FloatArray) -> FloatArray:
        """Return Xᵀr, for residuals that are already weighted."""
        return self.design.x.rmatvec(residuals, self._centers)

    def multiply_gram(self, slopes: FloatArray) -> FloatArray:
        """Return XᵀWXβ."""
        fitted_values = self.matvec(slopes)
        fitted_values *= self.weights[:, None]
        return self.rmatvec(fitted_values)

    def gather_test_rows(self, row_values: FloatArray) -> FloatArray:
        """Return each set's values in its test rows, concatenated as (vectors, rows)."""
        return np.hstack(
            [
                set_values[:, test_indices]
                for set_values, test_indices in zip(row_values, self.test_indices, strict=True)
            ]
        )

    def select_set(self, set_index: int) -> TrainingSets:
        set_slice = slice(set_index, set_index + 1)
        return replace(
            self,
            standardizations=self.standardizations[set_slice],
            weights=self.weights[set_slice],
            test_indices=self.test_indices[set_slice],
        )

    def center_target(self) -> FloatArray:
        centers = np.array(
            [get_response_center(standardization) for standardization in self.standardizations]
        )
        return self.target - centers[..., None]

    def compute_rhs(self) -> FloatArray:
        """Return XᵀWy."""
        return self.rmatvec(self.center_target() * self.weights[:, None])

    def compute_null_residuals(self) -> FloatArray:
        """Return every row's residual from each set's intercept and unpenalized columns."""
        null_slopes = np.array([projection.null_slopes for projection in self.projections])
        residuals = self.center_target()
        return residuals - self.matvec(null_slopes) if null_slopes.any() else residuals

    @cached_property
    def projections(self) -> list[UnpenalizedProjection]:
        unpenalized_mask = np.any(
            [standardization.unpenalized_mask for standardization in self.standardizations], axis=0
        )
        unpenalized_products = self._compute_cross_products(np.flatnonzero(unpenalized_mask))
        projections = []
        for i, standardization in enumerate(self.standardizations):
            projection = UnpenalizedProjection.from_cross_products(
                standardization,
                unpenalized_products[i, standardization.unpenalized_mask[unpenalized_mask]],
            )
            is_distant = _is_center_distant(
                self._centers[i], standardization, MAX_IMPLICIT_CENTER_SDS
            )
            projections.append(replace(projection, is_accurate=False) if is_distant else projection)
        return projections

    def _compute_cross_products(self, column_indices: IntArray) -> FloatArray:
        """Return the columns of X at ``column_indices``, each times W [X, y]."""
        set_count, column_count = self._centers.shape
        description = f"Holding {len(column_indices):,} unpenalised columns in each fold"
        check_memory(
            2 * set_count * len(column_indices) * column_count,
            description,
            "Penalise them, or use fewer folds.",
        )
        products = np.empty((set_count, len(column_indices), column_count + len(self.target)))
        if not len(column_indices):
            return products
        target = self.center_target().swapaxes(1, 2)
        for batch in make_chunk_slices(
            len(column_indices), self.config.product_batch_cells // self.weights.size
        ):
            batch_indices = column_indices[batch]
            column_values = (
                self.design.x.select_columns(np.isin(np.arange(column_count), batch_indices))
                .toarray()
                .T
            )
            weighted_columns = (
                column_values - self._centers[:, batch_indices, None]
            ) * self.weights[:, None]
            products[:, batch, :column_count] = self.rmatvec(weighted_columns)
            products[:, batch, column_count:] = weighted_columns @ target
        return products


def _is_center_distant(
    center: FloatArray, standardization: Standardization, max_sds: float
) -> bool:
    return bool(np.any((abs(center) > max_sds * standardization.sd) & (standardization.sd > 0)))
