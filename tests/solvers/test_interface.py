"""The errors of the solver interface."""

import pickle

import numpy as np
import pytest

from ridgeformula.solvers.interface import SeparationError


@pytest.mark.parametrize("at_every_lambda", [False, True])
def test_separation_error_survives_pickling(at_every_lambda):
    error = SeparationError(np.array([1, 3]), at_every_lambda=at_every_lambda)
    restored_error = pickle.loads(pickle.dumps(error))
    assert restored_error.column_indices.tolist() == [1, 3]
    assert restored_error.at_every_lambda is at_every_lambda
    assert (restored_error.cause, restored_error.advice) == (error.cause, error.advice)
    assert str(restored_error) == str(error)
