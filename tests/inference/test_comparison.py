"""Paired comparisons of validations."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.api import families
from support import assert_close, load_table

from ridgeformula import RidgeError, compare, ridge

TALL = load_table("tall")
FORMULAS = {"small": "y ~ x1", "large": "y ~ x1 + x2 + x5"}


@pytest.mark.parametrize("method", ["cv", "loo"])
def test_std_error_matches_paired_t_test(method):
    models = {name: getattr(ridge(formula, TALL), method)() for name, formula in FORMULAS.items()}
    small_losses, large_losses = (
        ((TALL["y"] - cv.held_out()) ** 2).groupby(cv.foldid).mean() for cv in models.values()
    )
    actual = compare(models)
    assert actual.index.tolist() == ["large", "small"]
    assert_close(
        actual,
        [
            [large_losses.mean(), 0, 0],
            [
                small_losses.mean(),
                (small_losses - large_losses).mean(),
                stats.sem(small_losses - large_losses),
            ],
        ],
    )


def test_higher_auc_ranks_first():
    models = {
        predictor: ridge(f"event ~ {predictor}", TALL, family="binomial").cv(5, measure="auc")
        for predictor in ("w", "x5")
    }
    actual = compare(models)
    assert actual.index.tolist() == ["x5", "w"]
    assert actual.loc["w", "difference"] < 0 < actual.loc["w", "std_error"]


def test_folds_that_lack_a_class_are_paired_by_the_jackknife():
    events = TALL["event"] == "yes"
    fold_ids = TALL["fold"].mask(~events & (TALL.index < 20), 5)
    models = {
        predictor: ridge(f"event ~ {predictor}", TALL, 0.1, family="binomial").cv(
            foldid=fold_ids, measure="auc"
        )
        for predictor in ("w", "x5")
    }

    def compute_auc_difference(row_mask):
        worse_auc, better_auc = (
            roc_auc_score(events[row_mask], cv.held_out()[row_mask]) for cv in models.values()
        )
        return worse_auc - better_auc

    jackknife_differences = [compute_auc_difference(fold_ids != fold_id) for fold_id in range(1, 6)]
    expected = [compute_auc_difference(fold_ids > 0), np.sqrt(4 * np.var(jackknife_differences))]
    assert_close(compare(models).loc["w", ["difference", "std_error"]], expected)


def test_links_may_differ_but_not_deviances():
    def cross_validate(response, family):
        return ridge(f"{response} ~ x1", TALL, family=family, nlambda=10).cv(foldid="fold")

    probit = families.Binomial(families.links.Probit())
    assert (
        len(
            compare(
                {
                    "logit": cross_validate("event", "binomial"),
                    "probit": cross_validate("event", probit),
                }
            )
        )
        == 2
    )
    with pytest.raises(RidgeError, match="define the deviance differently"):
        compare(
            {
                "a": cross_validate("count", "poisson"),
                "b": cross_validate("count", families.NegativeBinomial(alpha=1)),
            }
        )


@pytest.mark.parametrize(
    ("create_other_result", "message"),
    [
        (lambda: ridge("y ~ x2", TALL[1:]).cv(), "different rows"),
        (lambda: ridge("y2 ~ x2", TALL).cv(), "responses or weights"),
        (lambda: ridge("y ~ x2", TALL, weights="w").cv(), "responses or weights"),
        (lambda: ridge("y ~ x2", TALL).cv(seed=1), "folds differ"),
        (lambda: ridge("y ~ x2", TALL).loo(), "folds differ"),
        (lambda: ridge("y ~ x2", TALL).cv(measure="mae"), "measures differ"),
        (lambda: ridge("y ~ x2", TALL), "takes a dict of results"),
    ],
)
def test_incompatible_validations_are_rejected(create_other_result, message):
    with pytest.raises(RidgeError, match=message):
        compare({"a": ridge("y ~ x1", TALL).cv(), "b": create_other_result()})
