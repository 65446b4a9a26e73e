"""Checksums of rows, against NumPy's Fourier transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ridgeformula.arrays import DesignMatrix, ModelData
from ridgeformula.data.checksums import FREQUENCY, PERIOD, Checksums


@pytest.mark.parametrize("boundary", [0, 1, 1000, PERIOD, PERIOD + 7])
def test_checksums_do_not_depend_on_partition_boundary(boundary):
    columns = np.random.default_rng(0).uniform(size=(2 * PERIOD, 4))
    design = DesignMatrix(
        columns[:, 2:3], sparse.csr_array(columns[:, 3:]), np.array([True, False])
    )
    model_data = ModelData(design, columns[:, :1].T, columns[:, 1], None)
    first_partition, second_partition = (
        model_data.take_rows(slice(boundary)),
        model_data.take_rows(slice(boundary, None)),
    )
    actual = Checksums.from_model_data(first_partition) + Checksums.from_model_data(
        second_partition
    )
    assert_allclose(actual.sums_of_squares, (columns**2).sum(axis=0))
    assert_allclose(actual.fourier_sums, np.fft.fft(columns, axis=0)[2 * FREQUENCY].conj())
    assert actual.has_same_order(Checksums.from_model_data(model_data))
