"""Calls to LAPACK that check the status code, ``info``, which SciPy only returns."""

from __future__ import annotations

from scipy.linalg import lapack

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import FitError


def check_lapack_status(routine: str, info: int) -> None:
    """Raise ``FitError`` unless the ``info`` that a LAPACK ``routine`` returned is 0."""
    if info:
        raise FitError(
            f"A matrix factorisation failed: LAPACK's {routine} returned info={info}.",
            "Use a larger lambda, or rescale the columns and the response.",
        )


def invert_lower_triangular(lower_triangle: FloatArray) -> FloatArray:
    """Return the inverse of a lower triangular matrix."""
    inverse: FloatArray
    inverse, info = lapack.dtrtri(lower_triangle, lower=1)
    check_lapack_status("dtrtri", info)
    return inverse
