"""The data that each plot draws, and the absence of side effects."""

import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint
from support import assert_close, load_table, simulate_data, solve_reference

from ridgeformula import RidgeError, ridge

HITTERS_PATH = ridge("Salary ~ .", load_table("hitters"))


def find_line(ax, name):
    return next(curve_line for curve_line in ax.lines if curve_line.get_label() == name)


def assert_labels_fit_without_overlap(ax):
    ax.figure.canvas.draw()
    label_bboxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
    axes_bbox = ax.get_window_extent()
    assert label_bboxes and not any(
        first_bbox.overlaps(second_bbox)
        for first_bbox, second_bbox in itertools.combinations(label_bboxes, 2)
    )
    assert all(
        axes_bbox.contains(bbox.x0, bbox.y0) and axes_bbox.contains(bbox.x1, bbox.y1)
        for bbox in label_bboxes
    )


@pytest.mark.parametrize("xvar", ["lambda", "norm", "shrinkage", "dev", "df"])
def test_path_plot_draws_each_xvar(xvar):
    ax, slopes = HITTERS_PATH.plot(xvar), HITTERS_PATH.coef()[1:]
    ols_slopes = solve_reference(
        HITTERS_PATH.model_matrix(), load_table("hitters")["Salary"].dropna(), 0
    )[1:]
    expected = {
        "lambda": np.log(HITTERS_PATH.lambdas),
        "norm": slopes.abs().sum(),
        "shrinkage": np.linalg.norm(slopes, axis=0) / np.linalg.norm(ols_slopes),
        "dev": HITTERS_PATH.dev_ratio,
        "df": HITTERS_PATH.df,
    }[xvar]
    assert_close(find_line(ax, "Hits").get_xydata(), np.transpose([expected, slopes.loc["Hits"]]))
    assert {text.get_text() for text in ax.texts} == set(slopes.index)
    assert_labels_fit_without_overlap(ax)
    (df_axis,) = ax.child_axes
    for tick_position, text in zip(df_axis.get_xticks(), df_axis.get_xticklabels(), strict=True):
        assert (
            text.get_text()
            == f"{HITTERS_PATH.df[np.argmin(abs(np.array(expected) - tick_position))]:.1f}"
        )


def test_wide_path_labels_the_largest_coefficients():
    fit = ridge("y ~ .", simulate_data(30, 900))
    ax = fit.plot()
    largest_columns = fit.coef().iloc[1:, -1].abs().nlargest(10).index
    assert {text.get_text() for text in ax.texts} == set(largest_columns)
    assert_labels_fit_without_overlap(ax)


def test_label_argument_selects_or_disables_labels():
    assert not HITTERS_PATH.plot(label=False).texts
    assert [text.get_text() for text in HITTERS_PATH.plot(label=["League", "Hits"]).texts] == [
        "LeagueN",
        "Hits",
    ]


def test_multinomial_labels_fit_in_small_axes():
    _, axes = pyplot.subplots(3, 1, figsize=(5, 7), layout="constrained")
    wide_data = load_table("wide")
    fit = ridge(
        "class ~ .", wide_data.filter(regex=r"^(class|x1?\d)$"), family="multinomial", nlambda=20
    )
    for drawn_axes in (fit.plot(), fit.plot(ax=axes)):
        assert [ax.get_title("left") for ax in drawn_axes] == [*"abc"]
        for ax in drawn_axes:
            assert_labels_fit_without_overlap(ax)
    with pytest.raises(RidgeError, match="3 matplotlib Axes"):
        fit.plot(ax=axes[0])


@pytest.mark.parametrize("lambdas", [[5], [5, 0], [5, 5, 1]])
def test_short_lambda_grids_are_drawn(lambdas):
    ax = ridge("y ~ .", simulate_data(30, 3), lambdas).plot()
    assert_close(
        find_line(ax, "x0").get_xdata(), np.log([lambda_ for lambda_ in lambdas if lambda_])
    )
    assert_labels_fit_without_overlap(ax)


