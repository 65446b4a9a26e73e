"""Conversion of the caller's constants to Python types, and their JSON encoding."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from ridgeformula.errors import RidgeError
from ridgeformula.formula.datetimes import DATE_TYPES
from ridgeformula.formula.transform_state import StateDict

SCALAR_TYPES = (str, int, float, type(None), Decimal, datetime.timedelta, *DATE_TYPES)

_DECODERS: dict[str, Callable[[Any], Any]] = {
    "missing time": lambda _: pd.NaT,
    "time": pd.Timestamp,
    "zoned time": lambda pair: pd.Timestamp(pair[0]).tz_convert(pair[1]),
    "date": datetime.date.fromisoformat,
    "time of day": datetime.time.fromisoformat,
    "duration": lambda pair: pd.Timedelta(np.timedelta64(*pair)),
    "period": lambda pair: pd.Period(ordinal=pair[0], freq=pair[1]),
    "decimal": Decimal,
    "fraction": Fraction,
    "tuple": tuple,
    "set": set,
    "dict": dict,
}


def convert_numpy_value(value: np.ndarray[Any, Any] | np.generic) -> Any:
    """Return ``value.tolist()``, except that nanosecond times do not become integers."""
    if value.dtype.kind not in "mM":
        return value.tolist()
    if isinstance(value, np.ndarray):
        return [*map(convert_numpy_value, value)] if value.ndim else convert_numpy_value(value[()])
    python_scalar = value.item()
    if not isinstance(python_scalar, int | None):
        return python_scalar
    numpy_scalar: Any = value
    try:
        return pd.Timestamp(numpy_scalar) if value.dtype.kind == "M" else pd.Timedelta(numpy_scalar)
    except ValueError as error:
        raise RidgeError(f"Cannot use {value!r} in a formula: {error}") from None


def encode_constant(value: Any) -> Any:
    """Encode ``value`` in JSON types. Other types become a dict of ``type`` and ``value``."""
    if isinstance(value, np.generic):
        value = convert_numpy_value(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list):
        return [*map(encode_constant, value)]
    type_name, payload = _split_type_and_payload(value)
    return {"type": type_name, "value": encode_constant(payload)}


def _split_type_and_payload(constant: Any) -> tuple[str, Any]:
    """Return the key in ``_DECODERS``, and the payload from which it rebuilds ``constant``."""
    if constant is pd.NaT:
        return "missing time", None
    if isinstance(constant, datetime.datetime):
        # zoneinfo and pytz name their zones differently. Other zones are stored as UTC offsets.
        zone_name = getattr(constant.tzinfo, "key", None) or getattr(constant.tzinfo, "zone", None)
        return (
            ("zoned time", [constant.isoformat(), zone_name])
            if zone_name
            else ("time", constant.isoformat())
        )
    if isinstance(constant, datetime.date):
        return "date", constant.isoformat()
    if isinstance(constant, datetime.time):
        return "time of day", constant.isoformat()
    if isinstance(constant, datetime.timedelta):
        duration = pd.Timedelta(constant)
        return "duration", [int(duration.to_timedelta64().astype(np.int64)), duration.unit]
    if isinstance(constant, pd.Period):
        return "period", [constant.ordinal, constant.freqstr]
    if isinstance(constant, Decimal):
        return "decimal", str(constant)
    if isinstance(constant, Fraction):
        return "fraction", str(constant)
    if type(constant) is tuple:
        return "tuple", [*constant]
    if type(constant) is set:
        return "set", sorted(constant, key=repr)
    if type(constant) is dict:
        return "dict", [[key, item] for key, item in constant.items()]
    raise RidgeError(f"a saved file cannot hold a value of type {type(constant).__name__}")


def decode_constant(record: Any) -> Any:
    if isinstance(record, list):
        return [*map(decode_constant, record)]
    if isinstance(record, dict):
        return _DECODERS[record["type"]](decode_constant(record["value"]))
    return record


def encode_state(key: str, state: StateDict) -> StateDict:
    """Encode the transform state under ``key``, whose user constant may not be a JSON type."""
    if "constant" not in state:
        return state
    try:
        return {"encoded_constant": encode_constant(state["constant"])}
    except RidgeError as error:
        raise RidgeError(
            f"Cannot save {key.removeprefix('result '):.200}: {error}. Return numbers, text or "
            "dates from the function, or compute the value first and pass it in context=."
        ) from None


def decode_state(state: StateDict) -> StateDict:
    if "encoded_constant" not in state:
        return state
    return {"constant": decode_constant(state["encoded_constant"])}
