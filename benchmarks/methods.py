"""Time every method, and data in other forms: ``python benchmarks/methods.py [TABLE ...]``.

It needs the ``test`` extra. The tables are methods, inputs, growth, loo and design.
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import peers
import polars as pl
from matplotlib import pyplot
from sklearn.linear_model import RidgeCV
from timing import format_seconds, measure_peak_bytes, measure_seconds, print_header, print_row
from workloads import SHAPES, Shape, simulate_frame

from ridgeformula import RidgeError, compare, load, ridge


def time_first_call(make_object, func):
    """Time ``func`` on a new object, which has nothing cached."""
    try:
        calls = (partial(func, make_object()) for _ in range(2))
        return format_seconds(min(measure_seconds(call, budget_seconds=0) for call in calls))
    except RidgeError:
        return "refused"


def render_figure(ax):
    np.ravel(ax)[0].figure.canvas.draw()
    pyplot.close("all")


def print_methods_table():
    shapes = {
        "300 × 12": Shape(300, 10, (3,)),
        "1,000,000 × 27": Shape(1_000_000, 12, (7, 10)),
        "20,000 × 700": Shape(20_000, 700),
        "500 × 20,000": Shape(500, 20_000),
        "logistic 80,000 × 40": Shape(80_000, 40, family="binomial"),
    }
    with tempfile.TemporaryDirectory() as output_directory:
        columns = [time_methods(shape, Path(output_directory, "out")) for shape in shapes.values()]
    print_header("Call", *shapes)
    for name in columns[0]:
        print_row(f"`{name}`", *(column[name] for column in columns))


def time_methods(shape, output_file):
    frame = simulate_frame(shape, seed=1)

    def fit_path():
        return ridge("y ~ .", frame, family=shape.family)

    def cross_validate():
        return fit_path().cv()

    def select_fit():
        return cross_validate().at()

    return {
        "ridge": format_seconds(measure_seconds(fit_path, 1)),
        "coef(s)": time_first_call(fit_path, lambda path: path.coef(0.3)),
        "cv": time_first_call(fit_path, lambda path: path.cv()),
        "loo": time_first_call(fit_path, lambda path: path.loo()),
        "at('reml')": time_first_call(fit_path, lambda path: path.at("reml")),
        "at('aic')": time_first_call(fit_path, lambda path: path.at("aic")),
        "predict(one row)": time_first_call(
            select_fit, lambda fit, first_row=frame[:1]: fit.predict(first_row)
        ),
        "predict(every row)": time_first_call(select_fit, lambda fit: fit.predict(frame)),
        "summary": time_first_call(select_fit, lambda fit: str(fit.summary())),
        "held_out": time_first_call(cross_validate, lambda cv: cv.held_out()),
        "assess": time_first_call(cross_validate, lambda cv: cv.assess()),
        "assess(every row)": time_first_call(select_fit, lambda fit: fit.assess(frame)),
        "compare": time_first_call(cross_validate, lambda cv: compare({"a": cv, "b": cv})),
        "predict(type='terms')": time_first_call(
            select_fit, lambda fit: fit.predict(frame, type="terms")
        ),
        "importance": time_first_call(select_fit, lambda fit: fit.importance()),
        "effect": time_first_call(select_fit, lambda fit: fit.effect("x0")),
        "plot('predicted')": time_first_call(
            cross_validate, lambda cv: render_figure(cv.plot("predicted"))
        ),
        "plot('effects')": time_first_call(
            select_fit, lambda fit: render_figure(fit.plot("effects"))
        ),
        "plot": time_first_call(fit_path, lambda path: render_figure(path.plot())),
        "report": time_first_call(select_fit, lambda fit: fit.report(output_file)),
        "report's size": f"{output_file.stat().st_size / 1e6:.1f} MB",
        "save": time_first_call(select_fit, lambda fit: fit.save(output_file)),
        "load": format_seconds(measure_seconds(lambda: load(output_file), 1)),
    }


def print_inputs_table():
    frame, rng = simulate_frame(Shape(400_000, 30, (8, 20)), seed=2), np.random.default_rng(0)
    fragmented_frame = pd.DataFrame(index=frame.index)
    for name in frame:
        fragmented_frame[name] = frame[name].copy()
    text_frame = frame.astype({"f0": str, "f1": str})
    cases = {
        "plain": ("y ~ .", frame, {}),
        "weights": ("y ~ .", frame, {"weights": rng.uniform(1, 2, len(frame))}),
        "5% of rows missing": (
            "y ~ .",
            frame.assign(x3=frame["x3"].mask(rng.random(len(frame)) < 0.05)),
            {},
        ),
        "text columns": ("y ~ .", text_frame, {}),
        "nullable dtypes": ("y ~ .", frame.convert_dtypes(), {}),
        "built column by column": ("y ~ .", fragmented_frame, {}),
        "polars, with text": ("y ~ .", pl.from_pandas(text_frame), {}),
        "interactions (261 columns)": (
            "y ~ . + f0:f1 + (x0 + x1 + x2 + x3 + x4 + x5)^2 + f1:(x0 + x1 + x2)",
            frame,
            {},
        ),
        "splines and polynomials": ("y ~ . + ns(x0, 5) + bs(x1, 6) + poly(x2, 4)", frame, {}),
        "multinomial, 20,000 × 30, 4 classes": (
            "y ~ .",
            simulate_frame(Shape(20_000, 30, family="multinomial")),
            {"family": "multinomial"},
        ),
    }
    print_header("400,000 rows, 30 numbers, 2 factors", "To `.cv().coef()`")
    for name, (formula, data, options) in cases.items():
        print_row(
            name,
            format_seconds(
                measure_seconds(
                    lambda formula=formula, data=data, options=options: (
                        ridge(formula, data, **options).cv().coef()
                    ),
                    2,
                )
            ),
        )


def print_growth_table():
    print_header("Ten times the rows", "Time", "Peak memory")
    for shape in (
        Shape(500_000, 15, (6, 9)),
        Shape(30_000, 250),
        Shape(40_000, 25, family="binomial"),
    ):
        measurements = []
        for row_count in (shape.row_count, 10 * shape.row_count):
            frame = simulate_frame(shape._replace(row_count=row_count), seed=3)

            def run_fit(frame=frame, family=shape.family):
                return ridge("y ~ .", frame, family=family).cv().coef()

            measurements.append([measure_seconds(run_fit), measure_peak_bytes(run_fit)])
        name = f"{shape.family}, from {shape.row_count:,} × {shape.numeric_count}"
        print_row(name, *(f"{ratio:.1f}×" for ratio in np.divide(*measurements[::-1])))


def print_loo_table():
    print_header("Leave-one-out", "`loo()`, from the frame", "`RidgeCV`, from a matrix", "Ratio")
    for name in ("tall", "medium", "wide"):
        frame = simulate_frame(SHAPES[name])
        x, y = (
            peers.standardize_columns(peers.build_peer_matrix(frame.drop(columns="y"))),
            frame["y"].to_numpy(),
        )
        ridge_seconds = measure_seconds(lambda frame=frame: ridge("y ~ .", frame).loo().coef())
        peer_seconds = measure_seconds(
            lambda x=x, y=y: RidgeCV(np.geomspace(1e-2, 1e6, 100)).fit(x, y)
        )
        print_row(
            name,
            format_seconds(ridge_seconds),
            format_seconds(peer_seconds),
            f"{peer_seconds / ridge_seconds:.3g}×",
        )


def print_design_table():
    frame = simulate_frame(SHAPES["wide"])
    first_row, fit = frame[:1], ridge("y ~ .", frame).at(1)
    spec = formulaic.model_matrix("y ~ .", frame).rhs.model_spec
    print_header("`y ~ .` on 20,000 columns", "ridgeformula", "formulaic alone", "Ratio")
    for name, run_ridge, run_formulaic in (
        (
            "build (and, for us, fit)",
            lambda: ridge("y ~ .", frame),
            lambda: formulaic.model_matrix("y ~ .", frame),
        ),
        (
            "predict one row",
            lambda: fit.predict(first_row),
            lambda: spec.get_model_matrix(first_row),
        ),
    ):
        ridge_seconds, peer_seconds = measure_seconds(run_ridge), measure_seconds(run_formulaic)
        print_row(
            name,
            format_seconds(ridge_seconds),
            format_seconds(peer_seconds),
            f"{peer_seconds / ridge_seconds:.3g}×",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
    tables = {
        "methods": print_methods_table,
        "inputs": print_inputs_table,
        "growth": print_growth_table,
        "loo": print_loo_table,
        "design": print_design_table,
    }
    for name in sys.argv[1:] or tables:
        tables[name]()
