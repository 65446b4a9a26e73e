"""The standardization of one training set, and the conversion of lambdas to penalties."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray, ModelData, prepend_intercept
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.splits import Splits
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.families.family import Family
from ridgeformula.solvers.bounds import Bounds
from ridgeformula.solvers.config import DEFAULT_CONFIG, SolverConfig
from ridgeformula.solvers.moments import MAX_CONDITION_NUMBER, Moments, center_sums_of_squares

# A standard deviation below this fraction of the column's mean is rounding error.
CONSTANT_COLUMN_RTOL = 1e-14
# The squared rounding error of a smaller number underflows.
MIN_SQUARABLE_MAGNITUDE = 1e-140
# At this multiple of the scaled Gram matrix's trace, a penalty leaves a millionth of the fit.
NULL_FIT_PENALTY_RATIO = 1e6
# This keeps products with the penalty finite. The slopes are negligible long before it.
MAX_LAMBDA_VALUE = 1e150
NO_ROWS_MESSAGE = (
    "No rows are left in the data, or in a training fold: all are incomplete or have weight 0."
)


class ColumnScaleError(RidgeError):
    """The sums of squares of some columns overflow or underflow float64.

    ``column_indices`` index [design columns, responses]. A solver has no column names, so the
    caller passes them to ``describe``.
    """

    def __init__(self, column_indices: IntArray, is_overflow: bool) -> None:
        super().__init__(column_indices, is_overflow)
        self.column_indices, self.is_overflow = column_indices, is_overflow

    def __str__(self) -> str:
        return self._format_message([])

    def describe(self, names: Sequence[str]) -> str:
        """Return the message, given the ``names`` of the design columns and the responses."""
        return self._format_message([names[index] for index in self.column_indices])

    def _format_message(self, column_names: Sequence[str]) -> str:
        quoted_names = format_values(column_names)
        noun = "columns" if len(column_names) > 1 else "column"
        subject = f"{noun} {quoted_names}" if column_names else "a column"
        magnitude, verb = ("large", "overflows") if self.is_overflow else ("small", "underflows")
        alternative = " or `weights`" if self.is_overflow else ""
        return (
            f"Some values are too {magnitude} to square. "
            f"The weighted sum of squares of {subject} {verb} float64. "
            f"Rescale {quoted_names or 'the column'}{alternative}."
        )


@dataclass(frozen=True)
class ProblemSpec:
    """The family, the penalty and the constraints of a ridge problem.

    Columns with the same entry in ``pool_ids`` are standardized together. With
    ``has_derived_columns`` the columns are not the user's, and a constant one carries information.
    With ``is_fold`` the fit must finish even where it does not strictly exist.
    """

    family: Family
    penalty_factors: FloatArray
    standardize: bool
    has_intercept: bool
    convention: str
    pool_ids: IntArray | None = None
    bounds: Bounds | None = None
    has_derived_columns: bool = False
    is_fold: bool = False
    config: SolverConfig = DEFAULT_CONFIG

    @property
    def is_centered(self) -> bool:
        """Whether adding a constant to a column leaves the slopes as they are."""
        return self.has_intercept or not self.family.has_intercept


@dataclass(frozen=True)
class ColumnMoments:
    """The means and centered sums of squares of [X, y]: ``Moments`` without the cross-products."""

    row_count: int
    total_weight: float
    mean: FloatArray
    sums_of_squares: FloatArray

    @classmethod
    def from_chunk(cls, model_data: ModelData, family: Family) -> ColumnMoments:
        x = model_data.x
        weights = np.ascontiguousarray(model_data.weights)
        y = (
            model_data.y_minus_offset
            if family.is_least_squares
            else family.select_output_rows(model_data.y)
        )
        if not weights.any():
            return cls(0, 0.0, *np.zeros((2, x.shape[1] + len(y))))
        total_weight = float(weights.sum())
        pivot_index = int(weights.argmax())

        def compute_dense_moments(columns: FloatArray) -> FloatArray:
            # Shifting by one of the rows removes a large mean, and leaves a constant exactly zero.
            shifted_columns = columns - columns[pivot_index]
            shifted_sums = weights @ shifted_columns
            shifted_squares = weights @ np.square(shifted_columns, out=shifted_columns)
            return np.array(
                [
                    columns[pivot_index] + shifted_sums / total_weight,
                    shifted_squares - shifted_sums**2 / total_weight,
                ]
            )

        x_moments = np.empty((2, x.shape[1]))
        x_moments[:, ~x.is_sparse] = compute_dense_moments(x.dense)
        if x.sparse is not None:
            mean = weights @ x.sparse / total_weight
            x_moments[:, x.is_sparse] = (
                mean,
                center_sums_of_squares(weights @ x.sparse.power(2), mean, total_weight),
            )
        mean, sums_of_squares = np.hstack([x_moments, compute_dense_moments(y.T)])
        return cls(int(np.count_nonzero(weights)), total_weight, mean, sums_of_squares.clip(0))

    def __add__(self, other: ColumnMoments) -> ColumnMoments:
        if not (self.row_count and other.row_count):
            return self if self.row_count else other
        total_weight = self.total_weight + other.total_weight
        mean_difference = other.mean - self.mean
        between_sum_of_squares = (
            self.total_weight * other.total_weight / total_weight * mean_difference**2
        )
        return ColumnMoments(
            self.row_count + other.row_count,
            total_weight,
            self.mean + mean_difference * (other.total_weight / total_weight),
            self.sums_of_squares + other.sums_of_squares + between_sum_of_squares,
        )


@dataclass(frozen=True)
class Standardization:
    """The means, standard deviations and penalty scales of one training set.

    Every fit minimizes deviance + k Σ (penalty_scale_j β_j)², where penalty_scale_j = s_j √f_j for
    the column's scale s_j and penalty factor f_j. An unpenalized column varies and has no penalty.
    A constant column has ``sd`` 0, is in neither mask, and gets the coefficient 0.
    """

    spec: ProblemSpec
    row_count: int
    total_weight: float
    mean: FloatArray
    sd: FloatArray
    y_mean: FloatArray
    y_sd: FloatArray
    penalty_scale: FloatArray
    penalized_mask: BoolArray
    unpenalized_mask: BoolArray

    @classmethod
    def from_rows(cls, chunked_data: ChunkedData, spec: ProblemSpec) -> Standardization:
        def summarize_chunk(chunk: ModelData) -> ColumnMoments:
            return ColumnMoments.from_chunk(chunk, spec.family)

        return cls.from_moments(
            chunked_data.reduce_chunks(
                summarize_chunk,
                operator.add,
                _get_column_moments_chunk_rows(chunked_data, spec.config),
            ),
            spec,
        )

    @classmethod
    def from_splits(
        cls, chunked_data: ChunkedData, splits: Splits, spec: ProblemSpec
    ) -> list[Standardization]:
        """Return the standardization of each split's training rows."""

        def summarize_chunk(group_index: int, chunk: ModelData) -> ColumnMoments:
            return ColumnMoments.from_chunk(chunk, spec.family)

        group_moments = chunked_data.reduce_groups(
            splits.get_group_indices,
            summarize_chunk,
            operator.add,
            _get_column_moments_chunk_rows(chunked_data, spec.config),
        )
        return [
            cls.from_moments(moments, spec) for moments in splits.sum_train_groups(group_moments)
        ]

    @classmethod
    def from_moments(cls, moments: ColumnMoments | Moments, spec: ProblemSpec) -> Standardization:
        mean = moments.mean
        column_count = len(spec.penalty_factors)
        if not moments.row_count:
            raise RidgeError(NO_ROWS_MESSAGE)
        _check_column_scales(moments, spec)
        all_sds = np.sqrt(moments.sums_of_squares / moments.total_weight)
        all_sds[all_sds <= CONSTANT_COLUMN_RTOL * abs(mean)] = 0
        sd = all_sds[:column_count]
        if spec.has_derived_columns and not spec.is_centered:
            sd = np.hypot(sd, mean[:column_count])
        varying_mask = sd > 0
        penalty_scale = np.sqrt(spec.penalty_factors) * varying_mask
        if spec.standardize:
            penalty_scale *= sd if spec.pool_ids is None else _compute_pooled_sd(sd, spec.pool_ids)
        return cls(
            spec,
            moments.row_count,
            moments.total_weight,
            mean=mean[:column_count],
            sd=sd,
            y_mean=mean[column_count:],
            y_sd=all_sds[column_count:],
            penalty_scale=penalty_scale,
            penalized_mask=penalty_scale > 0,
            unpenalized_mask=varying_mask & (penalty_scale == 0),
        )

    @property
    def center(self) -> FloatArray:
        return self.mean if self.spec.is_centered else np.zeros_like(self.mean)

    @property
    def intercept_center(self) -> FloatArray:
        """The center if an intercept compensates for subtracting it, and otherwise 0."""
        return self.center * self.spec.has_intercept

    @property
    def sums_of_squares(self) -> FloatArray:
        """Each column's weighted sum of squares about the center."""
        return self.total_weight * (self.sd**2 + (self.mean - self.center) ** 2)

    @property
    def scaled_gram_diagonal(self) -> FloatArray:
        """The sums of squares of the penalized columns, divided by ``penalty_scale`` squared."""
        return (
            self.sums_of_squares[self.penalized_mask] / self.penalty_scale[self.penalized_mask] ** 2
        )

    @property
    def null_fit_penalty(self) -> float:
        """A penalty at which the penalized columns have a negligible effect."""
        return NULL_FIT_PENALTY_RATIO * float(self.scaled_gram_diagonal.sum())

    @property
    def min_gram_penalty(self) -> float:
        """The smallest penalty at which the Gram matrix is accurate, bounded without decomposing.

        The largest eigenvalue of p columns' correlations is at most p.
        """
        gram_diagonal = self.scaled_gram_diagonal
        return (
            float(gram_diagonal.min() * len(gram_diagonal) / MAX_CONDITION_NUMBER)
            if len(gram_diagonal)
            else np.inf
        )

    def get_penalty_unit(self, convention: str | None = None) -> float:
        """Return the penalty for a lambda of 1. The conventions differ only in this value."""
        spec = self.spec
        if (convention or spec.convention) == "textbook":
            return 1.0
        penalty_unit = self.total_weight / float(spec.penalty_factors.mean())
        if spec.family.is_least_squares and len(self.y_sd) == 1:
            y_scale = np.hypot(self.y_sd[0], 0 if spec.has_intercept else self.y_mean[0])
            # A constant response has no slopes to shrink.
            return penalty_unit / float(y_scale or 1.0)
        return penalty_unit

    def to_penalties(self, lambdas: FloatArray) -> FloatArray:
        """Return the penalty k of each lambda."""
        return np.minimum(lambdas, MAX_LAMBDA_VALUE) * self.get_penalty_unit()

    def prepend_intercept(
        self, center_prediction: FloatArray | float, slopes: FloatArray
    ) -> FloatArray:
        return prepend_intercept(center_prediction, slopes, self.intercept_center)


