"""The benchmark: ``python -m tests.benchmarks``. It measures and prints, and is not part of the test suite."""
