"""A loaded fit reproduces the saved fit, in every format version."""

import json
import os
import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize
from statsmodels.api import families
from statsmodels.duration.hazard_regression import PHReg
from support import PROJECT_ROOT, assert_close, load_reference, load_table, solve_reference

from ridgeformula import RidgeError, load, ridge

DATA = load_table("tall").assign(
    o=lambda frame: pd.Categorical(frame["fold"], [4, 1, 3, 2], ordered=True),
    day=pd.date_range("2020-01-01", periods=150),
    l=lambda frame: frame["x3"] > 0,
)
FIXTURE_DIRECTORY = PROJECT_ROOT / "tests" / "saved"
STATEFUL_TERMS = (
    "scale(x1) * g + poly(x2, 3) + bs(x3, df = 5) + ns(x4, knots = knots) + cut(x5, 3) + o + day"
    " + l + I((w - mean(w)) / sd(w)) + relevel(factor(bad > 2), 'TRUE') + cut(x1, c(-Inf, 0, Inf))"
)
RESPONSES_AND_FAMILIES = [
    ("log(y + 20)", "gaussian"),
    ("cbind(y, y2)", "gaussian"),
    ("event", "binomial"),
    ("cbind(good, bad)", "binomial"),
    ("count", "poisson"),
    ("class", "multinomial"),
    ("amount", families.Gamma(families.links.Log())),
    ("count", families.NegativeBinomial(alpha=0.3)),
    ("amount", families.Tweedie(families.links.Power(0.5), var_power=1.3)),
    ("event", families.Binomial(families.links.Probit())),
]
OUTPUTS_EXPRESSION = """[
    (fit.predict(data), fit.predict(data, interval="confidence", kind="sampling"),
     fit.tidy("bayes"), fit.tidy(), fit.importance(), fit.effect("day"), fit.effect("x1", "g"),
     fit.assess(data).round(9), fit.cov_params().round(9), fit.glance(),
     pd.Series([str(fit.summary()), f"{fit.score(data):.9g}"]))
    for fit in fits
]"""


def test_loaded_fit_gives_identical_outputs_in_new_process():
    context, data = {"knots": np.array([-1, 1.5])}, DATA
    fits = [
        ridge(
            f"{response} ~ {STATEFUL_TERMS}", data, 0.1, family=family, weights="w", context=context
        ).at()
        for response, family in RESPONSES_AND_FAMILIES
    ]
    for i, fit in enumerate(fits):
        fit.save(f"{i}.json", sensitive=True)
    data.to_pickle("data.pickle")
    script = f"""
import pickle, pandas as pd, ridgeformula
data = pd.read_pickle("data.pickle")
fits = [ridgeformula.load(f"{{i}}.json") for i in range({len(fits)})]
with open("outputs.pickle", "wb") as file:
    pickle.dump({OUTPUTS_EXPRESSION}, file)
"""
    single_thread_environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], check=True, env=single_thread_environment)
    actual_outputs = pickle.loads(Path("outputs.pickle").read_bytes())
    expected_outputs = eval(OUTPUTS_EXPRESSION, {"fits": fits, "data": data, "pd": pd})  # noqa: S307
    for expected, actual in zip(sum(expected_outputs, ()), sum(actual_outputs, ()), strict=True):
        assert expected.equals(actual)


def test_version_1_files_load():
    """The fixtures are never regenerated. The expected values are from R."""
    version_directory, data = FIXTURE_DIRECTORY / "v1", load_table("tall")
    fit, reference = load(version_directory / "least_squares.json"), load_reference("lm")["weights"]
    assert_close(fit.predict(data[:4], interval="prediction", alpha=0.1), reference["prediction"])
    assert_close(fit.tidy()[["estimate", "std_error", "statistic", "p_value"]], reference["table"])
    fit, reference = load(version_directory / "poisson.json"), load_reference("mgcv")["poisson"]
    assert_close(fit.cov_params(), reference["bayes"], 1e-7)
    assert_close(fit.tidy("bayes")["std_error"], np.sqrt(np.diag(reference["bayes"])), 1e-7)
    assert "poisson family" in str(fit.summary()) and fit.pvalues.isna().all()
    assert "Coefficients" in fit.report("r.html").read_text("utf-8")
    assert load(fit.save("again.json")).tidy("bayes").equals(fit.tidy("bayes"))
    with pytest.raises(RidgeError, match="format version 1"):
        fit.importance()
    with pytest.raises(RidgeError, match=r'format version 1.*interval="credible"'):
        fit.predict(data, interval="confidence")
    fit = load(version_directory / "stateful.json", {"twice": lambda x: 2 * x})
    options = {
        "family": families.Gamma(families.links.Log()),
        "context": {"twice": lambda x: 2 * x, "knots": [-1, 1.5]},
    }
    assert_close(
        fit.predict(DATA), ridge(fit.formula, DATA, 0.1, **options).predict(DATA, 0.1), 1e-8
    )


