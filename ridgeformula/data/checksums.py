"""Column checksums that detect a change in the values or the order of rows between Dask passes.

They are floating-point sums compared with a tolerance, and not hashes, because a column that Dask
computes from an aggregate may differ in its last bits from one pass to the next.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ridgeformula.arrays import DesignMatrix, FloatArray, ModelData

CHECKSUM_RTOL = 1e-9  # Exceeds the rounding error from a different order of summation.
PERIOD = 65_521  # A prime, so that it does not divide the usual partition sizes.
FREQUENCY = 25_027  # PERIOD / φ², which gives nearby rows very different phases.

_PHASES = np.exp(2j * np.pi * (np.arange(PERIOD) * FREQUENCY % PERIOD) / PERIOD)
_COSINES_AND_SINES = np.array([_PHASES.real, _PHASES.imag])


@dataclass(frozen=True)
class Checksums:
    """Checksums of consecutive rows. ``+`` concatenates, so partition boundaries do not matter.

    For each column of the response, the weights and the design, ``sums_of_squares`` is the sum of
    squares, which ignores the row order, and ``fourier_sums`` is one coefficient of the discrete
    Fourier transform, which depends on it. ``fold_sums`` is the sum of each response, with a phase
    for each row's fold.
    """

    row_count: int
    sums_of_squares: FloatArray
    fourier_sums: NDArray[np.complex128]
    fold_sums: NDArray[np.complex128]

    @classmethod
    def from_model_data(cls, model_data: ModelData) -> Checksums:
        row_count = len(model_data)
        periods = [_COSINES_AND_SINES] * (row_count // PERIOD)
        fourier_basis = np.hstack([*periods, _COSINES_AND_SINES[:, : row_count % PERIOD]])
        design = model_data.x
        dense_blocks = [
            model_data.y.T,
            np.ascontiguousarray(model_data.weights)[:, None],
            design.dense,
        ]
        block_sums = [fourier_basis @ block for block in dense_blocks]
        sums_of_squares = [np.einsum("ij,ij->j", block, block) for block in dense_blocks]
        if design.sparse_storage is not None:
            block_sums.append(_sum_by_pattern(design, fourier_basis) @ design.sparse_storage)
            sums_of_squares.append(
                _sum_by_pattern(design, np.ones((1, row_count)))[0] @ design.sparse_storage**2
            )
        real, imaginary = np.hstack(block_sums)
        return cls(
            row_count, np.hstack(sums_of_squares), real + 1j * imaginary, _sum_by_fold(model_data)
        )

    def __add__(self, other: Checksums) -> Checksums:
        return Checksums(
            self.row_count + other.row_count,
            self.sums_of_squares + other.sums_of_squares,
            self.fourier_sums + _PHASES[self.row_count % PERIOD] * other.fourier_sums,
            self.fold_sums + other.fold_sums,
        )

    def has_same_values(self, other: Checksums) -> bool:
        return self.row_count == other.row_count and np.allclose(
            self.sums_of_squares, other.sums_of_squares, rtol=CHECKSUM_RTOL, atol=0
        )

    def has_same_order(self, other: Checksums) -> bool:
        differences = np.abs(self.fourier_sums - other.fourier_sums)
        return bool(np.all(differences <= CHECKSUM_RTOL * np.sqrt(self.sums_of_squares)))

    def has_same_folds(self, other: Checksums) -> bool:
        differences = np.abs(self.fold_sums - other.fold_sums)
        # By the Cauchy-Schwarz inequality, this bounds the sum of the absolute responses.
        scale = np.sqrt(self.row_count * self.sums_of_squares[: len(differences)])
        return bool(np.all(differences <= CHECKSUM_RTOL * scale))


def _sum_by_pattern(design: DesignMatrix, row_values: FloatArray) -> FloatArray:
    """Sum ``row_values`` over the rows that share a row of ``design.sparse_storage``."""
    if design.sparse_storage is None or design.pattern_indices is None:
        return row_values
    return np.array(
        [np.bincount(design.pattern_indices, row, len(design.sparse_storage)) for row in row_values]
    )


def _sum_by_fold(model_data: ModelData) -> NDArray[np.complex128]:
    if model_data.fold_ids is None:
        return np.zeros(len(model_data.y), dtype=complex)
    fold_totals = np.array(
        [np.bincount(model_data.fold_ids, response) for response in model_data.y]
    )
    return np.asarray(fold_totals @ _PHASES[np.arange(fold_totals.shape[1]) % PERIOD])
