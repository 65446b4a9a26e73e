"""The JSON envelope of a saved file: format version, SHA-256 digest and bit-exact arrays."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib import metadata
from typing import Any, TypeAlias

import numpy as np

from ridgeformula.errors import RidgeError

FORMAT_NAME = "ridgeformula"
FORMAT_VERSION = 3
SUPPORTED_FORMAT_VERSIONS = (1, 2, 3)

JsonRecord: TypeAlias = dict[str, Any]


def encode_envelope(record: JsonRecord) -> str:
    """Return the file's text. ``record`` is encoded once, for both the digest and the file."""
    record_json = _encode_json(record)
    header = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "written_by": metadata.version("ridgeformula"),
        "sha256": _compute_digest(record_json),
    }
    return f'{json.dumps(header).removesuffix("}")}, "fit": {record_json}}}\n'


def decode_envelope(content: bytes, file_name: str) -> tuple[int, JsonRecord]:
    """Return the format version and the record. ``file_name`` is used in error messages."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        raise RidgeError(
            f"{file_name} is not a saved fit, or is truncated: it is not valid JSON."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise RidgeError(f"{file_name} is not a fit saved by ridgeformula.")
    version = document.get("version")
    if version not in SUPPORTED_FORMAT_VERSIONS:
        raise RidgeError(
            f"{file_name} has format version {version!r:.20}, and this ridgeformula reads up "
            "to version "
            f"{FORMAT_VERSION}. Upgrade ridgeformula."
        )
    if _compute_digest(json.dumps(document["fit"], sort_keys=True)) != document["sha256"]:
        raise RidgeError(f"{file_name} has been changed or damaged: its sha256 digest differs.")
    return version, _decode_json_value(document["fit"])


def _compute_digest(record_json: str) -> str:
    return hashlib.sha256(record_json.encode()).hexdigest()


def _encode_json(node: Any) -> str:
    """Encode ``node`` as ``json.dumps(sort_keys=True)`` does, with tags for arrays, NaN and inf.

    A list goes to the C encoder whole, and is traversed in Python only if a float is not finite.
    """
    if isinstance(node, dict):
        members = (f"{json.dumps(key)}: {_encode_json(node[key])}" for key in sorted(node))
        return "{" + ", ".join(members) + "}"
    try:
        return json.dumps(
            node,
            sort_keys=True,
            allow_nan=False,
            check_circular=False,
            default=_convert_numpy_value,
        )
    except ValueError:
        if isinstance(node, list | tuple):
            return "[" + ", ".join(map(_encode_json, node)) + "]"
        return json.dumps({"float": str(float(node))})


def _convert_numpy_value(node: Any) -> Any:
    if isinstance(node, np.generic):
        return node.item()
    if not isinstance(node, np.ndarray):
        raise TypeError(f"A saved file cannot hold a value of type {type(node).__name__}.")
    dtype = "bool" if node.dtype == bool else "<f8"
    base64_text = base64.b64encode(node.astype(dtype).tobytes()).decode()
    return {"array": base64_text, "dtype": dtype, "shape": [*node.shape]}


def _decode_json_value(node: Any) -> Any:
    if isinstance(node, list):
        return [_decode_json_value(child) for child in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        dtype = "bool" if node["dtype"] == "bool" else "<f8"
        return np.frombuffer(base64.b64decode(node["array"]), dtype).reshape(node["shape"]).copy()
    if "float" in node:
        return float(node["float"])
    return {key: _decode_json_value(child) for key, child in node.items()}
