"""What the benchmarks share: recording results, and running the package."""
