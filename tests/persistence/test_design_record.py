"""A loaded design produces the same columns as the fitted design."""

import json

import numpy as np
import pandas as pd
from support import PROJECT_ROOT, assert_close, load_table

from ridgeformula import load, ridge

ROW_INDICES = np.arange(120)
DATA = pd.DataFrame(
    {
        "y": np.sin(ROW_INDICES),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROW_INDICES % 7, "D"),
        "grade": pd.Categorical(ROW_INDICES % 55, ordered=True),
        "size": ROW_INDICES * 1e17,
    }
)


def test_version_1_preserves_date_integer_and_polynomial_semantics(tmp_path):
    """Release 0.1.0 wrote the file, and the predictions beside it, from DATA."""
    fixture_directory = PROJECT_ROOT / "tests" / "persistence" / "version_1"
    expected = json.loads((fixture_directory / "predictions.json").read_text())
    fit = load(fixture_directory / "fit.json")
    assert_close(fit.predict(DATA), expected, 1e-6)
    fit.save(tmp_path / "again.json")
    assert load(tmp_path / "again.json").predict(DATA).equals(fit.predict(DATA))


def test_column_extremes_are_saved_only_if_prediction_needs_them(tmp_path):
    data = load_table("train")
    formula = "y ~ scale(x) + poly(x, 2) + I(z - mean(x)) + ns(x, 3, Boundary.knots = c(-9, 9))"
    ridge(formula + " + I(z * min(x))", data, 1).at().save(tmp_path / "fit.json")
    states = json.loads((tmp_path / "fit.json").read_text())["fit"]["design"]["states"]
    saved_floats = [
        state_value
        for _, state in states
        for state_value in state.values()
        if type(state_value) is float
    ]
    assert saved_floats.count(data["x"].min()) == 1 and data["x"].max() not in saved_floats
