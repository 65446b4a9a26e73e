"""Partial effects: predictions along one variable, with the others at reference values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.api import families
from support import assert_close, load_table

from ridgeformula import RidgeError, load, ridge

DATA = load_table("tall").assign(
    day=pd.date_range("2020-01-01", periods=150),
    moment=lambda frame: frame["day"].sample(frac=1, random_state=0).to_numpy(),
    wait=lambda frame: pd.to_timedelta(frame["w"], unit="h"),
    flag=lambda frame: frame["x3"] > 0.5,
    year=lambda frame: 2006 + frame["fold"],
)
DATA["moment"] = DATA["moment"].dt.tz_localize("Europe/Paris")


def test_effect_equals_prediction_at_reference_values():
    formula = "count ~ bs(x1, df = 4) * g + log(amount) + offset(log(exposure))"
    effect = ridge(formula, DATA, 0, family="poisson").at().effect("x1", by="g")
    reference_values = effect.attrs["held_at"]
    assert reference_values == pytest.approx(
        DATA[["amount", "exposure"]].median().to_dict(), rel=0.02
    )
    assert 5 <= (DATA["x1"] < effect["x1"].min()).sum() < 10
    assert 5 <= (DATA["x1"] > effect["x1"].max()).sum() < 10
    reference_model = smf.glm(
        "count ~ bs(x1, df=4) * g + np.log(amount)",
        DATA,
        family=families.Poisson(),
        exposure=DATA["exposure"],
    )
    expected = reference_model.fit(tol=1e-12).predict(
        effect.assign(**reference_values), exposure=np.full(150, reference_values["exposure"])
    )
    assert list(effect) == ["x1", "g", "fit"]
    assert_close(effect["fit"], expected, 1e-6)


def test_effect_supports_every_variable_type():
    formula = "y ~ day + moment + wait + flag + factor(year) + bad + I(class == 'a') + g + x1"
    fit = ridge(formula, DATA).at(0.1)
    assert fit.effect("flag")["flag"].tolist() == [False, True]
    assert fit.effect("year")["year"].tolist() == [2007, 2008, 2009, 2010]
    assert fit.effect("bad")["bad"].dtype.kind == "i"
    assert fit.effect("x1").attrs["held_at"]["g"] == DATA["g"].mode()[0]
    loaded = load(fit.save("f.json"))
    for name in ("day", "moment", "wait", "flag", "year", "bad", "class", "g"):
        effect = loaded.effect(name)
        assert effect[name].between(DATA[name].min(), DATA[name].max()).all() or name == "wait"
        assert_close(effect["fit"], fit.predict(effect.assign(**effect.attrs["held_at"])))
    assert len(fit.plot("effects", ["day", "moment", "wait", "flag", "year"])) == 5


def test_multinomial_effect_has_credible_intervals():
    fit = ridge("class ~ x1 + x2", DATA, 0.1, family="multinomial").at()
    effect = fit.effect("x1", interval="credible")
    assert list(effect) == ["x1", "class", "fit", "lwr", "upr"]
    class_b_effect = effect[effect["class"] == "b"]
    expected = fit.predict(class_b_effect.assign(**effect.attrs["held_at"]), interval="credible")[
        "b"
    ]
    assert_close(class_b_effect[["fit", "lwr", "upr"]], expected)


def test_matrix_uses_column_means_and_missing_is_a_level():
    matrix = DATA[["x2", "x3"]].to_numpy()
    data = {"y": DATA["y"], "g": DATA["g"].mask(DATA.index < 20), "M": matrix}
    fit = ridge("y ~ g + M", data, missing="impute").at(0.1)
    newdata = {"g": ["p", "q", "r", None], "M": np.tile(matrix.mean(axis=0), (4, 1))}
    assert_close(load(fit.save("f.json")).effect("g")["fit"], fit.predict(newdata))
    with pytest.raises(RidgeError, match="is a matrix"):
        fit.effect("M")
    interaction_fit = ridge("y ~ g + g:M", data).at(0.1)
    with pytest.raises(RidgeError, match="'M' to be a term of its own"):
        interaction_fit.effect("g")
    assert "No effects are drawn" in interaction_fit.report("r.html").read_text("utf-8")


def test_text_dates_match_datetime_effect():
    text_data = DATA.assign(day=DATA["day"].dt.strftime("%Y-%m-%d"))
    actual = ridge("y ~ as.Date(day) + x1", text_data).at(0.1).effect("day")
    expected = ridge("y ~ day + x1", DATA).at(0.1).effect("day")
    pd.testing.assert_frame_equal(actual, expected.astype({"day": actual["day"].dtype}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["log(amount)"], "one of the data's columns"),
        (["x1", "x1"], "another variable"),
        (["x1", None, "confidence"], "interval must be"),
        (["x1", None, "bayes"], "interval must be"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(RidgeError, match=message):
        ridge("y ~ x1 + log(amount)", DATA).at(1).effect(*arguments)


def test_result_columns_are_renamed_on_name_collision():
    data = DATA.assign(fit=DATA["x1"], kind=DATA["class"], **{"class": DATA["g"]})
    effect = ridge("kind ~ fit + class", data, 1, family="multinomial").at().effect("fit", "class")
    assert list(effect) == ["fit", "class", ".class", ".fit"]
    assert_close(effect.groupby(["fit", "class"])[".fit"].sum().agg(["min", "max"]), [1, 1])
