"""Display labels for the variables, terms and columns of a formula."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.design.layout import Term, TermComponent, normalize_name
from ridgeformula.errors import RidgeError
from ridgeformula.formula.levels import format_level
from ridgeformula.formula.parser import SyntaxNode
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.text.level_labels import label_contrast_columns, mark_whitespace
from ridgeformula.text.number_format import format_number
from ridgeformula.text.truncation import truncate_label

# Label templates for calls. The label of the first argument replaces the braces.
_CALL_LABEL_TEMPLATES = {
    **dict.fromkeys(["I", "Q", "C", "factor", "as.factor", "ordered", "relevel", "addNA"], "{}"),
    **dict.fromkeys(["ns", "bs"], "{} (spline)"),
    "poly": "{} (polynomial)",
    "cut": "{} (grouped)",
    "scale": "{} (scaled)",
    "is.na": "{} is missing",
}
# Transformations that only shape a variable's effect. A short label omits them.
_SHAPE_TRANSFORMS = ("ns", "bs", "poly", "cut", "scale", "log", "log2", "log10", "log1p", "sqrt")
_DEGREE_LABELS = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}
_LOGICAL_LABELS = {"TRUE": "yes", "FALSE": "no"}
# A quoted string, a name in backticks, or a bare name that is not called.
_NAME_TOKEN_PATTERN = re.compile(
    r'"(?:[^"\\]|\\.)*"|`(?P<quoted>(?:[^`\\]|\\.)*)`|[\w.]+(?![\w.(])'
)


class DisplayLabels:
    """The display labels of one model. Without ``labels`` they are the formula's text.

    With ``labels``, even an empty dict, formula syntax is replaced: ``ns(age, 4):C(sex)`` may
    become "Age (spline) × Sex".
    """

    def __init__(self, model_info: ModelInfo, labels: Any = None) -> None:
        is_valid = isinstance(labels, Mapping) and all(
            isinstance(label, str) for label in labels.values()
        )
        if labels is not None and not is_valid:
            raise RidgeError(
                f"labels must be a dict from variables to words, such as {{'bmi': 'Body mass "
                f"index'}}, not {labels!r:.60}."
            )
        self._is_verbatim = labels is None
        self._user_labels: dict[str, str] = {
            str(name): label for name, label in (labels or {}).items()
        }
        self._labels_by_normalized_name = {
            normalize_name(name): label for name, label in self._user_labels.items()
        }
        self._model_info = model_info
        self._nodes_by_text = {node.text: node for node in model_info.schema.layout.variable_nodes}

    @cached_property
    def _visible_labels(self) -> dict[str, str]:
        """The replacement for each level or class that is blank or differs only by whitespace."""
        schema = self._model_info.schema
        label_lists = [variable.display_labels for variable in schema.variables.values()]
        label_lists.append([*map(str, schema.response.classes or [])])
        return {
            original_label: visible_label
            for labels in label_lists
            for original_label, visible_label in zip(labels, mark_whitespace(labels), strict=True)
            if visible_label != original_label
        }

    def _get_visible_label(self, text: str) -> str:
        return self._visible_labels.get(text, text)

    def format_name(self, name: Any) -> str:
        """Return the label of a data column, a response or a class."""
        return self._user_labels.get(str(name), self._get_visible_label(str(name)))

    @property
    def response_label(self) -> str:
        return self.format_expression(self._model_info.schema.formula.response)

    @property
    def untransformed_response_label(self) -> str:
        """The label of the response, without any log transformation."""
        response_node = self._model_info.schema.formula.response
        return self.format_expression(
            response_node.args[0] if self._model_info.has_log_response else response_node
        )

    @property
    def linear_predictor_label(self) -> str:
        """The label of the linear predictor, such as "the log odds"."""
        return self._model_info.family.predictor_name or f"the predicted {self.response_label}"

    @property
    def time_label(self) -> str:
        """The axis label for the time in ``Surv()``."""
        args = self._model_info.schema.formula.response.args
        has_start = len(args) > 2
        return truncate_label(self.format_expression(args[1] if has_start else args[0]))

    @property
    def event_label(self) -> str | None:
        """For two classes, the label of the modeled event, such as "Sex = Male"."""
        response = self._model_info.schema.response
        if len(self._model_info.output_labels) > 1 or not response.classes:
            return None
        event = response.classes[1]
        if response.encoding == "counts":
            return self.format_name(event)
        if event == 1 or str(event).lower() == "yes":
            return self.response_label
        return f"{self.response_label} = {self.format_value(event)}"

    def format_prediction_label(self, output: int | None) -> str:
        """Return the axis label for the predictions of ``output``, or of all classes if None."""
        model_info = self._model_info
        if output is None:
            return f"Predicted {model_info.family.mean_name}"
        if self.event_label:
            return truncate_label(f"Probability of {self.event_label}")
        if not model_info.family.has_intercept:  # Effects are then relative to a reference row.
            return (
                f"{capitalize_first_letter(model_info.family.ratio_name or '')} to the typical row"
            )
        name = (
            self.untransformed_response_label
            if len(model_info.output_labels) == 1
            else self.format_name(model_info.output_labels[output])
        )
        return truncate_label(f"Predicted {name}")

    def format_value(self, value: Any) -> str:
        """Return the label of a level, number or date in the data."""
        if pd.isna(value):
            return "NA" if self._is_verbatim else "missing"
        if isinstance(value, bool | np.bool_):
            return format_level(bool(value)) if self._is_verbatim else ("yes" if value else "no")
        if isinstance(value, pd.Timestamp):
            return value.isoformat(" ").removesuffix(" 00:00:00")
        return (
            format_number(value, 6)
            if isinstance(value, float)
            else self._get_visible_label(str(value))
        )

    def format_values(self, values: Iterable[Any]) -> list[str]:
        """Return distinguishable labels for the distinct ``values`` of one column."""
        return mark_whitespace([self.format_value(value) for value in values])

    def format_expression(self, node: SyntaxNode, is_short: bool = False) -> str:
        if label := self._get_explicit_label(node.text):
            return label
        if node.kind == "name":
            return self.format_name(node.value)
        if node.is_call("Surv"):
            status_names = node.args[-1].collect_names() if len(node.args) > 1 else []
            event = self._user_labels.get(status_names[0]) if status_names else None
            return f"the time to {event or 'an event'}"
        if node.kind == "call" and node.value in ("cbind", "strata"):
            return join_words([self.format_expression(arg) for arg in node.args])
        if is_short and node.kind == "call" and node.value in _SHAPE_TRANSFORMS:
            return self.format_expression(node.args[0], is_short)
        if node.kind == "call" and node.value in _CALL_LABEL_TEMPLATES and node.args:
            return _CALL_LABEL_TEMPLATES[node.value].format(
                self.format_expression(node.args[0], is_short)
            )
        return self._substitute_labels(re.sub(r"\b(?:np|numpy)\.(?=\w+\()", "", node.text))

    def _get_explicit_label(self, text: str) -> str | None:
        """Return the user's or the verbatim label of ``text``, or None if neither applies."""
        if self._is_verbatim or text in self._user_labels:
            return self.format_name(text)
        # A call or an interaction may have been typed with other spacing than R prints.
        is_compound = "(" in text or ":" in text
        return self._labels_by_normalized_name.get(normalize_name(text)) if is_compound else None

    def _substitute_labels(self, text: str) -> str:
        """Return the formula ``text`` with each name replaced by its label."""

        def substitute_label(match: re.Match[str]) -> str:
            quoted_name = match["quoted"]
            return self.format_name(
                match[0] if quoted_name is None else re.sub(r"\\(.)", r"\1", quoted_name)
            )

        return _NAME_TOKEN_PATTERN.sub(substitute_label, text)

    def format_short_terms(self, terms: list[Term]) -> list[str]:
        """Return term labels without transformations, except where that would make two equal."""
        short_labels = [self.format_term(term, is_short=True) for term in terms]
        term_label_pairs = zip(terms, short_labels, strict=True)
        return [
            label if short_labels.count(label) == 1 else self.format_term(term)
            for term, label in term_label_pairs
        ]

    def format_term(self, term: Term, is_short: bool = False) -> str:
        if label := self._get_explicit_label(term.label):
            return label
        if not term.components:
            return self.format_name(term.source_columns[0])
        return " × ".join(
            self.format_expression(self._nodes_by_text[component.text], is_short)
            for component in term.components
        )

    def format_term_columns(self, term: Term) -> list[str]:
        """Return the label of each column within ``term``: its levels or its basis index."""
        column_labels = [""]
        for component in term.components:
            labels = self._label_component_columns(component)
            # The first variable varies fastest.
            column_labels = [
                self._join_level_labels(prefix, suffix)
                for suffix in labels
                for prefix in column_labels
            ]
        return column_labels

    def _label_component_columns(self, component: TermComponent) -> list[str]:
        """Return a label for each column that one variable contributes to a term."""
        variable = self._model_info.schema.variables[component.text]
        contrast = variable.resolve_contrast(component.is_one_hot)
        if not variable.is_factor or (contrast and contrast.is_polynomial):
            return [
                self._format_degree(text)
                for text in variable.build_column_suffixes(component.is_one_hot)
            ]
        levels = [
            self.format_value(None)
            if level is None and (text == "NA" or not self._is_verbatim)
            else self.format_suffix(text)
            for level, text in zip(variable.levels, variable.display_labels, strict=True)
        ]
        if contrast is None:
            return levels
        reference_index = contrast.find_reference_index(variable.display_labels)
        return label_contrast_columns(contrast, levels, reference_index)

    def _join_level_labels(self, prefix: str, suffix: str) -> str:
        return (":" if self._is_verbatim else ", ").join(filter(None, [prefix, suffix]))

    def _format_degree(self, suffix: str) -> str:
        """Return the label of a polynomial contrast's suffix, and other suffixes unchanged."""
        if self._is_verbatim:
            return suffix
        return _DEGREE_LABELS.get(suffix) or re.sub(r"^\^(?=\d+$)", "degree ", suffix)

    def format_suffix(self, suffix: str) -> str:
        """Return the label of a level, given the suffix that R appends to the factor's name."""
        visible_label = self._get_visible_label(suffix)
        return visible_label if self._is_verbatim else _LOGICAL_LABELS.get(suffix, visible_label)

    def format_column_names(self) -> list[str]:
        """Return a label for each column of the design."""
        if self._is_verbatim:
            return self._format_verbatim_column_names()
        column_names = []
        for term in self._model_info.terms:
            label = self.format_term(term, is_short=term.column_count > 1)
            column_names += [
                f"{label}: {column_label}" if column_label else label
                for column_label in self.format_term_columns(term)
            ]
        return column_names

    def _format_verbatim_column_names(self) -> list[str]:
        """Return R's column names, except where they would hide or misstate a level."""
        schema = self._model_info.schema
        column_names = [*schema.column_names]
        for term in schema.layout.encoded_terms:
            if any(
                self._label_component_columns(component)
                != schema.variables[component.text].build_column_suffixes(component.is_one_hot)
                for component in term.components
            ):
                column_names[term.column_slice] = [
                    f"{term.label}: {column_label}"
                    for column_label in self.format_term_columns(term)
                ]
        return column_names


def join_words(words: list[str]) -> str:
    """Join ``words`` as an English list, such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def capitalize_first_letter(text: str) -> str:
    """Return ``text`` with its first letter in upper case and the others unchanged."""
    return text[:1].upper() + text[1:]
