"""The design's terms and columns, under each coding."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    build_model_matrix,
    cross_validate_naively,
    get_split_indices,
    load_table,
    solve_reference,
)

from ridgeformula import load, ridge
from ridgeformula.data.frames import FrameAdapter
from ridgeformula.design.plan import DesignOptions
from ridgeformula.design.schema_fitting import fit_schema_in_memory
from ridgeformula.families.registry import resolve_family

DATA = load_table("train")


def test_full_coding_does_not_depend_on_the_baseline():
    fit = ridge("y ~ a * x + o + l", DATA, 1, coding="full")
    assert list(fit.model_matrix())[:8] == ["aa", "aA", "ab", "aB", "x", "olow", "omid", "ohigh"]
    releveled_data = DATA.assign(a=pd.Categorical(DATA["a"], [*"BbAa"]))
    assert_close(fit.predict(), ridge(fit.formula, releveled_data, 1, coding="full").predict())


@pytest.mark.parametrize("partition_count", [0, 4])
@pytest.mark.parametrize("weights", [None, "z"])
def test_pooled_coding_standardizes_each_term_jointly(partition_count, weights, tmp_path):
    data = dd.from_pandas(DATA, npartitions=partition_count) if partition_count else DATA
    options = {"coding": "pooled", "weights": weights, "convention": "textbook"}
    fit = ridge("y ~ a + poly(x, 2, raw = TRUE) + o + b:i", data, 7, **options).at()
    a_dummies = pd.get_dummies(DATA["a"])[[*"aAbB"]]
    interaction_columns = pd.get_dummies(DATA["b"])[["é", "north", "South"]].mul(DATA["i"], axis=0)
    term_matrices = [
        a_dummies,
        DATA[["x"]],
        DATA[["x"]] ** 2,
        pd.get_dummies(DATA["o"]),
        interaction_columns,
    ]
    row_weights = DATA[weights] if weights else None
    variances = [
        np.atleast_2d(np.cov(term.astype(float).T, aweights=row_weights, ddof=0)).trace()
        for term in term_matrices
    ]
    x = np.hstack(term_matrices).astype(float)
    scale = np.repeat(np.sqrt(variances), [term_matrix.shape[1] for term_matrix in term_matrices])
    expected = solve_reference(x, DATA["y"], 7, row_weights, scale=scale)
    assert_close(fit.params, expected)
    fit.save(tmp_path / "fit.json")
    assert_close(load(tmp_path / "fit.json").predict(DATA), expected[0] + x @ expected[1:])


@pytest.mark.parametrize(
    ("left_side", "family"), [("y", "gaussian"), ("y > 5", "binomial"), ("i", "poisson")]
)
def test_pooled_coding_of_two_levels_matches_treatment_predictions(left_side, family):
    treatment_path, pooled_path = (
        ridge(f"{left_side} ~ l + x", DATA, 0.1, family=family, coding=coding)
        for coding in ("treatment", "pooled")
    )
    assert_close(pooled_path.predict(), treatment_path.predict(), 1e-7)
    assert_close(pooled_path.cv().cvm, treatment_path.cv().cvm, 1e-6)


def test_pooled_scale_is_computed_per_fold():
    foldid, formula, lambdas = np.arange(70) % 3, "y ~ a + b + x", [2]
    actual = ridge(formula, DATA, lambdas, coding="pooled").cv(foldid=foldid).cvm
    assert_close(
        actual,
        cross_validate_naively(
            formula, DATA.drop(columns="m"), lambdas, get_split_indices(foldid), coding="pooled"
        )[0],
    )


@pytest.mark.parametrize("coding", ["full", "pooled"])
def test_formula_contrast_overrides_coding(coding):
    assert list(build_model_matrix("y ~ l + C(b, sum)", coding=coding)) == [
        "lFALSE",
        "lTRUE",
        "C(b, sum)1",
        "C(b, sum)2",
    ]


def build_layout(formula, data=DATA, coding="treatment"):
    options = DesignOptions(formula, resolve_family("gaussian"), None, coding, "drop", {})
    return fit_schema_in_memory(options, FrameAdapter(data))[0].layout


def test_terms_report_column_counts_sources_and_reference_levels():
    layout = build_layout("y ~ x + C(a, contr.SAS) + o + b + b:I(z * pi) + `odd name`")
    actual = [
        (
            term.label,
            term.column_count,
            term.source_columns,
            [*map(layout.get_reference_level, term.components)],
        )
        for term in layout.terms
    ]
    assert actual == [
        ("x", 1, ("x",), []),
        ("C(a, contr.SAS)", 3, ("a",), ["B"]),
        ("o", 2, ("o",), [None]),
        ("b", 2, ("b",), ["é"]),
        ("`odd name`", 1, ("odd name",), []),
        ("b:I(z * pi)", 3, ("b", "z"), [None, None]),
    ]


def test_rare_levels_are_detected_unless_coding_is_pooled():
    data = DATA.assign(g=["common"] * 66 + [*"wxyz"], even=np.resize([*"abcdefghij"], 70))
    assert build_layout("y ~ g + even + x", data).find_rare_level_factors() == ["g"]
    assert build_layout("y ~ g + even + x", data, "pooled").find_rare_level_factors() == []


def test_patsy_names_match_statsmodels():
    import statsmodels.formula.api as smf

    data = DATA.assign(g=DATA["b"].str.lower().str.replace("é", "east"))
    for term in ("C(g, Sum)", "C(g, Helmert)", 'C(g, Treatment("north"))', "l"):
        expected = smf.ols(f"y ~ {term}", data).exog_names[1:]
        assert build_layout(f"y ~ {term}", data).build_patsy_names() == expected
