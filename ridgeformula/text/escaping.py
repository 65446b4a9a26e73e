"""Escaping of user text for the formats that would otherwise parse it as markup."""

import re
import unicodedata

_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


def _get_latex_command(letter: str) -> str:
    command = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return command.lower() if letter.islower() else command.title()


# pdfLaTeX supports these characters only in math mode.
_LATEX_MATH_COMMANDS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "~": "sim"}
_LATEX_MATH_COMMANDS |= {letter: _get_latex_command(letter) for letter in _GREEK_LETTERS}

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # Without braces, a preceding \\ would parse these as its arguments.
    | {character: "{" + character + "}" for character in "[]*"}
    | {character: rf"$\{command}$" for character, command in _LATEX_MATH_COMMANDS.items()}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"{\ttfamily\char34}",
        "−": "$-$",
    }
)


def replace_invalid_characters(text: str) -> str:
    """Replace the code points that are invalid in UTF-8 or SVG, such as lone surrogates."""
    return re.sub(r"[\ud800-\udfff\ufffe\uffff]", "\N{REPLACEMENT CHARACTER}", text)


def to_single_line(text: str) -> str:
    """Replace invalid characters, and turn line breaks and control characters into spaces."""
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", replace_invalid_characters(text))


def escape_latex(text: str) -> str:
    """Escape ``text`` for LaTeX, and break the ligatures of two hyphens or commas."""
    return re.sub(r"([-,])(?=\1)", r"\1{}", to_single_line(text).translate(_LATEX_ESCAPES))


def escape_markdown(text: str) -> str:
    """Escape ``text`` for Markdown, including its math and autolink extensions."""
    return re.sub(r"([\\`*_\[\]<>|&$~^#@]|:(?=//)|(?<=www)\.)", r"\\\1", to_single_line(text))
