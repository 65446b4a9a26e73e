"""Grids, coefficients and validation curves equal tightly converged glmnet's."""

import numpy as np
import pytest
from statsmodels.api import families
from support import assert_close, load_reference, load_table

from ridgeformula import ridge

FAMILIES = {
    "mgaussian": "gaussian",
    "Gamma('log')": families.Gamma(families.links.Log()),
    "binomial('probit')": families.Binomial(families.links.Probit()),
    "negative.binomial(2)": families.NegativeBinomial(alpha=0.5),
    "statmod::tweedie(1.5, 0)": families.Tweedie(var_power=1.5),
}


@pytest.mark.parametrize("case_name", load_reference("glmnet"))
def test_path_and_curves_match_glmnet(case_name):
    case = load_reference("glmnet")[case_name]
    family = FAMILIES.get(case["family"], case["family"])
    tolerance = 1e-7 if family == "gaussian" else 1e-6
    if case["penalty_factor"] and not isinstance(family, str):
        tolerance = 2e-5  # glmnet starts this grid from glm() at its default tolerance.
    path = ridge(
        case["formula"],
        load_table(case["set"]),
        nlambda=len(case["lambdas"]),
        family=family,
        weights="w" if case["weights"] else None,
        standardize=case["standardize"],
        penalty_factor=case["penalty_factor"],
    )
    np.testing.assert_allclose(path.lambdas, case["lambdas"], rtol=tolerance)
    assert_close(path.coef(), case["coef"], tolerance)
    assert_close(path.null_deviance, case["null_deviance"], tolerance)
    assert_close(path.dev_ratio, case["dev_ratio"], tolerance)
    for measure, expected_curve in case["curves"].items():
        cv = path.cv(foldid=case["foldid"], measure=measure, extend=False)
        # glmnet adds up the errors of both classes, but only if the family is given by name.
        class_multiplier = 2 if family == "binomial" and measure in ("mse", "mae") else 1
        np.testing.assert_allclose(
            class_multiplier * cv.cvm, expected_curve["cvm"], rtol=tolerance, err_msg=measure
        )
        assert_close(class_multiplier * cv.cvsd, expected_curve["cvsd"], tolerance)
        selected_lambdas = [cv.lambda_min, cv.lambda_1se]
        np.testing.assert_allclose(
            selected_lambdas, [expected_curve["min"], expected_curve["se"]], rtol=tolerance
        )


@pytest.mark.parametrize("column_count", load_reference("grids"))
def test_grid_with_one_unpenalized_term_matches_glmnet(column_count):
    x = np.sin(np.outer(np.arange(1, 31), np.arange(1, int(column_count) + 1)) ** 2)
    data = {f"x{j}": column for j, column in enumerate(x.T)}
    data["y"] = 3 * x[:, 0] + np.cos(np.arange(1, 31))
    path = ridge("y ~ .", data, penalty_factor={"x0": 0})
    assert path.lambdas[0] == pytest.approx(load_reference("grids")[column_count], rel=1e-7)


def test_hitters_values_match_glmnet():
    path = ridge("Salary ~ .", load_table("hitters"))
    expected_lambdas = [255282.09651, 232603.53864, 211939.68135, 28.01718, 25.52821]
    np.testing.assert_allclose(path.lambdas[[0, 1, 2, -2, -1]], expected_lambdas, atol=1e-5)
    second_coefficients = path.coef(path.lambdas[1])[["(Intercept)", "AtBat", "DivisionW"]]
    np.testing.assert_allclose(second_coefficients, [527.9266, 0.002308442, -0.3339842], rtol=3e-7)
    assert path.coef(0.01)["CHits"] == pytest.approx(0.136, abs=5e-4)
    assert (path.nobs, path.n_dropped) == (263, 59)


def test_r_seed_reproduces_selected_lambdas():
    cv = ridge("Salary ~ .", load_table("hitters")).cv(r_seed=1)
    assert cv.foldid[:12].tolist() == [7, 9, 7, 5, 9, 3, 7, 5, 7, 10, 9, 5]
    assert (cv.lambda_min, cv.lambda_1se) == pytest.approx((25.52821, 1843.343), rel=3e-7)


@pytest.mark.parametrize("case_name", load_reference("folds"))
def test_r_seed_reproduces_fold_ids(case_name):
    (seed, row_count, fold_count), expected = (
        map(int, case_name.split()),
        load_reference("folds")[case_name],
    )
    x = np.arange(row_count)
    path = ridge("y ~ x", {"x": x, "y": np.sin(x)}, nlambda=2)
    first_repeat, second_repeat = path.cv(fold_count, r_seed=seed, repeats=2).foldid.T.tolist()
    assert (first_repeat[:17], first_repeat[-17:], second_repeat[:17]) == tuple(expected.values())
