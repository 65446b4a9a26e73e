"""The names visible to the caller of ``ridge``, resolved by Python's scoping rules."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from ridgeformula.errors import find_caller_frame


class CallerNamespace(Mapping[str, Any]):
    """The caller's locals, those of its running enclosing functions, and its globals.

    Up to Python 3.12, reading ``f_locals`` leaves a snapshot on the frame that keeps every local
    alive after ``del``. So a frame is read only for a name that its code declares.

    An imported function does not shadow one of ``builtin_names``: a ``log`` that the caller defines
    does, as in R, but ``math.log`` does not.
    """

    def __init__(self, builtin_names: Collection[str]) -> None:
        caller_frame = find_caller_frame()[0]
        self._builtin_names = builtin_names
        self._globals = caller_frame.f_globals
        self._frames = [caller_frame, *_find_enclosing_frames(caller_frame)]

    def __getitem__(self, name: str) -> Any:
        for frame in self._frames:
            if name in _get_local_names(frame) and name in frame.f_locals:
                bound_value = frame.f_locals[name]
                break
        else:
            bound_value = self._globals[name]
        is_imported = getattr(bound_value, "__module__", None) != self._globals.get("__name__")
        if name in self._builtin_names and callable(bound_value) and is_imported:
            raise KeyError(name)
        return bound_value

    def __iter__(self) -> Iterator[str]:
        local_names = [name for frame in self._frames for name in _get_local_names(frame)]
        return (name for name in dict.fromkeys([*local_names, *self._globals]) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _is_function_frame(frame: FrameType) -> bool:
    """Return whether ``frame`` runs a function or comprehension, not a module or class body."""
    return bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)


def _get_local_names(frame: FrameType) -> Collection[str]:
    code = frame.f_code
    if _is_function_frame(frame):
        return code.co_varnames + code.co_cellvars + code.co_freevars
    return frame.f_locals


def _find_enclosing_frames(frame: FrameType) -> Iterator[FrameType]:
    """Yield the frames of the functions that lexically enclose ``frame``, innermost first.

    A name that occurs only in a formula's text is not a closure variable, so the stack is searched.
    """
    inner_frame = frame
    while outer_frame := frame.f_back:
        is_candidate = outer_frame.f_globals is inner_frame.f_globals and _is_function_frame(
            outer_frame
        )
        if is_candidate and _contains_code(outer_frame.f_code, inner_frame.f_code):
            yield outer_frame
            inner_frame = outer_frame
        frame = outer_frame


def _contains_code(outer_code: CodeType, inner_code: CodeType) -> bool:
    nested_codes = (constant for constant in outer_code.co_consts if isinstance(constant, CodeType))
    return any(
        nested_code is inner_code or _contains_code(nested_code, inner_code)
        for nested_code in nested_codes
    )
