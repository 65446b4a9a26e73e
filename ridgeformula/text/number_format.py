"""Number formatting. NaN is always formatted as an empty string."""

import math

DEFAULT_SIGNIFICANT_DIGITS = 4
MIN_DISPLAYED_P_VALUE = 2e-16  # As in R: a smaller p-value is below the rounding error of 1 − p.
MIN_PUBLICATION_P_VALUE = 0.001

# Outside this range a number is shorter, and easier to read, with an exponent.
_MIN_FIXED_POINT_MAGNITUDE = 1e-4
_MAX_FIXED_POINT_MAGNITUDE = 1e10

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def format_number(number: float, digits: int = DEFAULT_SIGNIFICANT_DIGITS) -> str:
    """Format a number for prose, with thousands separators and without trailing zeros."""
    mantissa, exponent_marker, exponent = format_significant(number, digits).partition("e")
    if "." in mantissa:
        mantissa = mantissa.rstrip("0").rstrip(".")
    return mantissa + exponent_marker + exponent


def format_significant(number: float, digits: int = DEFAULT_SIGNIFICANT_DIGITS) -> str:
    """Format a number for a table, with ``digits`` significant digits and all integer digits."""
    if not math.isfinite(number) or number == 0:
        return format_fixed(number, 0)
    scientific_text = f"{number:.{digits - 1}e}"
    rounded_magnitude = abs(float(scientific_text))
    if not _MIN_FIXED_POINT_MAGNITUDE <= rounded_magnitude < _MAX_FIXED_POINT_MAGNITUDE:
        return scientific_text
    return format_fixed(number, max(digits - 1 - math.floor(math.log10(rounded_magnitude)), 0))


def typeset_exponent(number_text: str) -> str:
    """Convert E notation to a power of ten: 1.2e-09 becomes 1.2×10⁻⁹."""
    mantissa, _, exponent = number_text.partition("e")
    if not exponent:
        return number_text
    return f"{mantissa}×10{str(int(exponent)).translate(_SUPERSCRIPTS)}"


def format_fixed(number: float, decimals: int) -> str:
    """Format a number with ``decimals`` digits after the decimal point."""
    if math.isnan(number):
        return ""
    if abs(number) >= _MAX_FIXED_POINT_MAGNITUDE:
        return f"{number:.{max(decimals, 1)}e}"
    # A four-digit number needs no thousands separator, and may be a year.
    thousands_separator = "," if abs(number) >= 10_000 else ""
    return f"{number:z{thousands_separator}.{decimals}f}"


def format_p_value(p_value: float, is_publication: bool) -> str:
    """Format a p-value as R does or, if ``is_publication``, to three decimals."""
    if is_publication:
        return (
            f"<{MIN_PUBLICATION_P_VALUE}"
            if p_value < MIN_PUBLICATION_P_VALUE
            else format_fixed(p_value, 3)
        )
    return (
        f"<{MIN_DISPLAYED_P_VALUE}"
        if p_value < MIN_DISPLAYED_P_VALUE
        else format_significant(p_value, 2)
    )


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 row" or "2,930 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
