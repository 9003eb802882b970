"""Benchmarks of the compute utilities: `python -m scripts.compute_bench [parts] [--quick]`."""
