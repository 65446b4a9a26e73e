"""Construction of a fitted model, and the quantities that it computes at any lambda."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ridgeformula.arrays import FloatArray, ModelData
from ridgeformula.data.containers import detect_library
from ridgeformula.design import column_arguments
from ridgeformula.design.plan import DesignOptions
from ridgeformula.design.schema import DesignSchema
from ridgeformula.errors import FitError, RidgeError, check_choice, emit_warning, format_values
from ridgeformula.families.cox.event_times import STATUS_INDEX
from ridgeformula.families.family import Family, ResponseMoments
from ridgeformula.memory import check_memory
from ridgeformula.model.capabilities import Capabilities, Feature
from ridgeformula.model.cost_model import CostModel, StatisticsSelection
from ridgeformula.model.data_source import DataSource
from ridgeformula.model.memory_source import MemorySource
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.model.prediction import PredictionData, apply_single_threaded, apply_to_new_data
from ridgeformula.model.risk_reference import compute_risk_reference
from ridgeformula.selection import criteria
from ridgeformula.selection.evaluators import collect_responses
from ridgeformula.selection.grid import build_lambda_grid
from ridgeformula.selection.selected_lambda import CURVE_RULES, SelectedLambda
from ridgeformula.solvers.bounds import Bounds
from ridgeformula.solvers.config import SolverConfig
from ridgeformula.solvers.covariance import FactoredCovariance
from ridgeformula.solvers.factory import create_solver
from ridgeformula.solvers.info import SolverInfo
from ridgeformula.solvers.interface import SeparationError, Solver
from ridgeformula.solvers.standardization import ColumnScaleError, ProblemSpec, Standardization

SUMMATION_CHUNK_CELLS = 2**20  # entries of the design matrix
MIN_SUMMATION_CHUNK_ROWS = 1024  # regardless of the column count


@dataclass(frozen=True)
class FittedModel:
    """A fitted model with its data and its solver.

    Its methods take lambdas in the user's convention, and convert them to the solver's penalties.
    """

    model_info: ModelInfo
    data_source: DataSource
    solver: Solver
    capabilities: Capabilities
    _selection_cache: dict[str, SelectedLambda] = field(default_factory=dict)
    _coefficient_cache: dict[bytes, FloatArray] = field(default_factory=dict)

    @classmethod
    def from_data(
        cls,
        options: DesignOptions,
        data: Any,
        family: Family,
        *,
        penalty_factor: Any,
        lower_limits: Any,
        upper_limits: Any,
        standardize: bool,
        convention: str,
        config: SolverConfig,
    ) -> FittedModel:
        """Read ``data``, create a solver for it, and build the ``ModelInfo``."""
        capabilities = Capabilities(family, is_dask=detect_library(data) == "dask")
        data_source = _create_data_source(options, data, capabilities)
        schema = data_source.schema
        penalty_factors = column_arguments.resolve_penalty_factors(penalty_factor, schema)
        lower_bounds, upper_bounds = column_arguments.resolve_bounds(
            lower_limits, upper_limits, schema
        )
        bounds = (
            Bounds(lower_bounds, upper_bounds)
            if np.isfinite([lower_bounds, upper_bounds]).any()
            else None
        )
        capabilities = replace(
            capabilities, has_bounds=bool(bounds), output_count=len(schema.response.output_names)
        )
        if bounds:
            capabilities.check_supported(Feature.BOUNDS)
        pool_ids = schema.layout.pool_ids if schema.coding == "pooled" else None
        has_intercept = schema.formula.has_intercept and family.has_intercept
        spec = ProblemSpec(
            family,
            penalty_factors,
            standardize,
            has_intercept,
            convention,
            pool_ids,
            bounds,
            config=config,
        )
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # Standardization reports overflow.
                solver = create_solver(data_source.chunked_data, spec)
        except ColumnScaleError as error:
            output_labels = map(str, family.get_output_labels(schema.response))
            raise RidgeError(error.describe([*schema.column_names, *output_labels])) from None
        standardization = solver.standardization
        with data_source.missing_counts.annotate_errors():
            _check_variation(schema, standardization)
        model_info = ModelInfo(
            schema=schema.attach_missing_counts(data_source.missing_counts),
            family=family,
            convention=convention,
            penalty_units={
                name: standardization.get_penalty_unit(name) for name in ("glmnet", "textbook")
            },
            standardize=standardize,
            penalty_factors=penalty_factors,
            bounds=bounds,
            is_weighted=options.weights is not None,
            weights_column=options.weights if isinstance(options.weights, str) else None,
            nobs=standardization.row_count,
            n_dropped=data_source.missing_counts.dropped_rows,
            column_centers=standardization.center,
            column_sds=standardization.sd,
            null_deviance=float(solver.null_deviance.sum()),
            date_source=data_source.describe_date_location(),
            event_count=_count_events(data_source) if family.has_risk_sets else None,
            risk_reference=_compute_risk_reference(data_source, standardization),
        )
        problem_size = solver.decomposition_size * family.count_slope_vectors(
            len(model_info.output_labels)
        )
        return cls(
            model_info, data_source, solver, replace(capabilities, problem_size=problem_size)
        )

    @property
    def standardization(self) -> Standardization:
        return self.solver.standardization

    # Supported features

    def is_supported(self, feature: Feature) -> bool:
        return self.capabilities.get_unsupported_reason(feature) is None

    def check_supported(self, feature: Feature) -> None:
        self.capabilities.check_supported(feature)

    def select_statistics(self, lambda_: float, needs_unpenalized: bool) -> StatisticsSelection:
        """Return the statistics at ``lambda_`` that are within the budget of a default output."""
        return self._cost_model.select_statistics(self._to_penalty(lambda_), needs_unpenalized)

    @property
    def _cost_model(self) -> CostModel:
        return CostModel(self.model_info, self.data_source.chunked_data, self.solver)

    # Training data

    def require_memory_source(self) -> MemorySource:
        """Return the in-memory training data. Raise ``RidgeError`` for a Dask frame."""
        self.check_supported(Feature.FITTED_ROWS)
        assert isinstance(self.data_source, MemorySource)
        return self.data_source

    def sum_over_chunks(
        self, summarize: Callable[[ModelData], Any], chunk_rows: int | None = None
    ) -> Any:
        """Return the sum of ``summarize`` over chunks of about ``chunk_rows`` fitted rows."""
        chunked_data = self.data_source.chunked_data
        if chunk_rows is None:
            cells_per_row = len(self.model_info.output_labels) + chunked_data.meta.x.dense.shape[1]
            chunk_rows = max(SUMMATION_CHUNK_CELLS // cells_per_row, MIN_SUMMATION_CHUNK_ROWS)
        return chunked_data.reduce_chunks(summarize, operator.add, chunk_rows)

    def apply_to_rows(
        self, func: Callable[[PredictionData], Any], newdata: Any, unseen: str
    ) -> Any:
        """Apply ``func`` to ``newdata``, or to the fitted rows if it is None."""
        if newdata is not None:
            return apply_to_new_data(self.model_info, func, newdata, unseen)
        return self.data_source.apply_to_fitted_rows(
            lambda model_data, index: apply_single_threaded(
                func, PredictionData.from_model_data(model_data, index)
            )
        )

    # Lambdas

    def build_default_grid(self, lambda_count: int, lambda_min_ratio: float | None) -> FloatArray:
        with self._translate_separation_error():
            return build_lambda_grid(self.solver, lambda_count, lambda_min_ratio)

    def filter_fittable_lambdas(self, lambdas: FloatArray) -> FloatArray:
        """Return the decreasing ``lambdas`` at which a fit exists, and warn about the others."""
        penalties = self.standardization.to_penalties(lambdas)
        with self._translate_separation_error():
            fittable_mask = np.isin(penalties, self.solver.filter_fittable_penalties(penalties))
        if not fittable_mask.all():
            try:  # Repeat the first failed fit to get its error message.
                self.compute_coefficients(lambdas[~fittable_mask][:1])
            except FitError as error:
                omitted_lambdas = format_values(lambdas[~fittable_mask])
                emit_warning(f"Lambda {omitted_lambdas} was left out of the path. {error}")
        return lambdas[fittable_mask]

    def select_by_rule(self, rule: str) -> SelectedLambda:
        if rule in CURVE_RULES:
            raise RidgeError(f's="{rule}" comes from a validation curve: call cv() or loo() first.')
        check_choice("s, as a rule,", rule, [*criteria.RULE_DESCRIPTIONS, *CURVE_RULES])
        is_information_criterion = rule in criteria.INFORMATION_CRITERIA
        self.check_supported(
            Feature.LIKELIHOOD_RULE if is_information_criterion else Feature.GAUSSIAN_RULE
        )
        if rule not in self._selection_cache:
            lambda_ = criteria.select_lambda_by_rule(
                self.solver, rule, self.model_info.bic_sample_size
            )
            self._selection_cache[rule] = SelectedLambda(
                lambda_, rule, f"by {criteria.RULE_DESCRIPTIONS[rule]}"
            )
        return self._selection_cache[rule]

    def select_by_df(self, df: Any) -> SelectedLambda:
        """Return the lambda at which the effective degrees of freedom equal ``df``."""
        if not isinstance(df, numbers.Real):
            raise RidgeError(f"df must be a number, not {df!r:.60}.")
        self.check_supported(Feature.LAMBDA_BY_DF)
        return SelectedLambda(
            criteria.find_lambda_for_df(self.solver, float(df)),
            description=f"set to give df = {df:g}",
        )

    # Quantities at specified lambdas

    def compute_coefficients(self, lambdas: FloatArray) -> FloatArray:
        """Return read-only coefficients. The most recent result is cached for repeated calls."""
        cache_key = lambdas.tobytes()
        if (coefficients := self._coefficient_cache.get(cache_key)) is None:
            coefficient_count = (
                len(lambdas) * len(self.model_info.output_labels) * len(self.model_info.column_sds)
            )
            check_memory(
                3 * coefficient_count,
                f"A table of {coefficient_count:,} coefficients",
                "Use fewer lambdas.",
            )
            with self._translate_separation_error():
                coefficients = self.solver.compute_coefficients(
                    self.standardization.to_penalties(lambdas)
                )
            coefficients = np.ascontiguousarray(coefficients)
            coefficients.flags.writeable = False
            self._coefficient_cache.clear()
            self._coefficient_cache[cache_key] = coefficients
        return coefficients

    def describe_method(self, lambdas: FloatArray) -> SolverInfo:
        return self.solver.solve_path(self.standardization.to_penalties(lambdas)).info

    def compute_deviance(self, lambdas: FloatArray) -> FloatArray:
        return np.asarray(
            self.solver.compute_deviance(self.standardization.to_penalties(lambdas)).sum(axis=1)
        )

    def compute_deviance_ratio(self, lambdas: FloatArray) -> FloatArray:
        return 1 - self.compute_deviance(lambdas) / self.model_info.null_deviance

    def compute_df(self, lambdas: FloatArray) -> FloatArray:
        self.check_supported(Feature.DF)
        return self.solver.compute_df(self.standardization.to_penalties(lambdas))

    def try_compute_df(self, lambdas: FloatArray) -> FloatArray | None:
        """Return the effective df, or None if unsupported or too slow for a plot or printout."""
        penalty = self._to_penalty(lambdas.min())
        is_within_budget = self.is_supported(Feature.DF) and self._cost_model.can_afford_df(
            penalty, len(lambdas)
        )
        return self.compute_df(lambdas) if is_within_budget else None

    def compute_loglik(self, lambda_: float) -> float:
        """Return the log likelihood, or NaN if the family has only a quasi-likelihood."""
        if not self.model_info.family.has_likelihood:
            return np.nan
        return float(self.solver.compute_loglik(np.array([self._to_penalty(lambda_)]))[0])

    def compute_dispersion(self, lambda_: float, df_resid: float) -> FloatArray:
        self.check_supported(Feature.DF)
        return self.solver.estimate_dispersion(self._to_penalty(lambda_), df_resid)

    def compute_factored_covariance(self, lambda_: float) -> FactoredCovariance:
        self.check_supported(Feature.COVARIANCE)
        return self.solver.compute_covariance(self._to_penalty(lambda_))

    @contextmanager
    def _translate_separation_error(self) -> Iterator[None]:
        """Convert a ``SeparationError``, which has column indices, to one with column names."""
        try:
            yield
        except SeparationError as error:
            column_names = np.array(self.model_info.schema.column_names)
            separated_responses = self.model_info.family.separation_description
            if error.at_every_lambda:
                unpenalized_names = column_names[self.standardization.unpenalized_mask]
                raise FitError(
                    f"The fit does not exist at any lambda: {separated_responses} are separated "
                    f"by the unpenalised {format_values(unpenalized_names[error.column_indices])}.",
                    "Penalise those terms, or merge rare levels.",
                ) from None
            separating_columns = (
                format_values(column_names[error.column_indices]) or "the predictors"
            )
            raise FitError(
                f"The fit does not exist at lambda = 0: {separated_responses} are separated by "
                f"{separating_columns}.",
                "Any larger lambda has a fit.",
            ) from None

    def _to_penalty(self, lambda_: float) -> float:
        return float(self.standardization.to_penalties(np.array(lambda_)))


def _create_data_source(
    options: DesignOptions, data: Any, capabilities: Capabilities
) -> DataSource:
    family = capabilities.family
    capabilities.check_supported(Feature.FIT)
    if not isinstance(options.weights, str | None):
        capabilities.check_supported(Feature.PER_ROW_VALUES)
    if capabilities.is_dask:
        from ridgeformula.model.dask_source import DaskSource  # Dask is optional.

        return DaskSource.from_options(options, data, family)
    return MemorySource.from_options(options, data, family)


def _count_events(data_source: DataSource) -> int:
    y, weights = collect_responses(data_source.chunked_data)
    return int(np.count_nonzero(y[STATUS_INDEX] * weights))


def _compute_risk_reference(
    data_source: DataSource, standardization: Standardization
) -> FloatArray | None:
    if not standardization.spec.family.has_risk_sets:
        return None
    assert isinstance(data_source, MemorySource)
    return compute_risk_reference(data_source.model_data, standardization.mean)


def _check_variation(schema: DesignSchema, standardization: Standardization) -> None:
    """Reject a constant response, and a nonzero constant column in a model without an intercept."""
    response_moments = ResponseMoments(
        standardization.y_mean,
        standardization.y_sd,
        standardization.row_count,
        bool(schema.formula.offsets),
    )
    standardization.spec.family.check_response_varies(schema.response, response_moments)
    constant_indices = np.flatnonzero((standardization.sd == 0) & (standardization.mean != 0))
    if len(constant_indices) and not standardization.spec.is_centered:
        constant_names = format_values(schema.column_names[j] for j in constant_indices)
        raise RidgeError(
            f"Without an intercept, a constant column cannot be standardised: {constant_names}. "
            "Remove it, and keep the intercept."
        )
