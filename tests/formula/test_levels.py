"""Formatting and sorting of factor levels."""

import numpy as np
import pandas as pd
import pytest
from support import build_model_matrix, load_table

from ridgeformula import RidgeWarning

DATA = load_table("train")


def test_levels_may_contain_special_characters():
    data = DATA.assign(g=np.resize(["", "__x", "{field}", "a:b"], 70))
    with pytest.warns(RidgeWarning, match="blank level"):
        assert list(build_model_matrix("y ~ g:x", data)) == [
            "g:x",
            "g__x:x",
            "g{field}:x",
            "ga:b:x",
        ]


def test_levels_are_sorted_as_in_r():
    labels = np.resize(["b", "B", "Á", "a", "A", "10", "9", "_z"], 70)
    assert list(build_model_matrix("y ~ g - 1", DATA.assign(g=labels))) == [
        "g" + label for label in ["_z", "10", "9", "a", "A", "Á", "b", "B"]
    ]
    r_sorted_labels = ["<5", "£5", "€5", "5", "Ærø", "Łódź", "Malta", "Øst", "Paris"]
    assert list(
        build_model_matrix("y ~ g - 1", DATA.assign(g=np.resize(r_sorted_labels[::-1], 70)))
    ) == ["g" + label for label in r_sorted_labels]
    categorical = pd.Categorical(DATA["a"], ["unused", "b", "A", "B", "a"])
    assert list(build_model_matrix("y ~ g", DATA.assign(g=categorical))) == ["gA", "gB", "ga"]
    assert list(build_model_matrix("y ~ g", DATA.assign(g=pd.cut(DATA["i"], [0, 2, 4, 6])))) == [
        "g(2, 4]",
        "g(4, 6]",
    ]
    data_with_dropped_level = DATA.assign(g=DATA["b"].where(DATA["m"].notna(), "aaa"))
    assert list(build_model_matrix("y ~ g + m", data_with_dropped_level)) == [
        "gnorth",
        "gSouth",
        "m",
    ]


def test_large_integer_levels_remain_distinct():
    codes = np.resize([2**60, 2**60 + 1, 100000], 70)
    assert list(build_model_matrix("y ~ C(g)", DATA.assign(g=codes))) == [
        f"C(g){2**60}",
        f"C(g){2**60 + 1}",
    ]
