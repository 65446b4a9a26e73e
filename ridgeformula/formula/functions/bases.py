"""R's basis expansions of a numeric column: poly, bs and ns."""

from __future__ import annotations

from typing import Any

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, validate_integer
from ridgeformula.formula.functions.aggregates import (
    combine_ranges,
    compute_value_range,
    fit_polynomial_recurrence,
)
from ridgeformula.formula.transform_state import StateDict, TransformState
from ridgeformula.formula.values import MatrixValue, as_column, as_vector
from ridgeformula.memory import check_memory

MAX_BASIS_DEGREE = 30
MAX_INTERVAL_COUNT = 1_000


def build_poly_basis(
    state: TransformState, x: Any, degree: Any = 1, *, raw: bool = False
) -> MatrixValue:
    """Build polynomials that are orthonormal over the training rows, or the raw powers."""
    x = as_column(x)
    degree = validate_integer("degree", degree, 1, MAX_BASIS_DEGREE)
    if raw:
        return MatrixValue.from_array(np.array([x**power for power in range(1, degree + 1)]))
    params = fit_polynomial_recurrence(state, x, degree)
    a = params["a"]
    b = [0.0, *params["b"]]
    if len(a) <= degree:
        raise RidgeError(f"degree = {degree} must be less than the {len(a)} distinct values")
    # Evaluate the three-term recurrence, starting from the zero and constant polynomials.
    basis = [np.zeros_like(x), np.full_like(x, params["count"] ** -0.5)]
    for j in range(degree):
        basis.append(((x - a[j]) * basis[-1] - b[j] * basis[-2]) / b[j + 1])
    return MatrixValue.from_array(np.array(basis[2:]))


def build_bspline_basis(
    state: TransformState,
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> MatrixValue:
    """Build a B-spline basis. The outer polynomial pieces extrapolate beyond the boundary knots."""
    x = as_column(x)
    degree = validate_integer("degree", degree, 1, MAX_BASIS_DEGREE)
    interior_knots, boundary_knots = _select_knots(
        state, x, knots, Boundary_knots, df, min_df=degree + bool(intercept)
    )
    splines = _build_bsplines(interior_knots, boundary_knots, degree, len(x))
    first_column = 0 if intercept else 1
    return MatrixValue.from_array(splines(x).T[first_column:])


def build_natural_spline_basis(
    state: TransformState,
    x: Any,
    df: Any = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> MatrixValue:
    """Build a natural cubic spline basis, which is linear beyond the boundary knots."""
    x = as_column(x)
    interior_knots, boundary_knots = _select_knots(
        state, x, knots, Boundary_knots, df, min_df=1 + bool(intercept)
    )
    splines = _build_bsplines(interior_knots, boundary_knots, 3, len(x))
    clipped_x = np.clip(x, *boundary_knots)
    basis = splines(clipped_x) + (x - clipped_x)[:, None] * splines(clipped_x, nu=1)
    # Natural splines are the B-spline combinations whose second derivative is 0 at both boundaries.
    first_column = 0 if intercept else 1
    second_derivatives = splines(boundary_knots, nu=2)[:, first_column:]
    null_space = np.linalg.qr(second_derivatives.T, mode="complete").Q[:, 2:]
    return MatrixValue.from_array((basis[:, first_column:] @ null_space).T)


def _build_bsplines(
    interior_knots: FloatArray, boundary_knots: FloatArray, degree: int, row_count: int
) -> Any:
    """Return all B-splines on the knots as one vector-valued function."""
    from scipy.interpolate import BSpline  # It is slow to import, and few formulas need it.

    basis_size = len(interior_knots) + degree + 1
    check_memory(3 * row_count * basis_size, "The spline basis", "Use fewer knots.")
    knot_vector = np.concatenate(
        [[boundary_knots[0]] * (degree + 1), interior_knots, [boundary_knots[1]] * (degree + 1)]
    )
    return BSpline(knot_vector, np.eye(basis_size), degree)


def _select_knots(
    state: TransformState, x: FloatArray, knots: Any, user_boundary: Any, df: Any, min_df: int
) -> tuple[FloatArray, FloatArray]:
    """Return the interior and boundary knots, which default to the quantiles and range of x."""
    knot_count = (
        0 if df is None else validate_integer("df", df, min_df, MAX_INTERVAL_COUNT) - min_df
    )
    use_quantiles = knots is None and knot_count > 0

    def fit_quantile_knots() -> StateDict:
        if user_boundary is None:
            params = combine_ranges([compute_value_range(x)])
            low, high = params["low"], params["high"]
        else:
            params = {}
            low, high = np.sort(as_vector(user_boundary))
        return params | {
            "knots": _compute_quantile_knots(x[(x >= low) & (x <= high)], knot_count, low, high)
        }

    params: StateDict = {}
    if use_quantiles:
        params = state.fit_from_all_rows(
            fit_quantile_knots, "Give explicit knots, as in knots = c(1, 2)."
        )
    elif user_boundary is None:
        params = state.fit_from_summaries(lambda: compute_value_range(x), combine_ranges)
    boundary_knots = np.sort(
        as_vector([params["low"], params["high"]] if user_boundary is None else user_boundary)
    )
    interior_knots = np.sort(as_vector(params["knots"] if use_quantiles else knots))

    if len(boundary_knots) != 2 or not (
        boundary_knots[0] < boundary_knots[1] and np.isfinite(boundary_knots).all()
    ):
        raise RidgeError(
            f"the boundary knots must be two different numbers, not {boundary_knots.tolist()}"
        )
    if len(interior_knots) > MAX_INTERVAL_COUNT or not np.all(
        (boundary_knots[0] < interior_knots) & (interior_knots < boundary_knots[1])
    ):
        message = (
            f"the knots must lie strictly between {boundary_knots[0]:g} and {boundary_knots[1]:g}."
        )
        if use_quantiles:
            message += " The quantiles of x are tied at a boundary: give knots, or a lower df."
        raise RidgeError(message)
    return interior_knots, boundary_knots


def _compute_quantile_knots(x: FloatArray, knot_count: int, low: float, high: float) -> list[float]:
    if not len(x):
        raise RidgeError(f"x has no values between the boundary knots {low:g} and {high:g}")
    knots = np.quantile(x, np.linspace(0, 1, knot_count + 2)[1:-1])
    # A tied quantile can equal a boundary knot. R moves it 1/8 of the way to the next knot.
    for boundary_knot in (low, high):
        other_knots = knots[knots != boundary_knot]
        if len(other_knots):
            knots[knots == boundary_knot] += (
                other_knots[np.argmin(abs(other_knots - boundary_knot))] - boundary_knot
            ) / 8
    return [float(knot) for knot in knots]
