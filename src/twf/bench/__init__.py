"""Benchmarks: streams of tasks, the paper's scenarios, metrics and analyses."""
