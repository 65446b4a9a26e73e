"""A fit's coefficients as the columns of ``tidy()`` and as a formatted table."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ridgeformula.arrays import BoolArray, FloatArray
from ridgeformula.design.layout import Term
from ridgeformula.errors import RidgeError, check_flag, validate_integer
from ridgeformula.inference.estimate import Estimate
from ridgeformula.model.model_info import ModelInfo
from ridgeformula.text import number_format
from ridgeformula.text.display_labels import DisplayLabels, capitalize_first_letter
from ridgeformula.text.table import TableColumn, TableRow, TextTable

_EXPONENTIATED_COLUMNS = ("estimate", "std_estimate", "unpenalized", "conf_low", "conf_high")
_INTERVAL_HEADINGS = {
    "unpenalized": "Unpenalised fit",
    "bayes": "Bayes, with credible interval",
    "sampling": "Sampling variance alone",
}
MAX_FIXED_POINT_RATIO = 10  # A ratio within this factor of 1 has fixed decimals, as in journals.
# Within this distance of 1, two decimals show only one digit of the difference.
NEAR_UNIT_RATIO_TOL = 0.1
MAX_RATIO_DECIMALS = 8
MIN_COEFFICIENTS_PER_OUTPUT = 3  # This many are displayed, whatever the number of outputs.
MAX_EXPANDED_TERM_ROWS = 8  # A term with more rows is collapsed.
MAX_EXPANDED_TABLE_ROWS = 40  # In a longer table, every term with several columns is collapsed.


def compute_tidy_columns(
    estimate: Estimate, kind: str, exponentiate: bool
) -> dict[str, FloatArray]:
    """Return the columns of the tidy table, each with the shape of the coefficients."""
    check_flag("exponentiate", exponentiate)
    model_info = estimate.model_info
    wald_test = estimate.get_wald_test(kind)
    if exponentiate and not model_info.ratio_name:
        raise RidgeError(
            "exponentiate=True needs a log or logit link, or a response in log(). In this model "
            f"({model_info.family.title}) the exponential of a coefficient is not a ratio."
        )
    conf_low, conf_high = wald_test.compute_interval()
    columns = {
        "estimate": estimate.coefficients,
        "std_estimate": model_info.standardize_coefficients(estimate.coefficients),
        "unpenalized": estimate.unpenalized.wald_test.estimates,
        "std_error": wald_test.std_errors,
        "statistic": wald_test.test_statistics,
        "p_value": wald_test.p_values,
        "conf_low": conf_low,
        "conf_high": conf_high,
    }
    if exponentiate:
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[name]) for name in _EXPONENTIATED_COLUMNS}
    return columns


class TableStyle(NamedTuple):
    """The display options of a coefficient table.

    ``is_publication`` keeps only the columns that a journal would print. ``is_collapsible`` adds
    toggles for an HTML report. ``term_order`` lists term indices in display order. ``is_hidden`` is
    a mask, intercept first, of the coefficients that get no row.
    """

    display_labels: DisplayLabels
    interval_kind: str = "unpenalized"
    exponentiate: bool = False
    decimals: int | None = None
    is_publication: bool = False
    is_collapsible: bool = False
    term_order: list[int] | None = None
    is_hidden: BoolArray | None = None

    @classmethod
    def from_arguments(
        cls, model_info: ModelInfo, kind: str, exponentiate: bool, labels: Any, digits: Any
    ) -> TableStyle:
        """Validate the arguments of ``summary`` and return their style."""
        decimals = None if digits is None else validate_integer("digits", digits, 0, 15)
        check_flag("exponentiate", exponentiate)
        is_publication = exponentiate or labels is not None or digits is not None
        display_labels = DisplayLabels(
            model_info, {} if is_publication and labels is None else labels
        )
        return cls(display_labels, kind, exponentiate, decimals, is_publication)


def build_coefficient_table(estimate: Estimate, style: TableStyle, max_rows: int) -> TextTable:
    """Tabulate the ``max_rows`` largest standardized coefficients, in design order by term."""
    model_info = estimate.model_info
    statistics = compute_tidy_columns(estimate, style.interval_kind, style.exponentiate)
    columns = {
        name: column
        for name, column in _build_column_headings(estimate, style).items()
        if not np.isnan(model_info.drop_absent_intercept(statistics[name])).all()
    }
    has_single_spanner = len({column.spanner for column in columns.values()}) == 1
    headings = [
        TableColumn(column.heading) if has_single_spanner else column for column in columns.values()
    ]
    if model_info.bounds:
        headings.append(TableColumn(""))
    display_mask = _select_largest_coefficients(estimate, style, max_rows)
    at_bounds_mask = estimate.at_bounds_mask

    def format_cells(output_index: int, coefficient_index: int) -> list[str]:
        row_statistics = {
            name: float(statistics[name][output_index, coefficient_index]) for name in columns
        }
        cells = [_format_statistic(name, row_statistics, style) for name in row_statistics]
        bound_marker = "at limit" if at_bounds_mask[output_index, coefficient_index] else ""
        return [*cells, bound_marker] if model_info.bounds else cells

    rows = []
    for output_index, name in enumerate(model_info.output_labels):
        if len(model_info.output_labels) > 1:
            rows.append(TableRow(style.display_labels.format_name(name), is_section_header=True))
        row_builder = _OutputRowBuilder(
            model_info,
            style,
            display_mask[output_index, 1:],
            functools.partial(format_cells, output_index),
        )
        rows += row_builder.build_rows(len(headings))
    return TextTable(headings, rows)


def count_displayed_coefficients(
    model_info: ModelInfo, style: TableStyle, max_rows: int
) -> tuple[int, int]:
    """Return the displayed and total coefficient counts for a table of about ``max_rows``.

    The rows are divided equally among the outputs.
    """
    output_count = len(model_info.output_labels)
    hidden_count = 0 if style.is_hidden is None else int(style.is_hidden[1:].sum())
    total_per_output = (
        len(model_info.column_sds) - hidden_count + _has_intercept_row(model_info, style)
    )
    displayed_per_output = min(
        max(max_rows // output_count, MIN_COEFFICIENTS_PER_OUTPUT), total_per_output
    )
    return output_count * displayed_per_output, output_count * total_per_output


def _has_intercept_row(model_info: ModelInfo, style: TableStyle) -> bool:
    """Return whether the table has an intercept row. Its exponential would not be a ratio."""
    is_hidden = style.is_hidden is not None and style.is_hidden[0]
    return model_info.has_intercept and not style.exponentiate and not is_hidden


def _select_largest_coefficients(estimate: Estimate, style: TableStyle, max_rows: int) -> BoolArray:
    model_info = estimate.model_info
    magnitudes = abs(model_info.standardize_coefficients(estimate.coefficients))
    magnitudes[np.isnan(magnitudes)] = 0  # The column's standard deviation was not saved.
    magnitudes[:, 0] = np.inf if _has_intercept_row(model_info, style) else -np.inf
    if style.is_hidden is not None:
        magnitudes[:, style.is_hidden] = -np.inf
    ranks = np.argsort(np.argsort(-magnitudes, axis=1, kind="stable"), axis=1)
    displayed_count, _ = count_displayed_coefficients(model_info, style, max_rows)
    return ranks < displayed_count // len(model_info.output_labels)


def _build_column_headings(estimate: Estimate, style: TableStyle) -> dict[str, TableColumn]:
    """Return the heading of each displayed column, keyed by its name in the tidy table."""
    model_info = estimate.model_info
    is_penalized = estimate.selected_lambda.lambda_ > 0
    ridge_spanner = "Ridge fit" if is_penalized else ""
    interval_spanner = _INTERVAL_HEADINGS[style.interval_kind] if is_penalized else ""
    estimate_heading = (
        capitalize_first_letter(model_info.ratio_name or "") if style.exponentiate else "Estimate"
    )

    columns = {"estimate": TableColumn(estimate_heading, ridge_spanner)}
    if not style.is_publication:
        columns["std_estimate"] = TableColumn("Standardised", ridge_spanner)
    if is_penalized and style.interval_kind == "unpenalized":
        columns["unpenalized"] = TableColumn(estimate_heading, interval_spanner)
    if not style.exponentiate:
        columns["std_error"] = TableColumn("Std. error", interval_spanner)
    if not (is_penalized or style.is_publication):
        statistic_symbol = "z" if np.isinf(estimate.get_wald_test(style.interval_kind).df) else "t"
        columns["statistic"] = TableColumn(f"{statistic_symbol} value")
    columns["conf_low"] = TableColumn("Lower 95%", interval_spanner)
    columns["conf_high"] = TableColumn("Upper 95%", interval_spanner)
    if style.interval_kind == "unpenalized" or not (is_penalized and style.is_publication):
        columns["p_value"] = TableColumn("p-value", interval_spanner)
    return columns


def _format_statistic(column_name: str, row_statistics: dict[str, float], style: TableStyle) -> str:
    statistic = row_statistics[column_name]
    if column_name == "p_value":
        return number_format.format_p_value(statistic, style.is_publication)
    if column_name == "statistic":
        return number_format.format_fixed(statistic, 2)
    if style.decimals is not None:
        resolution = 10.0**-style.decimals
        if (
            style.exponentiate and statistic < resolution / 2
        ):  # A positive ratio must not print as 0.00.
            return f"<{number_format.format_fixed(resolution, style.decimals)}"
        return number_format.format_fixed(statistic, style.decimals)
    if style.exponentiate and 1 / MAX_FIXED_POINT_RATIO <= statistic < MAX_FIXED_POINT_RATIO:
        return number_format.format_fixed(statistic, _choose_ratio_decimals(row_statistics))
    return number_format.format_significant(statistic, 3 if style.is_publication else 4)


def _choose_ratio_decimals(row_statistics: dict[str, float]) -> int:
    """Return 2, or for ratios all near 1, the decimals that show two digits of the difference."""
    difference = np.nanmax(
        [abs(row_statistics[name] - 1) for name in _EXPONENTIATED_COLUMNS if name in row_statistics]
    )
    if not 0 < difference < NEAR_UNIT_RATIO_TOL:
        return 2
    return min(1 - math.floor(math.log10(difference)), MAX_RATIO_DECIMALS)


@dataclass(frozen=True)
class _OutputRowBuilder:
    """The rows of one output. ``format_cells`` takes a coefficient index, 0 for the intercept."""

    model_info: ModelInfo
    style: TableStyle
    display_mask: BoolArray
    format_cells: Callable[[int], list[str]]

    def build_rows(self, column_count: int) -> list[TableRow]:
        rows = []
        if _has_intercept_row(self.model_info, self.style):
            rows.append(
                TableRow(
                    "Intercept" if self.style.is_publication else "(Intercept)",
                    self.format_cells(0),
                )
            )
        terms = self.model_info.terms
        term_display_mask = np.logical_or.reduceat(
            self.display_mask, [term.column_slice.start for term in terms]
        )
        is_long_table = (
            self.display_mask.sum() * len(self.model_info.output_labels) > MAX_EXPANDED_TABLE_ROWS
        )
        for term_index in self.style.term_order or range(len(terms)):
            if term_display_mask[term_index]:
                rows += self._build_term_rows(terms[term_index], column_count, is_long_table)
        return rows

    def _build_term_rows(
        self, term: Term, column_count: int, is_long_table: bool
    ) -> list[TableRow]:
        label = self.style.display_labels.format_term(term)
        column_labels = self.style.display_labels.format_term_columns(term)
        if column_labels == [""]:
            if not self.style.is_publication:
                label = self.model_info.schema.column_names[term.column_slice.start]
            return [TableRow(label, self.format_cells(1 + term.column_slice.start))]
        rows = [
            TableRow(column_label, self.format_cells(1 + column_index), is_indented=True)
            for column_index, column_label in enumerate(column_labels, term.column_slice.start)
            if self.display_mask[column_index]
        ]
        is_hidden = self.style.is_hidden
        hidden_count = 0 if is_hidden is None else int(is_hidden[1:][term.column_slice].sum())
        if len(rows) < len(column_labels) - hidden_count:
            label += f" (the largest {len(rows):,} of {len(column_labels):,})"
        elif hidden_count:
            label += f" ({hidden_count:,} left out)"
        layout = self.model_info.schema.layout
        if (
            len(term.components) == 1
            and (reference_level := layout.get_reference_level(term.components[0])) is not None
        ):
            reference_label = (
                f"{self.style.display_labels.format_suffix(reference_level)} (reference)"
            )
            rows.insert(0, TableRow(reference_label, [""] * column_count, is_indented=True))
        is_basis = not any(
            layout.variables[component.text].is_factor for component in term.components
        )
        is_collapsed = (
            is_basis
            or len(rows) > MAX_EXPANDED_TERM_ROWS
            or (is_long_table and term.column_count > 1)
        )
        if not (self.style.is_collapsible and is_collapsed):
            return [TableRow(label), *rows]
        toggle_label = number_format.format_count(
            len(rows), "coefficient" if is_basis or len(term.components) > 1 else "level"
        )
        return [TableRow(label, toggle_label=toggle_label), *rows]
