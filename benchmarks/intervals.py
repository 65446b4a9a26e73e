"""Measure the coverage of 95% intervals: ``python benchmarks/intervals.py [TABLE ...]``.

The tables are gaussian, bayes, glm, cox and predictions. Each fixes a design and draws new
responses from a known model. Coverage is computed per slope, over the samples that report its
interval. ``--samples N`` sets the number of samples.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from statsmodels.datasets import longley
from timing import print_header, print_row

from ridgeformula import RidgeWarning, datasets, ridge

# A slope with an interval in a smaller fraction of the samples has too uncertain a coverage.
MIN_REPORTED_FRACTION = 0.2


def standardize_columns(x):
    return np.asarray((x - x.mean(axis=0)) / x.std(axis=0))


def load_designs():
    return {
        "Hitters, 263 × 19": ridge("Salary ~ .", datasets.load("Hitters")).model_matrix(),
        "Credit, 400 × 11": ridge("Balance ~ .", datasets.load("Credit")).model_matrix(),
        "Longley, 16 × 6": longley.load_pandas().exog,
        "Independent, 100 × 5": np.random.default_rng(0).normal(size=(100, 5)),
    }


def make_true_slopes(column_count):
    """Return sets of slopes per standard deviation, for noise of standard deviation 1."""
    return {
        "strong": np.resize([1.0, -1.0], column_count),
        "weak": np.resize([0.1, -0.1], column_count),
        "single": np.eye(column_count)[0],
    }


def make_frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def compute_coverage_indicators(intervals, true_slopes):
    """Return, for each slope, 1 if its interval covers it, 0 if not, or NaN if it has none."""
    slope_intervals = intervals[intervals.index.get_level_values(-1) != "(Intercept)"]
    lower, upper = slope_intervals.to_numpy().T
    return np.where(
        np.isnan(lower), np.nan, (lower <= true_slopes.ravel()) & (true_slopes.ravel() <= upper)
    )


def format_coverage(coverage_indicators):
    reported_mask = ~np.isnan(coverage_indicators)
    included_mask = reported_mask.mean(axis=0) >= MIN_REPORTED_FRACTION
    if not included_mask.any():
        return "", ""
    coverages = np.nanmean(np.array(coverage_indicators)[:, included_mask], axis=0)
    return f"{coverages.mean():.1%}", f"{coverages.min():.1%}"


def print_coverage_by_design(sample_count, lambda_rules, kind):
    rng = np.random.default_rng(0)
    print_header(
        "Design",
        "Truth",
        *(f"{rule}: {statistic}" for rule in lambda_rules for statistic in ("mean", "worst")),
    )
    for name, x in load_designs().items():
        x = standardize_columns(x)
        for label, true_slopes in make_true_slopes(x.shape[1]).items():
            coverage_indicators = {rule: [] for rule in lambda_rules}
            for _ in range(sample_count):
                path = ridge("y ~ .", make_frame(x, x @ true_slopes + rng.normal(size=len(x))))
                cv = path.cv(5)
                for rule in lambda_rules:
                    coverage_indicators[rule].append(
                        compute_coverage_indicators(cv.at(rule).conf_int(kind=kind), true_slopes)
                    )
            print_row(
                name,
                label,
                *(
                    cell
                    for rule in lambda_rules
                    for cell in format_coverage(coverage_indicators[rule])
                ),
            )


def print_gaussian_table(sample_count):
    print_coverage_by_design(sample_count, ["lambda.min"], "unpenalized")


def print_bayes_table(sample_count):
    print_coverage_by_design(sample_count, ["lambda.min", "reml"], "bayes")


def print_glm_table(sample_count):
    """Compare the default intervals, which do not depend on lambda, with those of R's ``glm``."""
    rng = np.random.default_rng(0)
    samplers = {
        "binomial": lambda eta: rng.random(len(eta)) < expit(eta),
        "poisson": lambda eta: rng.poisson(np.exp(eta)),
        "overdispersed": lambda eta: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(eta))),
        "multinomial": lambda eta: rng.multinomial(1, softmax(eta, axis=1)).argmax(axis=1),
    }
    cases = [  # Name, distribution, row count, column count, intercept, first slope, other slopes.
        ("Logistic", "binomial", 500, 10, 0, 0.5, 0.3),
        ("Logistic, one strong effect", "binomial", 1000, 50, 0, 2, 0),
        ("Logistic, small", "binomial", 60, 3, 0, 1, 0.5),
        ("Logistic, 10 rows a slope", "binomial", 200, 20, 0, 0.5, 0),
        ("Logistic, 5 rows a slope", "binomial", 200, 40, 0, 2, 0),
        ("Logistic, nearly separated", "binomial", 150, 4, 0, 4, 1),
        ("Logistic, rare events", "binomial", 800, 8, -3.5, 0.7, 0.2),
        ("Poisson", "poisson", 200, 5, 0.5, 0.5, 0.2),
        ("Poisson, few counts", "poisson", 100, 5, -2, 0.7, 0.2),
        ("Poisson, overdispersed", "overdispersed", 500, 5, 1, 0.6, 0.2),
        ("Poisson, overdispersed and small", "overdispersed", 60, 3, 1, 0.6, 0.2),
        ("Three classes", "multinomial", 200, 6, 0, 1, 0.2),
    ]
    print_header("Response", "Size", "Shown", "Mean", "Worst", "`glm`: mean", "`glm`: worst")
    for name, distribution, row_count, column_count, intercept, first_slope, other_slope in cases:
        x = standardize_columns(rng.normal(size=(row_count, column_count)))
        true_slopes = np.array([first_slope, *[other_slope] * (column_count - 1)])
        true_slopes = (
            np.outer([-1, 0, 1], true_slopes) if distribution == "multinomial" else true_slopes
        )
        family = "poisson" if distribution == "overdispersed" else distribution
        default_indicators, wald_indicators = [], []
        for _ in range(sample_count):
            data = make_frame(x, samplers[distribution](intercept + x @ true_slopes.T))
            path = ridge("y ~ .", data, 0.05, family=family)
            default_indicators.append(
                compute_coverage_indicators(path.at().conf_int(), true_slopes)
            )
            if path.at().tidy()["unpenalized"].notna().any():
                wald_indicators.append(
                    compute_coverage_indicators(path.at(0).conf_int(kind="sampling"), true_slopes)
                )
        reported_percentage = f"{np.mean(~np.isnan(default_indicators)):.0%}"
        print_row(
            name,
            f"{row_count:,} × {column_count}",
            reported_percentage,
            *format_coverage(default_indicators),
            *format_coverage(wald_indicators),
        )


