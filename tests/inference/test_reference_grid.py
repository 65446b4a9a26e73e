"""The reference grid is inside the formula's domain, and discloses no row in a file or report."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ridgeformula import RidgeError, load, ridge
from ridgeformula.inference.grid_quantiles import summarize_numeric_columns
from ridgeformula.persistence.grid_record import deserialize_reference_grid


def create_frame(row_count=200):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, row_count))
    return rng, pd.DataFrame({"x": x, "y": x + noise})


@pytest.mark.parametrize("row_count", [1, 3, 6, 9, 10, 11, 14, 20, 60, 500, 5000])
def test_stored_numbers_are_shared_or_rounded_and_interior(row_count):
    rng = np.random.default_rng(row_count)
    shape = (row_count, 60)
    continuous_block = rng.lognormal(0, 2, shape) * 10.0 ** rng.integers(-9, 9, shape[1])
    mostly_zero = rng.normal(size=shape) * (rng.random(shape) < 5 / row_count)
    half_missing = np.where(rng.random(shape) < 0.5, np.nan, rng.normal(size=shape))
    integer_block = rng.geometric(0.05, shape) + 1.0
    block = np.hstack([continuous_block, mostly_zero, half_missing, integer_block])
    for column, grid_column in zip(block.T, summarize_numeric_columns(block), strict=True):
        stored_column = grid_column.redacted or grid_column
        for stored_value in [
            stored_column.reference_value,
            *stored_column.grid_values,
            *(stored_column.points or []),
        ]:
            if pd.isna(stored_value) or (column == stored_value).sum() >= 5:
                continue
            assert (column <= stored_value).sum() >= 5 and (column >= stored_value).sum() >= 5
            assert stored_value not in column or stored_value % 1 == 0


@pytest.mark.parametrize("term", ["bonus", "log1p(bonus)", "as.numeric(text)", "I(text != '0')"])
def test_nearly_constant_column_is_redacted_in_default_files_and_reports(term):
    _, frame = create_frame()
    frame["bonus"] = np.append(np.zeros(198), [86_400, 73_100])
    frame["text"] = frame["bonus"].astype(int).astype(str)
    column_name = "text" if "text" in term else "bonus"
    fit = ridge(f"y ~ x + {term}", frame, 0.1).at()
    assert float(fit.effect(column_name)[column_name].max()) == 86_400
    sensitive_fit = load(fit.save("sensitive.json", sensitive=True))
    pd.testing.assert_frame_equal(sensitive_fit.effect(column_name), fit.effect(column_name))
    path = sensitive_fit.save("fit.json")
    grid = json.dumps(json.loads(path.read_text())["fit"]["terms"]["typical"])
    assert "86400" not in grid and "73100" not in grid
    pd.testing.assert_frame_equal(load(path).effect("x"), fit.effect("x"))
    assert f"The effect of {column_name}" not in fit.report("report.html").read_text("utf-8")


def test_tiny_sample_has_its_full_range_except_in_default_files():
    _, frame = create_frame(7)
    fit = ridge("y ~ x", frame, 0.1).at()
    assert_allclose(fit.effect("x")["x"].iloc[[0, -1]], [frame["x"].min(), frame["x"].max()])
    assert len(fit.plot("effects").lines[0].get_xdata()) == 50
    with pytest.raises(RidgeError, match=r"'x' has no reference values.*fewer than 5 rows"):
        load(fit.save("fit.json")).effect("x")


@pytest.mark.parametrize(
    "column_values",
    [
        pd.Series([1.1, 2.3, 4.7]),
        pd.Series([11, 23, 47], dtype="Int32"),
        pd.Series(pd.date_range("2020", periods=3)),
        pd.Series(pd.period_range("2020", periods=3, freq="M")),
        pd.Series(pd.to_timedelta([1, 2, 5], unit="h")),
    ],
)
def test_column_with_three_values_has_an_effect_but_is_not_saved(column_values):
    _, frame = create_frame()
    fit = ridge("y ~ x + v", frame.assign(v=column_values), 0.1, missing="impute").at()
    assert len(fit.effect("v")) >= 3
    with pytest.raises(RidgeError, match="imputed mean of v"):
        fit.save("fit.json")


def test_unique_text_is_not_saved_but_its_absence_has_an_effect():
    _, frame = create_frame()
    frame["note"] = ("secret " + frame.index.astype(str)).where(frame.index % 4 == 0)
    fit = ridge("y ~ is.na(note)", frame, 0).at()
    assert "secret" not in fit.save("fit.json").read_text() + fit.report("r.html").read_text(
        "utf-8"
    )
    expected = frame.groupby(frame["note"].isna())["y"].mean()
    assert_allclose(fit.effect("note")["fit"].iloc[[0, -1]], expected)


def test_grid_stays_inside_an_open_interval():
    rng, frame = create_frame()
    logit = rng.uniform(-12, 12, len(frame))
    frame["p"] = 1 / (1 + np.exp(-logit))
    effect = ridge("y ~ log(p / (1 - p))", frame, 0).at().effect("p")
    expected = np.polyval(np.polyfit(logit, frame["y"], 1), np.log(effect["p"] / (1 - effect["p"])))
    assert len(effect) == 50
    assert_allclose(effect["fit"], expected, atol=1e-8)


def test_grid_skips_a_pole():
    rng, frame = create_frame(100)
    frame["k"] = rng.integers(1, 21, 100) * np.tile([-1, 1], 50)
    effect = ridge("y ~ I(1 / k)", frame, 0).at().effect("k")
    assert {-1, 1} <= set(effect["k"]) and 0 not in set(effect["k"])
    assert_allclose(
        effect["fit"], np.polyval(np.polyfit(1 / frame["k"], frame["y"], 1), 1 / effect["k"])
    )


def test_reference_values_are_an_observed_combination():
    _, frame = create_frame()
    row_counts = [45, 45, 55, 55]  # The modes "north" and "z" never occur together.
    frame["region"] = np.repeat(["north", "north", "south", "west"], row_counts)
    frame["store"] = np.repeat(["u", "v", "z", "z"], row_counts)
    effect = ridge("y ~ x + interaction(region, store)", frame, 0.1).at().effect("x")
    reference_values = effect.attrs["held_at"]
    assert len(effect) == 50
    assert (
        (frame["region"] == reference_values["region"])
        & (frame["store"] == reference_values["store"])
    ).any()


def test_reference_values_are_inside_a_joint_domain():
    rng, frame = create_frame()
    frame["a"] = rng.integers(1, 6, len(frame))
    frame["b"] = frame["a"] + np.tile([-1, 1], 100)
    assert frame["a"].median() == frame["b"].median()
    effect = ridge("y ~ x + I(1 / (a - b))", frame, 0.1).at().effect("x")
    assert (
        len(effect) == 50 and abs(effect.attrs["held_at"]["a"] - effect.attrs["held_at"]["b"]) == 1
    )


def test_sentinel_value_is_on_a_continuous_grid():
    rng, frame = create_frame()
    frame["v"] = np.where(frame.index < 20, 0.123456, rng.normal(size=len(frame)))
    frame["y"] += 5 * (frame.index < 20)
    effect = ridge("y ~ I(v == 0.123456)", frame, 0).at().effect("v")
    assert_allclose(np.ptp(effect["fit"]), frame["y"][:20].mean() - frame["y"][20:].mean())


def test_format_2_grid_is_evenly_spaced_between_its_quantiles():
    record = [["n", "whole number", 3, [0, 1, 3, 6, 7]], ["t", "zoned time", 1, [0, 0, 1, 2, 2]]]
    columns = deserialize_reference_grid(record).columns
    assert columns["n"].build_grid().tolist() == [*range(8)]
    assert columns["t"].build_grid().tolist() == [*pd.date_range("1970", periods=3, tz="UTC")]


def test_cox_effect_memory_is_linear_in_the_levels():
    rng, frame = create_frame(3000)
    frame = frame.assign(g=pd.Categorical(frame.index % 600), time=rng.exponential(size=3000))
    fit = ridge("Surv(time, y > -1) ~ x + g", frame, 1).at()
    coefficients, reference_values = fit.coef(), fit.effect("g").attrs["held_at"]
    tracemalloc.start()
    effect = fit.effect("x", by="g")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * len(effect) * 600 / 10  # A tenth of the dense design.
    level_effects = np.append(0, coefficients.iloc[1:])
    expected = (
        coefficients["x"] * (effect["x"] - reference_values["x"]) + level_effects[effect["g"]]
    )
    assert_allclose(np.log(effect["fit"]), expected, atol=1e-9)
