"""A summary of fields, a table and notes, rendered as text, HTML, LaTeX or Markdown."""

from __future__ import annotations

import html
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

from ridgeformula.text import escaping
from ridgeformula.text.table import TextTable

TEXT_WIDTH_CHARS = 92  # Printed text wraps at this width.
LATEX_FULL_SIZE_MAX_COLUMNS = 6  # A table with more columns needs a smaller font to fit the page.

# Each is a name and its text: ("Rows", "263 used").
SummaryFields: TypeAlias = list[tuple[str, str]]


@dataclass(frozen=True, repr=False)
class Summary:
    """A titled table with facts above it and notes below. A notebook renders it as HTML.

    Names and labels are escaped in every format.

    Examples
    --------
    >>> from ridgeformula import datasets, ridge
    >>> summary = ridge("Salary ~ .", datasets.load("Hitters")).at("gcv").summary()
    >>> summary.as_markdown().splitlines()[:3]
    ['**Ridge regression (gaussian family)**', '', '- **Formula:** Salary \\\\~ .']
    """

    title: str
    facts: SummaryFields
    table: TextTable
    notes: list[str]

    def as_text(self) -> str:
        """Return plain text, as ``print`` shows it."""
        indent = max(len(name) for name, _ in self.facts) + 3
        field_lines = [_wrap_text(text, f"{name}:".ljust(indent)) for name, text in self.facts]
        notes = [_wrap_text(note) for note in self.notes]
        sections = [self.title, "\n".join(field_lines), self.table.as_text(), "\n".join(notes)]
        return "\n\n".join(filter(None, sections))

    def as_html(self) -> str:
        """Return an HTML fragment, without scripts or a style sheet."""
        lines = [
            # The classes stop a notebook from reading a name with dollar signs as mathematics.
            '<div class="tex2jax_ignore mathjax_ignore">',
            f"<p><strong>{html.escape(self.title)}</strong></p>",
            render_fields_html(self.facts),
            self.table.as_html(),
            *(f"<p>{html.escape(note)}</p>" for note in self.notes),
            "</div>",
        ]
        return escaping.replace_invalid_characters("\n".join(lines))

    def as_latex(self) -> str:
        """Return a LaTeX fragment, with the rules of ``booktabs`` if that is loaded.

        A table of over 40 rows needs the ``longtable`` package.
        """
        if self.table.is_multipage:
            begin_command, end_command = r"\begin{flushleft}", r"\end{flushleft}"
        else:
            begin_command, end_command = (
                r"\begin{minipage}{\linewidth}\raggedright",
                r"\end{minipage}",
            )
        font_size = (
            "scriptsize"
            if len(self.table.columns) > LATEX_FULL_SIZE_MAX_COLUMNS
            else "footnotesize"
        )
        escape_latex = escaping.escape_latex
        return "\n".join(
            [
                rf"\par\noindent{begin_command}",
                rf"\textbf{{{escape_latex(self.title)}}}\par\smallskip\small",
                *(
                    rf"\textbf{{{escape_latex(name)}:}} {escape_latex(text)}\par"
                    for name, text in self.facts
                ),
                rf"\medskip\{font_size}\setlength{{\tabcolsep}}{{2.5pt}}",
                self.table.as_latex() + r"\par\medskip",
                *(escape_latex(note) + r"\par" for note in self.notes),
                rf"{end_command}\par\bigskip",
            ]
        )

    def as_markdown(self) -> str:
        """Return Markdown, with a pipe table."""
        escape_markdown = escaping.escape_markdown
        field_list = "\n".join(
            f"- **{name}:** {escape_markdown(text)}" for name, text in self.facts
        )
        title = f"**{escape_markdown(self.title)}**"
        return "\n\n".join(
            [title, field_list, self.table.as_markdown(), *map(escape_markdown, self.notes)]
        )

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class SummaryReprMixin(ABC):
    """A result that prints, and shows in a notebook, as a short summary."""

    @abstractmethod
    def _build_brief_summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self._build_brief_summary().as_text()

    def _repr_html_(self) -> str:
        return self._build_brief_summary().as_html()


def render_fields_html(fields: SummaryFields) -> str:
    style = 'style="text-align:left;padding-right:1em"'
    rows = [
        f"<tr><th {style}>{html.escape(name)}</th><td {style}>{html.escape(text)}</td></tr>"
        for name, text in fields
    ]
    return "\n".join(['<table class="facts">', *rows, "</table>"])


def _wrap_text(text: str, prefix: str = "") -> str:
    """Wrap ``text`` after ``prefix``, with a hanging indent of the same width."""
    return textwrap.fill(
        escaping.to_single_line(text),
        TEXT_WIDTH_CHARS,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
        break_long_words=False,
    )
