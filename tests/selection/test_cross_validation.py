"""Folds, splits, leave-one-out validation and automatic grid extension."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit
from support import (
    assert_close,
    cross_validate_naively,
    get_split_indices,
    load_table,
    simulate_data,
    solve_reference,
)

from ridgeformula import RidgeError, RidgeWarning, datasets, ridge
from ridgeformula.selection import folds


@pytest.mark.parametrize("convention", ["glmnet", "textbook"])
@pytest.mark.parametrize("shape", [(53, 4), (23, 40)])
def test_cv_matches_naive_cross_validation(convention, shape):
    data = simulate_data(*shape)
    cv = ridge("y ~ .", data, nlambda=12, convention=convention).cv(5)
    expected = cross_validate_naively(
        "y ~ .", data, cv.lambdas, get_split_indices(cv.foldid), convention=convention
    )
    assert_close(np.transpose([cv.cvm, cv.cvsd]), np.transpose(expected))


def test_cvm_is_accurate_for_a_nearly_exact_fit():
    data = simulate_data(60, 3)
    data["y"] = data["x0"] - data["x1"] + 1e-7 * data["y"]
    cv = ridge("y ~ .", data, [1e-3, 1e-9, 0]).cv(4)
    expected = cross_validate_naively("y ~ .", data, cv.lambdas, get_split_indices(cv.foldid))[0]
    np.testing.assert_allclose(cv.cvm, expected, rtol=1e-5)


def test_folds_are_seeded_and_balanced():
    path = ridge("y ~ .", simulate_data(47, 3))
    assert np.array_equal(path.cv().foldid, path.cv(seed=0).foldid)
    assert not np.array_equal(path.cv().foldid, path.cv(seed=1).foldid)
    assert sorted(np.bincount(path.cv().foldid)[1:]) == [4] * 3 + [5] * 7
    assert path.cv(42).foldid.max() == 42
    assert_close(path.cv(foldid=path.cv(seed=5).foldid).cvm, path.cv(seed=5).cvm)


def test_fold_ids_of_a_slice_match_those_of_all_rows():
    all_fold_ids = folds.assign_shuffled_folds([3], 7, 200_003)
    assert np.ptp(np.bincount(all_fold_ids)) == 1
    for row_slice in (slice(0, 0), slice(10, 70_000), slice(65_541, 200_003)):
        assert np.array_equal(
            folds.assign_shuffled_folds([3], 7, 200_003, row_slice), all_fold_ids[row_slice]
        )


def test_foldid_accepts_column_name_all_rows_or_complete_rows():
    data = load_table("hitters").assign(fold=np.resize([*"abc"], 322))
    path, complete_fold_ids = ridge("Salary ~ . - fold", data), data.dropna()["fold"]
    expected = cross_validate_naively(
        "Salary ~ . - fold", data, path.lambdas, get_split_indices(data["fold"])
    )[0]
    for foldid in (
        "fold",
        data["fold"],
        data["fold"].tolist(),
        complete_fold_ids,
        complete_fold_ids.to_numpy(),
    ):
        cv = path.cv(foldid=foldid, extend=False)
        assert_close(cv.cvm, expected)
        assert cv.foldid.tolist() == complete_fold_ids.tolist()


def test_cv_handles_constant_columns_in_a_training_fold():
    data = pd.DataFrame({"x": np.arange(9.0), "g": [*"aaaaaaabb"], "y": [1.0] * 6 + [2, 5, 3]})
    single_split = [(np.arange(6), np.arange(6, 9))]
    assert_close(ridge("y ~ .", data, [1, 0]).cv(splits=single_split).cvm, [(1 + 16 + 4) / 3] * 2)
    cv = ridge("y ~ .", data, 0).cv(splits=[(np.arange(7), np.arange(7, 9))])
    assert_close(cv.cvm, ridge("y ~ x", data[:7], 0).score(data[7:]))
    assert np.isnan(cv.cvsd[0]) and cv.lambda_1se == cv.lambda_min


def test_each_group_is_in_one_fold():
    data = simulate_data(90, 3).assign(site=np.random.default_rng(0).choice([*"abcdefghijkl"], 90))
    cv = ridge("y ~ . - site", data).cv(4, groups="site")
    assert data.assign(fold=cv.foldid).groupby("site")["fold"].nunique().max() == 1
    assert set(cv.foldid) == {1, 2, 3, 4}
    assert_close(
        cv.cvsd,
        cross_validate_naively("y ~ . - site", data, cv.lambdas, get_split_indices(cv.foldid))[1],
    )
    reversed_groups = pd.Categorical(data["site"], [*"lkjihgfedcba"])
    assert np.array_equal(cv.path.cv(4, groups=reversed_groups).foldid, cv.foldid)


@pytest.mark.parametrize("formula", ["y ~ . - day", "y ~ ."])
def test_time_folds_are_ordered_and_do_not_split_ties(formula):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(120) * 7 % 40, "D")
    data = simulate_data(120, 3).assign(day=days)
    cv = ridge(formula, data).cv(4, time="day")
    period_ranges = data.groupby(cv.foldid)["day"].agg(["min", "max", "size"])
    assert (period_ranges["max"].to_numpy()[:-1] < period_ranges["min"].to_numpy()[1:]).all()
    assert period_ranges["size"].tolist() == [60] + [15] * 4
    split_indices = [
        (np.flatnonzero(cv.foldid < i), np.flatnonzero(cv.foldid == i)) for i in range(1, 5)
    ]
    assert_close(
        np.transpose([cv.cvm, cv.cvsd]),
        np.transpose(cross_validate_naively(formula, data, cv.lambdas, split_indices)),
    )
    assert "time=" not in str(cv.summary())
    assert "cv(time=...)" in " ".join(str(cv.path.cv().summary()).split())


@pytest.mark.parametrize("rows_per_time", [[100, 1, 1, 1], [1, 1, 1, 100], [1, 50, 1, 1, 50]])
def test_uneven_ties_leave_no_period_empty(rows_per_time):
    periods = folds.assign_time_folds(3, np.array(rows_per_time), 0.5)
    assert set(periods) == {0, 1, 2, 3} and np.all(np.diff(periods) >= 0)


@pytest.mark.parametrize("splitter", [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(3)])
def test_splits_index_the_original_rows(splitter):
    data = load_table("hitters")
    path, split_indices = ridge("Salary ~ .", data, nlambda=6), list(splitter.split(data))
    expected = np.transpose(cross_validate_naively("Salary ~ .", data, path.lambdas, split_indices))
    for splits in (splitter, split_indices, iter(split_indices)):
        cv = path.cv(splits=splits, extend=False)
        assert_close(np.transpose([cv.cvm, cv.cvsd]), expected)


def test_splitters_receive_groups_and_classes():
    data = load_table("tall")
    path = ridge("event ~ x1 + x2", data, family="binomial", nlambda=4)
    for splitter, groups in ((GroupKFold(3), data["fold"]), (StratifiedKFold(3), None)):
        split_indices = list(splitter.split(data, data["event"], groups))
        assert_close(path.cv(splits=splitter, groups=groups).cvm, path.cv(splits=split_indices).cvm)


def test_repeats_average_the_curves():
    path = ridge("y ~ .", simulate_data(60, 4))
    cv = path.cv(5, repeats=3, extend=False)
    single_repeats = [path.cv(foldid=fold_ids, extend=False) for fold_ids in cv.foldid.T]
    assert len({tuple(fold_ids) for fold_ids in cv.foldid.T}) == 3
    assert_close(cv.cvm, np.mean([repeat.cvm for repeat in single_repeats], axis=0))
    assert_close(cv.cvsd, np.mean([repeat.cvsd for repeat in single_repeats], axis=0))


def test_grid_extends_to_contain_the_minimum():
    path = ridge("Balance ~ .", datasets.load("Credit"))
    original_lambdas, unextended_cv, cv = path.lambdas.copy(), path.cv(extend=False), path.cv()
    assert (
        unextended_cv.lambda_min == original_lambdas[-1]
        and cv.lambdas[-1] < cv.lambda_min < original_lambdas[-1]
    )
    assert cv.cvm.min() < 0.8 * unextended_cv.cvm.min()
    assert_close(np.diff(np.log(cv.lambdas)), np.full(len(cv.lambdas) - 1, np.log(1e-4) / 99))
    assert np.array_equal(path.lambdas, original_lambdas) and np.array_equal(
        cv.path.lambdas, cv.lambdas
    )
    assert len(path.cv(r_seed=1).lambdas) == 100 < len(path.cv(r_seed=1, extend=True).lambdas)


def test_the_grid_extends_upwards_until_flat():
    rng = np.random.default_rng(3)
    path = ridge("y ~ .", pd.DataFrame(rng.normal(size=(30, 4)), columns=[*"abcy"]))
    cv = path.cv()
    assert cv.lambda_min == cv.lambdas[0] > path.lambdas[0]
    assert np.all(np.diff(cv.lambdas) < 0) and abs(cv.cvm[25] / cv.cvm[0] - 1) < 1e-4


def test_user_grid_is_not_extended_and_warns_at_boundary():
    credit = datasets.load("Credit")
    with pytest.warns(RidgeWarning, match="smallest, 100"):
        assert ridge("Balance ~ .", credit, [1000, 100]).cv().lambdas.tolist() == [1000, 100]
    assert ridge("Balance ~ .", credit, [1000, 0]).cv().lambda_min == 0
    assert len(ridge("Balance ~ .", credit, [1e-6, 1e-7]).cv().lambdas) == 2


@pytest.mark.parametrize("shape", [(25, 4), (12, 30)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_loo_matches_refits_with_fixed_standardization(shape, is_weighted):
    data, row_count = simulate_data(*shape), shape[0]
    weights = np.linspace(0, 2, row_count) if is_weighted else np.ones(row_count)
    penalty_factors = np.resize([0, *[1, 2] * 20], shape[1])
    options = {
        "weights": weights,
        "penalty_factor": penalty_factors,
        "convention": "textbook",
        "nlambda": 5,
    }
    path = ridge("y ~ .", data, **options)
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    scale = np.sqrt(np.cov(x.T, aweights=weights, bias=True).diagonal())
    loo_errors = np.array(
        [
            [
                y[i]
                - solve_reference(
                    x, y, penalty, weights * (np.arange(row_count) != i), penalty_factors, scale
                )
                @ [1, *x[i]]
                for i in range(row_count)
            ]
            for penalty in path.lambdas
        ]
    )
    loo, cvm = path.loo(extend=False), loo_errors**2 @ weights / weights.sum()
    assert_close(loo.cvm, cvm)
    assert_close(
        loo.cvsd,
        np.sqrt((loo_errors**2 - cvm[:, None]) ** 2 @ weights / weights.sum() / (path.nobs - 1)),
    )
    assert_close(
        path.loo(measure="mae", extend=False).cvm, abs(loo_errors) @ weights / weights.sum()
    )


@pytest.mark.parametrize("shape", [(5000, 8), (30, 90)])
def test_loo_equals_ridgecv(shape):
    data = simulate_data(*shape)
    loo = ridge("y ~ .", data, convention="textbook").loo()
    x = data.drop(columns="y")
    sklearn_model = RidgeCV(loo.lambdas, store_cv_results=True).fit(x / x.std(ddof=0), data["y"])
    assert_close(loo.cvm, sklearn_model.cv_results_.mean(axis=0), 1e-7)


def test_loo_at_zero_on_wide_data_is_the_limit():
    data = simulate_data(12, 30)
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    training_weights = 1 - np.eye(12)
    loo_errors = [
        y[i] - solve_reference(x, y, 1e-10, training_weights[i], scale=x.std(0)) @ [1, *x[i]]
        for i in range(12)
    ]
    assert_close(ridge("y ~ .", data, 0).loo().cvm, [np.mean(np.square(loo_errors))], 1e-7)


def test_methods_default_to_lambda_min_and_label_it():
    data = load_table("hitters")
    cv = ridge("Salary ~ .", data).cv()
    assert_close(cv.coef(), cv.path.coef(cv.lambda_min), 1e-14)
    assert_close(cv.predict(data, "lambda.1se"), cv.path.predict(data, cv.lambda_1se), 1e-14)
    assert cv.coef().name.startswith("lambda.min = ") and "lambda.min" in str(cv.summary())
    assert cv.coef(["lambda.1se", 3, "gcv"]).columns.tolist() == ["lambda.1se", 3, "gcv"]
    assert cv.score(data) == pytest.approx(((cv.predict(data) - data["Salary"]) ** 2).mean())


def test_time_may_be_a_numeric_predictor():
    path = ridge("y ~ .", data := simulate_data(60, 3))
    assert np.array_equal(path.cv(3, time="x1", initial=0.25).foldid, (data["x1"].rank() - 1) // 15)


def test_unknown_groups_column_with_splitter_raises_column_error():
    with pytest.raises(RidgeError, match=r"^The data has no column 'site'"):
        ridge("y ~ .", simulate_data(40, 2)).cv(splits=GroupKFold(3), groups="site")
