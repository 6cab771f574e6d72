"""Benchmarks. Each module has `run()`; `python -m bench [NAME...]` runs them."""
