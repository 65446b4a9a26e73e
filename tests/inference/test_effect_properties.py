"""effect() works for every column type and every formula function, also after save and load."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ridgeformula import load, ridge
from ridgeformula.formula.functions.builtins import (
    INFIX_OPERATORS,
    PREFIX_OPERATORS,
    STATEFUL_FUNCTIONS,
    STATELESS_FUNCTIONS,
)

ROW_COUNT = 240
START = pd.Timestamp("2021-01-01")


def convert_to_dates(steps, unit="D"):
    return START + pd.to_timedelta(steps, unit=unit)


# Each function maps a Series of integers to a column, and preserves their order.
QUANTITATIVE_TYPES = {
    "float64": lambda steps: steps * 0.1234567 - 3,
    "tiny float": lambda steps: (steps + 1) * 1.234567e-12,
    "float32": lambda steps: (steps * 0.1).astype("float32"),
    "int16": lambda steps: steps.astype("int16"),
    "uint32": lambda steps: (steps * 1013 + 10_027).astype("uint32"),
    "int64": lambda steps: steps * 1013 + 10_027,
    "long integer": lambda steps: steps * (2**45 + 1) + 2**60,
    "nullable integer": lambda steps: steps.astype("Int32"),
    "nullable float": lambda steps: (steps / 7).astype("Float64"),
    "sparse": lambda steps: steps.astype(pd.SparseDtype(float, 0)),
    "decimal": lambda steps: steps.map(lambda step: Decimal(step) / 8),
    "date": convert_to_dates,
    "date object": lambda steps: convert_to_dates(steps).dt.date,
    "seconds": lambda steps: convert_to_dates(steps * 4099, "s").dt.as_unit("s"),
    "milliseconds": lambda steps: convert_to_dates(steps * 3, "ms").dt.as_unit("ns"),
    "named zone": lambda steps: convert_to_dates(steps * 30).dt.tz_localize("Europe/Paris"),
    "dateutil zone": lambda steps: convert_to_dates(steps).dt.tz_localize("dateutil/Asia/Tokyo"),
    "fixed offset": lambda steps: convert_to_dates(steps).dt.tz_localize(
        datetime.timezone(datetime.timedelta(hours=-3.5))
    ),
    "arrow date": lambda steps: convert_to_dates(steps).dt.date.astype("date32[pyarrow]"),
    "arrow timestamp": lambda steps: convert_to_dates(steps).astype("timestamp[ms][pyarrow]"),
    "quarter": lambda steps: convert_to_dates((steps - 500) * 92).dt.to_period("Q-MAR"),
    "week": lambda steps: convert_to_dates(steps * 7).dt.to_period("W"),
    "hours": lambda steps: pd.to_timedelta(steps * 6, unit="h"),
    "microseconds": lambda steps: pd.to_timedelta(steps * 17, unit="us"),
}
if pd.__version__.startswith("2."):  # Its tz_localize can fail on dateutil's zones.
    del QUANTITATIVE_TYPES["dateutil zone"]
CATEGORICAL_TYPES = {
    "text": lambda steps: "level " + steps.astype(str),
    "string": lambda steps: steps.astype("string"),
    "category": lambda steps: steps.astype("category"),
    "ordered": lambda steps: steps.astype(pd.CategoricalDtype(ordered=True)),
    "interval": lambda steps: pd.cut(steps, 4),
    "category of dates": lambda steps: convert_to_dates(steps).astype("category"),
    "bool": lambda steps: steps > 1,
    "nullable bool": lambda steps: (steps > 1).astype("boolean"),
}
COLUMN_TYPES = QUANTITATIVE_TYPES | CATEGORICAL_TYPES
EXACT_DTYPES = {"float32", "int16", "uint32", "int64", "date", "date object", "seconds", "quarter"}
EXACT_DTYPES |= {"milliseconds", "named zone", "fixed offset", "week", "hours", "bool"}


def create_frame(column_type, distinct_count):
    rng = np.random.default_rng(distinct_count)
    steps = pd.Series(rng.integers(distinct_count, size=ROW_COUNT))
    x, noise = rng.normal(size=(2, ROW_COUNT))
    response = x + steps / distinct_count + noise
    group = rng.choice(["a", "b"], ROW_COUNT)
    return pd.DataFrame({"v": COLUMN_TYPES[column_type](steps), "x": x, "g": group, "y": response})


def check_effects(fit, variable_names):
    """Assert that each effect is a nonempty prediction, and the same after save and load."""
    loaded = load(fit.save("fit.json"))
    for name in variable_names:
        effect = fit.effect(name)
        assert len(effect) > 1 and np.isfinite(effect["fit"]).all()
        newdata = effect.assign(**effect.attrs["held_at"])
        assert_allclose(effect["fit"], fit.predict(newdata), rtol=1e-6, atol=1e-9)
        pd.testing.assert_frame_equal(loaded.effect(name), effect)
        assert loaded.effect(name).attrs == effect.attrs
    return loaded


@pytest.mark.parametrize("column_type", COLUMN_TYPES)
def test_effect_of_factor_equals_least_squares_group_intercepts(column_type):
    frame = create_frame(column_type, 4)
    loaded = check_effects(ridge("y ~ x + factor(v)", frame, 0).at(), ["v", "x"])
    effect = loaded.effect("v")
    codes, distinct_values = pd.factorize(frame["v"], sort=column_type != "sparse")
    design = np.column_stack([np.eye(len(distinct_values))[codes], frame["x"]])
    *intercepts, slope = np.linalg.lstsq(design, frame["y"], rcond=None)[0]
    expected = np.array(intercepts) + slope * effect.attrs["held_at"]["x"]
    assert_allclose(np.sort(effect["fit"]), np.sort(expected), atol=1e-8)
    if column_type in EXACT_DTYPES:
        assert effect["v"].dtype == frame["v"].dtype
        assert effect["v"].tolist() == distinct_values.tolist()


@pytest.mark.parametrize("column_type", COLUMN_TYPES)
def test_effect_in_interaction_has_every_level(column_type):
    frame = create_frame(column_type, 4)
    loaded = check_effects(ridge("y ~ x + interaction(v, g)", frame, 0.1).at(), ["v", "g", "x"])
    assert len(loaded.effect("v", by="g")) == 2 * frame["v"].nunique()


@pytest.mark.parametrize("distinct_count", [4, 1000])
@pytest.mark.parametrize("column_type", QUANTITATIVE_TYPES)
def test_effect_of_quantity_stays_in_the_range_of_the_data(column_type, distinct_count):
    frame = create_frame(column_type, distinct_count)
    loaded = check_effects(ridge("y ~ x + v", frame, 0.1).at(), ["v", "x"])
    grid = loaded.effect("v")["v"]
    assert len(grid) == min(distinct_count, 50) and grid.is_monotonic_increasing
    column = pd.to_datetime(frame["v"]) if column_type == "arrow date" else frame["v"]
    sorted_values = sorted(column.tolist())
    if distinct_count > 4:
        assert (
            sorted_values[4] <= grid.min() <= sorted_values[9]
            and sorted_values[-10] <= grid.max() <= sorted_values[-5]
        )
    elif column_type in EXACT_DTYPES:
        assert set(grid) == set(sorted_values)
    if column_type in EXACT_DTYPES:
        assert grid.dtype == frame["v"].dtype
    assert len(loaded.effect("x", by="v")) >= 100
    assert len(loaded.plot("effects", "v").lines[0].get_xdata()) == len(grid)


@pytest.mark.parametrize(
    "column_type", ["float64", "int16", "date", "named zone", "quarter", "hours", "text"]
)
def test_effect_includes_the_missing_level(column_type):
    frame = create_frame(column_type, 3)
    frame["v"] = frame["v"].mask(frame.index % 2 == 0)
    effect = check_effects(ridge("y ~ addNA(v)", frame, 0).at(), ["v"]).effect("v")
    assert_allclose(effect["fit"], frame.groupby("v", dropna=False)["y"].mean())


# A term for each function that needs more than one numeric column as its arguments.
TERMS = {
    "seq": "cut(p, seq(0, 1, 0.25))",
    "c": "I(code %in% c(1201, 5874))",
    "offset": "offset(log(p))",
    "ifelse": "ifelse(code == 3563, p, 0)",
    "np.where": "np.where(g == 'a', p, 0)",
    "is.na": "ifelse(is.na(gaps), 0, gaps)",
    "np.clip": "np.clip(p, 0.2, 0.8)",
    "round": "factor(round(p, 1))",
    "np.round": "np.round(p, 1)",
    "as.numeric": "as.numeric(digits) + as.numeric(as.character(category))",
    "as.integer": "as.integer(digits) + as.integer(category)",
    "as.character": "as.character(code)",
    "as.Date": "as.Date(text_date, format = '%d/%m/%Y') + factor(as.Date(moment))",
    **{name: f"{name}(p + 1)" for name in ("np.arccosh", "np.acosh")},
    "quantile": "I(p > quantile(p, 0.3))",
    "cut": "cut(p, 3)",
    "relevel": "relevel(factor(code), '3563')",
    "interaction": "interaction(code, g)",
    "factor": "factor(log(code)) + factor(count, labels = c('u', 'v', 'w'))",
    "Treatment": "C(code, Treatment(3563))",
    "+": "I(+p + q)",
    "-": "log(p - q + 1) + I(-p)",
    "(": "log(p / (1 - p))",
    "!": "I(!(p > 0.5))",
    "&": "I(p > 0.3 & q > 0.3)",
    "|": "I(p > 0.7 | q > 0.7)",
    ":": "I(count %in% 1:2)",
    "%in%": "I(code %in% c(1201, 5874))",
    **{name: f"I(code {name} 3563)" for name in ("==", "!=")},
    **{name: f"I(p {name} q)" for name in ("*", "/", "^", "%%", "%/%", "<", ">", "<=", ">=")},
    **{name: f"{name}(p, q)" for name in ("pmin", "pmax", "cbind")},
    **{name: f"{name}(p, 4)" for name in ("poly", "bs", "ns")},
    **{name: f"{name}(code)" for name in ("as.factor", "ordered", "C", "addNA")},
    **{name: f"C(code, {name}())" for name in ("Sum", "Helmert", "Poly")},
    **{name: f"C(code, {name}(4))" for name in STATELESS_FUNCTIONS if name.startswith("contr.")},
    **{name: f"I(p - {name}(p))" for name in ("mean", "np.mean", "sd", "min", "max", "median")},
}
# These NumPy functions reject floats, which are the only numbers in a formula.
INTEGER_FUNCTIONS = {
    name
    for name in STATELESS_FUNCTIONS
    if isinstance(function := getattr(np, name.removeprefix("np."), None), np.ufunc)
    and name.startswith("np.")
    and not any(signature.startswith("d" * function.nin) for signature in function.types)
}
SURVIVAL_FUNCTIONS = {"Surv", "strata"}
FUNCTIONS = (
    {*PREFIX_OPERATORS, *INFIX_OPERATORS, *STATELESS_FUNCTIONS, *STATEFUL_FUNCTIONS}
    - INTEGER_FUNCTIONS
    - SURVIVAL_FUNCTIONS
)


@pytest.fixture(scope="module")
def mixed_frame():
    rng = np.random.default_rng(0)
    p, q = rng.uniform(0.01, 0.99, size=(2, ROW_COUNT))
    x, noise = rng.normal(size=(2, ROW_COUNT))
    steps = pd.Series(rng.permutation(ROW_COUNT))
    columns = {
        "code": rng.choice([1201, 3563, 5874, 9342], ROW_COUNT),
        "count": rng.integers(3, size=ROW_COUNT),
        "g": rng.choice(["a", "b"], ROW_COUNT),
        "gaps": np.where(steps % 4, q, np.nan),
        "digits": (steps * 1.5).astype(str),
        "category": (steps % 7 * 10).astype("category"),
        "text_date": convert_to_dates(steps).dt.strftime("%d/%m/%Y"),
        "moment": convert_to_dates(steps * 20, "min"),
    }
    return pd.DataFrame({"p": p, "q": q, "x": x, "y": x + p + noise} | columns)


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_effect_works_with_every_formula_function(name, mixed_frame):
    """A new function gets the column p, and fails here until ``TERMS`` has its other arguments."""
    is_binary = getattr(getattr(np, name.removeprefix("np."), None), "nin", 1) == 2
    term = TERMS.get(name) or (f"{name}(p, q)" if is_binary else f"{name}(p)")
    fit = ridge(f"y ~ x + {term}", mixed_frame, 0.1).at()
    effect = fit.effect("x")
    assert len(effect) == 50
    assert_allclose(np.diff(effect["fit"]) / np.diff(effect["x"]), fit.coef()["x"])
    check_effects(fit, effect.attrs["held_at"])


@pytest.mark.parametrize("stratum", ["strata(code)", "strata(code, g) + p:g", "strata(code):p"])
def test_effect_works_with_survival_functions(stratum, mixed_frame):
    fit = ridge(f"Surv(q, y > 0) ~ x + {stratum}", mixed_frame, 0.1).at()
    effect = load(fit.save("fit.json")).effect("x")
    assert len(effect) == 50
    assert_allclose(np.diff(np.log(effect["fit"])) / np.diff(effect["x"]), fit.coef()["x"])
