"""Fixtures that several test packages share."""

import pytest

from ridgeformula.design import matrix_builder


@pytest.fixture
def set_dummy_storage(monkeypatch):
    """Return a function that makes even small factors use "patterns" or "sparse" storage."""

    def set_storage(storage):
        if storage != "dense":
            monkeypatch.setattr(matrix_builder, "SPARSE_STORAGE_MIN_CELLS", 0)
        if storage == "sparse":
            monkeypatch.setattr(matrix_builder, "PATTERN_ENCODING_MAX_COST", 0)

    return set_storage
