"""Exact leave-one-out predictions for least squares, at a fixed standardization and penalty.

The leave-one-out error is r / (1 − h), for the row's residual r and leverage h. Let q and a be the
coordinates of the row and the response in a spectrum's orthonormal directions. A penalty that
shrinks each direction by the fraction s gives

    r = r₀ + Σ s a q        and        1 − h = (1 − h₀) + w Σ s q²

from the values at k = 0. These sums, unlike a subtraction of the fit, stay accurate where the model
nearly interpolates, provided that r₀ and 1 − h₀ are accurate.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from ridgeformula.arrays import FloatArray, IntArray, ModelData, compute_linear_predictor
from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.errors import FitError
from ridgeformula.parallel import make_chunk_slices, parallel_map, parallel_reduce
from ridgeformula.solvers.least_squares.decompositions import RANK_RTOL, decompose_rows
from ridgeformula.solvers.least_squares.projection import get_response_center
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.standardization import Standardization, safe_reciprocal

# Below this, computing 1 − h by subtraction leaves too few significant digits.
HIGH_LEVERAGE_ATOL = 1e-5
# Cross-products cannot distinguish a leverage this close to 1 from 1.
UNIT_LEVERAGE_ATOL = 1e-9
# A row is refitted if 1 − h is below this when the median direction is shrunk by half.
REFIT_LEVERAGE_ATOL = 1e-8
# A penalty of this fraction of the smallest eigenvalue gives the limit at 0, and avoids 0 / 0.
LIMIT_PENALTY_RATIO = 1e-30
UNIT_LEVERAGE_CAUSE = (
    "A row is fitted exactly by the unpenalised terms, or at so small a lambda, and cannot be "
    "predicted from the others."
)
UNIT_LEVERAGE_ADVICE = "Penalise those terms, merge rare levels, or use cv()."

T = TypeVar("T")


class UnpenalizedRows(NamedTuple):
    """The coordinates, residuals and 1 − h of some rows at k = 0."""

    q: FloatArray  # (directions, rows)
    residuals: FloatArray  # (responses, rows)
    one_minus_leverage: FloatArray


@dataclass(frozen=True)
class LeverageCalculator:
    """Computes the leverages and residuals of a training set's rows from its spectrum."""

    model_data: ModelData
    standardization: Standardization
    spectrum: Spectrum

    @cached_property
    def _orthonormal_basis(self) -> FloatArray:
        """The orthonormal directions, as (directions, columns)."""
        return (self.spectrum.basis * np.sqrt(safe_reciprocal(self.spectrum.eigenvalues))).T

    @cached_property
    def _response_coordinates(self) -> FloatArray:
        """The coordinates a, as (responses, directions)."""
        return self.spectrum.projected_rhs * np.sqrt(safe_reciprocal(self.spectrum.eigenvalues))

    @property
    def _intercept_leverage(self) -> float:
        return (
            1 / self.standardization.total_weight
            if self.standardization.spec.has_intercept
            else 0.0
        )

    @cached_property
    def _is_interpolating(self) -> bool:
        """Whether there is a direction for every row, so that r₀ and 1 − h₀ are exactly 0."""
        rank = np.count_nonzero(self.spectrum.eigenvalues) + self.standardization.spec.has_intercept
        return not self.spectrum.min_accurate_penalty and bool(
            rank == self.standardization.row_count
        )

    def compute_unpenalized_rows(self, chunk: ModelData) -> UnpenalizedRows:
        q = chunk.x.matvec_centered(self._orthonormal_basis, self.standardization.center)
        residuals = (
            chunk.y_minus_offset
            - get_response_center(self.standardization)[:, None]
            - self._response_coordinates @ q
        )
        leverages = chunk.weights * (self._intercept_leverage + np.einsum("dn,dn->n", q, q))
        if self._is_interpolating:
            residuals[:, chunk.weights > 0] = 0
            leverages[chunk.weights > 0] = 1
        return UnpenalizedRows(q, residuals, 1 - leverages)

    def compute_stable_unpenalized_rows(self, row_indices: IntArray) -> UnpenalizedRows:
        """Return the values at k = 0 without cancellation, for rows whose leverage is near 1.

        At k = 0 the hat matrix H is a projection, and Hr = 0. With sums over the other rows j,
        which are small and need no subtraction, that makes

            hᵢᵢ (1 − hᵢᵢ) = Σ hᵢⱼ²        and        hᵢᵢ √wᵢ rᵢ = −Σ hᵢⱼ √wⱼ rⱼ
        """
        selected_data = self.model_data.take_rows(row_indices)
        q, residuals, one_minus_leverage = self.compute_unpenalized_rows(selected_data)
        if self._is_interpolating:
            return UnpenalizedRows(q, residuals, one_minus_leverage)

        def sum_over_other_rows(row_slice: slice) -> FloatArray:
            chunk = self.model_data.take_rows(row_slice)
            chunk_rows = self.compute_unpenalized_rows(chunk)
            hat_block = q.T @ chunk_rows.q + self._intercept_leverage  # hᵢⱼ / √(wᵢ wⱼ)
            in_chunk_indices = np.flatnonzero(
                (row_indices >= row_slice.start) & (row_indices < row_slice.stop)
            )
            hat_block[in_chunk_indices, row_indices[in_chunk_indices] - row_slice.start] = 0
            return np.vstack(
                [hat_block**2 @ chunk.weights, (chunk_rows.residuals * chunk.weights) @ hat_block.T]
            )

        row_sums: FloatArray = parallel_reduce(
            sum_over_other_rows,
            operator.add,
            make_chunk_slices(
                len(self.model_data), self.standardization.spec.config.loo_chunk_rows
            ),
        )
        leverages = 1 - one_minus_leverage
        hat_square_sums, hat_residual_sums = row_sums[0], row_sums[1:]
        one_minus_leverage = hat_square_sums * selected_data.weights / leverages
        residuals = -hat_residual_sums / leverages
        # Each hᵢⱼ has the rounding error of the sums of squares that cancel in a direction.
        cancellation_scale = np.sqrt(
            np.max(self._orthonormal_basis**2 @ self.standardization.sums_of_squares, initial=0)
        )
        is_interpolated = (
            one_minus_leverage < max(UNIT_LEVERAGE_ATOL, RANK_RTOL * cancellation_scale) ** 2
        )
        one_minus_leverage[is_interpolated] = 0
        residuals[:, is_interpolated] = 0
        return UnpenalizedRows(q, residuals, one_minus_leverage)

    def _compute_shrinkage(self, penalties: FloatArray) -> FloatArray:
        eigenvalues = self.spectrum.eigenvalues
        min_penalty = LIMIT_PENALTY_RATIO * eigenvalues.min(where=eigenvalues > 0, initial=1)
        return self.spectrum.compute_shrinkage(np.maximum(penalties, min_penalty))

    def compute_one_minus_leverage(
        self, unpenalized_rows: UnpenalizedRows, weights: FloatArray, penalties: FloatArray
    ) -> FloatArray:
        """Return 1 − h for each row, as (penalties, rows)."""
        weighted_squares = np.square(unpenalized_rows.q)
        weighted_squares *= weights
        one_minus_leverage: FloatArray = self._compute_shrinkage(penalties) @ weighted_squares
        one_minus_leverage += unpenalized_rows.one_minus_leverage
        return one_minus_leverage

    def compute_residuals(
        self, unpenalized_rows: UnpenalizedRows, penalties: FloatArray
    ) -> FloatArray:
        """Return r for each row, as (penalties, responses, rows)."""
        shrunk_coordinates = (
            self._compute_shrinkage(penalties)[:, None] * self._response_coordinates
        )
        flat_residuals: FloatArray = (
            shrunk_coordinates.reshape(len(penalties) * len(self._response_coordinates), -1)
            @ unpenalized_rows.q
        )
        residuals = flat_residuals.reshape(len(penalties), *unpenalized_rows.residuals.shape)
        residuals += unpenalized_rows.residuals
        return residuals


