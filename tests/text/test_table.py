"""Rendering of a table in each output format."""

from ridgeformula.text.table import TableColumn, TableRow, TextTable

TABLE = TextTable(
    [TableColumn("a"), TableColumn("b", "Both"), TableColumn("c", "Both")],
    [
        TableRow("x", ["1.5", "-20", "0.125"]),
        TableRow("g"),
        TableRow("low", ["10.25", "3.5", ""], is_indented=True),
    ],
)


def test_text_aligns_decimal_points():
    assert TABLE.as_text().splitlines() == [
        "              --- Both ---",
        "           a      b      c",
        "x       1.5   -20    0.125",
        "g",
        "  low  10.25    3.5",
    ]


def test_latex_has_rules_and_aligns_decimal_points():
    latex = TABLE.as_latex()
    assert r"x & 1.5\phantom{5} & $-$20\phantom{.5} & 0.125 \\" in latex
    assert all(command in latex for command in (r"\cmidrule(l){3-4}", r"\quad low", r"\bottomrule"))


def test_markdown_joins_a_spanner_to_its_headings():
    assert TABLE.as_markdown().splitlines()[0] == "|  | a | Both: b | Both: c |"


def test_exponents_are_rendered_as_powers_of_ten():
    table = TextTable.from_columns(["x"], {"a": ["-1.5e-07"]})
    assert "−1.5×10<sup>−7</sup>" in table.as_html() and "-1.5e-07" in table.as_text()
    assert r"$-1.5{\times}10^{-7}$" in table.as_latex()


def test_latex_wraps_a_long_label():
    table = TextTable.from_columns(["Weight at the last visit [kg], less 5%"], {"a": ["1"]})
    assert (
        r"{@{}l@{}}Weight at the last visit\\{[}kg{]}, less 5\%\end{tabular} & 1"
        in table.as_latex()
    )
