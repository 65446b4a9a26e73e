"""Fixtures for the tests and for the docstrings' examples."""

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _isolate_files_and_figures(tmp_path, monkeypatch):
    """Run each test in a temporary directory, and close its figures afterwards."""
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")
