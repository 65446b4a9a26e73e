"""A default saved file discloses no training row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_close, simulate_data

from ridgeformula import RidgeError, load, ridge

DATA = simulate_data(200, 2).assign(job=np.resize(["clerk", "driver", "nurse"], 200))


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.filterwarnings("ignore:Missing predictors")
def test_unused_levels_are_not_saved(dtype):
    data = simulate_data(40, 1).assign(
        who=pd.Series([f"person{i // 2}!" for i in range(40)], dtype=dtype)
    )
    data.loc[6:, "x0"], context = np.nan, {"size": lambda person_names: person_names.str.len()}
    for term, expected_count in {
        "is.na(who)": 0,
        "size(who)": 0,
        "who": 3,
        "factor(who)": 3,
    }.items():
        fit = ridge(f"y ~ x0 + {term}", data, 1, context=context).at()
        file_text = fit.save("f.json").read_text()
        assert sum(f"person{i}!" in file_text for i in range(20)) == expected_count
        assert_close(load("f.json", context).predict(data[3:5]), fit.predict()[3:5])


@pytest.mark.filterwarnings("ignore:The comparison email")
def test_no_rows_are_saved():
    data = simulate_data(2000, 2).assign(email=[f"person{i}@example.com" for i in range(2000)])
    file_text = (
        ridge("y ~ x0 + poly(x1, 2) + I(email == 'x')", data).at(1).save("f.json").read_text()
    )
    assert "example.com" not in file_text and len(file_text) < 5000
    for compute_output in (
        lambda candidate_fit: candidate_fit.resid,
        lambda candidate_fit: candidate_fit.augment(),
        lambda candidate_fit: candidate_fit.predict(),
        lambda candidate_fit: candidate_fit.plot("residuals"),
    ):
        with pytest.raises(RidgeError, match="training rows"):
            compute_output(load("f.json"))
    assert "Coefficients" in load("f.json").report("r.html").read_text("utf-8")


@pytest.mark.parametrize("shape", [(60, 3), (10, 40)])
def test_covariance_is_saved_only_if_sensitive(shape):
    data = simulate_data(*shape)
    fit = ridge("y ~ .", data).at("reml")
    loaded_fit, record = load(fit.save("f.json")), json.loads(Path("f.json").read_text())["fit"]
    assert record["covariance"] is None and record["unpenalized"]["covariance"] is None
    assert loaded_fit.predict(data).equals(fit.predict(data)) and loaded_fit.tidy().equals(
        fit.tidy()
    )
    assert str(loaded_fit.summary()) == str(fit.summary()) and loaded_fit.bse.equals(fit.bse)
    sensitive_fit = load(fit.save("sensitive.json", sensitive=True))
    for compute_output in (
        lambda candidate_fit: candidate_fit.cov_params(),
        lambda candidate_fit: candidate_fit.predict(data, interval="prediction"),
        lambda candidate_fit: candidate_fit.effect("x0", interval="credible"),
    ):
        assert_close(compute_output(sensitive_fit), compute_output(fit), 1e-12)
        with pytest.raises(RidgeError, match="sensitive=True"):
            compute_output(loaded_fit)
    with pytest.raises(RidgeError, match="sensitive=True"):
        loaded_fit.predict(data, interval="confidence")


@pytest.mark.parametrize(
    ("level", "expected_hidden"),
    [
        ("mayor", ["(Intercept)", "jobmayor"]),
        ("abbot", ["(Intercept)", "jobclerk", "jobdriver", "jobnurse"]),
    ],
)
def test_std_errors_of_singleton_level_are_redacted(level, expected_hidden):
    fit = ridge("y ~ .", DATA.assign(job=[level, *DATA["job"][1:]])).at(0.1)
    loaded_fit = load(fit.save("f.json"))
    for interval_kind in ("unpenalized", "bayes", "sampling"):
        tidy_frame = loaded_fit.tidy(interval_kind).set_index("term")
        assert tidy_frame.index[tidy_frame["std_error"].isna()].tolist() == expected_hidden
        assert tidy_frame.index[tidy_frame["unpenalized"].isna()].tolist() == expected_hidden
    assert loaded_fit.coef().equals(fit.coef()) and "fewer than 5 rows" in str(loaded_fit.summary())
    assert load(fit.save("sensitive.json", sensitive=True)).tidy().equals(fit.tidy())


def test_singleton_level_in_interaction_is_refused():
    data = DATA.assign(job=["mayor", *DATA["job"][1:]])
    fit = ridge("y ~ x0 * job", data).at(0.1)
    assert fit.params["jobmayor"] / fit.params["x0:jobmayor"] == pytest.approx(data["x0"][0])
    with pytest.raises(RidgeError, match=r"fewer than 5 rows.*x0:job"):
        fit.save("f.json")
    assert load(fit.save("f.json", sensitive=True)).coef().equals(fit.coef())


def test_file_contains_no_data_value():
    file_text = ridge("y ~ x0 + I(x1^2) + job", DATA).at(1).save("f.json").read_text()
    assert not any(
        repr(data_value)[:8] in file_text for data_value in DATA[["x0", "x1", "y"]].stack().tolist()
    )


def test_singleton_indicator_in_interaction_is_refused():
    data = DATA.assign(mayor=(DATA.index == 0) * 1, woman=DATA.index % 2)
    fit = ridge("y ~ x0 * mayor", data).at(0.1)
    assert fit.params["mayor"] / fit.params["x0:mayor"] == pytest.approx(data["x0"][0])
    with pytest.raises(RidgeError, match=r"x0:mayor.* same 1 row"):
        fit.save("f.json")
    data["tall"] = 1 * ((data["woman"] == 0) & (data.index < 50) | (data.index == 1))
    loaded_fit = load(ridge("y ~ x0 + woman * tall", data).at(0.1).save("f.json"))
    assert loaded_fit.bse.isna()["woman:tall"]
