"""Time ``repr``, ``summary`` and ``save``: ``python benchmarks/output_cost.py [--cpu] [NAME ...]``.

Each cell is a first call's time as a ratio to ``cv()`` plus one second. The exit status is 1 if any
ratio is over 1.
"""

import argparse
import copy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import format_seconds, print_header, print_row
from workloads import Shape, simulate_frame, simulate_sparse

from ridgeformula import ridge

ALLOWANCE_SECONDS = 1.0
SCALES = (1, 10)


def make_path(shape):
    return ridge(shape.formula, simulate_frame(shape), family=shape.family)


def make_multinomial_path(shape, class_count):
    """Fit a path to classes of equal size, cut from the ranks of a noisy Gaussian response."""
    frame = simulate_frame(shape)
    classes = np.argsort(np.argsort(frame["y"])) * class_count // len(frame)
    return ridge("y ~ .", frame.assign(y=classes), family="multinomial")


# For each workload: the base value of the scaled dimension, and a function from it to a path.
WORKLOADS = {
    "Gaussian, levels": (900, lambda dimension: make_path(Shape(45_000, 5, (dimension,)))),
    "Binomial, levels": (
        200,
        lambda dimension: make_path(Shape(20_000, 5, (dimension,), "binomial")),
    ),
    "Poisson, levels": (
        400,
        lambda dimension: make_path(Shape(20_000, 5, (dimension,), "poisson")),
    ),
    "Cox, levels": (100, lambda dimension: make_path(Shape(10_000, 5, (dimension,), "cox"))),
    "Multinomial, levels": (
        100,
        lambda dimension: make_multinomial_path(Shape(10_000, 5, (dimension,)), 4),
    ),
    "Multinomial, classes": (
        4,
        lambda dimension: make_multinomial_path(Shape(5_000, 10), dimension),
    ),
    "Multinomial with 200 levels, classes": (
        4,
        lambda dimension: make_multinomial_path(Shape(4_000, 2, (200,)), dimension),
    ),
    "Tall, rows": (100_000, lambda dimension: make_path(Shape(dimension, 20, (5, 12)))),
    "Wide, columns": (2_000, lambda dimension: make_path(Shape(500, dimension))),
    "Sparse, columns": (
        500,
        lambda dimension: ridge("y ~ x", simulate_sparse(50_000, dimension, 10)),
    ),
}


def measure_call(clock, func, *args):
    start = clock()
    result = func(*args)
    return clock() - start, result


def measure_outputs(clock, path, output_file):
    """Time ``cv()`` and each output. Each call uses a copy, so that no cached value is shared."""

    def measure_first_call(func, result_object):
        return measure_call(clock, func, copy.deepcopy(result_object))[0]

    def summarize(result_object):
        return str(result_object.summary())

    seconds = {
        "Path `repr`": measure_first_call(repr, path),
        "Path `summary`": measure_first_call(summarize, path),
    }
    cv_seconds, cv = measure_call(clock, path.cv)
    return cv_seconds, seconds | {
        "CV `repr`": measure_first_call(repr, cv),
        "Fit `repr`": measure_first_call(lambda result_object: repr(result_object.at()), cv),
        "Fit `summary`": measure_first_call(summarize, cv),
        "`save`": measure_first_call(lambda result_object: result_object.save(output_file), cv),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run the workloads whose names contain these")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, on a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    cases = [
        (name, scale * dimension, build_path)
        for name, (dimension, build_path) in WORKLOADS.items()
        if any(substring in name for substring in arguments.names or [""])
        for scale in SCALES
    ]
    ratios = []
    with tempfile.TemporaryDirectory() as output_directory:
        output_file = Path(output_directory, "fit.json")
        for name, dimension, build_path in cases:
            cv_seconds, seconds = measure_outputs(clock, build_path(dimension), output_file)
            if not ratios:
                print_header("Workload", "Count", "`cv()`", *seconds)
            case_ratios = [
                duration / (cv_seconds + ALLOWANCE_SECONDS) for duration in seconds.values()
            ]
            print_row(
                name,
                f"{dimension:,}",
                format_seconds(cv_seconds),
                *(f"{ratio:.2f}" for ratio in case_ratios),
            )
            ratios += case_ratios
    return int(max(ratios) > 1)


if __name__ == "__main__":
    sys.exit(main())
