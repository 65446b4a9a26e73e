"""The interface between the solvers and the rest of the package.

Every solver minimizes deviance + k Σ (penalty_scale_j β_j)², where k is the penalty and
``penalty_scale`` comes from its ``Standardization``. Results refer to the original design columns,
and do not depend on earlier calls.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ridgeformula.arrays import FloatArray, IntArray, ModelData
from ridgeformula.data.chunked import ChunkedData
from ridgeformula.data.splits import Splits
from ridgeformula.errors import FitError
from ridgeformula.solvers.covariance import FactoredCovariance
from ridgeformula.solvers.info import PathSolution
from ridgeformula.solvers.spectrum import Spectrum
from ridgeformula.solvers.split_fits import SplitFits
from ridgeformula.solvers.standardization import Standardization

T = TypeVar("T")


class SeparationError(FitError):
    """Some coefficients diverge, because their columns separate the responses.

    ``columns`` indexes the design columns or, if ``at_every_lambda``, the unpenalized columns.
    """

    def __init__(self, columns: IntArray, at_every_lambda: bool = False) -> None:
        super().__init__(
            "The fit does not exist.", "Penalise the separating columns, or drop them."
        )
        self.column_indices, self.at_every_lambda = columns, at_every_lambda

    def __reduce__(self) -> tuple[Any, ...]:
        # By default, unpickling would call the constructor with the cause and the advice.
        return type(self), (self.column_indices, self.at_every_lambda), vars(self)


class Solver(Protocol):
    """The ridge problem of one training set. A penalty without a fit raises ``FitError``."""

    @property
    def standardization(self) -> Standardization: ...

    @property
    def decomposition_size(self) -> int:
        """The order of the matrices that degrees of freedom and covariances need."""

    @property
    def null_intercepts(self) -> FloatArray:
        """The intercept of each output in the model with only an intercept and the offset."""

    @property
    def null_score_norm(self) -> float:
        """The approximate norm of the null model's row scores, in the units of the null score."""

    @property
    def null_deviance(self) -> FloatArray:
        """The deviance of the null model, for each response or in total."""

    @property
    def rank(self) -> int:
        """The number of independent columns."""

    @property
    def negligible_penalty(self) -> float:
        """A penalty so small that the effective degrees of freedom are near the rank."""

    def compute_null_score(self, with_unpenalized: bool) -> FloatArray:
        """Return XᵀW score, as (outputs, columns), at the null model.

        If ``with_unpenalized``, that model includes the unpenalized columns.
        """

    def filter_fittable_penalties(self, penalties: FloatArray) -> FloatArray:
        """Return those of the decreasing ``penalties`` that have a fit. Raise if none has."""

    def compute_coefficients(self, penalties: FloatArray, coarse: bool = False) -> FloatArray:
        """Return (penalties, outputs, 1 + columns). ``coarse`` loosens a fold's tolerance."""

    def solve_path(self, penalties: FloatArray, coarse: bool = False) -> PathSolution:
        """Return the ``coefficients``, with the method and iteration count that they took."""

    def compute_deviance(self, penalties: FloatArray) -> FloatArray:
        """Return the deviance as (penalties, responses), or its total as (penalties, 1)."""

    def compute_df(self, penalties: FloatArray) -> FloatArray:
        """Return the effective degrees of freedom, without the intercept."""

    def compute_loglik(self, penalties: FloatArray) -> FloatArray: ...

    def estimate_dispersion(self, penalty: float, df_resid: float) -> FloatArray:
        """Return the residual covariance of the responses, or a dispersion as a 1 × 1 matrix."""

    def compute_covariance(self, penalty: float) -> FactoredCovariance: ...

    def compute_spectrum(self, penalty: float | None = None) -> Spectrum:
        """Return the least squares spectrum, accurate at ``penalty`` and above.

        With None, it is accurate down to the smallest penalty that is cheap to reach.
        """

    def reduce_loo_predictions(
        self,
        penalties: FloatArray,
        summarize: Callable[[ModelData, FloatArray], T],
        merge: Callable[[T, T], T],
    ) -> T:
        """Summarize the leave-one-out η of each chunk of rows, and merge the summaries."""

    def fit_splits(self, chunked_data: ChunkedData, splits: Splits) -> SplitFits:
        """Fit each split. ``chunked_data`` is this solver's training data, with fold ids."""


class ColumnSolver(Solver, Protocol):
    """A solver whose unknowns are the slopes themselves. It can solve a reduced problem."""

    @property
    def reduced_negligible_penalty(self) -> float:
        """``negligible_penalty``, if the columns come from a pivoted row-space reduction."""