def test_validation_plot_draws_curve_band_and_lambdas():
    cv = HITTERS_PATH.cv()
    ax = cv.plot()
    curve_line, best_marker, *lambda_lines = ax.lines
    assert_close(curve_line.get_xydata(), np.transpose([np.log(cv.lambdas), cv.cvm]))
    assert_close(best_marker.get_xydata(), [[np.log(cv.lambda_min), cv.cvm.min()]])
    assert_close(
        [lambda_line.get_xdata()[0] for lambda_line in lambda_lines],
        np.log([cv.lambda_min, cv.lambda_1se]),
    )
    band_vertices = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_close(
        [band_vertices.min(), band_vertices.max()], [min(cv.cvm - cv.cvsd), max(cv.cvm + cv.cvsd)]
    )


def test_coefficient_plot_includes_unpenalized_estimates():
    fit, x = HITTERS_PATH.at(1000), HITTERS_PATH.model_matrix()
    sorted_columns = fit.coef(standardized=True)[1:].abs().sort_values(ascending=False).index
    reference_fit, column_sds = (
        sm.OLS(load_table("hitters")["Salary"].dropna(), sm.add_constant(x)).fit(),
        x.std(ddof=0),
    )
    ax = fit.plot()
    assert [text.get_text() for text in ax.get_yticklabels()] == sorted_columns.tolist()
    assert_close(find_line(ax, "Ridge").get_xdata(), (fit.params * column_sds)[sorted_columns])
    assert_close(
        find_line(ax, "Unpenalised, with 95% interval").get_xdata(),
        (reference_fit.params * column_sds)[sorted_columns],
    )
    interval_bounds = [segment[:, 0] for segment in ax.collections[-1].get_segments()]
    assert_close(
        interval_bounds, reference_fit.conf_int().mul(column_sds, axis=0).loc[sorted_columns]
    )
    (legend,) = fit.plot(interval="bayes").get_legend().get_texts()
    assert "credible" in legend.get_text()


def test_residual_column_importance_and_effect_plots_match_the_fit():
    fit = HITTERS_PATH.at("gcv")
    assert_close(
        fit.plot("residuals").lines[-1].get_xydata(), np.transpose([fit.fittedvalues, fit.resid])
    )
    assert_close(fit.plot("columns").lines[-1].get_ydata(), fit.coef(standardized=True)[1:])
    assert_close([bar.get_width() for bar in fit.plot("importance").patches], fit.importance())
    hits_ax, league_ax = fit.plot("effects", ["Hits", "League"], labels={"Hits": "Hits in 1986"})
    assert_close(hits_ax.lines[0].get_xydata(), fit.effect("Hits"))
    assert_close(league_ax.lines[0].get_ydata(), fit.effect("League")["fit"])
    assert (
        hits_ax.get_title("left") == "Hits in 1986" and hits_ax.get_ylim() == league_ax.get_ylim()
    )
    assert [ax.get_title("left") for ax in fit.plot("effects")] == [*fit.importance().index[:6]]


def test_variable_color_is_consistent_across_panels():
    axes = ridge("class ~ x1 + x2 + x3", load_table("tall"), family="multinomial", nlambda=5).plot()
    assert (
        len({tuple(find_line(ax, name).get_color() for name in ("x1", "x2", "x3")) for ax in axes})
        == 1
    )


def test_held_out_plots_match_reference_values():
    data = load_table("tall")
    cv = ridge("y ~ x1 + g", data).cv()
    assert_close(
        cv.plot("predicted").lines[0].get_xydata(), np.transpose([cv.held_out(), data["y"]])
    )
    cv, event_mask = ridge("event ~ x1 + x5", data, family="binomial").cv(), data["event"] == "yes"
    expected = metrics.roc_curve(event_mask, cv.held_out(), drop_intermediate=False)[:2]
    assert_close(cv.plot("roc").lines[-1].get_xydata(), np.transpose(expected))

    decile_groups = pd.DataFrame({"p": cv.held_out(), "y": event_mask}).groupby(
        pd.qcut(cv.held_out(), 10), observed=True
    )
    ax = cv.plot("calibration")
    assert_close(ax.lines[0].get_xydata(), decile_groups.mean())
    wilson_intervals = proportion_confint(
        decile_groups["y"].sum(), decile_groups.size(), method="wilson"
    )
    assert_close(
        [segment[:, 1] for segment in ax.collections[0].get_segments()],
        np.transpose(wilson_intervals),
    )
    ax = ridge("count ~ x1", data, family="poisson").cv().plot("predicted")
    assert len(ax.lines[0].get_xdata()) == 10


