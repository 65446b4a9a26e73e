"""Cross-validation measures, compared with scikit-learn and with their definitions."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.genmod.families import Binomial, links
from support import load_table

from ridgeformula import RidgeError, ridge

TALL_DATA = load_table("tall").assign(yes=lambda frame: (frame["event"] == "yes").astype(int))
BINOMIAL_FAMILIES = ["binomial", Binomial(links.Probit()), Binomial(links.Cauchy())]


def test_auc_matches_scikit_learn():
    fit = ridge("yes ~ g + factor(fold)", TALL_DATA, family="binomial", weights="w")
    expected = roc_auc_score(TALL_DATA["yes"], fit.predict(s=0.1), sample_weight=TALL_DATA["w"])
    assert fit.score(TALL_DATA, 0.1, measure="auc") == pytest.approx(expected)
    with pytest.raises(RidgeError, match="loo"):
        fit.loo(measure="auc")


@pytest.mark.parametrize("family", BINOMIAL_FAMILIES)
def test_measure_definitions_are_independent_of_the_link(family):
    fit = ridge("yes ~ x1 + x2", TALL_DATA, 0.01, family=family).at()
    new_data = TALL_DATA.assign(x1=[1e6, *TALL_DATA["x1"][1:]], yes=[0, *TALL_DATA["yes"][1:]])
    y, probabilities = new_data["yes"], fit.predict(new_data)
    assert fit.score(new_data, measure="mse") == pytest.approx(brier_score_loss(y, probabilities))
    assert fit.score(new_data, measure="mae") == pytest.approx((y - probabilities).abs().mean())
    clipped_loglik = stats.bernoulli.logpmf(y, probabilities.clip(1e-5, 1 - 1e-5))
    assert fit.score(new_data) == pytest.approx(-2 * clipped_loglik.mean())


@pytest.mark.parametrize("family", BINOMIAL_FAMILIES)
def test_single_event_loss_is_independent_of_the_link(family):
    data = TALL_DATA.assign(yes=np.arange(150) == 0)
    cv = ridge("yes ~ x1", data, family=family).cv(extend=False)
    assert cv.cvm[0] == pytest.approx(-2 * (np.log(1e-5) + 135 * np.log(134 / 135)) / 150, rel=1e-3)
