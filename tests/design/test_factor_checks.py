"""Validation of factors that cannot be coded, or that are probably not meant as factors."""

import numpy as np
import pandas as pd
import pytest
from support import build_model_matrix, load_table

from ridgeformula import RidgeError, RidgeWarning

DATA = load_table("train")


def test_single_level_factor_is_dropped_with_warning():
    with pytest.warns(RidgeWarning, match="g has the one level 'k'"):
        assert list(build_model_matrix("y ~ g * x + g:z", DATA.assign(g="k"))) == ["x", "z"]


@pytest.mark.parametrize("invalid_number", ["1,5", "1 200", "$12", "?"])
def test_mostly_numeric_text_column_raises(invalid_number):
    data = DATA.assign(t=[invalid_number, *np.resize(np.arange(30).astype(str), 69)])
    with pytest.raises(RidgeError, match="Column t is text, but mostly numbers") as exception_info:
        build_model_matrix("y ~ x + t", data)
    assert repr(invalid_number) in str(exception_info.value)
    assert build_model_matrix("y ~ factor(t)", data).shape[1] == 30
    assert build_model_matrix("y ~ t", DATA.assign(t=DATA["i"].astype(str))).shape[1] == 5


def test_each_suggested_remedy_for_numeric_text_works():
    data = DATA[["y", "x"]].assign(t=["?", *np.arange(69).astype(str)])
    with pytest.raises(RidgeError, match=r"as\.numeric\(t\).* factor\(t\).* '\. - t'"):
        build_model_matrix("y ~ .", data)
    with pytest.warns(RidgeWarning, match="made 1 present value"):
        assert build_model_matrix("y ~ x + as.numeric(t)", data)["as.numeric(t)"].tolist() == [
            *range(69)
        ]
    assert list(build_model_matrix("y ~ . - t", data)) == ["x"]


def test_identifier_column_warns():
    with pytest.warns(RidgeWarning, match="looks like an identifier"):
        build_model_matrix("y ~ .", DATA.assign(person_id=[f"person {i}" for i in range(70)]))


def test_undecoded_text_raises_only_if_used_in_result_labels():
    undecoded_text = b"caf\xe9".decode(errors="surrogateescape")
    column = pd.Series(["a", undecoded_text] * 35, dtype=object)
    data = {"y": DATA["y"], "x": DATA["x"], "t": column, undecoded_text: DATA["z"]}
    assert list(build_model_matrix("y ~ x", data)) == ["x"]
    for formula, family in [
        ("y ~ t", "gaussian"),
        ("y ~ . - t", "gaussian"),
        ("t ~ x", "binomial"),
    ]:
        with pytest.raises(RidgeError, match="were not decoded"):
            build_model_matrix(formula, data, family=family)
