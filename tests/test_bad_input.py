"""Invalid input raises a RidgeError that names the cause."""

import types

import numpy as np
import pandas as pd
import pytest
from support import simulate_data

from ridgeformula import RidgeError, datasets, memory, ridge

DATA = simulate_data(20, 3).assign(g=np.resize([*"abcd"], 20))
UNIT_WEIGHTS = np.ones(20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": DATA[:0]}, "no rows"),
        ({"data": DATA.assign(x1=np.nan)}, "No rows are left.*'x1'"),
        ({"data": DATA.assign(g=None)}, "No rows are left.*'g'"),
        ({"data": DATA.assign(y=0.1)}, "y is constant"),
        ({"data": DATA[:1], "formula": "y ~ x0"}, "constant in the 1 row"),
        ({"data": DATA.assign(y=DATA["g"])}, "text or a factor"),
        ({"data": DATA.to_numpy()}, "not ndarray"),
        ({"data": {"y": [1, 2], "x": [1, 2, 3]}}, "differ in length"),
        ({"data": {"y": DATA["y"], "x": DATA["x0"][::-1]}}, "different indexes"),
        ({"data": DATA.rename(columns={"x1": "x0"})}, "several columns named 'x0'"),
        ({"data": DATA.assign(x0=[[1]] * 20)}, "neither numbers nor levels"),
        ({"data": DATA.assign(x0=1j)}, "neither numbers nor levels"),
        ({"data": DATA.assign(x0=DATA["x0"] * 1e200)}, "too large"),
        ({"data": DATA.assign(x0=DATA["x0"] * 1e-200)}, "too small"),
        ({"data": DATA.assign(x0=2), "formula": "y ~ x0 + x1 - 1"}, "'x0'.*keep the intercept"),
        ({"data": DATA.assign(x0=2), "formula": "y ~ x0"}, "no automatic grid"),
        (
            {"data": DATA.assign(x1=DATA["x1"].shift()), "missing": "raise"},
            "x1 is missing in row 0",
        ),
        (
            {"data": DATA.assign(g=DATA["g"].shift(-1)), "missing": "raise"},
            "g is missing in row 19",
        ),
        ({"formula": "y ~ x0 + I(2 * x0)", "penalty_factor": {"x0": 0}}, "no automatic grid"),
        ({"formula": DATA}, "must be text"),
        ({"formula": "y ~ 1"}, "no predictor"),
        ({"formula": "y ~ log(g)"}, r"log\(g\): expected numbers"),
        ({"lambdas": [1, -2]}, "lambdas.*-2"),
        ({"lambdas": np.nan}, "lambdas.*nan"),
        ({"lambdas": np.inf}, "lambdas.*inf"),
        ({"lambdas": "gcv"}, "lambdas.*gcv"),
        ({"lambdas": []}, "lambdas is empty"),
        ({"nlambda": 0}, "nlambda"),
        ({"lambda_min_ratio": 1}, "lambda_min_ratio"),
        ({"weights": -UNIT_WEIGHTS}, "weights.*row 0 has -1"),
        ({"weights": UNIT_WEIGHTS * np.nan}, "No rows are left.*'weights'"),
        ({"weights": 0 * UNIT_WEIGHTS}, "every weight is 0"),
        ({"weights": UNIT_WEIGHTS[1:]}, "19 entries.*20 rows"),
        ({"weights": 2}, "one entry for each row"),
        ({"weights": "g"}, "'g': expected numbers"),
        ({"weights": "wt"}, "no column 'wt'"),
        ({"weights": pd.Series(UNIT_WEIGHTS, range(1, 21))}, "index"),
        ({"penalty_factor": [1, 2]}, "2 entries.*6 columns"),
        ({"penalty_factor": {"x00": 0}}, "Did you mean 'x0'"),
        ({"penalty_factor": {"x0": -1}}, "negative"),
        ({"penalty_factor": [0] * 6}, "lambdas=0"),
        ({"convention": "sklearn"}, "convention must be one of"),
        ({"standardize": "no"}, "True or False"),
        ({"standardise": False}, "Did you mean 'standardize'"),
        ({"alpha": 0}, 'glmnet.*scikit-learn: write lambdas=alpha, convention="textbook"'),
    ],
)
def test_invalid_ridge_argument_raises(options, message):
    with pytest.raises(RidgeError, match=message):
        ridge(**{"formula": "y ~ .", "data": DATA} | options)


