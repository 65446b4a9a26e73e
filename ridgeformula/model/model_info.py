"""The description of a fit that depends on neither lambda nor access to the training data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.design.layout import Term
from ridgeformula.design.schema import DesignSchema
from ridgeformula.families.family import Family
from ridgeformula.formula.parser import quote_name
from ridgeformula.metrics.measures import Measure, resolve_measure
from ridgeformula.solvers.bounds import Bounds

# A level or column with fewer rows is a small cell, which default files and reports omit.
MIN_CELL_ROWS = 5


@dataclass(frozen=True)
class ModelInfo:
    """A formula's design, a family and a penalty, with a few summaries of the training rows."""

    schema: DesignSchema
    family: Family
    convention: str
    penalty_units: dict[str, float]  # the penalty at lambda = 1, in each convention
    standardize: bool
    penalty_factors: FloatArray  # one for each column
    bounds: Bounds | None  # on the slopes
    is_weighted: bool
    weights_column: str | None
    nobs: int
    n_dropped: int
    column_centers: FloatArray  # each column's weighted mean, or 0 without an intercept
    column_sds: FloatArray
    null_deviance: float
    date_source: str | None  # a description of the column or index with dates, if any
    event_count: int | None = None  # the number of rows with an event, for a survival response
    risk_reference: FloatArray | None = None  # in a Cox model, the design row of relative risk 1

    @property
    def bic_sample_size(self) -> int:
        """The n of BIC. As in R, it is the number of events for a survival response."""
        return self.event_count or self.nobs

    @property
    def has_intercept(self) -> bool:
        return self.schema.formula.has_intercept and self.family.has_intercept

    @property
    def terms(self) -> list[Term]:
        return self.schema.layout.terms

    @property
    def matrix_terms(self) -> list[Term]:
        """The terms that are an untransformed matrix of the data."""
        return [
            term
            for term in self.schema.layout.encoded_terms
            if term.label == quote_name(term.source_columns[0])
            and self.schema.is_matrix(term.source_columns[0])
        ]

    @cached_property
    def coefficient_names(self) -> pd.Index[str]:
        column_names = self.schema.column_names
        return pd.Index(["(Intercept)", *column_names] if self.has_intercept else column_names)

    @cached_property
    def output_labels(self) -> list[Any]:
        """The label of each linear predictor: a response, or a class."""
        return self.family.get_output_labels(self.schema.response)

    @property
    def has_log_response(self) -> bool:
        """Whether the fit is least squares on a natural logarithm, so that effects are ratios."""
        response_node = self.schema.formula.response
        is_log = (
            response_node.kind == "call"
            and response_node.value in ("log", "np.log")
            and len(response_node.args) == 1
        )
        return is_log and self.family.is_least_squares

    @property
    def ratio_name(self) -> str | None:
        """The name of an exponentiated slope, or None if it has no interpretation."""
        return "ratio" if self.has_log_response else self.family.ratio_name

    def get_measure(self, name: str | None) -> Measure:
        return resolve_measure(name, self.family, len(self.output_labels))

    def drop_absent_intercept(self, coefficients: FloatArray) -> FloatArray:
        """Return ``coefficients`` without entry 0 of the last axis if there is no intercept."""
        return coefficients if self.has_intercept else coefficients[..., 1:]

    def center_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """Shift the intercept so that η is zero at ``risk_reference``, if the model has one."""
        if self.risk_reference is None:
            return coefficients
        centered = coefficients.copy()
        centered[..., 0] -= coefficients[..., 1:] @ self.risk_reference
        return centered

    def standardize_coefficients(self, coefficients: FloatArray) -> FloatArray:
        """Return each slope per standard deviation, and the intercept at ``column_centers``."""
        standardized: FloatArray = coefficients * np.concatenate([[1], self.column_sds])
        standardized[..., 0] += coefficients[..., 1:] @ self.column_centers
        return standardized
