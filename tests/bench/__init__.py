"""The benchmark. scripts/bench runs it, and docs/benchmarks.md gives the method."""
