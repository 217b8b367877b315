"""Run with `make bench`, or one part with `python -m benchmarks PART`."""
