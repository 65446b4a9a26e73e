"""HTML rendering: the report's fragments, and the self-contained document that holds them.

Every function here takes plain text, and escapes it.
"""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from string import Template
from typing import NamedTuple

from ridgeformula.plots.panel import SMALL_PANEL_INCHES, Panel
from ridgeformula.text.escaping import replace_invalid_characters

_MATPLOTLIB_STYLE = {
    "svg.hashsalt": "ridgeformula",  # Without a salt, the element ids are random.
    "svg.fonttype": "none",  # The browser renders the text, in any writing system.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.55",
    "axes.labelcolor": "0.2",
    "axes.axisbelow": True,
    "xtick.color": "0.55",
    "ytick.color": "0.55",
    "xtick.labelcolor": "0.25",
    "ytick.labelcolor": "0.25",
}
_SVG_FONT_STYLE = b"<style>text { font-family: system-ui, sans-serif !important }</style>"
# rcParams are global to the process. Without a lock, concurrent reports could restore them out of
# order, and so overwrite the user's settings.
_RC_PARAMS_LOCK = threading.Lock()


class KeyMetric(NamedTuple):
    """A prominently displayed ``value``, with ``name`` above it and ``caption`` below."""

    label: str
    formatted_value: str
    caption: str


def render_document(title: str, subtitle: str, fragments: Iterable[str]) -> str:
    """Render the complete page from HTML ``fragments``, which are already escaped."""
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    body = "\n".join(fragments)
    document_html = Template(template).substitute(
        title=escape(title), subtitle=escape(subtitle), body=body
    )
    return replace_invalid_characters(document_html)


def render_heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def render_lead_paragraph(text: str) -> str:
    return f'<p class="lead">{escape(text)}</p>'


def render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def render_note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def render_key_metrics(key_metrics: Iterable[KeyMetric]) -> str:
    metric_elements = [
        f"<div><dt>{escape(label)}</dt>"
        f"<dd><strong>{escape(formatted_value)}</strong>{escape(caption)}</dd></div>"
        for label, formatted_value, caption in key_metrics
    ]
    return "\n".join(['<dl class="key">', *metric_elements, "</dl>"])


def render_bar_chart(
    labels: Sequence[str], bar_lengths: Sequence[float], formatted_values: Sequence[str]
) -> str:
    """Render a bar chart in plain HTML, so that its labels can wrap on a narrow screen."""
    max_length = max(bar_lengths) or 1.0
    row_elements = [
        f"<tr><th>{escape(label)}</th><td>"
        f'<span style="width:{80 * bar_length / max_length:.1f}%"></span>'
        f"{escape(formatted_value)}</td></tr>"
        for label, bar_length, formatted_value in zip(
            labels, bar_lengths, formatted_values, strict=True
        )
    ]
    return "\n".join(['<table class="bars">', *row_elements, "</table>"])


def render_figure(panels: Sequence[Panel], caption: str) -> str:
    """Render ``panels`` in as many columns as the page width allows."""
    image_elements = [
        f'<img class="{"large" if panel.size_inches[0] > SMALL_PANEL_INCHES[0] else "small"}" '
        f'src="data:image/svg+xml;base64,{_render_svg(panel)}" alt="{escape(panel.alt_text)}">'
        for panel in panels
    ]
    closing_html = f"</div><figcaption>{escape(caption)}</figcaption></figure>"
    return "\n".join(["<figure><div>", *image_elements, closing_html])


def _render_svg(panel: Panel) -> str:
    """Render ``panel`` as base64 SVG that is independent of the user's rcParams and the date."""
    from matplotlib import style
    from matplotlib.figure import Figure

    buffer = io.BytesIO()
    with _RC_PARAMS_LOCK, style.context(["default", _MATPLOTLIB_STYLE]), warnings.catch_warnings():
        # The browser renders the text, so the glyphs that matplotlib's font lacks do not matter.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not")
        figure = Figure(panel.size_inches, layout="constrained")
        panel.draw_func(figure.add_subplot())
        figure.savefig(buffer, format="svg", dpi=180, metadata={"Date": None, "Creator": None})
    return base64.b64encode(
        buffer.getvalue().replace(b"</svg>", _SVG_FONT_STYLE + b"</svg>")
    ).decode()
