"""A table of numbers with row labels, rendered as text, HTML, LaTeX or Markdown."""

from __future__ import annotations

import html
import itertools
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ridgeformula.text import escaping

LATEX_MAX_PAGE_ROWS = 40  # A longer table must break across pages.
LATEX_MAX_LABEL_CHARS = 28  # A longer label does not fit on the page beside the numbers.

_NUMBER_STYLE = "text-align:right;padding-inline:.5em"
_COLUMN_SEPARATOR = "  "
_SCIENTIFIC_NUMBER_PATTERN = re.compile(r"(?P<digits>[-<]?[\d.]+)e(?P<power>[-+]\d+)")
_FIXED_POINT_NUMBER_PATTERN = re.compile(r"[-<]?[\d,]+(?P<tail>[.\d%]*)")


class TableColumn(NamedTuple):
    """A column's heading, and the ``spanner`` that it shares with its neighbours, if any."""

    heading: str
    spanner: str = ""


class TableRow(NamedTuple):
    """A labeled row. An indented row belongs to the last row that is not indented.

    A row without cells is the header of its indented rows or, if ``is_section_header``, of all rows
    up to the next section. In a report, a header with a ``toggle_label`` collapses its rows behind
    a toggle with that text.
    """

    label: str
    cells: Sequence[str] = ()
    is_indented: bool = False
    is_section_header: bool = False
    toggle_label: str = ""


@dataclass(frozen=True)
class TextTable:
    """Rows of formatted numbers. ``stub_heading`` is the heading of the label column."""

    columns: list[TableColumn]
    rows: list[TableRow]
    stub_heading: str = ""

    @classmethod
    def from_columns(
        cls, labels: Sequence[str], cells: dict[str, list[str]], stub_heading: str = ""
    ) -> TextTable:
        """Build a table without groups from ``cells``, which maps each heading to its column."""
        rows = [TableRow(label, row) for label, *row in zip(labels, *cells.values(), strict=True)]
        return cls([TableColumn(heading) for heading in cells], rows, stub_heading)

    def _group_spanners(self) -> list[tuple[str, range]]:
        """Return each spanner with its range of columns, or an empty list if there is none."""
        if not any(column.spanner for column in self.columns):
            return []
        column_groups = itertools.groupby(
            range(len(self.columns)), lambda j: self.columns[j].spanner
        )
        spanner_groups = [
            (spanner, list(column_indices)) for spanner, column_indices in column_groups
        ]
        return [
            (spanner, range(column_indices[0], column_indices[-1] + 1))
            for spanner, column_indices in spanner_groups
        ]

    def _compute_decimal_padding(self) -> list[list[str]]:
        """Return the invisible suffix of each cell that aligns its column's decimal points.

        Text cells and numbers with an exponent get no padding, and are right-aligned.
        """
        matches = [
            [_FIXED_POINT_NUMBER_PATTERN.fullmatch(cell) for cell in row.cells] for row in self.rows
        ]
        longest_suffixes = [
            max((match["tail"] for match in column if match), key=len, default="")
            for column in itertools.zip_longest(*matches)
        ]
        return [
            [
                longest_suffixes[j][len(match["tail"]) :] if match else ""
                for j, match in enumerate(row)
            ]
            for row in matches
        ]

    def as_text(self) -> str:
        lines = [[self.stub_heading, *(column.heading for column in self.columns)]]
        for row, padding in zip(self.rows, self._compute_decimal_padding(), strict=True):
            label = _COLUMN_SEPARATOR + row.label if row.is_indented else row.label
            if row.is_section_header:
                label = f"== {label} =="
            cells = [
                cell + " " * len(suffix) for cell, suffix in zip(row.cells, padding, strict=True)
            ]
            lines.append([label, *(cells or [""] * len(self.columns))])
        lines = [[escaping.to_single_line(cell) for cell in line] for line in lines]
        label_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))

        spanner_cells = []
        for spanner, column_indices in self._group_spanners():
            span_width = sum(widths[j] for j in column_indices) + len(_COLUMN_SEPARATOR) * (
                len(column_indices) - 1
            )
            spanner_cells.append(
                f" {spanner} ".center(span_width, "-") if spanner else " " * span_width
            )
            widths[column_indices[0]] += len(spanner_cells[-1]) - span_width

        output_lines = (
            [_COLUMN_SEPARATOR.join([" " * label_width, *spanner_cells])] if spanner_cells else []
        )
        for label, *cells in lines:
            output_lines.append(
                _COLUMN_SEPARATOR.join([label.ljust(label_width), *map(str.rjust, cells, widths)])
            )
        return "\n".join(line.rstrip() for line in output_lines)

    def as_markdown(self) -> str:
        headings = [
            ": ".join(filter(None, [column.spanner, column.heading])) for column in self.columns
        ]
        lines = [
            [escaping.escape_markdown(text) for text in [self.stub_heading, *headings]],
            [":--", *["--:"] * len(headings)],
        ]
        for row in self.rows:
            label = escaping.escape_markdown(row.label)
            if row.is_indented:
                label = f"&emsp;{label}"
            elif row.is_section_header:
                label = f"**{label.strip()}**"
            lines.append([label, *map(escaping.escape_markdown, row.cells or [""] * len(headings))])
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    @property
    def is_multipage(self) -> bool:
        return len(self.rows) > LATEX_MAX_PAGE_ROWS

    def as_latex(self) -> str:
        """Return LaTeX with ``booktabs`` rules, or plain rules if that package is not loaded."""
        environment = "longtable" if self.is_multipage else "tabular"
        lines = [
            r"\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}",
            r"\providecommand{\bottomrule}{\hline}",
            r"\ifdefined\cmidrule\else\def\cmidrule(#1)#2{\cline{#2}}\fi",
            rf"\begin{{{environment}}}{{@{{}}l{'r' * len(self.columns)}@{{}}}}",
            r"\toprule",
        ]
        if spanners := self._group_spanners():
            cells = [
                rf"\multicolumn{{{len(column_indices)}}}{{c}}{{{escaping.escape_latex(spanner)}}}"
                for spanner, column_indices in spanners
            ]
            rules = [
                rf"\cmidrule(l){{{column_indices[0] + 2}-{column_indices[-1] + 2}}}"
                for spanner, column_indices in spanners
                if spanner
            ]
            lines += [_render_latex_row(["", *cells]), "".join(rules)]
        headings = [self.stub_heading, *(column.heading for column in self.columns)]
        lines += [
            _render_latex_row([escaping.escape_latex(text) for text in headings]),
            r"\midrule",
        ]
        if self.is_multipage:
            lines.append(r"\endhead")
        for row, padding in zip(self.rows, self._compute_decimal_padding(), strict=True):
            label = _render_latex_label(row.label)
            if row.is_indented:
                label = rf"\quad {label}"
            elif row.is_section_header:
                label = rf"\textbf{{{label}}}"
            lines.append(_render_latex_row([label, *map(_render_latex_cell, row.cells, padding)]))
        return "\n".join([*lines, r"\bottomrule", rf"\end{{{environment}}}"])

    def as_html(self) -> str:
        """Return HTML with inline alignment. Collapsing rows needs the report's style sheet."""
        lines = ['<div class="scrolls" style="overflow-x:auto"><table class="numbers"><thead>']
        if spanners := self._group_spanners():
            cells = "".join(
                f'<th colspan="{len(column_indices)}" style="text-align:center">'
                f"{html.escape(spanner)}</th>"
                for spanner, column_indices in spanners
            )
            lines.append(f'<tr class="spanners"><td></td>{cells}</tr>')
        stub_cell = f'<th style="text-align:left">{html.escape(self.stub_heading)}</th>'
        cells = "".join(
            f'<th style="{_NUMBER_STYLE}">{html.escape(column.heading)}</th>'
            for column in self.columns
        )
        lines.append(f"<tr>{stub_cell}{cells}</tr></thead>")

        row_groups: list[list[tuple[TableRow, list[str]]]] = []
        for row, padding in zip(self.rows, self._compute_decimal_padding(), strict=True):
            if not row.is_indented:
                row_groups.append([])
            row_groups[-1].append((row, padding))
        for header_row, *indented_rows in row_groups:
            lines += ["<tbody>", self._render_html_row(*header_row)]
            lines += [
                *(self._render_html_row(*indented_row) for indented_row in indented_rows),
                "</tbody>",
            ]
        return "\n".join([*lines, "</table></div>"])

    def _render_html_row(self, row: TableRow, padding: list[str]) -> str:
        label = html.escape(row.label)
        if row.toggle_label:
            toggle_label = html.escape(row.toggle_label)
            label += f'<label><input type="checkbox" class="fold">{toggle_label}</label>'
        style = "text-align:left;font-weight:" + ("bold" if row.is_section_header else "normal")
        if row.is_indented:
            style += ";padding-left:1.4em"
        colspan_attribute = "" if row.cells else f' colspan="{1 + len(self.columns)}"'
        cells = "".join(map(_render_html_cell, row.cells, padding))
        return f'<tr><th{colspan_attribute} style="{style}">{label}</th>{cells}</tr>'