@pytest.mark.parametrize(
    ("draw_func", "message"),
    [
        (lambda: HITTERS_PATH.plot(standardized="no"), "standardized must be True or False"),
        (lambda: HITTERS_PATH.cv().plot("roc"), "binomial"),
        (lambda: HITTERS_PATH.cv().plot("errors", interval="bayes"), "takes no"),
        (lambda: HITTERS_PATH.cv().plot("effect"), "Did you mean 'effects'"),
        (lambda: HITTERS_PATH.at(1).plot("effects", "Hist"), "Did you mean 'Hits'"),
        (lambda: HITTERS_PATH.at(1).plot("coef", ["Hits"]), "variables is for"),
    ],
)
def test_invalid_plot_options_raise(draw_func, message):
    with pytest.raises(RidgeError, match=message):
        draw_func()


def test_cross_validation_forwards_plot_options_to_the_fit():
    ax = HITTERS_PATH.cv().plot("effects", variables="Hits", labels={"Hits": "Hits in 1986"})
    assert "Hits in 1986" in (ax.get_xlabel(), ax.get_title("left"))


def test_residual_sample_includes_the_extremes():
    fit = ridge("y ~ .", simulate_data(20_000, 2)).at(0)
    plotted_residuals = fit.plot("residuals").lines[-1].get_ydata()
    assert len(plotted_residuals) <= 3050 and {fit.resid.min(), fit.resid.max()} <= set(
        plotted_residuals
    )


def test_rc_params_are_not_modified():
    original_rc_params, cv = dict(matplotlib.rcParams), HITTERS_PATH.cv()
    cv.report("report.html")
    assert not pyplot.get_fignums()
    HITTERS_PATH.plot(), cv.plot(), cv.at().plot(), cv.at().plot("residuals")
    assert dict(matplotlib.rcParams) == original_rc_params


def test_log_response_effect_is_drawn_on_the_original_scale():
    fit = ridge("log(Salary) ~ Hits", load_table("hitters")).at(0)
    ax = fit.plot("effects")
    assert_close(np.log(ax.lines[0].get_ydata()), fit.effect("Hits")["fit"])
    assert ax.get_ylabel() == "Predicted Salary"


def test_calibration_with_exposures_bins_by_rate():
    data = load_table("tall")
    cv = ridge("count ~ x1 + offset(log(exposure))", data, family="poisson").cv(foldid="fold")
    fold_sums = data.groupby("fold")[["count", "exposure"]].sum()
    training_sums = fold_sums.sum() - fold_sums
    baseline = data["exposure"] * data["fold"].map(
        training_sums["count"] / training_sums["exposure"]
    )
    predictions = pd.DataFrame({"fit": cv.held_out(), "y": data["count"], "baseline": baseline})
    bin_sums = predictions.groupby(pd.qcut(predictions["fit"] / baseline, 10), observed=True).sum()
    expected = bin_sums[["fit", "y"]].div(bin_sums["baseline"], axis=0)
    assert_close(cv.plot("calibration").lines[0].get_xydata(), expected, 1e-6)


def test_a_level_that_begins_with_an_underscore_is_in_the_legend():
    data = simulate_data(40, 1).assign(g=["_other", "b"] * 20)
    legend = ridge("y ~ x0 * g", data).at(1).plot("effects", "x0").get_legend()
    assert [text.get_text().strip() for text in legend.get_texts()] == ["_other", "b"]
