"""Stored datasets: renders directories, HDF5 shards and benchmarks."""
