"""User names, labels and titles are escaped in every output format."""

import html
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt
from support import load_table, simulate_data

from ridgeformula import ridge

pytestmark = pytest.mark.filterwarnings("ignore:g has the blank level")

MARKUP_NAMES = ["<b>R&D</b>", "50%_$x^{$", "a|b", "Größe", r"\bf *[x]--#~β≥"]


def fit_with_markup_names():
    data = (
        simulate_data(90, 5)
        .set_axis([*MARKUP_NAMES, "y"], axis=1)
        .assign(g=np.resize([" ", *MARKUP_NAMES], 90))
    )
    return ridge("y ~ . - `<b>R&D</b>` + `<b>R&D</b>`", data).cv()


def get_expected_column_names():
    return [f"g{name}" for name in MARKUP_NAMES] + [
        name if name.isalpha() else f"`{name}`" for name in MARKUP_NAMES
    ]


def extract_html_cells(html_text):
    return [
        html.unescape(cell) for cell in re.findall(r"<t[dh](?: [^>]*)?>([^<]*)</t[dh]>", html_text)
    ]


def test_names_are_escaped_in_text_html_and_markdown():
    cv = fit_with_markup_names()
    summary, report = cv.summary(), cv.report("odd.html").read_text("utf-8")
    assert all(name in summary.as_text() for name in MARKUP_NAMES)
    markdown_parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    markdown_html = markdown_parser.render(summary.as_markdown()).replace("\N{EM SPACE}", "")
    for html_text in (summary.as_html(), markdown_html, report, cv.at()._repr_html_()):
        assert set(MARKUP_NAMES) <= set(extract_html_cells(html_text)) and "<b>" not in html_text
    assert "<b>" not in cv._repr_html_() + cv.path._repr_html_()


def test_titles_and_labels_are_escaped():
    from base64 import b64decode
    from xml.etree import ElementTree

    user_text = "</title><script>$x^{$ & {model}\x07"
    cv = ridge("event ~ x1 * g + x2", load_table("tall"), family="binomial").cv()
    labels = dict.fromkeys(["event", "x1", "g"], user_text)
    html_text = cv.report("odd.html", title=user_text, labels=labels).read_text("utf-8")
    assert "<script" not in html_text and html_text.count(html.escape(user_text)) > 5
    svg_roots = [
        ElementTree.fromstring(b64decode(encoded_svg))
        for encoded_svg in re.findall('base64,([^"]*)', html_text)
    ]
    assert any(user_text[:-1] in "".join(svg_root.itertext()) for svg_root in svg_roots)
    assert not any(
        element.tag.endswith("script") for svg_root in svg_roots for element in svg_root.iter()
    )
    assert "<script" not in cv.summary(labels=labels).as_html()


def test_invalid_code_points_are_replaced():
    user_text = "caf\udce9 \uffff"  # Decoding bytes with the wrong encoding produces such text.
    expected_text = "caf\ufffd \ufffd"
    cv = ridge("y ~ x1 * g + x2", load_table("tall")).cv()
    labels = dict.fromkeys(["y", "x1", "g"], user_text)
    html_text = cv.report("odd.html", title=user_text, labels=labels).read_text("utf-8")
    assert f"<h1>{expected_text}</h1>" in html_text
    summary = cv.summary(labels=labels)
    for text in (summary.as_text(), summary.as_html(), summary.as_latex(), summary.as_markdown()):
        assert expected_text.encode() in text.encode()
    ax = cv.plot("importance", labels=labels)
    ax.figure.savefig("plot.svg")
    assert expected_text in [text.get_text() for text in ax.get_yticklabels()]


def test_names_are_escaped_in_plots():
    cv = fit_with_markup_names()
    path_ax, coefficient_ax = cv.path.plot(), cv.at().plot()
    for ax, texts in ((path_ax, path_ax.texts), (coefficient_ax, coefficient_ax.get_yticklabels())):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig("plot.svg")
        assert {text.get_text() for text in texts} == set(get_expected_column_names())
        assert all(
            name in html.unescape(Path("plot.svg").read_text("utf-8"))
            for name in get_expected_column_names()
        )


def test_latex_special_characters_are_escaped():
    latex = fit_with_markup_names().summary().as_latex()
    assert r"50\%\_\$x\textasciicircum{}\{\$ &" in latex
    assert r"\textless{}b\textgreater{}R\&D\textless{}/b\textgreater{} &" in latex
    assert r"a\textbar{}b &" in latex and r"\textbackslash{}bf {*}{[}x{]}-{}-\#" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("packages", ["lmodern,longtable", "lmodern,longtable,booktabs"])
def test_latex_compiles(packages):
    tables = (
        fit_with_markup_names().summary().as_latex()
        + ridge("y ~ .", simulate_data(90, 70)).at(0).summary().as_latex()
    )
    preamble = rf"\documentclass{{article}}\usepackage[T1]{{fontenc}}\usepackage{{{packages}}}"
    Path("t.tex").write_text(preamble + rf"\begin{{document}}{tables}\end{{document}}", "utf-8")
    log = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, check=True
    ).stdout
    assert b"Overfull \\vbox" not in log
