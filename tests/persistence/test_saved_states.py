"""Constants in saved files, and the functions of format 2 files that have since changed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ridgeformula import RidgeError, load, ridge

VERSION_2_DIRECTORY = Path(__file__).parent / "version_2"
DAYS = pd.date_range("2021-01-01", periods=40)
DATA = pd.DataFrame({"day": DAYS, "zoned": DAYS.tz_localize("Asia/Tokyo"), "y": np.sin(range(40))})
DATA["delay"] = DATA["day"] - DAYS[0]
DATA["period"] = DAYS.to_period("D")
DATA["date"] = DAYS.date
EXPECTED_PREDICTIONS = np.polyval(np.polyfit(range(40), DATA["y"], 1), range(30, 40))


@pytest.mark.parametrize("column", ["day", "zoned", "delay", "period", "date"])
def test_time_from_function_or_caller_is_saved(column, tmp_path):
    functions = {"get_first": lambda column_values: column_values.min()}
    context = functions | {"origin": DATA[column][3]}
    for origin in (f"get_first({column})", "origin"):
        fit = ridge(f"y ~ I({column} - {origin})", DATA, context=context).at(0)
        loaded_fit = load(fit.save(tmp_path / "fit.json"), context=functions)
        assert_allclose(loaded_fit.predict(DATA[30:]), EXPECTED_PREDICTIONS, atol=1e-9)


def test_unserializable_summary_is_named_in_error(tmp_path):
    context = {
        "learn": lambda column_values: object(),
        "apply": lambda column_values, model: column_values.dt.day,
    }
    fit = ridge("y ~ apply(day, learn(day))", DATA, context=context).at(0)
    with pytest.raises(RidgeError, match=r"Cannot save learn\(day\).*type object"):
        fit.save(tmp_path / "fit.json")


def test_format_2_keeps_its_date_cuts_formats_bytes_and_means(tmp_path):
    """The predictions are those of the release that wrote the file."""
    data = pd.read_csv(VERSION_2_DIRECTORY / "predictions.csv", parse_dates=["day"])
    data["sex"] = data["sex"].str.encode("ascii")
    fit = load(VERSION_2_DIRECTORY / "fit.json")
    for loaded_fit in (fit, load(fit.save(tmp_path / "fit.json"))):
        assert_allclose(loaded_fit.predict(data), data["prediction"], atol=1e-10)
