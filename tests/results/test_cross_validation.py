"""Held-out predictions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import assert_close, load_reference, load_table

from ridgeformula import ridge

TALL_DATA = load_table("tall")


@pytest.mark.parametrize("name", load_reference("held_out"))
def test_held_out_matches_glmnet_keep(name):
    case = load_reference("held_out")[name]
    cv = ridge(case["formula"], TALL_DATA, family=case["family"], weights="w").cv(foldid="fold")
    assert_close(cv.held_out(case["lambdas"], type="link"), case["link"], 1e-6)


@pytest.mark.parametrize("options", [{"repeats": 2}, {"time": "w"}, {"groups": "bad"}])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_held_out_matches_refitting_each_fold(response, family, options):
    data = TALL_DATA.assign(x1=TALL_DATA["x1"].mask(TALL_DATA.index < 5)).set_axis(
        TALL_DATA.index[::-1]
    )
    cv, data = ridge(f"{response} ~ x1 + g", data, family=family).cv(3, **options), data.dropna()
    repeat_predictions = []
    for fold_ids in np.atleast_2d(cv.foldid.T):
        repeat_predictions.append(pd.Series(np.nan, data.index))
        for fold in range(1, 4):
            train_mask = fold_ids < fold if "time" in options else fold_ids != fold
            fit = ridge(cv.path.formula, data[train_mask], cv.lambda_min, family=family).at()
            repeat_predictions[-1][fold_ids == fold] = fit.predict(data[fold_ids == fold])
    assert cv.held_out().index.equals(data.index)
    assert_close(cv.held_out(), np.mean(repeat_predictions, axis=0), 1e-6)
    if family == "binomial":
        expected = (cv.held_out() > 0.5).map({True: "yes", False: "no"})[cv.held_out().notna()]
        assert cv.held_out(type="class").dropna().tolist() == expected.tolist()


def test_loo_held_out_matches_press_residuals():
    ols_fit = smf.ols("y ~ x1 + g", TALL_DATA).fit()
    held_out = ridge("y ~ x1 + g", TALL_DATA).loo().held_out(0)
    assert_close(TALL_DATA["y"] - held_out, ols_fit.get_influence().resid_press)


def test_dask_held_out_matches_in_memory():
    dask_cv = ridge("y ~ x1 + g", dd.from_pandas(TALL_DATA, 4)).cv()
    memory_cv = ridge("y ~ x1 + g", TALL_DATA).cv()
    assert dask_cv.held_out().index.equals(TALL_DATA.index)
    assert_close(dask_cv.held_out(), memory_cv.held_out())
    assert_close(dask_cv.assess(), memory_cv.assess())


def test_report_passes_sensitive_on():
    data = TALL_DATA.assign(g=["mayor", *TALL_DATA["g"][1:]])
    cv = ridge("y ~ x1 + g", data, nlambda=8).cv(3)
    assert "mayor" in cv.report("r.html", sensitive=True).read_text("utf-8")