def test_version_2_files_load():
    """The fixtures were written by tests/saved/make_v2.py. The expected values are from R."""
    version_directory, data = FIXTURE_DIRECTORY / "v2", load_table("tall")
    fit, reference = load(version_directory / "sensitive.json"), load_reference("mgcv")["weights"]
    assert_close(fit.params, reference["coef"], 1e-7)
    assert_close(fit.cov_params(), reference["bayes"], 1e-7)
    statsmodels_fit = smf.wls(fit.formula, data, weights=data["w"]).fit()
    assert_close(
        fit.predict(data, interval="confidence")["upr"],
        statsmodels_fit.get_prediction(data).conf_int()[:, 1],
    )

    fit, reference = load(version_directory / "terms.json"), load_reference("terms")["splines"]
    assert_close(fit.predict(data[:12], type="terms"), reference["parts"])
    assert_close(fit.importance()[reference["labels"]], reference["sd"])
    effect = fit.effect("x1")
    assert_close(
        effect["fit"], ridge(fit.formula, data).predict(effect.assign(**effect.attrs["held_at"]), 0)
    )

    fit, reference = (
        load(version_directory / "validated.json"),
        load_reference("assessment")["binomial"],
    )
    assert_close(
        fit.tidy()[["unpenalized", "std_error", "statistic", "p_value"]], reference["table"], 1e-6
    )
    event_fraction = (data["event"][:100] == "yes").mean()
    brier = ((data["event"][100:] == "yes") - event_fraction).pow(2).mean()
    assert fit.assess(data[100:]).loc["brier", "baseline"] == pytest.approx(brier)
    assert "Held out" in str(fit.summary())

    context = {"twice": lambda x: 2 * x, "knots": [-1, 1.5]}
    fit = load(version_directory / "stateful.json", context)
    options = {"family": "gamma", "missing": "impute", "coding": "pooled", "context": context}
    incomplete_data = DATA.assign(
        x1=DATA["x1"].mask(DATA.index % 9 == 0), g=DATA["g"].mask(DATA.index % 7 == 0)
    )
    assert_close(
        fit.predict(incomplete_data),
        ridge(fit.formula, incomplete_data, 0.1, **options).predict(incomplete_data, 0.1),
        1e-7,
    )


def test_version_2_files_with_bounds_and_survival_load():
    version_directory, data = FIXTURE_DIRECTORY / "v2", load_table("tall")
    x = data[["x1", "x2", "x5"]]
    fit = load(version_directory / "limits.json")
    assert_close(fit.params[1:], optimize.nnls(x - x.mean(), data["y"] - data["y"].mean())[0])
    with pytest.raises(RidgeError, match="limits"):
        fit.cov_params()

    fit = load(version_directory / "cox.json")
    events = data["event"] == "yes"
    statsmodels_fit = PHReg(
        data["amount"], x[["x1", "x2"]], events, strata=data["g"], ties="efron"
    ).fit()
    assert_close([fit.params, fit.bse], [statsmodels_fit.params, statsmodels_fit.bse], 1e-6)
    # No events are tied, so each adds 1 / Σ exp(η) over those at risk to its stratum's hazard.
    risks = np.exp(x[["x1", "x2"]] @ statsmodels_fit.params).to_numpy()
    times, strata = data["amount"].to_numpy(), data["g"].to_numpy()
    same_stratum = strata[:, None] == strata
    hazard_increments = events.to_numpy() / ((same_stratum & (times >= times[:, None])) @ risks)
    hazards = same_stratum @ (hazard_increments[:, None] * (times[:, None] <= [0.5, 1]))
    assert_close(fit.survival(data, [0.5, 1]), np.exp(-risks[:, None] * hazards), 1e-6)
    assert f"{events.sum()}" == dict(fit.summary().facts)["Events"]


def test_version_2_files_with_imputation_and_contrasts_load():
    x1 = DATA["x1"].mask(DATA.index % 9 == 0)
    g = DATA["g"].mask(DATA.index % 7 == 0)
    imputed_data = DATA.assign(x1=x1.fillna(x1.mean()), g=g.fillna("z"), kind=DATA["class"])
    statsmodels_fit = smf.ols("y ~ x1 + g + C(kind, Sum) + C(fold, Helmert)", imputed_data).fit()
    fit = load(FIXTURE_DIRECTORY / "v2" / "imputed.json")
    assert_close(fit.predict(DATA.assign(x1=x1, g=g)), statsmodels_fit.fittedvalues)
    assert_close(fit.params.filter(like="contr."), statsmodels_fit.params.filter(like="C("))
    assert_close(fit.pvalues.filter(like="contr."), statsmodels_fit.pvalues.filter(like="C("))