def reduce_least_squares_loo(
    model_data: ModelData,
    standardization: Standardization,
    get_spectrum: Callable[[float], Spectrum],
    penalties: FloatArray,
    summarize: Callable[[ModelData, FloatArray], T],
    merge: Callable[[T, T], T],
) -> T:
    """Summarize the leave-one-out η of each chunk of rows, and merge the summaries.

    ``get_spectrum`` returns a spectrum that is accurate at its argument and above.
    """
    calculator = LeverageCalculator(model_data, standardization, get_spectrum(penalties.min()))
    min_penalty_index = int(penalties.argmin())

    def compute_chunk_errors(chunk: ModelData) -> tuple[FloatArray, IntArray]:
        """Return the errors, and the indices of the rows whose leverage makes them inaccurate."""
        unpenalized_rows = calculator.compute_unpenalized_rows(chunk)
        one_minus_leverage = calculator.compute_one_minus_leverage(
            unpenalized_rows, chunk.weights, penalties
        )
        high_leverage_rows = np.flatnonzero(
            one_minus_leverage[min_penalty_index] < HIGH_LEVERAGE_ATOL
        )
        one_minus_leverage[:, high_leverage_rows] = 1
        errors = calculator.compute_residuals(unpenalized_rows, penalties)
        errors /= one_minus_leverage[:, None]
        return errors, high_leverage_rows

    def summarize_first_pass(row_slice: slice) -> tuple[T, IntArray]:
        chunk = model_data.take_rows(row_slice)
        errors, high_leverage_rows = compute_chunk_errors(chunk)
        return summarize(
            chunk, np.subtract(chunk.y, errors, out=errors)
        ), row_slice.start + high_leverage_rows

    chunk_slices = make_chunk_slices(len(model_data), standardization.spec.config.loo_chunk_rows)
    first_pass_results = parallel_map(summarize_first_pass, chunk_slices, show_progress=True)
    high_leverage_rows = np.concatenate([row_indices for _, row_indices in first_pass_results])
    if not len(high_leverage_rows):
        return reduce(merge, (summary for summary, _ in first_pass_results))
    stable_errors = _compute_stable_loo_errors(
        LeverageCalculator(model_data, standardization, get_spectrum(0.0)),
        high_leverage_rows,
        penalties,
    )

    def summarize_second_pass(chunk_index: int) -> T:
        summary, row_indices = first_pass_results[chunk_index]
        if not len(row_indices):
            return summary
        chunk = model_data.take_rows(chunk_slices[chunk_index])
        errors, in_chunk_indices = compute_chunk_errors(chunk)
        errors[..., in_chunk_indices] = stable_errors[
            ..., np.searchsorted(high_leverage_rows, row_indices)
        ]
        return summarize(chunk, chunk.y - errors)

    return reduce(merge, parallel_map(summarize_second_pass, range(len(chunk_slices))))


