"""The L-BFGS preconditioner of a batch of fits, which share a few Hessian factorizations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray, IntArray
from ridgeformula.solvers.newton.factorizations import (
    CholeskyFactorization,
    HessianFactorization,
    PerFitDiagonals,
    RestrictableFactorization,
    WoodburyFactorization,
)

FLOAT32_MIN_PIVOT_RATIO = 1e-4  # Single precision requires a larger min_pivot_ratio than this.


@dataclass(frozen=True)
class BatchPreconditioner:
    """Preconditioners for a batch of fits.

    Fit ``i`` uses ``factorizations[factorization_index[i]]``, scaled by ``weight_fraction[i]``.
    ``per_fit_diagonals`` replace the diagonal entries of the columns that a Schur complement
    eliminates.
    """

    factorizations: list[HessianFactorization]
    factorization_index: IntArray
    weight_fraction: FloatArray
    per_fit_diagonals: PerFitDiagonals | None = None
    _restricted_cache: dict[tuple[int, bytes], RestrictableFactorization] = field(
        default_factory=dict
    )

    @classmethod
    def from_factorizations(
        cls, factorizations: list[HessianFactorization], factorization_index: IntArray | None = None
    ) -> BatchPreconditioner:
        """Return the preconditioner of full-data fits, by default one for each factorization."""
        factorization_index = (
            np.arange(len(factorizations)) if factorization_index is None else factorization_index
        )
        return cls(factorizations, factorization_index, np.ones((len(factorization_index), 1)))

    @property
    def is_well_conditioned(self) -> bool:
        return (
            min(factorization.min_pivot_ratio for factorization in self.factorizations)
            > FLOAT32_MIN_PIVOT_RATIO
        )

    @property
    def supports_per_fit_diagonals(self) -> bool:
        return not isinstance(self.factorizations[0], CholeskyFactorization | WoodburyFactorization)

    def select_fits(self, fit_indices: IntArray | BoolArray) -> BatchPreconditioner:
        per_fit_diagonals = self.per_fit_diagonals and self.per_fit_diagonals.select_fits(
            fit_indices
        )
        return replace(
            self,
            factorization_index=self.factorization_index[fit_indices],
            weight_fraction=self.weight_fraction[fit_indices],
            per_fit_diagonals=per_fit_diagonals,
        )

    def attach_diagonals(
        self, hessian_diagonals: FloatArray | None, ridges: FloatArray
    ) -> BatchPreconditioner:
        """Return a copy with the sparse columns' ``hessian_diagonals``, if there are any."""
        if hessian_diagonals is None:
            return self
        ridge, weight_fractions = (
            ridges[:, None, -hessian_diagonals.shape[-1] :],
            self.weight_fraction[:, None],
        )
        return replace(
            self,
            per_fit_diagonals=PerFitDiagonals(
                hessian_diagonals / weight_fractions, ridge / weight_fractions
            ),
        )

    @property
    def _restrictable_factorizations(self) -> list[RestrictableFactorization]:
        """The factorizations of a problem with bounds, which always has a single output."""
        return cast("list[RestrictableFactorization]", self.factorizations)

    def matvec(self, vectors: FloatArray) -> FloatArray:
        products = vectors * self.weight_fraction
        for index, fit_slice in self._iterate_fit_groups():
            products[fit_slice] = self._restrictable_factorizations[index].matvec(
                products[fit_slice]
            )
        return products

    def solve(self, rhs: FloatArray, free_mask: BoolArray | None = None) -> FloatArray:
        """Return H⁻¹ b for each fit's row b of ``rhs``, restricted to any ``free_mask``."""
        solution = rhs / self.weight_fraction
        if free_mask is not None:
            self._solve_restricted(solution, free_mask)
            return solution
        for index, fit_slice in self._iterate_fit_groups():
            solution[fit_slice] = self.factorizations[index].solve(
                solution[fit_slice],
                self.per_fit_diagonals and self.per_fit_diagonals.select_fits(fit_slice),
            )
        return solution

    def _solve_restricted(self, solution: FloatArray, free_mask: BoolArray) -> None:
        """Solve in place on each fit's free coefficients.

        Restricted factorizations are cached, because adjacent fits and successive iterations often
        have the same active set.
        """
        fits_by_key: dict[tuple[int, bytes], list[int]] = {}
        for fit_index, cache_key in enumerate(
            zip(self.factorization_index.tolist(), map(bytes, free_mask), strict=True)
        ):
            fits_by_key.setdefault(cache_key, []).append(fit_index)
        if len(self._restricted_cache) > 2 * len(self.factorizations) + 2 * len(free_mask):
            for cache_key in self._restricted_cache.keys() - fits_by_key.keys():
                del self._restricted_cache[cache_key]
        solution *= free_mask
        # In this order, the free entries of each key are contiguous in ``free_entries``.
        fit_order = [fit_index for fit_indices in fits_by_key.values() for fit_index in fit_indices]
        ordered_solution, ordered_free_mask = solution[fit_order], free_mask[fit_order]
        free_entries, free_counts, start = (
            ordered_solution[ordered_free_mask],
            free_mask.sum(axis=1).tolist(),
            0,
        )
        for cache_key, fit_indices in fits_by_key.items():
            if not (free_count := free_counts[fit_indices[0]]):
                continue
            if cache_key not in self._restricted_cache:
                column_indices = free_mask[fit_indices[0]].nonzero()[0]
                self._restricted_cache[cache_key] = self._restrictable_factorizations[
                    cache_key[0]
                ].restrict_columns(column_indices)
            rhs_block = free_entries[start : start + len(fit_indices) * free_count].reshape(
                len(fit_indices), free_count
            )
            rhs_block[:] = self._restricted_cache[cache_key].solve(rhs_block)
            start += rhs_block.size
        ordered_solution[ordered_free_mask] = free_entries
        solution[fit_order] = ordered_solution

    def _iterate_fit_groups(self) -> Iterator[tuple[int, slice]]:
        """Yield each factorization index with the slice of consecutive fits that use it."""
        group_starts = [0, *np.flatnonzero(np.diff(self.factorization_index)) + 1]
        for start, stop in zip(
            group_starts, [*group_starts[1:], len(self.factorization_index)], strict=True
        ):
            yield int(self.factorization_index[start]), slice(start, stop)
