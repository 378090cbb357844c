"""Benchmarks: every figure is a ratio to peers in the same run."""
