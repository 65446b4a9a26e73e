"""The envelope is strict JSON with the documented digest, and preserves every value."""

import hashlib
import json

import numpy as np
from numpy.testing import assert_equal

from ridgeformula.persistence.json_envelope import decode_envelope, encode_envelope


def test_nested_numpy_and_non_finite_values_round_trip():
    record = {
        "z": [["größe", 0.1, {"b": np.int64(3), "a": -np.inf}], [np.float32("nan"), None, True]],
        "a": {"weights": np.array([[1.5, np.nan]]), "masks": [np.array([True, False])]},
        "empty": [{}, []],
        "df": np.float64("inf"),
    }
    file_text = encode_envelope(record)
    assert "NaN" not in file_text and "Infinity" not in file_text
    document = json.loads(file_text)
    record_json = json.dumps(document["fit"], sort_keys=True)
    assert document["sha256"] == hashlib.sha256(record_json.encode()).hexdigest()
    assert_equal(decode_envelope(file_text.encode(), "f.json"), (3, record))
