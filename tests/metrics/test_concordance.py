"""Harrell's concordance index, compared with its pairwise definition."""

import numpy as np
import pytest
from cox_reference import compute_reference_concordance, simulate_survival_response
from support import assert_close

from ridgeformula.families.cox.event_times import EventTimes
from ridgeformula.metrics.concordance import compute_concordance


@pytest.mark.parametrize("seed", range(12))
def test_concordance_matches_the_pairwise_definition(seed):
    y, weights, rng = simulate_survival_response(seed)
    etas = np.array([rng.normal(size=40), rng.integers(3, size=40), np.zeros(40)])
    expected = [compute_reference_concordance(y, weights, eta) for eta in etas]
    assert_close(compute_concordance(EventTimes.from_response(y), weights, etas), expected)
