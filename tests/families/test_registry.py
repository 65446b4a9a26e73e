"""Family lookup by name."""

import pytest
import statsmodels.api as sm
from support import assert_close, load_table

from ridgeformula import RidgeError, load, ridge

SM_FAMILIES = sm.families
TALL_DATA = load_table("tall").assign(proportion=lambda frame: frame["good"] / 6)


@pytest.mark.parametrize(
    ("family_name", "response", "sm_family"),
    [
        ("gamma", "amount", SM_FAMILIES.Gamma(SM_FAMILIES.links.Log())),
        ("quasipoisson", "count", SM_FAMILIES.Poisson()),
        ("quasibinomial", "proportion", SM_FAMILIES.Binomial()),
    ],
)
def test_family_with_dispersion_matches_statsmodels(family_name, response, sm_family):
    x = sm.add_constant(TALL_DATA[["x1", "x2"]])
    reference_fit = sm.GLM(TALL_DATA[response], x, sm_family).fit(scale="X2", use_t=True, tol=1e-14)
    fit = ridge(f"{response} ~ x1 + x2", TALL_DATA, 0, family=family_name).at()
    for actual_fit in (fit, load(fit.save("fit.json"))):
        assert_close(actual_fit.params, reference_fit.params, 1e-7)
        assert_close(actual_fit.bse, reference_fit.bse, 1e-6)
        assert_close(actual_fit.predict(TALL_DATA), reference_fit.fittedvalues, 1e-7)


@pytest.mark.parametrize(
    ("family_name", "message_pattern"),
    [
        ("negative.binomial", r"families\.NegativeBinomial\(alpha"),
        ("tweedie", r"families\.Tweedie\(var_power"),
        ("inverse.gaussian", r"families\.InverseGaussian"),
        ("Gamma", r"'gamma'.*InversePower"),
    ],
)
def test_unknown_name_error_suggests_the_statsmodels_family(family_name, message_pattern):
    with pytest.raises(RidgeError, match=message_pattern):
        ridge("count ~ x1", TALL_DATA, family=family_name)
