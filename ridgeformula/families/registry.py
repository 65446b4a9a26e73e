"""Look up a family from the ``family`` argument or from a saved file."""

from __future__ import annotations

from typing import Any

from ridgeformula.errors import RidgeError, check_choice, format_values, suggest_close_match
from ridgeformula.families.binomial import Binomial, QuasiBinomial
from ridgeformula.families.cox.family import Cox
from ridgeformula.families.cox.partial_likelihood import TIE_METHODS
from ridgeformula.families.family import Family
from ridgeformula.families.gaussian import Gaussian
from ridgeformula.families.multinomial import Multinomial
from ridgeformula.families.poisson import Poisson, QuasiPoisson
from ridgeformula.formula.parser import parse_formula

FAMILIES = [
    Gaussian(),
    Binomial(),
    Poisson(),
    Multinomial(),
    QuasiBinomial(),
    QuasiPoisson(),
    Cox(),
]
_FAMILIES_BY_NAME = {family.name: family for family in FAMILIES}
# The serialized form of family="gamma", which is statsmodels' Gamma with a log link.
_GAMMA_RECORD = {"name": "Gamma", "name_options": {}, "link": "Log", "link_options": {}}

# The keys are R's family names, in lower case and without punctuation.
_STATSMODELS_EQUIVALENTS = {
    "gamma": "Gamma(families.links.InversePower())",
    "inversegaussian": "InverseGaussian(families.links.Log())",
    "tweedie": "Tweedie(var_power=1.5)",
    "probit": "Binomial(families.links.Probit())",
    "cloglog": "Binomial(families.links.CLogLog())",
    **dict.fromkeys(["negativebinomial", "negbin", "nbinom", "nb"], "NegativeBinomial(alpha=1.0)"),
}


def select_family(formula: Any, family: Any, ties: str) -> Family:
    """Return the family for the arguments of ``ridge``. ``Surv()`` implies the Cox family."""
    check_choice("ties", ties, TIE_METHODS)
    is_survival = isinstance(formula, str) and parse_formula(formula)[0].is_call("Surv")
    resolved_family = Cox() if is_survival and family is None else resolve_family(family)
    if isinstance(resolved_family, Cox):
        return Cox(ties)
    if is_survival:
        raise RidgeError(
            f"Surv() needs the cox family, not family={resolved_family.name!r}. Omit family=."
        )
    if ties != "efron":
        raise RidgeError(
            f"ties is for Cox regression, but ties={ties!r} was passed with the "
            f"{resolved_family.name} family. Omit ties=, or use Surv(time, status) as the response."
        )
    return resolved_family


def resolve_family(family: Any) -> Family:
    """Return the family for a name or a statsmodels family. None selects the Gaussian."""
    if family is None:
        return _FAMILIES_BY_NAME["gaussian"]
    if isinstance(family, str):
        return _get_family_by_name(family)
    if isinstance(family, type) or not (hasattr(family, "link") and hasattr(family, "variance")):
        raise _make_unknown_family_error(family, "Gamma(families.links.Log())")
    from ridgeformula.families import statsmodels  # This import is slow.

    return statsmodels.wrap_statsmodels_family(family)


def deserialize_family(record: dict[str, Any]) -> Family:
    """Return the family that ``Family.to_record`` serialized."""
    if "ties" in record:
        return Cox(record["ties"])
    if "link" not in record:
        return _FAMILIES_BY_NAME[record["name"]]
    from ridgeformula.families import statsmodels  # This import is slow.

    return statsmodels.deserialize_statsmodels_family(record)


def _get_family_by_name(name: str) -> Family:
    if name in _FAMILIES_BY_NAME:
        return _FAMILIES_BY_NAME[name]
    if name == "gamma":
        return deserialize_family(_GAMMA_RECORD)
    if name == "mgaussian":
        raise RidgeError('For several responses write "cbind(y1, y2) ~ ...", with no family.')
    normalized_name = "".join(filter(str.isalpha, name.lower()))
    raise _make_unknown_family_error(
        name, _STATSMODELS_EQUIVALENTS.get(normalized_name, "Gamma(families.links.Log())")
    )


def _make_unknown_family_error(family: Any, statsmodels_example: str) -> RidgeError:
    family_names = [*_FAMILIES_BY_NAME, "gamma"]
    hint = suggest_close_match(family, family_names) if isinstance(family, str) else ""
    return RidgeError(
        f"family must be one of {format_values(family_names, 20)}, not {family!r:.60}.{hint} "
        f"For any other, pass a statsmodels family such as families.{statsmodels_example}, "
        "after `from statsmodels.api import families`."
    )
