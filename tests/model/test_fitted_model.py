"""Errors from the construction of a fitted model."""

import numpy as np
import pandas as pd
import pytest

from ridgeformula import RidgeError, ridge


@pytest.mark.parametrize(
    ("column_name", "scale", "family", "magnitude"),
    [
        ("dose", 1e200, "gaussian", "large"),
        ("dose", 1e200, "poisson", "large"),
        ("dose", 1e-200, "gaussian", "small"),
        ("cost", 1e200, "gaussian", "large"),
    ],
)
def test_scale_error_names_the_column(column_name, scale, family, magnitude):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 2, (30, 3)), columns=["age", "dose", "cost"])
    data[column_name] *= scale
    with pytest.raises(RidgeError, match=f"too {magnitude} to square.*column '{column_name}'"):
        ridge("cost ~ age + dose", data, family=family)
