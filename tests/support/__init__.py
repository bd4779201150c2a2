"""What the tests and benchmarks share: real servers, paths and recorded data."""
