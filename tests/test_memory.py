"""Peak memory use, and the check of available memory."""

import tracemalloc
import types

import psutil
import pytest
from support import simulate_data

from ridgeformula import RidgeError, memory, ridge


def test_repeated_cv_has_bounded_memory():
    path = ridge("y ~ .", simulate_data(800, 200), nlambda=3)
    tracemalloc.start()
    path.cv(repeats=60, extend=False)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 60 * 10 * 8 * 200**2  # This is the size of all training Gram matrices.


CGROUP_LAYOUTS = {
    "v2": ("0::{}", "", "memory.max", "memory.current", "inactive_file", "max"),
    "v1": (
        "5:cpu,cpuacct:/other\n4:memory:{}\n0::/",
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
        2**63 - 4096,
    ),
}


@pytest.fixture
def mock_cgroup_root(tmp_path, monkeypatch):
    memory_stats = types.SimpleNamespace(available=1e12)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory_stats)
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "PROCESS_CGROUPS", tmp_path / "process_cgroups")
    return tmp_path


@pytest.mark.parametrize("version", CGROUP_LAYOUTS)
@pytest.mark.parametrize(
    ("process_path", "limits"),
    [
        ("/", {"": 3e9}),
        ("/docker/unmounted", {"": 3e9}),
        ("/slurm/job:1/step", {"slurm/job:1/step": None, "slurm/job:1": 3e9, "slurm": 9e9}),
        ("/slurm/job", {"slurm/job": 9e9, "slurm": 3e9, "slurm/other_job": 2e9}),
    ],
)
def test_memory_guard_uses_the_tightest_cgroup_limit(
    version, process_path, limits, mock_cgroup_root
):
    membership, mount_directory, limit_name, usage_name, cache_key, unlimited_value = (
        CGROUP_LAYOUTS[version]
    )
    memory.PROCESS_CGROUPS.write_text(membership.format(process_path) + "\n")
    for path, limit in limits.items():
        directory = mock_cgroup_root / mount_directory / path
        directory.mkdir(parents=True, exist_ok=True)
        (directory / limit_name).write_text(f"{int(limit) if limit else unlimited_value}\n")
        (directory / usage_name).write_text("2500000000\n")
        (directory / "memory.stat").write_text(f"anon 1\n{cache_key} 500000000\n")
    memory.check_memory(0.9e9 / 8, "This", "")
    with pytest.raises(RidgeError, match=r"1\.1 GB of memory, and 1\.0 GB is free"):
        memory.check_memory(1.1e9 / 8, "This", "")


def test_memory_guard_uses_system_memory_without_cgroups(mock_cgroup_root):
    with pytest.raises(RidgeError, match=r"1,000\.0 GB is free"):
        memory.check_memory(2e12 / 8, "This", "")
