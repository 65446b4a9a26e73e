"""Encoding of the formula's left side as the numeric response of a family."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ridgeformula.arrays import FloatArray
from ridgeformula.design.model_frame import ModelFrame
from ridgeformula.design.variables import VariableInfo
from ridgeformula.errors import RidgeError, format_values
from ridgeformula.formula.levels import Level, format_level
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.formula.values import MatrixValue, as_factor, as_numbers

MAX_CLASS_COUNT = 100


@dataclass(frozen=True)
class ResponseSpec:
    """The left side of a fitted formula, and its numeric encoding.

    ``encoding`` is "numbers", "levels" (of a factor) or "counts" (one column per class).
    ``output_names`` names each linear predictor, and ``classes`` has the user's labels.
    """

    text: str
    encoding: str
    output_names: list[str]
    classes: list[Level]

    def encode_rows(self, model_frame: ModelFrame) -> tuple[FloatArray, FloatArray | None]:
        """Return the complete rows' responses, and their trial counts for the "counts" encoding."""
        response_value = model_frame.variable_values[self.text]
        output_count = len(self.output_names)
        if self.encoding == "levels":
            factor = as_factor(response_value).recode_levels(self.classes, "factor")
            codes = factor.codes[model_frame.complete_mask]
            if unseen_classes := [
                format_level(factor.levels[i]) for i in np.unique(codes) if i >= len(self.classes)
            ]:
                raise RidgeError(
                    f"{self.text} has classes that the fit has not seen: "
                    f"{format_values(unseen_classes)}."
                )
            # If two classes have a single output, it models the second class.
            modeled_codes = np.arange(len(self.classes) - output_count, len(self.classes))
            return (codes == modeled_codes[:, None]).astype(float), None
        y = np.array(model_frame.select_complete_rows(np.atleast_2d(as_numbers(response_value))))
        if self.encoding == "numbers":
            return y, None
        assert isinstance(response_value, MatrixValue)
        if (y < 0).any():
            raise RidgeError(
                f"The counts in {self.text} include {format_values(np.unique(y[y < 0]))}."
            )
        trial_counts = y.sum(axis=0)
        # A single output models the first column, which counts the successes.
        return y[:output_count] / np.where(trial_counts > 0, trial_counts, 1), trial_counts


class ResponseReader(Protocol):
    """The part of a family's interface that the design uses."""

    has_numeric_classes: bool

    def read_response(self, node: SyntaxNode, variable: VariableInfo) -> ResponseSpec: ...


def get_response_names(node: SyntaxNode, variable: VariableInfo) -> list[str]:
    """Return the column names of a multi-column response."""
    response_names = variable.suffixes
    if node.value == "cbind":
        response_names = [
            keyword or (arg.value if arg.kind == "name" else arg.text)
            for keyword, arg in zip(node.tags, node.args, strict=True)
        ]
    if len(set(response_names)) < len(response_names):
        raise RidgeError(
            f"The columns of {node.text} need different names, not {format_values(response_names)}."
        )
    return response_names


def make_response_width_error(node: SyntaxNode, variable: VariableInfo) -> RidgeError:
    return RidgeError(
        f"This family cannot take the {len(variable.suffixes)} columns of {node.text}."
    )


def make_factor_response_error(node: SyntaxNode, variable: VariableInfo) -> RidgeError:
    """Return the error for a factor response that the family does not support."""
    levels = variable.levels
    if len(levels) == 1:
        return RidgeError(
            f"The response {node.text} is constant: it is always {format_values(levels)}."
        )
    advice = f'Use family="{"binomial" if len(levels) == 2 else "multinomial"}"'
    if len(levels) > MAX_CLASS_COUNT:
        advice = f"A multinomial model may have {MAX_CLASS_COUNT} classes. Merge some"
    return RidgeError(
        f"The response {node.text} is text or a factor with {len(levels):,} levels "
        f"({format_values(levels)}). {advice}, or convert it if it is meant as numbers."
    )
