"""Real parts for tests and benchmarks: Grid Engine cells, the compiled shim, the daemon."""
