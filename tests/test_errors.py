"""A close match is suggested only for a plausible typo."""

import pytest
from support import load_table

from ridgeformula import RidgeError, ridge
from ridgeformula.errors import suggest_close_match

DATA = load_table("train")


@pytest.mark.parametrize(
    ("unknown_name", "known_names", "expected"),
    [
        ("lambda_", ["nlambda", "lambdas"], "lambdas"),
        ("lgo", ["log"], "log"),
        ("olg", ["log"], "log"),
        ("logg", ["log"], "log"),
        ("AGE", ["ages", "age"], "age"),
        ("sale price", ["Sale_Price"], "Sale_Price"),
        ("poison", ["poisson"], "poisson"),
        ("multinomal", ["multinomial"], "multinomial"),
        ("quasipoisson", ["poisson"], None),
        ("lag", ["log"], None),
        ("rcs", ["cos"], None),
        ("sinh", ["sin"], None),
        ("rmse", ["mse"], None),
        ("height", ["weight"], None),
        ("", ["x"], None),
    ],
)
def test_close_match_is_suggested_only_for_typos(unknown_name, known_names, expected):
    assert suggest_close_match(unknown_name, known_names) == (
        f" Did you mean {expected!r}?" if expected else ""
    )


def test_error_messages_include_hints():
    with pytest.raises(RidgeError, match="Did you mean 'lambdas'"):
        ridge("y ~ x", DATA, lambda_=1)
    with pytest.raises(RidgeError, match=r"no function lag\(\)\. Any other"):
        ridge("y ~ lag(x)", DATA)
    with pytest.raises(RidgeError, match=r"no function rcs\(\)\. For a natural cubic spline"):
        ridge("y ~ rcs(x, 4)", DATA)
