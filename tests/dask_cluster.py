"""A local Dask cluster of two workers, and a frame that simulates a worker crash."""

import os
from contextlib import contextmanager

import dask.dataframe as dd
from distributed import Client, LocalCluster


@contextmanager
def start_local_cluster():
    cluster_options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **cluster_options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def build_crashing_frame(data, partition_count, crash_partition_index, trigger_path):
    """Return a frame whose worker exits on reading partition ``deadly`` if ``trigger`` exists."""
    partition_rows = len(data) // partition_count

    def read_partition(partition_index):
        if partition_index == crash_partition_index and trigger_path.exists():
            trigger_path.unlink()
            os._exit(1)
        return data[partition_rows * partition_index : partition_rows * (partition_index + 1)]

    return dd.from_map(read_partition, range(partition_count), meta=data[:0])
