"""A new family or measure needs only the members that docs/code.md lists."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, xlogy
from support import assert_close, load_table

from ridgeformula import RidgeError, load, ridge
from ridgeformula.families import registry
from ridgeformula.families.family import Family, Support, sum_over_outputs
from ridgeformula.metrics import measures

# The lambda grid is short.
pytestmark = pytest.mark.filterwarnings("ignore::ridgeformula.RidgeWarning")

DATA = load_table("tall")
FORMULA = "count ~ amount + good"


class Geometric(Family):
    """The geometric family with the log link, which is not canonical."""

    name = "geometric"
    link_name = "log"
    support = Support(lower_bound=0, error_hint=" (the failures before a success)")

    def apply_link(self, mu):
        return np.log(mu)

    def compute_mean(self, eta):
        return np.exp(eta)

    def compute_deviance(self, y, eta):
        saturated_loglik = xlogy(y, y) - xlogy(1 + y, 1 + y)
        return sum_over_outputs(2 * (saturated_loglik - y * eta + (1 + y) * np.logaddexp(0, eta)))

    def compute_score(self, y, eta):
        return y - (1 + y) * expit(eta)

    def compute_information(self, y, eta):
        return expit(eta)[..., None, :]

    def compute_loglik(self, y, eta, weights, dispersion):
        return float(sum_over_outputs(y * eta - (1 + y) * np.logaddexp(0, eta)) @ weights)


class SquaredLogError(measures.MeanLoss):
    name = "msle"
    title = "mean squared log error"

    def compute_losses(self, y, eta):
        return sum_over_outputs((np.log1p(y) - np.log1p(self.family.compute_mean(eta))) ** 2)


@pytest.fixture
def path(monkeypatch):
    monkeypatch.setitem(registry._FAMILIES_BY_NAME, "geometric", Geometric())
    monkeypatch.setattr(measures, "MEASURES", [*measures.MEASURES, SquaredLogError])
    return ridge(FORMULA, DATA, [1, 0.1], family="geometric")


def test_custom_family_matches_statsmodels(path):
    equivalent_family = sm.families.NegativeBinomial(alpha=1.0)
    expected = sm.GLM.from_formula(FORMULA, DATA, family=equivalent_family).fit(tol=1e-13)
    assert_close(path.at(0).params, expected.params, 1e-6)
    assert_close(path.at(0).bse, expected.bse, 1e-6)
    assert_close(
        path.loo().cvm, ridge(FORMULA, DATA, [1, 0.1], family=equivalent_family).loo().cvm, 1e-7
    )
    with pytest.raises(RidgeError, match=r"zero or more \(the failures before a success\), but"):
        ridge("I(-count) ~ amount", DATA, family="geometric")


def test_custom_measure_supports_cv_report_and_save(path, tmp_path):
    cv = path.cv(measure="msle")
    assert_close(
        cv.cvm.min(), np.mean((np.log1p(DATA["count"]) - np.log1p(cv.held_out())) ** 2), 1e-6
    )
    assert "mean squared log error" in str(cv.summary())
    assert "geometric" in cv.report(tmp_path / "report.html").read_text("utf-8")
    assert_close(load(cv.at().save(tmp_path / "fit.json")).predict(DATA), cv.predict(DATA), 1e-12)


def test_compute_score_is_abstract_in_the_base_family():
    assert "compute_score" in Family.__abstractmethods__
