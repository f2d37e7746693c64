"""Each module here is a workload: its `run(bench)` yields figures."""
