"""Seeded street scenes with exact, layered annotations, for the demo, tests and benchmarks."""
