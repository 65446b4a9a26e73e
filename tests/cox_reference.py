"""Reference implementations of Cox's likelihood and Harrell's concordance, and simulated data."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ridgeformula import ridge


def simulate_survival_response(seed, row_count=40):
    """Return a heavily tied (status, stop, start, stratum), weights with zeros, and the RNG."""
    rng = np.random.default_rng(seed)
    stop = rng.integers(1, rng.choice([3, 10, 1000]), row_count).astype(float)
    start = np.floor(stop * rng.random(row_count) * (rng.random(row_count) < rng.choice([0, 0.7])))
    y = np.array(
        [rng.random(row_count) < 0.6, stop, start, rng.integers(rng.choice([1, 4]), size=row_count)]
    )
    return y, rng.choice([0, 0.5, 1, 1, 3], row_count), rng


def compute_reference_loglik(y, weights, eta, ties="efron"):
    status, stop, start, stratum = y
    is_event = (status > 0) & (weights > 0)
    loglik = weights[is_event] @ eta[is_event]
    for time, stratum_id in set(zip(stop[is_event], stratum[is_event], strict=True)):
        at_risk_mask = (start < time) & (time <= stop) & (stratum == stratum_id) & (weights > 0)
        event_mask = at_risk_mask & is_event & (stop == time)
        for j in range(event_mask.sum()):
            risk_weights = weights * (1 - event_mask * j / event_mask.sum() * (ties == "efron"))
            loglik -= weights[event_mask].mean() * logsumexp(
                eta[at_risk_mask], b=risk_weights[at_risk_mask]
            )
    return loglik


def compute_reference_concordance(y, weights, eta):
    status, stop, start, stratum = y
    time = stop[:, None]
    survives_mask = (stop > time) | ((stop == time) & (status == 0))
    pair_weights = np.outer(weights * status, weights) * survives_mask * (start < time)
    pair_weights *= stratum[:, None] == stratum
    return np.sum(pair_weights * (1 + np.sign(eta[:, None] - eta)) / 2) / pair_weights.sum()


def compute_numerical_gradient(function, point, step_size=1e-5):
    perturbations = step_size * np.eye(len(point))
    return np.array(
        [
            function(point + perturbation) - function(point - perturbation)
            for perturbation in perturbations
        ]
    ) / (2 * step_size)


def simulate_survival_data(row_count, column_count, seed=0, signal_strength=1.0):
    """Return a frame with columns x0, x1, ..., time and status."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1))
    signal = x @ rng.normal(size=column_count)
    event_time, censoring_time = (
        rng.exponential(np.exp(-signal_strength * signal / signal.std())),
        rng.exponential(2, row_count),
    )
    data = pd.DataFrame(
        x * rng.uniform(0.5, 5, column_count) + rng.normal(size=column_count)
    ).add_prefix("x")
    return data.assign(
        time=np.ceil(50 * np.minimum(event_time, censoring_time)),
        status=(event_time < censoring_time) * 1,
    )


def extract_survival_response(data):
    zeros = np.zeros(len(data))
    return np.array([data["status"], data["time"], zeros, data.get("site", zeros)], dtype=float)


def compute_added_deviance(formula, data, lambda_, train_indices, test_indices):
    """Return the deviance added per test row, under a fit to the training rows."""
    eta = (
        ridge(formula, data.iloc[train_indices], lambda_)
        .at(lambda_)
        .predict(data, type="link")
        .to_numpy()
    )
    y = extract_survival_response(data)

    def compute_deviance(row_indices):
        unit_weights = np.ones(len(row_indices))
        saturated_loglik = compute_reference_loglik(
            y[:, row_indices], unit_weights, -100 * (2 * y[1] + 1 - y[0])[row_indices]
        )
        return 2 * (
            saturated_loglik
            - compute_reference_loglik(y[:, row_indices], unit_weights, eta[row_indices])
        )

    return (
        compute_deviance(np.append(train_indices, test_indices)) - compute_deviance(train_indices)
    ) / len(test_indices)
