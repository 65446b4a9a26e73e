"""The partial likelihood and its influence measures, compared with their definitions."""

import numpy as np
import pytest
from cox_reference import (
    compute_numerical_gradient,
    compute_reference_loglik,
    simulate_survival_response,
)
from support import assert_close

from ridgeformula.arrays import DesignMatrix
from ridgeformula.families.cox.event_times import EventTimes
from ridgeformula.families.cox.influence import CoxInfluence
from ridgeformula.families.cox.partial_likelihood import TIE_METHODS, PartialLikelihood
from ridgeformula.families.cox.risk_sums import RunningSums, SegmentTreeSums


@pytest.mark.parametrize("eta_scale", [1, 30, 3000])
@pytest.mark.parametrize("ties", TIE_METHODS)
@pytest.mark.parametrize("seed", range(8))
def test_loglik_score_and_information_match_the_reference(seed, ties, eta_scale):
    y, weights, rng = simulate_survival_response(seed, 25)
    x, eta = rng.normal(size=(25, 2)), eta_scale * rng.normal(size=25)
    eta[1::2] = eta[:-1:2] + rng.normal(size=12)  # Pairs of rows have comparable risks.
    likelihood = PartialLikelihood.from_event_times(EventTimes.from_response(y), weights, ties)

    def evaluate_risk_sets(beta):
        return likelihood.evaluate_risk_sets((eta + x @ beta)[:, None])[0]

    risk_sets, zero_beta = evaluate_risk_sets(np.zeros(2)), np.zeros(2)
    assert eta_scale == 30 or isinstance(
        risk_sets.risk_sums, RunningSums if eta_scale == 1 else SegmentTreeSums
    )
    assert_close(risk_sets.loglik[0], compute_reference_loglik(y, weights, eta, ties), 1e-10)
    expected = compute_numerical_gradient(
        lambda beta: compute_reference_loglik(y, weights, eta + x @ beta, ties), zero_beta
    )
    assert_close(risk_sets.compute_scores()[:, 0] @ x, expected, 1e-5)
    expected = -compute_numerical_gradient(
        lambda beta: evaluate_risk_sets(beta).compute_scores()[:, 0] @ x, zero_beta
    )
    np.testing.assert_allclose(
        risk_sets.compute_information(DesignMatrix.from_dense(x)), expected, atol=1e-4
    )


@pytest.mark.parametrize("seed", range(6))
def test_batch_with_mixed_eta_scales_matches_the_reference(seed):
    y, weights, rng = simulate_survival_response(seed)
    etas = rng.normal(size=(40, 4)) * [1, 1000, 0, 50]
    actual = PartialLikelihood.from_event_times(
        EventTimes.from_response(y), weights, "efron"
    ).compute_loglik(etas)
    np.testing.assert_allclose(
        actual, [compute_reference_loglik(y, weights, eta) for eta in etas.T], 1e-10
    )


@pytest.mark.parametrize("seed", range(6))
def test_repeat_counts_equal_repeated_rows(seed):
    y, weights, rng = simulate_survival_response(seed)
    repeat_counts, eta = rng.integers(3, size=40), rng.normal(size=40)
    row_indices = np.repeat(np.arange(40), repeat_counts)
    actual = PartialLikelihood.from_event_times(
        EventTimes.from_response(y), weights, "efron", repeat_counts
    ).compute_loglik(eta[:, None])
    assert_close(
        actual[0],
        compute_reference_loglik(y[:, row_indices], weights[row_indices], eta[row_indices]),
    )


@pytest.mark.parametrize("ties", TIE_METHODS)
def test_deviance_is_zero_under_perfect_ordering(ties):
    y, weights, _ = simulate_survival_response(1)
    eta = -1000 * (2 * y[1] + 1 - y[0])
    actual = PartialLikelihood.from_event_times(
        EventTimes.from_response(y), weights, ties
    ).compute_deviance(eta[:, None])
    assert abs(actual[0]) < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_skewness_bias_equals_negative_gradient_of_half_log_determinant(seed):
    y, weights, rng = simulate_survival_response(seed)
    x, eta = rng.exponential(size=(40, 3)), rng.normal(size=(40, 1))
    likelihood = PartialLikelihood.from_event_times(EventTimes.from_response(y), weights, "efron")

    def compute_information(whitened_x, beta):
        return likelihood.evaluate_risk_sets(eta + whitened_x @ beta[:, None])[
            0
        ].compute_information(DesignMatrix.from_dense(whitened_x))

    whitened_x = x @ np.linalg.inv(np.linalg.cholesky(compute_information(x, np.zeros(3)))).T
    expected = -compute_numerical_gradient(
        lambda beta: np.linalg.slogdet(compute_information(whitened_x, beta))[1] / 2, np.zeros(3)
    )
    assert_close(
        CoxInfluence(likelihood.evaluate_risk_sets(eta)[0], whitened_x).compute_skewness_bias(),
        expected,
        1e-6,
    )


@pytest.mark.parametrize("seed", range(4))
def test_risk_set_bias_matches_finite_differences(seed):
    y, weights, rng = simulate_survival_response(seed)
    whitened_x, dfbeta, eta = (
        rng.exponential(size=(40, 3)),
        rng.normal(size=(40, 3)),
        rng.normal(size=(40, 1)),
    )

    def evaluate_risk_sets(log_weight_factors):
        return PartialLikelihood.from_event_times(
            EventTimes.from_response(y), weights * np.exp(log_weight_factors), "breslow"
        ).evaluate_risk_sets(eta)[0]

    information_gradients = compute_numerical_gradient(
        lambda log_weight_factors: evaluate_risk_sets(log_weight_factors).compute_information(
            DesignMatrix.from_dense(whitened_x)
        ),
        np.zeros(40),
    )
    expected = -np.einsum("iab,ib->a", information_gradients, dfbeta)
    assert_close(
        CoxInfluence(evaluate_risk_sets(0), whitened_x).compute_risk_set_bias(dfbeta),
        expected,
        1e-6,
    )


@pytest.mark.parametrize("seed", range(4))
def test_leverages_equal_row_contributions_to_the_information(seed):
    rng = np.random.default_rng(seed)
    stop_times, weights, eta = rng.permutation(30) + 1.0, rng.uniform(1, 3, 30), rng.normal(size=30)
    whitened_x, event_mask = rng.normal(size=(30, 3)), rng.random(30) < 0.7
    expected = np.zeros(30)
    for row_index in np.flatnonzero(event_mask):
        risk_fractions = weights * np.exp(eta) * (stop_times >= stop_times[row_index])
        risk_fractions /= risk_fractions.sum()
        expected += (
            weights[row_index]
            * risk_fractions
            * np.square(whitened_x - risk_fractions @ whitened_x).sum(axis=1)
        )

    y = np.array([event_mask, stop_times, np.zeros(30), np.zeros(30)])
    risk_sets = PartialLikelihood.from_event_times(
        EventTimes.from_response(y), weights, "efron"
    ).evaluate_risk_sets(eta[:, None])[0]
    assert_close(CoxInfluence(risk_sets, whitened_x).compute_leverages(), expected)
