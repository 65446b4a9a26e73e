"""R's aggregate functions. New rows use the aggregate of the training rows.

Missing values are always skipped, so ``na.rm`` is accepted and has no effect.
"""

from __future__ import annotations

import functools
from fractions import Fraction
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.functions.power_sums import PowerSums, sum_exactly
from ridgeformula.formula.transform_state import StateDict, TransformState
from ridgeformula.formula.values import as_column, as_vector, has_rows

NO_VALUES_MESSAGE = "the training rows have no non-missing values of its argument"
# Lanczos breakdown: a residual norm below this fraction of the range of x is rounding error.
RECURRENCE_BREAKDOWN_RTOL = 1e-11

_QUARTILES = [0.0, 0.25, 0.5, 0.75, 1.0]


def drop_missing_values(x: FloatArray) -> FloatArray:
    if np.isinf(x).any():
        raise RidgeError(f"its argument has {np.isinf(x).sum():,} infinite value(s)")
    return x[~np.isnan(x)]


def fit_polynomial_recurrence(state: TransformState, x: FloatArray, degree: int) -> StateDict:
    """Fit the ``count`` of non-missing x and the recurrence of its orthonormal polynomials.

    The three-term recurrence is b[j] p[j+1] = (x − a[j]) p[j] − b[j−1] p[j−1], so a[0] is the mean
    and b[0] the standard deviation, with divisor n. It ends early if x has too few distinct values.
    """

    def summarize_partition() -> StateDict | None:
        observed_values = drop_missing_values(x)
        return (
            _run_stieltjes_lanczos(observed_values, np.ones(len(observed_values)), degree)
            if len(observed_values)
            else None
        )

    return state.fit_from_summaries(
        summarize_partition, functools.partial(_combine_recurrences, degree)
    )


def _run_stieltjes_lanczos(x: FloatArray, weights: FloatArray, degree: int) -> StateDict:
    """Run Lanczos on diag(x) from the constant polynomial, with full reorthogonalisation."""
    total_weight = float(weights.sum())
    mean = float(x.min() + weights @ (x - x.min()) / total_weight)
    centered = x - mean
    basis = [np.sqrt(weights / total_weight)]
    a: list[float] = []
    b: list[float] = []
    while True:
        residual = centered * basis[-1]
        a.append(mean + float(residual @ basis[-1]))
        if len(a) > degree:
            break
        for basis_vector in reversed(basis):
            residual -= (residual @ basis_vector) * basis_vector
        residual_norm = float(np.linalg.norm(residual))
        if residual_norm <= RECURRENCE_BREAKDOWN_RTOL * np.ptp(x):
            break
        b.append(residual_norm)
        basis.append(residual / residual_norm)
    return {"count": total_weight, "a": a, "b": b}


def _combine_recurrences(degree: int, summaries: list[StateDict | None]) -> StateDict:
    """Combine the partitions' recurrences into the recurrence of all rows.

    A recurrence defines a Gauss quadrature rule (Golub–Welsch): the eigenvalues of its Jacobi
    matrix, weighted by the squared first entries of the eigenvectors, have the same moments as the
    rows.
    """
    recurrences = [summary for summary in summaries if summary]
    if not recurrences:
        raise RidgeError(NO_VALUES_MESSAGE)
    if len(recurrences) == 1:
        return recurrences[0]
    quadrature_nodes = []
    quadrature_weights = []
    for recurrence in recurrences:
        eigenvalues, eigenvectors = eigh_tridiagonal(recurrence["a"], recurrence["b"])
        quadrature_nodes.append(eigenvalues)
        quadrature_weights.append(recurrence["count"] * eigenvectors[0] ** 2)
    combined_recurrence = _run_stieltjes_lanczos(
        np.concatenate(quadrature_nodes), np.concatenate(quadrature_weights), degree
    )
    return combined_recurrence | {"count": sum(recurrence["count"] for recurrence in recurrences)}


def compute_value_range(x: FloatArray) -> StateDict:
    """Return the ``low`` and ``high`` of the non-missing x, or an empty dict if there are none."""
    observed_values = drop_missing_values(x)
    return (
        {"low": float(observed_values.min()), "high": float(observed_values.max())}
        if len(observed_values)
        else {}
    )


def combine_ranges(summaries: list[StateDict]) -> StateDict:
    bounds = [bound for summary in summaries for bound in summary.values()]
    if not bounds:
        raise RidgeError(NO_VALUES_MESSAGE)
    return {"low": min(bounds), "high": max(bounds)}


def _combine_extrema(bound: str, summaries: list[StateDict]) -> StateDict:
    """Return only ``bound`` of the range. The other is a training value that need not be saved."""
    return {bound: combine_ranges(summaries)[bound]}


