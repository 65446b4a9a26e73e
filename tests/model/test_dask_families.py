"""Every family on a Dask frame."""

import dask.dataframe as dd
import pandas as pd
import pytest
from dask_cluster import build_crashing_frame, start_local_cluster
from statsmodels.api import families
from support import assert_close, load_table

from ridgeformula import RidgeError, ridge

DATA = pd.concat([load_table("tall")] * 2, ignore_index=True).sort_values("g", ignore_index=True)
PREDICTORS = " ~ x1 + scale(x2) + g + factor(fold)"
MODELS = [
    ("event", "binomial"),
    ("cbind(good, bad)", "quasibinomial"),
    ("event", families.Binomial(families.links.Probit())),
    ("count", "poisson"),
    ("class", "multinomial"),
    ("fold", "multinomial"),
    ("amount", "gamma"),
    ("count", families.NegativeBinomial(alpha=0.5)),
]


def make_dask_frame(partition_count=3):
    return dd.from_pandas(DATA, npartitions=partition_count)


@pytest.mark.parametrize(("response", "family"), MODELS)
def test_dask_equals_memory(response, family):
    predictors = " ~ x1 + g" if response == "fold" else PREDICTORS
    offset = " + offset(log(exposure))" if response == "count" else ""
    options = {"family": family, "weights": "w", "nlambda": 30}
    fits = [
        ridge(response + predictors + offset, data, **options) for data in (make_dask_frame(), DATA)
    ]
    for get_output in (
        lambda fit: fit.coef(),
        lambda fit: fit.cv(3, extend=False).tidy(),
        lambda fit: fit.at(0.1).glance().fillna(0),
        lambda fit: fit.at(0.1).bse,
    ):
        assert_close(*map(get_output, fits), 1e-6)


def test_response_outside_support_is_rejected():
    with pytest.raises(RidgeError, match="zero or more"):
        ridge("y2 ~ x1", make_dask_frame(), family="poisson")


def test_pass_count_does_not_grow_with_folds_or_lambdas():
    read_log = []

    def read_partition(i):
        read_log.append(i)
        return DATA.copy()

    def count_passes(nfolds, nlambda):
        read_log.clear()
        frame = dd.from_map(read_partition, [0], meta=DATA[:0])
        path = ridge("count ~ x1 + x2", frame, family="poisson", nlambda=nlambda)
        path.cv(nfolds, extend=False).coef()
        return len(read_log)

    assert count_passes(30, 1000) <= count_passes(5, 50) <= 40


def test_cluster_recovers_from_worker_failure(tmp_path):
    trigger_path = tmp_path / "kill"
    frame = build_crashing_frame(DATA, 4, 2, trigger_path)
    with start_local_cluster():
        for response, family in (MODELS[0], MODELS[3], MODELS[4], MODELS[6]):
            fits = [
                ridge(response + " ~ x1 + g", data, family=family, nlambda=5)
                for data in (frame, DATA)
            ]
            if family == "binomial":
                trigger_path.touch()
            assert_close(*(fit.cv(3, extend=False).tidy() for fit in fits), 1e-6)
    assert not trigger_path.exists()
