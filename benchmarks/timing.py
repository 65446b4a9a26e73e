"""Measurement of time and memory, and Markdown table output."""

import time
import tracemalloc


def measure_seconds(func, budget_seconds=3.0):
    """Return the minimum time of 1 to 30 calls of ``func``, repeated for ``budget_seconds``."""
    durations = []
    while not durations or (sum(durations) < budget_seconds and len(durations) < 30):
        start = time.perf_counter()
        func()
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_peak_bytes(func):
    """Return the peak memory that Python and NumPy allocate during a call of ``func``."""
    tracemalloc.start()
    func()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def format_seconds(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_header(*column_names):
    print()
    print_row(*column_names)
    print_row(":--", *["--:"] * (len(column_names) - 1))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)
