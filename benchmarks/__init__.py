"""Benchmarks and experiments. Each is a command of its own; docs/ holds their current figures."""
