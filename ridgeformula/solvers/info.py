"""Which method solved a problem, for ``RidgePath.solver_info`` and the DEBUG log."""

from __future__ import annotations

import logging
from enum import StrEnum
from typing import NamedTuple

from ridgeformula.arrays import FloatArray

_logger = logging.getLogger("ridgeformula.solvers")


class Method(StrEnum):
    """The numerical methods, under their textbook names."""

    EIGENDECOMPOSITION = "eigendecomposition of the Gram matrix"
    QR = "QR and SVD"
    GRAM_LANCZOS = "Lanczos on the Gram matrix"
    DUAL_LANCZOS = "Lanczos on the dual system"
    GOLUB_KAHAN = "Golub-Kahan bidiagonalization"
    CONJUGATE_GRADIENTS = "preconditioned conjugate gradients"
    LBFGS = "L-BFGS with a Hessian preconditioner"
    ACTIVE_SET = "L-BFGS with an active set"
    CHOLESKY_REDUCTION = "row-space reduction by pivoted Cholesky"
    QR_REDUCTION = "row-space reduction by QR"


class SolverInfo(NamedTuple):
    """How a path was solved, as returned by `RidgePath.solver_info`.

    Attributes
    ----------
    method : str
        The numerical method. For wide data it may begin with a row-space reduction.
    iterations : int
        The iterations at the lambda that needed most, or for conjugate gradients their total.
        A direct method has 0.
    converged : bool
        Whether the method met its tolerance at every lambda.

    Examples
    --------
    >>> from ridgeformula import datasets, ridge
    >>> ridge("Salary ~ .", datasets.load("Hitters")).solver_info.converged
    True
    """

    method: str
    iterations: int
    converged: bool


class PathSolution(NamedTuple):
    """Coefficients as (penalties, outputs, 1 + columns), and the method that computed them."""

    coefficients: FloatArray
    info: SolverInfo


def create_solver_info(method: Method, iterations: int = 0, converged: bool = True) -> SolverInfo:
    return SolverInfo(method.value, int(iterations), bool(converged))


def log_method(method: Method, iterations: int = 0, converged: bool = True) -> None:
    _logger.debug("method=%s, iterations=%d, converged=%s", method, iterations, converged)
