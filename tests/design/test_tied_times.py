"""Survival times that differ only by rounding are tied, at the precision of the input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import load_reference, load_table

from ridgeformula import load, ridge
from ridgeformula.design.tied_times import merge_near_ties

NEAR_TIES = load_reference("cox_near_ties")
EXACT_TIES = load_reference("cox")
PREDICTORS = "x1 + x2 + x3 + x4 + g"
DAYS_PER_YEAR = 365.25


def make_decimal_years(dtype):
    """Return the cohort with its integer times interpreted as days, and converted to years."""
    data = load_table("cohort")
    origin = np.random.default_rng(0).integers(0, 1000, len(data))
    year_columns = {
        "start": data["entry"] / DAYS_PER_YEAR,
        "stop": data["month"] / DAYS_PER_YEAR,
        "enrolled": 2015 + origin / DAYS_PER_YEAR,
        "exited": 2015 + (origin + data["month"]) / DAYS_PER_YEAR,
    }
    return data.assign(**year_columns).astype(dict.fromkeys(year_columns, dtype))


def assert_matches_exact_ties(left_side, data, case_name="ties", **options):
    """Compare a fit on ``data`` with the coxph fit on the whole-number times."""
    case = EXACT_TIES[case_name]
    fit = ridge(f"{left_side} ~ {PREDICTORS}", data, **options).at(case["lambda"])
    assert_allclose(fit.params, case["efron"]["coef"], atol=1e-8)
    return fit


@pytest.mark.parametrize("case", NEAR_TIES.values(), ids=NEAR_TIES)
def test_tolerance_equals_timefix_of_coxph(case):
    data, unit = load_table("cohort"), case["unit"]
    data = data.assign(
        start=data["entry"] * unit, stop=data["month"] * unit + data["fold"] % 3 * case["step"]
    )
    fit = ridge(case["formula"], data).at(0)
    assert_allclose(fit.params, case["coef"], atol=1e-7)
    assert_allclose(fit.score(data, measure="C"), case["concordance"])
    assert_allclose(fit.assess(data).loc["C", "model"], case["concordance"])
    survival = fit.survival(data[:1], np.array([1.5, 2.5, 3.5]) * unit)
    assert_allclose(survival.iloc[0], case["survival"], atol=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32"])
@pytest.mark.parametrize(
    ("left_side", "case_name"),
    [
        ("Surv(stop, status)", "ties"),
        ("Surv(exited - enrolled, status)", "ties"),
        ("Surv(event = status, time = pmin(exited - enrolled, 99))", "ties"),
        ("Surv(start, month / 365.25, status)", "start_stop"),
        ("Surv(start, exited - enrolled, status)", "start_stop"),
    ],
)
def test_decimal_years_match_whole_days(left_side, case_name, dtype, tmp_path):
    data, case = make_decimal_years(dtype), EXACT_TIES[case_name]
    fit = assert_matches_exact_ties(left_side, data, case_name)
    assert_allclose(fit.score(data, measure="C"), case["efron"]["concordance"])
    times = np.array(case["times"]) / DAYS_PER_YEAR
    for model in (fit, load(fit.save(tmp_path / "fit.json", sensitive=True))):
        for requested_times in (times, times.astype("float32")):
            actual = model.survival(data[:5], requested_times)
            assert_allclose(actual, case["efron"]["survival"], atol=1e-7)


@pytest.mark.parametrize("container", ["dict", "polars", "pyarrow", "pandas_arrow"])
def test_float32_precision_is_detected_in_every_container(container):
    data = make_decimal_years("float32")
    columns = {name: data[name].to_numpy() for name in data} | {"g": data["g"].tolist()}
    if container == "polars":
        columns = pytest.importorskip("polars").DataFrame(columns)
    elif container != "dict":
        columns = pytest.importorskip("pyarrow").table(columns)
    if container == "pandas_arrow":
        columns = columns.to_pandas(types_mapper=pd.ArrowDtype)
    fit = assert_matches_exact_ties("Surv(exited - enrolled, status)", columns)
    case = EXACT_TIES["ties"]
    actual = fit.survival(data[:5], np.array(case["times"]) / DAYS_PER_YEAR)
    assert_allclose(actual, case["efron"]["survival"], atol=1e-7)


def test_large_float32_integers_are_treated_as_rounded():
    data = load_table("cohort")
    enrolled = 1.7e12 + np.random.default_rng(0).integers(0, 1000, len(data)) * 86_400_000
    data = data.assign(enrolled=enrolled, exited=enrolled + data["month"] * 86_400_000)
    data = data.astype({"enrolled": "float32", "exited": "float32"})
    assert_matches_exact_ties("Surv(exited - enrolled, status)", data)


def test_ties_span_dask_partitions():
    data = make_decimal_years("float32")
    fit = assert_matches_exact_ties("Surv(exited - enrolled, status)", data)
    dask_data = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=16)
    actual = fit.assess(dask_data).loc["C", "model"]
    assert_allclose(actual, EXACT_TIES["ties"]["efron"]["concordance"])


def test_validation_and_kaplan_meier_curves_match_whole_days():
    data = make_decimal_years("float32")
    actual, expected = (
        ridge(f"Surv({time_expression}, status) ~ {PREDICTORS}", data, nlambda=5).cv(foldid="fold")
        for time_expression in ("exited - enrolled", "month")
    )
    assert_allclose(actual.cvm, expected.cvm)
    curves = (cv.plot("risk_groups").lines[0].get_ydata() for cv in (actual, expected))
    assert_allclose(*curves)


@pytest.mark.parametrize(
    "time_expression",
    [
        "month * 1e-12",
        "last_day - first_day",
        "floor(almost_next_month)",
        "ifelse(code == 0.25, month, 99)",
    ],
)
def test_distinct_times_stay_distinct(time_expression):
    data = load_table("cohort")
    data = data.assign(
        first_day=np.float32(8e6),
        last_day=(8e6 + data["month"]).astype("float32"),
        almost_next_month=np.nextafter((data["month"] + 1).astype("float32"), np.float32(0)),
        code=np.float32(0.25),
    )
    assert_matches_exact_ties(f"Surv({time_expression}, status)", data)


@pytest.mark.parametrize("exclusion_values", [{"w": 0.0}, {"x1": np.nan}])
def test_excluded_outlier_does_not_widen_the_tolerance(exclusion_values):
    data = load_table("cohort").assign(w=1.0)
    data = pd.concat([data, data[:1].assign(month=1e9, **exclusion_values)], ignore_index=True)
    assert_matches_exact_ties("Surv(month, status)", data, weights="w")


def test_dense_times_are_not_chained_into_one_tie():
    seconds = 1.7e9 + np.arange(1000.0)
    times = np.array([seconds, seconds + 1e-6])
    assert_array_equal(merge_near_ties(times, np.zeros_like(times)), [seconds, seconds])


def test_dense_float32_times_equal_their_float64_values():
    data = load_table("cohort")
    stop = 2015 + data["time"].rank(method="first") * np.spacing(np.float32(2015))
    expected = ridge("Surv(rank, status) ~ x1", data.assign(rank=stop.rank())).coef(0)
    actual = ridge("Surv(stop, status) ~ x1", data.assign(stop=stop.astype("float32"))).coef(0)
    assert_allclose(actual, expected)
