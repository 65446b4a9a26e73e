"""Chebyshev interpolation of a regularization path, which is analytic in log λ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from ridgeformula.arrays import FloatArray

# The least squares path has poles at k = −eigenvalue, which are π from the real axis in log k. The
# poles of other families are at about the same distance.
POLE_DISTANCE = np.pi
# With an eigenvalue bound of this multiple of the largest lambda, u is effectively log λ.
DEFAULT_EIGENVALUE_BOUND_RATIO = 1e6


@dataclass(frozen=True)
class ChebyshevInterpolator:
    """An interval of positive lambdas, in the variable u = log(λ / (λ + eigenvalue_bound)).

    Above the largest eigenvalue a path is nearly linear in 1 / λ, and needs few nodes. If
    ``eigenvalue_bound`` exceeds that eigenvalue, u compresses that range and the poles stay π away.
    """

    min_lambda: float
    max_lambda: float
    eigenvalue_bound: float

    @classmethod
    def from_lambdas(
        cls, lambdas: FloatArray, eigenvalue_bound: float | None = None
    ) -> ChebyshevInterpolator:
        return cls(
            lambdas.min(),
            lambdas.max(),
            eigenvalue_bound or DEFAULT_EIGENVALUE_BOUND_RATIO * lambdas.max(),
        )

    def _transform_lambdas(self, lambdas: FloatArray) -> FloatArray:
        return -np.log1p(self.eigenvalue_bound / lambdas)

    @property
    def _interval_endpoints(self) -> FloatArray:
        return self._transform_lambdas(np.array([self.min_lambda, self.max_lambda]))

    @property
    def interval_width(self) -> float:
        low, high = self._interval_endpoints
        return float(high - low)

    def compute_nodes(self, degree: int) -> FloatArray:
        """Return the nodes, decreasing, with both endpoints. Doubling ``degree`` retains them."""
        u = np.interp(chebyshev.chebpts2(degree + 1)[::-1], [-1, 1], self._interval_endpoints)
        return np.asarray(self.eigenvalue_bound / np.expm1(-u))

    @property
    def _log_decay_rate(self) -> float:
        """The log of the factor by which the Chebyshev coefficients decay with each degree.

        It is arsinh b, for poles that are b half-widths from the interval.
        """
        return float(np.arcsinh(2 * POLE_DISTANCE / max(self.interval_width, 1e-3)))

    def estimate_degree(self, relative_error: float) -> int:
        """Return the degree that should give this error, relative to the function's range."""
        return max(int(np.ceil(-np.log(relative_error) / self._log_decay_rate)), 2)

    def interpolate(self, node_values: FloatArray, lambdas: FloatArray) -> FloatArray:
        """Evaluate the interpolant of ``node_values``, whose first axis indexes the nodes."""
        degree = len(node_values) - 1
        basis = chebyshev.chebvander(
            np.interp(self._transform_lambdas(lambdas), self._interval_endpoints, [-1, 1]), degree
        )
        return np.tensordot(basis @ _build_chebyshev_transform(degree), node_values, 1)

    def estimate_errors(self, node_values: FloatArray) -> FloatArray:
        """Estimate the first omitted coefficient from each of the last two. Either may be 0."""
        last_transform_rows = _build_chebyshev_transform(len(node_values) - 1)[-2:]
        return np.tensordot(
            np.exp(-self._log_decay_rate * np.array([[2], [1]])) * last_transform_rows,
            node_values,
            1,
        )


def _build_chebyshev_transform(degree: int) -> FloatArray:
    angles = np.pi * np.outer(np.arange(degree + 1), np.arange(degree + 1)) / degree
    trapezoid_weights = np.concatenate([[0.5], np.ones(degree - 1), [0.5]])
    return np.asarray(2 / degree * np.cos(angles) * np.outer(trapezoid_weights, trapezoid_weights))
