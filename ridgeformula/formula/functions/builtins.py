"""The built-in operators, functions and constants of formulas, and R's argument matching."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ridgeformula.errors import RidgeError
from ridgeformula.formula import contrasts
from ridgeformula.formula.functions import (
    aggregates,
    arithmetic,
    bases,
    conversions,
    factors,
    logic,
    survival,
)
from ridgeformula.formula.functions.arithmetic import make_elementwise

PREFIX_OPERATORS: dict[str, Callable[[Any], Any]] = {
    "(": lambda x: x,
    "+": make_elementwise(np.positive, 1),
    "-": arithmetic.negate_value,
    "!": logic.evaluate_not,
}
INFIX_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": make_elementwise(np.add, 2),
    "-": make_elementwise(np.subtract, 2),
    "*": make_elementwise(np.multiply, 2),
    "/": make_elementwise(np.divide, 2),
    "^": make_elementwise(arithmetic.raise_to_power, 2),
    "%%": make_elementwise(np.mod, 2),
    "%/%": make_elementwise(np.floor_divide, 2),
    "<": logic.make_comparison(np.less),
    ">": logic.make_comparison(np.greater),
    "<=": logic.make_comparison(np.less_equal),
    ">=": logic.make_comparison(np.greater_equal),
    "==": logic.make_comparison(np.equal),
    "!=": logic.make_comparison(np.not_equal),
    "&": logic.evaluate_and,
    "|": logic.evaluate_or,
    "%in%": logic.evaluate_in,
    ":": arithmetic.build_integer_range,
}
_NUMPY_UFUNCS = {
    name: make_elementwise(function, function.nin)
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.nout == 1 and function.signature is None
}
_UFUNC_NAMES_SHARED_WITH_R = (
    "log2",
    "log10",
    "log1p",
    "exp",
    "sqrt",
    "sin",
    "cos",
    "floor",
    "sign",
)

STATELESS_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _NUMPY_UFUNCS[name] for name in _UFUNC_NAMES_SHARED_WITH_R},
    "abs": _NUMPY_UFUNCS["absolute"],
    "ceiling": _NUMPY_UFUNCS["ceil"],
    "round": arithmetic.round_like_r,
    "log": arithmetic.compute_log,
    "pmin": arithmetic.make_rowwise_extremum(np.minimum, np.fmin),
    "pmax": arithmetic.make_rowwise_extremum(np.maximum, np.fmax),
    "seq": arithmetic.build_sequence,
    "I": lambda x: x,
    "offset": lambda object: object,
    "ifelse": logic.evaluate_ifelse,
    "is.na": logic.is_na,
    "as.numeric": conversions.as_numeric,
    "as.integer": conversions.as_integer,
    "as.character": conversions.as_character,
    "c": conversions.concatenate_values,
    "cbind": conversions.bind_columns,
    **{
        r_name: functools.partial(contrasts.make_sized_contrast, name)
        for r_name, name in contrasts.CONTRAST_NAMES.items()
        if r_name.startswith("contr.")
    },
    # These are NumPy's and patsy's names.
    **{f"np.{name}": function for name, function in _NUMPY_UFUNCS.items()},
    "np.where": logic.evaluate_ifelse,
    "np.clip": make_elementwise(np.clip, 3),
    "np.round": arithmetic.round_like_numpy,
    "Treatment": contrasts.make_patsy_treatment,
    "Sum": lambda: contrasts.Contrast("sum"),
    "Helmert": lambda: contrasts.Contrast("helmert"),
    "Poly": lambda: contrasts.Contrast("poly"),
}
# The first argument of these is a TransformState, which holds their fitted parameters.
STATEFUL_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "mean": aggregates.compute_mean,
    "sd": aggregates.compute_sd,
    "min": functools.partial(aggregates.compute_extremum, "low"),
    "max": functools.partial(aggregates.compute_extremum, "high"),
    "median": aggregates.compute_median,
    "quantile": aggregates.compute_quantiles,
    "scale": aggregates.scale_column,
    "poly": bases.build_poly_basis,
    "bs": bases.build_bspline_basis,
    "ns": bases.build_natural_spline_basis,
    "cut": factors.cut_into_intervals,
    "factor": factors.make_factor,
    "as.factor": factors.ensure_factor,
    "ordered": functools.partial(factors.make_factor, ordered=True),
    "C": factors.make_contrast_factor,
    "relevel": factors.relevel_factor,
    "addNA": factors.add_na_level,
    "interaction": factors.make_interaction_factor,
    "Surv": survival.build_survival_response,
    "strata": survival.make_strata_factor,
    "as.Date": conversions.as_date,
    "np.mean": aggregates.compute_mean,
}
BUILTIN_CONSTANTS = {
    "pi": np.pi,
    "T": True,
    "F": False,
    "np.pi": np.pi,
    "np.e": np.e,
    "np.nan": np.nan,
    "np.inf": np.inf,
}


def call_with_r_matching(
    function: Callable[..., Any], tags: tuple[str, ...], args: list[Any]
) -> Any:
    """Call ``function`` with R's argument matching: by keyword or its prefix, then by position."""
    signature = inspect.signature(function)
    keyword_args = {}
    positional_args = []
    for tag, arg in zip(tags, args, strict=True):
        if not tag:
            positional_args.append(arg)
            continue
        prefix = tag.replace(".", "_")
        matching_names = [name for name in signature.parameters if name.startswith(prefix)]
        keyword_args[matching_names[0] if len(matching_names) == 1 else prefix] = arg
    parameters = signature.parameters.values()
    if keyword_args and not any(
        parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters
    ):
        # Unlike Python, R assigns positional arguments to the parameters that no keyword matched.
        for parameter in parameters:
            if (
                positional_args
                and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
                and parameter.name not in keyword_args
            ):
                keyword_args[parameter.name] = positional_args.pop(0)
        if positional_args:
            raise RidgeError("too many positional arguments")
    signature.bind(*positional_args, **keyword_args)  # Its error omits the Python name.
    return function(*positional_args, **keyword_args)
