"""Number formatting."""

import numpy as np
import pytest

from ridgeformula.text import number_format


@pytest.mark.parametrize(
    ("number", "table_text", "prose_text"),
    [
        (1.5, "1.500", "1.5"),
        (-0.000123456, "-0.0001235", "-0.0001235"),
        (9.99996, "10.00", "10"),
        (2010, "2010", "2010"),
        (123456.7, "123,457", "123,457"),
        (1.2e-9, "1.200e-09", "1.2e-09"),
        (3e20, "3.000e+20", "3e+20"),
        (-0.0, "0", "0"),
        (np.inf, "inf", "inf"),
        (np.nan, "", ""),
    ],
)
def test_numbers_round_to_significant_digits(number, table_text, prose_text):
    assert (number_format.format_significant(number), number_format.format_number(number)) == (
        table_text,
        prose_text,
    )


def test_formatted_numbers_round_trip():
    rng = np.random.default_rng(0)
    for number in rng.normal(size=500) * 10.0 ** rng.integers(-15, 15, 500):
        assert float(number_format.format_significant(number).replace(",", "")) == pytest.approx(
            number, rel=5e-4
        )


def test_p_values_use_r_or_publication_format():
    assert [number_format.format_p_value(p_value, False) for p_value in (0.5, 0.00123, 1e-30)] == [
        "0.50",
        "0.0012",
        "<2e-16",
    ]
    assert [number_format.format_p_value(p_value, True) for p_value in (0.5, 0.0009, np.nan)] == [
        "0.500",
        "<0.001",
        "",
    ]


def test_exponents_are_typeset():
    texts = ["1.2e-09", "-3e+20", "1,200", ""]
    assert [number_format.typeset_exponent(text) for text in texts] == [
        "1.2×10⁻⁹",
        "-3×10²⁰",
        "1,200",
        "",
    ]