@pytest.mark.parametrize(
    ("call_method", "message"),
    [
        (lambda path: path.cv(21), "more than the 20 rows"),
        (lambda path: path.cv(1), "nfolds"),
        (lambda path: path.cv(nfold=5), "Did you mean 'nfolds'"),
        (lambda path: path.cv(foldid=[1, 2]), "2 entries"),
        (lambda path: path.cv(foldid=UNIT_WEIGHTS), "at least 2"),
        (lambda path: path.cv(foldid=[None, *range(19)]), "missing in 1"),
        (lambda path: path.cv(groups="g"), r"\. - g"),
        (lambda path: path.cv(foldid="x0"), r"\. - x0"),
        (lambda path: path.cv(groups="site"), "no column 'site'"),
        (lambda path: path.cv(groups=DATA["g"]), "4 different values"),
        (lambda path: path.cv(2, time=DATA["g"]), "time is text"),
        (lambda path: path.cv(time=UNIT_WEIGHTS, groups=UNIT_WEIGHTS), "only one"),
        (lambda path: path.cv(time=UNIT_WEIGHTS, repeats=2), "repeats needs random"),
        (lambda path: path.cv(splits=[([0, 1], [1, 2])]), "also trains on"),
        (lambda path: path.cv(splits=[([0, 1], [20])]), "from 0 to 19"),
        (lambda path: path.cv(splits=5), "splitter"),
        (lambda path: path.cv(splits=[]), "nothing to score"),
        (lambda path: path.cv(measure="auc"), "binomial"),
        (lambda path: path.cv(measure="mes"), "Did you mean 'mse'"),
        (lambda path: path.cv(seed=-1), "seed"),
        (lambda path: path.coef(-1), "s must be.*-1"),
        (lambda path: path.coef("lambda.min"), r"call cv\(\)"),
        (lambda path: path.cv().coef("lambda_min"), "Did you mean 'lambda.min'"),
        (lambda path: path.at(), "either s"),
        (lambda path: path.at([1, 2]), "one lambda"),
        (lambda path: path.predict(DATA.assign(x0="a")), "'x0': expected numbers"),
        (lambda path: path.predict(DATA.assign(x0=pd.Timestamp(0))), "x0.*dates"),
        (lambda path: path.predict(DATA, type="class"), "binomial"),
        (lambda path: path.predict(DATA, unseen="zero"), "unseen must be"),
        (lambda path: path.score(DATA.drop(columns="y")), "no column 'y'"),
        (lambda path: path.plot("lamda"), "Did you mean 'lambda'"),
        (lambda path: path.at(1).conf_int(95), "alpha"),
        (lambda path: path.at(1).summary("robust"), "kind must be"),
        (lambda path: datasets.load("hitters"), "Did you mean 'Hitters'"),
    ],
)
def test_invalid_method_argument_raises(call_method, message):
    with pytest.raises(RidgeError, match=message):
        call_method(ridge("y ~ .", DATA))


def test_allocation_beyond_available_memory_raises(monkeypatch):
    data = simulate_data(4000, 2).assign(
        g=pd.Categorical(np.arange(4000) % 3000), event=[0, 1] * 2000
    )
    path = ridge("y ~ .", data)
    monkeypatch.setattr(
        memory.psutil, "virtual_memory", lambda: types.SimpleNamespace(available=1e8)
    )
    logistic_path = ridge("event ~ .", data, 1, family="binomial")
    for call_method in (path.model_matrix, path.loo, lambda: logistic_path.df):
        with pytest.raises(
            RidgeError, match=r"needs about [\d.]+ GB of memory, and 0.1 GB is free"
        ):
            call_method()
