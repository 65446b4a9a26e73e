"""Adapters for data containers, and chunked access to rows in memory or in Dask partitions."""
