"""Exceptions, warnings and the argument checks that all layers share."""

import functools
import inspect
import itertools
import numbers
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

MAX_SHORT_NAME_CHARS = 3  # Such a short name is one edit away from many others.
MIN_LONG_NAME_CHARS = 8  # Such a long name is still recognisable after two edits.


class RidgeError(ValueError):
    """Input that cannot be fitted, or a question that the fit cannot answer.

    Examples
    --------
    >>> from ridgeformula import RidgeError, datasets, ridge
    >>> try:
    ...     ridge("Salary ~ Hist", datasets.load("Hitters"))
    ... except RidgeError as error:
    ...     print(error)
    The data has no column 'Hist'. Did you mean 'Hits'?
    """


class FitError(RidgeError):
    """The fit does not exist, or cannot be computed, at some lambda.

    ``cause`` and ``advice`` are complete sentences. A note in a summary quotes only the ``cause``.
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause, self.advice = cause, advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}".rstrip()


class RidgeWarning(UserWarning):
    """A warning that the fit went ahead, but that something about it deserves a look.

    Examples
    --------
    >>> import warnings
    >>> from ridgeformula import RidgeWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", RidgeWarning)  # stop at the first one
    """


def find_caller_frame() -> tuple[FrameType, int]:
    """Return the nearest stack frame outside this package, and its stack depth."""
    frame = sys._getframe(1)
    depth = 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == __package__:
        frame = frame.f_back
        depth += 1
    return frame, depth


def emit_warning(message: str) -> None:
    """Emit a ``RidgeWarning`` that is attributed to the caller outside this package."""
    warnings.warn(message, RidgeWarning, stacklevel=find_caller_frame()[1])


def format_values(values: Iterable[Any], max_items: int = 5) -> str:
    """Format the first ``max_items`` values for a message."""
    leading_values = [*itertools.islice(values, max_items + 1)]
    formatted = [
        repr(value.item() if isinstance(value, np.generic) else value) for value in leading_values
    ]
    if len(formatted) > max_items:
        formatted[max_items] = "..."
    return ", ".join(formatted)


def suggest_close_match(unknown_name: object, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of ``known_names``, or "" if none is close."""
    normalized_name = _normalize_spelling(str(unknown_name))
    distances = {
        name: _compute_typo_distance(normalized_name, _normalize_spelling(name))
        for name in known_names
    }
    close_matches = {name: distance for name, distance in distances.items() if distance is not None}
    return (
        f" Did you mean {min(close_matches, key=lambda name: close_matches[name])!r}?"
        if close_matches
        else ""
    )


def _normalize_spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _count_common_prefix(first_text: str, second_text: str) -> int:
    mismatch_indices = (
        i
        for i, (first_char, second_char) in enumerate(zip(first_text, second_text, strict=False))
        if first_char != second_char
    )
    return next(mismatch_indices, min(len(first_text), len(second_text)))


def _compute_typo_distance(normalized_name: str, candidate: str) -> int | None:
    """Return the edit distance between two names, or None if a typo is implausible."""
    if normalized_name == candidate:
        return 0
    # Compare only the text between the common prefix and the common suffix.
    prefix_length = _count_common_prefix(normalized_name, candidate)
    suffix_length = _count_common_prefix(
        normalized_name[prefix_length:][::-1], candidate[prefix_length:][::-1]
    )
    deleted = normalized_name[prefix_length : len(normalized_name) - suffix_length]
    inserted = candidate[prefix_length : len(candidate) - suffix_length]
    if len(deleted) == 2 and deleted == inserted[::-1]:
        return 1  # Two adjacent characters are transposed.
    if prefix_length and deleted + inserted == normalized_name[prefix_length - 1]:
        return 1  # One character is duplicated.
    # A different first letter usually indicates a different name: nlambda, pmin, rmse.
    min_length = min(len(normalized_name), len(candidate))
    if not prefix_length or min_length <= MAX_SHORT_NAME_CHARS:
        return None
    edit_distance = max(len(deleted), len(inserted))
    return (
        edit_distance if edit_distance <= (2 if min_length >= MIN_LONG_NAME_CHARS else 1) else None
    )


def check_choice(argument_name: str, value: object, choices: Collection[str]) -> None:
    """Raise ``RidgeError`` unless ``value`` is one of ``choices``."""
    if not (isinstance(value, str) and value in choices):
        raise RidgeError(
            f"{argument_name} must be one of {format_values(choices, 20)}, not {value!r:.60}."
            + suggest_close_match(value, choices)
        )


def check_flag(argument_name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise RidgeError(f"{argument_name} must be True or False, not {value!r:.60}.")


def check_context(context: object) -> None:
    if not isinstance(context, Mapping):
        raise RidgeError(f"context must be a dict of names, not {type(context).__name__}.")


def check_fraction(argument_name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise RidgeError(f"{argument_name} must be a number between 0 and 1, not {value!r:.60}.")


def validate_integer(argument_name: str, value: Any, minimum: int, maximum: int) -> int:
    """Return ``value`` as an int. Integral floats such as 10.0 are accepted, as in R."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum and value == int(value)):
        raise RidgeError(
            f"{argument_name} must be a whole number from {minimum:,} to {maximum:,}, "
            f"not {value!r:.60}."
        )
    return int(value)


def check_keywords(**advice: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Return a decorator that rejects an unknown keyword, with ``advice`` or a close match."""

    def decorate_function(function: Callable[P, T]) -> Callable[P, T]:
        known_names = [name for name in inspect.signature(function).parameters if name != "self"]

        @functools.wraps(function)
        def call_checked(*args: P.args, **kwargs: P.kwargs) -> T:
            for name in kwargs:
                if name not in known_names:
                    hint = (
                        f" {advice[name]}"
                        if name in advice
                        else suggest_close_match(name, known_names)
                    )
                    raise RidgeError(f"{function.__name__}() has no option {name!r}.{hint}")
            return function(*args, **kwargs)

        return call_checked

    return decorate_function
