"""Dask frames, and designs too large to decompose."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask_cluster import build_crashing_frame, start_local_cluster
from scipy import sparse
from scipy.sparse.linalg import spsolve
from support import assert_close, simulate_data

from ridgeformula import RidgeError, load, ridge
from ridgeformula.solvers.config import SolverConfig


def make_irregular_data():
    """Return data with NaNs, a level in only one partition, and empty or all-NaN partitions."""
    rng = np.random.default_rng(0)
    data = simulate_data(600, 3).assign(
        g=rng.choice([*"bAc"], 600).astype(object),
        i=np.sort(rng.integers(5, size=600)),
        l=rng.random(600) < 0.4,
        w=rng.uniform(0, 2, 600),
        site=rng.integers(30, size=600),
        fold=rng.choice([*"pqrs"], 600),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(50, size=600), "D"),
    )
    data["c"] = pd.Categorical(data["g"], ["unused", *"cbA"])
    data.loc[590:, "g"], data.loc[::17, "x1"], data.loc[200:209, "g"] = "a", np.nan, None
    boundaries = [0, 0, 200, 210, 211, 450, 450, 600]
    partitions = [dask.delayed(data[start:stop]) for start, stop in itertools.pairwise(boundaries)]
    return data, dd.from_delayed(partitions, meta=data[:0])


DATA, DASK_DATA = make_irregular_data()
COMPLEX_FORMULA = (
    "y ~ scale(x0) * g + poly(x1, 3) + factor(i) + l + ns(x2, knots = c(-1, 1)) + cut(x2, 3)"
)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x0 + x1 + x2", {}),
        (COMPLEX_FORMULA, {"weights": "w"}),
        (
            "log(y + 9) ~ c + poly(scale(x1), 2) + I(x0 - mean(x0)) + offset(w) - 1",
            {"standardize": False},
        ),
        (
            "cbind(y, x0) ~ relevel(factor(g), 'c') + x1",
            {"coding": "full", "penalty_factor": {"x1": 0}},
        ),
    ],
)
def test_dask_equals_memory(formula, options):
    dask_fit, memory_fit = ridge(formula, DASK_DATA, **options), ridge(formula, DATA, **options)
    assert (dask_fit.nobs, dask_fit.n_dropped) == (memory_fit.nobs, memory_fit.n_dropped)
    assert dask_fit.coef().index.equals(memory_fit.coef().index)
    for get_output in (
        lambda fit: fit.coef(),
        lambda fit: fit.df,
        lambda fit: fit.cv().tidy(),
        lambda fit: fit.at(1).bse,
        lambda fit: fit.at(1).glance(),
        lambda fit: fit.at(df=3).coef(),
    ):
        assert_close(get_output(dask_fit), get_output(memory_fit), 1e-8)
    assert_close(dask_fit.coef("reml"), memory_fit.coef("reml"), 1e-6)
    predictions = dask_fit.predict(DASK_DATA, 1)
    assert dask.is_dask_collection(predictions)
    assert_close(predictions.compute(), memory_fit.predict(DATA, 1), 1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"foldid": "fold"},
        {"groups": "site", "repeats": 2},
        {"time": "day"},
        {"seed": 4, "repeats": 2},
        {"measure": "mae"},
    ],
)
def test_dask_folds_equal_in_memory_folds(options):
    formula = "y ~ x0 + x1 + g"
    dask_fit, memory_fit = (
        ridge(formula, DASK_DATA).cv(5, **options),
        ridge(formula, DATA).cv(5, **options),
    )
    assert_close(dask_fit.tidy(), memory_fit.tidy(), 1e-8)
    assert str(dask_fit.summary()) == str(memory_fit.summary())


def test_dask_fit_supports_report_save_and_intervals():
    dask_fit, memory_fit = ridge(COMPLEX_FORMULA, DASK_DATA).cv(), ridge(COMPLEX_FORMULA, DATA).cv()
    assert "How well it predicts" in dask_fit.report("lazy.html").read_text("utf-8")
    expected = memory_fit.at().predict(DATA, interval="prediction")
    assert_close(dask_fit.at().predict(DASK_DATA, interval="prediction").compute(), expected, 1e-8)
    assert_close(
        load(dask_fit.at().save("lazy.json", sensitive=True)).predict(DATA, interval="prediction"),
        expected,
        1e-8,
    )
    assert dask_fit.score(DASK_DATA) == pytest.approx(memory_fit.score(DATA))


@pytest.mark.parametrize(
    ("formula", "pass_count"), [("y ~ x0", 2), ("y ~ x0 + g", 3), (COMPLEX_FORMULA, 4)]
)
def test_pass_count_is_fixed(formula, pass_count):
    read_log = []

    def read_partition(i):
        read_log.append(i)
        return DATA[200 * i : 200 * (i + 1)].copy()

    ridge(formula, dd.from_map(read_partition, range(3), meta=DATA[:0])).cv().coef()
    assert len(read_log) == 3 * pass_count


def test_dask_fit_shows_progress(capsys):
    ridge("y ~ x0", DASK_DATA, progress=True)
    assert "Fitting: 100%" in capsys.readouterr().err


def test_singular_system_above_decomposition_limit_is_rejected():
    config = SolverConfig(max_decomposition_size=0)
    with pytest.raises(RidgeError, match="cannot be solved to 1e-8"):
        ridge("y ~ x0 + g", DATA, [1, 0], coding="full", _solver_config=config)


def test_parquet_fit_equals_in_memory_fit(tmp_path):
    DASK_DATA.to_parquet(tmp_path / "parts")
    formula = "y ~ . - day - fold - g"
    assert_close(
        ridge(formula, dd.read_parquet(tmp_path / "parts")).cv().coef(),
        ridge(formula, DATA).cv().coef(),
        1e-8,
    )


@pytest.mark.parametrize(
    ("get_output", "message"),
    [
        (lambda fit: ridge("y ~ bs(x0, df = 5)", DASK_DATA), "explicit knots"),
        (
            lambda fit: ridge("y ~ f(x0)", DASK_DATA, context={"f": lambda x: x.rank()}),
            "one Dask partition",
        ),
        (lambda fit: ridge("y ~ x0", DASK_DATA, weights=DATA["w"]), "name of a column"),
        (lambda fit: ridge("y ~ x0", DASK_DATA[DASK_DATA["w"] < 0]), "no rows"),
        (lambda fit: fit.loo(), "needs the rows"),
        (lambda fit: fit.at(1).resid, "needs the rows"),
        (lambda fit: fit.cv(splits=[([0], [1])]), "needs the rows"),
        (lambda fit: fit.cv(groups=DATA["site"]), "name of a column"),
    ],
)
def test_unsupported_dask_operations_are_rejected(get_output, message):
    with pytest.raises(RidgeError, match=message):
        get_output(ridge("y ~ x0", DASK_DATA))


@pytest.mark.parametrize("rule", ["gcv", "reml", "aic"])
def test_rule_rereads_rows_when_moments_are_ill_conditioned(rule):
    x, perturbation, noise = np.random.default_rng(0).normal(size=(3, 200))
    data = pd.DataFrame({"a": x, "b": x + 1e-4 * perturbation, "y": x + perturbation + noise})
    assert ridge("y ~ .", data).at(rule).df > 1.9
    assert_close(
        ridge("y ~ .", dd.from_pandas(data, npartitions=2)).coef(rule),
        ridge("y ~ .", data).coef(rule),
        1e-5,
    )


def test_prediction_defaults_to_fitted_rows_and_weights():
    dask_fit, memory_fit = (
        ridge("y ~ x1 + g", data, 1, weights="w").at() for data in (DASK_DATA, DATA)
    )
    actual, expected = (
        dask_fit.predict(interval="prediction"),
        memory_fit.predict(interval="prediction"),
    )
    assert actual.compute().index.equals(DATA.dropna().index)
    assert_close(actual.compute(), expected)


@pytest.mark.parametrize("argument", ["groups", "time", "foldid"])
def test_labeled_folds_on_filtered_parquet_equal_in_memory_folds(argument):
    data = simulate_data(600, 5).assign(site=np.arange(600) % 30)
    dd.from_pandas(data, npartitions=12).to_parquet("parts")
    dask_frame = dd.read_parquet("parts")
    fits = [ridge("y ~ x0", frame[frame["x0"] > -2]) for frame in (dask_frame, data)]
    assert_close(*(fit.cv(**{argument: "site"}).tidy() for fit in fits), 1e-8)


def test_data_change_between_passes_is_detected():
    rng = np.random.default_rng(0)
    dask_frame = dd.from_map(
        lambda i: simulate_data(100, 2, rng.integers(999)), range(2), meta=simulate_data(2, 2)[:0]
    )
    with dask.config.set(scheduler="sync"), pytest.raises(RidgeError, match="have changed"):
        fit = ridge("y ~ .", dask_frame)
        rng.integers(999, size=50)
        fit.cv()


def test_cluster_recovers_from_worker_failure(tmp_path):
    trigger_path = tmp_path / "kill"
    dask_frame, expected = (
        build_crashing_frame(DATA, 12, 7, trigger_path),
        ridge(COMPLEX_FORMULA, DATA).cv(),
    )
    with start_local_cluster() as client:
        fit, worker_addresses = ridge(COMPLEX_FORMULA, dask_frame), set(client.nthreads())
        assert_close(fit.cv().tidy(), expected.tidy(), 1e-8)
        trigger_path.touch()
        assert_close(fit.cv().tidy(), expected.tidy(), 1e-8)
        assert not trigger_path.exists() and not worker_addresses <= set(client.nthreads())


@pytest.mark.parametrize("standardize", [True, False])
def test_high_cardinality_factor_matches_sparse_solve(standardize):
    rng, row_count = np.random.default_rng(0), 60_000
    codes = (12_000 * rng.random(row_count) ** 1.3).astype(int)
    data = simulate_data(row_count, 2).assign(g=pd.Categorical(codes))
    data["x0"] *= 1e5
    data["y"] += rng.normal(size=12_000)[codes]
    path = ridge("y ~ .", data, convention="textbook", standardize=standardize, nlambda=8)
    cv = path.cv(3)

    dummies = sparse.csc_array((np.ones(row_count), (np.arange(row_count), data["g"].cat.codes)))[
        :, 1:
    ]
    x = sparse.hstack(
        [dummies, data[["x0", "x1"]].to_numpy(), np.ones((row_count, 1))], format="csc"
    )
    variances = (
        x.power(2).mean(axis=0) - x.mean(axis=0) ** 2 if standardize else np.ones(x.shape[1])
    )
    variances[-1] = 0
    for penalty in (cv.lambda_min, 0.1):
        expected = spsolve(
            (x.T @ x + sparse.diags_array(penalty * variances)).tocsc(), x.T @ data["y"], "NATURAL"
        )
        assert_close(cv.coef(penalty), [expected[-1], *expected[-3:-1], *expected[:-3]], 1e-8)

    assert "not computed" in str(cv.summary()) and len(repr(path) + repr(cv) + repr(cv.at())) < 6000
    assert path.plot().lines and cv.plot().lines
    assert load(cv.at().save("big.json")).predict(data[:5]).equals(cv.predict(data[:5]))
    for unsupported_call in (
        lambda: path.df,
        path.loo,
        lambda: cv.at().bse,
        lambda: path.at("gcv"),
    ):
        with pytest.raises(RidgeError, match="not available"):
            unsupported_call()


def test_zero_weight_rows_do_not_count_toward_nfolds():
    data = simulate_data(12, 2).assign(w=[1, 0] * 6)
    for frame in (data, dd.from_pandas(data, 2)):
        with pytest.raises(RidgeError, match="more than the 6 rows"):
            ridge("y ~ . - w", frame, weights="w").cv()
