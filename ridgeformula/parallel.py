"""Parallel map and reduce on a thread pool, and control of BLAS threading."""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from ridgeformula.progress import track_steps

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

THREADED_BLAS_MIN_ORDER = 1_000  # A smaller factorization gains little from threads.
MAX_THREADS = 8  # Each thread may hold a working copy of a chunk.


_blas_limit_lock = threading.Lock()  # The BLAS thread count is process-wide.
_active_pool: contextvars.ContextVar[Executor | None] = contextvars.ContextVar("pool", default=None)


@functools.cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads(enabled: bool = True) -> Iterator[None]:
    """Limit BLAS to one thread, and give ``parallel_map`` a pool of the previous size.

    NumPy and SciPy each have a thread pool that busy-waits, so small calls that alternate
    between the two run several times slower than on one thread.
    """
    if not (enabled and _blas_limit_lock.acquire(blocking=False)):
        yield
        return
    with ExitStack() as exit_stack:
        exit_stack.callback(_blas_limit_lock.release)
        # Respect the user's BLAS thread limit. Apple's Accelerate does not expose one.
        thread_count = min(_get_blas_thread_count(default=os.cpu_count() or 1), MAX_THREADS)
        exit_stack.enter_context(_get_blas_controller().limit(limits=1))
        # threadpoolctl ignores the request while another thread is inside threadpool_limits().
        # BLAS then keeps its threads, and a pool would multiply them.
        if thread_count > 1 and _get_blas_thread_count(default=1) == 1:
            # With MKL or OpenMP the limit is thread-local, so each worker must set it.
            pool = ThreadPoolExecutor(
                thread_count, initializer=lambda: _get_blas_controller().limit(limits=1)
            )
            exit_stack.callback(
                _active_pool.reset, _active_pool.set(exit_stack.enter_context(pool))
            )
        yield


def _get_blas_thread_count(default: int) -> int:
    return max(
        (library.num_threads for library in _get_blas_controller().lib_controllers), default=default
    )


def parallel_map(
    function: Callable[[ItemT], ResultT],
    items: Sequence[ItemT],
    *,
    threaded: bool = True,
    show_progress: bool = False,
) -> list[ResultT]:
    """Apply ``function`` to each item in parallel, and return the results in order.

    BLAS parallelizes matrix products, but not the indexing, centring and exponentials around
    them. One task for each chunk or fold parallelizes all of these. With ``show_progress``, each
    item is one step of the progress bar.
    """
    if show_progress:
        with track_steps(len(items)) as advance_progress:

            def call_with_progress(item: ItemT) -> ResultT:
                result = function(item)
                advance_progress()
                return result

            return parallel_map(call_with_progress, items, threaded=threaded)
    if not threaded or len(items) < 2:
        return [function(item) for item in items]
    with limit_blas_threads():
        if not (pool := _active_pool.get()):
            return [function(item) for item in items]
        context = contextvars.copy_context()
        context.run(_active_pool.set, None)
        return _map_on_pool(pool, lambda item: context.copy().run(function, item), items)


def _map_on_pool(
    pool: Executor, function: Callable[[ItemT], ResultT], items: Sequence[ItemT]
) -> list[ResultT]:
    """Map on ``pool``, and run in the calling thread any items that it rejects.

    Every executor rejects new tasks after the main thread exits, which can happen at any time.
    """
    futures: list[Future[ResultT]] = []
    try:
        for item in items:
            try:
                futures.append(pool.submit(function, item))
            except RuntimeError as error:
                if "cannot schedule new futures" not in str(error):
                    raise
                break
        return [future.result() for future in futures] + [*map(function, items[len(futures) :])]
    finally:
        for future in futures:
            future.cancel()


def parallel_reduce(
    function: Callable[[ItemT], ResultT],
    merge: Callable[[ResultT, ResultT], ResultT],
    items: Sequence[ItemT],
    *,
    show_progress: bool = False,
) -> ResultT:
    """Apply ``function`` to each item, and merge the results incrementally in order.

    The number of batches is fixed, so that rounding error does not depend on the thread count.
    """

    def reduce_batch(batch: slice) -> ResultT:
        return functools.reduce(merge, map(function, items[batch]))

    batches = make_even_slices(len(items), min(len(items), MAX_THREADS))
    return functools.reduce(merge, parallel_map(reduce_batch, batches, show_progress=show_progress))


def ignore_fp_errors(function: Callable[[ItemT], ResultT]) -> Callable[[ItemT], ResultT]:
    """Wrap ``function`` in ``np.errstate(all="ignore")``, in a form that Dask can serialize."""

    def call_ignoring_fp_errors(item: ItemT) -> ResultT:
        with np.errstate(all="ignore"):
            return function(item)

    return call_ignoring_fp_errors


def make_even_slices(length: int, slice_count: int) -> list[slice]:
    """Split ``length`` into ``slice_count`` slices whose sizes differ by at most 1."""
    return [
        slice(length * i // slice_count, length * (i + 1) // slice_count)
        for i in range(slice_count)
    ]


def make_chunk_slices(length: int, chunk_size: int) -> list[slice]:
    """Split ``length`` into slices of about ``chunk_size``: at least one, possibly empty."""
    return make_even_slices(length, max(1, round(length / max(chunk_size, 1))))
