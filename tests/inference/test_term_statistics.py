"""Each term's contribution to the linear predictor, and its importance."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_close, load_reference, load_table, simulate_data

from ridgeformula import load, ridge

TALL = load_table("tall")


@pytest.mark.parametrize("case_name", load_reference("terms"))
def test_terms_and_importance_match_r(case_name):
    case = load_reference("terms")[case_name]
    path = ridge(case["formula"], TALL, 0, family=case["family"], weights=case["weights"])
    contributions = path.predict(TALL[:12], 0, type="terms")
    assert list(contributions) == case["labels"]
    assert_close(contributions, case["parts"], 1e-7)
    assert contributions.attrs["constant"] == pytest.approx(case["constant"])
    importance = path.at().importance()
    assert_close(importance[case["labels"]], case["sd"], 1e-7)
    assert importance.is_monotonic_decreasing


def test_multinomial_contributions_sum_to_centered_eta():
    cv = ridge("class ~ ns(x1, 2) + g", TALL, family="multinomial", nlambda=10).cv()
    contributions, eta, importance = (
        cv.predict(type="terms"),
        cv.predict(type="link"),
        cv.importance(),
    )
    for label in "abc":
        assert_close(contributions[label].sum(axis=1), eta[label] - eta[label].mean())
        assert_close(importance[label], contributions[label].std(ddof=0)[importance.index])


def test_importance_is_accurate_for_sparse_columns_and_large_means():
    data = simulate_data(6000, 1).assign(g=pd.Categorical(np.arange(6000) % 50))
    matrix = sparse.random(6000, 5, 0.1, format="csr", random_state=0)
    large_mean_matrix = np.random.default_rng(0).normal(1e7, 1, (6000, 2))
    path = ridge("y ~ x0 + g + M + far", {**data, "M": matrix, "far": large_mean_matrix})
    products = path.model_matrix() * path.coef(0.1)[1:]
    for term, importance in path.at(0.1).importance().items():
        assert importance == pytest.approx(
            products.filter(regex=f"^{term}").sum(axis=1).std(ddof=0), 1e-6
        )


def test_dask_and_loaded_fits_match_in_memory_fit():
    formula = "y ~ poly(x1, 2) * g + x2"
    memory_fit = ridge(formula, TALL, weights="w").at(0.5)
    dask_fit = ridge(formula, dd.from_pandas(TALL, 4), weights="w").at(0.5)
    for candidate_fit in (dask_fit, load(dask_fit.save("f.json"))):
        assert_close(candidate_fit.importance(), memory_fit.importance())
        assert_close(candidate_fit.predict(TALL, type="terms"), memory_fit.predict(type="terms"))
        assert_close(
            candidate_fit.effect("x1", by="g")["fit"], memory_fit.effect("x1", by="g")["fit"]
        )
        assert_close(candidate_fit.assess(dd.from_pandas(TALL, 3)), memory_fit.assess(TALL))
