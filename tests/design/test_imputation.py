"""A fit with missing="impute" equals a fit to an independently imputed design."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_close, build_model_matrix, load_table, solve_reference

from ridgeformula import RidgeError, RidgeWarning, load, ridge

DATA = load_table("train")
FORMULA = "y ~ x * b + ns(z, knots = 2) + is.na(x) + m + l + a"


def make_data_with_missing_values(seed):
    rng = np.random.default_rng(seed)
    data = DATA.assign(w=rng.uniform(0.5, 3, 70), l=DATA["l"].astype("boolean"))
    for name in ("y", "x", "z", "b", "l"):
        data[name] = data[name].mask(data.index.isin(rng.choice(70, 9, replace=False)))
    return data


def build_expected_design(train_data, data):
    """Return the imputed design matrix for ``data``, with statistics from ``train_data``."""
    used_mask = train_data["y"].notna()

    def impute_mean(column, train_column):
        observed_mask = used_mask & train_column.notna()
        return column.fillna(
            np.average(train_column[observed_mask], weights=train_data["w"][observed_mask])
        )

    def build_dummies(name, levels):
        weight_fractions = (
            train_data[used_mask].groupby(name)["w"].sum() / train_data["w"][used_mask].sum()
        )
        if train_data.loc[used_mask, name].notna().all():
            return [
                (data[name] == level).astype(float).mask(data[name].isna(), weight_fractions[level])
                for level in levels
            ]
        return [*((data[name] == level).fillna(False) for level in levels), data[name].isna()]

    spline_path = ridge("i ~ ns(z, knots = 2)", train_data, 1)
    basis, train_basis = spline_path.model_matrix(data), spline_path.model_matrix(train_data)
    x, b_dummies = impute_mean(data["x"], train_data["x"]), build_dummies("b", ["north", "South"])
    design_columns = [
        x,
        *b_dummies,
        *(impute_mean(basis[name], train_basis[name]) for name in basis),
        data["x"].isna(),
    ]
    design_columns += [
        impute_mean(data["m"], train_data["m"]),
        *build_dummies("l", [True]),
        *build_dummies("a", [*"AbB"]),
    ]
    return np.array([*design_columns, *(x * dummy for dummy in b_dummies)], dtype=float).T


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("partition_count", [0, 1, 9])
def test_imputation_matches_reference_design(seed, partition_count, tmp_path):
    train_data, new_data = (
        make_data_with_missing_values(seed),
        make_data_with_missing_values(seed + 10).assign(a=DATA["a"].where(DATA["i"] > 1)),
    )
    data = (
        dd.from_pandas(train_data, npartitions=partition_count) if partition_count else train_data
    )
    fit = ridge(FORMULA, data, 5, weights="w", missing="impute", convention="textbook").at()
    used_mask = train_data["y"].notna()
    expected = solve_reference(
        build_expected_design(train_data, train_data)[used_mask],
        train_data["y"][used_mask],
        5,
        train_data["w"][used_mask],
    )
    assert (fit.nobs, list(fit.params.index[2:5])) == (61, ["bnorth", "bSouth", "bNA"])
    assert_close(fit.params, expected)
    fit.save(tmp_path / "fit.json")
    for model in (fit, load(tmp_path / "fit.json")):
        assert_close(
            model.predict(new_data),
            expected[0] + build_expected_design(train_data, new_data) @ expected[1:],
        )
        assert_close(model.predict(new_data.iloc[3]), model.predict(new_data)[3:4])


def test_folds_share_imputation_means_and_input_columns_stay_missing():
    train_data = make_data_with_missing_values(0)
    path = ridge(FORMULA, train_data, 0.1, weights="w", missing="impute")
    imputed_data = (
        pd.DataFrame(build_expected_design(train_data, train_data))
        .add_prefix("x")
        .assign(y=train_data["y"])
    )
    assert_close(path.cv().cvm, ridge("y ~ .", imputed_data, 0.1, weights=train_data["w"]).cv().cvm)
    assert path.at().augment()[list(train_data)].equals(train_data.dropna(subset="y"))
    with pytest.raises(RidgeError, match="time is missing"):
        path.cv(3, time="x")


@pytest.mark.parametrize("dtype", [object, "boolean", "category", "Float64"])
def test_column_may_be_all_missing_in_one_partition(dtype):
    column = pd.Series([None] * 35 + [*DATA["l"][35:]], dtype=object).astype(dtype)
    data = DATA[["y", "x"]].assign(v=column)
    dask_data = dd.from_map(lambda i: data[35 * i : 35 * i + 35], range(2), enforce_metadata=False)
    expected = ridge("y ~ x + v", data, 1, missing="impute").coef(1)
    assert_close(ridge("y ~ x + v", dask_data, 1, missing="impute").coef(1), expected)


def test_string_na_is_distinct_from_missing_level():
    data = {"y": DATA["y"], "g": np.resize(["NA", "ZA", None], 70)}
    actual = build_model_matrix("y ~ g - 1", data, missing="impute")
    assert actual.sum().to_dict() == {"gNA": 24, "gZA": 23, "g<NA>": 23}


def test_unseen_level_raises_but_missing_value_is_imputed():
    path = ridge("y ~ b", DATA, 1, missing="impute")
    with pytest.raises(RidgeError, match="not seen: 'east'"):
        path.predict({"b": [None, "east"]})
    assert path.predict({"b": [None, "east"]}, 1, unseen="nan").isna().tolist() == [False, True]
    assert_close(path.predict({"b": [None]}, 1), [DATA["y"].mean()])


def test_introduced_missing_value_is_imputed_with_warning():
    with pytest.warns(RidgeWarning, match="sqrt.x. made .* missing; they were filled in"):
        actual = build_model_matrix("y ~ sqrt(x)", missing="impute")["sqrt(x)"]
    square_roots = np.sqrt(DATA["x"].where(DATA["x"] >= 0))
    assert_close(actual, square_roots.fillna(square_roots.mean()))


@pytest.mark.parametrize(
    ("term", "column", "name_pattern"),
    [
        ("v", np.full(70, np.nan), "'v'"),
        ("v", [None] * 70, "'v'"),
        ("v", pd.Categorical([None] * 70, ["a", "b"]), "'v'"),
        ("v", [1.0] + [np.nan] * 69, "'v'"),  # Present only where the response is missing.
        ("log(v)", np.full(70, np.nan), r"'log\(v\)'"),
        ("ns(v, 3)", np.full(70, np.nan), r"ns\(v, 3\)"),
        ("v", np.tile([1, np.nan], (70, 1)), "'v2'"),
        ("v", sparse.csr_array(np.tile([1, np.nan], (70, 1))), "'v2'"),
    ],
)
def test_error_names_all_missing_column(term, column, name_pattern):
    data = {"y": DATA["y"].shift().to_numpy(), "x": DATA["x"].to_numpy(), "v": column}
    with pytest.raises(RidgeError, match=f"{name_pattern}.*(missing in every row|no non-missing)"):
        ridge(f"y ~ x + {term}", data, missing="impute")
