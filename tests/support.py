"""Reference values from R, and naive reference implementations."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd

from ridgeformula import datasets, ridge

PROJECT_ROOT = Path(__file__).parents[1]
REFERENCE_DIRECTORY = PROJECT_ROOT / "tests" / "reference"


@functools.cache
def load_reference(name):
    return json.loads((REFERENCE_DIRECTORY / f"{name}.json").read_text("utf-8"))


def load_table(name):
    if name == "hitters":
        return datasets.load("Hitters")
    data = pd.read_csv(REFERENCE_DIRECTORY / f"{name}.csv")
    if "o" in data:
        data["o"] = pd.Categorical(data["o"], ["low", "mid", "high"], ordered=True)
    return data


def build_model_matrix(formula, data=None, **options):
    """Return the model matrix of ``formula``, by default on the table "train"."""
    return ridge(
        formula, load_table("train") if data is None else data, 1.0, **options
    ).model_matrix()


def assert_close(actual, expected, tolerance=1e-9):
    """Assert equality within ``tolerance`` times the largest expected magnitude in each column."""
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    assert actual.shape == expected.shape
    scale = np.nanmax(abs(np.atleast_1d(np.nan_to_num(expected))), axis=0, initial=1e-300)
    np.testing.assert_allclose(actual / scale, expected / scale, rtol=0, atol=tolerance)


def simulate_data(row_count, column_count, seed=0):
    """Simulate correlated columns x0, x1, ... of different scales, and a response y."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1))
    signal = x @ rng.normal(size=column_count)
    data = pd.DataFrame(
        x * rng.uniform(0.5, 5, column_count) + rng.normal(size=column_count)
    ).add_prefix("x")
    return data.assign(y=2 + 2 * signal / signal.std() + rng.normal(size=row_count))


def solve_reference(x, y, penalty, weights=None, penalty_factors=1.0, scale=None):
    """Return the ridge intercept and slopes, by least squares on the augmented design."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    row_weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
    center, y_mean = np.average(x, axis=0, weights=row_weights), np.average(y, weights=row_weights)
    column_sd = np.sqrt(np.average((x - center) ** 2, axis=0, weights=row_weights))
    penalty_scale = np.sqrt(penalty * np.asarray(penalty_factors)) * (
        column_sd if scale is None else scale
    )
    column_sd[column_sd == 0] = np.inf
    augmented_design = (
        np.vstack([(x - center) * np.sqrt(row_weights)[:, None], np.diag(penalty_scale)])
        / column_sd
    )
    augmented_response = np.concatenate(
        [(y - y_mean) * np.sqrt(row_weights), np.zeros(len(column_sd))]
    )
    slopes = np.linalg.lstsq(augmented_design, augmented_response, rcond=1e-13)[0] / column_sd
    return np.concatenate([[y_mean - center @ slopes], slopes])


def cross_validate_naively(formula, data, lambdas, split_indices, **options):
    """Return cvm and cvsd from a separate call of ``ridge`` for each split."""
    losses, test_sizes = [], []
    for train_indices, test_indices in split_indices:
        losses.append(
            ridge(formula, data.iloc[train_indices], lambdas, **options).score(
                data.iloc[test_indices]
            )
        )
        test_sizes.append(len(data.iloc[test_indices].dropna()))
    cvm = np.average(losses, axis=0, weights=test_sizes)
    return cvm, np.sqrt(
        np.average((losses - cvm) ** 2, axis=0, weights=test_sizes) / (len(test_sizes) - 1)
    )


def get_split_indices(fold_ids):
    return [
        (np.flatnonzero(fold_ids != fold_id), np.flatnonzero(fold_ids == fold_id))
        for fold_id in np.unique(fold_ids)
    ]