def _render_latex_label(label: str) -> str:
    """Escape ``label`` and wrap it if it is long, since a LaTeX ``l`` column does not wrap."""
    lines = textwrap.wrap(
        label, LATEX_MAX_LABEL_CHARS, break_long_words=False, break_on_hyphens=False
    )
    if len(lines) < 2:
        return escaping.escape_latex(label)
    joined_lines = r"\\".join(map(escaping.escape_latex, lines))
    return rf"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{joined_lines}\end{{tabular}}"


def _render_latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _render_latex_cell(cell: str, padding: str) -> str:
    text = escaping.escape_latex(cell.replace("-", "−"))
    if match := _SCIENTIFIC_NUMBER_PATTERN.fullmatch(cell):
        text = rf"${match['digits']}{{\times}}10^{{{int(match['power'])}}}$"
    if padding:
        text += rf"\phantom{{{escaping.escape_latex(padding)}}}"
    return text


def _render_html_cell(cell: str, padding: str) -> str:
    style = _NUMBER_STYLE
    if padding:
        # A decimal point is half as wide as a digit.
        padding_width = len(padding) - padding.count(".") / 2
        style += f";padding-right:calc(.5em + {padding_width:g}ch)"
    text = html.escape(cell)
    if match := _SCIENTIFIC_NUMBER_PATTERN.fullmatch(cell):
        text = f"{html.escape(match['digits'])}×10<sup>{int(match['power'])}</sup>"
    return f'<td style="{style}">{text.replace("-", "−")}</td>'
