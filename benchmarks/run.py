"""Time ridgeformula beside its peers: ``python benchmarks/run.py [SHAPE ...]``.

ridgeformula's time, cv.glmnet's and their ratio are medians over the seeds. Memory and the Python
peers are measured on the first seed alone.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from statistics import median

import peers
from timing import format_seconds, measure_peak_bytes, measure_seconds, print_header, print_row
from workloads import SHAPES, simulate_frame

from ridgeformula import ridge


def get_or_measure(cache_file, key, measure_peer):
    """Return a peer's result from ``cache_file``, or measure it and store it there."""
    cached_results = (
        json.loads(cache_file.read_text()) if cache_file and cache_file.exists() else {}
    )
    if key not in cached_results:
        cached_results[key] = measure_peer()
        if cache_file and cached_results[key] not in (peers.NOT_INSTALLED, "failed"):
            cache_file.write_text(json.dumps(cached_results, indent=1))
    return cached_results[key]


class Trial:
    """The data of one shape and seed, and its timings."""

    def __init__(self, name, seed, cache_file):
        self.shape = SHAPES[name]
        self.frame = simulate_frame(self.shape, seed)
        self.cache_key = f"{name} {seed}"
        self.cache_file = cache_file
        self.bound_options = {}
        if self.shape.lower_limits is not None:
            self.bound_options["lower_limits"] = self.shape.lower_limits

    def fit_path(self, **options):
        return ridge(self.shape.formula, self.frame, family=self.shape.family, **options)

    def run_ridge(self):
        return self.fit_path(**self.bound_options).cv(progress=False).coef()

    def time_ridge(self):
        return measure_seconds(self.run_ridge, budget_seconds=4)

    def build_peer_inputs(self):
        response = self.frame.filter(["y", "event"])
        x = peers.build_peer_matrix(self.frame.drop(columns=[*response]))
        return x, response.squeeze().to_numpy(), self.shape.family

    def time_glmnet(self):
        def measure_peer():
            return peers.time_glmnet(*self.build_peer_inputs(), **self.bound_options)

        return get_or_measure(self.cache_file, f"{self.cache_key} glmnet", measure_peer)

    def time_python_peer(self, peer, timeout):
        def measure_peer():
            lambdas = self.fit_path(convention="textbook").lambdas / len(self.frame)
            peer_result = peers.time_python_peer(peer, *self.build_peer_inputs(), lambdas, timeout)
            return f"over {timeout} s" if peer_result == peers.TIMED_OUT else peer_result

        return (
            "not timed"
            if self.bound_options
            else get_or_measure(self.cache_file, f"{self.cache_key} {peer}", measure_peer)
        )


def format_peer_cell(peer_times, ridge_times):
    """Format a peer's median time and its median ratio to ridgeformula's, over the seeds."""
    if isinstance(peer_times[0], str):
        return peer_times[0]
    ratio = median(
        peer_time / ridge_time
        for peer_time, ridge_time in zip(peer_times, ridge_times, strict=True)
    )
    return f"{format_seconds(median(peer_times))} ({ratio:.3g}×)"


def benchmark_shape(name, options, python_peers):
    make_trial = partial(Trial, name, cache_file=options.cache)
    first_trial = make_trial(0)
    first_trial.run_ridge()  # A warm-up run excludes imports from the measurements.
    peak_bytes = measure_peak_bytes(first_trial.run_ridge)
    memory_ratio = peak_bytes / first_trial.frame.memory_usage().sum()

    ridge_times, glmnet_times = [], []
    for seed in range(options.seeds):
        trial = make_trial(seed) if seed else first_trial
        ridge_times.append(trial.time_ridge())
        glmnet_times.append(trial.time_glmnet())
    print_row(
        name,
        format_seconds(median(ridge_times)),
        f"{peak_bytes / 1e6:,.{int(peak_bytes < 1e7)}f} MB ({memory_ratio:.1f}×)",
        format_peer_cell(glmnet_times, ridge_times),
        f"{first_trial.shape.target_speedup}×",
        *(
            format_peer_cell([first_trial.time_python_peer(peer, options.limit)], ridge_times[:1])
            for peer in python_peers
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help=", ".join(SHAPES))
    parser.add_argument("--seeds", type=int, default=3, help="how many, from 0 up")
    parser.add_argument("--limit", type=int, default=20, help="seconds allowed to a Python peer")
    parser.add_argument("--cache", type=Path, help="a file that keeps the peers' times")
    parser.add_argument("--only-glmnet", action="store_true", help="skip the Python peers")
    options = parser.parse_args()
    python_peers = [] if options.only_glmnet else [*peers.PYTHON_PEERS]
    print_header("Shape", "ridgeformula", "Extra memory", "cv.glmnet", "Target", *python_peers)
    for name in options.shapes:
        benchmark_shape(name, options, python_peers)
    print(
        "\nA peer that is not installed is skipped; benchmarks/peers.py says how to point to one."
    )
