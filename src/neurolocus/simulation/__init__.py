"""Data with planted effects, for demos, tests and benchmarks."""