def test_version_2_files_with_pooled_levels_and_classes_load():
    dummies = pd.get_dummies(DATA["g"], dtype=float)
    x = np.column_stack([DATA["x1"], dummies])
    scale = np.sqrt([DATA["x1"].var(ddof=0), *[dummies.var(ddof=0).sum()] * dummies.shape[1]])
    expected = solve_reference(x, DATA["y"], 7, scale=scale)
    assert_close(
        load(FIXTURE_DIRECTORY / "v2" / "pooled.json").predict(DATA), expected[0] + x @ expected[1:]
    )

    codes = DATA["class"].astype("category").cat.codes
    statsmodels_fit = smf.mnlogit("code ~ x1 + x2", DATA.assign(code=codes)).fit(disp=False)
    assert_close(
        load(FIXTURE_DIRECTORY / "v2" / "classes.json").predict(DATA),
        statsmodels_fit.predict(),
        1e-6,
    )


def test_version_2_file_with_wide_matrix_loads():
    data = load_table("wide")
    genes = data.filter(regex=r"^x\d+$")
    x = np.column_stack([np.ones(len(data)), genes])
    penalized_gram_inverse = np.linalg.inv(x.T @ x + np.diag([0] + [7] * genes.shape[1]))
    hat_matrix = x @ penalized_gram_inverse @ x.T
    fitted_values = hat_matrix @ data["y"]
    dispersion = np.sum((data["y"] - fitted_values) ** 2) / (len(x) - np.trace(hat_matrix))
    fit = load(FIXTURE_DIRECTORY / "v2" / "matrix.json")
    assert x.shape[1] > len(x)
    assert_close(fit.predict({"G": genes}), fitted_values)
    assert_close(fit.cov_params(), dispersion * penalized_gram_inverse)


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURE_DIRECTORY.glob("v*/*.json")),
    ids=lambda fixture_path: fixture_path.parent.name + fixture_path.stem,
)
def test_old_files_can_be_saved_again(path):
    context = {"twice": lambda x: 2 * x}
    legacy_fit = load(path, context)
    expected = json.loads(path.read_text())["fit"]["coefficients"]
    for sensitive in (True, False):
        document = json.loads(legacy_fit.save("again.json", sensitive=sensitive).read_text())
        assert document["version"] == 3 and document["fit"]["coefficients"] == expected
        assert "Ridge regression" in str(load("again.json", context).summary())
    assert "Coefficients" in legacy_fit.report("r.html").read_text("utf-8")


def collect_keys(node):
    if isinstance(node, list):
        return set().union(*map(collect_keys, node))
    return {*node} | collect_keys([*node.values()]) if isinstance(node, dict) else set()


def test_manual_documents_every_saved_key():
    runpy.run_path(str(FIXTURE_DIRECTORY / "make_v2.py"))["write_example_files"](Path())
    saved_keys = collect_keys([json.loads(path.read_text()) for path in Path().glob("*.json")])
    manual = (PROJECT_ROOT / "docs" / "saving.md").read_text("utf-8").partition("## The format")[2]
    assert not saved_keys - set(re.findall(r'[`"](\w+)[`"]', manual))


def test_load_names_missing_context_objects():
    context = {"twice": lambda x, table: x * table["k"], "lookup": {"k": 2}}
    fit = ridge("y ~ twice(x1, lookup)", DATA, 1, context=context).at()
    with pytest.raises(RidgeError, match="your own 'twice', 'lookup'"):
        load(fit.save("f.json"))
    assert load("f.json", context).predict(DATA).equals(fit.predict(DATA))


@pytest.mark.parametrize(
    ("corrupt_content", "message"),
    [
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: pickle.dumps([1]), "not a saved fit"),
        (lambda content: b'{"a": 1}', "not a fit saved by"),
        (lambda content: b"[1]", "not a fit saved by"),
        (lambda content: content.replace(b'"version": 3', b'"version": 4'), "version 4.*Upgrade"),
        (lambda content: content.replace(b"x1", b"x2"), "changed or damaged"),
        (lambda content: content.replace(b'"fit"', b'"fat"'), "damaged"),
    ],
)
def test_corrupt_file_raises(corrupt_content, message):
    path = ridge("y ~ x1", DATA).at(1).save("f.json")
    path.write_bytes(corrupt_content(path.read_bytes()))
    with pytest.raises(RidgeError, match=message):
        load(path)