def _compute_stable_loo_errors(
    calculator: LeverageCalculator, row_indices: IntArray, penalties: FloatArray
) -> FloatArray:
    """Return the errors of high-leverage rows, as (penalties, responses, rows).

    A leverage may be near 1 even under a moderate penalty: the row is an outlier, such as 999999
    for a missing value, or an unpenalized term fits it. Then q itself has lost its digits, and the
    model is refitted without the row.
    """
    spectrum = calculator.spectrum
    weights = calculator.model_data.weights[row_indices]
    unpenalized_rows = calculator.compute_stable_unpenalized_rows(row_indices)
    eigenvalues = np.sort(
        spectrum.eigenvalues[spectrum.penalized_mask & (spectrum.eigenvalues > 0)]
    )
    median_eigenvalue = (
        eigenvalues[[(len(eigenvalues) - 1) // 2]] if len(eigenvalues) else np.zeros(1)
    )
    refit_mask = (
        calculator.compute_one_minus_leverage(unpenalized_rows, weights, median_eigenvalue)[0]
        < REFIT_LEVERAGE_ATOL
    )

    one_minus_leverage = np.where(
        refit_mask, 1, calculator.compute_one_minus_leverage(unpenalized_rows, weights, penalties)
    )
    errors = calculator.compute_residuals(unpenalized_rows, penalties) / one_minus_leverage[:, None]
    for index in np.flatnonzero(refit_mask):
        errors[..., index] = _compute_loo_error_by_refit(
            calculator, int(row_indices[index]), penalties
        )
    return errors


def _compute_loo_error_by_refit(
    calculator: LeverageCalculator, row_index: int, penalties: FloatArray
) -> FloatArray:
    """Return one row's error, as (penalties, responses), from a fit to the other rows."""
    model_data, standardization = calculator.model_data, calculator.standardization
    train_data = InMemoryData(
        model_data.take_rows(np.delete(np.arange(len(model_data)), row_index))
    )
    spec = replace(
        standardization.spec, penalty_factors=standardization.penalty_scale**2, standardize=False
    )
    standardization = Standardization.from_rows(train_data, spec)
    spectrum = decompose_rows(train_data, standardization)
    if _count_unpenalized_directions(spectrum) < _count_unpenalized_directions(calculator.spectrum):
        raise FitError(UNIT_LEVERAGE_CAUSE, UNIT_LEVERAGE_ADVICE)
    coefficients = standardization.prepend_intercept(
        get_response_center(standardization), spectrum.compute_slopes(penalties)
    )
    test_row = model_data.take_rows(slice(row_index, row_index + 1))
    return np.asarray(
        (test_row.y - compute_linear_predictor(test_row.x, test_row.offset, coefficients))[..., 0]
    )


def _count_unpenalized_directions(spectrum: Spectrum) -> int:
    return int(np.count_nonzero(spectrum.eigenvalues[~spectrum.penalized_mask]))
