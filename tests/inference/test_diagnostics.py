"""Diagnostics of the fitted rows, and variance inflation factors."""

import numpy as np
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import assert_close, load_table, simulate_data

from ridgeformula import ridge


def test_vif_matches_statsmodels_and_closed_form():
    data = simulate_data(50, 4)
    path, x = ridge("y ~ .", data, convention="textbook"), data.assign(y=1.0).to_numpy()
    assert_close(path.at(0).vif(), [variance_inflation_factor(x, j) for j in range(4)])
    correlation = np.corrcoef(x[:, :4].T)
    inverse = np.linalg.inv(correlation + 5 / 50 * np.eye(4))
    assert_close(path.at(5).vif(), np.diag(inverse @ correlation @ inverse))


def test_augment_preserves_complete_training_rows():
    data = load_table("hitters").assign(Hits=lambda frame: frame["Hits"] / 2, note="kept")
    fit = ridge("Salary ~ Hits + Walks + League", data).at(5)
    augmented = fit.augment()
    assert augmented[data.columns].equals(data.dropna()) and list(augmented)[:-3] == list(data)
    assert_close(augmented[".fitted"], fit.predict(data.dropna()))
    assert_close(augmented[".resid"], augmented["Salary"] - augmented[".fitted"])


def test_gaussian_responses_share_their_vif():
    data = simulate_data(50, 3).assign(z=np.arange(50))
    assert_close(
        ridge("cbind(y, z) ~ .", data).at(0).vif(), np.diag(np.linalg.inv(data.iloc[:, :3].corr()))
    )
