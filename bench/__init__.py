"""Benchmarks. `python -m bench` runs them, and docs/performance.md tells how to add one."""
