"""Thread pools and BLAS thread limits."""

import operator
import subprocess
import sys
import threading
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PROJECT_ROOT
from threadpoolctl import threadpool_info, threadpool_limits

from ridgeformula import parallel


class FakeBlas:
    """A BLAS controller whose thread limit is thread-local, as in MKL."""

    def __init__(self, thread_counts, ignores_limit=False):
        self.thread_counts = thread_counts
        self.ignores_limit = ignores_limit
        self.limited_thread_ids = set()

    @property
    def lib_controllers(self):
        is_limited = threading.get_ident() in self.limited_thread_ids and not self.ignores_limit
        return [
            types.SimpleNamespace(num_threads=1 if is_limited else thread_count)
            for thread_count in self.thread_counts
        ]

    def limit(self, limits):
        self.limited_thread_ids.add(threading.get_ident())
        return np.errstate()


@pytest.mark.parametrize("thread_counts", [[3], []], ids=["MKL", "Accelerate"])
def test_every_worker_limits_its_own_blas(thread_counts, monkeypatch):
    blas, barrier = FakeBlas(thread_counts), threading.Barrier(3, timeout=20)
    monkeypatch.setattr(parallel, "_get_blas_controller", lambda: blas)
    monkeypatch.setattr(parallel.os, "cpu_count", lambda: 3)

    def get_thread_id_at_barrier(item):
        barrier.wait()
        return threading.get_ident()

    worker_ids = set(parallel.parallel_map(get_thread_id_at_barrier, range(3)))
    assert len(worker_ids) == 3 and worker_ids <= blas.limited_thread_ids


def test_no_pool_is_used_if_blas_ignores_the_limit(monkeypatch):
    blas = FakeBlas([3], ignores_limit=True)
    monkeypatch.setattr(parallel, "_get_blas_controller", lambda: blas)
    thread_ids = parallel.parallel_map(lambda item: threading.get_ident(), range(6))
    assert set(thread_ids) == {threading.get_ident()}


def test_threadpool_limits_of_another_thread_is_not_exceeded():
    def describe_thread(item):
        thread_counts = [
            info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"
        ]
        return threading.get_ident(), max(thread_counts, default=1)

    with threadpool_limits(2), ThreadPoolExecutor(1) as executor:
        thread_descriptions = executor.submit(
            parallel.parallel_map, describe_thread, range(8)
        ).result()
    assert sum(dict(thread_descriptions).values()) <= 2


OUTLIVING_THREAD_SCRIPT = """
import threading
from threadpoolctl import threadpool_limits
from ridgeformula import parallel

def print_squares():
    with threadpool_limits(2), parallel.limit_blas_threads():
        print(parallel.parallel_map(lambda item: item**2, range(3)))
        started.set()
        threading.main_thread().join()
        print(parallel.parallel_map(lambda item: item**2, range(4)))
    with threadpool_limits(2):
        print(parallel.parallel_map(lambda item: item**2, range(5)))

started = threading.Event()
threading.Thread(target=print_squares).start()
started.wait(60)
"""


def test_work_continues_after_the_main_thread_ends():
    command = [sys.executable, "-c", OUTLIVING_THREAD_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=PROJECT_ROOT)
    expected = ["[0, 1, 4]", "[0, 1, 4, 9]", "[0, 1, 4, 9, 16]"]
    assert process.stdout.splitlines() == expected, process.stderr


def test_parallel_reduce_merges_in_order_with_bounded_memory():
    assert parallel.parallel_reduce(lambda i: [i], operator.add, range(37)) == [*range(37)]
    tracemalloc.start()
    total = parallel.parallel_reduce(lambda i: np.full(10**5, i), operator.add, range(400))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total[0] == 400 * 399 / 2 and peak_bytes < 40 * total.nbytes
