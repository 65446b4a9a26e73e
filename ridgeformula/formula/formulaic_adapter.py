"""The interface to formulaic: term algebra, contrast matrices and interaction columns.

This is the only module that imports formulaic. It passes indices instead of names and levels, so
formulaic never parses, evaluates or formats user text.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Factor, OrderedSet, Term
from formulaic.transforms import contrasts
from scipy import sparse
from scipy.linalg import eigh_tridiagonal

from ridgeformula.arrays import FloatArray

VariableProduct: TypeAlias = Term  # A product of variables, identified by their indices.

POLY_RECURRENCE_MAX_LEVELS = 20  # Up to here, formulaic's polynomials are orthogonal to 3e-12.

_FORMULAIC_OPERATORS = {
    term_operator.symbol: term_operator.to_terms
    for term_operator in DefaultOperatorResolver().operators
}
_CONTRAST_CLASSES = {
    "sum": contrasts.SumContrasts,
    "helmert": contrasts.HelmertContrasts,
    "poly": contrasts.PolyContrasts,
    "poly by recurrence": contrasts.PolyContrasts,  # For any level count, in format version 1.
}


def make_product(variable_indices: Sequence[int]) -> VariableProduct:
    return Term([Factor(f"v{index}", eval_method="lookup") for index in variable_indices])


def get_variable_indices(product: VariableProduct) -> list[int]:
    return sorted(int(factor.expr.removeprefix("v")) for factor in product.factors)


def expand_operator(
    symbol: str, left: Collection[VariableProduct], right: Collection[VariableProduct]
) -> list[VariableProduct]:
    """Return the terms of ``left <symbol> right``, for ``*``, ``:``, ``/`` or ``%in%``."""
    if symbol == "%in%":  # formulaic reads a %in% b as b / a, and R as a:b
        symbol = ":"
        right = [functools.reduce(operator.mul, right)]
    return list(_FORMULAIC_OPERATORS[symbol](OrderedSet(left), OrderedSet(right)))


@functools.lru_cache(maxsize=32)
def build_coding_matrix(
    name: str | None, level_count: int, *, base: int = 0, as_sparse: bool
) -> Any:
    """Return a factor's coding matrix, of shape (levels, columns). It is cached: do not modify it.

    ``name`` is a ``Contrast.name``, or None for one indicator column per level. ``base`` is the
    index of the reference level of treatment contrasts.
    """
    if name == "poly" and level_count > POLY_RECURRENCE_MAX_LEVELS:
        return _compute_polynomial_contrasts(level_count)
    coding = (
        _CONTRAST_CLASSES[name]()
        if name in _CONTRAST_CLASSES
        else contrasts.TreatmentContrasts(base)
    )
    matrix = coding.get_coding_matrix(
        [*range(level_count)], reduced_rank=name is not None, sparse=as_sparse
    )
    return sparse.csr_array(matrix) if as_sparse else matrix.to_numpy(float)


def _compute_polynomial_contrasts(level_count: int) -> FloatArray:
    """Compute polynomial contrasts for level counts at which formulaic loses orthogonality.

    On n equally spaced points centred at 0, the orthonormal polynomials satisfy the three-term
    recurrence x p[k] = b[k+1] p[k+1] + b[k] p[k−1], with b[k]² = k² (n² − k²) / (4 (4k² − 1)).
    Their values at each point are therefore an eigenvector of the Jacobi matrix with off-diagonal
    b, signed so that p[0] > 0.
    """
    k = np.arange(1.0, level_count)
    off_diagonal = np.sqrt(k**2 * (level_count**2 - k**2) / (4 * (4 * k**2 - 1)))
    eigenvectors = eigh_tridiagonal(np.zeros(level_count), off_diagonal)[1]
    return np.asarray((eigenvectors[1:] * np.sign(eigenvectors[0])).T)


def build_interactions(
    variable_matrices: list[Any], terms: list[list[int]], as_sparse: bool
) -> list[Any]:
    """Return each term's columns. ``terms`` indexes ``variable_matrices``, each (rows, columns)."""
    context = {}
    for index, matrix in enumerate(variable_matrices):
        # formulaic multiplies column by column, and with the * of SciPy's older matrix class.
        matrix = sparse.csc_matrix(matrix) if as_sparse else np.asfortranarray(matrix)
        columns = {j: matrix[:, j] for j in range(matrix.shape[1])}
        context[f"v{index}"] = formulaic.FactorValues(columns, kind="numerical", encoded=True)
    model_matrix = formulaic.Formula(
        [*map(make_product, terms)], _ordering="none"
    ).get_model_matrix(
        pd.DataFrame(index=pd.RangeIndex(variable_matrices[0].shape[0])),
        context=context,
        ensure_full_rank=False,  # R's rank rule, which differs, has already been applied.
        na_action="ignore",
        output="sparse" if as_sparse else "pandas",
    )
    all_columns = model_matrix.__wrapped__ if as_sparse else model_matrix.to_numpy()
    column_counts = (
        math.prod(variable_matrices[index].shape[1] for index in term) for term in terms
    )
    column_offsets = itertools.accumulate(column_counts, initial=0)
    products = [all_columns[:, start:end] for start, end in itertools.pairwise(column_offsets)]
    return [sparse.csr_array(product) for product in products] if as_sparse else products
