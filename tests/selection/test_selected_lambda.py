"""Lambdas that are chosen by a rule, or by their degrees of freedom."""

import numpy as np
import pytest
from support import simulate_data

from ridgeformula import RidgeError, ridge


@pytest.mark.parametrize(
    ("rule", "shape"),
    [(rule, (40, 12)) for rule in ("gcv", "reml", "aic", "bic")]
    + [("reml", (30, 45)), ("gcv", (60, 70))],
)
def test_rules_minimize_their_criteria(rule, shape):
    data, (row_count, column_count) = simulate_data(*shape), shape
    z = data.drop(columns="y").to_numpy()
    z, y = (z - z.mean(axis=0)) / z.std(axis=0), data["y"] - data["y"].mean()

    def compute_criterion(penalty):
        penalized_gram = z.T @ z + penalty * np.eye(column_count)
        beta, df = (
            np.linalg.solve(penalized_gram, z.T @ y),
            np.linalg.solve(penalized_gram, z.T @ z).trace(),
        )
        rss = np.sum((y - z @ beta) ** 2)
        return {
            "gcv": row_count * rss / (row_count - 1 - df) ** 2,
            "reml": (row_count - 1) * np.log(rss + penalty * beta @ beta)
            + np.linalg.slogdet(penalized_gram / penalty)[1],
            "aic": row_count * np.log(rss) + 2 * df,
            "bic": row_count * np.log(rss) + np.log(row_count) * df,
        }[rule]

    penalty = ridge("y ~ .", data, 1, convention="textbook").at(rule).lambda_
    assert 1e-3 < penalty < 1e5
    assert all(
        compute_criterion(penalty) <= compute_criterion(other_penalty)
        for other_penalty in [*np.geomspace(1e-3, 1e5, 60), penalty * 1.001, penalty / 1.001]
    )


@pytest.mark.parametrize("rule", ["hkb", "lw", "aic", "bic"])
def test_rules_undefined_for_wide_data_raise(rule):
    with pytest.raises(RidgeError, match=rf'"{rule}" is (undefined|built on least squares)'):
        ridge("y ~ .", simulate_data(10, 20)).coef(rule)


@pytest.mark.parametrize("shape", [(40, 6), (7, 30)])
def test_at_df_attains_requested_df_or_raises(shape):
    path = ridge("y ~ .", simulate_data(*shape), penalty_factor={"x0": 0})
    for df in (1.001, 3, 5.999, 6):
        assert path.at(df=df).df == pytest.approx(df, abs=1e-8)
    for df in (0.5, 1, 6.5, np.nan):
        with pytest.raises(RidgeError, match="above 1 and at most 6"):
            path.at(df=df)
