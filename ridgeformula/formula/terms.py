"""Expansion of a formula's right side into terms, an intercept and offsets, in R's order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from ridgeformula.errors import RidgeError, emit_warning
from ridgeformula.formula.formulaic_adapter import (
    VariableProduct,
    expand_operator,
    get_variable_indices,
    make_product,
)
from ridgeformula.formula.parser import SyntaxNode, make_syntax_error, parse_formula, quote_name

MAX_INTERACTION_COLUMNS = 25_000
MAX_TERM_MULTIPLICATIONS = 200_000  # This many pairwise products take a fraction of a second.

_RANDOM_EFFECTS_MESSAGE = (
    'Random effects and | are not supported. For (1 | g), write g and pass coding="pooled", which '
    "shrinks rare levels most, as random effects are."
)


@dataclass(frozen=True)
class ExpandedFormula:
    """An expanded formula. A term is the tuple of the variables that it multiplies.

    ``dot_columns`` lists the columns that ``.`` expands to. ``strata`` is a single ``strata()``
    call with the arguments of all such calls in the formula.
    """

    text: str
    response: SyntaxNode
    terms: list[tuple[SyntaxNode, ...]]
    has_intercept: bool
    offsets: list[SyntaxNode]
    dot_columns: list[str]
    strata: SyntaxNode | None


def make_column_limit_error(expression: str) -> RidgeError:
    return RidgeError(
        f"{expression:.200} would expand to too many columns: interactions may make at most "
        f"{MAX_INTERACTION_COLUMNS:,}. Use a lower order, or name the interactions that you need."
    )


def expand_formula(
    formula: str, columns: Iterable[str], numeric_columns: Collection[str]
) -> ExpandedFormula:
    """Expand ``formula``. ``columns`` are the candidates for the expansion of ``.``."""
    response, right_side = parse_formula(formula)
    strata_args = (
        arg for node in right_side.iter_nodes() if node.is_call("strata") for arg in node.args
    )
    excluded_names = {
        *response.collect_names(),
        *(arg.value for arg in strata_args if arg.kind == "name"),
    }
    has_dot = any(node.kind == "dot" for node in right_side.iter_nodes())
    dot_columns = [name for name in columns if name not in excluded_names] if has_dot else []
    expander = _Expander(formula, _build_dot_variables(dot_columns, numeric_columns, right_side))
    expander.intern_term(response)  # As in R, the response is the first variable.
    products = expander.expand_node(right_side)

    terms = []
    offsets = []
    strata: dict[str, SyntaxNode] = {}
    for variable_indices in sorted(map(get_variable_indices, products), key=len):
        nodes = tuple(expander.variables[index] for index in variable_indices)
        offset = next((node for node in nodes if node.is_call("offset")), None)
        if offset and len(nodes) > 1:
            raise make_syntax_error(
                formula, offset.position, "An offset cannot be part of an interaction."
            )
        strata |= {node.text: node for node in nodes if node.is_call("strata")}
        if offset:
            offsets.append(offset)
        elif nodes == (response,):
            emit_warning(
                f"The response {response.text} is also on the right side, where it was left out."
            )
        elif not all(node.is_call("strata") for node in nodes):
            terms.append(nodes)
    is_survival = response.is_call("Surv")
    if strata and not is_survival:
        message = "strata() is for Cox regression, which has Surv(time, status) on the left side."
        raise make_syntax_error(formula, next(iter(strata.values())).position, message)
    # As in coxph, the baseline hazard replaces the intercept, regardless of the formula.
    has_intercept = expander.has_intercept or is_survival
    return ExpandedFormula(
        formula,
        response,
        terms,
        has_intercept,
        offsets,
        dot_columns,
        _merge_strata_calls([*strata.values()]),
    )


def _merge_strata_calls(calls: list[SyntaxNode]) -> SyntaxNode | None:
    """Return one ``strata()`` call with the arguments of all ``calls``, or None if it is empty."""
    if len(calls) < 2:
        return next(iter(calls), None)
    args = tuple(arg for call in calls for arg in call.args)
    text = f"strata({', '.join(arg.text for arg in args)})"
    return replace(calls[0], text=text, args=args, tags=("",) * len(args))


def _build_dot_variables(
    dot_columns: list[str], numeric_columns: Collection[str], right_side: SyntaxNode
) -> list[SyntaxNode]:
    """Return the variables that ``.`` expands to.

    Consecutive numeric columns that are only added, and are not referenced elsewhere, are expanded
    as a single variable.
    """
    is_multiplied = any(map(_has_dot_interaction, right_side.iter_nodes()))
    ungrouped_names = set(dot_columns if is_multiplied else right_side.collect_names())
    variables = []
    for is_numeric_block, group in itertools.groupby(
        dot_columns, lambda name: name in numeric_columns and name not in ungrouped_names
    ):
        names = list(group)
        if is_numeric_block:
            variables.append(SyntaxNode("columns", names, f"{quote_name(names[0])} ..."))
        else:
            variables += [SyntaxNode("name", name, quote_name(name)) for name in names]
    return variables


def _has_dot_interaction(node: SyntaxNode) -> bool:
    is_product = node.kind == "operator" and len(node.args) == 2
    return is_product and any(descendant.kind == "dot" for descendant in node.iter_nodes())


class _Expander:
    """A tree traversal that expands the right side into products of indexed variables.

    Variables are indexed in order of first appearance. ``is_added`` is False within a subtracted
    operand, where a 1 removes the intercept.
    """

    def __init__(self, formula: str, dot_variables: list[SyntaxNode]) -> None:
        self.formula = formula
        self.dot_variables = dot_variables
        self.variables: list[SyntaxNode] = []
        self.terms: dict[str, VariableProduct] = {}
        self.has_intercept = True
        self.multiplication_count = 0

    def intern_term(self, node: SyntaxNode) -> VariableProduct:
        if node.text not in self.terms:
            self.terms[node.text] = make_product([len(self.variables)])
            self.variables.append(node)
        return self.terms[node.text]

    def expand_node(self, node: SyntaxNode, is_added: bool = True) -> Collection[VariableProduct]:
        if node.is_call("c") or node.kind == "list":
            message = "c() and [] make constants, not terms. Write '- a - b', or '- (a + b)'."
            raise make_syntax_error(self.formula, node.position, message)
        if node.kind in ("name", "call"):
            return [self.intern_term(node)]
        if node.kind == "dot":
            return [self.intern_term(variable) for variable in self.dot_variables]
        if node.kind == "literal" and node.value in (0, 1):
            self.has_intercept = is_added if node.value == 1 else not is_added
            return []
        if node.kind == "sum":
            return self.expand_sum(zip(node.tags, node.args, strict=True), is_added)
        if node.kind == "operator" and len(node.args) == 1 and node.value != "!":
            return self.expand_sum([(node.value, node.args[0])], is_added)
        if node.kind == "operator" and node.value == "^":
            return self.expand_power(node, is_added)
        if node.kind == "operator" and node.value in (":", "*", "/", "%in%"):
            left, right = (self.expand_operand(arg, is_added) for arg in node.args)
            if not (left and right):
                return [] if node.value == ":" else left
            return self.multiply_terms(node, node.value, left, right)
        if node.value == "|":
            raise make_syntax_error(self.formula, node.position, _RANDOM_EFFECTS_MESSAGE)
        if node.kind == "operator":
            return [self.intern_term(node)]  # R treats (x > 2) as a variable, even without I().
        raise self.make_invalid_term_error(node)

    def make_invalid_term_error(self, node: SyntaxNode) -> RidgeError:
        message = (
            f"{node.text:.60} is not a term. Arithmetic goes inside I(), as in I(2 * x), and a "
            "non-syntactic column name in `backticks`."
        )
        return make_syntax_error(self.formula, node.position, message)

    def expand_sum(
        self, operands: Iterable[tuple[str, SyntaxNode]], is_added: bool
    ) -> Collection[VariableProduct]:
        terms: dict[VariableProduct, None] = {}
        for sign, operand in operands:
            if sign == "-":
                for term in self.expand_node(operand, not is_added):
                    terms.pop(term, None)
            else:
                terms.update(dict.fromkeys(self.expand_node(operand, is_added)))
        return terms

    def expand_operand(self, node: SyntaxNode, is_added: bool) -> Collection[VariableProduct]:
        if node.kind == "literal":  # R would expand 1 * x to no terms.
            raise self.make_invalid_term_error(node)
        return self.expand_node(node, is_added)

    def multiply_terms(
        self,
        node: SyntaxNode,
        symbol: str,
        left: Collection[VariableProduct],
        right: Collection[VariableProduct],
    ) -> Collection[VariableProduct]:
        self.multiplication_count += len(left) * len(right)
        if self.multiplication_count > MAX_TERM_MULTIPLICATIONS:
            raise make_column_limit_error(node.text)
        terms = expand_operator(symbol, left, right)
        if sum(len(term.factors) > 1 for term in terms) > MAX_INTERACTION_COLUMNS:
            raise make_column_limit_error(node.text)
        return terms

    def expand_power(self, node: SyntaxNode, is_added: bool) -> Collection[VariableProduct]:
        base = self.expand_operand(node.args[0], is_added)
        exponent = node.args[1]
        if not (isinstance(exponent.value, float) and exponent.value >= 1) or exponent.value % 1:
            message = "In a formula ^ takes a whole number, the order of the interactions. "
            raise make_syntax_error(
                self.formula, exponent.position, message + "For a power, use I(x^0.5)."
            )
        order = min(int(exponent.value), len(base))
        main_effect_count = sum(len(term.factors) == 1 for term in base)
        # Counting is much cheaper than expanding. An order of 20 already exceeds the limit.
        min_interaction_count = sum(
            math.comb(main_effect_count, k) for k in range(2, min(order, 20) + 1)
        )
        if min_interaction_count > MAX_INTERACTION_COLUMNS:
            raise make_column_limit_error(node.text)
        terms = base
        for _ in range(order - 1):
            terms = self.multiply_terms(node, ":", base, terms)
        return terms