def _check_column_scales(moments: ColumnMoments | Moments, spec: ProblemSpec) -> None:
    """Raise ``ColumnScaleError`` if a sum of squares overflows or underflows float64."""
    sums_of_squares, mean = moments.sums_of_squares, moments.mean
    if not np.isfinite(sums_of_squares.sum()):
        overflow_mask = ~np.isfinite(sums_of_squares)
        if not overflow_mask.any():  # Only the total overflows, so report its largest terms.
            overflow_mask = sums_of_squares >= sums_of_squares.max() / len(sums_of_squares)
        # The indices of derived columns do not identify design columns.
        overflow_mask &= not spec.has_derived_columns
        raise ColumnScaleError(np.flatnonzero(overflow_mask), is_overflow=True)
    underflow_mask = (abs(mean) < MIN_SQUARABLE_MAGNITUDE) & (mean != 0)
    if underflow_mask.any() and not spec.has_derived_columns:
        raise ColumnScaleError(np.flatnonzero(underflow_mask), is_overflow=False)


def _compute_pooled_sd(sd: FloatArray, pool_ids: IntArray) -> FloatArray:
    """Return for each column the square root of the summed variances of its pool."""
    return np.asarray(np.sqrt(np.bincount(pool_ids, sd**2))[pool_ids])


def _get_column_moments_chunk_rows(chunked_data: ChunkedData, config: SolverConfig) -> int:
    return max(config.chunk_cells // (1 + chunked_data.meta.x.dense.shape[1]), 16)


def safe_reciprocal(divisors: FloatArray) -> FloatArray:
    """Return 1 / ``divisors``, with 0 where a divisor is 0."""
    return np.divide(1.0, divisors, out=np.zeros(divisors.shape), where=divisors != 0)
