"""Simulated senders, for the demo, the tests and the benchmarks."""
