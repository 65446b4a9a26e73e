"""The errors for columns whose sums of squares are outside the range of float64."""

import pickle

import numpy as np
import pytest
from least_squares_support import create_problem_spec, simulate_model_data

from ridgeformula.data.in_memory import InMemoryData
from ridgeformula.solvers.least_squares.gram_solver import GramSolver
from ridgeformula.solvers.standardization import ColumnMoments, ColumnScaleError, Standardization

COLUMN_NAMES = ["a", "b", "c", "y"]


@pytest.mark.parametrize("from_rows", [Standardization.from_rows, GramSolver.from_rows])
@pytest.mark.parametrize(
    ("scales", "expected_message"),
    [
        ([1, 1e200, 1, 1], "column 'b' overflows float64. Rescale 'b' or `weights`."),
        ([1, 1, 1, 1e200], "column 'y' overflows float64. Rescale 'y' or `weights`."),
        ([1e-200, 1, 1e-200, 1], "columns 'a', 'c' underflows float64. Rescale 'a', 'c'."),
    ],
)
def test_scale_error_names_columns(from_rows, scales, expected_message):
    model_data = simulate_model_data(20, 3)
    model_data.x.dense[:] *= scales[:3]
    model_data.y[:] *= scales[3]
    with np.errstate(all="ignore"), pytest.raises(ColumnScaleError) as raised:
        from_rows(InMemoryData(model_data), create_problem_spec(model_data))
    for error in raised.value, pickle.loads(pickle.dumps(raised.value)):
        assert error.describe(COLUMN_NAMES).endswith(f"sum of squares of {expected_message}")
        assert "sum of squares of a column" in str(error)


def test_overflow_of_total_reports_largest_columns():
    moments = ColumnMoments(20, 20.0, np.zeros(4), np.array([1e308, 1, 1e308, 1]))
    with np.errstate(over="ignore"), pytest.raises(ColumnScaleError) as raised:
        Standardization.from_moments(moments, create_problem_spec(simulate_model_data(20, 3)))
    assert raised.value.column_indices.tolist() == [0, 2]