def compute_extremum(bound: str, state: TransformState, *values: Any, na_rm: bool = True) -> float:
    """Compute ``min`` or ``max`` of all ``values``, for a ``bound`` of "low" or "high"."""

    def summarize_partition() -> StateDict:
        arrays = [as_column(value) if has_rows(value) else as_vector(value) for value in values]
        return compute_value_range(np.concatenate(arrays))

    return float(
        state.fit_from_summaries(summarize_partition, functools.partial(_combine_extrema, bound))[
            bound
        ]
    )


def _fit_mean_and_variance(state: TransformState, x: FloatArray) -> StateDict:
    """Fit the ``count``, ``mean`` and ``variance`` of the non-missing values of x."""
    params = state.fit_from_summaries(
        lambda: PowerSums.from_values(drop_missing_values(x)), _combine_power_sums
    )
    if "mean" in params:
        return params
    # Files of formats 1 and 2 store the output of fit_polynomial_recurrence instead.
    value_count = params["count"]
    mean_square = params["b"][0] ** 2 if params["b"] else 0.0
    variance = mean_square * value_count / max(value_count - 1, 1)
    return {"count": value_count, "mean": params["a"][0], "variance": variance}


def _combine_power_sums(summaries: list[PowerSums]) -> StateDict:
    power_sums = sum(summaries, PowerSums())
    if not power_sums.value_count:
        raise RidgeError(NO_VALUES_MESSAGE)
    return {
        "count": power_sums.value_count,
        "mean": power_sums.mean,
        "variance": power_sums.variance,
    }


def compute_mean(state: TransformState, x: Any, *, na_rm: bool = True) -> float:
    def summarize_partition() -> tuple[int, Fraction]:
        observed_values = drop_missing_values(as_column(x))
        return len(observed_values), sum_exactly(observed_values)

    params = state.fit_from_summaries(summarize_partition, _combine_means)
    return float(params["mean"] if "mean" in params else params["a"][0])  # Formats 1 and 2 use "a".


def _combine_means(summaries: list[tuple[int, Fraction]]) -> StateDict:
    value_counts, totals = zip(*summaries, strict=True)
    if not any(value_counts):
        raise RidgeError(NO_VALUES_MESSAGE)
    return {"mean": float(sum(totals) / sum(value_counts))}


def compute_sd(state: TransformState, x: Any, na_rm: bool = True) -> float:
    return _compute_rms_deviation(_fit_mean_and_variance(state, as_column(x)), 0.0)


def _compute_rms_deviation(params: StateDict, center_offset: float) -> float:
    """Return the RMS deviation, with divisor n − 1, about the mean plus ``center_offset``."""
    value_count = params["count"]
    return float(
        np.sqrt(params["variance"] + center_offset**2 * value_count / max(value_count - 1, 1))
    )


def scale_column(
    state: TransformState, x: Any, center: Any = True, scale: Any = True
) -> FloatArray:
    """Return (x − center) / scale. Each is a number, TRUE to fit it in training, or FALSE."""
    x = as_column(x)
    params = _fit_mean_and_variance(state, x)
    center_value = params["mean"] if center is True else float(center)
    if scale is False:
        return np.asarray(x - center_value)
    divisor = (
        _compute_rms_deviation(params, center_value - params["mean"])
        if scale is True
        else float(scale)
    )
    if not divisor:
        raise RidgeError("the scale is 0, and a constant cannot be scaled")
    return np.asarray((x - center_value) / divisor)


def compute_quantiles(
    state: TransformState, x: Any, probs: Any = _QUARTILES, na_rm: bool = True, names: bool = True
) -> Any:
    def fit_quantiles() -> StateDict:
        observed_values = drop_missing_values(as_column(x))
        if not len(observed_values):
            raise RidgeError(NO_VALUES_MESSAGE)
        return {"quantiles": _interpolate_quantiles(observed_values, as_vector(probs)).tolist()}

    advice = "Compute it first, and put its value in the formula."
    quantiles = state.fit_from_all_rows(fit_quantiles, advice)["quantiles"]
    return quantiles[0] if len(quantiles) == 1 else quantiles


def _interpolate_quantiles(values: FloatArray, probs: FloatArray) -> FloatArray:
    """Compute Hyndman and Fan's type 7 quantiles, with 1-based ranks.

    ``np.quantile`` uses 0-based ranks and so rounds differently from R. The rounding determines
    whether a row equal to the quantile compares as greater than it.
    """
    if not np.all((probs >= 0) & (probs <= 1)):
        raise RidgeError(f"probs must be between 0 and 1, not {format_values(probs.tolist())}")
    ranks = 1 + (len(values) - 1) * probs
    indices = np.array([np.floor(ranks), np.ceil(ranks)], dtype=np.intp) - 1
    lower, upper = np.partition(values, np.unique(indices))[indices]
    weights = ranks % 1
    return np.asarray(np.where(lower == upper, lower, (1 - weights) * lower + weights * upper))


def compute_median(state: TransformState, x: Any, na_rm: bool = True) -> Any:
    return compute_quantiles(state, x, 0.5)
