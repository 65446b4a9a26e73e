"""Parsing of the argument ``s``: one or more lambdas, each a number or a selection rule."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ridgeformula.arrays import FloatArray
from ridgeformula.errors import RidgeError, format_values

LambdaSpec: TypeAlias = float | str | Sequence[float | str] | np.ndarray[Any, Any] | None

CURVE_RULES = ("lambda.min", "lambda.1se")
USER_LAMBDA_DESCRIPTION = "as given"


class CurvePoint(NamedTuple):
    """The validation curve at one lambda: the measure's title, mean and standard error."""

    measure_title: str
    cvm: float
    cvsd: float


@dataclass(frozen=True)
class SelectedLambda:
    """A lambda, and how it was selected.

    ``description`` is a phrase such as "by restricted maximum likelihood".
    ``has_shuffled_folds`` is true if the folds ignored the row order. ``grid_boundary`` is
    "largest" or "smallest" if the lambda is at that end of the grid.
    """

    lambda_: float
    rule: str = ""
    description: str = USER_LAMBDA_DESCRIPTION
    has_shuffled_folds: bool = False
    grid_boundary: str | None = None
    curve_point: CurvePoint | None = None

    @property
    def label(self) -> float | str:
        return f"{self.rule} = {self.lambda_:.7g}" if self.rule else self.lambda_


@dataclass(frozen=True)
class LambdaSelection:
    """The lambdas that ``s`` specifies. ``is_scalar`` is true if ``s`` is not a sequence."""

    selected: list[SelectedLambda]
    is_scalar: bool

    @classmethod
    def from_spec(cls, s: Any, select_by_rule: Callable[[str], SelectedLambda]) -> LambdaSelection:
        is_scalar = not pd.api.types.is_list_like(s)
        items = [s] if is_scalar else list(s)
        if not items:
            raise RidgeError("s is empty.")
        _check_lambdas("s", [_unwrap_scalar(item) for item in items if not isinstance(item, str)])
        selected = [
            select_by_rule(item) if isinstance(item, str) else SelectedLambda(float(item))
            for item in items
        ]
        return cls(selected, is_scalar)

    @property
    def lambdas(self) -> FloatArray:
        return np.array([selected_lambda.lambda_ for selected_lambda in self.selected])

    @property
    def labels(self) -> list[float | str]:
        return [
            selected_lambda.rule or selected_lambda.lambda_ for selected_lambda in self.selected
        ]

    def get_single_lambda(self) -> SelectedLambda:
        if len(self.selected) != 1:
            raise RidgeError(f"s must be one lambda or rule here, not {len(self.selected)}.")
        return self.selected[0]


def parse_lambdas(argument_name: str, user_lambdas: Any) -> FloatArray:
    """Validate a number or a sequence of numbers, and return it as an array."""
    items = (
        list(user_lambdas)
        if pd.api.types.is_list_like(user_lambdas)
        else [_unwrap_scalar(user_lambdas)]
    )
    if not items:
        raise RidgeError(f"{argument_name} is empty.")
    _check_lambdas(argument_name, items)
    return np.array(items, dtype=float)


def _unwrap_scalar(item: Any) -> Any:
    """Return the element of a 0-d array, and any other ``item`` unchanged."""
    return item.item() if isinstance(item, np.ndarray) and not item.ndim else item


def _check_lambdas(argument_name: str, items: list[Any]) -> None:
    def is_valid_lambda(item: Any) -> bool:
        is_number = isinstance(item, numbers.Real) and not isinstance(item, bool)
        return is_number and 0 <= float(item) < np.inf

    if invalid_items := [item for item in items if not is_valid_lambda(item)]:
        raise RidgeError(
            f"{argument_name} must be finite numbers, none negative, "
            f"not {format_values(invalid_items):.100}."
        )
