"""Extension of the grid to the minimum of the validation curve."""

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    cross_validate_naively,
    get_split_indices,
    simulate_data,
    solve_reference,
)

from ridgeformula import ridge
from ridgeformula.selection.curve import ValidationCurve, extend_curve

GRID = np.geomspace(1e4, 1, 41)


def extend_synthetic_curve(compute_loss, std_error, negligible_lambda=1e-12):
    def compute_curve(lambdas, coarse=False):
        return ValidationCurve(
            lambdas, compute_loss(np.log10(lambdas)), np.full(len(lambdas), std_error), False
        )

    return extend_curve(compute_curve(GRID), compute_curve, negligible_lambda)


def make_two_minimum_loss(distant_depth):
    return lambda log_lambda: (
        5 - np.exp(-((log_lambda - 2) ** 2)) - distant_depth * np.exp(-((log_lambda + 7) ** 2))
    )


@pytest.mark.parametrize(("depth", "expected_lambda"), [(0.5, 1e2), (1.15, 1e2), (1.3, 1e-7)])
def test_distant_minimum_must_improve_by_one_standard_error(depth, expected_lambda):
    curve = extend_synthetic_curve(make_two_minimum_loss(depth), std_error=0.2)
    assert curve.lambdas[curve.best_index] == pytest.approx(expected_lambda)
    assert_close(np.diff(np.log10(curve.lambdas)), np.full(len(curve.lambdas) - 1, -0.1))


def test_underestimated_coarse_loss_does_not_extend_the_grid():
    def compute_curve(lambdas, coarse=False):
        losses = make_two_minimum_loss(3 if coarse else 0)(np.log10(lambdas))
        return ValidationCurve(lambdas, losses, np.full(len(lambdas), 0.2), False)

    assert len(extend_curve(compute_curve(GRID), compute_curve, 1e-12).lambdas) == len(GRID)


def test_coarse_search_stops_at_negligible_lambda():
    assert len(
        extend_synthetic_curve(
            make_two_minimum_loss(3), std_error=0.2, negligible_lambda=1e-3
        ).lambdas
    ) == len(GRID)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_grid_extends_past_plateau_from_column_scales(family):
    rng = np.random.default_rng(0)
    large_scale_column, unit_scale_column, noise = rng.normal(size=(3, 300))
    y = 0.5 * large_scale_column + 3 * unit_scale_column + noise
    data = pd.DataFrame(
        {
            "big": 1e6 * large_scale_column,
            "small": unit_scale_column,
            "y": y if family == "gaussian" else y > 0,
        }
    )
    options = {"family": family, "standardize": False}
    cv = ridge("y ~ .", data, **options).cv()
    unpenalized_cvm = cross_validate_naively(
        "y ~ .", data, [0], get_split_indices(cv.foldid), **options
    )[0][0]
    assert cv.cvm.min() <= 1.001 * unpenalized_cvm < 0.5 * cv.cvm[99]


def test_grid_extends_past_plateau_to_weak_direction():
    common_factor, weak_factor, noise = np.random.default_rng(1).normal(size=(3, 200))
    data = pd.DataFrame(
        {
            "a": common_factor,
            "b": common_factor + 1e-4 * weak_factor,
            "y": common_factor + weak_factor + noise / 5,
        }
    )
    path = ridge("y ~ .", data)
    assert path.cv().cvm.min() < 0.05 and path.loo().cvm.min() < 0.05
    assert_close(path.cv().coef(), solve_reference(data[["a", "b"]], data["y"], 0), 0.01)


def test_grid_extends_to_weak_direction_with_rare_levels():
    rng = np.random.default_rng(1)
    common_factor, weak_factor = rng.normal(size=(2, 1500))
    data = pd.DataFrame({"a": common_factor, "b": common_factor + 1e-3 * weak_factor})
    data["g"] = pd.Categorical(rng.integers(70, size=1500))
    data["y"] = common_factor + 4 * weak_factor + rng.logistic(size=1500) > 0
    cv = ridge("y ~ .", data, family="binomial").cv()
    assert cv.cvm.min() < 0.6 * cv.cvm[99]


def test_the_grid_stops_once_the_classes_are_separated():
    x = np.random.default_rng(0).normal(size=(200, 2))
    data = pd.DataFrame({"a": x[:, 0] + 5 * np.sign(x[:, 0]), "b": x[:, 1], "y": x[:, 0] > 0})
    cv = ridge("y ~ .", data, family="binomial").cv()
    assert cv.cvm[-1] < 1e-3 * cv.cvm[0] < cv.cvm[-26]


@pytest.mark.parametrize(("measure", "loss_fraction"), [("mse", 1e-14), ("mae", 1e-7)])
def test_the_grid_stops_once_the_response_is_reproduced(measure, loss_fraction):
    data = simulate_data(100, 3).assign(y=lambda frame: frame["x0"] - 2 * frame["x1"])
    cv = ridge("y ~ .", data).cv(measure=measure)
    assert cv.cvm[-1] < loss_fraction * cv.cvm[0] < cv.cvm[-26]
    assert_close(cv.coef()[1:], [1, -2, 0], 1e-6)


def test_the_grid_extends_upwards_for_lambda_1se():
    curve = extend_synthetic_curve(
        lambda log_lambda: np.where(
            log_lambda < 1, 2 - log_lambda, 1 + np.tanh((log_lambda - 1) / 10)
        ),
        std_error=0.45,
    )
    assert curve.lambdas[curve.one_se_index] == pytest.approx(
        10 ** (1 + 10 * np.arctanh(0.45)), rel=0.2
    )
    assert curve.one_se_index > 0


@pytest.mark.parametrize("seed", range(3))
def test_on_wide_data_lambda_1se_is_inside_the_grid_or_the_null_model(seed):
    cv = ridge("y ~ .", simulate_data(30, 3000, seed)).cv()
    assert cv.lambda_1se < cv.lambdas[0] or abs(cv.cvm[0] / cv.cvm[50] - 1) < 1e-4


def test_forward_validation_starts_from_half_the_rows():
    data = simulate_data(200, 3).assign(t=np.arange(200))
    cv = ridge("y ~ . - t", data).cv(time="t")
    assert np.bincount(cv.foldid).tolist() == [100] + [10] * 10
    split_indices = [
        (np.arange(start), np.arange(start, start + 10)) for start in range(100, 200, 10)
    ]
    assert_close(cv.cvm, cross_validate_naively("y ~ . - t", data, cv.lambdas, split_indices)[0])


def test_foldid_arithmetic_does_not_overflow():
    assert (ridge("y ~ .", simulate_data(40, 2)).cv().foldid * 1000).max() == 10_000
