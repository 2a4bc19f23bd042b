"""A real Hadoop on one machine, without Docker, for `make cluster`, tests and benchmarks."""
