"""Timings and comparisons. docs/performance.md gives the commands and the figures."""