def print_cox_table(sample_count):
    """Compare the default intervals with the model-based intervals of ``coxph``."""
    rng = np.random.default_rng(0)
    cases = [  # Name, row count, column count, censoring rate, first slope, other slopes.
        ("Usual", 300, 8, 0.5, 0.5, 0.2),
        ("One strong effect", 600, 50, 0.5, 2, 0),
        ("Small", 40, 3, 0.5, 1, 0.5),
        ("4 events a slope", 90, 15, 0.5, 1, 0.2),
        ("11 events a slope", 250, 15, 0.5, 1, 0),
        ("Rare events", 500, 8, 15, 0.7, 0.2),
        ("Weighted", 300, 8, 0.5, 0.5, 0.2),
    ]
    print_header("Cox model", "Size", "Shown", "Mean", "Worst", "Usual: mean", "Usual: worst")
    for name, row_count, column_count, censoring_rate, first_slope, other_slope in cases:
        x = standardize_columns(rng.normal(size=(row_count, column_count)))
        true_slopes = np.array([first_slope, *[other_slope] * (column_count - 1)])
        weights = rng.uniform(1, 10, row_count) if name == "Weighted" else None
        default_indicators, wald_indicators = [], []
        for _ in range(sample_count):
            event_times, censoring_times = (
                rng.exponential(np.exp(-x @ true_slopes)),
                rng.exponential(1 / censoring_rate, row_count),
            )
            data = make_frame(x, np.minimum(event_times, censoring_times)).assign(
                status=event_times < censoring_times
            )
            fit = ridge("Surv(y, status) ~ .", data, 0, weights=weights).at()
            default_indicators.append(compute_coverage_indicators(fit.conf_int(), true_slopes))
            wald_indicators.append(
                compute_coverage_indicators(fit.conf_int(kind="sampling"), true_slopes)
            )
        reported_percentage = f"{np.mean(~np.isnan(default_indicators)):.0%}"
        print_row(
            name,
            f"{row_count:,} × {column_count}",
            reported_percentage,
            *format_coverage(default_indicators),
            *format_coverage(wald_indicators),
        )


def print_predictions_table(sample_count):
    """Print the coverage on new rows at lambda.min."""
    rng = np.random.default_rng(0)
    print_header("Model", "Confidence", "Credible", "Prediction")

    def simulate_slopes(slope):
        x = rng.normal(size=(200, 5))
        return make_frame(x, 0), x.sum(axis=1) * slope

    def simulate_levels(level_count):
        training_codes = np.resize(np.arange(level_count), 100)
        level_codes = np.append(training_codes, level_count + np.arange(100))
        return pd.DataFrame({"g": pd.Categorical(level_codes)}), rng.normal(
            0, 2, level_count + 100
        )[level_codes]

    cases = {
        "Five strong slopes": lambda: simulate_slopes(1.0),
        "Five weak slopes": lambda: simulate_slopes(0.1),
        "A new level, after 20": lambda: simulate_levels(20),
        "A new level, after 4": lambda: simulate_levels(4),
    }
    for name, simulate_case in cases.items():
        coverage_indicators = []
        for _ in range(sample_count):
            data, means = simulate_case()
            data["y"] = means + rng.normal(size=len(data))
            fit = ridge("y ~ .", data[:100]).cv(5).at()
            true_values_by_interval = {
                "confidence": means,
                "credible": means,
                "prediction": data["y"].to_numpy(),
            }
            for interval, true_values in true_values_by_interval.items():
                interval_bounds = fit.predict(data[100:], interval=interval, unseen="average")
                coverage_indicators.append(
                    np.mean(
                        (interval_bounds["lwr"] <= true_values[100:])
                        & (true_values[100:] <= interval_bounds["upr"])
                    )
                )
        print_row(
            name,
            *(
                f"{coverage:.1%}"
                for coverage in np.reshape(coverage_indicators, (-1, 3)).mean(axis=0)
            ),
        )


if __name__ == "__main__":
    tables = {
        "gaussian": print_gaussian_table,
        "bayes": print_bayes_table,
        "glm": print_glm_table,
        "cox": print_cox_table,
        "predictions": print_predictions_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*tables])
    parser.add_argument("--samples", type=int, default=2000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RidgeWarning)
    for name in arguments.tables:
        tables[name](arguments.samples)
