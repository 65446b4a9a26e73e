"""Parsing of formulas, and the positions of syntax errors."""

import builtins
import random

import numpy as np
import pandas as pd
import pytest
from support import REFERENCE_DIRECTORY, assert_close, build_model_matrix, load_table

from ridgeformula import RidgeError, ridge
from ridgeformula.formula.parser import TOKEN_PATTERN

DATA = load_table("train")


@pytest.mark.parametrize(
    ("name", "label"),
    [
        *[
            (name, name)
            for name in ("Intercept", "C", "I", "log", "yield", "pi", "T", "Größe", "कीमत", "v0")
        ],
        *[
            (name, f"`{name}`")
            for name in (
                "1",
                7,
                "log(z)",
                "a b",
                "(Intercept)",
                ".",
                "",
                "TRUE",
                "_x",
                "a:b",
                "{x}",
            )
        ],
        ("a`b", "`a\\`b`"),
    ],
)
def test_column_names_are_quoted_as_in_r(name, label):
    data = DATA[["y", "x", "z"]].rename(columns={"x": name})
    for formula in ("y ~ .", f"y ~ {label} + z"):
        actual = build_model_matrix(formula, data)
        assert list(actual) == [label, "z"] and actual[label].equals(DATA["x"])
    assert_close(
        build_model_matrix(f"y ~ {label}:log(z)", data).iloc[:, 0], DATA["x"] * np.log(DATA["z"])
    )


def test_formula_text_is_never_passed_to_eval(monkeypatch):
    name = "open('pwned', 'w')"
    data = DATA[["y", "x", "a"]].assign(**{name: DATA["z"]})
    ridge("y ~ .^2", data)  # Run first, because lazy imports may use eval.
    for function in ("eval", "exec", "compile"):
        monkeypatch.setattr(builtins, function, lambda *args, **options: pytest.fail("evaluated"))
    assert f"x:`{name}`" in build_model_matrix("y ~ .^2 + I(x + 1)", data)
    for term in (
        name,
        "__import__('os')",
        "eval('1')",
        "np.load('f')",
        "x.__class__",
        "{x}",
        "I(x[0])",
    ):
        with pytest.raises(RidgeError):
            build_model_matrix(f"y ~ {term}", data)


@pytest.mark.parametrize(
    ("formula", "position"),
    [
        ("y ~ x + + * z", 10),
        ("y ~ log(x", 9),
        ("y ~ x z", 6),
        ("y ~ `x", 4),
        ("y x", 2),
        ("~ x", 0),
        ("y ~ lgo(x)", 4),
        ("y ~ 2 * x", 4),
        ("y ~ x + (1 | a)", 11),
        ("y ~ x^0.5", 6),
        ("y ~ . - c(x, z)", 8),
    ],
)
def test_syntax_error_marks_position(formula, position):
    with pytest.raises(RidgeError) as error:
        build_model_matrix(formula)
    assert str(error.value).splitlines()[-2:] == ["    " + formula, "    " + " " * position + "^"]


@pytest.mark.filterwarnings("ignore::ridgeformula.RidgeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_mutated_formulas_fit_or_raise_ridge_error(seed):
    formula_texts = (REFERENCE_DIRECTORY / "typed.txt").read_text("utf-8").splitlines()
    formulas = [
        [match[0] for match in TOKEN_PATTERN.finditer(text) if not match[0].isspace()]
        for text in formula_texts
    ]
    token_pool = sorted(
        {token for formula in formulas for token in formula}
        | {"NULL", "NA", "1e999", "'", "c()", "0"}
    )
    rng, fit_count = random.Random(seed), 0
    for _ in range(500):
        tokens = [*rng.choice(formulas)]
        position = rng.randrange(len(tokens))
        similar_tokens = [
            token for token in token_pool if token[0].isalnum() == tokens[position][0].isalnum()
        ]
        tokens[position : position + rng.choice([0, 1, 1, 1])] = rng.choices(
            similar_tokens, k=rng.choice([0, 1, 1, 1])
        )
        try:
            fit = ridge(" ".join(tokens), DATA, nlambda=2)
            assert np.isfinite(fit.coef()).all(axis=None), tokens
            assert_close(fit.predict(DATA).loc[fit.predict().index], fit.predict(), 1e-7)
            fit_count += 1
        except RidgeError:
            continue
    assert fit_count > 50


def test_long_sum_does_not_exceed_nesting_limit():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 3001))).add_prefix("x")
    assert build_model_matrix("x0 ~ " + " + ".join(data.columns[1:]), data).equals(data.iloc[:, 1:])


def test_patsy_quoting_and_list_syntax_match_r_syntax():
    actual = build_model_matrix('Q("dot.name") ~ Q("odd name") + ns(x, knots=[-1, 0.5])')
    assert list(actual)[:2] == ["`odd name`", "ns(x, knots = [-1, 0.5])1"]
    assert_close(actual, build_model_matrix("dot.name ~ `odd name` + ns(x, knots = c(-1, 0.5))"))
    assert list(build_model_matrix('Q("a b") ~ .', {"a b": DATA["y"], "x": DATA["x"]})) == ["x"]


@pytest.mark.parametrize(
    ("term", "message"),
    [("x[1]", "cannot index"), ("[x, z]", "constants, not terms"), ("(1 | a)", 'coding="pooled"')],
)
def test_unsupported_syntax_raises_with_advice(term, message):
    with pytest.raises(RidgeError, match=message):
        build_model_matrix(f"y ~ {term}")


@pytest.mark.parametrize(("escape", "character"), [(r"\t", "\t"), (r"\n", "\n"), (r"\u00e9", "é")])
def test_escape_sequence_in_string_raises(escape, character):
    character_mask = DATA["x"] > DATA["x"].median()
    data = DATA.assign(t=np.where(character_mask, f"a{character}", f"a{escape}"))
    with pytest.raises(RidgeError, match="Write the character itself"):
        build_model_matrix(f'y ~ I(t == "a{escape}")', data)
    assert_close(build_model_matrix(f'y ~ I(t == "a{character}")', data).iloc[:, 0], character_mask)
    assert_close(build_model_matrix(f'y ~ I(t == "a\\{escape}")', data).iloc[:, 0], ~character_mask)


def test_extra_positional_argument_raises():
    with pytest.raises(RidgeError, match="too many positional arguments"):
        build_model_matrix("y ~ poly(x, z, degree = 2)")
