"""Time both sides of each solver threshold: ``python benchmarks/thresholds.py [WORD ...]``.

Each threshold is timed on both sides, from the frame to ``.cv().coef()``, in CPU seconds on one
thread. The sides differ by one row or column, so a ratio far from 1 is a discontinuity. Only the
cases whose names contain every WORD are run.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import format_seconds, print_header, print_row
from workloads import Shape, simulate_frame, simulate_sparse

from ridgeformula import RidgeWarning, ridge

SPECTRUM_DECADES = 4  # A slowly decaying spectrum is log-uniform over this many decades.
BUDGET_SECONDS = 1.5  # A case is not repeated after this total time.
MAX_RUNS = 5


class Case(NamedTuple):
    """A boundary between sizes ``threshold`` and ``threshold + 1``, and a problem for each size."""

    name: str
    threshold: int
    make_arguments: Callable[[int], dict]


def simulate_fast_decay(row_count, column_count, level_counts=(), family="gaussian"):
    """Simulate a spectrum with a few large eigenvalues above many equal ones."""
    shape = Shape(row_count, column_count, level_counts, family)
    return {"formula": shape.formula, "data": simulate_frame(shape), "family": family}


def simulate_slow_decay(row_count, column_count):
    """Simulate a log-uniform spectrum, on which iterative methods need the most iterations."""
    rng, rank = np.random.default_rng(0), min(row_count, column_count)
    singular_vectors = np.linalg.qr(rng.normal(size=(column_count, rank)))[0]
    x = (
        rng.normal(size=(row_count, rank))
        * np.logspace(0, -SPECTRUM_DECADES / 2, rank)
        @ singular_vectors.T
    )
    eta = x @ rng.normal(size=column_count)
    data = pd.DataFrame(x).add_prefix("x").assign(y=eta / eta.std() + rng.normal(size=row_count))
    return {"formula": "y ~ .", "data": data}


def simulate_unpenalized_columns(simulate_problem, row_count, column_count, unpenalized_count):
    penalty_factors = np.repeat([0, 1], [unpenalized_count, column_count - unpenalized_count])
    return simulate_problem(row_count, column_count) | {"penalty_factor": penalty_factors}


def simulate_unpenalized_levels(unpenalized_count):
    return simulate_fast_decay(20_000, 5, (unpenalized_count + 1, 2_000)) | {
        "penalty_factor": {"f0": 0}
    }


def simulate_mixed_scales(column_count, entries_per_row):
    """Simulate a sparse matrix with varied column scales, to be fitted without standardisation."""
    data = simulate_sparse(10 * column_count, column_count, entries_per_row)
    data["x"] = data["x"].multiply(np.random.default_rng(0).lognormal(size=column_count)).tocsr()
    return {"formula": "y ~ x", "data": data, "standardize": False}


def build_dense_cases(spectrum, simulate_problem):
    cases = [
        Case("170 columns, 200 rows", 170, partial(simulate_problem, 200)),
        Case("170 columns, 600 rows", 170, partial(simulate_problem, 600)),
        Case("170 columns, 5,000 rows", 170, partial(simulate_problem, 5_000)),
        Case("170 columns, 100 rows", 170, partial(simulate_problem, 100)),
        Case("250 columns, 5,000 rows", 250, partial(simulate_problem, 5_000)),
        Case("p = n / 3, 750 rows", 250, partial(simulate_problem, 750)),
        Case("p = n / 3, 2,100 rows", 700, partial(simulate_problem, 2_100)),
        Case("p = n, 150 rows", 150, partial(simulate_problem, 150)),
        Case("p = n, 800 rows", 800, partial(simulate_problem, 800)),
        Case("p = 1.5 n in a fold, 600 rows", 810, partial(simulate_problem, 600)),
        Case("60 rows, 200 columns", 60, partial(simulate_problem, column_count=200)),
        Case("60 rows, 5,000 columns", 60, partial(simulate_problem, column_count=5_000)),
        Case(
            "half of 700 columns free",
            350,
            partial(simulate_unpenalized_columns, simulate_problem, 4_000, 700),
        ),
        Case(
            "400 of 1,000 columns free",
            400,
            partial(simulate_unpenalized_columns, simulate_problem, 1_000, 1_000),
        ),
    ]
    return [case._replace(name=f"{case.name}, {spectrum}") for case in cases]


def truncate_problem(arguments, row_count=None, column_count=None):
    """Drop trailing rows or leading columns, so that both sides have nearly the same response."""
    data = arguments["data"].iloc[:row_count]
    numeric_columns = data.filter(like="x").columns
    return arguments | {
        "data": data.drop(
            columns=numeric_columns[: len(numeric_columns) - (column_count or len(numeric_columns))]
        )
    }


def build_newton_cases(family):
    def make_column_case(name, row_count, threshold):
        def make_arguments(column_count):
            return truncate_problem(
                simulate_fast_decay(row_count, threshold + 1, family=family),
                column_count=column_count,
            )

        return Case(name, threshold, make_arguments)

    def simulate_wide(row_count):
        return truncate_problem(
            simulate_fast_decay(800, 12_000, family=family), row_count=row_count
        )

    def simulate_factor(row_count, level_count):
        return simulate_fast_decay(row_count, 5, (level_count,), family)

    cases = [
        make_column_case("single precision, 1,000 rows", 1_000, 10),
        make_column_case("400 columns, 4,000 rows", 4_000, 399),
        make_column_case("150 columns, 200 rows", 200, 150),
        make_column_case("p = n / 2, 1,000 rows", 1_000, 500),
        make_column_case("p = n, 100 rows", 100, 100),
        make_column_case("p = n, 800 rows", 800, 800),
        make_column_case("1,500 columns, 100 rows", 100, 1_500),
        make_column_case("p = 10 n, 300 rows", 300, 3_000),
        Case("800 rows, 12,000 columns", 799, simulate_wide),
        Case("64 dummies, 20,000 rows", 65, partial(simulate_factor, 20_000)),
        Case("100 dummies, 300 rows", 101, partial(simulate_factor, 300)),
    ]
    return [case._replace(name=f"{case.name}, {family}") for case in cases]


CASES = [
    *build_dense_cases("quickly decaying", simulate_fast_decay),
    *build_dense_cases("slowly decaying", simulate_slow_decay),
    Case(
        "170 columns, a factor",
        170,
        lambda column_count: simulate_fast_decay(20_000, 5, (column_count - 4,)),
    ),
    Case("400 free levels", 400, simulate_unpenalized_levels),
    Case("450 sparse columns, 2 in a row", 450, partial(simulate_mixed_scales, entries_per_row=2)),
    Case(
        "450 sparse columns, 10 in a row", 450, partial(simulate_mixed_scales, entries_per_row=10)
    ),
    Case(
        "10,000 columns, a factor",
        10_000,
        lambda column_count: simulate_fast_decay(200_000, 5, (column_count - 4,)),
    ),
    Case(
        "10,000 sparse columns, 2 in a row",
        10_000,
        partial(simulate_mixed_scales, entries_per_row=2),
    ),
    *build_newton_cases("binomial"),
    *build_newton_cases("multinomial"),
    *build_newton_cases("cox"),
]


def measure_cpu_seconds(arguments):
    durations = []
    while len(durations) < MAX_RUNS and sum(durations) < BUDGET_SECONDS:
        start = time.process_time()
        ridge(**arguments, progress=False).cv(progress=False).coef()
        durations.append(time.process_time() - start)
    return min(durations)


if __name__ == "__main__":
    warnings.simplefilter("ignore", RidgeWarning)
    print_header("Threshold", "At it", "Just past it", "Ratio")
    with threadpool_limits(1):
        for case in CASES:
            if all(word in case.name for word in sys.argv[1:]):
                seconds_at, seconds_above = (
                    measure_cpu_seconds(case.make_arguments(case.threshold + increment))
                    for increment in (0, 1)
                )
                print_row(
                    case.name,
                    format_seconds(seconds_at),
                    format_seconds(seconds_above),
                    f"{seconds_above / seconds_at:.2f}",
                )
