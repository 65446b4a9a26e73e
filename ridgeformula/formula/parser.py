"""A parser for R's expression syntax, whose nodes carry their text as R would deparse it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ridgeformula.errors import RidgeError
from ridgeformula.formula.contrasts import CONTRAST_NAMES
from ridgeformula.formula.values import FLOAT64_EXACT_INTEGER_LIMIT

MAX_NESTING_DEPTH = 60
ERROR_CONTEXT_CHARS_BEFORE = 60  # The length of the formula excerpt around a syntax error.
ERROR_CONTEXT_CHARS_AFTER = 30

_NAME_SUFFIX_PATTERN = r"[\w.\u0300-\u036f\u0900-\u0eff]*"  # \w lacks accents and vowel signs
TOKEN_PATTERN = re.compile(
    r"""(?P<space> \s+ | \#.* )
      | (?P<number> (?: [0-9]+ \.? [0-9]* | \. [0-9]+ ) (?: [eE] [-+]? [0-9]+ )? L? )
      | (?P<name> (?: (?: base | stats | splines | survival ) :: )? (?: [^\W\d] | \. ) NAME_SUFFIX )
      | (?P<backticked> ` (?: [^`\\] | \\. )* ` )
      | (?P<string> " (?: [^"\\] | \\. )* " | ' (?: [^'\\] | \\. )* ' )
      | (?P<symbol> %in% | %/% | %% | \*\* | [<>=!]= | [-+*/^:~<>!&|()\[\],=] )
      | (?P<stray> . )""".replace("NAME_SUFFIX", _NAME_SUFFIX_PATTERN),
    re.VERBOSE,
)
# From lowest to highest precedence, as in R's ?Syntax. Unary signs and ! have separate levels.
_PRECEDENCE_GROUPS = [
    "|",
    "&",
    "not",
    "< > <= >= == !=",
    "+ -",
    "* /",
    "%in% %% %/%",
    ":",
    "sign",
    "^",
]
_BINDING_POWERS = {
    symbol: precedence
    for precedence, symbols in enumerate(_PRECEDENCE_GROUPS, 1)
    for symbol in symbols.split()
}
_OPERAND_START_SYMBOLS = {"(", "[", "+", "-", "!"}  # The symbols that can begin an operand.
_UNSPACED_OPERATORS = {"/", "^", ":", "%%", "%/%"}
_LITERALS = {
    **{"TRUE": True, "FALSE": False, "True": True, "False": False, "NULL": None},
    **{"NA": float("nan"), "NaN": float("nan"), "Inf": float("inf")},
}
_RESERVED_WORDS = {
    *("TRUE", "FALSE", "NULL", "NA", "NaN", "Inf", "."),
    *("if", "else", "for", "in", "while", "repeat", "next", "break", "function"),
}
_PATSY_QUOTE_PATTERN = re.compile(r"""(?<![\w.])Q\(\s*(["'])(.*?)\1\s*\)""")
_SYNTACTIC_NAME_PATTERN = re.compile(r"(?:[^\W\d_]|\.(?!\d))" + _NAME_SUFFIX_PATTERN)


@dataclass(frozen=True, eq=False)
class SyntaxNode:
    """A node of the syntax tree.

    ``kind`` is "name", "literal", "dot", "call", "list", "operator", "sum", or "columns" for
    consecutive numeric columns in the expansion of ``.``. ``value`` is the name, the literal's
    value or the symbol, and ``text`` is the deparsed subtree. A sum is n-ary, so that thousands of
    terms do not make a deep tree. ``tags`` holds a sum's signs or a call's keywords.
    """

    kind: str
    value: Any
    text: str
    position: int = 0
    args: tuple[SyntaxNode, ...] = ()
    tags: tuple[str, ...] = ()
    depth: int = 0

    def iter_nodes(self) -> Iterator[SyntaxNode]:
        """Yield this node and its descendants in preorder."""
        yield self
        for arg in self.args:
            yield from arg.iter_nodes()

    def is_call(self, *function_names: str) -> bool:
        return self.kind == "call" and self.value in function_names

    def collect_names(self) -> list[str]:
        """Return the names of the columns and constants that this subtree references."""
        return [node.value for node in self.iter_nodes() if node.kind == "name"]


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def quote_name(name: str) -> str:
    """Quote a column name as R does in a model: in backticks, unless it is a syntactic name."""
    is_identifier = (
        name.isascii() and name.isidentifier() and name[0] != "_"
    )  # Faster than a regex.
    if (is_identifier or _SYNTACTIC_NAME_PATTERN.fullmatch(name)) and name not in _RESERVED_WORDS:
        return name
    return "`" + name.replace("`", "\\`") + "`"


def normalize_spelling(name: str) -> str:
    """Normalise numbers, ``Q()`` and ``%in%`` in a term or column name to their deparsed form.

    Numbers outside parentheses are a column suffix, such as a level, and are unchanged.
    """
    if "(" not in name and "%" not in name:
        return name
    name = _PATSY_QUOTE_PATTERN.sub(lambda match: quote_name(match[2]), name)
    token_texts = []
    depth = 0
    for token in TOKEN_PATTERN.finditer(name):
        text = token[0]
        depth += (text == "(") - (text == ")")
        if depth > 0 and token.lastgroup == "number":
            text = _parse_number(text, token.start()).text
        elif depth == 0 and text == "%in%":
            text = ":"
        token_texts.append(text)
    return "".join(token_texts)


def make_syntax_error(formula: str, position: int, message: str) -> RidgeError:
    """Return an error that shows ``formula`` with a caret under ``position``."""
    start = max(0, position - ERROR_CONTEXT_CHARS_BEFORE)
    excerpt = re.sub(r"\s", " ", formula[start : position + ERROR_CONTEXT_CHARS_AFTER])
    return RidgeError(f"{message}\n    {excerpt}\n    {' ' * (position - start)}^")


def check_escape_sequences(formula: str) -> None:
    """Reject escapes such as ``\\t`` in strings, which R interprets and this parser does not."""
    for token in TOKEN_PATTERN.finditer(formula):
        escapes = re.finditer(r"\\(.)", token[0]) if token.lastgroup == "string" else ()
        if escape_match := next((escape for escape in escapes if escape[1] in "nrtuUx"), None):
            message = f"Write the character itself for {escape_match[0]}, or \\\\ for a backslash."
            raise make_syntax_error(formula, token.start() + escape_match.start(), message)


@functools.lru_cache(maxsize=64)
def parse_formula(formula: str) -> tuple[SyntaxNode, SyntaxNode]:
    """Return the syntax trees of the left and right sides of ``formula``."""
    parser = _Parser(formula)
    if parser.next_token.text == "~":
        raise parser.make_error("The formula needs a response to the left of ~.")
    left = parser.parse_expression()
    parser.expect_token("~", "Expected ~, as in 'y ~ x'.")
    right = parser.parse_expression()
    parser.expect_token("", "Expected an operator such as +. A name with spaces needs `backticks`.")
    return left, right


def _parse_number(text: str, position: int) -> SyntaxNode:
    """Parse a numeric literal. A large integer may be an identifier, so it keeps every digit."""
    digits = text.rstrip("L")
    float_value = float(digits)
    if not (digits.isdigit() and FLOAT64_EXACT_INTEGER_LIMIT <= float_value < float("inf")):
        return SyntaxNode("literal", float_value, _deparse_number(digits), position)
    integer = int(digits.lstrip("0"))
    return SyntaxNode(
        "literal",
        integer,
        _deparse_number(digits) if integer == float_value else str(integer),
        position,
    )


def _deparse_number(text: str) -> str:
    """Format a number as R does: to 15 digits, in scientific notation if that is shorter."""
    mantissa, _, exponent = f"{float(text):.14e}".partition("e")
    if not exponent:
        return "Inf"
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimal_count = max(0, len(mantissa.partition(".")[2]) - int(exponent))
    return min(f"{float(text):.{decimal_count}f}", f"{mantissa}e{exponent}", key=len)


class _Parser:
    """A precedence-climbing parser for R's operators."""

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.nesting_depth = 0
        tokens = [
            _Token(match.lastgroup or "", "^" if match[0] == "**" else match[0], match.start())
            for match in TOKEN_PATTERN.finditer(formula)
            if match.lastgroup != "space"
        ]
        self.tokens = [_Token("end", "", len(formula)), *reversed(tokens)]  # A stack.

    @property
    def next_token(self) -> _Token:
        return self.tokens[-1]

    def make_error(self, message: str) -> RidgeError:
        if self.next_token.text == "[":
            message = "A formula cannot index with [. Make that a column of the data."
        elif self.next_token.kind == "stray":
            is_unclosed = self.next_token.text in "`'\""
            reason = "is never closed" if is_unclosed else "is not valid in a formula"
            message = (
                f"This {self.next_token.text} {reason}. "
                "A non-syntactic column name needs `backticks`."
            )
        return make_syntax_error(self.formula, self.next_token.position, message)

    def expect_token(self, text: str, message: str) -> None:
        if self.next_token.text != text:
            raise self.make_error(message)
        self.tokens.pop()

    def check_depth(self, depth: int) -> None:
        if depth > MAX_NESTING_DEPTH:
            raise self.make_error(
                f"The formula is nested more than {MAX_NESTING_DEPTH} levels deep."
            )

    def make_node(
        self,
        kind: str,
        token: _Token,
        text: str,
        args: list[SyntaxNode],
        tags: tuple[str, ...] = (),
    ) -> SyntaxNode:
        depth = 1 + max((arg.depth for arg in args), default=0)
        self.check_depth(depth)
        return SyntaxNode(kind, token.text, text, token.position, tuple(args), tags, depth)

    def parse_expression(self, outer_precedence: int = 0) -> SyntaxNode:
        """Parse up to the next operator whose precedence is ``outer_precedence`` or lower."""
        self.nesting_depth += 1
        self.check_depth(self.nesting_depth)
        left = self.parse_operand()
        while (
            self.next_token.kind == "symbol"
            and (precedence := _BINDING_POWERS.get(self.next_token.text, 0)) > outer_precedence
        ):
            if precedence == _BINDING_POWERS["+"]:
                left = self.parse_sum(left)
                continue
            token = self.tokens.pop()
            # ^ is right-associative: 2^3^2 is 2^9.
            right = self.parse_expression(precedence - 1 if token.text == "^" else precedence)
            symbol = token.text if token.text in _UNSPACED_OPERATORS else f" {token.text} "
            left = self.make_node("operator", token, left.text + symbol + right.text, [left, right])
        self.nesting_depth -= 1
        return left

    def parse_sum(self, first_operand: SyntaxNode) -> SyntaxNode:
        token = self.next_token
        operands = [first_operand]
        signs = ["+"]
        text_fragments = [first_operand.text]
        while self.next_token.text in ("+", "-"):
            signs.append(self.tokens.pop().text)
            operands.append(self.parse_expression(_BINDING_POWERS["+"]))
            text_fragments += [signs[-1], operands[-1].text]
        return self.make_node("sum", token, " ".join(text_fragments), operands, tuple(signs))

    def parse_operand(self) -> SyntaxNode:
        if (
            self.next_token.kind in ("end", "stray", "symbol")
            and self.next_token.text not in _OPERAND_START_SYMBOLS
        ):
            raise self.make_error("Expected a column, a number or a call here.")
        token = self.tokens.pop()
        kind, text, position = token
        if text == "(":
            operand = self.parse_expression()
            self.expect_token(")", "Expected ) here.")
            return self.make_node("operator", token, f"({operand.text})", [operand])
        if text == "[":
            items, tags = self.parse_arguments("]", "the list")
            return self.make_node("list", token, f"[{_deparse_arguments(items, tags)}]", items)
        if kind == "symbol":
            operand = self.parse_expression(_BINDING_POWERS["not" if text == "!" else "sign"])
            return self.make_node("operator", token, text + operand.text, [operand])
        if kind == "number":
            return _parse_number(text, position)
        if kind == "name":
            if self.next_token.text == "(":
                return self.parse_call(token)
            if text in _LITERALS:
                return SyntaxNode("literal", _LITERALS[text], text, position)
            if text == ".":
                return SyntaxNode("dot", text, text, position)
            return SyntaxNode("name", text, quote_name(text), position)
        unquoted_text = re.sub(r"""\\([\\`'"])""", r"\1", text[1:-1])
        if kind == "backticked":
            return SyntaxNode("name", unquoted_text, quote_name(unquoted_text), position)
        return SyntaxNode(
            "literal", unquoted_text, '"' + unquoted_text.replace('"', '\\"') + '"', position
        )

    def parse_call(self, function_token: _Token) -> SyntaxNode:
        self.tokens.pop()
        args, keywords = self.parse_arguments(")", f"the call to {function_token.text}")
        text = f"{function_token.text}({_deparse_arguments(args, keywords)})"
        name = function_token.text.rpartition("::")[2]
        is_single_string = (
            len(args) == 1 and args[0].kind == "literal" and type(args[0].value) is str
        )
        if name == "Q" and is_single_string:  # This is patsy's syntax for quoting a name.
            return SyntaxNode(
                "name", args[0].value, quote_name(args[0].value), function_token.position
            )
        if name == "C":
            args[1:] = map(_convert_contrast_name, args[1:], keywords[1:])
        return self.make_node("call", function_token._replace(text=name), text, args, keywords)

    def parse_arguments(
        self, closing_bracket: str, description: str
    ) -> tuple[list[SyntaxNode], tuple[str, ...]]:
        """Parse up to ``closing_bracket``, and return the arguments and their keywords."""
        args: list[SyntaxNode] = []
        keywords: list[str] = []
        while self.next_token.text != closing_bracket:
            if args:
                self.expect_token(",", f"Expected , or {closing_bracket} in {description}.")
            is_named = self.next_token.kind == "name" and self.tokens[-2].text == "="
            keywords.append(self.next_token.text if is_named else "")
            if is_named:
                del self.tokens[-2:]
            args.append(self.parse_expression())
        self.tokens.pop()
        return args, tuple(keywords)


def _deparse_arguments(args: list[SyntaxNode], keywords: tuple[str, ...]) -> str:
    pairs = zip(keywords, args, strict=True)
    return ", ".join(f"{keyword} = {arg.text}" if keyword else arg.text for keyword, arg in pairs)


def _convert_contrast_name(arg: SyntaxNode, keyword: str) -> SyntaxNode:
    """Convert the name in ``C(g, treatment)`` to a literal, even if a column has that name."""
    is_bare_name = arg.kind == "name" and keyword in ("", "contr")
    if is_bare_name and (arg.value in CONTRAST_NAMES or arg.value.startswith("contr.")):
        return replace(arg, kind="literal")
    return arg
