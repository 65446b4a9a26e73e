"""Measure the memory of large fits: ``python benchmarks/large.py [TABLE ...]``.

The tables are levels, sparse_matrix, logistic_parquet and parquet. They need the ``dask`` extra,
Linux or macOS, and for the last, 9 GB of temporary disk. Each fit runs in a fresh process, whose
peak resident memory includes Python, the libraries and the data.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import peers
import psutil
from timing import format_seconds, print_header, print_row
from workloads import SHAPES, Shape, simulate_frame, simulate_sparse

from ridgeformula import ridge

ROWS_PER_FILE = 500_000
MANY_LEVELS_SHAPE = Shape(1_000_000, 10, (50_000,))
simulate_large_sparse = partial(simulate_sparse, 200_000, 5_000, entries_per_row=10)


class ResourceUsage(NamedTuple):
    seconds: float
    peak_bytes: int

    @property
    def table_cells(self):
        return format_seconds(self.seconds), f"{self.peak_bytes / 1e9:.2f} GB"


def measure_fit(make_data, family):
    data, process = make_data(), psutil.Process()
    peak_bytes, finished = [0], threading.Event()

    def poll_memory():
        while not finished.wait(0.005):
            peak_bytes[0] = max(peak_bytes[0], process.memory_info().rss)

    threading.Thread(target=poll_memory, daemon=True).start()
    start = time.perf_counter()
    ridge("y ~ .", data, family=family).cv(progress=False).coef()
    finished.set()
    return ResourceUsage(time.perf_counter() - start, peak_bytes[0])


def measure_parquet(files, family):
    """Return the resource usage and the number of passes over ``files``."""
    import dask.dataframe as dd  # A local import uses no memory in the other fits.
    from dask.callbacks import Callback

    passes = []
    with Callback(start=lambda graph: passes.append(1)):
        return measure_fit(partial(dd.read_parquet, files), family), len(passes)


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare_with_glmnet(usage, x, y):
    glmnet_result = peers.time_glmnet(x, y, "gaussian")
    return (
        glmnet_result
        if isinstance(glmnet_result, str)
        else f"{format_seconds(glmnet_result)} ({glmnet_result / usage.seconds:.3g}×)"
    )


def print_levels_table():
    print_header("Large factors", "Time", "Peak memory", "Sparse cv.glmnet")
    usage = run_in_subprocess(measure_fit, partial(simulate_frame, MANY_LEVELS_SHAPE), "gaussian")
    frame = simulate_frame(MANY_LEVELS_SHAPE)
    glmnet_result = compare_with_glmnet(
        usage, peers.build_peer_matrix(frame.drop(columns="y")), frame["y"]
    )
    print_row("Gaussian, 1,000,000 rows, 50,000 levels", *usage.table_cells, glmnet_result)
    usage = run_in_subprocess(
        measure_fit, partial(simulate_frame, SHAPES["poisson_levels"]), "poisson"
    )
    print_row(
        "Poisson, 300,000 rows, 20,000 and 200 levels", *usage.table_cells, "see poisson_levels"
    )


def print_sparse_matrix_table():
    print_header("Sparse matrix", "Time", "Peak memory", "Sparse cv.glmnet")
    usage, data = (
        run_in_subprocess(measure_fit, simulate_large_sparse, "gaussian"),
        simulate_large_sparse(),
    )
    glmnet_result = compare_with_glmnet(usage, data["x"].tocsc(), data["y"])
    print_row("200,000 × 5,000, ten entries a row", *usage.table_cells, glmnet_result)


def benchmark_parquet(family, file_counts):
    print_header(
        f"Parquet, 20 predictors, {family}", "Time", "Peak memory", "Per million rows", "Passes"
    )
    frame = simulate_frame(Shape(4 * ROWS_PER_FILE, 20, family=family))
    with tempfile.TemporaryDirectory() as data_directory:
        files = [Path(data_directory, f"{i}.parquet") for i in range(max(file_counts))]
        for i, file in enumerate(files):
            partition = frame.sample(ROWS_PER_FILE, random_state=i)
            partition.to_parquet(file, index=False, use_dictionary=False)
        for file_count in file_counts:
            usage, pass_count = run_in_subprocess(measure_parquet, files[:file_count], family)
            million_rows = file_count * ROWS_PER_FILE / 1e6
            time_per_million = format_seconds(usage.seconds / million_rows)
            print_row(
                f"{million_rows:.3g} million rows",
                *usage.table_cells,
                time_per_million,
                str(pass_count),
            )


def print_logistic_parquet_table():
    benchmark_parquet("binomial", [20])


def print_parquet_table():
    benchmark_parquet("gaussian", [10, 50, 100])


if __name__ == "__main__":
    tables = {
        "levels": print_levels_table,
        "sparse_matrix": print_sparse_matrix_table,
        "logistic_parquet": print_logistic_parquet_table,
        "parquet": print_parquet_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*tables])
    for name in parser.parse_args().tables:
        tables[name]()
