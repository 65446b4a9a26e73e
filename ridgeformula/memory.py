"""Checking that an allocation fits in the available memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from ridgeformula.errors import RidgeError

MEMORY_CHECK_MIN_BYTES = 1e8  # Below this, querying the system costs more than it is worth.
CGROUP_ROOT = Path("/sys/fs/cgroup")
PROCESS_CGROUPS = Path("/proc/self/cgroup")
# By controller, which is "" in cgroup v2 and "memory" in v1: the files with the limit and the
# usage, and the key in memory.stat of the reclaimable cache.
_CGROUP_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def check_memory(float_count: float, description: str, advice: str) -> None:
    """Raise ``RidgeError`` if ``float_count`` float64 values exceed the available memory."""
    required_bytes = float_count * np.dtype(float).itemsize
    if required_bytes > MEMORY_CHECK_MIN_BYTES and required_bytes > (
        available_bytes := _get_available_bytes()
    ):
        raise RidgeError(
            f"{description} needs about {required_bytes / 1e9:,.1f} GB of memory, and "
            f"{available_bytes / 1e9:,.1f} GB is free. {advice}"
        )


def _get_available_bytes() -> float:
    """Return the available system memory, capped by any cgroup limit."""
    return float(min([psutil.virtual_memory().available, *_read_cgroup_free_bytes()]))


def _read_cgroup_free_bytes() -> Iterator[int]:
    """Yield the bytes left under each memory limit of this process's cgroup and its ancestors.

    A container may mount its own cgroup as the root, so directories on the path can be missing.
    """
    if not PROCESS_CGROUPS.exists():
        return
    for line in os.fsdecode(PROCESS_CGROUPS.read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        cgroup = Path(path.lstrip("/"))
        for controller in _CGROUP_MEMORY_FILES.keys() & controllers.split(","):
            limit_name, usage_name, cache_key = _CGROUP_MEMORY_FILES[controller]
            for ancestor in (cgroup, *cgroup.parents):
                directory = CGROUP_ROOT / controller / ancestor
                try:
                    limit = (directory / limit_name).read_text().strip()
                    used_bytes = int((directory / usage_name).read_text())
                    stat_lines = (directory / "memory.stat").read_text().splitlines()
                except OSError:
                    continue
                if limit.isdigit():  # Otherwise it is "max".
                    cache_bytes = int(dict(map(str.split, stat_lines)).get(cache_key, 0))
                    yield max(int(limit) - used_bytes + cache_bytes, 0)
