"""Warnings about comparisons that select no row, or miss rows because of whitespace."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import build_model_matrix

from ridgeformula import RidgeWarning, ridge

DATA = pd.DataFrame(
    {"x": range(40), "smoker": np.repeat(["No", "Yes"], 20), "y": np.sin(range(40))}
)


@pytest.mark.parametrize("use_dask", [False, True])
@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('I(smoker == "yes")', 'smoker == "yes" is TRUE in no row'),
        ('I(smoker != "yes")', 'smoker != "yes" is FALSE in no row'),
        ('I(smoker %in% c("Y", "y"))', 'smoker %in% c("Y", "y") is TRUE in no row'),
        ('ifelse(smoker == "yes" | x > 5, 1, 0)', 'smoker == "yes" is TRUE in no row'),
        ("I(x > 100)", "x > 100 is TRUE in no row"),
    ],
)
def test_constant_comparison_warns_once(term, message, use_dask):
    data = dd.from_pandas(DATA, npartitions=2) if use_dask else DATA
    with pytest.warns(RidgeWarning, match=re.escape(message)) as warning_records:
        ridge(f"y ~ x + {term}", data, 1)
    assert len(warning_records) == 1


def test_partition_or_new_rows_without_match_do_not_warn():
    path = ridge('y ~ I(smoker == "Yes")', dd.from_pandas(DATA, npartitions=4), 0)
    np.testing.assert_allclose(path.at(0).predict(DATA[:2]), DATA["y"][:20].mean())


def test_warning_names_level_unmatched_because_of_whitespace():
    data = DATA.assign(smoker=[*DATA["smoker"][:-1], "Yes "])
    with pytest.warns(RidgeWarning, match="the data's 'Yes ' does not match"):
        assert build_model_matrix('y ~ I(smoker == "Yes")', data).sum().item() == 19
    assert build_model_matrix('y ~ I(smoker %in% c("Yes", "Yes "))', data).sum().item() == 20
